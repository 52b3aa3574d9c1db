"""A CPD: its child's distribution as the parents vary."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colors, patches
from matplotlib.axes import Axes

from symmotbf.algebra.encoding import encoded
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.checks import require_numbers
from symmotbf.display.plots import canvas, curves, probes, univariate
from symmotbf.display.plots.canvas import DENSITY_COLORS, INK, Style, plain, value_text
from symmotbf.display.plots.curves import Range
from symmotbf.display.plots.observations import (
    Observations,
    by_variable,
    checked_range,
    complete_rows,
)
from symmotbf.display.protocols import CPDLike
from symmotbf.errors import SymMoTBFError

_MAX_ROWS = 27
_MAX_CURVES = 6
# Cases often share a curve, and dashes let the one beneath show.
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)), (0, (2, 2)), (0, (7, 2)))
_TITLE_CHARACTERS = 70
_IMAGE: Style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}


class _View(NamedTuple):
    """Which parents a picture varies: one along its x axis, and some from curve to curve."""

    cpd: CPDLike
    extents: Mapping[Any, Range]  # of the continuous parents that are not given
    levels: dict[Variable, Sequence[float]]  # for each varied parent, its encoded values
    held: dict[Variable, float]

    def cases(self) -> list[tuple[str, dict[Name, Any]]]:
        """Each combination of the levels: its label, and its setting of the parents."""
        cases = []
        for values in itertools.product(*self.levels.values()):
            chosen = dict(zip(self.levels, values, strict=True))
            label = ", ".join(value_text(parent, value) for parent, value in chosen.items())
            cases.append((plain(label), {p.name: x for p, x in (self.held | chosen).items()}))
        return cases

    @property
    def along(self) -> Any:
        """The parent on the x axis, if there is one."""
        return next(iter(self.extents), None)

    @property
    def extent(self) -> Range:
        return self.extents[self.along]

    @property
    def varied(self) -> str:
        return ", ".join(str(parent.name) for parent in self.levels)


def plot_conditional(
    cpd: CPDLike,
    ax: Axes | None = None,
    *,
    given: Mapping[Name, Any] | None = None,
    ranges: Mapping[Name, Range] | None = None,
    data: object = None,
    **style: Any,
) -> Axes:
    """Draw a child's distribution as its parents vary, and return the axes.

    The first continuous parent runs along the x axis, and the other parents vary from curve to
    curve, or from row to row. Those that do not fit are held at a value, which the title gives.

    Parameters
    ----------
    given
        Values at which to hold parents.
    ranges
        ``(low, high)`` for continuous parents; by default, where the CPD changes.
    data
        A frame, from which to take the parents' ranges and typical values.
    **style
        Matplotlib's options for the main lines, bars or image.
    """
    require_numbers(cpd.parameters, "a picture")
    if not cpd.parents:
        probes.draws(cpd, {}, 1)  # an input has no distribution, and says so
    columns = complete_rows(cpd.parents, data) if data is not None and cpd.parents else {}
    fixed, spans = (by_variable(cpd.parents, values, "parent") for values in (given, ranges))
    view = _view(cpd, fixed, spans, columns)
    count, is_discrete = len(view.cases()), isinstance(cpd.child, Discrete)
    in_rows = not view.along and count > (1 if is_discrete else _MAX_CURVES)
    ax = canvas.axes_or_new(ax, (6.4, max(2.4, 1.3 + 0.27 * count) if in_rows else 3.8))
    if view.along:
        if not is_discrete:
            draw = _draw_bands if view.levels else _draw_heat
        else:
            is_plane = [type(parent) for parent in view.levels] == [Continuous]
            draw = _draw_plane if is_plane else _draw_probabilities
        draw(ax, view, style)
        ax.set(xlabel=plain(view.along.name), xlim=view.extent)
    elif in_rows:
        (_draw_stacks if is_discrete else _draw_ridges)(ax, view, style)
        ax.set_yticks(range(count), [label for label, _ in view.cases()], fontsize="small")
        ax.set_ylabel(plain(textwrap.fill(view.varied, 24 + 3 * count)))
    else:
        (_draw_bars if is_discrete else _draw_densities)(ax, view, style)
    if view.held:
        held = ", ".join(f"{p.name}\xa0=\xa0{value_text(p, x)}" for p, x in view.held.items())
        title = textwrap.fill(f"at {held}", _TITLE_CHARACTERS, max_lines=3, placeholder=" …")
        ax.set_title(plain(title.replace("\xa0", " ")), fontsize="small")
    return ax


def _view(
    cpd: CPDLike,
    given: Mapping[Variable, object],
    ranges: Mapping[Variable, Range],
    columns: Columns,
) -> _View:
    """Vary as many parents as stay readable, discrete ones first."""
    held = {parent: _checked_value(parent, value) for parent, value in given.items()}
    free = [parent for parent in cpd.parents if parent not in held]
    extents = {p: _extent(cpd, p, ranges, columns) for p in free if isinstance(p, Continuous)}
    along = next(iter(extents), None)
    has_many_states = isinstance(cpd.child, Discrete) and len(cpd.child.states) > 2
    room = _MAX_ROWS if along is None else 3 if has_many_states else _MAX_CURVES
    levels: dict[Variable, Sequence[float]] = {}
    for parent in sorted(free, key=extents.__contains__):
        if parent is along:
            continue
        if isinstance(parent, Discrete):
            options: Sequence[float] = range(len(parent.states))
            usual: float = int(np.bincount(columns[parent.name]).argmax()) if columns else 0
        else:
            first, usual, last = _round_values(extents[parent])
            options = (first, usual, last) if room >= 3 else (first, last)
        if len(options) <= room or (along is None and not levels and len(options) <= 100):
            levels[parent], room = options, room // len(options)
        else:
            held[parent] = usual
    return _View(cpd, extents, levels, held)


def _checked_value(parent: Variable, value: object) -> float:
    code = encoded(parent, value)
    if isinstance(parent, Discrete):
        return code
    if not float(parent.low) <= float(code) <= float(parent.high) or math.isinf(code):
        raise SymMoTBFError(f"{value} is not a finite value in the domain of {parent}")
    return float(code)


def _extent(
    cpd: CPDLike, parent: Continuous, ranges: Mapping[Variable, Range], columns: Columns
) -> Range:
    if parent in ranges:
        low, high = checked_range(parent, ranges[parent])
        return _checked_value(parent, low), _checked_value(parent, high)
    if columns:
        low, high = np.clip(
            curves.padded(Observations.of(columns[parent.name]).range()), *parent.ends(False)
        )
        return low, high
    return probes.informative_range(cpd, parent)


def _round_values(extent: Range) -> list[float]:
    """A low, a middle and a high value in a range."""
    low, width = extent[0], extent[1] - extent[0]
    places = 1 - math.floor(math.log10(width))
    return [round(low + share * width, places) for share in (0.2, 0.5, 0.8)]


def _draw_bars(ax: Axes, view: _View, style: Style) -> None:
    ((_, setting),) = view.cases()
    univariate.draw_bars(ax, view.cpd.child, [(probes.probabilities(view.cpd, setting), style)])


def _draw_stacks(ax: Axes, view: _View, style: Style) -> None:
    """A bar for each case, shared out among the child's states."""
    child = view.cpd.child
    table = np.array([probes.probabilities(view.cpd, setting) for _, setting in view.cases()])
    starts = table.cumsum(axis=1) - table
    for code, color in enumerate(canvas.palette(len(child.states))):
        look = canvas.styled(
            style, patches.Patch, color=color, edgecolor="white", label=plain(child.states[code])
        )
        bars = ax.barh(range(len(table)), table[:, code], left=starts[:, code], **look)
        texts = [canvas.share_text(share) if share > 0.09 else "" for share in table[:, code]]
        ink = canvas.ink_on(look["color"])
        ax.bar_label(bars, texts, label_type="center", color=ink, fontsize="x-small")
    ax.set(xlabel="probability", xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    canvas.legend(ax, child.name, outside=True)


def _densities(view: _View) -> tuple[list[curves.Density], Range]:
    densities = [probes.density(view.cpd, setting) for _, setting in view.cases()]
    return densities, curves.padded(curves.covering(*(density.range() for density in densities)))


def _draw_densities(ax: Axes, view: _View, style: Style) -> None:
    densities, extent = _densities(view)
    for (label, _), density in zip(view.cases(), densities, strict=True):
        look = {"label": label} | style
        univariate.draw_density(ax, density, extent, 0.1, not view.levels, **look)
    canvas.legend(ax, view.varied or None)


def _draw_ridges(ax: Axes, view: _View, style: Style) -> None:
    """A density on each row, all to one scale, with a dot as large as the mass at each atom."""
    densities, extent = _densities(view)
    traces = [
        curves.traced(density.continuous_part, extent, density.quantiles) for density in densities
    ]
    scale = 1.3 / (max(np.nanmax(y) for _, y in traces) or 1)
    look = canvas.styled(style, color="C0", linewidth=1.1)
    for row, (density, (x, y)) in enumerate(zip(densities, traces, strict=True)):
        x, y = x[~np.isnan(x)], row - scale * y[~np.isnan(x)]
        ax.fill_between(x, y, row, color=look["color"], alpha=0.2, linewidth=0)
        ax.plot(x, y, **look)
        for atom, mass in density.masses().items():
            ax.scatter(atom, row, 90 * mass, INK, linewidths=0, zorder=3)
    if any(density.masses() for density in densities):
        for mass in (0.1, 0.5, 1):
            ax.scatter([], [], 90 * mass, INK, linewidths=0, label=f"{mass:g}")
        canvas.legend(ax, "point mass", outside=True)
    ax.set(xlabel=plain(view.cpd.child.name), xlim=extent, ylim=(len(traces) - 0.5, -1.5))


def _draw_probabilities(ax: Axes, view: _View, style: Style) -> None:
    """Each state's probability along a parent; of two states in several cases, the second's."""
    cpd, cases, along = view.cpd, view.cases(), view.along
    states = cpd.child.states
    by_case = len(states) == 2 and len(cases) > 1
    shades = canvas.palette(len(cases) if by_case else len(states))
    for place, (label, setting) in enumerate(cases):
        for code in [1] if by_case else range(len(states)):

            def probability(x: Floats, setting: dict = setting, code: int = code) -> Floats:
                return probes.density_at(cpd, setting | {along.name: x}, code)

            look = canvas.styled(
                style,
                color=shades[place if by_case else code],
                linestyle=_DASHES[place],
                label=label if by_case else None if place else plain(states[code]),
                linewidth=1.7,
            )
            curves.draw_curve(ax, *curves.traced(probability, view.extent), **look)
    if not by_case and len(cases) > 1:
        for (label, _), dashes in zip(cases, _DASHES, strict=False):
            ax.plot([], [], linestyle=dashes, color=INK, label=f"{plain(view.varied)} = {label}")
    event = f"P({cpd.child.name} = {states[-1]})" if by_case else "probability"
    ax.set(ylabel=plain(event), ylim=(-0.02, 1.02))
    canvas.legend(ax, view.varied if by_case else cpd.child.name, outside=True)


def _centres(extent: Range) -> Floats:
    """The centres of an image's pixels along one side."""
    return np.linspace(*extent, 601)[1::2]


def _draw_plane(ax: Axes, view: _View, style: Style) -> None:
    """Over two continuous parents, the states' colours mixed by their probabilities."""
    child, (upright,), ((_, setting), *_) = view.cpd.child, view.levels, view.cases()
    heights = view.extents[upright]
    grid = {view.along.name: _centres(view.extent), upright.name: _centres(heights)[:, None]}
    shades = colors.to_rgba_array(canvas.palette(len(child.states)))[:, :3]
    mixed = np.tensordot(probes.probabilities(view.cpd, setting | grid), shades, (0, 0))
    look: Style = _IMAGE | {"extent": (*view.extent, *heights)}
    ax.imshow(np.clip(mixed, 0, 1), **look | style)
    for state, shade in zip(child.states, shades, strict=True):
        ax.plot([], [], "s", color=shade, label=plain(state))
    ax.set_ylabel(plain(upright.name))
    canvas.legend(ax, f"{child.name}\n(mixed by probability)", outside=True)


def _quantile_curves(
    view: _View, setting: dict[Name, Any], levels: Sequence[float]
) -> tuple[Floats, Floats]:
    """Values of the parent on the x axis, on both sides of each cut, and the child's quantiles."""
    along, (low, high) = view.along, view.extent
    cuts = np.array([cut for cut in view.cpd.cuts_along(along) if low < cut < high])
    x = np.sort([*np.linspace(low, high, 60), *cuts, *np.nextafter(cuts, -np.inf)])
    draws = (probes.draws(view.cpd, setting | {along.name: value}) for value in x)
    return x, np.array([np.quantile(sample, levels) for sample in draws]).T


def _draw_bands(ax: Axes, view: _View, style: Style) -> None:
    """For each case, the child's median and quartiles along a parent."""
    cases = view.cases()
    for (label, setting), color, dashes in zip(
        cases, canvas.palette(len(cases)), _DASHES, strict=False
    ):
        x, (low, median, high) = _quantile_curves(view, setting, (0.25, 0.5, 0.75))
        (line,) = ax.plot(
            x, median, **canvas.styled(style, color=color, linestyle=dashes, label=label)
        )
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set_ylabel(plain(f"{view.cpd.child.name}\n(median and quartiles)"))
    canvas.legend(ax, view.varied, outside=True)


def _draw_heat(ax: Axes, view: _View, style: Style) -> None:
    """The child's density along a parent, under its median and its 10% and 90% quantiles."""
    cpd, along, ((_, setting),) = view.cpd, view.along, view.cases()
    x, (least, low, median, high, most) = _quantile_curves(
        view, setting, (0.01, 0.1, 0.5, 0.9, 0.99)
    )
    heights = np.clip(curves.padded((least.min(), most.max()), 0.08), *cpd.child.ends(False))
    up = curves.off_atoms(cpd.child, _centres(heights))[:, None]
    density = probes.density_at(cpd, setting | {along.name: _centres(view.extent)}, up)
    # Atoms leave the density little mass, and that often in a spike.
    norm = colors.PowerNorm(0.5 if cpd.child.atoms else 1, 0, density.max() or 1)
    look: Style = _IMAGE | {"cmap": DENSITY_COLORS, "extent": (*view.extent, *heights)}
    look |= {} if {"vmin", "vmax"} & style.keys() else {"norm": norm}
    image = ax.imshow(density, **look | style)
    ax.plot(x, median, color="C3", label="median", clip_on=False, zorder=3)
    ax.plot(x, low, "--", color="C3", linewidth=0.9, label="10% and 90%")
    ax.plot(x, high, "--", color="C3", linewidth=0.9)
    ax.figure.colorbar(image, ax=ax, label="density, atoms aside" if cpd.child.atoms else "density")
    ax.set(ylabel=plain(cpd.child.name), ylim=heights)
    ax.legend(fontsize="small", edgecolor="none")
