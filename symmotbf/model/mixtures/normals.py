"""The numerics of Gaussian mixtures, whose components may be degenerate or truncated.

A component is `mean + root @ e` for standard normal noise `e`, so its covariance is
`root @ root.T` and may be singular. Interval evidence truncates the first entry of `e`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from symmotbf.algebra.numbers import Bools, Floats, Ints
from symmotbf.algebra.quadrature import gauss_between
from symmotbf.model.cpds.gaussian import EQUALITY_TOLERANCE, LOG_ROOT_TWO_PI

Reals: TypeAlias = Floats | float

# What is left of a deviation below this fraction of it is rounding.
ROUNDING = 1e-14
# Beyond this many deviations from its peak a normal density has no mass that floats can see.
_REACH = 9.0
_NODES = 64  # of the Gauss–Legendre rule over that reach
# Truncated this many deviations out, a normal's spread is rounding beside its distance.
_POINTLIKE = 1e7
_NARROW = 1e-3  # below which a difference of tails cancels, and a series is exact to rounding


def _in_left_tail(low: Reals, high: Reals) -> tuple[Floats, Floats, Floats]:
    """An interval mirrored into the left tail, where the CDF keeps its digits; and the sign."""
    is_right = np.greater(low, -high)
    return np.where(is_right, -high, low), np.where(is_right, -low, high), 1 - 2 * is_right


@np.errstate(all="ignore")
def log_mass(low: Reals, high: Reals, width: Reals | None = None) -> Floats:
    """The log probability of an interval under the standard normal.

    The `width` may be given, since that of a narrow interval is lost in its rounded ends.
    """
    low, high, _ = _in_left_tail(low, high)
    upper, middle = log_ndtr(high), (low + high) / 2
    is_empty = (low >= high) | (upper == -np.inf)
    logs = np.where(is_empty, -np.inf, upper + np.log(-np.expm1(log_ndtr(low) - upper)))
    width = high - low if width is None else width
    is_narrow = (width > 0) & (width * np.maximum(1, -middle) < _NARROW)
    if not is_narrow.any():
        return logs
    series = np.log(width) - middle**2 / 2 + np.log1p((middle**2 - 1) * width**2 / 24)
    return np.where(is_narrow, series - LOG_ROOT_TWO_PI, logs)


@np.errstate(all="ignore")
def standardized(low: Reals, high: Reals, mean: Reals, deviation: Reals) -> tuple[Floats, Floats]:
    """A closed interval in deviations from a mean; everything or nothing, for a point mass."""
    slack = EQUALITY_TOLERANCE * np.abs(mean)
    reach = np.where((low <= mean + slack) & (mean - slack <= high), np.inf, 0.0)
    return (
        np.where(deviation > 0, np.divide(low - mean, deviation), -reach),
        np.where(deviation > 0, np.divide(high - mean, deviation), reach),
    )


@np.errstate(all="ignore")
def draw_between(low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
    """A standard normal draw within each interval, however far out that is."""
    low, high, sign = _in_left_tail(low, high)
    logs = np.logaddexp(log_ndtr(low), log_mass(low, high) + np.log(rng.random(low.shape)))
    return sign * np.clip(ndtri_exp(logs), low, high)


def _effective_interval(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The part of each interval that holds a standard normal's mass there."""
    reach = np.hypot(np.clip(0, low, high), _REACH)
    return np.maximum(low, -reach), np.minimum(high, reach)


