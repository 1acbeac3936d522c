"""`lazy`: free text until a trigger, then a grammar.

The free text is the automaton that searches for the triggers, cut at its first accepting state. It becomes an
ordinary rule, so a trigger may be split over tokens or end inside one, and the runtime knows nothing of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, TypeAlias

from grammarc.grammar import Grammar
from grammarc.grammar.analysis import require_sentences
from grammarc.grammar.embedding import assembled
from grammarc.grammar.expressions import (
    EMPTY,
    Characters,
    Expression,
    Graph,
    RuleReference,
    Text,
    Token,
    complement_ranges,
    merge_ranges,
)
from grammarc.grammar.nesting import with_deep_stack
from grammarc.regular.dfa import ENCODABLE, Dfa, Edges, common_ranges, follow
from grammarc.regular.regex.language import regex_dfa
from grammarc.regular.string_search import StringSearch
from grammarc.regular.work import spend
from grammarc.syntax import GrammarInput, parse
from grammarc_runtime.base.arguments import checked_switch, whole_number
from grammarc_runtime.base.errors import ArgumentError, GrammarError
from grammarc_runtime.base.limits import Limits, checked_limits

Trigger: TypeAlias = str | int | re.Pattern[str]


def lazy(
    grammar: Grammar | GrammarInput,
    *,
    trigger: Trigger | Iterable[Trigger],
    required: bool = False,
    control_tokens: Iterable[str] = (),
    limits: Limits | None = None,
) -> Grammar:
    """Free text up to the end of the first trigger, and then a sentence of `grammar`.

    A trigger is a string, a token id or a compiled regex. Unless one is `required`, the text may also end
    with none. Free text holds no control tokens but those that `control_tokens` or a string trigger spells.
    """
    limits = checked_limits(limits)
    triggers = [_checked_trigger(each) for each in _listed(trigger)]
    if not triggers:
        raise ArgumentError("trigger is empty; give a string, a token id or a compiled regex")
    spellings = [_checked_text("a control token's spelling", each) for each in _listed(control_tokens)]
    inner = grammar if isinstance(grammar, Grammar) else parse(grammar, limits=limits)
    require_sentences(inner)
    body = _free_text_then(
        RuleReference("then"),
        with_deep_stack(partial(_search_for, triggers, limits), limits, "<trigger>"),
        spellings=[*spellings, *(each for each in triggers if isinstance(each, str))],
        token_ids=[each for each in triggers if isinstance(each, int)],
        required=checked_switch("required", required),
    )
    return assembled(body, {"then": inner}, inner.syntax, inner.source)


def free_text_around(parts: Mapping[str, Expression], search: StringSearch, *, again: bool) -> Graph:
    """Free text, in which each trigger begins its part. Only with `again` does more follow a part.

    The free text holds none of the strings of `search`, which has the triggers. Unlike `lazy`'s grammar, a
    part begins with its trigger, so that one control token can span the trigger and what follows it.
    """
    rows = search.rows()
    numbers = {state: number for number, state in enumerate(rows)}
    end = 0 if again else len(rows)
    label = cache(Characters)
    edges: list[tuple[int, Expression, int]] = []
    for state, row in rows.items():
        edges += ((numbers[state], label(ranges), numbers[target]) for ranges, target in row)
        # After "a", the trigger "aa" would already have fired at its first letter.
        fitting = (part for trigger, part in parts.items() if not search.interferes(state, trigger))
        edges += ((numbers[state], part, end) for part in fitting)
        spend(len(parts))
    return Graph(tuple(edges), frozenset({end, *numbers.values()}))


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _checked_trigger(trigger: Any) -> Trigger:
    if isinstance(trigger, str):
        return _checked_text("a trigger", trigger)
    if isinstance(trigger, re.Pattern) and isinstance(trigger.pattern, str):
        return trigger
    if isinstance(trigger, bool) or not hasattr(trigger, "__index__"):
        raise ArgumentError(f"a trigger is a str, a token id or a compiled str regex, not {trigger!r:.60}")
    return whole_number("a trigger's token id", trigger)


def _checked_text(what: str, text: Any) -> str:
    if not isinstance(text, str) or not text or not Dfa.anything().matches(text):
        raise ArgumentError(f"{what} must be a non-empty str with no lone surrogate, not {text!r:.60}")
    return text


def _search_for(triggers: list[Trigger], limits: Limits) -> Dfa:
    """The texts in which one of the strings or regexes is found."""
    strings = (each for each in triggers if isinstance(each, str))
    found = StringSearch(strings, limits, "the triggers").texts_without().complement()
    for regex in (each for each in triggers if isinstance(each, re.Pattern)):
        search = regex_dfa(regex.pattern, flags=regex.flags, search=True, limits=limits)
        if search.is_empty:
            raise GrammarError(f"the trigger {regex.pattern!r} matches no text, so it would never fire")
        if search.matches(""):
            raise GrammarError(
                f"the trigger {regex.pattern!r} matches the empty text, so no text would be free; "
                "make it need at least one character"
            )
        found = found.union(search, limits=limits, what="the triggers")
    return found


def _free_text_then(
    then: Expression, search: Dfa, *, spellings: list[str], token_ids: list[int], required: bool
) -> Graph:
    rows = list(_until_found(search))
    free = [state for state in range(len(rows)) if state not in search.accepting]
    triggered, end = len(rows), len(rows) + 1
    edges: list[tuple[int, Expression, int]] = [(triggered, then, end)]
    edges += ((state, EMPTY, triggered) for state in sorted(search.accepting))
    edges += ((state, Characters(ranges), target) for state in free for ranges, target in rows[state])
    if token_ids:
        tokens = Token(ids=merge_ranges((token, token) for token in token_ids))
        edges += ((state, tokens, triggered) for state in free)
    # A control token leads where its spelling does. States that agree on that share one copy of the spelling.
    starts: dict[tuple[str, int], int] = {}
    for spelling in spellings:
        for state in free:
            if (target := follow(rows, state, spelling)) is not None:
                edges.append((state, EMPTY, starts.setdefault((spelling, target), end + 1 + len(starts))))
    edges += ((start, Text(text, spells_tokens=True), target) for (text, target), start in starts.items())
    return Graph(tuple(edges), frozenset({end} if required else {end, *free}))


def _until_found(search: Dfa) -> Iterator[Edges]:
    """The rows with no way on from a match, and a last state for text in which none can be found any more."""
    hopeless = len(search.transitions)
    for state, row in enumerate((*search.transitions, ())):
        taken = merge_ranges(span for ranges, _ in row for span in ranges)
        rest = common_ranges(complement_ranges(taken), ENCODABLE)
        if state in search.accepting:
            yield ()
        else:
            yield (*row, (rest, hopeless)) if rest else row
