"""Reads many prompts from JSON Lines. A line is parsed only when used, so a bad one spoils no other."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.slips import json_problem
from grammarc_runtime.base.text import BYTE_ORDER_MARK, decode, with_lf

_SHAPES = 'a JSON string, {"prompt": "..."} or {"messages": [...]}'


class Question(NamedTuple):
    """`prompt` is a text or a list of messages. `repeated` holds the fields that its result repeats."""

    prompt: str | list[Any]
    repeated: dict[str, Any]


@dataclass(frozen=True)
class PromptLine:
    number: int
    text: str

    def parse(self) -> Question:
        try:
            value = json.loads(self.text)
            # Python reads NaN and 1e999, which an id could not be written back as.
            json.dumps(value, allow_nan=False)
        except json.JSONDecodeError as error:
            problem = f"column {error.colno}: {json_problem(error)}"
            raise ArgumentError(f"the line is not JSON ({problem}); write {_SHAPES}") from None
        except (ValueError, RecursionError) as error:
            raise ArgumentError(f"the line is not JSON ({error}); write {_SHAPES}") from None
        if isinstance(value, str):
            return Question(value, {})
        if isinstance(value, dict) and ("prompt" in value) != ("messages" in value):
            prompt = value["prompt" if "prompt" in value else "messages"]
            are_messages = isinstance(prompt, list) and all(isinstance(message, dict) for message in prompt)
            if isinstance(prompt, str) if "prompt" in value else are_messages:
                return Question(prompt, {"id": value["id"]} if "id" in value else {})
        raise ArgumentError(f"a line must be {_SHAPES}")


def read_prompt_lines(path: Path) -> list[PromptLine]:
    """The lines that are not blank. The path `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"{path}: cannot read the prompts: {error.strerror}") from None
    text = decode(data, str(path))
    # Not splitlines, which also splits at U+2028 inside a JSON string.
    stripped = (line.lstrip(BYTE_ORDER_MARK).strip() for line in with_lf(text).split("\n"))
    lines = [PromptLine(number, line) for number, line in enumerate(stripped, 1) if line]
    # Read by lines, such a file would have the last item of each list answered, and the rest skipped.
    if len(lines) > 1 and _is_json("\n".join(line.text for line in lines)):
        raise ArgumentError(
            f"{path}: this is one JSON value over several lines; write each prompt on one line, as {_SHAPES}"
        )
    return lines


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
