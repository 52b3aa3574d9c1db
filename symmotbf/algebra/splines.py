"""B-splines as the basis along an axis of a form.

Neighbouring B-splines overlap, so a continuous function takes about one coefficient for each knot,
where separate pieces take two or three, along every axis. Such a form can be evaluated as it is.
For products and integrals it is first written `in_pieces`, or `factored`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NoReturn

import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form, check_size, shape_of
from symmotbf.algebra.numbers import Floats, Ints, Number, short_decimal
from symmotbf.algebra.variables import AuxiliaryName, Continuous, Discrete, Name


@dataclass(frozen=True, eq=False)
class SplineBasis(Basis):
    """Non-negative functions, each a row of `expansion` in the basis `pieces`. Floats only."""

    expansion: Floats = field(kw_only=True, repr=False)

    @classmethod
    def of(cls, pieces: Basis, expansion: Floats) -> SplineBasis:
        return cls(pieces.cuts, pieces.terms, pieces.points, expansion=expansion)

    def __reduce__(self) -> tuple:
        return partial(SplineBasis, expansion=self.expansion), self._key

    __hash__, __eq__ = object.__hash__, object.__eq__

    @cached_property
    def pieces(self) -> Basis:
        return Basis(self.cuts, self.terms, self.points)

    @property
    def size(self) -> int:
        return len(self.expansion)

    def cell(self, i: int) -> NoReturn:
        raise TypeError("the algebra needs a spline form in pieces")

    @cached_property
    def is_stepwise(self) -> bool:
        return False

    @cached_property
    def width(self) -> int:
        return len(self._local[0])

    @cached_property
    def _local(self) -> tuple[Ints, Floats]:
        """The functions in each region, as (place, region); and as (place, piece, region) their
        coefficients there. The last region is all that lies outside."""
        starts, pieces = np.array(self.pieces.starts), np.arange(self.pieces.width)[:, None]
        functions, columns = np.nonzero(self.expansion)
        first, last = np.full(len(starts), self.size - 1), np.zeros(len(starts), np.intp)
        np.minimum.at(first, self.pieces.regions[columns], functions)
        np.maximum.at(last, self.pieces.regions[columns], functions)
        index = first + np.arange(max((last - first).max(), 0) + 1)[:, None]
        is_used = (index <= last)[:, None] & (pieces < np.diff(starts, append=starts[-1]))
        index, columns = (
            np.minimum(index, self.size - 1),
            np.minimum(starts + pieces, starts[-1] - 1),
        )
        return index, self.expansion[index[:, None], columns] * is_used

    def factors(self, x: np.ndarray, region: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        region = self.locate(x) if region is None else region
        _, polynomials, exponents = self.pieces.factors(x, region)
        index, coefficients = (table.take(region, axis=-1) for table in self._local)
        return index, np.einsum("fpn,pn->fn", coefficients, polynomials), exponents

    def values_at(self, x: Number) -> tuple[slice, np.ndarray]:
        span, values = self.pieces.values_at(x)
        first = self._local[0][0, self.pieces.regions[span.start]]
        functions = slice(first, first + self.width)
        return functions, self.expansion[functions, span] @ values

    def measure(self, atoms: Iterable[Number]) -> np.ndarray:
        return self.expansion @ self.pieces.measure(atoms)

    @cached_property
    def divergent(self) -> list[int]:
        return np.flatnonzero(self.expansion[:, self.pieces.divergent].any(axis=1)).tolist()


def hat_functions(variable: Continuous, knots: Floats, points: Sequence[float]) -> SplineBasis:
    """Linear B-splines, which interpolate values at `knots` and stay level beyond the last ones.

    They sum to one. Each of `points` has a function of its own, after those of the knots.
    """
    low, high = variable.ends(False)
    before, after = int(low < knots[0]), int(knots[-1] < high)
    cuts = (*[low] * before, *knots.tolist(), *[high] * after)
    terms = (((0.0, 0),),) * before + (((0.0, 1),),) * (len(knots) - 1) + (((0.0, 0),),) * after
    inner = np.arange(len(knots)).repeat(2)[1 - before : 2 * len(knots) - 1 + after]
    owners = np.append(inner, len(knots) + np.arange(len(points)))
    expansion = np.identity(len(knots) + len(points))[:, owners]
    return SplineBasis.of(Basis(cuts, terms, tuple(points)), expansion)


def spline_densities(variable: Continuous, knots: Floats) -> SplineBasis:
    """Quadratic B-splines of mass one, and then a mass at each atom.

    Where the domain has no end, the outermost spline goes on as an exponential of about its slope.
    """
    widths, cells = np.diff(knots), np.arange(len(knots) - 1)
    # A cell's middle Bernstein coefficient is one spline's; at a knot, two share it.
    lean = widths[1:] / (widths[:-1] + widths[1:])
    body = np.zeros((len(cells) + 2, len(cells), 3))
    body[cells + 1, cells, 1] = 1
    body[cells, cells, 0], body[cells + 1, cells, 0] = np.append(1, lean), np.append(0, 1 - lean)
    body[cells + 1, cells, 2], body[cells + 2, cells, 2] = (
        np.append(lean, 0),
        np.append(1 - lean, 1),
    )
    splines = body.reshape(len(body), -1)
    cuts, terms = knots.tolist(), [((0.0, 2),)] * len(cells)
    if variable.low == -math.inf:
        rate = short_decimal(1.9 / widths[0], 2.1 / widths[0])
        cuts, terms = [-math.inf, *cuts], [((rate, 0),), *terms]
        splines = np.hstack([splines[:, :1], splines])
    if variable.high == math.inf:
        rate = short_decimal(1.9 / widths[-1], 2.1 / widths[-1])
        cuts, terms = [*cuts, math.inf], [*terms, ((-rate, 0),)]
        splines = np.hstack([splines, splines[:, -1:]])
    atoms = variable.atoms_as(False)
    pieces = Basis(tuple(cuts), tuple(terms), atoms)
    expansion = np.zeros((len(splines) + len(atoms), pieces.size))
    expansion[: len(splines), : splines.shape[1]] = splines
    expansion[len(splines) :, splines.shape[1] :] = np.identity(len(atoms))
    return SplineBasis.of(pieces, expansion / (expansion @ pieces.measure(atoms))[:, None])


def in_pieces(form: Form) -> Form:
    """The same function, with no spline basis."""
    splines = {name: b for name, b in form.bases.items() if isinstance(b, SplineBasis)}
    if not splines:
        return form
    bases, array = {**form.bases, **{n: b.pieces for n, b in splines.items()}}, form.coefficients
    check_size(form.variables, shape_of(form.variables, bases), False)
    for name, basis in splines.items():
        array = numbers.along(array, form.axis(name), basis.expansion)
    return Form(form.variables, bases, array)


def split_off(form: Form, name: Name) -> tuple[Form, Form]:
    """A conditional with an auxiliary variable for one axis's splines, and those splines.

    The first is the form with that variable in the place of `name`. The second is the auxiliary
    variable given a parent, or the child given the auxiliary variable.
    """
    basis, variable, head = form.bases[name], form.variable(name), form.names[-1]
    which = Discrete(AuxiliaryName(f"{name} (spline for {head})"), tuple(range(basis.size)))
    variables = [which if v is variable else v for v in form.variables]
    bases = {other: basis for other, basis in form.bases.items() if other != name}
    pair = [which, variable] if name == head else [variable, which]
    splines = Form(pair, {name: basis}, np.identity(basis.size))
    return Form(variables, bases, form.coefficients), splines


def factored(form: Form) -> list[Form]:
    """Conditionals with no spline basis that multiply to this one, parents first."""
    forms: list[Form] = []
    head = form.names[-1]
    for name in form.names:
        if isinstance(form.bases.get(name), SplineBasis):
            form, splines = split_off(form, name)
            if name == head:
                return [*forms, form, in_pieces(splines)]
            forms.append(in_pieces(splines))
    return [*forms, form]
