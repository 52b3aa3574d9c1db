"""Between a `Form` and terms on polyhedra, of which boxes are the simplest."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from operator import add, and_, mul
from typing import Any

import numpy as np
from gmpy2 import mpq

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.blocks import Block
from symmotbf.algebra.conditions import grid_shape
from symmotbf.algebra.form import Form
from symmotbf.algebra.parsing import Branch, assembled
from symmotbf.algebra.regions.linear import Linear
from symmotbf.algebra.regions.polyhedra import ALL, Interval, Polyhedron, closed
from symmotbf.algebra.regions.polynomials import ONE, ExpPolynomial
from symmotbf.algebra.regions.sums import RegionSum, Term, atom
from symmotbf.algebra.variables import Continuous, Discrete, Variable


def box(name: str, interval: Interval) -> Polyhedron:
    return Polyhedron({} if interval == ALL else {((name, 1),): interval})


def domain_of(variables: Sequence[Variable]) -> Polyhedron:
    sides = (
        box(str(v.name), closed(*v.ends(True))) for v in variables if isinstance(v, Continuous)
    )
    return Polyhedron({d: interval for side in sides for d, interval in side.bounds.items()})


def measure_of(variable: Continuous) -> RegionSum:
    """Length, and a count at each atom."""
    deltas = [(atom(str(variable.name), x),) for x in variable.atoms_as(True)]
    return RegionSum((), (Term((), Polyhedron(), equations, ONE) for equations in [(), *deltas]))


def intervals_of(basis: Basis) -> Iterator[tuple[int, Interval]]:
    """The intervals that make up each region of a basis: a point inside a cell divides it."""
    cuts, points = basis.cuts, basis.points
    for cell, (low, high) in enumerate(itertools.pairwise(cuts)):
        edges = [low, *sorted(x for x in points if low < x < high), high]
        for a, b in itertools.pairwise(edges):
            is_closed = b == cuts[-1] and b not in points
            yield cell, ((a, int(a in points)), (b, 0 if is_closed else -1))
    for region, x in enumerate(points, len(basis.terms)):
        yield region, closed(x, x)


def terms_of(form: Form) -> RegionSum:
    """An exact form, with a term for each box on which it is not zero."""
    discrete = [v.name for v in form.variables if isinstance(v, Discrete)]
    continuous = [name for name in form.names if name not in discrete]
    array = form.aligned(discrete + continuous)
    axes = [_functions(form.bases[name], str(name)) for name in continuous]
    terms = []
    for regions in itertools.product(*axes):
        cell = reduce(and_, (cell for cell, _, _ in regions), Polyhedron())
        products = [reduce(mul, fs, ONE) for fs in itertools.product(*(fs for *_, fs in regions))]
        spans: Any = ..., *(span for _, span, _ in regions)
        table = array[spans].reshape(-1, len(products))
        for states, row in zip(np.ndindex(array.shape[: len(discrete)]), table, strict=True):
            if parts := [f.scaled(c) for f, c in zip(products, row, strict=True) if c]:
                terms.append(Term(states, cell, (), reduce(add, parts)))
    return RegionSum(tuple(map(str, discrete)), terms)


@lru_cache(maxsize=256)
def _functions(basis: Basis, name: str) -> list[tuple[Polyhedron, slice, list[ExpPolynomial]]]:
    """For each interval that has any: its box, and the places and formulas of its functions."""
    found = []
    for region, interval in intervals_of(basis):
        is_point = region >= len(basis.terms)
        blocks = () if is_point else basis.cells[region]
        functions = [ONE] * is_point + [f for _, block in blocks for f in _written(block, name)]
        if functions:
            found.append(
                (box(name, interval), slice(*basis.starts[region : region + 2]), functions)
            )
    return found


def _written(block: Block, name: str) -> Iterator[ExpPolynomial]:
    rising, falling = (
        ExpPolynomial.linear(
            Linear.variable(name)
            .plus(Linear((), -origin))
            .times(slope)
            .plus(Linear((), mpq(start)))
        )
        if block.degree
        else ONE
        for origin, slope, start in block.lines
    )
    rate = block.rate
    exponential = ExpPolynomial.exponential({name: rate}, -rate * block.anchor) if rate else ONE
    for k, weight in enumerate(block.weights):
        yield (rising**k * falling ** (block.degree - k) * exponential).scaled(weight)


def form_of(total: RegionSum, variables: Sequence[Variable]) -> Form:
    """The exact form of terms on boxes, which have no equations."""
    names = [str(variable.name) for variable in variables]
    cuts = {
        axis: _cuts(total, variable)
        for axis, variable in enumerate(variables)
        if isinstance(variable, Continuous)
    }
    shape, branches = grid_shape(variables, cuts), []
    for states, cell, _, function in total.terms:
        mask = np.zeros(shape, bool)
        codes = dict(zip(total.discrete, states, strict=True))
        mask[
            tuple(
                _places(cuts[axis], cell.extent(((name, 1),)))
                if axis in cuts
                else codes.get(name, slice(None))
                for axis, name in enumerate(names)
            )
        ] = True
        places = [function.names.index(n) if n in function.names else None for n in names]
        polynomial = {
            tuple(
                x for i in places for x in ((0, 0) if i is None else (powers[i], rates[i] + mpq(0)))
            ): value
            for (powers, rates), value in function.monomials().items()
        }
        branches.append(Branch(mask, polynomial))
    return assembled(variables, cuts, branches)


def _cuts(total: RegionSum, variable: Continuous) -> list:
    (low, high), axis = variable.ends(True), ((str(variable.name), 1),)
    ends = (end for term in total.terms for end, _ in term.cell.bounds.get(axis, ()))
    return sorted({low, high, *(end for end in ends if low < end < high)})


def _places(cuts: list, interval: Interval) -> slice:
    """An interval on an axis that alternates between a cut and the open cell after it."""
    (low, above), (high, below) = interval
    if low > cuts[-1] or high < cuts[0]:
        return slice(0)
    start = 2 * bisect_left(cuts, low) + above if low >= cuts[0] else 0
    return slice(start, 2 * bisect_left(cuts, high) + below + 1 if high <= cuts[-1] else None)
