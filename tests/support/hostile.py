"""Large and awkward inputs. Each takes a size, and returns (syntax, grammar, a sentence)."""

import json


def _word(number):
    """Distinct words that share little, so that their automaton stays large."""
    return f"{number * 2654435761 % 2**40:010x}"


def literal_choices(size):
    return "gbnf", "root ::= " + " | ".join(f'"{_word(n)}"' for n in range(size)), _word(size - 1)


def lark_choices(size):
    return "lark", "start: " + " | ".join(f'"{_word(n)}"' for n in range(size)), _word(size - 1)


def schema_enum(size):
    return "json-schema", json.dumps({"enum": [_word(n) for n in range(size)]}), json.dumps(_word(size - 1))


def chain_of_rules(size):
    rules = "".join(f'r{n} ::= "{n % 10}" r{n + 1} "." | "x"\n' for n in range(size))
    text = "".join(str(n % 10) for n in range(size)) + "!" + "." * size
    return "gbnf", f'root ::= r0\n{rules}r{size} ::= "!"', text


def chain_of_first_calls(size):
    rules = "".join(f'r{n} ::= r{n + 1} "." | "{_word(n)}"\n' for n in range(size))
    return "gbnf", f'root ::= r0\n{rules}r{size} ::= "!"', "!" + "." * size


def schema_properties(size):
    names = [f"field_{_word(n)}" for n in range(size)]
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in names}}
    return "json-schema", json.dumps(schema), json.dumps(dict.fromkeys([*names[::50], "other"], 1))


def large_count(size):
    return "gbnf", f"root ::= [^.]{{0,{size}}}", "x" * size


def nested_counts(size):
    return "gbnf", f'root ::= (([a-z]{{1,{size}}} ","){{1,{size}}} ";"){{1,{size}}}', ("ab," * 5 + ";") * 5


def nested_grammar(size):
    return "gbnf", "root ::= " + '("(" ' * size + '"x"' + ' ")")?' * size, "(" * size + "x" + ")" * size


def nested_regex(size):
    return "regex", "(?:<" * size + "x" + ">)?" * size, "<" * size + "x" + ">" * size


def nested_lark(size):
    return "lark", "start: " + '("<" ' * size + '"x"' + ' ">")?' * size, "<" * size + "x" + ">" * size


def nested_schema(size):
    schema = (
        '{"required": ["a"], "properties": {"a": ' * size + '{"const": 1}' + '}, "type": "object"}' * size
    )
    return "json-schema", schema, '{"a": ' * size + "1" + "}" * size


def nested_applicators(size):
    return "json-schema", '{"allOf": [{"type": "string"}, ' * size + '{"const": "x"}' + "]}" * size, '"x"'


def exponential_regex(size):
    return "regex", f"[ab]*a[ab]{{{size}}}", "ab" * size + "a" + "b" * size


def exponential_terminal(size):
    return "lark", f"start: /[ab]*a[ab]{{{size}}}/", "a" + "b" * size


def nested_text(size):
    return "gbnf", 'root ::= "[" (root ("," root)*)? "]"', "[" * size + "]" * size


def long_output(size):
    return "gbnf", 'root ::= ([a-z]+ " ")*', "word " * size


def ambiguous_pairs(size):
    return "gbnf", 'root ::= root root | "a"', "a" * size


def ambiguous_stars(size):
    return "gbnf", 'root ::= "a" root*', "a" * size


def ambiguous_counts(size):
    return "gbnf", f'root ::= ([a-z]+ " "?){{0,{size}}}', "word " * size


# The largest size at which each is benchmarked.
SIZES = {
    literal_choices: 100_000,
    lark_choices: 100_000,
    schema_enum: 100_000,
    chain_of_rules: 10_000,
    chain_of_first_calls: 10_000,
    schema_properties: 2_000,
    large_count: 1_000_000,
    nested_counts: 1_000_000,
    nested_grammar: 10_000,
    nested_regex: 10_000,
    nested_lark: 10_000,
    nested_schema: 10_000,
    nested_applicators: 10_000,
    exponential_regex: 300,
    exponential_terminal: 100,
    nested_text: 10_000,
    long_output: 100_000,
    ambiguous_pairs: 400,
    ambiguous_stars: 400,
    ambiguous_counts: 10_000,
}
