"""One numeric view of a distribution given by SciPy, by SymPy or by us.

A formula has no CDF to ask, so it is integrated on a grid that is geometric about each peak, break
and end. That finds the mass whatever the location and the scale.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy import stats
from sympy.codegen.cfunctions import expm1

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.quadrature import gauss_between
from symmotbf.approximation.interpolation import Function
from symmotbf.errors import SymMoTBFError
from symmotbf.model.distributions import Distribution, distribution_of
from symmotbf.model.mixtures.distributions import GaussianMixture

_NODES = 16  # Of the Gauss–Legendre rule in each cell of the grid.
_DISTANCES = 2.0 ** np.arange(-960, 960, 0.5)  # From a peak or a break, to meet any scale.
_MAX_PEAKS = 20  # Of each term of a formula; each adds a grid of its own.
_ZOOMS = 12  # Each narrows a peak 32-fold, so together they exhaust the digits of a float.
_DRAW_STEPS = 256  # In each cell of the grid; a formula's draws are uniform within one.
_LARGEST_LOG = 600  # Past it, the terms of a sum are added by their logarithms.
CACHED_SOURCES = 1024
_OPERATIONS: dict[type, Any] = {
    sympy.Add: np.add,
    sympy.Mul: np.multiply,
    sympy.Pow: np.power,
    sympy.exp: np.exp,
    expm1: np.expm1,
}

X = sympy.Symbol("x", real=True)  # Of every formula, so that variables can share one.


class Family(NamedTuple):
    """A frozen SciPy distribution by value: its name, and its shapes, location and scale."""

    name: str
    parameters: tuple[float, ...]

    @classmethod
    def of(cls, frozen: Any) -> "Family | None":
        """None for anything but one distribution of a family that `scipy.stats` names."""
        family: Any = getattr(frozen, "dist", None)
        if not isinstance(family, stats.rv_continuous):
            return None
        named: Any = getattr(stats, family.name, None)
        if type(family) is not type(named) or (family.a, family.b) != (named.a, named.b):
            return None
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
        if any(map(np.ndim, given.values())):
            return None
        return cls(family.name, tuple(float(given[name]) for name in names))


def source_of(original: object, low: float, high: float) -> "Source":
    """The numeric view of a `Family`, a formula in `X` on [low, high], or a distribution."""
    if isinstance(original, Distribution):  # which is quick to view, and slow to compare
        return Source.of_distribution(distribution_of(original.form.as_float()))
    return _source_of(original, low, high)


@lru_cache(maxsize=CACHED_SOURCES)
def _source_of(original: object, low: float, high: float) -> "Source":
    if isinstance(original, Family):
        original = getattr(stats, original.name)(*original.parameters)
    if isinstance(original, sympy.Expr):
        return Source.of_formula(original, X, low, high)
    return Source.of_distribution(original)


@dataclass(frozen=True)
class Source:
    """A continuous distribution on [low, high], whose density may jump or bend at `breaks`.

    `icdf(p)` is a point with about p of the mass below it, and `isf(p)` one with that above it.
    """

    pdf: Function
    logpdf: Function
    draw: Callable[[int, np.random.Generator], Floats]
    cdf: Callable[[float], float]
    sf: Callable[[float], float]
    icdf: Callable[[float], float]
    isf: Callable[[float], float]
    low: float
    high: float
    breaks: tuple[float, ...] = ()

    def mass(self, low: float, high: float) -> float:
        """The probability between two points, from the nearer tail so as to keep its digits."""
        below = self.cdf(high)
        return float(below - self.cdf(low) if below < 0.5 else self.sf(low) - self.sf(high))

    @classmethod
    def of_distribution(cls, distribution: object) -> "Source":
        """From a SciPy distribution, frozen or of the newer kind, or from one of ours."""

        def method(*names: str) -> Any:
            return next((getattr(distribution, n) for n in names if hasattr(distribution, n)), None)

        pdf, cdf, icdf = method("pdf"), method("cdf"), method("ppf", "icdf")
        sf, support = method("sf", "ccdf"), method("support")
        if _is_discrete(distribution):
            raise SymMoTBFError(
                "expected a continuous distribution, but it is discrete; DistributionCPD takes "
                "such a one for a Discrete variable"
            )
        if None in (pdf, cdf, icdf, sf, support):
            raise SymMoTBFError(
                "expected a continuous distribution, such as scipy.stats.norm(0, 1), or a SymPy "
                f"density, not {type(distribution).__name__}"
            )
        try:
            low, high = map(float, support() if callable(support) else support)
        except TypeError:
            raise SymMoTBFError(
                "the distribution must be a single one with all its parameters given, "
                "such as scipy.stats.gamma(2.5)"
            ) from None
        if isinstance(distribution, GaussianMixture) and not distribution.variances.all():
            raise SymMoTBFError("the mixture has an atom, which no density can approximate")
        if not low < high:
            raise SymMoTBFError("the distribution's parameters are not valid")
        isf = method("isf", "iccdf") or (lambda p: icdf(1 - p))
        logpdf = method("logpdf") or (lambda at: np.log(pdf(at)))

        def finite_pdf(at: Floats) -> Floats:
            # Rounding can put a point on a pole. The CDF still accounts for the mass there.
            return np.nan_to_num(pdf(at), nan=np.nan, posinf=0)

        def draw(size: int, rng: np.random.Generator) -> Floats:
            rvs = method("rvs")
            return rvs(size=size, random_state=rng) if rvs else icdf(rng.random(size))

        breaks = getattr(distribution, "breaks", ())
        return cls(finite_pdf, logpdf, draw, cdf, sf, icdf, isf, low, high, breaks)

    @classmethod
    def of_formula(cls, expr: sympy.Expr, x: sympy.Symbol, low: float, high: float) -> "Source":
        """From a density in `x` on [low, high], by quadrature on a grid that meets every scale."""
        density = sign_and_log(sympy.piecewise_fold(expr), x)

        def pdf(at: Floats) -> Floats:
            with np.errstate(all="ignore"):
                sign, size = density(np.asarray(at, dtype=float))
                # A formula is often undefined where the density is meant to be zero.
                return np.nan_to_num(sign * np.exp(size), nan=0, posinf=0, neginf=-1)

        breaks = tuple(at for at in breaks_of(expr, x) if low < at < high)
        centres = [0.0, low, high, *breaks]
        for term in sympy.Add.make_args(expr):
            centres += peaks_of(logs_of(sign_and_log(term, x)), grid_about(centres, low, high))
        edges = grid_about(centres, low, high)

        def masses(edges: Floats) -> Floats:
            nodes, weights = gauss_between(edges[:-1], edges[1:], _NODES)
            with np.errstate(over="ignore", invalid="ignore"):
                return (pdf(nodes) * weights).sum(axis=1)

        cells = masses(edges)
        if cells[cells < 0].sum() < -1e-12:
            raise SymMoTBFError(f"the density is negative near {edges[np.argmin(cells)]:.6g}")
        with np.errstate(over="ignore"):
            below, above = np.append(0, cells.cumsum()), np.append(cells[::-1].cumsum()[::-1], 0)

        def cdf(at: float) -> float:
            at = np.clip(at, edges[0], edges[-1])
            cell = np.searchsorted(edges, at, "right") - 1
            return below[cell] + masses(np.array([edges[cell], at]))[0]

        def sf(at: float) -> float:
            at = np.clip(at, edges[0], edges[-1])
            cell = np.searchsorted(edges, at)
            return above[cell] + masses(np.array([at, edges[cell]]))[0]

        def icdf(p: float) -> float:
            return edges[np.searchsorted(below, p, "right") - 1]

        def isf(p: float) -> float:
            return edges[np.searchsorted(-above, -p)]

        @cache
        def steps() -> tuple[Floats, Floats]:
            used = np.flatnonzero(cells > 1e-15)
            fine = np.unique(np.linspace(edges[used], edges[used + 1], _DRAW_STEPS + 1))
            return np.append(0, masses(fine).cumsum()), fine

        def draw(size: int, rng: np.random.Generator) -> Floats:
            return np.interp(rng.random(size) * steps()[0][-1], *steps())

        return cls(pdf, logs_of(density), draw, cdf, sf, icdf, isf, low, high, breaks)


def _is_discrete(distribution: object) -> bool:
    """SciPy's newer classes all have both a `pdf` and a `pmf`, and export no base class."""
    kinds = type(getattr(distribution, "dist", distribution)).__mro__
    return any(kind.__name__ in ("rv_discrete", "DiscreteDistribution") for kind in kinds)


