"""A mixture of tensor products of B-splines, by EM, with its size chosen by cross-validation."""

import math
from collections.abc import Sequence

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.densities.empirical import EmpiricalDistribution, scattered
from symmotbf.densities.programs import best_size
from symmotbf.densities.spline import SIZES, Splines, splines_on
from symmotbf.densities.support import Support
from symmotbf.densities.tensors import Kronecker, grid_counts, grid_shape
from symmotbf.errors import TooLargeError

MAX_ENTRIES = 1 << 22  # Of the closed form, which has three for each cell of each axis.
_MAX_SEARCHED = 1 << 20  # Entries of the largest size that is tried unasked.
# Of the histogram that stands for the sample, so that EM's cost is independent of N.
_BINS = 1 << 16
_EVENNESS = 0.5  # Knots half-way between following the data and even spacing.
_FOLDS = 3  # Few, since each costs a fit for every size.
_STEPS = 30  # EM stops well short of the maximum, which would be rough.


def fit_spline_tensor(
    rows: Floats, supports: Sequence[Support], n_terms: Sequence[int | None]
) -> tuple[list[Splines], Floats]:
    """Each axis's splines, and the weight of each of their products."""
    least = [size or 1 for size in n_terms]
    if _entries(least) > MAX_ENTRIES:
        raise TooLargeError(
            f"a joint spline of {tuple(least)} terms has up to {_entries(least):,} coefficients, "
            f"and the limit is {MAX_ENTRIES:,}; a network from fit() scales further"
        )
    marginals = [
        EmpiricalDistribution.of(x, support) for x, support in zip(rows.T, supports, strict=True)
    ]
    rows = np.column_stack(
        [marginal.spread(x) for marginal, x in zip(marginals, rows.T, strict=True)]
    )
    edges = [
        splines_on(marginal, bins + 2, _EVENNESS, is_rounded=False).knots
        for marginal, bins in zip(marginals, grid_shape(least, _BINS), strict=True)
    ]
    fold = (scattered(len(rows)) * _FOLDS).astype(int)
    held_out = [grid_counts(rows[fold == k], edges) for k in range(_FOLDS)]
    counts = np.sum(held_out, axis=0)

    def axes(sizes: Sequence[int]) -> tuple[list[Splines], Kronecker]:
        splines = [splines_on(m, size, _EVENNESS) for m, size in zip(marginals, sizes, strict=True)]
        masses = [own.bin_masses(cuts).T for own, cuts in zip(splines, edges, strict=True)]
        return splines, Kronecker(masses)

    def score(sizes: Sequence[int]) -> float:
        masses = axes(sizes)[1]
        return sum(c @ np.log(masses @ _weights(masses, counts - c) + 1e-300) for c in held_out)

    finest = min(map(len, edges))
    shapes = [tuple(size or n for size in n_terms) for n in SIZES if n < finest]
    shapes = list(dict.fromkeys(shapes[:1] + [s for s in shapes if _entries(s) <= _MAX_SEARCHED]))
    splines, masses = axes(best_size(shapes, score, patience=3) if len(shapes) > 1 else shapes[0])
    return splines, _weights(masses, counts).reshape([own.size for own in splines])


def _entries(sizes: Sequence[int]) -> int:
    """The coefficients of the closed form, with one for each tail."""
    return math.prod(max(3 * (size - 2), size) + 2 for size in sizes)


def _weights(masses: Kronecker, counts: Floats) -> Floats:
    """Mixture weights by EM for counts on a grid, with one pseudo-count shared among them."""
    seen = np.flatnonzero(counts)
    weights, ratios = np.ones(masses.shape[1]), np.zeros(len(counts))
    for _ in range(_STEPS):
        ratios[seen] = counts[seen] / (masses @ weights)[seen]
        weights = weights * masses.transposed(ratios) + 1 / len(weights)
    return weights / weights.sum()
