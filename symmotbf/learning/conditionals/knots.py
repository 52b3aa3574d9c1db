"""Where a variable's knots go: as close as its density and its children need, and evenly graded.

A variable has one set of knots. Its own density uses them all, and each child the first few in
order of importance, so a posterior has those pieces and no others.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints, short_decimal

MAX_CELLS = 256
_GRADING = 0.35  # the most by which a cell is wider than its neighbour, as a share
_FAR_GROWTH = 4  # from cell to cell, out where there are no data
_LEAST_CELLS = 4
_SATURATED = 4.0  # wanted cells in one, from which halving it gains the same however wide it is
_EVEN_SHARE = (
    1.0  # weight spread over all cells beside the rows, so that curves hold where data are few
)


class Spacing(NamedTuple):
    """The widths of cells that are wanted at some places."""

    places: Floats
    widths: Floats

    @classmethod
    def finest(cls, spacings: Sequence[Spacing]) -> Spacing:
        return cls(*map(np.concatenate, zip(*spacings, strict=True)))

    def graded(self, low: float, high: float) -> Spacing:
        """The widest spacing from `low` to `high` that is within these widths and the grading.

        It is linear between its places.
        """
        # Floats cannot tell knots apart that are much closer than this.
        least = 1e3 * np.spacing(abs(self.places)) + 1e-13 * (high - low)
        x = np.append(self.places.clip(low, high), [low, high]) - low
        order = np.argsort(x, kind="stable")
        widths = np.append(np.maximum(self.widths, least), [np.inf, np.inf])
        x, widths = x[order], np.minimum(widths, (high - low) / _LEAST_CELLS)[order]
        rise = _GRADING * x
        from_left = np.minimum.accumulate(widths - rise) + rise
        widths = np.minimum(from_left, np.minimum.accumulate((widths + rise)[::-1])[::-1] - rise)
        widths = np.maximum(widths, least.min())
        apexes = ((x[:-1] + x[1:]) / 2 + np.diff(widths) / (2 * _GRADING)).clip(x[:-1], x[1:])
        heights = widths[:-1] + _GRADING * (apexes - x[:-1])
        pairs = np.column_stack([x[:-1], apexes]), np.column_stack([widths[:-1], heights])
        return Spacing(np.append(pairs[0], x[-1]) + low, np.append(pairs[1], widths[-1]))

    @property
    def cells(self) -> Floats:
        """Of a graded spacing: the number of cells up to each place."""
        return np.append(0, np.cumsum(abs(np.diff(np.log(self.widths))))) / _GRADING

    def affordable(self, low: float, high: float) -> Spacing:
        """The graded spacing, widened until it has at most `MAX_CELLS`."""
        spacing = self
        while (excess := (graded := spacing.graded(low, high)).cells[-1] / MAX_CELLS) > 1:
            spacing = spacing._replace(widths=graded.at(spacing.places) * (excess + 0.02))
        return graded

    def at(self, x: Floats) -> Floats:
        return np.interp(x, self.places, self.widths)

    def knots(self) -> Floats:
        """Those of a graded spacing, from end to end."""
        cells = self.cells
        wanted = np.linspace(0, cells[-1], math.ceil(cells[-1] - 1e-6) + 1)[1:-1]
        at = np.searchsorted(cells, wanted) - 1
        slopes = np.where(at % 2, -_GRADING, _GRADING)
        inner = self.places[at] + self.widths[at] * np.expm1(slopes * (wanted - cells[at])) / slopes
        return np.concatenate([self.places[:1], inner, self.places[-1:]])


def placed_knots(
    spacings: Sequence[Spacing], ends: tuple[float, float], bounds: tuple[float, float]
) -> Floats:
    """Short decimals that span `ends` as finely as any of the spacings."""
    affordable = [spacing.affordable(*ends) for spacing in spacings]
    knots = Spacing.finest(affordable).affordable(*ends).knots()
    steps = np.diff(knots)
    slack = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps)) / 25
    low, high = np.clip([knots - slack, knots + slack], *bounds)
    rounded = np.array(list(map(short_decimal, low, high)))
    return np.unique(np.where(np.isin(knots, bounds), knots, rounded))


def reaching(knots: Floats, low: float, high: float) -> Floats:
    """The knots, and ever wider cells out to `low` and to `high` where those lie beyond them."""

    def beyond(last: float, step: float, end: float) -> list[float]:
        found = []
        while (end - last) / step > 0:
            step *= _FAR_GROWTH
            is_near = (end - last) / step < 1.5
            last = end if is_near else short_decimal(*sorted([last + 0.8 * step, last + step]))
            found.append(last)
        return found

    before = beyond(knots[0], knots[0] - knots[1], low)
    return np.concatenate([before[::-1], knots, beyond(knots[-1], knots[-1] - knots[-2], high)])


def by_importance(knots: Floats, spacings: Sequence[Spacing]) -> Ints:
    """The knots' numbers: both ends, and then each time one that halves the costliest cell.

    The spacings are those that some children want, at samples of their rows. A cell costs each
    its share of those rows, times the fourth power of the wanted cells in it, up to a bound.
    """
    graded = [spacing.graded(knots[0], knots[-1]) for spacing in spacings]
    needs = np.array([np.interp(knots, spacing.places, spacing.cells) for spacing in graded])
    rows = np.sort(np.concatenate([spacing.places for spacing in spacings]))
    mass = np.interp(knots, rows, np.linspace(0, 1, len(rows)))
    mass += _EVEN_SHARE * np.linspace(0, 1, len(knots))
    need = needs.sum(axis=0)
    cumulative, masses = needs.T.tolist(), mass.tolist()

    def cost(low: int, high: int) -> float:
        pairs = zip(cumulative[low], cumulative[high], strict=True)
        losses = [1 / ((b - a + 1e-9) ** -4 + _SATURATED**-4) for a, b in pairs]
        return round((masses[high] - masses[low]) * sum(losses), 9)

    order, cells = [0, len(knots) - 1], [(0.0, 0, len(knots) - 1)]
    while cells:
        _, low, high = heapq.heappop(cells)
        if high - low > 1:
            inner = slice(low + 1, high)
            shares = sum((x[inner] - x[low]) / (x[high] - x[low] + 1e-12) for x in (need, mass))
            order.append(middle := low + 1 + int(np.abs(shares - 1).round(9).argmin()))
            for a, b in ((low, middle), (middle, high)):
                heapq.heappush(cells, (-cost(a, b), a, b))
    return np.array(order)
