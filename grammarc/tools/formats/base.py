"""What a format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from grammarc.grammar.expressions import Expression
from grammarc.tools.messages import MessageStream, Output
from grammarc.tools.parts import Expected, Parts
from grammarc_runtime.templates.messages import Call
from grammarc_runtime.templates.template import USUAL_IDS
from grammarc_runtime.templates.thinking import Thinking


class Format(ABC):
    name: str
    markers: tuple[str, ...]
    endings: tuple[str, ...]
    """The markers that end a turn."""
    thinking: Thinking | None
    signs: tuple[str, ...]
    """A template that writes no calls is taken to use this format if it holds all of these."""
    id_form: str = USUAL_IDS
    content: tuple[str, str]
    """What comes before an answer, and after it."""

    def __repr__(self) -> str:
        return self.name

    @property
    def kept_out_of_values(self) -> tuple[str, ...]:
        # The quote that ends a JSON string would complete a marker that ends in one.
        return tuple(marker.removesuffix('"') for marker in self.markers)

    @abstractmethod
    def reply(self, parts: Parts) -> Expression:
        """The model's whole output."""

    @abstractmethod
    def stream(self, output: Output, expected: Expected) -> MessageStream: ...

    @abstractmethod
    def write_calls(self, calls: Sequence[Call]) -> str:
        """As the model writes them, for chat templates that cannot."""
