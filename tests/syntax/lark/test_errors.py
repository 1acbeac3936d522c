import re

import lark
import pytest
from lark import load_grammar

import grammarc
from grammarc import ArgumentError, GrammarError

DOUBLING = 'start: T40\nT0: "a"\n' + "".join(f"T{n + 1}: T{n} T{n}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "words", "place"),
    [
        ("", "no rule 'start'", (1, 1)),
        ('root: "a"', "--start root", (1, 1)),
        ('start: "a" DIGITS', "'DIGITS' used but not defined", (1, 12)),
        ("start: A\nA: B", "not defined: B", (2, 4)),
        ('start: "a"\nstart: "b"', "more than once", (2, 1)),
        ('start: "a"\n%ignore WS', "marked to ignore", (2, 9)),
        ('start: "a"\n%extend other: "b"', "extend rule other", (2, 9)),
        ('start: "a"\n%override other: "b"', "nonexisting rule other", (2, 11)),
        ('start: A\nA: "a" A', "recursion in terminal", (1, 8)),
        ('start: A\nA: b\nb: "b"', "rules aren't allowed inside terminals", (2, 4)),
        ('start: _a\n?_a: "a"', "?rule modifier", (2, 2)),
        ('start: ("a"', "this ( is not closed", (1, 8)),
        ('start: "a" B? | B\nB: (/b+/|?)*i', "unexpected '?'", (2, 10)),
        ('start "a"', "missing colon", (1, 7)),
        ('start: "a', "not closed", (1, 8)),
        ("start: 'a'", "double quotes", (1, 8)),
        ('start: "a" ""', "empty terminals", (1, 12)),
        ('start: "\\u12"', "bad escape", (1, 8)),
        ('start: "ab".."z"', "one character", (1, 8)),
        ('start: "z".."a"', "bad character range", (1, 8)),
        ('start: "a"~3..2', "bad count", (1, 11)),
        ('start: "a"~99999999999', "bad count", (1, 11)),
        ('start: A\nA: "a"~3..2', "Range", (2, 1)),
        ("start: GAP\nGAP: / */", "GAP can match the empty text", (2, 1)),
        ("start: A\nA:", "A can match the empty text", (2, 1)),
        ('start: "a"\n%ignore /\\s*/', "can match the empty text", (2, 9)),
        ('start: A\nA: "x" /\\n(a)\\1/i', "backreference", (2, 14)),
        ('start: A\nA: "x" | /a[b/', "unterminated character set", (2, 12)),
        ('start: A\nA: "x" | /\\p{Q}/', "not a known Unicode property", (2, 11)),
        ('start: "a" INDENT\n%declare INDENT', "INDENT is only declared", (1, 12)),
        ("start: A\nA: B\n%declare B", "B has no pattern", (3, 10)),
        ('start: "a"\n%ignore B "b"\n%declare A B', "B has no pattern", (3, 12)),
        ("start: WS INT\n%import common.WS\n%import .common.INT", "both with a leading dot", (2, 9)),
        ('start: "a"\n%ignore start', "rules aren't allowed", (1, 1)),
        ("start: t\nt{x}: x", "without arguments", (1, 1)),
        ('start: t{"a"}\nt{x}: x t{w{x}}\nw{x}: x', "without end", (2, 1)),
        ('start: t{"a", "b"}\nt{x}: x', "template arguments", (1, 8)),
        ("start: A\n%import .other.A", "pass the Path", (2, 10)),
        ("start: NOPE\n%import common.NOPE", "not defined", (1, 8)),
        pytest.param("start: " + "(" * 2000 + '"a"' + ")" * 2000, "nested too deeply", (1, 1008), id="deep"),
        ('start: ("a" -> x | "b") "c"', "used but not defined", (1, 16)),
        pytest.param(DOUBLING, "make it a rule", (19, 1), id="doubling"),
    ],
)
def test_a_fault_is_named_and_placed(text, words, place):
    with pytest.raises(GrammarError, match=re.escape(words)) as caught:
        grammarc.parse(text, syntax="lark")
    assert (caught.value.line, caught.value.column) == place


@pytest.mark.parametrize("terminal", [r"/a\b/", "/a(?!b)/", "/(?<!b)a/", "/a++/"])
def test_dynamic_complete_refuses_to_look_outside_a_terminal(terminal):
    with pytest.raises(GrammarError, match=r"2:1: the terminal A .* looks outside"):
        grammarc.parse(f"start: A\nA: {terminal}", syntax="lark", lexer="dynamic_complete")


@pytest.mark.parametrize(
    ("imported", "words"),
    [
        (None, r"main\.lark:2:10: cannot import other\.lark: there is no file"),
        ('A: "a" (', r"other\.lark:1:8: this . is not closed"),
        ("\nA: /(a)\\1/", r"other\.lark:2:8: in A: the backreference"),
        ("%import .other.A", "cycle"),
        ("A: B\n%declare B", r"other\.lark:2:10: B has no pattern"),
    ],
)
def test_a_fault_in_an_import(tmp_path, imported, words):
    (main := tmp_path / "main.lark").write_text("start: A\n%import .other.A\n")
    if imported:
        (tmp_path / "other.lark").write_text(imported)
    with pytest.raises(GrammarError, match=words):
        grammarc.parse(main)


@pytest.mark.parametrize(
    ("main", "imported", "words"),
    [
        ('start: C\nC: B "c"\n%import .other.A -> B', "%declare A", "A has no pattern"),
        ("start: a\n%import .other.a", "a: b\n%declare b", "cannot %declare the rule b"),
    ],
)
def test_a_declared_name_in_an_import(tmp_path, main, imported, words):
    (tmp_path / "main.lark").write_text(main)
    (tmp_path / "other.lark").write_text(imported)
    with pytest.raises(GrammarError, match=rf"other\.lark:.*{words}"):
        grammarc.parse(tmp_path / "main.lark")


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (load_grammar, "GrammarBuilder"),
        (load_grammar, "_get_parser"),
        (load_grammar, "PrepareLiterals"),
        (load_grammar.GrammarBuilder, "_unpack_import"),
        (load_grammar.TerminalTreeToPattern, "expansion"),
    ],
)
def test_a_change_within_lark_is_not_blamed_on_the_grammar(owner, name, monkeypatch):
    monkeypatch.delattr(owner, name)
    with pytest.raises(grammarc.GrammarcError, match=f"lark {lark.__version__} .*{name}") as caught:
        grammarc.parse('start: "a" INT\n%import common.INT\n%declare UNUSED', syntax="lark")
    assert not isinstance(caught.value, GrammarError)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("odd", ["[[a]", "[a&&b]", "[a~~b]", "[a||b]", "[+--a]", r"a|\d\."])
def test_the_warnings_of_re_stay_inside(odd):
    assert grammarc.parse(f'start: A\nA: /{odd}/ | "\\d"', syntax="lark").accepts("a")


@pytest.mark.parametrize(
    "options", [{"lexer": "contextual"}, {"max_ignored": -1}, {"max_ignored": "2"}, {"start": 1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        grammarc.parse('start: "a"', syntax="lark", **options)
