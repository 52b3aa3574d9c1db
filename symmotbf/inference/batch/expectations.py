"""The E-step: for each CPD, the ways to complete its family in each row, with their weights."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Ints
from symmotbf.algebra.variables import Name
from symmotbf.inference.batch.sorting import Complete, SortedRows, chunks
from symmotbf.inference.exact.choice import route_for
from symmotbf.inference.exact.query import Query, Task
from symmotbf.inference.exact.route import Cases
from symmotbf.inference.planning.schedule import Problem, Schedule, propagate
from symmotbf.model.model import Model

_TASK_ROWS = 4096  # tasks do not depend on the number of threads, so neither do sums over them


Summary: TypeAlias = Callable[[Cases], Any]  # reduces a CPD's cases to its statistics
_Found: TypeAlias = Iterator[tuple[np.ndarray, np.ndarray, list[tuple[Name, Cases]]]]


class Expectations:
    """Rows that are sorted into parts once, and then answered under ever new parameters.

    A gap with nothing observed below it may be summed out instead of completed. That is just as
    valid a step of EM, and a longer one.

    Parameters
    ----------
    counts
        How often each row occurs.
    """

    def __init__(self, model: Model, columns: Columns, counts: np.ndarray) -> None:
        self.frame, self.counts = SortedRows(model, columns, len(counts)), counts
        self._complete: dict[Name, list[np.ndarray]] = {}
        self._queries: list[tuple[Query, np.ndarray]] = []
        self._schedules: dict[tuple, Schedule] = {}
        for work in self.frame.work():
            if isinstance(work, Complete):
                self._complete.setdefault(work.name, []).append(work.rows)
            else:
                for start in range(0, len(work.rows), _TASK_ROWS):
                    self._queries.append((work.query, work.rows[start : start + _TASK_ROWS]))

    def under(
        self, model: Model, summaries: Mapping[Name, Summary], each: Callable = map
    ) -> tuple[np.ndarray, dict[Name, list]]:
        """Each row's log density, and the statistics of the CPDs that have a summary.

        `model` differs from the first only in its numbers. `each` maps a function over tasks.
        """

        def summarized(task: Callable[[Model, Collection[Name]], _Found]) -> list[tuple]:
            with np.errstate(all="ignore"):  # an impossible row shows in its log density
                return [
                    (rows, logs, [(name, summaries[name](cases)) for name, cases in found])
                    for rows, logs, found in task(model, summaries)
                ]

        tasks = [self._observed, *(partial(self._hidden, *asked) for asked in self._queries)]
        totals = np.zeros(len(self.counts))
        statistics: dict[Name, list] = {name: [] for name in summaries}
        for results in each(summarized, tasks):
            for rows, logs, found in results:
                totals[rows] += logs
                for name, statistic in found:
                    statistics[name].append(statistic)
        return totals, statistics

    def _observed(self, model: Model, wanted: Collection[Name]) -> _Found:
        for name, stretches in self._complete.items():
            rows = np.concatenate(stretches)
            columns = self.frame.family(name, rows)
            found = [(name, Cases(columns, self.counts[rows]))] if name in wanted else []
            yield rows, model[name].log_density(columns), found

    def _hidden(self, query: Query, part: Ints, model: Model, wanted: Collection[Name]) -> _Found:
        points = query.evidence.points
        families = {
            name: tuple(v for v in model.family(name) if v not in points)
            for name in query.names
            if name in wanted
        }
        groups = list(dict.fromkeys(families.values()))
        query = replace(query, model=model, groups=groups, task=Task.EXPECTATIONS)
        route = route_for(replace(query, scheduler=self._propagate, n_rows=1))
        for rows in chunks(part, route.width):
            logs, found = route.expectations(self.frame.evidence(query, rows))
            cases = dict(zip(groups, found, strict=True))
            yield rows, logs, [(n, self._family(n, rows, cases[g])) for n, g in families.items()]

    def _propagate(self, problem: Problem) -> Schedule:
        """`propagate`, remembered: every iteration poses the same problems."""
        key = (type(problem), *problem.sizes, *problem.scopes, *problem.heads, *problem.requests)
        if key not in self._schedules:
            self._schedules[key] = propagate(problem)
        return self._schedules[key]

    def _family(self, name: Name, rows: Ints, hidden: Cases) -> Cases:
        """A family's hidden values, with its observed ones and the rows' counts.

        A child that has `masses` holds the number of its cell.
        """
        columns, weights, masses = dict(hidden.columns), hidden.weights, hidden.masses
        shape = -1, *[1] * (weights.ndim - 1)
        observed = [v for v in self.frame.model.family(name) if v not in columns]
        columns |= {v: self.frame.columns[v][rows].reshape(shape) for v in observed}
        if masses is not None and name not in observed:
            columns[name] = np.arange(len(masses)).reshape(columns[name].shape)
        else:
            masses = None
        weights = weights * self.counts[rows].reshape(shape)
        if not observed and hidden.covariances is None:  # all rows have the same cases
            weights = weights.sum(axis=0, keepdims=True)
        return hidden._replace(columns=columns, weights=weights, masses=masses)
