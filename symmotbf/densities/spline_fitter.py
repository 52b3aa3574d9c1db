"""The default basis: mixtures of quadratic B-splines, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.densities.empirical import EmpiricalDistribution
from symmotbf.densities.fitter import Fit, Fitter, JointAxis, TermCount
from symmotbf.densities.joint_spline import fit_spline_tensor
from symmotbf.densities.spline import Splines, fit_spline, fixed_size, mixture_weights, subdivided
from symmotbf.densities.support import Support

# Samples that share their knots get no search for a size: cells, bins in each, and steps of EM.
_SHARED_CELLS, _BINS_IN_CELL, _STEPS = 12, 8, 50


class SplineFitter(Fitter, basis="spline"):
    joint_takes_atoms_and_gaps = True

    def each(self, samples: Sequence[Floats], support: Support, size: TermCount) -> Fit:
        empirical = EmpiricalDistribution.of(np.unique(np.concatenate(samples)), support)
        splines = Splines(empirical.knots(empirical.cuts(_SHARED_CELLS)[1]), 2)
        bins = subdivided(splines.knots, _BINS_IN_CELL)
        counts = [np.histogram(x[support.in_body(x)], bins)[0] for x in samples]
        mixtures = mixture_weights(splines.bin_masses(bins), counts, _STEPS)
        bodies = splines.coefficients(mixtures)
        basis, densities = support.complete(splines.knots.tolist(), splines.terms, bodies, samples)
        return Fit(basis, densities, len(samples) * (splines.size + len(support.atoms)))

    def one(self, values: Floats, weights: Floats | None, support: Support, size: TermCount) -> Fit:
        return fit_spline(values, weights, support, size)

    def joint(
        self, rows: Floats, counts: Floats, supports: Sequence[Support], sizes: Sequence[TermCount]
    ) -> tuple[Floats, list[JointAxis]]:
        axes, tensor = fit_spline_tensor(
            rows, counts, supports, [fixed_size(size) for size in sizes]
        )
        return tensor, [
            JointAxis(s.knots.tolist(), s.terms, s.coefficients(np.eye(s.size)), np.ones(s.size))
            for s in axes
        ]
