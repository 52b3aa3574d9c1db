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
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.m_step import MStep, Settings, Values, location_and_scale
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.gaussian import GaussianCPD, MultiplexerCPD

_LEAST_VARIANCE = 1e-12  # relative to the child's over all states
_LEAST_COUNT = 1e-100  # a state with a lower expected count has no cases


class _GaussianMoments(NamedTuple):
    """For each state, of the continuous parents and the child. Centred, to keep their digits."""

    counts: np.ndarray
    means: Floats
    scatter: Floats


def _pooled(states: Ints, size: int, weights: Floats, points: Floats) -> _GaussianMoments:
    """The moments of weighted points, for each of `size` states."""
    by_state = sparse.csc_array((weights, states, np.arange(len(states) + 1)), (size, len(states)))
    counts = np.bincount(states, weights, size)
    means = by_state @ points / np.maximum(counts, _LEAST_COUNT)[:, None]
    offsets = points - means[states]
    scatter = [by_state @ (offsets * column[:, None]) for column in offsets.T]
    return _GaussianMoments(counts, means, np.stack(scatter, axis=1))


class GaussianMStep(MStep[_GaussianMoments]):
    """A regression for each state of the discrete parents. One without noise stays as it is."""

    parts = ("intercept", "weights", "variance")

    def __init__(self, template: GaussianCPD | MultiplexerCPD) -> None:
        super().__init__(template)
        self.start = template.regression._asdict()
        self._size = math.prod(template.variance.shape)
        self._continuous = [*template.continuous_parents, template.child]

    @property
    def shape(self) -> object:
        return type(self.template), super().shape

    def statistics(self, cases: Cases) -> _GaussianMoments:
        names = [variable.name for variable in self._continuous]
        states, weights = cases.codes(self.template.discrete_parents), cases.weights.ravel()
        points = np.column_stack([cases.flat(cases.columns[name]) for name in names])
        moments = _pooled(states, self._size, weights, points)
        if cases.uncertain and cases.covariances is not None:
            # Hidden states go by component, observed ones by row; covariances may go by either.
            places = [names.index(name) for name in cases.uncertain]
            for i, j in np.ndindex(len(places), len(places)):
                spread = weights * cases.flat(cases.covariances[..., i, j])
                moments.scatter[:, places[i], places[j]] += np.bincount(states, spread, self._size)
        return moments

    def maximized(
        self, values: Values, statistics: Sequence[_GaussianMoments], settings: Settings
    ) -> Values:
        sizes, centres, scatters = map(np.array, zip(*statistics, strict=True))
        states = np.tile(np.arange(self._size), len(sizes))
        counts, means, scatter = _pooled(states, self._size, sizes.ravel(), np.concatenate(centres))
        scatter = scatter + scatters.sum(axis=0)  # between the batches of cases, and within them
        covariance = scatter / np.maximum(counts, _LEAST_COUNT)[:, None, None]
        intercept, variance = values["intercept"].ravel(), values["variance"].ravel()
        weights = values["weights"].reshape(self._size, -1)
        is_switch = isinstance(self.template, MultiplexerCPD)
        fixed = {*settings.fixed, "intercept", "weights"} if is_switch else settings.fixed
        x, y = means[:, :-1], means[:, -1]

        if "weights" not in fixed and weights.size:
            second = covariance
            if "intercept" in fixed:
                shifted = np.column_stack([x, y - intercept])
                second = covariance + shifted[:, :, None] * shifted[:, None]
            weights = _least_squares(second[:, :-1, :-1], second[:, :-1, -1], weights)
        offset = y - (weights * x).sum(axis=1)
        intercept = intercept if "intercept" in fixed else offset
        floor = 0.0
        if "variance" not in fixed:
            contrast = np.column_stack([-weights, np.ones(self._size)])
            residual = np.einsum("si,sij,sj->s", contrast, covariance, contrast)
            overall = covariance[:, -1, -1] + (y - np.average(y, weights=counts)) ** 2
            floor = _LEAST_VARIANCE * (np.average(overall, weights=counts) or 1.0)
            variance = np.maximum(residual + (offset - intercept) ** 2, np.minimum(floor, variance))

        moves = (counts > _LEAST_COUNT) & (values["variance"].ravel() > 0)
        found = self._where(moves, values, intercept, weights, variance)
        counted = (counts * moves).reshape(values["variance"].shape)
        return {**found, "counts": counted, "is_collapsed": (variance[moves] <= floor).any()}

    def _where(self, moves: Bools, old: Values, *new: Floats) -> Values:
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
        start = self.start
        means, scales = location_and_scale(columns, self._continuous)
        if not np.isfinite(columns.get(self.template.child.name, np.nan)).any():
            means[-1] = start["intercept"].mean()
            scales[-1] = math.sqrt(start["variance"].mean() + start["intercept"].var())
        weights = rng.normal(0, 0.5, (self._size, len(means) - 1)) * scales[-1] / scales[:-1]
        intercept = rng.normal(means[-1], scales[-1], self._size) - weights @ means[:-1]
        variance = scales[-1] ** 2 * rng.uniform(0.5, 1.5, self._size)
        if isinstance(self.template, MultiplexerCPD):
            intercept, weights = start["intercept"], start["weights"]
        return self._where(start["variance"].ravel() > 0, start, intercept, weights, variance)

    def cpd(self, values: Values) -> CPD:
        old, child = self.template, self.template.child
        if isinstance(old, MultiplexerCPD):
            return MultiplexerCPD(child, old.switch, old.inputs, values["variance"])
        arrays = values["intercept"], values["variance"], values["weights"]
        return GaussianCPD(child, *arrays, old.parents)


def _least_squares(gram: Floats, targets: Floats, old: Floats) -> Floats:
    """Solve each state's normal equations; what they leave open keeps its old value."""
    scales = np.sqrt(np.einsum("sii->si", gram))
    scales = np.where(scales > 0, scales, 1.0)
    inverse = np.linalg.pinv(gram / scales[:, :, None] / scales[:, None], 1e-13, hermitian=True)
    misfit = (targets - np.einsum("sij,sj->si", gram, old)) / scales
    return old + np.einsum("sij,sj->si", inverse, misfit) / scales


def with_one_variance(members: Sequence[Values]) -> list[Values]:
    """The same regressions, with their variances pooled over all of them and all their states."""
    variances = np.concatenate([values["variance"].ravel() for values in members])
    counts = np.concatenate(
        [values.get("counts", 0 * values["variance"]).ravel() for values in members]
    )
    pooled = np.average(variances, weights=counts if counts.any() else None)
    shared = {"is_collapsed": all(values.get("is_collapsed") for values in members)}
    return [{**v, **shared, "variance": np.full(v["variance"].shape, pooled)} for v in members]
