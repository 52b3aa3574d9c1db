"""Greedy search over DAGs by adding, removing and reversing one arc at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Bools
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.work import Work
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.moves import arc_matrix, legal_moves, moved, toggled
from symmotbf.learning.structure.scores import Score
from symmotbf.learning.structure.turns import Turner

_PATIENCE = 2  # reversals that may be tried from a peak without finding a higher one
_MAX_REPEATS = 8  # of one move: with gaps, gains on different rows could lead in a circle
_MAX_SWEEPS = 10


def hill_climb(
    score: Score, constraints: Constraints, work: Work, start: Parents | None = None
) -> Parents:
    """Take the best legal move until none raises the score, then look past that peak.

    Continuous columns may explain discrete ones only after a first climb. A class usually explains
    its measurements in fewer parameters than the reverse, which single moves rarely find out.
    An arc's direction is often chosen before the data can tell, so the search ends by forcing the
    cheapest reversals and climbing on from each. A cheap score can afford a wider look.
    """
    start = constraints.required if start is None else start
    if score.is_cheap:
        return constraints.checked_last(lambda limits: _climb_and_turn(score, limits, work, start))
    allowed = constraints.allowed & score.candidates
    climber = _Climber(score, constraints, work, start)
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


def _climb_and_turn(score: Score, constraints: Constraints, work: Work, start: Parents) -> Parents:
    turner = Turner(score, constraints)
    for _ in range(_MAX_SWEEPS):
        climber = _Climber(score, constraints, work, start)
        climber.climb(constraints.allowed)
        if (start := turner.sweep(climber.parents)) is climber.parents:
            break
    return climber.parents


class _Move(NamedTuple):
    """Reverse an arc; or else add it if it is absent, and remove it if it is there."""

    gain: float
    is_reversal: int
    parent: int
    child: int


class _Climber:
    """A DAG, and what each child would gain if one parent joined or left it."""

    def __init__(self, score: Score, constraints: Constraints, work: Work, start: Parents) -> None:
        self.score, self.constraints, self.work = score, constraints, work
        self.parents, self.height = start, 0.0
        shape = constraints.allowed.shape
        self._gains = np.zeros(shape)
        self._is_unknown, self._is_stale = np.ones((2, *shape), dtype=bool)
        self._turns_left = np.full((2, *shape), _MAX_REPEATS)
        self._is_optional = ~arc_matrix(constraints.required)

    def climb(self, allowed: Bools) -> None:
        while (move := self.best_move(allowed)) and move.gain > 0:
            self.make(move)

    def make(self, move: _Move) -> None:
        """Make a move, or rule it out if a clique would pass the limit."""
        arcs = toggled(*move[1:])
        after = moved(self.parents, arcs)
        if self.constraints.oversized(after):
            self._turns_left[move[1:]] = 0
            return
        self.parents, self.height = after, self.height + min(move.gain, 1e9)
        self._turns_left[move[1:]] -= 1
        for parent, child in arcs:
            self._is_stale[:, child] = True
            self._gains[parent, child] *= -1

    def best_move(self, allowed: Bools, only_reversals: bool = False) -> _Move | None:
        """The best legal move, if there is one. Gains are computed only as they are needed."""
        arcs, most = arc_matrix(self.parents), self.constraints.max_parents
        legal = legal_moves(arcs, allowed, self._is_optional, most) & (self._turns_left > 0)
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
            gains[needed] = self.score.gains(self.parents, np.argwhere(needed), self.work)
            self._is_stale[needed] = self._is_unknown[needed] = False
