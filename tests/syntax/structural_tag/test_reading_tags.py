"""Structural tags: their masks, where they differ from XGrammar's, and what is refused."""

import json
import random

import pytest

import grammarc
from support.commands import run
from support.exactness import check_against_reference
from support.masks import allowed, byte_vocabulary, every_word_vocabulary, feed

ANY = {"type": "any_text"}
OBJECT = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "null"}},
    "required": ["a"],
}


def read(format, **options):
    return grammarc.parse({"type": "structural_tag", "format": format}, syntax="structural-tag", **options)


def text(value):
    return {"type": "const_string", "value": value}


def schema(value, **fields):
    return {"type": "json_schema", "json_schema": value, **fields}


def tag(begin="<a>", content=ANY, end="</a>"):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def triggered(*triggers, tags=None, **fields):
    return {"type": "triggered_tags", "triggers": list(triggers), "tags": tags or [tag()], **fields}


def test_the_masks_where_triggers_overlap(tmp_path):
    tags = [tag("aab", ANY | {"max_chars": 2}, "ba"), tag("baaa", text("b"), "")]
    grammar = read(triggered("aa", "baa", tags=tags, excludes=["bbb"]))
    for seed in range(3):
        choices = random.Random(seed).choices(range(1000), k=8)
        check_against_reference(grammar, every_word_vocabulary("ab", 3), choices, tmp_path)


def test_markup_may_be_control_tokens_but_free_text_has_none():
    vocabulary = byte_vocabulary(special=["<call>", "</call>", "<other>"])
    opening, closing, _, end = range(256, 260)
    grammar = read(triggered("<ca", tags=[tag("<call>f", schema({"type": "string"}), "</call>")]))
    matcher = grammarc.compile(grammar, vocabulary).matcher()

    def controls():
        return allowed(matcher, vocabulary) - set(range(256))

    assert feed(matcher, "so <") and controls() == {opening, end}
    assert matcher.advance(opening) and feed(matcher, 'f"') and not controls()
    assert feed(matcher, '"') and controls() == {closing}
    assert matcher.advance(closing) and controls() == {opening, end}


def test_a_tag_between_tokens():
    vocabulary = byte_vocabulary(special=["<t>"])
    grammar = read(tag({"type": "token", "token": "<t>"}, ANY, {"type": "token", "token": 256}))
    matcher = grammarc.compile(grammar, vocabulary).matcher()
    assert allowed(matcher, vocabulary) == {256}
    assert matcher.advance(256) and feed(matcher, "<t>") and not matcher.is_complete
    assert matcher.advance(256) and matcher.is_complete
    with pytest.raises(grammarc.GrammarError, match="#/format/token: <u> is not a single token"):
        grammarc.compile(read({"type": "token", "token": "<u>"}), vocabulary)


@pytest.mark.parametrize(
    ("format", "accepted", "refused"),
    [
        (schema(OBJECT), ['{"a": 1, "b": null}'], ['{"b": null, "a": 1}', '{"a": 1, "c": 1}', '{"a": 1.0}']),
        (schema(OBJECT, any_order=True), ['{"b": null, "a": 1}'], ['{"b": null}', '{"a": 1, "a": 1}']),
        (schema(OBJECT, max_whitespace_cnt=2), ['{\n "a": 1}'], ['{\n  "a": 1}']),
        (schema(OBJECT, max_whitespace_cnt=1), ['{\n"a": 1 }'], ['{\n "a": 1}']),
        (schema(True, excludes=["aa"]), ['{"a": "aba"}'], ['["baa"]', '{"aa": 1}']),
        (schema(True, style="json", max_whitespace_cnt=None, excludes=[]), ['[{"a": 1}]'], ["a"]),
        ({"type": "or", "elements": [schema(OBJECT), schema(False, any_order=True)]}, ['{"a":1}'], ["{}"]),
        ({"type": "regex", "pattern": r"\d.\w"}, ["1\na"], ["٣.a", "1.é"]),
        (tag(content=ANY | {"max_chars": 2}), ["<a></a>", "<a>é<</a>"], ["<a>abc</a>"]),
        (ANY | {"max_chars": 2**31 - 1, "excludes": ["ab"]}, ["ba" + "a" * 99], ["ab"]),
    ],
)
def test_contents(format, accepted, refused):
    assert list(filter(read(format).accepts, accepted + refused)) == accepted


def test_formats_nested_deeply():
    format = text("x")
    for _ in range(400):
        format = tag("(", format, ")")
    assert read(format).accepts("(" * 400 + "x" + ")" * 400)


