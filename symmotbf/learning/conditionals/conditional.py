"""One family's regression model, before any knots are chosen.

A discrete child gets multinomial logits. So do a continuous child's atoms; its other values get
mixtures of normals on the scales that suit them, averaged.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln, xlogy

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.densities.empirical import scattered
from symmotbf.learning.conditionals.calibration import calibrated, reported
from symmotbf.learning.conditionals.cliques import table_room, weak_parents
from symmotbf.learning.conditionals.covariates import (
    Covariate,
    Features,
    Predictors,
    States,
    Values,
    log_shift,
)
from symmotbf.learning.conditionals.experts import (
    PARAMETER_COST,
    ScaleFit,
    fit_mixture,
    inflation_for,
)
from symmotbf.learning.conditionals.regressions import (
    AdditiveFit,
    Design,
    Sample,
    least_squares,
    logits,
)
from symmotbf.learning.data.column_kinds import MAX_DECLARED_STATES
from symmotbf.learning.data.scales import NORMAL, Scales
from symmotbf.learning.data.table import thinned
from symmotbf.model.cpds.scales import LogScale, NormalScores, Scale

UNSEEN_ROWS = 0.1  # that an unseen number is worth; half a row, so far out, would move the mean
LEAST_ROWS = 8  # With fewer that are not atoms, their density ignores the parents.
# More rows than these change little: for curves, for comparing fits, and for main effects.
_REGRESSION_ROWS, _JUDGING_ROWS, _CALIBRATION_ROWS = 20_000, 3000, 250_000
_LOGIT_ENTRIES, _LEAST_QUOTA = 40_000, 400  # the same for the rows of each class
# Scales are averaged with the weights of their scores at this temperature, which predicts better
# than choosing one. One that is further behind than the margin, in temperatures, is left out.
_TEMPERATURE, _MARGIN = 12.0, 1.5
_MAX_DISAGREEMENT = 0.3  # of an averaged scale's means with the best one's, in deviations
_FOR_A_MIXTURE = 0.02  # nats a row, by which a scale may be behind before its normals are split
_T_DEGREES = 3  # of Student's t, by which scales are first compared
_FAR_SCORES = 6  # by which normal scores go on past the data


class Outcome:
    """A continuous child's column, with the scales on which it may be normal."""

    def __init__(self, covariate: Values, values: Floats, marginal: Scales) -> None:
        self.covariate, self.values, self.marginal = covariate, values, marginal
        self.in_body = marginal.in_body & (covariate.low <= values) & (values <= covariate.high)
        body = marginal.spread[self.in_body]
        shift = log_shift(body) if body.size and covariate.variable.low >= 0 else None
        if 0 < covariate.variable.step == -2 * covariate.variable.low:  # a count with zeros
            shift = float(covariate.variable.step)
        logs = [] if shift is None else [LogScale(shift)]
        self.scales = [Scale(), *logs, self._normal_scores()]

    def _normal_scores(self) -> NormalScores:
        """The marginal's scores over the bulk, going on straight to far beyond it."""
        values, scores = self.marginal.edges, self.marginal.maps[NORMAL]
        first, last = self.covariate.ends
        is_kept = (first <= values) & (values <= last) & (np.diff(scores, prepend=-9) > 1e-7)
        if is_kept.sum() > 1:
            values, scores = values[is_kept], scores[is_kept]
        inner = np.interp(scores[[0, -1]] + [1, -1], scores, values)
        low, high = values[[0, -1]] + _FAR_SCORES * (values[[0, -1]] - inner)
        step = 1e-6 * (values[-1] - values[0])
        least, most = self.covariate.variable.ends(False)
        values = np.concatenate([[max(low, least - step)], values, [min(high, most + step)]])
        scores = np.concatenate([[scores[0] - _FAR_SCORES], scores, [scores[-1] + _FAR_SCORES]])
        is_rising = np.diff(values, prepend=-np.inf) > 0
        return NormalScores(values[is_rising], scores[is_rising].round(8))


class Summed(NamedTuple):
    """The parents that act only through the index, weakest first, each with its effect."""

    effects: dict[int, Features]
    is_log: bool


