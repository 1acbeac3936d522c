"""The options of a search, and their checks."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from grammarc_runtime.base.arguments import checked_switch, whole_number
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.suggestions import did_you_mean

Search: TypeAlias = Literal["beam", "sample", "best-first", "particles"]

DEFAULT_MAX_TOKENS = 256
DEFAULT_MAX_NODES = 1000
DEFAULT_PARTICLES = 16
_MAX_LENGTH_PENALTY = 10
_MAX_WIDTH = 1_000_000
# Far past any use, and small enough that no logit overflows.
_MAX_STEERING = 1e6
_OPTIONS_BY_SEARCH: dict[Search, tuple[str, ...]] = {
    "beam": ("beams",),
    "sample": ("temperature", "top_k", "top_p", "min_p", "seed"),
    "best-first": ("max_nodes",),
    "particles": ("particles", "seed"),
}


class SearchOptions(TypedDict, total=False):
    """What `generate` takes; see docs/generating.md. An option left out, or None, has its default."""

    search: Search | None
    max_tokens: int | None
    max_reasoning_tokens: int | None
    n: int | None
    finish: bool | None
    count_end: bool | None
    length_penalty: float | None
    fast_forward: bool | None
    reuse_prefix: bool | None
    beams: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    max_nodes: int | None
    particles: int | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`SearchOptions` once checked. Greedy search is sampling at temperature 0."""

    search: Search
    max_tokens: int | None
    n: int
    finish: bool
    count_end: bool
    length_penalty: float
    fast_forward: bool | None
    reuse_prefix: bool
    beams: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int | None
    max_nodes: int
    # The repr goes into the digest of result files. It shows a field with a default only if that is changed,
    # so that files from before the field was added still resume.
    particles: int = 0
    repetition_penalty: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    logit_bias: tuple[tuple[int, float], ...] = ()
    max_reasoning_tokens: int | None = None
    value_of: Callable[[str], Any] | None = None
    """What makes `Result.value` of a sentence, if not the parsed JSON. It rejects one by a ValueError."""

    def __repr__(self) -> str:
        shown = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        return f"Settings({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def checked_settings(options: Mapping[str, Any]) -> Settings:
    for name in options:
        if name not in SearchOptions.__annotations__:
            raise ArgumentError(f"unknown option {name}{did_you_mean(name, SearchOptions.__annotations__)}")
    given = {name: value for name, value in options.items() if value is not None}

    def whole(name: str, default: Any, minimum: int) -> Any:
        return whole_number(name, given[name], minimum) if name in given else default

    def switch(name: str, default: Any) -> Any:
        return checked_switch(name, given[name]) if name in given else default

    def real(name: str, default: float, low: float, high: float) -> float:
        return _real_number(name, given.get(name, default), low, high)

    search = _search_for(given)
    kept = "particles" if search == "particles" else "beams"
    least = DEFAULT_PARTICLES if search == "particles" else 1
    width = whole(kept, max(whole("n", 1, 1), least), 1)
    n = whole("n", width, 1)
    if n > width:
        raise ArgumentError(f"n={n} results need at least as many {kept}, not {width}")
    if width > _MAX_WIDTH:
        raise ArgumentError(f"{kept} and n must be at most {_MAX_WIDTH:,}, not {width:,}")
    greedy = search == "beam" and width == 1
    return Settings(
        search="sample" if greedy else search,
        max_tokens=whole("max_tokens", None, 0),
        max_reasoning_tokens=whole("max_reasoning_tokens", None, 0),
        n=n,
        finish=switch("finish", True),
        count_end=switch("count_end", True),
        length_penalty=real("length_penalty", 0, -_MAX_LENGTH_PENALTY, _MAX_LENGTH_PENALTY),
        fast_forward=switch("fast_forward", None),
        reuse_prefix=switch("reuse_prefix", False),
        beams=width if kept == "beams" else 1,
        temperature=0 if greedy else real("temperature", 1, 0, math.inf),
        top_k=whole("top_k", 0, 0),
        top_p=real("top_p", 1, 0, 1),
        min_p=real("min_p", 0, 0, 1),
        seed=whole("seed", None, 0),
        max_nodes=whole("max_nodes", DEFAULT_MAX_NODES, 1),
        particles=width if kept == "particles" else 0,
        repetition_penalty=real("repetition_penalty", 1, 1 / _MAX_STEERING, _MAX_STEERING),
        presence_penalty=real("presence_penalty", 0, -_MAX_STEERING, _MAX_STEERING),
        frequency_penalty=real("frequency_penalty", 0, -_MAX_STEERING, _MAX_STEERING),
        logit_bias=_checked_bias(given.get("logit_bias", {})),
    )


def _search_for(given: Mapping[str, Any]) -> Search:
    """The search that was named, or else the one that the other options belong to."""
    owners = {
        name: [search for search, names in _OPTIONS_BY_SEARCH.items() if name in names]
        for names in _OPTIONS_BY_SEARCH.values()
        for name in names
        if name in given
    }
    # An option that two searches share chooses only if no other does.
    chosen_by = "search" if "search" in given else min(owners, key=lambda name: len(owners[name]), default="")
    search: Search = given["search"] if "search" in given else owners.get(chosen_by, ["beam"])[0]
    if search not in get_args(Search):
        raise ArgumentError(f"unknown search {search!r}; use one of {', '.join(get_args(Search))}")
    for name, searches in owners.items():
        if search not in searches:
            raise ArgumentError(
                f"{name} is an option of the search {' or '.join(map(repr, searches))}, "
                f"but {chosen_by} chose {search!r}; leave one of them out"
            )
    return search


def _checked_bias(bias: object) -> tuple[tuple[int, float], ...]:
    if not isinstance(bias, Mapping):
        raise ArgumentError(
            f"logit_bias must be a dict from token id to number, such as {{13: -5}}, not {bias!r:.60}"
        )
    checked = {}
    for key, value in bias.items():
        # JSON, and so OpenAI's API, spells the ids as strings.
        is_digits = isinstance(key, str) and key.isdecimal() and len(key) < 20
        token = whole_number("each key of logit_bias", int(key) if is_digits else key)
        is_ban = isinstance(value, numbers.Real) and value == -math.inf
        name = f"logit_bias[{token}]"
        checked[token] = -math.inf if is_ban else _real_number(name, value, -_MAX_STEERING, _MAX_STEERING)
    return tuple(sorted(checked.items()))


def _real_number(name: str, value: Any, low: float, high: float) -> float:
    if not isinstance(value, numbers.Real) or not abs(value) < 1e300:  # type: ignore[operator]
        raise ArgumentError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        span = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ArgumentError(f"{name} must be {span}, not {value}")
    return float(value)
