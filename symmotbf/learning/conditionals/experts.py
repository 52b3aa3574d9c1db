"""One estimate of a conditional density: a trend, a tree, and smoothed residuals in its leaves."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.densities.spline import mixture_weights
from symmotbf.learning.conditionals.trees import Tree
from symmotbf.learning.conditionals.trend import Trend

_BINS = 512
_BANDWIDTHS = (1.2, 0.5, 0.2)  # times a node's deviation and its rows to the power -1/5


@dataclass(frozen=True)
class Expert:
    """On one `scale`, the child is the `trend` plus a residual whose law depends on a tree's leaf.

    `cdfs` holds each node's CDF at ``start + step · i``, and `deviations` its spread.
    """

    scale: int
    trend: Trend | None
    tree: Tree
    start: float
    step: float
    cdfs: Floats
    deviations: Floats

    @property
    def n_parameters(self) -> float:
        return 2 * self.tree.n_leaves + (self.trend.n_parameters if self.trend else 0)

    def cdf(self, nodes: Ints, locations: Floats, at: Floats) -> Floats:
        """The CDF at points `at` on the scale, with a row for each node and location."""
        position = np.clip((at - locations[:, None] - self.start) / self.step, 0, _BINS - 1e-9)
        whole = position.astype(np.intp)
        position -= whole
        whole += nodes[:, None] * (_BINS + 1)
        below = self.cdfs.take(whole)
        return below + (self.cdfs.take(whole + 1) - below) * position


def fit_expert(
    scale: int, trend: Trend | None, tree: Tree, residuals: Floats, judges: Ints
) -> tuple[Expert, Floats]:
    """The expert, and its leave-one-out density at the residuals of the rows `judges`.

    A leaf mixes a Gaussian, kernel estimates of three widths, and those of the two nodes above
    it. All leaves share the mixture's weights, which maximise the leave-one-out likelihood.
    """
    margin = 2 * residuals.std() + 1e-6
    start = residuals.min() - margin
    step = (residuals.max() + margin - start) / _BINS
    # From here on, lengths are in bins.
    positions = (residuals - start) / step
    bins, middles = positions.astype(np.intp), np.arange(_BINS) + 0.5
    counts = tree.counts(bins, _BINS)
    rows = counts.sum(axis=1)
    means = counts @ middles / rows
    scatter = counts @ middles**2 - rows * means**2 + rows / 4
    deviations = np.sqrt(scatter / np.maximum(rows - 1, 1))
    leaf, at = tree.leaf_of[judges], bins[judges]

    others = np.maximum(rows - 1, 1)[leaf]
    widening = np.sqrt(1 + 2 / rows)  # for the error in the mean and the variance
    offset = at + 0.5 - means[leaf]
    rest = np.maximum(scatter[leaf] - offset**2 * rows[leaf] / others, 1) / np.maximum(
        others - 1, 1
    )
    densities = [_gaussian(middles - means[:, None], (deviations * widening)[:, None])]
    left_out = [_gaussian(offset * rows[leaf] / others, np.sqrt(rest) * widening[leaf])]

    spectra = np.fft.rfft(counts)
    squared_frequencies = (2 * math.pi * np.fft.rfftfreq(_BINS)) ** 2
    for bandwidth in _BANDWIDTHS:
        widths = np.maximum(bandwidth * deviations * rows**-0.2, 1.2)
        kernels = np.exp(np.maximum(np.outer(widths**2 / -2, squared_frequencies), -50))
        smooth = np.maximum(np.fft.irfft(spectra * kernels), 0)
        sources: list[Ints] = [np.arange(len(rows))]
        if bandwidth == _BANDWIDTHS[1] and len(rows) > 1:
            sources += [tree.above, tree.above[tree.above]]
        for source in sources:
            node = source[leaf]
            densities.append((smooth / rows[:, None])[source])
            own = _gaussian(np.zeros(1), widths)[node]
            left_out.append(np.maximum(smooth[node, at] - own, 0) / np.maximum(rows[node] - 1, 1))

    held_out = np.array(left_out) + 1e-6 / _BINS
    prior = np.append(4, np.full(len(held_out) - 1, 0.1))
    weights = mixture_weights(held_out, np.ones(len(judges)), prior, steps=25)
    cdfs = np.zeros((len(rows), _BINS + 1))
    np.cumsum(np.tensordot(weights, densities, 1), axis=1, out=cdfs[:, 1:])
    cdfs /= cdfs[:, -1:]
    expert = Expert(scale, trend, tree, start, step, cdfs, deviations * step)
    return expert, weights @ held_out / step


def _gaussian(offset: Floats, deviation: Floats) -> Floats:
    exponent = np.maximum((offset / deviation) ** 2 / -2, -50)
    return np.exp(exponent) / (deviation * math.sqrt(2 * math.pi))
