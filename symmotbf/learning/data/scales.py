"""Monotone scales on which a continuous child may be simple: normal scores, raw, logarithmic."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from symmotbf.algebra.numbers import Floats
from symmotbf.densities.empirical import EmpiricalDistribution
from symmotbf.densities.spline import Splines, best_mixture

NORMAL = 0
_SPLINES = (3, 4, 6, 10, 18, 34, 66, 130)


def log_scale(empirical: EmpiricalDistribution, x: Floats) -> Floats | None:
    """The logarithm of `x`, a little shifted; None unless the column is a wide-ranging size."""
    if empirical.support.variable.low < 0 and empirical.values[0] < 0:
        return None
    least, small, most = empirical.quantiles([0, 0.05, 1])
    if most <= 2.01 * least or small <= 0:
        return None
    return np.log(np.maximum(x / small + 0.1, 0.05))


class Scales:
    """Piecewise linear maps of a column's body, each with mean about 0 and variance about 1.

    The normal scores are Φ⁻¹(F(x)), where F is a spline fitted to the whole column. So a density
    on that scale keeps all the detail of the marginal, and those on the others keep none.
    """

    def __init__(self, empirical: EmpiricalDistribution, values: Floats) -> None:
        size = empirical.size
        gap_edges = [gap_edge for gap_edge, _ in empirical.gap_edges(*empirical.edges(1))]
        self.edges = edges = np.union1d(empirical.edges(128 if size < 1000 else 384), gap_edges)
        sizes = [n for n in _SPLINES if n <= min(3 + size / 8, len(empirical.values) + 2)]
        candidates = [Splines(np.union1d(empirical.edges(n - 2), gap_edges), 2) for n in sizes]
        best, masses = best_mixture(empirical, candidates, edges, penalty=1, steps=20)
        self.knots, self.n_parameters = candidates[best].knots, candidates[best].size
        below = np.append(0, np.cumsum(masses + 1e-12)) / (1 + 1e-12 * len(masses))
        self.maps = [ndtri((below * size + 0.5) / (size + 1))]
        for heights in ((edges - edges[0]) / (edges[-1] - edges[0]), log_scale(empirical, edges)):
            if heights is not None:
                heights = heights - masses @ (heights[:-1] + heights[1:]) / 2
                self.maps.append(heights / np.sqrt(masses @ (heights[:-1] + heights[1:]) ** 2 / 4))
        # A likelihood on a scale pays for what the scale took from the same rows.
        optimism = np.array([self.n_parameters, 2, 2])[: len(self.maps), None] / size
        self._log_slopes = np.log((np.diff(self.maps) + 1e-12) / np.diff(edges)) - optimism
        self.in_body = empirical.measures(values)
        self._positions = np.zeros(len(values))
        self.spread = values.copy()  # with ties spread over the intervals that they stand for
        self.spread[self.in_body] = spread = empirical.spread(values[self.in_body])
        self._positions[self.in_body] = np.interp(spread, edges, np.arange(len(edges)))

    def of_rows(self, rows: NDArray) -> tuple[Floats, Floats]:
        """These rows of the body on each scale, and the log-Jacobians: both (scale, row)."""
        position = self._positions[rows]
        bins = np.minimum(position.astype(np.intp), len(self.edges) - 2)
        maps = np.array(self.maps)
        values = maps.take(bins, axis=1) + np.diff(maps).take(bins, axis=1) * (position - bins)
        return values, self._log_slopes.take(bins, axis=1)
