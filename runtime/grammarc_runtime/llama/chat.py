"""Renders chat messages with a model's template, so that only the template can write a control token.

Before rendering, the first character of each control token spelled in the caller's strings is replaced by
a run of digits, which survives any filter that a template applies. The rendered text is then cut at the
control tokens that remain, and the pieces between are restored and tokenized as plain text.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from grammarc_runtime.base.errors import ArgumentError, ModelError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.llama.tokenizer import Tokenizer, utf8
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.sources.chat_templates import chosen_template, templates_in_metadata

_EXAMPLE = '{"role": "user", "content": "Hello"}'
# Templates mark the assistant's turns with this tag of the transformers library, for training only.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class ChatRenderer:
    def __init__(self, metadata: Mapping[str, str], tokenizer: Tokenizer) -> None:
        self._sources = templates_in_metadata(metadata, "the model")
        self._tokenizer = tokenizer
        self._templates: dict[str, Any] = {}
        self._control = dict(tokenizer.vocabulary.special_tokens)
        longest_first = sorted(self._control, key=len, reverse=True)
        self._spelled = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._longest = max(map(len, longest_first), default=0)
        self._openings = {
            text[:length] for text in self._control if not text[0].isalnum() for length in range(1, len(text))
        }
        self._marker = str(10**23 + secrets.randbelow(10**23))
        self._escaped = re.compile(rf"{self._marker}(\d{{7}})")

    def template_source(self, *, with_tools: bool = False) -> str | None:
        return chosen_template(self._sources, with_tools=with_tools)

    def render_chat(
        self, messages: Sequence[Mapping[str, Any]], tools: Sequence[Any] | None = None, **variables: Any
    ) -> Tokens:
        """The prompt for the assistant's next turn. `variables` go to the template too."""
        given = {**variables, "messages": _checked_messages(messages), "tools": tools or None}
        try:
            given = self._escape(given)
        except RecursionError:
            raise ArgumentError(
                "the messages or tools are nested too deeply, or contain themselves"
            ) from None
        text = self._render(self.template_source(with_tools=bool(tools)), given)
        return self._tokenizer.with_start(self._tokenize(text))

    def _render(self, source: str | None, variables: dict[str, Any]) -> str:
        if source is None:
            raise ModelError(
                "the model has no chat template; give the prompt as raw text (a str, or --raw on the command)"
            )
        environment = _environment()
        spell = self._tokenizer.vocabulary.decode
        start, end = self._tokenizer.start_token, self._tokenizer.end_token
        defaults = {
            "add_generation_prompt": True,
            "bos_token": "" if start is None else spell([start]),
            "eos_token": "" if end is None else spell([end]),
        }
        try:
            if source not in self._templates:
                plain = _GENERATION_TAG.sub(lambda m: m[1] + ("endif" if m[2] else "if true") + m[3], source)
                self._templates[source] = environment.from_string(plain)
            return str(self._templates[source].render(defaults | variables))
        except Exception as error:  # A template is a program, and can raise anything.
            problem = self._restore(str(error)) or type(error).__name__
            raise ModelError(f"the model's chat template failed on these messages: {problem}") from None

    def _escape(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._escape_text(value)
        if isinstance(value, Mapping):
            return {self._escape(key): self._escape(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._escape(item) for item in value]
        if value is None or isinstance(value, int | float):
            return value
        raise ArgumentError(f"messages and tools may hold only JSON values, not {type(value).__name__}")

    def _escape_text(self, text: str) -> str:
        utf8(text, "a message")
        places = set()
        at = 0
        while found := self._spelled.search(text, at):
            places.add(found.start())
            at = found.start() + 1
        # A string that ends in half a spelling could be completed by whatever the template writes next.
        end = len(text.rstrip())
        places.update(at for at in range(max(0, end - self._longest), end) if text[at:end] in self._openings)
        if not places:
            return text
        return "".join(f"{self._marker}{ord(c):07d}" if at in places else c for at, c in enumerate(text))

    def _restore(self, text: str) -> str:
        return self._escaped.sub(lambda found: chr(int(found[1])), text)

    def _tokenize(self, text: str) -> Tokens:
        tokens: list[int] = []
        start, strip_start = 0, False
        for found in (*self._spelled.finditer(text), None):
            control = [self._control[found[0]]] if found else []
            strip_end, strip_next = self._tokenizer.strips_whitespace(*control) if found else (False, False)
            between = utf8(self._restore(text[start : found.start() if found else None]), "the chat prompt")
            between = between.lstrip() if strip_start else between
            tokens += [*self._tokenizer.plain(between.rstrip() if strip_end else between), *control]
            start, strip_start = found.end() if found else len(text), strip_next
        return tuple(tokens)


def _checked_messages(messages: Any) -> list[dict[str, Any]]:
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence) or not messages:
        raise ArgumentError(f"messages must be a non-empty list, such as [{_EXAMPLE}]")
    checked = []
    for number, message in enumerate(messages, 1):
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise ArgumentError(f"message {number} must be a dict with a role, such as {_EXAMPLE}")
        if "content" not in message and not message.get("tool_calls"):
            raise ArgumentError(f"message {number} has no content; write it as {_EXAMPLE}")
        checked.append({**message, "content": _text_of(message.get("content"), number)})
    return checked


def _text_of(content: Any, number: int) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list | tuple) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        return "".join(part["text"] for part in content)
    raise ArgumentError(f"the content of message {number} must be a string or a list of text parts")


def _environment() -> Any:
    """The settings and helpers that templates are written for, which are those of transformers."""
    environment = import_extra("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda layout: datetime.now().strftime(layout)
    return environment


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML, which no model was trained on."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
