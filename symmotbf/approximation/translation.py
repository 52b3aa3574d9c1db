"""Gaussian and softmax CPDs as MoTBFs: polynomials on boxes, each checked against the original.

Each box has a tensor-product polynomial that interpolates the CPD at Chebyshev nodes. Its Bernstein
coefficients are kept non-negative, and are normalised for each of the parents' basis functions.
Those functions sum to one, so the result is a distribution at every value of the parents.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammainccinv, ndtri

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Bools, Floats, short_decimal
from symmotbf.algebra.quadrature import gauss_between
from symmotbf.algebra.variables import Continuous, Discrete, Name
from symmotbf.approximation.interpolation import check_tolerance
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.arguments import Prepared
from symmotbf.model.cpds.equation import EquationCPD
from symmotbf.model.cpds.gaussian import Regression, regression_of
from symmotbf.model.cpds.softmax import LogitCPD
from symmotbf.model.cpds.written import ExpressionCPD
from symmotbf.model.model import Model
from symmotbf.model.validation import validated

# Limits on memory, for one CPD and for all together: 32 and 256 MiB of floats.
MAX_COEFFICIENTS = 1 << 22
MAX_NETWORK_COEFFICIENTS = 1 << 25
# A tail is left out if it holds less than this share of the tolerance, and less than this mass.
_NEGLECTED_SHARE, _NEGLECTED_MASS = 1e-4, 1e-9
# Values below this power of that share are zero: no piece follows them, and a product of such
# small numbers would have to leave floats for slower ones.
_DROPPED_POWER = 3
# The error is measured at points, and may be somewhat larger between them.
_SAFETY = 2
_MAX_DEGREE = 12  # Below it, the degree grows with the digits asked for.
# The first cells span this much change in a Gaussian's standardised value, or in a logit.
_DEVIATIONS_IN_CELL = 2.0
_LOGITS_IN_CELL = 8.0
# Where the relative error counts, cells are finer by a Gaussian's reach over this many deviations,
# so that its logarithm falls by no more than twice this in one.
_SIGMAS_PER_FINENESS = 4.5
_MARGIN = 1e-6  # Of its size, about an observed value, since a cell needs a width.
_MAX_FIRST_CELLS = 64  # Along a softmax's parent; a sharper one is refined only where it is off.
_REFINEMENT = 1.25  # The factor by which each attempt makes the cells of a Gaussian CPD finer.
_MAX_REFINEMENTS = 60  # By then a halved cell is narrower than floats can tell.

Cuts = dict[Continuous, Floats]


class _Reach(NamedTuple):
    """Where a variable lies: in [low, high], but for normal noise of at most `deviation`."""

    low: float
    high: float
    deviation: float = 0.0


def translated(model: Model, tolerance: float) -> list[CPD]:
    """The CPDs, with each that has no MoTBF form replaced by one within a total variation.

    The bound holds at every value of the parents but for their far tails, where the translation
    stays as it is at the edge. Those hold about `min(tolerance / 10_000, 1e-9)` of the prior mass.
    """
    check_tolerance(tolerance)
    names = [cpd.child.name for cpd in model.cpds if cpd.factors() is None and not cpd.has_regions]
    held = {n: np.array([c.value], float) for n, c in model.inputs.items() if c.value is not None}
    translations = Translator(model, tolerance, 0, held).translations(names)
    return [translations.get(cpd.child.name, cpd) for cpd in model.cpds]


class Translator:
    """Chooses the cells of each CPD of one network, within the limits on size.

    With a `depth`, the tails are followed down to `exp(-depth)`, with a small relative error.
    A parent that is `observed` is followed only between the least and greatest of those values.
    """

    def __init__(
        self, model: Model, tolerance: float, depth: float, observed: Mapping[Name, np.ndarray]
    ) -> None:
        self.model, self.tolerance, self.observed = model, tolerance, observed
        self.tail = min(_NEGLECTED_SHARE * tolerance, _NEGLECTED_MASS, math.exp(-depth))
        self.sigmas = float(-ndtri(self.tail / 2))
        self.degree = min(math.ceil(2.5 - 1.2 * math.log10(tolerance)), _MAX_DEGREE)
        self.fineness = 1.0
        if depth:
            self.degree, self.fineness = _MAX_DEGREE, self.sigmas / _SIGMAS_PER_FINENESS
        self.reaches: dict[Name, _Reach] = {}
        self.sizes: dict[CPD, int] = {}
        self.total = 0

    def translations(self, names: Sequence[Name]) -> dict[Name, CPD]:
        """Every size is checked before anything is fitted, so that a refusal is quick."""
        for name in filter(set(names).__contains__, self.model.order):
            self.record_reach(self.model[name])
        plans = {name: self.first_cuts(self.model[name]) for name in names}
        forms: dict[bytes, Form] = {}
        found: dict[Name, CPD] = {}
        for name, cuts in plans.items():
            cpd = self.model[name]
            if (key := _key(cpd, cuts)) not in forms:
                forms[key] = validated(self.fitted(cpd, cuts))
            form = forms[key].renamed(
                dict(zip(forms[key].names, self.model.family(name), strict=True))
            )
            form = Form(cpd.variables, form.bases, form.coefficients)
            found[name] = ExpressionCPD(cpd.child, Prepared(form)).translating(cpd, self.tolerance)
        return found

    def record_reach(self, cpd: Any) -> None:
        """Note the reach of a Gaussian child, from its parents'."""
        if (regression := regression_of(cpd)) is None:
            return
        if not regression.variance.all():
            raise TooLargeError(
                f"{cpd.title} has a variance of zero, which no polynomial pieces can approach; "
                "give it a positive variance, or keep the network Gaussian"
            )
        reaches = np.reshape([self._reach(parent) for parent in cpd.continuous_parents], (-1, 3))
        low, high = _mean_ranges(regression, reaches[:, :2])
        variance = (abs(regression.weights) @ reaches[:, 2]) ** 2 + regression.variance
        self.reaches[cpd.child.name] = _Reach(low.min(), high.max(), math.sqrt(variance.max()))

    def _reach(self, variable: Continuous) -> _Reach:
        name = variable.name
        low, high = variable.ends(False)
        if (values := self.observed.get(name)) is not None:
            values = np.nan_to_num(values, posinf=0, neginf=0).clip(low, high)
            margin = _MARGIN * (abs(values).max() or _MARGIN)
            return _Reach(max(low, values.min() - margin), min(high, values.max() + margin))
        if name in self.reaches:
            return self.reaches[name]
        if isinstance(cpd := self.model[name], EquationCPD) and math.isinf(high - low):
            parents = (parent for parent in cpd.parents if isinstance(parent, Continuous))
            low, high = cpd.image({parent.name: self._range(parent) for parent in parents})
            self.reaches[name] = _Reach(low, high)
        for form in cpd.factors() or ():
            if name in form.bases and not form.parameters:
                low, high = extent_of(form.as_float().bases[name], self.tail)
        if not math.isfinite(high - low):
            raise SymMoTBFError(
                f"to_motbf() needs to know where the parent {name!r} lies: give it a bounded "
                "domain, or a distribution without parameters"
            )
        return _Reach(low, high)

    def _range(self, variable: Continuous) -> tuple[float, float]:
        low, high, deviation = self._reach(variable)
        return low - self.sigmas * deviation, high + self.sigmas * deviation

    def first_cuts(self, cpd: Any, fineness: float = 1.0) -> Cuts:
        """Cells that are small beside the distance over which the CPD changes."""
        parents = [parent for parent in cpd.parents if isinstance(parent, Continuous)]
        spans = {parent: [(*self._range(parent), 0.0)] for parent in parents}
        if (regression := regression_of(cpd)) is not None:
            deviations = np.sqrt(regression.variance)
            ranges = np.reshape([span[0][:2] for span in spans.values()], (-1, 2))
            low, high = _mean_ranges(regression, ranges)
            densities = fineness * self.fineness / (_DEVIATIONS_IN_CELL * deviations)
            steepness = abs(regression.weights) * densities[..., None]
            margin = self.sigmas * deviations
            own = list(zip(*map(np.ravel, (low - margin, high + margin, densities)), strict=True))
            spans[cpd.child] = own
        elif isinstance(cpd, LogitCPD):
            widths = np.array([span[0][1] - span[0][0] for span in spans.values()])
            steepness = np.minimum(
                abs(cpd.layers[0][0]) / _LOGITS_IN_CELL, _MAX_FIRST_CELLS / widths
            )
        else:
            raise SymMoTBFError(f"to_motbf() cannot translate {cpd.title}")
        for j, parent in enumerate(parents):
            spans[parent] = [(*spans[parent][0][:2], steepness[..., j].max())]
        stretches = {variable: _stretches(span) for variable, span in spans.items()}
        self._check_size(cpd, [sum(count for *_, count in parts) for parts in stretches.values()])
        return {variable: _cuts(variable, parts) for variable, parts in stretches.items()}

    def _check_size(self, cpd: CPD, cells: Sequence[int]) -> None:
        size = math.prod(len(v.states) for v in cpd.variables if isinstance(v, Discrete))
        size *= math.prod(count * (self.degree + 1) for count in cells)
        if size > MAX_COEFFICIENTS:
            raise TooLargeError(
                f"{cpd.title} needs at least {size:,} coefficients to be within "
                f"{self.tolerance:g}, and the limit is {MAX_COEFFICIENTS:,}: it is too sharp for "
                "its parents' ranges, or has too many continuous parents. Allow a larger "
                "tolerance, or use ForwardSampling"
            )
        self.total += size - self.sizes.get(cpd, 0)
        self.sizes[cpd] = size
        if self.total > MAX_NETWORK_COEFFICIENTS:
            raise TooLargeError(
                f"the network needs more than {MAX_NETWORK_COEFFICIENTS:,} coefficients in all to "
                f"be within {self.tolerance:g}; allow a larger tolerance, or use ForwardSampling"
            )

    def fitted(self, cpd: CPD, cuts: Cuts) -> Form:
        """Refine the cells until the measured error is within the tolerance."""
        for attempt in range(1, _MAX_REFINEMENTS):
            fit = _Interpolant(cpd, cuts, self.degree)
            is_off = _SAFETY * fit.errors() + self.tail > self.tolerance
            if not is_off.any():
                return fit.form(self.tail**_DROPPED_POWER)
            if cpd.child in cuts:
                cuts = self.first_cuts(cpd, _REFINEMENT**attempt)
            else:
                cuts = fit.split(is_off)
                self._check_size(cpd, [len(edges) - 1 for edges in cuts.values()])
        raise TooLargeError(f"{cpd.title} is too sharp for floats; allow a larger tolerance")


