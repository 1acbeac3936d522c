"""Each graph algorithm against its definition, on small random graphs."""

import random
from itertools import product

import pytest

from grammarc.grammar import graphs

SIZE = 7
VERTICES = range(SIZE)
seeded = pytest.mark.parametrize("seed", range(40))


def random_arcs(seed):
    rng = random.Random(seed)
    return {(rng.randrange(SIZE), rng.randrange(SIZE)): rng.randrange(4) for _ in range(rng.randrange(16))}


def least_costs(arcs):
    """Floyd and Warshall's algorithm. A pair with no path is left out."""
    costs = arcs | {(vertex, vertex): 0 for vertex in VERTICES}
    for via, source, target in product(VERTICES, repeat=3):
        if (source, via) in costs and (via, target) in costs:
            detour = costs[source, via] + costs[via, target]
            costs[source, target] = min(costs.get((source, target), detour), detour)
    return costs


@seeded
def test_cycles(seed):
    arcs = random_arcs(seed)
    reaches = least_costs(arcs)
    on_cycles = {source for source, target in arcs if (target, source) in reaches}
    expected = {frozenset(b for b in VERTICES if (a, b) in reaches and (b, a) in reaches) for a in on_cycles}
    found = graphs.cycles(VERTICES, lambda vertex: [target for source, target in arcs if source == vertex])
    assert set(map(frozenset, found)) == expected


@seeded
def test_steps_to(seed):
    arcs = random_arcs(seed)
    farthest_first = sorted(least_costs(dict.fromkeys(arcs, 1)).items(), key=lambda entry: -entry[1])
    assert graphs.steps_to([0, 1], arcs) == {source: n for (source, goal), n in farthest_first if goal < 2}


@seeded
def test_cheapest_paths(seed):
    arcs = random_arcs(seed)

    def moves(vertex, cost):
        return [(cost + more, arc[1], arc) for arc, more in arcs.items() if arc[0] == vertex]

    paths = list(graphs.cheapest_paths([0], 0, moves))
    expected = sorted((cost, target) for (source, target), cost in least_costs(arcs).items() if source == 0)
    assert sorted((path.cost, path.end) for path in paths) == expected
    assert [path.cost for path in paths] == [cost for cost, _ in expected]
    for path in paths:
        steps = path.steps()
        assert [0, *(target for _, target in steps)] == [*(source for source, _ in steps), path.end]
        assert sum(arcs[step] for step in steps) == path.cost


@seeded
def test_spread(seed):
    arcs = random_arcs(seed)
    reaches = least_costs(arcs)
    bits, largest = [1 << vertex for vertex in VERTICES], {vertex: vertex for vertex in VERTICES}
    graphs.spread(bits, arcs)
    graphs.spread(largest, arcs, max)
    for vertex in VERTICES:
        givers = [source for source, target in reaches if target == vertex]
        assert (bits[vertex], largest[vertex]) == (sum(1 << giver for giver in givers), max(givers))


@seeded
def test_equivalent_states(seed):
    rng = random.Random(seed)
    # Bits 1 and 2 are symbols, and -1 is a name. Many of these automata are nondeterministic.
    edges = [
        [(rng.choice([1, 3, 3, -1]), rng.randrange(SIZE)) for _ in range(rng.randrange(3))] for _ in VERTICES
    ]
    edges += [[(label, target + rng.choice([0, SIZE])) for label, target in row] for row in edges]
    finals = {state + shift for state in rng.sample(VERTICES, 2) for shift in (0, SIZE)}
    states = range(2 * SIZE)

    def moves(state):
        return [(one, end) for label, end in edges[state] for one in ([1, 2] if label == 3 else [label])]

    def can_copy(a, b):
        return all(any(x == y and (c, d) in alike for y, d in moves(b)) for x, c in moves(a))

    alike = {(a, b) for a, b in product(states, repeat=2) if (a in finals) == (b in finals)}
    while unlike := {(a, b) for a, b in alike if not (can_copy(a, b) and can_copy(b, a))}:
        alike -= unlike
    block = graphs.equivalent_states(edges, finals)
    assert {(a, b) for a, b in product(states, repeat=2) if block[a] == block[b]} == alike


def test_a_long_chain_is_split_without_quadratic_work(monkeypatch):
    """All links but the last lead to `near`, so they turn stale together, again each time that they move."""
    size = 500
    near, far, end = size, size + 1, size + 2
    edges = [[(1, link + 1), (2, near)] for link in range(size - 1)] + [[(1, size - 1), (2, far)]]
    edges += [[(1, end)], [(1, end + 1)], [(1, end + 2)], [(2, end + 2)], []]
    looks, original = [], graphs.edges_to_blocks
    monkeypatch.setattr(graphs, "edges_to_blocks", lambda *given: looks.append(given) or original(*given))
    assert len(set(graphs.equivalent_states(edges, {end + 2}))) == len(edges)
    assert len(looks) < 10 * size
