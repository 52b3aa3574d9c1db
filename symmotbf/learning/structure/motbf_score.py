"""The default score: a quick stand-in for the model that the default learner would fit.

An additive regression stands for its means, and a tree on the residuals for its mixtures and
interactions. A DAG also pays for its cliques, as `fit` will: in knots, and in time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, xlogy

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.conditionals.conditional import LEAST_ROWS
from symmotbf.learning.conditionals.family import Family
from symmotbf.learning.conditionals.trees import parameter_cost
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.scales import NORMAL
from symmotbf.learning.data.table import Column, ContinuousColumn, Table, thinned
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.foresight import Dependence, foreseen_cost
from symmotbf.learning.structure.scores import Score

_IDLE_ARC = 1.2  # nats for naming a parent, which also drops one that no split uses
_ENOUGH_ROWS = 4000  # a dependence too weak to show in these would not pay for its cliques
_CURVE_RIDGE = 3.0  # in rows
_WAVES = np.arange(2, 13)[
    :, None
]  # half turns along a parent's ranks, for bends that a cubic lacks
_ROWS_FOR_STRENGTHS, _REWEIGHTINGS = 1000, 4
_LEAST_STRENGTH = 0.6  # that a parent is taken to have, since one that a tree uses needs knots too
_STEP_STRENGTH = 2.0  # times a line's of the same R²: steps and clusters need more knots


class MoTBFScore(Score):
    """The penalised log-likelihood of regressions and trees."""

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
        dependence = _associations(self.table, self.rows)
        np.fill_diagonal(dependence, -np.inf)
        ranks = np.argsort(np.argsort(-dependence, axis=1, kind="stable"), axis=1)
        return (ranks < self.MAX_CANDIDATES) | (ranks.T < self.MAX_CANDIDATES)

    def family(self, child: int, parents: Sequence[int], rows: Ints) -> float:
        column, family = self.table.columns[child], self._family(child, parents, rows)
        fit = -_IDLE_ARC * len(parents)
        if not isinstance(column, ContinuousColumn):
            axis = column.axis()
            return fit + _of_classes(family, column.codes[rows], axis.size, axis.is_ordered)
        if n_atoms := len(column.support.atoms):
            fit += _of_classes(family, column.atom_codes[rows], n_atoms + 1)
            family = family.among(rows[column.scales.in_body[rows]])
        if (n_rows := len(family.rows)) < LEAST_ROWS:
            return fit
        family = family.among(family.rows[thinned(n_rows, max(_ENOUGH_ROWS, n_rows // 3))])
        line = _Line(family, column)
        gain, residuals = _without_waves(family, line.residuals)
        gain += family.tree_for_values(residuals).gain
        return fit + (line.score + gain) * n_rows / len(family.rows)

    def _family(self, child: int, parents: Sequence[int], rows: Ints) -> Family:
        others = [self.table.columns[parent] for parent in parents]
        return Family(self.table.columns[child], others, [self.level] * len(others), rows, reach=1)

    def _dependence_of(self, child: int, parents: frozenset[int]) -> Dependence:
        column, listed = self.table.columns[child], sorted(parents)
        strengths, unexplained = np.zeros(len(parents)), 0.0
        if parents and isinstance(column, ContinuousColumn):
            rows = self._rows_for(child, self._incomplete & {child, *parents})
            if len(rows := rows[column.scales.in_body[rows]]) >= LEAST_ROWS:
                family = self._family(child, listed, rows[thinned(len(rows), _ROWS_FOR_STRENGTHS)])
                linear, left = _Line(family, column).strengths()
                strengths[: len(linear)] = linear
                # What the tree explains beyond the line is shared evenly among the parents.
                unexplained = min(left, self.unexplained(child, parents))
                beyond = (1 / unexplained - 1 / left) / len(parents)
                strengths = np.hypot(strengths, _STEP_STRENGTH * math.sqrt(beyond))
        strengths = np.maximum(strengths.round(6), _LEAST_STRENGTH)
        return Dependence(dict(zip(listed, strengths.tolist(), strict=True)), unexplained)

    @cached_property
    def _dependences(self) -> dict[tuple[int, frozenset[int]], Dependence]:
        return {}

    def clique_cost(self, parents: Parents, constraints: Constraints) -> float:
        columns = self.table.columns
        if not any(isinstance(column, ContinuousColumn) for column in columns):
            return super().clique_cost(parents, constraints)
        if constraints.oversized(parents, level=2):
            return math.inf
        for child, own in enumerate(parents):
            if (child, own) not in self._dependences:
                self._dependences[child, own] = self._dependence_of(child, own)
        families = [self._dependences[family] for family in enumerate(parents)]
        variables = [column.variable for column in columns]
        return foreseen_cost(variables, families, constraints.max_entries) * len(self.rows)


def _design(family: Family) -> tuple[Floats, Ints, Ints, Floats]:
    """Features as (feature, row); and each one's parent, the scale that it is for, and its ridge.

    A feature for the scale -1 is for all of them.
    """
    blocks, about = [np.ones((1, len(family.rows)))], [(-1, -1, 0.01)]
    for at, (parent, codes) in enumerate(zip(family.parents, family.codes, strict=True)):
        axis = parent.axis()
        if axis.features is None:
            blocks.append(codes == np.arange(1, axis.size)[:, None])
            about += [(at, -1, 0.01)] * (axis.size - 1)
        else:
            z = axis.features[:, NORMAL]
            table = np.vstack([axis.features.T, (z**2 - 1) / 2, (z**3 - 3 * z) / 8])
            blocks.append(table.take(axis.cells.take(codes), axis=1))
            about += [*((at, scale, 0.01) for scale in range(3)), *[(at, -1, _CURVE_RIDGE)] * 2]
    parents, scales, ridges = zip(*about, strict=True)
    return (
        np.concatenate(blocks, dtype=float),
        np.array(parents),
        np.array(scales),
        np.array(ridges),
    )


def _of_classes(family: Family, classes: Ints, size: int, is_ordered: bool = False) -> float:
    """The better of a tree and of additive logits, whose gain is half their score statistic."""
    counts, cost = np.bincount(classes), parameter_cost(len(classes))
    alone = float(xlogy(counts, counts / len(classes)).sum()) - (size - 1) * cost
    gain = family.tree_for_classes(classes, size, is_ordered).gain
    if family.parents:
        design, _, scales, ridges = _design(family)
        design = design[is_used := (scales <= NORMAL) & (ridges < 1)][1:]
        design -= design.mean(axis=1, keepdims=True)
        sums = np.array([np.bincount(classes, feature) for feature in design]).reshape(
            -1, len(counts)
        )
        explained = sums * np.linalg.solve(design @ design.T + np.diag(ridges[is_used][1:]), sums)
        statistic = (explained / np.maximum(counts, 1)).sum() * len(classes)
        gain = max(gain, statistic / 2 - cost * len(design) * (np.count_nonzero(counts) - 1))
    return alone + gain


class _Line:
    """A child's additive regression, with or without curves, on the scale where it fits best."""

    def __init__(self, family: Family, child: ContinuousColumn) -> None:
        values, log_slopes = child.scales.of_rows(family.rows)
        design, parents, scales, ridges = _design(family)
        # Each scale regresses on the parents' features on that same scale.
        used = (scales == np.arange(len(values))[:, None]) | (scales < 0)
        is_curve = ridges == _CURVE_RIDGE
        used = np.vstack([used & ~is_curve, used]) if is_curve.any() else used
        scale, size = np.arange(len(used)) % len(values), len(family.rows)
        gram, moments = design @ design.T, (values @ design.T)[scale] * used
        grams = gram * (used[:, :, None] & used[:, None]) + np.diag(ridges)
        slopes = np.linalg.solve(grams, moments[..., None])[..., 0]
        scatter = (values**2).sum(axis=1)[scale] - (slopes * (2 * moments - slopes @ gram)).sum(
            axis=1
        )
        n_slopes = used.sum(axis=1) - 1
        variances = (np.maximum(scatter, 0) + 0.01) / np.maximum(size - n_slopes, 0.01)
        fits = log_slopes.sum(axis=1)[scale] - size / 2 * np.log(2 * math.pi * math.e * variances)
        fits -= n_slopes * (parameter_cost(size) - 0.5)
        best = int(fits.round(7).argmax())
        self.score, self._values = float(fits[best]), values[scale[best]]
        self.residuals = self._values - slopes[best] @ design
        self._design, self._parents, self._ridges = (
            a[used[best]] for a in (design, parents, ridges)
        )

    def strengths(self) -> tuple[Floats, float]:
        """Each parent's, and the share of variance left: for the residuals' sharp core, if any."""
        design, residuals = self._design, self.residuals
        for _ in range(_REWEIGHTINGS):
            # For a normal, the geometric mean of the residuals' sizes is 0.53 deviations.
            deviation = math.exp(np.log(abs(residuals) + 1e-4).mean()) / 0.53
            weighted = design / (1 + (residuals / deviation) ** 2)
            slopes = np.linalg.solve(
                weighted @ design.T + np.diag(self._ridges), weighted @ self._values
            )
            residuals = self._values - slopes @ design
        effects = (slopes * (self._parents == np.arange(self._parents.max() + 1)[:, None])) @ design
        return effects.std(axis=1) / deviation, deviation**2 / max(self._values.var(), deviation**2)


