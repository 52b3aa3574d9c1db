"""Greedy search over DAGs by adding, removing and reversing one arc at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symmotbf.learning.graphs import Parents
from symmotbf.learning.options import Work
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.scores import Score

_PATIENCE = 2  # reversals that may be tried from a peak without finding a higher one
_MAX_REPEATS = 8  # of one move: with gaps, gains on different rows could lead in a circle


def hill_climb(score: Score, constraints: Constraints, work: Work) -> Parents:
    """Take the best legal move until none raises the score, then look past that peak.

    Continuous columns may explain discrete ones only after a first climb. A class usually explains
    its measurements in fewer parameters than the reverse, which single moves rarely find out.
    An arc's direction is often chosen before the data can tell, so the search ends by forcing the
    cheapest reversals and climbing on from each.
    """
    allowed = constraints.allowed & score.candidates
    climber = _Climber(score, constraints, work)
    climber.climb(allowed & ~score.table.continuous_to_discrete)
    climber.climb(allowed)
    best, height, untried, failures = climber.parents, climber.height, allowed.copy(), 0
    while failures < _PATIENCE and (move := climber.best_move(untried, only_reversals=True)):
        if move.gain < -1e9:  # The score cannot fit any reversal.
            break
        untried[move.parent, move.child] = False
        climber.make(move)
        climber.climb(untried)
        failures += 1
        if climber.height > height + 1e-4:
            climber.climb(allowed)
            best, height, untried, failures = climber.parents, climber.height, allowed.copy(), 0
    return best


class _Move(NamedTuple):
    """Reverse an arc; or else add it if it is absent, and remove it if it is there."""

    gain: float
    is_reversal: int
    parent: int
    child: int


class _Climber:
    """A DAG, and what each child would gain if one parent joined or left it."""

    def __init__(self, score: Score, constraints: Constraints, work: Work) -> None:
        self.score, self.constraints, self.work = score, constraints, work
        self.parents, self.height = constraints.required, 0.0
        shape = constraints.allowed.shape
        self._gains = np.zeros(shape)
        self._is_unknown, self._is_stale = np.ones((2, *shape), dtype=bool)
        self._turns_left = np.full((2, *shape), _MAX_REPEATS)
        self._is_optional = ~_arcs(constraints.required)

    def climb(self, allowed: NDArray[np.bool_]) -> None:
        while (move := self.best_move(allowed)) and move.gain > 0:
            self.make(move)

    def make(self, move: _Move) -> None:
        """Make a move, or rule it out if a clique would pass the limit."""
        toggled = [(move.parent, move.child), (move.child, move.parent)][: 1 + move.is_reversal]
        moved = list(self.parents)
        for parent, child in toggled:
            moved[child] ^= {parent}
        if self.constraints.oversized(moved):
            self._turns_left[move[1:]] = 0
            return
        self.parents, self.height = moved, self.height + min(move.gain, 1e9)
        self._turns_left[move[1:]] -= 1
        for parent, child in toggled:
            self._is_stale[:, child] = True
            self._gains[parent, child] *= -1

    def best_move(self, allowed: NDArray[np.bool_], only_reversals: bool = False) -> _Move | None:
        """The best legal move, if there is one. Gains are computed only as they are needed."""
        legal = self._legal(allowed)
        legal[0] &= not only_reversals
        if not legal.any():
            return None
        while True:
            gains = self._gains
            # Rounding sends ties between equivalent DAGs the same way in any units.
            moves = np.where(legal, np.round([gains, gains + gains.T], 6), -np.inf)
            move = _Move(moves.max(), *map(int, np.unravel_index(moves.argmax(), moves.shape)))
            needed = legal[0] | legal[1] | legal[1].T
            if self.score.is_costly and move.gain > 0:
                needed &= self._is_unknown
                needed[move.parent, move.child] = True
                needed[move.child, move.parent] |= bool(move.is_reversal)
            needed &= self._is_stale
            if not needed.any():
                return move
            gains[needed] = self.work.map(self._gain, np.argwhere(needed).tolist())
            self._is_stale[needed] = self._is_unknown[needed] = False

    def _gain(self, arc: list[int]) -> float:
        parent, child = arc
        return self.score.gain(child, self.parents[child], parent)

    def _legal(self, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The allowed moves that make no cycle: (is reversal, parent, child)."""
        arcs = _arcs(self.parents)
        detours = _detours(arcs)
        may_join = allowed & ~arcs & (arcs.sum(axis=0) < self.constraints.max_parents)
        may_leave = arcs & self._is_optional
        toggles = may_leave | (may_join & ~(arcs | detours).T)
        return np.array([toggles, may_leave & may_join.T & ~detours]) & (self._turns_left > 0)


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
