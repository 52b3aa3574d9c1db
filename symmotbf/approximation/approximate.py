"""Translation of a SciPy distribution or a SymPy density into an MoTBF."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import sympy

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats, short_decimal
from symmotbf.algebra.potential import Potential, normalized
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.approximation.interpolation import check_tolerance, fit_pieces
from symmotbf.approximation.results import ApproximateDistribution
from symmotbf.approximation.source_cpd import SourceCPD
from symmotbf.approximation.sources import CACHED_SOURCES, Family, Source, X, source_of
from symmotbf.errors import SymMoTBFError
from symmotbf.model.distributions import ContinuousDistribution

_MAX_EXACT_SHAPE = 40  # Past it, a few pieces of low degree are the shorter form.
# Shares of the tolerance: the mass left to each tail, where it counts twice, and the pieces' error.
_TAIL_SHARE, _PIECES_SHARE = 1 / 16, 0.7

_Operand: TypeAlias = sympy.Expr | int


def approximate(
    source: object, variable: Continuous, tolerance: float = 1e-6
) -> ApproximateDistribution:
    r"""A non-negative MoTBF g with $\frac12 \int |f - g| \le$ `tolerance`.

    A source that is an MoTBF already, such as an exponential, is returned exactly. Any other
    becomes a few polynomial pieces, with a thin exponential tail on each unbounded side.

    Parameters
    ----------
    source
        A frozen SciPy distribution, or a SymPy density in the variable's symbol.
    variable
        Its domain must hold all but `tolerance` of the mass.
    tolerance
        The total variation allowed, at least 1e-12. The result's `error` bounds the one reached.

    Examples
    --------
    >>> from scipy import stats
    >>> life = approximate(stats.weibull_min(1.5, scale=1000), Continuous("hours", 0))
    >>> round(life.mean()), life.error < 1e-6
    (903, True)
    """
    check_tolerance(tolerance)
    if not isinstance(variable, Continuous):
        raise SymMoTBFError(f"approximate() needs a Continuous variable, not {variable!r}")
    original = _original(source, variable)
    low, high = variable.ends(False)
    with np.errstate(all="ignore"):
        try:
            mass = source_of(original, low, high).mass(low, high)
        except (NameError, NotImplementedError, TypeError) as cause:
            raise SymMoTBFError(f"{source} does not evaluate to real numbers") from cause
        if not abs(1 - mass) < tolerance:
            raise SymMoTBFError(
                f"the source has mass {mass:.12g}, not 1, on the domain [{low}, {high}] of "
                f"{variable.name!r}; widen the domain, or truncate and normalise the source"
            )
        unnamed = replace(variable, name=X.name)
        form, error, is_exact = _translated(original, unnamed, variable.has_floats, mass, tolerance)
    form = Form([variable], {variable.name: form.bases[X.name]}, form.coefficients, form.arithmetic)
    result = ApproximateDistribution.of(form, error=error)
    if not is_exact:
        result._origin = Translated(original, error)
    elif origin := getattr(source, "_origin", None):  # an MoTBF, which stands for something else
        result._origin = origin.renamed({source.form.names[0]: variable.name})  # type: ignore[attr-defined]
    return result


class Translated(NamedTuple):
    """The `_origin` of a translation. That of a posterior is `inference.exact.origins.Origin`."""

    original: Hashable
    distance: float

    def renamed(self, names: Mapping[Name, Name]) -> Self:
        return self

    def error(self, density: ContinuousDistribution) -> float:
        return self.distance

    def source(self, density: ContinuousDistribution) -> SourceCPD:
        return SourceCPD(density.variable, [self.original])

    def hazard(self, density: ContinuousDistribution, x: Floats) -> Floats:
        return self.source(density).hazard(x, density)


def _original(source: object, variable: Continuous) -> Hashable:
    """The source in a form that is equal wherever it is used, and so is translated once."""
    if isinstance(origin := getattr(source, "_origin", None), Translated):
        return origin.original
    if isinstance(source, sympy.Expr | Potential | int | float):
        return _in_symbol(source, variable)
    if not isinstance(source, Hashable):
        raise SymMoTBFError(f"expected a continuous distribution, not {type(source).__name__}")
    return Family.of(source) or source


@lru_cache(maxsize=CACHED_SOURCES)
def _translated(
    original: Hashable, variable: Continuous, has_floats: bool, mass: float, tolerance: float
) -> tuple[Form, float, bool]:
    """The form, its error and whether it is exact. `has_floats` tells equal variables apart."""
    is_formula = isinstance(original, sympy.Expr)
    exact = _exactly(original if is_formula else _scipy_formula(original), variable)
    if exact is None:
        numeric = source_of(original, *variable.ends(False))
        form, error = _in_pieces(numeric, variable, tolerance - abs(1 - mass))
    else:
        form, error = exact if is_formula else exact.as_float(), 0.0
    plain = zero_at_atoms(form, variable)
    # Normalising moves the density by as much as its total is off.
    error = (error + abs(1 - float(plain.total())) + (0 if is_formula else abs(1 - mass))) / 2
    return normalized(plain), error, exact is not None


def zero_at_atoms(form: Form, variable: Continuous) -> Form:
    """The form with zero at the variable's atoms, where a density would count as a mass."""
    for atom in variable.atoms:
        form += -(form * Form.indicator(variable, atom, atom))
    return form