class _Interpolant:
    """A CPD's interpolant on given cells. Arrays have an axis for each variable of the CPD."""

    def __init__(self, cpd: CPD, cuts: Cuts, degree: int) -> None:
        self.cpd, self.cuts, self.degree = cpd, cuts, degree
        self.axes = {cpd.variables.index(variable): variable for variable in cuts}
        nodes = np.sin(np.pi / 2 * (np.arange(degree + 1) + 0.5) / (degree + 1)) ** 2
        self.values = coefficients = self._original(dict.fromkeys(cuts, nodes))
        for axis in self.axes:
            coefficients = self._by_cell(np.linalg.solve, nodes, coefficients, axis)
        coefficients = np.maximum(coefficients, 0)
        child: Any = cpd.child
        sizes = np.diff(cuts[child]).repeat(degree + 1) / (degree + 1) if child in cuts else 1.0
        totals = (coefficients * sizes).sum(axis=-1, keepdims=True)
        self.coefficients = coefficients / np.where(totals > 0, totals, np.nan)

    def _original(self, offsets: dict[Continuous, Floats]) -> Floats:
        """The CPD in every state, at these fractions of every cell."""
        points = {
            v.name: np.ravel(edges[:-1, None] + np.diff(edges)[:, None] * offsets[v])
            for v, edges in self.cuts.items()
        }
        return np.exp(logs_on_grid(self.cpd, points))

    def _by_cell(
        self, apply: Callable[..., Floats], offsets: Floats, array: Floats, axis: int
    ) -> Floats:
        """Apply the Bernstein polynomials at `offsets`, as a matrix, to each cell along an axis."""
        matrix = Basis((0.0, 1.0), (((0.0, self.degree),),)).matrix(offsets)
        array = np.moveaxis(array, axis, -1)
        result = apply(matrix, array.reshape(-1, self.degree + 1).T).T
        return np.moveaxis(result.reshape(*array.shape[:-1], -1), -1, axis)

    def errors(self) -> Floats:
        """The total variation in every state of the parents, where interpolation errs the most."""
        child: Any = self.cpd.child
        nodes, weights = gauss_between(0.0, 1.0, self.degree + 4)
        between = np.sin(np.linspace(0, np.pi / 2, self.degree + 2)) ** 2
        offsets = {variable: nodes if variable == child else between for variable in self.cuts}
        values = self.coefficients
        for axis, variable in self.axes.items():
            values = self._by_cell(np.matmul, offsets[variable], values, axis)
        sizes = np.outer(np.diff(self.cuts[child]), weights).ravel() if child in self.cuts else 1.0
        errors = (abs(values - self._original(offsets)) * sizes).sum(axis=-1) / 2
        return np.nan_to_num(errors, nan=1.0)

    def _by_box(self, array: np.ndarray) -> np.ndarray:
        """The greatest entry in each box of the continuous parents."""
        for axis, variable in self.axes.items():
            step = array.shape[axis] // (len(self.cuts[variable]) - 1)
            array = np.maximum.reduceat(array, np.arange(0, array.shape[axis], step), axis)
        return array.max(axis=tuple(a for a in range(array.ndim) if a not in self.axes))

    def split(self, is_off: Bools) -> Cuts:
        """Halve each box that is off, across the parent along which the CPD varies most there."""
        changes = [self._by_box(abs(np.gradient(self.values, axis=axis))) for axis in self.axes]
        is_off, steepest, cuts = self._by_box(is_off), np.argmax(changes, axis=0), {}
        for j, (variable, edges) in enumerate(self.cuts.items()):
            cells = np.unique(np.nonzero(is_off & (steepest == j))[j])
            cuts[variable] = np.union1d(edges, (edges[cells] + edges[cells + 1]) / 2)
        return cuts

    def form(self, floor: float) -> Form:
        """Outside its cells the child has no mass, and a parent acts as at the nearest edge."""
        is_kept = self.coefficients >= floor * self.coefficients.max(axis=-1, keepdims=True)
        bases, coefficients = {}, self.coefficients * is_kept
        for axis, variable in self.axes.items():
            edges, (low, high) = self.cuts[variable].tolist(), variable.ends(False)
            terms: tuple = (((0.0, self.degree),),) * (len(edges) - 1)
            outer: tuple = ((),) if variable == self.cpd.child else (((0.0, 0),),)
            before, after = int(low < edges[0]), int(edges[-1] < high)
            cuts = (low,) * before + tuple(edges) + (high,) * after
            bases[variable.name] = Basis(cuts, outer * before + terms + outer * after)
            if variable != self.cpd.child:
                functions = np.arange(-before, coefficients.shape[axis] + after)
                coefficients = coefficients.take(functions, axis, mode="clip")
        return Form(self.cpd.variables, bases, coefficients)


