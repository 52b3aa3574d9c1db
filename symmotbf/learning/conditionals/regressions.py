"""Additive regressions: least squares for a number, and multinomial logits for a state.

Main effects are not shrunk. Each input's curvature, and each interaction, has a ridge of its own
that maximises the marginal likelihood, by the updates of MacKay (1992). So a curve is as straight
as the data allow. A bump, for detail that waves lack, or an interaction enters only if a score test
finds it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.conditionals.covariates import (
    ADAPTIVE,
    BUMPS,
    Covariate,
    Features,
    Positions,
    Predictors,
    States,
    Values,
)

_RIDGE_UPDATES = 5
_LEAST_RIDGE, _MOST_RIDGE = 1e-4, 1e6
# For each round of tests: the score that the best bump must reach, and then its fellows.
_MAX_ROUNDS, _MAX_BUMPS, _BUMP_DEVIATIONS, _LEAST_BUMP_SHARE = 4, 48, (4.0, 3.0), 0.5
_SCARCITY = 8  # needless parameters charged to a curve, times main effects over rows
_MAX_INTERACTIONS, _MAX_INTERACTION_FEATURES = 4, 100  # the latter for up to three logits
_TEST_DEVIATIONS = 3.5  # by which an interaction's χ² must pass its mean, on the cube-root scale
# A label's has a lower bar among few candidates: this level over their number squared. Its ridge
# then decides, which costs less than a strict test that leaves a real one out altogether.
_TEST_LEVEL = 0.3
# A logit's main effects have at least this ridge, so that states that are apart stay finite.
_LOGIT_RIDGE = 0.1
_MAX_NEWTON_STEPS, _NEWTON_GAIN = 25, 0.05  # which end once one gains less than this, in nats


class Sample(NamedTuple):
    """Some weighted rows of a regression's inputs."""

    positions: Positions
    weights: Floats

    @property
    def size(self) -> int:
        return len(self.weights)

    def among(self, rows: Ints) -> Sample:
        """These rows, weighted to stand for themselves only."""
        return Sample({at: x[rows] for at, x in self.positions.items()}, self.weights[rows])


class AdditiveFit(NamedTuple):
    """A fit, with its effective number of parameters, and its log-likelihood up to a constant."""

    functions: Predictors
    n_parameters: float
    log_likelihood: float
    variance: float = 1.0  # of the residuals


