"""Figures with a panel for each variable: marginals, and the cross-check."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symmotbf.algebra.variables import Discrete, Name, as_tuple
from symmotbf.checks import require_numbers
from symmotbf.display.plots import canvas, curves, univariate
from symmotbf.display.plots.canvas import GREY, PALE, Style, plain
from symmotbf.display.plots.curves import Density
from symmotbf.display.plots.observations import Observations
from symmotbf.display.protocols import ContinuousLike, DiscreteLike, NetworkLike
from symmotbf.errors import SymMoTBFError, TooLargeError

MAX_PANELS = 120
_OBSERVED: Style = {"color": "C1", "label": "observed"}


def _check_count(count: int) -> None:
    if not count:
        raise SymMoTBFError("there is nothing to draw: name at least one variable")
    if count > MAX_PANELS:
        raise TooLargeError(f"a figure holds up to {MAX_PANELS} variables, not {count}; name some")


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure, axes = canvas.figure_of(rows, columns, (3.0 * columns + 0.4, 2.2 * rows + 0.5))
    for ax in axes.flat[count:]:
        ax.remove()
    return figure, list(axes.flat[:count])


def _finish(figure: Figure) -> Figure:
    """Give all panels one legend."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        for scale in (ax, *ax.child_axes):
            scale.tick_params(labelsize="small")
            scale.yaxis.label.set(fontsize="small", color="0.35")
        handles, labels = ax.get_legend_handles_labels()
        entries = dict(zip(labels, handles, strict=True)) | entries
    if len(entries) > 1:
        labels = sorted(entries, key=["prior", "posterior", "observed", *entries].index)
        handles = [entries[label] for label in labels]
        figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    return figure


def plot_marginals(
    network: NetworkLike, evidence: Any = None, names: object = None, **style: Any
) -> Figure:
    """Draw each variable's distribution before and after evidence, and return the figure.

    Parameters
    ----------
    names
        The variables to draw; by default all.
    **style
        Matplotlib's options for the posteriors' lines and bars, such as `color`.
    """
    require_numbers(network.parameters, "a picture")
    names = list(network.variables if names is None else map(network.name, as_tuple(names)))
    _check_count(len(names))
    after = network.marginals(evidence)
    given = {} if evidence is None else {network.name(k): v for k, v in evidence.items()}
    require_numbers([v for v in given.values() if isinstance(v, sympy.Symbol)], "a picture")
    # Inputs have no distribution, so even the prior is given their values.
    inputs = {name: value for name, value in given.items() if name in network.inputs}
    before = network.marginals(inputs) if len(inputs) < len(given) else {}
    figure, axes = _panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        variable, prior = network.variables[name], before.get(name)
        if name in after:
            look = canvas.styled(style, color="C0", label="posterior")
            draw = _draw_states if isinstance(variable, Discrete) else _draw_densities
            draw(ax, prior, after[name], look)
        elif isinstance(variable, Discrete):
            _draw_states(ax, prior, network.query(name, evidence), _OBSERVED)
        else:
            _draw_observed(ax, prior, given[name] if name in given else network.inputs[name].value)
            ax.set_xlabel(plain(name))
    return _finish(figure)


def _draw_states(
    ax: Axes, prior: DiscreteLike | None, posterior: DiscreteLike, style: Style
) -> None:
    shown = [(prior, {"color": PALE, "label": "prior"}), (posterior, style)]
    series = [(univariate.probabilities(d), look) for d, look in shown if d is not None]
    univariate.draw_bars(ax, posterior.variable, series)


def _draw_prior(ax: Axes, prior: ContinuousLike | None, beside: curves.Range) -> curves.Range:
    """Draw a prior, if there is one, and return a range that covers it and what goes beside it."""
    if prior is None:
        return curves.padded(beside)
    density = Density.of(prior)
    extent = curves.padded(curves.covering(density.range(), beside))
    univariate.draw_density(ax, density, extent, 0.25, False, color=GREY, lw=0.8, label="prior")
    return extent


def _draw_densities(
    ax: Axes, prior: ContinuousLike | None, posterior: ContinuousLike, style: Style
) -> None:
    density = Density.of(posterior)
    univariate.draw_density(ax, density, _draw_prior(ax, prior, density.range()), 0.15, **style)


def _draw_observed(ax: Axes, prior: ContinuousLike | None, value: Any) -> None:
    x = float(getattr(value, "low", value))  # an interval may have shrunk to a point
    ax.set_xlim(_draw_prior(ax, prior, (x, x)))
    ax.axvline(x, linewidth=2.2, **_OBSERVED)
    if prior is None:
        ax.set_yticks([])


def plot_cross_check(
    exact: Mapping[Name, Any], sampled: Mapping[Name, Any], kind: str = "pdf", **style: Any
) -> Figure:
    """Draw each exact posterior over its weighted sample, and return the figure.

    With `kind="cdf"`, numeric variables are drawn as distribution functions.
    """
    kind = canvas.checked_kind(kind, ("pdf", "cdf"), "a cross-check")
    _check_count(len(exact))
    figure, axes = _panels(len(exact))
    for ax, (name, posterior) in zip(axes, exact.items(), strict=True):
        draws = sampled[name]
        sample = Observations(draws.encoded(), draws.weights / np.sum(draws.weights), "sampled")
        own_kind = kind if kind in univariate.kinds_of(posterior.variable) else "pdf"
        look = canvas.styled(style, color="C0", label="exact")
        univariate.draw_univariate(ax, posterior, sample, own_kind, **look)
    return _finish(figure)
