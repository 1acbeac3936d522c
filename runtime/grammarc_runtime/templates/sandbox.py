"""Jinja's sandbox, with the settings and helpers of the transformers library, which templates expect."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedEnvironment

# Templates mark the assistant's turns with this tag, for training only.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class TemplateFailure(Exception):
    """A template is a program, and can raise anything. This stands for all of it."""


class _GivenList(list[Any]):
    pass


class _GivenDict(dict[Any, Any]):
    pass


class _Environment(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """A template may change the lists and dicts that it has made, but not those that it is given."""
        rules = SandboxedEnvironment if type(obj) in (list, dict) else ImmutableSandboxedEnvironment
        return rules.is_safe_attribute(self, obj, attr, value)


def compiled_template(source: str) -> Callable[[Mapping[str, Any]], str]:
    """A function from the variables to the text. Whatever is wrong with the source is raised by that."""
    environment = _Environment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda layout: datetime.now().strftime(layout)
    plain = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)
    template = None

    def render(variables: Mapping[str, Any]) -> str:
        nonlocal template
        try:
            template = template or environment.from_string(plain)
            return template.render(_given(variables))
        except Exception as error:
            raise TemplateFailure(str(error) or type(error).__name__) from None

    return render


def _given(value: Any) -> Any:
    if isinstance(value, Mapping):
        return _GivenDict({key: _given(item) for key, item in value.items()})
    return _GivenList(map(_given, value)) if isinstance(value, list | tuple) else value


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML, which no model was trained on."""
    # Filters such as `map` give iterators.
    value = list(value) if isinstance(value, Iterator) else value
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
