"""Conditionals of a discrete child that are counted: tables, and the leaves of a tree."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, softmax

from symmotbf.algebra.form import check_size
from symmotbf.algebra.numbers import Bools, Floats, Ints
from symmotbf.algebra.variables import Discrete
from symmotbf.learning.conditionals.boxes import every_combination, splits_of
from symmotbf.learning.conditionals.conditional import UNSEEN_ROWS, fit_logits
from symmotbf.learning.conditionals.covariates import States
from symmotbf.learning.conditionals.family import Family
from symmotbf.learning.conditionals.regressions import Sample
from symmotbf.learning.conditionals.trees import Tree
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD

# A table with more entries than this, and than there are rows, says no more than a regression.
_SMALL_TABLE = 2048
PSEUDOCOUNT = 0.5  # Jeffreys' prior
_THIN_ROWS = 5
_PLENTY_OF_ROWS = 100  # in every row of a table, which then needs no help from the others
_STRENGTHS = np.array([1, 2, 4, 8, 16, 64, 256, 4096.0])  # of a prior, in rows


def is_small_table(variables: Sequence[Discrete], n_rows: int) -> bool:
    return math.prod(len(variable.states) for variable in variables) <= max(_SMALL_TABLE, n_rows)


def fit_table(
    variables: Sequence[Discrete], codes: Sequence[Ints], weights: Floats, pseudocount: float | None
) -> TabularCPD:
    """The table of the last variable. By default its rows lean on a logistic regression.

    A row is `counts + s · p`, normalised, where p comes from the regression and s has the highest
    marginal likelihood. So a parent keeps its main effect, however thinly the rows are spread.
    """
    shape = [len(variable.states) for variable in variables]
    check_size(variables, shape, exact=False)
    counts: np.ndarray = np.bincount(
        np.ravel_multi_index(tuple(codes), shape), weights, math.prod(shape)
    )
    counts, n_rows = counts.reshape(-1, shape[-1]), round(weights.sum())
    totals = counts.sum(axis=1, keepdims=True)
    if pseudocount is not None:
        return _table(variables, counts + pseudocount, n_rows)
    # In a count's thin tail, a flat pseudocount would outweigh what the parents say.
    has_tail = variables[-1].is_numeric and shape[-1] > 2 and counts.sum(axis=0).min() < _THIN_ROWS
    if len(variables) == 1 or shape[-1] == 1 or (totals.min() >= _PLENTY_OF_ROWS and not has_tail):
        is_added = variables[-1].is_numeric & ~counts.any(axis=0)
        pseudocounts = np.where(is_added, UNSEEN_ROWS, PSEUDOCOUNT)
        return _table(variables, counts + pseudocounts, n_rows)
    *parents, classes = np.unravel_index(seen := np.flatnonzero(counts), shape)
    rows = Sample(dict(enumerate(parents)), counts.ravel()[seen])
    covariates = {at: States(variables[at], x, rows.weights) for at, x in enumerate(parents)}
    regression = fit_logits(covariates, rows, classes, shape[-1], variables[-1].is_numeric)
    every = dict(enumerate(np.indices(shape[:-1]).reshape(len(parents), -1)))
    shares = softmax(regression.functions.at(every, len(counts)), axis=0).T + 1e-12
    strengths = _STRENGTHS[:, None]
    fits = (
        gammaln(rows.weights + strengths * shares.ravel()[seen])
        - gammaln(strengths * shares.ravel()[seen])
    ).sum(axis=1)
    fits -= (gammaln(totals.T + strengths) - gammaln(strengths)).sum(axis=1)
    # The total is the rows that were seen, and one more, so that updating weighs them rightly.
    return _table(
        variables, _normalized(counts + _STRENGTHS[fits.argmax()] * shares) * (totals + 1), n_rows
    )


def fit_table_with_prior(
    variables: Sequence[Discrete],
    codes: Sequence[Ints],
    weights: Floats,
    is_prior: Bools,
    pseudocount: float | None,
) -> TabularCPD:
    """The tables of the data and of the prior's rows, mixed by their weights in each row.

    Each is smoothed at its own size: a prior that counts for little may still be known precisely.
    """
    shape = [len(variable.states) for variable in variables]
    cells, counts = np.ravel_multi_index(tuple(codes), shape), np.zeros(shape)
    for rows, sizes in ((~is_prior, weights), (is_prior, np.ones(len(weights)))):
        if rows.any():
            table = fit_table(variables, [x[rows] for x in codes], sizes[rows], pseudocount)
            totals = np.bincount(cells[rows], weights[rows], counts.size).reshape(shape)
            counts += table.probabilities * (totals.sum(axis=-1, keepdims=True) + 1e-9)
    return _table(variables, counts, round(weights.sum()))


def fit_discrete_tree(family: Family, pseudocount: float | None) -> TreeCPD:
    """Boxes of the parents, each with its frequencies."""
    axis, classes = family.child.axis(), family.child.codes[family.rows]
    tree = family.tree_for_classes(classes, axis.size, axis.is_ordered)
    if pseudocount is None:
        probabilities = _shrunk_frequencies(tree, classes, axis.size)
    else:
        probabilities = _normalized(tree.counts(classes, axis.size) + pseudocount)
    root, nodes = splits_of(tree)
    return family.cpd(root, probabilities[nodes], None, tree.n_leaves * (axis.size - 1))


def _shrunk_frequencies(tree: Tree, classes: Ints, size: int) -> Floats:
    """A node has ``(counts + s · above) / (rows + s)``, for the best s by leave-one-out."""
    counts = tree.counts(classes, size)
    # Both estimates at once, for every strength: (node, whole or left out, strength, class).
    tops = np.stack([counts, np.maximum(counts - 1, 0)], axis=1)[:, :, None]
    bottoms = np.maximum(counts.sum(axis=1)[:, None] - [0, 1], 0)[:, :, None, None]
    shares = np.empty((len(counts), 2, len(_STRENGTHS), size))
    shares[0] = (tops[0] + PSEUDOCOUNT) / (bottoms[0] + PSEUDOCOUNT * size)
    strengths = _STRENGTHS[:, None]
    for node, above in enumerate(tree.above[1:], 1):
        shares[node] = (tops[node] + strengths * shares[above]) / (bottoms[node] + strengths)
    shares = np.maximum(shares, 1e-12)
    leaves = ~tree.nodes.splits
    best = np.einsum("nc,nsc->s", counts[leaves], np.log(shares[leaves, 1])).argmax()
    return _normalized(shares[:, 0, best])


def _normalized(counts: Floats) -> Floats:
    """Rows that sum to one; uniform where nothing was counted."""
    counts = np.where(counts.any(axis=-1, keepdims=True), counts, 1)
    return counts / counts.sum(axis=-1, keepdims=True)


def _table(variables: Sequence[Discrete], counts: Floats, n_rows: int) -> TabularCPD:
    """The table for the last of `variables` with these Dirichlet counts."""
    counts = counts.reshape([len(variable.states) for variable in variables])
    return TabularCPD(variables[-1], _normalized(counts), variables[:-1], counts, n_rows)


def as_tree(cpd: TabularCPD) -> TreeCPD:
    """A learned table as a tree with a leaf for each of its rows, in order."""
    *shape, size = cpd.form.coefficients.shape
    root, leaves = every_combination(shape), cpd.probabilities.reshape(-1, size)
    return TreeCPD(cpd.child, cpd.parents, root, leaves, None, cpd.n_parameters, cpd.n_rows or 0)


def as_table(tree: TreeCPD, original: TabularCPD) -> TabularCPD:
    """The reverse of `as_tree`, after the leaves have changed."""
    assert original.counts is not None
    totals = np.maximum(original.counts.sum(axis=-1, keepdims=True), 1)
    counts = tree.leaves.reshape(original.counts.shape) * totals
    return original.replaced(probabilities=_normalized(counts), counts=counts)
