"""What all pictures share: axes, colours, and users' text kept as plain text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from matplotlib import cbook, colors, lines, pyplot
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.errors import SymMoTBFError

Style: TypeAlias = dict[str, Any]  # Matplotlib's options for an artist

INK, GREY, PALE = "0.15", "0.5", "0.84"
DENSITY_COLORS = colors.LinearSegmentedColormap.from_list(
    "density", ["white", *matplotlib.colormaps["YlGnBu"](np.linspace(0.15, 1, 9))]
)
_MAX_TICKS = 40
_CHARACTER_INCHES = 0.07  # the width of a character in a tick label


def plain(text: object) -> str:
    """Users' text, which Matplotlib must not read as mathematics or as a hidden legend entry."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * escaped.startswith("_") + escaped


def value_text(variable: Variable, value: Any) -> str:
    """An encoded value as users know it."""
    return str(variable.states[value]) if isinstance(variable, Discrete) else f"{value:.6g}"


def share_text(share: float) -> str:
    """A probability in two decimals, or in more where those would read as 0 or 1."""
    if 0 < share < 0.005:
        return f"{share:.3f}" if share >= 0.001 else "<0.001"
    return ">0.99" if 0.995 <= share < 1 - 1e-12 else f"{share:.2f}"


def figure_of(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, np.ndarray]:
    """A new figure and its grid of axes."""
    figure, axes = pyplot.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, subplot_kw=options
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.6, 3.6), **options: Any) -> Axes:
    if ax is None:
        return figure_of(1, 1, size, **options)[1].item()
    if not isinstance(ax, Axes):
        raise SymMoTBFError(f"ax must be Matplotlib axes, not {type(ax).__name__}")
    return ax


def styled(style: Style, artist: type = lines.Line2D, /, **defaults: Any) -> Style:
    """Defaults under users' options, whose short names such as `lw` are spelt out."""
    return defaults | cbook.normalize_kwargs(style, artist)


def palette(count: int) -> list[ColorType]:
    """Colours that can be told apart: those of the current style, if it has enough."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return cycle[:count]
    return list(matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def ink_on(color: ColorType) -> str:
    """A colour for text that can be read on a background."""
    return "white" if np.dot(colors.to_rgb(color), (0.3, 0.59, 0.11)) < 0.55 else INK


def legend(ax: Axes, title: object = None, outside: bool = False) -> None:
    """A legend, if anything has a label."""
    if labels := ax.get_legend_handles_labels()[1]:
        place: Style = (
            {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if outside else {"loc": "best"}
        )
        ax.legend(
            title=None if title is None else plain(title),
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            ncols=math.ceil(len(labels) / 16),
            **place,
        )


def inches_wide(ax: Axes) -> float:
    """About how wide axes will be; a layout engine widens them later."""
    growth = 1.25 if ax.figure.get_constrained_layout() else 1
    return growth * ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi


def label_ticks(axis: XAxis | YAxis, texts: Sequence[object]) -> None:
    """Label the positions 0, 1, ...: where labels would touch, thin numbers and slant words."""
    most = _MAX_TICKS
    slant: Style = {}
    if axis.axis_name == "x":
        room = inches_wide(axis.axes)
        fitting = int(room / (_CHARACTER_INCHES * max(len(str(text)) + 1 for text in texts)))
        if not any(isinstance(text, str) for text in texts):
            most = max(int(0.7 * fitting), 2)
        elif fitting < len(texts):
            most, slant = max(int(7 * room), 2), {"rotation": 40, "ha": "right"}
    positions = range(0, len(texts), math.ceil(len(texts) / most))
    labels = [plain(texts[position]) for position in positions]
    axis.set_ticks(positions, labels, rotation_mode="anchor", **slant)


def checked_kind(kind: str | None, kinds: Sequence[str], what: str) -> str:
    """The kind of picture asked for; by default the first that there is."""
    if kind is not None and kind not in kinds:
        raise SymMoTBFError(f"kind must be one of {list(kinds)} for {what}, not {kind!r}")
    return kind or kinds[0]
