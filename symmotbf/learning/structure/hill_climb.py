"""Greedy search over DAGs by adding, removing and reversing one arc at a time.

The score is decomposable, so a move changes only the gains of the one or two families that it
touches, and the others are kept (Koller and Friedman, section 18.4.3).
"""

from __future__ import annotations

import math
from itertools import starmap
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Bools
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.foresight import NATS_FOR_R2
from symmotbf.learning.structure.moves import arc_matrix, legal_moves, moved, paths_in, toggled
from symmotbf.learning.structure.reversals import ReversalSearch
from symmotbf.learning.structure.scores import HUGE_GAIN, LEAST_GAIN, TIE_DIGITS, Score

_PATIENCE = 2  # reversals that may be tried from a local maximum without finding a higher one
_MAX_REPEATS = 8  # of one move: with gaps, gains on different rows could lead in a circle
_MAX_SWEEPS = 10  # of climbing and then reversing arcs, for the same reason
_MAX_RELIEFS = 3  # rounds of giving up arcs for smaller cliques
_RELIEF_TRIALS = 40  # moves in one of those
_LEAST_PROMINENT = 0.02  # of R², which an arc must add to be worth more than its nats
_EQUATION = 0.05  # of a child's variance: a family that leaves less is all but an equation
_REVERSALS = np.array([False, True])[:, None, None]


def hill_climb(
    score: Score, constraints: Constraints, work: Workers, start: Parents | None = None
) -> Parents:
    """Take the best legal move until none raises the score, then look past that local maximum.

    Continuous columns may explain discrete ones only after a first climb. A class usually explains
    its measurements in fewer parameters than the reverse, which single moves rarely find out.
    An arc's direction is often chosen before the data can tell, so the search ends by forcing the
    cheapest reversals and climbing on from each. A cheap score can afford a wider look.
    """
    start = constraints.required if start is None else start
    if score.is_cheap:
        return constraints.checked_last(lambda limits: _with_reversals(score, limits, work, start))
    allowed = constraints.allowed & score.candidates
    greedy = _GreedySearch(score, constraints, work, start)
    greedy.climb(allowed & ~score.table.continuous_to_discrete)
    greedy.climb(allowed)
    for child in range(len(start)):
        if solved := greedy.solved_for_another(child, allowed):
            (greedy := solved).climb(allowed)
    for _ in range(_MAX_RELIEFS):
        if not greedy.relieve(allowed):
            break
        greedy.climb(allowed)
    best, best_gain, untried, failures = greedy.parents, greedy.total_gain, allowed.copy(), 0
    while failures < _PATIENCE and (move := greedy.best_move(untried, _REVERSALS)):
        if move.gain < -HUGE_GAIN:  # The score cannot fit any reversal.
            break
        untried[move.parent, move.child] = False
        greedy.make(move, is_forced=True)
        greedy.climb(untried)
        failures += 1
        if greedy.total_gain > best_gain + LEAST_GAIN:
            greedy.climb(allowed)
            best, best_gain = greedy.parents, greedy.total_gain
            untried, failures = allowed.copy(), 0
    return best


def _with_reversals(
    score: Score, constraints: Constraints, work: Workers, start: Parents
) -> Parents:
    """Alternate climbing with a sweep of arc reversals, until the sweep finds nothing."""
    reversals = ReversalSearch(score, constraints)
    for _ in range(_MAX_SWEEPS):
        greedy = _GreedySearch(score, constraints, work, start)
        greedy.climb(constraints.allowed)
        if (start := reversals.sweep(greedy.parents)) is greedy.parents:
            break
    return greedy.parents


class _Move(NamedTuple):
    """Reverse an arc; or else add it if it is absent, and remove it if it is there."""

    gain: float
    is_reversal: int
    parent: int
    child: int


