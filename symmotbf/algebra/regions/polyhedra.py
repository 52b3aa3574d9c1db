"""Convex polyhedra in rationals, each of whose faces is open or closed.

A polyhedron bounds some directions on one side or both. Most directions are single variables, and
that box decides by interval arithmetic whether a slanted bound is needless or impossible. Only
between several slanted bounds does emptiness take Fourier–Motzkin elimination (Schrijver, "Theory
of Linear and Integer Programming", section 12.2).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gmpy2 import mpq

from symmotbf.algebra.regions.linear import (
    ZERO,
    Linear,
    Rational,
    Slopes,
    direction_of,
    separated,
)

# A value and an infinitesimal: (a, 1) is just above a, and (a, -1) just below. So tuples compare
# as the ends of open and closed intervals do. Only an infinite value is a float.
End: TypeAlias = tuple[Rational, int]
Interval: TypeAlias = tuple[End, End]
Bounds: TypeAlias = dict[Slopes, Interval]

LOWEST: End = (-math.inf, 0)
HIGHEST: End = (math.inf, 0)
ALL: Interval = (LOWEST, HIGHEST)
SENSES: dict[str, Interval] = {
    "<": (LOWEST, (ZERO, -1)),
    "<=": (LOWEST, (ZERO, 0)),
    "==": ((ZERO, 0), (ZERO, 0)),
    ">=": ((ZERO, 0), HIGHEST),
    ">": ((ZERO, 1), HIGHEST),
}
TIE = 1e-13  # floats this near, as a share of their size, are equal: 0.1 + 0.2 is 0.3
_FEW_POLYHEDRA = 16  # up to which trying every pair beats halving space
_CLEAR_GAIN = 0.75  # the share of the pairs that a halving may leave


class Limit(NamedTuple):
    """A bound on one variable in terms of the others."""

    value: Linear
    is_open: bool


class Polyhedron:
    """Never empty: an operation that would leave nothing returns None."""

    __slots__ = ("bounds",)

    def __init__(self, bounds: Bounds | None = None) -> None:
        self.bounds = bounds or {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polyhedron) and self.bounds == other.bounds

    def __hash__(self) -> int:
        return hash(frozenset(self.bounds.items()))

    @property
    def names(self) -> set[str]:
        return {name for direction in self.bounds for name, _ in direction}

    @property
    def is_box(self) -> bool:
        return all(len(direction) == 1 for direction in self.bounds)

    def cut(self, constraints: Iterable[tuple[Linear, Interval]]) -> Polyhedron | None:
        """The part in which each linear form lies in its interval."""
        bounds = dict(self.bounds)
        for linear, interval in constraints:
            if not _tighten(bounds, linear, interval):
                return None
        return _checked(bounds)

    def __and__(self, other: Polyhedron) -> Polyhedron | None:
        if not (self.bounds and other.bounds):
            return self if self.bounds else other
        bounds = dict(self.bounds)
        for direction, (low, high) in other.bounds.items():
            if not _intersect(bounds, direction, low, high):
                return None
        return _checked(bounds)

    def __sub__(self, other: Polyhedron) -> Iterator[Polyhedron]:
        """Disjoint polyhedra that make up what lies outside another."""
        rest: Polyhedron | None = self
        for direction, (low, high) in other.bounds.items():
            for side in ((LOWEST, (low[0], low[1] - 1)), ((high[0], high[1] + 1), HIGHEST)):
                if rest and side[0] < side[1] and (part := rest & Polyhedron({direction: side})):
                    yield part
            rest = rest and rest & Polyhedron({direction: (low, high)})

    def substituted(self, name: str, value: Linear) -> Polyhedron | None:
        kept, moved = {}, []
        for direction, interval in self.bounds.items():
            if separated(direction, name)[0]:
                moved.append((Linear(direction).substituted(name, value), interval))
            else:
                kept[direction] = interval
        return Polyhedron(kept).cut(moved) if moved else self

    def limits(self, name: str) -> tuple[Polyhedron, list[Limit], list[Limit]]:
        """The bounds that lack a variable, and its lower and upper limits."""
        kept: Bounds = {}
        sides: tuple[list[Limit], list[Limit]] = [], []
        for direction, interval in self.bounds.items():
            if not (slope := separated(direction, name)[0]):
                kept[direction] = interval
                continue
            for side, (end, tick) in zip(sides[:: 1 if slope > 0 else -1], interval, strict=True):
                if type(end) is not float:
                    side.append(Limit(Linear(direction, -end).solved(name), bool(tick)))
        return Polyhedron(kept), *sides

    def ends(self, name: str, columns: Mapping[str, Any]) -> tuple[Any, Any]:
        """In floats, the least and the greatest value of one variable, given the others."""
        _, lowers, uppers = self.limits(name)
        low = reduce(np.maximum, (limit.value.at(columns) for limit in lowers), -np.inf)
        return low, reduce(np.minimum, (limit.value.at(columns) for limit in uppers), np.inf)

    def projected(self, name: str) -> Polyhedron | None:
        """Where the other variables lie, for some value of one."""
        rest, lowers, uppers = self.limits(name)
        return rest.cut(
            (upper.plus(lower, -1), SENSES[">" if is_open or is_upper_open else ">="])
            for lower, is_open in lowers
            for upper, is_upper_open in uppers
        )

    def interior(self) -> Polyhedron | None:
        opened = ((Linear(d), ((a, 1), (b, -1))) for d, ((a, _), (b, _)) in self.bounds.items())
        return Polyhedron().cut(opened)

    def extent(self, direction: Slopes) -> Interval:
        """An interval that holds a direction; the least one, in a box."""
        (low, high), (least, most) = self.bounds.get(direction, ALL), _range(self.bounds, direction)
        return max(low, least), min(high, most)

    def contains(self, columns: Mapping[str, Any]) -> Any:
        """At floats that broadcast together."""
        inside: Any = True
        for direction, interval in self.bounds.items():
            x = Linear(direction).at(columns)
            size = sum(abs(float(slope) * columns[name]) for name, slope in direction)
            for sign, (end, tick) in zip((1, -1), interval, strict=True):
                if type(end) is not float:
                    gap, slack = sign * (x - float(end)), TIE * np.nan_to_num(size, posinf=0)
                    inside = inside & (gap > slack if tick else gap >= -slack)
        return inside


def closed(low: Rational, high: Rational) -> Interval:
    return (low, 0), (high, 0)


def meetings(left: Sequence[Polyhedron], right: Sequence[Polyhedron]) -> list[Sequence[int]]:
    """For each on the left, the positions of those on the right that it may meet, in order.

    Space is halved along faces, as in a binary space partition, for as long as that parts them.
    """
    if (size := min(len(left), len(right))) <= _FEW_POLYHEDRA:
        return [range(len(right))] * len(left)
    # The latest faces are the least often needless. To try more would cost as much as all pairs.
    bounds = reversed(left[len(left) // 2].bounds.items())
    faces = [(d, x, tick) for d, (low, (b, up)) in bounds for x, tick in (low, (b, up + 1))]
    for direction, x, tick in [face for face in faces if type(face[1]) is not float][: size // 8]:
        sides = (LOWEST, (x, tick - 1)), ((x, tick), HIGHEST)
        halves = [
            [[i for i, cell in enumerate(own) if cell & half] for own in (left, right)]
            for half in (Polyhedron({direction: side}) for side in sides)
        ]
        if sum(len(a) * len(b) for a, b in halves) <= _CLEAR_GAIN * len(left) * len(right):
            found: list[set[int]] = [set() for _ in left]
            for a, b in halves:
                within = meetings([left[i] for i in a], [right[j] for j in b])
                for i, others in zip(a, within, strict=True):
                    found[i].update(b[j] for j in others)
            return [sorted(others) for others in found]
    return [range(len(right))] * len(left)


def _intersect(bounds: Bounds, direction: Slopes, low: End, high: End) -> bool:
    if (known := bounds.get(direction)) is not None:
        low, high = max(low, known[0]), min(high, known[1])
    bounds[direction] = low, high
    return low <= high


def _tighten(bounds: Bounds, linear: Linear, interval: Interval) -> bool:
    """Require a linear form to lie in an interval; False if that plainly cannot be."""
    slopes, offset = linear
    if not slopes:
        return interval[0] <= (offset, 0) <= interval[1]
    scale = slopes[0][1]
    (low, low_tick), (high, high_tick) = interval if scale > 0 else interval[::-1]
    sign = 1 if scale > 0 else -1
    return _intersect(
        bounds,
        slopes if scale == 1 else direction_of(slopes),
        LOWEST if type(low) is float else ((low - offset) / mpq(scale), sign * low_tick),
        HIGHEST if type(high) is float else ((high - offset) / mpq(scale), sign * high_tick),
    )


def _range(bounds: Bounds, direction: Slopes) -> Interval:
    """Of a direction, over the box alone."""
    low: End = (ZERO, 0)
    high: End = (ZERO, 0)
    for name, slope in direction:
        least, most = bounds.get(((name, 1),), ALL)
        least, most = (least, most) if slope > 0 else (most, least)
        if low is not LOWEST:
            is_far = type(least[0]) is float
            low = LOWEST if is_far else (low[0] + slope * least[0], low[1] or abs(least[1]))
        if high is not HIGHEST:
            is_far = type(most[0]) is float
            high = HIGHEST if is_far else (high[0] + slope * most[0], high[1] or -abs(most[1]))
    return low, high


def _checked(bounds: Bounds) -> Polyhedron | None:
    """The polyhedron, without the slanted bounds that its box implies; None if it is empty."""
    uses: dict[str, int] = {}
    for direction in [direction for direction in bounds if len(direction) > 1]:
        (low, high), (least, most) = bounds[direction], _range(bounds, direction)
        if most < low or high < least:
            return None
        if low <= least and most <= high:
            del bounds[direction]
            continue
        bounds[direction] = LOWEST if low <= least else low, HIGHEST if most <= high else high
        for name, _ in direction:
            uses[name] = uses.get(name, 0) + 1
    polyhedron = Polyhedron(bounds)
    if max(uses.values(), default=0) > 1 and not polyhedron.projected(
        min(uses, key=uses.__getitem__)
    ):
        return None
    return polyhedron
