"""Finite grids that stand for hidden continuous variables, with no approximation.

If only a variable's own density varies within the cells that its children use, each cell is one
state, and holds that density's mass. Otherwise each cell gets Gauss nodes, enough to integrate the
product of all the factors exactly to rounding; or, where the children are learned ones, the far
fewer points of `interpolation`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from symmotbf.algebra import extrema, maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.blocks import Block
from symmotbf.algebra.form import divergence
from symmotbf.algebra.quadrature import gauss_rule
from symmotbf.algebra.splines import SplineBasis
from symmotbf.algebra.variables import Continuous
from symmotbf.inference.exact.tables.interpolation import PointProducts, Points

# Beyond those for the polynomial part, on a panel over which an exponential at most doubles its
# distance from where it is greatest.
_EXPONENTIAL_NODES = 14
_FIRST_PANEL = 8.0  # the change of an exponent that those nodes integrate to rounding
_INSIDE = 0.3819660112501051  # a fraction of a cell at which nobody puts a point


class Cells:
    """A state for each region on which all the other factors are constant."""

    def __init__(self, variable: Continuous, own: Basis, others: Sequence[Basis]) -> None:
        self.variable, self.own = variable, own
        self.steps = maps.steps(Basis.steps(variable.ends(own.exact), (), own.exact), *others)
        self.size = self.steps.size
        atoms = variable.atoms_as(own.exact)
        # Each function of this basis lies within one region, and so can a posterior's.
        self._pieces = own.pieces if isinstance(own, SplineBasis) else own
        self.fine = maps.refined(self._pieces, self.steps.cuts, self.steps.points + atoms)

    @cached_property
    def region_of_fine(self) -> np.ndarray:
        """The state that each region of the fine basis belongs to."""
        cells = [self.steps.cell_at(cut) for cut in self.fine.cuts[:-1]]
        return np.array(cells + [self.steps.region_at(x) for x in self.fine.points], dtype=np.intp)

    @cached_property
    def state_of_fine(self) -> np.ndarray:
        """The state that each function of the fine basis belongs to."""
        return self.region_of_fine[self.fine.regions]

    @property
    def places(self) -> np.ndarray:
        """A value in each state."""
        return np.array([*map(_inside, pairwise(self.steps.cuts)), *self.steps.points], float)

    def refine(self, array: np.ndarray, axis: int) -> np.ndarray:
        if isinstance(self.own, SplineBasis):
            array = numbers.along(array, axis, self.own.expansion)
        return maps.embedding(self._pieces, self.fine)(array, axis)

    @cached_property
    def _masses(self) -> np.ndarray:
        fine, coarse, shares = maps.embedding(self._pieces, self.fine).entries()
        measure = self.fine.measure(self.variable.atoms_as(self.own.exact))
        masses = numbers.zeros((self._pieces.size, self.size), self.own.exact)
        np.add.at(masses, (coarse, self.state_of_fine[fine]), shares * measure[fine])
        return self.own.expansion @ masses if isinstance(self.own, SplineBasis) else masses

    def own_table(self, array: np.ndarray, axis: int) -> np.ndarray:
        """The variable's own density as the mass of each state."""
        return numbers.along(array, axis, self._masses)

    def other_table(self, array: np.ndarray, axis: int, basis: Basis) -> np.ndarray:
        """Another factor's value in each state."""
        return array if basis == self.steps else maps.embedding(basis, self.steps)(array, axis)

    def suprema(self, rows: np.ndarray, atom_width: float) -> tuple[np.ndarray, np.ndarray]:
        """For rows of the own density's coefficients: its height in each state, and where."""
        heights, places = extrema.suprema(self.fine, self.refine(rows, 1))
        is_atom = np.isin(self.fine.points, self.variable.atoms_as(False))
        heights[:, len(self.fine.terms) :] /= np.where(is_atom, atom_width, 1)
        best = np.column_stack(
            [
                np.where(self.region_of_fine == s, heights, -np.inf).argmax(1)
                for s in range(self.size)
            ]
        )
        return np.take_along_axis(heights, best, 1), np.take_along_axis(places, best, 1)


class Functions(Cells):
    """A state for each function of the fine basis, which keeps a joint posterior's closed form.

    Its tables hold coefficients, not masses: a sum over it must be weighted by their integrals.
    """

    def __init__(self, variable: Continuous, own: Basis, others: Sequence[Basis]) -> None:
        super().__init__(variable, own, others)
        self.size = self.fine.size

    def own_table(self, array: np.ndarray, axis: int) -> np.ndarray:
        return self.refine(array, axis)

    def other_table(self, array: np.ndarray, axis: int, basis: Basis) -> np.ndarray:
        return super().other_table(array, axis, basis).take(self.state_of_fine, axis)


