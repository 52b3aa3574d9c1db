"""How far a translation can be trusted, and translations that reach further."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import sympy

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.extrema import on_grid
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.potential import Potential, normalized
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.approximation.approximate import zero_at_atoms
from symmotbf.approximation.distribution_cpd import DistributionCPD
from symmotbf.approximation.relative import LEAST_ERROR, relative_form
from symmotbf.approximation.results import Sourceless
from symmotbf.approximation.source_cpd import SourceCPD
from symmotbf.approximation.sources import grid_about, source_of
from symmotbf.approximation.translation import Translator, logs_on_grid
from symmotbf.model.cpd import CPD
from symmotbf.model.distributions import Distribution, distribution_of
from symmotbf.model.model import Model

_HARMLESS = 1e-3  # A relative error below this, or below twice the tolerance, is not counted.
_TAIL_RATE = 1e3  # Of that least error, over the form's width: no likelihood outgrows it.
_WIDER = 10  # than a posterior, is the spread of the mass that its tails may lack.
_FLOOR = 1e-300  # The least error where the source is not zero, so that nothing seems impossible.
# Past the last cut the error is bounded on cells that end this many of the last widths away.
_BEYOND = 4.0 ** np.arange(-1, 250)
_UPPER_FORMS: WeakKeyDictionary[CPD, Form] = WeakKeyDictionary()  # Each is as large as its CPD.


def upper_form(cpd: Any) -> Form:
    """A translation plus about a bound on its error, where that is not small beside it.

    The error at evenly spaced points serves as Bernstein coefficients, which smooth it.
    """
    if cpd in _UPPER_FORMS:
        return _UPPER_FORMS[cpd]
    form = cpd.form.as_float()
    outer = {name: _outer_cuts(cpd, form.bases) for name in form.bases if name == cpd.child.name}
    bases = {name: _error_basis(basis, outer.get(name)) for name, basis in form.bases.items()}
    points = {name: _points(basis) for name, basis in bases.items()}
    own = on_grid(form, {name: (x, form.bases[name].locate(x)) for name, x in points.items()})
    logs = logs_on_grid(cpd.source, points)
    original = np.nan_to_num(np.exp(logs), posinf=0)
    excess = abs(own - original) - max(_HARMLESS, 2 * cpd.tolerance) * original
    errors = Form(form.variables, bases, np.maximum(excess, _FLOOR * (logs > -np.inf)))
    for entry in getattr(cpd.source, "originals", ()):
        if isinstance(entry, Sourceless):
            errors += _unknown_tails(entry, cpd.child)
    return _UPPER_FORMS.setdefault(
        cpd, form + (zero_at_atoms(errors, cpd.child) if outer else errors)
    )


def _unknown_tails(posterior: Sourceless, child: Continuous) -> Form:
    """The mass that it may lack, spread far more widely than its own."""
    width = _WIDER * float(np.ptp(posterior.interval(0.999)) or 1)
    return laplace(child, posterior.median(), width) * Form.constant(float(posterior.error))


def laplace(variable: Continuous, middle: float, width: float) -> Form:
    density = sympy.exp(-abs(variable.symbol - middle) / width) / (2 * width)
    return Potential(density, [variable]).form


def has_unknown_tails(cpd: Any) -> bool:
    """Whether a translation stands on a posterior that has no source."""
    return any(isinstance(entry, Sourceless) for entry in getattr(cpd.source, "originals", ()))


def _outer_cuts(cpd: Any, bases: Mapping[Name, Basis]) -> list[float]:
    """Ever further past the child's last cut on each side, until the source underflows."""
    cuts = {name: np.array(basis.cuts)[np.isfinite(basis.cuts)] for name, basis in bases.items()}
    name, (low, high), found = cpd.child.name, cpd.child.ends(False), []
    steps = _BEYOND if isinstance(cpd.source, SourceCPD) else _BEYOND[:2]  # a Gaussian soon ends
    for edge, inner in cuts[name][:2], cuts[name][:-3:-1]:
        with np.errstate(all="ignore"):
            x = edge + (edge - inner) * steps
            x = x[(low < x) & (x < high)]
            is_seen = logs_on_grid(cpd.source, {**cuts, name: x}) > math.log(_FLOOR)
        found += x[: np.nonzero(is_seen)[-1].max(initial=-1) + 2].tolist()
    return found


