"""Many integrals at once, each between its own kinks, and the account of one numerical run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.quadrature import gauss_between
from symmotbf.errors import TooLargeError
from symmotbf.inference.exact.regions.chebyshev import Accuracy

MAX_EVALUATIONS = 1 << 28  # in one query: some seconds' worth
_MAX_NODES = 12  # of a panel; a converged series' higher coefficients are too small to need more
_ADAPTIVE_NODES, _MAX_HALVINGS = 7, 60
_MAX_OPEN = 1 << 13  # panels of one integral that have not converged: more are halving mere noise
_CHUNK = 1 << 12  # panels, so that their values stay in the processor's cache
DEEP_FLOOR = 1e-100
USUAL = Accuracy(1e-11, 1e-7, 1e-14)  # where Gauss's rule is exact
_ROUGH = Accuracy(1e-8, 1e-7, 1e-14)  # where it adapts
_NESTED = Accuracy(1e-6, 1e-3, 1e-9)  # where it does so around another integral
# So far out, rounding leaves a sum with a narrow term few digits; and a moment needs no more.
_LONG = Accuracy(1e-11, 1e-5, 1e-36)

# Of some rows' integrands, at nodes that have a column for each panel.
RowFunction = Callable[[Ints, Floats], Floats]


@dataclass
class Run:
    """The settings of one numerical run, and what it has cost."""

    max_depth: int  # of integrals within integrals
    is_deep: bool = False  # whether tails are followed down to `DEEP_FLOOR`
    is_long: bool = False  # whether they are followed far enough for the moments of heavy ones
    curves_wait: bool = False  # for their parents' densities, at the risk of meeting other curves
    evaluations: int = 0
    error: float = 0.0
    has_tails: bool = False  # whether any input's has been cut off

    @property
    def reach(self) -> float:
        """The nats by which an input's tail is followed, which is further than a fit's."""
        return -math.log(1e-6 * self.accuracy(0).floor)

    def accuracy(self, degree: float, depth: int = 0) -> Accuracy:
        """For the integral of a function of this degree, which itself takes `depth` integrals."""
        usual = _NESTED if depth else USUAL if degree < math.inf else _ROUGH
        if self.is_deep:
            return usual._replace(floor=DEEP_FLOOR, is_deep=True)
        return _LONG._replace(tolerance=usual.tolerance) if self.is_long and not depth else usual

    def integrals(
        self, function: RowFunction, edges: Floats, degree: float, depth: int = 0
    ) -> Floats:
        """For each row of rising edges, between which its integrand has at most this degree."""
        rows, panels = np.nonzero(edges[:, 1:] > edges[:, :-1])
        low, high = edges[rows, panels], edges[rows, panels + 1]
        if degree < math.inf:
            rule = _rule(min(int(degree) // 2 + 1, _MAX_NODES), False)
            sums = self._panels(function, rows, low, high, rule)
            return np.bincount(rows, sums, len(edges)).astype(float)
        rule, totals = _rule(_ADAPTIVE_NODES, False), np.zeros(len(edges))
        wholes = self._panels(function, rows, low, high, rule)
        for halvings in range(_MAX_HALVINGS):
            # What has not converged by now lies at a singular end, so nodes crowd toward the ends.
            rule = _rule(_ADAPTIVE_NODES, halvings > 3)
            middle = (low + high) / 2
            both, low, high = np.tile(rows, 2), np.append(low, middle), np.append(middle, high)
            halves = self._panels(function, both, low, high, rule)
            sums = halves.reshape(2, -1).sum(axis=0)
            sizes = abs(totals + np.bincount(rows, sums, len(edges)))
            sizes = np.maximum(sizes, 0 if self.is_deep else 1e-6 * np.median(sizes))
            is_done = (
                abs(sums - wholes) <= 0.1 * self.accuracy(degree, depth).tolerance * sizes[rows]
            )
            is_done |= (middle - low[: len(rows)] < 1e-12 * abs(middle)) | (
                halvings == _MAX_HALVINGS - 1
            )
            is_done |= np.bincount(rows)[rows] > _MAX_OPEN
            totals += np.bincount(rows[is_done], sums[is_done], len(edges))
            if is_done.all():
                break
            going = np.tile(~is_done, 2)
            rows, low, high, wholes = both[going], low[going], high[going], halves[going]
        return totals

    def spend(self, evaluations: int) -> None:
        self.evaluations += evaluations
        if self.evaluations > MAX_EVALUATIONS:
            raise TooLargeError(f"quadrature would take more than {MAX_EVALUATIONS:,} evaluations")

    def _panels(
        self, function: RowFunction, rows: Ints, low: Floats, high: Floats, rule: tuple
    ) -> Floats:
        nodes, weights = rule
        self.spend(len(rows) * len(nodes))
        sums, widths = np.zeros(len(rows)), high - low
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            x = low[part] + widths[part] * nodes[:, None]
            sums[part] = weights @ np.broadcast_to(function(rows[part], x), x.shape)
        return sums * widths


@cache
def _rule(count: int, is_crowded: bool) -> tuple[Floats, Floats]:
    """Gauss–Legendre on [0, 1]. Crowded by x = sin²θ, it makes an inverse square root smooth."""
    nodes, weights = gauss_between(0.0, 1.0, count)
    if not is_crowded:
        return nodes, weights
    weights = weights * np.sin(np.pi * nodes)
    return np.sin(np.pi / 2 * nodes) ** 2, weights / weights.sum()
