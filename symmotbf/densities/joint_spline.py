"""A mixture of tensor products of B-splines and atoms, by EM on a grid.

Each axis starts with the splines that its marginal needs, and cross-validation adds more for the
dependence. A gap is a bin that every component fills, so a row counts for the values that it has.
"""

import math
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from scipy.linalg import block_diag

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.densities.empirical import EmpiricalDistribution, scattered
from symmotbf.densities.fitter import TermCount
from symmotbf.densities.joint_steps import Steps, smoothed_shares
from symmotbf.densities.programs import best_size
from symmotbf.densities.spline import SIZES, Splines, best_layout, splines_on
from symmotbf.densities.support import Support
from symmotbf.densities.tensors import Kronecker, grid_counts, grid_shape
from symmotbf.errors import TooLargeError

MAX_ENTRIES = 1 << 22  # Of the closed form, which has three for each cell of each axis.
_LEAST_SPLINES = 7  # Fewer cannot hold both a bell and its dependence; flat cells then do better.
# Of the histogram that stands for the sample, so that EM's cost is independent of N: in all, and
# on one axis.
_BINS, _AXIS_BINS = 1 << 16, 160
_EVENNESS = 0.5  # Knots are at most half-way from following the data to even spacing.
_FOLDS = 3  # Few, since each costs a fit for every size.
_STEPS = 30  # EM stops well short of the maximum, which would be rough.
_MAX_COPIES = 1 << 18  # Rows into which a table of frequencies is expanded.


class _Marginal:
    """One column: its splines at each size, and the bins in which its values are counted."""

    def __init__(self, x: Floats, counts: Floats, support: Support, n_terms: int | None) -> None:
        self.x, self.support, self.n_terms = x, support, n_terms
        self.in_body, self.has_gaps = support.in_body(x), bool(np.isnan(x).any())
        self.marginal = EmpiricalDistribution.of(x, support, counts * ~np.isnan(x))
        self.needed, evenness = best_layout(self.marginal, TermCount(n_terms))
        self.evenness = min(evenness, _EVENNESS)

    @property
    def n_extra(self) -> int:
        """The coefficients of its atoms and tails."""
        tails = self.support.lower, self.support.upper
        return len(self.support.atoms) + sum(len(tail.coefficients) for tail in tails if tail)

    def n_cells(self, wanted: int) -> int:
        """One cell is enough for a column that is all atoms."""
        return wanted if self.in_body.any() else 1

    def splines(self, size: int) -> Splines:
        if self.n_terms or not self.in_body.any():
            return splines_on(self.marginal, self.n_terms or 1, self.evenness)
        return splines_on(self.marginal, size, self.evenness, with_gap_edges=size > 3)

    def entries(self, size: int) -> int:
        """Its coefficients in the closed form."""
        splines = self.splines(size)
        return len(splines.terms) * (splines.degree + 1) + self.n_extra

    def edges(self, bins: int) -> Floats:
        size = self.n_cells(bins) + 2
        return splines_on(self.marginal, size, self.evenness, True, is_rounded=False).knots

    def bins(self, edges: Floats) -> Ints:
        """Each row's bin: those between the edges, then one for each atom, then one for gaps."""
        bins = len(edges) - 1 + np.searchsorted(self.support.atoms, self.x)
        spread = self.marginal.spread(self.x[self.in_body])
        bins[self.in_body] = np.searchsorted(edges[1:-1], spread)
        return bins

    def masses(self, size: int, edges: Floats) -> Floats:
        """The mass of each spline and atom in each bin: (bin, component)."""
        masses = block_diag(self.splines(size).bin_masses(edges).T, np.eye(len(self.support.atoms)))
        return np.vstack([masses, np.ones(masses.shape[1])]) if self.has_gaps else masses


