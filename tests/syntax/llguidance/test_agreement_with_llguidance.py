"""Generated grammars, on every short text, against the `llguidance` package."""

import random

import pytest

import grammarc
from grammarc.syntax.llguidance.common import COMMON_REGEXES
from support.llguidance_peer import judge, random_rules, random_terminal
from support.regexes import random_regex, seeds, texts_up_to

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::grammarc.GrammarWarning")]

CLASSES = [
    *(
        r"\w",
        r"\W",
        r"\d",
        r"\s",
        r"\pL",
        r"\P{Lu}",
        r"\p{sc:Greek}",
        r"\x{e9}",
        ".",
        "(?s:.)",
        "k",
        "É",
        r"\-",
    ),
    *(
        r"[\w&&[^a]]",
        r"[\pL--a-k]",
        "[a-k~~k-é]",
        "[[:alpha:]1]",
        "[^[:^upper:]]",
        "[]-a]",
        "[-a]",
        r"(?-u:\w)",
    ),
]
CHARACTERS = "akK\u212aéÉβ1٤²\u0301 \n\x1c-_"


def differences(text, texts):
    """The texts that only grammarc accepts, and those that only llguidance does."""
    ours, theirs = grammarc.parse(text, syntax="llguidance").accepts, judge(text)
    differing = [each for each in texts if ours(each) != theirs(each)]
    return [each for each in differing if ours(each)], [each for each in differing if not ours(each)]


def beginning_with(letter, rng):
    tail = rng.choice(["", "", "+", "*", "b?", "[ab]*", "(bc)?", "[^a]{0,2}", "{1,2}", "|" + letter + "ca"])
    return f"/{letter}{tail}/" if tail else f'"{letter}"'


@pytest.mark.parametrize("seed", seeds(30))
def test_regexes(seed):
    rng = random.Random(seed)
    pattern = random_regex(rng, 2, assertions=False, characters=["@"])
    pattern = "".join(rng.choice(CLASSES) if each == "@" else each for each in pattern)
    text = f"start: /{pattern}/{rng.choice(['', '', 'i', 's', 'ix'])}"
    assert differences(text, texts_up_to(2, CHARACTERS)) == ([], []), text


@pytest.mark.parametrize("pattern", CLASSES)
def test_classes(pattern):
    for flags in ("", "i"):
        assert differences(f"start: /{pattern}/{flags}", [*CHARACTERS, *map(chr, range(128))]) == ([], [])


@pytest.mark.parametrize("seed", seeds(30))
def test_terminals(seed):
    rng = random.Random(seed)
    leaves = ['"a"', '"ab"', '"B"i', '"a".."b"', "/[^a]/", "/a*/", '""', '%regex {"substring_chars": "abca"}']
    inner, outer = random_terminal(rng, 1, leaves), random_terminal(rng, 3, [*leaves, "INNER"])
    attribute = rng.choice(["", "", "[lazy]", '[suffix="c"]', "[suffix=/bc?/]"])
    text = f"start{attribute}: OUTER\nOUTER: {outer}\nINNER: {inner}"
    assert differences(text, texts_up_to(4, "abc")) == ([], []), text


@pytest.mark.parametrize("seed", seeds(30))
def test_rules_over_terminals_that_begin_apart(seed):
    rng = random.Random(seed)
    text = random_rules(rng, [beginning_with(letter, rng) for letter in "abc"])
    assert differences(text, texts_up_to(5, "abc")) == ([], []), text


@pytest.mark.parametrize("seed", seeds(30))
def test_ignored_text(seed):
    rng = random.Random(seed)
    text = random_rules(
        rng, [rng.choice(['"a"', "/a+/", "/a ?b?/", "/a*/"]), rng.choice(['"b"', "/b[ab]?/"])]
    )
    text += rng.choice(['%ignore " "', "%ignore / +/", "%ignore / {1,2}/"])
    text += rng.choice(
        ["", "", '\n%llguidance {"ignore_once": true}', '\n%llguidance {"allow_initial_skip": true}']
    )
    # The two differ on ignored text at the very end.
    assert differences(text, [each for each in texts_up_to(5, "ab ") if not each.endswith(" ")]) == (
        [],
        [],
    ), text


@pytest.mark.parametrize("seed", seeds(30))
def test_lazy_rules_among_other_terminals(seed):
    rng = random.Random(seed)
    text = random_rules(rng, [rng.choice(["/[ab]+/", "/a[^c]*/", "/[ab].*/", '"ab"']), '"c"', "until"])
    text += rng.choice(["until[lazy]: /.*ba/", 'until[suffix="bb"]: /[ab]*/', "until[lazy]: /a+b/"])
    try:
        found = differences(text, texts_up_to(5, "abc"))
    except grammarc.GrammarError as error:
        assert "depends on nesting" in error.message
    else:
        assert found == ([], []), text


@pytest.mark.parametrize("seed", seeds(30))
def test_whatever_llguidance_accepts_is_accepted_where_terminals_overlap(seed):
    rng = random.Random(seed)
    text = random_rules(
        rng, [f"/{random_regex(rng, 2, assertions=False, characters='aab.')}|c/" for _ in range(3)]
    )
    texts = [each for each in texts_up_to(4, "abc") if not each.endswith("b")]
    _, only_theirs = differences(text + rng.choice(["", '%ignore "b"']), texts)
    assert only_theirs == [], text


@pytest.mark.parametrize("name", COMMON_REGEXES)
def test_imports(name):
    texts = [*texts_up_to(4, "1.e-"), *texts_up_to(4, '"\\\n'), *texts_up_to(2, "aFZ_+#/ \t\r\n\f\v")]
    texts += [f"/*{rest}" for rest in texts_up_to(4, "*/\n")]
    assert differences(f"start: {name}\n%import common.{name}", texts) == ([], [])
