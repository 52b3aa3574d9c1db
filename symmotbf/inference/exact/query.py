"""A query as the exact routes see it, and what a route must offer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.planning.schedule import Schedule, Scheduler
from symmotbf.model.cpd import CPD
from symmotbf.model.model import Model


@dataclass
class Query:
    """The CPDs that matter, the kinds of evidence on them, and the groups of targets.

    A route is built for a query, and then answers for any evidence with the same `key`.
    """

    model: Model
    names: Sequence[Name]  # of the CPDs, parents first
    findings: Findings
    groups: Sequence[tuple[Name, ...]]
    scheduler: Scheduler
    max_entries: int

    def pruned(self) -> Query:
        """The query on the ancestors of its targets and evidence: the rest sums to one."""
        findings = self.findings
        targets = [name for group in self.groups for name in group]
        names = self.model.ancestors([*targets, *findings.points, *findings.weights])
        if len(self.groups) == 1 and findings.points:
            names = self._requisite(names, targets)
        return Query(self.model, names, findings, self.groups, self.scheduler, self.max_entries)

    def _requisite(self, names: list[Name], targets: list[Name]) -> list[Name]:
        """The CPDs that bear on the targets, and those that could make the evidence impossible."""
        model, points = self.model, self.findings.points
        parents, children, relevant = model.parents, model.children, set(names)
        kept, reached, pending = set(), set(targets), list(targets)
        while pending:
            hidden = pending.pop()
            for name in (hidden, *children[hidden]):
                if name in relevant and name not in kept:
                    kept.add(name)
                    for member in (name, *parents[name]):
                        if member not in points and member not in reached:
                            reached.add(member)
                            pending.append(member)
        pending = [name for name in points if name not in kept and not model[name].is_positive]
        pending += self.findings.weights
        while pending:
            if (name := pending.pop()) not in kept:
                kept.add(name)
                pending += [parent for parent in parents[name] if parent not in points]
        return [name for name in names if name in kept]

    @cached_property
    def factors(self) -> tuple[list[Form], list[CPD]]:
        """The MoTBF factors, and the CPDs that have none."""
        forms, others = [], []
        for name in self.names:
            factors = self.model.factors(name, self.findings.arithmetic)
            if factors is None:
                others.append(self.model[name])
            elif factors or name in self.findings.points:
                forms += factors
            else:
                raise self.model.inputs[name].unobserved()
        return forms, others

    @property
    def is_motbf(self) -> bool:
        """Whether, given the evidence, every CPD is an MoTBF or just a table."""
        return not any(map(self.hidden_continuous, self.factors[1]))

    @property
    def has_varying_parents(self) -> bool:
        """Whether a hidden continuous parent does more than choose a box."""
        return any(
            not basis.is_stepwise and name != form.names[-1] and name not in self.findings.points
            for form in self.factors[0]
            for name, basis in form.bases.items()
        )

    def hidden_continuous(self, cpd: CPD) -> list[Name]:
        """A CPD's unobserved continuous variables. With none, any CPD is just a table."""
        points = self.findings.points
        return [v.name for v in cpd.variables if isinstance(v, Continuous) and v.name not in points]


class Route(Protocol):
    """One way to answer a query exactly."""

    schedule: Schedule

    def posteriors(self, findings: Findings) -> list[Any]:
        """A distribution for each group; raises `ImpossibleEvidenceError`."""

    def total(self, findings: Findings) -> Total:
        """The total of a query that has no targets."""
