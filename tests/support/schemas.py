"""Generated JSON Schemas and values, documents drawn from masks, and `jsonschema` as the judge of both."""

import itertools
import json

import jsonschema
import numpy as np

import grammarc
from grammarc.syntax import read_quietly

DRAFTS = {
    4: "http://json-schema.org/draft-04/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
KEYS = ["a", "b", "ab", "é", 'q"']
STRINGS = [
    "",
    "a",
    "b",
    "ab",
    "ba",
    "abc",
    "aab",
    "7",
    "é",
    "🐙🐙",
    'q"',
    "\\",
    "\t",
    "2024-02-29",
    "1.2.3.4",
]
NUMBERS = [0, 1, 2, 3, 4, 6, 10, 15, -1, -2, -6, 100, 0.5, 1.5, -2.5, 0.25, 2.75, 1.0, 4.0]
# On these, Python's `re`, which `jsonschema` uses, agrees with ECMA-262.
PATTERNS = ["^a", "b", "^[ab]*(?![^a]|a)", "[0-9]", "^[^a]", "ab|ba", "^(?=[^b]{2})", "é"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
FORMATS = ["date", "ipv4", "email", "uuid", "time", "json-pointer"]


def is_valid(schema, value):
    judge = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    return judge(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER).is_valid(value)


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def random_value(rng, depth=2):
    kind = rng.randrange(8 if depth else 4)
    if kind < 4:
        return rng.choice([[None, True, False], STRINGS, NUMBERS, ["a", 1, 2]][kind])
    if kind == 4:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: random_value(rng, depth - 1) for key in rng.sample([*KEYS, "z"], rng.randrange(4))}


def random_schema(rng):
    draft = rng.choice([4, 7, 2019, 2020, 2020, 2020])
    theme = rng.choice(["object", "object", "object", "array", "array", "string", "number", None])
    schema = _SchemaMaker(rng, draft).schema(3, theme, may_recur=False, booleans=False)
    return {"$schema": DRAFTS[draft], **({"type": theme} if theme and rng.random() < 0.7 else {}), **schema}


class _SchemaMaker:
    def __init__(self, rng, draft):
        self.rng = rng
        self.draft = draft

    def schema(self, depth, theme, may_recur, booleans=True):
        rng = self.rng
        if booleans and rng.random() < 0.1:
            return rng.random() < 0.5 if self.draft > 4 else rng.choice([{}, {"not": {}}])
        if may_recur and rng.random() < 0.06:
            return {"$ref": "#"}
        schema = {}
        for _ in range(rng.randint(1, 3)):
            kind = theme if theme and rng.random() < 0.85 else rng.choice(["string", "number", "any", "any"])
            if depth and rng.random() < 0.3:
                options = self.applicators(lambda: self.schema(depth - 1, theme, may_recur))
            elif depth or kind not in ("object", "array"):
                options = getattr(self, kind)(depth, may_recur)
            else:
                options = [*self.any(0, False), (4, lambda: {"required": self.names()})]
            schema |= rng.choice([make for since, make in options if since <= self.draft])()
        return schema

    def part(self, depth):
        return self.schema(max(0, depth - self.rng.randint(1, 3)), self.rng.choice([None, *TYPES[:4]]), True)

    def names(self):
        return self.rng.sample(KEYS, self.rng.randint(1, 2))

    def count(self, *keywords):
        return {self.rng.choice(keywords): self.rng.randrange(4)}

    def applicators(self, inner):
        rng = self.rng
        return [
            *(
                (4, lambda keyword=keyword: {keyword: [inner() for _ in range(rng.randint(1, 3))]})
                for keyword in ("allOf", "anyOf", "oneOf", "oneOf")
            ),
            (4, lambda: {"not": inner()}),
            (
                7,
                lambda: {
                    keyword: inner() for keyword in ["if", *rng.sample(["then", "else"], rng.randint(1, 2))]
                },
            ),
        ]

    def any(self, depth, may_recur):
        rng = self.rng
        return [
            (4, lambda: {"type": rng.choice(TYPES)}),
            (4, lambda: {"type": rng.sample(TYPES, 3)}),
            (4, lambda: {"enum": [random_value(rng, 1) for _ in range(4)]}),
            (6, lambda: {"const": random_value(rng, 1)}),
        ]

    def string(self, depth, may_recur):
        return [
            (4, lambda: self.count("minLength", "maxLength")),
            (4, lambda: {"pattern": self.rng.choice(PATTERNS)}),
            (4, lambda: {"enum": self.rng.sample(STRINGS, 3)}),
            (7, lambda: {"format": self.rng.choice(FORMATS)}),
        ]

    def number(self, depth, may_recur):
        rng = self.rng
        side = rng.choice(["inimum", "aximum"])
        strict = {f"exclusiveM{side}": rng.choice(NUMBERS)}
        if self.draft == 4:
            strict = {f"m{side}": rng.choice(NUMBERS), f"exclusiveM{side}": True}
        return [
            (4, lambda: {f"m{side}": rng.choice(NUMBERS)}),
            (4, lambda: strict),
            (4, lambda: {"type": "integer"}),
            (4, lambda: {"multipleOf": rng.choice([2, 3, 10, 0.5, 0.25, 1.5])}),
        ]

    def array(self, depth, may_recur):
        rng = self.rng
        first, later = ("prefixItems", "items") if self.draft == 2020 else ("items", "additionalItems")

        def positional():
            prefix = {first: [self.part(depth) for _ in range(rng.randint(1, 2))]}
            return prefix | ({later: self.part(depth)} if rng.random() < 0.5 else {})

        def uniform():
            # jsonschema takes the length of `items` beside `additionalItems`, even if it is a boolean.
            return {"items": {"allOf": [self.part(depth)]}}

        return [
            (4, uniform),
            (4, positional),
            (4, lambda: self.count("minItems", "maxItems")),
            (4, lambda: {"uniqueItems": True, "items": {"enum": ["a", 1, 2, True, None]}}),
            (6, lambda: {"contains": self.part(depth)}),
            (2019, lambda: {"contains": self.part(depth), **self.count("minContains", "maxContains")}),
            (2020, lambda: {"unevaluatedItems": self.part(depth)}),
        ]

    def object(self, depth, may_recur):
        rng = self.rng
        by_names, by_schema = (
            ["dependencies"] * 2 if self.draft <= 7 else ["dependentRequired", "dependentSchemas"]
        )
        return [
            *[(4, lambda: {"properties": {name: self.part(depth) for name in self.names()}})] * 3,
            *[(4, lambda: {"required": self.names()})] * 2,
            (4, lambda: {"additionalProperties": rng.choice([False, self.part(depth)])}),
            (4, lambda: {"patternProperties": {rng.choice(PATTERNS): self.part(depth)}}),
            (4, lambda: self.count("minProperties", "maxProperties")),
            (4, lambda: {by_names: {name: self.names() for name in self.names()}}),
            (4, lambda: {by_schema: {rng.choice(KEYS): self.schema(depth - 1, "object", may_recur)}}),
            (6, lambda: {"propertyNames": self.schema(1, "string", False)}),
            (2020, lambda: {"unevaluatedProperties": rng.choice([False, self.part(depth)])}),
        ]


def key_orders(value):
    """The value with the keys of its objects in every order."""
    if isinstance(value, list):
        return map(list, itertools.product(*map(key_orders, value)))
    if isinstance(value, dict):
        return (
            dict(zip(keys, values, strict=True))
            for keys in itertools.permutations(value)
            for values in itertools.product(*(key_orders(value[key]) for key in keys))
        )
    return [value]


_PIECES = [*(dumps(key) for key in KEYS), '"\\u0061"', '"\\u00e9"', "\\u", "d83d", "null", "true", "false"]
_PIECES += ["9" * 8, "0" * 8, ".0", "e-", '":', '",', '"}', '"]', "{}", "[]", "é", "🐙"]
_TOKENS = [*(bytes([byte]) for byte in range(256)), *(piece.encode() for piece in _PIECES), b""]
VOCABULARY = grammarc.Vocabulary(_TOKENS, end_tokens=[len(_TOKENS) - 1])
# Most bytes only lengthen a string, so the ones that give a document its structure weigh more.
_WEIGHTS = np.array([40 if len(token) != 1 or token in b'{}[]",.-ab019\\' else 1 for token in _TOKENS])


def draw_documents(schema, rng, count, **options):
    """Texts made by following the masks at random, within a budget so that they end."""
    grammar = schema if isinstance(schema, grammarc.Grammar) else read_quietly(schema, **options)
    compiled = grammarc.compile(grammar, VOCABULARY)
    budget = 40
    try:
        compiled.matcher(max_tokens=budget)
    except grammarc.BudgetError as error:
        budget += error.needed
    for _ in range(count):
        matcher, text = compiled.matcher(max_tokens=budget), b""
        while not matcher.is_finished:
            logits = np.zeros(len(_TOKENS), np.float32)
            matcher.apply(logits)
            allowed = np.flatnonzero(logits == 0)
            token = int(rng.choices(allowed, _WEIGHTS[allowed].tolist())[0])
            assert matcher.advance(token)
            text += _TOKENS[token]
        yield text.decode()
