"""A function that is known by its logarithm, as an MoTBF with a small relative error.

Total variation says nothing of tails. Here each piece is an exponential, which takes up the
function's slope, times a polynomial that interpolates what is left. So a few pieces follow it
down many orders of magnitude.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats, short_decimal
from symmotbf.algebra.scaling import Scaled
from symmotbf.algebra.variables import Continuous
from symmotbf.approximation.interpolation import MAX_PIECES, Function
from symmotbf.errors import SymMoTBFError, TooLargeError

_DEGREE = 14
# The relative error is the first where the mass is, and grows to the second as that thins out.
LEAST_ERROR, _GREATEST_ERROR = 1e-8, 1e-5
# The change of the logarithm over a piece. A polynomial alone can follow the first, and two
# factors of the second still have a product that floats can hold.
_GENTLE, _STEEPEST = 3.0, 250.0
_LARGEST_LOG = 550.0  # of a coefficient, which leaves room for products
# A root or a pole is approached until both the width and the mass are this share of the heaviest
# stretch's, since each digit takes a piece or two.
_FINEST = 1e-15
# Times the span of the mass. A function that levels off would fit in a piece too wide to integrate.
_WIDEST = 4

_NODES = np.sin(np.pi / 2 * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1)) ** 2
_CHECKS = np.sin(np.pi / 2 * np.linspace(0.02, 0.98, _DEGREE + 2)) ** 2
_BERNSTEIN = Basis((0.0, 1.0), (((0.0, _DEGREE),),))


class _Piece(NamedTuple):
    low: float
    high: float
    rate: float = 0.0
    coefficients: Floats = np.zeros(0)


def relative_form(
    variable: Continuous,
    logs: Function,
    grid: Floats,
    breaks: Collection[float],
    depth: float,
    log_weights: Function = np.zeros_like,
) -> Scaled:
    """`exp(logs)` where its mass is within `exp(-depth)` of the greatest, and zero elsewhere.

    Parameters
    ----------
    grid
        Rising points that span the function's mass, and lie close together about each peak.
    breaks
        Where it may jump or bend.
    log_weights
        Of a density by which it will be multiplied, and which so decides where the mass is.
    """
    with np.errstate(all="ignore"):
        fitter = _Fitter(logs, log_weights, grid, depth)
        edges = sorted({grid[0], *breaks, grid[-1]})
        pieces = [p for cell in pairwise(edges) for p in fitter.pieces(*cell)]
        atoms = np.array(variable.atoms_as(False))
        masses = np.exp(np.minimum(logs(atoms) - fitter.log_scale, _LARGEST_LOG))
    while not pieces[0].coefficients.size and len(pieces) > 1:
        del pieces[0]
    while not pieces[-1].coefficients.size and len(pieces) > 1:
        del pieces[-1]
    cuts = tuple(map(float, (pieces[0].low, *(piece.high for piece in pieces))))
    terms = tuple(((p.rate, _DEGREE),) if p.coefficients.size else () for p in pieces)
    basis = Basis(cuts, terms).within(variable.ends(False), tuple(atoms.tolist()))
    coefficients = np.concatenate([*(piece.coefficients for piece in pieces), masses])
    return Scaled(Form([variable], {variable.name: basis}, coefficients), fitter.log_scale)


class _Fitter:
    def __init__(self, logs: Function, log_weights: Function, grid: Floats, depth: float) -> None:
        self.logs, self.depth = logs, depth
        self.middles, widths = grid[:-1] / 2 + grid[1:] / 2, np.diff(grid)
        self.log_weights, self.heights = log_weights, logs(self.middles)
        masses = self.heights + log_weights(self.middles) + np.log(widths)
        self.masses = np.where(masses < np.inf, masses, -np.inf)  # a middle can round onto a pole
        best = int(self.masses.argmax())
        self.top, self.finest = self.masses[best], _FINEST * widths[best]
        self.log_scale = float(self.heights[best])
        first, last = np.flatnonzero(self.masses >= self.top - depth)[[0, -1]]
        self.widest = _WIDEST * (grid[last + 1] - grid[first])

    def pieces(self, low: float, high: float) -> list[_Piece]:
        """Split until every piece fits, and join each to the one before if that fits too."""
        found: list[_Piece] = []
        pending = [(low, high)]
        for _ in range(MAX_PIECES):
            low, high = pending.pop()
            if (piece := self._fit(low, high)) is None:
                middle = self._middle(low, high)
                pending += [(middle, high), (low, middle)]
            elif found and (joined := self._fit(found[-1].low, high)):
                found[-1] = joined
            else:
                found.append(piece)
            if not pending:
                return found
        raise TooLargeError(f"it varies too sharply near {low:.6g} for floats to follow it")

    def _inside(self, low: float, high: float) -> slice:
        return slice(self.middles.searchsorted(low, "right"), self.middles.searchsorted(high))

    def _middle(self, low: float, high: float) -> float:
        """Halfway along the grid, which is geometric; or else halfway along the line."""
        inside = self.middles[self._inside(low, high)]
        if len(inside) > 4:
            return short_decimal(*inside[len(inside) // 2 - 1 :][:2])
        return short_decimal(0.6 * low + 0.4 * high, 0.4 * low + 0.6 * high)

    def _fit(self, low: float, high: float) -> _Piece | None:
        """The piece on one cell; None if it is not accurate enough."""
        width, inside = high - low, self._inside(low, high)
        x = low + width * np.append(_NODES, _CHECKS)
        y = self.logs(x)
        if len(known := self.masses[inside]) > 4:
            mass = known.max()
        else:
            mass = np.nan_to_num(y + self.log_weights(x), nan=-np.inf).max() + math.log(width)
        is_slight = width < self.finest and mass < self.top + math.log(_FINEST)
        if mass < self.top - self.depth or is_slight or width < 256 * math.ulp(max(-low, high)):
            return _Piece(low, high)
        x, y = np.append(x, self.middles[inside]), np.append(y, self.heights[inside])
        if width > self.widest or not np.isfinite(y).all():
            return None
        y, t = y - self.log_scale, (x - low) / width
        if y.min() > _LARGEST_LOG - _STEEPEST:
            if mass > self.top + math.log(LEAST_ERROR):
                raise SymMoTBFError(
                    f"near {low:.6g} it outweighs the prior by more than floats hold"
                )
            return _Piece(low, high)
        # The slope is taken in the middle, so that a root at an end is left to the polynomial.
        a, b = _DEGREE // 2 - 2, _DEGREE // 2 + 2
        rise = (y[b] - y[a]) / (t[b] - t[a])
        if abs(rise) > _STEEPEST:
            return None
        rise = 0.0 if abs(rise) < _GENTLE else rise
        rate = short_decimal(*sorted((0.999 * rise / width, 1.001 * rise / width)))
        rest = np.exp(y - rate * width * (t - (rate > 0)))
        matrix = _BERNSTEIN.matrix(t)
        coefficients = np.maximum(np.linalg.solve(matrix[: _DEGREE + 1], rest[: _DEGREE + 1]), 0)
        allowed = min(LEAST_ERROR * np.exp(max(self.top - mass, 0)), _GREATEST_ERROR)
        is_close = (abs(matrix @ coefficients - rest) <= allowed * rest).all()
        return _Piece(low, high, rate, coefficients) if is_close else None
