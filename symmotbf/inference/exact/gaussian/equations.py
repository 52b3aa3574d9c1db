"""Gaussian factors as weighted linear equations, and elimination by rotations.

A factor is a list of equations, so a product is a concatenation. A variable is integrated out by
Gentleman's (1973) rotations without square roots, which never subtract variances or form a
precision matrix. An exact equation outweighs a noisy one entirely, and so does an exact one of
higher rank. An observation that earlier ones determine is then left over as it stands, and counts
as a mass of one.

Every number is a float or an array over the states of switches and the rows of a frame. The code
has no branch on a value, so that it serves both.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symmotbf.errors import TooLargeError
from symmotbf.model.mixtures.normals import ROUNDING

# Less precision than this says nothing of a variable, and its reciprocal would soon overflow.
NEGLIGIBLE = 1e-200


class Equation(NamedTuple):
    """`sum(terms[v] * x[v]) = value`, up to normal noise of some `precision`.

    As the *pivot* of a variable it also has that variable, with a coefficient of one.
    """

    terms: dict[int, Any]
    value: Any
    precision: Any  # of an exact equation, just the square of the scale that it was divided by
    rank: Any  # zero if there is noise; otherwise higher for an earlier CPD
    size: Any  # of what added up to `value`; None in a system with no exact equation
    part: int


def _combined(a: Any, first: dict[int, Any], b: Any, second: dict[int, Any]) -> dict[int, Any]:
    """`a * first + b * second`. What cancels becomes zero, or rounding would pass for knowledge."""
    terms = {variable: a * coefficient for variable, coefficient in first.items()}
    for variable, coefficient in second.items():
        term = b * coefficient
        if variable in terms:
            total = terms[variable] + term
            term = total * (abs(total) > ROUNDING * abs(term))
        terms[variable] = term
    return terms


def _rotated(pivot: Equation | None, row: Equation, variable: int) -> tuple[Equation, Any]:
    """A pivot with another equation taken in, and the rest of that, which lacks the variable."""
    terms, value, precision, rank, size, part = row
    terms = terms.copy()
    a = terms.pop(variable)
    gain = precision * a * a
    is_live = gain > NEGLIGIBLE
    if pivot is None:
        if is_live is True or np.all(is_live):
            terms = {other: coefficient / a for other, coefficient in terms.items()}
            size = None if size is None else size / abs(a)
            return Equation(terms, value / a, gain, rank, size, part), None
        pivot = Equation({}, 0.0, 0.0, 0.0, None if size is None else 0.0, part)
    pivot_terms, pivot_value, held, pivot_rank, pivot_size, _ = pivot
    a = a * is_live
    kept, pull = held, precision * a
    if size is not None:
        takes_over = (rank > pivot_rank) * is_live
        kept, pull = held * (1 - takes_over), pull * (rank >= pivot_rank)
        swap = takes_over * (rank - pivot_rank)
        pivot_rank, rank = pivot_rank + swap, rank - swap
    total = kept + pull * a
    is_empty = total == 0
    divisor = total + is_empty
    cosine, sine = (kept + is_empty) / divisor, pull / divisor
    if size is not None:
        pivot_size, size = cosine * pivot_size + abs(sine) * size, size + abs(a) * pivot_size
    merged = _combined(cosine, pivot_terms, sine, terms)
    rest = _combined(1.0, terms, -a, pivot_terms)
    precision = precision * ((held + is_empty) / divisor)
    return (
        Equation(merged, cosine * pivot_value + sine * value, total, pivot_rank, pivot_size, part),
        Equation(rest, value - a * pivot_value, precision, rank, size, part),
    )


def eliminated(
    equations: Iterable[Equation], order: Sequence[int]
) -> tuple[dict[int, Equation], list[Equation]]:
    """Each variable's pivot, in terms of those after it; and the equations that are left over."""
    pivots: dict[int, Equation] = {}
    places = {variable: place for place, variable in enumerate(order)}
    buckets: list[list[Equation]] = [[] for _ in range(len(order) + 1)]

    def file(equation: Equation) -> None:
        first = len(order)
        for variable in equation.terms:
            if (place := places.get(variable, first)) < first:
                first = place
        buckets[first].append(equation)

    for equation in equations:
        file(equation)
    for variable, bucket in zip(order, buckets, strict=False):
        for equation in bucket:
            pivots[variable], rest = _rotated(pivots.get(variable), equation, variable)
            if rest is not None:
                file(rest)
    return pivots, buckets[-1]


def compressed(equations: list[Equation], scope: Sequence[int]) -> list[Equation]:
    """The same factor, up to a constant, in no more equations than it has variables."""
    if len(equations) <= len(scope):
        return equations
    return [
        Equation({variable: 1.0, **pivot.terms}, *pivot[1:])
        for variable, pivot in eliminated(equations, scope)[0].items()
    ]


def deviation(pivot: Equation) -> Any:
    """Of a pivot's variable, given those after it."""
    if (is_known := pivot.precision > 0) is not True and not np.all(is_known):
        raise TooLargeError(f"a variance in the network is above {1 / NEGLIGIBLE:g}; rescale it")
    return (pivot.rank == 0) / pivot.precision**0.5


def solved(pivots: dict[int, Equation], noises: dict[int, Any]) -> dict[int, Any]:
    """Each variable's value, by substituting backward, at these standard noises."""
    values: dict[int, Any] = {}
    for variable, pivot in reversed(pivots.items()):
        value = pivot.value + deviation(pivot) * noises.get(variable, 0.0)
        for other, coefficient in pivot.terms.items():
            value = value - coefficient * values[other]
        values[variable] = value
    return values


def covariance_root(pivots: dict[int, Equation]) -> dict[int, dict[int, Any]]:
    """How much of each variable's standard noise is in each variable."""
    roots: dict[int, dict[int, Any]] = {}
    for variable, pivot in reversed(pivots.items()):
        root = {variable: deviation(pivot)}
        for other, coefficient in pivot.terms.items():
            root = _combined(1.0, root, -coefficient, roots[other])
        roots[variable] = root
    return roots
