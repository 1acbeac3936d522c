"""Text in one syntax that is read as another."""

import pytest

import grammarc

HEADED = "// Tools\n\n%llguidance {}\nstart: /a*/{2}"


def error_from(text, syntax=None):
    with pytest.raises(grammarc.GrammarError) as raised:
        grammarc.parse(text, syntax=syntax)
    assert raised.value.line
    return raised.value.message


@pytest.mark.parametrize(
    ("text", "syntax"),
    [
        ('{"type": "object"}', "json-schema"),
        ("\n{\n}", "json-schema"),
        ('{"type": "structural_tag", "format": {"type": "any_text"}}', "structural-tag"),
        ('start: "a"+', "lark"),
        ('// sums\n?start: NUMBER ("+" NUMBER)*\n%import common.NUMBER', "lark"),
        ('start: "<a>" /a{2}&/ # <b>', "lark"),
        ("start: %json {}", "llguidance"),
    ],
)
def test_what_fails_as_gbnf_is_given_its_syntax(text, syntax):
    assert f'syntax="{syntax}" (--syntax {syntax})' in error_from(text)
    assert grammarc.parse(text, syntax=syntax).syntax == syntax


@pytest.mark.parametrize(
    "text", ['root: "a"', 'root ::= a\na: "b"', 'root := "a"', "{2}", 'root ::= Token("a") b\nToken ::= "t"']
)
def test_a_slip_in_gbnf_is_not_taken_for_another_syntax(text):
    assert not any(word in error_from(text) for word in ("syntax=", "XGrammar"))


@pytest.mark.parametrize(
    ("text", "construct"),
    [
        ("start: /a*/", "a terminal that may be empty"),
        ('start: "a"{2,3}', "a count in braces"),
        ('start: a{,3}\na: "a"', "a count in braces"),
        ('start: A{3}\nA: "a"', "a count in braces"),
        ('start: "x" %json {\n"type": "null"}', "this directive"),
        ('start: %regex {"substring_chars": "ab"}', "this directive"),
        ('start: "a"\n%llguidance {}', "this directive"),
        ('start: <|python_tag|> "a"', "a special token"),
        ('start: "a" <[7-9]>', "a special token"),
        ("start[lazy]: /a+/", "a rule's attribute"),
        ('start[capture, suffix="]"]: /a+/', "a rule's attribute"),
        ("start: A\nA: /a+/ & /.a/", "the operator &"),
        ("start: A\nA: ~/a/", "the operator ~"),
        ('start: A\nA: "b" ~/a/', "the operator ~"),
        ('start: a-b\na-b: "a"', "a dash in a name"),
        (r"start: /a\z/", "this escape"),
    ],
)
def test_lark_names_the_dialect_of_a_construct(text, construct):
    message = error_from(text, "lark")
    assert construct in message
    assert 'syntax="llguidance"' in message
    grammarc.parse(text, syntax="llguidance")


@pytest.mark.parametrize("text", ['start: "a&b" c', 'start: "{2}" $ // <a>', 'start: ("a"', "start: /(/"])
def test_other_faults_in_lark_do_not_name_it(text):
    assert "llguidance" not in error_from(text, "lark")


@pytest.mark.parametrize("syntax", [None, "gbnf", "lark", "llguidance"])
def test_a_header_selects_llguidance(syntax):
    grammar = grammarc.parse(HEADED, syntax=syntax)
    assert (grammar.syntax, grammar.accepts("aa")) == ("llguidance", True)


@pytest.mark.parametrize("name", ["g.lark", "g.gbnf"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_header_overrides_a_suffix(tmp_path, name, encoding):
    (tmp_path / name).write_text(HEADED, encoding=encoding, newline="\r\n")
    assert grammarc.parse(tmp_path / name, whitespace="compact").syntax == "llguidance"


def test_a_regex_has_no_header():
    assert grammarc.parse("%llguidance", syntax="regex").accepts("%llguidance")
