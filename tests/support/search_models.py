"""Models and plain references for the tests of searches."""

import math
import zlib
from collections import Counter

import gguf
import numpy as np

from grammarc_runtime.search.backend import ask
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.running import run_search
from grammarc_runtime.search.scheduler import Scheduler
from support.tiny_models import WIDTH


class FakeBackend:
    """Logits are a fixed function of the tokens so far: noise, plus `bias(tokens)` if one is given."""

    context_length, suppressed_tokens = 4096, ()

    def __init__(self, vocabulary, seed=0, bias=None, noise=2):
        self.noise = noise
        self.vocabulary, self.seed, self.bias = vocabulary, seed, bias
        self.batches, self.sessions = [], set()

    def admitted(self, asks):
        return len(asks)

    def decode(self, asks):
        self.batches.append([request for ask in asks for request in ask.requests])
        return [[self.answer(ask.session, *request) for request in ask.requests] for ask in asks]

    def answer(self, session, tokens, rows):
        assert len(tokens) <= session.max_tokens and 1 <= rows <= len(tokens) + 1
        self.sessions.add(session)
        return np.stack([self.row(tokens[:end]) for end in range(len(tokens) + 1 - rows, len(tokens) + 1)])

    def release(self, session):
        self.sessions.discard(session)

    def row(self, tokens):
        random = np.random.default_rng([self.seed, zlib.crc32(repr(tuple(tokens)).encode())])
        noise = self.noise * random.standard_normal(len(self.vocabulary))
        return (noise + (self.bias(tokens) if self.bias else 0)).astype(np.float32)

    def tokenize_continuation(self, text, after=b""):
        """Longest match first."""
        pieces, tokens = self.vocabulary.pieces, []
        while text:
            matches = [token for token, piece in enumerate(pieces) if piece and text.startswith(piece)]
            if not matches:
                return None
            tokens.append(max(matches, key=lambda token: len(pieces[token])))
            text = text[len(pieces[tokens[-1]]) :]
        return tuple(tokens)


def search(backend, compiled, **options):
    return run_search(Scheduler(backend), compiled, (0,), checked_settings(options))


def answers(backend, session, requests):
    """The logits for each request, in as many batches as they need. The session stays open."""
    steps = ask(session, requests, lambda _, logits: logits)
    try:
        asked = next(steps)
        while True:
            asked = steps.send(backend.decode([asked])[0])
    except StopIteration as stop:
        return stop.value


def log_softmax(logits):
    wide = np.asarray(logits, dtype=np.float64)
    return wide - np.logaddexp.reduce(wide)


def open_llama(path, **settings):
    """With an F32 cache, so that a forked sequence and one decoded from scratch agree closely."""
    from llama_cpp import GGML_TYPE_F32, Llama

    defaults = {"n_ctx": 512, "n_threads": 1, "n_threads_batch": 1, "verbose": False}
    return Llama(str(path), type_k=GGML_TYPE_F32, type_v=GGML_TYPE_F32, **defaults | settings)


def logits_from_scratch(llm, tokens):
    """By llama-cpp-python's own methods, on the Llama's own context."""
    import llama_cpp

    llm.reset()
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(llm.ctx), True)
    llm.eval(list(tokens))
    return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llm.ctx, -1), (llm.n_vocab(),)).copy()


def allowed_next(compiled, tokens):
    matcher = compiled.matcher()
    assert all(matcher.advance(token) for token in tokens)
    return matcher, [token for token in range(len(compiled.vocabulary)) if matcher.fork().advance(token)]


def every_sequence(compiled, row, max_tokens, *, count_end=True, length_penalty=0.0):
    """(score, logprob, tokens, text) for each tokenization of each sentence within the budget, best first."""
    vocabulary, found = compiled.vocabulary, []
    pending = [((), 0.0)]
    while pending:
        tokens, logprob = pending.pop()
        matcher, allowed = allowed_next(compiled, tokens)
        full = len(tokens) == max_tokens
        if full and not (matcher.is_complete or matcher.is_finished):
            continue
        logprobs = log_softmax(row(tokens))
        ends = [t for t in allowed if t in vocabulary.end_tokens and (full or not matcher.names_end_token(t))]
        if matcher.is_finished or ends:
            ending = 0 if matcher.is_finished else np.logaddexp.reduce(logprobs[ends])
            score = (logprob + count_end * ending) / max(1, len(tokens)) ** length_penalty
            found.append((score, logprob, list(tokens), vocabulary.decode(tokens)))
        if not full and not matcher.is_finished:
            pending += [((*tokens, t), logprob + logprobs[t]) for t in allowed if t not in ends]
    return sorted(found, reverse=True)


def best_of_each_text(sequences):
    best = {}
    for sequence in sequences:
        best.setdefault(sequence[3], sequence)
    return list(best.values())


def text_distribution(sequences):
    weights = Counter()
    for score, _, _, text in sequences:
        weights[text] += math.exp(score)
    return {text: weight / weights.total() for text, weight in weights.items()}


def distance(one, other):
    """The total variation between two distributions: 0 if they are equal, and 1 if they share nothing."""
    return sum(abs(one.get(key, 0) - other.get(key, 0)) for key in one | other) / 2


def write_tiny_mamba(path):
    """A recurrent model, whose sequences cannot be shortened, with a vocabulary of single bytes."""
    inner, state, rank, convolution, layers = 2 * WIDTH, 8, 4, 4, 2
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer = gguf.GGUFWriter(path, "mamba")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256])
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_block_count(layers)
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_ssm_conv_kernel(convolution)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    layer = {
        "attn_norm.weight": (WIDTH,),
        "ssm_in.weight": (2 * inner, WIDTH),
        "ssm_conv1d.weight": (inner, convolution),
        "ssm_conv1d.bias": (inner,),
        "ssm_x.weight": (rank + 2 * state, inner),
        "ssm_dt.weight": (inner, rank),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, state),
        "ssm_d": (inner,),
        "ssm_out.weight": (WIDTH, inner),
    }
    shapes = {"token_embd.weight": (len(tokens), WIDTH), "output_norm.weight": (WIDTH,)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.standard_normal(shape) / math.sqrt(shape[-1] if len(shape) > 1 else 1)
        writer.add_tensor(name, (-np.abs(values) if name.endswith("ssm_a") else values).astype(np.float32))
    return _finish(writer, path)


def write_tiny_lora(path):
    """An adapter for the "llama" model of tiny_models.py."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4.0)
    random = np.random.default_rng(1)
    for half, shape in (("a", (4, WIDTH)), ("b", (WIDTH, 4))):
        values = random.standard_normal(shape).astype(np.float32)
        writer.add_tensor(f"blk.0.attn_output.weight.lora_{half}", values)
    return _finish(writer, path)


def _finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
