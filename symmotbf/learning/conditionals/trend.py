"""A child's location as a sum of one step function for each parent.

A tree pays for every box. A trend fills many boxes for a few parameters, which is what nearly
linear dependence needs when rows are few.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.conditionals.trees import parameter_cost
from symmotbf.learning.data.scales import NORMAL
from symmotbf.learning.data.table import Axis, thinned

MAX_BOXES = 4096
_MAX_ROWS = 20_000
_LEAST_GAIN = 0.006  # nats a row, for twice the boxes
_TAIL_DEGREES = 3  # of the Student's t that weights the residuals


@dataclass(frozen=True)
class Trend:
    """`steps[j][cell]` is the part of the location that comes from the j-th of `axes`."""

    axes: Sequence[Axis]
    steps: Sequence[Floats]
    n_parameters: float = 0

    def at(self, codes: Sequence[Ints]) -> Floats:
        """The location of the rows with these codes."""
        parts = zip(self.axes, self.steps, codes, strict=True)
        return np.asarray(sum(step[axis.cells][code] for axis, step, code in parts))


def best_line(
    axes: Sequence[Axis], cells: Sequence[Ints], values: Floats, log_slopes: Floats
) -> tuple[int, float, Floats]:
    """The scale on which a linear Gaussian fits best, its penalised likelihood and residuals.

    `values` is (scale, row), and `log_slopes` the summed log-Jacobian of each scale.
    """
    n_scales, n_rows = values.shape
    blocks, owners = [np.ones((1, n_rows))], [-1]
    for axis, cell in zip(axes, cells, strict=True):
        if axis.features is None:
            blocks.append(cell == np.arange(1, axis.size)[:, None])
            owners += [-1] * (axis.size - 1)
        else:
            blocks.append(axis.features.T[:n_scales].take(cell, axis=1))
            owners += range(n_scales)
    design = np.concatenate(blocks, dtype=float)
    # Each scale regresses on the parents' features on that same scale.
    used = (np.array(owners) == np.arange(n_scales)[:, None]) | (np.array(owners) < 0)
    grams = (design @ design.T) * (used[:, :, None] & used[:, None]) + 0.01 * np.eye(len(design))
    slopes = np.linalg.solve(grams, ((values @ design.T) * used)[..., None])[..., 0]
    residuals = values - slopes @ design
    n_slopes = int(used[0].sum()) - 1
    variances = (np.einsum("sr,sr->s", residuals, residuals) + 0.01) / max(n_rows - n_slopes, 0.01)
    fits = log_slopes - n_rows / 2 * np.log(2 * math.pi * math.e * variances)
    scale = int(fits.round(7).argmax())
    return scale, float(fits[scale]) - n_slopes * (parameter_cost(n_rows) - 0.5), residuals[scale]


def fit_trend(
    ladders: Sequence[Sequence[Axis]], codes: Sequence[Ints], values: Floats, scale: int
) -> tuple[Trend, Floats]:
    """The trend of `values`, and each row's residual as if that row had been left out.

    `ladders` holds each parent's axes from coarse to fine; the coarsest that lose little are used.
    """
    rows = thinned(len(values), _MAX_ROWS)
    few_codes = [code[rows] for code in codes]
    finest, variance, _ = _regress([axes[-1] for axes in ladders], few_codes, values[rows], scale)
    axes = _resolution(ladders, few_codes, finest, variance)
    trend, _, leverage = _regress(axes, few_codes, values[rows], scale)
    residuals = values - trend.at(codes)
    residuals[rows] /= 1 - np.minimum(leverage, 0.9)
    return trend, residuals


def _terms(axis: Axis, scale: int) -> tuple[Floats, int]:
    """A parent's regressors for each cell, and how many of the first are hardly shrunk."""
    if axis.size == 1:
        return np.zeros((1, 0)), 0
    if axis.features is None:
        return np.eye(axis.size), 0
    z = axis.features[:, NORMAL]
    return np.column_stack([axis.features[:, scale], z, z**2 / 1.4, z**3 / 4]), 1


