import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc.grammar.expressions import MAX_DEPTH, Token, children, walk

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("text", "accepted", "rejected"),
    [
        ('root ::=\n  # first\n  "a" |\n\n "b" # c\n | "c"', ["a", "b", "c"], ["", "ab"]),
        ('root ::= (\n"a"\n"b"\n{ 1 , # why\n 2 }\n)', ["ab", "abb"], ["a", "abbb"]),
        ('root ::= | "a"', ["", "a"], ["aa"]),
        ('root ::= "a" |', ["", "a"], ["aa"]),
        ("root ::=", [""], ["a"]),
        ('root ::= () "" "a" (|)', ["a"], [""]),
        ('root ::= 1-a_b\r1-a_b ::= "a\nb"', ["a\nb"], ["ab"]),
        ("root ::= .", ["\n", "\0", "😀"], ["", "ab", "\ud800"]),
        (r'root ::= "\xE9\u65E5\U0001F600\[\]\-\r"', ["é日😀[]-\r"], ["é"]),
        (r"root ::= [-a-c-e] [\--/]", ["--", "e.", "b/"], ["d-", "a0"]),
        (r"root ::= [^\uD800-\uDFFF] [a-\UFFFFFFFF]", ["a\U0010ffff"], ["aA"]),
        ('root ::= "a" {2,} "#"?', ["aa", "aaa#"], ["a#"]),
        ('root ::= "a"{0,2147483646}', ["", "aaa"], ["b"]),
        ('root ::= "a"\n  b\n+\nb\n::= "b" (= "c")', ["ab", "abb"], ["a", "abc"]),
        ('root ::= a.b . "c"{1, -1}\na.b ::= "a"', ["a-c", "a.cc"], ["a-"]),
        ('root ::= a.a\na ::= "a"', ["a-a"], ["a"]),
        (r'root ::= "\0\/\.\e1" [\^\b]', ["\0/.\x1b1^", "\0/.\x1b1\b"], ["0/.e1b"]),
        ('root ::= <think> "a" </think>', ["<think>a</think>"], ["thinka/think"]),
    ],
)
def test_language(text, accepted, rejected):
    grammar = grammarc.parse(text)
    assert [sample for sample in accepted + rejected if grammar.accepts(sample)] == accepted


def test_token_terminals():
    body = grammarc.parse("root ::= <|a b|> !<x> <[7]> !<[5-9,1,6]>").rules["root"].body
    assert body.items == (
        Token("<|a b|>"),
        Token("<x>", negated=True),
        Token(ids=((7, 7),)),
        Token(ids=((1, 1), (5, 9)), negated=True),
    )


