"""A SymPy expression as cases: in each state, and on each polyhedron, one plain formula.

`Piecewise`, `Min`, `Max`, `Abs` and comparisons split the polyhedron that they are read on, so a
combination of branches that cannot occur is dropped as soon as it is met.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
from sympy.core.relational import Relational

from symmotbf.algebra import constants
from symmotbf.algebra.regions.linear import linear_of
from symmotbf.algebra.regions.polyhedra import SENSES, Polyhedron
from symmotbf.algebra.variables import Discrete, Label, Variable, as_numbers
from symmotbf.errors import SymMoTBFError, TooLargeError

MAX_CASES = 20_000
SPLITTING = sympy.Piecewise, sympy.Min, sympy.Max, sympy.Abs, sympy.Heaviside, sympy.sign
# For each comparison, the parts of the line that it makes, and its truth on them.
_PARTS = {
    "<": (("<", True), (">=", False)),
    "<=": (("<=", True), (">", False)),
    ">": ((">", True), ("<=", False)),
    ">=": ((">=", True), ("<", False)),
    "==": (("==", True), ("<", False), (">", False)),
    "!=": (("==", False), ("<", True), (">", True)),
}


class NonlinearBoundary(SymMoTBFError):
    """A condition that no polyhedra describe."""


class Case(NamedTuple):
    states: tuple[int, ...]
    cell: Polyhedron
    formula: Any  # an expression with rationals for its floats and states; a bool, for a condition


class Cases(NamedTuple):
    """Disjoint. They leave out where a `Piecewise` has no branch, unless given a default."""

    discrete: tuple[str, ...]
    cases: list[Case]
    is_rounded: bool  # whether a float, or an irrational boundary, went into them


def is_condition(expr: sympy.Basic) -> bool:
    return isinstance(expr, sympy.logic.boolalg.Boolean) and not expr.is_Symbol


def cases_of(
    expr: sympy.Basic,
    variables: Sequence[Variable],
    domain: Polyhedron,
    default: sympy.Expr | None = None,
) -> Cases:
    discrete = [v for v in variables if isinstance(v, Discrete)]
    if math.prod(len(variable.states) for variable in discrete) > MAX_CASES:
        raise _too_many()
    cases: list[Case] = []
    reader = _Reader({v.symbol for v in variables}, expr.atoms(sympy.Float), default)
    for states in itertools.product(*(range(len(variable.states)) for variable in discrete)):
        reader.enter(dict(zip(discrete, states, strict=True)))
        for cell, formula in (reader.truths if is_condition(expr) else reader.values)(expr, domain):
            cases.append(Case(states, cell, formula))
            if len(cases) > MAX_CASES:
                raise _too_many()
    return Cases(tuple(variable.symbol.name for variable in discrete), cases, reader.is_rounded)


def _too_many() -> TooLargeError:
    return TooLargeError(f"the expression has more than {MAX_CASES:,} cases")


def state_truth(condition: sympy.Basic, variable: Discrete) -> tuple[int, bool] | None:
    """If a condition names one state: its code, and whether it holds there or everywhere else."""
    if condition.is_Symbol:
        if len(variable.states) != 2:
            raise SymMoTBFError(f"{variable.name!r} is used as a condition, but has not two states")
        return 1, True
    if isinstance(condition, sympy.Eq | sympy.Ne) and variable.symbol in condition.args:
        state = condition.args[condition.lhs == variable.symbol]
        if isinstance(state, Label) or (state.is_Number and not variable.is_numeric):
            return variable.code(state), isinstance(condition, sympy.Eq)
    return None


class _Reader:
    """Reads expressions in one state of the discrete variables."""

    def __init__(self, symbols: set, floats: set, default: sympy.Expr | None) -> None:
        self.symbols, self.default, self.is_rounded = symbols, default, False
        self.decimals = {f: constants.to_sympy(constants.from_sympy(f)) for f in floats}

    def enter(self, states: Mapping[Discrete, int]) -> None:
        self.states = {variable.symbol: (variable, code) for variable, code in states.items()}

    def _plain(self, expr: sympy.Expr) -> sympy.Expr:
        used = (self.states[symbol] for symbol in expr.free_symbols if symbol in self.states)
        values = {v.symbol: constants.to_sympy(as_numbers(v)[code]) for v, code in used}
        return expr.xreplace(values | self.decimals)

    def values(self, expr: Any, cell: Polyhedron) -> Iterator[tuple[Polyhedron, sympy.Expr]]:
        if not expr.has(*SPLITTING) or expr.free_symbols.isdisjoint(self.symbols):
            self.is_rounded |= bool(self.decimals) and expr.has(sympy.Float)
            yield cell, self._plain(expr)
        elif isinstance(expr, sympy.Piecewise):
            yield from self._branches(expr.args, cell)
        else:
            for part, args in self._together(self.values, expr.args, cell):
                yield from self._applied(expr.func, args, part)

    def _together(self, read: Any, args: Sequence, cell: Polyhedron) -> list[tuple[Any, tuple]]:
        found: list[tuple[Polyhedron, tuple]] = [(cell, ())]
        for arg in args:
            found = [(part, (*done, x)) for whole, done in found for part, x in read(arg, whole)]
            if len(found) > MAX_CASES:
                raise _too_many()
        return found

    def _branches(self, pairs: Sequence, cell: Polyhedron) -> Iterator[tuple[Polyhedron, Any]]:
        remaining = [cell]
        for value, condition in pairs:
            parts = [part for whole in remaining for part in self.truths(condition, whole)]
            remaining = [part for part, holds in parts if not holds]
            for part in (part for part, holds in parts if holds):
                yield from self.values(value, part)
        if self.default is not None:
            yield from ((part, self.default) for part in remaining)

    def _applied(self, function: Any, args: tuple, cell: Polyhedron) -> Iterator[tuple[Any, Any]]:
        """A function of plain formulas."""
        first, zero = args[0], sympy.S.Zero
        if function in (sympy.Min, sympy.Max) and len(args) > 1:
            sense = ">=" if function is sympy.Max else "<="
            for part, wins in self._compared(first, args[1], sense, cell):
                yield from self._applied(function, (args[not wins], *args[2:]), part)
        elif function in (sympy.Min, sympy.Max):
            yield cell, first
        elif function is sympy.Abs:
            for part, is_kept in self._compared(first, zero, ">=", cell):
                yield part, first if is_kept else -first
        elif function in (sympy.Heaviside, sympy.sign):
            for whole, is_above in self._compared(first, zero, ">", cell):
                for part, is_below in self._compared(first, zero, "<", whole):
                    yield part, function(sympy.Integer(is_above - is_below), *args[1:])
        else:
            yield cell, function(*args)

    def _compared(self, left: Any, right: Any, sense: str, cell: Polyhedron) -> Iterator[Any]:
        first, second = linear_of(left), linear_of(right)
        if first is None or second is None or not (left - right).free_symbols <= self.symbols:
            raise NonlinearBoundary(
                f"the condition {left} {sense} {right} is not a linear inequality in the "
                "variables, with numbers for its coefficients"
            )
        self.is_rounded |= has_irrationals(left) or has_irrationals(right)
        for side, holds in _PARTS[sense]:
            if part := cell.cut([(first.plus(second, -1), SENSES[side])]):
                yield part, holds

    def truths(self, condition: Any, cell: Polyhedron) -> Iterator[tuple[Polyhedron, bool]]:
        symbols = condition.free_symbols
        if condition in (sympy.true, sympy.false):
            yield cell, bool(condition)
        elif len(symbols) == 1 and (named := self._named_state(condition, *symbols)) is not None:
            yield cell, named
        elif isinstance(condition, Relational):
            was_rounded = self.is_rounded
            sides = self._together(self.values, condition.args, cell)
            self.is_rounded = was_rounded if symbols <= self.states.keys() else self.is_rounded
            for part, (left, right) in sides:
                yield from self._compared(left, right, condition.rel_op, part)
        elif isinstance(condition, sympy.And | sympy.Or):
            settling, open_parts = isinstance(condition, sympy.Or), [cell]
            for arg in condition.args:
                parts = [part for whole in open_parts for part in self.truths(arg, whole)]
                open_parts = [part for part, holds in parts if holds != settling]
                yield from (part for part in parts if part[1] == settling)
            yield from ((part, not settling) for part in open_parts)
        elif isinstance(condition, sympy.Contains):
            yield from self.truths(condition.args[1].as_relational(condition.args[0]), cell)
        elif isinstance(condition, sympy.logic.boolalg.BooleanFunction):
            for part, args in self._together(self.truths, condition.args, cell):
                yield part, bool(condition.func(*args))
        else:
            raise SymMoTBFError(f"{condition} is not a condition on the variables")

    def _named_state(self, condition: sympy.Basic, symbol: sympy.Symbol) -> bool | None:
        if symbol not in self.states:
            return None
        variable, code = self.states[symbol]
        named = state_truth(condition, variable)
        return None if named is None else (code == named[0]) == named[1]


def has_irrationals(expr: sympy.Expr) -> bool:
    if expr.is_number:
        return not expr.is_Rational
    return any(map(has_irrationals, expr.args))
