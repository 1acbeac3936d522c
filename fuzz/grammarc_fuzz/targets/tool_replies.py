"""The parsers of tool calls, which must take any text. Each input goes to every format."""

from __future__ import annotations

import json
from functools import cache
from itertools import pairwise
from random import Random

from grammarc.tools.formats.families import FORMATS
from grammarc.tools.messages import add_up
from grammarc.tools.tool_calls import ToolCalls
from grammarc_fuzz.targets.target import Target, words

_PARAMETERS = {
    "type": "object",
    "properties": {
        "s": {"type": "string"},
        "n": {"type": "integer"},
        "u": {"type": ["string", "number", "null"]},
        "o": {"type": ["object", "array"]},
    },
}
_TOOLS = [{"type": "function", "function": {"name": "f", "parameters": _PARAMETERS}}]
_CALL = {
    "id": "abcdefghi",
    "function": {"name": "f", "arguments": {"s": "x", "u": None, "o": {"a": [1, "b"]}}},
}
_WITH_ELEMENTS = ("harmony-xml", "qwen3-coder", "glm", "deepseek-v3.2", "deepseek-v4", "minimax-m2")
_REPLIES = [
    *(each.write_calls([_CALL, _CALL]) for each in FORMATS.values()),
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
    ' to=f<|channel|>analysis <|constrain|>xml<|message|><rfl:parameter name="s">\nx\n</rfl:parameter>\n'
    '<rfl:parameter name="n">\n3\n</rfl:parameter><|end|><|start|>assistant to=f<|channel|>analysis '
    '<|constrain|>xml<|message|><rfl:parameter name="u">\nnull\n<rfl:parameter name="o">\n[1]\n<|call|>',
    ' to=functions.f<|channel|>commentary json<|message|>{"s": "x"}<|call|>',
    '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"o": {"a": [1]}}<|call|>',
    '<think>Hm.</think>Wait.\n<tool_call>\n{"name": "f", "arguments": {"s": "\\u00e9}"}}\n</tool_call>',
    '<tool_call>{"arguments": {"n": 1}, "name": "f"}</tool_call>\n<tool_call>\n{"name": "g"}<|im_end|>',
]


@cache
def _parsers() -> list[ToolCalls]:
    formats = [ToolCalls(_TOOLS, format=name) for name in FORMATS]
    return [*formats, ToolCalls(_TOOLS, format="hermes", reasoning="started")]


def _check(data: bytes) -> None:
    """However the text is cut, its deltas must add up to the same message, which is plain JSON."""
    text, random = data.decode(errors="replace"), Random(data)
    cuts = sorted(random.randint(0, len(text)) for _ in range(random.choice([1, 5, len(text)])))
    for parser in _parsers():
        message, stream = parser.parse(text), parser.stream()
        deltas = [
            delta for start, end in pairwise([0, *cuts, len(text)]) for delta in stream.feed(text[start:end])
        ]
        assert add_up([*deltas, *stream.close()]) == message, f"{parser.format} differs when cut at {cuts}"
        json.dumps(message)
        for call in message["tool_calls"] if parser.format in _WITH_ELEMENTS else ():
            # These write the JSON themselves; the others pass on the model's.
            assert call.get("open") or isinstance(json.loads(call["function"]["arguments"]), dict)


TOOLS = Target(
    _check,
    lambda: [reply.encode() for reply in _REPLIES],
    [
        *dict.fromkeys(marker.encode() for each in FORMATS.values() for marker in each.markers),
        *words("assistant analysis final commentary to= functions. xml json <| True None ' ( ) ="),
        *words(r'"name" "arguments" "> { } [ ] " \ \ud800 \x4 : , NaN 1e999 null'),
        b"\n",
        b" ",
    ],
)
