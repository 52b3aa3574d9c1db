"""The default basis: mixtures of quadratic B-splines, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symmotbf.densities.empirical import EmpiricalDistribution
from symmotbf.densities.fitter import Fit, Fitter, JointAxis, TermCount
from symmotbf.densities.joint_spline import fit_spline_tensor
from symmotbf.densities.spline import Splines, fit_spline, fixed_size, mixture_weights, subdivided
from symmotbf.densities.support import Support

_SHARED_CELLS = 10


class SplineFitter(Fitter, basis="spline"):
    def each(self, samples: Sequence[np.ndarray], support: Support, size: TermCount) -> Fit:
        empirical = EmpiricalDistribution.of(np.unique(np.concatenate(samples)), support)
        splines = Splines(empirical.knots(empirical.cuts(_SHARED_CELLS)[1]), 2)
        bins = subdivided(splines.knots, 8)
        counts = [np.histogram(x[support.in_body(x)], bins)[0] for x in samples]
        mixtures = mixture_weights(splines.bin_masses(bins), counts, 0.1, steps=50)
        bodies = splines.coefficients(mixtures)
        basis, rows = support.complete(splines.knots.tolist(), splines.terms, bodies, samples)
        return Fit(basis, rows, len(samples) * (splines.size + len(support.atoms)))

    def one(
        self, values: np.ndarray, weights: np.ndarray | None, support: Support, size: TermCount
    ) -> Fit:
        return fit_spline(values, weights, support, size)

    def joint(
        self, rows: np.ndarray, supports: Sequence[Support], sizes: Sequence[TermCount]
    ) -> tuple[np.ndarray, list[JointAxis]]:
        axes, tensor = fit_spline_tensor(rows, supports, [fixed_size(size) for size in sizes])
        return tensor, [
            JointAxis(s.knots.tolist(), s.terms, s.coefficients(np.eye(s.size)), np.ones(s.size))
            for s in axes
        ]
