"""The types that Pydantic validates with functions of its own, which its core schema says nothing about."""

from __future__ import annotations

import re
import zoneinfo
from functools import cache, partial
from typing import Any

import pydantic

from grammarc.syntax.python_types.addresses import email_schema, ip_schema
from grammarc.syntax.python_types.context import Context, Core, Json, either, lengths, matching
from grammarc.syntax.python_types.strings import STANDARD_DIGITS, URL_SAFE_DIGITS, Base64Text, base64_schema

_IP_FUNCTION = re.compile(r"ip_?v(4|6|any)_?(address|interface|network)(?:_validator|\._validate)?")
# These only wrap a valid value in a class, or check what any JSON meets.
_NEVER_REFUSING = re.compile(
    r"(?:Secret|_Secret|_Base\w*Url\.|.*path_validator|defaultdict_validator|forbid_inf_nan_check).*"
)
_CHECKS = {
    "PathType.": "what exists in the file system",
    "import_string": "that it can be imported",
    "PaymentCardNumber.": "the check digit of a card number, or its length for its brand",
    "apply_known_metadata.": "a Predicate",
}


def function_of(core: Core) -> Any:
    """The validator function of a node, without the arguments that were bound to it, or None."""
    function = core["function"]["function"] if core["type"].startswith("function-") else None
    return function.func if isinstance(function, partial) else function


def is_shipped(function: Any) -> bool:
    """Whether it is Pydantic's own, as opposed to a custom validator or Pydantic's wrapper for an old one."""
    module = getattr(function, "__module__", None) or ""
    is_ours = module.partition(".")[0] in ("pydantic", "pydantic_extra_types", "ipaddress")
    return is_ours and not module.endswith("_decorators_v1")


def name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))


def takes_lengths(core: Core) -> bool:
    """Whether a later `min_length` or `max_length` belongs on this function's node, as it decodes bytes."""
    return name_of(function_of(core)) == "EncodedBytes.decode"


def keeps_value(function: Any) -> bool:
    """Whether a constraint on what it returns can be applied to what it is given."""
    return not is_shipped(function) or bool(_NEVER_REFUSING.fullmatch(name_of(function)))


def shipped_schema(core: Core, context: Context) -> Json | None:
    """What one of Pydantic's functions accepts. None, with any warning, if its inner node is to say."""
    function = function_of(core)
    name = name_of(function)
    if found := _IP_FUNCTION.fullmatch(name.lower()):
        return ip_schema(found[2], found[1].replace("any", "46"))
    if name in ("EmailStr._validate", "NameEmail._validate"):
        return email_schema(with_name=name.startswith("Name"))
    if name.startswith("pattern_") and name.endswith("_validator"):
        return {"type": "string", "format": "regex"}
    if name == "validate_str_is_valid_iana_tz":
        return {"type": "string", "enum": list(_time_zones())}
    if name == "ByteSize._validate":
        return _byte_sizes(function.__self__, context)
    if name.startswith(("EncodedBytes.", "EncodedStr.")):
        return _encoded(core, function.__self__, context)
    if not _NEVER_REFUSING.fullmatch(name):
        checks = (check for start, check in _CHECKS.items() if name.startswith(start))
        context.unenforced(next(checks, f"what {name.partition('.')[0]} checks"))
    if name.startswith("PaymentCardNumber."):
        return matching("[0-9]*") | lengths(core["schema"]["min_length"], core["schema"]["max_length"])
    return {"type": "string"} if name == "import_string" else None


@cache
def _time_zones() -> list[str]:
    return sorted(zoneinfo.available_timezones())


def _byte_sizes(cls: Any, context: Context) -> Json:
    units = "|".join(map(re.escape, sorted(cls.byte_sizes)))
    either_case = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", units)
    strings = matching(rf"[0-9]{{1,20}}(?:\.[0-9]+)?(?: ?(?:{either_case}))?")
    return either({"type": "integer", "minimum": 0}, strings)


def _encoded(core: Core, encoding: Any, context: Context) -> Json | None:
    alphabets = {pydantic.Base64Encoder: STANDARD_DIGITS, pydantic.types.Base64UrlEncoder: URL_SAFE_DIGITS}
    if (digits := alphabets.get(encoding.encoder)) is None:
        context.unenforced(f"what {name_of(encoding.encoder)} can decode")
        return None
    inner, config = core["schema"], context.scope.config
    is_plain = (
        inner.keys() <= {"type", "strict", "metadata"} and config.get("val_json_bytes", "utf8") == "utf8"
    )
    changes_text = config.keys() & {"str_min_length", "str_max_length", "str_to_lower", "str_to_upper"}
    if not is_plain or (inner["type"] == "str" and changes_text):
        context.unenforced("both Base64 and the constraints on its text")
    if isinstance(encoding, pydantic.EncodedStr):
        return context.strings_in(Base64Text(digits))
    return base64_schema(digits, core.get("min_length", 0), core.get("max_length"), padded=True)
