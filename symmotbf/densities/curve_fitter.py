"""The bases of the MoTBF papers: one polynomial (MOP) or one sum of exponentials (MTE)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.densities.cdf_fit import fit_cdfs
from symmotbf.densities.families import BasisFamily, Exponentials, Polynomials
from symmotbf.densities.fitter import Fit, Fitter, JointAxis, TermCount
from symmotbf.densities.joint_fit import fit_tensor
from symmotbf.densities.support import Support


class CurveFitter(Fitter):
    """Fits a density by least squares on its CDF, and a joint one by maximum likelihood."""

    kind: ClassVar[type[BasisFamily]]

    def each(self, samples: Sequence[Floats], support: Support, size: TermCount) -> Fit:
        return fit_cdfs(samples, [None] * len(samples), support, self.kind.shared(), size)

    def one(self, values: Floats, weights: Floats | None, support: Support, size: TermCount) -> Fit:
        return fit_cdfs([values], [weights], support, self.kind.shared(), size)

    def joint(
        self, rows: Floats, counts: Floats, supports: Sequence[Support], sizes: Sequence[TermCount]
    ) -> tuple[Floats, list[JointAxis]]:
        family = self.kind.shared()
        low, high = np.array([(support.low, support.high) for support in supports]).T
        tensor = fit_tensor(
            (rows - low) / (high - low), counts, family, [*map(family.candidates, sizes)]
        )
        return tensor, [
            JointAxis(
                (a, b), [family.terms(n, b - a)], family.to_terms(n).T / (b - a), np.eye(n)[0]
            )
            for n, a, b in zip(tensor.shape, low.tolist(), high.tolist(), strict=True)
        ]


class MOPFitter(CurveFitter, basis="mop"):
    kind = Polynomials


class MTEFitter(CurveFitter, basis="mte"):
    kind = Exponentials
