"""Tests of conditional independence. Each gives a p-value for columns named by position."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy.special import chdtrc, ndtr

from symmotbf.algebra.variables import Name
from symmotbf.densities.support import Floats
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.options import chosen
from symmotbf.learning.structure.counting import Counter, check_discrete, is_discrete
from symmotbf.learning.structure.residuals import Regressions, residual_p_value
from symmotbf.learning.table import Column, ContinuousColumn, Ints, Table

Test: TypeAlias = Callable[[int, int, Sequence[int]], float]

_EXPLAINED = 1e-10  # of a variance: what is left is rounding


class _DataTest:
    """A test on `rows`, less those in which one of its columns has a gap."""

    def __init__(self, table: Table, rows: Ints) -> None:
        self.table, self.rows = table, rows
        self._is_gappy = [not column.observed.all() for column in table.columns]

    def _complete(self, positions: Sequence[int]) -> Ints:
        seen = [self.table.columns[p].observed[self.rows] for p in positions if self._is_gappy[p]]
        return self.rows[np.logical_and.reduce(seen)] if seen else self.rows

    @cached_property
    def _counter(self) -> Counter:
        return Counter(self.table, self.rows)

    def _g_squared(self, x: int, y: int, given: Sequence[int]) -> float:
        counts = self._counter.counts(given, [x, y], self._complete([x, y, *given]))
        return float(self._p_values(counts, [0])[0])

    def _p_values(self, counts: Ints, starts: Any) -> Floats:
        """G² for counts by (stratum, x, y), where the states of each y begin at one of `starts`."""
        of_x, of_y = np.add.reduceat(counts, starts, axis=2), counts.sum(axis=1)
        term = self._counter.x_log_x.take
        given_y = term(counts).sum(axis=(0, 1)) - term(of_y).sum(axis=0)
        alone = term(of_x).sum(axis=(0, 1)) - term(of_x.sum(axis=1)).sum(axis=0)
        statistic = 2 * (np.add.reduceat(given_y, starts) - alone)
        n_x, n_y = (of_x > 0).sum(axis=1), np.add.reduceat(of_y > 0, starts, axis=1, dtype=int)
        freedom = ((n_x - 1) * (n_y - 1) * (n_x > 0)).sum(axis=0)
        # A statistic of zero comes out as rounding, which the square root in χ²'s tail would swell.
        is_positive = (freedom > 0) & (statistic > 1e-6)
        return np.where(is_positive, chdtrc(np.maximum(freedom, 1), abs(statistic)), 1.0)


class GSquared(_DataTest):
    """``G² = 2 · Σ observed · log(observed / expected)``, against χ².

    Each combination of the given states has the degrees of freedom of the states that occur in it.
    """

    def __init__(self, table: Table, rows: Ints) -> None:
        check_discrete(table, "the G² test", 'test="mixed"')
        super().__init__(table, rows)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> float:
        return self._g_squared(x, y, given)

    def among(self, positions: Sequence[int]) -> GSquared:
        """The test on only these columns, which are numbered afresh."""
        return GSquared(Table(tuple(self.table.columns[at] for at in positions)), self.rows)

    def against_all(self, x: int, given: Sequence[int]) -> Floats | None:
        """The p-value of x and each column, in one pass; None if that needs too much memory."""
        counts = self._counter.against_all(given, x, self._complete([x, *given]))
        return None if counts is None else self._p_values(counts, self._counter.starts)


class FisherZ(_DataTest):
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


class Mixed(_DataTest):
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
