"""Moving a mixture of normals until its means are right.

Maximum likelihood on a log scale, or with long tails, does not match group means and slopes of the
child itself, and those are what people report. So the mixture is moved to solve the estimating
equations of quasi-likelihood (Wedderburn, 1974). As in least squares rows weigh the same, until
variances differ so much that the largest would decide alone. Each normal moves in proportion to
its variance, which costs the least likelihood.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np
from scipy.special import softmax

from symmotbf.algebra.numbers import Floats
from symmotbf.learning.conditionals.covariates import Covariate, Features, Predictors
from symmotbf.learning.conditionals.experts import ScaleFit, means_and_spreads
from symmotbf.learning.conditionals.regressions import Sample
from symmotbf.model.cpds.scales import LogScale, Scale

_STEPS, _STEPS_FOR_BLENDS = 4, 12  # of at most half a deviation each
_STEPS_FOR_SHARES = 50  # each of which at most doubles a class's odds
_RIDGE = 0.02  # in rows, or parents that are nearly collinear would move far apart
_CLOSE_SHARES = 0.02  # twice the total variation by which a blend may miss the classes' shares
_WILD_STEP = 1e100  # as where the scale is level at all rows, so that no step moves a mean
_ALIKE = 3.0  # rows whose log variances are within this of the median weigh the same


def reported(covariates: Mapping[int, Covariate], scale: Scale) -> list[Features]:
    """The features whose slopes people would compare with least squares."""
    is_log = isinstance(scale, LogScale)
    return [Features((at,), (own.reported(is_log),)) for at, own in covariates.items()]


def blending_bias(mixture: ScaleFit, rows: Sample, high: float, blended: Sequence[Sample]) -> float:
    """What blending adds to the overall mean; the arguments are as for `calibrated`."""
    means = mixture.moments(rows, high)[0]
    changes = sum(own.weights * (mixture.moments(own, high)[0] - means) for own in blended)
    return float(np.average(changes + 0 * means, weights=rows.weights))


def calibrated(
    mixture: ScaleFit,
    blocks: Sequence[Features],
    rows: Sample,
    y: Floats,
    high: float,
    blended: Sequence[Sample] = (),
) -> ScaleFit:
    """The mixture moved until the residuals of `y` are uncorrelated with these features.

    Each of `blended` is the same rows at other positions. Its weights are the shares of each row's
    mean that are taken there in place of at the row's own position.
    """
    parts = _parts(rows, blended)
    # Arrays are (normal or feature, position, row), and the rows' own position is the first.
    normals = map(mixture.at, samples := [rows, *blended])
    locations, deviations, shares = (np.stack(own, axis=1) for own in zip(*normals, strict=True))
    features = np.stack([_features(blocks, sample) for sample in samples], axis=1)
    own, counts = features[:, 0], shares[:, 0] * rows.weights
    sizes = counts.sum(axis=1)
    typical = np.exp((counts * np.log(deviations[:, 0])).sum(axis=1) / (sizes + 1e-300))
    pulls = (typical**2 / math.sqrt(sizes @ typical**2 / sizes.sum()))[:, None, None]
    shifts, precisions = np.zeros(len(features)), None
    tried = []
    for _ in range(_STEPS_FOR_BLENDS if blended else _STEPS):
        moved = locations + pulls * np.tensordot(shifts, features, 1)
        means, spreads = means_and_spreads(mixture.scale, moved, deviations, high)
        mean = (shares * means).sum(axis=0)
        if precisions is None:
            unit = np.abs(y - mean[0]).max() or 1.0
            squares = (spreads / unit) ** 2 + ((means - mean[0]) / unit) ** 2
            precisions = rows.weights * _precisions(
                (abs(parts) * shares * squares).sum(axis=(0, 1))
            )
        slopes = parts * (shares * spreads / deviations * pulls).sum(axis=0) / unit
        jacobian = (own * precisions) @ (features * slopes).sum(axis=1).T
        ridges = _RIDGE * abs(jacobian.diagonal()) / (own**2 @ rows.weights + 1e-9)
        ridges[0] = 0  # of the overall mean
        residuals = (y - (parts * mean).sum(axis=0)) / unit
        tried.append((rows.weights @ residuals**2, shifts))
        errors = own @ (precisions * residuals) - ridges * shifts
        step = np.linalg.solve(jacobian + np.diag(ridges + 1e-300), errors)
        if not abs(step).max() < _WILD_STEP:
            break
        size = math.sqrt(rows.weights @ (step @ own) ** 2 / rows.weights.sum())
        shifts = shifts + step / max(1, 2 * size)
        if size < 0.01:
            break
    if blended:  # Far apart, blends no longer add up, and steps can then do harm.
        shifts = min(tried, key=itemgetter(0))[1]
    loadings = np.outer(np.append(pulls, np.zeros(2 * len(pulls))), shifts)
    starts = np.cumsum([1, *(len(block.tables[0]) for block in blocks)])[:-1]
    intercepts, *lines = np.split(loadings, starts, 1)
    old = mixture.functions
    added = zip(blocks, lines, strict=True)
    new = Predictors(old.intercepts + intercepts[:, 0], [*old.parts, *added])
    return mixture._replace(functions=new)


def with_shares_kept(logits: Predictors, rows: Sample, blended: Sequence[Sample]) -> Predictors:
    """The logits, with intercepts that keep each class's overall share when they are blended."""
    values = np.stack([logits.at(own.positions, rows.size) for own in (rows, *blended)], axis=1)
    weights = _parts(rows, blended) * rows.weights / rows.weights.sum()
    wanted = np.average(softmax(values[:, 0], axis=0), axis=1, weights=rows.weights) + 1e-12
    shifts, tried = np.zeros(len(values)), []
    for _ in range(_STEPS_FOR_SHARES):
        shares = np.tensordot(softmax(values + shifts[:, None, None], axis=0), weights)
        tried.append((abs(shares - wanted).sum(), shifts))
        if tried[-1][0] < _CLOSE_SHARES:
            break
        shifts = shifts + np.log(wanted / shares.clip(wanted / 2, wanted * 2))
    return logits._replace(intercepts=logits.intercepts + min(tried, key=itemgetter(0))[1])


def _parts(rows: Sample, blended: Sequence[Sample]) -> Floats:
    """Each row's weights at its own position, and at the others. The first may be negative."""
    others = np.reshape([own.weights for own in blended], (-1, rows.size))
    return np.vstack([1 - others.sum(axis=0), others])


def _features(blocks: Sequence[Features], rows: Sample) -> Floats:
    return np.vstack([np.ones((1, rows.size)), *(block.at(rows.positions) for block in blocks)])


def _precisions(variances: Floats) -> Floats:
    logs = np.log(np.maximum(variances, 1e-30))
    logs -= np.median(logs)
    return np.exp(logs.clip(-_ALIKE, _ALIKE) - logs)
