"""The formats that are enforced.

Validators differ at the edges of each, so a format has two patterns. The narrow one holds only what the
standard allows. The wide one holds all that a lax validator might, and `not` allows only what is outside it.
"""

from __future__ import annotations

from grammarc.regular.regex.language import regex_dfa
from grammarc.regular.work import remembered
from grammarc.syntax.json_schema.documents import JsonNode
from grammarc.syntax.json_schema.formulas import TRUE, Disputed, Formula, Gap, InShape, Schema, Unenforced
from grammarc.syntax.json_schema.shapes import ANY_COUNT, Span, StringShape
from grammarc_runtime.base.limits import Limits

_HEX = "[0-9A-Fa-f]"
_FOURS = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    "(?:(?:[0-9]{3}[1-9]|[0-9]{2}[1-9]0|[0-9][1-9]00|[1-9]000)-"
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURS}|{_FOURS}00)-02-29)"
)
_HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_HOUR_MINUTE}:[0-5][0-9](?:\.[0-9]+)?(?:[Zz]|[+-]{_HOUR_MINUTE})"
_CLOCK = "T(?:[0-9]+H(?:[0-9]+M(?:[0-9]+S)?)?|[0-9]+M(?:[0-9]+S)?|[0-9]+S)"
_CALENDAR = "(?:[0-9]+Y(?:[0-9]+M(?:[0-9]+D)?)?|[0-9]+M(?:[0-9]+D)?|[0-9]+D)"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LAST_TWO = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"
_AFTER_GAP = [*(f"(?:{_GROUP}:){{{count}}}{_LAST_TWO}" for count in range(5, -1, -1)), _GROUP, ""]
_IPV6 = f"(?:(?:{_GROUP}:){{6}}{_LAST_TWO}|::{_AFTER_GAP[0]}" + "{})".format(
    "".join(f"|(?:(?:{_GROUP}:){{0,{most}}}{_GROUP})?::{after}" for most, after in enumerate(_AFTER_GAP[1:]))
)
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_MAIL_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL = rf"{_ATOM}(?:\.{_ATOM})*@{_MAIL_LABEL}(?:\.{_MAIL_LABEL})*"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*:"
_PERCENT = f"%{_HEX}{{2}}"
# RFC 3987 allows characters past U+FFFF too, but the checker that `jsonschema` uses refuses them.
_INTERNATIONAL = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"
_VARIABLE = r"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*(?::[1-9][0-9]{0,2}|\*)?"
_TEMPLATE = (
    rf"(?:[!#$&(-;=?-\[\]_a-z~{_INTERNATIONAL}]|{_PERCENT}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
)
_ESCAPE = r"\\[dDwWsSnrt$()*+./?\[\\\]^{|}]"
_CLASS = rf"\[\^?(?:[^\[\\\]^&|~-]|{_ESCAPE}|\\-|a-[a-z]|A-[A-Z]|0-[0-9]|[1-9]-9)+-?\]"
_COUNT = r"(?:[*+?]|\{(?:[0-9]{1,3},?|[01],[1-9][0-9]{0,2}|[2-9],[1-9][0-9]{1,2})\})\??"
_ANYTHING = "(?s:.*)"


def _uri(letters: str = "", *, relative: bool = False) -> str:
    """RFC 3986, with `letters` as further unreserved characters."""

    def one(extra: str) -> str:
        return f"(?:[A-Za-z0-9._~!$&'()*+,;={letters}{extra}-]|{_PERCENT})"

    authority = rf"//(?:{one(':')}*@)?(?:\[{_IPV6}\]|{one('')}*)(?::[0-9]*)?(?:/{one(':@/')}*)?"
    ending = rf"(?:\?{one(':@/?')}*)?(?:#{one(':@/?')}*)?"
    path = f"{one(':@')}{one(':@/')}*"
    if not relative:
        return f"{_SCHEME}(?:{authority}|/?(?:{path})?){ending}"
    rootless = f"{_SCHEME}(?:{path})?|{one('@')}+(?:/{one(':@/')}*)?"
    return f"(?:(?:{_SCHEME})?(?:{authority}|/(?:{path})?)|{rootless})?{ending}"


def _regex(depth: int) -> str:
    """Everyday regexes that ECMA-262 and Python both take. The whole syntax is not regular."""
    group = rf"|\((?:\?:)?{_regex(depth - 1)}\)" if depth else ""
    return rf"(?:[$^|]|(?:[^$()*+?\[\\\]^{{|}}]|{_ESCAPE}|{_CLASS}{group})(?:{_COUNT})?)*"


_NARROW_AND_WIDE = {
    "date": (_DATE, r"\d{4}-\d\d-\d\d\n?"),
    "time": (_TIME, r"\d\d:\d\d:\d\d(?s:.*)"),
    "date-time": (f"{_DATE}[Tt]{_TIME}", r"\d{4}-\d\d-\d\d[Tt\s](?s:.*)"),
    "duration": (f"P(?:{_CALENDAR}(?:{_CLOCK})?|{_CLOCK}|[0-9]+W)", "[+-]?[Pp](?s:.*)"),
    "email": (_EMAIL, "(?s:.*@.*)"),
    "idn-email": (_EMAIL, "(?s:.*@.*)"),
    "hostname": (rf"{_LABEL}(?:\.{_LABEL})*", r"[^\x00-\t\x0b-,/:-@]+"),
    "ipv4": (_IPV4, r"[0-9]+(?:\.[0-9]+){3}"),
    "ipv6": (_IPV6, r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?s:%.*)?"),
    "uuid": (f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}", "(?s:.{32}.*)"),
    "uri": (_uri(), _SCHEME + _ANYTHING),
    "iri": (_uri(_INTERNATIONAL), _SCHEME + _ANYTHING),
    "uri-reference": (_uri(relative=True), _ANYTHING),
    "iri-reference": (_uri(_INTERNATIONAL, relative=True), _ANYTHING),
    "uri-template": (_TEMPLATE, _ANYTHING),
    "regex": (_regex(2), _ANYTHING),
    "json-pointer": (_POINTER, _POINTER),
    "relative-json-pointer": (f"(?:0|[1-9][0-9]?)(?:#|{_POINTER})", r"\d(?s:.*)"),
}
_LENGTHS = {"hostname": Span(0, 253)}


def narrow_pattern(name: str) -> str:
    return _NARROW_AND_WIDE[name][0]


def format_formula(node: JsonNode, name: str) -> Formula:
    if name == "idn-hostname":
        return Unenforced(StringShape, Gap(node, "format", "it depends on Punycode; use the format hostname"))
    if name not in _NARROW_AND_WIDE:
        return TRUE
    narrow, wide = _NARROW_AND_WIDE[name]
    # As schemas, the two are read only if they are needed, and the wide one seldom is.
    return Disputed(
        Schema(node, lambda _: _language(narrow, _LENGTHS.get(name, ANY_COUNT))),
        Schema(node, lambda _: _language(wide, ANY_COUNT)),
    )


@remembered(2 * len(_NARROW_AND_WIDE))
def _language(pattern: str, length: Span) -> Formula:
    return InShape(StringShape(language=regex_dfa(pattern, limits=Limits()), length=length))
