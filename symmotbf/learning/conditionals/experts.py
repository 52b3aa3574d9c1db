"""A mixture of normal regressions on one scale, grown from a single additive regression.

Each normal may rescale the inputs' effects and add a line to them, and has its own log-linear
deviation and logit. They are fitted by EM, with one Newton step for each M-step (Jordan and Jacobs,
1994). The normal that fits worst is split in two for as long as that raises a penalised likelihood.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.learning.conditionals.covariates import Block, Covariate, Functions, States
from symmotbf.learning.conditionals.regressions import Regression, Rows
from symmotbf.learning.data.table import thinned
from symmotbf.model.cpds.scales import Scale

PARAMETER_COST = 1.0  # in nats for each effective parameter: Akaike's
# The ridges of a feature on a normal's location, log deviation and logit, with the residuals'
# deviation as the unit. The value for "no effect" is large enough to mean it.
_INTERCEPT, _EFFECT, _SHAPE, _NONE = (0.02, 4.0, 0.05), 4.0, (80.0, 0.2), 1e8
_LOG_DEVIATIONS = -7, 4  # a thousandth of the residuals' deviation is as sharp as any knots show
_MAX_NORMALS = 10
_ROWS_FOR_PATIENCE = 1000  # from which the search goes on past one split that fails
_LEAST_GAIN = 0.001  # nats a row, for a split: each normal costs every query a little
_SEARCH_ROWS, _FINAL_ENTRIES = 3000, 1 << 22  # the final fit holds the features' products
_SEARCH_STEPS, _FINAL_STEPS = 10, 12
_CALIBRATION_STEPS = 4
_ALIKE = 3.0  # rows whose log variances are within this of the median weigh the same


class Mixture(NamedTuple):
    """Normals on a scale. The `functions` are their locations, log deviations and logits."""

    scale: Scale
    functions: Functions
    n_parameters: float

    def at(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Each normal's location, deviation and weight, as (normal, row)."""
        locations, logs, logits = np.split(self.functions.at(rows.positions, rows.size), 3)
        return locations, np.exp(logs), _softmax(logits)

    def joint(self, rows: Rows, values: Floats) -> Floats:
        """Each normal's weight times its density, at the child's values on the scale."""
        locations, deviations, shares = self.at(rows)
        return shares / deviations * np.exp(-(((values - locations) / deviations) ** 2) / 2)

    def moments(self, rows: Rows, high: float) -> tuple[Floats, Floats]:
        """The child's mean at each row, and roughly its variance."""
        locations, deviations, shares = self.at(rows)
        means, spreads = _means_and_spreads(self.scale, locations, deviations, high)
        mean = (shares * means).sum(axis=0)
        return mean, (shares * (spreads**2 + (means - mean) ** 2)).sum(axis=0)


def _means_and_spreads(
    scale: Scale, locations: Floats, deviations: Floats, high: float
) -> tuple[Floats, Floats]:
    """The child's mean in each normal, and how far that moves for a deviation of its location."""
    means = scale.mean(locations, deviations, high)
    return means, (scale.mean(locations + deviations / 20, deviations, high) - means) * 20


def _softmax(logits: Floats) -> Floats:
    shares = np.exp(logits - logits.max(axis=0))
    return shares / shares.sum(axis=0)


class _State(NamedTuple):
    """Coefficients as (role, normal, feature), with what they give at each (normal, row)."""

    coefficients: Floats
    residuals: Floats  # in deviations
    log_deviations: Floats
    shares: Floats
    responsibilities: Floats
    log_likelihood: float
    n_parameters: float = 0.0

    @property
    def score(self) -> float:
        return self.log_likelihood - PARAMETER_COST * self.n_parameters


