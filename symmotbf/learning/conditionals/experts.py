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
from symmotbf.learning.conditionals.covariates import Covariate, Features, Predictors, States
from symmotbf.learning.conditionals.regressions import AdditiveFit, Sample
from symmotbf.learning.data.table import thinned
from symmotbf.model.cpds.scales import Scale

PARAMETER_COST = 1.0  # in nats for each effective parameter: Akaike's
# The ridges of a feature on a normal's location, log deviation and logit, with the residuals'
# deviation as the unit. An infinite one means no effect.
_INTERCEPT, _EFFECT, _SHAPE, _NONE = (0.02, 4.0, 0.05), 4.0, (80.0, 0.2), math.inf
_LOG_DEVIATIONS = -7, 4  # a thousandth of the residuals' deviation is as sharp as any knots show
_MAX_NORMALS = 10
_ROWS_FOR_PATIENCE = 1000  # from which the search goes on past one split that fails
_LEAST_GAIN = 0.001  # nats a row, for a split: each normal costs every query a little
_SEARCH_ROWS, _FINAL_ENTRIES = 3000, 1 << 22  # the latter in rows times squared features
_SEARCH_STEPS, _FINAL_STEPS = 7, 12
_CONVERGED = 0.3  # nats that a step gains


class ScaleFit(NamedTuple):
    """Normals on a scale. The `functions` are their locations, log deviations and logits."""

    scale: Scale
    functions: Predictors
    n_parameters: float

    def at(self, rows: Sample) -> tuple[Floats, Floats, Floats]:
        """Each normal's location, deviation and weight, as (normal, row)."""
        locations, logs, logits = np.split(self.functions.at(rows.positions, rows.size), 3)
        return locations, np.exp(logs), _softmax(logits)

    def joint(self, rows: Sample, values: Floats) -> Floats:
        """Each normal's weight times its density, at the child's values on the scale."""
        locations, deviations, shares = self.at(rows)
        return shares / deviations * np.exp(-(((values - locations) / deviations) ** 2) / 2)

    def moments(self, rows: Sample, high: float) -> tuple[Floats, Floats]:
        """The child's mean at each row, and roughly its variance."""
        locations, deviations, shares = self.at(rows)
        means, spreads = means_and_spreads(self.scale, locations, deviations, high)
        mean = (shares * means).sum(axis=0)
        return mean, (shares * (spreads**2 + (means - mean) ** 2)).sum(axis=0)


def means_and_spreads(
    scale: Scale, locations: Floats, deviations: Floats, high: float
) -> tuple[Floats, Floats]:
    """The child's mean in each normal, and how far that moves for a deviation of its location."""
    means = scale.mean(locations, deviations, high)
    return means, (scale.mean(locations + deviations / 20, deviations, high) - means) * 20


def inflation_for(n_parameters: float, n_rows: float) -> float:
    """The variance of a new row's error over that of a regression's residuals, as in AICc."""
    return (n_rows + n_parameters + 1) / max(n_rows - n_parameters - 2, 1)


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


class _Role:
    """The features that act on locations, on log deviations or on logits, and their prior."""

    def __init__(self, features: Floats, start: Floats, ridges: Floats) -> None:
        self.used = np.flatnonzero(ridges < _NONE)
        self.features, self.start, self.ridges = (x[self.used] for x in (features, start, ridges))
        # Single precision halves the time of a Hessian; a little damping covers its rounding.
        self._singles, self._penalty = self.features.astype(np.float32), np.diag(self.ridges)
        self._damping = 1 + 1e-5 * np.identity(len(self.used))

    def inverses(self, curvatures: Floats) -> Floats:
        """For each normal, the inverse Hessian that these curvatures of the rows give."""
        scaled = (self._singles * own for own in np.sqrt(curvatures).astype(np.float32) + 1e-9)
        grams = np.array([own @ own.T for own in scaled], float)
        return np.linalg.inv(grams * self._damping + self._penalty)

    def step(self, coefficients: Floats, scores: Floats, inverses: Floats) -> None:
        """Move each normal's coefficients by Newton's step."""
        penalty = self.ridges * (coefficients[:, self.used] - self.start)
        gradient = scores @ self.features.T - penalty
        coefficients[:, self.used] += (inverses @ gradient[..., None])[..., 0]

    def n_parameters(self, inverses: Floats) -> float:
        return float((1 - self.ridges * inverses.diagonal(0, 1, 2)).sum())


