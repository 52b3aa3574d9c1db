"""How far the leaves of a learned tree lean on the template's, which are called their anchors.

Such a tree has many more shares than parameters, so its leaves would overfit on their own. Each has
a Dirichlet prior whose mean is its anchor. But the template may be wrong for these data. So each
component's share is rescaled by one factor for all leaves, and the prior's strength is chosen by
leave-one-out likelihood.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from symmotbf.learning.parameters.m_step import TINY

_FACTOR_VARIANCES = (0.05, 1.0)  # the least and the most that a factor's prior may have


def rescaled(anchors: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The anchors with each component scaled by its factor, normalised."""
    scaled = anchors * factors
    return scaled / scaled.sum(axis=1, keepdims=True)


def next_factors(anchors: np.ndarray, factors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A step of iterative scaling, towards anchors that give each component its total count.

    The factors have a gamma prior of mean one, whose variance is the totals' excess χ² per case.
    That is scaled by the excess for each component, so a misfit that is beyond doubt goes free.
    """
    totals, unscaled = counts.sum(axis=0), counts.sum(axis=1) @ anchors
    excess = max(((totals - unscaled) ** 2 / (unscaled + 1)).sum() - len(totals), 0)
    strength = 1 / np.clip(excess**2 / max(totals.sum(), 1) / len(totals), *_FACTOR_VARIANCES)
    expected = counts.sum(axis=1) / (anchors @ factors) @ anchors
    return (totals + strength) / (expected + strength)


def best_strength(
    anchors: np.ndarray,
    densities: sparse.coo_array,
    leaves: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
) -> float:
    """The candidate α under which the cases are likeliest, each left out of its own leaf.

    A leaf is ``(counts + α · anchor) / (cases + α)``. `densities` has each component's at each
    case. The anchors share the cases out, since leaves that have seen a case would flatter it.
    """
    cases, places = densities.row, leaves[densities.row] * anchors.shape[1] + densities.col
    joint = densities.data * anchors.ravel()[places]
    by_anchor = np.bincount(cases, joint, len(leaves))
    responsibilities = joint / np.maximum(by_anchor, TINY)[cases]
    counts = np.bincount(places, responsibilities * weights[cases], anchors.size)
    own = np.minimum(weights, 1)  # a heavier case stands for several rows
    others = np.maximum(counts[places] - responsibilities * own[cases], 0)
    by_others = np.bincount(cases, densities.data * others, len(leaves))
    n_others = np.bincount(leaves, weights)[leaves] - own

    def score(added: float) -> float:
        return weights @ np.log((by_others + added * by_anchor) / (n_others + added) + TINY)

    return max(candidates, key=score)
