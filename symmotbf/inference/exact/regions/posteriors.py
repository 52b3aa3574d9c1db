"""From the terms that elimination leaves to a distribution, whose atoms are found on the way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from symmotbf.algebra import constants, maps, numbers
from symmotbf.algebra.extrema import on_grid
from symmotbf.algebra.form import Form
from symmotbf.algebra.regions.boxes import box
from symmotbf.algebra.regions.polyhedra import closed
from symmotbf.algebra.regions.sums import MET, RegionSum, Term, atom
from symmotbf.algebra.variables import Continuous, Variable
from symmotbf.approximation.approximate import zero_at_atoms
from symmotbf.approximation.results import ApproximateDistribution
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.exact.regions.quadrature import USUAL
from symmotbf.model.distributions import (
    Approximate,
    DiscreteDistribution,
    JointDistribution,
    expectation,
)
from symmotbf.model.ratio import boxes_where

# A tail that runs on for so many interquartile ranges may have been cut off before it ended. A
# moment is then refused if the last decade holds this share of it, as every further one would.
_FAR_TAILS, _CUT_OFF_SHARE = (1e2, 1e6), 1e-4  # as it was first fitted, and as it is when longer
_LOST_MOMENT = 1e-9  # the share of a moment that may lie past the cut, or else that is moved out
_NOISE = 1e3  # times a fit's tolerance, is the least share of its height that it has to 0.1%
_PLACES = expit(np.linspace(-20, 20, 161))  # in a piece, between which it may sink below that


def posterior_form(calculus: Any, regions: RegionSum, variables: Sequence[Variable]) -> Any:
    """Up to a constant; None if it is zero. Terms that give more observations a mass come first."""
    is_exact = calculus.arithmetic.held_exactly
    pinned = list(filter(None, (_pinned(term, is_exact) for term in regions.terms)))
    for masses in sorted({masses for masses, _ in pinned}, reverse=True):
        terms = [term for own, term in pinned if own == masses]
        points = {(e.names[0], -e.residual.offset) for term in terms for e in term.equations}
        own = [
            _with_atoms(v, [x for n, x in points if n == str(v.name)], is_exact) for v in variables
        ]
        parts = (
            RegionSum(regions.discrete, (t for t in terms if bool(t.equations) == side))
            for side in (False, True)
        )
        if (form := calculus.posterior(*parts, own)) is not None:
            return form
    return None


def _pinned(term: Term | None, is_exact: bool) -> tuple[int, Term] | None:
    """Its `masses`, and the term with no equations but δ(x − a), and with x = a as its cell."""
    values = {}
    while term and (equation := next((e for e in term.equations if e != MET), None)):
        if len(names := equation.names) > 1 or not equation.is_linear:
            raise SymMoTBFError(
                f"{', '.join(map(repr, names))} have no joint density, since an equation ties them "
                "together; ask for them one at a time, or draw them with sample()"
            )
        value, term = term.solved(names[0])  # type: ignore[misc]
        values[names[0]] = value.offset if is_exact else constants.decimal(float(value.offset))
    if term is None:
        return None
    cell: Any = term.cell
    for name, value in values.items():
        cell &= box(name, closed(value, value))
    atoms = tuple(atom(name, value) for name, value in sorted(values.items()))
    return term.masses, term._replace(cell=cell, equations=atoms)


def _with_atoms(variable: Variable, points: list[numbers.Number], is_exact: bool) -> Variable:
    if not isinstance(variable, Continuous):
        return variable
    low, high = variable.ends(True)
    new = [x for x in set(points).difference(variable.atoms_as(True)) if low <= x <= high]
    atoms = (Fraction(int(x.numerator), int(x.denominator)) if is_exact else float(x) for x in new)
    return replace(variable, atoms=(*variable.atoms, *atoms)) if new else variable


class NumericalDiscrete(Approximate, DiscreteDistribution):
    """Probabilities found by quadrature."""


class NumericalJoint(Approximate, JointDistribution):
    """A joint distribution found by quadrature, as its marginals then are."""

    def _like(self, form: Form) -> Any:
        return numerical_distribution(form, self.error)


class NumericalContinuous(ApproximateDistribution):
    """A density found by quadrature. Its tails end where next to no mass is left."""

    @cached_property
    def _longer(self) -> NumericalContinuous:
        with suppress(TooLargeError):
            if self._origin:
                return numerical_distribution(self._origin.longer(self), self.error)
        return self

    @cached_property
    def _spread(self) -> float:
        return np.ptp(self.icdf([0.25, 0.75], rounded=False))

    def _last_decade(self, order: int, least_reach: float) -> float:
        """The share of a moment at the end of the tails that run on for so many spreads."""
        form, variable, middle = self.form, self.variable, self.median()
        ends = [end for end in self.support if abs(end - middle) > least_reach * self._spread]
        starts = [middle + (end - middle) / 10 for end in ends]
        tails = (Form.indicator(variable, min(x), max(x)) for x in zip(starts, ends, strict=True))
        whole, *outer = (
            abs(part.expectation(variable.name, order, middle).total())
            for part in (form, *(form * tail for tail in tails))
        )
        return max(outer, default=0) / max(whole, self._spread**order)

    def _expectation(self, order: int, origin: numbers.Number = 0) -> Form:
        form = super()._expectation(order, origin)
        lost = USUAL.floor * abs(np.subtract(self.support, self.median())).max() ** order
        if not self._spread or lost <= _LOST_MOMENT * max(abs(form.total()), self._spread**order):
            return form
        # The longer tail is the better, unless it ends in noise from a root or a pole of an input.
        own, longer = (
            d._last_decade(order, far)
            for d, far in zip((self, self._longer), _FAR_TAILS, strict=True)
        )
        if min(longer, own) > _CUT_OFF_SHARE:
            raise SymMoTBFError(
                f"the tail of {self.variable.name!r} is too heavy for a moment of order {order}, "
                "which may be infinite; use median() or interval()"
            )
        return (
            form if own < longer else expectation(self._longer.form, self.variable, order, origin)
        )


def above_noise(distribution: Any) -> Form:
    """One where a distribution found by quadrature has enough digits to divide by, else zero."""
    form, least = distribution.form, _NOISE * max(distribution.error, USUAL.tolerance)
    if not form.bases:
        return form.with_coefficients((form.coefficients > least).astype(float))
    ((name, basis),) = form.bases.items()
    variable = form.variable(name)
    height = zero_at_atoms(form * form, variable).total()  # as its mass sees it, despite any pole
    room = form + zero_at_atoms(Form.constant(-least * height).spanning([variable]), variable)
    cuts = np.array([cut for cut in basis.cuts if abs(cut) < math.inf])
    x = np.unique(cuts[:-1] + np.diff(cuts) * _PLACES[:, None])
    signs = on_grid(room, {name: (x, room.bases[name].locate(x))}) > 0
    (changes,) = np.diff(np.moveaxis(signs, room.axis(name), 0), axis=0).nonzero()[:1]
    finer = maps.refined(room.bases[name], (*x[changes].tolist(), *x[changes + 1].tolist()))
    return boxes_where(room.embedded(name, finer), lambda least, _: least > 0)


def numerical_distribution(form: Form, error: float) -> Any:
    """The distribution of a normalised form, with an estimate of its total variation as `error`."""
    kind: Any = NumericalContinuous if form.bases else NumericalDiscrete
    return (kind if len(form.variables) == 1 else NumericalJoint).of(form, error=min(error, 1.0))
