"""Tiny Llama models as transformers saves them, and a plain forward pass that says what they compute."""

import json
from functools import cache

import numpy as np
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers as splitters,
    processors,
    trainers,
)

TEXTS = [
    "The cat's hat isn't on the other mat, IT'S there.",
    "In 2024 they paid 1234567 or 12.50 for 20 of them",
    "if (x) {\n    return the_end;\n}\n\n  \tthe   end  ",
    "naïve café, 日本語の文 🙂🙂",
    '{"the": [12, 123], "then": null}\r\n',
]
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTE_LEVEL_STYLES = ("gpt-2", "smollm", "llama-bpe", "smaug-bpe", "qwen2")
SENTENCEPIECE_STYLES = ("prepend", "metaspace", "no-prefix")
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
}


@cache
def tokenizer_text(style):
    """A `tokenizer.json` trained on TEXTS. `<s>` is 1, `</s>` is 2, and `<think>` is the last token."""
    tokenizer = Tokenizer(models.BPE())
    special, alphabet = ["<unk>", "<s>", "</s>"], []
    if style in BYTE_LEVEL_STYLES:
        alphabet = splitters.ByteLevel.alphabet()
        digits = r"\p{N}" if style == "qwen2" else r"\p{N}{1,3}"
        first = {"gpt-2": [], "smollm": [splitters.Digits(individual_digits=True)]}.get(
            style, [splitters.Split(Regex(SPLIT.replace("DIGITS", digits)), "isolated")]
        )
        last = splitters.ByteLevel(add_prefix_space=False, use_regex=style in ("gpt-2", "smollm"))
        # Trained on unsplit text, so that a split in the wrong place changes the tokens.
        tokenizer.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
        pipeline = splitters.Sequence([*first, last])
        tokenizer.decoder = decoders.ByteLevel()
    else:
        special += [f"<0x{byte:02X}>" for byte in range(256)]
        tokenizer.pre_tokenizer = splitters.Metaspace()
        pipeline = splitters.Metaspace(prepend_scheme="first", split=False) if style == "metaspace" else None
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    trainer = trainers.BpeTrainer(
        vocab_size=380, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.pre_tokenizer = pipeline
    if style in ("prepend", "no-prefix"):
        prefix = [normalizers.Prepend("▁")] if style == "prepend" else []
        tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    if style in ("llama-bpe", "prepend"):
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.add_tokens(["<think>"])
    definition = json.loads(tokenizer.to_str())
    definition["added_tokens"] = [token for token in definition["added_tokens"] if token["content"][1] != "0"]
    definition["model"] |= {
        "byte_fallback": style in SENTENCEPIECE_STYLES,
        "ignore_merges": style == "llama-bpe",
    }
    return json.dumps(definition, ensure_ascii=False)


def edit_json(path, **changes):
    before = json.loads(path.read_bytes()) if path.exists() else {}
    path.write_text(json.dumps(before | changes))


def write_tokenizer_files(folder, style="gpt-2"):
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(tokenizer_text(style), encoding="utf-8")
    edit_json(
        folder / "tokenizer_config.json", bos_token="<s>", eos_token="</s>", chat_template="{{ messages }}"
    )
    return folder


def write_model_folder(folder, style="gpt-2", *, number_type="F32", shards=1, **changes):
    """Write a model whose vocabulary is padded to 400, and return its config and weights."""
    config = CONFIG | {"vocab_size": 400} | changes
    write_tokenizer_files(folder, style)
    edit_json(folder / "config.json", **config)
    weights = _random_weights(config)
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights, number_type)
        return config, weights
    places = {name: f"model-{index % shards}.safetensors" for index, name in enumerate(weights)}
    for file in set(places.values()):
        write_safetensors(folder / file, {n: w for n, w in weights.items() if places[n] == file}, number_type)
    edit_json(folder / "model.safetensors.index.json", metadata={}, weight_map=places)
    return config, weights


def write_safetensors(path, weights, number_type="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        stored = values.astype("<f2" if number_type == "F16" else "<f4")
        raw = (stored.view("<u2")[..., 1::2] if number_type == "BF16" else stored).tobytes()
        header[name] = {
            "dtype": number_type,
            "shape": values.shape,
            "data_offsets": [len(data), len(data + raw)],
        }
        data += raw
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def _random_weights(config):
    width, hidden, size = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    head_size = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = (config[key] * head_size for key in ("num_attention_heads", "num_key_value_heads"))
    shapes = {"model.embed_tokens.weight": (size, width), "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (size, width)
    parts = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    for layer in range(config["num_hidden_layers"]):
        for part, shape in parts.items():
            shapes[f"model.layers.{layer}.{part}.weight"] = shape
            if len(shape) == 2 and config.get("mlp_bias" if part.startswith("mlp") else "attention_bias"):
                shapes[f"model.layers.{layer}.{part}.bias"] = shape[:1]
    random = np.random.default_rng(0)
    # Small multiples of 1/128 are exact in all three number types.
    return {name: random.integers(-40, 41, shape) / 128 + ("norm" in name) for name, shape in shapes.items()}


def reference_logits(config, weights, tokens):
    """The logits after each of `tokens`, in transformers' layout of the weights."""
    heads, count = config["num_attention_heads"], len(tokens)
    head_size = config.get("head_dim", config["hidden_size"] // heads)
    frequencies, magnitude = _rotation(config, head_size)
    angles = np.tile(np.outer(np.arange(count), frequencies), 2)

    def normalize(x, name):
        return (
            x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]
        )

    def project(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def by_head(x):
        split = x.reshape(count, -1, head_size).swapaxes(0, 1)
        return split.repeat(heads // len(split), axis=0)

    def rotate(x):
        first, second = np.split(x, 2, axis=-1)
        return magnitude * (x * np.cos(angles) + np.concatenate([-second, first], -1) * np.sin(angles))

    state = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{index}" for index in range(config["num_hidden_layers"])):
        x = normalize(state, f"{layer}.input_layernorm")
        query, key, value = (by_head(project(x, f"{layer}.self_attn.{part}_proj")) for part in "qkv")
        attention = np.tril(np.exp(rotate(query) @ rotate(key).swapaxes(1, 2) / np.sqrt(head_size)))
        mixed = (attention / attention.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(count, -1)
        state = state + project(mixed, f"{layer}.self_attn.o_proj")
        x = normalize(state, f"{layer}.post_attention_layernorm")
        gate, up = (project(x, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        state = state + project(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return (
        normalize(state, "model.norm") @ weights.get("lm_head.weight", weights["model.embed_tokens.weight"]).T
    )


def _rotation(config, head_size):
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base, kind = rope.get("rope_theta", config["rope_theta"]), rope.get("rope_type", rope.get("type"))
    pairs = np.arange(head_size // 2)
    plain = base ** (-2 * pairs / head_size)
    if kind not in ("linear", "llama3", "yarn"):
        return plain, 1
    slowed, length = plain / rope["factor"], rope.get("original_max_position_embeddings")
    if kind == "linear":
        return slowed, 1
    if kind == "llama3":
        share = np.interp(
            length * plain / (2 * np.pi), [rope["low_freq_factor"], rope["high_freq_factor"]], [1, 0]
        )
        return share * slowed + (1 - share) * plain, 1
    low, high = (head_size * np.log(length / (turns * 2 * np.pi)) / (2 * np.log(base)) for turns in (32, 1))
    share = np.interp(pairs, [max(np.floor(low), 0), min(np.ceil(high), head_size - 1)], [0, 1])
    return share * slowed + (1 - share) * plain, 1 + np.log(rope["factor"]) / 10
