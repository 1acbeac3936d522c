"""Each of the basic lexer's rules by itself. test_agreement_with_lark.py has the random grammars."""

import pytest

import grammarc
from grammarc.checks.lint import find_mistakes
from support.lark_grammars import lark_judge

STRING = r'/"(?:\\.|.)*?"/'
CASES = {
    "a keyword is no name": ('start: "if" N\nN: /[a-z]+/\n%ignore " "', ["if i", "if iff"], ["if if", "ifi"]),
    "priority": ('start: A "!" | B\nA.2: /a/\nB: /[ab]+/', ["a!", "ba"], ["a", "ab"]),
    "a string of higher priority": ('start: IF N\nIF.2: "if"\nN: /[a-z]+/', ["ifi"], ["ifif"]),
    "the longer possible match": ('start: A "!" | B\nA: /a+/\nB: /[ab]{1,9}/', ["a!", "ba"], ["a"]),
    "the longer pattern": ('start: A "!" | B\nA: /a+/\nB: /[ab]+/', ["a"], ["a!"]),
    "the name": ('start: A "!" | B\nB: /[ab]/\nA: /[ac]/', ["a!", "b"], ["a"]),
    "made-up names": ('start: /[ab]/ "!" | /[ac]/', ["a!", "c"], ["a"]),
    "an unused rule is dropped": ('start: "a" "b"\nunused: "ab"', ["ab"], []),
    "an unused cycle is kept": ('start: "a" "b"?\none: "ab" two\ntwo: one', ["a"], ["ab"]),
    "ignored text wins too": ('start: "a" "-"? "b"\n%ignore /-+/', ["a--b"], []),
    "an ignored keyword is not skipped": ('start: A+\nA: /a+|-/\n%ignore "-"', ["a"], ["a-a"]),
    "a keyword with a flag": ('start: "if"i "!" | N\nN: /[a-z]+/', ["IF!", "if!", "iff"], ["if"]),
    "keywords that differ in case": ('start: A "!" | B | N\nA: "İ"i\nB: "i"\nN: /\\w+/', ["i!"], ["i"]),
    "a large count": ('start: A | B "!"\nA: /[ab]{1,90000}/\nB.2: /b/', ["a" * 300, "b!"], ["b", "ba"]),
    "a rival that is never settled": (
        f'start: S | L "!"\nS: {STRING}\nL: /"""(?:\\\\.|\\n|.)*?"""/',
        ['""', '"a"', '"""a"""!'],
        ['"""a"""'],
    ),
}


@pytest.mark.parametrize(("text", "accepted", "rejected"), CASES.values(), ids=CASES)
def test_who_wins(text, accepted, rejected):
    grammar, parses = grammarc.parse(text, syntax="lark", lexer="basic"), lark_judge(text, lexer="basic")
    for sample in accepted + rejected:
        assert grammar.accepts(sample) == parses(sample) == (sample in accepted), sample


def test_a_lookahead_that_is_never_settled_before_a_lazy_repeat():
    grammar = grammarc.parse(r'start: /(?!.*;)"(?:\\.|.)*?"/ /./?', syntax="lark")
    assert grammar.accepts(r'"a\"b".')
    assert not grammar.accepts(r'"a\"b";')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('start: A "=" B\nA: /[a-z]+/\nB: /[0-9a-z]+/', 'never gives A to a rule: at "a", B matches first'),
        ('start: "a" | "-"\n%ignore "-"', 'never gives "-" to a rule: it is ignored'),
        ('start: A "=" B\nA: /[a-z]+/\nB: /[0-9a]+/', 'A and B both match "a", and the basic lexer tries B'),
        ('start: A "=" B\nA: /[a-z]+/\nB.2: /[0-9a]+/', None),
        ('start: "if" "=" A\nA: /[a-z]+/', None),
    ],
)
def test_lint_names_the_terminal_that_loses(text, words):
    findings = find_mistakes(text, syntax="lark", lexer="basic")
    messages = [each.message for each in findings if each.code == "overlapping-terminals"]
    assert [words in message for message in messages] == ([True] if words else [])
