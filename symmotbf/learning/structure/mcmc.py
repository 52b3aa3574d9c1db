"""A Markov chain over DAGs whose stationary distribution is proportional to exp(score).

Its steps are those of Madigan and York's MC³ (1995): add, remove or reverse one arc.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.exhaustive import MAX_COLUMNS, all_families, members
from symmotbf.learning.structure.moves import arc_matrix, legal_moves, moved, toggled
from symmotbf.learning.structure.scores import Score

_STEPS_BETWEEN_JUMPS = 5  # for each column
_REMEMBERED_MOVES = 5_000_000  # bounds the memory of the cached lists of legal moves


class StructureMCMC:
    """Metropolis–Hastings steps to a neighbouring DAG, each chosen uniformly.

    Single arcs cross only slowly between DAGs that explain the data in different ways. So if the
    columns are few enough to score every family, the chain also jumps to unrelated DAGs.
    """

    def __init__(
        self, score: Score, constraints: Constraints, start: Parents, rng: np.random.Generator
    ) -> None:
        if score.total(start) == -math.inf:
            raise SymMoTBFError("the score cannot fit the DAG at which the chain starts")
        self.score, self.constraints, self.rng = score, constraints, rng
        self.parents: Parents = tuple(start)
        self._is_optional = ~arc_matrix(constraints.required)
        self._moves = lru_cache(_REMEMBERED_MOVES // (len(start) ** 2 + 500))(self._list_moves)

    def run(self, n_steps: int, work: Workers) -> Iterator[tuple[Parents, bool]]:
        """The DAG after each step, and whether that step's proposal was accepted."""
        size = len(self.parents)
        is_small = size <= MAX_COLUMNS and size * 2**size <= n_steps
        orders = _Orders(all_families(self.score, self.constraints, work)) if is_small else None
        for step in range(n_steps):
            if orders and step % (_STEPS_BETWEEN_JUMPS * size) == 0:
                self._jump(orders)
            is_accepted = self._step()
            yield work.counted((self.parents, is_accepted))

    def _list_moves(self, parents: Parents) -> Ints:
        allowed, most = self.constraints.allowed, self.constraints.max_parents
        return np.flatnonzero(legal_moves(arc_matrix(parents), allowed, self._is_optional, most))

    def _step(self) -> bool:
        """Accept with probability ``exp(gain) · neighbours before / neighbours after``."""
        before, local, size = self.parents, self.score.local, len(self.parents)
        moves = self._moves(before)
        if not len(moves):
            return False
        is_reversal, arc = divmod(int(moves[int(self.rng.random() * len(moves))]), size * size)
        arcs = toggled(is_reversal, *divmod(arc, size))
        after = moved(before, arcs)
        gain = sum(local(child, after[child]) - local(child, before[child]) for _, child in arcs)
        margin = gain + self.rng.standard_exponential() + math.log(len(moves))
        # Most proposals fail whatever the number of their neighbours, which is costly to find.
        if margin < 0 or margin < math.log(len(self._moves(after))):
            return False
        self.parents = after
        return True

    def _jump(self, orders: _Orders) -> None:
        """Propose a whole DAG, and correct for the number of orders that could have given it."""
        after = orders.draw(self.rng)
        if self.rng.random() * _n_orders(after) < _n_orders(self.parents):
            self.parents = after


class _Orders:
    """Draws a DAG with probability proportional to exp(score) times its topological orders."""

    def __init__(self, families: Floats) -> None:
        size = len(families)
        self._families, self._masks = families, np.arange(2**size)
        within = families.reshape(size, *[2] * size)
        for axis in range(1, size + 1):
            within = np.logaddexp.accumulate(within, axis)
        within = within.reshape(size, -1)  # the sum over all subsets of each set of parents
        # The weight of all DAGs and orders over a set of columns, by (set, its last column).
        self._by_last = np.full((2**size, size), -np.inf)
        for whole in range(1, 2**size):
            for last in members(whole):
                rest = whole ^ 1 << last
                before = np.logaddexp.reduce(self._by_last[rest]) if rest else 0.0
                self._by_last[whole, last] = before + within[last, rest]

    def draw(self, rng: np.random.Generator) -> Parents:
        def one_of(log_weights: Floats) -> int:
            return int((log_weights + rng.gumbel(size=len(log_weights))).argmax())

        parents, left = [frozenset[int]()] * len(self._families), len(self._masks) - 1
        while left:
            last = one_of(self._by_last[left])
            left ^= 1 << last
            subsets = np.flatnonzero(self._masks & ~left == 0)
            parents[last] = members(int(subsets[one_of(self._families[last, subsets])]))
        return tuple(parents)


@lru_cache(1024)
def _n_orders(parents: Parents) -> int:
    """The number of topological orders, by counting the ways to reach each possible beginning."""
    needs = [sum(1 << parent for parent in own) for own in parents]
    ways = Counter([0])
    for _ in parents:
        shorter, ways = ways, Counter()
        for placed, count in shorter.items():
            for child, needed in enumerate(needs):
                if not (placed >> child & 1 or needed & ~placed):
                    ways[placed | 1 << child] += count
    return ways.total()
