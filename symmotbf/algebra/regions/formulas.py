"""Any SymPy formula or condition at rows of floats, with no code generated from it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy
from sympy.core.relational import Relational

from symmotbf.algebra.conditions import COMPARISONS, CONNECTIVES
from symmotbf.algebra.regions.cases import state_truth
from symmotbf.algebra.regions.polyhedra import TIE
from symmotbf.algebra.variables import Discrete, as_numbers
from symmotbf.errors import SymMoTBFError

_SHORT = 8  # digits
_FOLDS: dict[type, Callable] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Pow: np.power,
    sympy.UnevaluatedExpr: operator.pos,
    sympy.Min: np.minimum,
    sympy.Max: np.maximum,
}


@np.errstate(all="ignore")
def formula_at(
    expr: Any, columns: Mapping[str, Any], discrete: Mapping[str, Discrete] | None = None
) -> Any:
    """NaN where it is not real. The columns of the `discrete` variables hold codes of states."""
    discrete = discrete or {}

    def value(part: Any) -> Any:
        if part.is_Symbol:
            column, variable = columns[part.name], discrete.get(part.name)
            return column if variable is None else np.array(as_numbers(variable), float)[column]
        if part.is_number:
            return np.float64(part if (part := part.doit()).is_extended_real else np.nan)
        if isinstance(part, sympy.Piecewise):
            values, conditions = zip(*part.args, strict=True)
            return np.select(list(map(truth, conditions)), list(map(value, values)), np.nan)
        if type(part) in _FOLDS:
            return reduce(_FOLDS[type(part)], map(value, part.args))
        return _vectorized(part.func, len(part.args))(*map(value, part.args))

    def truth(part: Any) -> Any:
        names = [symbol.name for symbol in part.free_symbols]
        if not names:
            return np.bool_(bool(part))
        if names[0] in discrete and (named := state_truth(part, discrete[names[0]])):
            return (columns[names[0]] == named[0]) == named[1]
        if isinstance(part, Relational):
            left, right = map(value, part.args)
            is_tie = np.isclose(left, right, rtol=TIE, atol=0)
            return COMPARISONS[part.rel_op](np.where(is_tie, 0, left - right), 0)
        if isinstance(part, sympy.Contains):
            return truth(part.args[1].as_relational(part.args[0]))
        if type(part) in CONNECTIVES:
            return CONNECTIVES[type(part)](*map(truth, part.args))
        raise SymMoTBFError(f"{part} is not a condition on the variables")

    return value(expr) if isinstance(expr, sympy.Expr) else truth(expr)


@np.errstate(all="ignore")
def snapped(values: Any, sizes: Any) -> Any:
    """A value that rounding has moved off a short decimal is put back: (2 + x) − x is 2.

    `sizes` are those of the numbers that it was computed from.
    """
    sizes = sizes + abs(values)
    scale = 10.0 ** np.clip(_SHORT - np.floor(np.log10(sizes)), 0, 22)
    short = np.rint(values * scale) / scale + 0.0
    return np.where(abs(short - values) <= 4 * np.spacing(sizes), short, values)


@cache
def _vectorized(function: Any, arity: int) -> Callable:
    """One of SymPy's own functions as NumPy's or SciPy's."""
    if not str(function.__module__).startswith("sympy."):
        raise SymMoTBFError(f"the function {function} cannot be evaluated")
    arguments = [sympy.Dummy(real=True) for _ in range(arity)]
    return sympy.lambdify(arguments, function(*arguments), ["scipy", "numpy"])
