"""The distributions that a CPD was translated from, as a CPD of their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.quadrature import gauss_between
from symmotbf.algebra.variables import Continuous, Discrete
from symmotbf.approximation.sources import grid_about, source_of
from symmotbf.model.cpd import CPD
from symmotbf.model.distributions import Distribution

_NODES = 12  # Of the Gauss–Legendre rule in each cell of a tail.


class SourceCPD(CPD):
    """One of `originals` for each combination of the parents' states, the last changing fastest."""

    child: Continuous
    parents: tuple[Discrete, ...]

    def __init__(
        self, child: Continuous, originals: Iterable[object], parents: Iterable[Discrete] = ()
    ) -> None:
        super().__init__(child, parents)
        self.originals = tuple(originals)

    def _groups(self, columns: Columns, size: int) -> Iterator[tuple[object, np.ndarray]]:
        """Each original that the parents choose, and the rows in which they do."""
        chosen = np.zeros(size, np.intp)
        for parent in self.parents:
            chosen = chosen * len(parent.states) + columns[parent.name]
        for at in np.unique(chosen):
            yield self.originals[at], chosen == at

    def log_density(self, columns: Columns) -> np.ndarray:
        x, (low, high) = columns[self.child.name], self.child.ends(False)
        logs = np.empty(len(x))
        for original, rows in self._groups(columns, len(x)):
            with np.errstate(all="ignore"):
                logs[rows] = source_of(original, low, high).logpdf(x[rows])
            # At an atom, a density would be a mass.
            if self.child.atoms and not isinstance(original, Distribution):
                logs[rows & np.isin(x, self.child.atoms_as(False))] = -np.inf
        return np.where((low <= x) & (x <= high) & ~np.isnan(logs), logs, -np.inf)

    def hazard(self, x: Floats, translation: Any) -> Floats:
        """Of the only original, by quadrature in logarithms between its translation's cuts."""
        name, (low, high) = self.child.name, self.child.ends(False)
        source = source_of(self.originals[0], low, high)
        cuts, high = np.array(translation.form.bases[name].cuts, float), min(high, source.high)

        def log_sf(start: float) -> float:
            inner = cuts[(start < cuts) & (cuts < high)]
            edges = np.union1d(grid_about([start, high], start, high, step=2), inner)
            nodes, weights = gauss_between(edges[:-1], edges[1:], _NODES)
            logs = np.nan_to_num(source.logpdf(nodes), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
            return logsumexp(logs + np.log(weights)) if start < high else np.nan

        starts = translation._threshold(x)
        logs = np.log(translation.sf(x))
        is_far = ~(logs > np.log(0.5))
        logs[is_far] = [log_sf(start) for start in starts[is_far]]
        return np.exp(self.log_density({name: x}) - logs)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        values, ends = np.empty(size), self.child.ends(False)
        for original, rows in self._groups(columns, size):
            values[rows] = source_of(original, *ends).draw(int(rows.sum()), rng)
        return values.clip(*ends)
