"""The paper's bases: one polynomial or one sum of exponentials, by cvxopt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from symmotbf.densities.cdf_fit import fit_cdfs
from symmotbf.densities.families import Exponentials, Family, Polynomials
from symmotbf.densities.fitter import Fit, Fitter, JointAxis, TermCount
from symmotbf.densities.joint_fit import fit_tensor
from symmotbf.densities.support import Support


class CurveFitter(Fitter):
    kind: ClassVar[type[Family]]

    def each(self, samples: Sequence[np.ndarray], support: Support, size: TermCount) -> Fit:
        return fit_cdfs(samples, [None] * len(samples), support, self.kind.shared(), size)

    def one(
        self, values: np.ndarray, weights: np.ndarray | None, support: Support, size: TermCount
    ) -> Fit:
        return fit_cdfs([values], [weights], support, self.kind.shared(), size)

    def joint(
        self, rows: np.ndarray, supports: Sequence[Support], sizes: Sequence[TermCount]
    ) -> tuple[np.ndarray, list[JointAxis]]:
        family = self.kind.shared()
        low, high = np.array([(support.low, support.high) for support in supports]).T
        tensor = fit_tensor((rows - low) / (high - low), family, [*map(family.candidates, sizes)])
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
