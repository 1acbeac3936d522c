"""The log-probability of each token of a text, and of the likeliest that the grammar allowed in its place."""

from __future__ import annotations

from typing import NamedTuple

from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.tree import Observer, Position
from grammarc_runtime.tokens.vocabulary import Vocabulary

# What OpenAI gives for a probability of zero, as JSON has no infinity.
_IMPOSSIBLE = -9999.0


class TokenScore(NamedTuple):
    piece: bytes
    logprob: float
    rivals: tuple[TokenScore, ...] = ()

    @property
    def text(self) -> str:
        return self.piece.decode(errors="replace")


class Scores:
    """Watches a search. If `rival_count` is None, no scores are wanted."""

    def __init__(self, rival_count: int | None, vocabulary: Vocabulary) -> None:
        self._rival_count, self._vocabulary = rival_count, vocabulary
        # By the hash of a text's tokens: its log-probability, and the rivals for its next token.
        self._seen: dict[int, tuple[float, tuple[TokenScore, ...]]] = {}

    @property
    def observer(self) -> Observer | None:
        return None if self._rival_count is None else self._observe

    def of(self, tokens: Tokens, logprob: float, start: int, *, dropped_bytes: int = 0) -> list[TokenScore]:
        """For the tokens from `start` on, less those that lie wholly within the text's last bytes."""
        if self._rival_count is None:
            return []
        scores = []
        for place in range(len(tokens) - 1, start - 1, -1):
            before, rivals = self._seen[hash(tokens[:place])]
            score, logprob = self._score(tokens[place], logprob - before, rivals), before
            if (dropped_bytes := dropped_bytes - len(score.piece)) < 0:
                scores.append(score)
        return scores[::-1]

    def _observe(self, _: int, position: Position) -> None:
        best = position.best(position.grammar_mask, self._rival_count or 0) if self._rival_count else ()
        rivals = sorted(
            (self._score(each.token, each.logprob) for each in best), key=lambda each: -each.logprob
        )
        self._seen[hash(position.hypothesis.tokens)] = position.hypothesis.logprob, tuple(rivals)

    def _score(self, token: int, logprob: float, rivals: tuple[TokenScore, ...] = ()) -> TokenScore:
        piece = self._vocabulary.pieces[token] or self._vocabulary.spellings.get(token, b"")
        return TokenScore(piece, min(logprob, 0.0) if logprob > _IMPOSSIBLE else _IMPOSSIBLE, rivals)
