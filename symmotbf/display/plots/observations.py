"""What users give a picture: data to draw beneath it, and the ranges to show."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.frames import encode, gaps
from symmotbf.algebra.numbers import Bools, Floats, real
from symmotbf.algebra.variables import Variable, name_of, unknown_name
from symmotbf.display.plots.curves import Range
from symmotbf.errors import SymMoTBFError

_MAX_BINS = 60
_MAX_DOTS = 3_000


def complete_rows(variables: Sequence[Variable], data: Any) -> Columns:
    """Encoded columns without the rows that have gaps: of a frame, or of one variable's values."""
    names = [variable.name for variable in variables]
    if not isinstance(data, pd.DataFrame | Mapping):
        table = np.asarray(data, object)
        table = table[:, None] if table.ndim == 1 else table
        if table.shape[1:] != (len(names),):
            raise SymMoTBFError(f"data must be a frame, or an array with a column for {names}")
        data = pd.DataFrame(table, columns=names)
    if missing := [name for name in names if name not in data]:
        raise SymMoTBFError(f"the data have no column {missing[0]!r}")
    columns = encode(dict(zip(names, variables, strict=True)), pd.DataFrame(data)[names])
    kept = ~np.any([gaps(column) | np.isinf(column) for column in columns.values()], axis=0)
    if not kept.any():
        raise SymMoTBFError(f"the data have no row with a value for each of {names}")
    return {name: column[kept] for name, column in columns.items()}


def thinned(column: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, few enough to be drawn as dots."""
    return column[:: math.ceil(len(column) / _MAX_DOTS)]


def by_variable(variables: Sequence[Variable], values: Any, what: str) -> dict[Any, Any]:
    """An optional mapping from names, as one from the variables themselves."""
    named = {variable.name: variable for variable in variables}
    for key in values or {}:
        if name_of(key) not in named:
            raise unknown_name(name_of(key), named, what)
    return {named[name_of(key)]: value for key, value in (values or {}).items()}


def checked_range(variable: Variable, ends: Any) -> Range:
    ends, name = [float(real(end, "an end of a range")) for end in np.ravel(ends)], variable.name
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise SymMoTBFError(f"give {name!r} a finite range, as ranges={{{name!r}: (low, high)}}")
    return ends[0], ends[1]


class Observations(NamedTuple):
    """One variable's encoded values, and the share of all the data that each stands for."""

    values: np.ndarray
    weights: Floats
    label: str | None = "data"

    @classmethod
    def of(cls, values: np.ndarray) -> Observations:
        return cls(values, np.full(len(values), 1 / len(values)))

    def where(self, kept: Bools) -> Observations:
        return self._replace(values=self.values[kept], weights=self.weights[kept])

    def range(self) -> Range:
        """The range of the values, without any far outliers."""
        levels = [0.01, 0.99]
        low, high = np.quantile(self.values, levels, weights=self.weights, method="inverted_cdf")
        near = self.values[np.abs(self.values - (low + high) / 2) <= 0.8 * (high - low)]
        return near.min(), near.max()

    def histogram(self, extent: Range) -> tuple[Floats, Floats]:
        """The heights and edges of bins, as a density, for the values in a range."""
        values, weights, _ = self.where((extent[0] <= self.values) & (self.values <= extent[1]))
        distinct = np.unique(values)
        if len(distinct) < 2:
            return np.zeros(0), np.array(extent[:1])
        low, high = distinct[0], distinct[-1]
        # The number of bins grows as the cube root of the effective sample size.
        size = weights.sum() ** 2 / (weights @ weights)
        width = (high - low) / min(math.ceil(2.5 * size ** (1 / 3)), _MAX_BINS)
        # Bins of rounded values must each hold equally many of the possible ones.
        step = float(np.median(np.diff(distinct)))
        if len(distinct) < 0.7 * len(values) and width < 20 * step:
            width, low = step * max(round(width / step), 1), low - step / 2
        edges = low + width * np.arange(math.ceil((high - low) / width - 1e-9) + 1)
        edges[-1] = max(edges[-1], high)
        return np.histogram(values, edges, weights=weights)[0] / width, edges
