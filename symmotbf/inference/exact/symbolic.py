"""The route that does every step in the algebra, by products and integrals of potentials."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import is_positive
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.scaling import Scaled, observed, rescaled, weighted
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.errors import TooLargeError
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.inference.planning.schedule import Problem, Request
from symmotbf.model.distributions import distribution_of
from symmotbf.model.draws import draw_rest

# Terms may exceed the integral that they add up to by this much before floats are refused.
_MAX_CANCELLATION = 1e8


class Potentials:
    """Runs a schedule on normal forms."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.forms, self.others = query.factors
        findings = query.findings
        families = [form.variables for form in self.forms] + [c.variables for c in self.others]
        sizes = {v.name: len(v.states) for f in families for v in f if isinstance(v, Discrete)}
        for form in self.forms:
            sizes |= {n: max(b.size, sizes.get(n, 1)) for n, b in form.bases.items()}
        problem = Problem(max_entries=query.max_entries)
        self.ids = ids = {
            name: problem.add_variable(name, size)
            for name, size in sizes.items()
            if name not in findings.points
        }
        for family in families:
            head = family[-1].name
            scope = tuple(ids[variable.name] for variable in family if variable.name in ids)
            problem.add_factor(scope, None if head in findings.weights else ids.get(head))
        problem.requests = [Request(tuple(map(ids.__getitem__, g))) for g in query.groups]
        self.schedule = query.scheduler(problem)

    def _inputs(self, findings: Findings) -> list[Scaled]:
        scaled = []
        for form in self.forms:
            head, log_scale = form.names[-1], 0.0
            for name in [name for name in form.names if name in findings.points]:
                form, shift = observed(form, name, findings.points[name])
                log_scale += shift
            scaled.append(_with_weight(form, log_scale, findings.weights.get(head)))
        for cpd in self.others:
            free, logs = cpd.log_table(findings.columns(), 1)
            top = max(logs.max(), -np.finfo(float).max)
            table = Form(free, {}, np.exp(logs[0] - top)).held_as(findings.arithmetic)
            scaled.append(_with_weight(table, top, findings.weights.get(cpd.child.name)))
        return scaled

    def _run(self, findings: Findings) -> list[Scaled]:
        slots, schedule = self._inputs(findings), self.schedule
        for step in schedule.steps:
            scope = schedule.scopes[len(slots)]
            dropped = [schedule.problem.names[v] for v in step.clique if v not in scope]
            *first, last = (slots[slot] for slot in step.inputs)
            form, log_scale = reduce(_product, first) if first else (None, 0.0)
            result = _summed(form, last.form, dropped)
            slots.append(rescaled(result, log_scale + last.log_scale, wide=True))
        return slots

    def _total(self, slots: list[Scaled], findings: Findings) -> Total:
        parts = [slots[slot] for slot in self.schedule.totals]
        one = numbers.convert(1, findings.arithmetic.held_exactly)
        value = math.prod((part.form.coefficients[()] for part in parts), start=one)
        value = value if findings.arithmetic.held_exactly else float(value)
        return Total(value, sum(part.log_scale for part in parts))

    def total(self, findings: Findings) -> Total:
        return self._total(self._run(findings), findings)

    def _checked_run(self, findings: Findings) -> list[Scaled]:
        slots = self._run(findings)
        results = (_floats(slots[slot].form) for slot in self.schedule.results)
        totals = [
            self._total(slots, findings).value,
            *(_summed(None, f, f.names).total() for f in results),
        ]
        if not all(map(is_positive, totals)):
            raise findings.impossible(self.query.model)
        return slots

    def posteriors(self, findings: Findings) -> list[Any]:
        slots, posteriors = self._checked_run(findings), []
        for slot, group in zip(self.schedule.results, self.query.groups, strict=True):
            form = _floats(slots[slot].form).ordered(group)
            posteriors.append(distribution_of(normalized(form)))
        return posteriors

    def draw(self, findings: Findings, size: int, rng: np.random.Generator) -> dict:
        """Draws of all hidden variables: each step's, given those of the steps after it."""
        slots = self._checked_run(findings)
        columns: dict[Name, np.ndarray] = {}
        for step in reversed(self.schedule.steps):
            product = reduce(_product, (slots[slot] for slot in step.inputs))
            columns = draw_rest(_floats(product.form).as_float(), columns, size, rng)
        return columns


def _floats(form: Form) -> Form:
    return form if form.exact else form.with_coefficients(form.coefficients.astype(float))


def _with_weight(form: Form, log_scale: float, weights: Form | None) -> Scaled:
    return rescaled(form if weights is None else weighted(form, weights), log_scale, wide=True)


def _product(left: Scaled, right: Scaled) -> Scaled:
    return rescaled(left.form * right.form, left.log_scale + right.log_scale, wide=True)


def _summed(left: Form | None, right: Form, names: list[Name]) -> Form:
    """The sum over `names` of a product, unless floats would lose its digits."""

    def compute(change: Any) -> Form:
        return (
            change(left).summed_product(change(right), names)
            if left
            else change(right).marginalized(names)
        )

    result, forms = compute(lambda form: form), [form for form in (left, right) if form]
    is_signed = not result.exact and any(
        not form.bases.keys().isdisjoint(names) and (form.coefficients < 0).any() for form in forms
    )
    if is_signed:
        sizes = compute(lambda form: form.with_coefficients(operator.abs(form.coefficients)))
        largest = np.abs(result.coefficients).max(initial=0)
        if sizes.coefficients.max(initial=0) > _MAX_CANCELLATION * largest:
            raise TooLargeError(
                f"the terms of the closed form in {', '.join(map(repr, names))} cancel beyond "
                'what floats hold; use method="auto", or the exact() network'
            )
    return result
