"""The function of a term in floats: a product of factors, each a function of linear forms.

Substitution only changes the linear forms. An integral is a factor that does its quadrature when
it is evaluated; but if it depends on just one linear form, as a convolution or a distribution
function does, it is fitted there and then. So a chain of any length costs the same at each step.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import mul
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gmpy2 import mpq

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.regions.linear import Linear, Rational, Slopes, direction_of
from symmotbf.algebra.regions.polyhedra import Polyhedron, closed
from symmotbf.errors import TooLargeError
from symmotbf.inference.exact.regions.chebyshev import Accuracy, between, fit, thinned, varying
from symmotbf.inference.exact.regions.quadrature import Run

MANY_FACTORS = 8  # along one direction, from which on it pays to fit their product
_PROBES = 400  # of their kinks, among which that product's peak is sought
_KEPT_KINKS = 6  # of an unfitted integral along one direction; adaptive quadrature finds the rest
_OUTER_EDGES = 9  # with which the integral around it starts
_NESTED_DEGREE = 13  # that its rule is exact for, which is enough for the integral around it
_NEAREST = 1e-13  # to an end, as a share of it, that another edge may lie
_EDGES_AT_ONCE = 1 << 17
NO_CUTS = np.zeros(0)

Named: TypeAlias = Mapping[str, Any]
Piece: TypeAlias = tuple[Polyhedron, "Integrand"]


class Kinks(NamedTuple):
    """The values of a linear form at which a function may not be smooth."""

    linear: Linear
    cuts: Floats
    width: float = math.inf  # over which the function has most of its mass

    def normalized(self) -> Kinks:
        scale = float(self.linear.slopes[0][1])
        cuts = (self.cuts - float(self.linear.offset)) / scale
        return Kinks(Linear(direction_of(self.linear.slopes)), cuts, self.width / abs(scale))

    def solved(self, name: str) -> Kinks:
        """Where they lie along one variable: at `linear` plus each of `cuts`."""
        slope = float(self.linear.slope(name))
        return Kinks(self.linear.solved(name), self.cuts / slope, self.width / abs(slope))


def merged(kinks: Iterable[Kinks]) -> list[Kinks]:
    """One for each direction."""
    groups: dict[Slopes, list[Kinks]] = {}
    for own in (k.normalized() for k in kinks if k.linear.slopes):
        groups.setdefault(own.linear.slopes, []).append(own)
    return [
        Kinks(
            Linear(d),
            np.unique(np.concatenate([k.cuts for k in group])),
            min(k.width for k in group),
        )
        for d, group in groups.items()
    ]


def faces(cell: Polyhedron) -> list[Kinks]:
    ends = ((d, np.array([float(a), float(b)])) for d, ((a, _), (b, _)) in cell.bounds.items())
    return [Kinks(Linear(d), x[np.isfinite(x)], x[1] - x[0] or math.inf) for d, x in ends]


class Factor(NamedTuple):
    """A function of about unit height. It varies only along the directions of its `kinks`."""

    function: Callable[..., Floats]
    arguments: tuple[Linear, ...]
    kinks: Sequence[Kinks]
    degree: float  # between its kinks; infinite if no polynomial stands for it there
    depth: int = 0  # of the integrals that evaluating it takes

    @classmethod
    def of_columns(
        cls, function: Callable[[Named], Floats], names: Iterable[str], *others: Any
    ) -> Factor:
        """From a function of flat columns."""
        names = list(names)

        def flattened(*columns: Floats) -> Floats:
            arrays = np.broadcast_arrays(*columns)
            flat = {name: array.ravel() for name, array in zip(names, arrays, strict=True)}
            return function(flat).reshape(arrays[0].shape)

        return cls(flattened, tuple(map(Linear.variable, names)), *others)

    def has(self, name: str) -> bool:
        return any(argument.slope(name) for argument in self.arguments)

    def substituted(self, name: str, value: Linear) -> Factor:
        arguments = tuple(argument.substituted(name, value) for argument in self.arguments)
        kinks = [k._replace(linear=k.linear.substituted(name, value)) for k in self.kinks]
        return self._replace(arguments=arguments, kinks=kinks)

    def at(self, columns: Named) -> Floats:
        return self.function(*(np.atleast_1d(argument.at(columns)) for argument in self.arguments))


class Integrand:
    """`exp(log_scale)` times some factors.

    `conflict` is minus the log of how high its factors ever were together. Where that is low, the
    result rests on their tails, and so is less accurate than they are.
    """

    __slots__ = ("conflict", "factors", "log_scale", "run")

    def __init__(
        self,
        run: Run,
        factors: Sequence[Factor] = (),
        log_scale: float = 0.0,
        conflict: float = 0.0,
    ) -> None:
        self.run, self.factors, self.log_scale, self.conflict = run, factors, log_scale, conflict

    @property
    def names(self) -> list[str]:
        return sorted({n for factor in self.factors for a in factor.arguments for n in a.names})

    @property
    def kinks(self) -> list[Kinks]:
        return [kinks for factor in self.factors for kinks in factor.kinks]

    @property
    def degree(self) -> float:
        return sum(factor.degree for factor in self.factors)

    @property
    def depth(self) -> int:
        return max((factor.depth for factor in self.factors), default=0)

    def __bool__(self) -> bool:
        return self.log_scale > -math.inf

    def at(self, columns: Named) -> Any:
        """The product of the factors, without the scale."""
        return reduce(mul, (factor.at(columns) for factor in self.factors)) if self.factors else 1.0

    def with_factors(self, factors: Sequence[Factor], height: float = 1.0) -> Integrand:
        """The same scale for other factors, out of which a `height` has been taken."""
        log = math.log(height) if height > 0 else -math.inf
        return Integrand(self.run, factors, self.log_scale + log, max(self.conflict, -log))

    def scaled(self, factor: Rational) -> Integrand:
        return Integrand(self.run, self.factors, self.log_scale + math.log(factor), self.conflict)

    def __mul__(self, other: Integrand) -> Integrand:
        factors, conflict = [*self.factors, *other.factors], max(self.conflict, other.conflict)
        return Integrand(self.run, factors, self.log_scale + other.log_scale, conflict)

    def __add__(self, other: Integrand) -> Integrand:
        return summed([(Polyhedron(), self), (Polyhedron(), other)])

    def substituted(self, name: str, value: Linear) -> Integrand:
        factors, height = [], 1.0
        for factor in self.factors:
            factor = factor.substituted(name, value) if factor.has(name) else factor
            if any(argument.slopes for argument in factor.arguments):
                factors.append(factor)
            else:
                height *= max(factor.at({}).item(), 0)
        return self.with_factors(factors, height)

    def gathered(self, cell: Polyhedron, names: Collection[str]) -> Piece | None:
        """With many factors along one direction of these variables fitted as one.

        Such are the readings of one quantity. Each has its own kinks, so an integral of their
        product would cost their number squared; and the product itself underflows.
        """
        groups = defaultdict(list)
        for factor in self.factors:
            directions = {direction_of(k.linear.slopes) for k in factor.kinks if k.linear.slopes}
            is_alone = len(directions) == 1 and not factor.depth
            groups[directions.pop() if is_alone else ()].append(factor)
        direction = max(groups, key=lambda own: len(groups[own]) * bool(own))
        linear, many = Linear(direction), groups.pop(direction)
        if len(many) < MANY_FACTORS or not direction or not set(linear.names) <= set(names):
            return cell, self
        kinks = merged(k for factor in many for k in factor.kinks)
        low, high = (float(end) for end, _ in cell.extent(direction))

        def logs(x: Floats) -> Floats:
            columns = dict.fromkeys(self.names, np.zeros(len(x))) | {linear.names[0]: x}
            with np.errstate(divide="ignore"):
                return np.log([np.maximum(factor.at(columns), 0) for factor in many])

        at_knots = logs(thinned(between(np.append(kinks[0].cuts, 0), low, high), _PROBES))
        at_peak = at_knots[:, at_knots.sum(axis=0).argmax()]
        if (shift := float(at_peak.sum())) == -math.inf:
            return cell, self
        rest = [factor for group in groups.values() for factor in group]
        conflict = max(self.conflict, -at_peak.min())  # each one is accurate down to its own floor
        piece = Integrand(self.run, rest, self.log_scale + shift, conflict).times_fitted(
            lambda columns: np.exp(logs(columns[linear.names[0]]).sum(axis=0) - shift),
            linear.names,
            kinks,
            self.run.accuracy(0),
            cell,
        )
        return piece and piece[1].gathered(piece[0], names)

    def n_directions(self, name: str, cell: Polyhedron) -> int:
        """The number of linear forms on which the integral over a variable depends."""
        kinks = (k.linear for factor in self.factors if factor.has(name) for k in factor.kinks)
        forms = [*kinks, *(Linear(d) for d in cell.bounds if Linear(d).slope(name))]
        places = [form.solved(name) for form in forms if form.slope(name)]
        gaps = (p.plus(q, -1) for p, q in itertools.combinations(places, 2))
        forms = [*gaps, *(form for form in forms if not form.slope(name))]
        return len({direction_of(form.slopes) for form in forms if form.slopes})

    def integrated(self, name: str, cell: Polyhedron) -> Iterator[Piece]:
        if (projected := cell.projected(name)) is None:
            return
        inner = Integrand(self.run, [factor for factor in self.factors if factor.has(name)])
        if inner.depth >= self.run.max_depth:
            raise TooLargeError(f"it takes integrals nested more than {self.run.max_depth} deep")
        across = merged([*inner.kinks, *(k for k in faces(cell) if k.linear.slope(name))])
        places = [kinks.solved(name) for kinks in across if kinks.linear.slope(name)]
        width = w if (w := min((place.width for place in places), default=1)) < math.inf else 1.0

        def integral(columns: Named) -> Floats:
            return _integrals(inner, name, cell, places, columns, degree) / width

        # The integral can have a kink wherever two of its integrand's cross.
        crossings = (
            Kinks(
                p.linear.plus(q.linear, -1),
                np.subtract.outer(q.cuts, p.cuts).ravel(),
                max(p.width, q.width),
            )
            for p, q in itertools.combinations(places, 2)
        )
        kinks = merged([*crossings, *(k for k in across if not k.linear.slope(name))])
        outer = self.with_factors([f for f in self.factors if not f.has(name)]).scaled(width)
        names = sorted({n for k in across for n in k.linear.names} - {name})
        is_nested = len(kinks) > 1 and inner.degree < math.inf
        degree = min(inner.degree, _NESTED_DEGREE) if is_nested else inner.degree
        if len(kinks) > 1:
            kinks = [k._replace(cuts=thinned(k.cuts, _KEPT_KINKS)) for k in kinks]
            factor = Factor.of_columns(integral, names, kinks, math.inf, inner.depth + 1)
            yield projected, outer.with_factors([*outer.factors, factor])
        elif piece := outer.times_fitted(
            integral, names, kinks, self.run.accuracy(degree, inner.depth), projected
        ):
            yield piece

    def times_fitted(
        self,
        function: Callable[[Named], Floats],
        names: Sequence[str],
        kinks: Sequence[Kinks],
        accuracy: Accuracy,
        cell: Polyhedron,
    ) -> Piece | None:
        """Times a function that is constant, or varies along the one direction of its kinks."""
        if not kinks:
            height = function(dict.fromkeys(names, np.zeros(1))).item()
            return cell, self.with_factors(self.factors, height)
        ((linear, cuts, width),) = kinks
        (low, _), (high, _) = cell.extent(linear.slopes)

        def along(x: Floats) -> Floats:
            return function(dict.fromkeys(names, np.zeros(len(x))) | {linear.names[0]: x})

        start, end = varying(along, cuts, float(low), float(high))
        series = fit(along, cuts, start, end, accuracy, width)
        if series is None:
            return None
        self.run.error += series.error
        first, last = series.cuts[[0, -1]]
        ends = (
            low if first == start else mpq(first),
            high if last == end else mpq(last),
        )
        own = [Kinks(linear, series.cuts, min(series.width, width))]
        factor = Factor(series, (linear,), own, len(series.series) - 1)
        if (support := cell.cut([(linear, closed(*ends))])) is None:
            return None
        return (support, self.with_factors([*self.factors, factor], series.height))


def _integrals(
    integrand: Integrand,
    name: str,
    cell: Polyhedron,
    places: Sequence[Kinks],
    columns: Named,
    degree: float,
) -> Floats:
    """Over one variable, at each row. Where it has no bound, its last kink ends its mass."""
    size = len(next(iter(columns.values()), [0]))
    step, totals = max(1, _EDGES_AT_ONCE // (1 + sum(len(p.cuts) for p in places))), []
    for start in range(0, size, step):
        given = {other: column[start : start + step] for other, column in columns.items()}
        zeros = np.zeros((min(step, size - start), 1))
        edges = np.hstack(
            [zeros + np.reshape(p.linear.at(given), (-1, 1)) + p.cuts for p in places]
        )
        low, high = (np.reshape(end, (-1, 1)) for end in cell.ends(name, given))
        edges = np.sort(np.clip(edges, low, high))
        for end in (low, high):  # a node that rounded onto a pole there would count far too much
            is_near = abs(edges - end) < np.minimum(_NEAREST * abs(end), (high - low) / 4)
            edges = np.where(is_near, end, edges)

        if integrand.depth:  # each node is dear, so adaptivity chooses where they go
            edges = np.array(
                [
                    x[np.linspace(0, len(x) - 1, _OUTER_EDGES, dtype=int)]
                    for x in map(np.unique, edges)
                ]
            )

        def values(rows: np.ndarray, x: Floats, given: Named = given) -> Floats:
            at = {other: column[rows] for other, column in given.items()} | {name: x}
            if integrand.depth:  # and a panel may span several pieces
                at = {other: np.broadcast_to(own, x.shape).ravel() for other, own in at.items()}
                return integrand.at(at).reshape(x.shape)
            return integrand.at(at)

        totals.append(integrand.run.integrals(values, edges, degree, integrand.depth))
    return np.concatenate(totals)


def summed(pieces: Sequence[Piece]) -> Integrand:
    """The sum of integrands, each of which is zero outside its cell."""
    functions = [function for _, function in pieces]
    logs = np.array([function.log_scale for function in functions])
    log_scale = float(np.logaddexp.reduce(logs))
    conflict = np.logaddexp.reduce(logs + [f.conflict for f in functions]) - log_scale
    names = sorted({name for cell, function in pieces for name in (*cell.names, *function.names)})

    def total(columns: Named) -> Floats:
        values = np.zeros(len(columns[names[0]]))
        for (cell, function), share in zip(pieces, np.exp(logs - log_scale), strict=True):
            inside = np.broadcast_to(cell.contains(columns), values.shape)
            if inside.any():
                values[inside] += share * function.at({n: x[inside] for n, x in columns.items()})
        return values

    kinks = merged(k for cell, function in pieces for k in (*faces(cell), *function.kinks))
    degree, depth = max(f.degree for f in functions), max(f.depth for f in functions)
    factors = [Factor.of_columns(total, names, kinks, degree, depth)] if names else []
    return Integrand(functions[0].run, factors, log_scale, float(conflict))
