"""One adapter for each mask engine, and the timed loop that they all go through.

`start` hands the loop the engine's own bound methods, so no adapter code runs between the clock readings.
Each `compile` gives a grammar with empty caches; only the engine's index of the vocabulary is kept.
"""

import gc
import importlib.metadata
import json
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import index
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

# Each library reads these when it is first imported.
for _pool in ("RAYON_NUM", "GLRMASK_COMPILE", "OMP_NUM", "OPENBLAS_NUM", "NUMBA_NUM"):
    os.environ[f"{_pool}_THREADS"] = "1"

import numpy as np  # noqa: E402

import grammarc  # noqa: E402

_WARM_UP = {
    "gbnf": ('root ::= tag\ntag ::= "<" ("warm" | " up " | tag)* ">"', "<warm up <warm<> up >warm>"),
    "lark": ('start: tag\ntag: "<" ("warm" | " up " | tag)* ">"', "<warm up <warm<> up >warm>"),
    "json-schema": ('{"type": "array", "items": {"type": "boolean"}}', "[true, false, true]"),
}


class Tokenizer:
    """A GGUF file's vocabulary, and llama.cpp's tokenization of text."""

    def __init__(self, path):
        self.path = path
        self.vocabulary = grammarc.Vocabulary.load(path)
        self.pieces = [self.vocabulary.token_bytes(token) for token in range(len(self.vocabulary))]
        self.mask_words = (len(self.pieces) + 31) // 32

    @cached_property
    def llama(self):
        import llama_cpp

        return llama_cpp.Llama(str(self.path), vocab_only=True, verbose=False, n_threads=1)

    def tokenize(self, text):
        # SentencePiece puts a space before the text, which a line break in front takes instead.
        for lead in (b"", b"\n"):
            tokens = self._tokens(lead + text.encode())[len(self._tokens(lead)) :]
            if b"".join(self.pieces[token] for token in tokens) == text.encode():
                return tokens
        raise SystemExit(f"llama.cpp's tokens do not spell {text[:60]!r}")

    def _tokens(self, text):
        return self.llama.tokenize(text, add_bos=False, special=False)


class Calls(NamedTuple):
    """A matcher at the start of a text. A step is `fill(*fill_arguments)` and `advance(token)`."""

    fill: Callable
    fill_arguments: tuple
    advance: Callable
    is_complete: Callable


@dataclass
class Walk:
    """`step_ns` has a time for each token that was allowed; `accepted` is about the whole text."""

    step_ns: list[int]
    start_ns: int
    accepted: bool


class Engine:
    """Subclasses define `compile(source, syntax)`, which may raise one of `refusals`, and `start`."""

    refusals = (ValueError, RuntimeError)

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        self.bitmask = np.zeros((1, tokenizer.mask_words), np.int32)

    def saved_size(self, compiled):
        return None

    def warm_up(self):
        for syntax, (source, text) in _WARM_UP.items():
            compiled, tokens = self.compile(source, syntax), self.tokenizer.tokenize(text)
            if not all(self.walk(compiled, tokens).accepted for _ in range(10)):
                raise RuntimeError(f"{type(self).__name__} rejects the {syntax} warm-up text")

    def walk(self, compiled, tokens):
        """Time each step, up to the first token that the mask or `advance` refuses."""
        clock, words, step_ns = time.perf_counter_ns, memoryview(self.bitmask[0]), []
        gc.disable()
        try:
            began = clock()
            fill, arguments, advance, is_complete = self.start(compiled)
            start_ns = clock() - began
            for token in tokens:
                began = clock()
                fill(*arguments)
                taken = advance(token)
                ended = clock()
                if not (taken and words[token >> 5] >> (token & 31) & 1):
                    return Walk(step_ns, start_ns, accepted=False)
                step_ns.append(ended - began)
            return Walk(step_ns, start_ns, bool(is_complete()))
        finally:
            gc.enable()

    def masks(self, compiled, tokens):
        """The mask before each token, as far as the tokens are taken."""
        calls = self.start(compiled)
        for token in tokens:
            calls.fill(*calls.fill_arguments)
            yield self.bitmask[0].copy()
            if not calls.advance(token):
                return


