"""Turning an "or" of objects into clauses of one object, so that many such conditions do not multiply.

`if a then b` has the branches "a and b" and "not a". Each branch is an "and" of clauses. Their "or" is met
when, for every way of picking one clause from each branch, some picked clause is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from grammarc.syntax.json_schema.formulas import FALSE, TRUE, Formula, any_of
from grammarc.syntax.json_schema.shapes import ANY_COUNT, Clause, Listing, ObjectShape

_MOST_CLAUSES = 256


def as_one_object(branches: Sequence[ObjectShape]) -> ObjectShape | None:
    """The union of the branches; None if one says more than clauses can, or if they would be too many."""
    if any(branch.rules or branch.gaps or branch.size != ANY_COUNT for branch in branches):
        return None
    each = [list(_clauses_of(branch)) for branch in branches]
    if prod(map(len, each)) > _MOST_CLAUSES:
        return None
    clauses = (_either(picked) for picked in product(*each))
    # The keys of every branch keep their places in the order.
    listings = (listing for branch in branches for listing in branch.listings if listing.sets_order)
    return ObjectShape(
        tuple(Listing(dict.fromkeys(listing.values, TRUE)) for listing in dict.fromkeys(listings)),
        clauses=tuple(clause for clause in clauses if not _always_met(clause)),
    )


def _clauses_of(branch: ObjectShape) -> Iterator[Clause]:
    yield from (Clause((), {name: TRUE}, ()) for name in branch.required)
    for listing in branch.listings:
        for name, value in listing.values.items():
            if value is not TRUE:
                yield Clause((name,), {} if value is FALSE else {name: value}, ())
    yield from branch.clauses


def _either(clauses: Sequence[Clause]) -> Clause:
    named: dict[str, Formula] = {}
    for clause in clauses:
        for name, value in clause.named.items():
            earlier = named.get(name, FALSE)
            named[name] = TRUE if earlier is TRUE or value is TRUE else any_of(earlier, value)
    absent = dict.fromkeys(name for clause in clauses for name in clause.absent)
    return Clause(tuple(absent), named, tuple(members for clause in clauses for members in clause.keyed))


def _always_met(clause: Clause) -> bool:
    return any(clause.named.get(name) is TRUE for name in clause.absent)
