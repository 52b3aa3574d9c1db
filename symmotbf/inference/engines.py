"""What all engines share, and the exact ones."""

from __future__ import annotations

import abc
import gc
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import gmpy2
import sympy

from symmotbf.algebra import constants
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.variables import Continuous, Name, as_tuple
from symmotbf.checks import chosen
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.cache import Cache
from symmotbf.inference.evidence import Findings, read_evidence, with_event
from symmotbf.inference.planning.plan import Plan
from symmotbf.inference.planning.schedule import (
    Problem,
    Schedule,
    Scheduler,
    eliminate,
    multiply_all,
    propagate,
)
from symmotbf.inference.potentials import is_positive
from symmotbf.inference.question import Question, Route, Total
from symmotbf.inference.routes import METHODS, route_for
from symmotbf.model.distributions import point_mass
from symmotbf.model.model import Model
from symmotbf.model.ratio import Ratio

Groups = tuple[tuple[Name, ...], ...]


class Engine(abc.ABC):
    """Answers questions about one network.

    Evidence maps names to values, sets of states, `Between`, `Likelihood` or SymPy symbols. `None`
    and NaN mean unobserved.
    """

    def __init__(self, network: Model) -> None:
        if not isinstance(network, Model):
            raise SymMoTBFError(f"an engine needs a BayesianNetwork, not {type(network).__name__}")
        self.network = network

    def __repr__(self) -> str:
        return f"{type(self).__name__}(network of {len(self.network)} variables)"

    @abc.abstractmethod
    def posteriors(self, groups: Groups, findings: Findings) -> list[Any]:
        """A distribution for each group of names, none of which is observed at a point."""

    @abc.abstractmethod
    def total(self, findings: Findings) -> Total:
        """The probability, or density, of the evidence."""

    def query(self, targets: Any, evidence: Any = None) -> Any:
        """The posterior of one variable, or the joint posterior of a list of them."""
        findings = read_evidence(self.network, evidence)
        names = self._targets(targets)
        if not findings.points.keys().isdisjoint(names):
            held = self.network.inputs.get(names[0])
            if len(names) == 1 and held is not None and held.value is not None:
                self._require_possible(findings)
                return point_mass(held.child, held.value)
            findings = self.with_targets(findings, names)
        return self._answers((names,), findings)[0]

    def marginals(self, evidence: Any = None) -> dict[Name, Any]:
        """The posterior of each variable that is not observed at a point."""
        findings = read_evidence(self.network, evidence)
        points, symbols = findings.points, findings.symbols
        names = [name for name in self.network if name not in points and name not in symbols]
        if not names:
            self._require_possible(findings)
            return {}
        return dict(zip(names, self._answers(tuple(zip(names)), findings), strict=True))

    def log_evidence(self, evidence: Any = None) -> Any:
        """The log probability, or density, of the evidence; `-inf` if it is impossible."""
        findings = read_evidence(self.network, evidence)
        if findings.symbols:
            raise SymMoTBFError("log_evidence needs values, not symbols; query() those variables")
        value, log_scale = self.total(findings)
        if not is_positive(value):
            return -math.inf
        if getattr(value, "free_symbols", None):
            return sympy.log(findings.arithmetic.shown(value)) + (log_scale or 0)
        return float(gmpy2.log(constants.to_wide(value))) + log_scale

    def probability(self, event: Any, evidence: Any = None) -> Any:
        """The probability of an event, written like evidence, given the evidence."""
        findings = read_evidence(self.network, evidence)
        both, settled = with_event(self.network, findings, event)
        if findings.symbols:
            names = [self.network.name(key) for key in event]
            return self.query(names, evidence).expectation([both.weights[name] for name in names])
        given = self._require_possible(replace(findings, arithmetic=both.arithmetic))
        value, log_scale = self.total(both)
        ratio = Form.constant(value / given.value) * settled
        if value and log_scale != given.log_scale:
            ratio *= Form.constant(math.exp(log_scale - given.log_scale))
        is_exact = both.arithmetic is Arithmetic.EXACT
        ratio = ratio if is_exact else ratio.beside_floats()
        return ratio.arithmetic.shown(ratio.coefficients[()])

    def _require_possible(self, findings: Findings) -> Total:
        if not is_positive((total := self.total(findings)).value):
            raise findings.impossible(self.network)
        return total

    def _targets(self, targets: Any) -> tuple[Name, ...]:
        if type(targets) is str:
            return (self.network.name(targets),)
        names = tuple(map(self.network.name, as_tuple(targets)))
        if not names or len(set(names)) < len(names):
            raise SymMoTBFError(f"name at least one target, and each only once, not {targets!r}")
        return names

    def with_targets(self, findings: Findings, targets: Sequence[Name]) -> Findings:
        """The same evidence, written so that no target is observed at a point."""
        names = [name for name in targets if name in findings.points]
        for name in names:
            if isinstance(self.network.variables[name], Continuous) or name in self.network.inputs:
                raise SymMoTBFError(
                    f"the target {name!r} is observed at a point, so it has no density; "
                    "drop it from the targets or from the evidence"
                )
        return findings.weighting(self.network, names)

    def _answers(self, groups: Groups, findings: Findings) -> list[Any]:
        if not findings.symbols:
            return self.posteriors(groups, findings)
        raise SymMoTBFError(f"{type(self).__name__} needs values, not symbols; use an exact engine")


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
        key = groups, findings.key
        if (route := self._routes.get(key)) is None:
            route = self._planned(groups, findings, type(self).scheduler)
            self._routes.add(key, route, route.schedule.cost)
        return route

    def _planned(self, groups: Groups, findings: Findings, scheduler: Scheduler) -> Route:
        question = Question(self.network, (), findings, groups, scheduler, self.max_entries)
        # Planning makes many small objects and no cycles; on a large network the collector's
        # passes over them would take longer than the planning.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return route_for(question.pruned(), self.method)
        finally:
            if was_collecting:
                gc.enable()

    def posteriors(self, groups: Groups, findings: Findings) -> list[Any]:
        return self._route(groups, findings).posteriors(findings)

    def total(self, findings: Findings) -> Total:
        return self._route((), findings).total(findings)

    def _answers(self, groups: Groups, findings: Findings) -> list[Any]:
        if not findings.symbols:
            return self.posteriors(groups, findings)
        # A variable kept open is one more target, and the answer is joint over marginal.
        symbols = findings.symbols
        if clash := [name for group in groups for name in group if name in symbols]:
            raise SymMoTBFError(f"the target {clash[0]!r} is also given as a symbol")
        joints = (self.posteriors(((*symbols, *group),), findings)[0] for group in groups)
        return [Ratio(joint, symbols) for joint in joints]

    def plan(self, targets: Any = None, evidence: Any = None) -> Plan:
        """The order, cliques and cost of a query; of all marginals, with no targets."""
        findings = read_evidence(self.network, evidence)
        if targets is None:
            hidden = (name for name in self.network if name not in findings.points)
            return Plan.of(self._planned(tuple(zip(hidden)), findings, propagate).schedule)
        names = self._targets(targets)
        findings = self.with_targets(findings, names)
        return Plan.of(self._route(((*findings.symbols, *names),), findings).schedule)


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
