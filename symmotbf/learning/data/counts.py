"""Whole numbers that a column of few values did not show, but well might have."""

from __future__ import annotations

import math

import numpy as np

from symmotbf.algebra.numbers import Ints
from symmotbf.algebra.variables import Discrete

_LEAST_STATES, _LEAST_FOR_A_COUNT = 3, 4  # fewer are a switch or a code
_FURTHER_STATES = 3  # past a rare end
_RARE_ROWS, _RARE_SHARE = 5, 0.002  # an end seen no more often than either is part of a tail
_RATING_SCALES = {(1, 4), (1, 5), (1, 7)}  # which end where they seem to


def with_unseen_counts(variable: Discrete, counts: Ints) -> Discrete:
    """A variable of rising whole numbers, with the gaps filled, and a few more past a thin tail.

    States as far apart as codes are stay as they are.
    """
    states = variable.states
    low, high, step = int(states[0]), int(states[-1]), math.gcd(*np.diff(states).astype(int))
    if len(states) < _LEAST_STATES or (high - low) // step >= 2 * len(states):
        return variable
    is_rare = (counts <= max(_RARE_ROWS, _RARE_SHARE * counts.sum())) & (counts < counts.max() / 4)
    is_count = step == 1 and low >= 0 and len(states) >= _LEAST_FOR_A_COUNT
    is_count &= (low, high) not in _RATING_SCALES
    if is_open := bool(is_count and is_rare[-1]):
        high += _FURTHER_STATES
    if is_count and is_rare[0]:
        low = max(low - _FURTHER_STATES, 0)
    filled = tuple(map(type(states[0]), range(low, high + 1, step)))
    return Discrete(variable.name, filled, is_open)
