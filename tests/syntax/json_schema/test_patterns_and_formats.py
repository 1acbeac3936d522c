import datetime
import json
import random
import unicodedata

import jsonschema
import pytest

import grammarc
from grammarc.grammar.expressions import complement_ranges
from grammarc.regular.regex.properties import property_ranges
from grammarc.syntax import read_quietly
from support.schemas import draw_documents, dumps, is_valid

PATTERNS = [
    (r"^\d$", ["7"], ["٣", "7\n"]),
    (r"^\w\W$", ["aé"], ["éa", "a_"]),
    (r"^\s$", ["\ufeff", "\u2003", "\v"], ["\x1c", "\x85"]),
    (r"^.$", ["🐙", "\x85"], ["\r", "\u2028", "\n"]),
    (r"^[^]$|^a[]", ["\n"], ["ab"]),
    (r"^\cJ\0\x41\u0042\u{43}$", ["\n\0ABC"], [""]),
    (r"^[\ud83d\udc00-\ud83d\udc3f]$", ["🐙"], ["😀"]),
    (r"^\p{Lu}\P{Letter}$", ["É1"], ["é1", "ÉÉ"]),
    (r"^[\w-.]+\-\/$", ["a-.-/"], [",-/"]),
    (r"^[[a&&b]$", ["[", "&"], ["c"]),
    (r"^a{,2}}$", ["a{,2}}"], ["a}"]),
    (r"^(?<year>\d{2})+?$", ["1234"], ["123"]),
    (r"\bcat\b", ["a cat.", "écat"], ["cats"]),
    (r"^(?=.*\d)(?!.*x).{3,}$", ["ab1"], ["abc", "ax1"]),
    (r"^a|b$", ["ax", "xb"], ["xa", "bx"]),
    (r"^[a-c]{2,1000000}$", ["ab"], ["a", "ad"]),
    ("", ["", "a"], []),
    (r"(?i)^(yes|né)$", ["YES", "Né", "NÉ", "yeſ"], ["NE"]),
    (r"(?i)^[h-j]ß$", ["Iẞ"], ["İß", "ıß", "iss"]),
    (r"(?i)^[^a]\W\P{Lu}$", ["b-1"], ["A-1", "bſ1", "b-a", "b-A"]),
    (r"(?i)^[a-c]{2,1000000}$", ["aB"], ["A", "aD"]),
    (r"(?i)\bat\B", ["ATſ", "-ate"], ["ſate", "at"]),
    (r"^a(?i:b(?-i:c)d)e$", ["aBcDe"], ["Abcde", "abCde", "abcdE"]),
    (r"^(a(?i)b|c)d$", ["aBd", "Cd"], ["Abd", "cD"]),
    (r"(?is)^a.(?-s).(?s-i:.b)$", ["A\n-\rb"], ["a-\n-b", "a---B"]),
    (r"\Aa+\z", ["aa"], ["a\n", "\na", "Aaz"]),
    (r"^\\A\\z$", [r"\A\z"], [""]),
    (r"^\p{Script=Greek}\p{sc=Cyrl}\p{Han}\P{Latin}$", ["αя字1"], ["aя字1", "αя字a"]),
    (r"^\p{scx=Hira}\P{sc=Hira}$", ["ーー"], ["ーあ", "アー"]),
    (r"^[\p{Emoji_Presentation}\p{White_Space}]\p{Alphabetic}$", ["🐙Ⅷ", "\x85a"], ["1a", " 1"]),
    (r"^\p{Titlecase_Letter}\p{gc=Currency_Symbol}\p{LC}\pN$", ["ǅ€a½"], ["D€a½", "ǅ€字½"]),
    (r"^\p{ASCII}\p{Any}\p{Assigned}$", ["~\u0378é"], ["ééé", "~~\u0378"]),
    # These two are also the short names of blocks.
    (r"^\p{IDC}\p{VS}$", ["a\u180b"], ["\u2ff0\ufe00"]),
]
FORMATS = {
    "date": (["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"]),
    "time": (["23:59:59.25+01:00", "00:00:00z"], ["24:00:00Z", "12:00:00"]),
    "date-time": (["2024-02-29T12:00:00Z"], ["2024-02-30T12:00:00Z", "2024-02-29 12:00:00Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "P2W", "PT36H"], ["P", "PT", "P1D2H"]),
    "email": (["a.b+c@example.com"], ["ab"]),
    "idn-email": (["a@example.com"], ["ab"]),
    "hostname": (["a-1.example.com", "a" * 63], ["-a", "a_b", "a" * 64, "a." * 127 + "a"]),
    "ipv4": (["192.168.0.255"], ["256.0.0.1", "01.2.3.4", "1.2.3"]),
    "ipv6": (["::", "1::8", "::ffff:1.2.3.4", "1:2:3:4:5:6:7:8"], ["1::2::3", "1:2:3:4:5:6:7", "12345::"]),
    "uuid": (["123E4567-e89b-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "uri": (["https://u@[::1]:80/a%20b?q#f", "urn:a:b", "file:///a"], ["/a", "http://a b", "http://a/%2"]),
    "uri-reference": (["", "../a", "//host", "#f", "a:b"], ["a b", "\\a"]),
    "iri": (["https://例え.jp/é"], ["/é"]),
    "iri-reference": (["/é"], ["a b", "/🐙"]),
    "uri-template": (["/a/{b}{?c,d*}"], ["/a/{b"]),
    "json-pointer": (["", "/a~0/é"], ["a", "/~2"]),
    "relative-json-pointer": (["0", "1/a", "2#"], ["/a", "01"]),
    "regex": ([r"^(a|[a-c]|\d{2,10})+$"], ["(a", "*", "[z-a]", "a{3,2}"]),
}
# jsonschema checks the others only when further packages are installed.
JUDGED = [name for name in FORMATS if name in jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers]


@pytest.mark.parametrize(("pattern", "matching", "others"), PATTERNS, ids=[case[0] for case in PATTERNS])
def test_patterns_mean_what_ecma_262_says(pattern, matching, others):
    grammar, opposite = read_quietly({"pattern": pattern}), read_quietly({"not": {"pattern": pattern}})
    for text in matching + others:
        assert grammar.accepts(dumps(text)) == (text in matching), text
        assert opposite.accepts(dumps(text)) == (text in others), text


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"(a)\1", r"a\Z", r"[\A]", "[a", "(a", "a)", "[z-a]", "a*+", "a{2,1}"),
        *("(?x)a", "(?im)a", "(?)", "(?-)", "a(?i)*", "(?i:a"),
        *(
            rf"\p{{{name}}}"
            for name in ("", "Greeek", "sc=Lu", "Script", "Alnum", "Arrows", "L&", "inf", "nan")
        ),
    ],
)
def test_a_pattern_that_cannot_be_read_is_refused(pattern):
    with pytest.raises(grammarc.GrammarError) as caught:
        read_quietly({"items": {"pattern": pattern}})
    assert caught.value.pointer == "/items/pattern"


@pytest.mark.parametrize("name", ["L", "Lu", "Nd", "P", "Sc", "C", "Cn"])
def test_general_categories_are_python_s(name):
    ranges = property_ranges(name)
    assert all(unicodedata.category(chr(end)).startswith(name) for span in ranges for end in span)
    outside = (end for span in complement_ranges(ranges) for end in span)
    assert not any(unicodedata.category(chr(end)).startswith(name) for end in outside)


@pytest.mark.parametrize("name", FORMATS)
def test_format_examples(name):
    valid, invalid = FORMATS[name]
    grammar, opposite = read_quietly({"format": name}), read_quietly({"not": {"format": name}})
    for text in valid + invalid:
        assert grammar.accepts(dumps(text)) == (text in valid), text
    assert not any(opposite.accepts(dumps(text)) for text in valid)


@pytest.mark.parametrize("name", JUDGED)
def test_drawn_strings_have_their_format(name):
    schema = {"type": "string", "format": name}
    for text in draw_documents(schema, random.Random(0), 25):
        assert is_valid(schema, json.loads(text)), text


def test_leap_days_are_the_calendar_s():
    grammar = read_quietly({"format": "date"})
    for year in [*range(1, 30), *range(100, 10_000, 100), *range(1990, 2110)]:
        is_leap = (datetime.date(year, 3, 1) - datetime.timedelta(1)).day == 29
        assert grammar.accepts(f'"{year:04}-02-29"') == is_leap


def test_a_string_that_some_validator_takes_for_the_format_does_not_fail_it():
    grammar = read_quietly({"oneOf": [{"format": "email"}, {"enum": ["a@@b", "ab"]}]})
    assert [grammar.accepts(text) for text in ('"a@@b"', '"ab"', '"a@b"')] == [False, True, True]


def test_an_unknown_format_is_an_annotation():
    assert read_quietly({"format": "int32"}).accepts('"anything"')
