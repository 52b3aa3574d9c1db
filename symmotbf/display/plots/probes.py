"""What a picture needs to know of a CPD, found through its density and its draws."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name
from symmotbf.display.plots import curves
from symmotbf.display.plots.curves import Density, Range
from symmotbf.display.protocols import CPDLike

Setting: TypeAlias = Mapping[Name, Any]  # encoded values of the parents, which broadcast together

_DRAWS = 10_000  # from which a CPD's quantiles are estimated
_UNKNOWN_HALF_WIDTH = 3.0  # a parent of unknown scale is taken to be about standard normal


def _columns(cpd: CPDLike, setting: Setting) -> tuple[Columns, tuple[int, ...]]:
    variables = [v for v in (*cpd.parents, cpd.child) if v.name in setting]
    arrays = np.broadcast_arrays(*(setting[variable.name] for variable in variables))
    columns = {
        v.name: array.astype(np.intp if isinstance(v, Discrete) else float).ravel()
        for v, array in zip(variables, arrays, strict=True)
    }
    return columns, arrays[0].shape if arrays else ()


def density_at(cpd: CPDLike, setting: Setting, child: Floats | int) -> Floats:
    """The child's density, or probability, at encoded values."""
    columns, shape = _columns(cpd, {**setting, cpd.child.name: child})
    return np.exp(cpd.log_density(columns)).reshape(shape)


def probabilities(cpd: CPDLike, setting: Setting) -> Floats:
    """The probability of each state of the child, along a first axis."""
    return np.array([density_at(cpd, setting, code) for code in range(len(cpd.child.states))])


def draws(cpd: CPDLike, setting: Setting, size: int = _DRAWS) -> np.ndarray:
    """Draws at one setting. All settings share their random numbers, so that curves are smooth."""
    columns = {n: np.broadcast_to(value, size) for n, value in _columns(cpd, setting)[0].items()}
    return cpd.draw(columns, size, np.random.default_rng(0))


def density(cpd: CPDLike, setting: Setting) -> Density:
    """The child's density at one setting."""
    quantiles = np.quantile(draws(cpd, setting), curves.LEVELS, method="inverted_cdf")
    variable = curves.with_atoms(cpd.child, quantiles)
    return Density(variable, lambda x: density_at(cpd, setting, x), quantiles, variable.ends(False))


def informative_range(cpd: CPDLike, parent: Continuous) -> Range:
    """A range of a parent in which the CPD changes."""
    low, high = map(float, parent.ends(False))
    inner = cpd.cuts_along(parent)
    if usual := cpd.usual_range(parent):
        start, stop = curves.padded(usual, 0.15)
    elif len(inner) > 1:
        start, stop = curves.padded((inner[0], inner[-1]), max(1 / len(inner), 0.2))
    elif np.isfinite([low, high]).all():
        return low, high
    elif inner:
        start, stop = np.add(inner[0], np.array([-0.5, 0.5]) * (abs(inner[0]) or 2))
    else:
        middle = np.clip(0, low + _UNKNOWN_HALF_WIDTH, high - _UNKNOWN_HALF_WIDTH)
        start, stop = _transition(cpd, parent) or middle + _UNKNOWN_HALF_WIDTH * np.array([-1, 1])
    near = stop - start if np.isfinite([low, high]).all() else 0
    return low if start - low <= near else start, high if high - stop <= near else stop


def _transition(cpd: CPDLike, parent: Continuous) -> Range | None:
    """Where a discrete child's probabilities do nearly all their changing, if they change."""
    if not isinstance(cpd.child, Discrete):
        return None
    options = [
        range(len(p.states)) if isinstance(p, Discrete) else [np.clip(0, *p.ends(False))]
        for p in cpd.parents
    ]
    rows = np.array(list(itertools.islice(itertools.product(*options), 16)), float)
    others = {p.name: column[:, None] for p, column in zip(cpd.parents, rows.T, strict=True)}
    # Start from a grid over all magnitudes, and narrow it to where the change is.
    x = np.unique(np.clip(1e-9 * np.sinh(np.linspace(-48, 48, 600)), *parent.ends(False)))
    for _ in range(3):
        table = probabilities(cpd, others | {parent.name: x[None]})
        changes = np.abs(np.diff(table)).sum(axis=(0, 1))
        if not changes.sum() > 1e-6:
            return None
        first, last = np.searchsorted(np.cumsum(changes) / changes.sum(), [0.002, 0.998])
        x = np.linspace(x[first], x[last + 1], 300)
    return curves.padded((x[0], x[-1]))
