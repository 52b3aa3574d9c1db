"""From the normal form to pieces that people can read: a box and a SymPy formula for each."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from symmotbf.algebra import constants, extrema, maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.blocks import Block
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Number
from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.checks import check_count
from symmotbf.errors import TooLargeError

MAX_WRITTEN_TERMS = 100_000  # SymPy is too slow to build a longer expression.
# Above this degree, powers of (x - a) cancel too much: write (x - a)**i * (b - x)**j.
_MAX_POWER_DEGREE = 12
_MAX_POWER_OF_TEN = 100  # by which a cell's width may scale a coefficient of such a power
_MAX_GROWTH_ABOUT_ZERO = 1e4  # By which plain powers of x may magnify rounding errors.
# Of an exponential written from its cell's edge, lest its factor be extreme.
_MAX_EXPONENT_SHIFT = 30
_LONGEST_EXACT_COEFFICIENT = 32  # In characters; a longer one is shown rounded.


class Span(NamedTuple):
    """An interval of a continuous variable, which may be a single point."""

    low: Number
    high: Number
    has_low: bool
    has_high: bool


class Piece(NamedTuple):
    box: tuple[Any, ...]  # for each variable a Span, or a tuple of state codes
    formula: sympy.Expr


@dataclass(frozen=True)
class _Function:
    """A written basis function: its SymPy factors, and a bound on its size in its cell."""

    factors: tuple[sympy.Expr, ...] = ()
    bound: float = 1.0


def closed_form(form: Form, digits: int | None = None, peak: float | None = None) -> list[Piece]:
    """The non-zero pieces: at full precision, or right to `digits` digits of the peak."""
    check_count("digits", digits, least=1, optional=True)
    if (n_terms := np.count_nonzero(form.coefficients)) > MAX_WRITTEN_TERMS:
        raise TooLargeError(
            f"the closed form has {n_terms:,} terms; the limit for writing one out is "
            f"{MAX_WRITTEN_TERMS:,}"
        )
    if digits and form.exact and not form.parameters and not _is_short(form, digits):
        form = form.as_float()
    for name, basis in form.bases.items():
        form = form.embedded(name, maps.refined(basis, basis.points))
    pieces = list(_pieces(form, digits, peak))
    for axis in reversed(range(len(form.variables))):
        pieces = _merged(pieces, axis, form.variables[axis])
    return pieces


def written_coefficients(form: Form) -> np.ndarray:
    """The coefficients of the terms as they are written, in the layout of the form's own."""
    coefficients = form.coefficients
    noise = None if form.exact else np.abs(coefficients) * (4 * np.finfo(float).eps)
    for name, basis in form.bases.items():
        patches = [(start, start, _to_written(block)) for start, block in basis.blocks()]
        points = np.identity(len(basis.points), dtype=coefficients.dtype)
        patches.append((basis.size - len(points), basis.size - len(points), points))
        coefficients = maps.LinearMap.of(basis.size, patches)(coefficients, form.axis(name))
        if noise is not None:
            absolute = maps.LinearMap.of(basis.size, [(i, j, abs(m)) for i, j, m in patches])
            noise = absolute(noise, form.axis(name))
    return coefficients if noise is None else np.where(abs(coefficients) > noise, coefficients, 0.0)


def _is_short(form: Form, digits: int) -> bool:
    """Whether exact coefficients read as easily as rounded ones."""
    longest = max(_LONGEST_EXACT_COEFFICIENT, 2 * digits)
    return all(constants.length(value) <= longest for value in written_coefficients(form).ravel())


def _is_in_powers(block: Block) -> bool:
    if not block.bounded:
        return True
    fits_floats = block.exact or abs(block.degree * math.log10(block.slope)) < _MAX_POWER_OF_TEN
    return block.degree <= _MAX_POWER_DEGREE and fits_floats


def _origin(block: Block) -> Number:
    """Exact pieces near zero are written about zero, and all others about their edge."""
    if block.exact:
        width = block.high - block.low if block.bounded else 1
        if (1 + abs(block.edge) / width) ** block.degree <= _MAX_GROWTH_ABOUT_ZERO:
            return 0 * block.one
    return block.edge


