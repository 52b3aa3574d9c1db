"""One variable: densities with their atoms, distribution functions, and bars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colors, patches, ticker, transforms
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.display.plots import canvas, curves
from symmotbf.display.plots.canvas import GREY, INK, PALE, Style, plain, share_text, styled
from symmotbf.display.plots.curves import Density, Range
from symmotbf.display.plots.observations import Observations
from symmotbf.display.protocols import DiscreteLike

_MAX_LABELLED_BARS = 12
_MASS_AXIS = "mass"


def kinds_of(variable: Variable) -> tuple[str, ...]:
    if isinstance(variable, Discrete):
        return ("bar", "pdf", "cdf") if variable.is_numeric else ("bar", "pdf")
    return "pdf", "cdf"


def draw_univariate(
    ax: Axes, distribution: Any, sample: Observations | None, kind: str, /, **style: Any
) -> None:
    """Draw a distribution over a sample, and label the axes."""
    variable = distribution.variable
    if kind == "cdf":
        _draw_cdf(ax, distribution, sample, style)
    elif isinstance(variable, Discrete):
        series: list[tuple[np.ndarray, Style]] = [(probabilities(distribution), style)]
        if sample:
            shares = np.bincount(sample.values, sample.weights, len(variable.states))
            series.insert(0, (shares, {"color": PALE, "label": sample.label}))
        draw_bars(ax, variable, series)
    else:
        density = Density.of(distribution)
        extent = _range(density, sample)
        if sample:
            draw_histogram(ax, density, sample, extent)
        draw_density(ax, density, extent, fill=0 if sample else 0.15, **style)


def probabilities(distribution: DiscreteLike) -> Floats:
    return np.array([float(distribution[state]) for state in distribution.variable.states])


def _range(density: Density, sample: Observations | None) -> Range:
    return curves.padded(curves.covering(density.range(), (sample or density).range()))


def draw_density(
    ax: Axes,
    density: Density,
    extent: Range,
    /,
    fill: float = 0,
    numbered: bool = True,
    **style: Any,
) -> None:
    """Draw a density, and its atoms as stems, which may be `numbered` with their masses."""
    x, y = curves.traced(density.continuous_part, extent, density.quantiles)
    color = curves.draw_curve(ax, x, y, fill, **styled(style, linewidth=1.7)).get_color()
    # A darker stem stands out from a density that peaks beside its atom.
    masses, dark = density.masses(), 0.6 * np.array(colors.to_rgb(color))
    for atom, mass in masses.items():
        scale = _mass_scale(ax, mass)
        stem: Style = {"markevery": [1], "markersize": 5.5, "markerfacecolor": color, "zorder": 3}
        ax.plot([atom, atom], [0, mass], "-o", color=dark, transform=scale, **stem)
        # Among close atoms the numbers would overlap, and the axis has to do.
        if numbered and sum(abs(atom - other) < 0.3 * np.ptp(extent) for other in masses) == 1:
            side = -1 if atom > sum(extent) / 2 else 1
            ax.annotate(
                f"mass {share_text(mass)}",
                (atom, mass),
                (8 * side, 0),
                xycoords=scale,
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="center",
                fontsize="small",
            )
    ax.margins(x=0)
    ax.set(xlabel=plain(density.variable.name), ylabel="density")
    if not ax.dataLim.y1:
        ax.set_ylim(0, 1, auto=True)


def _mass_scale(ax: Axes, mass: float) -> transforms.Transform:
    """The transform to an axis on the right that reaches `mass`, whose unit is not a density's."""
    scale = next((child for child in ax.child_axes if child.get_gid() == _MASS_AXIS), None)
    if scale is None:
        scale = ax.inset_axes((1, 0, 1e-9, 1), gid=_MASS_AXIS, xticks=[], ylim=(0, 0.01))
        scale.yaxis.set(ticks_position="right", label_position="right", label_text="point mass")
        scale.locator_params("y", nbins=5)
    scale.set_ylim(0, max(scale.get_ylim()[1], 1.12 * mass))
    return transforms.blended_transform_factory(ax.transData, scale.transData)


def draw_histogram(
    ax: Axes, density: Density, sample: Observations, extent: Range, color: ColorType | None = None
) -> None:
    """Draw a sample on a density's scale, with a ring for its share at each atom."""
    for atom in density.variable.atoms_as(False):
        if share := sample.weights[sample.values == atom].sum():
            scale = _mass_scale(ax, share)
            ax.plot(atom, share, "o", color=color or GREY, fillstyle="none", ms=9, transform=scale)
        sample = sample.where(sample.values != atom)
    heights, edges = sample.histogram(extent)
    if heights.size:
        look: Style = {"color": color, "alpha": 0.22} if color is not None else {"color": PALE}
        ax.stairs(heights, edges, fill=True, linewidth=0, label=sample.label, zorder=0.5, **look)


def _draw_cdf(ax: Axes, distribution: Any, sample: Observations | None, style: Style) -> None:
    variable = distribution.variable
    if isinstance(variable, Discrete):
        landmarks = np.array(variable.states, float)
        extent = curves.padded((landmarks.min(), landmarks.max()), 0.1)
        jumps = landmarks[probabilities(distribution) > 0]
        sample = sample and sample._replace(values=landmarks[sample.values])
        if (landmarks % 1 == 0).all():
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    else:
        density = Density.of(distribution)
        landmarks, extent = density.quantiles, _range(density, sample)
        jumps = np.array(list(density.masses()))
    if sample:
        order = np.argsort(sample.values)
        x = np.clip([extent[0], *sample.values[order], extent[1]], *extent)
        reached = np.cumsum([0, *sample.weights[order], 0])
        ax.step(x, reached, where="post", color="0.72", linewidth=3, label=sample.label)
    x, y = curves.traced(distribution.cdf, extent, landmarks)
    line = curves.draw_curve(ax, x, y, **styled(style, linewidth=1.6))
    if jumps.size:
        ax.plot(jumps, distribution.cdf(jumps), "o", color=line.get_color(), markersize=4.5)
    ax.margins(x=0)
    ax.set(xlabel=plain(variable.name), ylabel="cumulative probability", ylim=(-0.02, 1.03))


def draw_bars(ax: Axes, variable: Discrete, series: Sequence[tuple[np.ndarray, Style]]) -> None:
    """Draw bars side by side: for each series, its probabilities in its own style."""
    count, width = len(variable.states), 0.76 / len(series)
    for place, (heights, style) in enumerate(series):
        x = np.arange(count) + width * (place - (len(series) - 1) / 2)
        bars = ax.bar(x, heights, **styled(style, patches.Patch, width=width))
        if count * len(series) <= min(_MAX_LABELLED_BARS, 2.9 * canvas.inches_wide(ax)):
            texts = map(share_text, heights)
            ax.bar_label(bars, list(texts), padding=2, fontsize="x-small", color=INK)
    canvas.label_ticks(ax.xaxis, variable.states)
    ax.margins(y=0.12)
    ax.set(xlabel=plain(variable.name), ylabel="probability")
