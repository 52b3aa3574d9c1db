"""How well a joint density follows its sample, on a grid of the columns' quantiles."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, rel_entr

from symmotbf.algebra import maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.densities.tensors import along_axes, grid_counts

_LEVELS = np.array([0.01, 0.03, *np.arange(1, 12) / 12, 0.97, 0.99])  # Finer in the tails.
# What a fit may miss, besides sampling error: in a marginal's CDF, in a rank correlation, and in
# nats a row for a pair.
_CDF_MISS, _CORRELATION_MISS, _PAIR_MISS = 0.003, 0.01, 0.003
_NOISE = 0.7  # Times 1/√N. A fit of the right shape is usually this near its sample on those two.
_FALSE_ALARMS = 0.01  # Of the G-test of one pair.


class PairTable(NamedTuple):
    """The shares of two columns' boxes in a sample of `size` rows, and under the fit."""

    names: tuple[Name, Name]
    seen: Floats
    fitted: Floats
    size: float

    @property
    def divergence(self) -> float:
        """Kullback–Leibler, in nats a row."""
        return float(rel_entr(self.seen, np.maximum(self.fitted, 1e-300)).sum())

    @property
    def is_close(self) -> bool:
        """Whether the fit has both the marginals and the dependence."""
        errors = self.seen - self.fitted
        cdf_miss = max(np.abs(errors.sum(axis=axis).cumsum()).max() for axis in (0, 1))
        # Boxes that are all but empty add nothing to the G statistic.
        boxes = np.minimum(self.size * self.seen, 1).sum()
        noise = chdtri(boxes, _FALSE_ALARMS) / (2 * self.size)
        slack = _NOISE / math.sqrt(self.size)
        return bool(
            cdf_miss <= _CDF_MISS + slack
            and np.ptp(self.correlations) <= _CORRELATION_MISS + slack
            and self.divergence <= _PAIR_MISS + noise
        )

    @property
    def correlations(self) -> tuple[float, float]:
        """Spearman's, in the sample and under the fit."""
        return _rank_correlation(self.seen), _rank_correlation(self.fitted)


def pair_tables(form: Form, rows: Floats, counts: Floats) -> list[PairTable]:
    """A table for each pair of columns, from rows without gaps."""
    cuts = [quantile_cuts(x, counts, _LEVELS) for x in rows.T]
    bins: list[Ints] = list(map(np.searchsorted, cuts, rows.T))
    masses = [
        bin_masses(form.variable(name), form.bases[name], own)
        for name, own in zip(form.names, cuts, strict=True)
    ]
    tables = []
    for pair in combinations(range(len(cuts)), 2):
        shape = [len(masses[at]) for at in pair]
        seen = grid_counts([bins[at] for at in pair], shape, counts).reshape(shape)
        summed = [m if at in pair else m.sum(axis=0, keepdims=True) for at, m in enumerate(masses)]
        fitted = along_axes(summed, form.coefficients).reshape(shape)
        names = form.names[pair[0]], form.names[pair[1]]
        tables.append(PairTable(names, seen / seen.sum(), fitted, seen.sum()))
    return tables


def quantile_cuts(x: Floats, counts: Floats, levels: Floats) -> Floats:
    """Quantiles, moved half-way to the next value so that none is a tie."""
    seen = ~np.isnan(x)
    values, which = np.unique(x[seen], return_inverse=True)
    below = np.bincount(which, counts[seen]).cumsum()
    at = np.unique(np.searchsorted(below, levels * below[-1]).clip(max=len(values) - 2))
    return values[at] + (values[at + 1] - values[at]) / 2


def bin_masses(variable: Continuous, basis: Basis, cuts: Floats) -> Floats:
    """The mass of each of a variable's basis functions between the cuts: (bin, function)."""
    fine = maps.refined(basis, tuple(cuts.tolist()), ())
    functions = Form.stack(variable, basis, np.eye(basis.size)).embedded(variable.name, fine)
    places = np.repeat(fine.cuts[:-1], np.diff(fine.starts[: len(fine.cuts)]))
    bins = np.searchsorted(cuts, np.append(places, fine.points), side="right")
    return np.eye(len(cuts) + 1)[bins].T @ (functions.coefficients * fine.measure(variable.atoms)).T


def _rank_correlation(shares: Floats) -> float:
    margins = shares.sum(axis=1), shares.sum(axis=0)
    a, b = (margin.cumsum() - margin / 2 - 0.5 for margin in margins)
    scale = math.sqrt(margins[0] @ a**2 * (margins[1] @ b**2))
    return float(a @ shares @ b / scale) if scale else 0.0
