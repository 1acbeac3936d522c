"""`compile`: from a grammar and a vocabulary to cached masks."""

from __future__ import annotations

import hashlib
import warnings
from typing import Unpack

from grammarc.compiling.automaton import Alphabet, build_automaton
from grammarc.compiling.automaton.alphabet import symbol_ranges
from grammarc.compiling.mask_table import build_mask_table
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import require_sentences
from grammarc.syntax import GrammarInput, ReadOptions, parse
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning, Location
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.masks.artifact import Contents, Origin
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.tokens.vocabulary import Vocabulary

_ALL_BYTES = (1 << 256) - 1


def compile(
    source: GrammarInput | Grammar,
    vocabulary: Vocabulary,
    *,
    syntax: str | None = None,
    limits: Limits | None = None,
    progress: bool = False,
    **options: Unpack[ReadOptions],
) -> CompiledGrammar:
    """Compile a `Grammar`, or anything that `parse` reads, for one vocabulary.

    With `progress`, long work shows a bar if standard error is a terminal.
    """
    if not isinstance(vocabulary, Vocabulary):
        raise ArgumentError(
            f"the vocabulary must be a Vocabulary, not {type(vocabulary).__name__}; see Vocabulary.load"
        )
    limits = checked_limits(limits)
    if not isinstance(source, Grammar):
        grammar = parse(source, syntax=syntax, limits=limits, **options)
    elif syntax in (None, source.syntax) and all(value is None for value in options.values()):
        grammar = source
    else:
        raise ArgumentError("this Grammar is already parsed: give its syntax and options to parse")
    alphabet = Alphabet(grammar, vocabulary)
    layout = build_automaton(grammar, alphabet, limits, progress)
    if layout is None:
        require_sentences(grammar)
        raise GrammarError(_why_unwritable(alphabet), grammar.rules[grammar.root].location)
    if lone_bytes := layout.symbols_used & alphabet.lone_bytes:
        problem = (
            f"the vocabulary has {_name_bytes(lone_bytes)} only inside longer tokens, "
            "so a text may reach a point from which no token leads on"
        )
        warnings.warn(GrammarWarning(problem, Location(grammar.source.name)), stacklevel=2)
    table = build_mask_table(layout, vocabulary, limits, progress)
    return CompiledGrammar(Contents(_origin(grammar), vocabulary, layout.automaton, table), limits)


def _origin(grammar: Grammar) -> Origin:
    # The name alone, so that the same grammar compiles to the same bytes in any folder.
    name = grammar.source.path.name if grammar.source.path else None
    digest = hashlib.sha256(grammar.source.text.encode(errors="surrogatepass")).hexdigest()
    return Origin(name=name, syntax=grammar.syntax, sha256=digest)


def _name_bytes(byte_set: int) -> str:
    spans = [
        f"0x{low:02x}-0x{high:02x}" if high > low else f"0x{low:02x}" for low, high in symbol_ranges(byte_set)
    ]
    shown = ", ".join(spans if len(spans) <= 8 else [*spans[:8], "..."])
    return f"the bytes {shown}" if byte_set.bit_count() > 1 else f"the byte {shown}"


def _why_unwritable(alphabet: Alphabet) -> str:
    causes = []
    if missing := _ALL_BYTES & ~alphabet.bytes:
        causes.append(f"holds a byte that no text token has ({_name_bytes(missing)})")
    if alphabet.end_symbols:
        causes.append("has an end token before its end")
    if not all(alphabet.symbols_of.values()):
        causes.append("has a token terminal that matches no token")
    return f"empty language for this vocabulary: each sentence {', or '.join(causes)}"
