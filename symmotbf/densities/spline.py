"""Densities that mix normalised B-splines: piecewise polynomials that cannot be negative.

The splines are fixed densities, so only their weights are learned: by EM, on a fine histogram of
the sample. The result is a MOP with one piece between each two knots.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from symmotbf.algebra.numbers import Floats, short_decimal
from symmotbf.densities.empirical import EmpiricalDistribution
from symmotbf.densities.fitter import Fit, TermCount
from symmotbf.densities.support import Support, Terms, row_counts
from symmotbf.errors import TooLargeError

MAX_TERMS = 200  # That a user may ask for.
# The sizes that are tried: ever further apart, as one more term matters ever less.
SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 18, 26, 34, 50, 66, 98)
# Knots that follow the data leave wide cells in light tails. Only many more terms would mend
# those, and they would ripple in the middle; so more even spacings compete too.
_EVENNESS = (0.0, 0.5, 1.0)
_EVEN_SIZES = range(4, 40)  # Where they compete; fewer splines have no inner knot to move.
_PSEUDO_COUNT = 0.1  # Of each spline, so that the density is positive where there are no data.
_BINS = 384  # Of the histogram that stands for the sample: about four to a cell at the top size.
_PENALTY = 0.3  # For each term, times log N: lighter than the 0.5 of BIC, and never below AIC's 1.
_RANKING_STEPS, _FINAL_STEPS = 40, 100  # Of EM, for each candidate and for the one that is chosen.
_ROWS_PER_TERM = 8  # Caps the sizes that are tried on a small sample.


@dataclass(frozen=True)
class Splines:
    """The B-splines of one degree that have one continuous derivative at each of `knots`.

    Each has mass one. Degrees below two are for a single cell.
    """

    knots: Floats
    degree: int

    @property
    def terms(self) -> tuple[Terms, ...]:
        return (((0.0, self.degree),),) * (len(self.knots) - 1)

    @cached_property
    def _masses(self) -> Floats:
        """The share of each spline in each cell's Bernstein polynomials: (spline, cell, k)."""
        widths, degree = np.diff(self.knots), self.degree
        cells = len(widths)
        # A Bernstein coefficient is free unless it lies on an inner knot, where smoothness
        # makes it an average of the free one on each side.
        is_free = np.ones((cells, degree + 1), dtype=bool)
        is_free[1:, 0] = is_free[:-1, -1] = False
        shapes = np.zeros((is_free.sum(), cells, degree + 1))
        shapes[np.arange(len(shapes)), *np.nonzero(is_free)] = 1
        if cells > 1:
            left_share = widths[1:] / (widths[:-1] + widths[1:])
            joint = left_share * shapes[:, :-1, -2] + (1 - left_share) * shapes[:, 1:, 1]
            shapes[:, :-1, -1] = shapes[:, 1:, 0] = joint
        shapes *= widths[:, None]
        return shapes / shapes.sum(axis=(1, 2), keepdims=True)

    @property
    def size(self) -> int:
        return (len(self.knots) - 1) * (self.degree - 1) + 2

    def coefficients(self, weights: Floats) -> Floats:
        """The Bernstein coefficients, cell by cell, of the mixtures with these weights."""
        heights = self._masses * (self.degree + 1) / np.diff(self.knots)[:, None]
        return weights @ heights.reshape(self.size, -1)

    def bin_masses(self, edges: Floats) -> Floats:
        """Each spline's mass between neighbouring `edges`: (spline, bin)."""
        cell = np.searchsorted(self.knots[1:-1], edges, side="right")
        t = np.clip((edges - self.knots[cell]) / np.diff(self.knots)[cell], 0, 1)
        k = np.arange(self.degree + 1)
        beyond = 1 - betainc(k + 1, self.degree + 1 - k, t[:, None])
        below = np.cumsum(self._masses.sum(axis=2), axis=1)[:, cell]
        below -= np.einsum("sek,ek->se", self._masses[:, cell], beyond)
        return np.maximum(np.diff(below, axis=1), 0)


def mixture_weights(components: Floats, counts: ArrayLike, steps: int) -> Floats:
    """The ``w`` that maximise ``Σ counts · log(w @ components) + Σ pseudo-count · log w``, by EM.

    `counts` may have a leading axis of several problems.
    """
    counts = np.asarray(counts)
    weights = np.ones((*counts.shape[:-1], len(components)))
    for _ in range(steps):
        weights *= (counts / (weights @ components + 1e-300)) @ components.T
        weights += _PSEUDO_COUNT
        weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def subdivided(edges: Floats, parts: int) -> Floats:
    """`edges` with each interval cut into equal parts."""
    steps = np.arange((len(edges) - 1) * parts + 1) / parts
    return np.interp(steps, np.arange(len(edges)), edges)


