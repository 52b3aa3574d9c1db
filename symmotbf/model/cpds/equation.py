"""A child that equals a formula of its parents: a sum, a maximum, a comparison, a product."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Floats
from symmotbf.algebra.parsing import with_own_symbols
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.printing import LATEX, TEXT
from symmotbf.algebra.regions.boxes import form_of
from symmotbf.algebra.regions.cases import NonlinearBoundary, is_condition
from symmotbf.algebra.regions.formulas import formula_at, snapped
from symmotbf.algebra.regions.linear import linear_of
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable, as_numbers
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.model.cpd import CPD, STATEMENT
from symmotbf.model.cpds.gaussian import EQUALITY_TOLERANCE, GaussianCPD
from symmotbf.model.cpds.steps import Step, steps_of, whole_step

_IMAGE_POINTS = 10_000  # on which the values of one step are sought


class EquationCPD(CPD):
    """The child equals `expr`, a SymPy expression of its parents.

    Linear forms, `Min`, `Max`, `Abs` and `Piecewise` are answered exactly. Other smooth formulas
    are answered in floats, with an `error`, and anything else can be sampled.

    Parameters
    ----------
    child
        A plain `Continuous(name)` will do: a posterior finds its own support and atoms. For a
        child with two states, `expr` may be a condition, and the second state means true.
    parents
        Continuous and discrete. Symbols that are not theirs are parameters, for `subs`.

    Examples
    --------
    >>> a, b = Continuous("a", 0, 1), Continuous("b", 0, 2)
    >>> print(EquationCPD(Continuous("finish"), sympy.Max(a, b), [a, b]))
    EquationCPD(finish | a, b)
    finish = Max(a, b)
    """

    latex_relation = STATEMENT

    def __init__(self, child: Variable, expr: Any, parents: Iterable[Variable] = ()) -> None:
        super().__init__(child, parents)
        self.expr = _checked(expr, self.child, self.parents)
        self.parameters = frozenset(self.expr.free_symbols - {p.symbol for p in self.parents})
        self.is_singular = isinstance(child, Continuous)
        is_table = not any(isinstance(variable, Continuous) for variable in self.variables)
        self._steps = self._compiled()
        self.has_regions = not (is_table and self._is_complete_table())
        has_floats = isinstance(self._steps, tuple) and any(s.is_rounded for s in self._steps)
        has_floats |= bool(self.parameters) and self.expr.has(sympy.Float)
        has_floats |= any(variable.has_floats for variable in self.variables)
        self.arithmetic = Arithmetic.of(has_floats, bool(self.parameters))

    def _compiled(self) -> tuple[Step, ...] | SymMoTBFError:
        """The steps; or why there are none, which does not keep it from being sampled."""
        if self.parameters:
            names = ", ".join(sorted(map(str, self.parameters)))
            return SymMoTBFError(f"{self.title} needs numbers for {names}: use subs() first")
        try:
            return steps_of(self.child, self.expr, self.parents)
        except (NonlinearBoundary, TooLargeError) as error:
            return TooLargeError(f"{self.title} has no exact answer: {error}; use ForwardSampling")

    @property
    def steps(self) -> tuple[Step, ...]:
        """The equation as a chain of small ones, the last being the child's."""
        if isinstance(self._steps, SymMoTBFError):
            raise type(self._steps)(*self._steps.args)
        return self._steps

    @cached_property
    def variable(self) -> Variable:
        """A sum of counts is a count."""
        child = self.child
        if isinstance(child, Discrete) or child.is_whole:
            return child
        return replace(child, step=step) if (step := whole_step(self.expr, self.parents)) else child

    @property
    def is_linear(self) -> bool:
        """Whether it is linear on each of some polyhedra, and so has exact answers."""
        return isinstance(self._steps, tuple) and not any(step.curves for step in self._steps)

    @cached_property
    def may_lose_mass(self) -> bool:
        """Whether the formula might be no value of the child for some values of the parents."""
        branches = self.expr.atoms(sympy.Piecewise)
        if not self.is_linear or any(own.args[-1].cond != sympy.true for own in branches):
            return True
        if isinstance(self.child, Discrete):
            return not is_condition(self.expr)
        return self.child.ends(False) != (-np.inf, np.inf)

    def image(self, ranges: Mapping[Name, tuple[float, float]]) -> tuple[float, float]:
        """About the child's least and greatest value, for continuous parents in these ranges."""
        ranges = dict(ranges)
        for step in (step for step in self.steps if isinstance(step.child, Continuous)):
            discrete = {str(p.name): p for p in step.parents if isinstance(p, Discrete)}
            count = max(2, int(_IMAGE_POINTS ** (1 / max(1, len(step.parents) - len(discrete)))))
            axes = (
                range(len(p.states))
                if isinstance(p, Discrete)
                else np.linspace(*ranges[p.name], count)
                for p in step.parents
            )
            grid: dict[str, Any] = dict(
                zip((str(p.name) for p in step.parents), np.ix_(*axes), strict=True)
            )
            values = formula_at(
                step.parents[0].symbol if step.expr is None else step.expr, grid, discrete
            )
            ranges[step.child.name] = float(np.nanmin(values)), float(np.nanmax(values))
        return ranges[self.child.name]

    def _is_complete_table(self) -> bool:
        """Whether discrete steps give a state of the child in all states of the parents."""
        if isinstance(self._steps, SymMoTBFError):
            return False
        if any(isinstance(step.child, Continuous) for step in self._steps):
            return False
        return all(
            len(step.cases) == math.prod(len(getattr(p, "states", ())) for p in step.parents)
            for step in self._steps
        )

    def factors(self) -> list[Form] | None:
        if self.has_regions:
            return None
        tables = (form_of(step.regions(), step.variables) for step in self.steps)
        return [table.held_as(self.arithmetic) for table in tables]

    @property
    def potential(self) -> Potential:
        """For a discrete child: one where the equation holds, and zero elsewhere."""
        if isinstance(self.child, Continuous):
            raise SymMoTBFError(f"{self.title} has no density given its parents; see its expr")
        child, holds = self.child, self.expr
        if is_condition(holds):
            first, second = map(child.equals, child.states)
            holds = (second & holds) | (first & ~holds)
        else:
            holds = sympy.Eq(child.symbol, self.expr, evaluate=False)
        return Potential(sympy.Piecewise((1, holds), (0, True), evaluate=False), self.variables)

    @cached_property
    def as_gaussian(self) -> GaussianCPD | None:
        """The same CPD as a Gaussian of no variance, if it is linear and nothing is rounded."""
        linear = None if self.parameters or is_condition(self.expr) else linear_of(self.expr)
        is_plain = all(isinstance(p, Continuous) and not p.is_whole for p in self.parents)
        if linear is None or not is_plain or self.child != Continuous(self.child.name):
            return None
        weights = [float(linear.slope(str(parent.name))) for parent in self.parents]
        return GaussianCPD(self.child, float(linear.offset), 0, weights, self.parents)

    def _values(self, columns: Columns, size: int) -> Floats:
        """The formula at each row, of whole parents as they are seen."""
        discrete = {str(p.name): p for p in self.parents if isinstance(p, Discrete)}
        seen = {
            str(p.name): columns[p.name] if isinstance(p, Discrete) else p.rounded(columns[p.name])
            for p in self.parents
        }
        values = np.broadcast_to(formula_at(self.expr, seen, discrete), size).astype(float)
        if not self.is_linear:
            return values
        # A Min or a Max may pass a parent on unrounded, however large the others are.
        is_copy = np.any([values == x for name, x in seen.items() if name not in discrete], axis=0)
        return np.where(is_copy, values, snapped(values, self._size(columns)))

    def _size(self, columns: Columns) -> Any:
        """That of the parents, to which rounding errors are in proportion."""
        return sum(abs(columns[p.name]) for p in self.parents if isinstance(p, Continuous))

    def _states(self) -> Floats:
        assert isinstance(self.child, Discrete)
        return np.array([0, 1] if is_condition(self.expr) else as_numbers(self.child), float)

    def log_density(self, columns: Columns) -> np.ndarray:
        """Zero where the equation holds, since there the child has all its mass."""
        own, child = columns[self.child.name], self.child
        values = self._values(columns, len(own))
        if isinstance(child, Discrete):
            own = self._states()[own]
        else:
            own, values = child.rounded(own), child.rounded(values)
        slack = EQUALITY_TOLERANCE * (abs(own) + self._size(columns))
        return np.where(abs(own - values) <= slack, 0.0, -np.inf)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        values = self._values(columns, size)
        if isinstance(self.child, Discrete):
            matches = np.isclose(values[:, None], self._states(), EQUALITY_TOLERANCE, 0)
            is_allowed, drawn = matches.any(axis=1), matches.argmax(axis=1)
        else:
            drawn = np.clip(values, *self.child.ends(False))
            is_allowed = np.isfinite(values) & np.isclose(values, drawn, EQUALITY_TOLERANCE, 0)
        if not is_allowed.all():
            raise self.outside(f"it gives {values[~is_allowed][0]:.6g}")
        return drawn

    def outside(self, finding: str) -> SymMoTBFError:
        return SymMoTBFError(
            f"{self.expr} is not always a value of {self.child}: {finding}. Declare the child with "
            "all its values, and give the formula a real value wherever the parents can lie"
        )

    def exact(self) -> CPD:
        floats = self.expr.atoms(sympy.Float)
        expr = self.expr.xreplace({f: constants.to_sympy(constants.from_sympy(f)) for f in floats})
        return EquationCPD(self.child.exact(), expr, [parent.exact() for parent in self.parents])

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        return self.replaced(expr=self.expr.xreplace(values)) if self.parameters else self

    def _stated(self, notation: Any) -> str:
        child, formula = self.child, notation.symbolic(self.expr, self.parents)
        if not is_condition(self.expr):
            return f"{notation.name(child)} = {formula}"
        where = r" \iff " if notation is LATEX else " exactly where "
        return notation.box([child], ((1,),)) + where + formula

    def _text(self) -> str:
        return self._stated(TEXT)

    def latex(self, digits: int = 4) -> str:
        """The equation in LaTeX."""
        return self._stated(LATEX)


