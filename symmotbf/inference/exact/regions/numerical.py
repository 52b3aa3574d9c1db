"""Elimination in floats, on terms whose functions are `Integrand`s."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.regions.linear import Linear
from symmotbf.algebra.regions.partitions import regrouped
from symmotbf.algebra.regions.polyhedra import Polyhedron
from symmotbf.algebra.regions.sums import RegionSum, Term
from symmotbf.algebra.variables import Continuous, Variable
from symmotbf.errors import TooLargeError
from symmotbf.inference.engine import Total
from symmotbf.inference.exact.regions import inputs
from symmotbf.inference.exact.regions.chebyshev import Series
from symmotbf.inference.exact.regions.curves import along_curve, bends_unbounded
from symmotbf.inference.exact.regions.integrands import (
    MANY_FACTORS,
    Integrand,
    Piece,
    merged,
    summed,
)
from symmotbf.inference.exact.regions.quadrature import Run
from symmotbf.model.cpd import CPD

MAX_TERMS = 50_000  # in one product
_MAX_WAITING = 5  # variables in a term: with more, it will not get out without nesting


class Numerical:
    """The operations of elimination, by quadrature."""

    arithmetic = Arithmetic.FLOAT

    def __init__(self, run: Run, with_atoms: set[str]) -> None:
        self.run, self.with_atoms, self.conflict = run, with_atoms, 0.0

    def of_form(self, form: Form) -> RegionSum:
        return inputs.of_form(self.run, form)

    def of_regions(self, regions: RegionSum) -> RegionSum:
        return inputs.of_regions(self.run, regions)

    def of_cpd(self, cpd: CPD, rank: int) -> RegionSum:
        return inputs.of_cpd(self.run, cpd, rank)

    def product(self, left: RegionSum, right: RegionSum) -> RegionSum:
        if len(left.terms) * len(right.terms) > MAX_TERMS:
            raise TooLargeError(f"a product has more than {MAX_TERMS:,} terms")
        return left * right

    def eliminated(self, regions: RegionSum, names: list[str], is_last: bool) -> RegionSum:
        """Unless the step `is_last`, a variable may stay in a term, to go in a later one."""
        staying = regions.continuous.difference(names)
        terms = (t for term in regions.terms for t in self._reduced(term, names, staying, is_last))
        result = RegionSum(regions.discrete, terms)
        # A fit would blur a value at a single point, which matters only where that has a mass.
        if len(left := result.continuous) != 1 or left & self.with_atoms:
            return result
        return regrouped(result, partial(self._refitted, left.pop()))

    def _reduced(
        self, term: Term | None, names: list[str], staying: set[str], is_last: bool
    ) -> Iterator[Term]:
        """Substitutions and integrals that can be fitted come first, in whichever step they can.

        Any other integral waits until a function of one variable will come of it, since by then
        it may need no nesting. So does a curve, and also for that variable to be free of atoms
        and to be bounded, since over the whole line a narrow feature could be passed over.
        """
        if term is None or not term.function:
            return
        own = [name for name in names if name in term.continuous]
        if len(term.function.factors) >= MANY_FACTORS and (own or is_last):
            if (
                piece := term.function.gathered(term.cell, term.continuous - self.with_atoms)
            ) is None:
                return
            term = term._replace(cell=piece[0], function=piece[1])
        if solved := next(filter(None, map(term.solved, own)), None):
            yield from self._reduced(solved[1], names, staying, is_last)
            return
        curved = {name for e in term.equations if not e.is_linear for name in e.names}
        directions = {n: term.function.n_directions(n, term.cell) for n in own if n not in curved}
        best = min(directions, key=directions.__getitem__, default=None)
        is_ready = len(staying) <= 1 and not (curved and staying & self.with_atoms)
        if is_ready and curved and self.run.curves_wait:
            is_ready = not any(bends_unbounded(term, name) for name in staying)
        is_due = is_last or is_ready or len(own) > _MAX_WAITING
        if best is not None and (is_due or directions[best] <= 1):
            for cell, function in term.function.integrated(best, term.cell):
                yield from self._reduced(
                    term._replace(cell=cell, function=function), names, staying, is_last
                )
        elif own and is_due:
            yield from self._reduced(along_curve(term, names), names, staying, is_last)
        else:
            yield term

    def _refitted(self, name: str, pieces: list[Piece]) -> Iterator[Piece]:
        """Many functions of one variable as one, so that a chain's terms do not multiply."""
        if all(not function.factors for _, function in pieces):
            yield from pieces  # steps, which may matter at single points
        elif piece := self._fitted(name, pieces):
            yield piece

    def _fitted(self, name: str, pieces: Sequence[Piece]) -> Piece | None:
        total, axis = summed(pieces), ((name, 1),)
        lows, highs = zip(*(cell.extent(axis) for cell, _ in pieces), strict=True)
        hull = Polyhedron({axis: (min(lows), max(highs))})
        return total.with_factors([]).times_fitted(
            total.at,
            [name],
            merged(total.kinks),
            self.run.accuracy(total.degree, total.depth),
            hull,
        )

    def total(self, regions: RegionSum) -> Total:
        """That of terms without variables."""
        if not regions.terms:
            return Total(0.0)
        function = max(regions.terms, key=lambda term: term.masses).function
        self.conflict = max(self.conflict, function.conflict)
        return Total(1.0, function.log_scale)

    def posterior(
        self, density: RegionSum, masses: RegionSum, variables: Sequence[Variable]
    ) -> Form | None:
        """Up to a constant, from terms without equations, and terms that lie on atoms."""
        named: dict[str, Any] = {str(variable.name): variable for variable in variables}
        discrete = [named.pop(name) for name in density.discrete]
        if len(named) > 1:
            raise TooLargeError("floats give the joint density of one continuous variable only")
        name = next(iter(named), None)
        terms = [*(self._as_series(density, name) if name else density.terms), *masses.terms]
        if not terms:
            return None
        whole = summed([(Polyhedron(), _mass(term.function)) for term in terms])
        self.conflict = max(self.conflict, whole.conflict)
        by_state = defaultdict(list)
        for term in terms:
            by_state[term.states].append(term)
        forms = (
            math.prod(
                map(Form.of_states, discrete, zip(states)),
                start=_form(named[name], own, whole.log_scale)
                if name
                else Form.constant(math.exp(own[0].function.log_scale - whole.log_scale)),
            )
            for states, own in by_state.items()
        )
        return reduce(add, forms).ordered([variable.name for variable in variables])

    def _as_series(self, density: RegionSum, name: str) -> Iterator[Term]:
        """A term for each state, whose one factor is a `Series` of the variable itself."""
        by_state = defaultdict(list)
        for states, cell, _, function in density.terms:
            by_state[states].append((cell, function))
        for states, pieces in by_state.items():
            is_ready = len(pieces) == 1 and _is_series(name, *pieces[0])
            if piece := pieces[0] if is_ready else self._fitted(name, pieces):
                yield Term(states, piece[0], (), piece[1])


