"""The JSON of a response and of its chunks, for each of the two kinds of completion."""

from __future__ import annotations

import secrets
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from grammarc.serving.http.choices import Piece, Usage
from grammarc.serving.http.scores import TokenScore
from grammarc.tools.messages import Delta, add_up

Json = dict[str, Any]


class Shapes(ABC):
    """For one response."""

    id_prefix: ClassVar[str]
    kinds: ClassVar[tuple[str, str]]
    """The `object` of a whole response, and of a chunk."""

    def __init__(self, model: str, has_scores: bool) -> None:
        self._head = {
            "id": self.id_prefix + secrets.token_hex(12),
            "created": int(time.time()),
            "model": model,
        }
        self._has_scores = has_scores

    def whole(self, pieces: list[Piece], usage: Json) -> Json:
        choices = []
        for index, group in groupby(sorted(pieces, key=lambda each: each.choice), lambda each: each.choice):
            own = list(group)
            deltas = [delta for piece in own for delta in piece.deltas]
            joined = Piece(
                index, deltas, [score for piece in own for score in piece.scores], own[-1].finish_reason
            )
            choices.append(self._choice(joined, self._whole_text(deltas)))
        return {**self._head, "object": self.kinds[0], "choices": choices, "usage": usage}

    def chunks(self, piece: Piece) -> Iterator[Json]:
        """One for each delta, and one for the end. The first carries the scores."""
        scores = piece.scores
        for delta in self._sent(piece):
            yield self.chunk([self._choice(Piece(piece.choice, [], scores), self._added_text(delta))])
            scores = []
        if piece.finish_reason:
            yield self.chunk([self._choice(piece._replace(scores=scores), self._added_text({}))])

    def chunk(self, choices: list[Json], **others: Any) -> Json:
        return {**self._head, "object": self.kinds[1], "choices": choices, **others}

    def _choice(self, piece: Piece, text: Json) -> Json:
        logprobs = self._logprobs(piece) if self._has_scores else None
        return {"index": piece.choice, **text, "logprobs": logprobs, "finish_reason": piece.finish_reason}

    def _sent(self, piece: Piece) -> list[Delta]:
        return piece.deltas

    @abstractmethod
    def _whole_text(self, deltas: list[Delta]) -> Json: ...

    @abstractmethod
    def _added_text(self, delta: Delta) -> Json: ...

    @abstractmethod
    def _logprobs(self, piece: Piece) -> Json: ...


class ChatShapes(Shapes):
    id_prefix, kinds = "chatcmpl-", ("chat.completion", "chat.completion.chunk")

    def __init__(self, model: str, has_scores: bool) -> None:
        super().__init__(model, has_scores)
        self._begun: set[int] = set()

    def _sent(self, piece: Piece) -> list[Delta]:
        if piece.choice in self._begun:
            return piece.deltas
        self._begun.add(piece.choice)
        first, *rest = piece.deltas or [{"content": ""}]
        return [{"role": "assistant", **first}, *rest]

    def _whole_text(self, deltas: list[Delta]) -> Json:
        message = {name: value for name, value in add_up(deltas).items() if value}
        return {"message": {"content": None if "tool_calls" in message else "", "refusal": None} | message}

    def _added_text(self, delta: Delta) -> Json:
        return {"delta": delta}

    def _logprobs(self, piece: Piece) -> Json:
        def entry(score: TokenScore) -> Json:
            return {"token": score.text, "logprob": score.logprob, "bytes": list(score.piece)}

        content = [entry(score) | {"top_logprobs": list(map(entry, score.rivals))} for score in piece.scores]
        return {"content": content, "refusal": None}


class CompletionShapes(Shapes):
    id_prefix, kinds = "cmpl-", ("text_completion", "text_completion")

    def __init__(self, model: str, has_scores: bool) -> None:
        super().__init__(model, has_scores)
        self._offsets: Counter[int] = Counter()

    def _whole_text(self, deltas: list[Delta]) -> Json:
        return self._added_text({name: value for name, value in add_up(deltas).items() if value})

    def _added_text(self, delta: Delta) -> Json:
        reasoning = {name: delta[name] for name in delta.keys() & {"reasoning_content"}}
        return {"text": delta.get("content", ""), **reasoning}

    def _logprobs(self, piece: Piece) -> Json:
        offsets = []
        for score in piece.scores:
            offsets.append(self._offsets[piece.choice])
            # A character is counted at its first byte.
            self._offsets[piece.choice] += sum(byte & 0xC0 != 0x80 for byte in score.piece)
        return {
            "tokens": [score.text for score in piece.scores],
            "token_logprobs": [score.logprob for score in piece.scores],
            "top_logprobs": [
                {each.text: each.logprob for each in score.rivals[::-1]} for score in piece.scores
            ],
            "text_offset": offsets,
        }


def usage_of(prompt_tokens: int, usage: Usage) -> Json:
    completion = usage.answer_tokens + usage.reasoning_tokens
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion,
        "total_tokens": prompt_tokens + completion,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
