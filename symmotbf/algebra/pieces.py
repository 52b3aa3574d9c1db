"""From the normal form to pieces that people can read: a box and a SymPy formula for each."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy

from symmotbf.algebra import constants, extrema, maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.blocks import Block
from symmotbf.algebra.factoring import factored, sum_of
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Number
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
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
_NOISE = 4 * np.finfo(float).eps  # as a share of its terms, what rounding may leave of a zero
# Pieces to factor, or float coefficients to write in the shortest style. More are not for reading.
_MAX_RESTYLED = 64
_FACTOR_LENGTH = 8  # about as many characters as a power takes
_CLEAR_GAIN = 0.75  # the share of the usual style's length that another must stay under
_NEAR_END = 1 / 16  # of a cell; at its very end a density is often zero
_DEEPEST_DIP = 1e-6  # a piece that falls by more than this gets no further digits for it

_Styles: TypeAlias = "dict[Name, dict[Block, _Style]]"


class Span(NamedTuple):
    """An interval of a continuous variable, which may be a single point."""

    low: Number
    high: Number
    has_low: bool
    has_high: bool


class Slant(NamedTuple):
    """An interval of a variable, whose finite ends are SymPy expressions in earlier variables."""

    variable: Continuous
    span: Span


class Piece(NamedTuple):
    box: tuple[Any, ...]  # for each variable a Span, or a tuple of state codes; then any Slants
    formula: sympy.Expr


@dataclass(frozen=True)
class _Function:
    """A written basis function: its SymPy factors, and a bound on its size in its cell."""

    factors: tuple[sympy.Expr, ...] = ()
    bound: float = 1.0


class _Style(NamedTuple):
    """How a block is written: in powers of x - origin or, with none, of x - a and b - x."""

    origin: Number | None
    exponent_origin: Number


def closed_form(form: Form, digits: int | None = None, peak: float | None = None) -> list[Piece]:
    """The non-zero pieces: at full precision, or each right to `digits` digits of its own size.

    Given a `peak`, they are right to so many digits of that.
    """
    check_count("digits", digits, least=1, optional=True)
    if (n_terms := np.count_nonzero(form.coefficients)) > MAX_WRITTEN_TERMS:
        raise TooLargeError(
            f"the closed form has {n_terms:,} terms; the limit for writing one out is "
            f"{MAX_WRITTEN_TERMS:,}"
        )
    if digits and form.exact and not form.parameters and not _is_short(form, digits):
        form = form.as_float()
    for name, basis in form.bases.items():
        # A mass has a line of its own, even where it equals the density beside it.
        atoms = form.variable(name).atoms_as(basis.exact) if name == form.names[-1] else ()
        form = form.embedded(name, maps.refined(basis, (*basis.points, *atoms), atoms))
    pieces = list(_pieces(form, digits, peak))
    for axis in reversed(range(len(form.variables))):
        pieces = _merged(pieces, axis, form.variables[axis])
    if (
        form.arithmetic is Arithmetic.EXACT
        and len(pieces) <= _MAX_RESTYLED
        and (digits or form.bases)
    ):
        pieces = [Piece(box, factored(f, _inside(box, form.variables))) for box, f in pieces]
    return pieces


def _inside(box: tuple, variables: Sequence[Variable]) -> dict[sympy.Symbol, sympy.Expr]:
    point = {}
    for span, variable in zip(box, variables, strict=True):
        if isinstance(span, Span):
            block = Block(span.low, span.high, 0, 0, True)
            step = (span.high - span.low) / 2 if block.bounded else block.direction
            point[variable.symbol] = numbers.to_sympy(block.edge + step)
    return point


def written_coefficients(form: Form, styles: _Styles | None = None) -> np.ndarray:
    """The coefficients of the terms as they are written, in the layout of the form's own."""
    coefficients = form.coefficients
    noise = None if form.exact else np.abs(coefficients) * _NOISE
    for name, basis in form.bases.items():
        own = styles[name] if styles else {}
        patches = [(at, at, to_written(block, own.get(block))) for at, block in basis.blocks()]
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


def _fits_floats(block: Block) -> bool:
    """Whether coefficients can take in the powers of a bounded cell's width."""
    return block.exact or abs(block.degree * math.log10(block.slope)) < _MAX_POWER_OF_TEN


def _is_near_zero(block: Block) -> bool:
    width = block.high - block.low if block.bounded else 1
    return block.degree * math.log1p(abs(block.edge) / width) <= math.log(_MAX_GROWTH_ABOUT_ZERO)


