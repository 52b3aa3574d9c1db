"""A mixture of tensor products of B-splines, by EM, with its size chosen by cross-validation."""

import math
from collections.abc import Sequence

import numpy as np

from symmotbf.densities.empirical import EmpiricalDistribution, scattered
from symmotbf.densities.programs import best_size
from symmotbf.densities.spline import SIZES, Splines, splines_on
from symmotbf.densities.support import Support
from symmotbf.densities.tensors import Kronecker, grid_counts, grid_shape
from symmotbf.errors import TooLargeError

MAX_ENTRIES = 1 << 22  # Of the closed form, which has three for each cell of each axis.
_MAX_SEARCHED = 1 << 20
_BINS = 1 << 16
_EVENNESS = 0.5
_FOLDS = 3
_STEPS = 30  # EM stops well short of the maximum, which would be rough.


def fit_spline_tensor(
    rows: np.ndarray, supports: Sequence[Support], n_terms: Sequence[int | None]
) -> tuple[list[Splines], np.ndarray]:
    """Each axis's splines, and the weight of each of their products."""
    least = [size or 1 for size in n_terms]
    if _entries(least) > MAX_ENTRIES:
        raise TooLargeError(
            f"a joint spline of {tuple(least)} terms has up to {_entries(least):,} coefficients, "
            f"and the limit is {MAX_ENTRIES:,}; a network from fit() scales further"
        )
    rulers = [
        EmpiricalDistribution.of(x, support) for x, support in zip(rows.T, supports, strict=True)
    ]
    rows = np.column_stack(
        [empirical.spread(x) for empirical, x in zip(rulers, rows.T, strict=True)]
    )
    edges = [
        splines_on(empirical, bins + 2, _EVENNESS, is_rounded=False).knots
        for empirical, bins in zip(rulers, grid_shape(least, _BINS), strict=True)
    ]
    fold = (scattered(len(rows)) * _FOLDS).astype(int)
    held_out = [grid_counts(rows[fold == k], edges) for k in range(_FOLDS)]
    counts = np.sum(held_out, axis=0)

    def axes(sizes: Sequence[int]) -> tuple[list[Splines], Kronecker]:
        splines = [splines_on(r, size, _EVENNESS) for r, size in zip(rulers, sizes, strict=True)]
        masses = [own.bin_masses(cuts).T for own, cuts in zip(splines, edges, strict=True)]
        return splines, Kronecker(masses)

    def score(sizes: Sequence[int]) -> float:
        masses = axes(sizes)[1]
        return sum(c @ np.log(masses @ _weights(masses, counts - c) + 1e-300) for c in held_out)

    finest = min(map(len, edges))
    ladder = [tuple(size or n for size in n_terms) for n in SIZES if n < finest]
    ladder = list(dict.fromkeys(ladder[:1] + [s for s in ladder if _entries(s) <= _MAX_SEARCHED]))
    splines, masses = axes(best_size(ladder, score, 3) if len(ladder) > 1 else ladder[0])
    return splines, _weights(masses, counts).reshape([own.size for own in splines])


def _entries(sizes: Sequence[int]) -> int:
    """The coefficients of the closed form, with one for each tail."""
    return math.prod(max(3 * (size - 2), size) + 2 for size in sizes)


def _weights(masses: Kronecker, counts: np.ndarray) -> np.ndarray:
    """Mixture weights for counts on a grid, with one more row shared evenly among them."""
    seen = np.flatnonzero(counts)
    weights, ratios = np.ones(masses.shape[1]), np.zeros(len(counts))
    for _ in range(_STEPS):
        ratios[seen] = counts[seen] / (masses @ weights)[seen]
        weights = weights * masses.transposed(ratios) + 1 / len(weights)
    return weights / weights.sum()
