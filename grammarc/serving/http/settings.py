"""A request's options for the search."""

from __future__ import annotations

from typing import Any

from grammarc.serving.bounds import Bounds
from grammarc.serving.http.errors import Refusal, check_bound
from grammarc.serving.http.requests import AnyRequest
from grammarc_runtime.search.options import Settings, checked_settings

_SAME_NAMES = {"n", "beams", "particles", "logit_bias", "length_penalty", "max_reasoning_tokens"}
_SAME_NAMES |= {"repetition_penalty", "presence_penalty", "frequency_penalty"}
# Many clients always send these, so the values that ask for nothing go with any search.
_NEUTRAL = {"temperature": (1,), "top_p": (1,), "top_k": (0,), "min_p": (0,)}


def settings_of(request: AnyRequest, bounds: Bounds, default_tokens: int) -> Settings:
    if len(budgets := {request.max_tokens, request.max_completion_tokens} - {None}) > 1:
        raise Refusal("max_tokens and max_completion_tokens differ; give only one", "max_completion_tokens")
    options: dict[str, Any] = {name: getattr(request, name) for name in _SAME_NAMES}
    options |= {"max_tokens": next(iter(budgets), default_tokens), "reuse_prefix": True}
    if getattr(request, "reasoning_effort", None):
        if request.max_reasoning_tokens:
            raise Refusal('reasoning_effort is "none", but max_reasoning_tokens is not 0', "reasoning_effort")
        options["max_reasoning_tokens"] = 0
    for name in ("n", "beams", "particles"):
        check_bound(bounds, f"max_{name}", options[name], name)
    for name in ("max_tokens", "max_reasoning_tokens"):
        check_bound(bounds, "max_tokens", options[name], name)
    sampling = {name: value for name in _NEUTRAL if (value := getattr(request, name)) is not None}
    seed = None if request.seed is None else request.seed % 2**64
    if request.beams is None and request.particles is None:
        return checked_settings({**options, **sampling, "search": "sample", "seed": seed})
    neutral = _NEUTRAL | ({"temperature": (0, 1)} if request.particles is None else {})
    asked = {name: value for name, value in sampling.items() if value not in neutral[name]}
    return checked_settings({**options, **asked, "seed": seed if request.beams is None else None})
