"""The cliques that exact inference would meet in a structure, and what they are worth."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.inference.planning.ordering import elimination_order
from symmotbf.learning.data.graphs import Parents

MAX_CLIQUE_ENTRIES = 4_000_000
FREE_ENTRIES = 10_000  # a clique this small costs less than the call that makes it
# Every query pays for a clique's entries. So one at the limit must gain this many nats a row, and
# a smaller one its share of that.
_PRICE_AT_THE_LIMIT = 0.15
# To foresee the size of a CPD's table: a child's splines, and an input's knots by its strength,
# which is the deviation of its effect over that of the residuals.
_MAX_TABLE_ENTRIES, _TYPICAL_SPLINES = 800_000, 40
_LEAST_KNOTS, _KNOTS_FOR_A_DEVIATION, _MOST_KNOTS = 3, 8, 40


def price(entries: float, limit: int) -> float:
    """In nats a row."""
    return _PRICE_AT_THE_LIMIT * entries / max(limit, MAX_CLIQUE_ENTRIES)


def table_room(child: Variable, limit: int) -> float:
    """The combinations of its inputs' knots and states that a CPD's table may have."""
    width = len(child.states) if isinstance(child, Discrete) else _TYPICAL_SPLINES
    return min(limit, _MAX_TABLE_ENTRIES) / width


def weak_parents(
    strengths: Mapping[int, float],
    states: Mapping[int, int],
    room: float,
    paired: Collection[int] = (),
) -> list[int]:
    """The parents to sum into an index, in order, so that a table over the rest has `room`.

    Those that interact, which are `paired`, go last.
    """

    def n_knots(strength: float) -> float:
        return min(_LEAST_KNOTS + _KNOTS_FOR_A_DEVIATION * strength, _MOST_KNOTS)

    sizes = {at: states.get(at) or n_knots(strength) for at, strength in strengths.items()}
    rest = sorted(sizes, key=lambda at: (at in paired, strengths[at] / math.log(sizes[at] + 0.1)))
    weak: list[int] = []
    index_size = 1.0
    while rest and (math.prod(map(sizes.__getitem__, rest)) * index_size > room or len(weak) == 1):
        weak.append(rest.pop(0))
        index_size = n_knots(math.hypot(*map(strengths.__getitem__, weak)))
    # Children of the same parents then sum them in the same order, which keeps cliques small.
    weak.sort(key=lambda at: (max(round(math.log(strengths[at], 4)), -1), at))
    return weak if len(sizes) > 2 else []


def cliques_over(parents: Parents, sizes: Sequence[int], limit: int) -> list[set[int]]:
    """`cliques_of` a network in which each family is one table."""
    return cliques_of([[*own, child] for child, own in enumerate(parents)], sizes, limit)


def cliques_of(
    scopes: Sequence[Collection[int]], sizes: Sequence[int], limit: int, is_quick: bool = False
) -> list[set[int]]:
    """The cliques over `limit` entries in the order that inference would choose, or first try."""
    if math.prod(sizes) <= limit:
        return []
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    found = []
    most = max(limit, MAX_CLIQUE_ENTRIES)
    for variable in elimination_order(scopes, sizes, (), most, runs=int(not is_quick)):
        clique = neighbours[variable]
        if math.prod(sizes[member] for member in clique) > limit:
            found.append(clique)
        for other in clique - {variable}:
            neighbours[other] = (neighbours[other] | clique) - {variable}
    return found
