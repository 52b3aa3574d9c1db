"""The heaviest forest of arcs, by the method of Chu, Liu and Edmonds.

NetworkX copies the whole graph for each cycle; on a dense matrix the job is quadratic.
"""

from __future__ import annotations

import numpy as np

from symmotbf.algebra.numbers import Floats


def best_branching(weights: Floats) -> list[tuple[int, int]]:
    """At most one parent for each child, with no cycle. `weights[parent, child]` may be -inf."""
    size = len(weights)
    # To be without a parent is to take one more node, a root, for nothing.
    root, nodes = size, np.arange(size + 1)
    # For each group of nodes and each parent: the best arc's weight, and the child that it enters.
    offers = {c: (np.append(weights[:, c], 0.0), np.full(size + 1, c)) for c in range(size)}
    group_of, pending = nodes, list(range(size))[::-1]
    chosen: dict[int, tuple[int, int]] = {}
    merges: list[tuple[int, np.ndarray]] = []
    while pending:
        gains, children = offers[group := pending.pop()]
        gains[group_of == group] = -np.inf
        parent = int(gains.argmax())
        chosen[group] = parent, int(children[parent])
        gains -= gains[parent]  # what another arc would gain over the chosen one
        path = [group]
        while (above := group_of[chosen[path[-1]][0]]) in chosen and above != group:
            path.append(above)
        if above == group:
            merges.append((cycle := root + 1 + len(merges), group_of))
            gains, children = map(np.array, zip(*map(offers.pop, path), strict=True))
            best = gains.argmax(axis=0), nodes
            offers[cycle] = gains[best], children[best]
            group_of = np.where(np.isin(group_of, path), cycle, group_of)
            pending.append(cycle)
    for cycle, earlier_group_of in reversed(merges):
        arc = chosen.pop(cycle)
        chosen[earlier_group_of[arc[1]]] = arc
    return [arc for arc in chosen.values() if arc[0] != root]
