"""Rows in which a variable was set from outside. They say nothing of its own conditional."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from symmotbf.algebra.numbers import Bools, Ints
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.weights import FOR_A_SEARCH, WeightedFrame

Interventions: TypeAlias = pd.DataFrame | Mapping[Name, ArrayLike]
_Options = TypeVar("_Options", bound=Mapping[str, Any])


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
        is_set[table.position(name)] |= _read_mask(name, mask, index)
    return is_set if is_set.any() else None


def among(options: _Options, index: pd.Index, rows: Ints) -> _Options:
    """A learner's options for some rows, by position, of the frame with this index."""
    if not isinstance(given := options.get("interventions"), pd.DataFrame | Mapping):
        return options
    masks = {name: _read_mask(name, mask, index)[rows] for name, mask in given.items()}
    return cast(_Options, {**options, "interventions": masks})


def unweighted(
    frame: pd.DataFrame, weights: Any, options: _Options
) -> tuple[pd.DataFrame, _Options]:
    """A frame whose rows repeat in proportion to their weights, and the options for it."""
    if weights is None:
        return frame, options
    resampled = WeightedFrame.of(frame, weights).resampled(FOR_A_SEARCH)
    return resampled.frame, among(options, frame.index, resampled.rows)


def _read_mask(name: Name, mask: ArrayLike, index: pd.Index) -> Bools:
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
