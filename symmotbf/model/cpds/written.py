"""The CPDs that users write by hand: tables, expressions, thresholds and inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.encoding import encoded
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.latex import latex_text
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.regions.slanted import parse_any
from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.display.reports import document, notebook, regression
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpd import CPD, STATEMENT, family
from symmotbf.model.cpds.arguments import Prepared, by_parent_states, check_shape
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.cpds.translated import TranslatableCPD
from symmotbf.model.distributions import ContinuousDistribution, point_form, state_index
from symmotbf.model.slanted import SlantedCPD, is_slanted
from symmotbf.model.validation import described, exactly_normalized, validated, without_noise

_MAX_CHARACTERS = 4500


class TabularCPD(FormCPD):
    """A discrete child of discrete parents.

    Parameters
    ----------
    probabilities
        An array with an axis for each parent, in order, and the child's axis last; or a dict of
        rows keyed by tuples of the parents' states. Entries may be SymPy expressions.
    counts
        The Dirichlet counts behind the probabilities, of the same shape, for sequential updating.
    n_rows
        The number of rows that the table was learned from.
    is_held
        Whether an intervention set the child to its one possible state, so that predictions pass
        over a frame's own values of it.
    """

    def __init__(
        self,
        child: Discrete,
        probabilities: object,
        parents: Iterable[Discrete] = (),
        counts: object = None,
        n_rows: int | None = None,
        is_held: bool = False,
    ) -> None:
        if isinstance(probabilities, Prepared):
            super().__init__(probabilities.value)
        else:
            super().__init__(_table_form(child, probabilities, parents))
        self.n_rows = n_rows
        self.is_held = is_held and len(self.form.coefficients.nonzero()[0]) == 1  # until refitted
        self.counts = None if counts is None else np.array(counts, dtype=float)
        if self.counts is not None and self.counts.shape != self.form.coefficients.shape:
            what = f"the counts of {child.name!r}"
            check_shape(self.counts, self.parents, [len(child.states)], what)

    def replaced(self, **arguments: Any) -> Self:
        if arguments.keys() <= {"counts", "n_rows"}:  # the table stands, and needs no check
            arguments["probabilities"] = Prepared(self.form)
        return super().replaced(**arguments)

    def with_form(self, form: Form) -> Self:
        *parents, child = form.variables
        return self.replaced(child=child, probabilities=Prepared(form), parents=parents)

    @property
    def probabilities(self) -> np.ndarray:
        """The table, child axis last: floats, or SymPy values if it is exact."""
        table = self.form.coefficients
        return (
            numbers.elementwise(self.arithmetic.shown, table) if self.form.exact else table.copy()
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each combination of the parents' states, and a column for each state."""
        rows = self.probabilities.reshape(-1, self.form.coefficients.shape[-1])
        index = state_index(self.parents) if self.parents else [""]
        return pd.DataFrame(rows, index=index, columns=state_index([self.child]))

    def _text(self) -> str:
        """The table; or, if it was learned and is too long to read, how each parent acts."""
        text = self.to_frame().to_string(float_format="{:.4g}".format)
        if (
            len(text) <= _MAX_CHARACTERS
            or not (self.n_rows and self.parents)
            or self.counts is None
        ):
            return text
        totals, table = self.counts.sum(axis=-1), np.asarray(self.probabilities, float)
        commonest = np.array(np.unravel_index(totals.argmax(), totals.shape))[:, None]

        def responses(columns: Columns) -> np.ndarray:
            return table[tuple(columns[parent.name] for parent in self.parents)]

        description = regression.described(self.child, self.parents, list(commonest), responses)
        return f"{regression.as_text(description)}\nto_frame() has all {totals.size:,} rows"

    def _repr_html_(self) -> str | None:
        return notebook.table_html(self)

    def latex_lines(self, digits: int, complete: bool) -> list[str]:
        return document.table_lines(self, digits, complete) or super().latex_lines(digits, complete)