def _without_waves(family: Family, residuals: Floats) -> tuple[float, Floats]:
    """The gain of the first few waves along each continuous parent, and what they leave."""
    total, size = 0.0, len(residuals)
    for parent, codes in zip(family.parents, family.codes, strict=True):
        if (axis := parent.axis()).features is None:
            continue
        cells = axis.cells.take(codes)
        waves = np.cos(np.pi * _WAVES * ndtr(axis.features[:, NORMAL]))
        sums = waves @ np.bincount(cells, residuals, axis.size)
        slopes = sums / (waves**2 @ np.bincount(cells, minlength=axis.size) + _CURVE_RIDGE)
        scatter = residuals @ residuals + 0.01
        costs = parameter_cost(size) * (_WAVES[:, 0] + 2)  # the first also pays for the cubic's
        if (gains := size / 2 * np.cumsum(slopes * sums) / scatter - costs).max() > 0:
            # With ties the waves are not orthogonal, so the gain is measured, not foreseen.
            count = gains.argmax() + 1
            left = residuals - (slopes[:count] @ waves[:count]).take(cells)
            if (gain := size / 2 * math.log(scatter / (left @ left + 0.01)) - costs[count - 1]) > 0:
                total, residuals = total + gain, left
    return total, residuals


def indicators(column: Column, rows: Ints, level: int) -> NDArray:
    """Of a column's commonest cells, centred and scaled: their products are Pearson residuals."""
    axis, seen = column.axis(level), column.observed[rows]
    cells = axis.cells[column.codes[rows]]
    counts = np.bincount(cells[seen], minlength=axis.size)
    commonest = np.argsort(-counts, kind="stable")[:12, None]
    shares = counts[commonest] / max(seen.sum(), 1)
    scale = np.sqrt(shares * math.sqrt(seen.sum())) + 1e-9
    return (((cells == commonest) - shares) * seen / scale).astype(np.float32)


def _associations(table: Table, rows: Ints) -> NDArray:
    """For each pair of columns, their χ² statistic on a few cells, in standard units."""
    blocks = [indicators(column, rows, 6) for column in table.columns]
    sizes = np.array(list(map(len, blocks)))
    starts, stacked = np.cumsum(sizes) - sizes, np.concatenate(blocks)
    squares = (stacked @ stacked.T) ** 2
    statistic = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
    freedom = np.maximum(np.outer(sizes - 1, sizes - 1), 1)
    return (statistic - freedom) / np.sqrt(freedom)
