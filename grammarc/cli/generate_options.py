"""The flags of `grammarc generate` that choose the model and the search."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, get_args

import click

from grammarc_runtime.llama.model import Model
from grammarc_runtime.search.options import DEFAULT_MAX_NODES, DEFAULT_MAX_TOKENS, Search, SearchOptions

Command: TypeAlias = Callable[..., None]


def _number(flag: str, kind: type, help_text: str) -> Callable[[Command], Command]:
    """Ranges are checked by the function that takes the value, so Python and the command agree."""
    return click.option(flag, type=kind, metavar="N" if kind is int else "X", help=help_text)


def _biases(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[int, float] | None:
    try:
        return {int(token): float(bias) for token, bias in (each.split("=") for each in given)} or None
    except ValueError:
        raise click.BadParameter("write a token's id and a number, as in 13=-5") from None


_MODEL_FLAGS = (
    click.option(
        "--model",
        required=True,
        metavar="SOURCE",
        help="A GGUF file, a hub GGUF (owner/repo:Q4_0), or a Llama-architecture folder or hub id.",
    ),
    _number("--n-gpu-layers", int, "Layers to run on the GPU; -1 for all. [default: 0]"),
    _number("--n-ctx", int, "Most tokens in a prompt and its answer. [default: as the model was trained]"),
    _number("--n-threads", int, "CPU threads."),
)

_SEARCH_FLAGS = (
    _number("--max-tokens", int, f"Most tokens in a result. [default: {DEFAULT_MAX_TOKENS}]"),
    _number("--max-reasoning-tokens", int, "Let a thinking model reason for this long before it answers."),
    click.option(
        "--finish/--no-finish", default=None, help="With --no-finish, a text may be cut off at --max-tokens."
    ),
    click.option("--search", type=click.Choice(get_args(Search)), help="[default: as the flags below imply]"),
    click.option(
        "-n", "--n", type=int, metavar="N", help="Results to print. [default: --beams, --particles, or 1]"
    ),
    _number("--beams", int, "Beam search of this width; 1 is greedy. [default: 1]"),
    _number("--temperature", float, "Sampling: the temperature. [default: 1]"),
    _number("--top-k", int, "Sampling: keep the N likeliest tokens."),
    _number("--top-p", float, "Sampling: keep the likeliest tokens that together have this probability."),
    _number("--min-p", float, "Sampling: keep tokens at least this many times as likely as the best."),
    _number("--seed", int, "Sampling and particles: makes them repeatable."),
    _number("--particles", int, "Sample from the model's own distribution over sentences, with this many."),
    _number("--max-nodes", int, f"Best-first: most prefixes to extend. [default: {DEFAULT_MAX_NODES}]"),
    _number("--repetition-penalty", float, "Divide the logits of tokens in the text so far by this."),
    _number("--presence-penalty", float, "Take this off the logits of tokens in the text so far."),
    _number("--frequency-penalty", float, "Take this off a token's logit for each time that it was used."),
    click.option(
        "--logit-bias",
        metavar="ID=X",
        multiple=True,
        callback=_biases,
        help="Add X to a token's logit; -inf bans it. Repeatable.",
    ),
    _number("--length-penalty", float, "Divide scores by the length to this power. [default: 0]"),
    click.option(
        "--count-end/--no-count-end",
        default=None,
        help="Whether a score includes the probability of stopping there. [default: it does]",
    ),
    click.option(
        "--fast-forward/--no-fast-forward",
        default=None,
        help="Impose the tokenizer's tokens on forced text. [default: use them where no result changes]",
    ),
)


def model_options(command: Command) -> Command:
    """`command` gets them as `load_model`, a function of no arguments."""

    @functools.wraps(command)
    def with_model(
        *, model: str, n_gpu_layers: int | None, n_ctx: int | None, n_threads: int | None, **others: Any
    ) -> None:
        load = functools.partial(
            Model.load, model, n_gpu_layers=n_gpu_layers or 0, n_ctx=n_ctx, n_threads=n_threads
        )
        command(load_model=load, **others)

    return _with_flags(with_model, _MODEL_FLAGS)


def search_options(command: Command) -> Command:
    """`command` gets them as `search`, a dict of `SearchOptions`."""

    @functools.wraps(command)
    def with_search(**others: Any) -> None:
        search = {name: others.pop(name, None) for name in SearchOptions.__annotations__}
        command(search=search, **others)

    return _with_flags(with_search, _SEARCH_FLAGS)


def _with_flags(command: Command, flags: tuple[Callable[[Command], Command], ...]) -> Command:
    for flag in reversed(flags):
        command = flag(command)
    return command
