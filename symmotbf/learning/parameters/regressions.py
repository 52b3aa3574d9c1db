"""The M-step of a linear Gaussian child: least squares on expected sufficient statistics.

For each state of the discrete parents, with continuous parents x and child y, the weights are
``w = Cov(x)⁻¹ Cov(x, y)``, the intercept is ``E[y] − w · E[x]``, and the variance the residual's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Bools, Floats, Ints
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.m_step import MStep, Settings, Values, location_and_scale
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.gaussian import (
    GaussianCPD,
    MultiplexerCPD,
    Regression,
    VectorGaussianCPD,
    constrained,
    has_density,
)

_LEAST_VARIANCE = 1e-12  # relative to the child's over all states
_LEAST_COUNT = 1e-100  # a state with a lower expected count has no cases


class _GaussianMoments(NamedTuple):
    """For each state, of the continuous parents and the child. Centred, to keep their digits."""

    counts: np.ndarray
    means: Floats
    scatter: Floats


def _pooled(
    states: Ints, size: int, weights: Floats, points: Floats
) -> tuple[_GaussianMoments, sparse.csc_array]:
    """The moments of weighted points, for each of `size` states; and the matrix that sums so."""
    by_state = sparse.csc_array((weights, states, np.arange(len(states) + 1)), (size, len(states)))
    counts = np.bincount(states, weights, size)
    means = by_state @ points / np.maximum(counts, _LEAST_COUNT)[:, None]
    offsets = points - means[states]
    if size < points.shape[1]:  # whichever loop is shorter
        owns = (states == state for state in range(size))
        scatter = np.stack([(offsets[own].T * weights[own]) @ offsets[own] for own in owns])
    else:
        scatter = np.stack([by_state @ (offsets * column[:, None]) for column in offsets.T], axis=1)
    return _GaussianMoments(counts, means, scatter), by_state


class GaussianMStep(MStep[_GaussianMoments]):
    """A regression for each state of the discrete parents. One without noise stays as it is.

    A scalar child is taken as a vector of one component.
    """

    parts = ("intercept", "weights", "variance")

    def __init__(self, template: GaussianCPD | MultiplexerCPD) -> None:
        super().__init__(template)
        self.start = template.regression._asdict()
        self._size = math.prod(len(parent.states) for parent in template.discrete_parents)
        self._continuous = [v for v in template.variables if isinstance(v, Continuous)]
        self._split = len(template.continuous_parents)
        self._width = len(self._continuous) - self._split
        self._type = template.covariance_type if isinstance(template, VectorGaussianCPD) else "full"
        self.has_noise = has_density(self._by_state(self.start).variance)

    @property
    def shape(self) -> object:
        return type(self.template), super().shape, self._type

    @property
    def variance_shape(self) -> object:
        """What CPDs must have in common for their variances to be tied."""
        return self._width, "full" if self._type == "tied" else self._type

    def statistics(self, cases: Cases) -> _GaussianMoments:
        names = {variable.name: at for at, variable in enumerate(self._continuous)}
        states, weights = cases.codes(self.template.discrete_parents), cases.weights.ravel()
        points = np.column_stack([cases.flat(cases.columns[name]) for name in names])
        moments, by_state = _pooled(states, self._size, weights, points)
        if cases.uncertain and cases.covariances is not None:
            # Hidden states go by component, observed ones by row; covariances may go by either.
            places = [names[name] for name in cases.uncertain]
            for place, row in zip(places, np.moveaxis(cases.covariances, -2, 0), strict=True):
                spread = np.broadcast_to(row, (*cases.weights.shape, len(places)))
                moments.scatter[:, place, places] += by_state @ spread.reshape(-1, len(places))
        return moments

    def _by_state(self, values: Values) -> Regression:
        """The parts with one axis for the states, and then one for the child's components."""
        shape, last = (self._size, self._width), ((), (self._split,), (self._width,))
        parts = zip(self.parts, last, strict=True)
        return Regression(*(values[part].reshape(shape + axis) for part, axis in parts))

    def moments(self, statistics: Sequence[_GaussianMoments]) -> tuple[Floats, Floats, Floats]:
        """Each state's count, and the means and covariances of the continuous parents and child."""
        sizes, centres, scatters = map(np.array, zip(*statistics, strict=True))
        states, centres = np.tile(np.arange(self._size), len(sizes)), np.concatenate(centres)
        (counts, means, scatter), _ = _pooled(states, self._size, sizes.ravel(), centres)
        scatter = scatter + scatters.sum(axis=0)  # between the batches of cases, and within them
        return counts, means, scatter / np.maximum(counts, _LEAST_COUNT)[:, None, None]

    def maximized(
        self, values: Values, statistics: Sequence[_GaussianMoments], settings: Settings
    ) -> Values:
        counts, means, covariance = self.moments(statistics)
        intercept, weights, variance = self._by_state(values)
        is_switch, split = isinstance(self.template, MultiplexerCPD), self._split
        fixed = {*settings.fixed, "intercept", "weights"} if is_switch else settings.fixed
        x, y = means[:, :split], means[:, split:]
        moves = (counts > _LEAST_COUNT) & has_density(variance)

        if "weights" not in fixed and weights.size:
            second = covariance
            if "intercept" in fixed:
                second = covariance + _outer(np.hstack([x, y - intercept]))
            weights = _least_squares(second[:, :split, :split], second[:, split:, :split], weights)
        offset = y - np.einsum("sij,sj->si", weights, x)
        intercept = intercept if "intercept" in fixed else offset
        is_collapsed = np.zeros(self._size, bool)
        if "variance" not in fixed and counts.any():
            identity = np.broadcast_to(np.identity(self._width), variance.shape)
            contrast = np.concatenate([-weights, identity], axis=2)
            residual = contrast @ covariance @ contrast.mT + _outer(offset - intercept)
            shares = counts / counts.sum()
            overall = shares @ (_diagonal(covariance)[:, split:] + (y - shares @ y) ** 2)
            floor = _LEAST_VARIANCE * np.where(overall > 0, overall, 1.0)
            residual = constrained((residual + residual.mT) / 2, self._type, counts)
            variance, is_collapsed = self._floored(residual, floor, variance)

        found = self._where(moves, values, intercept, weights, variance)
        if self._type == "tied":  # even in a state that has no cases
            found["variance"] = variance.reshape(values["variance"].shape)
        return {**found, "counts": counts * moves, "is_collapsed": is_collapsed[moves].any()}

    def _floored(self, residual: Floats, floor: Floats, old: Floats) -> tuple[Floats, Bools]:
        """Covariances with some noise in every direction, and which of them had too little."""
        floor = np.full_like(floor, floor.mean()) if self._type == "spherical" else floor
        least = np.minimum(floor, _diagonal(old))
        variances = np.maximum(_diagonal(residual), least)
        is_collapsed = (variances - floor).min(axis=1) <= 0
        if self._width == 1 or self._type in ("diag", "spherical"):
            return variances[..., None] * np.identity(self._width), is_collapsed
        # Components that are exact functions of each other get a ridge.
        scales = np.sqrt(np.maximum(variances, floor / _LEAST_VARIANCE))
        lowest = np.linalg.eigvalsh(residual / _outer(scales))[:, 0]
        ridge = np.maximum(_LEAST_VARIANCE - lowest, 0)[:, None] * scales**2
        return residual + ridge[..., None] * np.identity(self._width), lowest <= _LEAST_VARIANCE

    def _where(self, moves: Bools, old: Values, *new: Floats) -> dict[str, Floats]:
        """The new parts in the states that move, and the old ones elsewhere."""
        found = {}
        for part, array in zip(self.parts, new, strict=True):
            by_state = (
                np.reshape(a, (self._size, old[part].size // self._size))
                for a in (array, old[part])
            )
            found[part] = np.where(moves[:, None], *by_state).reshape(old[part].shape)
        return found

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        start, shape = self._by_state(self.start), (self._size, self._width)
        moments = location_and_scale(columns, self._continuous)
        (x, x_scales), (y, scales) = np.split(moments, [self._split], axis=1)
        for at, child in enumerate(self._continuous[self._split :]):
            if not np.isfinite(columns.get(child.name, np.nan)).any():
                centres, variances = start.intercept[:, at], start.variance[:, at, at]
                y[at], scales[at] = centres.mean(), math.sqrt(variances.mean() + centres.var())
        weights = rng.normal(0, 0.5, start.weights.shape) * scales[:, None] / x_scales
        intercept = rng.normal(y, scales, shape) - weights @ x
        variance = (scales**2 * rng.uniform(0.5, 1.5, shape))[..., None] * np.identity(self._width)
        variance = constrained(variance, self._type, np.ones(self._size))
        if isinstance(self.template, MultiplexerCPD):
            intercept, weights = start.intercept, start.weights
        return self._where(self.has_noise, self.start, intercept, weights, variance)

    def cpd(self, values: Values) -> CPD:
        old, child = self.template, self.template.child
        if isinstance(old, MultiplexerCPD):
            return MultiplexerCPD(child, old.switch, old.inputs, values["variance"])
        arrays = values["intercept"], values["variance"], values["weights"]
        return GaussianCPD(child, *arrays, old.parents, self._type)

    def substituted(
        self, values: Values, parents: Sequence[Name], shift: Floats, matrix: Floats
    ) -> Values:
        """The regression with ``shift + matrix @ x`` for some parents x, in states with cases."""
        names = [parent.name for parent in self.template.continuous_parents]
        places = [names.index(name) for name in parents]
        intercept, weights, variance = (array.copy() for array in self._by_state(values))
        intercept += weights[..., places] @ shift
        weights[..., places] = weights[..., places] @ matrix
        return {**values, **self._where(values["counts"] > 0, values, intercept, weights, variance)}

    def with_one_variance(self, members: Sequence[Values]) -> list[Values]:
        """Regressions like this one, with their variances pooled over them and their states."""
        owns = [values["variance"].reshape(-1, self._width**2) for values in members]
        pairs = list(zip(members, owns, strict=True))
        counts = np.concatenate([values.get("counts", np.zeros(len(own))) for values, own in pairs])
        pooled = np.average(np.vstack(owns), 0, counts if counts.any() else None)
        shared = {"is_collapsed": all(values.get("is_collapsed") for values in members)}
        return [
            {**v, **shared, "variance": np.resize(pooled, v["variance"].shape)} for v in members
        ]


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]


def _diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, 0, 1, 2)


def _least_squares(gram: Floats, targets: Floats, old: Floats) -> Floats:
    """Solve each state's normal equations; what they leave open keeps its old value."""
    scales = np.sqrt(_diagonal(gram))
    scales = np.where(scales > 0, scales, 1.0)
    inverse = np.linalg.pinv(gram / _outer(scales), 1e-13, hermitian=True)
    return old + (targets - old @ gram) / scales[:, None] @ inverse / scales[:, None]
