"""SymPy conditions as masks over a grid of regions.

A discrete axis of the grid runs over states. A continuous one alternates between a cut and the
open interval after it, so that `<` and `<=` are told apart.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, cast

import numpy as np
import sympy
from sympy.core.relational import Relational

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.form import check_size
from symmotbf.algebra.numbers import Number
from symmotbf.algebra.variables import Continuous, Label, Variable
from symmotbf.errors import SymMoTBFError

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_MIRROR = str.maketrans("<>", "><")
CONNECTIVES: dict[type, Any] = {
    sympy.And: lambda *masks: reduce(operator.and_, masks),
    sympy.Or: lambda *masks: reduce(operator.or_, masks),
    sympy.Xor: lambda *masks: reduce(operator.xor, masks),
    sympy.Not: np.logical_not,
    sympy.Implies: lambda premise, conclusion: np.logical_not(premise) | conclusion,
    sympy.ITE: np.where,
}
# A power of (x - a) with `a` this far into an unbounded piece would lose its digits as floats.
_FAR_ORIGIN = 1000


class SlantedCondition(SymMoTBFError):
    """A condition that does not cut one variable at a number, and so needs `regions`."""


def with_own_symbols(expr: sympy.Basic, variables: Sequence[Variable]) -> Any:
    """Match symbols to variables by name."""
    own = {str(variable.name): variable.symbol for variable in variables}
    strangers = {s: own[s.name] for s in expr.atoms(sympy.Symbol) if own.get(s.name, s) != s}
    return expr.xreplace(strangers) if strangers else expr


@lru_cache(maxsize=1)  # several checks look at the expression that is being read
def subexpressions(expr: sympy.Basic) -> frozenset[Any]:
    """The distinct parts of an expression, but for rationals. One walk saves many of SymPy's."""
    found, level = {expr}, {expr}
    while level := {arg for part in level for arg in part.args if not arg.is_Rational} - found:
        found |= level
    return frozenset(found)


def grid_shape(variables: Sequence[Any], cuts: Mapping[int, list[Number]]) -> tuple[int, ...]:
    return tuple(
        2 * len(cuts[a]) - 1 if a in cuts else len(v.states) for a, v in enumerate(variables)
    )


