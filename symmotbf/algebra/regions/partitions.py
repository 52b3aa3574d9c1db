"""Overlapping terms of exponential polynomials, rewritten as terms that do not overlap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TypeAlias

from symmotbf.algebra.regions.linear import Linear, Rational
from symmotbf.algebra.regions.polyhedra import ALL, HIGHEST, LOWEST, End, Polyhedron, meetings
from symmotbf.algebra.regions.polynomials import ExpPolynomial
from symmotbf.algebra.regions.sums import RegionSum, Term
from symmotbf.errors import TooLargeError

MAX_PIECES = 600  # of several variables in one state: at worst, every pair of them is intersected

Piece: TypeAlias = tuple[Polyhedron, ExpPolynomial]

_NOTHING = ExpPolynomial((), ())


def regrouped(total: RegionSum, rewrite: Callable[[list], Iterator[tuple]]) -> RegionSum:
    """With the terms that have the same states and equations rewritten together."""
    groups = defaultdict(list)
    for states, cell, equations, function in total.terms:
        groups[states, equations].append((cell, function))
    terms = (
        Term(states, cell, equations, function)
        for (states, equations), pieces in groups.items()
        for cell, function in (rewrite(pieces) if len(pieces) > 1 else pieces)
    )
    return RegionSum(total.discrete, terms)


def partitioned(total: RegionSum) -> RegionSum:
    if len(names := total.continuous) == 1:
        (name,) = names
        return regrouped(total, lambda pieces: _swept(pieces, name))
    return regrouped(total, _arranged)


def _swept(pieces: list[Piece], name: str) -> Iterator[Piece]:
    """Along one variable, by adding up the changes of formula at each end."""
    axis = ((name, 1),)
    changes: dict[End, ExpPolynomial] = defaultdict(lambda: _NOTHING)
    for cell, function in pieces:
        low, high = cell.bounds.get(axis, ALL)
        changes[low] += function
        changes[high[0], high[1] + 1] += -function
    # A change that is zero at its own cut may as well come at the cut as just after it.
    for x in [x for x, tick in changes if tick and type(x) is not float]:
        if _vanishes(changes[x, 1], name, x):
            changes[x, 0] += changes.pop((x, 1))
        elif (x, 0) in changes and _vanishes(changes[x, 0], name, x):
            changes[x, 1] += changes.pop((x, 0))
    start, formula = LOWEST, _NOTHING
    for end in sorted(end for end, change in changes.items() if change):
        if formula:
            interval = start, (end[0], end[1] - 1)
            yield Polyhedron({} if interval == (LOWEST, HIGHEST) else {axis: interval}), formula
        start, formula = end, formula + changes[end]


def _vanishes(function: ExpPolynomial, name: str, x: Rational) -> bool:
    return not function.substituted(name, Linear((), x))


def _arranged(pieces: list[Piece]) -> Iterator[Piece]:
    """In several variables, by splitting what is there along each new term."""
    cells, count = [cell for cell, _ in pieces], 0
    parts: list[list[Piece]] = []  # of what each term was the first to cover
    for (cell, function), neighbours in zip(pieces, meetings(cells, cells), strict=True):
        uncovered = [cell]
        for own in [parts[position] for position in neighbours if position < len(parts)]:
            earlier, own[:] = list(own), []
            for other, formula in earlier:
                if (both := other & cell) is None:
                    own.append((other, formula))
                    continue
                split = [(both, formula + function), *((rest, formula) for rest in other - cell)]
                own += [part for part in split if not _is_null(*part)]
                uncovered = [r for c in uncovered for r in (c - other if c & other else [c])]
            count += len(own) - len(earlier)
        parts.append([(part, function) for part in uncovered if not _is_null(part, function)])
        if (count := count + len(parts[-1])) > MAX_PIECES:
            raise TooLargeError(f"the potential has more than {MAX_PIECES} slanted pieces")
    return _joined([part for own in parts for part in own])


def _is_null(cell: Polyhedron, function: ExpPolynomial) -> bool:
    """Whether the function is zero on the cell, which may be no more than a boundary."""
    if not function or cell.interior():
        return not function
    for direction, interval in cell.bounds.items():
        for (end, _), side in zip(interval, (1, -1), strict=True):
            off = ((end, 1), HIGHEST) if side > 0 else (LOWEST, (end, -1))
            if type(end) is not float and not cell & Polyhedron({direction: off}):
                name = direction[0][0]
                value = Linear(direction, -end).solved(name)
                face = cell.substituted(name, value)
                return face is None or _is_null(face, function.substituted(name, value))
    return False


def _joined(parts: list[Piece]) -> Iterator[Piece]:
    """Neighbours become one piece where their union is convex and one formula serves both."""
    pending = [(part, _faces(part[0])) for part in parts]
    while pending:
        piece, faces = pending.pop()
        opposite = {(direction, end, -side) for direction, end, side in faces}
        for position, (other, own) in enumerate(pending):
            are_apart = faces and own and opposite.isdisjoint(own)
            if not are_apart and (union := _union(piece, other)):
                pending[position] = union, _faces(union[0])
                break
        else:
            yield piece


def _faces(cell: Polyhedron) -> set[tuple]:
    """Those of a cell that has an interior. Two such cells can join only along a face of both."""
    bounds = cell.bounds.items() if cell.interior() else ()
    return {face for d, (low, high) in bounds for face in ((d, low[0], -1), (d, high[0], 1))}


def _union(*pair: Piece) -> Piece | None:
    (first, f), (second, g) = pair
    gap = f + -g
    formula = f if _is_null(second, gap) else g if _is_null(first, gap) else None
    if formula is None:
        return None
    # The only candidate is bounded by those faces of each that hold on both.
    hull: Polyhedron | None = Polyhedron()
    for own, other in ((first, second), (second, first)):
        for direction, (low, high) in own.bounds.items():
            for side in ((low, HIGHEST), (LOWEST, high)):
                face = Polyhedron({direction: side})
                if hull and side != ALL and next(other - face, None) is None:
                    hull = hull & face
    if hull is None or any(next(rest - second, None) for rest in hull - first):
        return None
    return hull, formula
