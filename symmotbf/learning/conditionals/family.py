"""A child, its parents, the rows that they share, and how finely each parent may be cut."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Variable
from symmotbf.learning.conditionals.trees import Tree, grow_on_classes, grow_on_values
from symmotbf.learning.data.table import Axis, Column
from symmotbf.model.cpds.tree import Node, TreeCPD

_MAX_ORDERED_CLASSES = 6


def levels_up_to(finest: int) -> list[int]:
    """Ascending numbers of cells whose cuts all lie among those of `finest`."""
    return [finest] if finest % 2 or finest < 6 else [*levels_up_to(finest // 2), finest]


@dataclass(frozen=True)
class Family:
    """What a conditional is learned from. `finest[j]` limits the cells of the j-th parent.

    A tree looks for interactions of two parents in each leaf with a share `reach` of the rows.
    """

    child: Column
    parents: Sequence[Column]
    finest: Sequence[int]
    rows: Ints
    reach: float = 1 / 64

    @property
    def variables(self) -> list[Variable]:
        """The parents, then the child."""
        return [column.variable for column in (*self.parents, self.child)]

    def among(self, rows: Ints) -> Family:
        return replace(self, rows=rows)

    @cached_property
    def codes(self) -> list[Ints]:
        """Each parent's codes in the family's rows."""
        return [parent.codes[self.rows].astype(np.intp) for parent in self.parents]

    @cached_property
    def axes(self) -> list[Axis]:
        """The axes on which trees split: more rows can place a cut more precisely."""
        wanted = max(12, math.sqrt(len(self.rows)))
        return [
            parent.axis(max([n for n in levels if n <= wanted], default=levels[0]))
            for parent, levels in zip(self.parents, map(levels_up_to, self.finest), strict=True)
        ]

    @cached_property
    def cells(self) -> list[Ints]:
        """Each parent's cell on its axis, in the family's rows."""
        return [axis.cells.take(code) for axis, code in zip(self.axes, self.codes, strict=True)]

    def tree_for_values(self, values: Floats, least_rows: int = 5) -> Tree:
        return grow_on_values(self.axes, self.cells, values, least_rows, self.reach)

    def tree_for_classes(self, classes: Ints, size: int, is_ordered: bool = False) -> Tree:
        if is_ordered and size > _MAX_ORDERED_CLASSES:
            # Neighbouring states move together, so a split need not pay for each of them.
            counts = np.bincount(classes, minlength=size)
            ranks = (np.cumsum(counts) - counts / 2) / (len(classes) + 1)
            classes = (ranks * _MAX_ORDERED_CLASSES).astype(np.intp)[classes]
            size = _MAX_ORDERED_CLASSES
        return grow_on_classes(self.axes, self.cells, classes, size, self.reach)

    def cpd(self, root: Node, leaves: Floats, basis: Basis | None, n_parameters: float) -> TreeCPD:
        *parents, child = self.variables
        return TreeCPD(child, parents, root, leaves, basis, round(n_parameters), len(self.rows))