class _GreedySearch:
    """A DAG, and what each child would gain if one parent joined or left it."""

    def __init__(
        self, score: Score, constraints: Constraints, work: Workers, start: Parents
    ) -> None:
        self.score, self.constraints, self.work = score, constraints, work
        self.parents, self.total_gain = start, 0.0
        self._clique_cost = min(score.clique_cost(start, constraints), HUGE_GAIN)
        shape = constraints.allowed.shape
        self._gains = np.zeros(shape)
        self._is_unknown, self._is_stale = np.ones((2, *shape), dtype=bool)
        self._repeats_left = np.full((2, *shape), _MAX_REPEATS)
        self._is_affordable = np.ones((2, *shape), dtype=bool)
        self._is_optional = ~arc_matrix(constraints.required)

    def climb(self, allowed: Bools) -> None:
        while (move := self.best_move(allowed)) and move.gain > 0:
            self.make(move)

    def relieve(self, allowed: Bools) -> bool:
        """Remove or reverse the arcs that are worth less than their cliques. Whether any was."""
        before, untried = self.parents, arc_matrix(self.parents) & np.ones((2, 1, 1), dtype=bool)
        for _ in range(_RELIEF_TRIALS):
            move = self.best_move(allowed, untried) if self._clique_cost else None
            if not move or move.gain + self._clique_cost <= 0:
                break
            untried[move[1:]] = False
            self.make(move)
        self._is_affordable[:] = True
        return self.parents is not before

    def solved_for_another(self, child: int, allowed: Bools) -> _GreedySearch | None:
        """A better start, in which a family that is all but an equation has another child.

        A total should be the child of its terms. With a term as the child the others depend on each
        other, which takes more arcs and larger cliques; and no single reversal leads back.
        """
        if len(own := self.parents[child]) < 2 or self.score.unexplained(child, own) > _EQUATION:
            return None
        members, best = own | {child}, self
        is_member = np.isin(np.arange(len(allowed)), list(members))
        for other in sorted(own):
            start = [old - members if at in members else old for at, old in enumerate(self.parents)]
            start[other] |= members - {other}
            is_cyclic = paths_in(arc_matrix(start)).diagonal().any()
            if not is_cyclic and all(self.constraints.admits(at, start[at]) for at in members):
                trial = _GreedySearch(self.score, self.constraints, self.work, tuple(start))
                trial.climb(allowed & np.outer(is_member, is_member))
                best = trial if trial.value > best.value + LEAST_GAIN else best
        return None if best is self else best

    @property
    def value(self) -> float:
        return sum(starmap(self.score.local, enumerate(self.parents))) - self._clique_cost

    def make(self, move: _Move, is_forced: bool = False) -> None:
        """Make a move, or rule it out if its cliques would cost more than it gains."""
        arcs = toggled(*move[1:])
        after = moved(self.parents, arcs)
        cost = self.score.clique_cost(after, self.constraints)
        gain = min(move.gain, HUGE_GAIN) - (cost - self._clique_cost)
        worth = gain
        if not move.is_reversal and cost != self._clique_cost:
            worth += self._prominence(move.child, after[move.child])
        if cost == math.inf or (worth <= 0 and not is_forced):
            self._is_affordable[move[1:]] = False
            return
        self.parents, self.total_gain, self._clique_cost = after, self.total_gain + gain, cost
        self._repeats_left[move[1:]] -= 1
        for parent, child in arcs:
            self._is_stale[:, child] = True
            self._gains[parent, child] *= -1

    def _prominence(self, child: int, parents: frozenset[int]) -> float:
        """What new parents are worth against cliques, beyond their gain, if they explain much.

        In nats, a family that is all but an equation outbids everything for sharpness. Yet to blur
        it a little harms answers less than to lose a dependence that any plot would show.
        """
        before, after = (self.score.unexplained(child, p) for p in (self.parents[child], parents))
        rise = before - after
        excess = max(abs(rise) - _LEAST_PROMINENT, 0)
        return math.copysign(NATS_FOR_R2 * len(self.score.rows) * excess, rise)

    def best_move(self, allowed: Bools, among: Bools | bool = True) -> _Move | None:
        """The best legal move, if there is one. Gains are computed only as they are needed."""
        arcs, most = arc_matrix(self.parents), self.constraints.max_parents
        legal = legal_moves(arcs, allowed, self._is_optional, most) & (self._repeats_left > 0)
        legal &= self._is_affordable & among
        if not legal.any():
            return None
        while True:
            gains = self._gains
            moves = np.where(legal, np.round([gains, gains + gains.T], TIE_DIGITS), -np.inf)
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
