"""Which exact route answers a question."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from symmotbf.algebra.variables import Name
from symmotbf.errors import TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.frames.parts import components
from symmotbf.inference.gaussian.dense import DenseGaussians, NotDense
from symmotbf.inference.gaussian.route import gaussian_route
from symmotbf.inference.planning.schedule import eliminate, multiply_all
from symmotbf.inference.potentials import Potentials
from symmotbf.inference.question import Question, Route, Total
from symmotbf.inference.tables.numerical import interpolated_posterior
from symmotbf.inference.tables.route import Tables
from symmotbf.inference.tables.tabulation import NotTabular

METHODS = ("auto", "algebra")


def route_for(question: Question, method: str) -> Route:
    """For MoTBFs, tables where they can answer and otherwise the algebra; or else Gaussians."""
    if not question.is_motbf:
        if parts := _parts_of_both_kinds(question):
            return _Separate(question, [route_for(part, method) for part in parts], parts)
        if method == "auto" or question.scheduler is multiply_all:
            with suppress(NotDense):
                return DenseGaussians(question)
        return gaussian_route(question)
    if method == "algebra":
        return Potentials(question)
    try:
        return Tables(question)
    except NotTabular:
        return _ClosedForms(question)
    except TooLargeError:
        if not question.has_varying_parents:
            raise
        return Potentials(question)  # Gauss nodes can outnumber the terms that they integrate


def _parts_of_both_kinds(question: Question) -> list[Question]:
    """The question's MoTBF part and the rest, if it has both and no hidden variable joins them."""
    model, findings = question.model, question.findings
    motbfs = {
        name
        for form in question.factors[0]
        for name in form.bases
        if name not in findings.points and name == form.names[-1]
    }
    if not motbfs:
        return []
    hidden = frozenset(name for name in question.names if name not in findings.points)
    touching = [name for name in question.names if not hidden.isdisjoint(model.family(name))]
    own = {
        n
        for part, cpds in components(model, touching, hidden, hidden)
        if part & motbfs
        for n in cpds
    }
    parts = []
    for names in ([n for n in question.names if (n in own) == side] for side in (True, False)):
        groups = [group for group in question.groups if set(group) <= set(names)]
        parts.append(
            replace(question, names=names, groups=groups, findings=_within(findings, names))
        )
    is_whole = sum(len(part.groups) for part in parts) == len(question.groups)
    return parts if parts[0].is_motbf and is_whole else []


def _within(findings: Findings, names: Sequence[Name]) -> Findings:
    return replace(findings, weights={n: w for n, w in findings.weights.items() if n in names})


class _Separate:
    """Independent parts, each by its own route."""

    def __init__(self, question: Question, routes: list[Route], parts: list[Question]) -> None:
        self.question, self.parts = question, list(zip(parts, routes, strict=True))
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
        return [found[group] for group in self.question.groups]


class _ClosedForms:
    """The algebra; and for floats, where a closed form is out of reach, a numerical posterior."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.algebra = Potentials(question)
        self.schedule = self.algebra.schedule

    def total(self, findings: Findings) -> Total:
        return self.algebra.total(findings)

    def posteriors(self, findings: Findings) -> list[Any]:
        try:
            return self.algebra.posteriors(findings)
        except TooLargeError as error:
            question = replace(self.question, findings=findings, scheduler=eliminate)
            if findings.arithmetic.held_exactly or len(question.groups[0]) > 1:
                raise
            if len(question.groups) == 1:
                return [interpolated_posterior(question, str(error))]
        alone = (replace(question, groups=[group]).pruned() for group in question.groups)
        return [route_for(one, "auto").posteriors(findings)[0] for one in alone]
