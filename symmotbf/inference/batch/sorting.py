"""A frame's rows, each with its own gaps, sorted into work that many of them share.

A row's unobserved variables fall into parts that no CPD connects. Rows that share a part are
answered together, whatever else they lack. Discrete gaps need not split the rows at all: such a
variable stays hidden, with a weight for each row that is one-hot where it is observed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.frames import gaps
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.variables import Name
from symmotbf.checks import require_numbers
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.batch.conditioning import cheaper_groups
from symmotbf.inference.batch.parts import Masks, Part, parts, patterns, without_gaps
from symmotbf.inference.batch.relevance import doubtful, reached
from symmotbf.inference.evidence import EvidencePattern, EvidenceRows
from symmotbf.inference.exact.choice import choose_route
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.route import Route
from symmotbf.inference.exact.tables.ragged import entries_by_row
from symmotbf.inference.exact.tables.route import TableRoute
from symmotbf.inference.planning.schedule import eliminate, propagate
from symmotbf.model.model import Model

# A chunk of rows is small enough to stay near the processor's cache.
_CHUNK_ENTRIES, _MAX_CHUNK_ROWS = 1 << 21, 1 << 13
# Costs are in multiplications for each row. Below the first, nothing is worth saving; a plan takes
# about as long to make as the second.
CHEAP_COST = 2_000
_PLANNING_COST = 1_000_000
_ROWS_WORTH_SHARING = 20  # for each pattern of continuous gaps
_RAGGED_COST = 15  # of an entry, which is looked up and summed in logarithms
_MAX_RAGGED_COST = 1 << 26  # of the rows that are run at once, which bounds their memory


class Complete(NamedTuple):
    """A CPD, and rows in which its family has no gap."""

    name: Name
    rows: np.ndarray


class Hidden(NamedTuple):
    """The query that some rows pose about their gaps, and its route or why it has none."""

    query: Query
    route: Route | SymMoTBFError
    rows: np.ndarray


Work: TypeAlias = Iterator[Complete | Hidden]


class SortedRows:
    """Encoded columns with gaps, against one model. An absent column is all gaps.

    The logarithms that `work` leads to add up to each row's log density. With `targets`, whatever
    cannot change their posteriors or make a row impossible is left out.
    """

    def __init__(
        self, model: Model, columns: Columns, size: int, targets: Sequence[Name] = ()
    ) -> None:
        require_numbers(model.parameters, "a frame")
        self.model, self.size, self.targets = model, size, targets
        self.columns = dict(columns)
        for name, cpd in model.inputs.items():
            if cpd.value is not None:
                held = cpd.draw({}, size, np.random.default_rng(0))
                given = self.columns.get(name, held)
                self.columns[name] = np.where(gaps(given), held, given)
        self._gaps = {name: gaps(column) for name, column in self.columns.items()}

    def family(self, name: Name, rows: np.ndarray | slice) -> Columns:
        """The columns of a CPD's variables, in these rows."""
        return {variable: self.columns[variable][rows] for variable in self.model.family(name)}

    def evidence(self, query: Query, rows: np.ndarray) -> EvidenceRows:
        """The rows' observed columns, and their weights on the variables with gaps."""
        points = {name: self.columns[name].take(rows) for name in query.evidence.points}
        weights = {name: self.columns[name].take(rows) for name in query.evidence.weighted}
        for name in () if query.is_ragged else weights:
            weights[name] = _one_hot(len(self.model.codes[name])).take(weights[name], axis=1)
        return EvidenceRows(len(rows), points, weights)

    def work(self) -> Work:
        present = [name for name, missing in self._gaps.items() if not missing.all()]
        names = self.model.ancestors([*present, *self.targets])
        return self._sharing(names, np.arange(self.size), may_split=True)

    def _sharing(self, names: Sequence[Name], rows: np.ndarray, may_split: bool) -> Work:
        """The work on these CPDs, with each variable that has discrete gaps hidden in all rows."""
        masks = self._masks(names, rows)
        shared = {name for name in masks if name in self.model.codes and not masks[name].all()}
        others = {name: mask for name, mask in masks.items() if name not in shared}
        if shared and patterns(others, len(rows))[1].max() * _ROWS_WORTH_SHARING > len(rows):
            shared = set()  # the rows differ anyway, and smaller parts recur more often
        masks |= dict.fromkeys(shared, np.ones(len(rows), bool))
        yield from self._complete(names, rows, masks)
        for hidden, part in self._queries(names, masks, rows, shared):
            route = hidden.route
            is_worth_splitting = not isinstance(route, Route) or (
                may_split and route.cost >= CHEAP_COST
            )
            if hidden.query.evidence.weighted and is_worth_splitting:
                yield from self._split(hidden, part)
            else:
                yield hidden

    def _queries(
        self, names: Sequence[Name], masks: Masks, rows: np.ndarray, shared: Collection[Name] = ()
    ) -> Iterator[tuple[Hidden, Part]]:
        for part in parts(self.model, names, masks, rows, {*shared, *self.targets}):
            weighted = part.hidden.intersection(shared)
            if not self._is_idle(part, weighted):
                query = self._query(part, weighted)
                yield Hidden(query, choose_route(query), part.rows), part

    def _split(self, whole: Hidden, part: Part) -> Work:
        """A plan for each common pattern of gaps; other rows share a few, or are run ragged."""
        route, size = whole.route, len(part.rows)
        relevant = self._relevant_gaps(part) if self.targets else self._masks(part.names, part.rows)
        masks = self._masks(part.names, part.rows)  # less those that have just been filled
        costs, ragged_costs = np.full((2, size), np.inf)
        groups = cheaper_groups(route.schedules[0], masks, size) if isinstance(route, Route) else []
        if self.targets and isinstance(route, TableRoute) and route.cost * size > _PLANNING_COST:
            ragged = TableRoute(replace(whole.query, is_ragged=True))
            if not ragged.refusal:
                own = {name: masks.get(name, False) for name in whole.query.evidence.weighted}
                ragged_costs[:] = entries_by_row(ragged.schedules[0], own) * _RAGGED_COST
        is_ragged = ragged_costs < _MAX_RAGGED_COST
        for group, cost in groups:
            is_ragged[group] &= ragged_costs[group].mean() < cost
            costs[group] = np.where(is_ragged[group], ragged_costs[group], cost)
        _, which = patterns(relevant, size)
        is_common = np.bincount(which)[which] * costs > _PLANNING_COST
        if (rows := part.rows[is_common]).size:
            yield from self._complete(part.names, rows, _among(masks, is_common))
            queries = self._queries(part.names, _among(relevant, is_common), rows)
            yield from (hidden for hidden, _ in queries)
        batches = costs[at := np.flatnonzero(is_ragged & ~is_common)].cumsum() // _MAX_RAGGED_COST
        yield from (Hidden(ragged.query, ragged, part.rows[at[batches == b]]) for b in set(batches))
        for group, _ in groups:
            if not (rows := part.rows[group[~(is_common | is_ragged)[group]]]).size:
                continue
            if len(groups) == 1:
                yield whole._replace(rows=rows)
            else:
                yield from self._sharing(part.names, rows, may_split=False)

    def _masks(self, names: Sequence[Name], rows: np.ndarray) -> dict[Name, np.ndarray]:
        """Where, among these rows, the variables of these CPDs have gaps."""
        variables = {variable: None for name in names for variable in self.model.family(name)}
        absent = np.ones(len(rows), bool)
        masks = {v: self._gaps[v].take(rows) if v in self._gaps else absent for v in variables}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _complete(self, names: Sequence[Name], rows: np.ndarray, masks: Masks) -> Work:
        for name in names:
            if not (self.targets and self.model[name].is_positive):
                complete = without_gaps(self.model.family(name), rows, masks)
                yield from [Complete(name, complete)] if complete.size else []

    def _query(self, part: Part, shared: Collection[Name]) -> Query:
        """The query that all of a part's rows pose."""
        model = self.model
        variables = {variable: None for name in part.names for variable in model.family(name)}
        points = dict.fromkeys(name for name in variables if name not in part.hidden)
        evidence = EvidencePattern(Arithmetic.FLOAT, points, [n for n in variables if n in shared])
        groups = [(name,) for name in self.targets if name in part.hidden]
        scheduler, n_rows = propagate if len(groups) > 1 else eliminate, len(part.rows)
        limit = model.max_entries
        return Query(model, part.names, evidence, groups, limit, scheduler, n_rows=n_rows)

    def _is_idle(self, part: Part, shared: Collection[Name]) -> bool:
        """Whether a part holds no target, and cannot make a row impossible."""
        if not self.targets or not part.hidden.isdisjoint(self.targets):
            return False
        observed = (name for name in part.names if name not in part.hidden or name in shared)
        return all(self.model[name].is_positive for name in observed)

    def _relevant_gaps(self, part: Part) -> Masks:
        """The gaps that reach a target, or a place where the row might be impossible.

        In the other gaps of discrete columns any possible state will do, and one is filled in.
        """
        model, masks = self.model, self._masks(part.names, part.rows)
        variables = {v for name in part.names for v in model.family(name)} & self.columns.keys()
        columns = {name: self.columns[name].take(part.rows) for name in variables}
        seeds, filled = doubtful(model, part.names, columns, masks)
        seeds |= {name: masks[name] for name in self.targets if name in masks}
        relevant = reached(model, part.names, masks, seeds)
        for name in variables & masks.keys() & model.codes.keys():
            at = np.flatnonzero(masks[name] > relevant.get(name, False))
            self.columns[name] = column = self.columns[name].copy()
            column[part.rows[at]] = filled[name][at] if name in filled else 0
            self._gaps[name] = gaps(column)
        return relevant


@cache
def _one_hot(states: int) -> np.ndarray:
    """A column of weights for each code; the last, which is `GAP`'s, allows every state."""
    return np.column_stack([np.identity(states), np.ones(states)])


def chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """The rows, few enough at a time to bound memory at `width` entries for each."""
    step = min(_MAX_CHUNK_ROWS, max(1, _CHUNK_ENTRIES // width))
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _among(masks: Masks, rows: np.ndarray) -> Masks:
    return {name: mask[rows] for name, mask in masks.items()}