def _usual_style(block: Block) -> _Style:
    """Exact pieces near zero are written about zero, and all others about their edge."""
    is_near = block.exact or abs(block.rate * (block.anchor - block.edge)) < _MAX_EXPONENT_SHIFT
    origin = 0 * block.one if block.exact and _is_near_zero(block) else block.edge
    if block.bounded and not (block.degree <= _MAX_POWER_DEGREE and _fits_floats(block)):
        origin = None
    return _Style(origin, block.edge if is_near else block.anchor)


def _shortest_style(block: Block, rows: np.ndarray) -> _Style:
    """For floats, which cannot be factored: another style, if it is shorter by more than chance."""
    usual = _usual_style(block)
    origins = [usual.origin, *[None] * block.bounded]
    origins += [0.0] * (usual.origin is not None and _is_near_zero(block))
    is_near = abs(block.rate * block.anchor) < _MAX_EXPONENT_SHIFT and block.rate != 0
    styles = itertools.product(origins, [usual.exponent_origin, *[0.0] * is_near])

    def length(style: _Style) -> float:
        matrix = to_written(block, style).T
        values, noise = rows @ matrix, abs(rows) @ abs(matrix) * _NOISE
        digits = (
            f"{v:.9e}".partition("e")[0].rstrip("0") for v in abs(values[abs(values) > noise])
        )
        factors = 2 if style.origin is None else 1
        characters = sum(len(text) + factors * _FACTOR_LENGTH for text in digits)
        return characters * (_CLEAR_GAIN if style == usual else 1)

    return min(itertools.starmap(_Style, styles), key=length)


def _styles(form: Form) -> _Styles:
    is_restyled = not form.exact and form.coefficients.size <= _MAX_RESTYLED
    styles: _Styles = {}
    for name, basis in form.bases.items():
        rows = np.moveaxis(form.coefficients, form.axis(name), -1)
        styles[name] = {
            block: _shortest_style(block, rows[..., at : at + block.degree + 1])
            if is_restyled
            else _usual_style(block)
            for at, block in basis.blocks()
        }
    return styles


def to_written(block: Block, style: _Style | None = None) -> np.ndarray:
    """The matrix from a block's coefficients to those that are written."""
    origin, exponent_origin = style or _usual_style(block)
    n, shift = block.degree, numbers.exp(block.rate * (exponent_origin - block.anchor))
    if origin is None:
        return np.diag(block.weights * shift * (block.slope**n if _fits_floats(block) else 1))
    rising, falling = block.lines
    # With the block's own unit of distance, all cells have the same expansion.
    powers = Block(origin, math.inf, -abs(block.slope), n, block.exact)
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
    if isinstance(value, sympy.Expr):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return sympy.Integer(int(value))
    return numbers.to_sympy(value)


def _functions(block: Block, style: _Style, x: sympy.Symbol) -> Iterator[_Function]:
    """Floats stay unevaluated: SymPy would multiply out c*(x - a), and split exp(c*x - c*a)."""
    exact, n = block.exact, block.degree
    exponential: tuple[sympy.Expr, ...] = ()
    if block.rate:
        # Rationals survive whatever evaluation comes later.
        rate, origin = (
            constants.to_sympy(numbers.convert(value, True))
            for value in (block.rate, style.exponent_origin)
        )
        exponent = _scaled(rate, _offset(x, origin, exact), exact)
        exponential = (sympy.exp(exponent, evaluate=exact),)
    if style.origin is not None:
        rising = _offset(x, written_number(style.origin), exact)
        powers = [_power(rising, k, exact) for k in range(n + 1)]
    else:
        low, high = map(written_number, (block.low, block.high))
        slope = written_number(1.0 if _fits_floats(block) else block.slope)
        rising = _scaled(slope, _offset(x, low, exact), exact)
        falling = _scaled(slope, sympy.Add(high, -x, evaluate=exact), exact)
        powers = [_power(rising, k, exact) + _power(falling, n - k, exact) for k in range(n + 1)]
    for k, factors in enumerate(powers):
        yield _Function(factors + exponential, 1.0 if exact else _bound(block, style, k))


def _bound(block: Block, style: _Style, k: int) -> float:
    if not block.bounded:
        return math.inf
    if style.origin is not None:
        size = max(block.high - style.origin, style.origin - block.low) ** k
    else:
        size = block.slope ** (-block.degree * _fits_floats(block)) / block.weights[k]
    return size * math.exp(block.rate * (block.anchor - style.exponent_origin))


class _Region(NamedTuple):
    """Along one axis: a state, a cell or a point."""

    number: int
    extent: Any
    coefficients: slice
    functions: list[_Function]