@dataclass
class Conditional:
    """A fitted family. Its regressions number the parents by position, and the index after them."""

    child: Variable
    parents: Sequence[Variable]
    covariates: dict[int, Covariate]
    columns: dict[int, np.ndarray]  # the encoded values of each input
    rows: Sample
    which: Ints  # those rows' numbers in the table
    summed: Summed | None = None
    classes: Predictors | None = None
    mixtures: list[tuple[float, ScaleFit]] = field(default_factory=list)
    n_parameters: float = 0.0
    gain: float = 0.0  # in nats a row, over having no parents

    @property
    def main(self) -> dict[int, Covariate]:
        """The inputs of the regressions."""
        summed = self.summed.effects if self.summed else {}
        return {at: own for at, own in self.covariates.items() if at not in summed}


def fit_family(
    child: Variable,
    parents: Sequence[Variable],
    columns: Sequence[np.ndarray],
    outcome: Outcome | Ints,
    rows: Ints,
    weights: Floats,
    max_entries: int,
    covariates: Sequence[Covariate],
) -> Conditional:
    """Fit some rows of the parents' `columns` and of the child, with these weights."""
    rows, weights = rows[chosen := thinned(len(rows), _CALIBRATION_ROWS)], weights[chosen]
    own = {at: column[rows] for at, column in enumerate(columns)}
    positions = {at: covariate.locate(own[at]) for at, covariate in enumerate(covariates)}
    fit = Conditional(
        child, parents, dict(enumerate(covariates)), own, Sample(positions, weights), rows
    )
    if not isinstance(outcome, Outcome):
        assert isinstance(child, Discrete)
        _fit_classes(fit, outcome[rows], len(child.states), table_room(child, max_entries))
        return fit
    assert isinstance(child, Continuous)
    y, spread = outcome.values[rows], outcome.marginal.spread[rows]
    if len(parents) > 2:
        scales = outcome.scales[: 1 if child.atoms else -1]
        best = _means(fit.main, fit.rows, spread, scales, outcome)[0]
        is_log = isinstance(best.scale, LogScale)
        _sum_weak_parents(fit, best.regression, best.unit, is_log, table_room(child, max_entries))
    if atoms := child.atoms_as(False):
        codes = sum((y == atom) * code for code, atom in enumerate(atoms, 1))
        _fit_classes(fit, np.asarray(codes), len(atoms) + 1, math.inf)
    if len(body := np.flatnonzero(outcome.in_body[rows])) >= min(LEAST_ROWS, max(len(y), 3)):
        _fit_mixtures(fit, fit.main, fit.rows.among(body), rows[body], outcome)
    else:
        body = np.flatnonzero(outcome.in_body)
        _fit_mixtures(fit, {}, Sample({}, np.ones(len(body))), body, outcome)
    return fit


def _fit_classes(fit: Conditional, codes: Ints, n_classes: int, room: float) -> None:
    is_ordered = isinstance(fit.child, Discrete) and fit.child.is_numeric
    regression = fit_logits(fit.main, fit.rows, codes, n_classes, is_ordered)
    if _sum_weak_parents(fit, regression, 1.0, False, room):
        regression = fit_logits(fit.main, fit.rows, codes, n_classes, is_ordered)
    counts = np.bincount(codes, fit.rows.weights)
    fit.classes = regression.functions
    fit.n_parameters += regression.n_parameters
    fit.gain += (
        regression.log_likelihood - xlogy(counts, counts / counts.sum()).sum()
    ) / counts.sum()


def fit_logits(
    covariates: Mapping[int, Covariate], rows: Sample, codes: Ints, n_classes: int, is_ordered: bool
) -> AdditiveFit:
    """The logits of some classes, with any details and interactions that they show."""
    rows, codes = _condensed(covariates, rows, codes, n_classes)
    design = Design(covariates, rows, False)
    regression, residuals = logits(design, codes, n_classes)
    while design.extended(residuals[int(n_classes == 2) :]):
        regression, residuals = logits(design, codes, n_classes)
    if not is_ordered:
        return regression
    counts = np.bincount(codes, rows.weights, n_classes).astype(float)
    return regression._replace(functions=_like_neighbours(regression.functions, counts))


def _like_neighbours(functions: Predictors, counts: Floats) -> Predictors:
    """Logits in which a number that no row has occurs where the nearest seen one does, rarely."""
    seen = np.flatnonzero(counts)
    nearest = seen[abs(np.arange(len(counts))[:, None] - seen).argmin(axis=1)]
    rarity = np.where(counts > 0, 0, np.log(UNSEEN_ROWS / counts[nearest]))
    parts = [(block, loadings[nearest]) for block, loadings in functions.parts]
    return Predictors(functions.intercepts[nearest] + rarity, parts)


