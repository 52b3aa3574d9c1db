"""Conditional independence for columns of both kinds, from the residuals of two regressions.

If x and y are independent given z, any function of x less its mean given z is uncorrelated with
any such residual of y. An error in the two fitted means enters only as their product, so the test
keeps its level where the regressions are just roughly right. This is the idea of the generalised
covariance measure (Shah and Peters, 2020).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.data.table import Column, ContinuousColumn, Table, combinations

_MAX_INDICATORS = 12  # of a tested column: rarer states are pooled
_MAX_TERMS = 300  # of a regression, whose cost is cubic in them
_ROWS_FOR_A_TERM = 4  # at least, so that most degrees of freedom are left for the test
_NEGLIGIBLE = 1e-9  # a direction with a lower mean square is rounding


class Residualizer:
    """Each column's features, as (feature, row), and their residuals given other columns."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._features = list(map(_features, table.columns))

    def residuals(
        self, x: int, y: int, given: Sequence[int], rows: Ints
    ) -> tuple[Floats, Floats, int]:
        """Orthonormal residuals of x and of y, and the degrees of freedom that are left."""
        if len(rows) < 3:
            return np.empty((0, 0)), np.empty((0, 0)), 0
        discrete = [at for at in given if not isinstance(self.table.columns[at], ContinuousColumn)]
        group = combinations([self.table.columns[at] for at in discrete], rows)
        sizes = np.bincount(group)

        def centred(terms: Floats) -> Floats:
            """Each combination of the discrete columns has an intercept of its own."""
            means = np.array([np.bincount(group, term) for term in terms]).reshape(-1, len(sizes))
            return terms - (means / sizes)[:, group]

        curves = [self._features[at][:, rows] for at in given if at not in discrete]
        labels = [self._features[at][:, rows] for at in discrete]
        design = _orthonormal(centred(_design(curves, labels, len(rows))))
        first, second = (centred(self._features[at][:, rows]) for at in (x, y))
        first, second = (_orthonormal(own - own @ design.T @ design) for own in (first, second))
        return first, second, len(rows) - len(sizes) - len(design)


def residual_p_value(first: Floats, second: Floats, freedom: int) -> float:
    """The p-value of the residuals' covariances, against χ².

    Their variance is estimated in two ways, and the larger p-value counts. The one that takes the
    residuals as independent fails if both spreads vary with the given columns. The one from the
    rows' own products fails if states are so rare that their joint cell is empty.
    """
    if freedom < 2 or not len(first) or not len(second):
        return 1.0
    products = _products(first, second)
    pooled = freedom * (products.sum(axis=1) ** 2).sum()
    by_rows = (_orthonormal(products * first.shape[1]).sum(axis=1) ** 2).sum()
    return float(chdtrc(len(products), min(pooled, by_rows)))


def _features(column: Column) -> Floats:
    """Normal scores and their squares, which show a bend; or indicators of the states."""
    if isinstance(column, ContinuousColumn):
        ranks = pd.Series(column.values).rank().to_numpy()
        scores = ndtri(ranks / (column.observed.sum() + 1))
        return np.array([scores, scores**2])
    counts = np.bincount(column.codes[column.observed])
    commonest = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, _MAX_INDICATORS)]
    return (column.codes == commonest[:, None]).astype(float)


def _design(curves: list[Floats], labels: list[Floats], n_rows: int) -> Floats:
    """A spline in each continuous column, and products of pairs as far as the rows allow."""
    knots = np.linspace(-2, 2, round(n_rows**0.25) + 1)[:, None]
    splines = [np.vstack([own, np.maximum(own[0] - knots, 0) ** 2]) for own in curves]
    lines = [own[:1] for own in curves]
    terms = np.empty((0, n_rows))
    for bases, is_paired in ((splines, True), (curves, True), (curves, False), (lines, False)):
        pairs = [*itertools.combinations(curves, 2), *itertools.product(bases, labels)] * is_paired
        size = sum(map(len, bases)) + sum(len(a) * len(b) for a, b in pairs)
        if size <= min(n_rows / _ROWS_FOR_A_TERM, _MAX_TERMS) or bases is lines:
            terms = np.vstack([terms, *bases, *itertools.starmap(_products, pairs)])
            break
    return terms


def _products(first: Floats, second: Floats) -> Floats:
    return (first[:, None] * second).reshape(-1, first.shape[1])


def _orthonormal(terms: Floats) -> Floats:
    """Orthonormal rows with the same span. Terms are of order one, unless they are rounding."""
    sizes, directions = np.linalg.eigh(terms @ terms.T)
    kept = sizes > _NEGLIGIBLE * terms.shape[1]
    return (directions[:, kept] / np.sqrt(sizes[kept])).T @ terms
