"""Conditional linear Gaussian (CLG) CPDs.

In each state of the discrete parents the child is a linear regression on the continuous ones. A
variance of zero makes that an exact equation, which has a mass and no density. A vector child
is a chain of such regressions, one for each component.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, wraps
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.printing import Notation
from symmotbf.algebra.variables import Continuous, Discrete, Variable, distinct
from symmotbf.algebra.vectors import Vector, scalars
from symmotbf.checks import chosen
from symmotbf.display.formulas import written, written_normal
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.parametric import ParametricCPD, applied, written_array

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# An exact equation holds if it is met to this fraction of the size of its terms.
EQUALITY_TOLERANCE = 1e-12
COVARIANCE_TYPES = dict.fromkeys(("full", "diag", "spherical", "tied"))
_TYPING_ERROR = 1e-9  # in a correlation, by which a covariance may miss being what it should
_EXPLAINED = 1e-13  # what earlier components leave of a variance is rounding below this share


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

    def __init__(self, child: Any, variance: object, parents: Iterable[Variable | Vector]) -> None:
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

    def regressions_at(self, states: Columns, size: int) -> Regression:
        """The numbers for each row of the discrete parents' columns."""
        if index := self._states(states):
            return Regression(*(array[index] for array in self.regression))
        return Regression(*(array[None].repeat(size, axis=0) for array in self.regression))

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
    r"""A conditional linear Gaussian, $y \sim N(a_s + w_s \cdot x, v_s)$.

    Here `x` holds the continuous parents and `s` the states of the discrete ones. Each argument is
    an array whose leading axes are the discrete parents, or a dict keyed by tuples of their states.

    Parameters
    ----------
    intercept, variance
        One number serves all states. With a variance of zero the child is exactly its mean. For a
        `Vector` child they are a vector and a covariance matrix.
    weights
        The last axis is the continuous parents, in order; a `Vector` stands for its components.
        For a `Vector` child, the axis before that is its own components.
    covariance_type
        What a vector's covariance is, and stays in learning: "full", "diag", "spherical", or
        "tied", which is one full matrix for all states.

    Examples
    --------
    >>> x, y = Continuous("x"), Continuous("y")
    >>> print(GaussianCPD(y, intercept=1, variance=0.25, weights=[-2], parents=[x]))
    GaussianCPD(y | x)
    Normal(mean=1 - 2*x, variance=0.25)
    """

    whole: VectorGaussianCPD | None = None  # the vector's CPD, if this is a component's

    def __init__(
        self,
        child: Continuous | Vector,
        intercept: object,
        variance: object,
        weights: object = None,
        parents: Iterable[Variable | Vector] = (),
        covariance_type: str = "full",
    ) -> None:
        super().__init__(child, variance, parents)
        chosen(COVARIANCE_TYPES, covariance_type, "covariance_type")
        if covariance_type == "tied":
            raise SymMoTBFError(
                f'tie a scalar\'s variance with tied=[[({child.name!r}, "variance")]]'
            )
        self.covariance_type = covariance_type
        self.intercept = self._read(intercept, (), "intercept")
        self.weights = self._read(weights, (len(self.continuous_parents),), "weights")
        self.regression = Regression(self.intercept, self.weights, self.variance)
        self.n_parameters = sum(array.size for array in self.regression)

    # It takes a subclass's arguments too, but shows those of `__init__`, which `replaced` reads.
    @wraps(__init__, assigned=())  # type: ignore[misc]
    def __new__(cls, child: Any = None, *arguments: Any, **keywords: Any) -> Any:
        is_vector = cls is GaussianCPD and isinstance(child, Vector)
        return super().__new__(VectorGaussianCPD if is_vector else cls)


