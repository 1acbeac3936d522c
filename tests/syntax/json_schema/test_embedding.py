"""The internal interface through which other grammars embed JSON."""

import itertools

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import Text, sequence
from grammarc.grammar.source import Source
from grammarc.syntax.json_schema import JsonRules, Style, source_from_object
from grammarc.syntax.json_schema.strings import raw_strings
from grammarc_runtime.base.limits import Limits

PARAMETERS = {
    "type": "object",
    "properties": {
        "code": {"$ref": "#/$defs/code"},
        "count": {"type": "integer"},
        "note": {"type": ["string", "null"]},
        "never": False,
    },
    "required": ["count"],
    "additionalProperties": False,
    "$defs": {"code": {"type": "string", "pattern": '^"[a-z]+"$', "maxLength": 4}},
}


def embed(schema, **style):
    table = JsonRules(Style(**style), limits=Limits())

    def accepts(expression, text):
        return Grammar({"root": Rule(expression), **table.rules}, "root", "gbnf", Source("")).accepts(text)

    return table, table.add(source_from_object(schema)), accepts


def test_the_parts_of_an_object():
    _, schema, accepts = embed(PARAMETERS)
    (alternative,) = schema.objects()
    parts = alternative.properties
    types = {name: part.types() for name, part in parts.items()}
    assert types == {"code": {"string"}, "count": {"integer"}, "note": {"string", "null"}}
    assert alternative.required == {"count"}
    assert accepts(parts["code"].expression(), r'"\"ab\""')
    (raw,) = (raw_strings(shape, Limits()) for shape in parts["code"].strings())
    assert accepts(raw, '"ab"')
    assert not accepts(raw, '"abc"')
    assert accepts(parts["note"].without_strings().expression(), "null")
    assert not accepts(parts["note"].without_strings().expression(), '""')


def test_schemas_in_one_table_share_rules_but_not_definitions():
    table, first, accepts = embed({"$ref": "#/$defs/x", "$defs": {"x": {"type": "string"}}})
    second = table.add(source_from_object({"$ref": "#/$defs/x", "$defs": {"x": {"type": "null"}}}))
    assert accepts(second.expression(), "null")
    assert not accepts(first.expression(), "null")
    assert table.add(source_from_object({"type": "string"})).expression() == first.expression()


def test_keys_in_any_order():
    _, schema, accepts = embed({**PARAMETERS, "dependentRequired": {"code": ["note"]}}, key_order="any")
    members = {"code": r'"code": "\"a\""', "count": '"count": 1', "note": '"note": null'}
    for keys in (keys for count in range(5) for keys in itertools.product(members, repeat=count)):
        valid = len(set(keys)) == len(keys) and "count" in keys and ("code" not in keys or "note" in keys)
        assert accepts(schema.expression(), "{" + ", ".join(map(members.get, keys)) + "}") == valid, keys


def test_bare_integers():
    for schema in ({"type": "integer"}, {"const": 1.0}):
        _, view, accepts = embed(schema, bare_integers=True)
        assert (accepts(view.expression(), "1"), accepts(view.expression(), "1.0")) == (True, False)


def test_members_in_another_notation():
    _, schema, accepts = embed({**PARAMETERS, "minProperties": 2})
    members = schema.members(lambda key, value: sequence(Text(f"{key}="), value.expression()), Text(";"))
    assert accepts(members, "count=1;note=null")
    assert not any(accepts(members, text) for text in ("count=1", "count=1;x=1", "count=1;note=1"))