def best_mixture(
    empirical: EmpiricalDistribution,
    candidates: Sequence[Splines],
    edges: Floats,
    penalty: float,
    steps: int,
) -> tuple[int, Floats]:
    """Which candidate has the best penalised likelihood on these bins, and its bin masses."""
    counts = empirical.histogram(edges)
    fits = []
    for at, splines in enumerate(candidates):
        components = splines.bin_masses(edges)
        masses = mixture_weights(components, counts, steps) @ components
        fits.append((counts @ np.log(masses + 1e-300) - penalty * splines.size, at, masses))
    return max(fits, key=lambda fit: fit[0])[1:]


def fixed_size(size: TermCount) -> int | None:
    """The number of splines that the user asks for, if any."""
    if size.n_terms is not None and size.n_terms > MAX_TERMS:
        raise TooLargeError(f"a spline has at most {MAX_TERMS} terms, not {size.n_terms}")
    return size.n_terms


def splines_on(
    empirical: EmpiricalDistribution,
    size: int,
    evenness: float,
    with_gap_edges: bool = False,
    is_rounded: bool = True,
) -> Splines:
    """`size` splines on the body, with knots that follow the data (0) or are even (1).

    `with_gap_edges` adds knots at long gaps in the data; `is_rounded` makes knots short decimals.
    """
    ends, cells = (empirical.support.low, empirical.support.high), max(size - 2, 1)
    fine = empirical.edges(16 * cells)
    shares = (1 - evenness) * np.linspace(0, 1, len(fine))
    shares += evenness * (fine - fine[0]) / (fine[-1] - fine[0])
    edges = np.interp(np.linspace(0, 1, cells + 1), shares, fine)
    if edges[1] <= ends[0] or edges[-2] >= ends[1]:  # The edges overhang the data a little.
        edges = np.interp(edges, edges[[0, -1]], edges[[0, -1]].clip(*ends))
    cuts = edges[1:-1]
    if is_rounded:
        slack = 0.02 * np.minimum(np.diff(edges)[:-1], np.diff(edges)[1:])
        cuts = np.array(list(map(short_decimal, cuts - slack, cuts + slack)))
    if with_gap_edges and size >= 3:
        return Splines(empirical.knots(cuts), 2)
    return Splines(np.union1d(cuts.clip(*ends), ends), min(size - 1, 2))


def best_layout(empirical: EmpiricalDistribution, size: TermCount) -> tuple[int, float]:
    """The number of splines and the evenness of their knots, by penalised likelihood."""
    n_terms = fixed_size(size)
    with_gap_edges = size.is_free  # Those add terms, so not when the user limits them.
    most = min(
        size.max_terms or MAX_TERMS, 4 + empirical.size / _ROWS_PER_TERM, len(empirical.values) + 2
    )
    sizes = [n_terms] if n_terms else [n for n in SIZES if n <= most]
    layouts = [(n, even) for n in sizes for even in _EVENNESS if not even or n in _EVEN_SIZES]
    candidates = [
        splines_on(empirical, *layout, with_gap_edges, is_rounded=False) for layout in layouts
    ]
    bins = empirical.knots(empirical.edges(_BINS))
    penalty = max(1, _PENALTY * math.log(empirical.size))
    return layouts[best_mixture(empirical, candidates, bins, penalty, _RANKING_STEPS)[0]]


def fit_spline(
    values: ArrayLike, weights: ArrayLike | None, support: Support, size: TermCount
) -> Fit:
    """Fit ``f = Σ wⱼ Bⱼ``, a mixture of `n_terms` quadratic B-splines, by maximum likelihood.

    The knots' spacing, and by default their number up to `max_terms`, maximise
    ``Σ log f(x) − 0.3 · n_terms · log N``.
    """
    x = np.asarray(values, dtype=float)
    empirical = EmpiricalDistribution.of(x, support, row_counts(weights, len(x)))
    splines = splines_on(empirical, *best_layout(empirical, size), size.is_free)
    bins = subdivided(splines.knots, max(4, _BINS // len(splines.terms)))
    counts = empirical.histogram(bins)
    mixture = mixture_weights(splines.bin_masses(bins), counts, _FINAL_STEPS)
    body = splines.coefficients(mixture)
    basis, density = support.complete(splines.knots.tolist(), splines.terms, [body], [x], [weights])
    return Fit(basis, density, splines.size + len(support.atoms))
