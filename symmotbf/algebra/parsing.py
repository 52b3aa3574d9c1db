"""From a SymPy expression to the normal form.

Everything is expanded in exact arithmetic, floats as the decimals that they show, and rounded once
at the end. So an expression about a far origin loses no digits on the way in.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence, Sized
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from gmpy2 import mpq

from symmotbf.algebra import constants, maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.blocks import MAX_DEGREE
from symmotbf.algebra.conditions import Grid, SlantedCondition, subexpressions, with_own_symbols
from symmotbf.algebra.form import Form, check_size, shape_of
from symmotbf.algebra.numbers import Arithmetic, Number
from symmotbf.algebra.variables import Discrete, Label, Name, Variable, as_numbers
from symmotbf.errors import SymMoTBFError, TooLargeError

# In one product; past it, an expansion is refused instead of seeming to hang.
MAX_TERM_PAIRS = 300_000

# A term's key holds a power and a rate for each variable in turn: (k0, rate0, k1, rate1, ...).
Polynomial: TypeAlias = dict[tuple, Number]


class Branch(NamedTuple):
    """A polynomial that holds on the cells of the grid where `mask` is true."""

    mask: np.ndarray
    polynomial: Polynomial


_REWRITES: dict[type, Callable[[Any], sympy.Basic]] = {
    sympy.Abs: lambda f: sympy.Piecewise((f.args[0], f.args[0] >= 0), (-f.args[0], True)),
    sympy.Contains: lambda f: f.args[1].as_relational(f.args[0]),
    **dict.fromkeys((sympy.Min, sympy.Max, sympy.Heaviside), lambda f: f.rewrite(sympy.Piecewise)),
    **dict.fromkeys((sympy.sinh, sympy.cosh), lambda f: f.rewrite(sympy.exp)),
}
_UNREAL = sympy.nan, sympy.zoo, sympy.I


def parse(expr: sympy.Expr, variables: Sequence[Variable]) -> Form:
    """The normal form of a sum of products of powers and exponentials on boxes."""
    try:
        return _parse(expr, variables)
    except RecursionError:
        raise TooLargeError("the expression is nested too deeply to be read") from None
    except OverflowError:
        raise TooLargeError("the expression holds a number too large to compute with") from None


def _parse(expr: sympy.Expr, variables: Sequence[Variable]) -> Form:
    kinds = set(map(type, subexpressions(expr)))
    if unreal := [constant for constant in _UNREAL if type(constant) in kinds]:
        raise SymMoTBFError(f"the expression holds {unreal[0]}, which is not a finite real number")
    expr = expr if kinds.isdisjoint(_REWRITES) else _in_plain_terms(expr, variables)
    grid = Grid(expr, variables)
    form = assembled(variables, grid.cuts, _Expansion(grid).pieces(expr))
    has_floats = sympy.Float in kinds and _has_floats(expr)
    if has_floats or grid.has_irrational_cuts or any(v.has_floats for v in variables):
        form = form.beside_floats()
        if not form.exact and not np.isfinite(form.coefficients).all():
            raise SymMoTBFError("the expression takes values too large for a float")
    return form


def _has_floats(expr: sympy.Basic) -> bool:
    """Whether any value is a float; one in a condition may be only a state's label."""
    if isinstance(expr, sympy.Piecewise):
        return any(_has_floats(value) for value, _ in expr.args)
    return bool(expr.is_Float) or any(map(_has_floats, expr.args))


def _in_plain_terms(expr: sympy.Expr, variables: Sequence[Variable]) -> sympy.Expr:
    """Spell out the functions that hide pieces."""
    expr = with_own_symbols(expr, variables)
    symbols = {variable.symbol for variable in variables}
    for part in expr.atoms(sympy.Min, sympy.Max, sympy.Abs):
        if len(part.free_symbols & symbols) > 1:
            raise SlantedCondition(f"{part} compares several variables")
    return expr.replace(
        lambda node: type(node) in _REWRITES and node.has(*symbols),
        lambda node: _REWRITES[type(node)](node),
    )


