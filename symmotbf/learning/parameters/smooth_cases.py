"""A `SmoothCPD`'s child, as its regressions describe it.

Its density is wider than they are: it has a floor, coarse splines, and room for the error of its
own fit. Learning adds all that anew, so if it came back as data, updates would compound it.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import ndtr, ndtri, softmax

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous
from symmotbf.densities.empirical import scattered
from symmotbf.learning.conditionals.experts import inflation_for
from symmotbf.model.cpds.additive import LOG_DEVIATIONS, Additive
from symmotbf.model.cpds.scales import NormalScores
from symmotbf.model.cpds.smooth import SmoothCPD, among_knots


def quartile_levels(size: int) -> Floats:
    """For each row a level in each quartile, mirrored so that their errors cancel."""
    return ([0, 2, 2, 4] + scattered(size)[:, None] * [1, -1, 1, -1]) / 4


def smooth_children(cpd: SmoothCPD, parents: Columns, size: int) -> tuple[np.ndarray, Floats]:
    """For each row of the parents, a few values of the child and their shares."""
    positions = _positions(cpd, parents)
    classes = np.ones((size, 1))
    if cpd.classes:
        classes = softmax(_at(cpd.classes, positions, size), axis=0).T
    if not isinstance(cpd.child, Continuous):
        return np.tile(np.arange(classes.shape[1]), (size, 1)), classes
    body = _body(cpd, positions, size)
    values = np.hstack([body, np.tile(cpd.child.atoms_as(False), (size, 1))])
    shares = np.hstack([classes[:, :1].repeat(body.shape[1], 1) / body.shape[1], classes[:, 1:]])
    return values, shares


def _body(cpd: SmoothCPD, positions: list[Floats], size: int) -> Floats:
    """Stratified values of the mixture of normals, each cut off at the child's domain."""
    assert isinstance(cpd.child, Continuous)
    ends = np.array(cpd.child.ends(False))
    narrowing = math.sqrt(inflation_for(1 + len(cpd.parents), cpd.n_rows))
    levels, values, shares = quartile_levels(size), [], []
    for scale, share, functions in cpd.mixtures:
        locations, logs, logits = np.split(_at(functions, positions, size)[..., None], 3)
        deviations = np.exp(logs.clip(*LOG_DEVIATIONS)) / narrowing
        low, high = (ndtr((end - locations) / deviations) for end in scale.of(ends))
        scores = ndtri((low + (high - low) * levels).clip(1e-12, 1 - 1e-12))
        values.append(scale.inverse(locations + deviations * scores).clip(*ends))
        shares.append(share * softmax(logits, axis=0))
    picks = (np.arange(size) * math.sqrt(2) % 1)[:, None]  # evenly spread, and unlike the levels
    normal = (np.concatenate(shares).cumsum(axis=0)[:-1] <= picks).sum(axis=0)
    for scale, _, _ in cpd.mixtures:
        if isinstance(scale, NormalScores):  # which go on past their data, and would at every pass
            ends = scale.values[[1, -2]]
    return np.take_along_axis(np.concatenate(values), normal[None], axis=0)[0].clip(*ends)


def _positions(cpd: SmoothCPD, parents: Columns) -> list[Floats]:
    """Each row's place among each input's knots or states; the index comes last."""
    positions = []
    for parent, (_, knots, atoms) in zip(cpd.parents, cpd.inputs, strict=True):
        x = parents[parent.name]
        positions.append(x if knots is None else among_knots(x, knots))
        for code, atom in enumerate(atoms, 0 if knots is None else len(knots)):
            positions[-1][x == atom] = code
    if cpd.index:
        effects = (
            map_coordinates(effect, [positions[at]], order=1, mode="nearest")
            for link in cpd.index.links
            for at, effect in zip(link.parents, link.effects, strict=True)
        )
        positions.append(among_knots(np.sum(list(effects), axis=0), cpd.index.links[-1].knots))
    return positions


def _at(functions: Additive, positions: list[Floats], size: int) -> Floats:
    """The functions at each row, interpolated between knots: (function, row)."""
    values = functions.intercepts[:, None].repeat(size, axis=1)
    for inputs, loadings, tables in functions.terms:
        places = [positions[at] for at in inputs]
        found = [map_coordinates(table, places, order=1, mode="nearest") for table in tables]
        values += loadings @ np.reshape(found, (len(tables), size))
    return values
