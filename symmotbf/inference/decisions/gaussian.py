"""The expectation of a utility under a Gaussian mixture, by quadrature exact to rounding."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import hermite_e

from symmotbf.algebra.encoding import encoded_array
from symmotbf.algebra.evaluation import values_at
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.quadrature import gauss_rule
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.errors import SymMoTBFError

# In standard deviations: a normal has no mass that floats can hold beyond this.
_REACH = 38
_PANEL_NODES = 12  # Of the Gauss–Legendre rule on each panel, at most one deviation wide.


def gaussian_expectation(joint: Any, utility: Form, kept: Sequence[Name]) -> Form:
    """What each combination of states of `kept` adds to the expected utility.

    The utility may have pieces or exponentials in one variable, and is a polynomial in the others.
    """
    if utility.parameters:
        raise SymMoTBFError("a utility of a Gaussian variable needs numbers, not parameters")
    utility = utility.as_float()
    parts = Potential.of(utility).expr.atoms(sympy.Rel, sympy.exp)
    piecewise = [n for n in utility.bases if any(p.has(utility.variable(n).symbol) for p in parts)]
    if len(piecewise) > 1:
        raise SymMoTBFError(
            f"a utility has pieces or exponentials in several Gaussian variables, {piecewise}; "
            "split it into a sum, or solve the diagram's to_motbf()"
        )
    names = piecewise + [name for name in utility.bases if name not in piecewise]
    continuous = [v.name for v in joint.variables if not isinstance(v, Discrete)]
    order = [continuous.index(name) for name in names]
    discrete = {v.name: v for v in joint.variables if isinstance(v, Discrete)}
    states = {name: encoded_array(v, joint.states[name]) for name, v in discrete.items()}
    means = joint.means.reshape(len(joint.weights), -1)[:, order]
    covariances = joint.covariances[:, order][:, :, order]
    table = np.zeros([len(discrete[name].states) for name in kept])
    for k, weight in enumerate(joint.weights):
        form = utility
        for name in discrete.keys() & utility.names:
            form = form.restricted(name, states[name][k])
        value = _under_normal(form, names, means[k], covariances[k])
        table[tuple(states[name][k] for name in kept)] += weight * value
    if not np.isfinite(table).all():
        raise SymMoTBFError(f"the utility of {names} overflows floats in the Gaussian's tails")
    return Form([discrete[name] for name in kept], {}, table)


def _under_normal(form: Form, names: list[Name], mean: Floats, covariance: Floats) -> float:
    """Panels between the cuts along the first variable, and Gauss–Hermite nodes across it."""
    deviation = math.sqrt(covariance[0, 0])
    slopes = covariance[0] / deviation if deviation else np.zeros(len(names))
    variances, axes = np.linalg.eigh((covariance - np.outer(slopes, slopes))[1:, 1:])
    across = np.pad(axes * np.sqrt(np.maximum(variances, 0)), ((1, 0), (0, 0)))

    cuts = (np.array(form.bases[names[0]].cuts) - mean[0]) / (deviation or 1)
    edges = np.union1d(np.arange(-_REACH, _REACH + 1), cuts[abs(cuts) < _REACH])
    z, weights = gauss_rule(edges, _PANEL_NODES)
    weights = weights * np.exp(-(z**2) / 2)
    degree = sum(
        max((n for cell in form.bases[name].terms for _, n in cell), default=0)
        for name in names[1:]
    )
    nodes, shares = hermite_e.hermegauss(degree // 2 + 1)
    check_size(form.variables, [len(z), *[len(nodes)] * (len(names) - 1)], exact=False)
    total = 0.0
    for index in map(list, itertools.product(range(len(nodes)), repeat=len(names) - 1)):
        points = mean + np.outer(z, slopes) + across @ nodes[index]
        values = values_at(form, dict(zip(names, points.T, strict=True)))
        total += np.prod(shares[index] / shares.sum()) * (weights @ values)
    return total / weights.sum()