class Nodes:
    """A state for each Gauss node and atom. Floats only."""

    def __init__(self, variable: Continuous, own: Basis, others: Sequence[Basis]) -> None:
        self.own = own
        self.atoms = np.array(variable.atoms_as(False))
        self.cuts = maps.steps(own, *others).cuts
        self.rules = []
        for low, high in pairwise(self.cuts):
            terms = [basis.terms[basis.cell_at(low)] for basis in (own, *others)]
            self.rules.append(
                _rule(variable, low, high, terms) if all(terms) else (np.zeros(0),) * 2
            )
        self.weights = np.concatenate([*(w for _, w in self.rules), np.ones(len(self.atoms))])
        if not self.weights.size:  # evidence has left no mass; a table still needs an entry
            self.atoms, self.weights = np.zeros(1), np.zeros(1)
        self.size = len(self.weights)

    @property
    def places(self) -> np.ndarray:
        """A value in each state's cell, which is all that a child that goes by boxes can tell."""
        inside = list(map(_inside, pairwise(self.cuts)))
        return np.append(np.repeat(inside, [len(nodes) for nodes, _ in self.rules]), self.atoms)

    def panels(self) -> list[float]:
        """Finite cuts that follow the scales of the product, as far as it has any mass."""
        marks = {cut for cut in self.cuts if abs(cut) != math.inf}
        for (low, high), (offsets, _) in zip(pairwise(self.cuts), self.rules, strict=True):
            edge = Block(low, high, 0.0, 0, False).edge
            marks.update((edge + offsets[_EXPONENTIAL_NODES :: 2 * _EXPONENTIAL_NODES]).tolist())
            if math.inf in (-low, high):
                marks.update((edge + offsets[-1:]).tolist())
        return sorted(marks)

    def own_table(self, array: np.ndarray, axis: int) -> np.ndarray:
        weights = self.weights.reshape(-1, *[1] * (array.ndim - 1 - axis))
        return self.other_table(array, axis, self.own) * weights

    def other_table(self, array: np.ndarray, axis: int, basis: Basis) -> np.ndarray:
        if isinstance(basis, SplineBasis):
            array, basis = numbers.along(array, axis, basis.expansion), basis.pieces
        fine = maps.refined(basis, self.cuts)
        array = np.moveaxis(maps.embedding(basis, fine)(array, axis), axis, -1)
        parts = []
        for cell, ((low, high), (offsets, _)) in enumerate(
            zip(pairwise(self.cuts), self.rules, strict=True)
        ):
            # Evaluated on the cell moved to zero, so that far origins cost no digits.
            edge = Block(low, high, 0.0, 0, False).edge
            moved = Basis((low - edge, high - edge), (fine.terms[cell],))
            parts.append(
                array[..., fine.starts[cell] : fine.starts[cell + 1]] @ moved.matrix(offsets).T
            )
        parts.append(array @ fine.matrix(self.atoms).T)
        return np.moveaxis(np.concatenate(parts, axis=-1), -1, axis)


Grid: TypeAlias = Cells | Nodes | Points | PointProducts


def _inside(cell: tuple[float, float]) -> float:
    low, high = cell
    if low == -math.inf:
        return _INSIDE if high == math.inf else high - (1 + abs(high)) * _INSIDE
    return low + (1 + abs(low) if high == math.inf else high - low) * _INSIDE


def _rule(variable: Continuous, low: float, high: float, factors: list) -> tuple[np.ndarray, ...]:
    """Nodes, as offsets from the cell's edge, and weights for the product of the factors' terms."""
    degree = sum(max(n for _, n in terms) for terms in factors)
    least = sum(min(rate for rate, _ in terms) for terms in factors)
    greatest = sum(max(rate for rate, _ in terms) for terms in factors)
    fastest, cell = max(abs(least), abs(greatest)), Block(low, high, 0.0, 0, False)
    if cell.bounded:
        width = high - low
        if not fastest:
            return gauss_rule(np.array([0, width]), degree // 2 + 1)
        from_low = _doubling(abs(min(least, 0)), width / 2)
        from_high = _doubling(max(greatest, 0), width / 2)
        edges = np.unique([0, *from_low, *(width - from_high), width])
        if fastest * width > _FIRST_PANEL:
            edges = np.unique([*edges, width / 2])
        return gauss_rule(edges, degree // 2 + _EXPONENTIAL_NODES)
    slowest = -greatest if cell.direction > 0 else least
    if slowest <= 0 or -low == high:
        raise divergence(variable.name)
    reach = (40 + degree + 9 * math.sqrt(degree)) / slowest
    edges = np.array([0, *_doubling(fastest, reach), reach])
    offsets, weights = gauss_rule(edges, degree // 2 + _EXPONENTIAL_NODES)
    return cell.direction * offsets, weights


def _doubling(rate: float, reach: float) -> np.ndarray:
    """Distances below `reach` that double, from the scale of an exponential."""
    if rate * reach <= _FIRST_PANEL:
        return np.zeros(0)
    return _FIRST_PANEL / rate * 2.0 ** np.arange(math.ceil(math.log2(rate * reach / _FIRST_PANEL)))
