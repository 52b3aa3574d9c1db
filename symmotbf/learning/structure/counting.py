"""Contingency tables of discrete columns: one at a time, or against every column at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csc_array
from scipy.special import xlogy

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.learning.data.table import ContinuousColumn, Table

_MAX_CELLS = 50_000_000  # of one table: 400 MB of counts
_MAX_INDICATORS = 100_000_000  # rows times states, held in memory
_MAX_MEAN_STATES = 30  # past this, counting each column on its own is faster


def check_discrete(table: Table, what: str, instead: str) -> None:
    for name, column in zip(table.names, table.columns, strict=True):
        if isinstance(column, ContinuousColumn):
            raise SymMoTBFError(
                f"{what} needs discrete columns, and {name!r} is continuous; "
                f"use {instead}, or bin the column, or name it in discrete="
            )


def is_discrete(table: Table) -> bool:
    return not any(isinstance(column, ContinuousColumn) for column in table.columns)


class ContingencyTables:
    """Counts the rows of a table. Combinations of given columns that never occur may be absent."""

    def __init__(self, table: Table, usual_rows: Ints) -> None:
        self.table = table
        self.sizes = [column.axis().size for column in table.columns]
        self.starts = np.cumsum(self.sizes) - self.sizes
        # Tables are mostly counted on the same rows, whose codes are then gathered only once.
        self._usual_rows = usual_rows
        self._codes = np.array([column.codes[usual_rows] for column in table.columns])

    @cached_property
    def x_log_x(self) -> Floats:
        """``n · log n`` for every possible count."""
        counts = np.arange(len(self._usual_rows) + 1)
        return xlogy(counts, counts)

    def counts(self, given: Sequence[int], last: Sequence[int], rows: Ints) -> Ints:
        """The counts in complete `rows`: an axis for all of `given`, and one for each of `last`."""
        cells, shape = self._cells(given, last, rows)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def many(self, columns: Ints) -> Ints | None:
        """`counts` in the usual rows for each row (x, y, *given) of `columns`, padded with zeros.

        None if those tables would be much larger than the data.
        """
        sizes = np.take(self.sizes, columns)
        shape = [sizes[:, 2:].prod(axis=1, dtype=float).max(), *sizes[:, :2].max(axis=0)]
        if math.prod(shape) > 2 * len(self._usual_rows):
            return None
        n_strata, n_x, n_y = map(int, shape)
        cells = np.zeros((len(columns), len(self._usual_rows)), np.int32)
        sizes[:, :2] = n_x, n_y
        for place in [*range(2, columns.shape[1]), 0, 1]:
            cells *= sizes[:, place, None].astype(np.int32)
            cells += self._codes[columns[:, place]]
        size = n_strata * n_x * n_y
        flat = cells + size * np.arange(len(columns))[:, None]
        return np.bincount(flat.ravel(), None, size * len(columns)).reshape(-1, n_strata, n_x, n_y)

    def against_all(self, given: Sequence[int], child: int, rows: Ints) -> Ints | None:
        """`counts` with one more axis, the states of all columns in a row; None if too large."""
        n_states = sum(self.sizes)
        most = min(_MAX_MEAN_STATES * len(self.sizes), _MAX_INDICATORS // self.table.n_rows)
        if n_states > most:
            return None
        cells, shape = self._cells(given, [child], rows)
        if shape[0] * shape[1] * n_states > _MAX_CELLS // 10:
            return None
        # This product adds each row's indicators to its cell, many states an instruction.
        indicators = self._usual_indicators if rows is self._usual_rows else self._indicators[rows]
        ones, steps = np.ones(len(cells), indicators.dtype), np.arange(len(cells) + 1, dtype="i4")
        by_cell = csc_array((ones, cells.astype("i4"), steps), (shape[0] * shape[1], len(cells)))
        return (by_cell @ indicators).reshape(*shape, -1)[..., :n_states].astype(np.intp)

    def _cells(
        self, given: Sequence[int], last: Sequence[int], rows: Ints
    ) -> tuple[Ints, list[int]]:
        """Each row's place in the flattened table, and the table's shape."""
        cells, size = np.zeros(len(rows), np.int16), 1
        for number, at in enumerate([*given, *last], 1):
            size *= self.sizes[at]
            if size >= 2**15:
                cells = cells.astype(np.intp, copy=False)
            cells *= self.sizes[at]
            cells += (
                self._codes[at] if rows is self._usual_rows else self.table.columns[at].codes[rows]
            )
            if number <= len(given) and size > len(cells) // 4:
                cells, found = pd.factorize(cells)
                size = len(found)
        if size > _MAX_CELLS:
            names = [self.table.names[at] for at in (*given, *last)]
            raise TooLargeError(f"counting {names} needs more than {_MAX_CELLS} cells")
        shape = [self.sizes[at] for at in last]
        return cells, [size // math.prod(shape), *shape]

    @cached_property
    def _usual_indicators(self) -> Ints:
        return self._indicators.take(self._usual_rows, axis=0)

    @cached_property
    def _indicators(self) -> Ints:
        """Which state each row has: (row, state), in the least type that can hold a count."""
        width = -(-sum(self.sizes) // 8) * 8  # whole vector registers
        by_state = np.zeros((width, self.table.n_rows), dtype=bool)
        for column, start, size in zip(self.table.columns, self.starts, self.sizes, strict=True):
            by_state[start : start + size] = column.codes == np.arange(size, dtype="i2")[:, None]
        return by_state.T.astype(np.min_scalar_type(self.table.n_rows), order="C")