@pytest.mark.parametrize(
    ("format", "pointer", "message"),
    [
        ({"type": "const_strng"}, "/type", "did you mean const_string"),
        ({"value": "a"}, "", "lacks the field 'type'"),
        (text("a") | {"valu": 1}, "/valu", "has no field 'valu'; did you mean value"),
        (text(1), "/value", "must be a string, not 1"),
        (text("\ud800"), "/value", "lone surrogate"),
        *(
            ({"type": kind}, "/type", f"the type '{kind}' is not supported")
            for kind in [
                "any_tokens",
                "exclude_token",
                "token_triggered_tags",
                "token_dispatch",
            ]
        ),
        (schema({}, style="cohere_xml"), "/style", "'cohere_xml' is not supported"),
        (schema({}, any_order=1), "/any_order", "true or false"),
        (schema({}, max_whitespace_cnt=0), "/max_whitespace_cnt", "from 1 to"),
        (schema("{}"), "/json_schema", "must be an object"),
        (schema({"anyOf": [{"pattern": "("}]}), "/json_schema/anyOf/0/pattern", "pattern"),
        (ANY | {"max_tokens": 5}, "/max_tokens", "max_tokens is not supported"),
        (ANY | {"excludes": [""]}, "/excludes/0", "must not be empty"),
        ({"type": "regex", "pattern": "ab("}, "/pattern", "in line 1, column 3 of pattern"),
        (
            {"type": "grammar", "grammar": "\nroot ::= x"},
            "/grammar",
            "line 2, column 10 of grammar: the rule x",
        ),
        ({"type": "grammar", "grammar": "", "syntax": "lark"}, "/syntax", "'lark' is not supported"),
        ({"type": "or", "elements": []}, "/elements", "give at least one"),
        ({"type": "repeat", "min": 2, "max": 1, "content": ANY}, "/max", "from 2 to"),
        (tag(end=[]), "/end", "give at least one"),
        (tag(begin=ANY), "/begin/type", 'have the type "token"'),
        (triggered("<b"), "/tags/0/begin", "begins with no trigger"),
        (triggered("<", "<a"), "/tags/0/begin", "begins with '<' and '<a'"),
        (triggered("<a", "<b"), "/triggers/1", "no tag begins with '<b'"),
        (triggered("<a>", "a", tags=[tag(), tag("a")]), "/triggers/0", "would never fire"),
        (triggered("<a", tags=[ANY]), "/tags/0/type", 'must have the type "tag"'),
        ({"type": "dispatch", "rules": [["a"]]}, "/rules/0", "must be a pair"),
        ({"type": "dispatch", "rules": [["a", ANY], ["a", ANY]]}, "/rules/1/0", "given twice"),
    ],
)
def test_what_is_refused_is_named_and_placed(format, pointer, message):
    written = json.dumps({"type": "structural_tag", "format": format}, indent=1)
    with pytest.raises(grammarc.GrammarError, match=message) as raised:
        grammarc.parse(written, syntax="structural-tag")
    assert raised.value.pointer == f"/format{pointer}" and raised.value.line > 2


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("[]", "must be an object, not a list"),
        ("{", "structural tag is not valid JSON"),
        ({}, "lacks the field 'format'"),
        (ANY, "put a format in"),
        ({"format": ANY, "triggers": []}, "no field 'triggers'"),
        ({"structures": [{"begin": "a", "schema": "{", "end": ""}], "triggers": ["a"]}, "column 2 of schema"),
        ({"structures": [{"begin": "a", "schema": '{"type": 1}', "end": ""}]}, "at #/type in schema"),
    ],
)
def test_a_faulty_top_level(top, message):
    with pytest.raises(grammarc.GrammarError, match=message):
        grammarc.parse(top, syntax="structural-tag")


@pytest.mark.parametrize(
    ("format", "pointer"),
    [
        (triggered("<a", excludes=["a"]), "/triggers/0"),
        (schema({"type": "string", "nullable": True}), "/json_schema/nullable"),
        ({"type": "grammar", "grammar": 'root ::= "a"\nroot ::= "b"'}, "/grammar"),
    ],
)
def test_warnings_are_placed(format, pointer):
    with pytest.warns(grammarc.GrammarWarning):
        [warning] = read({"type": "sequence", "elements": [format, schema(OBJECT)]}).warnings
    assert warning.pointer == f"/format/elements/0{pointer}"


def test_the_options_of_schemas():
    assert read(schema({"$ref": "urn:a"}), documents={"urn:a": {"const": 1}}).accepts("1")
    with pytest.warns(grammarc.GrammarWarning, match="repaired"):
        assert read(schema({"type": "int"}), lenient=True).accepts("1")


def test_the_commands_take_a_file(tmp_path):
    written = json.dumps({"format": triggered("<a", tags=[tag(content=schema(OBJECT))])}, indent=1)
    (path := tmp_path / "tag.json").write_text(written, encoding="utf-8-sig", newline="\r\n")
    reading = (path, "--syntax", "structural-tag")
    assert run("match", *reading, stdin=b'<a>{"a":1}</a>').exit_code == 0
    assert run("match", *reading, stdin=b"<a>{}</a>").exit_code == 1
    assert run("sample", *reading).exit_code == run("lint", *reading).exit_code == 0
