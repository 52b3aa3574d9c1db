"""Several trees and a trend's grid, overlaid as the one tree of splits that a CPD stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symmotbf.densities.support import Floats
from symmotbf.learning.table import Axis, Ints
from symmotbf.learning.trees import Tree
from symmotbf.learning.trend import Trend
from symmotbf.model.tree import Node, Split

Test: TypeAlias = float | frozenset[int]
Box: TypeAlias = dict[int, int]  # for each parent that was split, a bit for each code that is left


class Boxes(NamedTuple):
    """The splits, and for each leaf its node in every tree and the trend's location."""

    root: Node
    nodes: Ints
    locations: Floats


class _Stripe(NamedTuple):
    """One cell of a trend's axis: its codes, its step, and the test for the cells before it."""

    codes: int
    step: float
    test: Test


def overlay(
    trees: Sequence[Tree], trend: Trend | None = None, spacing: Floats | None = None
) -> Boxes:
    """The common refinement of the trees and of the trend's cells.

    A location is rounded to ``spacing[node]``, for its node in the last tree, so that the many
    boxes at about the same location share a leaf.
    """
    rules = [_rules(tree) for tree in trees]
    stripes = list(map(_stripes, trend.axes, trend.steps)) if trend else []
    steps = [] if spacing is None else spacing.tolist()
    leaves: dict[tuple[tuple[int, ...], float], int] = {}

    def follow(box: Box, reached: tuple[int, ...], node: int) -> Node:
        if len(reached) == len(trees):
            return tile(box, reached)
        if node not in rules[len(reached)]:
            return follow(box, (*reached, node), 0)
        parent, test, side_codes, left_node = rules[len(reached)][node]
        codes = box.get(parent, -1)
        sides = [
            follow(box | {parent: codes & side}, reached, below)
            for side, below in zip(side_codes, (left_node, left_node + 1), strict=True)
            if codes & side
        ]
        return _join(parent, test, sides[0], sides[-1])

    def tile(box: Box, reached: tuple[int, ...]) -> Node:
        inside = [[s for s in axis if s.codes & box.get(at, -1)] for at, axis in enumerate(stripes)]
        step = steps[reached[-1]] if steps else 1.0

        def halve(parent: int, part: list[_Stripe], location: float) -> Node:
            if len(part) == 1:
                return enter(parent + 1, location + part[0].step)
            middle = len(part) // 2
            left = halve(parent, part[:middle], location)
            return _join(parent, part[middle].test, left, halve(parent, part[middle:], location))

        def enter(parent: int, location: float) -> Node:
            if parent < len(inside):
                return halve(parent, inside[parent], location)
            return leaves.setdefault((reached, round(location / step) * step), len(leaves))

        return enter(0, 0.0)

    root = follow({}, (), 0)
    nodes, locations = zip(*leaves, strict=True)
    return Boxes(root, np.array(nodes), np.array(locations))


def cuts_in(root: Node) -> set[tuple[int, float]]:
    """Each (continuous parent, cut) that the splits use."""
    cuts, pending = set(), [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Split):
            pending += node.left, node.right
            if isinstance(node.test, float):
                cuts.add((node.parent, node.test))
    return cuts


def _join(parent: int, test: Test, left: Node, right: Node) -> Node:
    same = left is right or (isinstance(left, int) and left == right)
    return left if same else Split(parent, test, left, right)


def _bits(chosen: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")


def _test(axis: Axis, goes_left: NDArray[np.bool_]) -> Test:
    """The test that sends these cells left."""
    if axis.cuts is None:
        return frozenset(np.flatnonzero(goes_left).tolist())
    return float(axis.cuts[goes_left.sum() - 1])


def _rules(tree: Tree) -> dict[int, tuple[int, Test, tuple[int, int], int]]:
    """For each node that splits: the parent, the test, each side's codes, and the left node."""
    rules = {}
    for count, node in enumerate(np.flatnonzero(tree.nodes.splits).tolist()):
        parent = int(tree.nodes.parent[node])
        axis = tree.axes[parent]
        left = ~tree.nodes.goes_right[node, : axis.size]
        sides = _bits(left[axis.cells]), _bits(~left[axis.cells])
        rules[node] = parent, _test(axis, left), sides, 2 * count + 1
    return rules


def _stripes(axis: Axis, steps: Floats) -> list[_Stripe]:
    cells = np.arange(axis.size)
    return [
        _Stripe(_bits(axis.cells == cell), step, _test(axis, cells < cell))
        for cell, step in enumerate(steps.tolist())
    ]
