"""Rows in which a variable was set from outside. They say nothing of its own conditional."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symmotbf.errors import SymMoTBFError
from symmotbf.learning.conditionals import Learner
from symmotbf.learning.table import Table
from symmotbf.model.cpd import CPD


def read_interventions(given: Any, table: Table, index: pd.Index) -> NDArray[np.bool_] | None:
    """Whether each (column, row) was set, from a Boolean frame or a mapping to row masks."""
    if given is None:
        return None
    if not isinstance(given, pd.DataFrame | Mapping):
        raise SymMoTBFError(
            "interventions must be a Boolean frame, or a mapping from column to a mask of rows, "
            f"not {type(given).__name__}"
        )
    is_set = np.zeros((len(table.names), table.n_rows), dtype=bool)
    for name, mask in given.items():
        is_set[table.position(name)] |= _read_mask(name, mask, index)
    return is_set if is_set.any() else None


def _read_mask(name: Any, mask: Any, index: pd.Index) -> NDArray[np.bool_]:
    if isinstance(mask, pd.Series) and not mask.index.equals(index):
        if not (mask.index.is_unique and index.isin(mask.index).all()):
            raise SymMoTBFError(f"the interventions on {name!r} do not have the frame's index")
        mask = mask.reindex(index)
    values = np.asarray(mask)
    if values.shape != index.shape or pd.api.types.infer_dtype(values, skipna=False) != "boolean":
        raise SymMoTBFError(
            f"the interventions on {name!r} must be True or False for each of the {len(index)} rows"
        )
    return values.astype(bool)


@dataclass(frozen=True, kw_only=True)
class InterventionalLearner(Learner):
    """Learns each conditional as if its child had gaps wherever it was set."""

    is_set: NDArray[np.bool_]

    def fit(self, table: Table, child: int, parents: Sequence[int], finest: Sequence[int]) -> CPD:
        if self.is_set[child].all():
            raise SymMoTBFError(
                f"{table.names[child]!r} was set in every row, so it cannot be fitted"
            )
        columns = list(table.columns)
        column = columns[child] = copy.copy(columns[child])
        column.observed = column.observed & ~self.is_set[child]
        return super().fit(Table(tuple(columns)), child, parents, finest)
