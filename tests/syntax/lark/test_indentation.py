"""`indent=` against Lark with its own indenter. GRAMMARC_TEST_SCALE multiplies the grammars tried."""

import json
import random
from contextlib import suppress

import lark
import pytest

import grammarc
from grammarc.regular.guards import counts, layout
from grammarc.syntax import read_quietly
from support.commands import run, write
from support.lark_grammars import ExactIndenter, lark_judge, lark_parser, some_sentences
from support.masks import allowed, byte_vocabulary
from support.regexes import seeds

OUTLINE = r"""
start: node+
node: NAME list? _NL [_INDENT node+ _DEDENT]
list: "[" (NAME | list)* "]"
NAME: /[a-z]+/
_NL: (/\r?\n[\t ]*/ | /#[^\n]*/)+
%ignore " "
%declare _INDENT _DEDENT
"""
NEWLINES = [r"/(\n *)+/", r"/(\r?\n[\t ]*)+/", r"/\n */", r"(/\n */ | /#[^\n]*/)+", r"/\n[\n ]*|;/", r"/\s+/"]
IGNORED = ['" "', "/ +/", r"/#[^\n]*/", r"/\\\n/", r"/\n(?=\n)/"]
# Rules that no sane grammar has come often, as the indenter knows nothing of what is sane.
PHRASES = [
    *["A", "A", '"b"', "item", "other", "_NL", "A _NL", "A _NL", "_INDENT", "_DEDENT", '"("', '")"'],
    *["_NL _INDENT item+ _DEDENT", "_NL _INDENT other _DEDENT", '"(" other ")"', '"[" A* "]"', '"(" item'],
]
SPELLINGS = {"A": "a", "B": "b", "LPAR": "(", "RPAR": ")", "LSQB": "[", "RSQB": "]"}
NOISE = [" ", " ", "\n", "\n", "\n ", "\n  ", "#", "# ", "a", "(", ")", "\t", "\\\n", ";", "\r", ""]


@pytest.fixture
def few_unpaired_brackets(monkeypatch):
    """Or the grammars that leave brackets open take seconds each."""
    monkeypatch.setattr(layout, "MAX_UNPAIRED_BRACKETS", 4)


def random_layout_grammar(rng):
    def option():
        phrases = (rng.choice(PHRASES) for _ in range(rng.randint(1, 3)))
        return " ".join(f"({each}){rng.choice(['', '', '', '', '?', '*', '+', '~1..2'])}" for each in phrases)

    lines = [
        f"start: {rng.choice(['item+', '(_NL | item)*', 'item~1..3', 'other item', 'item other'])}",
        f"item: {option()} | A _NL [_INDENT {rng.choice(['item+', 'item', 'other'])} _DEDENT]",
        f"other: {option()} | {option()} | A",
        "A: " + rng.choice(['"a"', "/a+/", "/[ab]+/", r"/a ?/", r"/\ba/"]),
        f"_NL: {rng.choice(NEWLINES)}",
        rng.choice(["%declare _INDENT _DEDENT"] * 5 + ['_INDENT: "<"\n_DEDENT: ">"']),
        *(f"%ignore {each}" for each in rng.sample(IGNORED, rng.randrange(3))),
    ]
    return "\n".join(lines) + "\n"


