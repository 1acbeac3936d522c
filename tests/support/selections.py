"""Small selections, made as the schema reader makes them, and their sentences by brute force."""

from itertools import product

from hypothesis import strategies as st

import grammarc
from grammarc.grammar import Grammar, Rule, expressions as ex
from grammarc.grammar.source import Source
from grammarc.syntax.json_schema.diagrams import Filling, SlotFillings, selection_of
from grammarc.syntax.json_schema.shapes import Span
from grammarc.syntax.json_schema.spelling import RuleTable, Style
from grammarc.syntax.json_schema.writer import ShapeWriter

# One begins another, one is as long as it likes, one recurses and one matches nothing.
TEXTS = [
    *map(ex.Text, ["a", "ab", "b", "é", "bca"]),
    ex.sequence(ex.Text("b"), ex.Repeat(ex.Text("a"), 0, None)),
    ex.sequence(ex.Text("é"), ex.RuleReference("root")),
    ex.RuleReference("barren"),
]
clause_sets = st.frozensets(st.integers(0, 2), max_size=2)


@st.composite
def problems(draw, texts=TEXTS):
    """The arguments of `selection_of`, but for the writer."""
    size = Span(draw(st.sampled_from([0, 0, 2, 3])), draw(st.sampled_from([None, None, 1, 2, 3, 4])))
    ordered, slots = draw(st.sampled_from([0, 0, 1, 3])), []
    for number in range(draw(st.integers(1, 4))):
        fillings = draw(
            st.lists(st.builds(Filling, st.sampled_from(texts), clause_sets), min_size=1, max_size=2)
        )
        may_repeat = number >= ordered and (len(fillings) == 1 or size.most is None or size.least < 2)
        if_empty = draw(st.none() | clause_sets | clause_sets)
        slots.append(
            SlotFillings(fillings, if_empty, may_repeat and draw(st.sampled_from([False, False, True])))
        )
    clauses = draw(clause_sets) & frozenset().union(*(slot.clauses() for slot in slots))
    separator = draw(
        st.sampled_from([ex.EMPTY, ex.Text("c"), ex.sequence(ex.Text("c"), ex.optional(ex.Text("b")))])
    )
    return slots, clauses, size, separator, min(ordered, len(slots))


def grammar_of(problem, ending=ex.EMPTY):
    *arguments, ordered = problem
    writer = ShapeWriter(RuleTable(""), Style(), grammarc.Limits(), False, None, None)
    rules = {
        "root": Rule(ex.sequence(selection_of(*arguments, writer, ordered), ending)),
        "barren": Rule(ex.sequence(ex.Text("a"), ex.RuleReference("barren"))),
    }
    return Grammar(rules, "root", "gbnf", Source(""))


def valid_orders(problem, longest):
    """Each list of at most so many fillings that is valid, straight from the clauses, with no diagram."""
    slots, clauses, size, _, ordered = problem
    numbered = [(number, filling) for number, slot in enumerate(slots) for filling in slot.fillings]
    for length in range(1, min(longest, size.most or longest) + 1):
        for chosen in product(numbered, repeat=length):
            held, numbers = dict(chosen), [number for number, _ in chosen]
            places = [min(number, ordered) for number in numbers]
            met = [
                held[number].meets if number in held else slot.if_empty for number, slot in enumerate(slots)
            ]
            if (
                all(slots[number].is_repeatable or numbers.count(number) == 1 for number in numbers)
                and places == sorted(places)
                and len(held) >= size.least
                and None not in met
                and not clauses.difference(*met)
            ):
                yield [filling.text for _, filling in chosen]
