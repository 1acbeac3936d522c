"""The texts between which a model reasons."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from grammarc_runtime.templates.markup import TAG, common_start, first_tag
from grammarc_runtime.templates.template import ANSWER, ANSWERED, CALLED, THOUGHT, Template


class Thinking(NamedTuple):
    opening: str
    closing: str

    @property
    def stop(self) -> str:
        """What shows that the reasoning is over."""
        return first_tag(self.closing)

    def is_open_after(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.opening.strip())


THINK_TAGS = Thinking("<think>\n", "\n</think>\n\n")
GEMMA_THINKING = Thinking("<|channel>thought\n", "\n<channel|>")
MISTRAL_THINKING = Thinking("[THINK]", "[/THINK]")
HARMONY_THINKING = Thinking(
    "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
)
KNOWN_THINKING = (HARMONY_THINKING, GEMMA_THINKING, MISTRAL_THINKING, THINK_TAGS)


def switches(wanted: bool) -> dict[str, Any]:
    """The variables by which templates turn reasoning on or off."""
    return {"enable_thinking": wanted, "thinking": wanted}


@lru_cache(maxsize=32)
def thinking_of(template: Template) -> Thinking | None:
    """As it writes a message's reasoning, or else a known pair that it mentions.

    The closing is all that comes before an answer.
    """
    mentioned = (
        each
        for each in KNOWN_THINKING
        if first_tag(each.opening) in template.source or (each == THINK_TAGS and each.stop in template.source)
    )
    return _written_by(template) or next(mentioned, None)


def _written_by(template: Template) -> Thinking | None:
    answered, called = (
        template.probe(message | {"reasoning_content": THOUGHT}, **switches(True))
        for message in (ANSWERED, CALLED)
    )
    before, _, after = (answered if THOUGHT in answered else called).partition(THOUGHT)
    if not (tag := TAG.search(after)):
        return None
    # Some write only the reasoning that leads to a call.
    closing = after.partition(ANSWER)[0] if THOUGHT in answered else after[: tag.end()]
    prompt = template.probe(**switches(True))
    shared = common_start(before, prompt)
    # The prompt may stop short of the opening, be the only one to have it, or end with it.
    endings = (shared[tag.start() :] for tag in reversed(list(TAG.finditer(shared))))
    openings = (before.removeprefix(shared), prompt.removeprefix(shared), *endings)
    opening = next((each for each in openings if each.strip() not in closing), None)
    return Thinking(opening, closing) if opening else None
