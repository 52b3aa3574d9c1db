"""Greedy search over DAGs by adding, removing and reversing one arc at a time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from symmotbf.learning.graphs import Parents
from symmotbf.learning.options import Work
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.scores import Score
from symmotbf.learning.table import ContinuousColumn


def hill_climb(score: Score, constraints: Constraints, work: Work) -> Parents:
    """Take the best legal move until none raises the score.

    Continuous columns may explain discrete ones only in a second round. A class usually explains
    its measurements in fewer parameters than the reverse, which single moves rarely find out.
    """
    allowed = constraints.allowed & score.candidates
    is_continuous = np.array([isinstance(c, ContinuousColumn) for c in score.table.columns])
    first = allowed & ~np.outer(is_continuous, ~is_continuous)
    parents = _climb(score, constraints, work, first, constraints.required)
    return _climb(score, constraints, work, allowed, parents)


def _climb(
    score: Score, constraints: Constraints, work: Work, allowed: NDArray[np.bool_], start: Parents
) -> Parents:
    parents, size = list(start), len(start)
    # What a child gains if one parent joins or leaves it; NaN until a legal move needs it.
    gains = np.full((size, size), np.nan)
    too_large = np.zeros((2, size, size), dtype=bool)
    is_optional = ~_arcs(constraints.required)

    def gain(arc: tuple[int, int]) -> float:
        parent, child = arc
        return score.local(child, parents[child] ^ {parent}) - score.local(child, parents[child])

    while True:
        arcs = _arcs(parents)
        detours = _detours(arcs)
        may_join = allowed & ~arcs & (arcs.sum(axis=0) < constraints.max_parents)
        may_leave = arcs & is_optional
        toggles = (may_leave | (may_join & ~(arcs | detours).T)) & ~too_large[0]
        reversals = may_leave & may_join.T & ~detours & ~too_large[1]
        unknown = (toggles | reversals | reversals.T) & np.isnan(gains)
        gains[unknown] = work.map(gain, map(tuple, np.argwhere(unknown).tolist()))
        # Rounding sends ties between equivalent DAGs the same way in any units.
        moves = np.nan_to_num(
            np.where([toggles, reversals], [gains, gains + gains.T], 0), neginf=0, posinf=1e100
        ).round(6)
        if moves.max() <= 0:
            return parents
        is_reversal, parent, child = map(int, np.unravel_index(moves.argmax(), moves.shape))
        moved = list(parents)
        moved[child] ^= {parent}
        if is_reversal:
            moved[parent] |= {child}
        if constraints.oversized(moved):
            too_large[is_reversal, parent, child] = True
        else:
            gains[:, [child, parent] if is_reversal else child] = np.nan
            parents = moved


def _arcs(parents: Parents) -> NDArray[np.bool_]:
    arcs = np.zeros((len(parents), len(parents)), dtype=bool)
    for child, own in enumerate(parents):
        arcs[list(own), child] = True
    return arcs


def _detours(arcs: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which pairs are joined by a directed path of two arcs or more."""
    steps = paths = arcs.astype(np.float32)
    while not np.array_equal(longer := np.minimum(paths + paths @ paths, 1), paths):
        paths = longer
    return steps @ paths > 0
