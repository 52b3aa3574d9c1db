"""The splits of a learned tree as a flat JSON list, each split before its two branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symmotbf.algebra.variables import Discrete, Variable, unknown_name
from symmotbf.errors import SymMoTBFError
from symmotbf.io.guards import check_limit, listed, whole
from symmotbf.io.json_algebra import from_fields, read_scalar
from symmotbf.io.json_expressions import read_state, write_state
from symmotbf.model.cpds.tree import Node, Split

MAX_TREE_DEPTH = 400  # trees are walked by recursion, which Python limits


def write_tree(root: Node, parents: Sequence[Variable]) -> list[object]:
    written: list[object] = []
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Split):
            written.append(_write_test(parents[node.parent], node.test))
            pending += [node.right, node.left]
        else:
            written.append(int(node))
    return written


def _write_test(parent: Variable, test: Any) -> dict[str, object]:
    if isinstance(parent, Discrete):
        return {
            "parent": parent.name,
            "among": [write_state(parent.states[c]) for c in sorted(test)],
        }
    return {"parent": parent.name, "below": float(test)}


def read_tree(nodes: object, parents: Sequence[Variable], n_leaves: int) -> Node:
    branches: list[tuple[Node, int]] = []  # each with its depth
    for node in reversed(listed(nodes, "a list of splits and leaves")):
        if not isinstance(node, dict):
            branches.append((whole(node, f"a leaf below {n_leaves}", n_leaves), 0))
            continue
        if len(branches) < 2:
            raise SymMoTBFError("a split of the tree lacks a branch")
        (left, left_depth), (right, right_depth) = branches.pop(), branches.pop()
        check_limit(depth := 1 + max(left_depth, right_depth), MAX_TREE_DEPTH, "levels in a tree")
        position, test = from_fields(_read_test, node, parents)
        branches.append((Split(position, test, left, right), depth))
    if len(branches) != 1:
        raise SymMoTBFError(f"the splits and leaves make {len(branches)} trees, not one")
    return branches[0][0]


def _read_test(
    parents: Sequence[Variable], *, parent: object, below: object = None, among: object = None
) -> tuple[int, float | frozenset[int]]:
    if parent not in (names := [variable.name for variable in parents]):
        raise unknown_name(parent, names, "parent")
    variable = parents[position := names.index(parent)]
    if isinstance(variable, Discrete) and below is None:
        states = map(read_state, listed(among, "a list of states"))
        return position, frozenset(map(variable.code, states))
    if isinstance(variable, Discrete) or among is not None:
        raise SymMoTBFError(f"a split on {variable} has the wrong kind of test")
    return position, read_scalar(below, exact=False)
