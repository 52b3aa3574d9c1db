"""An equation of many parents as a chain of steps, each in about two variables.

Regions multiply with the dimension, so `a + b + c` becomes `s = a + b` and `s + c`. A formula
that is not linear gets a step of its own, which leaves the steps around it linear.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy
from gmpy2 import mpq
from sympy.core.relational import Relational

from symmotbf.algebra.constants import to_sympy
from symmotbf.algebra.regions.boxes import box
from symmotbf.algebra.regions.cases import (
    SPLITTING,
    Case,
    cases_of,
    has_irrationals,
    is_condition,
)
from symmotbf.algebra.regions.linear import Linear, Rational, linear_of
from symmotbf.algebra.regions.polyhedra import HIGHEST, LOWEST, SENSES, Polyhedron
from symmotbf.algebra.regions.polynomials import ONE
from symmotbf.algebra.regions.sums import Equation, RegionSum, Term
from symmotbf.algebra.variables import (
    AuxiliaryName,
    Continuous,
    Discrete,
    Variable,
    as_numbers,
    is_whole_number,
)

MAX_WHOLE_VALUES = 200  # of a parent that is rounded: a sum of two has a term for each pair
_MAX_BRANCHES = 3  # of a Piecewise in one step, whose conditions multiply its states


class Step(NamedTuple):
    """One child, and in each case its formula: a `Linear`, a state's code, or any other formula."""

    child: Variable
    parents: tuple[Variable, ...]
    discrete: tuple[str, ...]
    cases: tuple[Case, ...]
    expr: Any  # None where the child is its one parent, rounded
    is_rounded: bool = False  # whether its numbers were floats, or its formula needs them

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (*self.parents, self.child)

    @property
    def curves(self) -> list[sympy.Expr]:
        """Its formulas that are not linear."""
        return [case.formula for case in self.cases if isinstance(case.formula, sympy.Expr)]

    def rounding_within(self, low: float, high: float) -> Step:
        """A step that rounds its parent between these ends, if that leaves few enough values."""
        parent: Any = self.parents[0]
        if not high - low <= MAX_WHOLE_VALUES * parent.step:
            return self
        first, last, least, most = parent.rounded(np.array([low, high, -np.inf, np.inf]))
        half, name, cases = mpq(parent.step, 2), str(parent.name), []
        for x in range(int(first), int(last) + 1, parent.step):
            ends = (x - half, 0) if x > least else LOWEST, (x + half, -1) if x < most else HIGHEST
            cases.append(Case((), box(name, ends), Linear((), mpq(x))))
        tails = [(LOWEST, (int(first) - half, -1))] * bool(first > least)
        tails += [((int(last) + half, 0), HIGHEST)] * bool(last < most)
        cases += [Case((), box(name, tail), Linear.variable(name)) for tail in tails]
        return self._replace(cases=tuple(cases))

    def regions(self, rank: int = 0, slack: float = 0.0) -> RegionSum:
        """The step as a factor. `rank` and `slack` are those of its `Equation`s."""
        name = str(self.child.name)
        if isinstance(self.child, Discrete):
            terms = (Term((*states, code), cell, (), ONE) for states, cell, code in self.cases)
            return RegionSum((*self.discrete, name), terms)

        def equation(formula: Any) -> Equation:
            if isinstance(formula, Linear):
                return Equation(Linear.variable(name).plus(formula, -1), rank, slack)
            return Equation(self.child.symbol - formula, rank, slack)

        terms = (Term(states, cell, (equation(f),), ONE) for states, cell, f in self.cases)
        return RegionSum(self.discrete, terms)


def steps_of(child: Variable, expr: Any, parents: Sequence[Variable]) -> tuple[Step, ...]:
    """In order, the last being the child's."""
    chain, expr = _Chain(child, parents), between_whole_numbers(expr, parents)
    # A comparison of one whole variable with a number is now right with no rounding.
    lone = {r for r in expr.atoms(Relational) if len(r.free_symbols) == 1 and linear_of(r.lhs)}
    rounded = {
        p.symbol: chain.rounding(p)
        for p in parents
        if isinstance(p, Continuous) and p.is_whole and _is_used(p.symbol, expr, lone)
    }
    expr = chain.shortened(expr.xreplace(rounded) if rounded else expr)
    if isinstance(child, Discrete) and chain.degree(expr) > 1:
        expr = chain.named(expr)
    return *chain.steps, chain.step(child, expr)


def _is_used(symbol: sympy.Symbol, expr: sympy.Basic, apart_from: set) -> bool:
    if expr in apart_from:
        return False
    return expr == symbol or any(_is_used(symbol, arg, apart_from) for arg in expr.args)