def _is_series(name: str, cell: Polyhedron, function: Integrand) -> bool:
    if len(function.factors) != 1 or not isinstance(series := function.factors[0].function, Series):
        return False
    ends = [float(end) for end, _ in cell.extent(((name, 1),))]
    is_whole = ends == series.cuts[[0, -1]].tolist()
    return is_whole and function.factors[0].arguments == (Linear.variable(name),)


def _mass(function: Any) -> Integrand:
    """That of a constant, or of a `Series`."""
    width = function.factors[0].function.width if function.factors else 1
    return function.with_factors([]).scaled(width)


def _form(variable: Continuous, terms: Sequence[Term], log_total: float) -> Form:
    """From at most one `Series`, and constants on atoms."""
    ends, masses = variable.ends(False), dict.fromkeys(variable.atoms_as(False), 0.0)
    basis, coefficients = Basis(ends, ((),)), np.zeros(0)
    for _, _, equations, function in terms:
        scale = math.exp(function.log_scale - log_total)
        if equations:
            masses[float(-equations[0].residual.offset)] = scale
        else:
            basis, coefficients = function.factors[0].function.in_basis()
            coefficients = scale * coefficients
    bases = {variable.name: basis.within(ends, tuple(masses))}
    return Form([variable], bases, np.append(coefficients, list(masses.values())))
