"""Adaptive piecewise polynomials with non-negative Bernstein coefficients, fitted to a function.

Each piece is a least-squares fit, and its L¹ error is found by quadrature. The worst pieces are
split until the tolerance is met; what is left is spent on merging pieces and lowering degrees.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.optimize import nnls
from scipy.special import comb

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.numbers import Floats, short_decimal
from symmotbf.algebra.quadrature import gauss_rule
from symmotbf.errors import SymMoTBFError, TooLargeError

Function = Callable[[Floats], Floats]

MIN_TOLERANCE = 1e-12  # Below it, rounding in the quadrature is of the size of the error.
MAX_PIECES = 2000  # Beyond those that the given cuts make.
_MAX_DEGREE = 16  # Below it, one degree more for each digit asked for.
_SAFETY = 1.1  # Quadrature of |f − p| is good to a few per cent only, because of its kinks.


@dataclass(frozen=True)
class FittedPiece:
    """A polynomial on [low, high], with the function's mass there and a bound on ∫|f − p|."""

    low: float
    high: float
    coefficients: Floats
    mass: float
    error: float

    @property
    def terms(self) -> tuple[tuple[float, int], ...]:
        """The piece's cell of a `Basis`."""
        return ((0.0, len(self.coefficients) - 1),) if len(self.coefficients) else ()


def interpolate(
    function: Function, cuts: Sequence[float], tolerance: float
) -> tuple[Basis, Floats]:
    """Fit a non-negative piecewise polynomial p with ∫|f − p| ≤ tolerance · ∫f.

    Parameters
    ----------
    function
        Vectorised, finite and non-negative between the cuts; it is never called at one.
    cuts
        Finite and increasing, and all kept. Give the function's jumps, and surround any peak that
        is narrower than a thousandth of its cell, which could otherwise go unseen.
    tolerance
        At least 1e-12.

    Returns
    -------
    A basis from the first cut to the last, and its coefficients, none of them negative.
    """
    check_tolerance(tolerance)
    if len(cuts) < 2 or not all(-math.inf < a < b < math.inf for a, b in pairwise(cuts)):
        raise SymMoTBFError(f"the cuts must be finite and increasing, not {list(cuts)}")
    pieces = fit_pieces(function, cuts, tolerance, kept=cuts)
    edges = (pieces[0].low, *(piece.high for piece in pieces))
    coefficients = np.concatenate([piece.coefficients for piece in pieces])
    return Basis(edges, tuple(piece.terms for piece in pieces)), coefficients


def check_tolerance(tolerance: float) -> None:
    """Refuse a tolerance that floats cannot meet or that means nothing."""
    if not (isinstance(tolerance, float | np.floating) and MIN_TOLERANCE <= tolerance < 1):
        raise SymMoTBFError(f"tolerance must be in [{MIN_TOLERANCE}, 1), not {tolerance!r}")


def fit_pieces(
    function: Function,
    cuts: Sequence[float],
    tolerance: float,
    kept: Collection[float],
    mass: Callable[[float, float], float] | None = None,
) -> list[FittedPiece]:
    """Few pieces whose errors sum to at most `tolerance` of their mass.

    Of the starting `cuts`, only those in `kept` are sure to remain. Given the true `mass` between
    two points, whatever the quadrature misses of it counts as error too.
    """
    degree = min(round(4 - math.log10(tolerance)), _MAX_DEGREE)

    def fit(low: float, high: float) -> FittedPiece:
        return _fit(function, low, high, degree, mass(low, high) if mass else None)

    # Half of the allowance is left over for making the result shorter.
    pieces = _split([fit(*cell) for cell in pairwise(map(float, cuts))], fit, tolerance / 2)
    allowance = tolerance * sum(piece.mass for piece in pieces)
    pieces = _merge(pieces, function, degree, allowance, set(kept))
    share = (allowance - sum(piece.error for piece in pieces)) / len(pieces)
    return [_lower_degree(piece, function, piece.error + share) for piece in pieces]


