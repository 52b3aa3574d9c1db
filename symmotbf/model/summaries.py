"""What any distribution derives from its density and quantiles, an MoTBF or a Gaussian mixture."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra import numbers
from symmotbf.algebra.encoding import encoded_array
from symmotbf.algebra.numbers import Floats
from symmotbf.errors import SymMoTBFError

# A mass and a density have different units, so they are compared as a histogram would show them:
# its tallest bar holds about this share of the density's mass.
_PEAK_SHARE = 0.1
_UNDERFLOW = 1e-280
_NO_MASS = 1e-12  # what rounding may leave of one, once the atoms are taken away


class Plottable:
    def plot(
        self, ax: Any = None, data: object = None, kind: str | None = None, **style: Any
    ) -> Any:
        """Draw the distribution, over `data` if given, and return the Matplotlib axes."""
        from symmotbf.display.plots.joint import plot_distribution

        return plot_distribution(self, ax, data, kind, **style)


class Scored(abc.ABC):
    """A density with a number of parameters."""

    @abc.abstractmethod
    def logpdf(self, x: Any, /) -> Any:
        """The log density; NaN at a gap."""

    @property
    @abc.abstractmethod
    def n_parameters(self) -> int: ...

    def log_likelihood(self, x: Any) -> float:
        """The sum of `logpdf` over a sample, gaps left out."""
        return float(np.nansum(self.logpdf(x)))

    def bic(self, x: Any) -> float:
        """`log_likelihood(x) - (n_parameters + 1) / 2 * log(N)`; higher is better."""
        logs = self.logpdf(x)
        size = max(int(np.sum(~np.isnan(logs))), 1)
        return float(np.nansum(logs)) - (self.n_parameters + 1) / 2 * math.log(size)


class Quantiles(abc.ABC):
    """The distribution of one continuous `variable`, with all its mass in `support`."""

    variable: Any
    support: Any
    pdf: Any
    logpdf: Any
    sf: Any

    @abc.abstractmethod
    def _quantiles(self, levels: Floats) -> Floats:
        """`icdf` of a flat array. What it gives at 0 and at 1 is not used."""

    def icdf(self, probability: Any, rounded: bool = True) -> Any:
        """The least x whose `cdf` reaches `probability`; whole if the variable is, if `rounded`."""
        levels = encoded_array(self.variable, probability)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise SymMoTBFError("probabilities must lie between 0 and 1")
        x, (low, high) = self._quantiles(levels.ravel()).reshape(levels.shape), self.support
        x = np.where(levels == 0, low, np.where(levels == 1, high, x))
        x = self.variable.rounded(x) if rounded else x
        return x if x.ndim else float(x)

    def hazard(self, x: Any) -> Any:
        """`pdf(x) / sf(x)`: the rate of failure among those that last beyond x. NaN if none do."""
        if isinstance(x, sympy.Expr) and not x.is_Number:
            return self._hazard_formula(x)
        density, survival = self.pdf(x), self.sf(x)
        if isinstance(density, sympy.Expr):
            return density / survival if survival else sympy.nan
        with np.errstate(all="ignore"):
            rates, x = np.array(np.divide(density, survival)), np.asarray(x, float)
        # Where both underflow, their ratio is still that of the distribution beyond x.
        for index in map(
            tuple, np.argwhere((np.asarray(survival) < _UNDERFLOW) & (x < self.support[1]))
        ):
            rates[index] = math.exp(self.logpdf(x[index]) - self._log_sf(float(x[index])))
        return rates if rates.ndim else float(rates)

    def _hazard_formula(self, x: sympy.Expr) -> sympy.Expr:
        return self.pdf(x) / self.sf(x)

    @abc.abstractmethod
    def _log_sf(self, x: float) -> float:
        """The log of `sf`, however far out."""

    def median(self) -> float:
        return self.icdf(0.5)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central interval that holds `level` of the mass."""
        low, high = self.icdf(central_levels(level))
        return float(low), float(high)


class Modal(abc.ABC):
    """A density with atoms beside it."""

    variable: Any

    @property
    @abc.abstractmethod
    def _atom_masses(self) -> dict[float, float]: ...

    @abc.abstractmethod
    def _peak(self) -> tuple[float, float]:
        """The density's greatest height apart from the atoms, and where that is."""

    def mode(self) -> float:
        """The heaviest atom, if it has a tenth of the density's mass; or the density's peak."""
        masses = self._atom_masses
        if max(masses.values(), default=0) >= _PEAK_SHARE * (1 - sum(masses.values())):
            return max(masses, key=masses.__getitem__)
        return float(self.variable.rounded(self._peak()[1]))

    def atom_width(self) -> float:
        """The width over which `mode` in effect spreads an atom, to compare it with the density."""
        body = 1 - sum(self._atom_masses.values())
        return _PEAK_SHARE * body / self._peak()[0] if body > _NO_MASS else 1.0


def central_levels(level: float) -> tuple[float, float]:
    """The probabilities at the ends of the central interval that holds `level` of the mass."""
    level = float(numbers.real(level, "level"))
    if not 0 <= level <= 1:
        raise SymMoTBFError(f"level must lie between 0 and 1, not {level}")
    return (1 - level) / 2, (1 + level) / 2
