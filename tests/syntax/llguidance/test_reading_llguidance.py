"""What the dialect's constructs mean, what is refused, and what they cost."""

import json
import warnings

import pytest

import grammarc
from grammarc.checks.lint import find_mistakes
from grammarc.grammar.analysis import reachable_parts
from support.llguidance_peer import judge

pytestmark = pytest.mark.filterwarnings("error")

CALL = 'call: opening "=f>" %json {"type": "boolean"} ";"\nopening[lazy]: TEXT "<fn"\nTEXT: /(.|\\n)*/\n'
GOOD_CALLS, BAD_CALLS = ["hi", "a<fn=f>true;<f"], ["<fn", "<fn=g>true;", "a<fn=f>true;<fn=f>1;"]


def parse(text, **options):
    return grammarc.parse(text, syntax="llguidance", **options)


def accepted(grammar, texts):
    return [text for text in texts if grammar.accepts(text)]


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        (
            '?start: _a-b~1..2 -> x\n  | "c" # note\n!_a-b[capture="n"]: A-B // note\nA-B: "a"',
            ["aa", "c"],
            ["aaa"],
        ),
        (r'start: "\x41\u00e9\ud83d\ude00\/" "ß"i', ["Aé😀/ẞ"], ["Aé😀/ss"]),
        ('start: "SELECT" NAME "FROM"\nNAME: /[a-zA-Z]+/\n%ignore " "', ["SELECTa FROM"], ["SELECT aFROM"]),
        (r'start: /[0-9]+(\.[0-9]+)?/ ("." | ";")', ["1.5.", "1;"], ["1."]),
        ('start: "a" "b"\n%ignore /#.*\\n?/', ["a#c\nb"], ["a#b", "#\nab", "ab#"]),
        ('start: "a" j "b"\nj: %json {"type": "null"}\n%ignore " "', ["anull b"], ["a nullb"]),
        ('start: /[a-z]+/ ":"? %json {"type": ["boolean", "array"]}', ["a:true", "a[]"], ["atrue"]),
        (
            'start: %json {"type": "array", "x-guidance": {"whitespace_flexible": false}}',
            ["[1,2]"],
            ["[1, 2]"],
        ),
        ('start: %regex {"substring_chunks": ["ab", "", "c", "d"]}', ["", "ab", "abc", "cd"], ["a", "abd"]),
        ('start: %regex {"substring_words": "a_1  b.,c"}', ["a_1", "  b", ".,c"], ["a", " b", "b."]),
        ('start: "\'" QUOTE "\'"\nQUOTE: %regex {"substring_chars": "ab\'c"}', ["'a'", "''"], ["'ab'"]),
        ('start: line END "b"\nline[stop=";"]: /.*/\nEND: ";"', ["a;b", ";b"], ["a;;b", "ab"]),
        ('start: "a" rest\nrest[stop=""]: /b*/', ["a", "abb"], ["b"]),
        ("start: /^a$|^(?x) b + # c\n\\z/ /x**?/", ["a", "bbxx"], ["b b"]),
        ("%import common (INT, WS)\n%import common.LETTER -> L\nstart: INT WS L", ["12 a"], ["12a"]),
        (f"start: call* TEXT\n{CALL}", GOOD_CALLS, BAD_CALLS),
        (f"start: calls TEXT\ncalls: calls call |\n{CALL}", GOOD_CALLS, BAD_CALLS),
        (f"start: TEXT | calls TEXT\ncalls: call | call calls\n{CALL}", GOOD_CALLS, BAD_CALLS),
        (f"start: call? TEXT\n{CALL}", ["<fn=f>true;<fn"], ["<fn"]),
        (f'start: list "!" (call | TEXT)\nlist: "(" list* ")"\n{CALL}', ["(())!<fn=f>true;"], ["()!<fn"]),
    ],
)
def test_language(text, good, bad):
    assert accepted(parse(text), good + bad) == good
    assert list(filter(judge(text), good + bad)) == good


