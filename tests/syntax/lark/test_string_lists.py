"""Long lists of strings, which Lark's loader is not shown."""

import random

import pytest

import grammarc
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import Choice, Text
from grammarc.syntax import read_quietly
from grammarc.syntax.lark import string_lists
from support.lark_grammars import ALPHABET, IGNORED, lark_judge
from support.regexes import seeds, texts_up_to

TEXTS = texts_up_to(4, ALPHABET)
BARS = ["|", " | ", "\n  | ", ' // "x" | "y"\n | ', "\n # c\n\t| "]
USES = ["w", "w+", "T", "T+", 'T "-" w', "/a+/ w", "T /b+/", r"w /\b-/ T", "U", "(T w)~1..2", "/a(?!b)/ T"]


@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete"])
def test_lists_mean_what_they_do_to_lark(monkeypatch, lexer):
    monkeypatch.setattr(string_lists, "_FEWEST_STRINGS", 1)
    accepted = 0
    for seed in seeds(45):
        rng = random.Random(seed)

        def choices(rng=rng):
            options = [f'"{word}"' for word in rng.sample(texts_up_to(3, "ab-")[1:], 8)]
            options.insert(
                rng.choice([0, 1, 7, 8]), rng.choice(['"\\u0061 "', '"\\x61 "', '" b"', '"B"i', "/a+ /"])
            )
            return "".join(option + rng.choice(BARS) for option in options[:-1]) + options[-1]

        uses = [use for use in USES if lexer == "dynamic" or not ("\\b" in use or "?!" in use)]
        text = f'start: {rng.choice(uses)}\nw: {choices()}\nT: {choices()}\nU: T "-"?\n'
        text += rng.choice(["", f"%ignore {rng.choice(IGNORED[:6])}\n"])
        grammar, parses = read_quietly(text, syntax="lark", lexer=lexer), lark_judge(text, lexer=lexer)
        for sample in rng.sample(TEXTS, 70):
            verdict = parses(sample)
            assert grammar.accepts(sample) == verdict, (text, sample)
            accepted += verdict
    assert accepted > 100


def listed(count, bar=" | "):
    return bar.join(f'"w{number}"' for number in range(count))


@pytest.mark.parametrize("start", ["start: ", 'start: T ("," T)*\n%ignore " "\nT: '])
def test_a_long_list_reaches_the_compiler_as_texts(start):
    grammar = read_quietly(
        start + listed(2_000), syntax="lark", limits=grammarc.Limits(max_terminal_length=100)
    )
    [options] = [part.options for part in reachable_parts(grammar) if isinstance(part, Choice)]
    assert len(options) >= 1_998 and all(isinstance(option, Text) for option in options)
    assert grammar.accepts("w1234") and not grammar.accepts("w2000")


def test_escapes_and_places_are_those_of_the_plain_way(monkeypatch):
    escapes = [
        r"\"",
        r"\n",
        r"\t",
        r"\r",
        r"\f",
        r"\\",
        r"\u00e9",
        r"\u005c",
        r"\u0022",
        "'",
        r"\d",
        "|",
        "//",
        "é",
    ]
    options = [f'"{a}x{b}{c}"' for a in escapes for b in escapes for c in ("", "n", r"\"")]
    found = []
    for fewest in (1, 10**9):
        monkeypatch.setattr(string_lists, "_FEWEST_STRINGS", fewest)
        grammar = read_quietly("start: " + "\n | ".join(options), syntax="lark")
        found.append(
            {(part.text, part.location) for part in reachable_parts(grammar) if isinstance(part, Text)}
        )
    assert found[0] == found[1] and len(found[0]) > 500


@pytest.mark.parametrize("fault", ['""', r'"\xZ"', "missing", '"open', "(", "/(/"])
@pytest.mark.parametrize("start", ["start: ", "start: T\nT: "])
def test_a_fault_within_a_list_is_reported_as_ever(monkeypatch, start, fault):
    strings, messages = listed(9, "\n | "), []
    for fewest in (1, 10**9):
        monkeypatch.setattr(string_lists, "_FEWEST_STRINGS", fewest)
        with pytest.raises(grammarc.GrammarError) as caught:
            read_quietly(f"{start}{strings}\n | {fault}\n | {strings}", syntax="lark")
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_list_may_be_imported_extended_or_ignored(tmp_path):
    (tmp_path / "words.lark").write_text(
        f"word: {listed(600)}\nWORD: {listed(600)}\nGAP: {listed(600).replace('w', '_')}"
    )
    main = tmp_path / "main.lark"
    main.write_text('%import .words (word, WORD, GAP)\n%extend WORD: "x"\n%ignore GAP\nstart: word "," WORD')
    grammar = read_quietly(main)
    assert grammar.accepts("w300_77,w599") and grammar.accepts("w1,x")
    assert not grammar.accepts("w600,w1")
