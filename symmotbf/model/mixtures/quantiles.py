"""Quantiles of Gaussian mixtures, found in normal scores, where a mixture is nearly straight.

The normal score of `x` is `Φ⁻¹(F(x))`. For one Gaussian it is linear in `x`, so the secant method
needs few steps. Levels above a half use the survival function, which keeps the upper tail's digits.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.model.mixtures.normals import normal_cdfs

_MAX_STEPS = 400  # a safeguard: the search ends when the brackets close
_NOISE = 4e-15  # a difference of scores below this is rounding
_SLACK = 3e-14  # by which a score may fall short and still count as reached


def _scores(tails: Floats, upper: bool) -> Floats:
    """Normal scores from the probabilities of the lower tail, or of the upper."""
    return ndtri(np.minimum(tails, 1)) * (-1 if upper else 1)


def _wanted_scores(levels: Floats, upper: bool) -> Floats:
    """A little low, so that an atom or a flat stretch whose level is met to rounding counts."""
    tails = 1 - levels + np.minimum(2e-16, 1e-11 * (1 - levels)) if upper else levels
    return _scores(tails, upper) - _SLACK


@np.errstate(all="ignore")
def _first_reaching(
    score: Callable[[Floats, Ints], Floats], wanted: Floats, low: Floats, high: Floats
) -> Floats:
    """In each bracket, the least x at which the rising `score(x, rows)` reaches what is wanted.

    This is the secant method, with a bisection after any step that gains little.
    """
    rows, before, x = np.arange(len(wanted)), low, high
    earlier, excess = (score(end, rows) - wanted for end in (low, high))
    is_gaining, is_open = np.ones(len(rows), bool), earlier < 0
    result = np.where(is_open, high, low)
    for _ in range(_MAX_STEPS):
        # Floats are so dense round zero that halving would never land on an atom there.
        middle = np.where((low < 0) & (high > 0), 0.0, low + (high - low) / 2)
        secant = x - excess * (x - before) / (excess - earlier)
        going = np.flatnonzero(is_open & (low < middle) & (middle < high))
        if not going.size:
            break
        moved = np.where(is_gaining & (low < secant) & (secant < high), secant, middle)
        rows = rows[going]
        before, earlier, x, low, high = (array[going] for array in (x, excess, moved, low, high))
        excess = score(x, rows) - wanted[rows]
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        is_open = abs(excess) >= _NOISE
        is_gaining, result[rows] = 2 * abs(excess) < abs(earlier), np.where(is_open, high, x)
    return result


def grid_quantiles(
    tail: Callable[[Floats], Floats], levels: Floats, upper: bool, grid: Floats
) -> Floats:
    """Many quantiles of one mixture, from one `tail` and a grid that spans it."""
    wanted = _wanted_scores(levels, upper)
    place = np.searchsorted(np.maximum.accumulate(_scores(tail(grid), upper)), wanted)
    low, high = (grid.take(at, mode="clip") for at in (place - 1, place))
    return _first_reaching(lambda x, _: _scores(tail(x), upper), wanted, low, high)


def mixture_quantiles(weights: Floats, means: Floats, deviations: Floats, level: float) -> Floats:
    """One quantile of each row's mixture of normals."""
    weights, means, deviations = np.broadcast_arrays(weights, means, deviations)
    upper = level > 0.5

    def score(x: Floats, rows: Ints) -> Floats:
        offsets = (x[:, None] - means[rows]) * (-1 if upper else 1)
        tails = weights[rows] * normal_cdfs(offsets, deviations[rows], strict=upper)
        return _scores(tails.sum(axis=1), upper)

    own = means + deviations * ndtri(level)
    wanted = _wanted_scores(np.full(len(own), level), upper)
    return _first_reaching(score, wanted, own.min(axis=1), own.max(axis=1))
