"""The default conditional of a continuous child: a blend of experts, written in splines.

One expert is a tree on the child's normal scores. The other is a trend on the scale that suits
it best, with a tree on its residuals. Their weights maximise the leave-one-out likelihood.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.densities.spline import Splines, mixture_weights, subdivided
from symmotbf.densities.support import Support
from symmotbf.learning.conditionals.boxes import overlay
from symmotbf.learning.conditionals.experts import Expert, fit_expert
from symmotbf.learning.conditionals.family import Family
from symmotbf.learning.conditionals.frequencies import shrunk_frequencies
from symmotbf.learning.conditionals.trend import best_line, fit_trend
from symmotbf.learning.data.scales import NORMAL, Scales
from symmotbf.learning.data.table import ContinuousColumn, thinned
from symmotbf.model.cpds.tree import TreeCPD

LEAST_ROWS = 8  # With fewer complete rows in the body, its shape ignores the parents.
_MAX_JUDGES = 10_000
_LEAST_GAIN = 0.005  # nats a row that a blend must gain for each doubling of its leaves
_LOCATION_STEP = 0.2  # in residual deviations; rounding to it costs 0.002 nats a row

# The (cells, degree) to try, simplest first. The degree rises before the pieces pass a dozen.
_SHAPES = ((3, 3), (6, 3), (6, 5), (12, 3), (12, 5), (12, 7), (24, 3), (24, 5), (48, 3), (96, 3))


@dataclass(frozen=True)
class _Part:
    """An expert with its weight, and where some rows or leaves stand in it."""

    expert: Expert
    weight: float
    nodes: Ints
    locations: Floats

    def masses(self, scales: Scales, edges: Floats, which: Ints) -> Floats:
        """The share of the body that lies in each bin, for each of `which`."""
        at = scales.at(self.expert.scale, edges)
        masses = np.diff(self.expert.cdf(self.nodes[which], self.locations[which], at)) + 1e-14
        return masses / masses.sum(axis=1, keepdims=True)


def fit_splines(family: Family) -> TreeCPD:
    """A CPD whose leaves are mixtures of the same B-splines, tails and atoms."""
    child = family.child
    assert isinstance(child, ContinuousColumn)
    support, scales = child.support, child.scales
    body = family.among(family.rows[scales.in_body[family.rows]])
    if len(body.rows) < LEAST_ROWS:
        body = Family(child, (), (), np.flatnonzero(scales.in_body))
    parts = _fit_experts(body, scales)
    experts = [part.expert for part in parts]

    n_classes = len(support.atoms) + 1
    trees = [expert.tree for expert in experts]
    if n_classes > 1:
        trees.insert(0, family.tree_for_classes(child.atom_codes[family.rows], n_classes))
    last = experts[-1]
    boxes = overlay(trees, last.trend, _LOCATION_STEP * last.deviations)
    leaves = [
        _Part(part.expert, part.weight, nodes, boxes.locations * (part.expert is last))
        for part, nodes in zip(parts, boxes.nodes.T[-len(parts) :], strict=True)
    ]

    splines, edges = _choose_splines(child, parts, len(body.rows))
    components = splines.bin_masses(edges)
    project = _projection(components)
    weights = np.zeros((len(boxes.nodes), splines.size))
    for part in leaves:
        # Each expert has far fewer distinct densities than the overlay has leaves.
        keys = part.nodes + 1j * part.locations
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        weights += part.weight * project(part.masses(scales, edges, first))[copies]
    # A thin share of the marginal bounds the cost of a row that no leaf expects.
    marginal = components @ (child.empirical.histogram(edges) / components.sum(axis=0))
    floor = 0.3 / (len(body.rows) + 1)
    weights = (1 - floor) * weights + floor * (marginal / marginal.sum() + 1 / splines.size) / 2

    classes = np.ones((len(weights), 1))
    n_parameters = scales.n_parameters + max(expert.n_parameters for expert in experts)
    if n_classes > 1:
        by_node, _ = shrunk_frequencies(trees[0], child.atom_codes[family.rows], n_classes)
        classes = by_node[boxes.nodes[:, 0]]
        n_parameters += trees[0].n_leaves * (n_classes - 1)
    tails = _tail_shares(child, weights, components, edges)
    shares = np.column_stack([tails[0], 1 - tails.sum(axis=0), tails[1]]) * classes[:, :1]
    basis, rows = support.mix(
        splines.knots.tolist(),
        splines.terms,
        splines.coefficients(weights),
        np.hstack([shares, classes[:, 1:]]),
    )
    return family.cpd(boxes.root, rows, basis, n_parameters)


def _fit_experts(family: Family, scales: Scales) -> list[_Part]:
    """The experts that earn a weight, placed at a sample of the rows. Only the last has a trend."""
    values, log_slopes = scales.of_rows(family.rows)
    judges = thinned(len(family.rows), _MAX_JUDGES)
    if family.parents:
        cells = [cell[judges] for cell in family.cells]
        scale, *_ = best_line(family.axes, cells, values[:, judges], log_slopes[:, judges].sum(1))
        trend, residuals = fit_trend(family.ladders(), family.codes, values[scale], scale)
        plans = [(NORMAL, None, values[NORMAL]), (scale, trend, residuals)]
    else:
        plans = [(scale, None, on_scale) for scale, on_scale in enumerate(values)]
    fits, held_out = [], []
    for scale, line, residuals in plans:
        tree = family.tree_for_values(residuals)
        expert, density = fit_expert(scale, line, tree, residuals, judges)
        nodes = tree.leaf_of[judges]
        locations = line.at([c[judges] for c in family.codes]) if line else np.zeros(len(judges))
        # The mass that an expert puts beyond the data goes back to the body.
        inside = np.diff(expert.cdf(nodes, locations, scales.maps[scale][[0, -1]]))[:, 0]
        held_out.append(density * np.exp(log_slopes[scale, judges]) / np.maximum(inside, 0.1))
        fits.append((expert, nodes, locations))
    weights = mixture_weights(np.array(held_out), np.ones(len(judges)), 0.1, steps=25)
    alone = np.log(held_out).mean(axis=1)
    # With few rows the gain is too uncertain to go by, and blending is the safer choice.
    gain = np.log(weights @ held_out).mean() - alone.max() + 3 / len(judges)
    if family.parents and gain < _LEAST_GAIN * math.log2(1 + fits[0][0].tree.n_leaves):
        weights = np.eye(len(alone))[alone.argmax()]
    return [
        _Part(expert, weight, nodes, locations)
        for (expert, nodes, locations), weight in zip(fits, weights / weights.sum(), strict=True)
        if weight
    ]


def _choose_splines(
    child: ContinuousColumn, parts: Sequence[_Part], n_rows: int
) -> tuple[Splines, Floats]:
    """The simplest splines that lose little of the blend, and the bins to fit them on."""
    cuts = child.knots(96)
    edges = subdivided(cuts, max(2, 192 // len(cuts)) * (1 + (n_rows >= 1000)))
    sample = thinned(len(parts[0].nodes), 48)
    masses = sum(part.weight * part.masses(child.scales, edges, sample) for part in parts)
    masses = np.asarray(masses)
    entropy = -(masses * np.log(masses)).sum(axis=1).mean()
    best: tuple[float, Splines] | None = None
    for cells, degree in _SHAPES:
        splines = Splines(child.knots(cells), degree)
        # In nats a row. With few rows, a formula of more than a dozen pieces has to gain a lot.
        pieces = len(splines.terms)
        cost = 1e-4 * splines.size + (0.1 * pieces + 2 * max(pieces - 14, 0)) / n_rows
        if best and cost >= best[0]:
            continue
        components = splines.bin_masses(edges)
        fitted = _projection(components)(masses) @ components
        cost -= (masses * np.log(fitted + 1e-300)).sum(axis=1).mean() + entropy
        if not best or cost < best[0]:
            best = cost, splines
    assert best is not None
    return best[1], edges


def _projection(components: Floats) -> Callable[[Floats], Floats]:
    """The map from rows of bin masses to the weights of the nearest mixtures of `components`.

    Least squares is sharp but can go negative; a few EM steps on the divergence mend that.
    """
    shares = components / components.sum(axis=0)
    gram = shares @ components.T
    sharpen = np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), np.eye(len(gram)))

    def project(masses: Floats) -> Floats:
        blurred = masses @ shares.T
        start = np.maximum(blurred @ sharpen, 0.02 * blurred)
        return mixture_weights(components, masses, 0, steps=2, start=start)

    return project


def _tail_shares(
    child: ContinuousColumn, weights: Floats, components: Floats, edges: Floats
) -> Floats:
    """Each leaf's mass in the lower and the upper tail: most where its body nears that end."""
    support: Support = child.support
    counts = child.empirical.histogram(edges)
    shares = np.zeros((2, len(weights)))
    for side, tail, distances in (
        (0, support.lower, edges[:-1] - support.low),
        (1, support.upper, support.high - edges[1:]),
    ):
        if tail:
            nearness = np.exp(-np.minimum(distances / tail.scale, 50))
            ratio = weights @ (components @ nearness) / (counts @ nearness + 1e-3) * counts.sum()
            shares[side] = np.minimum((0.05 + 0.95 * ratio) / (counts.sum() + 2), 0.25)
    return shares
