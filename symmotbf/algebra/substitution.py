"""Values put in for parameters, by the limit where a formula is singular."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import sympy

from symmotbf.algebra import constants, numbers, printing
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.regions.slanted import parse_any
from symmotbf.algebra.regions.writing import pieces_of
from symmotbf.algebra.variables import name_of, unknown_name
from symmotbf.errors import SymMoTBFError


def parameter_values(
    values: Mapping[Any, Any], parameters: Iterable[sympy.Symbol]
) -> dict[sympy.Symbol, sympy.Expr]:
    """Users' values for parameters, matched by name."""
    parameters = list(parameters)
    matched: dict[sympy.Symbol, sympy.Expr] = {}
    for key, value in values.items():
        name = str(name_of(key))
        if not (symbols := [symbol for symbol in parameters if symbol.name == name]):
            raise unknown_name(name, map(str, parameters), "parameter")
        number = numbers.expression(value, f"the value of {name!r}")
        # Zero is let through, as the limit.
        if any(
            (s.is_nonnegative and number.is_negative) or (s.is_nonpositive and number.is_positive)
            for s in symbols
        ):
            raise SymMoTBFError(
                f"{name} = {value} goes against the sign that {name} is declared to have"
            )
        matched |= dict.fromkeys(symbols, number)
    return matched


def with_parameters(form: Form, values: Mapping[sympy.Symbol, sympy.Expr]) -> Form:
    """A form with those of `values` that it uses filled in."""
    values = {symbol: value for symbol, value in values.items() if symbol in form.parameters}
    if not values:
        return form
    has_floats = form.arithmetic is not Arithmetic.EXACT or sympy.Tuple(*values.values()).has(
        sympy.Float
    )
    rationals = {s: constants.to_sympy(constants.from_sympy(v)) for s, v in values.items()}
    filled = None
    if isinstance(form, Form):
        with suppress(ZeroDivisionError):
            filled = form.substituted(rationals)
    filled = filled or _limit(form.held_as(Arithmetic.EXACT), rationals)
    return filled.beside_floats() if has_floats else filled


def _limit(form: Form, values: Mapping[sympy.Symbol, sympy.Expr]) -> Form:
    """The limit of each piece, which may be slanted, or have a denominator that vanishes."""
    pieces = []
    for piece in pieces_of(form, None):
        formula = piece.formula
        for symbol, value in values.items():
            formula = sympy.limit(formula, symbol, value)
        if formula.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan, sympy.Limit):
            raise SymMoTBFError(f"there is no finite value, nor limit, at {dict(values)}")
        pieces.append(piece._replace(formula=formula))
    return parse_any(printing.to_piecewise(pieces, form.variables), form.variables)
