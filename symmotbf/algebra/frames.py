"""Between users' frames and encoded columns: state codes and floats."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Bools
from symmotbf.algebra.variables import Discrete, Name, Variable
from symmotbf.errors import SymMoTBFError

GAP = -1  # the code of a discrete gap; a continuous one is NaN


def decoded(variable: Variable, column: np.ndarray) -> Any:
    """Labels for state codes, each of its own type; floats stay as they are."""
    if not isinstance(variable, Discrete):
        return column
    labels = _labels(variable.states, tuple(map(type, variable.states)))
    return labels.take(column, allow_fill=bool((column == GAP).any()))


@lru_cache(maxsize=1024)
def _labels(states: tuple, types: tuple[type, ...]) -> Any:
    return pd.Series(states, dtype=None if len(set(types)) == 1 else object).array


def to_frame(variables: Iterable[Variable], columns: Columns, index: Any = None) -> pd.DataFrame:
    labelled = {variable.name: decoded(variable, columns[variable.name]) for variable in variables}
    return pd.DataFrame(labelled, index=index, copy=False)


def gaps(column: np.ndarray) -> Bools:
    return np.isnan(column) if column.dtype.kind == "f" else column == GAP


def encode(
    variables: Mapping[Name, Variable],
    frame: pd.DataFrame,
    unseen: str = "error",
    ignored: Name = None,
) -> dict[Name, np.ndarray]:
    """The frame's columns that are variables, encoded. Other columns are ignored.

    A state that a variable does not have is an error, or a gap if `unseen` is "ignore".
    """
    if not isinstance(frame, pd.DataFrame):
        raise SymMoTBFError(f"expected a pandas DataFrame, not {type(frame).__name__}")
    if unseen not in ("error", "ignore"):
        raise SymMoTBFError(f'unseen must be "error" or "ignore", not {unseen!r}')
    names = [name for name in frame.columns if name in variables]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise SymMoTBFError(f"the frame has two columns named {repeated!r}")
    _refuse_near_misses(variables, frame.columns)
    return {
        name: _encoded(variables[name], frame[name], unseen) for name in names if name != ignored
    }


def _refuse_near_misses(variables: Mapping[Name, Variable], columns: pd.Index) -> None:
    """An absent variable is integrated out, so a misspelt column would silently be lost."""
    absent = {str(name).strip().casefold(): name for name in variables if name not in columns}
    for column in columns:
        if column not in variables and (text := str(column).strip().casefold()) in absent:
            raise SymMoTBFError(
                f"the column {column!r} looks like the variable {absent[text]!r}; rename or drop it"
            )
    if len(columns) and len(absent) == len(variables):
        raise SymMoTBFError(f"none of the frame's columns is a variable: {list(columns[:10])}")


def _encoded(variable: Variable, column: pd.Series, unseen: str) -> np.ndarray:
    if not isinstance(variable, Discrete):
        if column.dtype.kind in "iuf":
            return column.to_numpy(dtype=float, na_value=np.nan)
        # On Arrow's decimals, `to_numeric` would drop the gaps.
        values = pd.Series(column.tolist(), column.index, dtype=object)
        numbers = pd.to_numeric(values, errors="coerce")
        unread = (
            numbers.isna() & column.notna() if column.dtype.kind not in "mM" else column.notna()
        )
        if unread.any():
            raise SymMoTBFError(
                f"the column {variable.name!r} must hold numbers, not {values[unread].iloc[0]!r}"
            )
        return numbers.to_numpy(dtype=float, na_value=np.nan)
    positions, states = pd.factorize(column)
    try:
        codes = [
            variable.code(value) if unseen == "error" or variable.find(value) is not None else GAP
            for value in states
        ]
    except SymMoTBFError as error:
        raise SymMoTBFError(
            f'in the column {variable.name!r}, {error}; unseen="ignore" treats it as unobserved'
        ) from None
    return np.array([*codes, GAP], dtype=np.intp).take(positions)


def as_categories(labels: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """States as a column's categories hold them: the text of an interval becomes that interval."""
    intervals = {str(c): c for c in dtype.categories if isinstance(c, pd.Interval)}
    return labels.astype(object).map(lambda s: intervals.get(s, s)) if intervals else labels
