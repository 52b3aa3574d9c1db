"""The cliques that exact inference would meet in a structure."""

from __future__ import annotations

import math
from collections.abc import Sequence

from symmotbf.inference.planning.ordering import elimination_order
from symmotbf.learning.data.graphs import Parents

MAX_CLIQUE_ENTRIES = 250_000


def cliques_over(parents: Parents, sizes: Sequence[int], limit: int) -> list[set[int]]:
    """The cliques with more than `limit` entries, in the order that inference would choose."""
    if math.prod(sizes) <= limit:
        return []
    scopes = [[*own, child] for child, own in enumerate(parents)]
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    found = []
    for variable in elimination_order(scopes, sizes, (), limit):
        clique = neighbours[variable]
        if math.prod(sizes[member] for member in clique) > limit:
            found.append(clique)
        for other in clique - {variable}:
            neighbours[other] = (neighbours[other] | clique) - {variable}
    return found
