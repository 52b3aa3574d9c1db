"""The global MOP and MTE bases on the unit interval, in the shape that the programs need.

Both families are spanned by u(t)^j / u(t)^m for j = 0..d: a MOP has u = 2t − 1 and m = 0, and an
MTE has u = exp(λt) and d = 2m. So the Bernstein coefficients of a polynomial in u bound either.
"""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import comb

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.densities.fitter import TermCount
from symmotbf.densities.support import Terms
from symmotbf.errors import SymMoTBFError, TooLargeError

_DEGREE = 40  # Chebyshev series of this degree hold every function here to rounding.


class BasisFamily(ABC):
    """Functions φ₀ = 1, φ₁, … that are orthonormal on [0, 1]; the first n span the n-term model.

    Only φ₀ has any mass, so 1 + Σ aₖφₖ integrates to one whatever the aₖ are.
    """

    name: str
    sizes: range  # The largest size keeps nine digits once written in powers or exponentials.

    def __init__(self) -> None:
        nodes, weights = legendre.leggauss(_DEGREE + 1)
        raw = self._raw((nodes + 1) / 2)
        triangle = np.linalg.qr(np.sqrt(weights / 2)[:, None] * raw, mode="r")
        self._mixing = np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])
        # Sums of raw functions cancel. As series, their rounding noise is at least smooth in t.
        series = np.linalg.solve(chebyshev.chebvander(nodes, _DEGREE), raw @ self._mixing)
        self._integrals = chebyshev.chebint(series, lbnd=-1, scl=0.5)
        self._series = np.vstack([series, np.zeros(series.shape[1])])

    @classmethod
    @cache
    def shared(cls) -> "BasisFamily":
        """The one instance, made on first use."""
        return cls()

    @abstractmethod
    def _u(self, t: Floats) -> Floats:
        """The increasing function whose powers span the family."""

    @abstractmethod
    def _powers(self, size: int) -> Ints:
        """The exponents of u, in the order in which a growing model takes them up."""

    @abstractmethod
    def terms(self, size: int, width: float) -> Terms:
        """The (rate, degree) blocks of a cell of this width."""

    @abstractmethod
    def to_terms(self, size: int) -> Floats:
        """The matrix from coefficients of the φₖ to coefficients of `terms`."""

    def _raw(self, t: Floats) -> Floats:
        return self._u(t)[:, None] ** self._powers(self.sizes[-1])

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        """Every φₖ at the points t, and its integral from 0, each as [point, k]."""
        angles = np.arccos(np.clip(2 * t - 1, -1, 1))
        polynomials = np.cos(np.outer(angles, np.arange(_DEGREE + 2)))
        return polynomials @ self._series, polynomials @ self._integrals

    @cache  # noqa: B019  (each family has one instance, which lives on anyway)
    def controls(self, size: int, pieces: int) -> Floats:
        """A matrix C such that min(C·a) ≤ Σ aₖφₖ(t) for every t in [0, 1].

        Its rows are Bernstein coefficients on subintervals, so the slack falls as 1/pieces².
        """
        # Cuts crowd toward the ends, where the functions bend most.
        cuts = self._u((1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2)
        degree = size - 1
        # The k-th Bernstein coefficient of u^j on [a, b] is the mean product of j of the numbers
        # a, …, a, b, …, b, with b taken k times. Neighbouring pieces share their end coefficient.
        piece, k = np.divmod(np.arange(pieces * degree + 1), max(degree, 1))
        products = np.zeros((len(k), size))
        products[:, 0] = 1
        for i in range(degree):
            products[:, 1:] += cuts[piece + (i < k), None] * products[:, :-1]
        products /= comb(degree, np.arange(size))
        powers = self._powers(size)
        shift = -powers.min()
        ratios = products[:, powers + shift] / products[:, [shift]]
        return ratios @ self._mixing[:size, :size]

    def candidates(self, size: TermCount) -> range:
        """The sizes to choose from, given a user's fixed or largest size."""
        largest, n_terms = self.sizes[-1], size.n_terms
        if n_terms is None:
            return range(1, min(largest, size.max_terms or largest) + 1, self.sizes.step)
        if n_terms > largest:
            raise TooLargeError(
                f"n_terms={n_terms} is past the limit of {largest} for an {self.name}, beyond "
                "which its closed form loses digits; basis='spline' has room for more"
            )
        if n_terms not in self.sizes:
            raise SymMoTBFError(
                f"an {self.name} has a constant and pairs of exponentials, so n_terms must be "
                f"odd, not {n_terms}"
            )
        return range(n_terms, n_terms + 1)


class Polynomials(BasisFamily):
    """A MOP of n terms has degree n − 1."""

    name = "MOP"
    sizes = range(1, 21)

    def _u(self, t: Floats) -> Floats:
        return 2 * t - 1

    def _powers(self, size: int) -> Ints:
        return np.arange(size)

    def terms(self, size: int, width: float) -> Terms:
        return ((0.0, size - 1),)

    def to_terms(self, size: int) -> Floats:
        return self.controls(size, 1)


class Exponentials(BasisFamily):
    """An MTE has a constant and the pairs exp(±jλt), so its number of terms is odd."""

    name = "MTE"
    sizes = range(1, 16, 2)
    # λ. A smaller one makes the terms cancel, and a larger one resolves only the two ends.
    _RATE = 4.0

    def _u(self, t: Floats) -> Floats:
        return np.exp(self._RATE * (t - 0.5))

    def _powers(self, size: int) -> Ints:
        k = np.arange(size)
        return np.where(k % 2, (k + 1) // 2, -(k // 2))

    def terms(self, size: int, width: float) -> Terms:
        return tuple((float(i * self._RATE / width), 0) for i in np.sort(self._powers(size)))

    def to_terms(self, size: int) -> Floats:
        powers = self._powers(size)
        peaks = np.exp(self._RATE * np.abs(powers) / 2)  # A term is 1 at its higher end.
        return (peaks[:, None] * self._mixing[:size, :size])[np.argsort(powers)]
