"""A query's factors as tables over finite variables, with their observed axes still to read."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns, scaled_logs_at, signed_log
from symmotbf.algebra.form import MAX_AXES, Form
from symmotbf.algebra.scaling import rescaled, weighted
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.tables.arrays import SMALL
from symmotbf.inference.exact.tables.grids import Cells, Functions, Nodes
from symmotbf.inference.exact.tables.readout import Readout
from symmotbf.inference.planning.schedule import Problem, Request
from symmotbf.model.cpd import CPD


class NotTabular(SymMoTBFError):
    """Tables cannot give this answer, because several factors vary within a variable's cells."""


class Output(NamedTuple):
    """How a result becomes a posterior's coefficients: as it is, or through a readout."""

    variables: tuple[Any, ...]
    bases: dict[Name, Basis]
    readout: Readout | None = None

    def measure(self, exact: bool) -> np.ndarray:
        """What each of the flattened coefficients adds to the total."""
        vectors = [
            self.bases[v.name].measure(v.atoms_as(exact))
            if v.name in self.bases
            else np.ones(len(v.states), object if exact else float)
            for v in self.variables
        ]
        return reduce(lambda a, b: np.outer(a, b).ravel(), vectors)


class Tabulation:
    """The factors of a `Problem`, one for each slot.

    A slot is in `constants` if evidence does not change it. Otherwise it is in `observed`, as a
    form whose hidden axes are over grids and have no basis; in `weights`, as the name of a discrete
    variable with a likelihood; or in `pointwise`, as a CPD that has no MoTBF form.
    """

    def __init__(self, query: Query, maximize: bool = False, small: int = SMALL) -> None:
        self.query, self.findings = query, query.findings
        self.exact = self.findings.arithmetic.held_exactly
        self.problem = Problem(small=small, max_entries=query.max_entries)
        self.constants: dict[int, np.ndarray] = {}
        self.observed: dict[int, Form] = {}
        self.weights: dict[int, Name] = {}
        self.pointwise: dict[int, CPD] = {}
        self.log_scale = 0.0
        self.ids: dict[Name, int] = {}
        self.fixed: dict[Name, int] = {}  # a variable with one state needs no axis
        self.densities: dict[Name, tuple[int, Form]] = {}  # own slot, and own form

        forms, others = list(query.factors[0]), query.factors[1]
        self.grids = self._grids(forms) if any(form.bases for form in forms) else {}
        self._add_variables([form.variables[-1] for form in forms] + [c.child for c in others])
        for form in forms:
            if form.bases:
                self._add_continuous(form, maximize)
            else:
                self._add(form, form.variables[-1].name)
        for cpd in others:
            scope = tuple(self.ids[v.name] for v in cpd.variables if v.name in self.ids)
            self.pointwise[self.problem.add_factor(scope, self.ids.get(cpd.child.name))] = cpd
        for name, form in self.findings.weights.items():
            if not form.bases:
                self.weights[self.problem.add_factor(self._scope([name]))] = name
        # A factor of its own for the exponent that far evidence gives all of a table alike, since
        # adding that to the table's logarithms would wipe out their differences.
        is_needed = any(form.bases for form in self.observed.values())
        self.shift = self.problem.add_factor(()) if is_needed else None
        if maximize:
            self.problem.heads = [None] * len(self.problem.heads)
        self._relevant: set[Name] | None = None
        self.outputs = [self._add_request(group) for group in query.groups]

    def _grids(self, forms: list[Form]) -> dict[Name, Cells | Nodes]:
        """A grid for each hidden continuous variable; weights on it join its own factor."""
        points, weights = self.findings.points, self.findings.weights
        own, others = {}, defaultdict(list)
        for position, form in enumerate(forms):
            head: Any = form.variables[-1]
            if head.name in form.bases and head.name not in points:
                if head.name in weights:
                    forms[position], log_scale = rescaled(weighted(form, weights[head.name]))
                    self.log_scale += log_scale
                own[head.name] = head, forms[position]
            for name, basis in form.bases.items():
                if name != head.name:
                    others[name].append(basis)
        grids: dict[Name, Cells | Nodes] = {}
        in_joints = {name for group in self.query.groups if len(group) > 1 for name in group}
        for name, (variable, form) in own.items():
            is_flat = all(basis.is_stepwise for basis in others[name])
            if is_flat:
                form.measure(name)  # refuses a likelihood that outgrows the density
            elif self.exact:
                raise NotTabular(f"Gauss nodes for {name!r} would not be exact")
            kind = Nodes if not is_flat else Functions if name in in_joints else Cells
            grids[name] = kind(variable, form.bases[name], others[name])
        return grids

    def _add_variables(self, variables: list[Any]) -> None:
        points, grids = self.findings.points, self.grids
        for variable in variables:
            name = variable.name
            if name in grids:
                self.ids[name] = self.problem.add_variable(name, grids[name].size)
            elif name not in points:
                if len(variable.states) > 1:
                    self.ids[name] = self.problem.add_variable(name, len(variable.states))
                else:
                    self.fixed[name] = 0

    def _scope(self, names: list[Name]) -> tuple[int, ...]:
        ids = self.ids
        return tuple([ids[name] for name in names if name in ids])

    def _add(self, form: Form, head: Name | None) -> int:
        scope = self._scope(form.names)
        slot = self.problem.add_factor(scope, self.ids.get(head))
        if len(scope) == len(form.variables):
            self.constants[slot] = form.coefficients
        else:
            self.observed[slot] = form
        return slot

    def _on_grids(self, form: Form, head: Name) -> Form:
        """The form with the axes of its hidden continuous parents over their grids."""
        array, bases = form.coefficients, {}
        for name, basis in form.bases.items():
            if name in self.grids and name != head:
                array = self.grids[name].other_table(array, form.axis(name), basis)
            else:
                bases[name] = basis
        return Form(form.variables, bases, array, form.arithmetic)

    def _add_continuous(self, form: Form, maximize: bool) -> None:
        head = form.names[-1]
        self.problem.check(self._scope(form.names))
        if head in self.grids:
            # The child's axis shrinks most, so it goes first.
            table = self._on_grids(self._own_table(form, self.grids[head], maximize), head)
            is_normalised = (
                head not in self.findings.weights and type(self.grids[head]) is not Functions
            )
            self.densities[head] = self._add(table, head if is_normalised else None), form
            return
        if head in form.bases:  # keep an observed density at most one, as all other factors are
            form, log_scale = rescaled(form)
            self.log_scale += log_scale
        self._add(self._on_grids(form, head), head)

    def density(self, name: Name) -> Form:
        """A hidden variable's own factor, on its parents' grids but still in its own basis."""
        return self._on_grids(self.densities[name][1], name)

    def _own_table(self, form: Form, grid: Cells | Nodes, maximize: bool) -> Form:
        head = form.names[-1]
        if not maximize:
            table = grid.own_table(form.coefficients, form.coefficients.ndim - 1)
            are_masses = type(grid) is not Functions and form.acts_by_boxes
            table = np.maximum(table, 0) if are_masses and not self.exact else table  # rounding
        elif isinstance(grid, Cells):
            for name in [name for name in form.names if name in self.findings.points]:
                form = form.restricted(name, self.findings.points[name])
            shape = form.coefficients.shape
            rows, inverse = np.unique(
                form.coefficients.reshape(-1, shape[-1]), axis=0, return_inverse=True
            )
            table = np.maximum(grid.suprema(rows)[0], 0)[inverse].reshape(*shape[:-1], grid.size)
        else:
            raise NotTabular(
                "the most probable explanation needs at most one factor varying within a cell, "
                f"and {head!r} has several; use map() or sample()"
            )
        bases = {name: basis for name, basis in form.bases.items() if name != head}
        return Form(form.variables, bases, table, form.arithmetic)

    def _add_request(self, group: tuple[Name, ...]) -> Output:
        variables = tuple(map(self.query.model.variables.__getitem__, group))
        scope = self._scope(list(group))
        if len(group) > MAX_AXES:
            raise TooLargeError(
                f"a joint posterior has at most {MAX_AXES} variables, not {len(group)}"
            )
        if self.grids.keys().isdisjoint(group):
            self.problem.requests.append(Request(scope))
            return Output(variables, {})
        if len(group) == 1:
            readout = self._add_readout(group[0])
            return Output(variables, {group[0]: readout.basis}, readout)
        self.problem.check(scope)
        output = Output(variables, {n: self._cells(n).fine for n in group if n in self.grids})
        measure = output.measure(self.exact).reshape([self.problem.sizes[v] for v in scope])
        self.constants[slot := self.problem.add_factor(scope)] = measure
        self.problem.requests.append(Request(scope, without=slot))
        return output

    def _cells(self, name: Name) -> Cells:
        if not isinstance(grid := self.grids[name], Cells):
            raise NotTabular(f"several factors vary within the cells of {name!r}")
        return grid

    def _add_readout(self, name: Name) -> Readout:
        slot, form = self.densities[name]
        scope = self.problem.scopes[slot]
        by_cell = self._has_evidence_below(name) and self._cells(name).size > 1
        self.problem.requests.append(Request(scope if by_cell else scope[:-1], without=slot))
        leaves = self.query.model[name].leaf_table()
        if leaves is not None:
            bases = {parent: basis for parent, basis in form.bases.items() if parent != name}
            leaves = Form(form.variables[:-1], bases, leaves.astype(float))
            leaves = None if self.exact else self._on_grids(leaves, name)
        n_boxes = self.problem.entries(scope[:-1])
        return Readout(self.density(name), leaves, n_boxes, self.grids[name], by_cell)

    def _has_evidence_below(self, name: Name) -> bool:
        if self._relevant is None:
            model, findings = self.query.model, self.findings
            with_evidence = [*findings.points, *findings.weights]
            parents = (parent.name for name in with_evidence for parent in model[name].parents)
            self._relevant = set(model.ancestors(parents))
        return name in self._relevant

    def inputs(self) -> list[Any]:
        """For each slot its table, or None if that depends on the evidence."""
        return list(map(self.constants.get, range(len(self.problem.scopes))))

    def one_row(self, findings: Findings) -> tuple[Columns, Columns]:
        """One set of evidence as the columns and weights of a single row."""
        forms = {name: findings.weights[name].as_float() for name in self.weights.values()}
        return findings.columns(), {name: f.coefficients[:, None] for name, f in forms.items()}

    def varying(
        self, columns: Columns, weights: Columns, size: int
    ) -> dict[int, tuple[np.ndarray, bool]]:
        """The factors that evidence changes, rows last, and whether each is in logarithms."""
        columns = {**columns, **dict.fromkeys(self.fixed, np.zeros(size, np.intp))}
        varying, shifts = {}, np.zeros(size)
        for slot, form in self.observed.items():
            if form.bases:
                logs, shift = scaled_logs_at(form, columns)
                varying[slot], shifts = (np.moveaxis(logs, 0, -1), True), shifts + shift
            else:
                varying[slot] = _rows(form, columns), False
        if self.shift is not None:
            varying[self.shift] = shifts, True
        for slot, cpd in self.pointwise.items():
            varying[slot] = np.moveaxis(cpd.log_table(columns, size)[1], 0, -1), True
        for slot, name in self.weights.items():
            varying[slot] = weights[name][0] if name in self.fixed else weights[name], False
        return varying

    def logs(self, columns: Columns, weights: Columns, size: int) -> list[np.ndarray]:
        """The logarithm of every factor, with a last axis for the rows."""
        factors = {slot: (table[..., None], False) for slot, table in self.constants.items()}
        factors |= self.varying(columns, weights, size)
        with np.errstate(divide="ignore"):
            return [a if is_log else signed_log(a) for _, (a, is_log) in sorted(factors.items())]


def _rows(form: Form, columns: Columns) -> np.ndarray:
    """A table at each row's observed states, the rows' axis last."""
    given = [name for name in form.names if name in columns]
    array = form.aligned([name for name in form.names if name not in columns] + given)
    hidden, index = array.shape[: -len(given)], columns[given[0]]
    for name, size in zip(given[1:], array.shape[len(hidden) + 1 :], strict=True):
        index = index * size + columns[name]
    return array.reshape(*hidden, -1).take(index, axis=-1)
