"""Columns that were measured on groups of rows, as a school's size is in a table of pupils.

Two such columns have only as many independent pairs of values as there are groups. If every row
counted, a regression of one on the other would pass through each group, by a curve that means
nothing.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.data.table import Column, ContinuousColumn

_LEAST_GROUPS, _LEAST_GROUP_SIZE = 12, 2
_MOST_PAIRS = 1.25  # for each value of the finer column: groups may share a value by chance
_LEAST_ROUGHNESS = 0.05  # of the child's variance, between neighbouring values of the parent


def group_size(child: Column, parent: Column, rows: Ints, weights: Floats) -> float:
    """The mean weight of the groups on which both columns were measured; one if there are none."""
    if not (isinstance(child, ContinuousColumn) and isinstance(parent, ContinuousColumn)):
        return 1.0
    in_bodies = (child.atom_codes[rows] == 0) & (parent.atom_codes[rows] == 0)
    in_bodies &= parent.observed[rows]  # a row from a prior may lack it
    x, y = (column.values[rows[in_bodies]] for column in (parent, child))
    size, n_values = weights[in_bodies].sum(), max(len(pd.unique(x)), len(pd.unique(y)))
    if not _LEAST_GROUPS <= n_values <= min(size, len(x)) / _LEAST_GROUP_SIZE:
        return 1.0
    pairs = pd.DataFrame({"x": x, "y": y}).drop_duplicates()
    if len(pairs) > _MOST_PAIRS * n_values or _is_formula(pairs):
        return 1.0
    return float(size / len(pairs))


def _is_formula(pairs: pd.DataFrame) -> bool:
    """Whether y follows x smoothly, as the square of an age does, by von Neumann's ratio."""
    ranks = pairs.sort_values(["x", "y"])["y"].rank().to_numpy()
    return bool(np.mean(np.diff(ranks) ** 2) / 2 < _LEAST_ROUGHNESS * ranks.var())