def _exponent_origin(block: Block) -> Number:
    is_near = block.exact or abs(block.rate * (block.anchor - block.edge)) < _MAX_EXPONENT_SHIFT
    return block.edge if is_near else block.anchor


def _to_written(block: Block) -> np.ndarray:
    shift = numbers.exp(block.rate * (_exponent_origin(block) - block.anchor))
    if not _is_in_powers(block):
        return np.diag(block.weights * shift)
    n, (rising, falling) = block.degree, block.lines
    # With the block's own unit of distance, all cells have the same expansion.
    powers = Block(_origin(block), math.inf, -abs(block.slope), n, block.exact)
    matrix = powers.expand([[(rising, k), (falling, n - k)] for k in range(n + 1)])
    scales = powers.weights * [powers.slope**k for k in range(n + 1)]
    return matrix * scales[:, None] * (block.weights * shift)


def _offset(x: sympy.Symbol, origin: sympy.Expr, exact: bool) -> sympy.Expr:
    return sympy.Add(x, -origin, evaluate=exact) if origin else x


def _power(base: sympy.Expr, power: int, exact: bool) -> tuple[sympy.Expr, ...]:
    return () if not power else (base if power == 1 else sympy.Pow(base, power, evaluate=exact),)


def _scaled(scale: sympy.Expr, expr: sympy.Expr, exact: bool) -> sympy.Expr:
    return expr if scale == 1 else sympy.Mul(scale, expr, evaluate=exact)


def written_number(value: Number) -> sympy.Expr:
    """A cut, origin or rate, never rounded; a whole float is written as an integer."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return sympy.Integer(int(value))
    return numbers.to_sympy(value)


def _functions(block: Block, x: sympy.Symbol) -> Iterator[_Function]:
    """Floats stay unevaluated: SymPy would multiply out c*(x - a), and split exp(c*x - c*a)."""
    exact, n = block.exact, block.degree
    exponential: tuple[sympy.Expr, ...] = ()
    if block.rate:
        # Rationals survive whatever evaluation comes later.
        rate, origin = (
            constants.to_sympy(numbers.convert(value, True))
            for value in (block.rate, _exponent_origin(block))
        )
        exponent = _scaled(rate, _offset(x, origin, exact), exact)
        exponential = (sympy.exp(exponent, evaluate=exact),)
    if _is_in_powers(block):
        rising = _offset(x, written_number(_origin(block)), exact)
        powers = [_power(rising, k, exact) for k in range(n + 1)]
    else:
        low, high, slope = map(written_number, (block.low, block.high, block.slope))
        rising = _scaled(slope, _offset(x, low, exact), exact)
        falling = _scaled(slope, sympy.Add(high, -x, evaluate=exact), exact)
        powers = [_power(rising, k, exact) + _power(falling, n - k, exact) for k in range(n + 1)]
    for k, factors in enumerate(powers):
        yield _Function(factors + exponential, 1.0 if exact else _bound(block, k))


def _bound(block: Block, k: int) -> float:
    if not block.bounded:
        if block.integrable:
            return (k / (math.e * abs(block.rate))) ** k
        return math.inf if k or block.rate else 1.0
    size = (block.high - block.low) ** k if _is_in_powers(block) else 1 / block.weights[k]
    return size * math.exp(block.rate * (block.anchor - _exponent_origin(block)))


def _regions(variable: Variable, basis: Basis | None) -> list[tuple[Any, slice, list[_Function]]]:
    """Along one axis and in order: each region's extent, its coefficients and its functions."""
    if basis is None:
        assert isinstance(variable, Discrete)
        return [((c,), slice(c, c + 1), [_Function()]) for c in range(len(variable.states))]
    regions = []
    for index, (low, high) in enumerate(itertools.pairwise(basis.cuts)):
        has_high = high == basis.cuts[-1] and high not in basis.points
        span = Span(low, high, low not in basis.points, has_high)
        blocks = basis.cells[index]
        functions = [f for _, b in blocks for f in _functions(b, variable.symbol)]
        regions.append((span, slice(*basis.starts[index : index + 2]), functions))
    for row, x in enumerate(basis.points, basis.size - len(basis.points)):
        regions.append((Span(x, x, True, True), slice(row, row + 1), [_Function()]))
    return sorted(regions, key=lambda region: region[0][:2])


