"""The results of many prompts as JSON Lines, which a later run can resume. Nothing here searches.

    with open_results(path, run_digest(...)) as results:
        for line in results.unanswered(lines):
            results.write(line, fields)  # in any order

Each result carries a digest of its input line and one of the run's settings. So a second run skips exactly
the lines that are done, even if the input was edited, and never mixes the results of two setups. Users'
files hold these digests: a change to what goes into one makes those files need `--force-resume`.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.locks import sole_writer
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.prompt_file import PromptLine

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar

_RECORD_START = b'{"line": '


def run_digest(
    grammar: CompiledGrammar, model: Path, settings: Settings, *, raw: bool, system: str | None, tools: str
) -> str:
    """Of all but its line that shapes a result. `tools` are the definitions that prompts show the model."""
    # The automaton stands for the grammar's text, its imports and its options together.
    arrays = vars(grammar.contents.automaton).values()
    automaton = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()
    return _digest(repr((automaton, model.name, model.stat().st_size, settings, raw, system)) + tools)


class ResultFile:
    """`path` is None for standard output. `done` counts the results it holds, by their input's digest."""

    def __init__(self, file: IO[bytes], path: Path | None, run: str, done: Counter[str]) -> None:
        self._file, self._path, self._run, self._done = file, path, run, done

    def unanswered(self, lines: Iterable[PromptLine]) -> list[PromptLine]:
        """The lines that had no result when the file was opened. A prompt given twice needs two."""
        unclaimed, waiting = self._done.copy(), []
        for line in lines:
            key = _input_digest(line)
            unclaimed[key] -= 1
            if unclaimed[key] < 0:
                waiting.append(line)
        return waiting

    def write(self, line: PromptLine, fields: Mapping[str, Any]) -> None:
        digests = {"input": _input_digest(line), "run": self._run}
        record = {"line": line.number, **line.parse().repeated, **fields, **digests}
        # A lone surrogate in an id becomes the JSON escape that it was read from.
        data = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        try:
            while data:
                data = data[self._file.write(data) :]
            self._file.flush()
        except OSError as error:
            if self._path is None:
                raise
            raise ArgumentError(
                f"{self._path}: cannot write: {error.strerror}; run again to resume"
            ) from None


@contextmanager
def open_results(path: Path | None, run: str, *, any_run: bool = False) -> Iterator[ResultFile]:
    """Open `path` for appending, or else standard output. `run` comes from `run_digest`.

    With `any_run`, the results that are there count whatever their digest. An upgrade can change that of a
    grammar, by building another automaton for it, and nothing can then tell that the setup is the same.
    """
    if path is None:
        yield ResultFile(sys.stdout.buffer, None, run, Counter())
        return
    if path.exists() and not path.is_file():
        raise ArgumentError(f"{path} is not a regular file; leave out -o to write to standard output")
    with sole_writer(path, wait=False), ExitStack() as stack:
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
                done = _answered(whole, path, None if any_run else run)
                file.truncate(file.tell() - len(last))
            else:
                done = _answered([*whole, last], path, None if any_run else run)
                file.write(b"\n" if last else b"")
        except OSError as error:
            raise ArgumentError(f"{path}: cannot write: {error.strerror}") from None
        yield ResultFile(file, path, run, done)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _input_digest(line: PromptLine) -> str:
    """Lines that ask the same have the same digest, however they are spaced, ordered or escaped."""
    try:
        return _digest(json.dumps(line.parse(), sort_keys=True))
    except (ArgumentError, RecursionError):
        return "bad"


def _answered(lines: list[bytes], path: Path, run: str | None) -> Counter[str]:
    done: Counter[str] = Counter()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = _record_in(line)
        if record is None or run not in (None, record.get("run")):
            problem = "is not a result" if record is None else "came from another grammar, model or options"
            upgraded = "" if record is None else ". If only grammarc has changed since, add --force-resume"
            raise ArgumentError(
                f"{path}:{number}: this line {problem}, so the file cannot be resumed; "
                f"delete it, or choose another with -o{upgraded}"
            )
        done[record["input"]] += 1
    return done


def _record_in(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and isinstance(record.get("input"), str) else None
