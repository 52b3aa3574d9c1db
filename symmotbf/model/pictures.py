"""The ways into `plots`, which loads Matplotlib and so is imported on use."""

from __future__ import annotations

from typing import Any

from symmotbf.model.model import Model


def plot_graph(dag: Any, ax: Any = None) -> Any:
    """Draw a DAG in layers, and return the Matplotlib axes.

    Parameters
    ----------
    dag
        A DiGraph, a list of (parent, child) arcs, or a network, whose discrete nodes are drawn
        square and continuous ones round. A pair of opposite arcs is drawn as a plain line.
    ax
        Where to draw, to scale. By default a new figure is as large as the labels need.
    """
    from symmotbf.display import plots

    return plots.plot_graph(dag, ax)


def plot_marginals(network: Model, evidence: Any, names: Any, **style: Any) -> Any:
    from symmotbf.display import plots

    return plots.plot_marginals(network, evidence, names, **style)
