"""The one rule by which a user's value stands for a state.

A state that equals the value always wins. Otherwise text stands for the number, Boolean or interval
that it spells, since files and `read_csv` turn each into the other. Two texts never stand for each
other: "01" and "1" may well be different labels.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import sympy

from symmotbf.algebra.numbers import single_twin, widened
from symmotbf.errors import SymMoTBFError, abridged

State: TypeAlias = Any  # a str, int, float or bool, or a pandas Interval of numbers

_NUMBER = r"[-+]?(?:(?:\d{1,400}(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf)"
_INTERVAL = re.compile(rf"([(\[])\s*({_NUMBER})\s*,\s*({_NUMBER})\s*([)\]])")
_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
_BOOLEANS = {"true": True, "false": False}


def plain(value: Any) -> Any:
    """A value in the Python type that a state has. An interval of dates becomes its text."""
    if isinstance(value, np.generic):
        return (widened(value) if isinstance(value, np.floating) else value).item()
    if isinstance(value, pd.Interval):
        left, right = plain(value.left), plain(value.right)
        is_numeric = isinstance(left, int | float)
        return pd.Interval(left, right, value.closed) if is_numeric else str(value)
    return int(value) if isinstance(value, sympy.Integer) else value


def spelt(text: str) -> State | None:
    """The number, Boolean or interval that a text spells, if any."""
    text = text.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return _number(text)
    if parts := _INTERVAL.fullmatch(text):
        left, right = _number(parts[2]), _number(parts[3])
        return pd.Interval(left, right, _CLOSED[parts[1] + parts[4]]) if left <= right else None
    return _BOOLEANS.get(text)


def read_interval(text: object) -> pd.Interval:
    """The interval that a file writes as text."""
    if not (isinstance(text, str) and isinstance(interval := spelt(text), pd.Interval)):
        raise SymMoTBFError(f"{text!r} is not an interval such as '(0, 2.5]'")
    return interval


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


@lru_cache(maxsize=256)
def positions(states: tuple[State, ...]) -> dict[State, int]:
    """Shared, since a large network has thousands of variables with the same states."""
    return {state: code for code, state in enumerate(states)}


@lru_cache(maxsize=256)
def _spellings(states: tuple[State, ...]) -> dict[State, list[int]]:
    """The positions of the text states, by what they spell."""
    found = defaultdict(list)
    for code, state in enumerate(states):
        if isinstance(state, str) and (meaning := spelt(state)) is not None:
            found[meaning].append(code)
    return dict(found)


def candidates(states: tuple[State, ...], value: Any) -> list[int]:
    """The positions of the states that a value could stand for."""
    value, codes = plain(value), positions(states)
    if not isinstance(value, Hashable):
        return []
    if value in codes:
        return [codes[value]]
    if isinstance(value, str):
        meaning = spelt(value)
        return [codes[meaning]] if meaning in codes else []
    if isinstance(value, sympy.Number | Fraction | Decimal) and abs(value) < 1e308:
        return candidates(states, float(value))
    if found := _spellings(states).get(value):
        # Python holds that True is 1, but each stands first for its own spelling.
        is_truth = isinstance(value, bool)
        return [c for c in found if isinstance(spelt(states[c]), bool) == is_truth] or found
    if isinstance(value, float) and (twin := single_twin(value)) is not None:
        return [codes[twin]] if twin in codes else _spellings(states).get(twin, [])
    return []


def position(states: tuple[State, ...], value: Any, owner: str) -> int | None:
    """The position of the state that a value stands for, if any. If it could be two, an error."""
    if len(found := candidates(states, value)) > 1:
        raise SymMoTBFError(
            f"{plain(value)!r} could be any of the states {abridged([states[c] for c in found])} "
            f"of {owner}; give it as that text, as read_csv does with dtype=str"
        )
    return found[0] if found else None


def written_like(states: tuple[State, ...], code: int, example: Any) -> State:
    """A state as text if `example` is text, and else as what it spells, where nothing is lost."""
    state = states[code]
    if isinstance(state, str) == isinstance(example, str):
        return state
    other = spelt(state) if isinstance(state, str) else str(state)
    return other if candidates(states, other) == [code] else state
