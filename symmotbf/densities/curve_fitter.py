"""The bases of the MoTBF papers: one polynomial (MOP) or one sum of exponentials (MTE).

The method is that of Pérez-Bernabé et al., The R Journal, RJ-2021-019. Here it works on the unit
interval, so units do not matter, and the density is bounded below everywhere, not only on a grid.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.densities.families import BasisFamily, Exponentials, Polynomials
from symmotbf.densities.fitter import Fit, Fitter, JointAxis, TermCount
from symmotbf.densities.joint_fit import fit_tensor
from symmotbf.densities.programs import FLOOR, CDFProgram, best_size, whiten
from symmotbf.densities.support import Support, row_counts

_PIECES = 64  # Subintervals on which non-negativity is certified.
_PATIENCE = 4  # BIC has dips two or three sizes long, as a wiggle forms and then settles.
_GRID = 5000  # More distinct values than this are thinned to an equal-frequency grid.


class CurveFitter(Fitter):
    """Fits a density by least squares on its CDF, and a joint one by maximum likelihood."""

    kind: ClassVar[type[BasisFamily]]

    def each(self, samples: Sequence[Floats], support: Support, size: TermCount) -> Fit:
        return self._fit(samples, [None] * len(samples), support, size)

    def one(self, values: Floats, weights: Floats | None, support: Support, size: TermCount) -> Fit:
        return self._fit([values], [weights], support, size)

    def _fit(
        self, samples: Sequence[Floats], weights: Sequence[Any], support: Support, size: TermCount
    ) -> Fit:
        """Fit one density to each sample, all written in one basis.

        On the body of the support, F minimises Σ (F(x) − ECDF(x))² over the distinct values x,
        subject to F(low) = 0, F(high) = 1 and F′ ≥ 0.001 / (high − low) everywhere. The density is
        F′. Unless `n_terms` fixes it, each size n maximises Σ log f(x) − (n + 1)/2 · log N.
        The parameters are the terms of every density and the masses of its atoms.
        """
        family = self.kind.shared()
        sizes, width = family.candidates(size), support.high - support.low
        shapes = []
        for sample, weight in zip(samples, weights, strict=True):
            x = np.asarray(sample, dtype=float)
            counts = row_counts(weight, len(x))
            kept = support.in_body(x) & (counts > 0)
            shapes.append(_fit_shape((x[kept] - support.low) / width, counts[kept], family, sizes))
        longest = max(map(len, shapes))
        padded = np.array([np.pad(shape, (0, longest - len(shape))) for shape in shapes])
        bodies = padded @ family.to_terms(longest).T / width
        cuts, terms = (support.low, support.high), (family.terms(longest, width),)
        basis, densities = support.complete(cuts, terms, bodies, samples, weights)
        densities /= (densities @ basis.measure(support.variable.atoms))[:, None]
        return Fit(basis, densities, sum(map(len, shapes)) + len(samples) * len(support.atoms))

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


def _fit_shape(t: Floats, counts: Floats, family: BasisFamily, sizes: range) -> Floats:
    """The coefficients of the family's orthonormal functions, for a sample in [0, 1]."""
    t, counts, ecdf = _empirical_cdf(t, counts)
    if len(sizes) > 1:
        sizes = range(1, min(sizes[-1], max(len(t), 1)) + 1, sizes.step)
    if sizes[-1] == 1 or not len(t):
        return np.eye(1, sizes[0])[0]
    values, integrals = (array[:, 1 : sizes[-1]] for array in family.evaluate(t))
    projection, unwhiten = whiten(integrals)
    target = projection @ (ecdf - t)
    values = values @ unwhiten

    @cache
    def program(size: int) -> CDFProgram:
        controls = family.controls(size, _PIECES)[:, 1:] @ unwhiten[: size - 1, : size - 1]
        return CDFProgram(target[: size - 1], controls)

    def bic(size: int) -> float:
        density = 1 + values[:, : size - 1] @ program(size).rough_solution
        return counts @ np.log(density.clip(FLOOR)) - (size + 1) / 2 * np.log(counts.sum())

    size = best_size(sizes, bic, _PATIENCE) if len(sizes) > 1 else sizes[0]
    return np.append(1, unwhiten[: size - 1, : size - 1] @ program(size).solve())


def _empirical_cdf(t: Floats, counts: Floats) -> tuple[Floats, ...]:
    """The points at which the CDF is fitted, the rows that each stands for, and the ECDF there."""
    t, which = np.unique(t, return_inverse=True)
    counts = np.bincount(which, counts, minlength=len(t)).astype(float)
    below = np.cumsum(counts)
    if len(t) > _GRID:
        levels = (np.arange(_GRID) + 0.5) / _GRID * below[-1]
        kept, repeats = np.unique(np.searchsorted(below, levels), return_counts=True)
        return t[kept], repeats * below[-1] / _GRID, below[kept] / below[-1]
    return t, counts, below / counts.sum()
