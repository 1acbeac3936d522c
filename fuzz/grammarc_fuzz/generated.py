"""Hypothesis strategies for small grammars and vocabularies, made to trip a mask engine.

Both draw on one small alphabet, so that any grammar and any vocabulary have much in common. Simpler
choices are listed first, so failures shrink toward them.
"""

from __future__ import annotations

from hypothesis import strategies as st

from grammarc_runtime.tokens.vocabulary import Vocabulary

# One to four bytes long; é and è, and 日 and 旦, differ only in their last byte.
ALPHABET = "abcéè日旦😀"
_FEWEST_TOKENS = 8
_RULE_NAMES = ("root", "x", "y", "z")
_LITERALS = ("a", "b", "c", "ab", "", "aa", "ba", "abc", "é", "è", "aé", "日", "日旦", "😀")
_CLASSES = ("[ab]", "[a-c]", "[^a]", ".", "[éè]", "[^é日]", "[b-é]", "[è-旦]", r"[\uD7FF-\U0001F600]")
_QUANTIFIERS = ("?", "*", "+", "{2}", "{0,2}", "{1,3}", "{2,}", "{0}", "{3,5}")
_LARGE_QUANTIFIERS = ("{0,9}", "{7}", "{6,}", "{5,12}", "{2,40}", "{0,1000000}", "{70,}")
_TOKEN_TERMINALS = ("<t>", "<u>", "<end>", "<w>", "!<t>", "<[0]>", "<[1,3-4]>", "!<[0-2]>", "!<end>", "!<w>")
_SPELLING_LITERALS = ('"<t>"', '"a<u>b"', '"<t><u>"', '"<end>"', '"a<end>"', '"<end>a"')
_RECURSIONS = (
    "{self} {a} | {b}",  # direct left recursion
    "{other} {a} | {b}",  # indirect, when the other rule does likewise
    "{a}? {self} {b} | {a}",  # hidden behind something that may be empty
    "{self} | {other} | {a}",  # cycles that read nothing
    "{a} {self} | {b}",
    "{a} {self} {b} | {a}?",
    "{self} {self} | {a} | {b}?",
    "{a} {self}*",
    "({self} {a})* {b}",
    "({a}? {other}?)*",
    "{self}{{0,2}} {a}",
)
# A surrogate, two overlong forms, a code point past the last, and bytes that begin nothing.
_NEVER_TEXT = (b"\xed\xa0\x80", b"\xc0\xaf", b"\xe0\x80\x80", b"\xf4\x90", b"\xff", b"\x80")


@st.composite
def grammars(draw: st.DrawFn, *, tokens: bool = False, large_counts: bool = True) -> str:
    """GBNF that parses without a warning. Its language may be empty, though it seldom is.

    With `tokens`, it also has token terminals and literals that spell control tokens, all of which
    every one of `vocabularies()` can resolve.
    """
    names = _RULE_NAMES[: draw(st.integers(1, len(_RULE_NAMES)))]
    terminals = [st.sampled_from([f'"{text}"' for text in _LITERALS]), st.sampled_from(_CLASSES)]
    if tokens:
        terminals.append(st.sampled_from(_TOKEN_TERMINALS + _SPELLING_LITERALS))
    quantifiers = st.sampled_from(_QUANTIFIERS + (_LARGE_QUANTIFIERS if large_counts else ()))

    def item(depth: int, callable_names: tuple[str, ...]) -> str:
        kind = draw(
            st.sampled_from(["terminal", "rule", "repeat", "sequence", "choice"][: 5 if depth else 2])
        )
        if kind == "repeat":
            return item(depth - 1, callable_names) + draw(quantifiers)
        if kind in ("sequence", "choice"):
            parts = [item(depth - 1, callable_names) for _ in range(draw(st.integers(2, 3)))]
            return "(" + (" " if kind == "sequence" else " | ").join(parts) + ")"
        return draw(
            st.sampled_from(callable_names) if kind == "rule" and callable_names else st.one_of(terminals)
        )

    def body(index: int) -> str:
        # Calling only later rules cannot recurse, which gives most rules a way to end.
        later = names[index + 1 :]
        shape = draw(st.sampled_from(["plain", "recursive", "free"]))
        if shape == "plain":
            return " ".join(item(2, later) for _ in range(draw(st.integers(1, 3))))
        if shape == "free":
            return f"{item(2, names)} {item(1, names)} | {item(1, later)}"
        template, other = draw(st.sampled_from(_RECURSIONS)), draw(st.sampled_from(names))
        return template.format(self=names[index], other=other, a=item(1, later), b=item(1, later))

    return "".join(f"{name} ::= {body(index)}\n" for index, name in enumerate(names))


@st.composite
def vocabularies(draw: st.DrawFn, *, missing_bytes: bool = True) -> Vocabulary:
    """About 50 tokens: some split characters, span several, repeat another, are unused or are not UTF-8.

    Each has the control tokens `<t>` and `<u>`, the end token `<end>` and the text token `<w>`. Without
    `missing_bytes`, every byte that any token holds is also a token by itself.
    """
    texts = st.text(st.sampled_from("aab" + ALPHABET), min_size=1, max_size=4).map(str.encode)
    fragments = st.builds(
        lambda text, start, size: text[start:][:size], texts, st.integers(0, 3), st.integers(1, 6)
    )
    oddities = st.sampled_from((*_NEVER_TEXT, b"a", b"", b"<t>", b"<w>", b"a<", b">b", b"\xed\x9f\xbf"))
    longer = [b"<w>", *draw(st.lists(texts | fragments | oddities, min_size=_FEWEST_TOKENS, max_size=24))]
    singles = sorted({*ALPHABET.encode(), *b"<tuend>"})
    if missing_bytes:
        dropped = draw(st.sets(st.sampled_from(singles), max_size=3))
        singles = [byte for byte in singles if byte not in dropped]
    else:
        singles = sorted({*singles, *b"".join(longer)})
    pieces: list[bytes | str] = [*(bytes([byte]) for byte in singles), *longer, "<t>", "<u>", "<end>"]
    if draw(st.booleans()):
        pieces.append("<stop>")
    # Rotating puts every kind of token under the low ids that numeric terminals list.
    turn = draw(st.integers(0, len(pieces) - 1))
    pieces = pieces[turn:] + pieces[:turn]
    special = {piece: token for token, piece in enumerate(pieces) if isinstance(piece, str)}
    return Vocabulary(
        [piece if isinstance(piece, bytes) else b"" for piece in pieces],
        end_tokens=[special[name] for name in ("<end>", "<stop>") if name in special],
        special_tokens=special,
    )
