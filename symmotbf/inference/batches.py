"""Whole frames at once, each row with its own gaps.

A row's unobserved variables fall into parts that no CPD connects. Rows that share a part are
answered together, whatever else they lack. Discrete gaps need not split the rows at all: such a
variable stays hidden, with a weight for each row that is one-hot where it is observed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra import maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.potential import encoded_array
from symmotbf.algebra.variables import Name
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError, TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.gaussian.route import gaussian_route
from symmotbf.inference.parts import (
    Masks,
    Part,
    doubtful,
    family,
    parts,
    patterns,
    reached,
    without_gaps,
)
from symmotbf.inference.question import Question
from symmotbf.inference.routes import route_for
from symmotbf.inference.rows import RowTables
from symmotbf.inference.schedule import eliminate, propagate
from symmotbf.inference.tabulation import NotTabular, Tabulation
from symmotbf.model.draws import Densities, sampler
from symmotbf.model.frames import gaps
from symmotbf.model.model import Model

_CHUNK_ENTRIES = 1 << 21
_MAX_CHUNK_ROWS = 1 << 13
# Costs are in multiplications for each row. Below the first, nothing is worth saving; a plan takes
# about as long to make as the second.
_CHEAP_COST = 2_000
_PLANNING_COST = 400_000
_ROWS_WORTH_SHARING = 20  # for each pattern of continuous gaps


class Stack(NamedTuple):
    """One variable's posterior in each of some rows, as coefficients in a shared basis."""

    variable: Any
    basis: Basis | None
    rows: np.ndarray

    def probabilities(self) -> np.ndarray:
        return self.rows

    def means(self) -> np.ndarray:
        assert self.basis is not None
        return self.rows @ maps.moments(self.basis, self.variable.atoms_as(False), 1, 0.0)

    def intervals(self, levels: Sequence[float]) -> np.ndarray:
        assert self.basis is not None
        rows = np.arange(len(self.rows)).repeat(len(levels))
        densities = Densities(self.variable, self.basis, self.rows)
        return densities.quantiles(rows, np.tile(levels, len(self.rows))).reshape(-1, len(levels))

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        return sampler(self.variable, self.basis, self.rows).draw(np.arange(len(self.rows)), rng)


class _Single(NamedTuple):
    """The same as a `Stack`, for one row's posterior of any kind."""

    variable: Any
    posterior: Any

    def probabilities(self) -> np.ndarray:
        return self.posterior.to_numpy()[None]

    def means(self) -> float:
        return self.posterior.mean()

    def intervals(self, levels: Sequence[float]) -> np.ndarray:
        return self.posterior.icdf(levels)

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        return encoded_array(self.variable, self.posterior.sample(1, rng))


Receiver = Callable[[np.ndarray, Any], None]  # gets row numbers and their `Stack`


