"""CPDs held as one normal form, and those whose parents act only by choosing a leaf.

In a conditional MoTBF the parents' values are divided into boxes, with one distribution of the
child in each. Those distributions are the leaves, and they are what sampling and EM work on.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import sympy

from symmotbf.algebra import maps
from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.substitution import with_parameters
from symmotbf.display.protocols import Sizes
from symmotbf.model import draws
from symmotbf.model.cpd import CPD, frozen, n_pieces
from symmotbf.model.validation import exactly_normalized, validated


class LeafCPD(CPD):
    """A CPD whose parents, if it `has_leaves`, only choose one of some distributions."""

    has_leaves = True

    @property
    @abc.abstractmethod
    def leaf_stack(self) -> Form:
        """The leaves in floats, as a form whose first variable says which leaf."""

    @abc.abstractmethod
    def leaves_of(self, columns: Columns, size: int) -> np.ndarray:
        """The leaf of each row of the parents' encoded columns."""

    @abc.abstractmethod
    def with_leaves(self, leaves: np.ndarray) -> LeafCPD:
        """The CPD with other coefficients in `leaf_stack`."""

    @property
    @abc.abstractmethod
    def partition(self) -> object:
        """A value that is equal for CPDs that choose their leaves alike."""

    @cached_property
    def _sampler(self) -> draws.Sampler:
        stack = self.leaf_stack
        return draws.sampler(self.child, stack.bases.get(self.child.name), stack.coefficients)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        return self._sampler.draw(self.leaves_of(columns, size), rng)


class FormCPD(LeafCPD):
    """A CPD held as one normalised form over its parents and, last, its child."""

    def __init__(self, form: Form) -> None:
        # A form's variables are already distinct, and EM makes many of these.
        self.child, self.parents = form.variables[-1], form.variables[:-1]
        self.form = form

    @cached_property
    def is_positive(self) -> bool:  # type: ignore[override]
        table = self.form.coefficients
        return not self.form.bases and np.count_nonzero(table) == table.size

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
        return frozen(form)

    def leaves_of(self, columns: Columns, size: int) -> np.ndarray:
        form, leaves = self._floats, np.zeros(size, np.intp)
        for name, width in zip(form.names[:-1], form.coefficients.shape, strict=False):
            column = columns[name]
            leaves *= width
            leaves += (
                np.minimum(form.bases[name].locate(column), width - 1)
                if name in form.bases
                else column
            )
        return leaves

    @property
    def has_leaves(self) -> bool:  # type: ignore[override]
        return self.form.acts_by_boxes

    @property
    def leaf_stack(self) -> Form:
        form = self._floats
        leaves = form.coefficients.reshape(-1, form.coefficients.shape[-1])
        return Form.stack(self.child, form.bases.get(self.child.name), leaves)

    def with_leaves(self, leaves: np.ndarray) -> LeafCPD:
        form = self._floats
        return self.with_form(form.with_coefficients(leaves.reshape(form.coefficients.shape)))

    @property
    def partition(self) -> object:
        form = self._floats
        return form.coefficients.shape[:-1], list(map(form.bases.get, form.names[:-1]))

    @property
    def sizes(self) -> Sizes:
        bases, shape = self.form.bases, self.form.coefficients.shape
        widths = zip(self.form.names[:-1], shape, strict=False)
        boxes = math.prod(bases[name].n_regions if name in bases else n for name, n in widths)
        return Sizes(boxes, n_pieces(self.child, bases.get(self.child.name)), math.prod(shape))

    def log_density(self, columns: Columns) -> np.ndarray:
        own = {name: columns[name] for name in self.form.names}
        if self.form.bases:
            return real_logs(logs_at(self._floats, own))
        child = own[self.child.name]
        entries = self.leaves_of(own, len(child)) * self.form.coefficients.shape[-1] + child
        with np.errstate(divide="ignore"):
            return np.log(self._floats.coefficients.take(entries))

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        if self.has_leaves:
            return super().draw(columns, size, rng)
        return draws.draw_last(self._floats, columns, size, rng)

    def with_form(self, form: Form) -> FormCPD:
        """The CPD around another normalised form, which is not checked."""
        return FormCPD(form)

    def exact(self) -> CPD:
        return self.with_form(exactly_normalized(self.form.held_as(Arithmetic.EXACT)))

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        form = with_parameters(self.form, values)
        return self if form is self.form else self.with_form(validated(form))
