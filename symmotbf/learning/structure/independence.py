"""Tests of conditional independence. Each gives a p-value for columns named by position."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy.special import chdtrc, entr, gammaln, ndtr

from symmotbf.algebra.variables import Name
from symmotbf.checks import chosen
from symmotbf.densities.support import Floats
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.structure.counting import Counter, check_discrete, is_discrete
from symmotbf.learning.structure.residuals import Regressions, residual_p_value
from symmotbf.learning.table import Column, ContinuousColumn, Ints, Table

Test: TypeAlias = Callable[[int, int, Sequence[int]], float]

_EXPLAINED = 1e-10  # of a variance: what is left is rounding
_TWIN_CORRELATION = 0.95
_TWIN_INFORMATION = 0.8  # of the entropy of either column
_STEPS = 1024
_ZERO = 1e-6  # A lower G² is rounding, which the square root in χ²'s tail would swell.
_MOST_SWELLING = 3  # of the null mean of G² over its freedom; two rows reach 4 · log 2


class DataTest:
    """A test on `rows`, less those in which one of its columns has a gap."""

    def __init__(self, table: Table, rows: Ints) -> None:
        self.table, self.rows = table, rows
        self._is_gappy = [not column.observed.all() for column in table.columns]

    def are_twins(self, x: int, y: int) -> bool:
        """Whether two columns say nearly the same, perhaps in other units or with other labels."""
        rows, pair = self._complete([x, y]), [self.table.columns[at] for at in (x, y)]
        if not len(rows):
            return False
        if any(isinstance(column, ContinuousColumn) for column in pair):
            codes = np.array([column.codes[rows] for column in pair], dtype=float)
            return bool(abs(_correlations(codes)[0, 1]) > _TWIN_CORRELATION)
        shares = self._counter.counts([], [x, y], rows)[0] / len(rows)
        alone = [entr(shares.sum(axis=axis)).sum() for axis in (0, 1)]
        return bool(sum(alone) - entr(shares).sum() > _TWIN_INFORMATION * max(alone))

    def _complete(self, positions: Sequence[int]) -> Ints:
        seen = [self.table.columns[p].observed[self.rows] for p in positions if self._is_gappy[p]]
        return self.rows[np.logical_and.reduce(seen)] if seen else self.rows

    @cached_property
    def _counter(self) -> Counter:
        return Counter(self.table, self.rows)

    def _g_squared(self, x: int, y: int, given: Sequence[int]) -> float:
        return self._of_table(self._counter.counts(given, [x, y], self._complete([x, y, *given])))

    def _of_table(self, counts: Ints) -> float:
        """The p-value of G² for counts by (stratum, x, y)."""
        of_x, of_y = np.einsum("sxy->xs", counts), np.einsum("sxy->ys", counts)
        sizes, term = of_x.sum(axis=0), self._counter.x_log_x.take
        margins = term(of_x).sum() + term(of_y).sum() - term(sizes).sum()
        statistic = 2 * (term(counts).sum() - margins)
        freedom = np.maximum((of_x > 0).sum(axis=0) - 1, 0) @ ((of_y > 0).sum(axis=0) - 1)
        if not freedom or statistic < _ZERO:
            return 1.0
        null_mean = 2 * (_expected_terms(of_x, of_y, sizes) - margins)
        return float(chdtrc(min(max(freedom, null_mean), _MOST_SWELLING * freedom), statistic))


def _expected_terms(of_x: Ints, of_y: Ints, sizes: Ints) -> float:
    """The mean of ``Σ k · log k`` over the cells, if the rows of each stratum are shuffled.

    With margins r and c of n rows, a cell adds ``r · c / n · E log(1 + j)``, for the hypergeometric
    count j of r − 1 and c − 1 among n − 1. The mean of the logarithm falls short of the logarithm
    of the mean as for a Poisson count, in proportion to the variance.
    """
    r, c, n = of_x.astype(float, "C")[:, None], of_y.astype(float, "C"), np.maximum(sizes, 2.0)
    mean = np.maximum(r - 1, 0) * (np.maximum(c - 1, 0) / (n - 1))
    variance = mean * (n - r) * ((n - c) / ((n - 1) * np.maximum(n - 2, 1)))
    inverse = 1 / (1 + mean)
    shortfall = _shortfalls().take((inverse * _STEPS).astype(np.intp)) * inverse**2
    return float(np.vdot(np.log1p(mean) - variance * shortfall, r * (c / n)))


@cache
def _shortfalls() -> Floats:
    """``(log(1 + μ) − E log(1 + j)) · (1 + μ)² / μ`` for Poisson j, by steps of 1 / (1 + μ)."""
    means, j = np.geomspace(200, 1e-4, 100), np.arange(400)[:, None]
    expected = (np.exp(j * np.log(means) - means - gammaln(j + 1)) * np.log1p(j)).sum(axis=0)
    exact = (np.log1p(means) - expected) * (1 + means) ** 2 / means
    return np.interp(np.arange(_STEPS + 1) / _STEPS, [0, *1 / (1 + means)], [0.5, *exact])


class GSquared(DataTest):
    """``G² = 2 · Σ observed · log(observed / expected)``, against χ².

    Each combination of the given states has the degrees of freedom of the states that occur in it.
    In a sparse table G² averages more than their sum, and that average takes the sum's place.
    """

    def __init__(self, table: Table, rows: Ints) -> None:
        check_discrete(table, "the G² test", 'test="mixed"')
        super().__init__(table, rows)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> float:
        return self._g_squared(x, y, given)

    def among(self, positions: Sequence[int]) -> GSquared:
        """The test on only these columns, which are numbered afresh."""
        return GSquared(Table(tuple(self.table.columns[at] for at in positions)), self.rows)

    def independent_of(
        self, x: int, others: list[int], given: Sequence[int], alpha: float
    ) -> list[bool] | None:
        """Whether each p-value passes `alpha`, in one pass; None if that needs too much memory."""
        counter = self._counter
        counts = counter.against_all(given, x, self._complete([x, *given]))
        if counts is None:
            return None
        starts, term = counter.starts, counter.x_log_x.take
        of_x, of_y = np.add.reduceat(counts, starts, axis=2), counts.sum(axis=1)
        given_y = term(counts).sum(axis=(0, 1)) - term(of_y).sum(axis=0)
        alone = term(of_x).sum(axis=(0, 1)) - term(of_x.sum(axis=1)).sum(axis=0)
        statistic = 2 * (np.add.reduceat(given_y, starts) - alone)[others]
        n_x, n_y = (of_x > 0).sum(axis=1), np.add.reduceat(of_y > 0, starts, axis=1, dtype=int)
        freedom = ((n_x - 1) * (n_y - 1) * (n_x > 0)).sum(axis=0)[others]
        statistic[(freedom == 0) | (statistic < _ZERO)] = 0
        bounds = chdtrc(np.maximum(freedom, 1) * [[1], [_MOST_SWELLING]], statistic) > alpha
        # The null mean is costly, so it is found only where it could change the verdict.
        return [
            surely
            or (maybe and self._of_table(counts[..., starts[y] :][..., : counter.sizes[y]]) > alpha)
            for y, surely, maybe in zip(others, *bounds.tolist(), strict=True)
        ]


class FisherZ(DataTest):
    """``√(N − |given| − 3) · artanh(r)``, for the partial correlation r, against the normal."""

    def __init__(self, table: Table, rows: Ints) -> None:
        super().__init__(table, rows)
        self._values = np.array(list(map(_numbers, table.columns)))

    @cached_property
    def _correlations(self) -> Floats:
        return _correlations(self._values[:, self.rows])

    def __call__(self, x: int, y: int, given: Sequence[int]) -> float:
        positions = [x, y, *given]
        rows = self._complete(positions)
        if (freedom := len(rows) - len(given) - 3) < 1:
            return 1.0
        if rows is self.rows:
            matrix = self._correlations[np.ix_(positions, positions)]
        else:
            matrix = _correlations(self._values[positions][:, rows])
        left = matrix[:2, :2]
        if given:
            slopes = np.linalg.lstsq(matrix[2:, 2:], matrix[2:, :2], rcond=_EXPLAINED)[0]
            left = left - matrix[:2, 2:] @ slopes
        if min(left[0, 0], left[1, 1]) < _EXPLAINED:
            return 1.0
        partial = min(abs(left[0, 1]) / math.sqrt(left[0, 0] * left[1, 1]), 1 - 1e-15)
        return float(2 * ndtr(-math.sqrt(freedom) * math.atanh(partial)))


def _numbers(column: Column) -> Floats:
    if isinstance(column, ContinuousColumn):
        return column.values
    variable: Any = column.variable
    if len(variable.states) <= 2:
        return column.codes.astype(float)
    if not variable.is_numeric:
        raise SymMoTBFError(
            f'Fisher\'s z needs numbers, and {variable.name!r} holds labels; use test="mixed"'
        )
    return np.array(variable.states, dtype=float)[column.codes]


def _correlations(values: Floats) -> Floats:
    """Between the rows of `values`; zero for a constant one."""
    spreads = np.ptp(values, axis=1, keepdims=True)
    centred = (values - values.mean(axis=1, keepdims=True)) / np.where(spreads > 0, spreads, np.inf)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300
    return centred @ centred.T


class Mixed(DataTest):
    """G² among discrete columns, and otherwise a test on the residuals of flexible regressions."""

    @cached_property
    def _regressions(self) -> Regressions:
        return Regressions(self.table)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> float:
        positions = [x, y, *given]
        if not any(isinstance(self.table.columns[at], ContinuousColumn) for at in positions):
            return self._g_squared(x, y, given)
        return residual_p_value(
            *self._regressions.residuals(x, y, given, self._complete(positions))
        )


TESTS = {"g2": GSquared, "fisher_z": FisherZ, "mixed": Mixed}


def choose_test(test: Any, table: Table, rows: Ints) -> Test:
    """A test by its name, a user's function, or the default for the kinds of column."""
    if callable(test):
        return by_names(test, table.names)
    if test is None:
        is_continuous = all(isinstance(column, ContinuousColumn) for column in table.columns)
        test = "g2" if is_discrete(table) else "fisher_z" if is_continuous else "mixed"
    return chosen(TESTS, test, "test, if it is not a function,")(table, rows)


def by_names(test: Callable[..., Any], names: Sequence[Name]) -> Test:
    """A user's function of names, which returns a p-value, or True for independence."""

    def p_value(x: int, y: int, given: Sequence[int]) -> float:
        result: Any = test(names[x], names[y], frozenset(names[at] for at in given))
        if not (isinstance(result, Real | np.bool_) and 0 <= float(result) <= 1):
            raise SymMoTBFError(
                f"the test must return a p-value or a bool, and gave {result!r} "
                f"for {names[x]!r} and {names[y]!r}"
            )
        return float(result)

    return p_value