_SignAndLog = Callable[[Floats], tuple[Floats, Floats]]


def logs_of(function: _SignAndLog) -> Function:
    """The logarithm, which is `-inf` wherever the function is not a positive number."""

    def logs(at: Floats) -> Floats:
        sign, size = function(at)
        return np.where((sign > 0) & ~np.isnan(size), size, -np.inf)

    return logs


def sign_and_log(expr: sympy.Expr, x: sympy.Symbol) -> _SignAndLog:
    """The sign and the logarithm of |expr|, so that x¹⁹⁹·exp(−x)/199! does not overflow."""

    def plain(part: sympy.Basic) -> Callable[[Floats], np.ndarray]:
        function = _evaluator(part, x)
        return lambda at: np.broadcast_to(function(at), at.shape)

    if expr.is_number:
        value = expr.evalf(20)  # which, unlike a float, has any exponent
        sign, size = (
            (1 if value > 0 else -1, float(sympy.log(abs(value)))) if value else (0, -math.inf)
        )
        return lambda at: (np.full(at.shape, float(sign)), np.full(at.shape, size))
    if isinstance(expr, sympy.exp):
        exponent = plain(expr.exp)
        return lambda at: (np.ones(at.shape), exponent(at))
    if expr.is_Pow:
        base, exponent = sign_and_log(expr.base, x), plain(expr.exp)

        def power(at: Floats) -> tuple[Floats, Floats]:
            (sign, size), times = base(at), exponent(at)
            return sign**times, size * times

        return power
    if isinstance(expr, sympy.Piecewise):
        conditions = [plain(condition) for _, condition in expr.args]
        branches = [sign_and_log(branch, x) for branch, _ in expr.args]
        return lambda at: tuple(
            np.select([holds(at) for holds in conditions], [np.array(f(at)) for f in branches])
        )
    if expr.is_Mul:
        factors = [sign_and_log(factor, x) for factor in expr.args]

        def product(at: Floats) -> tuple[Any, Any]:
            signs, sizes = zip(*(factor(at) for factor in factors), strict=True)
            return math.prod(signs), sum(sizes)

        return product
    function = _evaluator(_without_cancelling(expr), x)
    terms = [sign_and_log(t, x) for t in expr.args] if expr.is_Add and expr.has(sympy.exp) else []

    def total(at: Floats) -> tuple[Floats, Floats]:
        size = np.log(np.abs(values := function(at)))
        if not terms or (abs(size) < _LARGEST_LOG).all():
            return np.sign(values), size
        signs, sizes = np.swapaxes([term(at) for term in terms], 0, 1)
        largest = np.nan_to_num(np.fmax.reduce(sizes))
        values = np.nansum(signs * np.exp(sizes - largest), axis=0)
        return np.sign(values), largest + np.log(np.abs(values))

    return total


