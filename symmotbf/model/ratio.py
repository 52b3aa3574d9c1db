"""A posterior as a function of observed values that are kept open as symbols.

It is `p(targets, symbols) / p(symbols)`. MoTBFs are not closed under division, so the two are kept
apart, and are divided piece by piece only when the result is written.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra import extrema, maps, numbers, printing
from symmotbf.algebra.encoding import encoded
from symmotbf.algebra.form import Form
from symmotbf.algebra.latex import takes_symbols
from symmotbf.algebra.numbers import Bools, Floats
from symmotbf.algebra.pieces import MAX_WRITTEN_TERMS, Piece
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.quotients import quotients
from symmotbf.algebra.regions.writing import pieces_of
from symmotbf.algebra.substitution import parameter_values
from symmotbf.algebra.variables import Name, State, distinct
from symmotbf.checks import require_numbers
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError
from symmotbf.model.distributions import JointDistribution, expectation
from symmotbf.model.slanted import any_distribution_of

# A denominator that falls by more than this within a piece gets no further digits for it.
_DEEPEST_DIP = 1e-6


class Ratio:
    """The joint posterior of the targets and the open variables, over that of the open variables.

    The open variables appear under the names of their symbols. Where they have no density, the
    posterior is undefined and is written as NaN.
    """

    shorter: Ratio | None = None  # The same on a narrower range, if this is too long to write.
    _origin: Any = None  # as a distribution's

    def __init__(
        self,
        joint: JointDistribution,
        symbols: Mapping[Name, sympy.Symbol],
        columns: Sequence[Name] = (),  # the open variables' own names, if `joint` has lost them
    ) -> None:
        if not isinstance(joint, Potential):
            raise SymMoTBFError("a symbol as evidence needs an MoTBF network; use to_motbf()")
        form = joint.form.renamed({name: symbol.name for name, symbol in symbols.items()})
        distinct(form.variables, "the targets and the symbols")
        if clash := [s for s in symbols.values() if s.name in map(str, form.parameters)]:
            raise SymMoTBFError(f"the symbol {clash[0]} is already a parameter of the network")
        self._form, self.symbols = form, tuple(symbols.values())
        self._open, self.variables = form.names[: len(symbols)], form.variables[len(symbols) :]
        self._targets = form.names[len(symbols) :]
        # The network's name for each variable.
        self.names = dict(zip(form.names, [*(columns or symbols), *self._targets], strict=True))

    @property
    def numerator(self) -> Potential:
        return Potential.of(self._form)

    @property
    def denominator(self) -> Potential:
        return Potential.of(self._form.marginalized(self._targets))

    @property
    def is_writable(self) -> bool:
        form = self._form
        return (
            not isinstance(form, Form)
            or int(np.count_nonzero(form.coefficients)) <= MAX_WRITTEN_TERMS
        )

    def _expr(self, numerator: Form, digits: int | None = None) -> sympy.Expr:
        expr = printing.to_piecewise(self._pieces(numerator, digits), numerator.variables)
        own = {sympy.Symbol(s.name): s for s in self.symbols if s != sympy.Symbol(s.name)}
        with sympy.evaluate(False):
            return expr.xreplace(own)

    def _pieces(self, numerator: Form, digits: int | None) -> list[Piece]:
        if self.shorter and numerator is self._form:
            return self.shorter._pieces(self.shorter._form, digits)
        denominator = self.denominator.form
        scale = unit = None
        if digits is not None and not numerator.exact and isinstance(numerator, Form):
            numerator, denominator = _balanced(numerator, denominator)
            is_density = any(name in numerator.bases for name in self._targets)
            scale = None if is_density else 1.0
            digits, unit = digits + 1, 1.0
        numerators = pieces_of(numerator, digits, scale)
        denominators = pieces_of(denominator, digits, unit)
        pieces = list(quotients(numerators, denominators, numerator.arithmetic))
        return pieces + self._undefined

    @cached_property
    def _undefined(self) -> list[Piece]:
        if not isinstance(form := self.denominator.form, Form):
            return []
        used = form.with_coefficients(_ones(form.coefficients != 0, form.exact))
        empty = boxes_where(used, lambda _, greatest: greatest == 0)
        return [Piece(box, sympy.nan) for box, _ in pieces_of(empty, None)]

    @property
    def expr(self) -> sympy.Expr:
        """The posterior as a SymPy piecewise expression in the targets and the symbols."""
        return self._expr(self._form)

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def rounded(self, digits: int = 4) -> sympy.Expr:
        return self._expr(self._form, digits)

    @takes_symbols
    def latex(self, digits: int = 4) -> str:
        return printing.to_latex(self._pieces(self._form, digits), self._form.variables)

    def __str__(self) -> str:
        return printing.to_text(self._pieces(self._form, 4), self._form.variables)

    def __repr__(self) -> str:
        text = printing.short_text(self._pieces(self._form, 4), self._form.variables)
        targets, symbols = (", ".join(map(repr, names)) for names in (self._targets, self._open))
        return f"Posterior of {targets} as a function of {symbols}:\n{text}"

    def _repr_latex_(self) -> str:
        return printing.notebook_latex(self._pieces(self._form, 4), self._form.variables)

    def __getitem__(self, states: State | tuple[State, ...]) -> sympy.Expr:
        """The probability of a state, as a function of the symbols."""
        states = states if isinstance(states, tuple) else (states,)
        if len(states) != len(self._targets):
            raise SymMoTBFError(f"give one state for each of {self._targets}")
        return self._expr(
            self.numerator.restrict(dict(zip(self._targets, states, strict=True))).form
        )

    __iter__ = None

    def mean(self) -> sympy.Expr:
        """The one target's mean, as a function of the symbols."""
        if len(self.variables) != 1:
            raise SymMoTBFError(f"mean() needs a single target, not {self._targets}")
        return self._expr(expectation(self._form, self.variables[0], 1, 0))

    def expectation(self, weights: Sequence[Form]) -> sympy.Expr:
        """The expected product of functions of the targets."""
        return self._expr(math.prod(weights, start=self._form).marginalized(self._targets))

    def subs(self, values: Mapping[Any, Any]) -> Any:
        """Fill in symbols and parameters, by name. With no symbol left, it is a distribution."""
        names = {str(getattr(key, "name", key)): value for key, value in values.items()}
        given = {name: names.pop(name) for name in self._open if name in names}
        matched = parameter_values(names, [*self._form.parameters, *self.symbols])
        if self._origin:
            points = {name: encoded(self._form.variable(name), x) for name, x in given.items()}
            return self._origin.subs(matched).given(points).answer(self._targets)
        joint = any_distribution_of(self._form).subs(names)
        try:
            joint = joint.given(given) if given else joint
        except ImpossibleEvidenceError:
            raise ImpossibleEvidenceError(
                f"the curve is undefined at {given}, which has density zero"
            ) from None
        left = {symbol.name: symbol for symbol in self.symbols if symbol.name not in given}
        return Ratio(joint, left, [self.names[name] for name in left]) if left else joint

    def plot(self, ax: Any = None, data: object = None, **style: Any) -> Any:
        """Draw the response curve, over the frame `data` if given; return the Matplotlib axes.

        A discrete target shows its probabilities, and a continuous one its mean within the central
        90% of its posterior. Further symbols must be discrete: each state gets its own curve.
        """
        from symmotbf.display.plots.response import plot_response

        require_numbers(self._form.parameters, "a picture")
        if len(self.variables) != 1:
            raise SymMoTBFError(f"plot() needs a single target, not {self._targets}")
        joint = any_distribution_of(self._form.renamed(self.names))
        return plot_response(joint, ax, data, **style)


