"""`generate --input`: one search for each line of a file, written as it finishes, and resumable.

Each output line carries a digest of its input line and one of the run's settings. So a second run skips
exactly the lines that are done, even if the input was edited, and never mixes the results of two setups.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock, Timeout

from grammarc.grammar.saved_text import (
    BYTE_ORDER_MARK,
    encoding_of,
    json_problem,
    looks_like_unmarked_utf16,
    with_lf,
)
from grammarc_runtime.base.errors import ArgumentError, GrammarcError, Location
from grammarc_runtime.base.files import cache_folder
from grammarc_runtime.base.progress import progress_bar

_RECORD_START = b'{"line": '
_SHAPES = 'a JSON string, {"prompt": "..."} or {"messages": [...]}'

Answer = Callable[[str | list[Any]], dict[str, Any]]
"""Turns a prompt or a list of messages into the fields of an output line."""


class Line(NamedTuple):
    number: int
    text: str


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def read_lines(path: Path) -> list[Line]:
    """The lines that are not blank. Bytes that are not valid spoil only their own line."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"{path}: cannot read the prompts: {error.strerror}") from None
    if looks_like_unmarked_utf16(data):
        raise ArgumentError(f"{path}: this looks like UTF-16 with no byte-order mark; save it as UTF-8")
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding, errors="surrogateescape")
    except UnicodeDecodeError:
        raise ArgumentError(f"{path}: this is not valid {encoding.upper()}; save it as UTF-8") from None
    # Not splitlines, which also splits at U+2028 inside a JSON string.
    stripped = (line.lstrip(BYTE_ORDER_MARK).strip() for line in with_lf(text).split("\n"))
    lines = [Line(number, line) for number, line in enumerate(stripped, 1) if line]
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


def answer_all(lines: list[Line], source: str, output: Path | None, run: str, answer: Answer) -> int:
    """Return how many lines were bad. `run` is a digest of all else that shapes a line's result."""
    with ExitStack() as stack:
        file, done = (
            (sys.stdout.buffer, Counter()) if output is None else stack.enter_context(_resume(output, run))
        )
        waiting = []
        for line in lines:
            done[key := _input_key(line)] -= 1
            if done[key] < 0:
                waiting.append(line)
        if not lines:
            print(f"{source}: note: it holds no prompts", file=sys.stderr)
        elif len(waiting) < len(lines):
            print(f"{output}: {len(lines) - len(waiting):,} of {len(lines):,} already done", file=sys.stderr)
        bar = stack.enter_context(progress_bar("Generating", len(waiting), "prompts"))
        bad = 0
        for line in waiting:
            try:
                prompt, carried = _parse(line.text)
                record = {
                    "line": line.number,
                    **carried,
                    **answer(prompt),
                    "input": _input_key(line),
                    "run": run,
                }
            except GrammarcError as error:
                bad += 1
                bar.write(Location(source, line.number).describe(f"skipped: {error}"), file=sys.stderr)
            else:
                _write(file, record, output)
            bar.update()
    return bad


def _input_key(line: Line) -> str:
    """Lines that ask the same have the same key, however they are spaced, ordered or escaped."""
    try:
        return digest(json.dumps(_parse(line.text), sort_keys=True))
    except (ArgumentError, RecursionError):
        return "bad"


def _parse(text: str) -> tuple[str | list[Any], dict[str, Any]]:
    """The prompt, and the fields that the output repeats."""
    if re.search("[\udc80-\udcff]", text):
        raise ArgumentError("the line is not valid UTF-8")
    try:
        value = json.loads(text)
        # Python reads NaN and 1e999, which an id could not be written back as.
        json.dumps(value, allow_nan=False)
    except json.JSONDecodeError as error:
        problem = f"column {error.colno}: {json_problem(error)}"
        raise ArgumentError(f"the line is not JSON ({problem}); write {_SHAPES}") from None
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"the line is not JSON ({error}); write {_SHAPES}") from None
    if isinstance(value, str):
        return value, {}
    if isinstance(value, dict) and ("prompt" in value) != ("messages" in value):
        prompt = value["prompt" if "prompt" in value else "messages"]
        are_messages = isinstance(prompt, list) and all(isinstance(message, dict) for message in prompt)
        if isinstance(prompt, str) if "prompt" in value else are_messages:
            return prompt, {"id": value["id"]} if "id" in value else {}
    raise ArgumentError(f"a line must be {_SHAPES}")


def _write(file: IO[bytes], record: dict[str, Any], output: Path | None) -> None:
    # A lone surrogate in an id becomes the JSON escape that it was read from.
    data = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    if output is None:
        file.write(data)
        file.flush()
        return
    try:
        while data:
            data = data[file.write(data) :]
    except OSError as error:
        raise ArgumentError(f"{output}: cannot write: {error.strerror}; run again to resume") from None


@contextmanager
def _resume(path: Path, run: str) -> Iterator[tuple[IO[bytes], Counter[str]]]:
    """Open `path` for appending, and count the input lines that it answers, by their digests."""
    if path.exists() and not path.is_file():
        raise ArgumentError(f"{path} is not a regular file; leave out -o to write to standard output")
    with ExitStack() as stack:
        _lock(path, stack)
        try:
            file = stack.enter_context(path.open("a+b", buffering=0))
            file.seek(0)
            *whole, last = file.read().split(b"\n")
            if (
                last.strip()
                and _record_in(last) is None
                and _RECORD_START.startswith(last[: len(_RECORD_START)])
            ):
                # The run before was stopped in the middle of a write.
                done = _answered(whole, path, run)
                file.truncate(file.tell() - len(last))
            else:
                done = _answered([*whole, last], path, run)
                file.write(b"\n" if last else b"")
        except OSError as error:
            raise ArgumentError(f"{path}: cannot write: {error.strerror}") from None
        yield file, done


def _lock(path: Path, stack: ExitStack) -> None:
    """Keep a second run from answering the same lines. Without a writable cache there is no such guard."""
    folder = cache_folder("locks")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / f"{digest(os.path.realpath(path))}.lock", timeout=0))
        except Timeout:
            raise ArgumentError(
                f"{path} is being written by another run; wait, or choose another file"
            ) from None


def _answered(lines: list[bytes], path: Path, run: str) -> Counter[str]:
    done: Counter[str] = Counter()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = _record_in(line)
        if record is None or record.get("run") != run:
            problem = "is not a result" if record is None else "came from another grammar, model or options"
            raise ArgumentError(
                f"{path}:{number}: this line {problem}, so the file cannot be resumed; "
                "delete it, or choose another with -o"
            )
        done[record["input"]] += 1
    return done


def _record_in(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and isinstance(record.get("input"), str) else None
