"""What each arc is worth in a frame."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from symmotbf.algebra.variables import Discrete, Variable, unknown_name
from symmotbf.learning.conditionals.cliques import MAX_CLIQUE_ENTRIES
from symmotbf.learning.data.column_kinds import check_frame
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.learner import Learner
from symmotbf.model.model import Model


def arc_strengths(model: Model, frame: pd.DataFrame) -> pd.Series:
    """For each (parent, child), the nats a row that the child's conditional loses without it."""
    check_frame(frame)
    arcs = [(parent.name, cpd.child.name) for cpd in model.cpds for parent in cpd.parents]
    strengths = [x for cpd in model.cpds if cpd.parents for x in _losses(cpd.variables, frame)]
    index = pd.MultiIndex.from_tuples(arcs, names=["parent", "child"])
    return pd.Series(strengths, index, float, "strength")


def _losses(family: Sequence[Variable], frame: pd.DataFrame) -> list[float]:
    """What the last variable's fit loses without each of the others, on the same complete rows."""
    names = [variable.name for variable in family]
    for name in names:
        if name not in frame.columns:
            raise unknown_name(name, frame.columns, "column")
    rows, discrete = frame[names].dropna(), [v.name for v in family if isinstance(v, Discrete)]
    table = Table.of(rows, discrete, [name for name in names if name not in discrete])
    columns = {column.variable.name: column.encoded for column in table.columns}
    *parents, child = map(table.position, names)

    def score(parents: list[int]) -> float:
        """By Akaike's rule, the log-likelihood that a new row may be expected to have."""
        work = Workers(progress=False)
        (cpd,) = Learner().fit(table, rows, {child: parents}, MAX_CLIQUE_ENTRIES, work)
        return (cpd.log_density(columns).sum() - cpd.n_parameters) / len(rows)

    whole = score(parents)
    return [whole - score([other for other in parents if other != at]) for at in parents]
