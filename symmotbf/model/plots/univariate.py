"""One variable: densities with their atoms, distribution functions, and bars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patches, ticker

from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.model.plots import canvas, curves
from symmotbf.model.plots.canvas import GREY, INK, PALE, plain, share_text, styled
from symmotbf.model.plots.curves import Density, Range
from symmotbf.model.plots.observations import Sample

_MAX_LABELLED_BARS = 12
_MASS_AXIS = "mass"
_MASS_HEIGHT = 0.93  # of the axes, for a mass of one


def kinds_of(variable: Variable) -> tuple[str, ...]:
    if isinstance(variable, Discrete):
        return ("bar", "pdf", "cdf") if variable.is_numeric else ("bar", "pdf")
    return "pdf", "cdf"


def draw_univariate(
    ax: Any, distribution: Any, sample: Sample | None, kind: str, /, **style: Any
) -> None:
    """Draw a distribution over a sample, and label the axes."""
    variable = distribution.variable
    if kind == "cdf":
        _draw_cdf(ax, distribution, sample, style)
    elif isinstance(variable, Discrete):
        series = [(probabilities(distribution), style)]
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


def probabilities(distribution: Any) -> np.ndarray:
    return np.array([float(distribution[state]) for state in distribution.variable.states])


def _range(density: Density, sample: Sample | None) -> Range:
    return curves.padded(curves.covering(density.range(), (sample or density).range()))


def draw_density(
    ax: Any,
    density: Density,
    extent: Range,
    /,
    fill: float = 0,
    numbered: bool = True,
    **style: Any,
) -> None:
    """Draw a density, and its atoms as stems, which are `numbered` with their masses."""
    x, y = curves.traced(density.spread, extent, density.quantiles)
    color = curves.draw_curve(ax, x, y, fill, **styled(style, linewidth=1.8)).get_color()
    for atom, mass in density.masses().items():
        top = _draw_mass(ax, atom, mass, color=color)
        ax.plot([atom, atom], [0, top], color=color, transform=ax.get_xaxis_transform())
        if numbered:
            is_right = atom > sum(extent) / 2
            ax.annotate(
                f"P = {share_text(mass)}",
                (atom, top),
                (-7 if is_right else 7, 2),
                xycoords=ax.get_xaxis_transform(),
                textcoords="offset points",
                ha="right" if is_right else "left",
                fontsize="small",
                bbox={"color": "white", "alpha": 0.75, "pad": 0.5, "linewidth": 0},
            )
    ax.margins(x=0)
    ax.set(xlabel=plain(density.variable.name), ylabel="density")
    if not np.nanmax(y) and len(ax.lines) == 1 + 2 * len(density.masses()):
        ax.set_ylim(0, 1 / _MASS_HEIGHT, auto=True)


def _draw_mass(ax: Any, atom: float, mass: float, **style: Any) -> float:
    """Mark a mass against an axis of its own, since its unit is not a density's."""
    if not any(child.get_gid() == _MASS_AXIS for child in ax.child_axes):
        scale = ax.inset_axes((1, 0, 1e-9, _MASS_HEIGHT), gid=_MASS_AXIS, xticks=[])
        scale.yaxis.set(ticks_position="right", label_position="right")
        scale.set(yticks=[0, 0.5, 1], ylabel="point mass")
    top = mass * _MASS_HEIGHT
    ax.plot(atom, top, "o", transform=ax.get_xaxis_transform(), zorder=3, **style)
    return top


def draw_histogram(
    ax: Any, density: Density, sample: Sample, extent: Range, color: Any = None
) -> None:
    """Draw a sample on a density's scale, with a ring for its share at each atom."""
    for atom in density.variable.atoms_as(False):
        if share := sample.weights[sample.values == atom].sum():
            _draw_mass(ax, atom, share, color=color or GREY, fillstyle="none", markersize=10)
        sample = sample.where(sample.values != atom)
    heights, edges = sample.histogram(extent)
    if heights.size:
        look = {"color": color, "alpha": 0.22} if color is not None else {"color": PALE}
        ax.stairs(heights, edges, fill=True, linewidth=0, label=sample.label, zorder=0.5, **look)


def _draw_cdf(ax: Any, distribution: Any, sample: Sample | None, style: dict) -> None:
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


def draw_bars(ax: Any, variable: Discrete, series: Sequence[tuple[np.ndarray, dict]]) -> None:
    """Draw bars side by side: for each series, its probabilities in its own style."""
    count, width = len(variable.states), 0.76 / len(series)
    room = ax.get_position().width * ax.figure.get_figwidth()
    for place, (heights, style) in enumerate(series):
        x = np.arange(count) + width * (place - (len(series) - 1) / 2)
        bars = ax.bar(x, heights, **styled(style, patches.Patch, width=width))
        if count * len(series) <= min(_MAX_LABELLED_BARS, 3.3 * room):
            texts = map(share_text, heights)
            ax.bar_label(bars, list(texts), padding=2, fontsize="x-small", color=INK)
    canvas.label_ticks(ax.xaxis, variable.states)
    ax.margins(y=0.12)
    ax.set(xlabel=plain(variable.name), ylabel="probability")