class _EM:
    """The fit to some rows. `inflation` widens deviations for the error of the mean's own fit."""

    def __init__(
        self, features: Floats, values: Floats, weights: Floats, prior: Floats, inflation: float
    ) -> None:
        self.features, self.values, self.weights = features, values, weights
        self.start, self.inflation = np.zeros((3, 1, len(features))), inflation
        self.start[0, 0] = prior[0]
        self.roles = [
            _Role(features, *own) for own in zip(self.start[:, 0], prior[1:], strict=True)
        ]

    def state(self, coefficients: Floats) -> _State:
        locations, logs, logits = coefficients @ self.features
        logs = logs.clip(*_LOG_DEVIATIONS)
        residuals, shares = (self.values - locations) * np.exp(-logs), _softmax(logits)
        joint = shares * np.exp(np.maximum(-(residuals**2) / 2 - logs, -60))
        densities = joint.sum(axis=0)
        fit = float(self.weights @ np.log(densities))
        return _State(coefficients, residuals, logs, shares, joint / densities, fit)

    def run(self, coefficients: Floats, steps: int) -> _State:
        state = self.state(coefficients := coefficients.copy())
        roles = self.roles[: 2 + (len(state.shares) > 1)]
        for step in range(steps):
            counts, precision = state.responsibilities * self.weights, np.exp(-state.log_deviations)
            squares, expected = self.inflation * state.residuals**2, state.shares * self.weights
            scores = counts * precision * state.residuals, counts * (squares - 1), counts - expected
            # Each curvature errs on the high side, so that no step overshoots.
            curvatures = (
                counts * precision**2,
                counts * np.maximum(2, 1 + squares),
                1.3 * expected * (1.0001 - state.shares),
            )
            inverses = list(map(_Role.inverses, roles, curvatures))
            for at, role in enumerate(roles):
                role.step(coefficients[at], scores[at], inverses[at])
            before, state = state, self.state(coefficients)
            if step > 1 and abs(state.log_likelihood - before.log_likelihood) < _CONVERGED:
                break
        shares = 1, 1, 1 - 1 / len(state.shares)  # logits count only by their differences
        counted = (shares[at] * role.n_parameters(inverses[at]) for at, role in enumerate(roles))
        return state._replace(n_parameters=sum(counted))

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
        gates = self.roles[2].used[1:]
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
            cost = PARAMETER_COST * self.inflation * (state.n_parameters - best.n_parameters)
            is_better = state.log_likelihood - best.log_likelihood > cost + least
            best, failures = (state, 0) if is_better else (best, failures + 1)
        return best


def _blocks(
    covariates: Mapping[int, Covariate], mean: AdditiveFit, is_log: bool
) -> tuple[list[Features], Floats]:
    """The features; and for each the prior mean on a location, and its three ridges."""
    blocks, prior = [], [(0, *_INTERCEPT)]
    for block, loadings in mean.functions.parts:
        blocks.append(block.mixed(loadings / math.sqrt(mean.variance)))
        prior.append((1, _EFFECT, _NONE, _NONE))
    for at, covariate in covariates.items():
        shape, is_discrete = covariate.shape(), isinstance(covariate, States)
        lines = shape[:0] if is_discrete else covariate.linear(is_log)
        blocks.append(Features((at,), (np.vstack([lines, shape]),)))
        prior += [(0, _EFFECT, _NONE, _NONE)] * len(lines)
        prior += [(0, _EFFECT if is_discrete else _NONE, *_SHAPE)] * len(shape)
    return blocks, np.array(prior).T


def fit_mixture(
    covariates: Mapping[int, Covariate],
    rows: Sample,
    values: Floats,
    mean: AdditiveFit,
    is_log: bool,
) -> tuple[Predictors, float]:
    """The normals' functions for these values, around their `mean`; and their parameters."""
    blocks, prior = _blocks(covariates, mean, is_log)
    centre, unit = mean.functions.intercepts[0], math.sqrt(mean.variance)
    inflation = inflation_for(mean.n_parameters, rows.weights.sum())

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
    coefficients = state.coefficients.copy()
    coefficients[0] *= unit
    coefficients[:2, :, 0] += [[centre], [math.log(unit)]]
    sizes = [len(block.tables[0] if block.mix is None else block.mix) for block in blocks]
    intercepts, *loadings = np.split(
        coefficients.reshape(-1, prior.shape[1]), np.cumsum([1, *sizes])[:-1], 1
    )
    functions = Predictors(intercepts[:, 0], list(zip(blocks, loadings, strict=True)))
    return functions, state.n_parameters + mean.n_parameters - len(mean.functions.parts) - 1
