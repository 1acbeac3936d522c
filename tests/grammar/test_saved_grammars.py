"""A grammar means the same however its file was saved, and a string means exactly what it holds."""

import codecs

import pytest

import grammarc

FILES = {
    "a.gbnf": '# é\nroot ::= word\n\t| "(" root{1,\n2} ")"  # nested\n\n  | "-"\nword ::=\n  "é" [0-9]+\n',
    "a.lark": '// é\nstart: WORD\n\t| "(" start~1..2 ")"  // nested\n\n  | "-"\nWORD: "é" /[0-9]+/\n',
    "a.regex": "é[0-9]+|-|\\(é[0-9]-\\)\n",
    "a.json": '{\n\t"type": "string",\n\t"pattern": "^(é[0-9]+|-|[(]é[0-9]-[)])$"\n}\n',
}
SAVED = {
    "utf-8": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "two-boms": lambda text: codecs.BOM_UTF8 + text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no-final-newline": lambda text: text.rstrip("\n").encode(),
    "utf-16-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "unmarked-utf-16-le": lambda text: text.encode("utf-16-le"),
    "unmarked-utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


def assert_language(grammar):
    quote = '"' if grammar.syntax == "json-schema" else ""
    texts = ["é12", "-", "(é1-)", "é", "", "é1\r", "-\n"]
    assert [grammar.accepts(quote + text + quote) for text in texts] == [True] * 3 + [False] * 4


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, name, how):
    (tmp_path / name).write_bytes(SAVED[how](FILES[name]))
    assert_language(grammarc.parse(tmp_path / name))


@pytest.mark.parametrize("name", FILES)
def test_an_encoding_that_would_be_a_guess_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode("cp1252"))
    with pytest.raises(grammarc.GrammarError, match="0xe9 is not valid"):
        grammarc.parse(tmp_path / name)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_bad_byte_is_located_with_any_line_ends(tmp_path, newline):
    (tmp_path / "a.gbnf").write_bytes(codecs.BOM_UTF8 + newline.join([b"# a", b"# b", b"# \xe9"]))
    with pytest.raises(grammarc.GrammarError, match=r"a\.gbnf:3:3: byte 0xe9"):
        grammarc.parse(tmp_path / "a.gbnf")


@pytest.mark.parametrize(
    ("name", "syntax"), [("a.gbnf", "gbnf"), ("a.lark", "lark"), ("a.json", "json-schema")]
)
def test_a_string_may_have_crlf_line_ends(name, syntax):
    assert_language(grammarc.parse(FILES[name].replace("\n", "\r\n"), syntax=syntax))


@pytest.mark.parametrize(
    ("text", "syntax"),
    [('root ::= "a\r\n"', "gbnf"), ('root ::= "a" [\r\n] "\n"', "gbnf"), ("a\r\n", "regex")],
)
def test_a_carriage_return_in_a_string_is_kept(text, syntax):
    grammar = grammarc.parse(text, syntax=syntax)
    assert grammar.accepts("a\r\n") and not grammar.accepts("a\n")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"type": "null",}', "trailing comma"),
        ("a.json", '// note\n{"type": "null"}', "comments are not allowed"),
        ("a.json", "", "it is empty"),
        ("a.lark", "start: “a”", "curly quote"),
        ("a.lark", 'start:\u00a0"a"', "U.00A0"),
        ("a.lark", 'start: "a" \\\t\n "b"', "only spaces may follow"),
        ("a.lark", "start: item\n%import .empty.item", "imported from lacks it"),
        ("tools", '[{"name": "f"},]', "trailing comma"),
    ],
)
def test_a_slip_in_typing_is_named(tmp_path, name, text, cause):
    (tmp_path / "empty.lark").touch()
    (path := tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(grammarc.GrammarError, match=cause):
        grammarc.ToolCalls(path, format="hermes") if name == "tools" else grammarc.parse(path)


@pytest.mark.parametrize("blank", ["\n", " ", "\t"])
def test_a_blank_that_begins_a_regex_file_is_warned_of(tmp_path, blank):
    (path := tmp_path / "a.regex").write_text(f"{blank}a\n")
    with pytest.warns(grammarc.GrammarWarning, match="begins with a blank"):
        assert grammarc.parse(path).accepts(f"{blank}a")
