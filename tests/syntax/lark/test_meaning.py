"""Each piece of Lark's syntax and lexing. Lark confirms the answers wherever it can load the grammar."""

import lark
import pytest

import grammarc
from grammarc.grammar.analysis import reachable_parts
from support.lark_grammars import lark_judge
from support.regexes import texts_up_to

WS = "\n%import common.WS\n%ignore WS"


def read(text, **options):
    return grammarc.parse(text, syntax="lark", **options)


def check(grammar, accepted, rejected):
    assert [text for text in accepted if not grammar.accepts(text)] == []
    assert [text for text in rejected if grammar.accepts(text)] == []


@pytest.mark.parametrize(
    ("text", "accepted", "rejected"),
    [
        ('start: /[a-zA-Z]+/ "FROM"' + WS, ["a FROM", " aFROM\nFROM "], ["aFROM"]),
        ('start: /x(a*|b)*/ "b"', ["xab", "xb"], ["xabb"]),
        ('start: /a|ab/ "c"', ["ac"], ["abc"]),
        ('start: A "c"\nA: "a" | "ab"', ["ac", "abc"], ["c"]),
        ("start: /a+?/ /a/", ["aa"], ["aaa"]),
        (r"start: /[a-]/ /\bb/", ["-b"], ["ab"]),
        ("start: /./ /./ /(?<=ab)c|d/", ["abc", "bbd"], ["bbc"]),
        ("start: /a(?=bc)/ /./ /./", ["abc"], ["abd"]),
        ("start: /^a/+ /b$/ /\\n/?", ["ab", "ab\n"], ["aab"]),
        ('start: NUMBER ("e" "1"? | ".")\n%import common.NUMBER', ["1e", "1e1e1", "1.."], ["1e1", "1."]),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", [r'"a\"b"', r'"\\"'], [r'"\"', '"a"b"']),
        ('start: "a"+\n%import common.C_COMMENT\n%ignore C_COMMENT', ["a/* * */a/**/"], ["a/**/*/"]),
        ('start: pair{"a", list{B}}\npair{x, y}: x y\nlist{x}: x ("," x)*\nB: "b"', ["ab,b"], ["a,b"]),
        ('start: use{twice}\nuse{t}: t{"a".."c"}\ntwice{x}: x x', ["ac"], ["a", "ad"]),
        ('start: "a"~2 ["b"] "c"~1..2', ["aac", "aabcc"], ["ac", "aaccc"]),
        ('start: A\nA: "a"\n%extend A: "b"\n%declare UNUSED', ["a", "b"], ["ab"]),
        ('start: /a b # c\n/x /./s "\\u00e9"i', ["ab\nÉ"], ["a b\né"]),
        ('!start.2: "\\"" "\\\\" "\\n" -> odd', ['"\\\n'], ['"\\n']),
        ("start:" + WS, ["", "  "], ["a"]),
        ('start: "a" NL "b"\nNL: /\\n/\n%ignore /[ \\n]+/', ["a\n b"], ["a \nb"]),
    ],
)
def test_language(text, accepted, rejected):
    check(read(text), accepted, rejected)
    parses = lark_judge(text)
    assert all(map(parses, accepted)) and not any(map(parses, rejected))


def test_dynamic_complete_lets_a_terminal_end_early_but_never_an_ignored_one():
    text = 'start: /[a-z]+/ "end" /a|ab/?\n%ignore /#[a-z]*/'
    check(read(text, lexer="dynamic_complete"), ["xend", "endenda", "xend#c"], ["x#cend", "xendab"])


def test_start_names_another_rule():
    check(read('start: "a"\nother: "b"', start="other"), ["b"], ["a"])


def test_a_grammar_that_its_lexer_leaves_empty_warns():
    with pytest.warns(grammarc.GrammarWarning, match="no text matches start"):
        check(read('start: /[a-z]+/ "x"'), [], ["ax"])


@pytest.mark.parametrize("ignored", [WS, '\n%ignore " "', '\n%ignore " "\n%ignore /\\n+/'])
@pytest.mark.parametrize("bound", [0, 1, 3])
def test_max_ignored_bounds_each_run(ignored, bound):
    text = 'start: "a"+' + ignored
    grammar, unbounded = read(text, max_ignored=bound), read(text)
    for sample in texts_up_to(5, "a \n"):
        fits = max(map(len, sample.split("a"))) <= bound
        assert grammar.accepts(sample) == (fits and unbounded.accepts(sample))


