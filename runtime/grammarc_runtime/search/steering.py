"""Penalties, biases and bans: what a search changes in the model's logits before it chooses."""

from __future__ import annotations

import math

import numpy as np

from grammarc_runtime.base.arguments import token_id
from grammarc_runtime.search.backend import Backend, Logits, Tokens
from grammarc_runtime.search.options import Settings


class Steering:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._settings = settings
        bias = {token_id(token, len(backend.vocabulary)): value for token, value in settings.logit_bias}
        # A ban is applied to masks, not to logits, because a search with room takes even a token at -inf.
        self.banned = {*backend.suppressed_tokens, *(token for token in bias if bias[token] == -math.inf)}
        self._biased = np.array([token for token in bias if token not in self.banned], np.intp)
        self._biases = np.array([bias[token] for token in self._biased.tolist()], np.float32)
        self._penalizes = bool(
            settings.repetition_penalty != 1 or settings.presence_penalty or settings.frequency_penalty
        )

    def steered(self, logits: Logits, generated: Tokens) -> Logits:
        """The logits after the text `generated`, or the same array if nothing changes them."""
        if not self._biased.size and not (self._penalizes and generated):
            return logits
        settings, logits = self._settings, logits.copy()
        logits[self._biased] += self._biases
        seen, counts = np.unique(np.array(generated, np.intp), return_counts=True)
        # Dividing a negative logit would make its token likelier.
        logits[seen] *= np.where(
            logits[seen] > 0, 1 / settings.repetition_penalty, settings.repetition_penalty
        )
        logits[seen] -= settings.presence_penalty + counts * settings.frequency_penalty
        return logits
