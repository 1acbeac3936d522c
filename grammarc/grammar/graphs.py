"""Algorithms on directed graphs. None recurses, as chains of rules may be of any length."""

from collections.abc import Callable, Iterable, Iterator


def components(roots: Iterable[int], successors: Callable[[int], list[int]]) -> Iterator[list[int]]:
    """Tarjan's strongly connected components, each after those it reaches, its deepest member first."""
    order: dict[int, int] = {}
    lowest: dict[int, int] = {}
    finished: list[int] = []
    for root in roots:
        if root in order:
            continue
        order[root] = lowest[root] = len(order)
        path = [(root, iter(successors(root)), len(finished))]
        while path:
            node, remaining, first_finished = path[-1]
            for successor in remaining:
                if successor not in order:
                    order[successor] = lowest[successor] = len(order)
                    path.append((successor, iter(successors(successor)), len(finished)))
                    break
                if successor in lowest:
                    lowest[node] = min(lowest[node], order[successor])
            else:
                path.pop()
                finished.append(node)
                if lowest[node] < order[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                group = finished[first_finished:]
                del finished[first_finished:]
                for member in group:
                    del lowest[member]
                yield group
