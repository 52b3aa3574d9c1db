"""The exact engines. They differ mainly in the scheduler that orders their products and sums.

An engine prunes the network to a `Query`, has a `Route` chosen for it, and keeps that route for
any later evidence of the same pattern.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

from symmotbf.checks import chosen
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.engine import Engine, Groups, Total
from symmotbf.inference.evidence import Evidence, Findings
from symmotbf.inference.exact.cache import Cache
from symmotbf.inference.exact.choice import route_for
from symmotbf.inference.exact.origins import traced
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.route import Route
from symmotbf.inference.exact.tails import curve_of
from symmotbf.inference.planning.plan import Plan
from symmotbf.inference.planning.schedule import (
    Problem,
    Schedule,
    Scheduler,
    eliminate,
    multiply_all,
    propagate,
)
from symmotbf.model.model import Model

METHODS = ("auto", "algebra")


class ExactEngine(Engine):
    """Plans once for each set of targets, observed names and kinds of evidence.

    Parameters
    ----------
    method
        "auto" reduces the network to tables where that is exact. "algebra" does every step by
        products and integrals of potentials.
    max_entries
        The largest clique allowed, by default the network's. A plan past it is refused before
        anything is allocated.
    """

    scheduler: ClassVar[staticmethod[[Problem], Schedule]]

    def __init__(
        self, network: Model, method: str = "auto", max_entries: int | None = None
    ) -> None:
        super().__init__(network)
        chosen(dict.fromkeys(METHODS), method, "method")
        self.method, self.max_entries = method, max_entries or network.max_entries
        self._routes: Cache[Route] = Cache()

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.network, self.method, self.max_entries)

    def _route(self, groups: Groups, findings: Findings) -> Route:
        key = groups, findings.key, *findings.symbols
        if (route := self._routes.get(key)) is None:
            route = self._planned(groups, findings, type(self).scheduler)
            self._routes.add(key, route, route.cost)
        return route

    def _planned(self, groups: Groups, findings: Findings, scheduler: Scheduler) -> Route:
        model, evidence = self.network, findings.pattern
        query = Query(model, (), evidence, groups, self.max_entries, scheduler, method=self.method)
        return route_for(replace(query, symbols=tuple(findings.symbols)).pruned())

    def posteriors(self, groups: Groups, findings: Findings) -> list[Any]:
        return self._route(groups, findings).posteriors(findings)

    def total(self, findings: Findings) -> Total:
        return self._route((), findings).total(findings)

    def _answers(self, groups: Groups, findings: Findings) -> list[Any]:
        if not (symbols := findings.symbols):
            found = self.posteriors(groups, findings)
        elif clash := [name for group in groups for name in group if name in symbols]:
            raise SymMoTBFError(f"the target {clash[0]!r} is also given as a symbol")
        else:  # a variable kept open is one more target, and the answer is joint over marginal
            found = [curve_of(self._route(((*symbols, *g),), findings), findings) for g in groups]
        model = self.network
        if model.translations or model.with_regions or model.parameters or findings.formulas:
            return [traced(answer, self, findings) for answer in found]
        return found

    def plan(self, targets: object = None, evidence: Evidence = None) -> Plan:
        """The order, cliques and cost of a query; of all marginals, with no targets."""
        findings = self.findings(evidence)
        if targets is None:
            hidden = (name for name in self.network if name not in findings.points)
            return self._planned(tuple(zip(hidden)), findings, propagate).plan()
        names = self._targets(targets)
        findings = self.with_targets(findings, names)
        return self._route(((*findings.symbols, *names),), findings).plan()


class VariableElimination(ExactEngine):
    """Sums out one variable after another, among the ancestors of the targets and the evidence."""

    scheduler = staticmethod(eliminate)

    def posteriors(self, groups: Groups, findings: Findings) -> list[Any]:
        return [self._route((group,), findings).posteriors(findings)[0] for group in groups]


class ShenoyShafer(ExactEngine):
    """Passes messages both ways through a binary join tree, without division."""

    scheduler = staticmethod(propagate)


class GlobalJoint(ExactEngine):
    """Multiplies all the potentials and then sums: the plain reference, for small networks."""

    scheduler = staticmethod(multiply_all)

    def __init__(
        self, network: Model, method: str = "algebra", max_entries: int | None = None
    ) -> None:
        super().__init__(network, method, max_entries)
        if method != "algebra":
            raise SymMoTBFError('GlobalJoint has only method="algebra"')
