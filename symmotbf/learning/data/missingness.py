"""Whether the rows in which a family is complete can speak for all the rows."""

from __future__ import annotations

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from symmotbf.learning.data.graphs import Parents, graph_of
from symmotbf.learning.data.table import Table, thinned

_FALSE_ALARMS = 0.01  # of all the tests together; one costs only time
_CELLS, _ENOUGH_ROWS = 4, 50_000
_LEAST_GAPS = 5  # fewer cannot bias a fit, nor show a pattern


def are_complete_rows_biased(table: Table, parents: Parents) -> bool:
    """Whether a fit of each family to its own complete rows may be biased.

    It is not if no gap has an observed descendant, since it then has the highest likelihood. Nor
    is it if the gaps are missing completely at random, which χ² tests judge.
    """
    incomplete = [at for at, column in enumerate(table.columns) if not column.observed.all()]
    if not incomplete:
        return False
    rows, graph = thinned(table.n_rows, _ENOUGH_ROWS), graph_of(parents, range(len(parents)))
    seen = np.array([column.observed[rows] for column in table.columns])
    incomplete = [at for at in incomplete if np.count_nonzero(~seen[at]) >= _LEAST_GAPS]
    if not any((seen[list(nx.descendants(graph, at))] & ~seen[at]).any() for at in incomplete):
        return False
    cells = [column.axis(_CELLS).cells[column.codes[rows]] for column in table.columns]
    p_values = [
        _p_value(~seen[at][seen[other]], cells[other][seen[other]])
        for at in incomplete
        for other in range(len(cells))
        if other != at
    ]
    return min(p_values) < _FALSE_ALARMS / len(p_values)


def _p_value(is_gap: np.ndarray, cells: np.ndarray) -> float:
    """Pearson's, for gaps being as common in every cell of another column."""
    if is_gap.all() or not is_gap.any():
        return 1.0
    totals, share = np.bincount(cells), is_gap.mean()
    errors = (np.bincount(cells, is_gap) - share * totals)[totals > 0]
    statistic = (errors**2 / totals[totals > 0]).sum() / (share * (1 - share))
    return float(chdtrc(max(len(errors) - 1, 1), statistic))
