"""The default learned CPD, in which continuous parents act continuously.

It is `f(y | x) = Σ_i B_i(x) · f_i(y)`. The `B_i` are products of the parents' hat functions, which
sum to one, and `f_i` is what a regression model says at the i-th combination of knots and states.
Hat functions reproduce straight lines, so coarse knots add variance but bias no linear effect.

A table over many parents would be too large. So the weaker parents are first summed, link by link,
into an *index*: one more input, which is rounded at random to its knots and so keeps its mean.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns, logs_at, scaled_logs_at, values_at
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.numbers import Arithmetic, Floats, Ints
from symmotbf.algebra.splines import factored, hat_functions
from symmotbf.algebra.variables import AuxiliaryName, Continuous, Discrete, Name, Variable
from symmotbf.display.protocols import Sizes
from symmotbf.display.reports import document, regression
from symmotbf.errors import SymMoTBFError
from symmotbf.model import draws
from symmotbf.model.cpd import CPD, STATEMENT, frozen, n_pieces
from symmotbf.model.cpds.additive import Additive, Experts, Projection
from symmotbf.model.cpds.scales import LogScale
from symmotbf.model.validation import exactly_normalized

# So many rows' worth of mass bound the cost of a value, or of a state, that the model rules out.
_FLOOR_ROWS, _FLOOR_ROWS_FOR_STATES = 0.5, 0.05
_CHUNK_ENTRIES = 1 << 20  # of the links' tables, at all the rows that are scored at once


class Input(NamedTuple):
    """How a parent enters: by its states, or by its `knots` and then its `atoms`."""

    typical: Floats  # its commonest state's code; or some quantiles, the median in the middle
    knots: Floats | None = None
    atoms: tuple[float, ...] = ()


class Link(NamedTuple):
    """Adds some parents' `effects` to the sum so far, and rounds that to `knots`."""

    parents: tuple[int, ...]
    effects: tuple[Floats, ...]
    knots: Floats


class Index(NamedTuple):
    """A sum of parents' effects. If it `is_log`, rounding keeps the mean of its exponential."""

    links: tuple[Link, ...]
    is_log: bool
    variance: float  # that the roundings before the last one add


class Limits(NamedTuple):
    """The `max_clique_entries` and `max_intervals` that a CPD was fitted within."""

    entries: int
    intervals: int | None


