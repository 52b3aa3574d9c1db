"""Gauss–Legendre rules on panels."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.special import roots_legendre

from symmotbf.algebra.numbers import Floats

_legendre = cache(roots_legendre)


def gauss_between(low: Floats | float, high: Floats | float, order: int) -> tuple[Floats, Floats]:
    """Nodes and weights, along a new last axis, for each interval."""
    nodes, weights = _legendre(order)
    half = np.subtract(high, low)[..., None] / 2
    return np.asarray(low)[..., None] + half * (1 + nodes), half * weights


def gauss_rule(edges: Floats, order: int) -> tuple[Floats, Floats]:
    """Nodes and weights on the panels between consecutive edges, one panel after another."""
    nodes, weights = gauss_between(edges[:-1], edges[1:], order)
    return nodes.ravel(), weights.ravel()
