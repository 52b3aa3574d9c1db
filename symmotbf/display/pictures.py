"""The two public functions of `plots`, which loads Matplotlib and so is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_graph(dag: object, ax: Axes | None = None) -> Axes:
    """Draw a DAG in layers, and return the Matplotlib axes.

    Parameters
    ----------
    dag
        A DiGraph, a list of (parent, child) arcs, or a network, whose discrete nodes are drawn
        square and continuous ones round. A pair of opposite arcs is drawn as a plain line.
    ax
        Where to draw, to scale. By default a new figure is as large as the labels need.
    """
    from symmotbf.display.plots.graph import plot_graph as draw

    return draw(dag, ax)


def plot_potential(
    potential: Any, ax: Axes | None = None, ranges: Any = None, **style: Any
) -> Axes:
    """Draw a potential of one or two continuous variables as a curve or a map, and return the axes.

    `ranges` has `(low, high)` by name, which an unbounded variable needs. `style` is Matplotlib's.
    """
    from symmotbf.display.plots.potential import plot_potential as draw

    return draw(potential, ax, ranges, **style)