class Grammarc(Engine):
    refusals = (grammarc.GrammarcError,)
    max_tokens = None

    def compile(self, source, syntax):
        return grammarc.compile(source, self.tokenizer.vocabulary, syntax=syntax)

    def start(self, compiled):
        matcher = compiled.matcher(max_tokens=self.max_tokens)
        return Calls(matcher.fill_bitmask, (self.bitmask, 0), matcher.advance, lambda: matcher.is_complete)


class LazyGrammarc(Grammarc):
    def compile(self, source, syntax):
        return grammarc.compile(source, self.tokenizer.vocabulary, syntax=syntax, precompute=False)


class AnyOrderGrammarc(Grammarc):
    def compile(self, source, syntax):
        options = {"key_order": "any"} if syntax == "json-schema" else {}
        return grammarc.compile(source, self.tokenizer.vocabulary, syntax=syntax, **options)


class GLRMask(Engine):
    """Compiled with FAST_MASKS. It is spared the end token, which would take a second, composed grammar."""

    def __init__(self, tokenizer):
        import glrmask

        super().__init__(tokenizer)
        self.library = glrmask
        self.vocab = glrmask.Vocab.from_id_to_bytes({t: b for t, b in enumerate(tokenizer.pieces) if b})
        self.fill_arguments = (self.bitmask[0],)

    def compile(self, source, syntax):
        if syntax == "json-schema":
            grammar = self.library.Grammar.from_json_schema(source)
        else:
            grammar = self.library.Grammar.from_lark(_plain_lark(source) if syntax == "gbnf" else source)
        return grammar.compile(self.vocab, mask_strategy=self.library.MaskStrategy.FAST_MASKS)

    def start(self, compiled):
        state = compiled.start()
        return Calls(state.fill_mask, self.fill_arguments, state.commit_token, state.is_accepting)

    def saved_size(self, compiled):
        return len(compiled.save())


def _plain_lark(gbnf):
    """llguidance's conversion of GBNF, without its two extensions of Lark: a directive, and `{m,n}`."""
    from llguidance.gbnf_to_lark import gbnf_to_lark

    quoted_or_count = r'"(?:\\.|[^"\\\n])*"|/(?:\\.|[^/\\\n])+/|\{(\d+),(\d+)\}'
    lark = gbnf_to_lark(gbnf).replace("%llguidance {}", "", 1)
    return re.sub(quoted_or_count, lambda found: f"~{found[1]}..{found[2]}" if found[1] else found[0], lark)


class XGrammar(Engine):
    def __init__(self, tokenizer):
        import xgrammar

        super().__init__(tokenizer)
        self.library = xgrammar
        info = xgrammar.TokenizerInfo(tokenizer.pieces, stop_token_ids=list(tokenizer.vocabulary.end_tokens))
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)
        tensor = xgrammar.allocate_token_bitmask(1, len(tokenizer.pieces))
        self.bitmask, self.fill_arguments = tensor.numpy(), (tensor, 0)

    def compile(self, source, syntax):
        if syntax == "json-schema":
            # Strict mode forbids unlisted properties, which the specification allows.
            return self.compiler.compile_json_schema(source, strict_mode=False)
        if syntax == "lark":
            return self.compiler.compile_lark(source)
        # It reads an empty first alternative only when that is written as "".
        return self.compiler.compile_grammar(re.sub(r"(?m)^([\w-]+\s*::=)\s*\|", r'\1 "" |', source))

    def start(self, compiled):
        matcher = self.library.GrammarMatcher(compiled)
        return Calls(
            matcher.fill_next_token_bitmask, self.fill_arguments, matcher.accept_token, matcher.is_completed
        )