class SmoothCPD(CPD):
    """A learned CPD: additive regressions, interpolated between the parents' knots.

    Parameters
    ----------
    inputs, index
        One for each parent; and the sum of the weaker parents, if there is one. The regressions
        number the parents by position, and the index after them.
    classes
        The logits of a discrete child's states; or those of a continuous child's being at no atom
        and at each of its atoms.
    knots, mixtures
        Of a continuous child's density, apart from its atoms.
    n_parameters, n_rows
        The effective number of parameters, and the rows that they were learned from.
    limits, lost
        What a refit keeps to, and the nats a row that the limit on cliques is estimated to cost.
    """

    latex_relation = STATEMENT

    def __init__(
        self,
        child: Variable,
        parents: Iterable[Variable],
        inputs: Sequence[Input],
        index: Index | None,
        classes: Additive | None,
        knots: Floats | None,
        mixtures: Sequence[Experts],
        n_parameters: int,
        n_rows: int,
        limits: Limits,
        lost: float = 0.0,
        arithmetic: Arithmetic = Arithmetic.FLOAT,
    ) -> None:
        super().__init__(child, parents)
        self.inputs, self.index, self.classes = tuple(inputs), index, classes
        self.knots, self.mixtures, self.limits, self.lost = knots, tuple(mixtures), limits, lost
        self.n_parameters, self.n_rows, self.arithmetic = n_parameters, n_rows, arithmetic
        self._links = index.links if index else ()
        sizes = [_size(parent, own) for parent, own in zip(self.parents, inputs, strict=True)]
        summed = {at for link in self._links for at in link.parents}
        self._sizes = {at: size for at, size in enumerate(sizes) if at not in summed}
        if self._links:
            self._sizes[len(sizes)] = len(self._links[-1].knots)
        self._check(sizes)

    n_rows: int

    @property
    def is_positive(self) -> bool:  # type: ignore[override]
        return isinstance(self.child, Discrete)

    def _check(self, sizes: list[int]) -> None:
        """Refuse parts that do not fit together, as a damaged file may hold."""

        def require(is_met: object, what: str) -> None:
            if not is_met:
                raise SymMoTBFError(f"the {what} of {self.title} do not fit its variables")

        pairs = [*zip(self.parents, (own.knots for own in self.inputs), strict=True)]
        for variable, knots in [*pairs, (self.child, self.knots)]:
            require((knots is None) == isinstance(variable, Discrete), "knots")
            if knots is not None and isinstance(variable, Continuous):
                low, high = variable.ends(False)
                require(_are_knots(knots) and low <= knots[0] and knots[-1] <= high, "knots")
        before = 1
        for parents, effects, knots in self._links:
            require(_are_knots(knots) and set(parents) <= set(range(len(sizes))), "links")
            require([e.shape for e in effects] == [(sizes[at],) for at in parents], "links")
            check_size(self.variables[-1:], [before, len(knots), *map(len, effects)], False)
            before = len(knots)
        n_classes = _n_classes(self.child)
        require(len(self.classes.intercepts if self.classes else [0]) == n_classes, "logits")
        require(bool(self.mixtures) == (self.knots is not None), "mixtures")
        require(
            all(len(m.functions.intercepts) % 3 == 0 < m.share for m in self.mixtures), "mixtures"
        )
        for intercepts, terms in filter(
            None, [self.classes, *(m.functions for m in self.mixtures)]
        ):
            for inputs, loadings, tables in terms:
                require(list(inputs) == sorted(self._sizes.keys() & inputs), "terms")
                require(tables.shape[1:] == tuple(map(self._sizes.get, inputs)), "terms")
                require(loadings.shape == (len(intercepts), len(tables)), "terms")
        check_size(self.variables[-1:], [*self._sizes.values(), self._width], False)

    @property
    def _width(self) -> int:
        """The child's states, or its splines and atoms."""
        return _n_classes(self.child) + (0 if self.knots is None else len(self.knots))

    @cached_property
    def _projection(self) -> Projection:
        assert isinstance(self.child, Continuous) and self.knots is not None
        return Projection(self.child, self.knots)

    @cached_property
    def _hats(self) -> dict[Name, Basis]:
        return {
            parent.name: hat_functions(parent, knots, atoms)
            for parent, (_, knots, atoms) in zip(self.parents, self.inputs, strict=True)
            if knots is not None and isinstance(parent, Continuous)
        }

    def _form(self, variables: list[Variable], table: Floats) -> Form:
        bases = {v.name: self._hats[v.name] for v in variables if v.name in self._hats}
        if variables[-1] is self.child and self.knots is not None:
            bases[self.child.name] = self._projection.basis
        return frozen(Form(variables, bases, table))

    @cached_property
    def _forms(self) -> list[Form]:
        """A conditional for each partial sum, and last the child's."""
        before: list[Variable] = []
        forms, sums = [], np.zeros(())
        for number, (parents, effects, knots) in enumerate(self._links, 1):
            name = AuxiliaryName(f"{self.child.name} (sum {number})")
            after: list[Variable] = [Discrete(name, tuple(range(len(knots))))]
            sums = reduce(np.add.outer, effects, sums)
            if self.index and self.index.is_log:
                table = _rounded(np.exp(sums.clip(max=knots[-1])), np.exp(knots))
            else:
                table = _rounded(sums, knots)
            forms.append(
                self._form([*before, *(self.parents[at] for at in parents), *after], table)
            )
            before, sums = after, knots
        main = [self.parents[at] for at in self._sizes if at < len(self.parents)]
        table = self._leaves().reshape(*self._sizes.values(), -1)
        return [*forms, self._form([*main, *before, self.child], table)]

    def _leaves(self) -> Floats:
        """The weights of the child's states, or of its splines and atoms, at every combination."""
        shares = np.ones((1, 1))
        if self.classes:
            logits = self.classes.on_grid(self._sizes).reshape(len(self.classes.intercepts), -1)
            floor = _FLOOR_ROWS_FOR_STATES / (self.n_rows + 1)
            shares = (1 - floor) * softmax(logits, axis=0).T + floor / len(logits)
        if self.knots is None:
            return shares
        knots = {at: own.knots for at, own in enumerate(self.inputs) if at in self._sizes}
        noise = None
        if self.index:
            knots[len(self.parents)] = last = self._links[-1].knots
            noise = len(self.parents), self.index.variance / np.gradient(last) ** 2
        counts = {at: len(own) for at, own in knots.items() if own is not None}
        floor = _FLOOR_ROWS / (self.n_rows + 1)
        body = self._projection.weights(self.mixtures, self._sizes, counts, noise, floor)
        return np.hstack([body * shares[:, :1], shares[:, 1:]]) if self.classes else body

    @cached_property
    def _exact_forms(self) -> list[Form]:
        forms = (part for form in self._forms for part in factored(form))
        return [exactly_normalized(form.held_as(Arithmetic.EXACT)) for form in forms]

    def factors(self) -> list[Form]:
        return self._exact_forms if self.arithmetic.held_exactly else self._forms

    def exact(self) -> CPD:
        parents = [parent.exact() for parent in self.parents]
        return self.replaced(child=self.child.exact(), parents=parents, arithmetic=Arithmetic.EXACT)

    def _index_weights(self, columns: Columns) -> Floats:
        """For each row, the distribution of the index over its knots."""
        first, *links = self._forms[:-1]
        weights = values_at(first, columns)
        for link in links:
            weights = np.einsum("ns,nst->nt", weights, values_at(link, columns))
        return weights

    def log_density(self, columns: Columns) -> np.ndarray:
        *links, last = self._forms
        if not links:
            return logs_at(last, {name: columns[name] for name in last.names})
        size, logs = len(columns[self.child.name]), [np.zeros(0)]
        step = max(1, _CHUNK_ENTRIES // max(len(link.knots) for link in self._links) ** 2)
        for start in range(0, size, step):
            rows = {v.name: columns[v.name][start : start + step] for v in self.variables}
            given_index, shifts = scaled_logs_at(last, rows)
            densities = np.einsum("ns,ns->n", self._index_weights(rows), np.exp(given_index))
            with np.errstate(divide="ignore"):
                logs.append(np.log(densities) + shifts)
        return np.concatenate(logs)

    @cached_property
    def _samplers(self) -> list[draws.Sampler]:
        return [
            draws.sampler(f.variables[-1], f.bases.get(f.names[-1]), _stacked(f.coefficients))
            for f in self._forms
        ]

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        codes = {parent.name: columns[parent.name] for parent in self.parents}
        for parent, (_, knots, atoms) in zip(self.parents, self.inputs, strict=True):
            if knots is not None:
                codes[parent.name] = _drawn_knots(codes[parent.name], knots, atoms, rng)
        for form, sampler in zip(self._forms, self._samplers, strict=True):
            rows = np.zeros(size, np.intp)
            for name, width in zip(form.names[:-1], form.coefficients.shape, strict=False):
                rows = rows * width + codes[name]
            codes[form.names[-1]] = sampler.draw(rows, rng)
        return codes[self.child.name]

    def cuts_along(self, parent: Continuous) -> list[float]:
        return list(self._hats[parent.name].cuts[1:-1])

    def usual_range(self, parent: Continuous) -> tuple[float, float] | None:
        low, *_, high = self.inputs[self.parents.index(parent)].typical
        return (low, high) if low < high else None

    @property
    def resolution(self) -> dict[Name, int]:
        pairs = zip(self.parents, self.inputs, strict=True)
        cells = {parent.name: len(own.knots) - 1 for parent, own in pairs if own.knots is not None}
        return super().resolution | cells

    @property
    def sizes(self) -> Sizes:
        pieces = None if self.knots is None else n_pieces(self.child, self._projection.basis)
        functions = filter(None, [self.classes, *(experts.functions for experts in self.mixtures)])
        stored = sum(f.intercepts.size + sum(t.tables.size for t in f.terms) for f in functions)
        return Sizes(math.prod(self._sizes.values()), pieces, stored)

    def responses(self, columns: Columns) -> Floats:
        """At each row of the parents: the states' probabilities, or the child's mean."""
        given = {parent.name: columns[parent.name] for parent in self.parents}
        weights = values_at(self._forms[-1], given)
        if self._links:
            weights = np.einsum("ns,nsk->nk", self._index_weights(given), weights)
        return weights if self.knots is None else self.knots[0] + weights @ self._projection.offsets

    def description(self) -> regression.Description:
        """How each parent acts, and the shape around that, with the others at typical values."""
        functions = filter(None, [self.classes, *(experts.functions for experts in self.mixtures)])
        groups = {term.inputs for f in functions for term in f.terms if len(term.inputs) > 1}
        inputs = [*self.parents, Continuous("the weaker parents")]
        typical = [own.typical for own in self.inputs]
        found = regression.described(self.child, self.parents, typical, self.responses)
        interactions = [
            [inputs[at] for at in group]
            for group in sorted(groups)
            if len(self.parents) in group
            or regression.interact([found.curves[at] for at in group], found.centre, self.responses)
        ]
        return found._replace(interactions=interactions, shape=self._shape(found.centre))

    def _shape(self, row: Columns) -> list[regression.Component]:
        """The normals and atoms at one row of the parents, interpolated between their knots."""
        if not isinstance(self.child, Continuous):
            return []
        last = self._forms[-1]
        bases = {name: basis for name, basis in last.bases.items() if name != self.child.name}

        def at_row(values: Floats) -> Floats:
            which = Discrete(self.child.name, tuple(range(len(values))))
            form = Form([*last.variables[:-1], which], bases, np.moveaxis(values, 0, -1))
            found = values_at(form, row)[0]
            return self._index_weights(row)[0] @ found if self._links else found

        atoms = at_row(np.moveaxis(last.coefficients, -1, 0))[self._projection.size :]
        body = 1 - sum(atoms)
        parts = [
            regression.Component(mass, atom)
            for mass, atom in zip(atoms, self.child.atoms_as(False), strict=True)
        ]
        for experts in self.mixtures:
            shift = experts.scale.shift if isinstance(experts.scale, LogScale) else 0.0
            for location, deviation, share in zip(
                *map(at_row, experts.on_grid(self._sizes)), strict=True
            ):
                parts.append(
                    regression.Component(
                        body * share, location, deviation, experts.scale.name, shift
                    )
                )
        return sorted(parts, reverse=True)

    def _text(self) -> str:
        return regression.as_text(self.description())

    def latex(self, digits: int = 4, complete: bool = False) -> str:
        """How each parent acts, and the shape around that; or, if `complete`, the whole MoTBF."""
        if complete:
            return self.potential.latex(digits)
        return regression.as_latex(self.description(), digits)

    def latex_lines(self, digits: int, complete: bool) -> list[str]:
        if complete:
            return document.closed_form_lines(self, self.potential.latex(digits))
        return document.statement_lines(self, regression.latex_lines(self.description(), digits))


def _n_classes(child: Variable) -> int:
    return len(child.states) if isinstance(child, Discrete) else len(child.atoms) + 1


def _size(parent: Variable, own: Input) -> int:
    if isinstance(parent, Discrete):
        return len(parent.states)
    return len(own.atoms) + (0 if own.knots is None else len(own.knots))


def _are_knots(knots: Floats) -> bool:
    return knots.ndim == 1 and len(knots) > 1 and bool((np.diff(knots) > 0).all())


def _stacked(table: Floats) -> Floats:
    return table.reshape(-1, table.shape[-1])


def among_knots(x: Floats, knots: Floats) -> Floats:
    """The number of the knot below each value, plus its share of the way to the next."""
    return np.interp(x, knots, np.arange(len(knots)))


def _rounded(x: Floats, knots: Floats) -> Floats:
    """The hat functions at each value, along a new last axis."""
    return np.maximum(1 - abs(among_knots(x, knots)[..., None] - np.arange(len(knots))), 0)


def _drawn_knots(
    x: Floats, knots: Floats, atoms: tuple[float, ...], rng: np.random.Generator
) -> Ints:
    """For each value a knot on either side of it, with the probability of its hat function."""
    codes = np.minimum((among_knots(x, knots) + rng.random(len(x))).astype(np.intp), len(knots) - 1)
    for code, atom in enumerate(atoms, len(knots)):
        codes[x == atom] = code
    return codes