class Design:
    """Blocks of features at some rows, after a constant; and the ridge of each feature."""

    def __init__(self, covariates: Mapping[int, Covariate], rows: Sample, is_log: bool) -> None:
        self.covariates, self.rows, self.is_log = covariates, rows, is_log
        self.blocks: list[Features] = []
        self._rounds = 0
        self._bumps: dict[int, list[int]] = {at: [] for at in covariates}
        self._features, self._ridges = [np.ones((1, rows.size))], [np.zeros(1)]
        for at, covariate in covariates.items():
            table, ridges = covariate.main(is_log)
            self.add(Features((at,), (table,)), ridges)

    def add(self, block: Features, ridges: Floats | float = ADAPTIVE) -> None:
        self.blocks.append(block)
        self._features.append(block.at(self.rows.positions))
        self._ridges.append(np.zeros(len(self._features[-1])) + ridges)

    def extended(self, residuals: Floats) -> bool:
        """Add what the residuals show, which are (function, row). Whether there was any."""
        self._rounds += 1
        if self._rounds > _MAX_ROUNDS:
            return False
        has_details = [self._add_bumps(*pair, residuals) for pair in enumerate(self.covariates)]
        if any(has_details) and self._rounds < _MAX_ROUNDS:
            return True
        has_interactions = len(self.blocks) > len(self.covariates)
        for block in (found := [] if has_interactions else self._interactions(residuals)):
            self.add(block)
        return bool(found) or any(has_details)

    def _add_bumps(self, number: int, at: int, residuals: Floats) -> bool:
        own, weights = self.covariates[at], self.rows.weights
        # Bumps need many knots, which a table for several logits and inputs could not afford.
        is_large = len(residuals) > 1 and len(self.covariates) > 1
        if is_large or not isinstance(own, Values) or not len(own.bumps):
            return False
        places, size = np.rint(self.rows.positions[at]).astype(np.intp), own.bumps.shape[1]
        sums = np.array([np.bincount(places, e * weights, size) for e in residuals])
        squares = np.array([np.bincount(places, e**2 * weights, size) for e in residuals])
        # Residuals that are all tiny, as of a state that is ruled out, are no evidence.
        least = _LEAST_BUMP_SHARE * squares.sum(axis=1, keepdims=True) / size + 1e-300
        scores = ((sums @ own.bumps.T) ** 2 / (squares @ own.bumps.T**2 + least)).max(axis=0)
        scores[self._bumps[at]] = 0
        best = np.argsort(-scores.round(6), kind="stable")[:_MAX_BUMPS]
        if not scores[best[0]] > _BUMP_DEVIATIONS[0] ** 2:
            return False
        self._bumps[at] += (found := best[scores[best] > _BUMP_DEVIATIONS[1] ** 2].tolist())
        block = Features((at,), (np.vstack([*self.blocks[number].tables, own.bumps[found]]),))
        self.blocks[number], self._features[number + 1] = block, block.at(self.rows.positions)
        self._ridges[number + 1] = np.append(self._ridges[number + 1], [BUMPS] * len(found))
        return True

    def arrays(self) -> tuple[Floats, Floats, Ints]:
        """The features as (feature, row), their ridges, and each ridge's group; 0 if fixed."""
        ridges = np.concatenate(self._ridges)
        blocks = np.arange(len(self._ridges)).repeat(list(map(len, self._ridges)))
        groups = np.where(ridges < 0, 3 * blocks - ridges.astype(np.intp), 0)
        return np.vstack(self._features), np.where(groups, 1.0, ridges), groups

    def functions(self, coefficients: Floats) -> Predictors:
        """The functions with these coefficients: (function, feature)."""
        intercepts, *loadings = np.split(
            coefficients, np.cumsum(list(map(len, self._ridges)))[:-1], 1
        )
        return Predictors(intercepts[:, 0], list(zip(self.blocks, loadings, strict=True)))

    def _interactions(self, residuals: Floats) -> list[Features]:
        """The strongest of those that the residuals show."""
        inputs = list(self.covariates)
        labels = [at for at in inputs if isinstance(self.covariates[at], States)]
        tables = {at: self.covariates[at].brief(self.is_log) for at in inputs}
        features = {at: Features((at,), (tables[at],)).at(self.rows.positions) for at in inputs}
        weighted, squares = residuals * self.rows.weights, residuals**2 * self.rows.weights
        found = []
        for group in (*itertools.combinations(inputs, 2), *itertools.combinations(labels[:6], 3)):
            size = math.prod(len(tables[at]) for at in group) * max(len(residuals) / 3, 1)
            if not 0 < size <= _MAX_INTERACTION_FEATURES:
                continue
            *first, last = (features[at] for at in group)
            left = (
                first[0]
                if len(first) == 1
                else (first[0][:, None] * first[1]).reshape(-1, len(last.T))
            )
            scores = (weighted[:, None] * left) @ last.T
            variances = (squares[:, None] * left**2) @ (last**2).T
            terms = scores**2 / (variances + 1e-9 * variances.max() + 1e-300)
            deviations = _chi_deviations(terms.sum(), terms.size)
            if labels.count(group[0]) + labels.count(group[1]) < 2:  # or the lines' product alone
                lines = terms[
                    :, : None if group[0] in labels else 1, : None if group[1] in labels else 1
                ]
                deviations = max(deviations, _chi_deviations(lines.sum(), lines.size))
            found.append((-round(deviations, 6), group))
        lower = min(-ndtri(_TEST_LEVEL / max(len(found), 1) ** 2), _TEST_DEVIATIONS)
        bars = {g: _TEST_DEVIATIONS if set(g).isdisjoint(labels) else lower for _, g in found}
        chosen = [g for score, g in sorted(found) if -score > bars[g]][:_MAX_INTERACTIONS]
        return [Features(group, tuple(tables[at] for at in group)) for group in chosen]


