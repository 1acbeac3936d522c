"""Renders chat messages with a model's template, so that only the template can write a control token.

Before rendering, the first character of each control token spelled in the caller's strings is replaced by
a run of digits, which survives any filter that a template applies. The rendered text is then cut at the
control tokens that remain, and the pieces between are restored and tokenized as plain text.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from grammarc_runtime.base.errors import ArgumentError, ModelError
from grammarc_runtime.llama.tokenizer import Tokenizer, utf8
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.sources.chat_templates import chosen_template, templates_in_metadata
from grammarc_runtime.templates.adaptations import CallWriter, calls_as_json
from grammarc_runtime.templates.fitting import fitted
from grammarc_runtime.templates.messages import checked_messages
from grammarc_runtime.templates.sandbox import TemplateFailure
from grammarc_runtime.templates.template import template_of


class ChatRenderer:
    def __init__(self, metadata: Mapping[str, str], tokenizer: Tokenizer) -> None:
        self._sources = templates_in_metadata(metadata, "the model")
        self._tokenizer = tokenizer
        self._control = tokenizer.markup_tokens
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
        self,
        messages: Sequence[Any],
        tools: Sequence[Any] = (),
        write_calls: CallWriter = calls_as_json,
        **variables: Any,
    ) -> Tokens:
        """The prompt for the assistant's next turn. `variables` go to the template too.

        `write_calls` serves if the template cannot write calls, or list tools, itself.
        """
        spell = self._tokenizer.vocabulary.decode
        start, end = self._tokenizer.start_token, self._tokenizer.end_token
        ends = {
            "bos_token": "" if start is None else spell([start]),
            "eos_token": "" if end is None else spell([end]),
        }
        try:
            history, tools, variables = self._escape([checked_messages(messages), tools, variables])
            if (source := self.template_source(with_tools=bool(tools))) is None:
                raise ModelError(
                    "the model has no chat template; "
                    "give the prompt as raw text (a str, or --raw on the command)"
                )
            template = template_of(source)
            history, tools = fitted(template, history, tools, write_calls)
            text = template.render(history, tools, **ends, **variables)
        except RecursionError:
            raise ArgumentError(
                "the messages or tools are nested too deeply, or contain themselves"
            ) from None
        except TemplateFailure as failure:
            problem = self._restore(str(failure))
            raise ModelError(f"the model's chat template failed on these messages: {problem}") from None
        return self._tokenizer.with_start(self._tokenize(text))

    def continuation(self, markup: str) -> Tokens:
        """Our own text, with its control tokens, to follow other tokens."""
        tokens: list[int] = []
        for place, part in enumerate(re.split(f"({self._spelled.pattern})", markup)):
            if place % 2:
                tokens.append(self._control[part])
            elif part:
                tokens += self._tokenizer.continuation(part.encode()) or self._tokenizer.plain(part.encode())
        return tuple(tokens)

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
