"""Slanted regions as pieces that people can read, and grids of points that fill them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import zip_longest
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.factoring import factored, sum_of
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Floats, short_decimal
from symmotbf.algebra.pieces import Piece, Slant, Span, closed_form, written_number
from symmotbf.algebra.regions.linear import Linear, Slopes
from symmotbf.algebra.regions.polyhedra import ALL, HIGHEST, LOWEST, Interval, Polyhedron
from symmotbf.algebra.regions.slanted import SlantedForm
from symmotbf.algebra.regions.sums import Term
from symmotbf.checks import check_count

_TAIL = 60  # A tail ends, for draws and probes, after so many of its lengths of decay.
_FEW_PROBES = 64


def pieces_of(
    form: Form | SlantedForm, digits: int | None, peak: float | None = None
) -> list[Piece]:
    """As `closed_form`. A slanted piece's box is followed by its `Slant`s."""
    if isinstance(form, Form):
        return closed_form(form, digits, peak)
    check_count("digits", digits, least=1, optional=True)
    is_float = form.arithmetic is not Arithmetic.EXACT

    pieces = []
    for term in form.regions.terms:
        slanted = [_slant(form, d, b, is_float) for d, b in term.cell.bounds.items() if len(d) > 1]
        codes, number = (
            dict(zip(form.regions.discrete, term.states, strict=True)),
            float if is_float else None,
        )
        box, slants = list[Any](), list[Slant]()
        for variable, name in zip(form.variables, map(str, form.names), strict=True):
            interval = term.cell.bounds.get(((name, 1),), ALL)
            if spans := [span for own, span in slanted if own is variable]:
                spans.append(_span(_needed(term.cell, name), number))
                slants += [Slant(variable, span) for span in _paired(spans)]  # type: ignore[arg-type]
            box.append(
                (codes[name],) if name in codes else _span(ALL if spans else interval, number)
            )
        pieces.append((box, Piece((*box, *slants), _formula(term, form.arithmetic, digits))))
    return [piece for _, piece in sorted(pieces, key=lambda pair: (pair[0], str(pair[1].box)))]


def _paired(spans: list[Span]) -> list[Span]:
    """The same bounds, each lower one with an upper one as far as they go."""
    lows = [(span.low, span.has_low) for span in spans if span.low != -math.inf]
    highs = [(span.high, span.has_high) for span in spans if span.high != math.inf]
    pairs = (
        (low or (-math.inf, False), high or (math.inf, False))
        for low, high in zip_longest(lows, highs)
    )
    return [Span(low, high, has_low, has_high) for (low, has_low), (high, has_high) in pairs]


def _span(interval: Interval, written: Callable[[Any], Any] | None) -> Span:
    (low, above), (high, below) = interval
    low, high = (x if written is None or type(x) is float else written(x) for x in (low, high))
    return Span(low, high, not above, not below)


def _needed(cell: Polyhedron, name: str) -> Interval:
    """A variable's own bounds, but for any that the slanted ones imply."""
    axis = ((name, 1),)
    low, high = cell.bounds.get(axis, ALL)
    others = Polyhedron({d: interval for d, interval in cell.bounds.items() if d != axis})
    is_low, is_high = (
        next(others - Polyhedron({axis: side}), None) for side in ((low, HIGHEST), (LOWEST, high))
    )
    return low if is_low else LOWEST, high if is_high else HIGHEST


def _slant(form: SlantedForm, direction: Slopes, interval: Interval, is_float: bool) -> Slant:
    """The bounds, solved for the last of their variables."""
    variable: Any = next(
        v for v in reversed(form.variables) if Linear(direction).slope(str(v.name))
    )
    name = str(variable.name)

    def written(end: Any) -> sympy.Expr:
        slopes, offset = Linear(direction, -end).solved(name)
        terms = [(a, sympy.Symbol(n)) for n, a in slopes] + [(offset, sympy.S.One)]
        return sympy.Add(*(written_number(float(a) if is_float else mpq(a)) * x for a, x in terms))

    low, high, has_low, has_high = span = _span(interval, written)
    if Linear(direction).slope(name) < 0:
        low, high = (-end if type(end) is float else end for end in (high, low))
        span = Span(low, high, has_high, has_low)
    return Slant(variable, span)


