"""What it costs a fitted conditional to see an input only through knots, in nats a row.

Between two knots the CPD blends their two distributions. For normals whose locations lie Δ apart,
the blend's shape costs about `0.0014 (Δ/σ)**4`. Once Δ passes about 1.6σ the normals can no longer
give back the variance that it adds, and the cost grows as `log(Δ/σ)`. A curve also loses its bends,
and logits cost the divergence of the blended probabilities.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from symmotbf.algebra.numbers import Bools, Floats, Ints
from symmotbf.algebra.variables import Discrete
from symmotbf.learning.conditionals.conditional import Conditional, Outcome
from symmotbf.learning.conditionals.covariates import Features, Predictors, Values
from symmotbf.learning.conditionals.knots import Spacing
from symmotbf.learning.conditionals.regressions import Sample
from symmotbf.learning.data.table import thinned
from symmotbf.model.cpds.additive import LEAST_VARIANCE_FOR_A_STEP
from symmotbf.model.cpds.scales import NormalScores

TOLERANCE = 4e-4  # nats a row for each input, which is about 0.01 in total variation
COARSE_LOSS = 0.05  # nats a row, from which the knots beside a row lie far from it
_BLEND_COST, _MOST_BLEND_COST = 0.0014, 0.015
_FOR_CORNERS = 3  # times a small divergence more: probabilities are read off a curve
_SAMPLE_ROWS = 200
_CELL_COUNTS = np.round(2 ** np.arange(0, 8.2, 1 / 3))
_WORTH_THE_TREND = 0.02  # nats a row
_OWN_WIDTH = 1.0  # of a cell of a child's own density, in its deviations
_DETAIL_WIDTH = 0.6  # of the same, in cells of the marginal behind its normal scores
_SHARPEST = 0.02  # of a conditional's overall deviation: a sharper normal asks for no more knots


class Sensitivity:
    """A conditional at a sample of its rows, which has each input's extremes."""

    def __init__(self, fit: Conditional) -> None:
        extremes = [f(x) for x in fit.columns.values() for f in (np.argmin, np.argmax)]
        self.sample = np.union1d(thinned(fit.rows.size, _SAMPLE_ROWS), extremes).astype(np.intp)
        self.fit, self.rows = fit, fit.rows.among(self.sample)
        self._weights = self.rows.weights / self.rows.weights.sum()
        self._logits = fit.classes and fit.classes.at(self.rows.positions, self.rows.size)
        self._body = 1.0 if self._logits is None else softmax(self._logits, axis=0)[0]
        self._mixture = fit.mixtures[0][1] if fit.mixtures else None
        self._normals = self._mixture and self._mixture.at(self.rows)
        self.roundings: list[Rounding] = []
        self._totals: dict[tuple[int, ...], float] = {}

    def _changes(self, functions: Predictors, at: int, positions: Floats) -> Floats:
        """(function, end, trial, row): each function's change if the input were at `positions`."""
        own, size = functions.involving(at), self.rows.size
        inputs = {other for block, _ in own.parts for other in block.inputs}
        moved = {
            other: np.tile(self.rows.positions[other], positions.size // size) for other in inputs
        }
        values = own.at(moved | {at: positions.ravel()}, positions.size)
        return (
            values.reshape(-1, *positions.shape) - own.at(self.rows.positions, size)[:, None, None]
        )

    def losses(
        self, at: int, ends: Floats, share: Floats, is_capped: bool
    ) -> tuple[Floats, Floats]:
        """For an input at the lower of two `ends`, or by `share` at the upper: each (trial, row)'s
        loss apart from added variance, and each (normal, trial, row)'s `(Δ/σ)**2`.

        Unless `is_capped`, every loss goes on growing as the fourth power of the cell's width.
        """
        losses, steps, blend = (
            np.zeros(share.shape),
            np.zeros((0, *share.shape)),
            np.array([1 - share, share]),
        )
        if self.fit.classes and self._logits is not None:
            losses += _divergence(self._logits, self._changes(self.fit.classes, at, ends), blend)
            if isinstance(self.fit.child, Discrete):
                losses += _FOR_CORNERS * (
                    np.minimum(losses, 10 * TOLERANCE) if is_capped else losses
                )
        if self._mixture and self._normals:
            _, deviations, shares = self._normals
            locations, logs, logits = np.split(self._changes(self._mixture.functions, at, ends), 3)
            typical = np.sqrt((shares * deviations**2).sum(axis=0))
            locations /= np.maximum(deviations, _SHARPEST * typical)[:, None, None]
            steps = (locations[:, 1] - locations[:, 0]) ** 2
            own = _BLEND_COST * (steps + 2 * (logs[:, 1] - logs[:, 0]) ** 2) ** 2
            bends = (blend * locations).sum(axis=1) ** 2 / 2 + (blend * logs).sum(axis=1) ** 2
            if is_capped:
                own = own / (1 + own / _MOST_BLEND_COST)
                bends = np.log1p(2 * bends / np.maximum(widening(steps, steps), 1)) / 2
            mixture = (shares[:, None] * (own + bends)).sum(axis=0)
            if len(shares) > 1:
                mixture += _divergence(np.log(shares + 1e-300), logits, blend)
            losses += self._body * mixture
        return losses, steps

    def mean(self, values: Floats) -> Floats:
        return values @ self._weights

    def width_loss(self, largest: Floats, total: Floats) -> Floats | float:
        """The cost of added variance, from the inputs' `(Δ/σ)**2` as (..., normal, row)."""
        if not self._normals:
            return 0.0
        losses = self._normals[2] * width_loss(widening(largest, total))
        return self.mean(self._body * losses.sum(axis=-2))

    def reach(self, high: float) -> tuple[float, float] | None:
        """The least and greatest of the child's means at the knots on either side of the rows."""
        if not (self._mixture and self._normals) or isinstance(self._mixture.scale, NormalScores):
            return None
        locations, deviations, shares = self._normals
        steps = deviations * np.sqrt([r.chosen.steps for r in self.roundings]).sum(axis=0)
        low, top = (
            (shares * self._mixture.scale.mean(locations + side * steps, deviations, high)).sum(0)
            for side in (-1, 1)
        )
        return low.min(), top.max()

    def total(self, coarser: Collection[Rounding] = ()) -> float:
        """The loss at the roundings' levels, or for those that are `coarser` one level down."""
        key = tuple([rounding.level - (rounding in coarser) for rounding in self.roundings])
        if key not in self._totals:
            levels = [r.levels[level] for r, level in zip(self.roundings, key, strict=True)]
            steps = np.array([level.steps for level in levels])
            widened = self.width_loss(steps.max(axis=0), steps.sum(axis=0))
            self._totals[key] = sum([level.loss for level in levels]) + float(widened)
        return self._totals[key]


def widening(largest: Floats, total: Floats) -> Floats:
    """The least variance that blending leaves, over the true one, from the inputs' `(Δ/σ)**2`."""
    return LEAST_VARIANCE_FOR_A_STEP * largest + total / 6


def width_loss(ratio: Floats) -> Floats:
    """The divergence of a normal with this ratio of variances, if that is above one."""
    ratio = np.maximum(ratio, 1)
    return (np.log(ratio) + 1 / ratio - 1) / 2


def _divergence(logits: Floats, changes: Floats, blend: Floats) -> Floats:
    """Of the blend of the probabilities at two ends, from the true ones."""
    true = log_softmax(logits, axis=0)[:, None]
    blended = (blend * softmax(logits[:, None, None] + changes, axis=0)).sum(axis=1)
    return np.maximum((np.exp(true) * (true - np.log(blended + 1e-12))).sum(axis=0), 0)


class Coarsening(NamedTuple):
    knots: Floats
    loss: float  # apart from the variance that it adds
    steps: Floats  # (Δ/σ)**2 for each normal and row
    variance: float  # that it adds to the index
    is_inner: bool = False  # whether the knots end with the data

    @property
    def n_knots(self) -> int:
        return len(self.knots)


@dataclass(eq=False)
class Rounding:
    """A quantity that a conditional sees through knots: a parent, or a partial sum of its index.

    It moves the regressions' input `at`: by being that input, or through `effect` on the index.
    """

    sensitivity: Sensitivity
    at: int
    values: Floats  # in the sample's rows
    covariate: Values
    effect: Features | None = None
    levels: list[Coarsening] = field(init=False)  # from one cell to the finest that is of use
    level: int = field(init=False)

    def _shifts(self, ends: Floats) -> Floats:
        """How far the regressions' input moves if the quantity is at these values."""
        if self.effect is None:
            return ends - self.values
        places = self.covariate.on_grid(np.append(self.values, ends))
        effects = self.effect.at({self.effect.inputs[0]: places})[0]
        return effects[len(self.values) :].reshape(ends.shape) - effects[: len(self.values)]

    def _losses(self, ends: Floats, is_capped: bool) -> tuple[Floats, Floats, Floats]:
        """For (end, trial, row) brackets: `Sensitivity.losses`, and the variance of the shift."""
        shifts, share = self._shifts(ends), self._share(ends)
        losses, steps = self.sensitivity.losses(self.at, self._positions(shifts), share, is_capped)
        variances = share * (1 - share) * (shifts[1] - shifts[0]) ** 2
        return losses * self._is_rounded, steps * self._is_rounded, variances * self._is_rounded

    @cached_property
    def _is_rounded(self) -> Bools:
        return ~np.isin(self.values, self.covariate.atoms)

    def _share(self, ends: Floats) -> Floats:
        """The weight of the upper of two ends in each row's blend."""
        return ((self.values - ends[0]) / np.maximum(ends[1] - ends[0], 1e-300)).clip(0, 1)

    def _positions(self, shifts: Floats) -> Floats:
        fit, sample = self.sensitivity.fit, self.sensitivity.sample
        target = fit.covariates[self.at]
        assert isinstance(target, Values)
        return target.on_grid(fit.columns[self.at][sample] + shifts)

    def _brackets(self, knots: Floats) -> Floats:
        """The knots below and above each row."""
        return knots[np.searchsorted(knots[1:-1], self.values) + np.array([[0], [1]])]

    def sides(self) -> list[Sample]:
        """The rows at the chosen knots below and above them, weighted as they are blended."""
        ends, own = self._brackets(self.chosen.knots), self.sensitivity.rows.positions
        (low, high), share = self._positions(self._shifts(ends)), self._share(ends)
        return [
            Sample({**own, self.at: low}, (1 - share) * self._is_rounded),
            Sample({**own, self.at: high}, share * self._is_rounded),
        ]

    def spacing(self) -> Spacing:
        """The width at each of the sample's values that would cost `TOLERANCE`."""
        low, high = self.covariate.ends
        ranked = np.sort(self.values)
        ranks, reach = np.searchsorted(ranked, self.values), len(ranked) // 16 + 1
        widths = ranked.take(ranks + reach, mode="clip") - ranked.take(ranks - reach, mode="clip")
        widths = np.where(widths > 0, widths, (high - low) / 16)
        for _ in range(2):  # the second bracket is about as wide as a cell will be
            ends = (self.values + widths * np.array([-0.5, 0.5])[:, None, None]).clip(low, high)
            losses = self._losses(ends, False)[0][0] + 1e-12
            widths = np.minimum(
                (ends[1, 0] - ends[0, 0]) * (TOLERANCE / losses) ** 0.25, high - low
            )
        return Spacing(self.values, np.where(widths > 0, widths, high - low))

    def offer(self, knots: Floats, order: Ints, most_cells: float) -> None:
        """Measure the loss at several numbers of these knots, and take the fewest that will do."""
        most = min(len(knots) - 1, most_cells)
        counts = np.unique(np.minimum(_CELL_COUNTS, most)).astype(int) + 1
        levels, totals = self._measured(knots[order], counts)
        self.level = int(np.argmax(totals <= totals[-1] + TOLERANCE))
        self.levels = levels[: self.level + 1]
        # Few knots may be better spent on the data's own range, although trends then stop there.
        n_coarse = np.count_nonzero(totals[: self.level + 1] > _WORTH_THE_TREND)
        if n_coarse and len(inner := self._inner(knots, order)) > 1:
            others, losses = self._measured(knots[inner], counts[:n_coarse])
            is_better = losses < totals[:n_coarse] - _WORTH_THE_TREND
            for level in np.flatnonzero(is_better & (counts[:n_coarse] <= len(inner))):
                self.levels[level] = others[level]._replace(is_inner=True)
        self.sensitivity.roundings.append(self)

    def _inner(self, knots: Floats, order: Ints) -> Ints:
        """The order of the knots that just span the data, with their two ends first."""
        first = max(int(np.searchsorted(knots, self.covariate.low, "right")) - 1, 0)
        last = min(int(np.searchsorted(knots, self.covariate.high)), len(knots) - 1)
        return np.append(np.unique([first, last]), order[(first < order) & (order < last)])

    def hats(self) -> Features:
        """Those of the chosen knots, as features of a parent that is an input itself."""
        knots = self.chosen.knots
        table = [np.interp(self.covariate.grid, knots, own) for own in np.identity(len(knots))]
        return Features((self.at,), (np.pad(table, [(0, 0), (0, len(self.covariate.atoms))]),))

    def _measured(self, knots: Floats, counts: Ints) -> tuple[list[Coarsening], Floats]:
        """The first few of the knots, for each of the counts; and their whole losses."""
        choices = [np.sort(knots[:count]) for count in counts]
        ends = np.stack(list(map(self._brackets, choices)), axis=1)
        losses, steps, variances = self._losses(ends, True)
        losses = np.maximum.accumulate(self.sensitivity.mean(losses)[::-1])[::-1]
        totals = losses + self.sensitivity.width_loss(*[steps := steps.swapaxes(0, 1)] * 2)
        variances = self.sensitivity.mean(variances)
        return list(map(Coarsening, choices, losses, steps, variances)), totals

    @property
    def chosen(self) -> Coarsening:
        return self.levels[self.level]

    @property
    def misses_bends(self) -> bool:
        return self.chosen.loss > COARSE_LOSS


def own_spacing(fit: Conditional, outcome: Outcome) -> Spacing:
    """The widths that a child's own density needs."""
    y = outcome.marginal.spread[fit.which]
    body = np.flatnonzero(outcome.in_body[fit.which])
    if not body.size:
        return Spacing(np.array([outcome.covariate.low]), np.array([np.inf]))
    extremes = body[[y[body].argmin(), y[body].argmax()]]
    sample = np.union1d(body[thinned(len(body), 2 * _SAMPLE_ROWS)], extremes)
    mixture, y, some = fit.mixtures[0][1], y[sample], fit.rows.among(sample)
    _, deviations, shares = mixture.at(some)
    joint = mixture.joint(some, mixture.scale.of(y)) + 1e-300
    typical = np.sqrt((shares * deviations**2).sum(axis=0))
    logs = (joint * np.log(np.maximum(deviations, _SHARPEST * typical))).sum(axis=0) / joint.sum(
        axis=0
    )
    spacings = [Spacing(y, _OWN_WIDTH * np.exp(logs - mixture.scale.log_slope(y)))]
    if any(isinstance(mixture.scale, NormalScores) for _, mixture in fit.mixtures):
        knots = outcome.marginal.knots
        widths = np.diff(knots)[np.searchsorted(knots[1:-1], y)]
        spacings.append(Spacing(y, _DETAIL_WIDTH * widths))
    return Spacing.finest(spacings)
