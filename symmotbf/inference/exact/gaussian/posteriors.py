"""The posterior of a group of variables in each of some rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Ints
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.inference.exact.route import Cases
from symmotbf.model.draws import Choices
from symmotbf.model.mixtures.distributions import mixture_of
from symmotbf.model.mixtures.normals import Normals
from symmotbf.model.mixtures.quantiles import mixture_quantiles

# The states and the weights of a single Gaussian.
NO_STATES, CERTAIN = np.zeros((1, 0), np.intp), np.ones((1, 1))


class Mixtures(NamedTuple):
    """A Gaussian mixture for each row. An array that all rows share has just one row.

    For a single variable these are `RowPosteriors`.
    """

    variables: Sequence[Variable]
    states: np.ndarray  # [component, discrete variable]
    weights: np.ndarray  # [row, component]; NaN in an impossible row
    centres: np.ndarray  # [row, component, continuous variable]
    roots: np.ndarray  # [row, component, continuous variable, noise]
    # An interval that holds one more, last, continuous variable.
    interval: tuple[float, float] | None = None

    @property
    def variable(self) -> Variable:
        return self.variables[0]

    @property
    def covariances(self) -> np.ndarray:
        return self.roots @ self.roots.swapaxes(2, 3)

    def among(self, rows: Ints) -> Mixtures:
        """These rows, each with its own weights and centres."""
        weights, centres = (array[rows % len(array)] for array in (self.weights, self.centres))
        roots = self.roots[rows] if len(self.roots) > 1 else self.roots
        return self._replace(weights=weights, centres=centres, roots=roots)

    def cases(self) -> Cases:
        discrete = [v.name for v in self.variables if isinstance(v, Discrete)]
        continuous = tuple(v.name for v in self.variables if not isinstance(v, Discrete))
        columns = {name: self.states[:, at] for at, name in enumerate(discrete)}
        columns |= {name: self.centres[..., at] for at, name in enumerate(continuous)}
        return Cases(columns, self.weights, None, continuous, self.covariances)

    def distribution(self) -> Any:
        """The first row's."""
        normals = Normals(self.centres[0], self.roots[0])
        if self.interval is not None:
            normals = Normals.cut(normals.means, normals.roots, *self.interval)
        return mixture_of(self.variables, self.states, self.weights[0], normals)

    def probabilities(self) -> np.ndarray:
        return self.weights

    def means(self) -> np.ndarray:
        return (self.weights * self.centres[..., 0]).sum(axis=1)

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        normals = self.weights, self.centres[..., 0], self.roots[..., 0, 0]
        return np.column_stack([mixture_quantiles(*normals, level) for level in levels])

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        rows = np.arange(len(self.weights))
        chosen = Choices(self.weights).draw(rows, rng)
        if self.states.size:
            return chosen
        deviations = self.roots[rows % len(self.roots), chosen, 0, 0]
        return self.centres[rows, chosen, 0] + deviations * rng.standard_normal(len(rows))