def _error_basis(basis: Basis, outer_cuts: Sequence[float] | None) -> Basis:
    """The same cells with no exponentials. The child has further ones, and then a tail."""
    is_child, cuts = outer_cuts is not None, {*basis.cuts, *(outer_cuts or ())}
    terms = []
    for low, high in pairwise(cells := tuple(sorted(cuts))):
        degree = max((n for _, n in basis.terms[basis.cell_at(low)]), default=0)
        if high - low < math.inf:
            terms.append(((0.0, max(degree, is_child)),))
        else:
            rate = _TAIL_RATE / (basis.cuts[-2] - basis.cuts[1]) if is_child else 0.0
            # All of the translation's own tail is error here, so the bound must last as long.
            rate = min([rate, *(abs(r) for r, _ in basis.terms[basis.cell_at(low)] if r)])
            terms.append(((rate if low == -math.inf else -rate + 0.0, 0),))
    return Basis(cells, tuple(terms))


def _points(basis: Basis) -> Floats:
    """One for each function, near its peak; but off the cuts, where a pole or a jump may be."""
    return np.concatenate(
        [
            b.low + (b.high - b.low) * np.linspace(0, 1, b.degree + 1).clip(0.01, 0.99)
            if b.bounded
            else [b.edge]
            for _, b in basis.blocks()
        ]
    )


def deepened(
    model: Model, names: Sequence[Name], depth: float, observed: Mapping[Name, np.ndarray]
) -> Model:
    """The model with these CPDs translated again, about the values that their parents now take.

    With a `depth`, they are also accurate, relatively, down to about `exp(-depth)` of their peaks.
    """
    cpds = {cpd.child.name: cpd for cpd in model.cpds}
    conditionals = [name for name in names if not isinstance(model[name].source, SourceCPD)]
    cpds |= {name: model[name].source for name in conditionals}
    cpds |= {n: _deep_cpd(model[n], depth) for n in names if depth and n not in conditionals}
    if conditionals:
        tolerance = min(model[name].tolerance for name in conditionals)
        translator = Translator(Model(cpds.values()), tolerance, depth, observed)
        cpds |= translator.translations(conditionals)
    return Model(cpds.values(), model.max_entries)


@lru_cache(maxsize=64)
def _deep_cpd(cpd: Any, depth: float) -> CPD:
    entries = np.array([deep_entry(cpd, o, depth) for o in cpd.source.originals], object)
    shape = [len(parent.states) for parent in cpd.parents]
    deep = DistributionCPD(cpd.child, entries.reshape(shape).tolist(), cpd.parents)
    return deep.translating(cpd.source, LEAST_ERROR)


def deep_entry(cpd: Any, original: object, depth: float) -> Distribution:
    """One of the originals of a CPD's `SourceCPD`, down to `exp(-depth)` of its peak."""
    if isinstance(original, Distribution):
        return original
    ends = cpd.child.ends(False)
    source = source_of(original, *ends)
    low, high = max(ends[0], source.low), min(ends[1], source.high)
    cuts = np.array(cpd.form.bases[cpd.child.name].cuts, float)
    cuts = cuts[np.isfinite(cuts) & (low <= cuts) & (cuts <= high)]
    grid = np.union1d(grid_about([low, high, cuts[0], cuts[-1]], low, high, step=2), cuts)
    form = relative_form(cpd.child, source.logpdf, grid, source.breaks, depth).form
    return distribution_of(normalized(zero_at_atoms(form, cpd.child)))