def _in_symbol(source: object, variable: Continuous) -> sympy.Expr:
    """The formula with `X` for the symbols of the variable's name."""
    if isinstance(source, Potential) and len(source.variables) == 1:
        source = source.rename({source.form.names[0]: variable.name})
    formula = sympy.sympify(source, strict=True)
    if others := {s.name for s in formula.free_symbols} - {variable.symbol.name}:
        raise SymMoTBFError(
            f"a density of {variable.name!r} cannot be approximated while it also depends on "
            f"{', '.join(sorted(others))}; substitute numbers first"
        )
    return formula.xreplace(dict.fromkeys(formula.free_symbols, X))


def _exactly(formula: sympy.Expr | None, variable: Continuous) -> Form | None:
    """The formula's normal form, if it is an MoTBF."""
    try:
        return None if formula is None else Potential(formula, [variable]).form
    except SymMoTBFError:
        return None


def _in_pieces(source: Source, variable: Continuous, tolerance: float) -> tuple[Form, float]:
    """Polynomial pieces between exponential tails, and a bound on ∫|f − g| over the domain."""
    start, end = variable.ends(False)
    low, high, thin = max(start, source.low), min(end, source.high), _TAIL_SHARE * tolerance
    # Starting from quantiles finds the mass at any scale. Most of these cuts are merged away.
    levels = np.geomspace(thin, 0.25, 12)
    quantiles = np.unique([*map(source.icdf, [*levels, 0.5]), *map(source.isf, levels)])
    if not np.isfinite(quantiles).all() or len(quantiles) < 2:
        raise SymMoTBFError("the source's quantiles lie past the reach of floats")
    gaps = np.diff(quantiles)
    room = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1])) / 8
    rounded = [short_decimal(q - r, q + r) for q, r in zip(quantiles, room, strict=True)]
    first = low if math.isfinite(low) else short_decimal(quantiles[0] - room[0], quantiles[0])
    last = high if math.isfinite(high) else short_decimal(quantiles[-1], quantiles[-1] + room[-1])
    inner = [cut for cut in (*rounded[1:-1], *source.breaks) if first < cut < last]
    cuts = sorted({first, *inner, last})
    pieces = fit_pieces(source.pdf, cuts, _PIECES_SHARE * tolerance, source.breaks, source.mass)

    cuts = [first, *(piece.high for piece in pieces)]
    terms = [piece.terms for piece in pieces]
    coefficients = [piece.coefficients for piece in pieces]
    error = sum(piece.error for piece in pieces)
    for side, edge, limit in ((-1, first, start), (1, last, end)):
        if edge != limit:
            mass = source.mass(*sorted((edge, limit))) if edge not in (low, high) else 0.0
            rate = float(source.pdf(np.array([edge]))[0]) / mass if mass > 0 else 0.0
            rate = short_decimal(0.98 * rate, 1.02 * rate)
            at = len(cuts) if side > 0 else 0
            cuts.insert(at, limit)
            terms.insert(at, ((-side * rate, 0),) if rate > 0 else ())
            coefficients.insert(at, np.array([mass * rate] if rate > 0 else []))
            error += 2 * mass
    basis = Basis(tuple(cuts), tuple(terms))
    return Form([variable], {variable.name: basis}, np.concatenate(coefficients)), error


def _within(z: sympy.Expr, *pieces: tuple[_Operand, _Operand, _Operand]) -> sympy.Expr:
    """A formula on each (low, high) of z, and zero elsewhere."""
    branches = [(f, sympy.And(z >= low, z <= high)) for low, high, f in pieces if low < high]
    return sympy.Piecewise(*branches, (0, True))


def _gamma(z: sympy.Expr, a: _Operand) -> sympy.Expr:
    return sympy.Piecewise((z ** (a - 1) * sympy.exp(-z) / sympy.gamma(a), z >= 0), (0, True))


def _beta(z: sympy.Expr, a: _Operand, b: _Operand) -> sympy.Expr:
    scale = sympy.gamma(a + b) / (sympy.gamma(a) * sympy.gamma(b))
    return _within(z, (0, 1, scale * z ** (a - 1) * (1 - z) ** (b - 1)))


def _trapezoid(z: sympy.Expr, c: _Operand, d: _Operand) -> sympy.Expr:
    top = 2 / (1 + d - c)
    return _within(z, (0, c, top * z / c), (c, d, top), (d, 1, top * (1 - z) / (1 - d)))


# The standard densities of the SciPy families that are MoTBFs, for whole shapes at least.
_SCIPY_FORMULAS: dict[str, Callable[..., sympy.Expr]] = {
    "uniform": lambda z: _beta(z, 1, 1),
    "powerlaw": lambda z, a: _beta(z, a, 1),
    "beta": _beta,
    "expon": lambda z: _gamma(z, 1),
    "gamma": _gamma,
    "erlang": _gamma,
    "chi2": lambda z, df: _gamma(z / 2, df / 2) / 2,
    "weibull_min": lambda z, c: sympy.Piecewise(
        (c * z ** (c - 1) * sympy.exp(-(z**c)), z >= 0), (0, True)
    ),
    "truncexpon": lambda z, b: _within(z, (0, b, sympy.exp(-z) / (1 - sympy.exp(-b)))),
    "laplace": lambda z: sympy.Piecewise((sympy.exp(z), z < 0), (sympy.exp(-z), True)) / 2,
    "triang": lambda z, c: _trapezoid(z, c, c),
    "trapezoid": _trapezoid,
}


def _scipy_formula(family: object) -> sympy.Expr | None:
    """The density of a SciPy distribution, where it may be an MoTBF."""
    if not isinstance(family, Family) or family.name not in _SCIPY_FORMULAS:
        return None
    *shapes, loc, scale = (sympy.Rational(repr(value)) for value in family.parameters)
    if any(shape > _MAX_EXACT_SHAPE for shape in shapes):
        return None
    return _SCIPY_FORMULAS[family.name]((X - loc) / scale, *shapes) / scale
