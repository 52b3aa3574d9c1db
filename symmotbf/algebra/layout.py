"""A float basis as arrays, so that its functions are evaluated at many values together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from symmotbf.algebra.blocks import Block

_FEW_VALUES = 100  # up to which `**` beats repeated multiplication
_POINT = Block(0.0, 1.0, 0.0, 0, False)


class Layout:
    """Tables with a column for each region, and a last one for what lies outside them all.

    A column holds its region's functions, and repeats the last with weight zero to fill its height.
    A table that is the same all down each column keeps one row.
    """

    def __init__(self, blocks: Sequence[Block], starts: Sequence[int], n_points: int) -> None:
        blocks = [*blocks, *[_POINT] * (n_points + 1)]
        by_block = np.array(
            [
                (b.degree, b.bounded, b.slope, b.rate, b.anchor, b.edge, b.high if b.bounded else 0)
                for b in blocks
            ]
        ).T
        sizes = by_block[0].astype(np.intp) + 1
        first, counts, size = np.array(starts), np.diff(starts, append=starts[-1]), starts[-1]
        places = np.arange(max(1, counts.max()))[:, None]
        function = np.where(counts > 0, first + np.minimum(places, counts - 1), size)
        block = np.repeat(np.arange(len(blocks)), sizes)[function]

        order, is_used = function - (np.cumsum(sizes) - sizes)[block], places < counts
        self.function = np.where(function < size, function, 0)
        self.weight = np.concatenate([b.weights for b in blocks])[function] * is_used
        self.rising_power = order * is_used
        self.falling_power = (sizes[block] - 1 - order) * is_used * (by_block[1, block] > 0)
        is_plain = (by_block[1, block] > 0) & (by_block[3, block] == 0) & (block == block[0])
        self.is_polynomial = is_plain.all(axis=0) & (first < size - n_points) | (counts == 0)
        self.least_degree = counts[self.is_polynomial & (counts > 0)].min(initial=len(places)) - 1
        self.is_past_top = (self.falling_power == 0).astype(float)
        self.has_powers, self.has_rates = sizes.max() > 1, by_block[3].any()
        self.slope, self.rate, self.anchor, self.edge, self.far_end = (
            table[:1] if (table == table[:1]).all() else table for table in by_block[2:, block]
        )

    def factors(self, x: np.ndarray, region: np.ndarray) -> tuple[np.ndarray, ...]:
        """Function indices, polynomial parts and exponents, with a column for each of `x`.

        Where the functions of each column share their exponent, the exponents are a single row.
        """

        def each(table: np.ndarray) -> np.ndarray:
            return table.take(region, axis=1)

        polynomials, exponents = each(self.weight), np.zeros((1, len(x)))
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            if self.has_powers:
                slope = each(self.slope)
                polynomials *= _powers(slope * (x - each(self.edge)), self.rising_power, region)
                polynomials *= _powers(slope * (each(self.far_end) - x), self.falling_power, region)
            if self.has_rates:
                exponents = each(self.rate) * (x - each(self.anchor))
        return each(self.function), polynomials, exponents

    def horner(self, terms: np.ndarray, x: np.ndarray, each: Callable) -> np.ndarray:
        """Polynomials at `x`, from a table of the factor of each power of `rising`.

        Horner's rule runs in both `rising` and `falling`. So it adds the terms that the basis has,
        and keeps their relative accuracy at both ends of a cell. `each` takes a row of a table to
        its entry for each of `x`.
        """
        slope, total, power = each(self.slope[0]), each(terms[-1]), None
        rising, falling = x - each(self.edge[0]), each(self.far_end[0]) - x
        rising *= slope
        falling *= slope
        for k in reversed(range(len(terms) - 1)):
            # A region of lower degree takes no power of `falling` before its own top term.
            is_shared = k < self.least_degree
            factor = falling if is_shared else np.maximum(falling, each(self.is_past_top[k]))
            power = factor if power is None else power * factor
            total *= rising
            total += each(terms[k]) * power
        return total


def times_exp(polynomials: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Far out, the exponential wins over a power that has overflowed."""
    if not exponents.any():
        return polynomials
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        scales = np.exp(exponents)
        values = polynomials * scales
    if scales.min() > 0 and scales.max() < np.inf:
        return values
    return np.where((scales > 0) & (polynomials != 0), values, 0.0)


def _powers(base: np.ndarray, powers: np.ndarray, region: np.ndarray) -> np.ndarray:
    size = len(region)
    if len(base) > 1 or size <= _FEW_VALUES:
        return base ** powers.take(region, axis=1)
    ladder = np.empty((powers.max() + 1, size))
    ladder[0] = 1
    for power in range(1, len(ladder)):
        np.multiply(ladder[power - 1], base[0], out=ladder[power])
    places = (powers * size).take(region, axis=1)
    places += np.arange(size)
    return ladder.take(places)
