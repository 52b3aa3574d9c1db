"""A regression model tabulated at its inputs' knots, and its densities as weights of B-splines.

The child is a mixture of normals on some `Scale`. Each normal's location, log deviation and logit
is an additive function of the inputs. That is a mixture of experts (Jacobs et al., 1991).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from symmotbf.algebra import maps
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.splines import spline_densities
from symmotbf.algebra.variables import Continuous
from symmotbf.model.cpds.scales import Scale

# Normals whose locations lie a step apart blend into one smooth mode if each has at least this
# share of the step's square as its variance. The same holds for the splines that one covers.
LEAST_VARIANCE_FOR_A_STEP = 0.2
LOG_DEVIATIONS = -700, 700  # beyond which a deviation is no float
_CHUNK_ENTRIES = 1 << 16  # small enough to stay in the processor's cache
_MOST_FOR_TAILS = 0.1  # of a normal's variance, that it gives back for wider splines further out
_MAX_SHIFTS = 8  # splines by which a density may move to keep its mean
_FLOOR_WIDTH = 12  # Student's t with three degrees of freedom, at twice a density's deviation


class Term(NamedTuple):
    """The part of some functions that depends on these inputs: `loadings @ tables`."""

    inputs: tuple[int, ...]
    loadings: Floats  # (function, table)
    tables: Floats  # (table, knot or state of each input)


class Additive(NamedTuple):
    """Several functions of the inputs, each an intercept plus terms."""

    intercepts: Floats
    terms: tuple[Term, ...]

    def on_grid(self, sizes: Mapping[int, int]) -> Floats:
        """The functions, and then an axis for each input, of these sizes in rising order."""
        values = np.empty((len(self.intercepts), *sizes.values()))
        values.T[...] = self.intercepts
        for inputs, loadings, tables in self.terms:
            shape = [size if at in inputs else 1 for at, size in sizes.items()]
            values += np.tensordot(loadings, tables, 1).reshape(-1, *shape)
        return values


class Experts(NamedTuple):
    """Normals on one scale, which together have a `share` of the density.

    The `functions` are all their locations, then their log deviations, then their logits.
    """

    scale: Scale
    share: float
    functions: Additive

    def on_grid(self, sizes: Mapping[int, int]) -> tuple[Floats, Floats, Floats]:
        """Each normal's location, deviation and weight, at each combination of knots."""
        locations, logs, logits = np.split(self.functions.on_grid(sizes), 3)
        return locations, np.exp(logs.clip(*LOG_DEVIATIONS)), self.share * softmax(logits, axis=0)