def _quadrature(low: Floats, high: Floats, log_total: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights, along a new last axis, for the standard normal density over a total."""
    nodes, weights = gauss_between(np.minimum(low, high), high, _NODES)
    return nodes, weights * np.exp(-0.5 * nodes**2 - LOG_ROOT_TWO_PI - log_total[..., None])


@np.errstate(all="ignore")
def normal_cdfs(offsets: Floats, deviations: Floats, strict: bool = False) -> Floats:
    """The probability that a centred normal is at most, or if `strict` below, each offset."""
    if deviations.all():
        return ndtr(offsets / deviations)
    return np.where(deviations > 0, ndtr(offsets / deviations), np.heaviside(offsets, not strict))


class ChainRule(NamedTuple):
    """Each coordinate given the leading ones before it: `mean + gains @ (x - mean) + roots @ e`."""

    gains: Floats  # [component, coordinate, leading coordinate]
    deviations: Floats  # [component, leading coordinate]
    roots: Floats  # of what is left unexplained


def chain_rule(roots: Floats, count: int) -> ChainRule:
    """Condition on the first `count` coordinates in turn, by Gram–Schmidt on covariance roots."""
    roots, noise = roots.copy(), ROUNDING * np.linalg.norm(roots, axis=2, keepdims=True)
    gains, deviations = np.zeros((*roots.shape[:2], count)), np.zeros((len(roots), count))
    for j in range(count):
        root, later = roots[:, j], slice(j + 1, None)
        deviations[:, j] = size = np.linalg.norm(root, axis=1)
        shares = roots[:, later] @ root[..., None] / np.where(size > 0, size**2, 1)[:, None, None]
        roots[:, later] -= shares * root[:, None]
        roots *= np.linalg.norm(roots, axis=2, keepdims=True) > noise
        gains[:, later] += shares * (np.identity(count)[j] - gains[:, j, None])
    return ChainRule(gains, deviations, roots)


class Normals(NamedTuple):
    """Components `means + roots @ e`, with `e` standard normal but for `limits` on its first entry.

    The first axis of each array is the components. Keeping a root rather than the covariance keeps
    the digits of a direction in which the variance is tiny.
    """

    means: Floats
    roots: Floats
    limits: Floats | None = None  # [component, (low, high)]

    @classmethod
    def cut(cls, means: Floats, roots: Floats, low: Reals, high: Reals) -> Normals:
        """The other coordinates, given that the last lies in an interval."""
        chain = chain_rule(np.roll(roots, 1, axis=1), 1)
        limits = np.stack(standardized(low, high, means[:, -1], chain.deviations[:, 0]), axis=1)
        along = chain.gains * chain.deviations[:, None]
        roots, means = np.concatenate([along, chain.roots], axis=2)[:, 1:], means[:, :-1]
        nearest = np.clip(0, *limits.T)
        is_sliver = limits[:, 1] - limits[:, 0] < ROUNDING * abs(nearest)
        if (is_point := is_sliver | (abs(nearest) > _POINTLIKE)).any():
            means = means + roots[..., 0] * (nearest * is_point)[:, None]
            roots[is_point, :, 0], limits[is_point] = 0, (-np.inf, np.inf)
        return cls(means, roots, limits)

    def among(self, components: Ints | Bools) -> Normals:
        """Some of the components."""
        limits = None if self.limits is None else self.limits[components]
        return Normals(self.means[components], self.roots[components], limits)

    def of(self, coordinates: Sequence[int]) -> Normals:
        """The marginal of some coordinates."""
        return Normals(self.means[:, coordinates], self.roots[:, coordinates], self.limits)

    def log_masses(self) -> Any:
        """The log probability that each component's first noise is within its limits."""
        return 0.0 if self.limits is None else log_mass(*self.limits.T)

    def extended(self) -> tuple[Floats, Floats]:
        """The means and roots, with the first noise, if it is limited, as a last coordinate."""
        if self.limits is None:
            return self.means, self.roots
        roots = np.pad(self.roots, [(0, 0), (0, 1), (0, 0)])
        roots[:, -1, 0] = 1
        return np.pad(self.means, [(0, 0), (0, 1)]), roots

    def first_noise(self) -> tuple[Floats, Floats]:
        """Nodes and weights that integrate a smooth function of the limited noise."""
        assert self.limits is not None
        nodes, weights = _quadrature(*_effective_interval(*self.limits.T), self.log_masses())
        return nodes, weights / weights.sum(axis=1, keepdims=True)

    def centred(self) -> tuple[Floats, Floats]:
        """Each component's true mean, and a root of its true covariance."""
        if self.limits is None:
            return self.means, self.roots
        nodes, weights = self.first_noise()
        centre = (weights * nodes).sum(axis=1, keepdims=True)
        roots = self.roots.copy()
        roots[..., 0] *= np.sqrt((weights * (nodes - centre) ** 2).sum(axis=1, keepdims=True))
        return self.means + self.roots[..., 0] * centre, roots

    def draw(self, components: Ints, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(components), self.roots.shape[2]))
        if self.limits is not None:
            noise[:, 0] = draw_between(self.limits[components, 0], self.limits[components, 1], rng)
        return self.means[components] + np.einsum("rij,rj->ri", self.roots[components], noise)

    @np.errstate(all="ignore")
    def observed(self, x: Floats) -> tuple[Floats, Ints, Floats, Floats]:
        """Enter rows of values of the leading coordinates.

        Returns the log density of each [row, component]; how many of the values each component
        fixes exactly; and the other `extended` coordinates' means, by row, and roots.
        """
        count, (means, roots) = x.shape[1], self.extended()
        gains, deviations, roots = chain_rule(roots, count)
        offsets = x[:, None] - means[:, :count]
        shifts = np.einsum("kij,rkj->rki", gains, offsets)
        residuals = offsets - shifts[..., :count]
        logs = -0.5 * (residuals / deviations) ** 2 - np.log(deviations) - LOG_ROOT_TWO_PI
        if not deviations.all():
            sizes = abs(x[:, None]) + abs(means[:, :count])
            sizes += np.einsum("kij,rkj->rki", abs(gains[:, :count]), sizes)
            is_met = abs(residuals) <= EQUALITY_TOLERANCE * sizes
            logs = np.where(deviations > 0, logs, np.where(is_met, 0.0, -np.inf))
        logs, means = logs.sum(axis=2), (means + shifts)[..., count:]
        if self.limits is not None:
            spread = np.linalg.norm(roots[:, -1], axis=1)
            ends = standardized(self.limits[:, 0], self.limits[:, 1], means[..., -1], spread)
            logs += log_mass(*ends) - self.log_masses()
        logs[np.isinf(x).any(axis=1)] = -np.inf
        return logs, (deviations == 0).sum(axis=1), means, roots[:, count:]

    @np.errstate(all="ignore")
    def tails(self, x: Floats, upper: bool) -> Floats:
        """For a single coordinate, the probability up to, or above, `x`, by [row, component]."""
        offsets = (x[:, None] - self.means[:, 0]) * (-1 if upper else 1)
        whole = normal_cdfs(offsets, np.linalg.norm(self.roots[:, 0], axis=1), strict=upper)
        if self.limits is None:
            return whole
        slope = self.roots[:, 0, 0] * (-1 if upper else 1)
        rest = np.linalg.norm(self.roots[:, 0, 1:], axis=1)
        low, high = np.where(slope < 0, -self.limits.T[::-1], self.limits.T)
        slope, total = abs(slope), self.log_masses()
        # The other noise decides only within a window of the limited one.
        start, end = ((offsets + side * _REACH * rest) / slope for side in (-1, 1))
        before = np.exp(log_mass(low, np.minimum(start, high)) - total)
        start, end = np.clip([start, end], *_effective_interval(low, high))
        nodes, weights = _quadrature(start, end, total)
        within = normal_cdfs(offsets[..., None] - slope[:, None] * nodes, rest[:, None])
        return np.where(slope > 0, before + (weights * within).sum(axis=2), whole)


def outweighed(logs: Floats, orders: Ints, axis: int | tuple[int, ...]) -> Floats:
    """Log densities, without those that fix fewer values exactly than another along the axis.

    A mass outweighs any density, as it does in the limit of a vanishing variance.
    """
    orders = np.where(logs > -np.inf, orders, -1)
    return np.where(orders < orders.max(axis=axis, keepdims=True), -np.inf, logs)
