"""Decomposable scores: a DAG's score is the sum of its families', and higher is better."""

from __future__ import annotations

import abc
import math
import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from symmotbf.algebra.numbers import Bools, Floats, Ints
from symmotbf.learning.conditionals.conditional import LEAST_ROWS
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.structure.constraints import Constraints

TIE_DIGITS = 6  # gains are rounded, so that equivalent DAGs tie, and alike in any units
LEAST_GAIN = 1e-4  # a DAG must be better by this many nats to replace another
HUGE_GAIN = 1e9  # a gain is capped here, so that ordinary ones still count when added to it

_INFINITE = 1e100  # stands for infinity where scores are subtracted
# A parent with gaps leaves fewer rows for the child's other parameters: half a nat each, for ten.
_LOST_ROWS_PENALTY = 5
_LEAST_UNEXPLAINED = 1e-12  # of a child that is a function of its parents
_ENOUGH_COMPLETE_ROWS = 500  # to compare DAGs on, however small a share of the table they are


def common_rows(table: Table, sample: Ints | None = None) -> Ints:
    """The complete rows of a sample, on which whole DAGs compare fairly; all, if those are few."""
    sample = np.arange(table.n_rows) if sample is None else sample
    complete = sample[np.all([column.observed[sample] for column in table.columns], axis=0)]
    if len(complete) >= min(max(LEAST_ROWS, len(sample) / 20), _ENOUGH_COMPLETE_ROWS, len(sample)):
        return complete
    warnings.warn(
        f"only {len(complete)} of {len(sample)} rows are complete, so each family is scored on its "
        "own rows and equivalent DAGs may score differently; drop the columns with most gaps, "
        "or use structural_em",
        stacklevel=3,
    )
    return sample


