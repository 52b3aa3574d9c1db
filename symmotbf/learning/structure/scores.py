"""Decomposable scores: a DAG's score is the sum of its families', and higher is better."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from symmotbf.learning.family import Family
from symmotbf.learning.graphs import Parents
from symmotbf.learning.spline_leaves import LEAST_ROWS
from symmotbf.learning.table import ContinuousColumn, Ints, Table, thinned
from symmotbf.learning.trees import parameter_cost
from symmotbf.learning.trend import best_line

_IDLE_ARC = 0.1  # nats, so that a parent which no split uses is dropped
_BOX_COST = 0.001  # nats a row for twice the boxes: every query pays for them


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


class MoTBFScore(Score):
    """The penalised log-likelihood of the trees and the trend that the default learner fits."""

    MAX_ROWS = 20_000
    MAX_CANDIDATES = 16

    @cached_property
    def rows(self) -> Ints:
        return thinned(self.table.n_rows, self.MAX_ROWS)

    @property
    def is_costly(self) -> bool:
        return len(self.rows) * len(self.table.columns) > 10_000

    def total(self, parents: Parents) -> float:
        return super().total(parents) * self.table.n_rows / len(self.rows)

    @cached_property
    def candidates(self) -> NDArray[np.bool_]:
        """In a wide table, the pairs in which one column is among the other's most dependent."""
        n_columns = len(self.table.columns)
        if n_columns <= self.MAX_CANDIDATES + 1:
            return ~np.eye(n_columns, dtype=bool)
        dependence = _dependence(self.table, self.rows)
        np.fill_diagonal(dependence, -np.inf)
        ranks = np.argsort(np.argsort(-dependence, axis=1, kind="stable"), axis=1)
        return (ranks < self.MAX_CANDIDATES) | (ranks.T < self.MAX_CANDIDATES)

    def family(self, child: int, parents: Sequence[int], rows: Ints) -> float:
        column = self.table.columns[child]
        others = [self.table.columns[parent] for parent in parents]
        family = Family(column, others, [self.level] * len(others), rows)
        if not isinstance(column, ContinuousColumn):
            axis = column.axis()
            fit = _of_classes(family, column.codes[rows], axis.size, axis.is_ordered)
            return fit - _IDLE_ARC * len(parents)
        fit = 0.0
        if n_atoms := len(column.support.atoms):
            fit = _of_classes(family, column.atom_codes[rows], n_atoms + 1)
            family = family.among(rows[column.scales.in_body[rows]])
        doublings = sum(math.log2(axis.size) for axis in family.axes)
        fit -= _IDLE_ARC * len(parents) + _BOX_COST * doublings * len(rows)
        return fit + _of_body(family, column)


def _of_classes(family: Family, classes: Ints, size: int, is_ordered: bool = False) -> float:
    counts, cost = np.bincount(classes), parameter_cost(len(classes))
    alone = float(xlogy(counts, counts / len(classes)).sum()) - (size - 1) * cost
    return alone + family.tree_for_classes(classes, size, is_ordered).gain


def _of_body(family: Family, child: ContinuousColumn) -> float:
    """The fit of a line on the scale that suits it best, and of a tree on its residuals."""
    if len(family.rows) < LEAST_ROWS:
        return 0.0
    values, log_slopes = child.scales.of_rows(family.rows)
    _, line, residuals = best_line(family.axes, family.cells, values, log_slopes.sum(axis=1))
    return line + family.tree_for_values(residuals).gain


def _dependence(table: Table, rows: Ints) -> NDArray:
    """For each pair of columns, their χ² statistic on a few cells in standard units."""
    blocks = []
    for column in table.columns:
        axis, codes = column.axis(6), column.codes[rows]
        cells = np.where(codes < 0, -1, axis.cells[codes])
        commonest = np.argsort(-np.bincount(cells + 1)[1:], kind="stable")[:12]
        block = (cells == commonest[:, None]).astype(np.float32)
        seen = block.any(axis=0)
        shares = block.sum(axis=1, keepdims=True) / max(seen.sum(), 1)
        blocks.append((block - shares) * seen / np.sqrt(shares * seen.sum() ** 0.5 + 1e-9))
        if not len(commonest):
            blocks[-1] = np.zeros((1, len(rows)), dtype=np.float32)
    sizes = np.array(list(map(len, blocks)))
    starts, stacked = np.cumsum(sizes) - sizes, np.concatenate(blocks)
    squares = (stacked @ stacked.T) ** 2
    statistic = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
    freedom = np.maximum(np.outer(sizes - 1, sizes - 1), 1)
    return (statistic - freedom) / np.sqrt(freedom)


class GaussianBIC(Score):
    """The BIC of a linear Gaussian network, as in bnlearn's "bic-g".

    Every column is read as a number, and a state that is not one as its position.
    """

    @cached_property
    def _numbers(self) -> NDArray:
        return np.array([column.numbers() for column in self.table.columns])

    def family(self, child: int, parents: Sequence[int], rows: Ints) -> float:
        data = self._numbers[[*parents, child]].take(rows, axis=1)
        data -= data.mean(axis=1, keepdims=True)
        spreads = np.abs(data).max(axis=1, keepdims=True)
        n_rows, freedom = len(rows), len(rows) - len(parents) - 1
        penalty = (len(parents) + 2) / 2 * math.log(n_rows)
        if not spreads[-1, 0]:
            return -penalty
        if freedom < 1:
            return -math.inf
        data /= np.where(spreads > 0, spreads, 1)
        gram = data @ data.T
        slopes = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1])[0]
        scatter = max(gram[-1, -1] - slopes @ gram[:-1, -1], 1e-12 * gram[-1, -1])
        log_variance = math.log(2 * math.pi * scatter / freedom) + 2 * math.log(spreads[-1, 0])
        return -n_rows / 2 * log_variance - freedom / 2 - penalty
