"""Posteriors estimated from weighted draws.

Moments and probabilities are weighted averages over the draws. The closed form, a spline or a
histogram, is fitted only when something asks for it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.frames import to_frame
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.regions.formulas import snapped
from symmotbf.algebra.regions.polyhedra import TIE
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.densities.tensors import grid_counts
from symmotbf.densities.univariate import fit_density
from symmotbf.model.distributions import (
    ContinuousDistribution,
    DiscreteDistribution,
    JointDistribution,
    state_index,
)

# With fewer draws than this a histogram stands in for the spline.
_LEAST_FITTED = 30
_LEAST_REPEATS = 3  # Two of a million draws may be the same float by chance, but hardly three.


def sampled_distribution(
    variables: Sequence[Variable], columns: Columns, weights: Floats, inflation: float = 1.0
) -> Any:
    """The distribution fitted to draws whose weights sum to one.

    `inflation` is the factor by which dependence between the draws raises an average's variance.
    """
    if len(variables) > 1:
        return SampledJoint(variables, columns, weights, inflation)
    kind = SampledDiscrete if isinstance(variables[0], Discrete) else SampledContinuous
    return kind(variables, columns, weights, inflation)


def with_atoms_found(
    variable: Variable, x: np.ndarray, weights: Floats
) -> tuple[Variable, np.ndarray]:
    """A continuous value that is drawn again and again is an atom; 1 − 0.7 is one at 0.3."""
    if isinstance(variable, Discrete):
        return variable, x
    values, counts = np.unique(x[weights > 0], return_counts=True)
    atoms = snapped(values[counts >= _LEAST_REPEATS], 0)
    atoms = atoms[np.diff(atoms, prepend=-np.inf) > TIE * abs(atoms)]
    if atoms.size:
        nearest = atoms[np.searchsorted((atoms[1:] + atoms[:-1]) / 2, x)]
        x = np.where(np.isclose(x, nearest, TIE, 0), nearest, x)
    return replace(variable, atoms=(*variable.atoms, *atoms.tolist())), x


class _Sampled:
    """A fitted distribution whose moments and probabilities are those of its draws."""

    def __init__(
        self, variables: Sequence[Variable], columns: Columns, weights: Floats, inflation: float
    ) -> None:
        kept = weights > 0
        self._variables, self._inflation = tuple(variables), inflation
        self._columns = {variable.name: columns[variable.name][kept] for variable in variables}
        self.weights = weights[kept]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self._variables

    @property
    def samples(self) -> pd.DataFrame:
        """The draws that have any weight, with that in a last column, "weight"."""
        frame = to_frame(self._variables, self._columns)
        frame.insert(frame.shape[1], "weight", self.weights, allow_duplicates=True)
        return frame

    @property
    def effective_size(self) -> float:
        """The number of independent, unweighted draws that would be as precise."""
        return float(1 / (self.weights @ self.weights) / self._inflation)

    def encoded(self) -> np.ndarray:
        """The first variable's draws, as state codes or floats."""
        return self._columns[self._variables[0].name]

    def average(self, values: Floats) -> tuple[float, float]:
        """The weighted mean of a value for each draw, and its standard error."""
        mean = float(self.weights @ values)
        return mean, math.sqrt(self._inflation) * float(
            np.linalg.norm(self.weights * (values - mean))
        )

    def _numbers(self, variable: Variable) -> Floats:
        column = self._columns[variable.name]
        return (
            np.array(variable.states, float)[column] if isinstance(variable, Discrete) else column
        )

    def _histogram(self) -> Form:
        """Weighted counts, with continuous variables in bins of equal frequency."""
        n_continuous = sum(isinstance(variable, Continuous) for variable in self._variables)
        n_bins = max(2, round(self.effective_size ** (1 / (2 + n_continuous))))
        bases = {
            v.name: _bins(v, self._columns[v.name], n_bins)
            for v in self._variables
            if isinstance(v, Continuous)
        }
        codes = dict(self._columns)
        codes |= {n: np.array(basis.starts)[basis.locate(codes[n])] for n, basis in bases.items()}
        shape = [
            len(v.states) if isinstance(v, Discrete) else bases[v.name].size
            for v in self._variables
        ]
        check_size(self._variables, shape, exact=False)
        counts = grid_counts(list(codes.values()), shape, self.weights)
        form = Form(self._variables, bases, counts.reshape(shape))
        for name in bases:
            widths = form.measure(name).reshape(-1, *[1] * (len(shape) - 1 - form.axis(name)))
            form = form.with_coefficients(form.coefficients / widths)
        return form

    @cached_property
    def form(self) -> Form:
        return self._histogram()

    def _state_errors(self) -> pd.Series:
        """The standard error of the probability of each combination of states."""
        shares = self.form.coefficients.ravel()
        squares = grid_counts(
            list(self._columns.values()), self.form.coefficients.shape, self.weights**2
        )
        variances = squares * (1 - shares) ** 2 + (squares.sum() - squares) * shares**2
        errors = np.sqrt(self._inflation * np.maximum(variances, 0))
        return pd.Series(errors, index=state_index(self._variables), name="standard_error")


