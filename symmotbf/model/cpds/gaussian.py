"""Conditional linear Gaussian (CLG) CPDs.

In each state of the discrete parents the child is a linear regression on the continuous ones. A
variance of zero makes that an exact equation, which has a mass and no density.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.printing import Notation
from symmotbf.algebra.variables import Continuous, Discrete, Variable, distinct
from symmotbf.display.formulas import written, written_normal
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.parametric import ParametricCPD

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# An exact equation holds if it is met to this fraction of the size of its terms.
EQUALITY_TOLERANCE = 1e-12


class Regression(NamedTuple):
    """A Gaussian factor. Each array has a leading axis for each discrete parent."""

    intercept: Floats
    weights: Floats
    variance: Floats


def regression_of(cpd: CPD) -> Regression | None:
    """The Gaussian factor of a CPD that offers one."""
    return getattr(cpd, "regression", None)


class LinearGaussianCPD(ParametricCPD):
    """A CPD that offers a `regression`, which is all that exact Gaussian inference needs."""

    regression: Regression

    def __init__(self, child: Continuous, variance: object, parents: Iterable[Variable]) -> None:
        super().__init__(child, parents)
        if child != Continuous(child.name):
            raise SymMoTBFError(
                f"a Gaussian child must be continuous, unbounded and without atoms, not {child}; "
                f"declare it as Continuous({child.name!r}), or use DistributionCPD"
            )
        self.variance = self._read(variance, (), "variance")
        if (least := self.variance.min()) < 0:
            raise SymMoTBFError(f"the variance of {child.name!r} is negative: {least}")

    @cached_property
    def is_positive(self) -> bool:  # type: ignore[override]
        return bool(self.variance.all())

    @cached_property
    def is_singular(self) -> bool:  # type: ignore[override]
        return bool(((self.variance == 0) & self.regression.weights.any(axis=-1)).any())

    def _terms(self, columns: Columns) -> list[np.ndarray]:
        """What adds up to each row's mean."""
        states, (intercept, weights, _) = self._states(columns), self.regression
        parents = enumerate(self.continuous_parents)
        return [intercept[states], *(weights[..., j][states] * columns[p.name] for j, p in parents)]

    def log_density(self, columns: Columns) -> np.ndarray:
        x, variance = columns[self.child.name], self.variance[self._states(columns)]
        with np.errstate(all="ignore"):
            terms = self._terms(columns)
            residual = x - sum(terms)
            logs = -0.5 * (residual**2 / variance + np.log(variance)) - LOG_ROOT_TWO_PI
            if not self.is_positive:
                is_met = abs(residual) <= EQUALITY_TOLERANCE * sum(map(abs, terms))
                logs[np.isin(x, self._atoms)] = -np.inf
                logs = np.where(variance > 0, logs, np.where(is_met, 0.0, -np.inf))
        return np.where(np.isfinite(residual), logs, -np.inf)

    @cached_property
    def _atoms(self) -> np.ndarray:
        """The constants that the child can be. As at any atom, only a mass counts there."""
        intercept, weights, variance = self.regression
        return intercept[(variance == 0) & ~weights.any(axis=-1)]

    def log_table(self, columns: Columns, size: int) -> tuple[list[Discrete], np.ndarray]:
        free, logs = super().log_table(columns, size)
        if free and not self.is_positive:
            # A state that gives the value a mass rules out those that give it only a density.
            states = dict(zip(free, np.indices(logs.shape)[1:], strict=True))
            rows = (slice(None), *[None] * len(free))
            index = (
                states[p] if p in free else columns[p.name][rows] for p in self.discrete_parents
            )
            is_mass = (self.variance[tuple(index)] == 0) & (logs == 0)
            has_mass = is_mass.any(axis=tuple(range(1, logs.ndim)), keepdims=True)
            logs = np.where(has_mass & ~is_mass, -np.inf, logs)
        return free, logs

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        deviation = np.sqrt(self.variance)[self._states(columns)]
        return sum(self._terms(columns), deviation * rng.standard_normal(size))

    def _formula(self, index: tuple[int, ...], notation: Notation, digits: int) -> str:
        intercept, weights, variance = (array[index] for array in self.regression)
        mean = self._linear(intercept, weights, notation, digits)
        return written_normal(mean, written(variance, notation, digits), notation)


class GaussianCPD(LinearGaussianCPD, kind="gaussian", fields=["intercept", "weights", "variance"]):
    r"""A conditional linear Gaussian, :math:`y \sim N(a_s + w_s \cdot x, v_s)`.

    Here `x` holds the continuous parents and `s` the states of the discrete ones. Each argument is
    an array whose leading axes are the discrete parents, or a dict keyed by tuples of their states.

    Parameters
    ----------
    intercept, variance
        One number serves all states. With a variance of zero the child is exactly its mean.
    weights
        The last axis is the continuous parents, in order.

    Examples
    --------
    >>> x, y = Continuous("x"), Continuous("y")
    >>> print(GaussianCPD(y, intercept=1, variance=0.25, weights=[-2], parents=[x]))
    GaussianCPD(y | x)
    Normal(mean=1 - 2*x, variance=0.25)
    """

    def __init__(
        self,
        child: Continuous,
        intercept: object,
        variance: object,
        weights: object = None,
        parents: Iterable[Variable] = (),
    ) -> None:
        super().__init__(child, variance, parents)
        self.intercept = self._read(intercept, (), "intercept")
        self.weights = self._read(weights, (len(self.continuous_parents),), "weights")
        self.regression = Regression(self.intercept, self.weights, self.variance)
        self.n_parameters = sum(array.size for array in self.regression)


class MultiplexerCPD(LinearGaussianCPD):
    r"""A copy of the input that a switch chooses: :math:`y \sim N(x_s, v_s)` in state `s`.

    Parameters
    ----------
    inputs
        A continuous variable for each state of the switch, in order.
    variance
        Of the noise that is added to the copy: one number, or one for each state.
    """

    def __init__(
        self,
        child: Continuous,
        switch: Discrete,
        inputs: Iterable[Continuous],
        variance: object = 0.0,
    ) -> None:
        inputs = distinct(inputs, "the inputs of a multiplexer")  # type: ignore[assignment]
        if not isinstance(switch, Discrete) or not all(isinstance(x, Continuous) for x in inputs):
            raise SymMoTBFError("a multiplexer needs a discrete switch and continuous inputs")
        super().__init__(child, variance, [switch, *inputs])
        self.switch, self.inputs = switch, self.continuous_parents
        if (count := len(self.inputs)) != len(switch.states):
            raise SymMoTBFError(
                f"the switch {switch.name!r} has {len(switch.states)} states for {count} inputs; "
                "give one input for each state"
            )
        self.regression = Regression(np.zeros(count), np.identity(count), self.variance)
        self.n_parameters = int(np.count_nonzero(self.variance))
