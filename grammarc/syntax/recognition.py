"""Tells from a grammar's text that it is in another syntax than the one that was assumed."""

from __future__ import annotations

import re

from grammarc_runtime.base.errors import GrammarError

_HEADER = re.compile(r"(?:\s|(?:#|//)[^\n]*+)*+%llguidance\b")
_JSON_OBJECT = re.compile(r'\s*+(?:```\w*+\s*+)?\{\s*+["}]')
_STRUCTURAL_TAG = re.compile(r'"type"\s*+:\s*+"structural_tag"')
_GBNF_RULE = re.compile(r"^[ \t]*+[\w-]++\s*+::=", re.MULTILINE)
# A lone `root: ...` is more likely GBNF with a slip.
_LARK_STATEMENT = re.compile(
    r"^[ \t]*+(?:%import|%ignore|[!?]*+(?!root\b)\w++(?:\.\d++)?[ \t]*+:(?![:=]))", re.M
)
_LARK_LITERAL_OR_COMMENT = r'"(?:\\.|[^"\\\n])*+"|(?://|#).*+|/(?:\\.|[^/\\\n])++/'
_OF_LLGUIDANCE = {
    r"%(?:json|regex|llguidance|lark|if|int_ranges)\b": "this directive",
    r"\{[ \d]*+(?:,[ \d]*+)?\}": "a count in braces",
    r"<[^<>\s]++>": "a special token",
    r"\[[ \t]*+(?:lazy|capture|stop|suffix|max_tokens|temperature)\b(?=.*\][ \t]*:)": "a rule's attribute",
    r"&": "the operator &",
    r'~[ \t]*+(?=[A-Z_"/(])': "the operator ~",
    r"(?<=\w)-(?=\w)": "a dash in a name",
    r"(?<=\w)::(?!=)": "a rule's parameter",
}
_CONSTRUCT = re.compile("|".join([_LARK_LITERAL_OR_COMMENT, *(f"({pattern})" for pattern in _OF_LLGUIDANCE)]))
_OF_XGRAMMAR = re.compile(
    r'"(?:\\.|[^"\\])*+"|\[(?:\\.|[^\]\\])*+\]|#.*+'
    r"|(?<![\w-])(?P<macro>(?:Token)?TagDispatch|Regex|(?:Exclude)?Token|Substring)\("
    r"|^[ \t]*+[\w.-]++\[(?P<attribute>\w++)[^\]\n]*+\][ \t]*+::=",
    re.MULTILINE,
)
_RUST_ESCAPE = re.compile(r"\\z|\\[xuU]\{")


def with_header(text: str, syntax: str) -> str:
    """The syntax of a text that would be read as `syntax`. No grammar in GBNF or Lark can begin so."""
    return "llguidance" if syntax in ("gbnf", "lark") and _HEADER.match(text) else syntax


def advised(error: GrammarError, text: str, syntax: str) -> str | None:
    """A better message for an error from reading `text` as `syntax`, if another syntax is evident."""
    if syntax == "gbnf" and _JSON_OBJECT.match(text):
        is_tag = _STRUCTURAL_TAG.search(text)
        kind, other = ("structural tag", "structural-tag") if is_tag else ("JSON Schema", "json-schema")
        return f"this is JSON, not GBNF; for a {kind}, {_give(other)}"
    if syntax == "gbnf" and not _GBNF_RULE.search(text) and _LARK_STATEMENT.search(text):
        other = "llguidance" if any(found.lastindex for found in _CONSTRUCT.finditer(text)) else "lark"
        problem = "this looks like Lark, not GBNF, in which a rule is defined with ::="
        return f"{problem}; to read it as it is, {_give(other)}"
    if syntax == "gbnf" and (feature := _xgrammar_feature(text)):
        advice = "write plain rules, or build the grammar with grammarc.sequence, substring or lazy"
        return f"{error.message}. XGrammar's {feature} is not supported; {advice}"
    if syntax == "lark" and (construct := _construct_at(error)):
        advice = f"{construct} is part of llguidance's dialect of Lark: to read that, {_give('llguidance')}"
        return f"{error.message}; {advice}"
    return None


def _give(syntax: str) -> str:
    return f'give syntax="{syntax}" (--syntax {syntax})'


def _xgrammar_feature(text: str) -> str | None:
    """The first of XGrammar's macros and attributes, unless the name is a rule's."""
    for found in _OF_XGRAMMAR.finditer(text):
        if found.lastgroup and not re.search(rf"^\s*{found[found.lastgroup]}\s*::=", text, re.MULTILINE):
            return f"{found.lastgroup} {found[found.lastgroup]}"
    return None


def _construct_at(error: GrammarError) -> str | None:
    """That of llguidance's which Lark stopped at."""
    if "can match the empty text" in error.message:
        return "a terminal that may be empty"
    if not error.location or not error.location.line_text or not error.column:
        return None
    line, at = error.location.line_text, error.column - 1
    if "bad regex" in error.message:
        return "this escape" if _RUST_ESCAPE.match(line, at) else None
    for found in _CONSTRUCT.finditer(line):
        if found.lastindex and found.start() <= at <= found.end():
            return list(_OF_LLGUIDANCE.values())[found.lastindex - 1]
    return None