class _Expansion:
    """Expands an expression into polynomials on masks that partition the grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.everywhere = grid.mask(sympy.true)
        self.unit_key = (0, 0) * len(grid.variables)
        self.known: dict[sympy.Expr, list[Branch]] = {}

    def pieces(self, expr: sympy.Expr) -> list[Branch]:
        if (found := self.known.get(expr)) is None:
            found = self.known[expr] = self._expand(expr)
        return found

    def _expand(self, expr: Any) -> list[Branch]:
        if isinstance(expr, sympy.Piecewise):
            return self._branches(expr)
        if expr.is_Add:
            return self._sum(expr.args)
        if expr.is_Mul:
            return reduce(partial(_crossed, _multiply), map(self.pieces, expr.args))
        if expr.is_Number or (
            expr.free_symbols.isdisjoint(self.grid.axes) and not expr.has(sympy.Piecewise, Label)
        ):
            return [Branch(self.everywhere, _nonzero({self.unit_key: constants.from_sympy(expr)}))]
        if expr.is_Symbol:
            return self._variable(self.grid.axes[expr])
        if type(expr) is sympy.exp:
            return [Branch(mask, self._exp(p, expr)) for mask, p in self.pieces(expr.exp)]
        if expr.is_Pow:
            return _crossed(lambda b, e: self._power(b, e, expr), *map(self.pieces, expr.args))
        return self._function_of_states(expr)

    def _sum(self, terms: Sequence[sympy.Expr]) -> list[Branch]:
        """The terms that hold everywhere are added in one pass."""
        total: Polynomial = defaultdict(int)
        in_pieces = []
        for term in terms:
            coefficient, rest = term.as_coeff_Mul()
            if len(branches := self.pieces(rest)) > 1:
                in_pieces.append(self.pieces(term))
                continue
            factor = constants.from_sympy(coefficient)
            for key, value in branches[0].polynomial.items():
                total[key] += factor * value
        whole = [Branch(self.everywhere, _nonzero(total))]
        return reduce(partial(_crossed, _add), in_pieces, whole)

    def _branches(self, expr: sympy.Piecewise) -> list[Branch]:
        pieces, remaining = [], self.everywhere
        for value, condition in expr.args:
            holds = self.grid.mask(condition)
            mask, remaining = remaining & holds, remaining & ~holds
            if mask.any():
                pieces += _crossed(lambda _, own: own, [Branch(mask, {})], self.pieces(value))
        return [*pieces, Branch(remaining, {})] if remaining.any() else pieces

    def _variable(self, axis: int) -> list[Branch]:
        variable = self.grid.variables[axis]
        if not isinstance(variable, Discrete):
            key = (*self.unit_key[: 2 * axis], 1, *self.unit_key[2 * axis + 1 :])
            return [Branch(self.everywhere, {key: mpq(1)})]
        return [
            Branch(self.grid.mask(variable.equals(state)), _nonzero({self.unit_key: value}))
            for state, value in zip(variable.states, as_numbers(variable), strict=True)
        ]

    def _function_of_states(self, expr: sympy.Expr) -> list[Branch]:
        """Any function of discrete variables, such as a factorial, by listing their states."""
        expr = with_own_symbols(expr, self.grid.variables)
        variables = [v for v in self.grid.variables if v.symbol in expr.free_symbols]
        first = next((v for v in variables if isinstance(v, Discrete) and v.is_numeric), None)
        if first is None:
            raise outside_family(expr)
        cases = zip(first.states, first.values, strict=True)
        branches = ((expr.xreplace({first.symbol: v}), first.equals(s)) for s, v in cases)
        return self._branches(sympy.Piecewise(*branches, evaluate=False))

    def _exp(self, exponent: Polynomial, source: sympy.Expr) -> Polynomial:
        rates = list(self.unit_key)
        for key, rate in exponent.items():
            if sum(key[::2]) > 1 or any(key[1::2]):
                raise outside_family(source)
            if any(key):
                rates[2 * key[::2].index(1) + 1] = rate
        return {tuple(rates): constants.exp(exponent.get(self.unit_key, 0))}

    def _power(self, base: Polynomial, exponent: Polynomial, source: sympy.Expr) -> Polynomial:
        base_value, power = (p.get(self.unit_key, mpq(0)) for p in (base, exponent))
        is_fixed_base, is_fixed_power = (p.keys() <= {self.unit_key} for p in (base, exponent))
        is_whole = is_fixed_power and isinstance(power, mpq) and power.denominator == 1
        if is_fixed_power and isinstance(power, mpq) and abs(power) > MAX_DEGREE:
            raise TooLargeError(f"the power in {source} is above the limit of {MAX_DEGREE}")
        if is_whole and power >= 0:
            return reduce(_multiply, [base] * int(power), {self.unit_key: mpq(1)})
        if is_fixed_base and is_fixed_power:
            value = constants.to_sympy(base_value) ** constants.to_sympy(power)
            return _nonzero({self.unit_key: constants.from_sympy(value)})
        if is_fixed_base and numbers.sign(base_value) == 1:
            rate = constants.from_sympy(sympy.log(constants.to_sympy(base_value)))
            return self._exp(_multiply({self.unit_key: rate}, exponent), source)
        raise outside_family(source)


def outside_family(expr: sympy.Expr) -> SymMoTBFError:
    return SymMoTBFError(
        f"the term {expr} is not a product of whole powers and exponentials of linear forms; "
        "approximate() can translate a density that has such terms"
    )


def _nonzero(polynomial: Polynomial) -> Polynomial:
    return {key: value for key, value in polynomial.items() if value}


def _add(left: Polynomial, right: Polynomial) -> Polynomial:
    return _nonzero(left | {key: left.get(key, 0) + value for key, value in right.items()})


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    _check_pairs(left, right)
    product: Polynomial = defaultdict(int)
    for first, a in left.items():
        for second, b in right.items():
            product[tuple(map(operator.add, first, second))] += a * b
    return _nonzero(product)


def _crossed(combine: Callable, left: list[Branch], right: list[Branch]) -> list[Branch]:
    if len(right) == 1:  # a lone branch holds everywhere
        return [Branch(mask, combine(own, right[0].polynomial)) for mask, own in left]
    _check_pairs(left, right)
    overlaps = ((a.mask & b.mask, a, b) for a in left for b in right)
    return [Branch(m, combine(a.polynomial, b.polynomial)) for m, a, b in overlaps if m.any()]


def _check_pairs(left: Sized, right: Sized) -> None:
    if len(left) * len(right) > MAX_TERM_PAIRS:
        raise TooLargeError(
            f"expanding the expression would multiply more than {MAX_TERM_PAIRS:,} pairs of terms"
        )


def assembled(variables: Sequence[Variable], grid: dict[int, list], pieces: list[Branch]) -> Form:
    """Lay out the polynomials' terms region by region, then take each axis to its basis.

    `grid` holds the cuts along each continuous axis.
    """
    nowhere = Branch(np.zeros((1,) * len(variables), bool), {})
    pieces = [nowhere, *(piece for piece in pieces if piece.polynomial)]
    masks, points = np.array(np.broadcast_arrays(*(piece.mask for piece in pieces))), {}
    for axis, cuts in grid.items():
        points[axis] = _points(masks, axis + 1, cuts)
    for axis, cuts in grid.items():
        regions = [*range(1, 2 * len(cuts) - 1, 2), *points[axis]]
        # A mask has length one along an axis that it does not cut, which "clip" allows for.
        masks = masks.take(regions, axis + 1, mode="clip")

    # An entry is one term of one piece in one box.
    owners, *boxes = masks.nonzero()
    lengths = np.array([len(piece.polynomial) for piece in pieces])
    counts = lengths[owners]
    check_size(variables, [int(counts.sum())], exact=True)
    term = np.arange(counts.sum()) + (lengths.cumsum()[owners] - counts.cumsum()).repeat(counts)
    places, shape = [regions.repeat(counts) for regions in boxes], list(masks.shape[1:])
    keys, bases, changes = [key for piece in pieces for key in piece.polynomial], {}, {}
    for axis, cuts in grid.items():
        factors = [key[2 * axis : 2 * axis + 2] for key in keys]
        monomials, places[axis] = _monomials(factors, term, places[axis], shape[axis])
        shape[axis], name = sum(map(len, monomials)), variables[axis].name
        bases[name] = _basis(name, cuts, [cuts[mark // 2] for mark in points[axis]], monomials)
        changes[axis] = _from_monomials(bases[name], monomials)

    final = shape_of(variables, bases)
    check_size(variables, map(max, shape, final), exact=True)
    values = numbers.array([c for piece in pieces for c in piece.polynomial.values()], True)
    coefficients = numbers.zeros((1, *shape), exact=True)
    np.add.at(coefficients, (0 * term, *places), values[term])
    for axis, change in changes.items():
        coefficients = change(coefficients, axis + 1)
    form = Form(variables, bases, np.broadcast_to(coefficients[0], final), Arithmetic.EXACT)
    return reduce(_without_needless_points, bases, form)


def _points(masks: np.ndarray, axis: int, cuts: list[Number]) -> list[int]:
    """The places on the grid of the cuts that belong to other pieces than their cells do."""
    if masks.shape[axis] == 1:
        return []
    marks = np.array([2 * i for i, cut in enumerate(cuts) if abs(cut) != math.inf], dtype=int)
    usual_cells = np.minimum(marks + 1, masks.shape[axis] - 2)
    differs = masks.take(marks, axis) != masks.take(usual_cells, axis)
    return marks[differs.any(axis=(*range(axis), *range(axis + 1, masks.ndim)))].tolist()


def _monomials(
    factors: list[tuple], term: np.ndarray, region: np.ndarray, n_regions: int
) -> tuple[list[list[tuple]], np.ndarray]:
    """Along one axis: each region's (power, rate) pairs, and each entry's place among them all."""
    numbered: dict[tuple, int] = {}
    kinds = np.array([numbered.setdefault(factor, len(numbered)) for factor in factors], int)
    distinct, pairs = list(numbered), region * len(numbered) + kinds[term]
    used = sorted(set(pairs.tolist()))
    monomials: list[list[tuple]] = [[] for _ in range(n_regions)]
    for pair in used:
        monomials[pair // len(distinct)].append(distinct[pair % len(distinct)])
    return monomials, np.searchsorted(used, pairs)


def _basis(name: Name, cuts: list[Number], points: list[Number], monomials: list[list]) -> Basis:
    cells = monomials[: len(cuts) - 1]
    terms = (maps.merged_terms((rate or mpq(0), power) for power, rate in own) for own in cells)
    basis = Basis(tuple(cuts), tuple(terms), tuple(points), exact=True)
    for _, block in basis.cells[0] + basis.cells[-1]:
        if not block.bounded and numbers.sign(block.rate) is None:
            raise SymMoTBFError(
                f"the rate {block.rate} of {name!r} has no known sign on an unbounded piece; "
                "declare its parameters with an assumption such as positive=True"
            )
    return basis


def _from_monomials(basis: Basis, monomials: list[list[tuple]]) -> maps.LinearMap:
    """The map from each region's coefficients of x**power * exp(rate * x) to the basis."""
    patches, columns = [], list(accumulate(map(len, monomials), initial=0))
    for cell, own, column in zip(basis.cells, monomials, columns, strict=False):
        for row, block in cell:
            places = [i for i, (_, rate) in enumerate(own) if rate == block.rate]
            powers = block.expand([[((0, 1, 0), own[i][0])] for i in places])
            if block.rate:
                powers = powers * constants.exp(block.rate * block.anchor)
            patches += [(row, column + i, powers[:, k, None]) for k, i in enumerate(places)]
    for region, x in enumerate(basis.points, len(basis.terms)):
        values = [x**power * constants.exp(rate * x) for power, rate in monomials[region]]
        patches.append((basis.starts[region], columns[region], numbers.array([values], True)))
    return maps.LinearMap.of(basis.size, patches)


def _without_needless_points(form: Form, name: Name) -> Form:
    """Drop the points at which the function has the value that its cell gives anyway."""
    if not (basis := form.bases[name]).points:
        return form
    plain = replace(basis, points=())
    rows = np.moveaxis(form.coefficients, form.axis(name), -1)
    needed = {}
    for row, point in enumerate(basis.points, plain.size):
        span, values = plain.values_at(point)
        if np.any(rows[..., row] != (rows[..., span] * values).sum(axis=-1)):
            needed[point] = row
    coefficients = form.coefficients.take([*range(plain.size), *needed.values()], form.axis(name))
    bases = {**form.bases, name: replace(basis, points=tuple(needed))}
    return Form(form.variables, bases, coefficients, form.arithmetic)
