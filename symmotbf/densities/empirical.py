"""Where to cut a sample's range, in a way that no change of units can move."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from symmotbf.algebra.numbers import Floats, short_decimal
from symmotbf.densities.support import Support

# Shares of the sample at which the spacing is measured: they crowd towards both ends.
_ANCHORS = np.concatenate([[0], ndtr(np.linspace(-3.5, 3.5, 25)), [1]])
_GOLDEN = (math.sqrt(5) - 1) / 2


def scattered(size: int) -> Floats:
    """Evenly spread numbers in (0, 1), in an order that follows no period of a table's rows."""
    return (0.5 + _GOLDEN * np.arange(size)) % 1


@dataclass(frozen=True)
class EmpiricalDistribution:
    """The distinct `values` of a body, their `counts`, and the interval that each stands for.

    A repeated value was rounded, so it is spread over ``[starts, stops]``, which reaches half-way
    to its nearer neighbour. Without that, a flexible density would put a spike on it.
    """

    support: Support
    values: Floats
    counts: Floats
    starts: Floats
    stops: Floats

    @classmethod
    def of(
        cls, values: Floats, support: Support, counts: Floats | None = None
    ) -> EmpiricalDistribution:
        """The empirical for those of `values` that lie in the body, or for all if hardly two do."""
        counts = np.ones(len(values)) if counts is None else counts
        body = support.in_body(values) & (counts > 0)
        if not body.any() or np.ptp(values[body]) == 0:
            body = counts > 0
        distinct, which = np.unique(values[body], return_inverse=True)
        counts = np.bincount(which, counts[body]).astype(float)
        gaps = np.pad(np.diff(distinct), 1, constant_values=support.high - support.low)
        half = np.minimum(gaps[:-1], gaps[1:]) / 2 * ((counts > 1) | (len(distinct) == 1))
        ends = support.variable.low, support.variable.high
        return cls(support, distinct, counts, *np.clip([distinct - half, distinct + half], *ends))

    @cached_property
    def _curve(self) -> tuple[Floats, Floats]:
        """The corners of the cumulative count."""
        rows = np.repeat(np.concatenate([[0], np.cumsum(self.counts)]), 2)[1:-1]
        return np.column_stack([self.starts, self.stops]).ravel(), rows

    @property
    def size(self) -> float:
        return float(self._curve[1][-1])

    def measures(self, x: Floats) -> NDArray[np.bool_]:
        """Which of the sample's values the empirical was made from."""
        return ~np.isnan(x) & ~np.isin(x, np.setdiff1d(self.support.atoms, self.values))

    def histogram(self, edges: Floats) -> Floats:
        """The rows in each bin; the outer bins take what lies beyond them."""
        return np.diff(np.interp(edges[1:-1], *self._curve), prepend=0, append=self.size)

    def quantiles(self, shares: ArrayLike) -> Floats:
        x, rows = self._curve
        # The offset keeps a share that falls on a corner from going either way by rounding.
        return np.interp(np.multiply(shares, self.size * (1 - 1e-11)), rows, x)

    def spread(self, x: Floats) -> Floats:
        """Values of the body, with each tie spread evenly over its interval."""
        order = np.argsort(x, kind="stable")
        which = np.searchsorted(self.values, x[order])
        spread = np.empty(len(x))
        spread[order] = self.starts[which] + (self.stops - self.starts)[which] * scattered(len(x))
        return spread

    @cached_property
    def _spacing(self) -> tuple[Floats, Floats]:
        """The map from a share of the cells to a position."""
        x, first = np.unique(self.quantiles(_ANCHORS), return_index=True)
        mass = np.diff(_ANCHORS[first[:-1]], append=1)
        # Cells per length go as the square root of the density, which suits both a curve and a
        # quantiser. The cap and the share by mass keep an outlier from drawing them all.
        root = np.sqrt(mass * np.diff(x))
        root = np.minimum(root, 4 * np.quantile(root, 0.75))
        cells = 0.7 * root / root.sum() + 0.3 * mass
        reach = min(1 / math.sqrt(self.size), 0.5)
        low, high = self.quantiles([reach, 1 - reach])
        x[0] = max(x[0] - (low - x[0]) / 8, float(self.support.variable.low))
        x[-1] = min(x[-1] + (x[-1] - high) / 8, float(self.support.variable.high))
        return np.concatenate([[0], np.cumsum(cells)]), x

    def edges(self, cells: int) -> Floats:
        """The unrounded ends of that many cells, from just below the data to just above."""
        return np.interp(np.linspace(0, 1, cells + 1), *self._spacing)

    def cuts(self, cells: int) -> tuple[Floats, Floats]:
        """The inner `edges` moved between the data's values: exactly, and as short decimals.

        Neighbours can coincide. Rounding leaves every value on the same side.
        """
        edges = self.edges(cells)
        at, step = edges[1:-1], np.minimum(np.diff(edges)[:-1], np.diff(edges)[1:])
        if len(self.values) < 2:
            return at, at
        gap = np.clip(np.searchsorted(self.values, at) - 1, 0, len(self.values) - 2)
        below, above = self.values[gap], self.values[gap + 1]
        is_open = (at > self.stops[gap]) & (at < self.starts[gap + 1]) & (above - below > 4 * step)
        exact = np.where(is_open, at, below + (above - below) / 2)
        slack = 0.6 * np.minimum(exact - below, above - exact)
        slack = np.where(is_open, np.minimum(slack, 0.3 * step), slack)
        return exact, np.array(list(map(short_decimal, exact - slack, exact + slack)))

    def gap_edges(self, low: float, high: float) -> list[tuple[float, float]]:
        """Where the data meet a long empty stretch of ``[low, high]``: each (point, slack).

        A piece that reached across such a point would smear its rows over the emptiness.
        """
        gaps = np.diff(self.values, prepend=low, append=high)
        gap_edges = []
        for gap in np.flatnonzero(gaps > 0.3 * (high - low)):
            for side in (self.values[:gap][::-1], self.values[gap:]):
                step = (side[0] - side[:6][-1]) / 3 if len(side) > 2 else math.inf
                if abs(step) < gaps[gap] / 4:
                    gap_edges.append((side[0] + step, abs(step) / 5))
        return gap_edges

    @cached_property
    def _fixed_knots(self) -> list[float]:
        ends = self.support.low, self.support.high
        return [*ends, *(short_decimal(x - slack, x + slack) for x, slack in self.gap_edges(*ends))]

    def knots(self, cuts: ArrayLike) -> Floats:
        """Those of `cuts` inside the body, its ends, and its gap_edges."""
        return np.unique(
            np.append(cuts, self._fixed_knots).clip(self.support.low, self.support.high)
        )
