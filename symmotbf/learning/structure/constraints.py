"""Which DAGs a search may return."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from symmotbf.algebra.numbers import Bools
from symmotbf.algebra.variables import as_tuple
from symmotbf.checks import check_acyclic, check_count
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.learning.conditionals.cliques import MAX_CLIQUE_ENTRIES, cliques_over
from symmotbf.learning.data.graphs import (
    Parents,
    Structure,
    as_dag,
    graph_of,
    parents_in,
    read_arcs,
)
from symmotbf.learning.data.table import Table
from symmotbf.learning.structure.options import SearchOptions

_LEVELS = (12, 6, 3)  # the cells that a continuous column may be taken to have, finest first


@dataclass(frozen=True)
class Constraints:
    """`allowed[parent, child]` arcs, among them the `required` ones, within two limits.

    A clique's entries are counted with `level` cells for each continuous column.
    """

    table: Table
    allowed: Bools
    required: Parents
    max_parents: int
    max_entries: int
    level: int

    @classmethod
    def of(cls, table: Table, **options: Unpack[SearchOptions]) -> Constraints:
        """Check the user's constraints against the table and against each other."""
        required, forbidden = options.get("required"), options.get("forbidden")
        max_parents, tiers = options.get("max_parents"), options.get("tiers")
        check_count("max_parents", max_parents, least=0, optional=True)
        max_entries = _clique_limit(options.get("max_clique_entries"))
        names, size = table.names, len(table.names)
        allowed = ~np.eye(size, dtype=bool)
        for parent, child in read_arcs(() if forbidden is None else forbidden, names, "forbidden"):
            allowed[names.index(parent), names.index(child)] = False
        tier = np.full(size, np.nan)
        for number, members in enumerate(as_tuple(() if tiers is None else tiers)):
            for at in map(table.position, as_tuple(members)):
                if tier[at] < number:
                    raise SymMoTBFError(f"{names[at]!r} is in two tiers")
                tier[at] = number
        allowed &= ~(tier[:, None] > tier)
        needed: list[frozenset[int]] = [frozenset()] * size
        for parent, child in read_arcs(() if required is None else required, names, "required"):
            needed[names.index(child)] |= {names.index(parent)}
        # Under a small limit, a family of three continuous columns should still be possible.
        level = next((n for n in _LEVELS if n**3 <= max_entries), 2)
        most = size if max_parents is None else max_parents
        constraints = cls(table, allowed, needed, most, max_entries, level)
        constraints.check(needed, "the required arcs")
        return constraints

    def starting_at(self, structure: Structure) -> Parents:
        """A user's DAG with the required arcs added, checked."""
        given = parents_in(as_dag(structure, self.table.names), self.table.names)
        parents = list(map(frozenset.union, given, self.required))
        self.check(parents, "the arcs of start")
        return parents

    def admits(self, child: int, parents: frozenset[int]) -> bool:
        """Whether one family keeps the constraints, its own table taken as a clique."""
        sizes = (self.table.columns[at].axis(self.level).size for at in (child, *parents))
        required = self.required[child]
        return parents == required or (
            required <= parents
            and len(parents) <= self.max_parents
            and bool(self.allowed[list(parents), child].all())
            and math.prod(sizes) <= self.max_entries
        )

    def oversized(self, parents: Parents, level: int | None = None) -> list[set[int]]:
        """The cliques of two or more columns that pass the limit."""
        sizes = [column.axis(level or self.level).size for column in self.table.columns]
        return [c for c in cliques_over(parents, sizes, self.max_entries) if len(c) > 1]

    def checked_last(self, search: Callable[[Constraints], Parents]) -> Parents:
        """Search without the clique limit, and again with it only if the result passes it.

        Checking the cliques at each step costs as much as a cheap score, and they seldom pass.
        """
        sizes = (column.axis(self.level).size for column in self.table.columns)
        free = search(replace(self, max_entries=math.prod(sizes)))
        return search(self) if self.oversized(free) else free

    def check(self, parents: Parents, what: str) -> None:
        """Refuse arcs that break a constraint, even with the coarsest cells."""
        names = self.table.names
        check_acyclic(graph_of(parents, names), what)
        for child, own in enumerate(parents):
            if len(own) > self.max_parents:
                raise SymMoTBFError(
                    f"{what} give {names[child]!r} {len(own)} parents, "
                    f"and max_parents is {self.max_parents}"
                )
            for parent in own:
                if not self.allowed[parent, child]:
                    raise SymMoTBFError(
                        f"{what} include {names[parent]!r} -> {names[child]!r}, "
                        "which is forbidden or goes back a tier"
                    )
        for clique in self.oversized(parents, level=2):
            raise TooLargeError(
                f"{what} put {[names[at] for at in sorted(clique)]} in a clique of more than "
                f"{self.max_entries} entries; raise max_clique_entries"
            )


def _clique_limit(given: float | None) -> int:
    """The checked `max_clique_entries`, which may be written as a float such as 1e6."""
    if given is None:
        return MAX_CLIQUE_ENTRIES
    if isinstance(given, float) and given >= 1:
        return math.floor(min(given, 1e100))
    check_count("max_clique_entries", given, least=1)
    return int(given)