def _key(cpd: Any, cuts: Cuts) -> bytes:
    """Equal for CPDs that differ only in names, and so have one translation."""
    shapes = [
        len(v.states) if isinstance(v, Discrete) else (v.ends(False), cuts[v])
        for v in cpd.variables
    ]
    return pickle.dumps((regression_of(cpd) or (cpd.activation, cpd.layers), shapes))


def logs_on_grid(cpd: CPD, points: Mapping[Name, Floats]) -> Floats:
    """The log density in every state, and at every combination of these continuous values."""
    axes = [
        np.arange(len(v.states)) if isinstance(v, Discrete) else points[v.name]
        for v in cpd.variables
    ]
    grids = np.meshgrid(*axes, indexing="ij")
    columns = {v.name: grid.ravel() for v, grid in zip(cpd.variables, grids, strict=True)}
    return cpd.log_density(columns).reshape(grids[0].shape)


def _mean_ranges(regression: Regression, ranges: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest mean in each state, with the parents in these ranges."""
    terms = regression.weights[..., None] * ranges
    low, high = terms.min(axis=-1).sum(axis=-1), terms.max(axis=-1).sum(axis=-1)
    return regression.intercept + low, regression.intercept + high


def extent_of(basis: Basis, tail: float) -> tuple[float, float]:
    """An interval that holds all but `tail` of the mass of each function of a basis."""
    ends = list(basis.points)
    for _, block in basis.blocks():
        if block.bounded:
            ends += [block.low, block.high]
        elif block.integrable:
            ends += [block.edge, block.edge - gammainccinv(block.degree + 1, tail) / block.rate]
    return min(ends), max(ends)


def _stretches(spans: Sequence[tuple[float, float, float]]) -> list[tuple[float, float, int]]:
    """From spans with their cells per unit length, adjoining stretches with their cell counts."""
    lows, highs, densities = np.array(spans).T
    edges, stretches = np.union1d(lows, highs), []
    needs = [densities[(lows <= a) & (b <= highs)].max(initial=0) for a, b in pairwise(edges)]
    start = edges[0]
    for end, need, following in zip(edges[1:], needs, [*needs[1:], None], strict=True):
        if need != following:
            stretches.append((start, end, max(1, math.ceil(min((end - start) * need, 1e18)))))
            start = end
    return stretches


def _cuts(variable: Continuous, stretches: Sequence[tuple[float, float, int]]) -> Floats:
    """The stretches' cuts, moved a little to be short decimals; the ends move only outward."""
    cuts = np.unique(np.concatenate([np.linspace(a, b, count + 1) for a, b, count in stretches]))
    room = np.diff(cuts) / 50
    below = np.minimum(np.append(room[0], room), np.append(room, room[-1]))
    above = below.copy()
    above[0] = below[-1] = 0
    rounded = list(map(short_decimal, cuts - below, cuts + above))
    return np.unique(np.clip(rounded, *variable.ends(False)))
