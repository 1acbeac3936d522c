"""Random F32 models, small enough to write in milliseconds, that llama.cpp loads like any other.

The vocabulary is SentencePiece's: `<unk>`, `<s>` and `</s>` are ids 0 to 2, byte b is id 3 + b, and then come
`pieces`, `extra_pieces`, `user_tokens` and `control_tokens`, in that order. A one-byte piece has two ids.
"""

from pathlib import Path

import gguf
import numpy as np
from gguf import TokenType

FIRST_BYTE_TOKEN = 3
PIECES = (" ", "a", "b", "c", "ab", "bc", "abc", " a", "ye", "yes", "no", "12", '{"', '":', '"}', "é")
HARMONY_MARKERS = (
    "<|start|>",
    "<|channel|>",
    "<|message|>",
    "<|constrain|>",
    "<|end|>",
    "<|call|>",
    "<|return|>",
)
PARAMETER_TAG = '<rfl:parameter name="'
CHAT_TEMPLATE = (
    "{% for message in messages %}[{{ message.role }}]{{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
HARMONY_XML_TEMPLATE = (
    "{# Calls read <|channel|>analysis <|constrain|>xml<|message|><rfl:parameter name=...> #}"
    "{% for message in messages %}<|start|>{{ message.role }}<|message|>{{ message.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)

WIDTH, HEADS, KEY_HEADS, HEAD_SIZE, FEED_FORWARD = 32, 4, 2, 8, 64
EXPERTS, EXPERT_WIDTH, WINDOW = 4, 16, 8
# "beam" has a sliding window, "phi3" LongRoPE, and "lfm2" is a hybrid: its first layer is recurrent.
LAYERS = {"llama": 2, "beam": 4, "phi3": 2, "lfm2": 2}
# Past this many tokens of context, the "phi3" model uses its other position factors.
SHORT_CONTEXT = 512


def write_tiny_model(
    path,
    *,
    architecture="llama",
    seed=0,
    pieces=PIECES,
    extra_pieces=(),
    user_tokens=(),
    control_tokens=(),
    harmony_xml=False,
    chat_template=None,
    context_length=512,
    add_space_prefix=True,
    logit_spread=3.0,
    split_max_tensors=0,
    add_metadata=lambda writer: None,
):
    """Write a model of an architecture in LAYERS, and return its (first) file.

    `harmony_xml` gives it a Beam vocabulary (Harmony's markers as control tokens, the parameter tag as one
    token, `</s>` as text, `<|return|>` as its end) and, unless another is given, HARMONY_XML_TEMPLATE.
    `logit_spread` is about the standard deviation of the logits.
    """
    if harmony_xml:
        user_tokens, control_tokens = (*user_tokens, PARAMETER_TAG), (*control_tokens, *HARMONY_MARKERS)
        chat_template = chat_template or HARMONY_XML_TEMPLATE
    tokens = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL}
    tokens["</s>"] = TokenType.NORMAL if harmony_xml else TokenType.CONTROL
    tokens |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    tokens |= {piece.replace(" ", "▁"): TokenType.NORMAL for piece in (*pieces, *extra_pieces)}
    tokens |= dict.fromkeys(user_tokens, TokenType.USER_DEFINED)
    tokens |= dict.fromkeys(control_tokens, TokenType.CONTROL)

    writer = gguf.GGUFWriter(Path(path), architecture, split_max_tensors=split_max_tensors)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([-float(token) for token in range(len(tokens))])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(list(tokens).index("<|return|>" if harmony_xml else "</s>"))
    writer.add_add_space_prefix(add_space_prefix)
    if chat_template is not None:
        writer.add_chat_template(chat_template)
    _add_dimensions(writer, architecture, context_length)
    add_metadata(writer)

    random = np.random.default_rng(seed)
    for name, shape in _tensor_shapes(architecture, len(tokens)).items():
        values = random.standard_normal(shape)
        if name.endswith("norm.weight"):
            values = 1 + values / 10
        elif name.startswith("rope_factors"):
            values = np.full(shape, 8 if "long" in name else 1)
        elif name != "token_embd.weight":
            values *= (logit_spread if name == "output.weight" else 1) / np.sqrt(shape[-1])
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    first_file = writer.format_shard_names(Path(path))[0]
    writer.close()
    return first_file


def _add_dimensions(writer, architecture, context_length):
    writer.add_block_count(LAYERS[architecture])
    writer.add_context_length(context_length)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv([0, KEY_HEADS] if architecture == "lfm2" else KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture == "lfm2":
        writer.add_shortconv_l_cache(3)
    if architecture == "phi3":
        writer.add_rope_scaling_orig_ctx_len(SHORT_CONTEXT)
    if architecture == "beam":
        writer.add_sliding_window(WINDOW)
        writer.add_array("beam.attention.sliding_window_pattern", [True, True, True, False])
        writer.add_leading_dense_block_count(1)
        writer.add_expert_feed_forward_length(EXPERT_WIDTH)
        writer.add_expert_weights_scale(1.0)
        writer.add_expert_weights_norm(True)
        writer.add_expert_count(EXPERTS)
        writer.add_expert_used_count(2)


def _tensor_shapes(architecture, vocabulary_size):
    shapes = {
        "token_embd.weight": (vocabulary_size, WIDTH),
        "token_embd_norm.weight" if architecture == "lfm2" else "output_norm.weight": (WIDTH,),
        "output.weight": (vocabulary_size, WIDTH),
    }
    if architecture == "phi3":
        shapes |= {f"rope_factors_{kind}.weight": (HEAD_SIZE // 2,) for kind in ("long", "short")}
    for layer in range(LAYERS[architecture]):
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in _layer_shapes(architecture, layer).items()}
    return shapes


def _layer_shapes(architecture, layer):
    shapes = {
        "attn_norm.weight": (WIDTH,),
        "ffn_norm.weight": (WIDTH,),
        "attn_q.weight": (HEADS * HEAD_SIZE, WIDTH),
        "attn_k.weight": (KEY_HEADS * HEAD_SIZE, WIDTH),
        "attn_v.weight": (KEY_HEADS * HEAD_SIZE, WIDTH),
        "attn_output.weight": (WIDTH, HEADS * HEAD_SIZE),
    }
    if architecture == "lfm2" and layer == 0:
        shapes = {name: shape for name, shape in shapes.items() if "norm" in name} | {
            "shortconv.conv.weight": (WIDTH, 3),
            "shortconv.in_proj.weight": (3 * WIDTH, WIDTH),
            "shortconv.out_proj.weight": (WIDTH, WIDTH),
        }
    elif architecture == "lfm2":
        shapes |= {"attn_q_norm.weight": (HEAD_SIZE,), "attn_k_norm.weight": (HEAD_SIZE,)}
    if architecture == "beam":
        shapes |= {
            "post_attention_norm.weight": (WIDTH,),
            "post_ffw_norm.weight": (WIDTH,),
            "attn_q_norm.weight": (HEAD_SIZE,),
            "attn_k_norm.weight": (HEAD_SIZE,),
            "attn_gate.weight": (HEADS * HEAD_SIZE, WIDTH),
            "attn_gate.bias": (HEADS,),
        }
    if architecture == "beam" and layer > 0:
        return shapes | {
            "ffn_gate_inp.weight": (EXPERTS, WIDTH),
            "ffn_gate_exps.weight": (EXPERTS, EXPERT_WIDTH, WIDTH),
            "ffn_up_exps.weight": (EXPERTS, EXPERT_WIDTH, WIDTH),
            "ffn_down_exps.weight": (EXPERTS, WIDTH, EXPERT_WIDTH),
            "exp_probs_b.bias": (EXPERTS,),
        }
    if architecture == "phi3":
        return shapes | {"ffn_up.weight": (2 * FEED_FORWARD, WIDTH), "ffn_down.weight": (WIDTH, FEED_FORWARD)}
    return shapes | {
        "ffn_gate.weight": (FEED_FORWARD, WIDTH),
        "ffn_up.weight": (FEED_FORWARD, WIDTH),
        "ffn_down.weight": (WIDTH, FEED_FORWARD),
    }
