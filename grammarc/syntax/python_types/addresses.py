"""URLs, IP addresses, email addresses and UUIDs."""

from __future__ import annotations

import re

from grammarc.syntax.json_schema.formats import narrow_pattern
from grammarc.syntax.python_types.context import Context, Core, Json, also, lengths, matching

_HEX = "[0-9A-Fa-f]"
_GROUP = f"{_HEX}{{1,4}}"
_IPV4, _IPV6 = narrow_pattern("ipv4"), narrow_pattern("ipv6")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PORT = "(?::(?:[1-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
# Punycode must decode, and a last label that begins with a digit may be taken for part of an IPv4 address.
_NOT_PUNYCODE = "(?![Xx][Nn]--)"
_DOMAIN = rf"(?:{_NOT_PUNYCODE}[A-Za-z0-9_-]+\.)*{_NOT_PUNYCODE}[A-Za-z_][A-Za-z0-9_-]*"
# The URL standard has rules of its own for these, and for `file`.
_WEB_SCHEMES = ("http", "https", "ws", "wss", "ftp")

_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_MAIL_LABEL = "(?![^.]{2}--)[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_RESERVED = "(?i:arpa|invalid|local|localhost|onion|test)"
_EMAIL = (
    rf"(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*@(?:{_MAIL_LABEL}\.)+(?!{_RESERVED}(?![A-Za-z]))[A-Za-z]{{2,24}}"
)
_LONGEST_EMAIL = 254


def uuid_schema(core: Core, context: Context) -> Json:
    if not core.get("version"):
        return {"type": "string", "format": "uuid"}
    # Pydantic's hook for a version replaces `format` with a name of its own.
    return also(matching(f".{{14}}{core['version']}.{{4}}[89ABab].*"), {"format": "uuid"})


def url_schema(core: Core, context: Context) -> Json:
    """A length that is checked later is that of the URL as Pydantic writes it, so then it must not grow."""
    is_measured_later = "later_max_length" in core
    if is_measured_later and core.keys() & {"default_host", "default_port", "default_path"}:
        context.unenforced("max_length on a URL that has defaults")
    marks = "!$&()*+;=" if is_measured_later else "!$&'()*+;="

    def run(more: str, marks: str = marks) -> str:
        return f"(?:[A-Za-z0-9._~{marks}{more}-]|%{_HEX}{{2}})*"

    host = f"(?:{_DOMAIN}|{_IPV4})" if is_measured_later else rf"(?:{_DOMAIN}|{_IPV4}|\[{_IPV6}\])"
    hosts = f"{host}{_PORT}" + (f"(?:,{host}{_PORT})*" if core["type"] == "multi-host-url" else "")
    user = "" if is_measured_later else f"(?:{run(':')}@)?"
    path = f"/{run(',:@/')}"
    with_host = f"://{user}{hosts}" + (path if is_measured_later else f"(?:{path})?")
    without_host = f":(?://{path}|(?!//){run(',:@/')})"

    schemes = core.get("allowed_schemes")
    web = [scheme for scheme in _WEB_SCHEMES if schemes is None or scheme in schemes]
    options = [f"(?:{'|'.join(web)}){with_host}"] * bool(web)
    if schemes is None or "file" in schemes:
        # `localhost`, and a host before a drive letter, come to no host at all.
        named = f"(?!(?i:localhost)/){_DOMAIN}(?!/.*:)"
        options.append(f"file://{named if core.get('host_required') else f'(?:{_DOMAIN})?'}(?!//){path}")
    others = [re.escape(scheme) for scheme in schemes or () if scheme not in (*_WEB_SCHEMES, "file")]
    if schemes is None:
        others = [f"(?!(?:{'|'.join(_WEB_SCHEMES)}|file):)[a-z][a-z0-9+.-]*"]
    if others:
        needs_host = core.get("host_required") or core.keys() & {"default_host", "default_port"}
        rest = with_host if needs_host or core["type"] == "multi-host-url" else f"{with_host}|{without_host}"
        options.append(f"(?:{'|'.join(others)})(?:{rest})")
    ending = rf"(?:\?{run(',:@/?')})?(?:#{run(',:@/?')})?"
    longest = min((core[name] for name in ("max_length", "later_max_length") if name in core), default=None)
    return matching(f"(?:{'|'.join(options)}){ending}") | lengths(None, longest)


def email_schema(*, with_name: bool) -> Json:
    name = "[A-Za-z0-9À-ÖØ-öø-ɏ]+"
    regex = f"{_EMAIL}|{name}(?:[ '-]{name})* <{_EMAIL}>" if with_name else _EMAIL
    return matching(regex) | lengths(None, _LONGEST_EMAIL)


def ip_schema(kind: str, versions: str) -> Json:
    """`kind` is `address`, `interface` or `network`, and `versions` is `4`, `6` or `46`."""
    if kind == "network":
        return matching("|".join(_ipv4_networks() if each == "4" else _ipv6_networks() for each in versions))
    if kind == "address" and len(versions) == 1:
        return {"type": "string", "format": f"ipv{versions}"}
    addresses = {"4": _IPV4, "6": _IPV6}
    prefixes = {"4": "(?:/(?:[12]?[0-9]|3[0-2]))?", "6": "(?:/(?:[1-9]?[0-9]|1[01][0-9]|12[0-8]))?"}
    return matching("|".join(addresses[each] + prefixes[each] * (kind == "interface") for each in versions))


def _ipv4_networks() -> str:
    """All the bits after the prefix are zero."""

    def octet(bits: int) -> str:
        return _OCTET if bits >= 8 else f"(?:{'|'.join(map(str, range(0, 256, 256 >> max(bits, 0))))})"

    options = (r"\.".join(octet(size - start) for start in (0, 8, 16, 24)) + f"/{size}" for size in range(32))
    return "|".join([*options, f"{_IPV4}(?:/32)?"])


def _ipv6_networks() -> str:
    """The groups that the prefix reaches into, of which the last may have to end in zeros, and then `::`."""

    def group(bits: int) -> str:
        zeros, spare_bits = divmod(16 - bits, 4)
        digits = "0123456789abcdef"[:: 1 << spare_bits]
        return f"(?:0|{_HEX}{{0,{3 - zeros}}}[{digits}{digits.upper()}]{'0' * zeros})"

    def sizes(least: int, most: int) -> str:
        return f"/(?:{'|'.join(map(str, range(least, most + 1)))})"

    options = [f"::{sizes(0, 128)}", f"{_IPV6}(?:/128)?"]
    for whole in range(8):
        # With so many whole groups before it, each size of the last group serves all longer prefixes too.
        gap = "::" if whole < 7 else ""
        last = "|".join(group(bits) + gap + sizes(16 * whole + bits, 128) for bits in range(1, 17))
        options.append(f"(?:{_GROUP}:){{{whole}}}(?:{last})")
    options.append(f"(?:{_GROUP}:){{7}}0{sizes(112, 128)}")
    return "|".join(options)
