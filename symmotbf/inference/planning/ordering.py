"""Elimination orders, from scopes and sizes alone. Variables are small integers.

Finding the best order is NP-hard, so the greedy heuristics min-weight, min-fill and weighted
min-fill compete (Koller and Friedman, section 9.4.3), after all simplicial variables have gone.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

Graph: TypeAlias = list[set[int]]
Score: TypeAlias = Callable[[int, Graph, Sequence[int]], float]

# Each further heuristic is tried only while the order found costs more entries than this, for each
# variable: below that, searching takes longer than it can save.
_WORTH_ANOTHER_TRY = 20_000
_MAX_SCORED_NEIGHBOURS = 64  # scoring is quadratic in them, and such a hub goes last anyway


def _fill(variable: int, graph: Graph, sizes: Sequence[int]) -> float:
    """The number of edges that elimination would add; the clique's size breaks ties."""
    around = graph[variable]
    missing = sum([len(around - graph[other]) for other in around]) - len(around)
    return missing - 1 / _weight(variable, graph, sizes)


def _weighted_fill(variable: int, graph: Graph, sizes: Sequence[int]) -> float:
    around, size = graph[variable], sizes.__getitem__
    missing = 0
    for other in around:
        if len(apart := around - graph[other]) > 1:  # which has `other` itself
            missing += sizes[other] * (sum(map(size, apart)) - sizes[other])
    return missing - 1 / _weight(variable, graph, sizes)


def _weight(variable: int, graph: Graph, sizes: Sequence[int]) -> float:
    return math.prod(map(sizes.__getitem__, graph[variable]), start=sizes[variable])


def _message_size(variable: int, graph: Graph, sizes: Sequence[int]) -> float:
    return math.prod(map(sizes.__getitem__, graph[variable]))


def elimination_order(
    scopes: Iterable[Collection[int]],
    sizes: Sequence[int],
    kept: Collection[int],
    limit: int,
    runs: int = 1,
) -> list[int]:
    """A cheap order for all variables but `kept`.

    If the first two heuristics meet a clique far past `limit`, the order stops at that clique.
    """
    graph: Graph = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            graph[variable].update(scope)
    for variable, around in enumerate(graph):
        around.discard(variable)
    pending = [variable for variable in range(len(sizes)) if variable not in kept]
    order, cost = _eliminate(graph, sizes, pending, None, math.inf)
    if len(order) == len(pending):
        return order
    pending = sorted(set(pending).difference(order))
    best: tuple[list[int], float] | None = None
    for score in (_message_size, _weighted_fill, _fill, _weight):
        most = limit**1.5 if best is None else min(limit**1.5, best[1])
        tail, cost = _eliminate([set(around) for around in graph], sizes, pending, score, most)
        if best is None or cost < best[1]:
            best = tail, cost
        is_hopeless = best[1] == math.inf and score is _weighted_fill
        if is_hopeless or best[1] * runs < _WORTH_ANOTHER_TRY * len(pending):
            break
    assert best is not None
    return order + best[0]


def _eliminate(
    graph: Graph, sizes: Sequence[int], pending: list[int], score: Score | None, most: float
) -> tuple[list[int], float]:
    """Take whatever adds no edge, which is always safe, and otherwise the lowest score.

    Returns the order and the total size of its cliques. With no score it takes only those; and it
    gives up at a clique of more than `most` entries.
    """
    order: list[int] = []
    left, stale = set(pending), set(pending)
    unchecked = [] if score else list(pending)
    heap: list[tuple[float, int]] = []
    scores: dict[int, float] = {}
    cost: float = 0
    while left:
        if unchecked:
            variable = unchecked.pop()
            if variable not in left or not _is_simplicial(graph[variable], graph):
                continue
        elif score is None:
            break
        else:
            for v in stale & left:
                is_hub = len(graph[v]) > _MAX_SCORED_NEIGHBOURS
                scores[v] = 1e100 * len(graph[v]) if is_hub else score(v, graph, sizes)
                heapq.heappush(heap, (scores[v], v))
            stale.clear()
            value, variable = heapq.heappop(heap)
            while variable not in left or scores[variable] != value:
                value, variable = heapq.heappop(heap)
            for other in graph[variable]:
                graph[other] |= graph[variable]
                graph[other].discard(other)
        order.append(variable)
        left.remove(variable)
        around = graph[variable]
        for other in around:
            graph[other].discard(variable)
        unchecked += around
        if score:
            cost += (entries := _weight(variable, graph, sizes))
            if entries > most:
                return order, math.inf
            stale |= around
            if score in (_fill, _weighted_fill):
                stale.update(*(graph[v] for v in around if len(graph[v]) <= _MAX_SCORED_NEIGHBOURS))
    return order, cost


def _is_simplicial(around: set[int], graph: Graph) -> bool:
    others = len(around) - 1
    for variable in around if others > 0 else ():
        if len(around & graph[variable]) < others:
            return False
    return True