def boxes_where(form: Form, holds: Callable[[Floats, Floats], Bools]) -> Form:
    """One on each box whose least and greatest values pass a test, and zero elsewhere."""
    for name, basis in form.bases.items():
        form = form.embedded(name, maps.refined(basis, basis.points))
    steps = {name: maps.steps(basis) for name, basis in form.bases.items()}
    flags = _ones(holds(*extrema.ranges(form.as_float())), form.exact)
    return Form(form.variables, steps, flags, form.arithmetic)


def _ones(flags: Bools, exact: bool) -> np.ndarray:
    return numbers.array([numbers.convert(n, exact) for n in (0, 1)], exact)[flags.astype(int)]


def _balanced(numerator: Form, denominator: Form) -> tuple[Form, Form]:
    """Both, divided in each box by about the least that the denominator is there.

    Rounding them to a fixed place then keeps the ratio's digits where both are small.
    """
    for name, basis in denominator.bases.items():
        denominator = denominator.embedded(name, maps.refined(basis, basis.points))
    least, greatest = extrema.ranges(denominator)
    scale = np.maximum(least, _DEEPEST_DIP * greatest)
    steps = {name: maps.steps(basis) for name, basis in denominator.bases.items()}
    inverse = Form(denominator.variables, steps, 1 / np.where(scale > 0, scale, np.inf))
    return numerator * inverse, denominator * inverse