def _pieces(form: Form, digits: int | None, peak: float | None) -> Iterator[Piece]:
    coefficients = written_coefficients(form)
    axes = [_regions(v, form.bases.get(v.name)) for v in form.variables]
    peak = peak or (extrema.peak(form) if digits and not form.exact else 0.0)
    for regions in itertools.product(*axes):
        values = np.ravel(coefficients[tuple(span for _, span, _ in regions)])
        if not np.count_nonzero(values):
            continue
        products = itertools.product(*(functions for _, _, functions in regions))
        terms = [(value, fs) for value, fs in zip(values, products, strict=True) if value]
        if digits and not form.exact:
            bounds = [math.prod(f.bound for f in fs) for _, fs in terms]
            written = _rounded([value for value, _ in terms], bounds, digits, peak)
        elif form.arithmetic is Arithmetic.PARAMETRIC_FLOAT:
            shown = 15 if form.bases or not digits else digits + 2
            written = [sympy.nfloat(constants.to_sympy(value), shown) for value, _ in terms]
        else:
            written = [numbers.to_sympy(value) for value, _ in terms]
        summands = [
            sympy.Mul(value, *(factor for f in fs for factor in f.factors), evaluate=form.exact)
            for value, (_, fs) in zip(written, terms, strict=True)
            if value
        ]
        box = tuple(extent for extent, _, _ in regions)
        yield Piece(box, sympy.Add(*summands, evaluate=form.exact))


def _rounded(values: list[float], bounds: list[float], digits: int, peak: float) -> list[Any]:
    """Each coefficient to as few digits as keep the whole piece within the tolerance."""
    if math.inf in bounds:
        return [sympy.Float(f"{value:.{digits + 1}e}", max(15, digits + 2)) for value in values]
    largest = max(abs(value) * bound for value, bound in zip(values, bounds, strict=True))
    # A piece far below the peak still shows two digits, so that it does not read as zero.
    tolerance = max(min(0.9 * peak * 10.0**-digits, largest / 100), largest * 1e-16) / len(values)
    written = []
    for value, bound in zip(values, bounds, strict=True):
        last_place = math.floor(math.log10(2 * max(tolerance / bound, 1e-320)))
        written.append(numbers.to_sympy(round(float(value), -last_place)))
    return written


def _merged(pieces: list[Piece], axis: int, variable: Variable) -> list[Piece]:
    """Join the pieces that differ along one axis only and have the same formula."""
    rows: dict[tuple, list[Piece]] = defaultdict(list)
    for piece in pieces:
        others = piece.box[:axis] + piece.box[axis + 1 :]
        row = rows[others if isinstance(variable, Continuous) else (others, piece.formula)]
        joined = _joined(row[-1], piece, axis, variable) if row else None
        row[len(row) - bool(joined) :] = [joined or piece]
    return sorted((piece for row in rows.values() for piece in row), key=lambda piece: piece.box)


def _joined(first: Piece, second: Piece, axis: int, variable: Variable) -> Piece | None:
    a, b, formula = first.box[axis], second.box[axis], first.formula
    if isinstance(variable, Discrete):
        extent = a + b
    elif a.high != b.low or not (a.has_high or b.has_low):
        return None
    else:
        extent = Span(a.low, b.high, a.has_low, b.has_high)
        if b.low == b.high:
            is_same = _continues(formula, variable, b.low, second.formula)
        elif a.low == a.high:
            formula = second.formula
            is_same = _continues(formula, variable, a.low, first.formula)
        else:
            is_same = formula == second.formula
        if not is_same:
            return None
    return Piece((*first.box[:axis], extent, *first.box[axis + 1 :]), formula)


def _continues(formula: sympy.Expr, variable: Continuous, x: Number, value: sympy.Expr) -> bool:
    """Whether a cell's formula already gives the value at a point on its border."""
    if float(x) in map(float, variable.atoms):
        return False
    gap = (formula.xreplace({variable.symbol: written_number(x)}) - value).expand()
    if gap.is_Float and value.is_Float:
        return bool(abs(gap) <= 1e-14 * abs(value))
    return bool(gap.is_zero)
