"""The default score, from the same lines and trees that the default learner fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from symmotbf.algebra.numbers import Ints
from symmotbf.learning.conditionals.family import Family
from symmotbf.learning.conditionals.spline_leaves import LEAST_ROWS
from symmotbf.learning.conditionals.trees import parameter_cost
from symmotbf.learning.conditionals.trend import best_line
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.table import ContinuousColumn, Table, thinned
from symmotbf.learning.structure.scores import Score

_IDLE_ARC = 1.2  # nats for naming a parent, which also drops one that no split uses
_BOX_COST = 0.001  # nats a row for twice the boxes: every query pays for them
_ENOUGH_ROWS = 4000


class MoTBFScore(Score):
    """The penalised log-likelihood of the trees and the trend that the default learner fits."""

    MAX_ROWS = 30_000
    MAX_CANDIDATES = 16

    @cached_property
    def rows(self) -> Ints:
        return self.sample[thinned(len(self.sample), self.MAX_ROWS)]

    @property
    def is_costly(self) -> bool:
        return len(self.rows) * len(self.table.columns) > 10_000

    def total(self, parents: Parents) -> float:
        return super().total(parents) * len(self.sample) / len(self.rows)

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
        family = Family(column, others, [self.level] * len(others), rows, reach=1)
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
    n_rows = len(family.rows)
    # A dependence too weak to show in these rows would not pay for its boxes.
    family = family.among(family.rows[thinned(n_rows, max(_ENOUGH_ROWS, n_rows // 3))])
    values, log_slopes = child.scales.of_rows(family.rows)
    _, line, residuals = best_line(family.axes, family.cells, values, log_slopes.sum(axis=1))
    return (line + family.tree_for_values(residuals).gain) * n_rows / len(family.rows)


def _dependence(table: Table, rows: Ints) -> NDArray:
    """For each pair of columns, their χ² statistic on a few cells, in standard units."""
    blocks = []
    for column in table.columns:
        axis, seen = column.axis(6), column.observed[rows]
        cells = axis.cells[column.codes[rows]]
        counts = np.bincount(cells[seen], minlength=axis.size)
        commonest = np.argsort(-counts, kind="stable")[:12, None]
        shares = counts[commonest] / max(seen.sum(), 1)
        # Centred and scaled, the indicators' products are the Pearson residuals of the pair.
        scale = np.sqrt(shares * math.sqrt(seen.sum())) + 1e-9
        blocks.append((((cells == commonest) - shares) * seen / scale).astype(np.float32))
    sizes = np.array(list(map(len, blocks)))
    starts, stacked = np.cumsum(sizes) - sizes, np.concatenate(blocks)
    squares = (stacked @ stacked.T) ** 2
    statistic = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
    freedom = np.maximum(np.outer(sizes - 1, sizes - 1), 1)
    return (statistic - freedom) / np.sqrt(freedom)
