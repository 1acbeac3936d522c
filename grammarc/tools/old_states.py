"""Brings up to date the pickles from when a format held its request, and Hermes had a reader of its own."""

from __future__ import annotations

from typing import Any

from grammarc.tools.formats.families import FORMATS, HERMES
from grammarc.tools.formats.reading import LayoutReader
from grammarc.tools.parts import Expected
from grammarc.tools.replies import ReplyParser
from grammarc.tools.typed_arguments import Signature


class Hermes:
    name = HERMES.name


class _Call:
    pass


class HermesReader(LayoutReader):
    def __setstate__(self, state: Any) -> None:
        """It reads a made-up text that leads to the same state."""
        if isinstance(state, dict):
            text = "</think>" if state["_field"] == "content" else "<think>"
            text += "a" * (not state["_after_tag"]) + "\n" * state["_held_newlines"]
            text += _start_of_call(state["_call"]) if state["_call"] else ""
            state = HERMES, state["_output"], Expected(in_reasoning=False), text
        super().__setstate__(state)


def _start_of_call(call: Any) -> str:
    if not call._has_begun:
        return "<tool_call>" + "".join(call._unread)
    nesting = "{" * (call._depth - 1) if call._is_streaming else "{}" + "}" * (call._depth < 1)
    string = '"' * call.in_string + "\\" * call._is_escaped
    return f'<tool_call>{{"name": "f", "arguments": {nesting}{string}'


def upgraded_tool_calls(state: dict[str, Any]) -> dict[str, Any]:
    old = state.pop("_format")
    signatures = getattr(old, "_signatures", None) or {tool.name: Signature({}) for tool in state["_tools"]}
    return state | {"_parser": ReplyParser(FORMATS[old.name], Expected(old._in_reasoning, signatures))}
