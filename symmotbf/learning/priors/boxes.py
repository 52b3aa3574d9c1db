"""What a prior frame adds to the arcs and the boxes that a small sample can find."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import encode
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.learning.conditionals.boxes import cuts_in, splits_of
from symmotbf.learning.conditionals.family import Family
from symmotbf.learning.data.table import (
    Column,
    ContinuousColumn,
    DiscreteColumn,
    Table,
    complete_rows,
    continuous_column,
)
from symmotbf.model.cpds.tree import Node, Split, TreeCPD

LEAST_PRIOR_ROWS = 20  # For a density of its own.
_INTERVALS = 6  # Into which the prior may cut a continuous parent.


def joined_table(variables: Iterable[Variable], frame: pd.DataFrame, prior: pd.DataFrame) -> Table:
    """The data's rows and then the prior's, which have gaps in the columns that it lacks."""
    columns: list[Column] = []
    for variable in variables:
        name = variable.name
        parts = (rows.reindex(columns=[name]) for rows in (frame, prior))
        values = np.concatenate([encode({name: variable}, rows)[name] for rows in parts])
        if isinstance(variable, Discrete):
            columns.append(DiscreteColumn(variable, values))
        else:
            columns.append(continuous_column(name, values, None))
    return Table(tuple(columns))


def with_prior_splits(
    cpd: TreeCPD, frame: pd.DataFrame, prior: pd.DataFrame, max_intervals: int | None
) -> TreeCPD:
    """The same CPD, with its leaves copied into the boxes that the prior tells apart.

    A sample has no reason to split off a state or a range that it never saw.
    """
    used = [at for at, parent in enumerate(cpd.parents) if parent.name in prior]
    if not used or cpd.child.name not in prior:
        return cpd
    child, *parents = joined_table(
        [cpd.child, *(cpd.parents[at] for at in used)], frame, prior
    ).columns
    rows = complete_rows([child, *parents])
    rows = rows[rows >= len(frame)]
    if not len(rows):
        return cpd
    taken = [parent for parent, _ in cuts_in(cpd.tree)]
    finest = [
        _level(parent, (max_intervals or math.inf) - taken.count(at))
        for at, parent in zip(used, parents, strict=True)
    ]
    family = Family(child, parents, finest, rows)
    if isinstance(child, ContinuousColumn):
        tree = family.tree_for_values(child.normal_scores(rows), LEAST_PRIOR_ROWS)
    else:
        tree = family.tree_for_classes(child.codes[rows], child.axis().size)
    root, sources = _grafted(splits_of(tree)[0], used, cpd)
    return cpd.replaced(tree=root, leaves=cpd.leaves[sources])


def _level(parent: Column, room: float) -> int:
    return next((n for n in range(_INTERVALS, 1, -1) if parent.axis(n).size <= room), 1)


def _grafted(stock: Node, positions: Sequence[int], cpd: TreeCPD) -> tuple[Node, list[int]]:
    """The CPD's tree below each leaf of `stock`, and the CPD's leaf behind each new one."""
    leaves: dict[tuple[int, int], int] = {}

    def follow(node: Node, box: dict[int, Any], reached: int | None) -> Node:
        if not isinstance(node, Split):
            if reached is None:
                return follow(cpd.tree, box, node)
            return leaves.setdefault((reached, node), len(leaves))
        at, test = positions[node.parent] if reached is None else node.parent, node.test
        branches = [
            follow(branch, box | {at: side}, reached)
            for branch, side in zip((node.left, node.right), node.sides(box[at]), strict=True)
            if side
        ]
        return Split(at, test, *branches) if len(branches) == 2 else branches[0]

    return follow(stock, dict(enumerate(cpd.whole_box)), None), [source for _, source in leaves]
