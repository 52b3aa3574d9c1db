"""The kinds and states of a small sample's columns, in the light of a prior."""

import difflib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Name, State
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.column_kinds import (
    Reading,
    check_frame,
    column_types,
    plain_spelling,
    read_columns,
)
from symmotbf.model.distributions import DiscreteDistribution

_ALIKE = 0.8  # The share of letters in common at which a new state looks misspelt.
_MANY_TIMES = 10  # A value that occurs this often, or this much more than another, is no accident.


def read_with_prior(
    frame: pd.DataFrame, discrete: Iterable[Name], continuous: Iterable[Name], prior: Any
) -> Iterator[tuple[Name, Reading]]:
    """As `read_columns`, but each column is typed together with the prior's sample of it."""
    if isinstance(prior, pd.DataFrame):
        check_frame(prior)
    declared = {"discrete": list(discrete), "continuous": list(continuous)}
    samples = {}
    for name in frame.columns if isinstance(prior, pd.DataFrame | Mapping) else ():
        known = prior.get(name)
        if (sample := _as_sample(known)) is None or frame[name].isna().all():
            continue
        samples[name] = sample
        if not any(name in names for names in declared.values()):
            is_table = isinstance(known, DiscreteDistribution)
            kind = "discrete" if is_table else _kind(frame[name], sample)
            declared.get(kind, []).append(name)
    for name, reading in read_columns(frame, **declared):
        if reading.kind == "discrete" and name in samples:
            reading = _with_states_of(samples[name], frame[name], reading)
        yield name, reading


def _as_sample(known: object) -> pd.Series | None:
    """The values that a column's prior lists, if it lists any."""
    if isinstance(known, DiscreteDistribution):
        return pd.Series(known.variable.states)
    if not isinstance(known, pd.Series | pd.Index | np.ndarray | list | tuple):
        return None
    if getattr(known, "ndim", 1) != 1:
        return None
    sample = pd.Series(known).dropna().infer_objects()
    return sample if len(sample) else None


def _read(values: pd.Series, is_discrete: bool = False) -> pd.Series:
    """The row of `column_types` for these values."""
    return column_types(values.to_frame(0), discrete=[0] if is_discrete else []).iloc[0]


def _kind(column: pd.Series, sample: pd.Series) -> str:
    """The kind of both together, or "" where the column is left to speak for itself."""
    if column.dtype.kind not in "iuf" or sample.dtype.kind not in "iuf":
        is_text = pd.api.types.is_string_dtype(sample) and pd.api.types.is_string_dtype(column)
        # A few rows of many labels look like an ID, unless the prior repeats them.
        return _read(sample).kind if is_text else ""
    kind = _read(pd.concat([column, sample])).kind
    # Values that keep repeating, and that the prior never takes, are not a measurement.
    repeats = len(column) >= _MANY_TIMES * column.nunique() > _MANY_TIMES
    if repeats and not column.isin(sample).any():
        return ""
    # One value is too few for a density, but no reason to make states of a measurement.
    if kind == "continuous" and column.nunique() == 1:
        raise SymMoTBFError(
            f"column {column.name!r} is always {column.dropna().iloc[0]} but continuous in the "
            "prior, and a density needs two values that differ; add rows or drop it"
        )
    return kind


def _with_states_of(sample: pd.Series, column: pd.Series, reading: Reading) -> Reading:
    """The reading with the prior's further states: in order, unless categories declare one."""
    theirs = _read(pd.Series(sample.tolist()), is_discrete=True)
    if theirs.kind == "refused":
        raise SymMoTBFError(f"the prior's column {column.name!r} {theirs.reason}")
    counts = Counter(sample.tolist())
    new = [state for state in theirs.states if state not in reading.states]
    if len(new) == len(theirs.states) and _read(sample).kind == "continuous":
        raise SymMoTBFError(
            f"column {column.name!r} is discrete, but its prior has other numbers such as "
            f"{new[0]!r}; leave it out of the prior, or name it in continuous="
        )
    for state in new:
        # A slip is rarer than the state that it stands for, or takes its place altogether.
        likely = [s for s in reading.states if not 0 < counts[s] < _MANY_TIMES * counts[state]]
        likely += [s for s in new if counts[s] >= _MANY_TIMES * counts[state]]
        _check_spelling(column.name, state, reading.states, likely)
    states = [*reading.states, *new]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        states.sort(key=lambda state: (isinstance(state, str), state))
    codes = np.array([*map(states.index, reading.states), -1], dtype=np.int16)
    return replace(reading, values=codes[reading.values], states=tuple(states))


def _check_spelling(name: Name, state: State, own: Iterable[State], likely: list[State]) -> None:
    """Refuse a new state that is one of the data's written differently; warn of a near miss."""
    for other in own:
        if plain_spelling(other) == plain_spelling(state):
            raise SymMoTBFError(
                f"the prior's column {name!r} has {state!r} where the data have {other!r}; "
                "write them alike"
            )
    if all(isinstance(other, str) != isinstance(state, str) for other in own):
        raise SymMoTBFError(
            f"the prior's column {name!r} has {state!r}, but the data have states such as "
            f"{next(iter(own))!r}; convert one of them"
        )
    # Labels that count, such as "site 1" and "site 2", are alike by design.
    words = {
        plain_spelling(s): s for s in likely if isinstance(s, str) and _digits(s) == _digits(state)
    }
    for match in difflib.get_close_matches(plain_spelling(state), words, 1, _ALIKE):
        warnings.warn(
            f"the prior's column {name!r} has {state!r}, which looks like {words[match]!r} but "
            "becomes a state of its own",
            stacklevel=2,
        )


def _digits(state: State) -> list[str]:
    return list(filter(str.isdigit, str(state)))
