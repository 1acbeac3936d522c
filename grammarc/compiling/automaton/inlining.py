"""Choosing which rules stay calls, and merging the identical ones.

Inlining makes steps quicker: alternatives become deterministic, and fewer tokens cross a rule's end. But
each copy of a state needs its own masks, which is costly for a *wide* state, one that allows many tokens.
"""

from __future__ import annotations

from collections import Counter
from itertools import chain

import numpy as np

from grammarc.compiling.automaton.kernels.exchange import summarize
from grammarc.compiling.automaton.kernels.inline import ALWAYS, IN_LOOPS, NEVER, inline_callees
from grammarc.compiling.automaton.kernels.minimize import minimize
from grammarc.compiling.automaton.network import Count, Network, Selecting

# Sizes count edges.
_ALWAYS_INLINED = 16
_INLINED_ONCE = 96
_INLINED_IN_LOOP = 48
_WIDE_SYMBOLS = 24


def inline_and_merge(network: Network) -> None:
    address, order = network.address, network.callees_first()
    uses = Counter(chain.from_iterable(map(network.callees, order)))
    # For each rule: the first that is identical, where its calls are inlined, and its finished automaton.
    stand_ins = np.arange(len(network.rules), dtype=np.int32)
    places, nowhere, bodies = (np.full_like(stand_ins, NEVER) for _ in range(3))
    none_nullable = network.flags(False)
    by_content: dict[tuple[int, Count | None], int] = {}
    for rule in order:
        count = network.counts[rule]
        fsa, copies = inline_callees(
            address, network.rules[rule], stand_ins, nowhere if count else places, bodies
        )
        network.spend()
        if copies:
            fsa = network.determinize(fsa, none_nullable)
        network.rules[rule] = bodies[rule] = fsa = minimize(address, fsa)
        content, size, widest = summarize(address, fsa)
        if selecting := network.selections.get(rule):
            selection, members, separator = selecting
            separator = None if separator is None else int(stand_ins[separator])
            network.selections[rule] = Selecting(selection, stand_ins[members].tolist(), separator)
            continue
        first = stand_ins[rule] = by_content.setdefault((content, count), rule)
        if first != rule:
            uses[first] += uses[rule]
        # Copies of a counted rule would not be right, and those of one that calls itself not worth having.
        if count is None and first not in network.callees(first):
            places[first] = _where_to_inline(size, widest >= _WIDE_SYMBOLS, uses[first])


def _where_to_inline(size: int, is_wide: bool, uses: int) -> int:
    if uses == 1:
        return ALWAYS if size <= _INLINED_ONCE else NEVER
    if size <= _ALWAYS_INLINED and not is_wide:
        return ALWAYS
    return IN_LOOPS if size <= _INLINED_IN_LOOP else NEVER
