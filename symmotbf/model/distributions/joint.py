"""The distribution of several variables, and the choice of a kind for any form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sympy

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.encoding import encoded
from symmotbf.algebra.form import Form
from symmotbf.algebra.frames import as_seen, to_frame
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.scaling import observed, rescaled
from symmotbf.algebra.variables import Continuous, Discrete, Name, State, Variable
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError
from symmotbf.model.distributions.base import (
    Distribution,
    expectation,
)
from symmotbf.model.distributions.continuous import ContinuousDistribution
from symmotbf.model.distributions.discrete import DiscreteDistribution, series_of


class JointDistribution(Distribution):
    """The distribution of several variables of either kind."""

    __iter__ = None

    def _like(self, form: Form) -> Any:
        return distribution_of(form)

    def __getitem__(self, states: tuple[State, ...]) -> Any:
        """The probability of one state for each variable, in order."""
        if not isinstance(states, tuple) or len(states) != len(self.variables):
            raise SymMoTBFError(f"give one state for each of {self.form.names}")
        return self._shown(self.restrict(dict(zip(self.form.names, states, strict=True))).form)

    def pdf(self, values: Mapping[Name, Any]) -> Any:
        """The joint density at values that broadcast together, or at the rows of a frame."""
        if self.form.exact and isinstance(values, Mapping):
            given = [values.get(name) for name in self.form.bases]
            if all(np.ndim(value) == 0 for value in values.values()):
                if any(isinstance(x, sympy.Expr) and not x.is_Number for x in given):
                    states = {
                        v.name: values[v.name] for v in self.variables if isinstance(v, Discrete)
                    }
                    symbols = [self._variable(name).symbol for name in self.form.bases]
                    return self.restrict(states).expr.subs(zip(symbols, given, strict=True))
                if not (point := self.restrict(values)).variables:
                    return self._shown(point.form)
        density = np.maximum(self(values), 0)
        return density if density.ndim else float(density)

    def logpdf(self, values: Mapping[Name, Any]) -> Any:
        return self._log_density(values)

    def marginal(self, *names: Name) -> Any:
        """The distribution of the named variables."""
        kept = self._names(names)
        if not kept:
            raise SymMoTBFError("name at least one variable to keep")
        dropped = [name for name in self.form.names if name not in kept]
        marginal = self._like(self.form.marginalized(dropped).ordered(kept))
        marginal._origin = self._origin
        return marginal

    @constants.in_own_context
    def given(self, values: Mapping[Name, Any]) -> Any:
        """The distribution of the other variables, given values of some."""
        variables = map(self._variable, values)
        points = {v.name: encoded(v, x) for v, x in zip(variables, values.values(), strict=True)}
        if not (rest := [name for name in self.form.names if name not in points]):
            raise SymMoTBFError("every variable is given, so there is no distribution left")
        if self._origin:
            return self._origin.given(points).answer(rest)
        form = self._at(points)
        total = constants.cancelled(form.total())
        if not total or (not form.exact and total < 0):
            raise ImpossibleEvidenceError(f"{dict(values)} has density zero")
        return self._like(normalized(form))

    def _at(self, points: Mapping[Name, numbers.Number]) -> Form:
        """The density at some encoded values, up to a constant."""
        form = self.form
        for name, value in points.items():
            form = form.beside_floats() if numbers.is_float(value) else form
            form = observed(form, name, value).form
        return rescaled(form).form

    def _numeric(self) -> list[Variable]:
        return [v for v in self.variables if isinstance(v, Continuous) or v.is_numeric]

    def mean(self) -> pd.Series:
        """The mean of each variable that is continuous or has numeric states."""
        return pd.Series({v.name: self.marginal(v.name).mean() for v in self._numeric()})

    def covariance(self) -> pd.DataFrame:
        """The covariances of the variables that are continuous or have numeric states."""
        variables = self._numeric()
        means = {v: expectation(self.form, v, 1, 0).total() for v in variables}

        def entry(a: Variable, b: Variable) -> Any:
            if a is b:
                return self.marginal(a.name).variance()
            product = expectation(expectation(self.form, a, 1, means[a]), b, 1, means[b])
            return self.form.arithmetic.shown(product.total())

        names = [variable.name for variable in variables]
        return pd.DataFrame([[entry(a, b) for b in variables] for a in variables], names, names)

    def mode(self) -> dict[Name, State]:
        """The most probable combination of states."""
        self._require_discrete("mode")
        codes = np.unravel_index(self._floats.coefficients.argmax(), self.form.coefficients.shape)
        return {
            v.name: as_seen(v, np.array([c])).tolist()[0]
            for v, c in zip(self.variables, codes, strict=True)
        }

    def to_series(self) -> pd.Series:
        """The probabilities, indexed by combination of states."""
        self._require_discrete("to_series")
        return series_of(self.form)

    def _require_discrete(self, method: str) -> None:
        if self.form.bases:
            raise SymMoTBFError(f"{method}() needs discrete variables, not {list(self.form.bases)}")

    def sample(self, size: int, rng: Any = None) -> pd.DataFrame:
        """Independent draws, a column for each variable."""
        return to_frame(self.variables, self._draw(size, rng))


def distribution_class(variables: Sequence[Variable]) -> type[Distribution]:
    if len(variables) != 1:
        return JointDistribution
    return DiscreteDistribution if isinstance(variables[0], Discrete) else ContinuousDistribution


def distribution_of(form: Form) -> Any:
    """The distribution of the right kind for a normalised form."""
    return distribution_class(form.variables).of(form)


def point_form(variable: Variable, value: numbers.Number) -> Form:
    """One at an encoded value, and zero elsewhere."""
    if isinstance(variable, Continuous):
        return Form.indicator(variable, value, value)
    return Form.of_states(variable, [value])


def point_mass(variable: Variable, value: numbers.Number) -> Any:
    """All the mass on one encoded value, which for a continuous variable becomes its atom."""
    if isinstance(variable, Continuous):
        variable = Continuous(variable.name, variable.low, variable.high, (value,))
    return distribution_of(point_form(variable, value))
