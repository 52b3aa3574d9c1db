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

from symmotbf.densities.support import Floats
from symmotbf.learning.table import Axis, Ints

_SEXTILES = ndtri(np.arange(1, 6) / 6)
# A split must gain this many nats a row of the whole sample, which bounds the size of a tree.
_LEAST_GAIN = 1e-4
_MAX_DEPTH = 40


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

    def leaves_at(self, cells: Ints) -> Ints:
        """The leaf for each column of `cells`, which has a row for each axis."""
        splits, parent, goes_right = self.nodes
        left = 2 * np.cumsum(splits) - 1
        node, each = np.zeros(cells.shape[1], dtype=np.intp), np.arange(cells.shape[1])
        for _ in self.levels[1:]:
            below = left[node] + goes_right[node, cells[parent[node], each]]
            node = np.where(splits[node], below, node)
        return node

    def counts(self, classes: Ints, n_classes: int) -> Floats:
        """The rows of each class at or below each node."""
        above = self.above
        flat = np.bincount(self.leaf_of * n_classes + classes, minlength=len(above) * n_classes)
        counts = flat.reshape(-1, n_classes).astype(float)
        for node in range(len(above) - 1, 0, -1):
            counts[above[node]] += counts[node]
        return counts


def grow_on_values(
    axes: Sequence[Axis], cells: Sequence[Ints], values: Floats, least_rows: int = 5
) -> Tree:
    """A tree for real `values`, given each row's cell on each axis.

    A split scores the best of a change of mean, of mean and variance, and of a six-bin histogram.
    """
    values = values - values.mean()
    values /= math.sqrt(values @ values / len(values)) + 1e-300
    classes = sum((values > sextile).view(np.int8) for sextile in _SEXTILES)
    return _grow(axes, cells, np.asarray(classes), 6, values, least_rows)


def grow_on_classes(axes: Sequence[Axis], cells: Sequence[Ints], classes: Ints, size: int) -> Tree:
    """A tree for `classes` in ``range(size)``, under the multinomial likelihood."""
    return _grow(axes, cells, classes, size, None, 1)


def _grow(
    axes: Sequence[Axis],
    cells: Sequence[Ints],
    classes: Ints,
    n_classes: int,
    values: Floats | None,
    least_rows: int,
) -> Tree:
    n_rows = len(classes)
    leaf_of = np.zeros(n_rows, dtype=np.intp)
    if not axes or n_rows < 2 * least_rows:
        root = _Level(np.array([False]), np.array([0]), np.zeros((1, 1), dtype=bool))
        return Tree(axes, [root], leaf_of, 0.0)
    cost, x_log_x = parameter_cost(n_rows), _x_log_x(n_rows.bit_length())
    width = max(axis.size for axis in axes)
    stride = len(axes) * width
    slots = np.array(cells, dtype=np.intp) + np.arange(0, stride, width)[:, None]
    unordered = [at for at, axis in enumerate(axes) if not axis.is_ordered]
    # Naming one split among many costs nats too.
    choices = [math.log(max(a.size - 1, 1)) if a.is_ordered else 0.7 * (a.size - 2) for a in axes]
    toll = 0.7 * (np.array(choices)[:, None] + math.log(len(axes))) + _LEAST_GAIN * n_rows
    rows, node = np.arange(n_rows), leaf_of.copy()
    levels: list[_Level] = []
    total, n_nodes, n_open = 0.0, 0, 1
    while n_open:
        shape, size = (n_open, len(axes), width), n_open * stride
        index = slots + node * stride
        # Classes lead, so that sums over them run along whole rows.
        counts = np.bincount((index + classes * np.intp(size)).ravel(), minlength=n_classes * size)
        counts = counts.reshape(n_classes, *shape)
        moments = None
        if values is not None:
            flat, repeated = index.ravel(), np.concatenate([values] * len(axes))
            sums = np.bincount(flat, repeated, size), np.bincount(flat, repeated**2, size)
            moments = np.array(sums, dtype=float).reshape(2, *shape)
        rank = np.broadcast_to(np.arange(width), shape).copy()
        for at in unordered:
            order = _order(counts[:, :, at], None if moments is None else moments[0, :, at])
            each = np.arange(n_open)[:, None]
            rank[each, at, order] = np.arange(width)
            counts[:, :, at] = counts[:, each, at, order]
            if moments is not None:
                moments[:, :, at] = moments[:, each, at, order]
        gains = _gains(counts, moments, x_log_x, cost, least_rows) - toll
        # Rounding breaks exact ties the same way in any units.
        gains = gains.reshape(n_open, stride).round(7)
        best, gain = gains.argmax(axis=1), gains.max(axis=1)
        splits = (gain > 0) & (len(levels) < _MAX_DEPTH)
        parent, last_left = np.divmod(best, width)
        goes_right = rank[np.arange(n_open), parent] > last_left[:, None]
        levels.append(_Level(splits, parent, goes_right))
        if not splits.all():
            leaf_of[rows] = n_nodes + node
            if not splits.any():
                break
            kept = np.flatnonzero(splits[node])
            rows, node, classes, slots = rows[kept], node[kept], classes[kept], slots.take(kept, 1)
            values = None if values is None else values[kept]
        total += gain[splits].sum()
        below = 2 * np.cumsum(splits)[:, None] - 2 + goes_right
        slot = slots.ravel()[(parent * len(rows))[node] + np.arange(len(rows))]
        node = below.ravel()[slot + ((np.arange(n_open) - parent) * width)[node]]
        n_nodes, n_open = n_nodes + n_open, 2 * int(splits.sum())
    return Tree(axes, levels, leaf_of, float(total))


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