@pytest.mark.parametrize(
    ("text", "only_ours", "only_theirs"),
    [
        ('start: "a" "bc" | "abd"', "abc", None),
        ('start: "if" NAME | NAME "="\nNAME: /[a-z]+/', "ifx", None),
        ('start: /é+/ "è"', "éè", None),
        ('start: %json {"type": "integer"} "1"', "11", None),
        ('start: "a" h "x" | /a/ /.*/\nh[lazy]: /.*</', "a<", None),
        pytest.param('start: (h "x"){0,300} /.*/\nh[lazy]: /.*</', None, "<x" * 300 + "<", id="last-round"),
        ('start: "a"{2}\n%ignore " "', "aa ", None),
        ('start: "a" | "a" "b"\n%ignore " "', None, "a "),
        ('start: %json {"type": "array"}', None, "[1 ,2]"),
    ],
)
def test_the_differences_that_the_manual_lists(text, only_ours, only_theirs):
    sample = only_ours or only_theirs
    assert (parse(text).accepts(sample), judge(text)(sample)) == (bool(only_ours), bool(only_theirs))


@pytest.mark.parametrize(
    ("terminal", "allowed"),
    [
        ("<|tag|>", [3]),
        ("<[4]>", [4]),
        ("<[0,3-4]>", [0, 3, 4]),
        ("<[^1,4]>", [0, 2, 3]),
        ("<[*]>", [0, 1, 2, 3, 4]),
        ('"<|tag|>"', [2]),
        ("/.*/ <|tag|>", [0, 1, 2, 3]),
    ],
)
def test_tokens(terminal, allowed):
    pieces = [b"a", b"b", b"<|tag|>", b"", b"", b""]
    special = {"<|tag|>": 3, "<|other|>": 4, "<|end|>": 5}
    vocabulary = grammarc.Vocabulary(pieces, end_tokens=[5], special_tokens=special)
    # Some of the bytes of "<|tag|>" are no tokens of their own.
    with warnings.catch_warnings(action="ignore", category=grammarc.GrammarWarning):
        compiled = grammarc.compile(f"start: {terminal}", vocabulary, syntax="llguidance")
    assert [token for token in range(6) if compiled.matcher().advance(token)] == allowed


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("start[temperature=0.7]: /a/", 1, 7, "temperature= is not supported"),
        ("start[lazy, max_tokens=5]: /a/", 1, 13, "max_tokens= is not supported"),
        ('start: a "b"\na[stop=";"]: /.*/', 2, 3, "stop= needs backtracking"),
        ('start[stop=";"]: /.*/', 1, 7, "stop= needs backtracking"),
        ('start: a "b"\na[stop=""]: /a*/', 2, 3, "stop= needs backtracking"),
        ("start[stop=/;/]: /.*/", 1, 7, "needs backtracking"),
        ('start[stop="a", suffix="b"]: /.*/', 1, 17, "only one"),
        ("start[lazey]: /a/", 1, 7, "did you mean lazy?"),
        ('start: a::0\na::_: "a"', 1, 9, "parametric"),
        ('start: "a" %if bit_clear(0)', 1, 12, "parametric"),
        ("start: @other", 1, 8, "with @"),
        ('start: %lark {\nstart: "a"\n}', 1, 8, "%lark"),
        ('start: %int_ranges {"min": 1}', 1, 8, "%int_ranges"),
        ('start: pair{A}\nA: "a"', 1, 12, "templates"),
        ('start: A\nA.2: "a"', 2, 2, "priorities"),
        ("%import other.A", 1, 9, "only from common"),
        ("%import common.NUMBR", 1, 16, "did you mean NUMBER?"),
        ('%llguidance {"ignore_onse": true}', 1, 14, "did you mean ignore_once?"),
        ('%llguidance {"allow_invalid_utf8": true}', 1, 14, "allow_invalid_utf8 is not supported"),
        ('%llguidance {"no_forcing": 1}', 1, 14, "true or false"),
        ('start: %regex {"substring_chunks": "ab"}', 1, 16, "list of strings"),
        ("start: %regex {}", 1, 15, "exactly one"),
        ('start: "a"\n  | %json {"type":\n  "strng"}', 2, 12, "strng"),
        ('start: %json {"type": "null",}', 1, 30, "trailing comma"),
        ('start: %json {"type": "null"', 1, 14, "never closed"),
        ('start: %json {"x-guidance": {"item_separator": ", "}}', 1, 30, "item_separator is not supported"),
        ("start: A\nA: <think>", 2, 4, "cannot be part of a terminal"),
        ("start[lazy]: %json {}", 1, 14, "cannot be part of a terminal"),
        ('start: A\nA: b\nb: "b"', 2, 4, "name it B"),
        ('start: A\nA: "a" (A)?', 2, 1, "refers to itself"),
        ('start: "a" & "b"', 1, 12, "only within a terminal"),
        ('start: nmae\nname: "a"', 1, 8, "did you mean name?"),
        ('start: "a"\nstart: "b"', 2, 1, "defined twice"),
        ('begin: "a"', 1, 1, "--start begin"),
        ('start: ("a"\nb: "b"', 1, 8, "never closed"),
        ('start: "a"{3,2}', 1, 11, "{2,3}"),
        ('start: "a"{9999999999}', 1, 11, "at most"),
        (r'start: "a\q"', 1, 10, "the escapes are"),
        (r'start: "\ud800"', 1, 8, "surrogate"),
        ("start: “a”", 1, 8, "curly quote"),
        ('root ::= "a"', 1, 6, 'syntax="gbnf"'),
        ("start: /a(?=b)/", 1, 10, "use & and ~"),
        (r"start: /a\b/", 1, 10, "word's edge"),
        ("start: /a^b/", 1, 9, "anchor"),
        ("start: /[b-a]/", 1, 10, "reversed"),
        (r"start: /\p{Nope}/", 1, 9, "Unicode property"),
        ("start: /(?-u:.)/", 1, 14, "not text"),
        ('start: list rest\nlist: "(" list* ")"\nrest[lazy]: /.*;/', 3, 1, "depends on nesting"),
        ('start: list "!" rest\nlist: "(" (list | "!")* ")"\nrest[lazy]: /.*;/', 3, 1, "depends on nesting"),
        ('start: "a"{300} rest\nrest[lazy]: /.*;/', 2, 1, "on a large count"),
        pytest.param("start: " + "(" * 2000, 1, 1008, "max_nesting", id="deep"),
    ],
)
def test_errors_say_where_and_what_to_do(text, line, column, words):
    with pytest.raises(grammarc.GrammarError) as raised:
        parse(text)
    assert (raised.value.line, raised.value.column) == (line, column)
    assert words in raised.value.message