class LLGuidance(Engine):
    """Compiling is making a matcher. Each text resets it, which keeps its caches; a copy would not."""

    def __init__(self, tokenizer):
        import llama_cpp
        import llguidance
        from llguidance.llamacpp import lltokenizer_from_vocab

        super().__init__(tokenizer)
        self.library = llguidance
        vocab = llama_cpp.llama_model_get_vocab(tokenizer.llama.model)
        self.index = lltokenizer_from_vocab(vocab, eos_token=list(tokenizer.vocabulary.end_tokens))
        self.fill_arguments = (self.bitmask.ctypes.data, self.bitmask.nbytes)

    def compile(self, source, syntax):
        grammar = self.library.grammar_from(syntax.replace("-", "_"), source)
        matcher = self.library.LLMatcher(self.index, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return SimpleNamespace(in_use=matcher, unused=matcher.deep_copy())

    def start(self, compiled):
        if compiled.in_use.is_error():
            compiled.in_use = compiled.unused.deep_copy()
        matcher = compiled.in_use
        matcher.reset()
        return Calls(
            matcher.unsafe_compute_mask_ptr, self.fill_arguments, matcher.consume_token, matcher.is_accepting
        )


class Floor(Engine):
    """No grammar: what a step costs when it only checks its arguments and copies a mask."""

    def __init__(self, tokenizer):
        import numba

        super().__init__(tokenizer)
        # With one signature, the dispatcher checks the bitmask's type, dimensions and layout.
        self.copy = numba.njit("boolean(int32[::1], int32[:, ::1], int64)")(_copy_mask)

    def compile(self, source, syntax):
        return np.full(self.tokenizer.mask_words, -1, np.int32)

    def start(self, compiled):
        matcher = _FloorMatcher(self.copy, compiled, len(self.tokenizer.pieces))
        return Calls(matcher.fill_bitmask, (self.bitmask, 0), matcher.advance, lambda: True)


def _copy_mask(mask, bitmask, row):
    if not 0 <= row < bitmask.shape[0] or bitmask.shape[1] < mask.size:
        return False
    target = bitmask[row]
    for word in range(mask.size):
        target[word] = mask[word]
    return True


class _FloorMatcher:
    __slots__ = ("copy", "mask", "size")

    def __init__(self, copy, mask, size):
        self.copy, self.mask, self.size = copy, mask, size

    def fill_bitmask(self, bitmask, row=0):
        if not self.copy(self.mask, bitmask, index(row)):
            raise ValueError("the bitmask is too small")

    def advance(self, token):
        if not 0 <= index(token) < self.size:
            raise ValueError("no such token")
        return True


ENGINES = {
    "grammarc": Grammarc,
    "grammarc-lazy": LazyGrammarc,
    "grammarc-any": AnyOrderGrammarc,
    "glrmask": GLRMask,
    "xgrammar": XGrammar,
    "llguidance": LLGuidance,
    "floor": Floor,
}
PEERS = ("glrmask", "xgrammar", "llguidance")


def add_engine_options(parser, variants=False):
    parser.add_argument("--vocab", type=Path, required=True, help="a GGUF file; it needs no weights")
    usual = [name for name in ENGINES if variants or not name.startswith("grammarc-")]
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=usual)


def describe_setting(vocab, engines):
    """One line on the hardware and the versions, to keep beside the figures."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = [
        f"{name} {importlib.metadata.version(name)}" for name in engines if name in ("grammarc", *PEERS)
    ]
    processor = model[1] if model else platform.machine()
    return ", ".join([vocab.name, processor, "one thread", f"Python {platform.python_version()}", *versions])


def step_summary(step_ns):
    return {"mean_us": float(np.mean(step_ns)) / 1e3, "p99_us": float(np.percentile(step_ns, 99)) / 1e3}


def first_line(error):
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def read_json_lines(lines):
    return [json.loads(line) for line in lines if line.strip()]


def print_table(title, header, rows):
    """A Markdown table. Floats get three significant digits, and None a dash."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")
        return "-" if value is None else str(value).replace("|", "\\|")

    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |")
    sys.stdout.flush()
