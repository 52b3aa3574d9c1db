"""The univariate piecewise basis along one axis of a potential."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, count, pairwise
from operator import itemgetter
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from symmotbf.algebra import numbers
from symmotbf.algebra.blocks import Block, conversion, evaluator
from symmotbf.algebra.layout import Layout, times_exp
from symmotbf.algebra.numbers import Number
from symmotbf.errors import SymMoTBFError

Terms: TypeAlias = tuple[tuple[Number, int], ...]  # the (rate, degree) of each block of a cell

# Counting the cuts below each value beats a binary search up to about this many.
_FEW_CUTS = 40
_CHUNK = 1 << 14  # values, so that a few arrays of them stay in the processor's cache
_FEW_FUNCTIONS = 100  # up to which a dense matrix of values beats a sparse one


@dataclass(frozen=True, eq=False)
class Basis:
    """Blocks of functions on the cells between `cuts`, then one function for each of `points`.

    The cuts span the variable's domain. Cells are [a, b), the last one closed, except that at one
    of `points` only that point's function is non-zero. Cells and points are the *regions*.
    """

    cuts: tuple[Number, ...]
    terms: tuple[Terms, ...]
    points: tuple[Number, ...] = ()
    exact: bool = False

    @classmethod
    def steps(cls, cuts: Iterable[Number], points: Iterable[Number], exact: bool) -> Basis:
        """The basis with one constant in each region."""
        cuts = tuple(cuts)
        constant = ((numbers.convert(0, exact), 0),)
        return cls(cuts, (constant,) * (len(cuts) - 1), tuple(points), exact)

    def within(self, ends: tuple[Number, Number], points: tuple[Number, ...]) -> Basis:
        """The same cells in a wider domain that is otherwise empty, with these points."""
        low, high = ends
        before, after = int(low < self.cuts[0]), int(self.cuts[-1] < high)
        cuts = (low,) * before + self.cuts + (high,) * after
        return Basis(cuts, ((),) * before + self.terms + ((),) * after, points, self.exact)

    def __reduce__(self) -> tuple[type, tuple]:
        return Basis, self._key

    @property
    def _key(self) -> tuple:
        return self.cuts, self.terms, self.points, self.exact

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Basis) and self._key == other._key)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.fromiter(self.cuts, object if self.exact else float)

    @cached_property
    def _kinds(self) -> tuple[list[int], np.ndarray]:
        """Some cells that have all the sets of terms; and for each cell, the one that has its own.

        Cell 0, which may be unbounded, stands for no other.
        """
        firsts: dict[Terms, int] = {}
        kinds = np.zeros(len(self.terms), np.intp)
        kinds[1:] = np.fromiter(map(firsts.setdefault, self.terms[1:], count(1)), np.intp)
        return [0, *firsts.values()], kinds

    @cached_property
    def offsets(self) -> np.ndarray:
        """The first function of each region, and last the number of functions."""
        (firsts, kinds), sizes = self._kinds, np.empty(self.n_regions + 1, np.intp)
        for cell in firsts:
            sizes[cell] = sum(degree + 1 for _, degree in self.terms[cell])
        sizes[1 : len(kinds) + 1], sizes[len(kinds) + 1 :], sizes[0] = sizes[kinds], 1, 0
        return sizes.cumsum()

    @cached_property
    def starts(self) -> list[int]:
        """`offsets`, for looking up one at a time."""
        return self.offsets.tolist()

    @property
    def size(self) -> int:
        return self.starts[-1]

    @property
    def n_regions(self) -> int:
        return len(self.terms) + len(self.points)

    @cached_property
    def width(self) -> int:
        """The most functions in one region, and at least one."""
        return max(1, int(np.diff(self.offsets).max()))

    @cached_property
    def regions(self) -> np.ndarray:
        """The region of each function."""
        return np.arange(self.n_regions).repeat(self.offsets[1:] - self.offsets[:-1])

    def cell(self, i: int) -> list[tuple[int, Block]]:
        """A cell's blocks, with the position of their first function."""
        blocks, start = [], self.starts[i]
        for rate, degree in self.terms[i]:
            blocks.append((start, Block(self.cuts[i], self.cuts[i + 1], rate, degree, self.exact)))
            start += degree + 1
        return blocks

    @cached_property
    def cells(self) -> list[list[tuple[int, Block]]]:
        return list(map(self.cell, range(len(self.terms))))

    @cached_property
    def models(self) -> tuple[dict[int, list[tuple[int, Block]]], np.ndarray, np.ndarray]:
        """The blocks of a few model cells; each cell's model; and by how much it is stretched.

        Bounded polynomials are those on [0, 1], stretched. Exponentials can only be moved.
        """
        (firsts, kinds), one = self._kinds, numbers.convert(1, self.exact)
        widths, has_rates = self._edges[1:] - self._edges[:-1], np.zeros(len(kinds), bool)
        has_rates[firsts] = [any(rate for rate, _ in self.terms[cell]) for cell in firsts]
        is_rigid, models = has_rates[kinds] | (widths == math.inf), kinds.copy()
        alike: dict[tuple, int] = {}
        keys = zip(kinds[is_rigid].tolist(), widths[is_rigid].tolist(), strict=True)
        models[is_rigid] = list(map(alike.setdefault, keys, is_rigid.nonzero()[0].tolist()))
        blocks = {cell: self.cell(cell) for cell in alike.values()}
        for cell in (cell for cell in firsts if not is_rigid[cell]):
            blocks[cell] = [(at, b._replace(low=0 * one, high=one)) for at, b in self.cell(cell)]
        return blocks, models, np.where(is_rigid, one, widths)

    def blocks(self) -> Iterator[tuple[int, Block]]:
        return (entry for cell in self.cells for entry in cell)

    @cached_property
    def is_stepwise(self) -> bool:
        """Whether every function is constant on its cell."""
        return all(not rate and not degree for cell in self.terms for rate, degree in cell)

    def cell_at(self, x: Number) -> int:
        """The cell that holds `x`, a number within the domain."""
        return min(bisect_right(self.cuts, x), len(self.terms)) - 1

    def region_at(self, x: Number) -> int | None:
        """The region that holds `x`; None outside the domain."""
        if x in self.points:
            return len(self.terms) + self.points.index(x)
        inside = self.cuts[0] <= x <= self.cuts[-1] and abs(x) != math.inf
        return self.cell_at(x) if inside else None

    def hull(self, coefficients: np.ndarray) -> tuple[float, float] | None:
        """The least interval outside which a function is zero; None if it is so everywhere."""
        cuts = [*pairwise(self.cuts), *((x, x) for x in self.points)]
        ends = [float(x) for region in set(self.regions[coefficients != 0]) for x in cuts[region]]
        return (min(ends), max(ends)) if ends else None

    def values_at(self, x: Number) -> tuple[slice, np.ndarray]:
        """The functions that can be non-zero at `x`, and their values."""
        region = self.region_at(x)
        if region is None or self.starts[region] == self.starts[region + 1]:
            return slice(0, 0), numbers.zeros(0, self.exact)
        span = slice(self.starts[region], self.starts[region + 1])
        if region >= len(self.terms):
            return span, numbers.zeros(1, self.exact) + 1
        if region not in self._evaluators:
            self._evaluators[region] = evaluator([block for _, block in self.cell(region)])
        try:
            return span, self._evaluators[region](x)
        except OverflowError:
            raise SymMoTBFError(f"a term is too large for a float at {x}") from None

    @cached_property
    def _evaluators(self) -> dict[int, Callable[[Number], np.ndarray]]:
        return {}

    @cached_property
    def integrals(self) -> np.ndarray:
        """Each function's integral over length; zero for points and for those that diverge."""
        integrals = numbers.zeros(self.size, self.exact)
        blocks, models, stretches = self.models
        for start, block in chain.from_iterable(blocks.values()):
            if block.integrable:
                integrals[start : start + block.degree + 1] = block.integrals()
        cells = self.regions[: self.size - len(self.points)]
        originals = np.arange(len(cells)) + self.offsets[models[cells]] - self.offsets[cells]
        integrals[: len(cells)] = integrals[originals] * stretches[cells]
        return integrals

    @cached_property
    def divergent(self) -> list[int]:
        """The functions that do not decay on their unbounded cell."""
        return [
            start + k
            for cell in sorted({0, len(self.terms) - 1})
            for start, block in self.cell(cell)
            if not block.integrable
            for k in range(block.degree + 1)
        ]

    def without_divergent(self, is_used: np.ndarray) -> tuple[Basis, np.ndarray]:
        """The basis without the unused divergent blocks that share a cell, and what it keeps."""
        terms, is_kept = list(self.terms), np.ones(self.size, bool)
        for cell in {0, len(terms) - 1}:
            for start, block in self.cell(cell):
                span = slice(start, start + block.degree + 1)
                if not block.integrable and len(terms[cell]) > 1 and not is_used[span].any():
                    terms[cell] = tuple(term for term in terms[cell] if term[0] != block.rate)
                    is_kept[span] = False
        return Basis(self.cuts, tuple(terms), self.points, self.exact), np.flatnonzero(is_kept)

    def measure(self, atoms: Iterable[Number]) -> np.ndarray:
        """Each function's integral over length plus its values at `atoms`."""
        measure = self.integrals.copy()
        for atom in atoms:
            span, values = self.values_at(atom)
            measure[span] += values
        return measure

    def integrals_between(self, low: Number, high: Number) -> np.ndarray:
        """`integrals` over an interval within the domain."""
        integrals = numbers.zeros(self.size, self.exact)
        first, last = self.cell_at(low), self.cell_at(high)
        whole = slice(self.starts[first + 1], self.starts[last])
        integrals[whole] = self.integrals[whole]
        for at, block in chain.from_iterable(map(self.cell, {first, last})):
            part = block._replace(low=max(low, block.low), high=min(high, block.high))
            if part.low < part.high and part.integrable:
                integrals[at : at + part.degree + 1] = part.integrals() @ conversion(block, part)
        return integrals

    # What follows is vectorised, and for floats alone.

    def cells_of(self, x: np.ndarray) -> np.ndarray:
        """The cell of each value, as if the outer cells had no end."""
        inner = self._edges[1:-1]
        if len(inner) > _FEW_CUTS or x.size < 200 * len(inner):
            return np.searchsorted(inner, x, side="right")
        counts = np.zeros(x.shape, dtype=np.uint8)
        for cut in inner:
            counts += (x >= cut).view(np.uint8)
        return counts.astype(np.intp)

    def locate(self, x: np.ndarray) -> np.ndarray:
        """The region of each value, and `n_regions` for those outside the domain."""
        low, high, region = self.cuts[0], self.cuts[-1], self.cells_of(x)
        for position, point in enumerate(self.points):
            region[x == point] = len(self.terms) + position
        largest = np.finfo(float).max
        region[~((x >= max(low, -largest)) & (x <= min(high, largest)))] = self.n_regions
        return region

    @cached_property
    def _layout(self) -> Layout:
        return Layout([block for _, block in self.blocks()], self.starts, len(self.points))

    def factors(self, x: np.ndarray, region: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """`Layout.factors` at each of `x`.

        Giving the `region` evaluates that region's formula, at its ends too.
        """
        region = self.locate(x) if region is None else region
        return self._layout.factors(np.where(region < self.n_regions, x, 0.0), region)

    @np.errstate(all="ignore")
    def polynomial_at(self, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
        """One function at many values; NaN in the regions where it is no bounded polynomial."""
        table, values = self._layout, np.empty(len(x))
        terms = np.where(table.is_polynomial, table.weight * coefficients[table.function], np.nan)
        for start in range(0, len(x), _CHUNK):
            part = x[start : start + _CHUNK]
            values[start : start + _CHUNK] = table.horner(terms, part, self._picker(part))
        return values

    def _picker(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from a number for each region to the number for each of `x`."""
        is_sorted = (x[1:] >= x[:-1]).all()
        low, high = (x[0], x[-1]) if is_sorted else (x.min(), x.max())
        first, last = self.region_at(low), self.region_at(high)
        if first is not None and last is not None and not any(p in x for p in self.points):
            if first == last:
                return itemgetter(first)
            if is_sorted:  # as a grid is, whose runs are found by a search for each cut
                ends = x.searchsorted(self._edges[first : last + 2])
                ends[-1] = len(x)
                counts = ends[1:] - ends[:-1]
                return lambda numbers: numbers[first : last + 1].repeat(counts)
        return partial(np.take, indices=self.locate(x), mode="clip")

    def values(self, x: np.ndarray, region: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """For each of `x`, a column of function indices and one of those functions' values."""
        index, polynomials, exponents = self.factors(x, region)
        return index, times_exp(polynomials, exponents)

    def matrix(self, x: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
        """Every function at each of `x`, a row for each value."""
        index, values = self.values(x, region)
        flat = (index + self.size * np.arange(len(x))).ravel()
        dense = np.bincount(flat, values.ravel(), minlength=max(1, len(x) * self.size))
        return dense[: len(x) * self.size].reshape(len(x), self.size)

    def on_grid(self, rows: np.ndarray, x: np.ndarray, region: np.ndarray) -> np.ndarray:
        """Coefficients along the last axis, evaluated at each of `x`."""
        if self.size <= _FEW_FUNCTIONS:
            return rows @ self.matrix(x, region).T
        index, values = self.values(x, region)
        starts = len(index) * np.arange(len(x) + 1)
        matrix = csr_array((values.T.ravel(), index.T.ravel(), starts), (len(x), self.size))
        return (matrix @ rows.reshape(-1, self.size).T).T.reshape(*rows.shape[:-1], len(x))

    def probes(self, density: int = 3, reach: float = 40) -> tuple[np.ndarray, np.ndarray]:
        """Points that show the shape of any function in each cell, ends included, and their cells.

        There are about `density` of them for each degree of freedom, and they follow a tail
        until it has fallen by `exp(-reach)`.
        """
        return _all_probes(self, density, reach)


@lru_cache(maxsize=64)
def _all_probes(basis: Basis, density: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    grids = [
        _probes(low, high, terms, density, reach)
        for (low, high), terms in zip(pairwise(basis.cuts), basis.terms, strict=True)
    ]
    return np.concatenate(grids), np.repeat(np.arange(len(grids)), [len(g) for g in grids])


def _probes(low: float, high: float, terms: Terms, density: int, reach: float) -> np.ndarray:
    size = sum(degree + 1 for _, degree in terms)
    rates = [abs(rate) for rate, _ in terms if rate]
    cell = Block(low, high, 0.0, 0, False)
    if size <= 1 and not rates:
        return np.array([low, high] if cell.bounded else [cell.edge])
    count = density * min(size, 400) + 2
    if cell.bounded:
        width = high - low
        grid = low + width * np.sin(np.linspace(0, np.pi / 2, count)) ** 2
        if rates and max(rates) * width > count:
            near = np.geomspace(0.1 / max(rates), width / 2, 4 * count)
            grid = np.concatenate([grid, low + near, high - near])
        return np.unique(np.clip(np.append(grid, high), low, high))
    reach = (reach + 2 * size) / min(rates) if rates else 1e6 * max(1.0, abs(cell.edge))
    nearest = 0.02 / max(rates) if rates else 1e-9 * reach
    distances = np.append(0, np.geomspace(nearest, reach, 4 * count))
    grid = cell.edge + np.concatenate([-distances, distances])
    return np.unique(grid[(grid >= low) & (grid <= high)])
