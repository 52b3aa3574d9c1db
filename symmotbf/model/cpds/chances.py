"""A CPD's single probabilities, which may be exact or symbolic."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Discrete
from symmotbf.errors import SymMoTBFError


def read_chances(values: Sequence[object], what: str) -> Form:
    """Users' probabilities along one axis, so that `exact` and `subs` are those of a form."""
    array, arithmetic = numbers.read_array(values, what)
    if array.ndim != 1:
        raise SymMoTBFError(f"{what} must be single numbers, not {values!r}")
    for value in array:
        if -1 in (numbers.sign(value), numbers.sign(1 - value)):
            raise SymMoTBFError(f"{what} must lie between 0 and 1, not {arithmetic.shown(value)}")
    return Form([Discrete("position", tuple(range(len(array))))], {}, array, arithmetic)


def shown_chances(form: Form) -> list[float | sympy.Expr]:
    return [form.arithmetic.shown(value) for value in form.coefficients]


def brief(value: float | sympy.Expr) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
