"""A schedule run on rows with scattered gaps, each row paying only for the states that it lacks.

In a row, a variable spans all its states if it is a gap, and otherwise one. So a clique of twenty
binary variables, a fifth of them missing, has about forty entries in place of a million.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.frames import GAP
from symmotbf.algebra.numbers import Ints
from symmotbf.algebra.variables import Name
from symmotbf.inference.planning.schedule import Schedule, Scope


class _Table(NamedTuple):
    """Logarithms. A row's entry is `shared[row] + flat[starts[row] + Σ state · stride]`."""

    shared: np.ndarray
    flat: np.ndarray  # first a zero, at which the rows with no gap in the scope start
    starts: Ints
    scope: Scope
    strides: Mapping[int, int] | None = None  # None if each row's entries are packed


class RaggedRows:
    """Rows of codes. A variable that has no column is a gap in all of them."""

    def __init__(self, schedule: Schedule, columns: Columns, size: int) -> None:
        self.schedule, self.size, self._sizes = schedule, size, schedule.problem.sizes
        codes = [columns.get(name, np.full(size, GAP)) for name in schedule.problem.names]
        self._gaps = np.array([column == GAP for column in codes]).reshape(-1, size)
        self._spans = self._gaps * (np.array(self._sizes, np.intp)[:, None] - 1) + 1
        self._codes = [np.maximum(column, 0) for column in codes]

    def run(self, inputs: list[np.ndarray]) -> Any:
        """As `run_in_logs`, but only for the totals and, up to a factor, the results."""
        schedule = self.schedule
        slots: list[Any] = list(map(self._input, inputs, schedule.scopes))
        for step, (output, spent) in zip(schedule.steps, schedule.spent().items(), strict=True):
            tables = [slots[slot] for slot in step.inputs]
            slots.append(self._contracted(tables, step.clique, schedule.scopes[output]))
            for slot in spent:
                slots[slot] = None
        wanted = {slot: slots[slot] for slot in {*schedule.results, *schedule.totals} - {None}}
        return {slot: self._dense(t) if t.scope else t.shared for slot, t in wanted.items()}

    def _whole(self, logs: np.ndarray, scope: Scope) -> _Table:
        """An array over all states, whose last axis is for one row or for each."""
        stride, strides = logs.shape[-1], {}
        starts = np.arange(1, self.size + 1) if stride > 1 else np.ones(self.size, np.intp)
        for variable in reversed(scope):
            starts += self._codes[variable] * stride
            strides[variable], stride = stride, stride * self._sizes[variable]
        return _Table(np.zeros(1), np.append(0, logs), starts, scope, strides)

    def _input(self, logs: np.ndarray, scope: Scope) -> _Table:
        table = self._whole(logs, scope)
        starts = table.starts * self._gaps[list(scope)].any(axis=0)
        return table._replace(shared=table.flat.take(table.starts - starts), starts=starts)

    def _widths(self, scope: Collection[int], rows: Ints) -> dict[int, Ints]:
        return {v: self._spans[v].take(rows) for v in scope}

    def _places(self, tables: Sequence[_Table], widths: dict[int, Ints], rows: Ints) -> Ints:
        """For every entry of a clique in these rows: which of them, and its place in each table."""
        strides = {v: np.zeros((len(tables) + 1, len(rows)), np.intp) for v in widths}
        for at, table in enumerate(tables, 1):
            packed: Any = 1
            for v in table.scope:
                strides[v][at] = table.strides[v] if table.strides else packed
                packed = packed if table.strides else packed * widths[v]
        end = len(rows)
        places = np.empty((len(tables) + 1, np.sum(math.prod(widths.values()))), np.intp)
        places[:, :end] = np.arange(end), *(table.starts.take(rows) for table in tables)
        for v, width in widths.items():  # each further state of a gap repeats the entries so far
            repeated = places.take((width > 1).take(places[0, :end]).nonzero()[0], axis=1)
            step = strides[v].take(repeated[0], axis=1)
            for _ in range(self._sizes[v] - 1):
                repeated += step
                places[:, end : (end := end + repeated.shape[1])] = repeated
        return places

    def _contracted(self, tables: list[_Table], clique: Collection[int], scope: Scope) -> _Table:
        """The product of the tables, summed down to `scope`."""
        rows = np.flatnonzero(self._gaps[list(clique)].any(axis=0))
        widths, starts = self._widths(clique, rows), np.zeros(self.size, np.intp)
        counts = math.prod(map(widths.__getitem__, scope), start=np.ones_like(rows))
        starts[rows] = counts.cumsum() - counts + 1
        shared = reduce(np.add, [table.shared for table in tables])
        _, into, *places = self._places(
            [_Table(shared, shared, starts, scope), *tables], widths, rows
        )
        logs = reduce(np.add, [t.flat.take(own) for t, own in zip(tables, places, strict=True)])
        flat = np.zeros(counts.sum() + 1, logs.dtype)
        if len(scope) == len(clique):
            flat[into] = logs
        else:
            top = np.full(len(flat), -np.finfo(float).max)
            np.maximum.at(top, into, logs.real)
            logs -= top.take(into)
            np.add.at(flat, into, np.exp(logs, out=logs))
            flat[1:] = np.log(flat[1:]) + top[1:]
        kept = starts * self._gaps[list(scope)].any(axis=0)
        return _Table(shared + flat.take(starts - kept), flat, kept, scope)

    def _dense(self, table: _Table) -> np.ndarray:
        shape, rows = [*(self._sizes[v] for v in table.scope), self.size], np.arange(self.size)
        whole = self._whole(np.full(shape, -np.inf, table.flat.dtype), table.scope)
        row, into, own = self._places([whole, table], self._widths(table.scope, rows), rows)
        whole.flat[into] = np.where(table.shared.real[row] > -np.inf, table.flat[own], -np.inf)
        return whole.flat[1:].reshape(shape)


def entries_by_row(schedule: Schedule, gaps: Mapping[Name, Any]) -> Any:
    """The numbers that each row works on. A variable with no mask of gaps is one in all rows."""
    pairs = zip(schedule.problem.names, schedule.problem.sizes, strict=True)
    widths = [gaps.get(name, True) * np.float32(states - 1) + 1 for name, states in pairs]
    return len(widths) + sum(math.prod(widths[v] for v in step.clique) for step in schedule.steps)