def _regions(variable: Variable, basis: Basis | None, styles: _Styles) -> list[_Region]:
    """In rising order."""
    if basis is None:
        assert isinstance(variable, Discrete)
        codes = range(len(variable.states))
        return [_Region(c, (c,), slice(c, c + 1), [_Function()]) for c in codes]
    spans = []
    for low, high in itertools.pairwise(basis.cuts):
        has_high = high == basis.cuts[-1] and high not in basis.points
        spans.append(Span(low, high, low not in basis.points, has_high))
    own, x = styles[variable.name], variable.symbol
    functions = [[f for _, b in cell for f in _functions(b, own[b], x)] for cell in basis.cells]
    spans += [Span(point, point, True, True) for point in basis.points]
    functions += [[_Function()]] * len(basis.points)
    slices = itertools.starmap(slice, itertools.pairwise(basis.starts))
    regions = map(_Region, itertools.count(), spans, slices, functions)
    return sorted(regions, key=lambda region: region.extent[:2])


def _sizes_near_ends(form: Form) -> np.ndarray:
    """In each box, the least size near a corner, where the far quantiles lie."""
    values = form.coefficients
    for name, basis in form.bases.items():
        cuts, shares = np.array(basis.cuts), np.array([_NEAR_END, 1 - _NEAR_END])
        x = np.nan_to_num(cuts[:-1, None] + np.diff(cuts)[:, None] * shares)
        x, regions = np.append(x, np.repeat(basis.points, 2)), np.arange(basis.n_regions).repeat(2)
        values = np.moveaxis(values, form.axis(name), -1)
        values = np.moveaxis(basis.on_grid(values, x, regions), -1, form.axis(name))
    for axis in map(form.axis, form.bases):
        values = np.minimum.reduceat(abs(values), np.arange(0, values.shape[axis], 2), axis)
    return abs(np.nan_to_num(values))


def _pieces(form: Form, digits: int | None, peak: float | None) -> Iterator[Piece]:
    styles = _styles(form)
    coefficients = written_coefficients(form, styles)
    axes = [_regions(v, form.bases.get(v.name), styles) for v in form.variables]
    if digits and not form.exact and form.coefficients.any():
        with np.errstate(all="ignore"):
            sizes = None if peak else _sizes_near_ends(form)
        peak = peak or extrema.peak(form)
    for regions in itertools.product(*axes):
        values = np.ravel(coefficients[tuple(region.coefficients for region in regions)])
        if not np.count_nonzero(values):
            continue
        products = itertools.product(*(region.functions for region in regions))
        terms = [(value, fs) for value, fs in zip(values, products, strict=True) if value]
        if digits and peak and not form.exact:
            bounds = [math.prod(f.bound for f in fs) for _, fs in terms]
            size = peak if sizes is None else sizes[tuple(region.number for region in regions)]
            written = _rounded([value for value, _ in terms], bounds, digits, size, peak)
        elif form.arithmetic is Arithmetic.PARAMETRIC_FLOAT:
            shown = 15 if form.bases or not digits else digits + 2
            exprs = (constants.to_sympy(value) for value, _ in terms)
            written = [sympy.nfloat(factored(e, {}) if digits else e, shown) for e in exprs]
        else:
            written = [numbers.to_sympy(value) for value, _ in terms]
        summands = [
            (value, [factor for f in fs for factor in f.factors])
            for value, (_, fs) in zip(written, terms, strict=True)
            if value
        ]
        yield Piece(tuple(region.extent for region in regions), sum_of(summands, form.exact))


def _rounded(
    values: list[float], bounds: list[float], digits: int, size: float, peak: float
) -> list[Any]:
    """Each coefficient to as few digits as keep the piece right to `digits` digits of `size`."""
    if math.inf in bounds:
        # In a tail, the least term may be the one that lasts. Terms that cancel need more digits.
        digits += round(math.log10(max(1, max(map(abs, values)) / peak)))
        return [
            numbers.to_sympy(float(f"{value:.{digits + (len(values) > 1)}e}")) for value in values
        ]
    largest = max(abs(value) * bound for value, bound in zip(values, bounds, strict=True))
    size = (
        largest
        if len(values) == 1 and size < peak
        else max(size, _DEEPEST_DIP * min(largest, peak))
    )
    # Even beside a given peak, a piece shows two digits, so that it does not read as zero.
    tolerance = min(0.9 * min(size, peak) * 10.0**-digits, largest / 100)
    tolerance = max(tolerance, largest * 1e-16) / len(values)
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
