"""The route that does every step in the algebra, by products and integrals of potentials.

It takes exact numbers and any MoTBF, and shares no arithmetic with the tables, so each checks the
other. Where floats cannot hold a closed form, the posterior comes from `numerical` instead.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.constants import in_own_context
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import is_positive
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.scaling import Scaled, observed, rescaled, weighted
from symmotbf.algebra.splines import factored
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.errors import TooLargeError
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.digits import check_digits
from symmotbf.inference.exact.query import Query, Task
from symmotbf.inference.exact.route import Route
from symmotbf.inference.exact.symbolic.numerical import (
    has_numerical_posteriors,
    numerical_posterior,
)
from symmotbf.inference.planning.schedule import Problem, Request, Schedule
from symmotbf.model.cpd import CPD
from symmotbf.model.distributions import distribution_of
from symmotbf.model.draws import draw_rest

# Terms may exceed the integral that they add up to by this much before floats are refused.
_MAX_CANCELLATION = 1e8


class SymbolicRoute(Route):
    """Runs a schedule on normal forms."""

    def __init__(self, query: Query) -> None:
        super().__init__(query)
        self.forms = [form for factor in query.factors[0] for form in factored(factor)]
        self.others = query.factors[1]
        points, weighted = query.evidence.points, set(query.evidence.names)
        families = [form.variables for form in self.forms] + [c.variables for c in self.others]
        sizes = {v.name: len(v.states) for f in families for v in f if isinstance(v, Discrete)}
        for form in self.forms:
            sizes |= {n: max(b.size, sizes.get(n, 1)) for n, b in form.bases.items()}
        problem = Problem(query.max_entries)
        ids = {n: problem.add_variable(n, size) for n, size in sizes.items() if n not in points}
        for family in families:
            head = family[-1].name
            scope = tuple(ids[variable.name] for variable in family if variable.name in ids)
            problem.add_factor(scope, None if head in weighted else ids.get(head))
        problem.requests = [Request(tuple(map(ids.__getitem__, g))) for g in query.groups]
        self.schedule = query.scheduler(problem)

    @classmethod
    def supports(cls, query: Query) -> bool:
        # Tables over cells are never larger than closed forms, but Gauss nodes can be.
        is_wanted = query.method == "algebra" or bool(query.smooth_parents)
        is_wanted |= query.evidence.arithmetic.held_exactly and bool(query.factors[1])
        is_able = query.task in (Task.POSTERIORS, Task.DRAWS) and query.is_motbf
        return is_wanted and is_able and not (query.n_rows and query.evidence.weighted)

    @property
    def schedules(self) -> list[Schedule]:
        return [self.schedule]

    def _inputs(self, findings: Findings) -> list[Scaled]:
        inputs = []
        sources: list[Form | CPD] = [*self.forms, *self.others]
        for source in sources:
            form, log_scale = at_points(source, findings)
            if (weights := findings.weights.get(source.variables[-1].name)) is not None:
                form = weighted(form, weights)
            inputs.append(rescaled(form, log_scale, wide=True))
        return inputs

    def _run(self, findings: Findings) -> list[Scaled]:
        """All slots."""
        slots, schedule = self._inputs(findings), self.schedule
        if findings.arithmetic.held_exactly:
            check_digits(schedule, [slot.form.coefficients for slot in slots])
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

    @in_own_context
    def total(self, findings: Findings) -> Total:
        return self._total(self._run(findings), findings)

    def _results(self, findings: Findings) -> tuple[list[Scaled], list[Form]]:
        """All slots, and each group's posterior up to a constant."""
        slots = self._run(findings)
        results = [_floats(slots[slot].form) for slot in self.schedule.results]
        totals = [self._total(slots, findings).value]
        totals += [_summed(None, result, result.names).total() for result in results]
        if not all(map(is_positive, totals)):
            raise findings.impossible(self.query.model)
        return slots, results

    @in_own_context
    def posteriors(self, findings: Findings) -> list[Any]:
        query = self.query
        try:
            forms = map(Form.ordered, self._results(findings)[1], query.groups)
            return [distribution_of(normalized(form)) for form in forms]
        except TooLargeError as error:
            if not has_numerical_posteriors(query):
                raise
            if len(query.groups) == 1:
                return [numerical_posterior(query, findings, str(error))]
        return [SymbolicRoute(query.about(g)).posteriors(findings)[0] for g in query.groups]

    @in_own_context
    def draws(self, findings: Findings, size: int, rng: np.random.Generator) -> Columns:
        """Each step's variables are drawn given those of the steps after it."""
        slots, _ = self._results(findings)
        columns: dict[Name, np.ndarray] = {}
        for step in reversed(self.schedule.steps):
            product = reduce(_product, (slots[slot] for slot in step.inputs))
            columns = draw_rest(_floats(product.form).as_float(), columns, size, rng)
        return columns | findings.columns(size)


def at_points(source: Form | CPD, findings: Findings) -> Scaled:
    """A form at the observed points; or a CPD, which those must leave a mere table."""
    if isinstance(source, CPD):
        free, logs = source.log_table(findings.columns(), 1)
        top = max(logs.max(), -np.finfo(float).max)
        return Scaled(Form(free, {}, np.exp(logs[0] - top)).held_as(findings.arithmetic), top)
    log_scale = 0.0
    for name in [name for name in source.names if name in findings.points]:
        source, shift = observed(source, name, findings.points[name])
        log_scale += shift
    return Scaled(source, log_scale)


def _floats(form: Form) -> Form:
    return form if form.exact else form.with_coefficients(form.coefficients.astype(float))


def _product(left: Scaled, right: Scaled) -> Scaled:
    return rescaled(left.form * right.form, left.log_scale + right.log_scale, wide=True)


def _summed(left: Form | None, right: Form, names: list[Name]) -> Form:
    """The sum over `names` of a product, unless floats would lose its digits."""

    def compute(change: Callable[[Form], Form]) -> Form:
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
