"""Rows in which a variable was set from outside. They say nothing of its own conditional."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from symmotbf.algebra.numbers import Bools
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.table import Table

Interventions: TypeAlias = pd.DataFrame | Mapping[Name, ArrayLike]


def read_interventions(given: Interventions | None, table: Table, index: pd.Index) -> Bools | None:
    """Whether each (column, row) was set, from a Boolean frame or a mapping to row masks."""
    if given is None:
        return None
    if not isinstance(given, pd.DataFrame | Mapping):
        raise SymMoTBFError(
            "interventions must be a Boolean frame, or a mapping from column to a mask of rows, "
            f"not {type(given).__name__}"
        )
    is_set = np.zeros((len(table.names), len(index)), dtype=bool)
    for name, mask in given.items():
        is_set[table.position(name)] |= read_mask(name, mask, index)
    return is_set if is_set.any() else None


def read_mask(name: Name, mask: ArrayLike, index: pd.Index) -> Bools:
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
