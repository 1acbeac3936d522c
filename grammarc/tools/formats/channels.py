"""The messages and channels that both Harmony formats share. A reply begins after `<|start|>assistant`.

A message is a *header*, `<|message|>` and a *body*. The header names a *channel*, such as `analysis` or
`final`, and in a call also the tool, its *recipient*: ` to=functions.forecast<|channel|>commentary json`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection

from grammarc.grammar.expressions import EMPTY, NOTHING, Expression, Repeat, Text, choice, optional, sequence
from grammarc.syntax.json_schema.framed import marker
from grammarc.syntax.json_schema.marker_free import not_starting_with
from grammarc.tools.messages import Field, Output, Reader
from grammarc.tools.parts import Parts
from grammarc_runtime.templates.thinking import Thinking

START, CHANNEL, CONSTRAIN, MESSAGE = "<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"
END, CALL, RETURN = "<|end|>", "<|call|>", "<|return|>"
ENDINGS = (END, CALL, RETURN, "<|endoftext|>", "<|im_end|>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>")
MARKERS = (START, CHANNEL, CONSTRAIN, MESSAGE, *ENDINGS)
REASONING = f"{CHANNEL}analysis{MESSAGE}"
RECIPIENT = " to="
_ROLE = "assistant"
_FINAL = f"{CHANNEL}final"
CONTENT = (_FINAL + MESSAGE, RETURN)
THINKING = Thinking(REASONING, END + START + _ROLE)


def reply_of(parts: Parts, call: Expression, preamble_header: Expression = NOTHING) -> Expression:
    """Reasoning, and then an answer or calls. `call` is one call's header and arguments."""
    request, text = parts.request, parts.free_text(MARKERS)
    next_message = marker(END + START + _ROLE)
    endings = []
    preamble = NOTHING if request.must_call else sequence(preamble_header, text, next_message)
    if request.tools:
        endings.append(sequence(optional(preamble), parts.calls(call, next_message), marker(CALL)))
    plain: Expression = NOTHING
    if not request.must_call:
        answer = parts.answer()
        constraint = optional(sequence(optional(Text(" ")), marker(f"{CONSTRAIN}json")))
        # A preamble is content too, so there is none before a response that must be JSON.
        header = (optional(preamble), marker(_FINAL)) if answer is None else (marker(_FINAL), constraint)
        endings.append(sequence(*header, marker(MESSAGE), answer or text, marker(RETURN)))
        if answer is None and request.reasoning != "started":
            # Text that began like a call's header would let the model name any tool.
            plain = sequence(parts.free_text(MARKERS, not_starting_with(RECIPIENT)), optional(marker(RETURN)))
    reasoning = sequence(
        sequence(text, next_message) if request.reasoning == "started" else EMPTY,
        EMPTY
        if request.reasoning == "none"
        else Repeat(sequence(marker(REASONING), text, next_message), 0, None),
    )
    return choice(sequence(reasoning, choice(*endings)), plain)


class CallBody:
    """Reads the arguments of one call."""

    @abstractmethod
    def text(self, text: str) -> None: ...

    def marker(self, marker: str) -> None:
        """A marker of the format's own."""
        self.text(marker)

    @abstractmethod
    def close(self, *, finished: bool) -> None: ...


class ChannelReader(Reader):
    """At any time it is in a header, in the text of a field, or in the body of a call."""

    def __init__(self, output: Output, recipients: Collection[str], in_reasoning: bool) -> None:
        self._output, self._recipients = output, recipients
        self._field: Field | None = "reasoning_content" if in_reasoning else None
        self._body: CallBody | None = None
        # The header's text after each of its markers. What comes before any is under "".
        self._header: dict[str, list[str]] = {"": []}
        self._section = self._header[""]
        self._may_be_plain = True

    @abstractmethod
    def begin_call(self, recipient: str) -> CallBody: ...

    def text(self, text: str) -> None:
        if self._body:
            self._body.text(text)
        elif self._field:
            self._output.write(self._field, text)
        else:
            self._section.append(text)
            if self._may_be_plain:
                self._look_for_plain_content()

    def marker(self, marker: str) -> None:
        if marker not in MARKERS:
            (self._body.marker if self._body else self.text)(marker)
        elif marker in ENDINGS or marker == START:
            self._end_message(finished=True)
            if marker == START:
                self._open_section(START)
        elif self._body is None and self._field is None:
            if marker == MESSAGE:
                self._begin_message()
            else:
                self._open_section(marker)
        elif marker != MESSAGE:
            self._end_message(finished=True)
            self._may_be_plain = False
            if marker == CHANNEL:
                self._open_section(CHANNEL)

    def finish(self, rest: str) -> None:
        is_plain = self._body is None and len(self._header) == 1 and not self._is_cut_call()
        if rest and (self._field or is_plain):
            self.text(rest)
        self._end_message(finished=False)

    def _open_section(self, marker: str) -> None:
        if marker == CHANNEL and CHANNEL in self._header:
            # gpt-oss may write a stray `<|channel|>commentary` first. Only a tool that it names counts.
            _, found, recipient = "".join(self._header.pop(CHANNEL)).partition(RECIPIENT)
            if found and recipient.strip() != _ROLE:
                self._header[""] = [found, recipient]
        self._section, self._may_be_plain = self._header.setdefault(marker, []), False

    def _part(self, marker: str) -> str:
        return "".join(self._header.get(marker, ()))

    def _look_for_plain_content(self) -> None:
        start = self._part("").removeprefix("\n").removeprefix(" ")
        if start.startswith(RECIPIENT.lstrip()):
            self._may_be_plain = False
        elif not RECIPIENT.lstrip().startswith(start):
            self._field = "content"
            self._output.write("content", self._part(""))

    def _recipient(self) -> str | None:
        """It follows the role or the channel, and may itself be followed by the type of the body."""
        bare_type = "" if CONSTRAIN in self._header else " json"
        for section, body_type in (
            (self._part("") + self._part(START), ""),
            (self._part(CHANNEL), bare_type),
        ):
            _, found, rest = f" {section}".replace("\n", " ").partition(RECIPIENT)
            if found:
                names = (rest.removesuffix(body_type), rest.strip())
                declared = (name for name in names if name in self._recipients)
                return next(declared, None) or rest.strip().partition(" ")[0]
        return None

    def _is_cut_call(self) -> bool:
        """Whether a header that stops short of its message had begun a call."""
        if len(self._header) > 1:
            return self._recipient() is not None
        start = self._part("")
        return start.startswith(RECIPIENT) and any(
            (RECIPIENT + name).startswith(start) for name in self._recipients
        )

    def _begin_message(self) -> None:
        if (recipient := self._recipient()) is not None:
            self._body = self.begin_call(recipient)
        else:
            self._field = (
                "reasoning_content" if self._part(CHANNEL).split()[:1] == ["analysis"] else "content"
            )

    def _end_message(self, *, finished: bool) -> None:
        if self._body is None and self._field is None:
            if self._is_cut_call():
                self._body, finished = self.begin_call(self._recipient() or ""), False
            elif CHANNEL not in self._header:
                after_role = self._part(START).removeprefix(_ROLE)
                is_cut_header = _ROLE.startswith(self._part(START)) or RECIPIENT.startswith(after_role)
                self._output.write("content", self._part("") + ("" if is_cut_header else after_role))
        if self._body:
            self._body.close(finished=finished)
            if not finished:
                self._output.leave_call_open()
        self._output.end_passage()
        self._field, self._body, self._header = None, None, {"": []}
        self._section, self._may_be_plain = self._header[""], True
