"""The readers of grammars and regexes, each followed by the compiler and a walk through the masks."""

from __future__ import annotations

import re
import warnings
from functools import partial
from random import Random
from typing import Unpack

import numpy as np

from grammarc.compiling.compiler import compile
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import Token
from grammarc.syntax import ReadOptions, read_quietly
from grammarc_fuzz.targets.target import Target, splice, words
from grammarc_runtime.base.errors import GrammarWarning
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Every byte is a token, so only a token terminal that takes one out of the text can cause a dead end.
_PIECES = [
    *(bytes([byte]) for byte in range(256)),
    *words('ab aa ba abc ": ", {" "} 10 é 日'),
    b"  ",
    b"a\xc3",
]
VOCABULARY = Vocabulary(
    [*_PIECES, b"", b""],
    end_tokens=[len(_PIECES)],
    special_tokens={"<end>": len(_PIECES), "<t>": len(_PIECES) + 1},
)
# Low, so that an input that is merely large is refused at once.
LIMITS = Limits(
    max_indent_depth=2, max_states=5_000, max_regex_states=300, max_schema_cases=50, max_table_bytes=1 << 18
)
_STEPS = 16
# Literals, classes, regexes, tokens and names that are not being defined.
_LEXEME = re.compile(rb'"(?:\\.|[^"])*"|\[(?:\\.|[^]])*]|/.+?/|!?<.*?>|(?<= )[A-Za-z_][\w-]*+(?! ::=)')
_REGEX_LEXEME = re.compile(rb"\([^()]*\)|\[(?:\\.|[^]])*]|\\[a-zA-Z]|[a-z.^$]")


def check_grammar(syntax: str, data: bytes, **options: Unpack[ReadOptions]) -> None:
    """Masks must agree with `advance` and the recogniser, and be empty only after a warning of that."""
    grammar = read_quietly(data.decode(errors="surrogateescape"), syntax=syntax, limits=LIMITS, **options)
    with warnings.catch_warnings(record=True, action="always", category=GrammarWarning) as caught:
        matcher, random = compile(grammar, VOCABULARY, limits=LIMITS).matcher(), Random(data)
    is_all_text = not any(isinstance(part, Token) for part in reachable_parts(grammar))
    text = b""
    for _ in range(_STEPS):
        logits = np.zeros(len(VOCABULARY), np.float32)
        matcher.apply(logits)
        allowed = np.flatnonzero(logits == 0).tolist()
        if not allowed and any("only inside longer tokens" in str(each.message) for each in caught or ()):
            return
        assert allowed, f"no token is allowed after {text!r}"
        if is_all_text and (decoded := text.decode(errors="replace")).encode() == text:
            assert matcher.is_complete == grammar.accepts(decoded), f"the recogniser differs on {text!r}"
        probe = random.randrange(len(VOCABULARY))
        assert matcher.fork().advance(probe) == (probe in allowed), f"advance differs after {text!r}"
        token = random.choice([token for token in allowed if token not in VOCABULARY.end_tokens] or allowed)
        assert matcher.advance(token), f"an allowed token was refused after {text!r}"
        text += VOCABULARY.token_bytes(token)
        is_all_text &= token < len(_PIECES)


def _target(syntax: str, seeds: list[str], spaced_words: str, **options: Unpack[ReadOptions]) -> Target:
    encoded = [seed.encode() for seed in seeds]
    extra = words(spaced_words)
    lexeme = _REGEX_LEXEME if syntax == "regex" else _LEXEME
    stock = [*extra, *(found for seed in encoded for found in lexeme.findall(seed))]
    return Target(
        partial(check_grammar, syntax, **options),
        encoded.copy,
        [*extra, b"\n", b" "],
        partial(_reshape, lexeme, stock),
    )


def _reshape(lexeme: re.Pattern[bytes], stock: list[bytes], data: bytes, random: Random) -> bytes:
    """Edit whole lexemes, so that many inputs get past the parser. A third of the edits are left blind."""
    found = list(lexeme.finditer(data))
    if not found or random.random() < 0.3:
        return splice(data, random, stock)
    chosen, gap = random.choice(found), b"" if lexeme is _REGEX_LEXEME else b" "
    old, other = chosen[0], random.choice([random.choice(found)[0], random.choice(stock)])
    alike = random.choice([each for each in stock if each[:1] == old[:1]] or [other])
    repeat = random.choice([b"?", b"*", b"+", b"+", random.choice(stock[:8])])
    edits = [
        other,
        alike,
        old + gap + other,
        b"(%b|%b)" % (old, other),
        b"(%b%b%b)%b" % (old, gap, other, repeat),
    ]
    return data[: chosen.start()] + random.choice([*edits, old + repeat]) + data[chosen.end() :]


