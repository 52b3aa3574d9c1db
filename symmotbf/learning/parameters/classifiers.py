"""Discrete children whose M-step has no closed form: softmax, perceptron and noisy-OR."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Variable
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.m_step import (
    NEGLIGIBLE,
    TINY,
    MStep,
    Settings,
    Values,
    location_and_scale,
)
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.noisy_or import NoisyOrCPD
from symmotbf.model.cpds.softmax import ACTIVATIONS, MLPCPD, SoftmaxCPD

# Each activation's derivative, from its value.
_DERIVATIVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": lambda value: 1 - value**2,
    "logistic": lambda value: value * (1 - value),
    "relu": lambda value: value > 0,
}
# A perceptron's likelihood has no maximum without this. In nats, on standardised inputs.
_WEIGHT_DECAY = 0.1
# The most iterations in a full M-step, and in one within EM, which need only improve.
_FULL_LBFGS_STEPS, _PARTIAL_LBFGS_STEPS = 500, 15
_FULL_NOISY_OR_STEPS, _PARTIAL_NOISY_OR_STEPS = 5000, 10

_CaseArrays: TypeAlias = tuple[np.ndarray, ...]  # each with a last axis over the cases


def _listed(cases: Cases, variables: Sequence[Variable], *more: np.ndarray) -> _CaseArrays:
    """For the cases that count: a row for each variable, their weights, and `more`."""
    weights = cases.weights.ravel()
    values = np.array([cases.flat(cases.columns[v.name]) for v in variables], float)
    arrays = values.reshape(len(variables), len(weights)), weights, *more
    return tuple(array[..., weights > NEGLIGIBLE] for array in arrays)


def _joined(statistics: Sequence[_CaseArrays]) -> list[np.ndarray]:
    return [np.concatenate(arrays, axis=-1) for arrays in zip(*statistics, strict=True)]


class SoftmaxMStep(MStep[_CaseArrays]):
    """A softmax or a perceptron for each state of the discrete parents, by L-BFGS.

    Each part is a list with an array for each layer.
    """

    parts = ("weights", "intercept")

    def __init__(self, template: SoftmaxCPD | MLPCPD) -> None:
        super().__init__(template)
        self.start = dict(zip(self.parts, zip(*template.layers, strict=True), strict=True))

    @property
    def shape(self) -> object:
        return self.template.activation, [weights.shape for weights in self.start["weights"]]

    def statistics(self, cases: Cases) -> _CaseArrays:
        cpd = self.template
        codes = cases.codes([cpd.child]), cases.codes(cpd.discrete_parents)
        return _listed(cases, cpd.continuous_parents, *codes)

    def maximized(
        self, values: Values, statistics: Sequence[_CaseArrays], settings: Settings
    ) -> Values:
        inputs, counts, classes, states = _joined(statistics)
        found = {part: [array.copy() for array in values[part]] for part in self.parts}
        for state in np.unique(states):
            index = np.unravel_index(state, found["intercept"][0].shape[:-1])
            arrays = [array[index] for part in self.parts for array in found[part]]
            own = states == state
            self._improve(arrays, inputs[:, own], counts[own], classes[own], settings)
        return found

    def _improve(
        self,
        arrays: list[np.ndarray],
        inputs: Floats,
        counts: Floats,
        classes: Ints,
        settings: Settings,
    ) -> None:
        """Change one state's weights and then biases in place, if that makes the cases likelier."""
        from scipy.optimize import minimize

        depth, shares = len(arrays) // 2, counts / counts.sum()
        centres = inputs @ shares * ("intercept" not in settings.fixed)
        scales = np.sqrt((inputs - centres[:, None]) ** 2 @ shares)
        scales = np.where(scales > 1e-12 * abs(centres), scales, 1.0)
        inputs = (inputs - centres[:, None]) / scales[:, None]
        targets = (np.arange(len(arrays[-1]))[:, None] == classes) * shares
        standard = list(arrays)
        standard[0], standard[depth] = arrays[0] * scales, arrays[depth] + arrays[0] @ centres
        free = [at for at in range(2 * depth) if self.parts[at // depth] not in settings.fixed]
        ends = np.cumsum([arrays[at].size for at in free])
        decay = _WEIGHT_DECAY / counts.sum() * (depth > 1 and settings.prior.pseudocount != 0)

        def loss(vector: np.ndarray, decay: float) -> tuple[float, np.ndarray]:
            for at, piece in zip(free, np.split(vector, ends[:-1]), strict=True):
                standard[at] = piece.reshape(arrays[at].shape)
            value, slopes = _cross_entropy(standard, self.template.activation, inputs, targets)
            for at, weights in enumerate(standard[:depth]):
                value += decay / 2 * (weights**2).sum()
                slopes[at] += decay * weights
            return value, np.concatenate([slopes[at].ravel() for at in free])

        if not (start := np.concatenate([standard[at].ravel() for at in free])).size:
            return
        steps = _FULL_LBFGS_STEPS if settings.is_full else _PARTIAL_LBFGS_STEPS
        options = {"maxiter": steps, "ftol": 1e-14, "gtol": 1e-9}
        best = minimize(loss, start, (decay,), "L-BFGS-B", jac=True, options=options).x
        if loss(start, 0)[0] >= loss(best, 0)[0] or settings.is_full:
            standard[0] = standard[0] / scales
            standard[depth] = standard[depth] - standard[0] @ centres
            for at in free:
                arrays[at][...] = standard[at]

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        means, scales = location_and_scale(columns, self.template.continuous_parents)
        weights = [
            rng.standard_normal(array.shape) / math.sqrt(array.shape[-1] or 1)
            for array in self.start["weights"]
        ]
        biases = [rng.normal(0, 0.5, array.shape) for array in self.start["intercept"]]
        weights[0] /= scales
        biases[0] -= weights[0] @ means
        return {"weights": weights, "intercept": biases}

    def cpd(self, values: Values) -> CPD:
        old, layers = self.template, list(zip(values["weights"], values["intercept"], strict=True))
        if isinstance(old, SoftmaxCPD):
            return SoftmaxCPD(old.child, layers[0][1], layers[0][0], old.parents)
        return MLPCPD(old.child, layers, old.parents, old.activation)


def _cross_entropy(
    arrays: Sequence[np.ndarray], activation: str, inputs: np.ndarray, targets: np.ndarray
) -> tuple[float, list[np.ndarray]]:
    """``−Σ targets · log P`` and its gradient, for each layer's weights and then the biases."""
    depth, layers = len(arrays) // 2, [inputs]
    for at in range(depth):
        logits = arrays[at] @ layers[-1] + arrays[depth + at][:, None]
        if at < depth - 1:
            layers.append(ACTIVATIONS[activation](logits))
    logits -= logits.max(axis=0)
    totals = (odds := np.exp(logits)).sum(axis=0)
    shares = targets.sum(axis=0)
    errors, slopes = odds * (shares / totals) - targets, list(arrays)
    for at in reversed(range(depth)):
        slopes[at], slopes[depth + at] = errors @ layers[at].T, errors.sum(axis=1)
        if at:
            errors = arrays[at].T @ errors * _DERIVATIVES[activation](layers[at])
    return shares @ np.log(totals) - np.vdot(targets, logits), slopes


class NoisyOrMStep(MStep[_CaseArrays]):
    """A noisy-OR, by EM on which of the causes that were present have fired.

    Where the child is on, a present cause fired with probability ``activation / P(on | causes)``.
    Its new activation is its expected share of firings. The leak is a cause that is always present.
    """

    parts = ("leak", "activation")

    def __init__(self, template: NoisyOrCPD) -> None:
        super().__init__(template)
        self.start = self._split(template.chances())

    def _split(self, chances: np.ndarray) -> Values:
        return {"leak": chances[0], "activation": chances[1:]}

    def statistics(self, cases: Cases) -> _CaseArrays:
        states, weights = _listed(cases, self.template.variables)
        distinct, which = np.unique(states, axis=1, return_inverse=True)
        return distinct, np.bincount(which.ravel(), weights, distinct.shape[1])

    def maximized(
        self, values: Values, statistics: Sequence[_CaseArrays], settings: Settings
    ) -> Values:
        states, counts = _joined(statistics)
        present = np.vstack([np.ones(len(counts)), states[:-1]])
        trials, chances = present @ counts, np.append(values["leak"], values["activation"])
        parts = ["leak"] + ["activation"] * (len(chances) - 1)
        moves = np.array([part not in settings.fixed for part in parts]) & (trials > 0)
        if settings.is_full:  # a chance of zero or one could never leave
            chances[moves] = 0.5
        for _ in range(_FULL_NOISY_OR_STEPS if settings.is_full else _PARTIAL_NOISY_OR_STEPS):
            on = 1 - np.prod(1 - chances[:, None] * present, axis=0)
            fired = chances * (present @ (counts * states[-1] / np.maximum(on, TINY)))
            before = chances.copy()
            chances[moves] = np.minimum(fired[moves] / trials[moves], 1)
            if abs(chances - before).max() < 1e-12:
                break
        return self._split(chances)

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        chances = self.template.chances()
        return self._split(
            rng.uniform(0.05, 0.95, len(chances)) * ((chances > 0) | (not keep_zeros))
        )

    def cpd(self, values: Values) -> CPD:
        old, activation = self.template, values["activation"].tolist()
        return NoisyOrCPD(old.child, old.parents, activation=activation, leak=float(values["leak"]))