def _checked(expr: Any, child: Variable, parents: tuple[Variable, ...]) -> Any:
    what = f"the equation of {child.name!r}"
    expr = sympy.true if expr is True else sympy.false if expr is False else expr
    if isinstance(expr, sympy.Basic) and is_condition(expr):
        if not isinstance(child, Discrete) or len(child.states) != 2:
            raise SymMoTBFError(f"{what} is a condition, so the child must have two states")
    else:
        expr = numbers.expression(expr, what)
        if isinstance(child, Discrete) and not child.is_numeric:
            raise SymMoTBFError(f"{what} must be a condition, since its states are not numbers")
    if expr.has(sympy.nan, sympy.zoo, sympy.I):
        raise SymMoTBFError(f"{what} holds a number that is not real: {expr}")
    if str(child.name) in {symbol.name for symbol in expr.free_symbols}:
        raise SymMoTBFError(f"{what} uses the child itself; write the child alone on one side")
    expr = with_own_symbols(expr, parents)
    # Evaluating it on no rows finds any state or function that cannot be used as it is.
    if expr.free_symbols <= {parent.symbol for parent in parents} and expr.atoms(sympy.Function):
        discrete = {str(p.name): p for p in parents if isinstance(p, Discrete)}
        nothing = {
            str(p.name): np.zeros(0, int if str(p.name) in discrete else float) for p in parents
        }
        formula_at(expr, nothing, discrete)
    return expr