def _condensed(
    covariates: Mapping[int, Covariate], rows: Sample, codes: Ints, n_classes: int
) -> tuple[Sample, Ints]:
    """Fewer rows of the same total weight: equal ones merged, and common classes thinned."""
    if all(isinstance(covariate, States) for covariate in covariates.values()):
        which = codes.astype(np.intp)
        for at in covariates:
            which = pd.factorize(which * MAX_DECLARED_STATES + rows.positions[at])[0]
        _, first, which = np.unique(which, return_index=True, return_inverse=True)
        rows, codes = (
            rows.among(first)._replace(weights=np.bincount(which, rows.weights).astype(float)),
            codes[first],
        )
    quota = max(_LOGIT_ENTRIES // n_classes**2, _LEAST_QUOTA)
    shares = np.minimum(quota / np.maximum(np.bincount(codes), 1), 1)[codes]
    kept = np.flatnonzero(scattered(len(codes)) <= shares)
    totals = np.bincount(codes, rows.weights), np.bincount(codes[kept], rows.weights[kept])
    weights = rows.weights[kept] * (totals[0][codes[kept]] / totals[1][codes[kept]])
    return rows.among(kept)._replace(weights=weights), codes[kept]


class _Mean(NamedTuple):
    """The regression of a child's standardised values on one scale."""

    score: float
    scale: Scale
    centre: float
    unit: float
    regression: AdditiveFit


def _means(
    covariates: Mapping[int, Covariate],
    rows: Sample,
    y: Floats,
    scales: Sequence[Scale],
    outcome: Outcome,
) -> list[_Mean]:
    """The child's mean on each scale, best first."""
    chosen = thinned(rows.size, _REGRESSION_ROWS)
    rows, y, means = rows.among(chosen), y[chosen], []
    designs = cache(lambda is_log: Design(covariates, rows, is_log))
    for scale in scales:
        values, design = scale.of(y), designs(isinstance(scale, LogScale))
        centre, unit = values.mean(), values.std() or 1.0
        values = (values - centre) / unit
        regression, residuals = least_squares(design, values)
        while design.extended(residuals[None]):
            regression, residuals = least_squares(design, values)
        fit = _robust_fit(residuals, rows.weights, regression) + rows.weights @ (
            scale.log_slope(y) - math.log(unit)
        )
        n_parameters = regression.n_parameters / 2 + _n_parameters(scale, outcome)
        cost = PARAMETER_COST * inflation_for(n_parameters, rows.weights.sum())
        score = round(float(fit) - cost * n_parameters, 6)
        means.append(_Mean(score, scale, centre, unit, regression))
    return sorted(means, key=lambda mean: -mean.score)


def _robust_fit(residuals: Floats, weights: Floats, regression: AdditiveFit) -> float:
    """The log-likelihood of residuals as a normal, or as Student's t, which mixtures can follow."""
    size, squares = weights.sum(), residuals**2
    variance = scatter = weights @ squares / size + 1e-12
    for _ in range(6):
        scatter = (
            weights @ (squares * (_T_DEGREES + 1) / (_T_DEGREES + squares / scatter)) / size + 1e-12
        )
    heavy = -(_T_DEGREES + 1) / 2 * weights @ np.log1p(squares / (_T_DEGREES * scatter))
    heavy -= size * (math.log(_T_DEGREES * scatter) / 2 + betaln(0.5, _T_DEGREES / 2))
    normal = -size / 2 * math.log(2 * math.pi * math.e * variance)
    return regression.log_likelihood + max(heavy - normal - 3 * PARAMETER_COST, 0)


def _n_parameters(scale: Scale, outcome: Outcome) -> int:
    """Those that a scale took from the same rows, beyond a normal's two."""
    return max(outcome.marginal.n_parameters - 2, 1) if isinstance(scale, NormalScores) else 0


def _fit_mixtures(
    fit: Conditional,
    covariates: Mapping[int, Covariate],
    rows: Sample,
    which: Ints,
    outcome: Outcome,
) -> None:
    """Fit the child's values in the rows `which` of its column."""
    y, spread, high = (
        outcome.values[which],
        outcome.marginal.spread[which],
        outcome.covariate.ends[1],
    )
    means = _means(covariates, rows, spread, outcome.scales, outcome)
    size = rows.weights[thinned(rows.size, _REGRESSION_ROWS)].sum()
    least = means[0].score - _TEMPERATURE * _MARGIN - _FOR_A_MIXTURE * size
    sample = thinned(rows.size, _JUDGING_ROWS)
    some, found = rows.among(sample), []
    for _, scale, centre, unit, regression in (mean for mean in means if mean.score >= least):
        is_log = isinstance(scale, LogScale)
        functions, n_parameters = fit_mixture(
            covariates, rows, (scale.of(spread) - centre) / unit, regression, is_log
        )
        mixture = ScaleFit(scale, _rescaled(functions, centre, unit), n_parameters)
        mixture = calibrated(mixture, reported(covariates, scale), rows, y, high)
        densities = mixture.joint(some, scale.of(spread[sample])).sum(axis=0)
        logs = np.log(densities + 1e-9 / unit) + scale.log_slope(spread[sample])
        cost = PARAMETER_COST * (n_parameters + _n_parameters(scale, outcome))
        found.append((np.average(logs, weights=some.weights) * size - cost, mixture))
    found.sort(key=lambda pair: -round(pair[0], 6))
    top, best = found[0]
    found = [
        (math.exp((score - top) / _TEMPERATURE), mixture)
        for score, mixture in found
        if mixture is best
        or (score >= top - _TEMPERATURE * _MARGIN and _agree(best, mixture, some, high))
    ]
    total = sum(share for share, _ in found)
    fit.mixtures = [(share / total, mixture) for share, mixture in found]
    fit.n_parameters += sum(
        share * (m.n_parameters + _n_parameters(m.scale, outcome)) for share, m in fit.mixtures
    )
    fit.gain += max(-math.log(means[0].regression.variance) / 2, 0)


def _rescaled(functions: Predictors, centre: float, unit: float) -> Predictors:
    """The functions of normals for standardised values, in the values' own units."""
    count = len(functions.intercepts) // 3
    factors, shifts = np.repeat([[unit, 1, 1], [centre, math.log(unit), 0]], count, axis=1)
    parts = [(block, factors[:, None] * loadings) for block, loadings in functions.parts]
    return Predictors(factors * functions.intercepts + shifts, parts)


def _agree(best: ScaleFit, other: ScaleFit, rows: Sample, high: float) -> bool:
    """Whether two fits have about the same means: a slight leak across a wide gap ruins one."""
    (mean, variance), (others, _) = (mixture.moments(rows, high) for mixture in (best, other))
    return bool(np.mean((others - mean) ** 2 / (variance + 1e-300)) <= _MAX_DISAGREEMENT**2)


def _sum_weak_parents(
    fit: Conditional, regression: AdditiveFit, unit: float, is_log: bool, room: float
) -> bool:
    """Put parents into an index until a table over the rest has `room`. Whether any went."""
    if len(fit.parents) < 3 or fit.summed:
        return False
    rows = fit.rows.among(thinned(fit.rows.size, _JUDGING_ROWS))
    parts, deviation = regression.functions.parts, math.sqrt(regression.variance)
    effects = {b.inputs[0]: b.mixed(unit * own) for b, own in parts if len(b.inputs) == 1}
    values = {at: block.at(rows.positions) for at, block in effects.items()}
    strengths = {at: v.std(axis=1).max() / (unit * deviation) + 1e-3 for at, v in values.items()}
    paired = {at for block, _ in parts for at in block.inputs if len(block.inputs) > 1}

    states = {at: own.size for at, own in fit.covariates.items() if isinstance(own, States)}
    if not (weak := weak_parents(strengths, states, room, paired)):
        return False
    # Several classes share the direction in which these parents move their logits most.
    total = sum(values[at] for at in weak)
    direction = np.linalg.eigh(np.atleast_2d(np.cov(total)))[1][:, -1:].T
    direction *= np.sign(direction[0, abs(direction).argmax()])
    fit.summed = Summed({at: effects[at].mixed(direction) for at in weak}, is_log)
    tables = [block.tables[0] for block in fit.summed.effects.values()]
    slack = 1e-3 * unit * deviation
    ends = sum(t.min() for t in tables) - slack, sum(t.max() for t in tables) + slack
    index = np.sum([block.at(fit.rows.positions)[0] for block in fit.summed.effects.values()], 0)
    at = len(fit.parents)
    fit.covariates[at] = covariate = Values(Continuous("index", *ends), index, ends)
    fit.columns[at] = index
    fit.rows = fit.rows._replace(positions={**fit.rows.positions, at: covariate.locate(index)})
    return True
