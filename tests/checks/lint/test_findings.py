import json

import pytest

import grammarc
from grammarc.checks.lint import Code, find_mistakes

WS = "%import common.WS\n%ignore WS\n"
RECIPE = """start: "先" step ("然后" step)*
step: NAME "用" NAME
NAME: HAN+
HAN: /[u"\\u4e00-\\u9fff"]/
%import common.WS
%ignore WS
"""


def found(text, syntax, **options):
    findings = find_mistakes(text, syntax=syntax, **options)
    return [(f.code, f.location.line, f.location.column, f.example) for f in findings]


def test_the_three_faults_of_a_grammar_for_chinese_are_explained():
    swallowed, suspicious, unbounded = find_mistakes(RECIPE, syntax="lark")
    assert (swallowed.code, swallowed.location.line) == ("swallowed-keyword", 3)
    assert all(words in swallowed.message for words in ("NAME can swallow", '"用"', '"然后"', "never leave"))
    assert '"先"' not in swallowed.message
    assert (suspicious.code, suspicious.location.line, suspicious.location.column) == (
        "suspicious-class",
        4,
        7,
    )
    assert 'admits u and "' in suspicious.message
    assert "\\u4e00-\\u9fff" in suspicious.fix
    assert (unbounded.code, unbounded.location.line) == ("unbounded-whitespace", 6)
    assert "%ignore WS is unbounded" in unbounded.message
    assert grammarc.parse(RECIPE, syntax="lark").accepts(f"先刀 用切{unbounded.example}")


def test_the_suggested_options_clear_their_findings():
    findings = found(RECIPE, "lark", max_ignored=20, lexer="dynamic_complete")
    assert [code for code, *_ in findings] == ["suspicious-class"]


@pytest.mark.parametrize(
    ("syntax", "text", "expected"),
    [
        ("gbnf", 'root ::= "a"\nspare ::= "b"+ [0-9]', ("unreachable-rule", 2, 1, "b0")),
        ("gbnf", 'root ::= "a"\nspare ::= "b" <[7]>', ("unreachable-rule", 2, 1, "b<token>")),
        ("gbnf", 'root ::= "a"\nspare ::= "b"{1000000}', ("unreachable-rule", 2, 1, None)),
        ("gbnf", 'root ::= "a"\nstart ::= item\nitem ::= "b"', ("unused-start", 2, 1, "b")),
        ("gbnf", 'root ::= "a" | b\nb ::= c\nc ::= "(" c ")"', ("unproductive-rule", 3, 1, "(((")),
        ("gbnf", 'root ::= "a" [ \\t]* "b"', ("unbounded-whitespace", 1, 19, " " * 24)),
        ("gbnf", 'root ::= "a" ws\nws ::= ([ \\n] ws)?', ("unbounded-whitespace", 2, 1, " " * 24)),
        ("gbnf", 'root ::= (nl | "item")+\nnl ::= "\\n"', ("unbounded-whitespace", 1, 23, "\n" * 24)),
        ("gbnf", "root ::= [A-z]", ("suspicious-class", 1, 10, "[")),
        ("gbnf", "root ::= [a-z,;-éè]", ("suspicious-class", 1, 10, "<")),
        ("regex", "[.-’]", ("suspicious-class", 1, 1, "/")),
        ("lark", "start: /[a-я]/", ("suspicious-class", 1, 9, "{")),
        ("lark", 'start: A "end"?\nA: /\\p{Ll}+/', ("swallowed-keyword", 2, 1, "aend")),
        ("gbnf", "root ::= [yes|no]", ("suspicious-class", 1, 10, "|")),
        ("gbnf", 'root ::= "a"\nroot ::= "b"', ("reader-warning", 2, 1, None)),
        ("lark", 'start: "a"\nspare: /b+/ "c"', ("unreachable-rule", 2, 1, "bc")),
        ("lark", 'start: "a"\nspare{x}: x', ("unreachable-rule", 2, 1, None)),
        ("lark", 'start: "a" | loop\nloop: "b" loop', ("unproductive-rule", 2, 1, "bbb")),
        ("lark", 'start: "a" GAP "b"\nGAP: / +/', ("unbounded-whitespace", 2, 1, " " * 24)),
        ("lark", 'start: ("a" /b+/ | "\\n")*', ("unbounded-whitespace", 1, 1, "\n" * 24)),
        ("lark", 'start: A "end"?\nA: /[a-z]+/', ("swallowed-keyword", 2, 1, "aend")),
        ("lark", 'start: A ";"?\nA: /\\S+/', ("swallowed-keyword", 2, 1, "a;")),
        ("lark", "start: A /[0-9]x/?\nA: /\\w+/", ("swallowed-keyword", 2, 1, "a0x")),
        ("lark", "start: A | B\nA: /[0-9]+/\nB: /[0-9a-f]{2}/", ("overlapping-terminals", 2, 1, "00")),
        ("lark", "start: A | B\nA: /\\w/\nB: /[é!]/", ("overlapping-terminals", 2, 1, "é")),
        (
            "lark",
            "start: /a/ NL\nNL: /\\t/\n%ignore /[\\t#]/ // grammarc: ignore[unbounded-whitespace]",
            ("overlapping-terminals", 2, 1, "\t"),
        ),
        ("regex", r"a\s*b", ("unbounded-whitespace", 1, 1, " " * 24)),
        ("regex", r"\[[+-/]", ("suspicious-class", 1, 3, ",")),
        ("regex", "[[:alpha:]]", ("suspicious-class", 1, 1, ":")),
        ("regex", "[1-12]", ("suspicious-class", 1, 1, "1")),
        ("regex", "[^a,b,c]", ("suspicious-class", 1, 1, ",")),
        ("regex", "a(?=b)c", ("unproductive-rule", 1, 1, "")),
        ("json-schema", '{"type": "string",\n "pattern": "^[A-z]$"}', ("suspicious-class", 2, 13, "[")),
    ],
)
def test_a_mistake_is_found_once_with_its_place_and_an_example(syntax, text, expected):
    assert found(text, syntax) == [expected]


