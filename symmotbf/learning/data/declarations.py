"""The columns that a user means by `discrete=` and `continuous=`."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Name, as_tuple, name_of
from symmotbf.errors import SymMoTBFError


def declared_names(given: Any, columns: pd.Index) -> list[Name]:
    """One name, several, or those that a Boolean mask picks, which in a Series is by label."""
    items = as_tuple(() if given is None else given)
    if not is_mask(items) or (is_mask(columns) and not isinstance(given, pd.Series)):
        return list(map(name_of, items))  # Columns may be named True and False.
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        columns = given.index
    if len(items) != len(columns):
        raise SymMoTBFError(
            f"a Boolean mask of columns needs an entry for each of the {len(columns)} columns, "
            f"and this one has {len(items)}"
        )
    return list(itertools.compress(columns.tolist(), items))


def is_mask(items: Collection) -> bool:
    return len(items) > 0 and all(isinstance(item, bool | np.bool_) for item in items)