def derived_text(parser, width, rng):
    """The tokens of a random derivation by Lark's rules, laid out. It owes nothing to the code under test."""
    pending, text, blocks, steps = ["start"], "", 0, 0
    while pending and (steps := steps + 1) < 60:
        name = pending.pop()
        if rules := [rule for rule in parser.rules if rule.origin.name == name]:
            chosen = min(rng.choices(rules, k=1 + steps // 6), key=lambda rule: len(rule.expansion))
            pending += reversed([symbol.name for symbol in chosen.expansion])
        elif name in SPELLINGS:
            text += " " * (blocks * width * text.endswith("\n")) + SPELLINGS[name]
        else:
            text += "\n" * (name == "_NL")
            blocks += (name == "_INDENT") - (name == "_DEDENT")
    return text


def edited(text, rng):
    at = rng.choice([len(text), rng.randint(0, len(text)), rng.randint(0, len(text))])
    return text[:at] + rng.choice(NOISE) + text[at + (rng.random() < 0.3) :]


def grammars(count, salt):
    """Each random grammar that Lark loads, as (text, ours, Lark's verdict, texts to try, generator)."""
    for seed in seeds(count):
        rng = random.Random(f"{salt}{seed}")
        text, width, deepest = random_layout_grammar(rng), rng.choice([1, 2]), rng.choice([2, 3])
        # Lark refuses optional parts that expand to the same sequence twice.
        with suppress(lark.GrammarError):
            options = {"lexer": "basic", "postlex": ExactIndenter(width, deepest, "_NL")}
            parses, parser = lark_judge(text, **options), lark_parser(text, **options)
            limits = grammarc.Limits(max_indent_depth=deepest)
            grammar = read_quietly(text, syntax="lark", indent=width, limits=limits)
            yield text, grammar, parses, [derived_text(parser, width, rng) for _ in range(12)], rng


@pytest.mark.parametrize("large", [False, True], ids=["small counts", "counts treated as large"])
@pytest.mark.parametrize("count", [5, pytest.param(40, marks=pytest.mark.slow)])
def test_both_accept_the_same_texts(monkeypatch, few_unpaired_brackets, count, large):
    if large:
        monkeypatch.setattr(counts, "_MAX_UNROLLED_EDGES", 0)
    indented = refused = 0
    for text, grammar, parses, derived, rng in grammars(count, (count, large)):
        samples = derived + some_sentences(grammar, 8)
        for sample in dict.fromkeys(samples + [edited(each, rng) for each in samples * 2]):
            if sample.count("(") + sample.count("[") > layout.MAX_UNPAIRED_BRACKETS:
                continue
            verdict = parses(sample)
            assert grammar.accepts(sample) == verdict, (text, sample)
            indented += verdict and "\n " in sample
            refused += not verdict
    assert indented > 2 * count and refused > 2 * count


def test_budgeted_walks_end_in_a_text_that_lark_parses(few_unpaired_brackets):
    vocabulary = byte_vocabulary("\n ", "\n  ", "  ", "a\n", " a", ")\n ", "\n\n", "(a")
    finished = 0
    for text, grammar, parses, _, rng in grammars(10, "walk"):
        if not grammar.warnings:
            compiled = grammarc.compile(grammar, vocabulary)
            for _ in range(6):
                matcher, written = compiled.matcher(max_tokens=24), []
                while not matcher.is_finished:
                    written.append(rng.choice(sorted(allowed(matcher, vocabulary))))
                    assert matcher.advance(written[-1])
                assert parses(vocabulary.decode(written[:-1])), (text, written)
                finished += 1
    assert finished > 30


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("a\n  b\n    c\nd\n", True),
        ("a\n  b\n    c\n", True),
        ("a\n  b\n  ", True),
        ("a\r\n  b\r\n", True),
        ("a\n\n \t\n     # why\n  b # so\n", True),
        ("a [\nb\n       [c # so\n\t]]\n  d\n", True),
        ("a\n b\n", False),
        ("a\n    b\n", False),
        ("a\n  b\n c\n", False),
        ("a\n  b\n    c\n      d\n\te\n", False),
        ("a\n  b", False),
        ("a # so", False),
    ],
)
def test_blocks_blank_lines_comments_and_brackets(text, verdict):
    assert grammarc.parse(OUTLINE, syntax="lark", indent=2).accepts(text) == verdict


def staircase(blocks):
    return "".join(" " * depth + "a\n" for depth in range(blocks + 1))


@pytest.mark.parametrize(("limits", "deepest"), [(None, 16), (grammarc.Limits(max_indent_depth=30), 30)])
def test_the_limit_bounds_blocks_and_not_brackets(limits, deepest):
    grammar = grammarc.parse(OUTLINE, syntax="lark", indent=1, limits=limits)
    assert grammar.accepts(staircase(deepest))
    assert not grammar.accepts(staircase(deepest + 1))
    assert grammar.accepts("a" + "[\n" * 100 + "]\n" * 100)


def test_brackets_that_no_rule_pairs_up_are_counted():
    grammar = grammarc.parse('start: ("(" | ")" | "a")+ _NL\n_NL: "\\n"', syntax="lark", indent=2)
    assert grammar.accepts("(" * 16 + "a" + "\n)" * 16 + "\n")
    assert not grammar.accepts("(" * 17 + ")" * 17 + "\n")
    assert not grammar.accepts("(a)\na\n")
    assert not grammar.accepts(")(\n")