class Batch:
    """Encoded columns with gaps, against one model. An absent column is all gaps.

    `run` gives each row's log density. With `targets` it passes their posteriors to `receive`, for
    the rows where they are hidden; it then skips whatever cannot matter to them, so only `-inf` is
    meaningful, and rows that turn out to be impossible may have been received.
    """

    def __init__(
        self,
        model: Model,
        columns: Columns,
        size: int,
        targets: Sequence[Name] = (),
        receive: Receiver = lambda rows, stack: None,
    ) -> None:
        if model.parameters:
            names = ", ".join(map(str, model.parameters))
            raise SymMoTBFError(f"a frame needs a network of numbers; use subs() for {names}")
        self.model, self.size, self.targets, self.receive = model, size, targets, receive
        self.columns = dict(columns)
        for name, cpd in model.inputs.items():
            if cpd.value is not None:
                held = cpd.draw({}, size, np.random.default_rng(0))
                given = self.columns.get(name, held)
                self.columns[name] = np.where(gaps(given), held, given)
        self._gaps = {name: gaps(column) for name, column in self.columns.items()}
        self._logs = np.zeros(size)

    def run(self) -> np.ndarray:
        present = [name for name, missing in self._gaps.items() if not missing.all()]
        names, rows = self.model.ancestors([*present, *self.targets]), np.arange(self.size)
        masks = self._masks(names, rows)
        shared = {name for name in masks if name in self.model.codes and not masks[name].all()}
        others = {name: mask for name, mask in masks.items() if name not in shared}
        if shared and patterns(others, self.size)[1].max() * _ROWS_WORTH_SHARING > self.size:
            shared = set()  # the rows differ anyway, and smaller parts recur more often
        masks |= dict.fromkeys(shared, np.ones(self.size, bool))
        self._add_complete(names, rows, masks)
        for part in parts(self.model, names, masks, rows, {*shared, *self.targets}):
            if shared.isdisjoint(part.hidden):
                self._answer(part)
            else:
                self._answer_with_gaps(part, shared & part.hidden)
        return self._logs

    def _masks(self, names: Sequence[Name], rows: np.ndarray) -> dict[Name, np.ndarray]:
        """Where, among these rows, the variables of these CPDs have gaps."""
        variables = {variable: None for name in names for variable in family(self.model, name)}
        absent = np.ones(len(rows), bool)
        masks = {v: self._gaps[v][rows] if v in self._gaps else absent for v in variables}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _add_complete(self, names: Sequence[Name], rows: np.ndarray, masks: Masks) -> None:
        """Add each CPD's log density where it has no gap."""
        for name in names:
            if self.targets and self.model[name].is_positive:
                continue
            variables = family(self.model, name)
            complete = without_gaps(variables, rows, masks)
            if complete.size:
                where = complete if complete.size < self.size else slice(None)
                columns = {variable: self.columns[variable][where] for variable in variables}
                self._logs[where] += self.model[name].log_density(columns)

    def _question(self, part: Part, shared: Collection[Name] = ()) -> Question:
        """The question that all of a part's rows pose, with stand-ins for their values."""
        model = self.model
        variables = {variable: None for name in part.names for variable in family(model, name)}
        points = {name: 0 for name in variables if name not in part.hidden}
        weights = {n: Form([model.variables[n]], {}, 0.0) for n in variables if n in shared}
        groups = [(name,) for name in self.targets if name in part.hidden]
        scheduler = propagate if len(groups) > 1 else eliminate
        findings = Findings(Arithmetic.FLOAT, points, weights)
        return Question(model, part.names, findings, groups, scheduler, model.max_entries)

    def _is_idle(self, part: Part, shared: Collection[Name] = ()) -> bool:
        """Whether a part holds no target, and cannot make a row impossible."""
        if not self.targets or not part.hidden.isdisjoint(self.targets):
            return False
        observed = (name for name in part.names if name not in part.hidden or name in shared)
        return all(self.model[name].is_positive for name in observed)

    def _answer_with_gaps(self, part: Part, shared: set[Name]) -> None:
        """One plan with weights for the discrete gaps; but where cheaper, one for each pattern."""
        if self._is_idle(part, shared):
            return
        tables = _tables(self._question(part, shared))
        cost = tables.schedule.cost if tables else math.inf
        if tables and cost < _CHEAP_COST:
            self._as_tables(tables, part.rows)
            return
        masks = self._masks(part.names, part.rows)
        bearing: Masks = masks
        if self.targets:
            variables = {v for name in part.names for v in family(self.model, name)}
            columns = {
                name: self.columns[name][part.rows] for name in variables & self.columns.keys()
            }
            seeds = {**doubtful(self.model, part.names, columns, masks)}
            seeds |= {name: masks[name] for name in self.targets if name in masks}
            bearing = reached(self.model, part.names, masks, seeds)
        _, which = patterns(bearing, len(part.rows))
        is_split = np.bincount(which)[which] * cost > _PLANNING_COST
        if tables and not is_split.all():
            self._as_tables(tables, part.rows[~is_split])
        if (rows := part.rows[is_split]).size:
            self._add_complete(part.names, rows, {name: m[is_split] for name, m in masks.items()})
            bearing = {name: mask[is_split] for name, mask in bearing.items()}
            for smaller in parts(self.model, part.names, bearing, rows, set(self.targets)):
                self._answer(smaller)

    def _answer(self, part: Part) -> None:
        if self._is_idle(part):
            return
        question = self._question(part)
        if not question.is_motbf:
            self._as_gaussians(question, part.rows)
        elif tables := _tables(question):
            self._as_tables(tables, part.rows)
        else:
            self._one_by_one(question, part.rows)

    def _evidence(self, question: Question, rows: np.ndarray) -> tuple[Columns, Columns]:
        """The rows' observed columns, and their weights on the variables with gaps."""
        weights = {}
        for name in question.findings.weights:
            states = len(self.model.codes[name])
            weights[name] = _one_hot(states).take(self.columns[name][rows], axis=1)
        return {name: self.columns[name][rows] for name in question.findings.points}, weights

    def _as_tables(self, tables: RowTables, part: np.ndarray) -> None:
        question, outputs = tables.tabulation.question, tables.tabulation.outputs
        for rows, distinct, source in self._stretches(tables, part):
            answers = tables.run(*self._evidence(question, distinct), len(distinct))
            self._logs[rows] += answers.log_totals[source]
            for (variables, bases, _), posteriors in zip(outputs, answers.posteriors, strict=True):
                is_possible = ~np.isnan(posteriors[source, 0])
                self._logs[rows[~is_possible]] = -np.inf
                if is_possible.any():
                    basis, found = bases.get(variables[0].name), posteriors[source[is_possible]]
                    self.receive(rows[is_possible], Stack(variables[0], basis, found))

    def _stretches(self, tables: RowTables, part: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Chunks of rows, those of them to compute, and which of those stands for each."""
        findings = tables.tabulation.findings
        columns = [self.columns[name][part] for name in (*findings.points, *findings.weights)]
        if tables.schedule.cost < _CHEAP_COST or not columns:
            yield from ((rows, rows, np.arange(len(rows))) for rows in chunks(part, tables.width))
            return
        order = np.lexsort(columns)
        is_new = np.append(
            True, np.any([column[order[1:]] != column[order[:-1]] for column in columns], axis=0)
        )
        starts, group = np.append(np.flatnonzero(is_new), len(part)), np.cumsum(is_new) - 1
        for groups in chunks(np.arange(len(starts) - 1), tables.width):
            span = slice(starts[groups[0]], starts[groups[-1] + 1])
            yield part[order[span]], part[order[starts[groups]]], group[span] - groups[0]

    def _as_gaussians(self, question: Question, part: np.ndarray) -> None:
        route = gaussian_route(question)
        for rows in chunks(part, route.width):
            answers = route.run(self._evidence(question, rows)[0], len(rows), question.findings)
            self._logs[rows] += answers.log_totals
            is_possible = answers.log_totals > -np.inf
            for mixtures in answers.posteriors if is_possible.any() else ():
                self.receive(rows[is_possible], mixtures.among(is_possible))

    def _one_by_one(self, question: Question, rows: np.ndarray) -> None:
        route = route_for(question, "auto")
        for row in rows:
            points = {name: self.columns[name][row].item() for name in question.findings.points}
            findings = Findings(Arithmetic.FLOAT, points)
            if not question.groups:
                value, log_scale = route.total(findings)
                self._logs[row] += np.log(value) + log_scale if value > 0 else -np.inf
                continue
            try:
                posteriors = route.posteriors(findings)
            except ImpossibleEvidenceError:
                self._logs[row] = -np.inf
                continue
            for (name,), posterior in zip(question.groups, posteriors, strict=True):
                self.receive(np.array([row]), _Single(self.model.variables[name], posterior))


@cache
def _one_hot(states: int) -> np.ndarray:
    """A column of weights for each code; the last, which is `GAP`'s, allows every state."""
    return np.column_stack([np.identity(states), np.ones(states)])


def _tables(question: Question) -> RowTables | None:
    """The question as tables, if it can be."""
    with suppress(NotTabular, TooLargeError):
        if question.is_motbf:
            tabulation = Tabulation(question, small=0)
            return RowTables(tabulation, question.scheduler(tabulation.problem))
    return None


def chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """The rows, few enough at a time to bound memory at `width` entries for each."""
    step = min(_MAX_CHUNK_ROWS, max(1, _CHUNK_ENTRIES // width))
    return (rows[start : start + step] for start in range(0, len(rows), step))
