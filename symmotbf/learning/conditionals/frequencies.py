"""Conditionals of a discrete child: frequencies, shrunk toward those of the box around them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symmotbf.algebra.form import check_size
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.conditionals.boxes import overlay
from symmotbf.learning.conditionals.family import Family
from symmotbf.learning.conditionals.trees import Tree
from symmotbf.learning.conditionals.trend import Trend
from symmotbf.learning.data.table import Axis, DiscreteColumn
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD

# A table with more entries than this, and than there are rows, says no more than the tree does.
_SMALL_TABLE = 2048
_ROOT_PSEUDOCOUNT = 0.5
_STRENGTHS = np.array([1, 2, 4, 8, 16, 64, 256, 4096.0])  # in rows


def fit_discrete(family: Family, pseudocount: float | None) -> CPD:
    """A table if every parent is discrete, and otherwise a tree."""
    child = family.child
    classes, size = child.codes[family.rows], child.axis().size
    is_table = all(isinstance(parent, DiscreteColumn) for parent in family.parents)
    shape = [axis.size for axis in family.axes]
    if is_table and pseudocount is not None:
        return _table(family.variables, _table_counts(family) + pseudocount, len(classes))
    tree = family.tree_for_classes(classes, size, child.axis().is_ordered)
    if pseudocount is not None:
        probabilities = _normalized(tree.counts(classes, size) + pseudocount)
    else:
        probabilities, left_out = shrunk_frequencies(tree, classes, size)
        if is_table and math.prod(shape) * size <= max(_SMALL_TABLE, len(classes)):
            counts = _shrunk_table(family, tree, probabilities, left_out)
            return _table(family.variables, counts, len(classes))
    boxes = overlay([tree])
    return family.cpd(
        boxes.root, probabilities[boxes.nodes[:, 0]], None, tree.n_leaves * (size - 1)
    )


def shrunk_frequencies(tree: Tree, classes: Ints, size: int) -> tuple[Floats, Floats]:
    """Each node's class probabilities, and what each would be without one row of its class.

    A node has ``(counts + s · above) / (rows + s)``, with s chosen by leave-one-out likelihood.
    """
    counts = tree.counts(classes, size)
    # Both estimates at once, for every strength: (node, whole or left out, strength, class).
    tops = np.stack([counts, np.maximum(counts - 1, 0)], axis=1)[:, :, None]
    bottoms = np.maximum(counts.sum(axis=1)[:, None] - [0, 1], 0)[:, :, None, None]
    shares = np.empty((len(counts), 2, len(_STRENGTHS), size))
    shares[0] = (tops[0] + _ROOT_PSEUDOCOUNT) / (bottoms[0] + _ROOT_PSEUDOCOUNT * size)
    strengths = _STRENGTHS[:, None]
    for node, above in enumerate(tree.above[1:], 1):
        shares[node] = (tops[node] + strengths * shares[above]) / (bottoms[node] + strengths)
    shares = np.maximum(shares, 1e-12)
    leaves = ~tree.nodes.splits
    best = np.einsum("nc,nsc->s", counts[leaves], np.log(shares[leaves, 1])).argmax()
    return _normalized(shares[:, 0, best]), shares[:, 1, best]


def _table_counts(family: Family) -> Floats:
    """The counts by combination of the parents' states and by the child's state."""
    shape = [column.axis().size for column in (*family.parents, family.child)]
    check_size(family.variables, shape, exact=False)
    combination = np.zeros(len(family.rows), dtype=np.intp)
    for codes, size in zip(family.codes, shape, strict=False):
        combination = combination * size + codes
    entries = combination * shape[-1] + family.child.codes[family.rows]
    counts = np.bincount(entries, minlength=math.prod(shape))
    return counts.reshape(-1, shape[-1]).astype(float)


def _shrunk_table(family: Family, tree: Tree, probabilities: Floats, left_out: Floats) -> Floats:
    """Dirichlet counts for the full table, whose rows lean on their leaves in the same way."""
    counts = _table_counts(family)
    if not family.parents:
        return counts + _ROOT_PSEUDOCOUNT
    leaf = tree.leaves_at(np.indices([axis.size for axis in tree.axes]).reshape(len(tree.axes), -1))
    rows, strengths = counts.sum(axis=1, keepdims=True), _STRENGTHS[:, None, None]
    shares = (np.maximum(counts - 1, 0) + strengths * left_out[leaf]) / (
        np.maximum(rows - 1, 0) + strengths
    )
    best = _STRENGTHS[np.einsum("nc,snc->s", counts, np.log(shares)).argmax()]
    # The total is the rows that were seen, and one more, so that updating weighs them rightly.
    return _normalized(counts + best * probabilities[leaf]) * (rows + 1)


def _normalized(counts: Floats) -> Floats:
    """Rows that sum to one; uniform where nothing was counted."""
    counts = np.where(counts.any(axis=-1, keepdims=True), counts, 1)
    return counts / counts.sum(axis=-1, keepdims=True)


def _table(variables: Sequence[Any], counts: Floats, n_rows: int) -> TabularCPD:
    """The table for the last of `variables` with these Dirichlet counts."""
    counts = counts.reshape([len(variable.states) for variable in variables])
    return TabularCPD(variables[-1], _normalized(counts), variables[:-1], counts, n_rows)


def as_tree(cpd: Any) -> TreeCPD:
    """A learned CPD as a tree. A table gets a leaf for each of its rows, in order."""
    if isinstance(cpd, TreeCPD):
        return cpd
    *shape, size = cpd.counts.shape
    axes = [Axis(np.arange(states), False) for states in shape]
    offsets = [np.arange(states) * math.prod(shape[at + 1 :]) for at, states in enumerate(shape)]
    root = overlay([], Trend(axes, offsets)).root
    leaves = cpd.probabilities.reshape(-1, size)
    return TreeCPD(cpd.child, cpd.parents, root, leaves, None, cpd.n_parameters, cpd.n_rows)


def as_table(tree: TreeCPD, original: Any) -> TabularCPD:
    """The reverse of `as_tree`, after the leaves have changed."""
    totals = np.maximum(original.counts.sum(axis=-1, keepdims=True), 1)
    return _table(tree.variables, tree.leaves.reshape(original.counts.shape) * totals, tree.n_rows)
