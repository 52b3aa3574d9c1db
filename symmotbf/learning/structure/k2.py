"""Cooper and Herskovits' K2 search, for columns in a known order."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np

from symmotbf.algebra.variables import Name, as_tuple
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.moves import moved
from symmotbf.learning.structure.scores import TIE_DIGITS, Score


def k2(score: Score, constraints: Constraints, work: Workers, order: Iterable[Name]) -> Parents:
    """Each column takes the earlier one that most raises its score, until none does."""
    search = partial(_in_order, score, work, _positions(constraints, order))
    return constraints.checked_last(search) if score.is_cheap else search(constraints)


def _in_order(
    score: Score, work: Workers, positions: list[int], constraints: Constraints
) -> Parents:
    parents = constraints.required
    for place, child in enumerate(positions):
        left = [p for p in positions[:place] if constraints.allowed[p, child]]
        left = [p for p in left if p not in parents[child]]
        while left and len(parents[child]) < constraints.max_parents:
            arcs = np.array([(parent, child) for parent in left])
            gains = np.round(score.gains(parents, arcs, work), TIE_DIGITS)
            if gains.max() <= 0:
                break
            after = moved(parents, [(left.pop(gains.argmax()), child)])
            if not constraints.oversized(after):
                parents = after
    return parents


def _positions(constraints: Constraints, order: Iterable[Name]) -> list[int]:
    """The order, checked against the columns and the required arcs."""
    if isinstance(order, set | frozenset):
        raise SymMoTBFError("order must be a list of columns, and a set has no order")
    positions = list(map(constraints.table.position, as_tuple(order)))
    names = constraints.table.names
    for at, name in enumerate(names):
        if positions.count(at) != 1:
            raise SymMoTBFError(
                f"order must name each column once, and has {name!r} {positions.count(at)} times"
            )
    for place, child in enumerate(positions):
        for parent in constraints.required[child].intersection(positions[place:]):
            raise SymMoTBFError(
                f"the required arc {names[parent]!r} -> {names[child]!r} goes against the order"
            )
    return positions
