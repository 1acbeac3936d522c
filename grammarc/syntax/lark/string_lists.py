"""Keeps long lists of strings from Lark, whose loader makes several trees for each string.

In `"a" | "b" | ... | "y" | "z"`, every string that stands between two bars is a whole alternative. So Lark is
shown one *placeholder* string for a run of them, padded so that the rest of the text keeps its offsets.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

import lark
from lark import load_grammar as loader

from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import Location

# A file with fewer strings than this in runs is left to Lark. A run must have room for its placeholder.
_FEWEST_STRINGS, _SHORTEST_RUN = 500, 4
# Only escapes that mean the same to Lark and to JSON. Any other string ends a run.
_STRING = r'"(?:[^"\\\x00-\x1f\ud800-\udfff]++|\\["nrtf]|\\u(?![dD]|00(?:5[cC]|22))[0-9a-fA-F]{4})++"'
_COMMENT = r"\s*+(?://|#)[^\n]*+"
_BAR = rf"(?:{_COMMENT})*+[ \t]*+(?:\r?\n\s*+)?+\|"
_OPTION = re.compile(rf"[ \t]*+({_STRING}){_BAR}")
# Lark's strings, comments and regexes, within which a bar means nothing, and the bar itself.
_PIECE = re.compile(
    "|".join([*(f"(?:{loader.TERMINALS[name]})" for name in ("STRING", "REGEXP")), r"(?://|#).*", r"\|"])
)


@dataclass(frozen=True)
class StringList:
    """Strings as they are written, where each stands in `source`, and what each matches."""

    literals: list[str]
    offsets: list[int]
    source: Source

    @property
    def words(self) -> list[str]:
        words: list[str] = json.loads(f"[{','.join(self.literals)}]")
        return words

    def places(self) -> dict[str, Location]:
        return dict(zip(self.words, map(self.source.locate, self.offsets), strict=True))


class StringLists:
    def __init__(self) -> None:
        self._lists: dict[tuple[str, int | None], StringList] = {}

    def take_from(self, source: Source) -> str:
        """The text with a placeholder for each run."""
        runs = _runs(source) if source.text.count("|") >= _FEWEST_STRINGS else []
        if sum(len(run.literals) for run in runs) < _FEWEST_STRINGS:
            return source.text
        pieces: list[str] = []
        done = 0
        for run in runs:
            start, end = run.offsets[0], run.offsets[-1] + len(run.literals[-1])
            placeholder = f'"\0{len(self._lists)}"'
            self._lists[placeholder, start] = run
            pieces += source.text[done:start], placeholder.ljust(end - start)
            done = end
        return "".join([*pieces, source.text[done:]])

    def find(self, token: lark.Token) -> StringList | None:
        """The run that a token stands for, if it is a placeholder."""
        return self._lists.get((str(token), token.start_pos))

    def literals(self, token: lark.Token) -> list[str]:
        """The token as it is written in the source."""
        return run.literals if (run := self.find(token)) else [str(token)]

    def only_strings(self, tree: Any) -> list[str] | None:
        """The texts of a terminal that is a choice of case-sensitive strings, with a run among them."""
        strings = [_lone_string(option) for option in tree.children] if tree and self._lists else []
        tokens = [token for token in strings if token is not None and token.endswith('"')]
        if len(tokens) < len(strings) or not any(map(self.find, tokens)):
            return None
        words = []
        preparer: Any = loader.PrepareLiterals()
        for token in tokens:
            if run := self.find(token):
                words += run.words
                continue
            try:
                words.append(preparer.literal(token).children[0].value)
            except (lark.GrammarError, ValueError):
                # The terminal is then read in the usual way, which says what is wrong with it.
                return None
        return words

    def put_back(self, tree: Any) -> None:
        """Replace each option of a tree that is a placeholder with those that it stands for."""
        if not self._lists or tree.data != "expansions":
            return
        options: list[Any] = []
        for option in tree.children:
            if (token := _lone_string(option)) is not None and (run := self.find(token)):
                options += map(_option, run.literals, run.offsets)
            else:
                options.append(option)
        tree.children = options


def _runs(source: Source) -> list[StringList]:
    runs, at = [], 0
    while piece := _PIECE.search(source.text, at):
        at = piece.end()
        run = StringList([], [], source)
        while piece[0] == "|" and (option := _OPTION.match(source.text, at)):
            run.literals.append(option[1])
            run.offsets.append(option.start(1))
            at = option.end()
        if len(run.literals) >= _SHORTEST_RUN:
            runs.append(run)
    return runs


def _lone_string(option: Any) -> lark.Token | None:
    for kind in ("expansion", "value", "literal"):
        if getattr(option, "data", None) != kind or len(option.children) != 1:
            return None
        [option] = option.children
    return option if isinstance(option, lark.Token) and option.type == "STRING" else None


def _option(literal: str, offset: int) -> Any:
    tree: Any = lark.Token("STRING", literal, offset)
    for kind in ("literal", "value", "expansion"):
        tree = lark.Tree(kind, [tree])
    return tree
