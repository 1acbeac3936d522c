"""Random Lark grammars whose terminals overlap, and Lark's own verdict on a text."""

import re
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import lark
from lark.indenter import DedentError, PythonIndenter

import grammarc
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.random_sentences import random_sentences
from support.regexes import random_regex

PYTHON = Path(lark.__file__).parent / "grammars" / "python.lark"
ALPHABET = "ab -"
LITERALS = ['"a"', '"b"', '"ab"', '"-"', '"a-"', '"A"i', '"a".."b"', '" "']
CHARACTERS = ["a", "a", "b", "b", "-", "[ab]", "[^a]", r"\w", " "]
IGNORED = ['" "', "/ +/", "/[ -]+/", "/-[^ ]*/", "/-.*?-/", '"-"', "/ (?=a)/", r"/\b /", "/ -?/"]
OPERATORS = ["?", "*", "+", "~2", "~0..2", "~1..3"]


def random_terminal(rng, assertions):
    if rng.random() < 0.2:
        return rng.choice([" | ", " "]).join(rng.sample(LITERALS, 2)) + rng.choice(["", "", "+", "~1..3"])
    while True:
        pattern = random_regex(rng, 2, assertions=assertions, characters=CHARACTERS)
        if re._parser.parse(pattern).getwidth()[0]:
            return f"/{pattern}/"


def random_lark(rng, *, assertions=True):
    def part(depth):
        kind = rng.random()
        if depth == 0 or kind < 0.2:
            return rng.choice(["A", "A", "B", "B", "C", "other", rng.choice([*LITERALS, "start"])])
        if kind < 0.6:
            return f"{part(depth - 1)} {part(depth - 1)}"
        if kind < 0.75:
            return f"({part(depth - 1)} | {part(depth - 1) if rng.random() < 0.8 else ''})"
        return f"({part(depth - 1)}){rng.choice(OPERATORS)}"

    lines = [f"start: {part(2)}", f"other: {part(2)} | {rng.choice(LITERALS)}"]
    lines += [f"{name}: {random_terminal(rng, assertions)}" for name in "ABC"]
    lines += [f"%ignore {ignored}" for ignored in rng.sample(IGNORED, rng.choice([0, 1, 1, 2]))]
    return "\n".join(lines) + "\n"


def random_competing_lark(rng, *, assertions=True):
    """For the basic lexer: keywords, priorities, ties that names break, and unreachable terminals."""
    strings = ['"a"', '"b"', '"ab"', '"aa"', '"A"i', '"AB"i', '"-"', '"--"', '"a-"', '" "', '"b "']
    regexes = ["/[ab]+/", "/a+/", r"/\w+/i", "/[ab]/", "/[ab]{1,2}/", "/[a-]+/", "/-+/", "/a|ab/", "/b.*?b/"]

    def terminal():
        return rng.choice([rng.choice(strings), rng.choice(regexes), random_terminal(rng, assertions)])

    def option():
        symbols = [rng.choice([*"ABC", terminal(), rng.choice(strings)]) for _ in range(rng.randint(1, 2))]
        return " ".join(symbol + rng.choice(["", "", "", "", *OPERATORS, "~0"]) for symbol in symbols)

    lines = [f"start: ({' | '.join(option() for _ in range(3))}){rng.choice(['', '+', '~1..2'])}"]
    lines += [f"unused: {option()} {rng.choice(['', 'unused?', 'unused*', 'cycle'])}", "cycle: unused A"]
    lines = lines[: rng.choice([1, 3])]
    lines += [f"{name}{rng.choice(['', '', '', '.2', '.-1'])}: {terminal()}" for name in "ABC"]
    lines += [f"%ignore {each}" for each in rng.sample([*IGNORED, '" "', "C"], rng.choice([0, 1, 1, 2]))]
    return "\n".join(lines) + "\n"


class ExactIndenter(PythonIndenter):
    """Lark's, but it raises DedentError for a tab, or a block that is not `width` deeper or is too deep."""

    def __init__(self, width, deepest=16, newline="_NEWLINE"):
        super().__init__()
        self.width, self.deepest, self.NL_type = width, deepest, newline

    def handle_NL(self, token):
        if not self.paren_level and ("\n" not in token or "\t" in token.rpartition("\n")[2]):
            # Lark's own fails with an IndexError on the first.
            raise DedentError
        yield from super().handle_NL(token)
        blocks = len(self.indent_level) - 1
        if self.indent_level[-1] != blocks * self.width or blocks > self.deepest:
            raise DedentError

    def process(self, stream):
        try:
            yield from super().process(stream)
        except AssertionError:
            raise DedentError("a bracket is closed that was never opened") from None


def some_sentences(grammar, count, size=12):
    """Random ones, or none if the grammar has none."""
    try:
        return list(islice(random_sentences(Plan(grammar), 0, size), count))
    except grammarc.GrammarError as error:
        assert "empty language" in error.message
        return []


def lark_parser(grammar, **options):
    # Lark's search for terminals that collide only logs them. It is slow, and fails on some.
    with patch.object(lark.lexer, "has_interegular", False):
        return lark.Lark(grammar, ambiguity="forest", **options)


def lark_judge(grammar, **options):
    """A function that says whether Lark parses a text. No tree is built, as that is most of the work."""
    parser = lark_parser(grammar, **options)

    def parses(text):
        try:
            parser.parse(text)
        except (lark.UnexpectedInput, DedentError):
            return False
        except RuntimeError as error:
            # Lark found two parses that end in ignored text, and fails to merge them.
            assert "multiple start symbol items" in str(error)
        return True

    return parses
