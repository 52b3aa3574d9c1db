"""A potential that need be no density: a curve of one variable, or a map of two."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symmotbf.algebra.variables import Continuous
from symmotbf.checks import require_numbers
from symmotbf.display.plots import canvas
from symmotbf.display.plots.canvas import DENSITY_COLORS, plain
from symmotbf.display.plots.observations import by_variable, checked_range
from symmotbf.errors import SymMoTBFError

_POINTS = 400  # along each axis


def plot_potential(
    potential: Any, ax: Axes | None = None, ranges: Mapping[Any, Any] | None = None, **style: Any
) -> Axes:
    """`ranges` has `(low, high)` by name, in place of a variable's domain."""
    require_numbers(potential.parameters, "a picture")
    variables = potential.variables
    if len(variables) not in (1, 2) or not all(type(v) is Continuous for v in variables):
        raise SymMoTBFError(
            "a potential is drawn along one or two continuous variables; restrict() the others"
        )
    stated = by_variable(variables, ranges, "variable")
    ends = {v.name: checked_range(v, stated.get(v, v.ends(False))) for v in variables}
    grid = np.meshgrid(*(np.linspace(low, high, _POINTS) for low, high in ends.values()))
    values, ax = potential(dict(zip(ends, grid, strict=True))), canvas.axes_or_new(ax)
    if len(grid) == 1:
        ax.plot(*grid, values, **style)
    else:
        look: canvas.Style = {"cmap": DENSITY_COLORS, "rasterized": True}
        ax.figure.colorbar(ax.pcolormesh(*grid, values, **look | style), ax=ax)
    ax.set(**dict(zip(("xlabel", "ylabel"), map(plain, ends), strict=False)))
    return ax
