"""Columns that were measured on groups of rows, as a school's size is in a table of pupils.

Two such columns have only as many independent pairs of values as there are groups. If every row
counted, a regression of one on the other would pass through each group, by a curve that means
nothing. The groups show as the ties of a continuous column, within which the other is constant.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.learning.data.table import Column, ContinuousColumn

_LEAST_GROUPS, _LEAST_GROUP_SIZE = 12, 2
_MOST_WITHIN = 0.2  # of a column's changes may fall within ties, since groups can tie by chance
_LEAST_ROUGHNESS = 0.05  # of an amount's variance, between neighbouring groups
_LEAST_RUNS = 3  # for each of a label's states


def group_size(child: Column, parent: Column, rows: Ints, weights: Floats) -> float:
    """The median weight of a group on which both columns were measured; one if there are none."""
    if not isinstance(parent, ContinuousColumn):  # Only an amount has a curve.
        return 1.0
    amounts = [column for column in (parent, child) if isinstance(column, ContinuousColumn)]
    is_used = np.logical_and.reduce(
        [parent.observed[rows], *(column.atom_codes[rows] == 0 for column in amounts)]
    )
    rows, weights = rows[is_used], weights[is_used]
    counts = [len(pd.unique(column.values[rows])) for column in amounts]
    if not _LEAST_GROUPS <= max(counts) <= len(rows) / _LEAST_GROUP_SIZE:
        return 1.0
    finer = amounts[np.argmax(counts)]
    other = child if finer is parent else parent
    sizes = pd.Series(weights).groupby([finer.values[rows], other.encoded[rows]]).sum()
    y = sizes.index.get_level_values(1).to_series()
    n_changes = np.count_nonzero(np.diff(y))
    is_constant = len(sizes) - max(counts) <= _MOST_WITHIN * n_changes
    # A formula, such as an age's square or band, is constant within ties too.
    if isinstance(other, ContinuousColumn):
        is_formula = _is_smooth(y)
    else:
        is_formula = n_changes + 1 < _LEAST_RUNS * y.nunique()
    return max(float(sizes.median()), 1.0) if is_constant and not is_formula else 1.0


def _is_smooth(y: pd.Series) -> bool:
    """Whether neighbouring values are close in rank, by von Neumann's ratio."""
    ranks = y.rank().to_numpy()
    return bool(np.mean(np.diff(ranks) ** 2) / 2 <= _LEAST_ROUGHNESS * ranks.var())
