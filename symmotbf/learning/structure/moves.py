"""The neighbours of a DAG: one arc added, removed or reversed."""

from __future__ import annotations

import numpy as np

from symmotbf.algebra.numbers import Bools
from symmotbf.learning.data.graphs import Parents


def arc_matrix(parents: Parents) -> Bools:
    """Which arcs there are: (parent, child)."""
    size = len(parents)
    arcs = np.zeros(size * size, dtype=bool)
    arcs[[parent * size + child for child, own in enumerate(parents) for parent in own]] = True
    return arcs.reshape(size, size)


def paths_in(arcs: Bools) -> Bools:
    """Which pairs are joined by a directed path."""
    paths = arcs.astype(np.float32)
    while not np.array_equal(longer := np.minimum(paths + paths @ paths, 1), paths):
        paths = longer
    return paths > 0


def legal_moves(arcs: Bools, allowed: Bools, is_optional: Bools, max_parents: int) -> Bools:
    """The moves that make no cycle and keep the constraints: (is reversal, parent, child)."""
    paths = paths_in(arcs)
    detours = arcs.astype(np.float32) @ paths.astype(np.float32) > 0
    may_join = allowed & ~arcs & (arcs.sum(axis=0) < max_parents)
    may_leave = arcs & is_optional
    return np.array([may_leave | (may_join & ~paths.T), may_leave & may_join.T & ~detours])


def toggled(is_reversal: int, parent: int, child: int) -> list[tuple[int, int]]:
    """The arcs that a move adds if they are absent, and removes if they are there."""
    return [(parent, child), (child, parent)][: 1 + is_reversal]


def moved(parents: Parents, arcs: list[tuple[int, int]]) -> Parents:
    """The DAG after toggling these arcs."""
    after = list(parents)
    for parent, child in arcs:
        after[child] ^= {parent}
    return tuple(after)