def between_whole_numbers(expr: Any, variables: Sequence[Variable]) -> Any:
    """With each linear comparison of whole variables moved to halfway between its possible values.

    For whole values that changes nothing. For those that they are rounded from it is a continuity
    correction, and in one variable an exact one.
    """
    steps = {str(v.name): v.step for v in variables if isinstance(v, Continuous) and v.is_whole}
    moved = {}
    for relation in expr.atoms(Relational) if steps else ():
        gap = relation.free_symbols and linear_of(relation.lhs - relation.rhs)
        if not gap or not gap.slopes or not steps.keys() >= set(gap.names):
            continue
        spacing = reduce(sympy.gcd, (to_sympy(a * steps[name]) for name, a in gap.slopes))
        total, bound = Linear(gap.slopes).expr, to_sympy(-gap.offset) / spacing
        above = total >= (sympy.floor(bound) + sympy.S.Half) * spacing
        below = total < (sympy.ceiling(bound) - sympy.S.Half) * spacing
        senses = {">": above, "<": below, ">=": ~below, "<=": ~above, "!=": above | below}
        moved[relation] = senses.get(relation.rel_op, ~above & ~below)
    return expr.xreplace(moved) if moved else expr


class _Chain:
    def __init__(self, child: Variable, parents: Sequence[Variable]) -> None:
        self.title, self.steps = str(child.name), list[Step]()
        self.variables = {parent.symbol: parent for parent in parents}
        self.names: dict[sympy.Basic, Any] = {}

    def _auxiliary(self, is_truth: bool = False) -> Any:
        name = AuxiliaryName(f"{self.title} (step {len(self.steps) + 1})")
        variable = Discrete(name, (0, 1)) if is_truth else Continuous(name)
        self.variables[variable.symbol] = variable
        return variable

    def rounding(self, parent: Continuous) -> sympy.Symbol:
        """A symbol for a whole variable as it is seen. Only a query knows where to round it."""
        itself = Case((), Polyhedron(), Linear.variable(str(parent.name)))
        self.steps.append(Step(child := self._auxiliary(), (parent,), (), (itself,), None))
        return child.symbol

    def step(self, child: Variable, expr: Any) -> Step:
        symbols = expr.free_symbols
        parents = tuple(variable for s, variable in self.variables.items() if s in symbols)
        discrete, found, is_rounded = cases_of(expr, parents, Polyhedron())
        cases = []
        for states, cell, formula in found:
            if isinstance(formula, bool):
                cases.append(Case(states, cell, int(formula)))
                continue
            linear = linear_of(formula)
            is_rounded |= linear is None or has_irrationals(formula)
            if isinstance(child, Continuous):
                cases.append(Case(states, cell, linear or formula))
            elif linear is not None:
                cases += [Case(states, part, code) for part, code in _by_state(child, cell, linear)]
        return Step(child, parents, discrete, tuple(cases), expr, is_rounded)

    def named(self, expr: Any) -> Any:
        """A symbol for the expression, or a condition on a symbol, by a step of its own."""
        if expr not in self.names:
            child = self._auxiliary(is_condition(expr))
            self.steps.append(self.step(child, expr))
            self.names[expr] = child.equals(1) if is_condition(expr) else child.symbol
        return self.names[expr]

    def degree(self, expr: Any) -> float:
        """0 if it is constant on polyhedra, 1 if it is linear on them, and otherwise infinite."""
        if not expr.args:
            return isinstance(self.variables.get(expr), Continuous)
        degrees = list(map(self.degree, expr.args))
        if is_condition(expr) or isinstance(expr, sympy.Heaviside | sympy.sign):
            return 0 if max(degrees) <= 1 else math.inf
        if expr.is_Mul:
            return sum(degrees) if sum(degrees) <= 1 else math.inf
        is_linear = expr.is_Add or isinstance(expr, (*SPLITTING, sympy.Tuple))
        return max(degrees) if is_linear or not any(degrees) else math.inf

    def operand(self, expr: Any) -> Any:
        """The same, piecewise linear in one variable."""
        expr = self.shortened(expr)
        is_simple = len(expr.free_symbols) <= 1 and self.degree(expr) <= 1
        return expr if is_simple else self.named(expr)

    def shortened(self, expr: Any) -> Any:
        """The same, in few enough variables for one step."""
        if not expr.args or (len(expr.free_symbols) <= 2 and self._is_plain(expr)):
            return expr
        if isinstance(expr, sympy.Piecewise):
            return self._branches(expr.args)
        if isinstance(expr, Relational):
            gap = self.shortened(expr.lhs - expr.rhs)
            return expr.func(gap if self.degree(gap) <= 1 else self.named(gap), 0, evaluate=False)
        if expr.is_Add or expr.is_Mul:
            return self._folded(expr.func, _by_shared_symbols(expr), self._part)
        if isinstance(expr, sympy.Min | sympy.Max | sympy.And | sympy.Or):
            return self._folded(lambda *a: expr.func(*a, evaluate=False), expr.args, self.operand)
        return expr.func(*map(self.operand, expr.args))

    def _is_plain(self, expr: Any) -> bool:
        """Whether all that splits it is linear."""
        if isinstance(expr, sympy.Piecewise):
            return all(self._is_plain(v) and self.degree(c) <= 1 for v, c in expr.args)
        if is_condition(expr) or isinstance(expr, SPLITTING):
            return self.degree(expr) <= 1
        return all(map(self._is_plain, expr.args))

    def _part(self, args: Any) -> Any:
        """Of a sum or a product. A reciprocal stays, so that a quotient is one step."""
        function, shared = args
        if len(shared) == 1 and shared[0].is_Pow and shared[0].exp == -1 and function is sympy.Mul:
            return 1 / self.operand(shared[0].base)
        expr = function(*shared)
        if len(shared) == 1 or (len(expr.free_symbols) <= 2 and self._is_plain(expr)):
            return self.operand(expr)
        operands = list(map(self.operand, shared))
        if function is sympy.Add:
            return self.operand(self._folded(function, operands, lambda operand: operand))
        return self.named(function(*operands))

    def _folded(self, function: Callable, args: Sequence, prepared: Callable) -> Any:
        def joined(left: Any, right: Any) -> Any:
            is_full = len(left.free_symbols) > 1 and not right.free_symbols <= left.free_symbols
            return function(self.named(left) if is_full else left, right)

        return reduce(joined, map(prepared, args))

    def _branches(self, pairs: Sequence) -> Any:
        if len(pairs) > _MAX_BRANCHES and pairs[-1].cond == sympy.true:
            pairs = [pairs[0], (sympy.Piecewise(*pairs[1:], evaluate=False), sympy.true)]
        # A formula that is not linear may be real only in its own branch, so it stays there.
        branches = [
            (value if self.degree(value) > 1 else self.operand(value), self.operand(condition))
            for value, condition in pairs
        ]
        return sympy.Piecewise(*branches, evaluate=False)


