"""Trees over the cells of parents, as the splits that a `TreeCPD` stores."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from symmotbf.algebra.numbers import Ints
from symmotbf.learning.conditionals.trees import Tree
from symmotbf.model.cpds.tree import Node, Split


def splits_of(tree: Tree) -> tuple[Node, Ints]:
    """The splits, and for each of their leaves its node in the tree."""
    is_split, parents, goes_right = tree.nodes
    lefts, leaves = 2 * np.cumsum(is_split) - 1, []

    def follow(node: int) -> Node:
        if not is_split[node]:
            leaves.append(node)
            return len(leaves) - 1
        axis = tree.axes[parent := int(parents[node])]
        cells = np.flatnonzero(~goes_right[node, : axis.size])
        test = frozenset(cells.tolist()) if axis.cuts is None else float(axis.cuts[len(cells) - 1])
        return Split(parent, test, follow(lefts[node]), follow(lefts[node] + 1))

    return follow(0), np.array(leaves)


def every_combination(sizes: Sequence[int]) -> Node:
    """Splits with a leaf for each combination of discrete parents' states, the last fastest."""

    def follow(parent: int, states: range, first: int) -> Node:
        if len(states) > 1:
            left, right = states[: len(states) // 2], states[len(states) // 2 :]
            return Split(
                parent, frozenset(left), *(follow(parent, s, first) for s in (left, right))
            )
        first += states[0] * math.prod(sizes[parent + 1 :])
        return follow(parent + 1, range(sizes[parent + 1]), first) if sizes[parent + 1 :] else first

    return follow(0, range(sizes[0]), 0) if sizes else 0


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