_COUNTS = "{0} {2} {1,3} {2,} {,2} {3,1} {0,1000000} {2147483646} {99999999999} * + ? | ( ) [ ] [^ - . é 日 "

GBNF = _target(
    "gbnf",
    [
        'root ::= "a" | "b" root',
        'root ::= item ("," item)*\nitem ::= [a-z]+ | "(" root ")" # nested\n',
        'root ::= root "+" x | x\nx ::= [^\\x00-\\x7F\\]]{1,3} .?',
        'root ::= <t> !<t>* <[97-99,100]> "<end>"',
        'root ::= (\n  "\\u00e9\\n" | ""\n){2,} x-y{0,1000}\nx-y ::= x-y? "\\U0001F600" | [-a]',
        'root ::= a.b\n  "\\/"{1, -1}\na.b ::= [^\\0\\.] (= "/" root)',
    ],
    _COUNTS + r'::= root x "" "a" \x \u \U \ud800 <t> <end> <[ ]> ! # (=',
)
LARK = _target(
    "lark",
    [
        'start: "a" start? | B\nB: /b+/i',
        'start: NAME "=" value\n?value: NUM | "[" [value ("," value)*] "]" -> list\n'
        'NAME: /[a-c]+/\nNUM.2: ("0".."9")+\n%ignore " "',
        'start: _list{INT}\n_list{x}: x (";" x)~0..3\n%import common.INT\n%ignore /\\s+/',
        '!start: A B~2 | "if"i\nA: /a(?!b)|\\bc*?d/\nB: "b" A?\n%extend start: "z"\n%override B: /[^a]/s',
    ],
    _COUNTS
    + '%ignore %import %declare %extend %override common.WS -> ~ ~2 ~1..900 .. .2 : start A _x "a"i "" '
    r"/a*/ / (?= (?<! \b $ \ { } // !",
)
LARK_INDENT = _target(
    "lark",
    [
        "start: node+\nnode: A _NL [_INDENT node _DEDENT]\nA: /a+/\n_NL: /\\n */\n%declare _INDENT _DEDENT",
        'start: ("if" A | "(" start? ")") _NL?\nA: /[a-z]+/\n_NL: /(\\n *)+/\n%ignore " "',
        'start: (A | B | "ab"i | /a+b/)~1..3 NEWLINE\nA.2: /a(?!b)/\nB: "b" | "ba"\n%import common.NEWLINE',
    ],
    _COUNTS + r'%ignore %declare ~2 .2 : start A _NL _INDENT _DEDENT "(" ")" "a"i "a" /a+/ /\n/ /\ba/',
    indent=2,
)
LLGUIDANCE = _target(
    "llguidance",
    [
        'start: (call | "x")* TEXT\ncall: head "=" %json {"type": "boolean"}\n'
        'head[lazy]: TEXT "<f"\nTEXT: /.*/',
        'start: NAME{1,3} "if"i start?\nNAME: /[a-c]+/ & ~("ab" | "a".."b")\n%ignore /[ \\t]+/',
        'start: <t> rest ";" <[^97-99]>? | Q\nrest[stop=";"]: /(?s:.)*/\n'
        'Q: %regex {"substring_words": "a b"}',
        '%llguidance {"ignore_once": true}\n%import common.INT\nstart: a INT\n  | start "," a\n'
        'a[suffix=/b+/]: /^(?ix) [[:alpha:]&&[^c]] \\x{e9}? \\pL*$/\n%ignore " "',
    ],
    _COUNTS + r'& ~ ~2 : :: start A "" "a"i /a*/ /.+/ / <t> <end> <[*]> [lazy] [stop=""] %json{} %regex '
    r"%ignore %declare @x -> .. (?i) (?-u: && -- \b \z $ \ { } //",
)
REGEX = _target(
    "regex",
    [
        r"[a-c]+(\.\d{1,3})?",
        r"(?ia)^(?:ab|é)*?[^\W_]$",
        r"(?P<n>a|)(?=b)\w\b(?<!c)",
        r"(?x) a{2,500} \N{DIGIT ONE} # c",
        r"\p{Lu}[^\P{L}a-c]\pN?",
        r"(?s:.)\x41\u00e9[\]\-]\Z",
    ],
    _COUNTS
    + r"(?: (?= (?! (?<= (?<! (?> (?i) (?a) (?m) (?-i: (?# (?(1) \1 \b \B \A \Z \d \S \p{L} \ud800 ^ $ *? ++",
)