def fit_spline_tensor(
    rows: Floats, counts: Floats, supports: Sequence[Support], n_terms: Sequence[int | None]
) -> tuple[Sequence[Splines | Steps], Floats]:
    """Each axis's splines, and the weight of each product of them and the atoms."""
    rows, counts = _expanded(rows, counts)
    axes = [
        _Marginal(x, counts, support, n)
        for x, support, n in zip(rows.T, supports, n_terms, strict=True)
    ]
    shapes = _shapes(axes)
    if not any(n_terms) and max(shapes[-1]) < _LEAST_SPLINES:
        return _flat_cells(axes, counts)
    n_bins = grid_shape(shapes[0], _BINS, _AXIS_BINS)
    shapes = [shape for shape in shapes if np.less_equal(shape, n_bins).all()]
    edges = list(map(_Marginal.edges, axes, n_bins))
    bins = list(map(_Marginal.bins, axes, edges))

    def masses(sizes: Sequence[int]) -> Kronecker:
        return Kronecker(list(map(_Marginal.masses, axes, sizes, edges)))

    grid = [len(factor) for factor in masses(shapes[0]).factors]
    fold = (scattered(len(rows)) * _FOLDS).astype(int)
    held_out = [grid_counts(bins, grid, counts * (fold == k)) for k in range(_FOLDS)]
    total = np.sum(held_out, axis=0)

    def score(sizes: Sequence[int]) -> float:
        own = masses(sizes)
        return math.fsum(c @ np.log(own @ _weights(own, total - c) + 1e-300) for c in held_out)

    sizes = best_size(shapes, score, patience=3) if len(shapes) > 1 else shapes[0]
    best = masses(sizes)
    weights = _weights(best, total).reshape([factor.shape[1] for factor in best.factors])
    return list(map(_Marginal.splines, axes, sizes)), weights


def _flat_cells(axes: Sequence[_Marginal], counts: Floats) -> tuple[list[Steps], Floats]:
    """As many steps on each axis as there is room for, and the weight of each product."""
    n_cells = max(
        n
        for n in range(1, _AXIS_BINS)
        if math.prod(axis.n_cells(n) + axis.n_extra for axis in axes) <= MAX_ENTRIES
    )
    steps = [Steps(splines_on(a.marginal, a.n_cells(n_cells) + 2, 0).knots) for a in axes]
    bins = [axis.bins(own.knots) for axis, own in zip(axes, steps, strict=True)]
    shape = [own.size + len(axis.support.atoms) for axis, own in zip(axes, steps, strict=True)]
    return steps, smoothed_shares(bins, shape, counts)


def _expanded(rows: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Frequencies as repeated rows, so that each is shared among the folds as its rows would be."""
    if (counts != np.round(counts)).any() or (counts == 1).all():
        return rows, counts
    copies = np.ceil(counts * min(1, _MAX_COPIES / counts.sum())).astype(int)
    return np.repeat(rows, copies, axis=0), np.repeat(counts / copies, copies)


def _shapes(axes: Sequence[_Marginal]) -> list[tuple[int, ...]]:
    """The sizes to try: what the marginals need, or the most that there is room for, and larger."""

    def entries(shape: Sequence[int]) -> int:
        return math.prod(map(_Marginal.entries, axes, shape))

    growing = [tuple(axis.n_terms or min(axis.needed, n) for axis in axes) for n in SIZES]
    growing += [tuple(axis.n_terms or max(axis.needed, n) for axis in axes) for n in SIZES]
    least, *others = dict.fromkeys(growing)
    if entries(least) > MAX_ENTRIES:
        raise TooLargeError(
            f"a joint spline of {least} terms has up to {entries(least):,} coefficients, "
            f"and the limit is {MAX_ENTRIES:,}; a network from fit() scales further"
        )
    shapes = [least, *takewhile(lambda shape: entries(shape) <= MAX_ENTRIES, others)]
    needed = tuple(axis.needed for axis in axes)
    return shapes[shapes.index(needed) if needed in shapes else -1 :]


def _weights(masses: Kronecker, counts: Floats) -> Floats:
    """Mixture weights by EM for counts on a grid, with one pseudo-count shared among them."""
    seen = np.flatnonzero(counts)
    weights, ratios = np.ones(masses.shape[1]), np.zeros(len(counts))
    for _ in range(_STEPS):
        ratios[seen] = counts[seen] / (masses @ weights)[seen]
        weights = weights * masses.transposed(ratios) + 1 / len(weights)
    return weights / weights.sum()
