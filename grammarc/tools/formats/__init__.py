"""The wire formats of tool calls. To add one, subclass `Format` in a module here and list it below."""

from __future__ import annotations

from grammarc.tools.formats.base import Format
from grammarc.tools.formats.harmony import Harmony
from grammarc.tools.formats.harmony_xml import HarmonyXml
from grammarc.tools.formats.hermes import Hermes
from grammarc_runtime.base.errors import ArgumentError

# In the order of detection: a Harmony XML template has Harmony's marker too.
FORMATS: dict[str, type[Format]] = {each.name: each for each in (HarmonyXml, Harmony, Hermes)}


def find_format(name: str | None, chat_template: str | None) -> type[Format]:
    known = ", ".join(FORMATS)
    if name is not None:
        if not isinstance(name, str) or name not in FORMATS:
            raise ArgumentError(f"unknown tool-call format {name!r}; use one of {known}")
        return FORMATS[name]
    advice = f"name the format (format=, or --tool-format): one of {known}"
    if chat_template is None:
        raise ArgumentError(f"there is no chat template to detect the tool-call format from; {advice}")
    for each in FORMATS.values():
        if each.is_used_by(chat_template):
            return each
    raise ArgumentError(f"the chat template writes tool calls in no known format; {advice}")
