"""`compile`: from a grammar and a vocabulary to cached masks."""

from __future__ import annotations

import hashlib
import warnings
from functools import reduce
from operator import or_
from typing import Unpack

from grammarc.compiling.automaton import Alphabet, build_automaton
from grammarc.compiling.automaton.alphabet import symbol_ranges
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import require_sentences
from grammarc.syntax import GrammarInput, ReadOptions, parse
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning, Location
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.masks.artifact import Contents, Origin
from grammarc_runtime.masks.closing import close_table
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.tokens.tables import Automaton, empty_table
from grammarc_runtime.tokens.vocabulary import Vocabulary

_ALL_BYTES = (1 << 256) - 1


def compile(
    source: GrammarInput | Grammar,
    vocabulary: Vocabulary,
    *,
    syntax: str | None = None,
    limits: Limits | None = None,
    progress: bool = False,
    precompute: bool = True,
    **options: Unpack[ReadOptions],
) -> CompiledGrammar:
    """Compile a `Grammar`, or anything that `parse` reads, for one vocabulary.

    With `precompute=False` it is ready soonest: masks are computed when first needed, and are the same.
    With `progress`, long work shows a bar if standard error is a terminal.
    """
    if not isinstance(vocabulary, Vocabulary):
        raise ArgumentError(
            f"the vocabulary must be a Vocabulary, not {type(vocabulary).__name__}; see Vocabulary.load"
        )
    limits, precompute = checked_limits(limits), checked_switch("precompute", precompute)
    if not isinstance(source, Grammar):
        grammar = parse(source, syntax=syntax, limits=limits, **options)
    elif syntax in (None, source.syntax) and all(value is None for value in options.values()):
        grammar = source
    else:
        raise ArgumentError("this Grammar is already parsed: give its syntax and options to parse")
    alphabet = Alphabet(grammar, vocabulary)
    automaton = build_automaton(grammar, alphabet, limits, progress)
    if automaton is None:
        require_sentences(grammar)
        raise GrammarError(_why_unwritable(alphabet), grammar.rules[grammar.root].location)
    if lone_bytes := _among_edges(alphabet.lone_bytes, automaton):
        problem = (
            f"the vocabulary has {_name_bytes(lone_bytes)} only inside longer tokens, "
            "so a text may reach a point from which no token leads on"
        )
        warnings.warn(GrammarWarning(problem, Location(grammar.source.name)), stacklevel=2)
    table = close_table(automaton, vocabulary, limits, progress) if precompute else empty_table()
    return CompiledGrammar(Contents(_origin(grammar), vocabulary, automaton, table), limits, precompute)


def _among_edges(symbols: int, automaton: Automaton) -> int:
    """Those of the symbols that some edge reads."""
    spans = (
        set(zip(automaton.edge_low.tolist(), automaton.edge_high.tolist(), strict=True)) if symbols else ()
    )
    return symbols & reduce(or_, ((2 << high) - (1 << low) for low, high in spans), 0)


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