class Projection:
    """Writes mixtures of normals as weights of the child's B-splines, with their own means.

    Each spline gets the mass of a bin around it. That adds variance, as does blending the densities
    of neighbouring knots; the normals give both back, as far as they stay smooth. A last small
    shift restores the mean.
    """

    def __init__(self, child: Continuous, knots: Floats) -> None:
        self.child, self.knots, self.basis = child, knots, spline_densities(child, knots)
        self.size = len(knots) + 1  # splines; the atoms come after them
        padded = np.pad(knots - knots[0], 2, "edge")
        self._edges = knots[0] + (padded[:-2] + padded[1:-1] + padded[2:]) / 3
        self._widths = np.diff(padded[:-2] + padded[1:-1] + padded[2:]) / 3
        self._variances = np.lib.stride_tricks.sliding_window_view(padded, 4).var(axis=1) / 5

    @cached_property
    def offsets(self) -> Floats:
        """The mean of each function of `basis`, less the first knot."""
        atoms = self.child.atoms_as(False)
        return self.basis.expansion @ maps.moments(self.basis.pieces, atoms, 1, self.knots[0])

    def weights(
        self,
        mixtures: Sequence[Experts],
        sizes: Mapping[int, int],
        n_knots: Mapping[int, int],
        noise: tuple[int, Floats] | None,
        floor: float,
    ) -> Floats:
        """The splines' weights at each combination of knots and states.

        Parameters
        ----------
        n_knots
            For each continuous input, how many of its values are knots; the rest are atoms.
        noise
            An input that has been rounded before, and the variance of that in its squared steps.
        floor
            The share of each density that goes to a heavy tail around it.
        """
        normals, means = [], np.zeros(1)
        for experts in mixtures:
            locations, deviations, shares = experts.on_grid(sizes)
            variances = _given_back(locations, deviations, list(sizes), n_knots, noise)
            flat = (a.reshape(len(a), -1) for a in (locations, deviations, variances, shares))
            for location, deviation, variance, share in zip(*flat, strict=True):
                mean = experts.scale.mean(location, deviation, self.knots[-1])
                means = means + share * (mean.clip(*self.knots[[0, -1]]) - self.knots[0])
                normals.append((*self._narrowed(experts.scale, location, variance), share))
        weights, step = np.zeros((len(means), self.size)), max(1, _CHUNK_ENTRIES // self.size)
        for start in range(0, len(means), step):
            rows = slice(start, start + step)
            for edges, location, deviation, share in normals:
                below = ndtr((edges - location[rows, None]) / deviation[rows, None])
                weights[rows] += (
                    np.diff(below) * (share[rows] / (below[:, -1] - below[:, 0]))[:, None]
                )
            weights[rows] = self._shifted(self._floored(weights[rows], floor), means[rows])
        return weights

    def _narrowed(self, scale: Scale, location: Floats, variance: Floats) -> tuple[Floats, ...]:
        """The bins' edges on a scale, and normals that allow for the variance of the splines."""
        edges = scale.of(self._edges)
        steps = np.diff(edges)
        steps[0] = min(steps[0], steps[1])  # a logarithm has no lower end
        middles = edges[1:] - steps / 2
        location = location.clip(middles[0], middles[-1])
        # Splines widen outward, so what they add is averaged over the normal, by Gauss–Hermite.
        places = location + np.sqrt(3 * variance) * np.array([[-1], [0], [1]])
        by_spline = steps**2 * (self._variances / self._widths**2 + 1 / 12)
        added = np.array([1, 4, 1]) @ np.interp(places, middles, by_spline) / 6
        added = np.minimum(
            added, np.interp(location, middles, by_spline) + _MOST_FOR_TAILS * variance
        )
        least = LEAST_VARIANCE_FOR_A_STEP * np.interp(location, middles, steps**2)
        ends = np.where(np.isinf(self.child.ends(False)), [-np.inf, np.inf], edges[[0, -1]])
        edges = np.concatenate([ends[:1], edges[1:-1], ends[1:]])
        return edges, location, np.sqrt(np.maximum(variance - added, least) + np.finfo(float).tiny)

    def _floored(self, weights: Floats, floor: float) -> Floats:
        """Each density's floor lies around its own mean, so a small group's mean stays small."""
        unit = self.knots[-1] - self.knots[0]
        offsets = self.offsets[: self.size] / unit
        squares = (offsets - (weights @ offsets)[:, None]) ** 2
        variances = np.einsum("nk,nk->n", weights, squares) + weights @ (self._variances / unit**2)
        tails = self._widths / (1 + squares / (_FLOOR_WIDTH * variances[:, None])) ** 2
        return (1 - floor) * weights + tails * (floor / tails.sum(axis=1, keepdims=True))

    def _shifted(self, weights: Floats, means: Floats) -> Floats:
        """The densities, with the share of each weight passed to a neighbour that gives `means`."""
        offsets, rows = self.offsets[: self.size], np.arange(len(means))
        steps = np.diff(offsets)
        for _ in range(_MAX_SHIFTS):
            own = weights[rows]
            errors = means[rows] - own @ offsets
            flows = np.where(errors[:, None] > 0, own[:, :-1], own[:, 1:])
            shares = errors / np.maximum(flows @ steps, np.finfo(float).eps * abs(errors) + 1e-300)
            flows *= shares.clip(-0.5, 0.5)[:, None]
            own[:, :-1] -= flows
            own[:, 1:] += flows
            weights[rows] = own
            if not (rows := rows[abs(shares) > 0.5]).size:
                break
        return weights


def _given_back(
    locations: Floats,
    deviations: Floats,
    inputs: list[int],
    n_knots: Mapping[int, int],
    noise: tuple[int, Floats] | None,
) -> Floats:
    """The variances less what blending adds: a sixth of a step's square, along each input."""
    added, least = np.zeros((2, *locations.shape))
    for at, count in n_knots.items():
        along = (
            np.moveaxis(a, 1 + inputs.index(at), -1)[..., :count] for a in (locations, added, least)
        )
        location, own_added, own_least = along
        steps = abs(np.diff(location))
        squares = np.concatenate([steps[..., :1], steps], -1) * np.append(
            steps, steps[..., -1:], -1
        )
        own_added += squares * (1 / 6 + (noise[1] if noise and noise[0] == at else 0))
        np.maximum(own_least, LEAST_VARIANCE_FOR_A_STEP * squares, out=own_least)
    return np.maximum(deviations**2 - added, least)
