"""A DAG in layers, after Sugiyama: layers, then an order within each, then positions.

An arc that spans layers passes each through a dummy node, which keeps it clear of the real ones.
A link is an arc, or a part of one, between layers that are next to each other.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy import optimize

_ORDERING_SWEEPS = 12
_PLACING_SWEEPS = 40


@dataclass(frozen=True)
class DummyNode:
    """Where the arcs from one parent pass through a layer, all together."""

    parent: Hashable
    layer: int


class LayeredGraph:
    """The real and dummy nodes of each layer, ordered so that few links cross."""

    def __init__(self, dag: nx.DiGraph) -> None:
        depth = _depths(dag)
        self.links = nx.empty_graph(dag, nx.DiGraph)
        for a, b in dag.edges:
            dummies = (DummyNode(a, layer) for layer in range(depth[a] + 1, depth[b]))
            nx.add_path(self.links, [a, *dummies, b])
        self.layers: list[list[Hashable]] = [[] for _ in range(max(depth.values()) + 1)]
        # Depth first, so that relatives start side by side.
        for item in nx.dfs_preorder_nodes(self.links.to_undirected(as_view=False)):
            self.layers[item.layer if isinstance(item, DummyNode) else depth[item]].append(item)
        self._reduce_crossings()

    def _places(self) -> dict[Hashable, int]:
        return {item: place for layer in self.layers for place, item in enumerate(layer)}

    def crossings(self) -> int:
        places, count = self._places(), 0
        for layer in self.layers:
            ends = [(places[a], places[b]) for a, b in self.links.out_edges(layer)]
            above, below = np.reshape(ends, (-1, 2)).T
            count += int(((above[:, None] < above) & (below[:, None] > below)).sum())
        return count

    def _reduce_crossings(self) -> None:
        """The barycentre heuristic: sort by neighbours' mean place, down and up; keep the best."""
        best = self.crossings(), [list(layer) for layer in self.layers]
        places = self._places()
        for sweep in range(_ORDERING_SWEEPS):
            neighbours = self.links.succ if sweep % 2 else self.links.pred
            for layer in self.layers[:: -1 if sweep % 2 else 1]:
                means = {
                    i: np.mean([places[n] for n in neighbours[i]]) for i in layer if neighbours[i]
                }
                movable = iter(sorted(means, key=means.__getitem__))
                layer[:] = [next(movable) if item in means else item for item in layer]
                places.update(zip(layer, itertools.count()))
            for layer in self.layers:
                self._swap_neighbours(layer, places)
            if (count := self.crossings()) <= best[0]:
                best = count, [list(layer) for layer in self.layers]
        self.layers = best[1]

    def _swap_neighbours(self, layer: list[Hashable], places: dict[Hashable, int]) -> None:
        """Swap items that are side by side wherever that undoes more crossings than it makes."""
        for place in [*range(len(layer) - 1), *reversed(range(len(layer) - 1))]:
            left, right = layer[place : place + 2]
            gain = sum(
                (places[a] > places[b]) - (places[a] < places[b])
                for side in (self.links.pred, self.links.succ)
                for a, b in itertools.product(side[left], side[right])
            )
            # Other things equal, what has links onwards belongs in the middle.
            onwards = bool(self.links.succ[left]) - bool(self.links.succ[right])
            if (gain, onwards * (len(layer) - 2 - 2 * place)) > (0, 0):
                layer[place : place + 2] = right, left
                places[right], places[left] = place, place + 1

    def positions(self, breadth: Callable[[Hashable], float]) -> dict[Hashable, float]:
        """Each item's centre along its layer: as near its neighbours as the breadths allow."""
        packed = [
            np.cumsum(sizes) - sizes / 2
            for sizes in (np.array([*map(breadth, layer)]) for layer in self.layers)
        ]
        x = {
            item: offset - offsets.mean()
            for layer, offsets in zip(self.layers, packed, strict=True)
            for item, offset in zip(layer, offsets, strict=True)
        }
        # Dummy nodes pull hardest on each other, which straightens long arcs.
        pulls = {
            item: [
                (other, 2 ** (isinstance(item, DummyNode) + isinstance(other, DummyNode)))
                for other in nx.all_neighbors(self.links, item)
            ]
            for item in x
        }
        pairs = list(zip(self.layers, packed, strict=True))
        for sweep in range(_PLACING_SWEEPS):
            for layer, offsets in pairs[:: -1 if sweep % 2 else 1]:
                # A faint pull to the middle keeps parts that are not linked together.
                weights = np.array([0.05 + sum(w for _, w in pulls[item]) for item in layer])
                sums = np.array([sum(w * x[n] for n, w in pulls[item]) for item in layer])
                # Less the packed offsets, not overlapping is the same as not decreasing.
                fitted = optimize.isotonic_regression(sums / weights - offsets, weights=weights).x
                x.update(zip(layer, fitted + offsets, strict=True))
        return x


def _depths(dag: nx.DiGraph) -> dict[Hashable, int]:
    """Layers that make the arcs as short as can be, save that a crowded one spills downwards."""
    ideal = dict.fromkeys(dag, 0.0)
    if dag.edges:  # a linear program: least total length, each arc at least one layer long
        spans = nx.incidence_matrix(dag, oriented=True).T
        lengths = np.asarray(spans.sum(axis=0)).ravel() + 0.1 / len(dag)
        solution = optimize.linprog(lengths, -spans, -np.ones(spans.shape[0]), method="highs-ds")
        ideal = dict(zip(dag, solution.x, strict=True))
    capacity = max(8, math.ceil(2 * math.sqrt(len(dag))))
    depths: dict[Hashable, int] = {}
    filled: Counter[int] = Counter()
    for node in sorted(dag, key=lambda n: (not dag.degree(n), round(ideal[n]), -dag.out_degree(n))):
        least = max([round(ideal[node]), *(depths[parent] + 1 for parent in dag.pred[node])])
        # Moving a node with several parents drags as many arcs through the layer.
        room = capacity * (3 if dag.in_degree(node) > 1 else 1)
        depths[node] = next(d for d in itertools.count(least) if filled[d] < room)
        filled[depths[node]] += 1
    used = sorted(filled)
    return {node: used.index(depth) for node, depth in depths.items()}