def test_a_terminal_that_can_never_match_is_pointed_out():
    with pytest.warns(grammarc.GrammarWarning, match="can never match") as caught:
        grammar = parse('start: "a" | /<.*/ ">"')
    assert [warning.message.column for warning in caught] == [20]
    assert accepted(grammar, ["a", "<b>"]) == ["a"]


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ('start: /[a-z]{2,1000000}/ ";"', "ab;", "a;"),
        (r'start: /[a-z]+/? /"[^"]{0,1000000}"|[a-z]{3}!/', 'ab"c"', "abcd!"),
        ('start: /[0-9]+/? /[0-9a-z]{0,1000000}/ ";"', "1a1;", "1a!;"),
        ('start: (/[a-z]+/ ","?){2,1000000}\n%ignore " "', "a b,c", "abc"),
        ("start: /[ab]*a[ab]{30}/", "a" + "b" * 30, "b" * 31),
    ],
)
def test_large_counts_and_exponential_automata_stay_small(text, good, bad):
    grammar = parse(text)
    assert len(reachable_parts(grammar)) < 200
    assert accepted(grammar, [good, bad]) == [good]


def test_a_lazy_rule_for_each_of_many_tools():
    tools = "".join(f'c{n}: h{n} "={n}>"\nh{n}[lazy]: TEXT "<fn"\n' for n in range(200))
    grammar = parse(f"start: ({' | '.join(f'c{n}' for n in range(200))})* TEXT\nTEXT: /.*/\n{tools}")
    assert accepted(grammar, ["a<fn=199>b", "a<fn=200>b"]) == ["a<fn=199>b"]