@pytest.mark.parametrize(
    "text",
    [
        OUTLINE.replace("_NL", "_NEWLINE"),
        OUTLINE.replace("_NL", "NEWLINE").replace("_INDENT", "INDENT").replace("_DEDENT", "DEDENT"),
        OUTLINE.replace("_NL:", "_NL: _NEWLINE\n_NEWLINE:"),
        OUTLINE.replace('"["', "_OPEN").replace('"]"', "_SHUT") + '_OPEN: "["\n_SHUT: "]"',
        OUTLINE.replace("%declare _INDENT _DEDENT", '_INDENT: "<INDENT>"\n_DEDENT: "<DEDENT>"'),
    ],
)
def test_the_usual_names(text):
    grammar = grammarc.parse(text, syntax="lark", indent=2)
    assert grammar.accepts("a\n  b [\nc]\n")
    assert not grammar.accepts("a\n   b\n")


def test_blocks_from_an_imported_file(tmp_path):
    (tmp_path / "outline.lark").write_text(OUTLINE)
    (tmp_path / "main.lark").write_text("start: node\n%import .outline.node")
    assert grammarc.parse(tmp_path / "main.lark", indent=2).accepts("a\n  b\n")


def test_max_ignored_leaves_the_indentation_alone():
    grammar = grammarc.parse(OUTLINE, syntax="lark", indent=4, max_ignored=2)
    assert grammar.accepts("a  [\n b]\n    c\n")
    assert not grammar.accepts("a   [b]\n")
    assert not grammar.accepts("a [\n  b]\n")


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (OUTLINE, {}, r"3:\d+: _INDENT is only declared.*indent=4 \(--indent 4\)"),
        (OUTLINE, {"lexer": "basic"}, "--indent 4"),
        (OUTLINE, {"indent": 2, "lexer": "dynamic"}, "indent needs the basic lexer"),
        (OUTLINE, {"indent": 0}, "indent must be"),
        (OUTLINE, {"indent": "\t"}, "indent must be"),
        (OUTLINE, {"indent": 2, "rules": {"NAME": "x"}}, "rules cannot be used with"),
        ('start: A\nA: "a"', {"lexer": "basic", "rules": {"A": "x"}}, "rules cannot be used with"),
        (OUTLINE.replace("_NL", "_EOL"), {"indent": 2}, "must be called _NEWLINE or _NL"),
        (OUTLINE.replace("_INDENT", "_OPEN"), {"indent": 2}, "_OPEN is only declared.*_INDENT"),
        (OUTLINE, {"indent": 2, "limits": grammarc.Limits(max_states=5000)}, "max_indent_depth = 16"),
        ('start: "a" _NL\n%declare _NL', {"indent": 2}, "_NL is only declared"),
    ],
)
def test_a_fault_is_named(text, options, words):
    with pytest.raises(grammarc.GrammarcError, match=words):
        grammarc.parse(text, syntax="lark", **options)


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = OUTLINE.replace("/[a-z]+/", '"a"').replace(" list?", "")
    write("old.lark", small)
    write("new.lark", small.replace("node+ _DEDENT", "node _DEDENT"))
    options = ("--indent", 2, "--limit", "max_indent_depth=2")
    assert run("match", "old.lark", *options, stdin=b"a\n  a\n").exit_code == 0
    assert "2:2" in run("match", "old.lark", *options, stdin=b"a\n a\n").output
    sampled = run("sample", "old.lark", *options, "--cover", "--json").stdout.splitlines()
    parses = lark_judge(small, lexer="basic", postlex=ExactIndenter(2, 2, "_NL"))
    assert len(sampled) > 3 and all(parses(json.loads(line)) for line in sampled)
    assert r'- "a\n  a\n  a\n"' in run("diff", "old.lark", "new.lark", *options, "--max-steps", 3000).output
    assert "0 failed" in run("test", "old.lark", *options).output
    assert "the rule list is never reached" in run("lint", "old.lark", *options).output
    write("pyproject.toml", '[tool.grammarc]\ngrammars = ["old.lark"]\noptions = { indent = 2 }\n')
    assert "0 failed" in run("test").output
