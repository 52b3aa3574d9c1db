"""Any distribution: of one variable, of a pair of any kinds, or of more as a grid of pairs."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from matplotlib import collections, colors
from matplotlib.axes import Axes
from matplotlib.contour import QuadContourSet
from matplotlib.image import AxesImage

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, State, Variable
from symmotbf.checks import require_numbers
from symmotbf.display.plots import canvas, curves, univariate
from symmotbf.display.plots.canvas import DENSITY_COLORS, INK, Style, plain, share_text
from symmotbf.display.plots.curves import Density
from symmotbf.display.plots.observations import Observations, complete_rows, thinned
from symmotbf.display.protocols import JointLike
from symmotbf.errors import SymMoTBFError, TooLargeError

MAX_JOINT_VARIABLES = 8
_MAX_NUMBERED_CELLS = 100


def plot_distribution(
    distribution: Any,
    ax: Axes | None = None,
    data: object = None,
    kind: str | None = None,
    **style: Any,
) -> Any:
    """Draw a distribution, and return the axes.

    Parameters
    ----------
    ax
        Where to draw. More than two variables take, and return, a square array of axes.
    data
        Values to draw beneath it: a frame, or an array with a column for each variable.
    kind
        "pdf" or "cdf" for one variable; "contour" or "surface" for two continuous ones.
    **style
        Matplotlib's options for the main line, bars, contours, surface or image.
    """
    require_numbers(getattr(distribution, "parameters", ()), "a picture")
    variables = distribution.variables
    columns = None if data is None else complete_rows(variables, data)
    what = ", ".join(repr(variable.name) for variable in variables)
    if len(variables) == 1:
        kind = canvas.checked_kind(kind, univariate.kinds_of(variables[0]), what)
        ax, sample = canvas.axes_or_new(ax), _sample(columns, variables[0])
        named = {"label": "model"} if sample else {}
        univariate.draw_univariate(ax, distribution, sample, kind, **named | style)
        canvas.legend(ax)
        return ax
    is_smooth = len(variables) == 2 and all(isinstance(v, Continuous) for v in variables)
    kind = canvas.checked_kind(kind, ["contour", "pdf"] + ["surface"] * is_smooth, what)
    if len(variables) > 2:
        return _plot_pairs(distribution, ax, columns, style)
    if kind == "surface":
        return _plot_surface(distribution, ax, columns, style)
    ax = canvas.axes_or_new(ax, (5.6, 4.2) if is_smooth else (5.6, 3.6))
    _draw_pair(ax, distribution, columns, style, with_key=True)
    return ax


def _sample(columns: Columns | None, variable: Variable) -> Observations | None:
    return Observations.of(columns[variable.name]) if columns else None


def _draw_pair(
    ax: Axes, joint: JointLike, columns: Columns | None, style: Style, with_key: bool
) -> None:
    """Draw two variables, with a colour bar or legend if `with_key`."""
    first, second = joint.variables
    if type(first) is not type(second):
        _draw_by_state(ax, joint, columns, style, with_key)
        return
    is_table = isinstance(first, Discrete)
    image = _draw_table(ax, joint, style) if is_table else _draw_contours(ax, joint, columns, style)
    ax.set(xlabel=plain(first.name), ylabel=plain(second.name))
    if with_key:
        label = "probability" if is_table else "density"
        ax.figure.colorbar(image, ax=ax, label=label, format="{x:.3g}")


def _draw_table(ax: Axes, joint: JointLike, style: Style) -> AxesImage:
    first, second = joint.variables
    across, down = (np.array(variable.states, object) for variable in joint.variables)
    table = joint.pdf({first.name: across, second.name: down[:, None]})
    look: Style = {"cmap": DENSITY_COLORS, "vmin": 0, "aspect": "auto"}
    image = ax.imshow(table, **look | style)
    if table.size <= _MAX_NUMBERED_CELLS:
        backgrounds = image.to_rgba(table)
        for (row, column), share in np.ndenumerate(table):
            color = canvas.ink_on(tuple(backgrounds[row, column]))
            text = share_text(share)
            ax.text(column, row, text, color=color, ha="center", va="center", fontsize="small")
    canvas.label_ticks(ax.xaxis, first.states)
    canvas.label_ticks(ax.yaxis, second.states)
    return image


def _draw_by_state(
    ax: Axes, joint: JointLike, columns: Columns | None, style: Style, with_key: bool
) -> None:
    """A curve for each state, whose area is the state's probability."""
    discrete, continuous = sorted(joint.variables, key=lambda v: isinstance(v, Continuous))
    whole, sample = Density.of(joint.marginal(continuous.name)), _sample(columns, continuous)
    extent = curves.padded(whole.range())

    def joint_density(state: State, x: Floats) -> Floats:
        return joint.pdf({discrete.name: state, continuous.name: x})

    for code, color in enumerate(canvas.palette(len(discrete.states))):
        part = whole._replace(pdf=functools.partial(joint_density, discrete.states[code]))
        if columns and sample:
            own = sample.where(columns[discrete.name] == code)._replace(label=None)
            univariate.draw_histogram(ax, part, own, extent, color)
        look = canvas.styled(style, color=color, label=plain(discrete.states[code]))
        univariate.draw_density(ax, part, extent, 0 if sample else 0.12, False, **look)
    ax.set_ylabel("joint density")
    if with_key:
        canvas.legend(ax, discrete.name, outside=len(discrete.states) > 8)


