"""The E-step: for each CPD, the ways to complete its family in each row, with their weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.inference.batch.rows import RowTables
from symmotbf.inference.batch.sorting import Complete, SortedRows, chunks
from symmotbf.inference.exact.gaussian.route import gaussian_route
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.tables.grids import Cells, Nodes
from symmotbf.inference.exact.tables.tabulation import Output, Tabulation
from symmotbf.inference.planning.schedule import Request, Schedule, propagate
from symmotbf.model.model import Model

_TASK_ROWS = 4096  # tasks do not depend on the number of threads, so neither do sums over them
_INSIDE = 0.3819660112501051  # a fraction of a cell at which nobody puts a point


class Cases(NamedTuple):
    """Weighted values of a family. The columns broadcast against `weights`.

    A hidden MoTBF parent stands at a point of its cell. For a hidden MoTBF child the column holds
    a row of `masses`, which has each basis function's mass in each cell. Hidden Gaussians stand at
    their means; `covariances` has two more axes, over the `uncertain` ones.
    """

    columns: Columns
    weights: np.ndarray
    masses: np.ndarray | None = None
    uncertain: tuple[Name, ...] = ()
    covariances: np.ndarray | None = None

    def flat(self, array: Any) -> np.ndarray:
        """An array's entry for each case."""
        return np.broadcast_to(array, self.weights.shape).ravel()

    def codes(self, variables: Sequence[Discrete]) -> np.ndarray:
        """The place of each case among the combinations of these variables' states."""
        index = np.zeros((), np.intp)
        for variable in variables:
            index = index * len(variable.states) + self.columns[variable.name]
        return self.flat(index)


Summary: TypeAlias = Callable[[Cases], Any]  # reduces a CPD's cases to its statistics
_Found: TypeAlias = Iterator[tuple[np.ndarray, np.ndarray, Iterator[tuple[Name, Cases]]]]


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
            yield rows, model[name].log_density(columns), iter(found)

    def _hidden(
        self, query: Query, rows: np.ndarray, model: Model, wanted: Collection[Name]
    ) -> _Found:
        query = replace(query, model=model, scheduler=propagate)
        points = query.findings.points
        groups = {
            name: tuple(v for v in model.family(name) if v not in points)
            for name in query.names
            if name in wanted
        }
        route = self._by_tables if query.is_motbf else self._by_gaussians
        return route(query, rows, groups)

    def _given(self, name: Name, hidden: tuple[Name, ...], rows: np.ndarray, axes: int) -> dict:
        """A family's observed columns, with room for more axes."""
        observed = (v for v in self.frame.model.family(name) if v not in hidden)
        return {v: self.frame.columns[v][rows].reshape(-1, *[1] * axes) for v in observed}

    def _by_tables(self, query: Query, part: np.ndarray, groups: dict) -> _Found:
        tabulation = Tabulation(query, small=0)
        problem, ids, grids = tabulation.problem, tabulation.ids, tabulation.grids
        sizes = {name: problem.sizes[at] for name, at in ids.items()}
        sizes |= dict.fromkeys(tabulation.fixed, 1)
        distinct = {group: at for at, group in enumerate(dict.fromkeys(groups.values()))}
        for group in distinct:
            problem.requests.append(Request(tuple(ids[v] for v in group if v in ids)))
            axes = tuple(Discrete(v, tuple(range(sizes[v]))) for v in group)
            tabulation.outputs.append(Output(axes, {}))
        key = (*problem.sizes, *problem.scopes, *problem.heads, *problem.requests)
        if key not in self._schedules:
            self._schedules[key] = propagate(problem)
        tables = RowTables(tabulation, self._schedules[key])
        values = {v: _places(grids[v]) if v in grids else np.arange(n) for v, n in sizes.items()}

        def cases(name: Name, rows: np.ndarray, posteriors: list[np.ndarray]) -> Cases:
            group, masses = groups[name], None
            columns = self._given(name, group, rows, len(group))
            posterior, counts = posteriors[distinct[group]], self.counts[rows]
            weights = counts[:, None] * posterior if columns else counts @ posterior
            hidden = [values[v] for v in group]
            if name in grids:
                masses = grids[name].own_table(np.identity(grids[name].own.size), 1).T
                hidden[-1] = np.arange(len(masses))
            columns |= {v: axis[None] for v, axis in zip(group, np.ix_(*hidden), strict=True)}
            return Cases(columns, np.maximum(weights, 0).reshape(-1, *map(len, hidden)), masses)

        for rows in chunks(part, tables.width):
            logs, posteriors = tables.run(*self.frame.evidence(query, rows), len(rows))
            yield rows, logs, ((name, cases(name, rows, posteriors)) for name in groups)

    def _by_gaussians(self, query: Query, part: np.ndarray, groups: dict) -> _Found:
        distinct = {group: at for at, group in enumerate(dict.fromkeys(groups.values()))}
        route = gaussian_route(replace(query, groups=list(distinct)))

        def cases(name: Name, rows: np.ndarray, posteriors: list) -> Cases:
            group = groups[name]
            mixtures, columns = posteriors[distinct[group]], self._given(name, group, rows, 1)
            discrete = [v for v in group if v in self.frame.model.codes]
            continuous = tuple(v for v in group if v not in discrete)
            columns |= {v: mixtures.states[:, at] for at, v in enumerate(discrete)}
            columns |= {v: mixtures.centres[..., at] for at, v in enumerate(continuous)}
            weights = self.counts[rows, None] * mixtures.weights
            return Cases(columns, weights, None, continuous, mixtures.covariances)

        for rows in chunks(part, route.width):
            evidence = self.frame.evidence(query, rows)[0]
            logs, posteriors = route.run(evidence, len(rows), query.findings)
            yield rows, logs, ((name, cases(name, rows, posteriors)) for name in groups)


def _places(grid: Cells | Nodes) -> np.ndarray:
    """A value in each state of a grid, as far as a child that goes by boxes can tell."""
    if isinstance(grid, Cells):
        return np.array([*map(_inside, pairwise(grid.steps.cuts)), *grid.steps.points], float)
    inside = list(map(_inside, pairwise(grid.cuts)))
    return np.append(np.repeat(inside, [len(nodes) for nodes, _ in grid.rules]), grid.atoms)


def _inside(cell: tuple[float, float]) -> float:
    low, high = cell
    if low == -math.inf:
        return _INSIDE if high == math.inf else high - (1 + abs(high)) * _INSIDE
    return low + (1 + abs(low) if high == math.inf else high - low) * _INSIDE
