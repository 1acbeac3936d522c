"""Free text until a trigger, and then a grammar."""

import itertools
import re

import pytest

import grammarc
from support.masks import allowed, byte_vocabulary, every_word_vocabulary, feed
from support.tool_calls import allows

INNER = grammarc.parse('root ::= "c" root? "b"')
TRIGGERS = [
    ["a"],
    ["aab"],
    ["aba", "bb"],
    ["abc", "b"],
    [re.compile("a+b")],
    [re.compile("^b|(?<=c)A", re.I), "cc"],
]


def words(longest):
    return [
        "".join(word) for length in range(longest + 1) for word in itertools.product("abc", repeat=length)
    ]


def after_trigger(triggers, text):
    """What follows the shortest start of the text in which a trigger is found, or None."""
    regexes = [re.compile(re.escape(each)) if isinstance(each, str) else each for each in triggers]
    ends = (end for end in range(len(text) + 1) if any(regex.search(text[:end]) for regex in regexes))
    return next((text[end:] for end in ends), None)


@pytest.mark.parametrize("triggers", TRIGGERS, ids=str)
@pytest.mark.parametrize("required", [False, True])
def test_the_grammar_applies_from_the_end_of_the_first_trigger(triggers, required):
    grammar = grammarc.lazy(INNER, trigger=triggers, required=required)
    for text in words(6):
        rest = after_trigger(triggers, text)
        assert grammar.accepts(text) == (not required if rest is None else INNER.accepts(rest)), text


@pytest.mark.parametrize("triggers", TRIGGERS, ids=str)
def test_masks_hold_wherever_tokens_cut_the_trigger(triggers):
    vocabulary = every_word_vocabulary("abc", 3)
    compiled = grammarc.compile(grammarc.lazy(INNER, trigger=triggers), vocabulary)
    pieces = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}
    ids = {word: pieces[word.encode()] for word in words(3)[1:]}

    def is_viable(text):
        rest = after_trigger(triggers, text)
        return rest is None or (re.fullmatch("c*b*", rest) and rest.count("b") <= rest.count("c"))

    for text in filter(is_viable, words(4)):
        matcher = compiled.matcher()
        assert all(matcher.advance(ids[letter]) for letter in text)
        found = allowed(matcher, vocabulary) & set(ids.values())
        assert found == {token for piece, token in ids.items() if is_viable(text + piece)}, text


def test_control_tokens_as_triggers_and_in_free_text():
    pieces = [*(bytes([byte]) for byte in range(256)), b"", b"", b"", b""]
    vocabulary = grammarc.Vocabulary(
        pieces, end_tokens=[259], special_tokens={"<a>": 256, "</a>": 257, "<x>": 258}
    )
    spelled = grammarc.compile(grammarc.lazy(INNER, trigger="</a>", control_tokens="<a>"), vocabulary)
    assert allows(spelled, [256, *b"<hm", 257, *b"cb"]) and allows(spelled, b"</</a>cb")
    assert not allows(spelled, [257, *b"x"]) and not allows(spelled, b"</a>x") and not allows(spelled, [258])
    by_id = grammarc.compile(grammarc.lazy(INNER, trigger=[258, ord("!")]), vocabulary)
    assert allows(by_id, [*b"hm", 258, *b"cb"]) and allows(by_id, b"<x>!cb")
    assert not allows(by_id, [258, *b"x"]) and not allows(by_id, b"!x")


@pytest.mark.parametrize(
    ("source", "syntax"),
    [('root ::= "7"', "gbnf"), ('start: "7"', "lark"), ("7", "regex"), ('{"const": 7}', "json-schema")],
)
def test_any_syntax_can_be_lazy_even_twice(source, syntax):
    grammar = grammarc.lazy(grammarc.lazy(grammarc.parse(source, syntax=syntax), trigger='"é['), trigger=".")
    matcher = grammarc.compile(grammar, byte_vocabulary()).matcher()
    assert feed(matcher, 'a"é[ b. c"é[')
    assert matcher.forced_bytes().startswith(b"7")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"trigger": ""}, "non-empty"),
        ({"trigger": []}, "is empty"),
        ({"trigger": b"a"}, "a str, a token id"),
        ({"trigger": None}, "a str, a token id"),
        ({"trigger": -1}, "at least 0"),
        ({"trigger": re.compile("a*")}, "empty text"),
        ({"trigger": re.compile("a^")}, "never fire"),
        ({"trigger": re.compile(r"(a)\1")}, "reference"),
        ({"trigger": "a", "control_tokens": [3]}, "spelling"),
        (
            {"trigger": re.compile("a.{20}b"), "limits": grammarc.Limits(max_regex_states=99)},
            "max_regex_states",
        ),
    ],
)
def test_bad_triggers(options, words):
    with pytest.raises(grammarc.GrammarcError, match=words):
        grammarc.lazy(INNER, **options)