def _grid(joint: JointLike, count: int) -> tuple[list[Density], Floats, Floats, Floats]:
    """Both marginals, a grid that is finer where they are high, and the density on it."""
    first, second = margins = [Density.of(joint.marginal(v.name)) for v in joint.variables]
    axes = []
    for margin in margins:
        low, high = np.clip(curves.padded(margin.range()), *margin.variable.ends(False))
        points = np.union1d(np.linspace(low, high, count), margin.quantiles[::8].clip(low, high))
        axes.append(curves.off_atoms(margin.variable, points))
    x, y = np.meshgrid(*axes)
    return margins, x, y, joint.pdf({first.variable.name: x, second.variable.name: y})


def _contour_levels(heights: Floats, areas: Floats) -> Floats:
    """Round heights that part the mass about evenly, so that a sharp peak hides nothing."""
    if not heights.any():
        return np.array([0, 1e-9, 1])
    shares = [0.01, 0.05, *np.arange(0.15, 1, 0.1)]
    inner = np.quantile(heights, shares, weights=heights * areas, method="inverted_cdf")
    # Just below a plateau, where rounding noise would otherwise draw contours of its own.
    units = 10 ** np.floor(np.log10(inner) - 1)
    rounded = np.floor(inner / units + 1e-6) * units * (1 - 1e-9)
    return np.unique([0, *rounded, 1.0001 * heights.max()])


def _draw_contours(
    ax: Axes, joint: JointLike, columns: Columns | None, style: Style
) -> QuadContourSet:
    margins, x, y, z = _grid(joint, 220)
    look: Style = {} if "colors" in style else {"cmap": DENSITY_COLORS}
    if "levels" not in style:
        look["levels"] = levels = _contour_levels(
            z, np.gradient(x, axis=1) * np.gradient(y, axis=0)
        )
        look["norm"] = None if "colors" in style else colors.BoundaryNorm(levels, 256)
    filled = ax.contourf(x, y, z, **look | style)
    if columns:
        across, up = (thinned(columns[variable.name]) for variable in joint.variables)
        ax.scatter(across, up, s=7, c=INK, alpha=0.6, edgecolors="w", linewidths=0.3)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    for axis, margin in enumerate(margins):
        for atom, mass in margin.masses().items():
            _draw_line_mass(ax, joint, axis, atom, mass, (y[:, 0], x[0])[axis])
    canvas.legend(ax)
    return filled


def _draw_line_mass(
    ax: Axes, joint: JointLike, axis: int, atom: float, mass: float, along: Floats
) -> None:
    """The mass on the line where one variable is at an atom: the denser, the thicker."""
    own, other = joint.variables[axis], joint.variables[1 - axis]
    heights = joint.pdf({own.name: atom, other.name: along})
    points = np.column_stack([np.full_like(along, atom), along])[:, :: 1 - 2 * axis]
    segments = list(np.stack([points[:-1], points[1:]], axis=1))
    widths = 7 * heights[1:] / (heights.max() or 1)
    ridge = collections.LineCollection(
        segments, linewidths=widths, colors="C3", clip_on=False, zorder=3, capstyle="round"
    )
    ax.add_collection(ridge, autolim=False)
    label = plain(f"P({own.name} = {atom:.6g}) = {share_text(mass)}")
    ax.plot([], [], color="C3", linewidth=4, label=label)


def _plot_surface(joint: JointLike, ax: Any, columns: Columns | None, style: Style) -> Any:
    ax = canvas.axes_or_new(ax, (5.6, 4.6), projection="3d")
    if ax.name != "3d":
        raise SymMoTBFError('a surface needs axes made with projection="3d"')
    margins, x, y, z = _grid(joint, 70)
    look = {"rstride": 1, "cstride": 1, "linewidth": 0, "antialiased": False}
    ax.plot_surface(x, y, z, **look | ({} if "color" in style else {"cmap": "YlGnBu"}) | style)
    if columns:
        dots = {v.name: curves.off_atoms(v, thinned(columns[v.name])) for v in joint.variables}
        heights = np.minimum(joint.pdf(dots), z.max())
        ax.plot(*dots.values(), heights, ".", color=INK, markersize=2, zorder=5)
    first, second = (plain(variable.name) for variable in joint.variables)
    ax.set(xlabel=first, ylabel=second, zlabel="density")
    ax.set_box_aspect(None, zoom=0.88)
    ax.locator_params(nbins=4)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.labelpad = 9
        axis.set_pane_color("white")
    if hidden := [f"{m.variable.name} = {atom:.6g}" for m in margins for atom in m.masses()]:
        ax.set_title(plain(f"without the mass at {', '.join(hidden)}"), fontsize="small")
    return ax


def _plot_pairs(joint: JointLike, axes: Any, columns: Columns | None, style: Style) -> np.ndarray:
    """Each variable on the diagonal, and each pair below it."""
    variables, count = joint.variables, len(joint.variables)
    if count > MAX_JOINT_VARIABLES:
        raise TooLargeError(
            f"a picture holds up to {MAX_JOINT_VARIABLES} variables, not {count}; "
            "choose some with marginal()"
        )
    if axes is None:
        axes = canvas.figure_of(count, count, (3.0 * count, 2.4 * count))[1]
    elif np.shape(axes) != (count, count):
        raise SymMoTBFError(f"{count} variables need a {count} by {count} array of axes as ax")
    for (row, column), ax in np.ndenumerate(axes):
        across, down = variables[column], variables[row]
        if row < column:
            ax.set_visible(False)
        elif row > column:
            _draw_pair(ax, joint.marginal(across.name, down.name), columns, {}, with_key=False)
        else:
            marginal = joint.marginal(down.name)
            # The bars are the key to the colours of the states in the other panels.
            color = canvas.palette(len(down.states)) if isinstance(down, Discrete) else INK
            look = canvas.styled(style, color=color)
            univariate.draw_univariate(ax, marginal, _sample(columns, down), "pdf", **look)
    return axes