def test_max_ignored_spares_comments_and_the_grammar_s_own_whitespace():
    grammar = read('start: /"[ a]*"/\n%ignore /#[^\\n]*/' + WS, max_ignored=2)
    check(grammar, ['  # a     long one\n "a     "'], ['#\n  "a"', '"a"   '])
    check(read('start: "a"\n%ignore /(\\s|#\\w*)+/', max_ignored=2), ["  #b  a"], ["#b   a"])


@pytest.mark.parametrize(
    ("text", "accepted", "rejected"),
    [
        ('start: "a"~0..100000', ["", "a" * 400], ["b"]),
        ('start: /[a-z]+/ ("," /[a-z]+/)~1..100000 "end"' + WS, ["a, b end"], ["a,bend", "a end"]),
        ('start: (/a+/ | "," | "ab")~2..100000', ["a,", "aba"], ["aa", "aab"]),
        ('start: (/a+/ | ",")~30000', [], ["a,a"]),
        ('start: (/a+/ | "ab" |)~2..100000', ["", "aba"], ["aab"]),
        ('start: /x{1,1000000}/ "xy"?', ["xxx"], ["xxy"]),
        ('start: /x{2,300}/ "xy"?', ["x" * 300, "x" * 301 + "y"], ["x", "x" * 301, "x" * 300 + "y"]),
        (r'start: /"([^"\\]|\\.){0,1000000}"/', ['""', r'"a\""'], ['"a', '"a""']),
        (r'start: /-?\d{1,99999}(\.\d{1,99999})?/ ".5"?', ["-1.5", "1.5.5"], ["1.", "-"]),
        ('start: A\nA: "a".."z" ("a".."z" | "_")~0..500000', ["a_b"], ["_a"]),
        ("start: " + " ".join(f'"{n},"?' for n in range(60)), ["3,59,"], ["59,3,"]),
    ],
)
def test_large_counts_stay_small(text, accepted, rejected):
    grammar = read(text)
    assert len(reachable_parts(grammar)) < 1500
    check(grammar, accepted, rejected)


def test_a_large_count_that_backtracks_is_refused():
    with pytest.raises(grammarc.LimitError, match="the terminal A needs more than max_regex_states"):
        read("start: A\nA: /[ab]{1,1000000}b/")


def test_guards_that_nothing_can_trigger_make_no_copies():
    text = 'start: sum\nsum: sum "+" atom | atom\natom: NUMBER | CNAME | "(" sum ")"'
    grammar = read(text + "\n%import common (NUMBER, CNAME)" + WS)
    labels = [rule.label for rule in grammar.rules.values()]
    assert [labels.count(label) for label in ("sum", "atom", "NUMBER", "CNAME", "%ignore")] == [1] * 5


def test_rules_and_terminals_keep_their_names_and_places():
    rules = read("start: item\n\nitem: WORD\n  // a comment\nWORD: /\\w+/").rules.values()
    assert {(rule.label, rule.location.line) for rule in rules if rule.label} == {
        ("start", 1),
        ("item", 3),
        ("WORD", 5),
    }


def test_a_chain_of_rules_may_be_long():
    text = "start: r0\n" + "".join(f'r{n}: "a" r{n + 1}\n' for n in range(1100)) + 'r1100: "b"'
    check(read(text), ["a" * 1100 + "b"], ["ab"])


def test_files_beside_the_grammar_are_imported_and_listed(tmp_path):
    (tmp_path / "lib").mkdir()
    (main := tmp_path / "main.lark").write_text("start: pair\n%import .lib.pairs.pair\n")
    (pairs := tmp_path / "lib/pairs.lark").write_text('pair: _key "=" N\n_key: "k"\n%import .digits.N\n')
    (digits := tmp_path / "lib/digits.lark").write_text("N: INT\n%import common.INT\n")
    grammar = grammarc.parse(main)
    check(grammar, ["k=12"], ["k="])
    assert lark.Lark.open(str(main)).parse("k=12")
    assert grammar.imports == (pairs, digits)
    digits.write_text("\ufeffN: /x/\r\n")
    check(grammarc.parse(main), ["k=x"], ["k=1"])


@pytest.mark.parametrize("text", ['start: "<|a|>" /./', 'start: TAG /./\nTAG: "<|a|>" | "<|b|>"'])
def test_a_string_matches_the_control_token_that_it_spells_and_a_regex_does_not(text):
    tokens = [bytes([byte]) for byte in range(256)] + [b"", b""]
    vocabulary = grammarc.Vocabulary(tokens, end_tokens=[256], special_tokens={"<|a|>": 257})
    assert grammarc.compile(text, vocabulary, syntax="lark").matcher().advance(257)
    assert not grammarc.compile(r"start: /<\|a\|>/", vocabulary, syntax="lark").matcher().advance(257)