def test_deep_nesting_and_long_chains():
    assert parse("start: " + '("a" ' * 900 + ")?" * 900).accepts("a" * 900)
    chain = "".join(f'T{n}: "a" T{n + 1}\nr{n}: "b" r{n + 1}\n' for n in range(1500))
    assert parse(f'start: T0 r0\nT1500: "c"\nr1500: "d"\n{chain}').accepts(
        "a" * 1500 + "c" + "b" * 1500 + "d"
    )


def test_terminals_that_double_at_each_step_are_written_out_only_if_they_must_be():
    doubling = 'T0: "a" | "ab"\n' + "".join(f"T{n + 1}: T{n} T{n}\n" for n in range(40))
    assert not parse(f'start: T40 ";"\n{doubling}').accepts("a;")
    with pytest.raises(grammarc.LimitError, match="max_regex_states"):
        parse(f'start: T40 "b"\n{doubling}', limits=grammarc.Limits(max_regex_states=100))


@pytest.mark.parametrize("header", ["", '%llguidance {"ignore_once": true}\n'])
def test_max_ignored_bounds_whitespace_but_not_comments(header):
    grammar = parse(f'{header}start: "a" /c*/ "b"\n%ignore /[ \\n]+/\n%ignore /#.*;/', max_ignored=2)
    assert accepted(grammar, ["a \nb", "a  c  b", "a \n b", "a    b"]) == ["a \nb", "a  c  b"]
    assert parse(f'{header}start: "a" "b"\n%ignore " "\n%ignore /#[^;]*;/', max_ignored=0).accepts("a#   ;b")


def test_the_options_of_schemas_reach_each_one():
    text = f"start: %json {json.dumps({'properties': {'a': {'$ref': 'urn:a'}, 'b': {}}})}"
    options = {"key_order": "any", "closed_objects": True, "documents": {"urn:a": {"type": "null"}}}
    texts = ['{"b":1,"a":null}', '{"a":1}', '{"c":1}', '{"b": 1}']
    assert accepted(parse(text, whitespace="compact", **options), texts) == texts[:1]


def test_rules_replace_and_supply():
    text = 'start: VERB TABLE tail? NOTE?\nVERB: /[a-z]+/\ntail: "x"\nNOTE: "@" TABLE\n%ignore " "'
    rules = {"TABLE": grammarc.one_of("users", "_t"), "tail": grammarc.parse({"type": "array"})}
    good, bad = ["get users", "get_t [[1]] @users"], ["getusers", "get users x", "get _t @ _t", "get other"]
    assert accepted(parse(text, rules=rules), good + bad) == good
    assert parse(text, rules={"start": "a", "TABLE": "b"}).accepts("a")
    with pytest.raises(grammarc.GrammarError, match="did you mean TABLE"):
        parse(text, rules={"TABEL": "a"})
    with pytest.raises(grammarc.GrammarError, match="as plain as a regex"):
        parse(text, rules={"TABLE": rules["tail"]})


def test_a_lazy_rule_wins_over_what_is_supplied():
    grammar = parse(f"start: call* free\n{CALL}", rules={"free": grammarc.parse("root ::= .*")})
    assert accepted(grammar, GOOD_CALLS + BAD_CALLS) == GOOD_CALLS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('start: "a" ("b" | C)\nC: /[[:alpha:]--[A-Z]]/\nSPARE: "c"', []),
        (f"start: call* TEXT\n{CALL}", []),
        ('start: "a"\nspare: ("b")', [("unreachable-rule", 2, 1)]),
        ('start: "a" | loop\nloop: "b" loop', [("unproductive-rule", 2, 1)]),
        ("start: A\nA: /x[A-z]/", [("suspicious-class", 2, 6)]),
        ('start: "a" "b"\n%ignore / +/', [("unbounded-whitespace", 2, 9)]),
        ('start: "a" "b"\n%ignore " "', [("unbounded-whitespace", 2, 1)]),
        ('start: /[a-z]+/ "end"?', [("reader-warning", 1, 17)]),
    ],
)
def test_lint(text, expected):
    findings = find_mistakes(text, syntax="llguidance")
    assert [(each.code, each.location.line, each.location.column) for each in findings] == expected
