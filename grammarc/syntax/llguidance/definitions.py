"""A grammar as its author wrote it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from grammarc.grammar import Rule
from grammarc.grammar.expressions import RuleReference
from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import Location


class Operation(Enum):
    """What is still to be done to a pattern's body, once the terminals that it uses are known."""

    # The body is a choice, and stands for the texts that all its options match.
    INTERSECTION = auto()
    COMPLEMENT = auto()
    # Only the texts that do not begin with a shorter one.
    LAZY = auto()


@dataclass(frozen=True)
class Excerpt(Source):
    """The part of `whole` from `offset`. Its locations are those in the whole."""

    whole: Source = field(kw_only=True)
    offset: int = field(kw_only=True)

    def locate(self, offset: int) -> Location:
        return self.whole.locate(self.offset + offset)


class Stop(NamedTuple):
    """The text of a rule's `stop=`, and where that is written."""

    text: str
    location: Location


@dataclass
class Definitions:
    """Each name is a key of one of `rules`, `patterns` and `schemas`. Those that are made up begin with %.

    A body of `rules` holds only references. It is at most a choice of sequences of repeats, as every group is
    a rule of its own. What a rule refers to, other than a rule, is a *terminal*.
    """

    rules: dict[str, Rule] = field(default_factory=dict)
    # Terminals, the parts of them, and lazy rules.
    patterns: dict[str, Rule] = field(default_factory=dict)
    schemas: dict[str, Excerpt] = field(default_factory=dict)
    operations: dict[str, Operation] = field(default_factory=dict)
    stops: dict[str, Stop] = field(default_factory=dict)
    # The pattern of each %ignore.
    ignored: list[str] = field(default_factory=list)
    # Those of %llguidance.
    options: dict[str, bool] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)
    # Every use of a name that the author chose.
    used_in_rules: list[RuleReference] = field(default_factory=list)
    used_in_patterns: list[RuleReference] = field(default_factory=list)
    regexes: list[Excerpt] = field(default_factory=list)


def is_terminal_name(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()
