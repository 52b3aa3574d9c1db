"""Tree-shaped structures: Chow–Liu, naive Bayes and tree-augmented naive Bayes (TAN)."""

from __future__ import annotations

import numpy as np

from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.structure.branching import best_branching
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.moves import arc_matrix, moved, paths_in
from symmotbf.learning.structure.scores import HUGE_GAIN, TIE_DIGITS, Score


def naive_bayes(score: Score, constraints: Constraints, work: Workers, target: int) -> Parents:
    """The target is a parent of every column that the constraints let it be."""
    required = constraints.required
    has_room = [len(own) < constraints.max_parents for own in required]
    is_child = constraints.allowed[target] & has_room & ~paths_in(arc_matrix(required))[:, target]
    return [own | {target} if is_child[at] else own for at, own in enumerate(required)]


def tan(score: Score, constraints: Constraints, work: Workers, target: int) -> Parents:
    """Naive Bayes, and the best tree among the other columns given the target."""
    return _with_tree(
        score, constraints, work, naive_bayes(score, constraints, work, target), target
    )


def chow_liu(
    score: Score, constraints: Constraints, work: Workers, target: int | None = None
) -> Parents:
    """The spanning tree with the best score, rooted at `target` if there is one."""
    return _with_tree(score, constraints, work, constraints.required, target)


def _with_tree(
    score: Score, constraints: Constraints, work: Workers, base: Parents, target: int | None
) -> Parents:
    """`base` and one more parent for all columns but one, or for as many as can have it.

    A family's score need not be symmetric and arcs may be forbidden one way, so this is Edmonds'
    maximum branching, not a spanning tree of undirected edges.
    """
    is_tan = base is not constraints.required
    fixed = [own - {target} if is_tan else own for own in base]
    in_base = arc_matrix(base)
    is_open = constraints.allowed & ~in_base & ~paths_in(in_base).T
    is_open &= [
        child != target and not fixed[child] and len(own) < constraints.max_parents
        for child, own in enumerate(base)
    ]
    found = score.gains(base, np.argwhere(is_open), work)
    gains = np.clip(found, -HUGE_GAIN, HUGE_GAIN).round(TIE_DIGITS)
    # Each arc is worth more than any choice among them, so that the branching spans.
    bonus = 1 + len(base) * 2 * float(np.abs(gains).max(initial=0))
    weights = np.where(arc_matrix(fixed), 2 * bonus * len(base), -np.inf)
    weights[is_open] = bonus + gains
    while True:
        arcs = [arc for arc in best_branching(weights) if is_open[arc]]
        parents = moved(base, arcs)
        # A branching sees only one of a child's required parents, so the others can close a cycle.
        paths = paths_in(arc_matrix(parents))
        if not (on_cycles := [(parent, child) for parent, child in arcs if paths[child, parent]]):
            return parents
        weights[min(on_cycles, key=weights.__getitem__)] = -np.inf
