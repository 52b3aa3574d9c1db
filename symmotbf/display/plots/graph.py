"""The DAG, drawn in layers. All lengths are in points, at the picture's natural size."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import networkx as nx
import numpy as np
from matplotlib import font_manager, patches, path, text, textpath
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from numpy.typing import ArrayLike

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable, as_tuple
from symmotbf.checks import check_acyclic
from symmotbf.display.plots import canvas
from symmotbf.display.plots.layout import DummyNode, LayeredGraph
from symmotbf.display.protocols import NetworkLike
from symmotbf.errors import SymMoTBFError, TooLargeError

MAX_NODES = 500
_FONT_SIZE = 10
_LINE_CHARACTERS = 18
_NODE_GAP, _DUMMY_BREADTH, _LAYER_GAP, _MARGIN = 12, 7, 32, 6
_HEAD_LENGTH, _HEAD_WIDTH = 6.5, 4.6
_ARC_COLOR = "0.3"
# For each kind of variable: its name in the key, its fill, its outline, and its corners' radius.
_LOOKS = {
    Discrete: ("discrete", "#fdebd3", "#b8701b", 0.01),
    Continuous: ("continuous", "#dcebf7", "#2a6a9e", 10),
    type(None): ("", "0.95", "0.35", 4),
}


class _NodeText(text.Text):
    """Text that shrinks with the picture, so that it stays inside its node on any axes."""

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (1, 0)])
        scale = (right - left) / renderer.points_to_pixels(1)
        self.set_fontsize(_FONT_SIZE * min(scale, 1.5))
        super().draw(renderer)


class _Placement(NamedTuple):
    """Coordinates along a layer and then across the layers, whichever way those run."""

    is_sideways: bool
    sizes: dict[Hashable, Floats]
    centres: dict[Hashable, Floats]
    thickness: dict[Hashable, float]  # of each item's layer

    def on_page(self, points: ArrayLike) -> Floats:
        along, across = np.moveaxis(np.asarray(points, float), -1, 0)
        return np.stack([across, -along] if self.is_sideways else [along, -across], axis=-1)

    def corners(self) -> Floats:
        """The least and the greatest x and y."""
        ends = [c + s * self.sizes[item] / 2 for item, c in self.centres.items() for s in (-1, 1)]
        points = self.on_page(ends)
        return np.array([points.min(axis=0) - _MARGIN, points.max(axis=0) + _MARGIN])

    def relative_size(self) -> float:
        """How much larger than a figure in a paper it is."""
        return max(np.ptp(self.corners(), axis=0) / (460, 460 if self.is_sideways else 520))


def plot_graph(structure: object, ax: Axes | None = None) -> Axes:
    """Draw a DiGraph, a list of arcs, or a network, whose nodes then show their kinds."""
    variables: Mapping[Name, Variable] = {}
    if isinstance(structure, NetworkLike):
        variables, structure = structure.variables, structure.graph
    dag, two_way = _oriented(structure)
    labels = {node: _wrapped(" ".join(map(str, as_tuple(node)))) for node in dag}
    graph, sizes = LayeredGraph(dag), {node: _size(label) for node, label in labels.items()}
    down, sideways = (_place(graph, sizes, is_sideways) for is_sideways in (False, True))
    placement = down if down.relative_size() <= max(1, sideways.relative_size()) else sideways
    looks = {node: _LOOKS[type(variables.get(node))] for node in dag}
    keys = sorted({look for look in looks.values() if look[0]}, reverse=True)
    (left, bottom), (right, top) = placement.corners()
    if len(keys) > 1:  # room for the key
        middle, bottom = (left + right) / 2, bottom - 30
        left, right = min(left, middle - 78), max(right, middle + 78)
    ax = canvas.axes_or_new(ax, ((right - left) / 72 + 0.1, (top - bottom) / 72 + 0.1))
    _draw_arcs(ax, graph, placement, two_way)
    for node, label in labels.items():
        x, y = centre = placement.on_page(placement.centres[node])
        _draw_box(ax, centre, sizes[node], looks[node])
        ax.add_artist(_NodeText(x, y, canvas.plain(label), ha="center", va="center", color="0.1"))
    for look, offset in zip(keys if len(keys) > 1 else (), (-66, -2), strict=False):
        _draw_box(ax, np.array([middle + offset + 6, bottom + 10]), np.array([13, 9]), look)
        ax.add_artist(
            _NodeText(middle + offset + 16, bottom + 10, look[0], va="center", color="0.4")
        )
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return ax


def _oriented(structure: object) -> tuple[nx.DiGraph, set[frozenset]]:
    """A DAG, and its arcs that were given both ways, as those of an equivalence class are."""
    refusal = SymMoTBFError(
        f"expected a network, a DiGraph or a list of (parent, child) pairs, not {structure!r}"
    )
    if isinstance(structure, nx.Graph) and not structure.is_directed():
        raise SymMoTBFError("only a DiGraph can be drawn in layers; print a PAG to see its marks")
    if isinstance(structure, str):
        raise refusal
    try:
        dag = nx.DiGraph(structure)
    except (nx.NetworkXError, TypeError, ValueError):
        raise refusal from None
    if not dag:
        raise SymMoTBFError("the graph has no nodes to draw")
    if len(dag) > MAX_NODES:
        raise TooLargeError(f"a picture holds up to {MAX_NODES} nodes, not {len(dag)}")
    two_way = [(a, b) for a, b in dag.edges if a != b and dag.has_edge(b, a)]
    dag.remove_edges_from(two_way)
    check_acyclic(dag, "the graph")
    order = {node: place for place, node in enumerate(nx.topological_sort(dag))}
    dag.add_edges_from((a, b) for a, b in two_way if order[a] < order[b])
    return dag, set(map(frozenset, two_way))


def _wrapped(name: str) -> str:
    """A long name on several lines, broken after spaces, underscores and hyphens."""
    lines = [""]
    for word in re.split(r"(?<=[\s_-])", name):
        if lines[-1] and len(lines[-1] + word.rstrip()) > _LINE_CHARACTERS:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def _size(label: str) -> Floats:
    """The width and height of a node."""
    font, lines = font_manager.FontProperties(size=_FONT_SIZE), label.split("\n")
    measure = textpath.text_to_path.get_text_width_height_descent
    width = max(measure(line or " ", font, ismath=False)[0] for line in lines)
    return np.array([max(1.04 * width + 14, 28), 1.25 * _FONT_SIZE * len(lines) + 9])


def _place(graph: LayeredGraph, sizes: Mapping[Hashable, Floats], is_sideways: bool) -> _Placement:
    turned = {
        item: sizes.get(item, np.zeros(2))[:: -1 if is_sideways else 1] for item in graph.links
    }
    along = graph.positions(
        lambda item: _DUMMY_BREADTH if isinstance(item, DummyNode) else turned[item][0] + _NODE_GAP
    )
    centres: dict[Hashable, Floats] = {}
    thickness: dict[Hashable, float] = {}
    start = 0.0
    for layer in graph.layers:
        own = max(turned[item][1] for item in layer)
        centres |= {item: np.array([along[item], start + own / 2]) for item in layer}
        thickness |= dict.fromkeys(layer, own)
        # Links that run far sideways need more room, or they would lie on top of each other.
        shifts = [abs(along[a] - along[b]) for a, b in graph.links.out_edges(layer)]
        start += own + max(_LAYER_GAP, min(1.5 * math.sqrt(sum(shifts)), 220))
    return _Placement(is_sideways, turned, centres, thickness)


def _draw_box(ax: Axes, centre: Floats, size: Floats, look: tuple[str, str, str, float]) -> None:
    _, fill, outline, radius = look
    shape = patches.BoxStyle("round", pad=0, rounding_size=min(radius, size[1] / 2))
    (x, y), (width, height) = centre - size / 2, size
    ax.add_patch(
        patches.FancyBboxPatch((x, y), width, height, shape, fc=fill, ec=outline, zorder=2)
    )


def _ports(
    graph: LayeredGraph, placement: _Placement, item: Hashable, side: int
) -> dict[Hashable, Floats]:
    """Where each link meets an item: from the layer before (-1), or to the one after (+1)."""
    neighbours = (graph.links.succ if side > 0 else graph.links.pred)[item]
    ordered = sorted(neighbours, key=lambda other: placement.centres[other][0])
    breadth, depth = placement.sizes[item]
    room = max(breadth - (8 if placement.is_sideways else 18), 0)
    step = min(9, room / max(len(ordered) - 1, 1)) * (side < 0 or not placement.is_sideways)
    shifts = step * (np.arange(len(ordered)) - (len(ordered) - 1) / 2)
    return {
        other: placement.centres[item] + (shift, side * depth / 2)
        for other, shift in zip(ordered, shifts, strict=True)
    }


def _draw_arcs(
    ax: Axes, graph: LayeredGraph, placement: _Placement, two_way: set[frozenset]
) -> None:
    """Links run straight through the layers and bend only between them, where no node is."""
    leaving, arriving = (
        {item: _ports(graph, placement, item, side) for item in graph.links} for side in (1, -1)
    )
    codes = [path.Path.MOVETO, path.Path.LINETO, *[path.Path.CURVE4] * 3, path.Path.LINETO]
    for a, b in graph.links.edges:
        start, end = leaving[a][b], arriving[b][a]
        parent = a.parent if isinstance(a, DummyNode) else a
        has_head = not isinstance(b, DummyNode) and frozenset((parent, b)) not in two_way
        stop = end - (0, _HEAD_LENGTH * has_head)
        first = placement.centres[a][1] + placement.thickness[a] / 2
        last = min(placement.centres[b][1] - placement.thickness[b] / 2, stop[1])
        halfway = (first + last) / 2
        bend = [(start[0], first), (start[0], halfway), (end[0], halfway), (end[0], last)]
        line = path.Path(placement.on_page(np.vstack([start, bend, stop])), codes)
        ax.add_artist(patches.PathPatch(line, fill=False, edgecolor=_ARC_COLOR, linewidth=0.8))
        if has_head:
            head = [end, stop - (_HEAD_WIDTH / 2, 0), stop - (-_HEAD_WIDTH / 2, 0)]
            ax.add_artist(patches.Polygon(placement.on_page(head), color=_ARC_COLOR, linewidth=0))
