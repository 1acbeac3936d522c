"""Ways to say the same in a conversation, for a template that cannot take it as it is. None loses a text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from grammarc_runtime.templates.messages import Call, Message, calls_of, to_json, without

CallWriter: TypeAlias = Callable[[Sequence[Call]], str]
"""Writes calls as the model would."""


class Adaptation(NamedTuple):
    """`cost` is how far it strays from what a model was trained on."""

    change: Callable[[list[Message], CallWriter], Iterator[Message]]
    cost: int


def calls_as_json(calls: Sequence[Call]) -> str:
    return "\n".join(to_json(call["function"]) for call in calls)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _system_messages_joined(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    count = _leading_system_messages(messages)
    if count:
        yield messages[0] | {"content": paragraphs(*(message["content"] for message in messages[:count]))}
    yield from messages[count:]


def _later_system_as_user(messages: list[Message], write_calls: CallWriter) -> Iterator[Message]:
    count = _leading_system_messages(messages)
    yield from messages[:count]
    yield from _system_as_user(messages[count:], write_calls)


def _system_as_user(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    return (message | {"role": "user"} if _is_system(message) else message for message in messages)


def _preambles_as_reasoning(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    """A *preamble* is content beside calls. The template of gpt-oss takes that or reasoning, but not both."""
    for message in messages:
        if calls_of(message) and (reasoning := message.get("reasoning_content")):
            message = message | {
                "content": "",
                "reasoning_content": paragraphs(reasoning, message["content"]),
            }
        yield message


def _preambles_apart(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    for message in messages:
        if calls_of(message) and message["content"]:
            yield without(message, "tool_calls", "reasoning_content")
            message = message | {"content": ""}
        yield message


def _preambles_in_answer(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    """Mistral's older templates allow only one text between two of the user's."""
    answers = (at for at, each in enumerate(messages) if each["role"] == "assistant" and not calls_of(each))
    last_answer, preambles = max(answers, default=0), []
    for place, message in enumerate(messages):
        if calls_of(message) and place < last_answer:
            preambles.append(message["content"])
            message = message | {"content": ""}
        elif message["role"] == "assistant":
            message, preambles = message | {"content": paragraphs(*preambles, message["content"])}, []
        yield message


def _one_call_at_a_time(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    """Each call is put just before its result."""
    waiting: list[Message] = []
    for message in messages:
        if message["role"] != "tool":
            yield from waiting
            waiting = []
        ids = [each["tool_calls"][0]["id"] for each in waiting]
        if message.get("tool_call_id") in ids:
            count = ids.index(message["tool_call_id"]) + 1
            yield from waiting[:count]
            del waiting[:count]
        if calls := calls_of(message):
            waiting = [{"role": "assistant", "content": "", "tool_calls": [call]} for call in calls]
            waiting[0] = message | {"tool_calls": calls[:1]}
        else:
            yield message
    yield from waiting


def _calls_as_text(messages: list[Message], write_calls: CallWriter) -> Iterator[Message]:
    for message in messages:
        if calls := calls_of(message):
            message = without(message, "tool_calls")
            message["content"] = paragraphs(message["content"], write_calls(calls))
        yield message


def _results_as_user(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    for message in messages:
        if message["role"] == "tool":
            heading = f"The result of {message.get('name', 'the tool')}:"
            message = {"role": "user", "content": f"{heading}\n{message['content']}"}
        yield message


def _alternating(messages: list[Message], _: CallWriter) -> Iterator[Message]:
    """Neighbours with the same role are joined."""
    last = messages[0]
    for message in messages[1:]:
        if message["role"] == last["role"] != "tool" and not calls_of(last) and not calls_of(message):
            last = last | message | {"content": paragraphs(last["content"], message["content"])}
        else:
            yield last
            last = message
    yield last


def _is_system(message: Message) -> bool:
    return message["role"] in ("system", "developer")


def _leading_system_messages(messages: list[Message]) -> int:
    return next((place for place, message in enumerate(messages) if not _is_system(message)), len(messages))


# In the order in which they are made.
ADAPTATIONS = (
    Adaptation(_system_messages_joined, 1),
    Adaptation(_later_system_as_user, 2),
    Adaptation(_system_as_user, 8),
    Adaptation(_preambles_as_reasoning, 3),
    Adaptation(_preambles_apart, 4),
    Adaptation(_preambles_in_answer, 6),
    Adaptation(_one_call_at_a_time, 2),
    Adaptation(_calls_as_text, 32),
    Adaptation(_results_as_user, 16),
    Adaptation(_alternating, 1),
)
