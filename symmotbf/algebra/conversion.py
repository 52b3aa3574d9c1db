"""A basis carried between floats and exact numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from symmotbf.algebra import blocks, maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.numbers import Number
from symmotbf.algebra.variables import Continuous


def converted_basis(
    variable: Continuous, basis: Basis, exact: bool, convert: Callable[[Number], Number]
) -> tuple[Basis, maps.LinearMap]:
    """A basis with its numbers converted, and the exact map to it."""
    marks = dict(
        zip(
            (*variable.ends(basis.exact), *variable.atoms_as(basis.exact)),
            (*variable.ends(exact), *variable.atoms_as(exact)),
            strict=True,
        )
    )
    cuts, points = (
        [marks.get(x) or numbers.convert(x, exact) for x in xs] for xs in (basis.cuts, basis.points)
    )
    # Two rationals may round to one float, which leaves nothing of the cell between them.
    kept = [cell for cell in range(len(basis.terms)) if cuts[cell] < cuts[cell + 1]]
    terms = tuple(tuple((convert(r), n) for r, n in basis.terms[cell]) for cell in kept)
    target = Basis((*(cuts[cell] for cell in kept), cuts[-1]), terms, tuple(points), exact)
    sources = (entry for cell in kept for entry in basis.cells[cell])
    columns: list[int] = []
    weights: list[Number] = []
    for (start, old), (_, new) in zip(sources, target.blocks(), strict=True):
        columns += range(start, start + old.degree + 1)
        weights += list(blocks.rescaling(old, new)) if new.rate else [1] * (old.degree + 1)
    columns += range(basis.size - len(points), basis.size)
    factors = numbers.array(weights + [1] * len(points), True)
    return target, maps.LinearMap(
        target.size, np.arange(target.size), np.array(columns, int), factors
    )
