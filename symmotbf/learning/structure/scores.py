"""Decomposable scores: a DAG's score is the sum of its families', and higher is better."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from symmotbf.learning.graphs import Parents
from symmotbf.learning.spline_leaves import LEAST_ROWS
from symmotbf.learning.table import Ints, Table
from symmotbf.learning.trees import parameter_cost


class Score(abc.ABC):
    """A score of one table. A new kind implements `family`, and gets caching and gaps for free.

    `level` is the number of cells that a continuous parent is taken to have.
    """

    def __init__(self, table: Table, level: int) -> None:
        self.table, self.level = table, level
        self._cache: dict[tuple[int, frozenset[int]], float] = {}

    @abc.abstractmethod
    def family(self, child: int, parents: Sequence[int], rows: Ints) -> float:
        """The score of a child given its parents, on rows in which all are observed."""

    @cached_property
    def rows(self) -> Ints:
        """The rows that the score looks at."""
        return np.arange(self.table.n_rows)

    @cached_property
    def candidates(self) -> NDArray[np.bool_]:
        """The arcs worth trying in a search: (parent, child)."""
        return ~np.eye(len(self.table.columns), dtype=bool)

    @property
    def is_costly(self) -> bool:
        """Whether a search should trust an arc's old gain until that arc looks best."""
        return False

    def local(self, child: int, parents: frozenset[int]) -> float:
        """The cached score of one family, comparable with the child's other families.

        Likelihoods of different rows cannot be compared. So where parents have gaps, the weakest
        parent is credited with what it adds to the others on the rows that they all share.
        """
        if (child, parents) not in self._cache:
            self._cache[child, parents] = self._local(child, parents)
        return self._cache[child, parents]

    def gain(self, child: int, parents: frozenset[int], parent: int) -> float:
        """What the child gains if `parent` joins its parents, or leaves them if it is one."""
        after, before = self.local(child, parents ^ {parent}), self.local(child, parents)
        return max(after, -1e100) - max(before, -1e100)

    def total(self, parents: Parents) -> float:
        return math.fsum(self.local(child, own) for child, own in enumerate(parents))

    @cached_property
    def _observed(self) -> NDArray[np.bool_]:
        return np.array([column.observed[self.rows] for column in self.table.columns])

    def _local(self, child: int, parents: frozenset[int]) -> float:
        listed = sorted(parents)
        rows = self.rows[self._observed[[child, *listed]].all(axis=0)]
        if len(rows) == np.count_nonzero(self._observed[child]):
            return self.family(child, listed, rows) if len(rows) else 0.0
        weakest = listed[0]
        if len(listed) > 1:
            weakest = min(listed, key=lambda parent: self.local(child, frozenset([parent])))
        others = parents - {weakest}
        gain = -parameter_cost(len(self.rows))  # where too few rows are left to tell
        if len(rows) >= LEAST_ROWS:
            gain = self.family(child, listed, rows) - self.family(child, sorted(others), rows)
        return self.local(child, others) + gain