def _split(
    pieces: list[FittedPiece], fit: Callable[[float, float], FittedPiece], tolerance: float
) -> list[FittedPiece]:
    """Halve the worst pieces until the errors are small enough."""
    limit = len(pieces) + MAX_PIECES
    while sum(errors := [p.error for p in pieces]) > tolerance * sum(p.mass for p in pieces):
        if len(pieces) > limit:
            raise TooLargeError(
                f"the function needs more than {MAX_PIECES} pieces; allow a larger tolerance"
            )
        threshold = max(errors) / 4
        for at in reversed(range(len(pieces))):
            if errors[at] >= threshold:
                low, high = pieces[at].low, pieces[at].high
                width = high - low
                if width < max(16 * math.ulp(max(-low, high)), 1e-290):
                    raise SymMoTBFError(
                        f"the function varies too sharply near {low!r} for floats to follow it; "
                        "allow a larger tolerance"
                    )
                middle = short_decimal(low + 0.4 * width, high - 0.4 * width)
                pieces[at : at + 1] = fit(low, middle), fit(middle, high)
    return pieces


def _merge(
    pieces: list[FittedPiece], function: Function, degree: int, allowance: float, kept: set[float]
) -> list[FittedPiece]:
    """Join neighbours, cheapest first, while the errors stay within the allowance."""

    def join(at: int) -> tuple[float, FittedPiece]:
        left, right = pieces[at : at + 2]
        if left.high in kept:
            return math.inf, left
        joined = _fit(function, left.low, right.high, degree, left.mass + right.mass)
        return joined.error - left.error - right.error, joined

    spare = allowance - sum(piece.error for piece in pieces)
    joins = [join(at) for at in range(len(pieces) - 1)]
    while joins:
        at = min(range(len(joins)), key=lambda at: joins[at][0])
        cost, joined = joins.pop(at)
        if cost > spare:
            break
        spare -= cost
        pieces[at : at + 2] = [joined]
        for neighbour in range(max(at - 1, 0), min(at + 1, len(joins))):
            joins[neighbour] = join(neighbour)
    return pieces


def _lower_degree(piece: FittedPiece, function: Function, allowance: float) -> FittedPiece:
    """The piece at the lowest degree, found by bisection, whose error is within the allowance."""
    too_low = -1
    while (enough := len(piece.coefficients) - 1) > too_low + 1:
        degree = (too_low + enough) // 2
        trial = _fit(function, piece.low, piece.high, degree, piece.mass)
        if trial.error <= allowance:
            piece = trial
        else:
            too_low = degree
    return piece


def _fit(
    function: Function, low: float, high: float, degree: int, mass: float | None
) -> FittedPiece:
    """Least squares on one cell, with no coefficient negative."""
    nodes, weights = _rule()
    width = high - low
    x = np.clip(low + width * nodes, math.nextafter(low, high), math.nextafter(high, low))
    y = np.broadcast_to(np.asarray(function(x), dtype=float), x.shape)
    if not (valid := np.isfinite(y) & (y >= -1e-12 * np.abs(y).max())).all():
        at = int(np.argmin(valid | (np.isfinite(y) & ~np.isfinite(y).all())))
        raise SymMoTBFError(f"a density must be finite and non-negative, but is {y[at]} at {x[at]}")
    seen = width * float(weights @ y)
    mass = seen if mass is None else mass
    peak = y.max()
    if peak <= 0:
        return FittedPiece(low, high, np.zeros(0), mass, abs(mass))
    t = ((x - low) / width)[:, None]  # Of x as it was rounded, which matters at a large offset.
    k = np.arange(degree + 1)
    bernstein = comb(degree, k) * t**k * (1 - t) ** (degree - k)
    root = np.sqrt(weights)
    system = root[:, None] * bernstein, root * (y / peak)
    coefficients = np.linalg.lstsq(*system)[0]
    if coefficients.min() < 0:
        coefficients = nnls(*system, maxiter=1000)[0]
    error = width * float(weights @ np.abs(y - peak * (bernstein @ coefficients)))
    return FittedPiece(low, high, peak * coefficients, mass, _SAFETY * error + abs(mass - seen))


@cache
def _rule() -> tuple[Floats, Floats]:
    """Quadrature on [0, 1] that crowds toward both ends, where a jump or a pole could hide."""
    near = np.append(0, 8.0 ** np.arange(-12, -1))
    parts = [
        gauss_rule(near[:-2], 4),
        gauss_rule(np.concatenate([near[-3:], np.linspace(1 / 16, 0.5, 6)]), 10),
    ]
    nodes, weights = map(np.concatenate, zip(*parts, strict=True))
    return np.append(nodes, 1 - nodes[::-1]), np.append(weights, weights[::-1])
