"""Rising transformations of a continuous child, on which it may be close to normal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import log_ndtr, ndtr

from symmotbf.algebra.numbers import Floats

# Means are tabulated on so many normal scores, at these deviations, and interpolated.
_N_SCORES = 1024
_DEVIATIONS = np.array([0, 0.03, 0.06, 0.1, 0.15, 0.22, 0.32, 0.45, 0.6, 0.8, 1, 1.3, 2])


@dataclass(frozen=True, eq=False)
class Scale:
    """The child as it is."""

    name = "raw"

    def of(self, y: Floats) -> Floats:
        return y

    def inverse(self, z: Floats) -> Floats:
        return z

    def log_slope(self, y: Floats) -> Floats:
        """The log of the derivative of `of`."""
        return np.zeros(len(y))

    def mean(self, location: Floats, deviation: Floats, high: float) -> Floats:
        """The child's mean if it is normal on this scale. A long tail counts only up to `high`."""
        return location


@dataclass(frozen=True, eq=False)
class LogScale(Scale):
    """`log(y + shift)`."""

    name = "log"
    shift: float

    def of(self, y: Floats) -> Floats:
        return np.log(np.maximum(y + self.shift, np.finfo(float).tiny))

    def inverse(self, z: Floats) -> Floats:
        return np.exp(z) - self.shift

    def log_slope(self, y: Floats) -> Floats:
        return -self.of(y)

    def mean(self, location: Floats, deviation: Floats, high: float) -> Floats:
        reach = (np.log(high + self.shift) - location) / deviation
        below = np.exp(location + deviation**2 / 2 + log_ndtr(reach - deviation))
        return below + (high + self.shift) * ndtr(-reach) - self.shift


@dataclass(frozen=True, eq=False)
class NormalScores(Scale):
    """`Φ⁻¹(F(y))` for the child's own distribution F, which is `scores` at `values`.

    A normal on this scale keeps all the detail of F, such as its modes.
    """

    name = "normal"
    values: Floats
    scores: Floats

    def of(self, y: Floats) -> Floats:
        return np.interp(y, self.values, self.scores)

    def inverse(self, z: Floats) -> Floats:
        return np.interp(z, self.scores, self.values)

    def log_slope(self, y: Floats) -> Floats:
        slopes = np.diff(self.scores) / np.diff(self.values)
        return np.log(slopes)[np.searchsorted(self.values[1:-1], y)]

    @cached_property
    def _means(self) -> Floats:
        """The inverse transformation, blurred by each of the deviations."""
        scores, step = np.linspace(self.scores[0], self.scores[-1], _N_SCORES, retstep=True)
        inverse = self.inverse(scores)
        blurred = (gaussian_filter1d(inverse, s / step, mode="nearest") for s in _DEVIATIONS[1:])
        return np.array([inverse, *blurred])

    def mean(self, location: Floats, deviation: Floats, high: float) -> Floats:
        # A blur acts as heat does, so it is close to linear in the variance.
        row = np.interp(deviation**2, _DEVIATIONS**2, np.arange(len(_DEVIATIONS)) * (1 - 1e-9))
        column = np.interp(location, self.scores[[0, -1]], [0, _N_SCORES - 1 - 1e-9])
        (row, down), (column, across) = np.divmod(row, 1), np.divmod(column, 1)
        at, means = (row * _N_SCORES + column).astype(np.intp), self._means.ravel()
        upper, lower = (means[i] + across * (means[i + 1] - means[i]) for i in (at, at + _N_SCORES))
        return upper + down * (lower - upper)