def _table_form(child: Discrete, probabilities: object, parents: Iterable[Discrete]) -> Form:
    variables = family(child, parents)
    what = f"the probabilities of {child.name!r}"
    for variable in variables:
        if not isinstance(variable, Discrete):
            raise SymMoTBFError(
                f"a table needs discrete variables, and {variable.name!r} is continuous; "
                "use ThresholdCPD or ExpressionCPD"
            )
    rows = by_parent_states(probabilities, variables[:-1], what, child.states)
    table, arithmetic = numbers.read_array(rows, what)
    check_shape(table, variables[:-1], [len(child.states)], what)
    return validated(Form(variables, {}, table, arithmetic))


class ExpressionCPD(TranslatableCPD):
    """Any potential that sums or integrates to one over the child, for every value of the parents.

    Examples
    --------
    >>> x, y = Continuous("x", 0, 1), Continuous("y", 0, 1)
    >>> ExpressionCPD(y, 1 + (2 * x.symbol - 1) * (2 * y.symbol - 1), [x])
    ExpressionCPD(y | x)
    """

    formula: sympy.Expr | None  # as it was typed, if it was

    def __new__(cls, child: Any = None, expr: object = None, parents: Any = ()) -> Any:
        if cls is ExpressionCPD and is_slanted(expr, child, parents):
            return SlantedCPD(child, expr, parents)
        return super().__new__(cls)

    def __init__(self, child: Variable, expr: object, parents: Iterable[Variable] = ()) -> None:
        if isinstance(expr, Prepared):
            super().__init__(expr.value)
            self.formula = None
            return
        variables = family(child, parents)
        if isinstance(expr, Potential):
            names = {variable.name for variable in variables}
            if unknown := [name for name in expr.form.names if name not in names]:
                raise SymMoTBFError(
                    f"the CPD of {child.name!r} depends on {unknown[0]!r}, which is not a parent"
                )
        if isinstance(expr, Potential) and set(expr.variables) <= set(variables):
            form, self.formula = expr.form.spanning(variables), None
            form = form.beside_floats() if any(v.has_floats for v in variables) else form
        else:
            self.formula = numbers.expression(expr, f"the CPD of {child.name!r}")
            form = parse_any(self.formula, variables)
        if not isinstance(form, Form):
            raise SymMoTBFError(
                f"with slanted pieces, give the parents of {child.name!r} as a list"
            )
        origin = getattr(expr, "_origin", None)  # of a translation, or an approximate posterior
        super().__init__(validated(without_noise(form) if origin else form))
        is_root = isinstance(expr, ContinuousDistribution) and len(variables) == 1
        if origin and is_root and not self.parameters and (error := origin.error(expr)):
            self.source, self.tolerance = origin.source(expr).replaced(child=child), error

    def exact(self) -> CPD:
        # The decimals as they were typed are simpler than the rounded coefficients made of them.
        if self.formula is None or self.form.exact:
            return super().exact()
        floats = self.formula.atoms(sympy.Float)
        source = self.formula.xreplace(
            {f: constants.to_sympy(constants.from_sympy(f)) for f in floats}
        )
        form = parse_any(source, [variable.exact() for variable in self.variables])
        return self.with_form(exactly_normalized(form.held_as(Arithmetic.EXACT)))

    def replaced(self, **arguments: Any) -> Self:
        if "expr" not in arguments:
            arguments["expr"] = self.potential if self.formula is None else self.formula
        return super().replaced(**arguments)

    def with_form(self, form: Form) -> Self:
        *parents, child = form.variables
        return self.replaced(child=child, expr=Prepared(form), parents=parents)


