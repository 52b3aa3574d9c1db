"""Gaussian children: weighted least squares on expected moments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from symmotbf.algebra.evaluation import Columns
from symmotbf.inference.batch.expectations import Cases
from symmotbf.learning.parameters.estimator import Estimator, Goal, Values, location_and_scale
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.gaussian import GaussianCPD, MultiplexerCPD

_LEAST_VARIANCE = 1e-12  # relative to the child's over all states
_LEAST_ROWS = 1e-100


class _Moments(NamedTuple):
    """For each state, of the continuous parents and the child. Centred, to keep their digits."""

    rows: np.ndarray
    means: np.ndarray
    scatter: np.ndarray


def _pooled(states: np.ndarray, size: int, weights: np.ndarray, points: np.ndarray) -> _Moments:
    """The moments of weighted points, for each of `size` states."""
    by_state = sparse.csc_array((weights, states, np.arange(len(states) + 1)), (size, len(states)))
    rows = np.bincount(states, weights, size)
    means = by_state @ points / np.maximum(rows, _LEAST_ROWS)[:, None]
    offsets = points - means[states]
    scatter = [by_state @ (offsets * column[:, None]) for column in offsets.T]
    return _Moments(rows, means, np.stack(scatter, axis=1))


class Regressions(Estimator):
    """A regression for each state of the discrete parents. One without noise stays as it is."""

    parts = ("intercept", "weights", "variance")

    def __init__(self, template: Any) -> None:
        super().__init__(template)
        self.start = template.regression._asdict()
        self._size = math.prod(template.variance.shape)
        self._continuous = [*template.continuous_parents, template.child]

    @property
    def shape(self) -> Any:
        return type(self.template), super().shape

    def statistics(self, cases: Cases) -> _Moments:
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

    def maximized(self, values: Values, statistics: Sequence[Any], goal: Goal) -> Values:
        counts, centres, scatters = map(np.array, zip(*statistics, strict=True))
        states = np.tile(np.arange(self._size), len(counts))
        rows, means, scatter = _pooled(states, self._size, counts.ravel(), np.concatenate(centres))
        covariance = (scatter + scatters.sum(axis=0)) / np.maximum(rows, _LEAST_ROWS)[:, None, None]
        intercept, variance = values["intercept"].ravel(), values["variance"].ravel()
        weights = values["weights"].reshape(self._size, -1)
        is_switch = isinstance(self.template, MultiplexerCPD)
        fixed = {*goal.fixed, "intercept", "weights"} if is_switch else goal.fixed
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
            overall = covariance[:, -1, -1] + (y - np.average(y, weights=rows)) ** 2
            floor = _LEAST_VARIANCE * (np.average(overall, weights=rows) or 1.0)
            variance = np.maximum(residual + (offset - intercept) ** 2, np.minimum(floor, variance))

        moves = (rows > _LEAST_ROWS) & (values["variance"].ravel() > 0)
        found = self._where(moves, values, intercept, weights, variance)
        counted = (rows * moves).reshape(values["variance"].shape)
        return {**found, "rows": counted, "is_collapsed": (variance[moves] <= floor).any()}

    def _where(self, moves: np.ndarray, old: Values, *new: np.ndarray) -> Values:
        """The new parts in the states that move, and the old ones elsewhere."""
        found = {}
        for part, array in zip(self.parts, new, strict=True):
            rows = (
                np.reshape(a, (self._size, old[part].size // self._size))
                for a in (array, old[part])
            )
            found[part] = np.where(moves[:, None], *rows).reshape(old[part].shape)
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
        old = self.template
        if isinstance(old, MultiplexerCPD):
            return MultiplexerCPD(self._continuous[-1], old.switch, old.inputs, values["variance"])
        arrays = values["intercept"], values["variance"], values["weights"]
        return GaussianCPD(old.child, *arrays, old.parents)


def _least_squares(gram: np.ndarray, targets: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Solve each state's normal equations; what they leave open keeps its old value."""
    scales = np.sqrt(np.einsum("sii->si", gram))
    scales = np.where(scales > 0, scales, 1.0)
    inverse = np.linalg.pinv(gram / scales[:, :, None] / scales[:, None], 1e-13, hermitian=True)
    misfit = (targets - np.einsum("sij,sj->si", gram, old)) / scales
    return old + np.einsum("sij,sj->si", inverse, misfit) / scales


def with_one_variance(members: Sequence[Values]) -> list[Values]:
    """The same regressions, with their variances pooled over all of them and all their states."""
    variances = np.concatenate([values["variance"].ravel() for values in members])
    rows = np.concatenate(
        [values.get("rows", 0 * values["variance"]).ravel() for values in members]
    )
    pooled = np.average(variances, weights=rows if rows.any() else None)
    shared = {"is_collapsed": all(values.get("is_collapsed") for values in members)}
    return [{**v, **shared, "variance": np.full(v["variance"].shape, pooled)} for v in members]