def test_parts_know_where_they_were_written():
    body = grammarc.parse('root ::= ("a" .\n  [b]+ root <t>)').rules["root"].body
    places = [(part.location.line, part.location.column) for part in list(walk(body))[1:]]
    assert places == [(1, 11), (1, 15), (2, 6), (2, 3), (2, 8), (2, 13)]


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ('root := "a"', 1, 6, "::="),
        ('root "a"', 1, 6, "expected ::="),
        ('<root> ::= "a"', 1, 1, "angle brackets"),
        ("root ::= 'a'", 1, 10, "double quotes"),
        ('root ::= "a";', 1, 13, "semicolon"),
        ('root ::= !"a"', 1, 10, "[^abc]"),
        ('root ::= "a', 1, 10, "string is never closed"),
        ('root ::= "a\nb ::= "x"\nc ::= "y"', 1, 10, "string is never closed"),
        ('root ::= ("a" | "b\n | "c")', 1, 17, "string is never closed"),
        ('root ::= "a\nb";', 2, 3, "semicolon"),
        ("root ::= [a-z", 1, 10, "class is never closed"),
        ('root ::= ("a"\nb ::= "x"', 1, 10, "( is never closed"),
        ('root ::= "a")', 1, 13, "closes nothing"),
        ("root ::= !<a", 1, 10, "token is never closed"),
        ('root ::= "a"{2', 1, 13, "count is never closed"),
        ('root ::= "a" |\nb ::= "x"', 1, 14, 'write ""'),
        ('root ::= "a" b ::= "x"', 1, 16, "line of its own"),
        ('"a"\nroot ::= "b"', 1, 1, "expected a rule"),
        ('root ::= "a"\nb "x"', 2, 1, "write ::= after the name"),
        ('root\nb ::= "x"', 2, 1, "expected ::= after the rule name root"),
        ('root ::= "a"\n<b> ::= "x"', 2, 1, "angle brackets"),
        ('root ::= "a" (= "b") "c"', 1, 14, "may only end a rule"),
        ('root ::= ("a" (= "b"))', 1, 15, "may only end a rule"),
        ('root ::= "a" (= "b" (= "c"))', 1, 14, "may only end a rule"),
        ('root ::= "a" (= nmae)\nname ::= "b"', 1, 17, "did you mean name?"),
        ('root ::= Regex("a+")', 1, 10, "XGrammar's macro Regex is not supported"),
        ('root ::= TagDispatch(\n("a", b))', 2, 5, "XGrammar's macro TagDispatch is not supported"),
        ('root ::= a\na[lazy] ::= "a"+', 2, 9, "XGrammar's attribute lazy is not supported"),
        ("root ::= (*)", 1, 11, "nothing to repeat"),
        (r"root ::= [\d]", 1, 11, "[0-9]"),
        (r'root ::= "\S"', 1, 11, r"[^ \t\r\n]"),
        (r'root ::= "\!"', 1, 11, "write ! alone"),
        (r'root ::= "\u12"', 1, 11, "4 hex digits"),
        (r'root ::= "\uD83D\uDE00"', 1, 11, r"\U0001F600"),
        (r"root ::= [a\uD800-\uDBFF]", 1, 12, "surrogate"),
        ('root ::= "\ud800"', 1, 11, "surrogate"),
        (r'root ::= "\U00110000"', 1, 11, "beyond"),
        ("root ::= [az-a]", 1, 12, "reversed"),
        ('root ::= "a"{3,2}', 1, 13, "{2,3}"),
        ('root ::= "a"{,2}', 1, 13, "{0,n}"),
        ('root ::= "a"{2147483647}', 1, 13, "too large"),
        pytest.param('root ::= "a"{' + "9" * 5000 + "}", 1, 13, "too large", id="5000-digits"),
        ("root ::= <[9-5]>", 1, 12, "5-9"),
        ("root ::= <[1, 2]>", 1, 10, "no spaces"),
        ('root ::= "a" nmae\nname ::= "b"', 1, 14, "did you mean name?"),
        ('a ::= "b"\nRoot ::= a', 2, 1, "root ::= Root"),
        ("# nothing\n", 1, 1, "empty"),
    ],
)
def test_errors_say_where_and_what_to_write(text, line, column, words):
    with pytest.raises(grammarc.GrammarError) as raised:
        grammarc.parse(text)
    assert (raised.value.line, raised.value.column) == (line, column)
    assert words in raised.value.message


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('root ::= "a"\nroot ::= ""', 2, "defined twice"),
        ('root ::= # choices\n  | "a"\n  | "b"', 2, "also matches the empty text"),
        ("root ::= [a-z\nx ::= [0-9]*", 1, "runs on into the next rule"),
        ("root ::= [^]", 1, "matches the empty text"),
    ],
)
def test_warnings(text, line, words):
    with pytest.warns(grammarc.GrammarWarning, match=words) as caught:
        assert grammarc.parse(text).accepts("")
    assert [warning.message.line for warning in caught] == [line]


@pytest.mark.filterwarnings("ignore::grammarc.GrammarWarning")
@given(st.lists(st.sampled_from([*'"[]()<>{}|*!\\\n #,-^1é', "root", "::=", '"a"', "\\x"])).map("".join))
def test_any_text_is_read_or_refused_with_a_place(text):
    for prefix in ("", "root ::= "):
        try:
            assert "root" in grammarc.parse(prefix + text).rules
        except grammarc.GrammarError as error:
            assert 1 <= error.line <= text.count("\n") + 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files(tmp_path, encoding, line_end):
    path = tmp_path / "g.gbnf"
    path.write_bytes(f'# é{line_end}root ::= x{line_end}x ::= "日"'.encode(encoding))
    assert grammarc.parse(path).accepts("日")


def test_start():
    assert grammarc.parse('a ::= "a"', start="a").accepts("a")
    with pytest.raises(grammarc.ArgumentError):
        grammarc.parse('a ::= "a"', start=["a"])


def test_deep_nesting_moves_into_unlabelled_rules():
    def depth(expression):
        return 1 + max(map(depth, children(expression)), default=0)

    grammar = grammarc.parse("root ::= " + '("a" ' * 10_000 + ")?" * 10_000)
    assert max(depth(rule.body) for rule in grammar.rules.values()) <= MAX_DEPTH
    assert [rule.label for rule in grammar.rules.values() if rule.label] == ["root"]
    assert grammar.accepts("a" * 10_000)
    assert not grammar.accepts("a" * 10_001)


def test_many_choices():
    grammar = grammarc.parse("root ::= " + " | ".join(f'"w{number}"' for number in range(10_000)))
    assert grammar.accepts("w9999")
    assert not grammar.accepts("w10000")
