"""Which exact route answers a query."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from symmotbf.algebra.variables import Name
from symmotbf.errors import TooLargeError
from symmotbf.inference.batch.parts import components
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.gaussian.dense import DenseGaussians, NotDense
from symmotbf.inference.exact.gaussian.route import gaussian_route
from symmotbf.inference.exact.query import Query, Route
from symmotbf.inference.exact.symbolic import Potentials
from symmotbf.inference.exact.tables.numerical import interpolated_posterior
from symmotbf.inference.exact.tables.route import Tables
from symmotbf.inference.exact.tables.tabulation import NotTabular
from symmotbf.inference.planning.schedule import eliminate, multiply_all

METHODS = ("auto", "algebra")


def route_for(query: Query, method: str) -> Route:
    """For MoTBFs, tables where they can answer and otherwise the algebra; or else Gaussians."""
    if not query.is_motbf:
        if parts := _parts_of_both_kinds(query):
            return _Separate(query, [route_for(part, method) for part in parts], parts)
        if method == "auto" or query.scheduler is multiply_all:
            with suppress(NotDense):
                return DenseGaussians(query)
        return gaussian_route(query)
    if method == "algebra":
        return Potentials(query)
    try:
        return Tables(query)
    except NotTabular:
        return _ClosedForms(query)
    except TooLargeError:
        if not query.has_varying_parents:
            raise
        return Potentials(query)  # Gauss nodes can outnumber the terms that they integrate


def _parts_of_both_kinds(query: Query) -> list[Query]:
    """The query's MoTBF part and the rest, if it has both and no hidden variable joins them."""
    model, findings = query.model, query.findings
    motbfs = {
        name
        for form in query.factors[0]
        for name in form.bases
        if name not in findings.points and name == form.names[-1]
    }
    if not motbfs:
        return []
    hidden = frozenset(name for name in query.names if name not in findings.points)
    touching = [name for name in query.names if not hidden.isdisjoint(model.family(name))]
    own = {
        n
        for part, cpds in components(model, touching, hidden, hidden)
        if part & motbfs
        for n in cpds
    }
    parts = []
    for names in ([n for n in query.names if (n in own) == side] for side in (True, False)):
        groups = [group for group in query.groups if set(group) <= set(names)]
        parts.append(replace(query, names=names, groups=groups, findings=_within(findings, names)))
    is_whole = sum(len(part.groups) for part in parts) == len(query.groups)
    return parts if parts[0].is_motbf and is_whole else []


def _within(findings: Findings, names: Sequence[Name]) -> Findings:
    return replace(findings, weights={n: w for n, w in findings.weights.items() if n in names})


class _Separate:
    """Independent parts, each by its own route."""

    def __init__(self, query: Query, routes: list[Route], parts: list[Query]) -> None:
        self.query, self.parts = query, list(zip(parts, routes, strict=True))
        self.schedule = max((route.schedule for route in routes), key=lambda s: s.cost)

    def total(self, findings: Findings) -> Total:
        totals = [route.total(_within(findings, part.names)) for part, route in self.parts]
        return Total(math.prod(t.value for t in totals), sum(t.log_scale for t in totals))

    def posteriors(self, findings: Findings) -> list[Any]:
        found: dict[tuple[Name, ...], Any] = {}
        for part, route in self.parts:
            own = _within(findings, part.names)
            if part.groups:
                found.update(zip(part.groups, route.posteriors(own), strict=True))
            elif not route.total(own).value:
                raise findings.impossible(part.model)
        return [found[group] for group in self.query.groups]


class _ClosedForms:
    """The algebra; and for floats, where a closed form is out of reach, a numerical posterior."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.algebra = Potentials(query)
        self.schedule = self.algebra.schedule

    def total(self, findings: Findings) -> Total:
        return self.algebra.total(findings)

    def posteriors(self, findings: Findings) -> list[Any]:
        try:
            return self.algebra.posteriors(findings)
        except TooLargeError as error:
            query = replace(self.query, findings=findings, scheduler=eliminate)
            if findings.arithmetic.held_exactly or len(query.groups[0]) > 1:
                raise
            if len(query.groups) == 1:
                return [interpolated_posterior(query, str(error))]
        alone = (replace(query, groups=[group]).pruned() for group in query.groups)
        return [route_for(one, "auto").posteriors(findings)[0] for one in alone]
