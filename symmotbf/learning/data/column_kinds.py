"""Whether each column of a frame is discrete or continuous, judged by its values."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symmotbf.algebra.frames import as_floats
from symmotbf.algebra.screening import missing_codes
from symmotbf.algebra.states import plain
from symmotbf.algebra.variables import Name, State, unknown_name
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.declarations import declared_names

MAX_STATES = 100  # unless the column is declared discrete
MAX_DECLARED_STATES = 1000
# Numbers are states if they take at most so many values, with so many rows for each on average.
_FEW_NUMBERS, _ROWS_PER_NUMBER = 10, 2
_FEW_WHOLE_NUMBERS, _ROWS_PER_WHOLE_NUMBER = 20, 5
_MAX_WHOLE = 1e12  # beyond which floats are whole for lack of digits
_LEAST_ROWS_FOR_AN_ID = 20  # in fewer, whole numbers may all differ by chance

_NUMBER = re.compile(r"\s*[-+]?[$€£]?\d*[.,]?\d[\d.,]*([eE][-+]?\d+)?%?\s*")
_WITH_UNIT = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*([^\d\s][^\d]{0,7})")
_DATE = re.compile(r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b")
_ID_NAME = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class Reading:
    """How one column is read. `kind` is "discrete", "continuous", "empty" or "refused".

    `values` are floats with NaN for a gap, or positions in `states` with -1 for a gap.
    """

    kind: str
    reason: str
    values: NDArray
    states: tuple[State, ...] = ()
    is_whole: bool = False  # whether the values are counts or ratings, and not labels or lengths


_EMPTY = Reading("empty", "has no values", np.empty(0))


def column_types(
    frame: pd.DataFrame, discrete: Iterable[Name] = (), continuous: Iterable[Name] = ()
) -> pd.DataFrame:
    """Say how `fit` will read each column, and why.

    Text, Booleans and categories are discrete. So are numbers that repeat and take at most 10
    values, or 20 if they are whole. Other numbers are continuous, and stay whole if they all are,
    unless a column of floats is declared continuous. Gaps change nothing.

    Parameters
    ----------
    discrete, continuous
        Columns to read that way, whatever their values: names, or a Boolean mask.

    Returns
    -------
    A frame with a row for each column: its `kind` ("discrete", "continuous", "empty", or
    "refused" where `fit` would raise), the `reason`, its `states`, and its number of `gaps`.
    """
    check_frame(frame)
    discrete, continuous = (declared_names(d, frame.columns) for d in (discrete, continuous))
    rows = []
    for name, reading in _readings(frame, discrete, continuous):
        if name not in (*discrete, *continuous) and (problem := missing_codes(frame[name])):
            reading = _refused(problem)
        rows.append((reading.kind, reading.reason, reading.states, int(frame[name].isna().sum())))
    return pd.DataFrame(rows, index=frame.columns, columns=["kind", "reason", "states", "gaps"])


def read_columns(
    frame: pd.DataFrame, discrete: Iterable[Name], continuous: Iterable[Name]
) -> Iterator[tuple[Name, Reading]]:
    """The usable columns. An empty one is left out with a warning, and a refused one raises."""
    for name, reading in _readings(frame, discrete, continuous):
        if reading.kind == "refused":
            raise SymMoTBFError(f"column {name!r} {reading.reason}")
        if reading.kind == "empty":
            warnings.warn(f"column {name!r} has no values and is left out", stacklevel=2)
            continue
        if alike := _spelt_alike(reading.states):
            warnings.warn(f"column {name!r} {alike}", stacklevel=2)
        yield name, reading


def check_frame(frame: object) -> None:
    """Refuse anything but a DataFrame whose columns have distinct names."""
    if not isinstance(frame, pd.DataFrame):
        raise SymMoTBFError(f"the data must be a pandas DataFrame, not {type(frame).__name__}")
    if frame.shape[1] == 1 and re.search("[;\t].*[;\t]", name := str(frame.columns[0])):
        raise SymMoTBFError(f"the only column is {name!r}; read the file again with the right sep=")
    repeated = frame.columns[frame.columns.map(str).duplicated()]
    if len(repeated):
        raise SymMoTBFError(f"two columns are named {repeated[0]!r}; rename or drop one")


def _readings(
    frame: pd.DataFrame, discrete: Iterable[Name], continuous: Iterable[Name]
) -> Iterator[tuple[Name, Reading]]:
    declared: dict[Name, str] = {}
    for kind, names in (("discrete", discrete), ("continuous", continuous)):
        for name in names:
            if name not in frame.columns:
                raise unknown_name(name, frame.columns, "column")
            if declared.setdefault(name, kind) != kind:
                raise SymMoTBFError(f"column {name!r} is declared both discrete and continuous")
    for name in frame.columns.tolist():
        yield name, _read(frame[name], declared.get(name))


def _refused(reason: str) -> Reading:
    return Reading("refused", reason, np.empty(0))


def _read(column: pd.Series, declared: str | None) -> Reading:
    if column.dtype.kind in "iuf":
        return _read_numbers(column, declared)
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    try:
        codes, found = (
            (column.cat.codes.to_numpy(), column.cat.categories)
            if is_category
            else pd.factorize(column)
        )
    except (TypeError, NotImplementedError):
        if column.isna().all():
            return _EMPTY
        return _refused(f"holds collections such as {column.dropna().iloc[0]!r}; drop it")
    if codes.max(initial=-1) < 0:
        return _EMPTY
    labels = [_label(value) for value in found.tolist()]
    for label in labels:
        if not isinstance(label, str | int | float | pd.Interval):
            return _refused(
                f"holds {type(label).__name__} values such as {str(label)!r}; drop it, or "
                "convert it to numbers or to a few labels"
            )
    if not any(isinstance(label, str | bool | pd.Interval) for label in labels):
        if not is_category or declared == "continuous":
            numbers = np.array(labels) if codes.min() >= 0 else np.array([*labels, np.nan])
            return _read_numbers(pd.Series(numbers[codes], name=column.name), declared)
    elif declared == "continuous":
        odd = next((label for label in labels if not _is_number(label)), labels[-1])
        return _refused(f"holds {odd!r}, so it cannot be continuous; convert it to numbers")
    if twins := _text_and_value(labels):
        return _refused(f"holds both {twins}; replace one by the other")
    if not declared and (problem := _not_labels(labels, codes[codes >= 0], is_category)):
        return _refused(f"{problem}, or name it in discrete= to keep its values as states")
    if is_category:
        return _discrete("has declared categories", codes, labels)
    order = sorted(range(len(labels)), key=lambda i: (isinstance(labels[i], str), labels[i]))
    codes = np.append(np.argsort(order), -1)[codes]
    reason = "holds Booleans" if all(isinstance(s, bool) for s in labels) else "holds text"
    return _discrete(reason, codes, [labels[i] for i in order])


def _label(value: object) -> State:
    """A value in the plain Python type that a state has, if there is one."""
    value = plain(value)
    return (
        float(value) if isinstance(value, Decimal | Real) and not isinstance(value, int) else value
    )


def _discrete(reason: str, codes: NDArray, states: list[State]) -> Reading:
    if len(states) > MAX_DECLARED_STATES:
        return _refused(
            f"has {len(states)} states such as {states[0]!r}, and the limit is "
            f"{MAX_DECLARED_STATES}; group them or drop it"
        )
    alike = _spelt_alike(states)
    reason = f"{reason}; it {alike}" if alike else reason
    return Reading("discrete", reason, codes.astype(np.int16), tuple(states))


def _read_numbers(column: pd.Series, declared: str | None) -> Reading:
    x = as_floats(column)
    seen = ~np.isnan(x)
    distinct, rows = np.unique(x[seen]), int(seen.sum())
    if not (count := len(distinct)):
        return _EMPTY
    if np.isinf(distinct).any():
        infinite = distinct[np.isinf(distinct)][0]
        return _refused(f"holds {infinite}; replace it with NaN or a finite value")
    whole = bool((distinct == np.round(distinct)).all())
    few = count <= 2 or (count <= _FEW_NUMBERS and rows >= _ROWS_PER_NUMBER * count)
    few = few or (whole and count <= _FEW_WHOLE_NUMBERS and rows >= _ROWS_PER_WHOLE_NUMBER * count)
    reason = f"has {count} distinct {'whole ' * whole}number{'s' * (count > 1)} in {rows} rows"
    reason = f"is declared {declared}" if declared else reason
    if declared == "discrete" or (few and not declared):
        codes, found = pd.factorize(column, sort=True)
        if column.dtype.kind == "f":  # a float32 state is the decimal that it shows
            found = pd.Index(as_floats(pd.Series(found)))
        # pandas stores whole numbers as floats as soon as one is missing.
        as_type = int if whole and rows < len(x) else _label
        reading = _discrete(reason, codes, [as_type(state) for state in found.tolist()])
        return replace(reading, is_whole=whole and not declared)
    if count == 1:
        return _refused(f"is always {distinct[0]}, so it cannot be continuous")
    if not declared and whole and count == rows >= _LEAST_ROWS_FOR_AN_ID:
        counts_rows = distinct[-1] - distinct[0] == count - 1 and column.dtype.kind in "iu"
        if counts_rows or _ID_NAME.search(str(column.name)):
            return _refused(
                f"looks like an ID, with a new whole number such as {int(distinct[0])} in every "
                "row; drop it, or name it in continuous= to keep it"
            )
    is_whole = whole and (not declared or column.dtype.kind in "iu")
    return Reading(
        "continuous", reason, x, is_whole=is_whole and float(abs(distinct).max()) < _MAX_WHOLE
    )


def _is_number(label: State) -> bool:
    return not isinstance(label, bool) and bool(_NUMBER.fullmatch(str(label)))


def _text_and_value(labels: list[State]) -> str | None:
    """A number or a Boolean that the column also holds as text."""
    values: dict[object, State] = {label: label for label in labels if not isinstance(label, str)}
    for text in (label for label in labels if isinstance(label, str)) if values else ():
        value = {"true": 1, "false": 0}.get(plain_spelling(text), pd.to_numeric(text, "coerce"))
        if value in values:
            return f"{values[value]!r} and {text!r}"
    return None


def _not_labels(labels: list[State], codes: NDArray, is_category: bool) -> str | None:
    """What is wrong, and the remedy, if these values are not a variable's states."""
    count, head = len(labels), labels[:1000]
    if not is_category:
        numbers = [label for label in head if _is_number(label)]
        words = [label for label in head if not _is_number(label)]
        commas = [label for label in numbers if "," in str(label)]
        stray_word = words and any("." in str(label) for label in numbers)
        if len(numbers) > len(words) and (len(numbers) > _FEW_NUMBERS or commas or stray_word):
            return (
                f"holds numbers as text, such as {(words or commas or numbers)[0]!r}; convert it "
                "with pandas.to_numeric after replacing what is not a number"
            )
        units = {match[1] if (match := _WITH_UNIT.fullmatch(str(s))) else None for s in head}
        if count > _FEW_WHOLE_NUMBERS and len(units) == 1 and None not in units:
            return f"holds numbers with a unit, such as {labels[0]!r}; strip that and convert it"
        if count > 2 and all(_DATE.match(str(label)) for label in head):
            return f"holds dates such as {labels[0]!r}; drop it or turn it into numbers"
    mostly_new = not is_category and count >= 10 and count > 0.8 * len(codes)
    if count > MAX_STATES or mostly_new:
        return (
            f"looks like an ID or free text, with {count} values such as {labels[0]!r} in "
            f"{len(codes)} rows; drop it or group its values"
        )
    return None


def _spelt_alike(states: Iterable[State]) -> str | None:
    """A remark on the states that differ only by case, spaces, a full stop or Unicode form."""
    spellings = defaultdict(list)
    for state in states:
        if isinstance(state, str):
            spellings[plain_spelling(state)].append(repr(state))
    groups = [", ".join(group) for group in spellings.values() if len(group) > 1]
    if not groups:
        return None
    return f"has states that are spelt nearly alike, and are kept apart: {'; '.join(groups)}"


def plain_spelling(state: State) -> str:
    """A state's text, apart from case, spaces, a full stop and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(state)).casefold().split()).rstrip(".")
