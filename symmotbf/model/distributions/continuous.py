"""The distribution of one continuous variable: its density, tails and quantiles."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra import extrema, numbers
from symmotbf.algebra.encoding import encoded_array
from symmotbf.algebra.evaluation import evaluate, logs_at, real_logs
from symmotbf.algebra.expression import Piecewise, to_piecewise
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.pieces import closed_form, written_coefficients
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.quotients import quotients
from symmotbf.model.distributions.base import (
    LOST_MASS,
    Approximate,
    Univariate,
)
from symmotbf.model.draws import Densities
from symmotbf.model.simplification import search
from symmotbf.model.simplification.target import Target
from symmotbf.model.summaries import Modal, Quantiles, Scored

_TRUSTED = 3e3  # times its error, is the least mass whose density an approximation has to 0.1%


class ContinuousDistribution(Univariate, Modal, Quantiles, Scored):
    """The distribution of one continuous variable. At an atom, `pdf` is a mass."""

    def _like(self, form: Form) -> Any:
        return ContinuousDistribution.of(form)

    def _at(self, form: Form, x: Any, below: int = 0, above: int = 0) -> Any:
        """A function of the variable at `x`, with its constant values outside the domain."""
        name, (low, high) = self.variable.name, self.variable.ends(True)
        if isinstance(x, sympy.Expr) and not x.is_Number:
            symbol = self.variable.symbol
            ends = [
                (below, sympy.Lt(symbol, self.variable.low)),
                (above, sympy.Gt(symbol, self.variable.high)),
            ]
            outside = [end for end in ends if end[0] and end[1].rhs.is_finite]
            expr = Potential.of(form).expr
            inside = expr.args if isinstance(expr, sympy.Piecewise) else [(expr, True)]
            return Piecewise(*outside, *inside).xreplace({symbol: x})
        if form.exact and np.ndim(x) == 0:
            value = numbers.real(x, f"the value of {name!r}")
            if form.parameters or not isinstance(value, float):
                if value < low or value > high or abs(value) == math.inf:
                    return sympy.Integer(below if value <= low else above)
                return self._shown(form.restricted(name, value))
        x = encoded_array(self.variable, x)
        result = evaluate(form, {name: x.ravel()}).reshape(x.shape)
        np.clip(result, 0, 1 if below or above else None, out=result)
        if below:
            result[(x < float(low)) | (x == -math.inf)] = below
        if above:
            result[(x > float(high)) | (x == math.inf)] = above
        return result if result.ndim else float(result)

    @cached_property
    def _cdf(self) -> Form:
        return self.form.antiderivative(self.variable.name)

    @cached_property
    def _sf(self) -> Form:
        return self.form.antiderivative(self.variable.name, from_right=True)

    def pdf(self, x: Any) -> Any:
        return self._at(self.form, x[self.variable.name] if isinstance(x, Mapping) else x)

    def logpdf(self, x: Any) -> Any:
        if isinstance(x, sympy.Expr) and not x.is_Number:
            return sympy.log(self.pdf(x))
        return self._log_density({self.variable.name: x})

    def cdf(self, x: Any) -> Any:
        """The probability of a value of at most `x`."""
        return self._at(self._cdf, self._threshold(x), above=1)

    def sf(self, x: Any) -> Any:
        """The probability of a value above `x`, accurate far into the tail."""
        return self._at(self._sf, self._threshold(x), below=1)

    def hazard(self, x: Any) -> Any:
        """`pdf(x) / sf(x)`, or NaN if none last. An approximation's tails are its source's."""
        rates = super().hazard(x)
        if isinstance(rates, sympy.Expr) or not (
            self._origin and (error := self._origin.error(self))
        ):
            return rates
        x, rates, (low, high) = np.asarray(x, float), np.array(rates), self.variable.ends(False)
        spread = np.ptp(self.interval(0.9)) or math.inf
        mass = np.fmin.reduce([self.cdf(x), self.sf(x), self.pdf(x) * spread])
        is_thin = (mass < _TRUSTED * max(error, LOST_MASS)) & (low <= x) & (x < high)
        if (is_thin := is_thin & ~np.isin(x, list(self._atom_masses))).any():
            with np.errstate(all="ignore"):
                rates[is_thin] = self._origin.hazard(self, x[is_thin])
        return rates if rates.ndim else float(rates)

    def _hazard_formula(self, x: sympy.Expr) -> sympy.Expr:
        pieces = quotients(closed_form(self.form), closed_form(self._sf), self.form.arithmetic)
        return to_piecewise(list(pieces), self.variables).xreplace({self.variable.symbol: x})

    def _log_sf(self, x: float) -> float:
        return real_logs(logs_at(self._sf.as_float(), {self.variable.name: np.array([x])})).item()

    def _threshold(self, x: Any) -> Any:
        """For a whole variable, the value up to which all is seen as at most `x`."""
        if not self.variable.is_whole:
            return x
        is_rational = self.form.exact and np.ndim(x) == 0 and not isinstance(x, float)
        if is_rational or (isinstance(x, sympy.Expr) and not x.is_Number):
            return (
                sympy.floor(sympy.S.One * x / self.variable.step) + sympy.S.Half
            ) * self.variable.step
        return self.variable.largest_seen_as(encoded_array(self.variable, x))

    @cached_property
    def _densities(self) -> Densities:
        form = self._floats
        return Densities(self.variable, form.bases[self.variable.name], form.coefficients[None])

    def _quantiles(self, levels: Floats) -> Floats:
        return self._densities.quantiles(np.zeros(len(levels), np.intp), levels)

    @cached_property
    def _atom_masses(self) -> dict[float, float]:
        return {atom: float(self.pdf(atom)) for atom in self.variable.atoms_as(False)}

    def _simplified(self, tolerance: float, basis: str | None) -> Any:
        form, error = search.shortest(self._target(), tolerance, basis, self.form)
        return SimplifiedDensity.of(form, error=error)

    def _target(self) -> Target | None:
        """What `simplify` fits; None if there are only atoms."""
        form, name = self._floats, self.variable.name
        basis = form.bases[name]
        if not form.coefficients[: basis.size - len(basis.points)].any():
            return None
        grid, _ = basis.probes()
        return Target(self.variable, lambda x: evaluate(form, {name: x}), grid, self._atom_masses)

    def _peak(self) -> tuple[float, float]:
        form = self._floats
        basis = form.bases[self.variable.name]
        (heights,), (places,) = extrema.suprema(basis, form.coefficients[None])
        heights[len(basis.terms) :][np.isin(basis.points, list(self._atom_masses))] = 0
        return float(heights.max()), float(places[heights.argmax()])

    @cached_property
    def support(self) -> tuple[float, float]:
        """The least interval that holds all the mass."""
        basis = self.form.bases[self.variable.name]
        cells = [r for r in basis.regions[self.form.coefficients != 0] if r < len(basis.terms)]
        ends = [float(basis.cuts[cell + side]) for cell in cells for side in (0, 1)]
        ends += [atom for atom in self.variable.atoms_as(False) if self.pdf(atom) != 0]
        return min(ends), max(ends)

    @property
    def coefficients(self) -> np.ndarray:
        """The closed form's coefficients, unfactored: by piece, then rate, then rising power."""
        values = written_coefficients(self.form)
        return (
            numbers.elementwise(self.form.arithmetic.shown, values) if self.form.exact else values
        )

    @property
    def n_parameters(self) -> int:
        """The number of coefficients that define the density."""
        return self.form.coefficients.size


class SimplifiedDensity(Approximate, ContinuousDistribution):
    """What `simplify` returns for a continuous variable."""