def _without_cancelling(expr: sympy.Expr) -> sympy.Expr:
    """A sum such as 1 − exp(−x) in terms of expm1, which keeps its digits near zero."""
    if not (expr.is_Add and expr.as_coeff_Add()[0] and expr.has(sympy.exp)):
        return expr
    near_zero = expr.replace(sympy.exp, lambda power: expm1(power) + 1)
    return expr if near_zero.as_coeff_Add()[0] else near_zero


def _evaluator(expr: sympy.Basic, x: sympy.Symbol) -> Callable[[Floats], Any]:
    """As `lambdify`, which is too slow to call for each of a sample's hundreds of factors."""
    if expr.is_Number:
        value = np.float64(expr)
        return lambda at: value
    if expr == x:
        return lambda at: at
    if (operation := _OPERATIONS.get(type(expr))) is None:
        return sympy.lambdify(x, expr, ["scipy", "numpy"], dummify=True)
    parts = [_evaluator(part, x) for part in expr.args]
    if len(parts) == 1:
        return lambda at: operation(parts[0](at))
    return lambda at: reduce(operation, [part(at) for part in parts])


def breaks_of(expr: sympy.Expr, x: sympy.Symbol) -> list[float]:
    """Where a condition switches or the argument of a kink or a root is zero, if polynomial."""
    forms = [r.lhs - r.rhs for r in expr.atoms(sympy.core.relational.Relational)]
    forms += [f.args[0] for f in expr.atoms(sympy.Abs, sympy.Heaviside, sympy.sign, sympy.log)]
    forms += [p.base for p in expr.atoms(sympy.Pow) if not p.exp.is_Integer]
    polynomials = [p for form in forms if (p := form.as_poly(x)) and 0 < p.degree() <= 8]
    roots = (root for p in polynomials for root in np.roots(np.array(p.all_coeffs(), float)))
    return sorted({float(root.real) for root in roots if not root.imag})


def grid_about(centres: list[float], low: float, high: float, step: int = 1) -> Floats:
    """Points in [low, high] at geometric distances from each finite centre."""
    finite = np.unique([centre for centre in centres if math.isfinite(centre)])
    points = np.unique(
        finite[:, None] + np.concatenate([-_DISTANCES[::step], [0], _DISTANCES[::step]])
    )
    return points[(points >= low) & (points <= high)]


def peaks_of(logs: Function, grid: Floats) -> list[float]:
    """The highest local maxima. A logarithm points to a peak even from where it underflows."""

    def heights(at: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num(logs(at), posinf=-1e308, neginf=-1e308)

    y = heights(grid)
    # The margin passes over rounding noise where the density is flat.
    tops = np.flatnonzero(
        (y[1:-1] >= np.maximum(y[:-2], y[2:])) & (y[1:-1] > np.minimum(y[:-2], y[2:]) + 1e-6)
    )
    peaks = []
    for top in tops[np.argsort(-y[tops + 1])][:_MAX_PEAKS]:
        low, high = grid[top], grid[top + 2]
        for _ in range(_ZOOMS):
            at = np.linspace(low, high, 65)
            best = int(np.argmax(heights(at[1:-1])))
            low, high = at[best], at[best + 2]
        peaks.append(float(low))
    return peaks
