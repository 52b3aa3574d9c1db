"""A Markov chain over DAGs whose stationary distribution is proportional to exp(score)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from symmotbf.densities.support import Floats
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.graphs import Parents
from symmotbf.learning.options import Work
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.exhaustive import MAX_COLUMNS, all_families, members
from symmotbf.learning.structure.moves import arc_matrix, legal_moves, moved, paths_in, toggled
from symmotbf.learning.structure.scores import Score
from symmotbf.learning.table import Ints

_STEPS_BETWEEN_REDRAWS = 10
_REMEMBERED_MOVES = 5_000_000


class Chain:
    """Metropolis–Hastings steps to a neighbouring DAG, each chosen uniformly.

    Single arcs cross only slowly between DAGs that explain the data in different ways. So if the
    columns are few enough to score every family, Gibbs steps also redraw the parents of two.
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

    def run(self, n_steps: int, work: Work) -> Iterator[tuple[Parents, bool]]:
        """The DAG after each step, and whether that step's proposal was accepted."""
        size = len(self.parents)
        is_small = 2 < size <= MAX_COLUMNS and size * 2**size <= n_steps
        families = all_families(self.score, self.constraints, work) if is_small else None
        for step in range(n_steps):
            if families is not None and step % _STEPS_BETWEEN_REDRAWS == 0:
                self._redraw(families, *self.rng.permutation(size)[:2].tolist())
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

    def _redraw(self, families: Floats, a: int, b: int) -> None:
        """Draw the parents of a and b jointly, given those of all other columns."""
        parents = list(self.parents)
        parents[a] = parents[b] = frozenset()
        below = paths_in(arc_matrix(parents)) | np.eye(len(parents), dtype=bool)
        masks, bits = np.arange(families.shape[1]), 1 << np.arange(len(parents))
        follows_a, follows_b = masks & (below[[a, b]] @ bits)[:, None] > 0
        # There is no cycle if either a does not descend from b, or it does and b not from a.
        neither = ~follows_a & ~follows_b
        is_legal = np.array([[neither, ~follows_b], [follows_b & ~follows_a, neither]])
        weights = np.where(is_legal, families[[a, b]], -np.inf)
        case = self._draw(np.logaddexp.reduce(weights, axis=2).sum(axis=1))
        parents[a], parents[b] = (members(self._draw(own)) for own in weights[case])
        self.parents = tuple(parents)

    def _draw(self, log_weights: Floats) -> int:
        return int((log_weights + self.rng.gumbel(size=len(log_weights))).argmax())
