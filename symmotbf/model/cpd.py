"""The conditional probability distribution (CPD) of a child given its parents.

Scoring and sampling need only its log density and its draws. Exact inference needs it as MoTBF
factors, after which an engine knows nothing of its class.
"""

from __future__ import annotations

import abc
import copy
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import sympy

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.latex import latex_text, takes_symbols
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.splines import in_pieces
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable, as_tuple, distinct
from symmotbf.display.protocols import Sizes
from symmotbf.display.reports import document, notebook, typesetting
from symmotbf.errors import SymMoTBFError

STATEMENT = r" \colon \quad "  # the `latex_relation` of a CPD that is not written as a density
_Value = TypeVar("_Value")


class Kind(NamedTuple):
    """How a class of CPD is saved: as its `arrays` of floats, or by `write` and `read`."""

    cpd_class: type[CPD]
    write: Callable[..., Mapping[str, object]] | None = None
    read: Callable[..., CPD] | None = None
    arrays: tuple[str, ...] = ()


# By its name in a file. A class enters itself with `kind=`; io/json_cpds.py enters the others.
KINDS: dict[str, Kind] = {}


def family(child: Variable, parents: Iterable[Variable]) -> tuple[Variable, ...]:
    """The parents and then the child, checked to be distinct variables."""
    return distinct((*as_tuple(parents), child), "a CPD's child and parents")


def n_pieces(child: Variable, basis: Basis | None) -> int | None:
    """The intervals on which a continuous child has a density, and its atoms."""
    if basis is None or isinstance(child, Discrete):
        return None
    return sum(map(bool, basis.terms)) + len(child.atoms)


class CPD(abc.ABC):
    """The distribution of `child` given `parents`.

    A new kind implements `log_density` and `draw`, which is all that scoring and sampling need,
    and `factors` if it has an MoTBF form, which is all that exact inference needs. To be saved it
    gives a `kind`, and the attributes that its constructor takes as arrays of floats::

        class PoissonCPD(CPD, kind="poisson", fields=["rate"])
    """

    arithmetic = Arithmetic.FLOAT
    parameters: frozenset[sympy.Symbol] = frozenset()
    n_parameters = 0
    n_rows: int | None = None  # of the data that it was learned from
    cases: Any = None  # that `update` learned it from, for the next update; they are not saved
    lost = 0.0  # the nats a row that the limit on cliques is estimated to have cost its fit
    has_regions = False  # whether exact inference needs regions that are not boxes for it
    is_singular = False  # whether the child can be an exact function of continuous parents
    is_positive = False  # True only if no value of the child is ever impossible

    latex_relation = " = "  # between the name of the density and what `latex` gives

    def __init_subclass__(cls, kind: str | None = None, fields: Sequence[str] = ()) -> None:
        # A class may be defined again, as in a notebook, but may not displace a reader.
        if kind is not None and not (kind in KINDS and KINDS[kind].read):
            KINDS[kind] = Kind(cls, arrays=tuple(fields))
        if inspect.isfunction(latex := vars(cls).get("latex")):
            cls.latex = takes_symbols(latex)  # type: ignore[method-assign]

    def __init__(self, child: Variable, parents: Iterable[Variable] = ()) -> None:
        variables = family(child, parents)
        self.child, self.parents = variables[-1], variables[:-1]

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__:
            raise AttributeError(f"a CPD is immutable: {name} cannot be changed")
        object.__setattr__(self, name, frozen(value))

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a CPD is immutable: {name} cannot be deleted")

    @property
    def variable(self) -> Variable:
        """The child as a network shows it."""
        return self.child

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

    def cuts_along(self, parent: Continuous) -> list[float]:
        """Where the CPD changes formula as a parent rises."""
        bases = (form.bases.get(parent.name) for form in self.factors() or ())
        return sorted({float(cut) for basis in bases if basis for cut in basis.cuts[1:-1]})

    def usual_range(self, parent: Continuous) -> tuple[float, float] | None:
        """Where nearly all of a parent's data lay, if the CPD knows."""
        return None

    @property
    def resolution(self) -> dict[Name, int]:
        """For each parent, its states or the cells into which it is cut."""
        return {
            p.name: len(p.states) if isinstance(p, Discrete) else len(self.cuts_along(p)) + 1
            for p in self.parents
        }

    @property
    def sizes(self) -> Sizes:
        """How large its formula is, found without writing that."""
        return Sizes(None, None, self.n_parameters)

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
        states = (len(v.states) for v in self.variables if isinstance(v, Discrete))
        check_size(self.variables, states, factors[0].exact)
        factors = list(map(in_pieces, factors))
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

    def replaced(self, **arguments: Any) -> Self:
        """The CPD constructed again, with these arguments changed.

        The constructor's other arguments are read from the attributes of the same names.
        """
        constructor, names = _constructor(type(self))
        for name in names - arguments.keys():
            arguments[name] = getattr(self, name)
        return constructor(**arguments)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, and none of the user's rows."""
        return {name: value for name, value in vars(self).items() if name != "cases"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        frozen(tuple(state.values()))  # NumPy's pickles and copies can be written to
        vars(self).update(state)

    def learned_from(self, n_rows: int | None, cases: Any = None) -> Self:
        """The same CPD, known to have been learned from so many rows, or from these cases."""
        cpd = copy.copy(self)
        vars(cpd).update(n_rows=n_rows, cases=cases)
        return cpd

    @property
    def title(self) -> str:
        given = " | " + ", ".join(str(p.name) for p in self.parents) if self.parents else ""
        return f"{type(self).__name__}({self.child.name}{given})"

    def __repr__(self) -> str:
        return self.title

    def __str__(self) -> str:
        return f"{self.title}\n{self._text()}"

    def _text(self) -> str:
        return str(self.potential) if self.factors() else "no MoTBF form"

    @takes_symbols
    def latex(self, digits: int = 4) -> str:
        """The conditional density in LaTeX. In any subclass too, it takes `symbols`."""
        return self.potential.latex(digits) if self.factors() else latex_text(self.title)

    def latex_lines(self, digits: int, complete: bool) -> list[str]:
        """Its definition in a document, as lines that fit the page."""
        return typesetting.definition(*document.equation(self, digits))

    def _repr_latex_(self) -> str | None:
        return notebook.cpd_latex(self)

    def _repr_html_(self) -> str | None:
        return notebook.cpd_html(self)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the child's distribution as its parents vary, and return the Matplotlib axes."""
        from symmotbf.display.plots.conditional import plot_conditional

        return plot_conditional(self, ax, **style)


def frozen(value: _Value) -> _Value:
    """The value, its arrays made read-only: a change would bypass every check and cache."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, Form):
        value.coefficients.flags.writeable = False
    elif isinstance(value, tuple):
        for part in value:
            frozen(part)
    return value


@cache
def _constructor(cls: type) -> tuple[type, frozenset[str]]:
    """The class of a changed copy, and the names of its arguments.

    A user's constructor on top of a built-in CPD takes arguments that we cannot know, so there
    the copy is of the built-in class.
    """
    ours = next(base for base in cls.__mro__ if base.__module__.startswith("symmotbf."))
    initializer = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if initializer not in ours.__mro__ and not inspect.isabstract(ours):
        cls = ours
    return cls, frozenset(inspect.signature(cls).parameters)
