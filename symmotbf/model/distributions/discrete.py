"""The distribution of one discrete variable, and tables of probabilities in pandas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import State
from symmotbf.errors import SymMoTBFError
from symmotbf.model.distributions.base import (
    Approximate,
    Univariate,
)
from symmotbf.model.simplification import search


class DiscreteDistribution(Univariate):
    """The distribution of one discrete variable; `d[state]` is a probability."""

    __iter__ = None

    def _like(self, form: Form) -> Any:
        return DiscreteDistribution.of(form)

    def _simplified(self, tolerance: float, basis: str | None) -> Any:
        form, error = search.shortest_table(self.form, tolerance)
        return SimplifiedDiscrete.of(form, error=error)

    def __getitem__(self, state: State) -> Any:
        form = self.form
        return form.arithmetic.shown(form.coefficients[self.variable.code(state)])

    def to_numpy(self) -> Floats:
        """The probabilities as floats, in the order of the states."""
        return self.form.coefficients.astype(float)

    def to_series(self) -> pd.Series:
        """The probabilities, indexed by state."""
        return series_of(self.form)

    def mode(self) -> State:
        return self.variable.states[self.to_numpy().argmax()]

    def cdf(self, x: Any) -> Any:
        """The probability of a state of at most `x`, for numeric states."""
        if not self.variable.is_numeric:
            raise SymMoTBFError(f"the states of {self.variable.name!r} are not numbers")
        reached = np.greater_equal.outer(
            np.asarray(x, float), np.array(self.variable.states, float)
        )
        if reached.ndim > 1:
            return reached @ self.to_numpy()
        return self.form.arithmetic.shown(self.form.coefficients[reached].sum())


class SimplifiedDiscrete(Approximate, DiscreteDistribution):
    """What `simplify` returns for a discrete variable."""


def series_of(form: Form) -> pd.Series:
    values = form.coefficients.ravel()
    values = numbers.elementwise(form.arithmetic.shown, values) if form.exact else values
    return pd.Series(values, index=state_index(form.variables), name="probability")


def state_index(variables: Sequence[Any]) -> pd.Index:
    """An index over every combination of states, the last variable changing fastest."""
    levels = [pd.Index(list(variable.states), name=variable.name) for variable in variables]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
