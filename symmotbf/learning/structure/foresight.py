"""What a DAG's cliques will cost once it is fitted, foreseen from its parents' strengths alone.

A parent's strength is the deviation of its effect over that of the child's residuals. It says how
many cells the parent needs, and so how large the cliques are. Those that are too large shrink
evenly along their continuous axes, and the families in them lose what coarser knots cost.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.inference.exact.tables.interpolation import needs_hat_variable
from symmotbf.learning.conditionals.cliques import (
    FREE_ENTRIES,
    cliques_of,
    price,
    table_room,
    weak_parents,
)
from symmotbf.learning.conditionals.resolution import widening, width_loss

NATS_FOR_R2 = 10  # a row: what the whole of a child's variance is worth against cliques
_RANGE = 6.0  # of a parent, in its deviations
_STEP = 1.3  # between knots, in the child's residual deviations, at which little is lost
_MAX_CELLS = 128
_CAPS = (1, 1 / 3, 1 / 10, 1 / 30)  # shares of the limit to which the cliques may be shrunk


class Dependence(NamedTuple):
    """Of a child on its parents."""

    strengths: Mapping[int, float]  # by the parents' positions
    unexplained: float  # the residuals' share of the child's variance; 0 if it is discrete


class _ForeseenFactors:
    """The variables and factors of inference. Each rounding is seen through some of the axes."""

    def __init__(
        self, variables: Sequence[Variable], strengths: Sequence[Mapping[int, float]], limit: int
    ) -> None:
        states = {at: len(v.states) for at, v in enumerate(variables) if isinstance(v, Discrete)}
        arcs: list[list[float]] = [[] for _ in variables]
        for own in strengths:
            for parent in own.keys() - states.keys():
                arcs[parent].append(_cells(own[parent]))
        self.finest = [max(own, default=0) for own in arcs]
        self.sizes = [states.get(at, len(own) * self.finest[at] + 1) for at, own in enumerate(arcs)]
        self.scopes: list[list[int]] = []
        self.tables: list[list[int]] = []
        self.roundings: list[tuple[int, float, int, int]] = []  # child, strength and two axes
        for child, own in enumerate(strengths):
            weak = weak_parents(own, states, table_room(variables[child], limit))
            axes = {at: at if at in states else self._hats(at, child, own) for at in own}
            scope, strength = [axes[at] for at in weak[:1]], sum(own[at] for at in weak[:1])
            for at in weak[1:]:
                index = self._axis(_cells(strength := math.hypot(strength, own[at])))
                self.roundings.append((child, strength, index, index))
                self.scopes.append([*scope, axes[at], index])
                scope = [index]
            scope += [axes[at] for at in own if at not in weak]
            self.scopes.append([*scope, child])
            if child not in states:  # its own table has an axis for its splines
                self.tables.append([*scope, self._axis(_cells(2 * math.hypot(1, *own.values())))])

    def _axis(self, cells: float) -> int:
        self.finest.append(cells)
        self.sizes.append(cells + 1)
        return len(self.sizes) - 1

    def _hats(self, parent: int, child: int, strengths: Mapping[int, float]) -> int:
        axis, cells = parent, _cells(strengths[parent])
        if needs_hat_variable(int(cells) + 1, int(self.sizes[parent]), len(strengths) + 1):
            self.scopes.append([parent, axis := self._axis(cells)])
        self.roundings.append((child, strengths[parent], parent, axis))
        return axis


def _cells(strength: float) -> float:
    return min(math.ceil(_RANGE * strength / _STEP) + 1, _MAX_CELLS)


def foreseen_cost(
    variables: Sequence[Variable], families: Sequence[Dependence], limit: int
) -> float:
    """In nats a row.

    Nats grow only as the logarithm of added variance, so alone they would rather ruin one family
    than give up an arc. The share of the child's whole variance that is added counts too, since
    that is what spoils a mean or a deviation.
    """
    strengths, unexplained = zip(*families, strict=True)
    graph = _ForeseenFactors(variables, strengths, limit)
    sizes, finest = [int(size) for size in graph.sizes], np.array(graph.finest)
    cliques = [
        list(c) for c in cliques_of(graph.scopes, sizes, min(limit, FREE_ENTRIES), is_quick=True)
    ]
    cliques += [own for own in graph.tables if math.prod(sizes[at] for at in own) > FREE_ENTRIES]
    entries = [math.prod(float(sizes[at]) for at in clique) for clique in cliques]
    if not cliques or not graph.roundings:
        return math.inf if max(entries, default=0) > limit else price(sum(entries), limit)
    children, strength, first, second = map(np.array, zip(*graph.roundings, strict=True))
    is_normal = np.array([isinstance(variable, Continuous) for variable in variables])
    costs = []
    for cap in (share * limit for share in _CAPS):
        cells = finest.astype(float)
        for clique, size in zip(cliques, entries, strict=True):
            if size > cap and (axes := [at for at in clique if finest[at]]):
                cells[axes] = np.minimum(
                    cells[axes], finest[axes] * (cap / size) ** (1 / len(axes))
                )
        cells = np.maximum(cells, finest > 0)
        shrunk = np.array(sizes) * np.where(finest > 0, (cells + 0.5) / (finest + 0.5), 1)
        if (cells == 1).any() and max(shrunk[clique].prod() for clique in cliques) > 4 * limit:
            return math.inf
        steps = (_RANGE * strength / np.minimum(cells[first], cells[second])) ** 2
        largest = np.zeros(len(variables))
        np.maximum.at(largest, children, steps)
        totals = np.bincount(children, steps, len(variables)).astype(float)
        ratios = np.maximum(widening(largest, totals), 1)
        losses = width_loss(ratios) + NATS_FOR_R2 * (ratios - 1) * unexplained
        costs.append(
            losses @ np.where(is_normal, 1, 0.3) + price(sum(min(e, cap) for e in entries), limit)
        )
        if max(entries) <= cap * _CAPS[1] and costs[0] < 0.005:
            break
    return float(min(costs))