def test_a_terminal_that_takes_spaces_too_swallows_a_word():
    text = f'start: A "end"\nA: /[a-z ]+/\n{WS}'
    assert found(text, "lark", max_ignored=4) == [("swallowed-keyword", 2, 1, "aend")]


def test_endless_whitespace_in_a_schema_s_pattern():
    schema = {"type": "string", "pattern": "^a *b$"}
    assert [finding.code for finding in find_mistakes(schema)] == ["unbounded-whitespace"]


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        ("gbnf", 'root ::= "[" ws (root ("," ws root)*)? "]" | "\\"" [^"]* "\\""\nws ::= [ \\n]{0,20}'),
        ("gbnf", 'root ::= start\nstart ::= ([a-z] | " ")+ ([a-z]+ " "?)* [-+*/] [!-~] ["\'] [|,]'),
        ("regex", "[ -я][!-é][#-ÿ][#-\ufffd][à-ÿ;é-]"),
        ("lark", 'start: NAME "from" NAME | "(" NUMBER ")" | t{INT}\nt{x}: "#" x\n' + WS),
        ("lark", 'start: A | B | "if" | ESCAPED_STRING\nA.2: /[a-z]+/\nB: /\\w+/\nC: /(a)\\1/'),
        ("lark", 'start: ("a" END)+\nEND: /(\\n?#[^\\n]*)?\\n(#[^\\n]*)?/'),
        ("lark", "start: /x{1,1000000}/ | /[a-c ]+/"),
        ("regex", r"[\w.+-]+@[a-z0-9-]+(\.[a-z]{2,})+ .*[01-9][a-zA-Z,][+\-/]"),
        ("json-schema", json.dumps({"properties": {"a": {"type": "array"}, "b": False}})),
    ],
)
def test_a_sound_grammar_gets_no_findings(syntax, text):
    options = {}
    if syntax == "lark":
        text += "\n%import common (NUMBER, INT, ESCAPED_STRING)\n%import common.CNAME -> NAME"
        options = {"max_ignored": 20}
    assert found(text, syntax, **options) == []


@pytest.mark.parametrize(
    ("body", "example"),
    [
        ('"ab" | "é"', "é"),
        ('"ba" "xy" "yx" "xx"', "xx"),
        ("[a-z] | [0-9]", "0"),
        ("<think> | <tool>", "<tool>"),
        ("<[2]> | <[99]>", "<[99]>"),
        ('"a<think>b" | "x" "y" | "axyb"', None),
    ],
)
def test_text_that_a_vocabulary_cannot_spell(body, example):
    vocabulary = grammarc.Vocabulary(
        [b"a", b"b", b"xy", b"", b""], end_tokens=[3], special_tokens={"<think>": 4}
    )
    findings = find_mistakes(f"root ::= {body}", vocabulary=vocabulary)
    expected = [] if example is None else [("unspellable-text", example)]
    assert [(finding.code, finding.example) for finding in findings] == expected


@pytest.mark.parametrize(
    ("text", "remaining"),
    [
        ('root ::= "a"\nb ::= [A-z] # grammarc: ignore[unreachable-rule]', ["suspicious-class"]),
        ('root ::= "a"\n# grammarc: ignore[unreachable-rule, suspicious-class]\nb ::= [A-z]', []),
        ('root ::= "a" # grammarc: ignore[unreachable-rule]\nb ::= "b"', ["unreachable-rule"]),
    ],
)
def test_a_comment_silences_the_codes_that_it_names_on_one_line(text, remaining):
    assert [finding.code for finding in find_mistakes(text)] == remaining


def test_a_code_can_be_ignored_everywhere():
    assert len(find_mistakes(RECIPE, syntax="lark", ignore=[Code.SWALLOWED_KEYWORD])) == 2


def test_a_finding_in_an_imported_file_is_placed_and_silenced_there(tmp_path):
    (main := tmp_path / "main.lark").write_text("start: A\n%import .other.A\n")
    (other := tmp_path / "other.lark").write_text("\nA: /[A-z]/\n")
    assert [(f.location.path, f.location.line) for f in find_mistakes(main)] == [(str(other), 2)]
    other.write_text("// grammarc: ignore[suspicious-class]\nA: /[A-z]/\n")
    assert find_mistakes(main) == []
