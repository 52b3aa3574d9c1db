"""A posterior along an observed variable that is kept open: the response curve."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.display.plots import canvas, curves
from symmotbf.display.plots.canvas import GREY, Style, plain
from symmotbf.display.plots.curves import Density
from symmotbf.display.plots.observations import Observations, complete_rows, thinned
from symmotbf.display.protocols import JointLike
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError

_POINTS, _MAX_CURVES, _MAX_BINS = 160, 12, 12
_BAND, _BAND_LABEL = np.array([0.05, 0.95]), "90% of the posterior"


def plot_response(
    joint: JointLike, ax: Axes | None = None, data: object = None, **style: Any
) -> Axes:
    """Draw the last variable of a joint distribution, given the others.

    A continuous one of those runs along the x axis, or else the first. The rest must be discrete,
    and get a curve for each combination of their states.
    """
    *given, target = joint.variables
    along, *groups = sorted(given, key=lambda variable: isinstance(variable, Discrete))
    if not all(isinstance(group, Discrete) for group in groups):
        raise SymMoTBFError("a response curve has one continuous symbol; subs() the others")
    cases = list(itertools.product(*(range(len(group.states)) for group in groups)))
    if len(cases) > _MAX_CURVES:
        raise SymMoTBFError(f"{len(cases)} curves are too many to read; subs() some symbols")
    columns = {} if data is None else complete_rows(joint.variables, data)
    x = _places(joint, along, columns)
    values = along.states if isinstance(along, Discrete) else x.tolist()
    # A curve for the mean, or one for each state; but of two states, only for the second.
    codes: Sequence[int | None] = [None]
    if isinstance(target, Discrete):
        codes = range(len(target.states))[len(target.states) == 2 :]
    ax, colors = canvas.axes_or_new(ax), iter(canvas.palette(len(cases) * len(codes)))
    for case in cases:
        held = {group.name: group.states[code] for group, code in zip(groups, case, strict=True)}
        posteriors = [_posterior(joint, held | {along.name: value}) for value in values]
        rows = _matching(columns, dict(zip(held, case, strict=True)))
        for code in codes:
            name = "mean" if code is None else str(target.states[code])
            labels = [*map(str, held.values()), *[name] * (len(codes) > 1 or not groups)]
            look = canvas.styled(style, color=next(colors), label=plain(", ".join(labels)))
            y = np.array([_response(posterior, code) for posterior in posteriors], float)
            _draw_response(ax, along, x, y.T, look, code is None, not groups)
            if rows:
                shade = look["color"] if groups or code is not None else GREY
                _draw_data(ax, along, rows[along.name], rows[target.name], code, shade)
    _label(ax, along, target, x)
    canvas.legend(ax, ", ".join(str(group.name) for group in groups) or None)
    return ax


def _places(joint: JointLike, along: Variable, columns: Columns) -> Floats:
    """Where the curve is computed: evenly, at quantiles, and at any atoms."""
    if isinstance(along, Discrete):
        return np.arange(float(len(along.states)))
    density = Density.of(joint.marginal(along.name))
    low, high = Observations.of(columns[along.name]).range() if columns else density.range()
    x = np.concatenate([np.linspace(low, high, _POINTS), density.quantiles[::5]])
    x = curves.off_atoms(along, x[(low <= x) & (x <= high)])
    return np.union1d(x, [atom for atom in density.masses() if low <= atom <= high])


def _posterior(joint: JointLike, values: Mapping[Name, Any]) -> Any:
    with suppress(ImpossibleEvidenceError):
        return joint.given(values)
    return None


def _response(posterior: Any, code: int | None) -> list[float]:
    """A band's low end, its curve and its high end. A state's probability has no band."""
    if posterior is None:
        return [np.nan] * 3
    if code is None:
        return np.insert(posterior.icdf(_BAND, False), 1, posterior.mean()).tolist()
    return [posterior[posterior.variable.states[code]]] * 3


def _matching(columns: Columns, codes: Mapping[Name, int]) -> Columns:
    if not columns or not codes:
        return columns
    kept = np.all([columns[name] == code for name, code in codes.items()], axis=0)
    return {name: column[kept] for name, column in columns.items()} if kept.any() else {}


def _draw_response(
    ax: Axes, along: Variable, x: Floats, y: Floats, look: Style, has_band: bool, names_band: bool
) -> None:
    """A line with its band; but at states and atoms, points with bars."""
    is_point = np.isin(x, x if isinstance(along, Discrete) else along.atoms_as(False))
    band: Style = {"color": look["color"], "label": _BAND_LABEL if names_band else None}
    if not is_point.all():
        ax.plot(x[~is_point], y[1, ~is_point], **canvas.styled(look, zorder=3))
        if has_band:
            ax.fill_between(x[~is_point], *y[::2, ~is_point], alpha=0.2, linewidth=0, **band)
        look, band = look | {"label": None}, band | {"label": None}
    if is_point.any():
        ax.plot(
            x[is_point], y[1, is_point], **canvas.styled(look, marker="o", linestyle="", zorder=3)
        )
        if has_band:
            ax.vlines(x[is_point], *y[::2, is_point], alpha=0.6, **band)


def _draw_data(
    ax: Axes, along: Variable, x: np.ndarray, y: np.ndarray, code: int | None, color: Any
) -> None:
    """The rows themselves; or for a state, its share in bins that hold equally many."""
    if code is None:
        x, y = thinned(x).astype(float), thinned(y)
        if isinstance(along, Discrete):
            x += np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        ax.scatter(x, y, 7, color=color, alpha=0.45, linewidths=0)
        return
    levels = np.linspace(0, 1, min(int(len(x) ** 0.4) + 2, _MAX_BINS + 1))[1:-1]
    bins = x if isinstance(along, Discrete) else np.searchsorted(np.quantile(x, levels), x)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    means = (np.bincount(bins, values) / counts for values in (x, y == code))
    ax.scatter(*means, s=22, facecolors="none", edgecolors=color)  # type: ignore[misc]


def _label(ax: Axes, along: Variable, target: Variable, x: Floats) -> None:
    ax.set_xlabel(plain(along.name))
    if isinstance(along, Discrete):
        canvas.label_ticks(ax.xaxis, along.states)
    else:
        ax.set_xlim(curves.padded((x[0], x[-1]), 0.02))
    if isinstance(target, Continuous):
        ax.set_ylabel(plain(target.name))
    else:
        event = f"{target.name} = {target.states[1]}" if len(target.states) == 2 else target.name
        ax.set(ylabel=plain(f"P({event})"), ylim=(-0.02, 1.02))