class VectorGaussianCPD(GaussianCPD):
    r"""What `GaussianCPD` is for a `Vector` child: $y \sim N(a_s + W_s x, \Sigma_s)$.

    A network holds it as its `components`.
    """

    child: Any

    def __init__(
        self,
        child: Vector,
        intercept: object,
        variance: object,
        weights: object = None,
        parents: Iterable[Variable | Vector] = (),
        covariance_type: str = "full",
    ) -> None:
        self.child, self.parents = child, scalars(parents)
        distinct(self.variables, "a CPD's child and parents")
        chosen(COVARIANCE_TYPES, covariance_type, "covariance_type")
        self.covariance_type, size = covariance_type, child.size
        self.intercept = self._shared(intercept, (size,), "intercept")
        self.weights = self._shared(weights, (size, len(self.continuous_parents)), "weights")
        variance = self._floats(variance, f"the variance of {child.name!r}")
        is_diagonal = not variance.ndim or (variance.shape == (size,) and not self._shape)
        variance = variance * np.identity(size) if is_diagonal else variance
        self.variance = self._shared(variance, (size, size), "variance")
        self._check_covariance()
        self.regression = Regression(self.intercept, self.weights, self.variance)
        self.is_positive = bool(has_density(self.variance).all())
        self.is_singular = not self.is_positive
        self.n_parameters = sum(map(self._n_parameters_of, range(size)))

    def _shared(self, values: object, last: tuple[int, ...], name: str) -> Floats:
        """As `_read`, but one array may serve all states, and one number a whole intercept."""
        if values is not None:
            values = array = self._floats(values, f"the {name} of {self.child.name!r}")
            if array.shape == last or (not array.ndim and len(last) == 1):
                values = np.broadcast_to(array, (*self._shape, *last))
        return self._read(values, last, name)

    def _check_covariance(self) -> None:
        what, kind = f"the variance of {self.child.name!r}", self.covariance_type
        deviations = np.sqrt(abs(np.diagonal(self.variance, 0, -2, -1)))
        scales = deviations[..., None] * deviations[..., None, :]

        def differs(other: Floats) -> bool:
            return bool((abs(self.variance - other) > _TYPING_ERROR * scales).any())

        if differs(self.variance.swapaxes(-2, -1)):
            raise SymMoTBFError(f"{what} must be a symmetric matrix")
        if differs(constrained(self.variance, kind, np.ones(self._shape))):
            raise SymMoTBFError(f"{what} is not {kind!r}, as its covariance_type says")
        correlations = self.variance / np.where(scales > 0, scales, 1)
        is_empty = (scales == 0) & (self.variance != 0)
        is_diagonal = np.count_nonzero(self.variance) == np.count_nonzero(deviations)
        spectrum = correlations if is_diagonal else np.linalg.eigvalsh(correlations)
        if is_empty.any() or spectrum.min() < -_TYPING_ERROR:
            raise SymMoTBFError(f"{what} must be positive semidefinite")

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The parents, then the child's components."""
        return (*self.parents, *self.child.components)

    def _n_parameters_of(self, at: int) -> int:
        """A component's share: its row of the intercept, the weights and a triangle."""
        states, kind = math.prod(self._shape), self.covariance_type
        row = {"diag": 1, "spherical": int(at == 0)}.get(kind, at + 1)
        return states * (1 + len(self.continuous_parents)) + row * (1 if kind == "tied" else states)

    def components(self) -> list[GaussianCPD]:
        """A scalar CPD for each component, whose product is this one."""
        cpds = self.marginal(range(self.child.size))
        for at, cpd in enumerate(cpds):
            vars(cpd).update(whole=self, n_rows=self.n_rows, n_parameters=self._n_parameters_of(at))
        return cpds

    def marginal(self, kept: Sequence[int]) -> list[GaussianCPD]:
        """The CPDs of some components, each given the parents and those before it."""
        children = [self.child.components[at] for at in kept]
        covariance = self.variance[..., kept, :][..., kept]
        is_chain = self.covariance_type in ("full", "tied")
        variances = np.diagonal(covariance, 0, -2, -1)
        intercept, weights = self.intercept[..., kept], self.weights[..., kept, :]
        if is_chain:
            unmixing, variances = _decorrelated(covariance)
            intercept = (unmixing @ intercept[..., None])[..., 0]
            weights = np.concatenate([unmixing @ weights, -unmixing], axis=-1)
        cpds = []
        for at, child in enumerate(children):
            earlier = children[:at] if is_chain else []
            own = weights[..., at, : len(self.continuous_parents) + len(earlier)]
            parents = *self.parents, *earlier
            cpds.append(GaussianCPD(child, intercept[..., at], variances[..., at], own, parents))
        return cpds

    def log_density(self, columns: Columns) -> np.ndarray:
        return np.sum([cpd.log_density(columns) for cpd in self.components()], axis=0)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        """A row of components for each row of the parents' columns."""
        columns = dict(columns)
        for cpd in self.components():
            columns[cpd.child.name] = cpd.draw(columns, size, rng)
        return np.column_stack([columns[name] for name in self.child.names])

    @property
    def title(self) -> str:
        return super().title.replace(type(self).__name__, "GaussianCPD", 1)

    def _repr_html_(self) -> None:
        """A summary is of scalars."""

    def plot(self, ax: Any = None, **style: Any) -> Any:
        raise SymMoTBFError(f"{self.title} has no one plot; draw one of its components()")

    def _formula(self, index: tuple[int, ...], notation: Notation, digits: int) -> str:
        intercept, weights, variance = (array[index] for array in self.regression)
        mean = self._linears(intercept, weights, notation, digits)
        if self.covariance_type in ("full", "tied"):
            return written_normal(mean, written_array(variance, notation, digits), notation)
        diagonal = written_array(variance.diagonal(), notation, digits)
        return written_normal(mean, applied("diag", diagonal, notation), notation)


def constrained(covariances: Floats, covariance_type: str, counts: Floats) -> Floats:
    """The likeliest covariances of a type, given those of each state's `counts` of residuals."""
    identity = np.identity(covariances.shape[-1])
    if covariance_type == "tied":
        pooled = np.tensordot(counts / counts.sum(), covariances, counts.ndim)
        return np.broadcast_to(pooled, covariances.shape)
    if covariance_type == "spherical":
        return np.diagonal(covariances, 0, -2, -1).mean(axis=-1)[..., None, None] * identity
    return covariances * identity if covariance_type == "diag" else covariances


def has_density(covariances: Floats) -> Any:
    """Whether each covariance has full rank."""
    if covariances.shape[-1] == 1:  # the common case, kept quick for large networks
        return covariances[..., 0, 0] > 0
    return _decorrelated(covariances)[1].all(axis=-1)


def _decorrelated(covariance: Floats) -> tuple[Floats, Floats]:
    """A unit lower triangle `U` that makes `U Σ Uᵀ` diagonal, and that diagonal, zeros and all."""
    size, left = covariance.shape[-1], covariance.copy()
    unmixing = np.zeros(covariance.shape) + np.identity(size)
    variances = np.diagonal(covariance, 0, -2, -1).copy()
    for j in range(size):
        pivot, later = left[..., j, j], slice(j + 1, None)
        variances[..., j] = pivot = np.where(pivot > _EXPLAINED * variances[..., j], pivot, 0)
        if left[..., later, j].any():
            shares = left[..., later, j, None] / np.where(pivot > 0, pivot, np.inf)[..., None, None]
            left[..., later, later] -= shares * left[..., None, j, later]
            unmixing[..., later, : j + 1] -= shares * unmixing[..., None, j, : j + 1]
    return unmixing, variances


class MultiplexerCPD(LinearGaussianCPD):
    r"""A copy of the input that a switch chooses: $y \sim N(x_s, v_s)$ in state `s`.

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
