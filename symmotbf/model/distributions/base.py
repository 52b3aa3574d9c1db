"""What all normalised potentials share, and the moments of those in one variable."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy

from symmotbf.algebra import numbers
from symmotbf.algebra.encoding import flat_columns
from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.form import Form
from symmotbf.algebra.frames import as_seen
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.substitution import parameter_values
from symmotbf.algebra.variables import Continuous, Name, Variable
from symmotbf.checks import check_count, checked_size, generator, require_numbers
from symmotbf.errors import SymMoTBFError
from symmotbf.model.draws import draw_rest
from symmotbf.model.simplification import search
from symmotbf.model.summaries import Plottable
from symmotbf.model.validation import require_non_negative

LOST_MASS = 1e-6  # a total further than this from one is more than rounding


class Distribution(Potential, Plottable):
    """A potential whose total is one.

    From an exact model, probabilities and moments are SymPy values, as are `pdf` and `cdf` at a
    rational or a symbol. Quantiles and modes are floats.
    """

    # Of an approximation, which holds in its bulk only: what to ask about anything further out.
    _origin: Any = None

    def rename(self, names: Mapping[Name, Name]) -> Any:
        renamed = super().rename(names)
        if self._origin:
            pairs = zip(self.form.names, renamed.form.names, strict=True)
            renamed._origin = self._origin.renamed(dict(pairs))
        return renamed

    def subs(self, values: Mapping[Any, Any]) -> Any:
        if self._origin and (matched := parameter_values(values, self.parameters)):
            return self._origin.subs(matched).answer(self.form.names)
        filled = super().subs(values)
        filled._origin = self._origin
        if isinstance(filled.form, Form):
            require_non_negative(filled.form, f"with {dict(values)}, the distribution")
        # A limit can lose mass, as a rate of zero does.
        if not filled.parameters and abs((total := float(filled.form.total())) - 1) > LOST_MASS:
            raise SymMoTBFError(f"with {dict(values)}, the mass is {total:.6g}, not 1")
        return filled

    def simplify(self, tolerance: float = 0.01, basis: str | None = None) -> Any:
        """The shortest distribution found within a total variation, with the `error` reached.

        A density gets few pieces, low degrees and few digits, and keeps its atoms. Its thinnest
        tails become zero, so it is for reading, and not for further inference.

        Parameters
        ----------
        basis
            `"mop"` asks for one polynomial, and `"mte"` for one sum of exponentials.
        """
        search.check_request(tolerance, basis)
        require_numbers(self.parameters, "simplify()")
        return self._simplified(tolerance, basis)

    def _simplified(self, tolerance: float, basis: str | None) -> Any:
        raise SymMoTBFError("simplify() needs one variable: take a marginal() first")

    @cached_property
    def _floats(self) -> Form:
        return self.form.as_float()

    def _shown(self, scalar: Form) -> Any:
        return scalar.arithmetic.shown(scalar.coefficients[()])

    def _log_density(self, values: Mapping[Name, Any]) -> Floats | float:
        columns, shape = flat_columns(self.variables, values)
        logs = self._log_values(columns)
        for name in self.form.bases:
            logs[np.isnan(columns[name])] = np.nan
        return logs.reshape(shape) if shape else float(logs[0])

    def _log_values(self, columns: Columns) -> Floats:
        return real_logs(logs_at(self._floats, columns))

    def _draw(self, size: int, rng: Any) -> Columns:
        return draw_rest(self._floats, {}, checked_size(size), generator(rng))


class Univariate(Distribution):
    @property
    def variable(self) -> Any:
        return self.form.variables[0]

    def sample(self, size: int, rng: Any = None) -> np.ndarray:
        """Independent draws."""
        return np.asarray(as_seen(self.variable, self._draw(size, rng)[self.variable.name]))

    def _expectation(self, order: int, origin: numbers.Number = 0) -> Form:
        return expectation(self.form, self.variable, order, origin)

    def moment(self, order: int) -> Any:
        """The expectation of `x**order`."""
        check_count("a moment's order", order, least=0)
        return self._shown(self._expectation(int(order)))

    def mean(self) -> Any:
        return self.moment(1)

    def variance(self) -> Any:
        if self.form.exact:
            first, second = (self._expectation(order) for order in (1, 2))
            return self._shown(second + -(first * first))
        # In floats the second moment is taken about the mean, since E[x²] − E[x]² would cancel.
        return max(self._shown(self._expectation(2, float(self._expectation(1).total()))), 0.0)

    def std(self) -> Any:
        variance = self.variance()
        if not self.form.exact:
            return math.sqrt(variance)
        # SymPy would try to factor long integers to simplify their root.
        is_short = all(max(abs(r.p), r.q) < 10**18 for r in variance.atoms(sympy.Rational))
        return sympy.Pow(variance, sympy.S.Half, evaluate=is_short)


def expectation(form: Form, variable: Variable, order: int, origin: numbers.Number) -> Form:
    """Sum or integrate out a variable against a power of its distance from `origin`."""
    if isinstance(variable, Continuous):
        return form.expectation(variable.name, order, origin)
    if not variable.is_numeric:
        raise SymMoTBFError(f"the states of {variable.name!r} are not numbers: it has no moments")
    values = (numbers.convert(state, form.exact) for state in variable.states)
    powers = [(value - origin) ** order for value in values]
    return form.contracted(variable.name, numbers.array(powers, form.exact))


class AnnotatedDistribution(Distribution):
    """One that also says how it was made."""

    _facts: dict[str, Any]

    @classmethod
    def of(cls, form: Form, **facts: Any) -> Self:
        distribution = super().of(form)
        distribution._facts = facts
        return distribution


class Approximate(AnnotatedDistribution):
    @property
    def error(self) -> float:
        """A bound, or an estimate, of the total variation from the distribution it stands for."""
        return self._facts["error"]
