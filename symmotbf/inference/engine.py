"""What every inference engine offers, exact or approximate."""

from __future__ import annotations

import abc
import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sympy

from symmotbf.algebra import constants
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Number, is_positive
from symmotbf.algebra.variables import Continuous, Name, as_tuple
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.events import as_evidence
from symmotbf.inference.evidence import Evidence, Findings, read_evidence, with_event
from symmotbf.model.distributions import point_mass
from symmotbf.model.mixtures.distributions import GaussianMixture
from symmotbf.model.model import Model

Groups = tuple[tuple[Name, ...], ...]


class Total(NamedTuple):
    """The probability, or density, of the evidence: `value * exp(log_scale)`."""

    value: Number
    log_scale: float = 0.0

    @classmethod
    def of_log(cls, log: float) -> Total:
        return cls(1.0, log) if log > -math.inf else cls(0.0)

    @property
    def log(self) -> float:
        """The logarithm, of a total in floats."""
        return math.log(self.value) + self.log_scale if self.value > 0 else -math.inf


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

    def findings(self, evidence: Evidence) -> Findings:
        """The evidence, checked and encoded."""
        return read_evidence(self.network, evidence)

    def query(self, targets: object, evidence: Evidence = None) -> Any:
        """The posterior of one variable, or the joint posterior of a list of them.

        A vector stands for its components that are not observed at a point.
        """
        findings = self.findings(evidence)
        names = self._targets(targets, findings.points)
        if not findings.points.keys().isdisjoint(names):
            held = self.network.inputs.get(names[0])
            if len(names) == 1 and held is not None and held.value is not None:
                self._require_possible(findings)
                return point_mass(held.child, held.value)
            findings = self.with_targets(findings, names)
        posterior = self._answers((names,), findings)[0]
        if (vectors := self.network.vectors) and any(map(vectors.find, as_tuple(targets))):
            return posterior.as_joint() if isinstance(posterior, GaussianMixture) else posterior
        return posterior

    def marginals(self, evidence: Evidence = None) -> dict[Name, Any]:
        """The posterior of each variable that is not observed at a point."""
        findings = self.findings(evidence)
        points, symbols = findings.points, findings.symbols
        names = [name for name in self.network if name not in points and name not in symbols]
        if not names:
            self._require_possible(findings)
            return {}
        return dict(zip(names, self._answers(tuple(zip(names)), findings), strict=True))

    def log_evidence(self, evidence: Evidence = None) -> Any:
        """The log probability, or density, of the evidence; `-inf` if it is impossible."""
        findings = self.findings(evidence)
        if findings.symbols:
            raise SymMoTBFError("log_evidence needs values, not symbols; query() those variables")
        value, log_scale = self.total(findings)
        log_scale += findings.log_scale
        if not is_positive(value):
            return -math.inf
        if getattr(value, "free_symbols", None):
            return sympy.log(findings.arithmetic.shown(value)) + (log_scale or 0)
        return (math.log if type(value) is float else constants.log)(value) + log_scale

    def probability(self, event: Any, evidence: Evidence = None) -> Any:
        """The probability of an event, given the evidence.

        The event is written like evidence, or is a SymPy condition on the variables' symbols.
        """
        if isinstance(event, bool | sympy.logic.boolalg.Boolean):
            network, found = as_evidence(self.network, event)
            return self._on(network).probability(found, evidence)
        return self._probability(event, evidence)

    def _probability(self, event: Evidence, evidence: Evidence) -> Any:
        findings, event = self.findings(evidence), self.network.vectors.expanded(event)
        both, settled = with_event(self.network, findings, event)
        if findings.symbols:
            names = [self.network.name(key) for key in dict({} if event is None else event)]
            return self.query(names, evidence).expectation([both.weights[name] for name in names])
        given = self._require_possible(replace(findings, arithmetic=both.arithmetic))
        value, log_scale = self.total(both)
        ratio = Form.constant(value / given.value) * settled
        if value and log_scale != given.log_scale:
            ratio *= Form.constant(math.exp(log_scale - given.log_scale))
        is_exact = both.arithmetic is Arithmetic.EXACT
        ratio = ratio if is_exact else ratio.beside_floats()
        return ratio.arithmetic.shown(ratio.coefficients[()])

    def _on(self, network: Model) -> Engine:
        """An engine with the same settings for another network."""
        engine = copy.copy(self) if network is not self.network else self
        engine.network = network
        return engine

    def _require_possible(self, findings: Findings) -> Total:
        if not is_positive((total := self.total(findings)).value):
            raise findings.impossible(self.network)
        return total

    def _targets(self, targets: object, observed: Collection[Name] = ()) -> tuple[Name, ...]:
        model = self.network
        if type(targets) is str and not model.vectors:
            return (model.name(targets),)
        names: tuple[Name, ...] = ()
        for key in as_tuple(targets):
            own = vector.names if (vector := model.vectors.find(key)) else [model.name(key)]
            names += tuple([name for name in own if name not in observed] or own)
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
