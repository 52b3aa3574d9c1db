"""Which pairs of columns no set of others separates: the first step of both PC and FCI."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Name, name_of
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.learning.options import Work, check_count
from symmotbf.learning.structure.independence import Test, by_names, choose_test
from symmotbf.learning.table import Table

ALPHA = 0.05
MAX_TESTS = 5_000_000  # for sets of one size

_Pools = Sequence[set[int]]  # a separating set is sought within each of these


class Skeleton:
    """An undirected `graph` over positions, and the evidence on each edge that it lost.

    Nothing depends on the order of the columns. Sets of one size are all drawn from the graph as
    it was before any of them was tried, and a verdict never rests on which set was found first.
    """

    def __init__(
        self, size: int, test: Test, alpha: Any, max_given: int | None, work: Work
    ) -> None:
        if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
            raise SymMoTBFError(f"alpha must be a number between 0 and 1, not {alpha!r}")
        check_count("max_given", max_given, least=0)
        self.graph = nx.complete_graph(size)
        self._test, self._alpha, self._work = test, float(alpha), work
        self._max_given = size if max_given is None else max_given
        self._p_values: dict[tuple, float] = {}
        self._removals: dict[tuple[int, int], tuple[_Pools, int]] = {}
        self._separators: dict[tuple[int, int], list[frozenset[int]]] = {}
        self.thin(lambda x, y: (set(self.graph[x]) - {y}, set(self.graph[y]) - {x}))

    def thin(self, pools_of: Callable[[int, int], _Pools]) -> None:
        """Remove each edge whose ends are separated by a subset of a pool, small sets first."""
        for size in range(self._max_given + 1):
            tasks = {(x, y): (pools_of(x, y), size) for x, y in self.graph.edges}
            n_tests = sum(math.comb(len(p), size) for pools, _ in tasks.values() for p in pools)
            if not n_tests:
                break
            if n_tests > MAX_TESTS:
                raise TooLargeError(
                    f"sets of {size} columns could need {n_tests} tests, and the limit is "
                    f"{MAX_TESTS}; lower max_given or alpha"
                )
            verdicts = self._work.map(self._is_separated, tasks.items())
            removed = dict(itertools.compress(tasks.items(), verdicts))
            self._removals |= removed
            self.graph.remove_edges_from(removed)

    def unshielded(self) -> Iterator[tuple[int, int, int]]:
        """Each path x – middle – y whose ends are not adjacent, once."""
        for middle, around in self.graph.adjacency():
            for x, y in itertools.combinations(around, 2):
                if not self.graph.has_edge(x, y):
                    yield x, middle, y

    def collision(self, x: int, middle: int, y: int) -> float:
        """The log ratio of the p-values of separated x and y, without `middle` given and with it.

        It is positive if `middle` is a collider between them, and negative if it is not.
        """
        separators = self._best_separators(min(x, y), max(x, y))
        without = max(self._p_value(x, y, given - {middle}) for given in separators)
        within = max(self._p_value(x, y, given | {middle}) for given in separators)
        ratio = round(math.log(without + 1e-300) - math.log(within + 1e-300), 6)
        # Where both sets separate, the data are too weak to show a collider.
        return min(ratio, 0.0) if within > self._alpha else ratio

    def _best_separators(self, x: int, y: int) -> list[frozenset[int]]:
        """Of all the sets of the size that removed an edge, those with the highest p-value."""
        if (x, y) not in self._separators:
            found = {s: round(self._p_value(x, y, s), 7) for s in _subsets(*self._removals[x, y])}
            highest = max(found.values())
            self._separators[x, y] = [given for given, p in found.items() if p == highest]
        return self._separators[x, y]

    def _is_separated(self, task: tuple[tuple[int, int], tuple[_Pools, int]]) -> bool:
        pair, sets = task
        return any(self._p_value(*pair, given) > self._alpha for given in _subsets(*sets))

    def _p_value(self, x: int, y: int, given: frozenset[int]) -> float:
        key = min(x, y), max(x, y), tuple(sorted(given))
        if key not in self._p_values:
            self._p_values[key] = self._test(*key)
        return self._p_values[key]


def _subsets(pools: _Pools, size: int) -> Iterator[frozenset[int]]:
    for pool in pools:
        yield from map(frozenset, itertools.combinations(sorted(pool), size))


def names_and_test(
    frame: Any, test: Any, discrete: Iterable[Name], continuous: Iterable[Name]
) -> tuple[Sequence[Name], Test]:
    """The columns and their test. A user's function needs only names, and no data are read."""
    if not callable(test):
        table = Table.of(frame, discrete, continuous)
        return table.names, choose_test(test, table, np.arange(table.n_rows))
    if isinstance(frame, str | set | np.ndarray) or not isinstance(frame, Iterable):
        raise SymMoTBFError(f"expected a frame or a list of names, not {type(frame).__name__}")
    names = [
        name_of(n) for n in (frame.columns.tolist() if isinstance(frame, pd.DataFrame) else frame)
    ]
    for name in names:
        if not isinstance(name, str | int | np.integer) or names.count(name) > 1:
            raise SymMoTBFError(f"names must be distinct strings or integers, and {name!r} is not")
    return names, by_names(test, names)