class Grid:
    """The regions into which an expression's conditions cut its variables, matched by name."""

    def __init__(self, expr: sympy.Expr, variables: Sequence[Variable]) -> None:
        self.variables, self.parts = variables, subexpressions(expr)
        by_name = {str(variable.name): axis for axis, variable in enumerate(variables)}
        symbols = [part for part in self.parts if part.is_Symbol] + [v.symbol for v in variables]
        self.axes = {symbol: by_name[symbol.name] for symbol in symbols if symbol.name in by_name}
        self.has_irrational_cuts = False
        self._bounds: dict[Relational, tuple[int, Number, str]] = {}
        self._masks: dict[sympy.Basic, np.ndarray] = {}
        cuts = {a: {*v.ends(True)} for a, v in enumerate(variables) if isinstance(v, Continuous)}
        for relation in (part for part in self.parts if part.is_Relational):
            if any(self.axes.get(symbol) in cuts for symbol in relation.free_symbols):
                axis, cut, _ = self._bounds[relation] = self._bound(relation)
                cuts[axis].add(cut)
        self.cuts: dict[int, list[Number]] = {}
        for axis, found in cuts.items():
            low, high = variables[axis].ends(True)  # type: ignore[union-attr]
            self.cuts[axis] = sorted(cut for cut in found if low <= cut <= high)
            if math.inf in (-low, high) and any(part.is_Float for part in self.parts):
                self._cut_at_far_origins(axis)
        self.shape = grid_shape(variables, self.cuts)
        check_size(variables, self.shape, exact=False)

    def _root(self, linear: sympy.Expr, symbol: sympy.Symbol) -> tuple[sympy.Expr, bool] | None:
        """Where a linear function of one symbol is zero, and whether it rises."""
        linear = with_own_symbols(linear, self.variables)
        slope = linear.diff(symbol) if linear.free_symbols == {symbol} else sympy.S.Zero
        if not slope.is_number or not slope.is_nonzero:
            return None
        return -linear.xreplace({symbol: sympy.S.Zero}) / slope, bool(slope > 0)

    def _bound(self, relation: Relational) -> tuple[int, Number, str]:
        """A comparison of a continuous variable with a number: its axis, cut and operator."""
        if relation.lhs in self.axes and relation.rhs.is_number:
            symbol, found = relation.lhs, (relation.rhs, True)
        elif relation.rhs in self.axes and relation.lhs.is_number:
            symbol, found = relation.rhs, (relation.lhs, False)
        else:
            axes = (self.axes[s] for s in relation.free_symbols if s in self.axes)
            axis = min(axis for axis in axes if isinstance(self.variables[axis], Continuous))
            symbol = self.variables[axis].symbol
            found = self._root(relation.lhs - relation.rhs, symbol)  # type: ignore[assignment]
        if found is None:
            raise SlantedCondition(
                f"the condition {relation} does not compare one variable with a number"
            )
        cut = numbers.real(found[0], f"a cut of {symbol.name!r}")
        self.has_irrational_cuts |= numbers.is_float(cut)
        sense = relation.rel_op if found[1] else relation.rel_op.translate(_MIRROR)
        return self.axes[symbol], numbers.convert(cut, True), sense

    def _cut_at_far_origins(self, axis: int) -> None:
        symbol, cuts = self.variables[axis].symbol, self.cuts[axis]
        bases = {part.base for part in self.parts if part.is_Pow and part.base.is_Add}
        roots = (self._root(base, symbol) for base in bases)
        for origin in sorted(constants.decimal(float(root[0])) for root in roots if root):
            cell = bisect_left(cuts, origin)
            ends = [cut for cut in cuts[max(cell - 1, 0) : cell + 1] if abs(cut) != math.inf]
            is_far = len(ends) < 2 and abs(origin - sum(ends)) > _FAR_ORIGIN
            if cuts[0] < origin < cuts[-1] and is_far:
                cuts.insert(cell, origin)

    def _along(self, axis: int, values: Any) -> np.ndarray:
        return np.reshape(values, [-1 if a == axis else 1 for a in range(len(self.shape))])

    def mask(self, condition: sympy.Basic) -> np.ndarray:
        """Where a condition holds, as an array that broadcasts over the grid."""
        if condition not in self._masks:
            self._masks[condition] = np.asarray(self._evaluate(condition))
        return self._masks[condition]

    def _evaluate(self, condition: sympy.Basic) -> np.ndarray:
        if condition in (sympy.true, sympy.false):
            return np.full((1,) * len(self.shape), bool(condition))
        if type(condition) in CONNECTIVES:
            return CONNECTIVES[type(condition)](*map(self.mask, condition.args))
        if condition in self._bounds:
            axis, cut, sense = self._bounds[condition]
            cuts = self.cuts[axis]
            after = bisect_left(cuts, cut)
            position = 2 * after - (cuts[after : after + 1] != [cut])
            return self._along(axis, COMPARISONS[sense](np.arange(self.shape[axis]), position))
        if isinstance(condition, Relational) and condition.free_symbols <= self.axes.keys():
            return self._on_states(condition)
        raise SlantedCondition(
            f"the condition {condition} is not a comparison of the potential's variables"
        )

    def _on_states(self, relation: Relational) -> np.ndarray:
        symbols, variables = relation.free_symbols, cast(Any, self.variables)
        axes = sorted({self.axes[symbol] for symbol in symbols})
        symbol, state = relation.args if relation.lhs in self.axes else relation.args[::-1]
        is_state = isinstance(state, Label) or state.is_Number
        if relation.rel_op in ("==", "!=") and symbol in self.axes and is_state:
            chosen = np.arange(self.shape[axes[0]]) == variables[axes[0]].code(state)
            return self._along(axes[0], chosen ^ (relation.rel_op == "!="))
        mask = np.zeros([self.shape[a] if a in axes else 1 for a in range(len(self.shape))], bool)
        for index in np.ndindex(mask.shape):
            values = {s: variables[self.axes[s]].values[index[self.axes[s]]] for s in symbols}
            try:
                mask[index] = bool(relation.xreplace(values))
            except TypeError:
                raise SymMoTBFError(
                    f"the condition {relation} orders states that are not numbers"
                ) from None
        return mask