def _bins(variable: Continuous, x: Floats, count: int) -> Basis:
    (low, high), atoms = variable.ends(False), variable.atoms_as(False)
    spread = x[~np.isin(x, atoms)]
    edges = np.quantile(spread, np.linspace(0, 1, count + 1)) if spread.size else np.zeros(0)
    edges[-1:] = np.minimum(np.nextafter(edges[-1:], math.inf), high)
    cuts = sorted({low, high, *edges.tolist()})
    is_filled = [bool(edges.size) and edges[0] <= cut < edges[-1] for cut in cuts[:-1]]
    return Basis(tuple(cuts), tuple(((0.0, 0),) * filled for filled in map(int, is_filled)), atoms)


class SampledDiscrete(_Sampled, DiscreteDistribution):
    @property
    def standard_error(self) -> pd.Series:
        """The standard error of each state's probability."""
        return self._state_errors()


class SampledContinuous(_Sampled, ContinuousDistribution):
    @property
    def variable(self) -> Any:
        return self._variables[0]

    @cached_property
    def form(self) -> Form:
        """A spline on the range of the draws, beside their share at each atom."""
        variable, histogram = self.variable, self._histogram()
        x, atoms = self._columns[variable.name], variable.atoms_as(False)
        spread = ~np.isin(x, atoms)
        if len(np.unique(x[spread])) < _LEAST_FITTED or self.effective_size < _LEAST_FITTED:
            return histogram
        weights = self.weights[spread]
        fitted = fit_density(x[spread], domain="data", weights=weights * self.effective_size).form
        (body,) = fitted.bases.values()
        if body.points:
            return histogram
        masses = histogram.coefficients[histogram.coefficients.size - len(atoms) :]
        coefficients = np.append(fitted.coefficients * weights.sum(), masses)
        return Form(
            [variable], {variable.name: body.within(variable.ends(False), atoms)}, coefficients
        )

    def moment(self, order: int) -> float:
        return self.average(self._numbers(self.variable) ** order)[0]

    def variance(self) -> float:
        return self.average((self._numbers(self.variable) - self.mean()) ** 2)[0]

    def cdf(self, x: Any) -> Any:
        values, cumulative = self._empirical
        x = self.variable.largest_seen_as(np.asarray(x, float))
        shares = cumulative[np.searchsorted(values, x, side="right")]
        return shares if shares.ndim else float(shares)

    def sf(self, x: Any) -> Any:
        return 1 - self.cdf(x)

    @cached_property
    def _empirical(self) -> tuple[Floats, Floats]:
        values = self._numbers(self.variable)
        order = np.argsort(values)
        cumulative = np.append(0, np.cumsum(self.weights[order]))
        return values[order], cumulative / cumulative[-1]

    @property
    def standard_error(self) -> float:
        """The standard error of the mean."""
        return self.average(self._numbers(self.variable))[1]


class SampledJoint(_Sampled, JointDistribution):
    def marginal(self, *names: Name | Variable) -> Any:
        variables = [self._variable(name) for name in self._names(names)]
        return sampled_distribution(variables, self._columns, self.weights, self._inflation)

    def covariance(self) -> pd.DataFrame:
        variables = self._numeric()
        matrix = np.cov([self._numbers(v) for v in variables], aweights=self.weights, ddof=0)
        names = [variable.name for variable in variables]
        return pd.DataFrame(np.atleast_2d(matrix), names, names)

    @property
    def standard_error(self) -> pd.Series:
        """The standard error of each probability; with continuous variables, of each mean."""
        if all(isinstance(variable, Discrete) for variable in self._variables):
            return self._state_errors()
        return pd.Series({v.name: self.average(self._numbers(v))[1] for v in self._numeric()})