class _EM:
    """The fit to some rows. `inflation` widens deviations for the error of the mean's own fit."""

    def __init__(
        self, features: Floats, values: Floats, weights: Floats, prior: Floats, inflation: float
    ) -> None:
        self.features, self.values, self.weights, self.inflation = (
            features,
            values,
            weights,
            inflation,
        )
        self.start, self.ridges = np.zeros((3, 1, len(features))), prior[1:, None]
        self.start[0, 0] = prior[0]
        self._products = (features[:, None] * features).reshape(-1, len(values)).T

    def state(self, coefficients: Floats) -> _State:
        locations, logs, logits = coefficients @ self.features
        logs = logs.clip(*_LOG_DEVIATIONS)
        residuals, shares = (self.values - locations) * np.exp(-logs), _softmax(logits)
        joint = shares * np.exp(np.maximum(-(residuals**2) / 2 - logs, -60))
        densities = joint.sum(axis=0)
        fit = float(self.weights @ np.log(densities))
        return _State(coefficients, residuals, logs, shares, joint / densities, fit)

    def run(self, coefficients: Floats, steps: int) -> _State:
        _, n_normals, size = coefficients.shape
        penalties, state = self.ridges[..., None] * np.identity(size), self.state(coefficients)
        for step in range(steps):
            counts, precision = state.responsibilities * self.weights, np.exp(-state.log_deviations)
            squares, expected = self.inflation * state.residuals**2, state.shares * self.weights
            scores = [
                counts * precision * state.residuals,
                counts * (squares - 1),
                counts - expected,
            ]
            # Each curvature errs on the high side, so that no step overshoots.
            curvatures = [
                counts * precision**2,
                counts * np.maximum(2, 1 + squares),
                1.3 * expected * (1.0001 - state.shares),
            ]
            grams = (np.concatenate(curvatures) @ self._products).reshape(3, n_normals, size, size)
            gradient = np.array(scores) @ self.features.T - self.ridges * (
                coefficients - self.start
            )
            coefficients = (
                coefficients + np.linalg.solve(grams + penalties, gradient[..., None])[..., 0]
            )
            before, state = state, self.state(coefficients)
            if step > 1 and abs(state.log_likelihood - before.log_likelihood) < 0.02:
                break
        freedom = np.linalg.solve(grams + penalties, grams).trace(axis1=2, axis2=3).sum(axis=1)
        return state._replace(n_parameters=freedom @ [1, 1, 1 - 1 / n_normals])

    def split(self, state: _State) -> Floats:
        """A start with one more normal, which mends the misfit that has the highest χ².

        A skewed or flat normal is split by location, and a long-tailed one by deviation. One whose
        residuals bend or twist along the inputs is split along one of them.
        """
        counts, e = state.responsibilities * self.weights, state.residuals.clip(-4, 4)
        sizes, squares = counts.sum(axis=1) + 1, e * e
        skews = (counts * e * (squares - 3)).sum(axis=1) ** 2 / (6 * sizes)
        peaks = (counts * ((squares - 6) * squares + 3)).sum(axis=1) / np.sqrt(24 * sizes)
        statistics = [skews + np.minimum(peaks, 0) ** 2, np.maximum(peaks, 0) ** 2]
        gates = np.flatnonzero(self.ridges[2, 0] < _NONE)[1:]
        z = (
            self.features[gates]
            - (means := counts @ self.features[gates].T / sizes[:, None])[..., None]
        )
        spreads = np.sqrt(np.einsum("mn,min->mi", counts, z * z) / sizes[:, None]) + 0.01
        z /= spreads[..., None]
        twists = ((counts * e)[:, None] * z @ z.mT) ** 2 / (1 + np.identity(len(gates)))
        statistics += list(twists.max(axis=2, initial=0).T / sizes - math.log(len(gates) ** 2 + 1))
        how, at = divmod(int(np.round(statistics, 6).argmax()), len(sizes))
        both, sides = [at, len(sizes)], np.array([-1, 1])
        split = np.concatenate([state.coefficients, state.coefficients[:, [at]]], axis=1)
        split[2, both, 0] -= math.log(2)
        if how == 0:
            deviation = math.exp(counts[at] @ state.log_deviations[at] / sizes[at])
            split[:2, both, 0] += 0.7 * deviation * sides, [-0.3, -0.3]
        elif how == 1:
            split[1, both, 0] += 0.5 * sides - 0.1
        else:
            split[2, both, gates[how - 2]] += sides / spreads[at, how - 2]
            split[2, both, 0] -= sides * means[at, how - 2] / spreads[at, how - 2]
        return split

    def grown(self) -> _State:
        best = state = self.run(self.start, _SEARCH_STEPS)
        least, failures = _LEAST_GAIN * self.weights.sum(), 0
        patience = 1 + (self.weights.sum() >= _ROWS_FOR_PATIENCE)
        while failures < patience and len(state.shares) < _MAX_NORMALS:
            state = self.run(self.split(state), _SEARCH_STEPS)
            best, failures = (
                (state, 0) if state.score > best.score + least else (best, failures + 1)
            )
        return best


def _blocks(
    covariates: Mapping[int, Covariate], mean: Regression, is_log: bool
) -> tuple[list[Block], Floats]:
    """The features; and for each the prior mean on a location, and its three ridges."""
    blocks, prior = [], [(0, *_INTERCEPT)]
    for block, loadings in mean.functions.parts:
        blocks.append(block.mixed(loadings / math.sqrt(mean.variance)))
        prior.append((1, _EFFECT, _NONE, _NONE))
    for at, covariate in covariates.items():
        shape, is_discrete = covariate.shape(), isinstance(covariate, States)
        lines = shape[:0] if is_discrete else covariate.linear(is_log)
        blocks.append(Block((at,), (np.vstack([lines, shape]),)))
        prior += [(0, _EFFECT, _NONE, _NONE)] * len(lines)
        prior += [(0, _EFFECT if is_discrete else _NONE, *_SHAPE)] * len(shape)
    return blocks, np.array(prior).T


