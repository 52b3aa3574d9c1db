"""What `fit_parameters`, `fit_em` and `update` share: the rows, and a template that holds them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import gaps
from symmotbf.algebra.numbers import Bools
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.errors import SymMoTBFError, abridged
from symmotbf.inference.batch.expectations import Expectations, expectations_of
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.data.missingness import (
    EM_ITERATIONS,
    EM_TOLERANCE,
    gaps_above_values,
    informative_gaps,
    warn_of_bias,
)
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.weights import read_weights
from symmotbf.learning.parameters.complete import complete_cases, rows_in
from symmotbf.learning.parameters.imagined import Imagination, among
from symmotbf.learning.parameters.regrowth import outgrown, regrown
from symmotbf.learning.parameters.space import ParameterSpace
from symmotbf.learning.parameters.widening import read_widened, recoded, widened
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.smooth import SmoothCPD
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.model import Model

Statistics: TypeAlias = Mapping[Name, list]  # for each CPD that learns, those of its cases

_TRACE = 1e-12  # a probability that counts only in a row that is otherwise impossible
_LEAST_ROWS_TO_KEEP = 10  # that a parent's state is still worth, if no new row speaks of it
_LEAST_ROWS_TO_REGROW = 5  # fewer say less about a shape than the template does


class Refit:
    """A frame's `columns` and `weights`, encoded for a template's widened `variables`."""

    def __init__(self, template: ParameterSpace, frame: pd.DataFrame, weights: Any, unseen: str):
        frame, weights = read_weights(frame, weights)
        if not weights.all():
            frame, weights = frame[weights > 0], weights[weights > 0]
        self.template, self.weights, self.labels = template, weights, frame.index
        self.variables, self.columns = read_widened(template, frame, unseen)
        self.outgrown = outgrown(template, self.variables, self.columns, weights)
        self.imagination = Imagination(template.model, self._as_before(template.model.inputs))
        if template.unlearnable:
            titles = abridged(
                [template.model[name].title for name in template.unlearnable], shown=str
            )
            warnings.warn(
                f"these CPDs cannot learn, and stay as they are: {titles}; "
                "list them in fixed= if that is meant",
                stacklevel=3,
            )

    def needs_em(self) -> bool:
        """Whether learning each family from its complete rows may be biased."""
        names = [name for name, column in self.columns.items() if (~gaps(column)).sum() > 1]
        columns = [self.columns[name] for name in names]
        if not any(gaps(column).any() for column in columns):
            return False
        weights = dict.fromkeys(range(len(names)), self.weights)
        table = Table.of_columns([self.variables[name] for name in names], columns, weights)
        own = (self.template.model.parents[name] for name in names)
        parents = [frozenset(names.index(p) for p in some if p in names) for some in own]
        # A vector is learned whole, so a row that has only some of its components is lost too.
        vectors = (vector.names for vector in self.template.model.vectors.values())
        parts = ([gaps(self.columns[n]) for n in own if n in self.columns] for own in vectors)
        is_partial = any((np.any(part, axis=0) != np.all(part, axis=0)).any() for part in parts)
        is_lost = is_partial or gaps_above_values(table, parents).any()
        return bool(is_lost and informative_gaps(table))

    def by_em(
        self, space: ParameterSpace, start: list[CPD], m_step: Callable[[Statistics], list[CPD]]
    ) -> list[CPD]:
        """The CPDs that `m_step` gives back from the statistics that they themselves expect."""
        cpds, last = start, math.inf
        try:
            expectations = expectations_of(space.model, self.columns, self.weights)
            for _ in range(EM_ITERATIONS):
                fit, statistics = self._e_step(expectations, space, cpds)
                cpds = m_step(statistics)
                if abs(fit - last) < EM_TOLERANCE:  # with a prior it may also fall
                    break
                last = fit
        except SymMoTBFError as error:
            warn_of_bias(error)
            return start
        return cpds

    def _e_step(
        self, expectations: Expectations, space: ParameterSpace, cpds: list[CPD]
    ) -> tuple[float, Statistics]:
        """The mean log density and the statistics, past any zero that the complete rows left."""
        for tried in (cpds, map(_without_zeros, cpds)):
            model = Model(tried, space.model.max_entries)
            logs, statistics = expectations.under(model, space.summaries)
            if (logs > -np.inf).all():
                return float(np.average(logs, weights=self.weights)), statistics
        raise SymMoTBFError(f"the row {self.labels[logs.argmin()]!r} is impossible")

    def _as_before(self, names: Iterable[Name]) -> dict[Name, np.ndarray]:
        """Some columns in the template's own codes, in which a new state is a gap."""
        columns = {name: self.columns[name] for name in names if name in self.columns}
        for name, codes in self.template.model.codes.items():
            if name in columns and isinstance(new := self.variables[name], Discrete):
                old_codes = np.array([*(codes.get(state, -1) for state in new.states), -1])
                columns[name] = old_codes[columns[name]]
        return columns

    def imagined(self, name: Name, worth: float) -> Cases:
        """What a CPD of the template knows, as cases that are worth so many rows."""
        cases, old = self.imagination.cases(name, worth), self.template.model.variables
        columns = {v: recoded(x, old[v], self.variables[v]) for v, x in cases.columns.items()}
        weights = cases.weights
        is_forgetting = worth < (self.template.model[name].n_rows or 0)
        for parent, is_absent in self._absent_states(name).items() if is_forgetting else ():
            totals = np.bincount(columns[parent], weights, len(is_absent)) + 1e-300
            boosts = np.where(is_absent, np.maximum(_LEAST_ROWS_TO_KEEP / totals, 1), 1)
            weights = weights * boosts[columns[parent]]
        return Cases(columns, weights)

    def _absent_states(self, name: Name) -> dict[Name, Bools]:
        """For each discrete parent that the rows always have, the states that none of them has."""
        absent = {}
        for parent in (own.name for own in self.template.model[name].parents):
            variable, column = self.variables[parent], self.columns.get(parent)
            if isinstance(variable, Discrete) and column is not None and not gaps(column).any():
                absent[parent] = np.bincount(column, minlength=len(variable.states)) == 0
        return absent

    def unreached(self) -> dict[Name, Cases]:
        """For CPDs that are learned afresh, what they know of parents' states that no row has."""
        model, found = self.template.model, {}
        for name in self.template.summaries:
            if not (isinstance(model[name], SmoothCPD) or name in self.outgrown):
                continue
            absent = self._absent_states(name)
            if len(self.weights) and any(states.any() for states in absent.values()):
                cases = self.imagined(name, model[name].n_rows or self.weights.sum())
                kept = np.any([states[cases.columns[v]] for v, states in absent.items()], axis=0)
                if kept.any():
                    found[name] = among(cases, kept)
        return found

    def space(self, imagined: Mapping[Name, Cases]) -> ParameterSpace:
        """The template's parameters, with room for the rows and for these further cases."""
        model, cpds = self.template.model, []
        for name, cpd in model.nodes.items():
            is_widened = any(self.variables[v.name] != v for v in cpd.variables)
            if name in self.outgrown:
                cases = [imagined[name]] if name in imagined else []
                if all(member in self.columns for member in model.family(name)):
                    cases.append(complete_cases(model, name, self.columns, self.weights))
                if is_widened or sum(map(rows_in, cases)) >= _LEAST_ROWS_TO_REGROW:
                    cpd = regrown(cpd, self.variables, cases)
            elif is_widened:
                cpd = widened(cpd, self.variables)
            cpds.append(cpd)
        if all(new is old for new, old in zip(cpds, model.nodes.values(), strict=True)):
            return self.template
        return self.template.over(Model(cpds, model.max_entries))


def _without_zeros(cpd: CPD) -> CPD:
    if not isinstance(cpd, TabularCPD):
        return cpd
    rows = cpd.leaf_stack.coefficients + _TRACE
    return cpd.with_leaves(rows / rows.sum(axis=1, keepdims=True))
