"""Random Lark grammars whose terminals overlap, and Lark's own verdict on a text."""

import re

import lark

from support.regexes import random_regex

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


def lark_judge(grammar, **options):
    """A function that says whether Lark parses a text. No tree is built, as that is most of the work."""
    parser = lark.Lark(grammar, ambiguity="forest", **options)

    def parses(text):
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        except RuntimeError as error:
            # Lark found two parses that end in ignored text, and fails to merge them.
            assert "multiple start symbol items" in str(error)
        return True

    return parses