def _chi_deviations(statistic: float, freedom: int) -> float:
    """A χ² as a standard normal, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * freedom)
    return float(((statistic / freedom) ** (1 / 3) - 1 + variance) / math.sqrt(variance))


def _updated(ridges: Floats, groups: Ints, freedom: Floats, squares: Floats, size: float) -> Floats:
    """MacKay's update: each group's effective parameters over its squared coefficients.

    Many ridges chosen on few rows would overfit, so a gamma prior then draws them upward.
    """
    prior = _SCARCITY * freedom[groups == 0].sum() / size
    wanted = (np.bincount(groups, freedom) + prior) / (np.bincount(groups, squares) + 1e-12)
    return np.where(groups > 0, wanted.clip(_LEAST_RIDGE, _MOST_RIDGE)[groups], ridges)


def least_squares(design: Design, values: Floats) -> tuple[AdditiveFit, Floats]:
    """The regression of values that are of order one, and its residuals."""
    features, ridges, groups = design.arrays()
    weights, size = design.rows.weights, design.rows.weights.sum()
    scaled = features * np.sqrt(weights)
    gram, moments, total = scaled @ scaled.T, features @ (weights * values), weights @ values**2
    for _ in range(_RIDGE_UPDATES if groups.any() else 1):
        inverse = np.linalg.inv(gram + np.diag(ridges))
        coefficients, freedom = inverse @ moments, 1 - ridges * inverse.diagonal()
        scatter = max(total - coefficients @ (2 * moments - gram @ coefficients), 1e-9 * size)
        # With no rows to spare, a variance is as uncertain as the values are.
        variance = (scatter + max(0, 2 + freedom.sum() - size)) / max(size - freedom.sum(), 2)
        ridges = _updated(ridges, groups, freedom, coefficients**2 / variance, size)
    functions = design.functions(coefficients[None])
    fit = AdditiveFit(functions, freedom.sum(), -size / 2 * math.log(variance), float(variance))
    return fit, values - coefficients @ features


def logits(design: Design, codes: Ints, n_classes: int) -> tuple[AdditiveFit, Floats]:
    """The multinomial logistic regression of classes, and its residuals as (class, row).

    Each class takes its own Newton step, as if the others stood still; the steps are shortened so
    that for two classes they are exact.
    """
    features, ridges, groups = design.arrays()
    weights, is_class = design.rows.weights, codes == np.arange(n_classes)[:, None]
    ridges, counts = np.maximum(ridges, _LOGIT_RIDGE), is_class @ weights
    start = np.zeros((n_classes, len(features)))
    start[:, 0] = np.log(counts + 0.5)
    coefficients, rows = start, np.arange(len(codes))

    def fitted(coefficients: Floats) -> tuple[Floats, float]:
        shares = softmax(coefficients @ features, axis=0)
        return shares, float(weights @ np.log(shares[codes, rows] + 1e-300))

    def penalty(coefficients: Floats) -> float:
        return float(((coefficients - start) ** 2).sum(axis=0) @ ridges) / 2

    shares, fit = fitted(coefficients)
    for step in range(_MAX_NEWTON_STEPS):
        if is_fresh := step <= _RIDGE_UPDATES or step % _RIDGE_UPDATES == 0:  # Hessians are dear
            curvatures = weights * shares * (1 - shares) * n_classes / max(n_classes - 1, 1)
            scaled = (features * np.sqrt(c) for c in curvatures[: 1 if n_classes == 2 else None])
            inverses = np.linalg.inv(np.array([own @ own.T for own in scaled]) + np.diag(ridges))
            freedom = (n_classes - 1) * (1 - ridges * inverses.diagonal(0, 1, 2)).mean(axis=0)
        gradient = (weights * (is_class - shares)) @ features.T - ridges * (coefficients - start)
        move, before = (inverses @ gradient[..., None])[..., 0], fit - penalty(coefficients)
        for _ in range(8):
            shares, fit = fitted(coefficients + move)
            if (gain := fit - penalty(coefficients + move) - before) >= -1e-9:
                break
            move /= 2
        coefficients = coefficients + move
        if gain < _NEWTON_GAIN * (1 + len(codes) / 500) and step >= _RIDGE_UPDATES * groups.any():
            break
        if step and is_fresh:
            ridges = _updated(ridges, groups, freedom, (coefficients**2).sum(axis=0), counts.sum())
    return AdditiveFit(design.functions(coefficients), freedom.sum(), fit), is_class - shares
