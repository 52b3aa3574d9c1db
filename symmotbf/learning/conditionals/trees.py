"""Binary trees over the parents, grown a level at a time from counts, with no density fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.data.table import Axis

_SEXTILES = ndtri(np.arange(1, 6) / 6)
# A split must gain this many nats a row of the whole sample, which bounds the size of a tree.
_LEAST_GAIN = 1e-4
_MAX_DEPTH = 40
_LEAST_ROWS_TO_LOOK_AHEAD = 30
_STATES_TO_TRY = 3


def parameter_cost(n_rows: int) -> float:
    """The price of one parameter, in nats: 0.6 of the BIC's, which predicts better."""
    return 0.3 * math.log(max(n_rows, 2))


class _Level(NamedTuple):
    """For each node at one depth: whether it splits, on which parent, and the cells sent right."""

    splits: NDArray[np.bool_]
    parent: Ints
    goes_right: NDArray[np.bool_]


@dataclass(frozen=True)
class Tree:
    """A partition of the parents' cells. Nodes are numbered by depth, from the root at 0.

    `gain` is the penalised log-likelihood that it adds, and `leaf_of` each row's node.
    """

    axes: Sequence[Axis]
    levels: Sequence[_Level]
    leaf_of: Ints
    gain: float

    @cached_property
    def nodes(self) -> _Level:
        return _Level(*map(np.concatenate, zip(*self.levels, strict=True)))

    @cached_property
    def above(self) -> Ints:
        """The node above each node. The root is above itself."""
        return np.append(0, np.repeat(np.flatnonzero(self.nodes.splits), 2))

    @property
    def n_leaves(self) -> int:
        return (len(self.above) + 1) // 2

    def counts(self, classes: Ints, n_classes: int) -> Floats:
        """The rows of each class at or below each node."""
        above = self.above
        flat = np.bincount(self.leaf_of * n_classes + classes, minlength=len(above) * n_classes)
        counts = flat.reshape(-1, n_classes).astype(float)
        for node in range(len(above) - 1, 0, -1):
            counts[above[node]] += counts[node]
        return counts


def grow_on_values(
    axes: Sequence[Axis], cells: Sequence[Ints], values: Floats, least_rows: int, reach: float
) -> Tree:
    """A tree for real `values`, given each row's cell on each axis.

    A split scores the best of a change of mean, of mean and variance, and of a six-bin histogram.
    A node that no split helps looks two splits ahead if it has a share `reach` of the rows.
    """
    values = values - values.mean()
    values /= math.sqrt(values @ values / len(values)) + 1e-300
    classes = np.asarray(sum((values > sextile).view(np.int8) for sextile in _SEXTILES))
    return _grow(axes, cells, classes, 6, values, least_rows, reach)


def grow_on_classes(
    axes: Sequence[Axis], cells: Sequence[Ints], classes: Ints, size: int, reach: float
) -> Tree:
    """A tree for `classes` in ``range(size)``, under the multinomial likelihood."""
    return _grow(axes, cells, classes, size, None, 1, reach)


class _Rows(NamedTuple):
    """Some rows: their cells, numbered on through all the axes, and what the child is in them."""

    slots: Ints
    classes: Ints
    values: Floats | None

    def take(self, kept: Ints) -> _Rows:
        values = None if self.values is None else self.values[kept]
        return _Rows(self.slots.take(kept, 1), self.classes[kept], values)


