"""The route for queries with equations or slanted regions.

It runs the engine's schedule on sums of terms on polyhedra. Exact numbers give a closed form. So
do floats where that is short; otherwise they take the same steps by quadrature.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.constants import in_own_context
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, is_positive
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.regions.sums import RegionSum
from symmotbf.algebra.variables import Continuous
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError, TooLargeError
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query, Task
from symmotbf.inference.exact.regions.closed import MAX_WORK, ClosedForm
from symmotbf.inference.exact.regions.elimination import (
    Calculus,
    Message,
    at_evidence,
    prepared,
    run,
)
from symmotbf.inference.exact.regions.factors import factors_of, sizes_of, with_atoms
from symmotbf.inference.exact.regions.numerical import Numerical
from symmotbf.inference.exact.regions.posteriors import numerical_distribution, posterior_form
from symmotbf.inference.exact.regions.quadrature import DEEP_FLOOR, Run
from symmotbf.inference.exact.route import Route
from symmotbf.inference.planning.schedule import Problem, Request, Schedule
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.equation import EquationCPD
from symmotbf.model.cpds.steps import Step
from symmotbf.model.model import DEFAULT_MAX_ENTRIES
from symmotbf.model.slanted import any_distribution_of

_SHORT_WORK = 40_000  # on a closed form in floats, before quadrature is tried
_FEW_COEFFICIENTS = 30  # in each input: a long closed form is then quicker than nested quadrature
# Factors that are never this high together rest on their tails, which are then followed further.
_CONFLICT, _WORST_CONFLICT = -math.log(1e-4), -math.log(1e10 * DEEP_FLOOR)
_LOST_MASS = 1e-6

_Result = TypeVar("_Result")


class RegionRoute(Route):
    """`choose` gives the route of a part that has no regions. `is_long` is as for a `Run`."""

    def __init__(
        self, query: Query, choose: Callable[[Query], Route], is_long: bool = False
    ) -> None:
        super().__init__(query)
        self.choose, self.factors, self.is_long = choose, factors_of(query), is_long
        evidence, problem = query.evidence, Problem(query.max_entries)
        sizes = sizes_of(self.factors).items()
        ids = {n: problem.add_variable(n, size) for n, size in sizes if n not in evidence.points}
        for source, variables, heads in self.factors:
            is_barren = not isinstance(source, Query) and heads[0].name not in evidence.names
            scope = tuple(ids[variable.name] for variable in variables if variable.name in ids)
            problem.add_factor(scope, ids[heads[0].name] if is_barren else None)
        problem.requests = [Request(tuple(map(ids.__getitem__, g))) for g in query.groups]
        self.schedule = query.scheduler(problem)
        sources = [factor.source for factor in self.factors]
        self.parts = {id(part): choose(part) for part in sources if isinstance(part, Query)}
        self.has_curves = any(isinstance(source, Step) and source.curves for source in sources)

    @classmethod
    def supports(cls, query: Query) -> bool:
        return query.task is Task.POSTERIORS and not (query.n_rows and query.evidence.weighted)

    @property
    def is_shared(self) -> bool:
        """Whether several targets do better to share its messages than to be asked one by one."""
        return not (self.refusal or self.parts or self.has_curves)

    @property
    def schedules(self) -> list[Schedule]:
        return [self.schedule, *(own for route in self.parts.values() for own in route.schedules)]

    @in_own_context
    def total(self, findings: Findings) -> Total:
        self._check_equations(findings)
        return self._attempted(findings, self._total)

    @in_own_context
    def posteriors(self, findings: Findings) -> list[Any]:
        self._check_equations(findings)
        if not (found := self._attempted(findings, self._posteriors)):
            raise findings.impossible(self.query.model)
        return found

    def _total(self, calculus: Calculus, slots: list[Message]) -> Total:
        value, log_scale = numbers.convert(1, calculus.arithmetic.held_exactly), 0.0
        for slot in map(slots.__getitem__, self.schedule.totals):
            own = calculus.total(slot.regions(calculus))
            value, log_scale = value * own.value, log_scale + own.log_scale + slot.log_scale
        return Total(value, log_scale)

    def _posteriors(self, calculus: Calculus, slots: list[Message]) -> list[Any] | None:
        if not is_positive(self._total(calculus, slots).value):
            return None
        model, forms = self.query.model, []
        for slot, group in zip(self.schedule.results, self.query.groups, strict=True):
            regions = slots[slot].regions(calculus)
            forms.append(posterior_form(calculus, regions, [model.variables[n] for n in group]))
        if any(form is None for form in forms):
            return None
        if isinstance(calculus, ClosedForm):
            return [any_distribution_of(normalized(form)) for form in forms]
        error = float(calculus.run.error) * math.exp(min(calculus.conflict, _CONFLICT))
        return [numerical_distribution(normalized(form), error) for form in forms]

    def _attempted(self, findings: Findings, read: Callable[[Calculus, list], _Result]) -> _Result:
        """What is read from the slots, by the first calculus that gets there within its limits."""
        query, refusal = self.query, None
        inputs = [
            self._part(f.source, findings)
            if isinstance(f.source, Query)
            else at_evidence(f, query, findings)
            for f in self.factors
        ]

        def attempt(calculus: Calculus) -> _Result:
            pairs = zip(self.factors, inputs, strict=True)
            own = [prepared(calculus, *pair, query, findings) for pair in pairs]
            return read(calculus, run(self.schedule, calculus, own))

        for calculus in self._calculi(findings.arithmetic, inputs):
            try:
                result = attempt(calculus)
                return (
                    self._sure(result, calculus, attempt)
                    if isinstance(calculus, Numerical)
                    else result
                )
            except TooLargeError as error:
                refusal = error
        remedy = "floats, or " * (findings.arithmetic is Arithmetic.EXACT) + "ForwardSampling"
        raise TooLargeError(f"the query is too large for an exact engine: {refusal}; use {remedy}")

    def _sure(self, result: Any, calculus: Numerical, attempt: Callable[[Calculus], Any]) -> Any:
        """Where the evidence rests on tails, the result with those followed much further."""
        is_total, usual = isinstance(result, Total), calculus.run
        if (result.value if is_total else result) and calculus.conflict <= _CONFLICT:
            return result
        result = attempt(deep := self._numerical(usual.max_depth, True, usual.curves_wait))
        if not is_total and (deep.conflict > _WORST_CONFLICT if result else deep.run.has_tails):
            raise ImpossibleEvidenceError(
                "the evidence is impossible, or too far out in a tail for floats"
            )
        return result

    def _calculi(self, arithmetic: Arithmetic, inputs: Sequence[Message]) -> list[Calculus]:
        room = max(1, self.query.max_entries / DEFAULT_MAX_ENTRIES)
        closed, values = ClosedForm(arithmetic, room * MAX_WORK), [m.value for m in inputs]
        if self.has_curves and arithmetic.held_exactly:
            raise SymMoTBFError("a formula that is not linear needs numbers: use subs() first")
        if arithmetic.held_exactly:
            return [closed]
        if self.has_curves:
            return [self._numerical(2, curves_wait=True), self._numerical(2)]
        if any(isinstance(value, CPD) for value in values):
            return [self._numerical(2)]
        sizes = (
            np.count_nonzero(v.coefficients) for v in values if isinstance(v, Form) and v.bases
        )
        slow: list[Calculus] = [closed, self._numerical(2)]
        slow = slow if max(sizes, default=0) <= _FEW_COEFFICIENTS else slow[::-1]
        return [ClosedForm(arithmetic, _SHORT_WORK), self._numerical(1), *slow]

    def _numerical(
        self, max_depth: int, is_deep: bool = False, curves_wait: bool = False
    ) -> Numerical:
        return Numerical(Run(max_depth, is_deep, self.is_long, curves_wait), self._with_atoms)

    @cached_property
    def _with_atoms(self) -> set[str]:
        return with_atoms(self.factors)

    def _part(self, part: Query, findings: Findings) -> Message:
        """The posterior of a part without regions, times the probability of its evidence."""
        own = replace(
            findings, weights={n: w for n, w in findings.weights.items() if n in part.names}
        )
        total = (
            Total(1.0) if self.query.groups else self.choose(replace(part, groups=())).total(own)
        )
        if not total.value:
            return Message(RegionSum((), ()))
        form = self.parts[id(part)].posteriors(own)[0].form
        return Message(form, math.log(total.value) + total.log_scale)

    def _check_equations(self, findings: Findings) -> None:
        """Refuse an equation that can leave its child's values, since that mass would be lost."""
        while self._unchecked:
            with suppress(TooLargeError):  # as the prior may be, where the evidence makes all easy
                self._check_equation(self._unchecked[-1], findings)
            self._unchecked.pop()

    @cached_property
    def _unchecked(self) -> list[EquationCPD]:
        cpds = (self.query.model[name] for name in reversed(self.query.names))
        return [cpd for cpd in cpds if isinstance(cpd, EquationCPD) and cpd.may_lose_mass]

    def _check_equation(self, cpd: EquationCPD, findings: Findings) -> None:
        model, child = self.query.model, cpd.child
        inputs = {name: x for name, x in findings.points.items() if name in model.inputs}
        prior = Findings(findings.arithmetic, inputs)
        if isinstance(child, Continuous):
            prior.weights[child.name] = Form.indicator(child, -math.inf, math.inf)
        query = Query(
            model, model.ancestors([child.name]), prior.pattern, (), self.query.max_entries
        )
        route = RegionRoute(query, self.choose)
        value, log_scale = route._attempted(prior, route._total)
        lost = 0 if getattr(value, "free_symbols", None) else 1 - float(value) * math.exp(log_scale)
        if abs(lost) > _LOST_MASS:
            raise cpd.outside(f"a probability of {lost:.3g} falls elsewhere")
