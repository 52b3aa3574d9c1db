"""A tensor product of MOP or MTE terms by maximum likelihood, and the search for its sizes.

The sample is counted on a grid. The sizes maximise the log-likelihood less a penalty on the
effective degrees of freedom, which are fewer than the coefficients where the floor binds.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.quadrature import gauss_between
from symmotbf.densities.families import BasisFamily
from symmotbf.densities.likelihood_program import LikelihoodProgram
from symmotbf.densities.programs import best_size
from symmotbf.densities.tensors import Kronecker, along_axes, grid_counts, grid_shape
from symmotbf.errors import TooLargeError

Sizes = tuple[int, ...]

MAX_COEFFICIENTS = 1024  # Each step of the solver factorises a square matrix of this order.
_MAX_CANCELLATION = 1e7  # Of terms against the density's root mean square: nine digits are left.
# Of the histogram that stands for the sample, so that the cost is independent of N.
_BINS = 1 << 14
_CONSTRAINTS = 40_000  # More bound the density more tightly, but slow every step.
# A program's time goes as its squared coefficients, plus a part that is fixed.
_SEARCH_BUDGET = 1_000_000
_FIXED_COST = 60_000
_PENALTY = 0.15  # Times log N, and at least AIC's 1: it grows so that idle terms go.


def fit_tensor(
    t: Floats, counts: Floats, family: BasisFamily, candidates: Sequence[range]
) -> Floats:
    """Coefficients of products of the family's orthonormal functions, for rows in the unit cube.

    Each axis takes a size from its `candidates`, by penalised likelihood.
    """
    least = tuple(options[0] for options in candidates)
    if math.prod(least) > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"a joint density of {least} terms has {math.prod(least):,} coefficients, and the "
            f"limit is {MAX_COEFFICIENTS:,}; basis='spline' has room for more"
        )
    edges = [_edges(bins) for bins in grid_shape(least, _BINS)]
    widths: list[np.ndarray] = [np.diff(cuts) for cuts in edges]
    means = [
        np.diff(family.evaluate(cuts)[1], axis=0) / width[:, None]
        for cuts, width in zip(edges, widths, strict=True)
    ]
    # One pseudo-count, spread evenly, decides what the sample leaves open.
    bins = [np.searchsorted(cuts[1:-1], x) for cuts, x in zip(edges, t.T, strict=True)]
    total = counts.sum()
    shares = (grid_counts(bins, [*map(len, widths)], counts) + reduce(np.kron, widths)) / (
        total + 1
    )
    penalty = max(1, _PENALTY * math.log(total))

    @cache
    def program(sizes: Sizes, pieces: int) -> LikelihoodProgram:
        design = Kronecker([mean[:, :size] for mean, size in zip(means, sizes, strict=True)])
        controls = Kronecker([family.controls(size, pieces) for size in sizes])
        return LikelihoodProgram(shares, design, controls)

    def cancellation(coefficients: Floats, sizes: Sizes) -> float:
        maps = [np.abs(family.to_terms(size)) for size in sizes]
        return along_axes(maps, np.abs(coefficients)).max() / np.linalg.norm(coefficients)

    @cache
    def score(sizes: Sizes) -> float:
        if math.prod(sizes) > MAX_COEFFICIENTS or np.greater(sizes, list(map(len, widths))).any():
            return -math.inf
        tightest = program(sizes, _pieces(sizes)[0])
        coefficients, degrees_of_freedom = tightest.rough_solution
        # The margin is for the way from the rough solution to the final one.
        if cancellation(coefficients, sizes) > 0.8 * _MAX_CANCELLATION:
            return -math.inf
        return total * tightest.log_likelihood(coefficients) - penalty * degrees_of_freedom

    sizes = _best_sizes(candidates, score)
    # A looser certificate allows less cancellation, which can rescue a size that was asked for.
    for pieces in _pieces(sizes):
        coefficients = program(sizes, pieces).solve()
        if cancellation(coefficients, sizes) <= _MAX_CANCELLATION:
            return coefficients.reshape(sizes)
    raise TooLargeError(
        f"the terms of this {family.name} of size {sizes} would cancel to fewer than nine "
        "digits; use fewer, or basis='spline'"
    )


def _edges(bins: int) -> Floats:
    """Bins crowd toward the ends, as a polynomial's detail does; no rounded value is an edge."""
    inner = gauss_between(0.0, 1.0, (bins - 1) // 2 * 2)[0]
    return np.concatenate([[0], inner, [1]])


def _pieces(sizes: Sizes) -> list[int]:
    """The affordable numbers of pieces for the certificate of the floor, the tightest first."""
    counts = {k: math.prod(k * (n - 1) + 1 for n in sizes) for k in (12, 8, 6, 4, 2)}
    return [k for k, count in counts.items() if count <= _CONSTRAINTS] or [1]


def _best_sizes(candidates: Sequence[range], score: Callable[[Sizes], float]) -> Sizes:
    """Grow all the axes together, then adjust one at a time while the budget lasts."""
    # A bell gains from an even degree only, so both families grow two terms at a time.
    by_twos = [options[:: 2 // options.step] for options in candidates]
    steps = range(max(map(len, by_twos)))
    together = (tuple(axis[min(i, len(axis) - 1)] for axis in by_twos) for i in steps)
    sizes = best_size(together, score, patience=3)
    tried, budget = {sizes}, _SEARCH_BUDGET
    while True:
        start = sizes
        for change in (-2, 2, -1, 1):
            for axis, options in enumerate(candidates):
                other = (*sizes[:axis], sizes[axis] + change, *sizes[axis + 1 :])
                cost = math.prod(other) ** 2 + _FIXED_COST
                if other[axis] not in options or other in tried or cost > budget:
                    continue
                tried.add(other)
                budget -= cost
                sizes = max(sizes, other, key=score)
        if sizes == start:
            return sizes