def _grow(
    axes: Sequence[Axis],
    cells: Sequence[Ints],
    classes: Ints,
    n_classes: int,
    values: Floats | None,
    least_rows: int,
    reach: float,
) -> Tree:
    n_rows = len(classes)
    leaf_of = np.zeros(n_rows, dtype=np.intp)
    if not axes or n_rows < 2 * least_rows:
        root = _Level(np.array([False]), np.array([0]), np.zeros((1, 1), dtype=bool))
        return Tree(axes, [root], leaf_of, 0.0)
    splitter = _Splitter(axes, n_rows, n_classes, least_rows)
    width, enough = splitter.width, max(reach * n_rows, _LEAST_ROWS_TO_LOOK_AHEAD)
    slots = np.array(cells, dtype=np.intp) + width * np.arange(len(axes))[:, None]
    data, rows, node = _Rows(slots, classes, values), np.arange(n_rows), leaf_of.copy()
    levels: list[_Level] = []
    total, n_nodes, n_open = 0.0, 0, 1
    while n_open:
        gain, parent, goes_right, sizes = splitter.best(data, node, n_open)
        splits = gain > 0
        if len(axes) > 1 and (reach < 1 or not levels):
            for at in np.flatnonzero(~splits & (sizes[:, 0].sum(axis=1) >= enough)):
                own = data.take(np.flatnonzero(node == at)) if levels else data
                if opening := splitter.opening(own, sizes[at]):
                    splits[at], (gain[at], parent[at], goes_right[at]) = True, opening
        splits &= len(levels) < _MAX_DEPTH
        levels.append(_Level(splits, parent, goes_right))
        if not splits.all():
            leaf_of[rows] = n_nodes + node
            if not splits.any():
                break
            kept = np.flatnonzero(splits[node])
            rows, node, data = rows[kept], node[kept], data.take(kept)
        total += gain[splits].sum()
        below = 2 * np.cumsum(splits)[:, None] - 2 + goes_right
        slot = data.slots.ravel()[(parent * len(rows))[node] + np.arange(len(rows))]
        node = below.ravel()[slot + ((np.arange(n_open) - parent) * width)[node]]
        n_nodes, n_open = n_nodes + n_open, 2 * int(splits.sum())
    return Tree(axes, levels, leaf_of, float(total))


class _Splitter:
    """Finds and prices the splits of one tree."""

    def __init__(self, axes: Sequence[Axis], n_rows: int, n_classes: int, least_rows: int) -> None:
        self.axes, self.n_classes, self.least_rows = axes, n_classes, least_rows
        self.cost, self.x_log_x = parameter_cost(n_rows), _x_log_x(n_rows.bit_length())
        self.width = max(axis.size for axis in axes)
        self.unordered = [at for at, axis in enumerate(axes) if not axis.is_ordered]
        # Naming one split among many costs nats too.
        names = [math.log(max(a.size - 1, 1)) if a.is_ordered else 0.7 * (a.size - 2) for a in axes]
        self.toll = 0.7 * (np.array(names)[:, None] + math.log(len(axes))) + _LEAST_GAIN * n_rows

    def best(self, data: _Rows, node: Ints, n_open: int) -> tuple[Floats, Ints, NDArray, Ints]:
        """Each node's best gain, its parent and cells sent right; and rows by (parent, cell)."""
        width, n_axes = self.width, len(self.axes)
        stride = n_axes * width
        shape, size = (n_open, n_axes, width), n_open * stride
        index = data.slots + node * stride
        # Classes lead, so that sums over them run along whole rows.
        entries = (index + data.classes * np.intp(size)).ravel()
        counts = np.bincount(entries, minlength=self.n_classes * size).reshape(-1, *shape)
        sizes, moments = counts.sum(axis=0), None
        if data.values is not None:
            flat, repeated = index.ravel(), np.concatenate([data.values] * n_axes)
            sums = np.bincount(flat, repeated, size), np.bincount(flat, repeated**2, size)
            moments = np.array(sums, dtype=float).reshape(2, *shape)
        rank = np.empty(shape, dtype=np.intp)
        rank[:] = np.arange(width)
        for at in self.unordered:
            order = _order(counts[:, :, at], None if moments is None else moments[0, :, at])
            each = np.arange(n_open)[:, None]
            rank[each, at, order] = np.arange(width)
            counts[:, :, at] = counts[:, each, at, order]
            if moments is not None:
                moments[:, :, at] = moments[:, each, at, order]
        gains = _gains(counts, moments, self.x_log_x, self.cost, self.least_rows) - self.toll
        # Rounding breaks exact ties the same way in any units.
        gains = gains.reshape(n_open, stride).round(7)
        parent, last_left = np.divmod(gains.argmax(axis=1), width)
        goes_right = rank[np.arange(n_open), parent] > last_left[:, None]
        return gains.max(axis=1), parent, goes_right, sizes

    def opening(self, data: _Rows, sizes: Ints) -> tuple[float, int, NDArray] | None:
        """A split of one node that gains nothing itself, but that the next splits pay for."""
        parents, tests = self._plain_tests(sizes)
        starts = self.width * (np.arange(len(parents)) - parents)
        sides = tests.take(data.slots[parents] + starts[:, None])
        if data.values is None:
            common = np.argsort(-np.bincount(data.classes), kind="stable")[: 2 * _STATES_TO_TRY]
            targets = data.classes == common[:, None]
        else:
            targets = np.array([data.values, np.abs(data.values - data.values.mean())])
        # Trying every pair in full would be slow. These are about the nats in their products.
        signs = _unit_rows(sides)
        products = np.array([(signs * target) @ signs.T for target in _unit_rows(targets)])
        nats = (
            (products**2).max(axis=0) * (parents[:, None] != parents) * len(data.classes) ** 2 / 2
        )
        if nats.max() < 2 * (self.cost + self.toll.min()):
            return None
        n_free = 1 if data.values is not None else len(np.unique(data.classes)) - 1
        # Every leaf has a chance to find a pair by luck, so a pair must win by a margin.
        best, found = self.cost + self.toll.min(), None
        for at in divmod(int(nats.round(6).argmax()), len(nats)):
            price = self.cost * n_free + self.toll[parents[at], 0]
            if self.least_rows <= sides[at].sum() <= len(data.classes) - self.least_rows:
                gain = np.maximum(self.best(data, sides[at].astype(np.intp), 2)[0], 0).sum() - price
                if gain > best:
                    best, found = gain, (-price, int(parents[at]), tests[at])
        return found

    def _plain_tests(self, sizes: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """Parents, and cells to send right: those past the median, or a common state."""
        cells, below = np.arange(self.width), sizes.cumsum(axis=1)
        tests = cells > np.abs(2 * below - below[:, -1:]).argmin(axis=1)[:, None]
        parents = np.arange(len(sizes))
        for at in self.unordered:
            states = np.argsort(-sizes[at], kind="stable")[:_STATES_TO_TRY, None]
            tests[at] = cells == states[0]
            tests = np.vstack([tests, cells == states[1:]])
            parents = np.append(parents, [at] * (len(states) - 1))
        return parents, tests


def _unit_rows(rows: NDArray) -> Floats:
    """Each row centred and of length one, or zero if it is constant."""
    rows = rows.astype(float)
    rows -= rows.sum(axis=1, keepdims=True) / rows.shape[1]
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-12)[:, None]


