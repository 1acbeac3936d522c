"""What a format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from grammarc.grammar.expressions import Expression
from grammarc.tools.messages import Output, Reader
from grammarc.tools.parts import Parts


class Format(ABC):
    """The reply to one request. It keeps what its readers need, and nothing of `parts`."""

    name: ClassVar[str]
    # Each marker has one `<`, at its start, and none begins another. Readers are given them whole.
    markers: ClassVar[tuple[str, ...]]
    # A prompt that ends with this has begun the model's reasoning.
    reasoning_opening: ClassVar[str]

    reply: Expression

    @abstractmethod
    def __init__(self, parts: Parts) -> None:
        """Set `reply` to the model's whole output."""

    @classmethod
    def kept_out_of_values(cls) -> tuple[str, ...]:
        return cls.markers

    @staticmethod
    @abstractmethod
    def is_used_by(chat_template: str) -> bool: ...

    @staticmethod
    @abstractmethod
    def write_call(name: str, arguments: Mapping[str, Any]) -> str:
        """A call as the model writes it, for chat templates that know nothing of tools."""

    @abstractmethod
    def reader(self, output: Output) -> Reader: ...
