"""Reads the calls of a reply in any `Layout`. Arguments go out as they arrive."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from grammarc.syntax.json_schema.notations import JSON, Elements
from grammarc.tools.formats.scanner import Scanner, Scanning
from grammarc.tools.formats.slots import ARGUMENTS, ID, INDEX, NAME, QUOTED_NAME, markers_in, pieces_of
from grammarc.tools.formats.values import ValueReader, as_json
from grammarc.tools.messages import Output
from grammarc.tools.typed_arguments import Signature, TypedArguments
from grammarc_runtime.templates.markup import atoms
from grammarc_runtime.templates.messages import to_json

if TYPE_CHECKING:
    from grammarc.tools.formats.layout import Layout

_BETWEEN_OBJECTS = " \t\r\n[],"


class CallReader:
    def __init__(
        self, layout: Layout, scanner: Scanner, output: Output, signatures: Mapping[str, Signature]
    ) -> None:
        self._layout, self._scanner, self._output, self._signatures = layout, scanner, output, signatures
        in_other_use = markers_in(*layout.other_openings, *(layout.thinking or ()), *layout.endings)
        self.triggers = tuple(each for each in markers_in(layout.first_text) if each not in in_other_use)
        """Any of these begins a call, as a model may leave out those before it."""
        self._head, _, self._tail = layout.call.partition(ARGUMENTS)
        # What ends a call that goes wrong.
        self._closers = (*markers_in(self._tail)[-1:], *markers_in(layout.closing))
        self._breaks = (*self._closers, *self.triggers)

    def read(self, first_text: str) -> Scanning[None]:
        """All the calls that come next. `first_text` is what the first has before its first slot."""
        layout, scanner = self._layout, self._scanner
        usual = pieces_of(self._head)[0]
        while (yield from self._call(first_text)):
            if layout.separator is not None and (yield from scanner.is_at(layout.separator + usual)):
                yield from scanner.take(layout.separator)
                first_text = usual
                continue
            is_cut = layout.separator is not None and scanner.ran_out
            # If the text stops within the markup, only a call that has begun is worth reporting.
            is_closed = yield from scanner.take(layout.closing)
            if (
                not is_closed
                and (is_cut or scanner.ran_out)
                and not (yield from scanner.until(self.triggers))
            ):
                scanner.position = len(scanner.text)
            return

    def _call(self, first_text: str) -> Scanning[bool]:
        """Returns whether it was written in the usual way, and to its end."""
        scanner, shape, start = self._scanner, self._layout.arguments, self._scanner.position
        fields: dict[str, str] = {}
        is_usual = yield from self._fields([first_text, *pieces_of(self._head)[1:]], fields)
        if not (is_usual and (isinstance(shape, Elements) or (yield from scanner.is_at(shape.brackets[0])))):
            scanner.position = start
            yield from self._unusual_call(first_text, fields.get(NAME, ""))
            return False
        self._output.begin_call(fields[NAME], fields.get(ID), fields.get(INDEX, ""))
        if isinstance(shape, Elements):
            arguments = TypedArguments(self._output, self._signatures.get(fields[NAME], Signature({})))
            yield from self._elements(shape, arguments)
            arguments.close(finished=(is_finished := (yield from self._end())))
        else:
            yield from scanner.skip()
            values = ValueReader(scanner, shape.notation, self._layout.endings, self._breaks)
            is_whole = yield from values.read(self._output.write_arguments)
            is_finished = (yield from self._end()) and is_whole
        if not is_finished:
            self._output.leave_call_open()
        return is_finished

    def _fields(self, pieces: list[str], fields: dict[str, str]) -> Scanning[bool]:
        """Follow fixed texts and slots, and keep what is in the slots."""
        scanner, shape = self._scanner, self._layout.arguments
        if not (yield from scanner.take(pieces[0])):
            return False
        for slot, following in zip(pieces[1::2], pieces[2::2], strict=True):
            if slot == QUOTED_NAME:
                value = yield from ValueReader(scanner, JSON, self._layout.endings).json_string()
            else:
                yield from scanner.skip()
                end = following or (shape.opening if isinstance(shape, Elements) else shape.brackets)
                value = yield from self._word(self._signatures if slot == NAME else (), end)
            if not value:
                return False
            fields[NAME if slot == QUOTED_NAME else slot] = value
            if not (yield from scanner.take(following)):
                return False
        return True

    def _word(self, declared: Iterable[str], following: str) -> Scanning[str | None]:
        """A name or a key, before the text `following`. A declared one may hold the start of that."""
        scanner, pieces = self._scanner, list[str]()
        end = next((each for each in markers_in(following) if following.startswith(each)), following[0])
        if found := (yield from scanner.next_is(name + end for name in declared)):
            scanner.position += len(found) - len(end)
            return found.removesuffix(end)
        stop = yield from scanner.until((end, "\n", *self._layout.markers), pieces.append)
        return None if stop is None else "".join(pieces).strip()

    def _elements(self, shape: Elements, arguments: TypedArguments) -> Scanning[None]:
        scanner, layout = self._scanner, self._layout
        opening, closing = markers_in(shape.opening)[0], markers_in(shape.closing)[0]
        ends = (*markers_in(self._tail)[:1], *self._breaks, *layout.endings)
        # If the closing tag is missing, the value ends at a line that begins with the next tag.
        value_ends = (shape.closing.partition(closing)[0] + closing, closing, *layout.endings)
        value_ends += tuple(f"\n{tag}" for tag in (opening, *markers_in(self._tail)[:1]))
        while (yield from scanner.until((opening, *ends))) == opening:
            scanner.position += len(opening)
            yield from scanner.take(shape.opening.partition(opening)[2])
            key = yield from self._word(arguments.names, shape.before_value)
            is_other = bool(shape.before_other) and (yield from scanner.take(shape.before_other))
            if key is None or not (is_other or (yield from scanner.take(shape.before_value))):
                continue
            yield from scanner.take_exactly(shape.before_value.removeprefix(shape.before_value.rstrip("\n")))
            arguments.begin(key, is_string=not is_other if shape.before_other else None)
            if (yield from scanner.until(value_ends, arguments.add)) is None:
                return
            arguments.end(None if shape.notation == JSON else partial(as_json, notation=shape.notation))
            yield from scanner.take(shape.closing)

    def _end(self) -> Scanning[bool]:
        """What follows the arguments. Returns whether the call was finished, and not cut off."""
        scanner, start = self._scanner, self._scanner.position
        if (yield from self._fields(pieces_of(self._tail), {})):
            return True
        scanner.position = start
        last = atoms(self._tail.rstrip())[-1]
        passed: list[str] = []
        stop = yield from scanner.until((last, *self._breaks, *self._layout.endings), passed.append)
        scanner.position = (
            len(scanner.text) if stop is None else scanner.position + len(last) * (stop == last)
        )
        # An ending will do for a closing tag, but not for the brace of a call that is JSON.
        lacks_brace = stop in self._layout.endings and "}" in self._tail and "}" not in "".join(passed)
        return stop is not None and not lacks_brace

    def _unusual_call(self, first_text: str, name: str) -> Scanning[None]:
        """It is read at its end: as JSON if it is that, as an open call if it was cut off, or as content."""
        scanner, layout, start = self._scanner, self._layout, self._scanner.position
        for tag in reversed(markers_in(first_text)):
            if (yield from scanner.take(first_text[: first_text.index(tag)] + tag)):
                break
        pieces: list[str] = []
        values = ValueReader(scanner, JSON, layout.endings, self._breaks)
        yield from values.pass_on(pieces.append, stops_at_end=False)
        stop = yield from scanner.next_is((*self._breaks, *layout.endings))
        scanner.position = (
            len(scanner.text) if stop is None else scanner.position + len(stop) * (stop in self._closers)
        )
        calls = self._calls_in("".join(pieces))
        if stop is None:
            is_finished = not self._closers and values.depth <= 0 and bool(calls or layout.unmarked_start)
        else:
            is_finished = stop not in layout.endings or values.depth <= 0
        if is_finished and not calls:
            self._output.write("content", scanner.text[start : scanner.position])
            self._output.end_passage()
            return
        for called, arguments in calls or [(name, "")]:
            self._output.begin_call(called)
            self._output.write_arguments(arguments)
        if not is_finished:
            self._output.leave_call_open()

    def _calls_in(self, text: str) -> list[tuple[str, str]]:
        """The names and arguments, if the text is only JSON objects with the keys of a call in any order."""
        keys = [re.search(rf'"(\w+)":\s*{slot}', self._layout.call) for slot in (QUOTED_NAME, ARGUMENTS)]
        name_key, arguments_key = (found[1] if found else None for found in keys)
        calls = []
        with suppress(ValueError, RecursionError, TypeError, KeyError):
            while text := text.lstrip(_BETWEEN_OBJECTS):
                call, end = json.JSONDecoder().raw_decode(text)
                if not isinstance(name := call[name_key], str):
                    return []
                given = (call[key] for key in (arguments_key, "arguments", "parameters") if key in call)
                arguments = next(given, None)
                calls.append((name, arguments if isinstance(arguments, str) else to_json(arguments or {})))
                text = text[end:]
            return calls
        return []