@cache
def _x_log_x(bits: int) -> Floats:
    counts = np.arange(2**bits)
    return counts * np.log(np.maximum(counts, 1))


def _order(counts: Ints, sums: Floats | None) -> Ints:
    """Each node's states, sorted by the mean or by the share of the class that varies most."""
    rows = counts.sum(axis=0)
    total = rows.sum(axis=1, keepdims=True)
    if sums is None:
        expected = rows * counts.sum(axis=2, keepdims=True) / total
        varied = ((counts - expected) ** 2 / (rows + 1)).sum(axis=2).round(9).argmax(axis=0)
        sums = counts[varied, np.arange(len(rows))].astype(float)
    means = (sums + 1e-3 * sums.sum(axis=1, keepdims=True) / total) / (rows + 1e-3)
    return np.argsort(means, axis=1, kind="stable")


def _gains(
    counts: Ints, moments: Floats | None, x_log_x: Floats, cost: float, least_rows: int
) -> Floats:
    """The penalised gain of cutting after each cell: (node, parent, cell)."""
    sides = _both_sides(counts)
    rows = sides.sum(axis=1)
    fit = x_log_x[sides].sum(axis=1) - x_log_x[rows]
    n_free = np.maximum(np.count_nonzero(sides[0, :, :, :1, -1:], axis=0) - 1, 1)
    gains = fit[0] + fit[1] - (fit[0, :, :1, -1:] + cost * n_free)
    if moments is not None:
        sums = _both_sides(moments)
        scatter = np.maximum(sums[:, 1] - sums[:, 0] ** 2 / np.maximum(rows, 1), 0)
        n = rows[0, :, :1, -1:]
        scatter /= scatter[0, :, :1, -1:] / n + 1e-6
        # Half a row of the node's own variance keeps a few equal values from scoring without end.
        own = (rows * np.log((scatter + 0.5) / (rows + 0.5))).sum(axis=0) / -2 - 2 * cost
        shared = np.log((scatter[0] + scatter[1] + 0.5) / (n + 0.5)) * (n / -2) - cost
        gains = np.maximum(gains, np.maximum(own, shared))
    return np.where(np.minimum(rows[0], rows[1]) >= least_rows, gains, -1.0)


def _both_sides(statistics: NDArray) -> NDArray:
    """The totals up to each cell, and beyond it."""
    sides = np.empty((2, *statistics.shape), dtype=statistics.dtype)
    np.cumsum(statistics, axis=-1, out=sides[0])
    np.subtract(sides[0, ..., -1:], sides[0], out=sides[1])
    return sides
