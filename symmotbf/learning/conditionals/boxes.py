"""Several trees and a trend's grid, overlaid as the one tree of splits that a CPD stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.conditionals.trees import Tree
from symmotbf.learning.conditionals.trend import Trend
from symmotbf.learning.data.table import Axis
from symmotbf.model.cpds.tree import Node, Split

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
        return _joined(parent, test, sides[:1], sides[-1:])[0]

    def tile(box: Box, reached: tuple[int, ...]) -> Node:
        inside = [[s for s in axis if s.codes & box.get(at, -1)] for at, axis in enumerate(stripes)]
        step = steps[reached[-1]] if steps else 1.0
        locations = [0.0]
        for axis in inside:
            locations = [location + stripe.step for location in locations for stripe in axis]
        keys = [(reached, round(location / step) * step) for location in locations]
        nodes: list[Node] = [leaves.setdefault(key, len(leaves)) for key in keys]
        for parent, axis in reversed(list(enumerate(inside))):
            nodes = _halved(parent, axis, [nodes[at :: len(axis)] for at in range(len(axis))])
        return nodes[0]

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


def _halved(parent: int, stripes: list[_Stripe], nodes: list[list[Node]]) -> list[Node]:
    """Balanced splits that choose among the stripes, for each position in their lists of nodes."""
    if len(stripes) == 1:
        return nodes[0]
    middle = len(stripes) // 2
    lefts = _halved(parent, stripes[:middle], nodes[:middle])
    rights = _halved(parent, stripes[middle:], nodes[middle:])
    return _joined(parent, stripes[middle].test, lefts, rights)


def _joined(parent: int, test: Test, lefts: list[Node], rights: list[Node]) -> list[Node]:
    pairs = zip(lefts, rights, strict=True)
    return [left if left == right else Split(parent, test, left, right) for left, right in pairs]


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
