"""How far the leaves of a learned tree lean on the template's, which are called their anchors.

Such a tree has many more shares than parameters, so its leaves would overfit on their own. But the
template may be wrong for these rows. So what all leaves show is learned together, by tilting the
anchors, and the tilted anchors count for as many rows as predicts best.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

_TILT_VARIANCES = (0.05, 1.0)  # the least and the most that a tilt's prior may have
_TINY = 1e-290


def tilted(anchors: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """The anchors with each component scaled by its tilt, normalised."""
    scaled = anchors * tilt
    return scaled / scaled.sum(axis=1, keepdims=True)


def next_tilt(anchors: np.ndarray, tilt: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A step of iterative scaling, towards anchors that give each component its total count.

    The tilts have a gamma prior of mean one, whose variance is the totals' excess χ² for each row.
    That is scaled by the excess for each component, so a misfit that is beyond doubt goes free.
    """
    totals, untilted = counts.sum(axis=0), counts.sum(axis=1) @ anchors
    excess = max(((totals - untilted) ** 2 / (untilted + 1)).sum() - len(totals), 0)
    rows = 1 / np.clip(excess**2 / max(totals.sum(), 1) / len(totals), *_TILT_VARIANCES)
    expected = counts.sum(axis=1) / (anchors @ tilt) @ anchors
    return (totals + rows) / (expected + rows)


def best_rows(
    anchors: np.ndarray,
    densities: sparse.coo_array,
    leaves: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
) -> float:
    """The candidate α under which the cases are likeliest, each left out of its own leaf.

    A leaf is ``(counts + α · anchor) / (rows + α)``. `densities` has each component's at each case.
    The anchors share the cases out, since leaves that have seen a case would flatter it.
    """
    cases, places = densities.row, leaves[densities.row] * anchors.shape[1] + densities.col
    joint = densities.data * anchors.ravel()[places]
    by_anchor = np.bincount(cases, joint, len(leaves))
    responsibilities = joint / np.maximum(by_anchor, _TINY)[cases]
    counts = np.bincount(places, responsibilities * weights[cases], anchors.size)
    own = np.minimum(weights, 1)  # a heavier case stands for several rows
    others = np.maximum(counts[places] - responsibilities * own[cases], 0)
    by_others = np.bincount(cases, densities.data * others, len(leaves))
    rows = np.bincount(leaves, weights)[leaves] - own

    def score(added: float) -> float:
        return weights @ np.log((by_others + added * by_anchor) / (rows + added) + _TINY)

    return max(candidates, key=score)
