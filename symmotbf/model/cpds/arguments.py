"""A CPD's numbers as users give them: arrays, or dicts and pandas objects keyed by states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from symmotbf.algebra.states import position
from symmotbf.algebra.variables import Discrete, State, Variable
from symmotbf.errors import SymMoTBFError
from symmotbf.model.validation import described

_Value = TypeVar("_Value")


@dataclass(slots=True)
class Prepared(Generic[_Value]):
    """An argument that is already checked and as the CPD holds it, so it is taken bit for bit.

    Loading, EM and `exact` give constructors these, where users give numbers or formulas. A
    prepared form must be over the same variables as the CPD.
    """

    value: _Value


def by_parent_states(
    values: object, parents: Sequence[Variable], what: str, columns: Sequence[State] | None = None
) -> Any:
    """Nested lists for an argument that may be keyed, or indexed, by the discrete parents' states.

    Each entry may in turn be keyed by `columns`, the labels of the last axis.
    """
    discrete = [parent for parent in parents if isinstance(parent, Discrete)]
    if discrete and isinstance(values, pd.Series | pd.DataFrame):
        values = _keyed(values, discrete)
    if not isinstance(values, Mapping) or not (discrete or () in values):
        return _in_order(values, columns, what)
    by_codes = {}
    for key, value in values.items():
        states = key if isinstance(key, tuple) else (key,)
        if len(states) != len(discrete):
            names = [parent.name for parent in discrete]
            raise SymMoTBFError(
                f"the key {key!r} of {what} must hold one state for each of {names}"
            )
        by_codes[tuple(p.code(state) for p, state in zip(discrete, states, strict=True))] = value

    def nested(codes: tuple[int, ...]) -> object:
        if len(codes) < len(discrete):
            return [nested((*codes, code)) for code in range(len(discrete[len(codes)].states))]
        if codes not in by_codes:
            raise SymMoTBFError(f"{what} has no entry for {described(discrete, codes)}")
        return _in_order(by_codes[codes], columns, what)

    return nested(())


def _is_labelled(index: pd.Index) -> bool:
    return not isinstance(index, pd.RangeIndex) or index.start != 0 or index.step != 1


def _keyed(values: pd.Series | pd.DataFrame, discrete: list[Discrete]) -> object:
    """A dict by index; or the rows as they stand, if the index is only pandas' own count."""
    names = [parent.name for parent in discrete]
    if len(names) > 1 and set(values.index.names) == set(names):
        values = values.reorder_levels(names)
    rows = list(values.iterrows() if isinstance(values, pd.DataFrame) else values.items())
    is_keyed = _is_labelled(values.index) or set(values.index) == set(discrete[0].states)
    return dict(rows) if is_keyed else [row for _, row in rows]


def _in_order(entry: object, columns: Sequence[State] | None, what: str) -> object:
    """An entry with any labels put in the order of `columns`; labels are never just dropped."""
    if isinstance(entry, list) and any(isinstance(row, pd.Series | Mapping) for row in entry):
        return [_in_order(row, columns, what) for row in entry]
    if isinstance(entry, pd.DataFrame):
        if _is_labelled(entry.index):
            raise SymMoTBFError(f"{what} cannot be read by the labels of its rows; give an array")
        return [_in_order(row, columns, what) for _, row in entry.iterrows()]
    if isinstance(entry, pd.Series):
        is_keyed = _is_labelled(entry.index) or set(entry.index) == set(columns or ())
        entry = entry.to_dict() if is_keyed else entry.tolist()
    if not isinstance(entry, Mapping):
        return entry
    if columns is None:
        raise SymMoTBFError(f"{what} cannot be read by the labels {list(entry)}; give an array")
    states, by_code = tuple(columns), {}
    for label, value in entry.items():
        if (code := position(states, label, what)) is None:
            raise SymMoTBFError(f"{label!r} in {what} is not a state among {list(columns)}")
        if code in by_code:
            raise SymMoTBFError(f"{what} has two entries for the state {states[code]!r}")
        by_code[code] = value
    return [by_code.get(code, 0) for code in range(len(states))]


def check_shape(
    array: np.ndarray, parents: Sequence[Variable], last: Sequence[int], what: str
) -> None:
    """Refuse an array whose axes are not the discrete parents' and then `last`."""
    discrete = [parent for parent in parents if isinstance(parent, Discrete)]
    shape = (*(len(parent.states) for parent in discrete), *last)
    if array.shape != shape:
        leading = f", with leading axes for {[p.name for p in discrete]}" if discrete else ""
        raise SymMoTBFError(f"{what} must have shape {shape}{leading}, not {array.shape}")
