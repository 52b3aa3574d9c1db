"""Densities on slanted regions: the checks and draws that they need, as a CPD and as a joint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
import sympy
from scipy.optimize.elementwise import find_root
from sympy.core.relational import Relational

from symmotbf.algebra import numbers
from symmotbf.algebra.conditions import subexpressions
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Floats
from symmotbf.algebra.potential import Potential, is_zero
from symmotbf.algebra.regions.cases import SPLITTING
from symmotbf.algebra.regions.slanted import SlantedForm, exact_terms, parse_any, values_of
from symmotbf.algebra.regions.writing import probes, span_of
from symmotbf.algebra.variables import Discrete, Name, Variable
from symmotbf.checks import checked_size, generator
from symmotbf.errors import SymMoTBFError
from symmotbf.model import draws
from symmotbf.model.cpd import CPD, family
from symmotbf.model.distributions import JointDistribution, distribution_of
from symmotbf.model.validation import TOTAL_TOLERANCE

_PROBES = 4000  # in each region, at which a density is checked not to be negative
_NEGATIVE = 1e-9  # as a share of the largest value, beyond rounding


def is_slanted(expr: object, child: Variable, parents: Iterable[Variable]) -> bool:
    """Whether a potential or a formula has a boundary in more than one continuous variable."""
    if isinstance(expr, Potential):
        return isinstance(expr.form, SlantedForm)
    # An iterator of parents would be used up here.
    if not isinstance(expr, sympy.Expr) or isinstance(parents, Iterator):
        return False
    names = {str(v.name) for v in family(child, parents) if not isinstance(v, Discrete)}
    parts, kinds = subexpressions(expr), (Relational, sympy.Contains, *SPLITTING[1:])
    boundaries = (part for part in parts if isinstance(part, kinds)) if len(names) > 1 else ()
    return any(len(names & {s.name for s in part.free_symbols}) > 1 for part in boundaries)


class SlantedCPD(CPD):
    """What `ExpressionCPD` makes of a formula whose conditions compare several variables."""

    has_regions = True

    def __init__(self, child: Variable, expr: object, parents: Iterable[Variable] = ()) -> None:
        super().__init__(child, parents)
        what = f"the CPD of {child.name!r}"
        self.expr = numbers.expression(expr, what)
        form = parse_any(self.expr, family(child, self.parents))
        self.slanted = _validated(
            SlantedForm(form.variables, exact_terms(form), form.arithmetic), what
        )
        self.arithmetic, self.parameters = form.arithmetic, form.parameters

    @property
    def title(self) -> str:
        return super().title.replace(type(self).__name__, "ExpressionCPD", 1)

    @property
    def potential(self) -> Potential:
        return Potential.of(self.slanted)

    def log_density(self, columns: Columns) -> np.ndarray:
        return _logs(self.slanted, columns)

    @cached_property
    def _sampler(self) -> _Inversion:
        return _Inversion(self.slanted)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        return self._sampler.draw(columns, size, rng)

    def exact(self) -> CPD:
        form = self.slanted.held_as(Arithmetic.EXACT)
        return SlantedCPD(self.child.exact(), Potential.of(form), form.variables[:-1])

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        return self.replaced(expr=self.expr.xreplace(values)) if self.parameters else self

    def _text(self) -> str:
        return str(self.potential)

    def latex(self, digits: int = 4) -> str:
        return self.potential.latex(digits)


def _validated(form: SlantedForm, what: str) -> SlantedForm:
    """The form, if its total over the last variable is one and no probe finds it negative."""
    for term in () if form.parameters else form.regions.terms:
        points = probes(term, _PROBES)
        values = np.atleast_1d(term.function.at(points))
        if values.min() < -_NEGATIVE * abs(values).max():
            place = ", ".join(f"{name}={x[values.argmin()]:.6g}" for name, x in points.items())
            raise SymMoTBFError(f"{what} is negative: it is {values.min():.3g} at {place}")
    try:
        total = form.held_as(Arithmetic.EXACT).marginalized(form.names[-1:])
    except SymMoTBFError as error:
        raise SymMoTBFError(f"{what} does not normalise: {error}") from None
    if isinstance(total, Form):
        excess = (total + Form.constant(numbers.convert(-1, True))).coefficients.ravel()
        if all(map(is_zero, excess)):
            return form
        is_rounding = not total.parameters and max(map(abs, map(float, excess))) < TOTAL_TOLERANCE
        if is_rounding and not form.exact and all(b.is_stepwise for b in total.bases.values()):
            inverse = total.with_coefficients(1 / total.coefficients)
            return SlantedForm(form.variables, form.regions * exact_terms(inverse), form.arithmetic)
    shown = Potential.of(total).rounded(8)
    raise SymMoTBFError(f"{what} does not normalise: its total is {shown}, not 1")


def _logs(form: SlantedForm, columns: Columns) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(form.values_at(columns), 0))


class _Inversion:
    """Draws a form's last variable given its others, by inverting the distribution function."""

    def __init__(self, form: SlantedForm) -> None:
        self.form, self.last = form, form.variables[-1]
        if not isinstance(self.last, Discrete):
            self.cumulative = form.antiderivative(self.last.name)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        last, given = self.last, {name: columns[name] for name in self.form.names[:-1]}
        if isinstance(last, Discrete):
            each = (given | {last.name: np.full(size, code)} for code in range(len(last.states)))
            weights = np.column_stack(list(map(self.form.values_at, each)))
            return draws.Choices(weights).draw(np.arange(size), rng)
        named = {str(name): column for name, column in given.items()}
        terms = self.form.regions.terms
        lows, highs = zip(*(span_of(t, t.cell, str(last.name), named) for t in terms), strict=True)
        low, high = reduce(np.minimum, lows, np.full(size, np.inf)), reduce(np.maximum, highs)
        low, high = low - (high - low) / 1000, high + np.zeros(size)  # below any atom at the end

        def excess(x: Floats, rows: np.ndarray, level: Any) -> Floats:
            at = {name: column[rows] for name, column in given.items()} | {last.name: x}
            return values_of(self.cumulative, at) - level

        rows = np.arange(size)
        levels = rng.random(size) * excess(high, rows, 0)
        found = find_root(excess, (low, high), args=(rows, levels), tolerances={"xrtol": 1e-13})
        x = np.clip(found.x, *last.ends(False))
        for atom in last.atoms_as(False):
            x[abs(x - atom) <= 1e-11 * (high - low)] = atom
        return x


class SlantedDistribution(JointDistribution):
    """A joint distribution on slanted regions."""

    form: Any

    def _like(self, form: Any) -> Any:
        return any_distribution_of(form)

    def _log_values(self, columns: Columns) -> Floats:
        return _logs(self.form, columns)

    def _draw(self, size: int, rng: Any) -> Columns:
        size, rng, forms = checked_size(size), generator(rng), [self.form]
        while isinstance(forms[-1], SlantedForm):
            forms.append(forms[-1].marginalized(forms[-1].names[-1:]))
        columns = draws.draw_rest(forms.pop().as_float(), {}, size, rng)
        for form in reversed(forms):
            columns[form.names[-1]] = _Inversion(form).draw(columns, size, rng)
        return columns

    def _at(self, points: Mapping[Name, numbers.Number]) -> Any:
        return reduce(lambda form, point: form.restricted(*point), points.items(), self.form)


def any_distribution_of(form: Form | SlantedForm) -> Any:
    return distribution_of(form) if isinstance(form, Form) else SlantedDistribution.of(form)