def _by_shared_symbols(expr: sympy.Expr) -> list[tuple[type, list[sympy.Expr]]]:
    """The terms or factors, in groups that have no variable in common."""
    groups: list[tuple[set, list]] = []
    for arg in expr.args:
        symbols = arg.free_symbols
        linked = [group for group in groups if group[0] & symbols]
        groups = [group for group in groups if not group[0] & symbols]
        members = [member for _, args in linked for member in args]
        groups.append((symbols.union(*(group[0] for group in linked)), [*members, arg]))
    return [(expr.func, args) for _, args in groups]


def _by_state(child: Discrete, cell: Polyhedron, value: Linear) -> list[tuple[Polyhedron, int]]:
    """Where a value is each of the child's states."""
    states: Mapping[Rational, int] = {x: code for code, x in enumerate(as_numbers(child))}
    if not value.slopes:
        return [(cell, states[value.offset])] if value.offset in states else []
    parts = ((cell.cut([(value.plus(Linear((), -x)), SENSES["=="])]), c) for x, c in states.items())
    return [(part, code) for part, code in parts if part]


def whole_step(expr: Any, parents: Sequence[Variable]) -> int:
    """The step of which a formula of whole variables is always a multiple; or else zero."""
    if not any(isinstance(p, Continuous) and p.is_whole and expr.has(p.symbol) for p in parents):
        return 0
    units = {
        p.symbol: [p.step or math.nan] if isinstance(p, Continuous) else p.states for p in parents
    }

    def multiples(part: Any) -> list[Any]:
        """Numbers of which every value of the part is a whole combination."""
        if part.is_Symbol or part.is_Number:
            return list(units.get(part, [math.nan])) if part.is_Symbol else [float(part)]
        if part.is_Mul:
            return [math.prod(own) for own in itertools.product(*map(multiples, part.args))]
        if isinstance(part, sympy.Piecewise):
            return [x for value, _ in part.args for x in multiples(value)]
        is_closed = isinstance(part, sympy.Add | sympy.Min | sympy.Max | sympy.Abs)
        return [x for arg in part.args for x in multiples(arg)] if is_closed else [math.nan]

    found = multiples(expr)
    return math.gcd(*map(int, found)) if all(map(is_whole_number, found)) else 0
