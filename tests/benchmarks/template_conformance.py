"""What becomes of each chat template in a folder: its format, its calls, and a conversation's texts.

python tests/benchmarks/template_conformance.py TEMPLATES

A template's calls "round-trip" if the grammar takes the reply that it writes and the parser reads them
back. They are "misread" if a format is detected and that fails. The values differ from those of detection.
"""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path

import grammarc
from grammarc.tools.detection import find_format
from grammarc_runtime.templates.fitting import fitted
from grammarc_runtime.templates.markup import common_start
from grammarc_runtime.templates.messages import checked_messages
from grammarc_runtime.templates.sandbox import TemplateFailure
from grammarc_runtime.templates.template import template_of

TYPES = {"city": "string", "days": "integer", "metric": "boolean", "hours": "array", "near": "object"}
PARAMETERS = {"type": "object", "properties": {key: {"type": kind} for key, kind in TYPES.items()}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PARAMETERS}}
    for name in ("get_weather", "get.tide")
]
CALLS = [
    (
        "get_weather",
        {"days": 3, "city": "São Paulo 57", "metric": False, "hours": [6, "noon"], "near": {"km": 0.5}},
    ),
    ("get.tide", {"city": "86"}),
]


def calling(calls, **fields):
    listed = [
        {"id": f"call_{n}", "function": {"name": name, "arguments": values}}
        for n, (name, values) in enumerate(calls)
    ]
    return {"role": "assistant", "content": "", "tool_calls": listed, **fields}


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


CONVERSATION = [
    said("system", "TEXT1"),
    said("developer", "TEXT2"),
    said("user", "TEXT3"),
    calling([("get_weather", {"city": "TEXT4"}), ("get.tide", {"city": "TEXT5"})], content="TEXT6"),
    said("tool", "TEXT7", tool_call_id="call_0"),
    said("tool", "TEXT8", tool_call_id="call_1"),
    said("assistant", "TEXT9"),
    said("system", "TEXTA"),
    said("user", "TEXTB"),
    calling([("get_weather", {"city": "TEXTC"})], content="TEXTD", reasoning_content="Hm."),
    said("tool", "TEXTE", tool_call_id="call_0"),
]


def written(template, tools, calls):
    """The prompt and the whole text, from the question on, or None if it does not write the calls."""
    messages = checked_messages([said("user", "QUESTION"), calling(calls)])
    try:
        prompt = template.render(messages[:1], tools).rpartition("QUESTION")[2]
        text = template.render(messages, tools, add_generation_prompt=False).rpartition("QUESTION")[2]
    except TemplateFailure:
        return None
    return (prompt, text) if all(values["city"][-2:] in text for _, values in calls) else None


def round_trip(source):
    template = template_of(source)
    described = {"description": "About it."}
    properties = {key: value | described for key, value in PARAMETERS["properties"].items()}
    tools = [
        tool
        | {"function": tool["function"] | described | {"parameters": PARAMETERS | {"properties": properties}}}
        for tool in TOOLS
    ]
    calls = next((calls for calls in (CALLS, CALLS[:1]) if written(template, tools, calls)), None)
    try:
        parser = grammarc.ToolCalls(TOOLS, chat_template=source)
    except grammarc.ArgumentError:
        return "unknown", "unknown" if calls else "writes no call"
    if calls is None:
        return parser.format, "writes no call"
    prompt, text = written(template, tools, calls)
    reply = text.removeprefix(common_start(prompt, text))
    endings = "|".join(map(re.escape, parser.parser.format.endings))
    last = reply.rindex(calls[-1][1]["city"][-2:])
    reply = reply[: last + found.end()] if (found := re.search(endings, reply[last:])) else reply
    message = parser.parse(reply)
    read = [
        (c["function"]["name"], "open" in c or json.loads(c["function"]["arguments"]))
        for c in message["tool_calls"]
    ]
    is_allowed = parser.grammar.accepts(reply) or parser.grammar.accepts(re.sub(f"({endings})$", "", reply))
    is_read = read == calls and not message["content"] and not message["reasoning_content"]
    return parser.format, "round-trips" if is_read and is_allowed else "misread"


def conversation(source):
    template, needed = template_of(source), re.findall(r"TEXT\w", json.dumps(CONVERSATION))
    try:
        wire = find_format(None, source, has_tools=False)
        prompt = template.render(*fitted(template, checked_messages(CONVERSATION), TOOLS, wire.write_calls))
    except (grammarc.GrammarcError, TemplateFailure):
        return "refused"
    return "whole" if all(text in prompt for text in needed) else "loses a text"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("templates", type=Path, help="a folder of .jinja files")
    outcomes = Counter()
    for path in sorted(parser.parse_args().templates.glob("*.jinja")):
        source = path.read_text(encoding="utf-8")
        (format, calls), texts = round_trip(source), conversation(source)
        print(f"{path.stem:52}{format:15}{calls:16}{texts}")
        outcomes.update([f"calls: {calls}", f"conversation: {texts}"])
    print(*(f"{count:4} {outcome}" for outcome, count in sorted(outcomes.items())), sep="\n")
    return 1 if outcomes["calls: misread"] or outcomes["conversation: loses a text"] else 0


if __name__ == "__main__":
    sys.exit(main())
