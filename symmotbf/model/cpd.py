"""What every conditional probability distribution offers, and those held as one normal form."""

from __future__ import annotations

import abc
import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy

from symmotbf.algebra import maps
from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.potential import Potential, with_parameters
from symmotbf.algebra.variables import Discrete, Variable, as_tuple, distinct
from symmotbf.errors import SymMoTBFError
from symmotbf.model import draws, reports
from symmotbf.model.validation import described, exactly_normalized, validated


def family(child: Variable, parents: Iterable[Variable]) -> tuple[Variable, ...]:
    """The parents and then the child, checked to be distinct variables."""
    return distinct((*as_tuple(parents), child), "a CPD's child and parents")


class CPD(abc.ABC):
    """The distribution of `child` given `parents`.

    A new kind implements `log_density` and `draw`, which is all that scoring and sampling need,
    and `factors` if it has an MoTBF form, which is all that exact inference needs.
    """

    arithmetic = Arithmetic.FLOAT
    parameters: frozenset[sympy.Symbol] = frozenset()
    n_parameters = 0
    is_singular = False  # whether the child can be an exact function of continuous parents
    is_positive = False  # True only if no value of the child is ever impossible

    def __init__(self, child: Variable, parents: Iterable[Variable] = ()) -> None:
        variables = family(child, parents)
        self.child, self.parents = variables[-1], variables[:-1]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            raise AttributeError(f"a CPD is immutable: {name} cannot be changed")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a CPD is immutable: {name} cannot be deleted")

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The parents, then the child."""
        return (*self.parents, self.child)

    @abc.abstractmethod
    def log_density(self, columns: Columns) -> np.ndarray:
        """The child's log density, or log probability, at each row of complete encoded columns."""

    @abc.abstractmethod
    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        """An encoded value of the child for each row of the parents' columns."""

    def factors(self) -> list[Form] | None:
        """Forms that multiply to the CPD, once any variables of their own are summed out.

        Each is a distribution of its last variable given its others. None if there are no such.
        """
        return None

    def leaf_table(self) -> np.ndarray | None:
        """Where many boxes of the one factor share a distribution: which one each box has."""
        return None

    def log_table(self, columns: Columns, size: int) -> tuple[list[Discrete], np.ndarray]:
        """The variables without a column, all discrete, and `log_density` by row and state."""
        free: list[Any] = [variable for variable in self.variables if variable.name not in columns]
        shape = [len(variable.states) for variable in free]
        check_size(free, [size, *shape], exact=False)
        states = np.indices(shape).reshape(len(free), math.prod(shape))
        rows = {v.name: np.tile(codes, size) for v, codes in zip(free, states, strict=True)}
        given = (variable.name for variable in self.variables if variable.name in columns)
        rows |= {name: np.repeat(columns[name], math.prod(shape)) for name in given}
        return free, self.log_density(rows).reshape(size, *shape)

    @property
    def potential(self) -> Potential:
        """The CPD as one potential over its parents and child."""
        if not (factors := self.factors()):
            raise SymMoTBFError(f"{self.title} has no MoTBF form; to_motbf() can give it one")
        product, own = factors[0], {variable.name for variable in self.variables}
        for position, factor in enumerate(factors[1:], 2):
            needed = own.union(*(later.names for later in factors[position:]))
            product = product * factor
            product = product.marginalized([name for name in product.names if name not in needed])
        return Potential.of(product.spanning(self.variables))

    def exact(self) -> CPD:
        """The same CPD in rationals, normalised exactly."""
        raise SymMoTBFError(f"{self.title} has no exact form; call to_motbf() first")

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        """The CPD with parameters filled in."""
        return self

    def _replaced(self, **attributes: Any) -> Self:
        """A copy with other attributes, and without what was cached."""
        twin = copy.copy(self)
        for name in list(vars(twin)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(twin)[name]
        vars(twin).update(attributes)
        return twin

    @property
    def title(self) -> str:
        given = " | " + ", ".join(str(p.name) for p in self.parents) if self.parents else ""
        return f"{type(self).__name__}({self.child.name}{given})"

    def __repr__(self) -> str:
        return self.title

    def __str__(self) -> str:
        return f"{self.title}\n{self._text()}"

    def _text(self) -> str:
        return str(self.potential)

    def latex(self, digits: int = 4) -> str:
        """The conditional density in LaTeX."""
        return self.potential.latex(digits)

    def _repr_latex_(self) -> str | None:
        return reports.cpd_latex(self)

    def _repr_html_(self) -> str | None:
        return reports.cpd_html(self)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the child's distribution as its parents vary, and return the Matplotlib axes."""
        from symmotbf.model import plots

        return plots.plot_conditional(self, ax, **style)


class FormCPD(CPD):
    """A CPD held as one normalised form over its parents and, last, its child."""

    def __init__(self, form: Form) -> None:
        super().__init__(form.variables[-1], form.variables[:-1])
        self.form = form
        self.is_positive = _is_positive(form)

    @property
    def arithmetic(self) -> Arithmetic:  # type: ignore[override]
        return self.form.arithmetic

    @property
    def parameters(self) -> frozenset[sympy.Symbol]:  # type: ignore[override]
        return self.form.parameters

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        *parents, child = self.form.coefficients.shape
        return math.prod(parents) * (child - 1)

    def factors(self) -> list[Form]:
        return [self.form]

    @cached_property
    def _floats(self) -> Form:
        form = self.form.as_float()
        for name, basis in form.bases.items():
            if basis.is_stepwise and name != self.child.name:
                form = form.embedded(name, maps.steps(basis))
        return form

    def _rows(self, columns: Columns, size: int) -> np.ndarray:
        """Each row's place among the parents' states and regions."""
        form, rows = self._floats, np.zeros(size, np.intp)
        for name, width in zip(form.names[:-1], form.coefficients.shape, strict=False):
            column = columns[name]
            rows *= width
            rows += (
                np.minimum(form.bases[name].locate(column), width - 1)
                if name in form.bases
                else column
            )
        return rows

    @cached_property
    def _sampler(self) -> Any:
        """One sampler for all boxes, if the parents act only by choosing a box."""
        form, name = self._floats, self.child.name
        if not all(basis.is_stepwise for other, basis in form.bases.items() if other != name):
            return None
        rows = form.coefficients.reshape(-1, form.coefficients.shape[-1])
        return draws.sampler(self.child, form.bases.get(name), rows)

    def log_density(self, columns: Columns) -> np.ndarray:
        own = {name: columns[name] for name in self.form.names}
        if self.form.bases:
            return real_logs(logs_at(self._floats, own))
        child = own[self.child.name]
        entries = self._rows(own, len(child)) * self.form.coefficients.shape[-1] + child
        with np.errstate(divide="ignore"):
            return np.log(self._floats.coefficients.take(entries))

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        if self._sampler is None:
            return draws.draw_last(self._floats, columns, size, rng)
        return self._sampler.draw(self._rows(columns, size), rng)

    def _with_form(self, form: Form) -> Self:
        return self._replaced(
            form=form,
            child=form.variables[-1],
            parents=form.variables[:-1],
            is_positive=_is_positive(form),
        )

    def exact(self) -> CPD:
        return self._with_form(exactly_normalized(self.form.held_as(Arithmetic.EXACT)))

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        form = with_parameters(self.form, values)
        return self if form is self.form else self._with_form(validated(form))


def _is_positive(form: Form) -> bool:
    return not form.bases and np.count_nonzero(form.coefficients) == form.coefficients.size


def by_parent_states(
    values: Any, parents: Sequence[Variable], what: str, columns: Sequence[Any] | None = None
) -> Any:
    """Nested lists for an argument that may be keyed, or indexed, by the discrete parents' states.

    Each entry may in turn be keyed by `columns`, the labels of the last axis.
    """
    discrete = [parent for parent in parents if isinstance(parent, Discrete)]
    if discrete and isinstance(values, pd.Series | pd.DataFrame):
        values = _keyed(values, discrete)
    if not isinstance(values, Mapping) or not (discrete or () in values):
        return _in_order(values, columns, what)
    by_codes = {}
    for key, value in values.items():
        states = key if isinstance(key, tuple) else (key,)
        if len(states) != len(discrete):
            names = [parent.name for parent in discrete]
            raise SymMoTBFError(
                f"the key {key!r} of {what} must hold one state for each of {names}"
            )
        by_codes[tuple(p.code(state) for p, state in zip(discrete, states, strict=True))] = value

    def nested(codes: tuple[int, ...]) -> Any:
        if len(codes) < len(discrete):
            return [nested((*codes, code)) for code in range(len(discrete[len(codes)].states))]
        if codes not in by_codes:
            raise SymMoTBFError(f"{what} has no entry for {described(discrete, codes)}")
        return _in_order(by_codes[codes], columns, what)

    return nested(())


def _is_labelled(index: pd.Index) -> bool:
    return not isinstance(index, pd.RangeIndex) or index.start != 0 or index.step != 1


def _keyed(values: pd.Series | pd.DataFrame, discrete: list[Discrete]) -> Any:
    """A dict by index; or the rows as they stand, if the index is only pandas' own count."""
    names = [parent.name for parent in discrete]
    if len(names) > 1 and set(values.index.names) == set(names):
        values = values.reorder_levels(names)
    rows = list(values.iterrows() if isinstance(values, pd.DataFrame) else values.items())
    is_keyed = _is_labelled(values.index) or set(values.index) == set(discrete[0].states)
    return dict(rows) if is_keyed else [row for _, row in rows]


def _in_order(entry: Any, columns: Sequence[Any] | None, what: str) -> Any:
    """An entry with any labels put in the order of `columns`; labels are never just dropped."""
    if isinstance(entry, list) and any(isinstance(row, pd.Series | Mapping) for row in entry):
        return [_in_order(row, columns, what) for row in entry]
    if isinstance(entry, pd.DataFrame):
        if _is_labelled(entry.index):
            raise SymMoTBFError(f"{what} cannot be read by the labels of its rows; give an array")
        return [_in_order(row, columns, what) for _, row in entry.iterrows()]
    if isinstance(entry, pd.Series):
        is_keyed = _is_labelled(entry.index) or set(entry.index) == set(columns or ())
        entry = entry.to_dict() if is_keyed else entry.tolist()
    if not isinstance(entry, Mapping):
        return entry
    if columns is None:
        raise SymMoTBFError(f"{what} cannot be read by the labels {list(entry)}; give an array")
    if strangers := [label for label in entry if label not in columns]:
        raise SymMoTBFError(f"{strangers[0]!r} in {what} is not a state among {list(columns)}")
    return [entry.get(label, 0) for label in columns]


def check_shape(
    array: np.ndarray, parents: Sequence[Variable], last: Sequence[int], what: str
) -> None:
    """Refuse an array whose axes are not the discrete parents' and then `last`."""
    discrete = [parent for parent in parents if isinstance(parent, Discrete)]
    shape = (*(len(parent.states) for parent in discrete), *last)
    if array.shape != shape:
        leading = f", with leading axes for {[p.name for p in discrete]}" if discrete else ""
        raise SymMoTBFError(f"{what} must have shape {shape}{leading}, not {array.shape}")