def _formula(term: Term, arithmetic: Arithmetic, digits: int | None) -> sympy.Expr:
    """Floats are written about a point of the region if that is far from zero, and unevaluated."""
    function, is_exact = term.function, arithmetic.held_exactly
    symbols = list(map(sympy.Symbol, function.names))
    origin = [0.0] * len(symbols)
    if not is_exact:
        points = probes(term, _FEW_PROBES)
        columns = [points[name] for name in function.names]
        origin = [
            short_decimal(x.min() - np.ptp(x), x.max() + np.ptp(x))
            if x.min() * x.max() > np.ptp(x) ** 2
            else 0.0
            for x in columns
        ]
    offsets = [
        sympy.Add(x, -written_number(a), evaluate=False) if a else x
        for x, a in zip(symbols, origin, strict=True)
    ]
    monomials = function.about(list(map(constants.decimal, origin))).monomials()
    if digits and not is_exact:  # and as many more as the terms cancel
        reach = [abs(x - a).max() for x, a in zip(columns, origin, strict=True)]
        sizes = sum(
            abs(float(c)) * math.prod(map(pow, reach, k))
            for (k, rates), c in monomials.items()
            if not any(rates)
        )
        digits += 1 + math.ceil(math.log10(1 + sizes / (np.abs(function.at(points)).max() or 1)))
    terms = []
    for (powers, rates), value in sorted(monomials.items(), key=lambda item: item[0][0][::-1]):
        factors = [
            x if k == 1 else sympy.Pow(x, k, evaluate=is_exact)
            for x, k in zip(offsets, powers, strict=True)
            if k
        ]
        exponents = [
            sympy.Mul(constants.to_sympy(r + mpq(0)), x, evaluate=is_exact)
            for x, r in zip(offsets, rates, strict=True)
            if r
        ]
        factors += [sympy.exp(sympy.Add(*exponents, evaluate=is_exact), evaluate=is_exact)] * bool(
            exponents
        )
        shown = (
            arithmetic.shown(value)
            if is_exact
            else numbers.to_sympy(float(f"{float(value):.{min(digits or 17, 17)}g}"))
        )
        terms.append((shown, factors))
    formula = sum_of(terms, is_exact)
    if arithmetic is not Arithmetic.EXACT or formula.free_symbols - set(symbols):
        return formula
    inside = {sympy.Symbol(name): sympy.Rational(x.mean()) for name, x in probes(term, 1).items()}
    return factored(formula, inside)


def span_of(term: Term, cell: Polyhedron, name: str, given: Mapping[str, Any]) -> tuple[Any, Any]:
    """Where a variable lies in a cell, given others, as far as a term's tail is worth following."""
    rates = (abs(float(rate)) for rates, _ in term.function.terms for rate in rates if rate)
    tail = _TAIL / min(rates, default=1.0)
    low, high = cell.ends(name, given)
    low = np.where(low > -np.inf, low, np.where(high < np.inf, high, 0) - tail)
    return low, np.where(high < np.inf, high, low + 2 * tail)


def probes(term: Term, size: int) -> dict[str, Floats]:
    """About so many points that fill a term's region, and crowd toward its faces."""
    names = sorted({*term.cell.names, *term.function.names})
    count = max(2, int(size ** (1 / max(len(names), 1))))
    shares, points = np.sin(np.linspace(0, np.pi / 2, count)) ** 2, dict[str, Floats]()
    for position, name in enumerate(names):
        shadow: Any = reduce(Polyhedron.projected, names[position + 1 :], term.cell)  # type: ignore[arg-type]
        low, high = (
            np.broadcast_to(x, count**position) for x in span_of(term, shadow, name, points)
        )
        points = {other: column.repeat(count) for other, column in points.items()}
        points[name] = np.ravel(low[:, None] + (high - low)[:, None] * shares)
    return points
