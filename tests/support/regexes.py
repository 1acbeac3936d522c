"""Random regexes over a tiny alphabet, so that all short texts can be tried."""

import itertools
import os
import re

CHARACTERS = ["a", "a", "b", "b", "-", "[ab]", "[^a]", ".", r"\w", r"\W", "(?i:A)", r"\n"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?m:^)", "(?m:$)"]
COUNTS = ["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}"]


def texts_up_to(length, alphabet):
    return ["".join(t) for size in range(length + 1) for t in itertools.product(alphabet, repeat=size)]


def random_regex(rng, depth=3, *, assertions=True, lazy=True, characters=CHARACTERS):
    def part(depth):
        kind = rng.random()
        if depth == 0 or kind < 0.12:
            return rng.choice(ANCHORS if assertions and rng.random() < 0.15 else characters)
        if kind < 0.42:
            return "".join(part(depth - 1) for _ in range(rng.randint(2, 3)))
        if kind < 0.58:
            return f"(?:{'|'.join(part(depth - 1) if rng.random() < 0.85 else '' for _ in range(2))})"
        if kind < 0.84 or not assertions:
            manners = ["", "", *(["?"] if lazy else []), *(["", "+"] if assertions else [])]
            return f"(?:{part(depth - 1)}){rng.choice(COUNTS)}{rng.choice(manners)}"
        return f"(?{rng.choice(['=', '!', '<=', '<!', '>'])}{part(depth - 1)})"

    while True:
        try:
            return re.compile(part(depth)).pattern
        except re.error:  # A lookbehind of no fixed width.
            continue


def seeds(count):
    return range(count * int(os.environ.get("GRAMMARC_TEST_SCALE", "1")))


def random_length_regex(rng, ends=("$", r"\Z", "(?m:$)")):
    """Lookaheads and loops that bound the length of the match, or that only seem to."""

    def run():
        return rng.choice([".", "[ab]", "[^a]", r"[\s\S]"]) + rng.choice(
            ["{2}", "{0,2}", "{1,3}", "{2,3}", "{3,}"]
        )

    def look():
        if rng.random() < 0.2:
            return rng.choice(["(?=.*b)", "(?!a)", "(?=^.{2,3}$)"])
        return f"(?{rng.choice('==!')}{run()}{rng.choice(['', *ends])})"

    loose = [
        "[ab]+",
        ".*",
        r"[\s\S]+",
        "a+(?:-a+)*",
        "(?:ab){1,2}",
        "b?",
        "(?:a|b-)",
        "a",
        "[ab](?<!b)",
        "(?>a+)",
    ]
    body = "".join(rng.choice([run(), rng.choice(loose)]) for _ in range(rng.randint(1, 2)))
    return "".join(look() for _ in range(rng.randrange(3))) + body + rng.choice(["", *ends, *ends])
