"""Which range of a function to draw, and the points that trace it, jumps included."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous
from symmotbf.display.protocols import ContinuousLike

Function: TypeAlias = Callable[[Floats], Floats]
Range: TypeAlias = tuple[float, float]

LEVELS = np.linspace(0.001, 0.999, 201)
_POINTS = 400
_BISECTIONS = 36  # after which a steep slope changes too little to pass for a jump
_LEAST_JUMP = 0.004  # of the function's peak
_LEAST_BREAK = 0.06  # a smaller jump is a riser in the line, which would look ragged if broken


class Density(NamedTuple):
    """All that is needed to draw a continuous variable. At an atom `pdf` is a mass."""

    variable: Continuous
    pdf: Function
    quantiles: Floats  # at LEVELS
    support: Range

    @classmethod
    def of(cls, distribution: ContinuousLike) -> Density:
        quantiles = np.asarray(distribution.icdf(LEVELS, rounded=False), float)
        variable = with_atoms(distribution.variable, quantiles)
        return cls(variable, distribution.pdf, quantiles, distribution.support)

    def continuous_part(self, x: Floats) -> Floats:
        """The density without its atoms."""
        return self.pdf(off_atoms(self.variable, x))

    def masses(self) -> dict[float, float]:
        """The atoms that have any mass."""
        atoms = np.array(self.variable.atoms, float)
        pairs = zip(atoms.tolist(), self.pdf(atoms).tolist() if atoms.size else [], strict=True)
        return {atom: mass for atom, mass in pairs if mass > 0}

    def range(self) -> Range:
        """Where nearly all the mass is, out to the ends of the support if those are near."""
        first, *_, last = self.quantiles
        inner_low, inner_high = self.quantiles[[2, -3]]
        # A long tail too thin to see would squeeze all the rest into a corner.
        reach = 0.3 * (inner_high - inner_low) or last - first
        low, high = max(first, inner_low - reach), min(last, inner_high + reach)
        near = 0.2 * (high - low)
        low = self.support[0] if low - self.support[0] <= near else low
        high = self.support[1] if self.support[1] - high <= near else high
        return covering((low, high), *((atom, atom) for atom in self.masses()))


def with_atoms(variable: Continuous, quantiles: Floats) -> Continuous:
    """The variable with any atom that it does not declare, such as a normal of no variance."""
    repeated = set(quantiles[1:][np.diff(quantiles) == 0].tolist()) - set(variable.atoms_as(False))
    return dataclasses.replace(variable, atoms=(*variable.atoms, *repeated))


def covering(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def padded(extent: Range, share: float = 0.04) -> Range:
    low, high = extent
    margin = share * (high - low) if high > low else max(1.0, abs(low) * 1e-3)
    return low - margin, high + margin


def off_atoms(variable: Continuous, x: Floats) -> Floats:
    """The values, with any that is an atom moved very slightly within the domain."""
    nudge = np.where(x < float(variable.high), 1, -1) * (1e-11 * np.abs(x) + 1e-300)
    return np.where(np.isin(x, variable.atoms_as(False)), x + nudge, x)


def traced(function: Function, extent: Range, landmarks: ArrayLike = ()) -> tuple[Floats, Floats]:
    """Points on a function's graph, with a NaN between the two sides of each large jump.

    Each step of a grid is bisected towards its larger change: only a jump outlasts that.
    `landmarks` join the grid, so that a narrow peak is not missed.
    """
    x = np.union1d(np.linspace(*extent, _POINTS), np.clip(landmarks, *extent))
    y = function(x)
    (steps,) = np.nonzero(np.abs(np.diff(y)) > _LEAST_JUMP * np.abs(y).max())
    if not steps.size:
        return x, y
    left, right = np.array([x[steps], y[steps]]), np.array([x[steps + 1], y[steps + 1]])
    for _ in range(_BISECTIONS):
        halfway = (left[0] + right[0]) / 2
        middle = np.array([halfway, function(halfway)])
        is_left = np.abs(middle[1] - left[1]) > np.abs(right[1] - middle[1])
        left, right = np.where(is_left, left, middle), np.where(is_left, middle, right)
    sizes = np.abs(right[1] - left[1]) / np.abs(y).max()
    added = np.stack([left, np.full_like(left, np.nan), right], axis=-1)
    is_kept = sizes[:, None] > (_LEAST_JUMP, _LEAST_BREAK, _LEAST_JUMP)
    x, y = np.insert([x, y], np.repeat(steps + 1, is_kept.sum(axis=1)), added[:, is_kept], axis=1)
    return x, y


def draw_curve(ax: Axes, x: Floats, y: Floats, fill: float = 0, **style: Any) -> Line2D:
    """Draw a traced function, with a hairline across its jumps, and return its line."""
    (line,) = ax.plot(x, y, **style)
    line.sticky_edges.y.append(0)
    color, is_gap = line.get_color(), np.isnan(x)
    if (gaps := np.flatnonzero(is_gap)).size:
        ax.vlines(x[gaps + 1], y[gaps - 1], y[gaps + 1], [color], linewidth=0.6)
    if fill:
        ax.fill_between(x[~is_gap], y[~is_gap], color=color, alpha=fill, linewidth=0)
    return line