class ThresholdCPD(FormCPD):
    """A discrete child whose probabilities depend on the interval that a continuous parent is in.

    Parameters
    ----------
    cuts
        Rising cut points. A value on a cut belongs to the interval above it.
    probabilities
        A row for each interval. By default the child takes its i-th state in the i-th interval.
    """

    def __init__(
        self,
        child: Discrete,
        parent: Continuous,
        cuts: Sequence[object],
        probabilities: object = None,
    ) -> None:
        if isinstance(probabilities, Prepared):  # whose basis has the cuts
            super().__init__(probabilities.value)
            return
        variables = family(child, [parent])
        if not isinstance(child, Discrete) or not isinstance(parent, Continuous):
            raise SymMoTBFError("a threshold needs a discrete child and a continuous parent")
        inner = [
            numbers.real(c, f"a cut on {parent.name!r}") for c in np.ravel(np.array(cuts, object))
        ]
        if any(a >= b for a, b in pairwise(map(float, [parent.low, *inner, parent.high]))):
            raise SymMoTBFError(
                f"the cuts of {child.name!r} must rise, strictly inside {parent}: {cuts}"
            )
        shape = len(inner) + 1, len(child.states)
        if probabilities is None and shape[0] != shape[1]:
            raise SymMoTBFError(
                f"{child.name!r} has {shape[1]} states for {shape[0]} intervals; "
                "give one state for each interval, or probabilities"
            )
        what = f"the probabilities of {child.name!r}, a row for each interval,"
        rows = np.identity(shape[0], int) if probabilities is None else probabilities
        table, arithmetic = numbers.read_array(by_parent_states(rows, (), what, child.states), what)
        check_shape(table, (), shape, what)
        exact = arithmetic.held_exactly
        low, high = parent.ends(exact)
        basis = Basis.steps([low, *(numbers.convert(c, exact) for c in inner), high], (), exact)
        form = Form(variables, {parent.name: basis}, table, arithmetic)
        has_floats = parent.has_floats or any(map(numbers.is_float, inner))
        super().__init__(validated(form.beside_floats() if has_floats else form))

    @property
    def cuts(self) -> tuple[float, ...]:
        return tuple(map(float, self.form.bases[self.parents[0].name].cuts[1:-1]))

    def replaced(self, **arguments: Any) -> Self:
        (parent,), (basis,) = self.parents, self.form.bases.values()
        if "probabilities" not in arguments:
            table = self.form.coefficients
            arguments["probabilities"] = numbers.elementwise(self.arithmetic.shown, table)
        return super().replaced(**{"parent": parent, "cuts": basis.cuts[1:-1]} | arguments)

    def with_form(self, form: Form) -> Self:
        parent, child = form.variables
        return self.replaced(child=child, parent=parent, probabilities=Prepared(form))


class InputCPD(CPD):
    """A root with no distribution, which is always observed.

    With a `value` it is held there, as an intervention holds a continuous variable.
    """

    latex_relation = STATEMENT

    def __init__(self, child: Variable, value: object = None) -> None:
        super().__init__(child)
        self.value: numbers.Number = None if value is None else encoded(child, value)
        if isinstance(child, Continuous) and self.value is not None:
            domain = Basis.steps(child.ends(False), (), False)
            if domain.region_at(float(self.value)) is None:
                raise SymMoTBFError(f"{value} is outside the domain of {child}")

    @property
    def arithmetic(self) -> Arithmetic:  # type: ignore[override]
        return Arithmetic.of(self.child.has_floats or numbers.is_float(self.value), False)

    def factors(self) -> list[Form]:
        return [] if self.value is None else [point_form(self.child, self.value)]

    def log_density(self, columns: Columns) -> np.ndarray:
        column = columns[self.child.name]
        is_other = False if self.value is None else column != float(self.value)
        return np.where(is_other, -np.inf, np.zeros(len(column)))

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        if self.value is None:
            raise self.unobserved()
        return np.full(size, self.value, float if isinstance(self.child, Continuous) else np.intp)

    def unobserved(self) -> SymMoTBFError:
        return SymMoTBFError(
            f"{self.child.name!r} is an input with no distribution: give it one value"
        )

    def replaced(self, **arguments: Any) -> Self:
        if isinstance(self.child, Discrete) and self.value is not None:
            arguments.setdefault("value", self.child.states[self.value])  # not its code
        return super().replaced(**arguments)

    def exact(self) -> CPD:
        if isinstance(self.value, float):
            return self.replaced(child=self.child.exact(), value=constants.decimal(self.value))
        return self.replaced(child=self.child.exact())

    def _text(self) -> str:
        if self.value is None:
            return "always observed"
        return f"held at {described([self.child], [self.value])}"

    def latex(self, digits: int = 4) -> str:
        return latex_text(self._text())
