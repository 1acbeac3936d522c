"""The named resource limits."""

from dataclasses import dataclass, fields

from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, LimitError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on the time and memory that one grammar may take; docs/limits.md gives their costs."""

    max_states: int = 3_000_000
    """States made while the rules are turned into an automaton."""
    max_regex_states: int = 50_000
    """States of the deterministic automaton of one regex, terminal or schema string."""
    max_schema_cases: int = 2_000
    """Alternatives that one JSON Schema's `allOf`, `oneOf`, `not` and `if` may multiply out to."""
    max_nesting: int = 1_000
    """Depth of the brackets in a regex, a Lark grammar or JSON, and of schemas applied to one value."""
    max_terminal_length: int = 200_000
    """Characters of one Lark terminal, with the terminals that it uses written out."""
    max_template_instances: int = 10_000
    """Distinct uses of Lark templates."""
    max_indent_depth: int = 16
    """Blocks within one another, in a text of a Lark grammar with `indent`. Deeper texts do not match."""
    max_sentence_length: int = 2_000_000
    """Characters of the shortest sentence, when sentences are made up for tests."""
    max_budget_work: int = 100_000_000
    """Steps of the search for a sentence that fits a tight `max_tokens`. Past it comes a `BudgetError`."""
    max_table_bytes: int = 64 << 20
    """Memory for precomputing masks. Past it, nothing is refused: the rest is computed on demand."""
    max_cache_bytes: int = 64 << 20
    """Memory for parser states at inference time. Past it, they are dropped and rebuilt as needed."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, whole_number(field.name, getattr(self, field.name)))


_DEFAULTS = Limits()


def checked_limits(limits: Limits | None) -> Limits:
    if limits is not None and not isinstance(limits, Limits):
        raise ArgumentError(f"limits must be a grammarc.Limits, not {type(limits).__name__}")
    return limits or _DEFAULTS


def limit_error(limits: Limits, name: str, what: str) -> LimitError:
    return LimitError(past_limit(limits, name, what))


def past_limit(limits: Limits, name: str, what: str) -> str:
    """The message for `what` (a phrase such as "the regex /a+/") having outgrown the limit `name`."""
    return (
        f"{what} needs more than {name} = {getattr(limits, name):,}; "
        f"simplify it, or raise the limit with Limits({name}=N) or --limit {name}=N"
    )