def _regress(
    axes: Sequence[Axis], codes: Sequence[Ints], values: Floats, scale: int
) -> tuple[Trend, float, Floats]:
    """A robust ridge regression: the trend, the residual variance and each row's leverage.

    Each parent's curvature, or its states' effects, has its own ridge, set by MacKay's updates.
    """
    terms = [_terms(axis, scale) for axis in axes]
    blocks = [
        term[axis.cells[code]] for (term, _), axis, code in zip(terms, axes, codes, strict=True)
    ]
    design = np.hstack([np.ones((len(values), 1)), *blocks])
    groups = [0]
    for at, (term, n_free) in enumerate(terms, 1):
        groups += [0] * n_free + [at] * (term.shape[1] - n_free)
    group = np.array(groups)
    ridge, weights = np.where(group > 0, 1, 1e-3), np.ones(len(values))
    for _ in range(5):
        weighted = design.T * weights
        inverse = np.linalg.inv(weighted @ design + np.diag(ridge))
        slopes = inverse @ (weighted @ values)
        squares = (values - design @ slopes) ** 2
        freedom = 1 - ridge * inverse.diagonal()
        variance = weights @ squares / max(len(values) - freedom.sum(), 1) + 1e-12
        wanted = variance * np.bincount(group, freedom) / (np.bincount(group, slopes**2) + 1e-12)
        ridge = np.where(group > 0, np.clip(wanted, 1e-3, 1e6)[group], ridge)
        weights = 1 / (_TAIL_DEGREES + squares / variance)
        weights /= weights.mean()
    ends = np.cumsum([1] + [term.shape[1] for term, _ in terms])
    steps = [term @ slopes[ends[at] : ends[at + 1]] for at, (term, _) in enumerate(terms)]
    steps[0] = steps[0] + slopes[0]
    leverage = np.einsum("rp,pr->r", design @ inverse, weighted)
    return Trend(axes, steps, float(freedom.sum()) - 1), float(variance), leverage


def _resolution(
    ladders: Sequence[Sequence[Axis]], codes: Sequence[Ints], finest: Trend, variance: float
) -> list[Axis]:
    """Refine the parent that gains most for its boxes, until none gains enough.

    Steps that are too coarse add their variance within a cell, v, to the residual's, and that
    costs ½ log(1 + v / variance) nats a row.
    """
    rungs, blur = [], []
    for ladder, code, axis, step in zip(ladders, codes, finest.axes, finest.steps, strict=True):
        rungs.append([Axis(np.zeros_like(axis.cells), True), *ladder])
        share = np.bincount(code, minlength=len(axis.cells)) / len(code) + 1e-12
        height = step[axis.cells]
        means = (
            (np.bincount(rung.cells, share * height) / np.bincount(rung.cells, share))[rung.cells]
            for rung in rungs[-1]
        )
        blur.append([float(share @ (height - mean) ** 2) for mean in means])
    chosen = [0] * len(ladders)
    while True:
        boxes = math.prod(rungs[at][rung].size for at, rung in enumerate(chosen))
        total = variance + sum(blur[at][rung] for at, rung in enumerate(chosen))
        moves = [(_LEAST_GAIN, -1, 0)]
        for at, now in enumerate(chosen):
            for rung in range(now + 1, len(rungs[at])):
                growth = rungs[at][rung].size / rungs[at][now].size
                if growth > 1 and boxes * growth <= MAX_BOXES:
                    gain = -math.log(max(1 - (blur[at][now] - blur[at][rung]) / total, 1e-12)) / 2
                    moves.append((gain / math.log2(growth), at, rung))
        _, at, rung = max(moves)
        if at < 0:
            return [rungs[at][rung] for at, rung in enumerate(chosen)]
        chosen[at] = rung