def fit_mixture(
    covariates: Mapping[int, Covariate], rows: Rows, values: Floats, mean: Regression, is_log: bool
) -> tuple[Functions, float]:
    """The normals' functions for these values, around their `mean`; and their parameters."""
    blocks, prior = _blocks(covariates, mean, is_log)
    centre, unit = mean.functions.intercepts[0], math.sqrt(mean.variance)
    inflation = 1 + 2 * mean.n_parameters / rows.weights.sum()

    def em(most: int) -> _EM:
        some = rows.among(chosen := thinned(rows.size, most))
        features = np.vstack([np.ones((1, some.size)), *(b.at(some.positions) for b in blocks)])
        return _EM(features, (values[chosen] - centre) / unit, some.weights, prior, inflation)

    fit = em(_SEARCH_ROWS)
    state = fit.grown()
    if rows.size > _SEARCH_ROWS:
        fit = em(max(_SEARCH_ROWS, _FINAL_ENTRIES // prior.shape[1] ** 2))
    if rows.size > _SEARCH_ROWS or len(state.shares) > 1:
        state = fit.run(state.coefficients, _FINAL_STEPS)
    coefficients = state.coefficients * (prior[1:, None] < _NONE)
    coefficients[0] *= unit
    coefficients[:2, :, 0] += [[centre], [math.log(unit)]]
    sizes = [len(block.tables[0] if block.mix is None else block.mix) for block in blocks]
    intercepts, *loadings = np.split(
        coefficients.reshape(-1, prior.shape[1]), np.cumsum([1, *sizes])[:-1], 1
    )
    functions = Functions(intercepts[:, 0], list(zip(blocks, loadings, strict=True)))
    return functions, state.n_parameters + mean.n_parameters - len(mean.functions.parts) - 1


def calibrated(
    mixture: Mixture, blocks: list[Block], rows: Rows, y: Floats, high: float
) -> Mixture:
    """The mixture moved until the child's residuals are uncorrelated with these features.

    Maximum likelihood on a log scale, or with long tails, does not match group means and slopes of
    the child itself, and those are what people report. These are the estimating equations of
    quasi-likelihood (Wedderburn, 1974). As in least squares rows weigh the same, until variances
    differ so much that the largest would decide alone. Each normal moves in proportion to its
    variance, which costs the least likelihood.
    """
    locations, deviations, shares = mixture.at(rows)
    features = np.vstack([np.ones((1, rows.size)), *(b.at(rows.positions) for b in blocks)])
    counts = shares * rows.weights
    typical = np.exp((counts * np.log(deviations)).sum(axis=1) / (counts.sum(axis=1) + 1e-300))
    pulls = typical**2 / math.sqrt(counts.sum(axis=1) @ typical**2 / counts.sum())
    shifts, precisions = np.zeros(len(features)), None
    for _ in range(_CALIBRATION_STEPS):
        moved = locations + pulls[:, None] * (shifts @ features)
        means, spreads = _means_and_spreads(mixture.scale, moved, deviations, high)
        mean = (shares * means).sum(axis=0)
        if precisions is None:
            unit = np.abs(y - mean).max() or 1.0
            variances = (shares * ((spreads / unit) ** 2 + ((means - mean) / unit) ** 2)).sum(
                axis=0
            )
            logs = np.log(np.maximum(variances, 1e-30))
            logs -= np.median(logs)
            precisions = rows.weights * np.exp(logs.clip(-_ALIKE, _ALIKE) - logs)
        slopes = (shares * spreads / deviations * pulls[:, None]).sum(axis=0) / unit
        jacobian = (features * (precisions * slopes)) @ features.T
        jacobian += np.diag(1e-9 * jacobian.diagonal() + 1e-300)
        step = np.linalg.solve(jacobian, features @ (precisions * (y - mean) / unit))
        size = math.sqrt(rows.weights @ (step @ features) ** 2 / rows.weights.sum())
        shifts += step / max(1, 2 * size)
        if size < 0.01:
            break
    loadings = np.outer(np.append(pulls, np.zeros(2 * len(pulls))), shifts)
    intercepts, *parts = np.split(
        loadings, np.cumsum([1, *(len(b.tables[0]) for b in blocks)])[:-1], 1
    )
    old = mixture.functions
    new = Functions(
        old.intercepts + intercepts[:, 0], [*old.parts, *zip(blocks, parts, strict=True)]
    )
    return mixture._replace(functions=new)
