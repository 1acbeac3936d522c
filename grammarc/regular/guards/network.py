"""Rules as one network of states, and the lexemes that can come next at each state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from grammarc.grammar import Rule
from grammarc.grammar.analysis import nullability
from grammarc.grammar.expressions import EMPTY, NOTHING, Choice, Expression, Repeat, RuleReference, Sequence
from grammarc.grammar.graphs import spread
from grammarc.regular.dfa import set_bits
from grammarc.regular.guards.lexemes import Ignored, Lexeme, LineBreak, Mark, Symbol, WordList

END_OF_TEXT, INDENT = 1, 2
_FIRST_LEXEME = 4


@dataclass(frozen=True)
class Subnetwork:
    """A rule's first and last state. A counted one loops at `entry`, with no regard for its `count`."""

    entry: int
    exit: int
    rule: Rule
    count: Repeat | None = None


class LexemeNetwork:
    """The rules that `root` reaches. Their bodies hold only references, to rules or to `symbols`.

    `edges[state]` lists (name, target), with None for an empty edge. `upcoming[state]` has a bit for each of
    END_OF_TEXT, INDENT and `lexemes` that may be the next thing read. It may have more bits, never fewer.
    """

    def __init__(self, rules: Mapping[str, Rule], root: str, symbols: Mapping[str, Symbol]) -> None:
        self.symbols = symbols
        self.subnetworks: dict[str, Subnetwork] = {}
        self.edges: list[list[tuple[str | None, int]]] = []
        # Ignored ones come first, so that the many states at which only they can come have short bitsets.
        ignored = [part for each in symbols.values() if isinstance(each, Ignored) for part in each.lexemes]
        self._numbers: dict[Lexeme | WordList, int] = {
            lexeme: number for number, lexeme in enumerate(dict.fromkeys(ignored))
        }
        self._rules = dict(rules)
        self._pending = [root]
        while self._pending:
            name = self._pending.pop()
            if name not in self.subnetworks and name not in symbols:
                entry, end = self._state(), self._state()
                self.subnetworks[name] = Subnetwork(entry, end, self._rules[name])
                self._connect(self._rules[name].body, entry, end)
        self.nullable = self._find_nullable()
        self.upcoming = self._find_upcoming(root)
        self.lexemes = list(self._numbers)

    def followers(self, lexeme: WordList) -> list[Lexeme | WordList]:
        """The lexemes that may come right after it."""
        bits = 0
        for edges in self.edges:
            for name, target in edges:
                if name is not None and self.symbols.get(name) is lexeme:
                    bits |= self.upcoming[target]
        return self.lexemes_in(bits)

    def lexemes_in(self, upcoming: int) -> list[Lexeme | WordList]:
        return [self.lexemes[bit] for bit in set_bits(upcoming // _FIRST_LEXEME)]

    def names_in(self, rule: str) -> Iterator[str]:
        """The rules and symbols that a rule refers to."""
        states = [self.subnetworks[rule].entry]
        seen = set(states)
        for state in states:
            for name, target in self.edges[state]:
                if name is not None:
                    yield name
                if target not in seen:
                    seen.add(target)
                    states.append(target)

    def _state(self) -> int:
        self.edges.append([])
        return len(self.edges) - 1

    def _connect(self, expression: Expression, source: int, target: int) -> None:
        match expression:
            case RuleReference(name):
                self.edges[source].append((name, target))
                self._pending.append(name)
            case Sequence(()):
                self.edges[source].append((None, target))
            case Sequence((*items, last)):
                for item in items:
                    middle = self._state()
                    self._connect(item, source, middle)
                    source = middle
                self._connect(last, source, target)
            case Choice(options):
                for option in options:
                    self._connect(option, source, target)
            case Repeat(item, 0 | 1 as minimum, 1 | None as maximum):
                before, after = (source, target) if maximum else (self._state(), self._state())
                self._connect(item, before, after)
                if maximum is None:
                    self.edges[source].append((None, before))
                    self.edges[after] += [(None, before), (None, target)]
                if minimum == 0:
                    self.edges[source].append((None, target))
            case Repeat(item, minimum, maximum, location):
                entry, end = self._state(), self._state()
                name, each = f"%count{entry}", f"%item{entry}"
                self._rules[each] = Rule(item)
                count = Repeat(RuleReference(each), minimum, maximum, location)
                self.subnetworks[name] = Subnetwork(entry, end, Rule(count), count)
                self._connect(count.item, entry, entry)
                self.edges[entry].append((None, end))
                self.edges[source].append((name, target))

    def _find_nullable(self) -> set[str]:
        rules = {name: subnetwork.rule for name, subnetwork in self.subnetworks.items()}
        for name, symbol in self.symbols.items():
            if isinstance(symbol, Lexeme):
                may_be_empty = symbol.node.min_width == 0
            else:
                may_be_empty = not isinstance(symbol, WordList | LineBreak)
            rules[name] = Rule(EMPTY if may_be_empty else NOTHING)
        is_nullable = nullability(rules)
        return {name for name, rule in rules.items() if is_nullable(rule.body)}

    def _find_upcoming(self, root: str) -> list[int]:
        bits = [0] * len(self.edges)
        # Each holds (giver, receiver): what can come next at the first state can come next at the second.
        skips, entries, returns = [], [], []
        for source, edges in enumerate(self.edges):
            for name, target in edges:
                if name is None or name in self.nullable:
                    skips.append((target, source))
                if name in self.subnetworks:
                    entries.append((self.subnetworks[name].entry, source))
                    returns.append((target, self.subnetworks[name].exit))
                elif name is not None:
                    if self.symbols[name] is Mark.INDENT:
                        bits[source] |= INDENT
                    for lexeme in _lexemes_of(self.symbols[name]):
                        bits[source] |= _FIRST_LEXEME << self._numbers.setdefault(lexeme, len(self._numbers))
        # What follows a rule at one call must not flow out through its entry to the other calls.
        spread(bits, skips + entries)
        bits[self.subnetworks[root].exit] |= END_OF_TEXT
        spread(bits, skips + returns)
        return bits


def _lexemes_of(symbol: Symbol) -> tuple[Lexeme | WordList, ...]:
    if isinstance(symbol, Ignored):
        return symbol.lexemes + symbol.in_brackets
    if isinstance(symbol, LineBreak):
        return symbol.lexemes
    return (symbol,) if isinstance(symbol, Lexeme | WordList) else ()
