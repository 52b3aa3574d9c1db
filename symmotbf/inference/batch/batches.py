"""Whole frames answered at once, each row with its own gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra import maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.encoding import encoded_array
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.variables import Name
from symmotbf.errors import ImpossibleEvidenceError
from symmotbf.inference.batch.rows import RowTables
from symmotbf.inference.batch.sorting import CHEAP_COST, Complete, SortedRows, chunks
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.choice import route_for
from symmotbf.inference.exact.gaussian.route import gaussian_route
from symmotbf.inference.exact.query import Query
from symmotbf.model.draws import Densities, sampler
from symmotbf.model.model import Model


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
    """The answers for encoded columns with gaps; see `SortedRows`.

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
        self.model, self.receive = model, receive
        self.frame = SortedRows(model, columns, size, targets)
        self._logs = np.zeros(size)

    def run(self) -> np.ndarray:
        for work in self.frame.work():
            if isinstance(work, Complete):
                rows = work.rows if len(work.rows) < self.frame.size else slice(None)  # no copy
                columns = self.frame.family(work.name, rows)
                self._logs[rows] += self.model[work.name].log_density(columns)
            elif work.tables:
                self._as_tables(work.tables, work.rows)
            elif work.query.is_motbf:
                self._one_by_one(work.query, work.rows)
            else:
                self._as_gaussians(work.query, work.rows)
        return self._logs

    def _as_tables(self, tables: RowTables, part: np.ndarray) -> None:
        query, outputs = tables.tabulation.query, tables.tabulation.outputs
        for rows, distinct, source in self._stretches(tables, part):
            answers = tables.run(*self.frame.evidence(query, distinct), len(distinct))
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
        columns = [self.frame.columns[name][part] for name in (*findings.points, *findings.weights)]
        if tables.schedule.cost < CHEAP_COST or not columns:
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

    def _as_gaussians(self, query: Query, part: np.ndarray) -> None:
        route = gaussian_route(query)
        for rows in chunks(part, route.width):
            answers = route.run(self.frame.evidence(query, rows)[0], len(rows), query.findings)
            self._logs[rows] += answers.log_totals
            is_possible = answers.log_totals > -np.inf
            for mixtures in answers.posteriors if is_possible.any() else ():
                self.receive(rows[is_possible], mixtures.among(is_possible))

    def _one_by_one(self, query: Query, rows: np.ndarray) -> None:
        route = route_for(query, "auto")
        for row in rows:
            points = {name: self.frame.columns[name][row].item() for name in query.findings.points}
            findings = Findings(Arithmetic.FLOAT, points)
            if not query.groups:
                value, log_scale = route.total(findings)
                self._logs[row] += np.log(value) + log_scale if value > 0 else -np.inf
                continue
            try:
                posteriors = route.posteriors(findings)
            except ImpossibleEvidenceError:
                self._logs[row] = -np.inf
                continue
            for (name,), posterior in zip(query.groups, posteriors, strict=True):
                self.receive(np.array([row]), _Single(self.model.variables[name], posterior))