class Score(abc.ABC):
    """A score of one table. A new kind implements `family`, and gets caching and gaps for free.

    `level` is the number of cells that a continuous parent is taken to have. `is_set[column, row]`
    marks interventions, and `sample` lists the rows to use, which may repeat.
    """

    is_cheap = False  # whether a search can afford thousands of families
    families: tuple[str, ...] = ()  # the kinds of CPD in `families=` that it scores as it is

    def __init__(
        self,
        table: Table,
        level: int,
        is_set: Bools | None = None,
        sample: Ints | None = None,
    ) -> None:
        self.table, self.level, self.is_set = table, level, is_set
        self.sample = np.arange(table.n_rows) if sample is None else sample
        self._cache: dict[tuple[int, frozenset[int], frozenset[int]], tuple[float, int]] = {}

    @abc.abstractmethod
    def family(self, child: int, parents: Sequence[int], rows: Ints) -> float:
        """The score of a child given its parents, on rows in which all are observed."""

    @cached_property
    def rows(self) -> Ints:
        """The rows that the score looks at."""
        return self.sample

    @cached_property
    def possible(self) -> Bools:
        """The arcs that the score's model can have: (parent, child)."""
        return ~np.eye(len(self.table.columns), dtype=bool)

    @cached_property
    def candidates(self) -> Bools:
        """The arcs worth trying in a search."""
        return self.possible

    @property
    def is_costly(self) -> bool:
        """Whether a search should trust an arc's old gain until that arc looks best."""
        return False

    def clique_cost(self, parents: Parents, constraints: Constraints) -> float:
        """What a DAG's cliques take from its score, which is the one part that is not by family."""
        return math.inf if constraints.oversized(parents) else 0.0

    def gains(self, parents: Parents, arcs: Ints, work: Workers) -> Sequence[float] | Floats:
        """The `gain` of each (parent, child) row of `arcs`."""
        return work.map(lambda arc: self.gain(arc[1], parents[arc[1]], arc[0]), arcs.tolist())

    def gain(
        self, child: int, parents: frozenset[int], parent: int, is_greedy: bool = True
    ) -> float:
        """What the child gains if `parent` joins its parents, or leaves them if it is one.

        Likelihoods of different rows cannot be compared. So both families are scored on the rows
        that the larger can use, and the difference is scaled up to the whole table. A greedy
        search also pays for the rows that a parent's gaps take from its later steps.
        """
        n_free = self._n_free[child]
        if not n_free:  # A column that was always set says nothing of its parents.
            return 0.0
        incomplete = self._incomplete & (parents | {child, parent})
        after, n_rows = self._scored(child, parents ^ {parent}, incomplete)
        before, _ = self._scored(child, parents, incomplete)
        if incomplete and n_rows < LEAST_ROWS:
            return _INFINITE if parent in parents else -_INFINITE
        gain = max(after, -_INFINITE) - max(before, -_INFINITE)
        if is_greedy and parent in incomplete:
            without = len(self._rows_for(child, incomplete - {parent}))
            gain += _LOST_ROWS_PENALTY * (1 - n_rows / without) * (1 if parent in parents else -1)
        return gain * n_free / n_rows

    def local(self, child: int, parents: frozenset[int], is_greedy: bool = False) -> float:
        """The cached score of one family. With gaps, it is the sum of its parents' gains."""
        incomplete = self._incomplete & (parents | {child})
        if not (incomplete and parents):
            return self._scored(child, parents, incomplete)[0]
        # Parents with fewer gaps go first, so that the order of the columns does not matter.
        last = max(parents, key=self._gap_order.__getitem__)
        others = parents - {last}
        total = self.local(child, others, is_greedy) + self.gain(child, others, last, is_greedy)
        return total if total > -_INFINITE / 2 else -math.inf

    def unexplained(self, child: int, parents: frozenset[int]) -> float:
        """One minus a family's R², after Cox and Snell, from its gain in nats a row."""
        gain = self.local(child, parents) - self.local(child, frozenset())
        return max(math.exp(-2 * gain / len(self.rows)), _LEAST_UNEXPLAINED) if gain > 0 else 1.0

    def total(self, parents: Parents) -> float:
        return math.fsum(self.local(child, own) for child, own in enumerate(parents))

    @cached_property
    def _observed(self) -> Bools:
        return np.array([column.observed[self.rows] for column in self.table.columns])

    @cached_property
    def _incomplete(self) -> frozenset[int]:
        """The columns that have gaps."""
        return frozenset(np.flatnonzero(~self._observed.all(axis=1)).tolist())

    @cached_property
    def _gap_order(self) -> list[tuple[int, str]]:
        n_gaps = (~self._observed).sum(axis=1).tolist()
        return list(zip(n_gaps, map(repr, self.table.names), strict=True))

    @cached_property
    def _n_free(self) -> list[int]:
        """For each column, the number of rows in which it was not set."""
        return [len(self._rows_for(child, frozenset())) for child in range(len(self.table.names))]

    def _rows_for(self, child: int, incomplete: frozenset[int]) -> Ints:
        """The rows in which all of `incomplete` are observed and the child was not set."""
        rows = self.rows[self._observed[list(incomplete)].all(axis=0)] if incomplete else self.rows
        return rows if self.is_set is None else rows[~self.is_set[child, rows]]

    def _scored(
        self, child: int, parents: frozenset[int], incomplete: frozenset[int]
    ) -> tuple[float, int]:
        """A family's score on the rows of `_rows_for`, and their number."""
        key = child, parents, incomplete
        if key not in self._cache:
            rows = self._rows_for(child, incomplete)
            value = self.family(child, sorted(parents), rows) if len(rows) else 0.0
            self._cache[key] = value, len(rows)
        return self._cache[key]


class MeanScore(Score):
    """The mean of one score over several completions of a table."""

    def __init__(self, parts: Sequence[Score]) -> None:
        super().__init__(parts[0].table, parts[0].level)
        self.parts, self.is_cheap = parts, parts[0].is_cheap

    @cached_property
    def candidates(self) -> Bools:
        return np.logical_or.reduce([part.candidates for part in self.parts])

    @property
    def is_costly(self) -> bool:
        return self.parts[0].is_costly

    def clique_cost(self, parents: Parents, constraints: Constraints) -> float:
        return self.parts[0].clique_cost(parents, constraints)

    def family(self, child: int, parents: Sequence[int], rows: Ints) -> float:
        return sum(part.local(child, frozenset(parents)) for part in self.parts) / len(self.parts)

    def gains(self, parents: Parents, arcs: Ints, work: Workers) -> Floats:
        return np.array([part.gains(parents, arcs, work) for part in self.parts]).mean(axis=0)
