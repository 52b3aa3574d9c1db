"""A schedule run on factors with regions, in either calculus.

Messages stay plain forms for as long as they can, so the parts of a network without regions cost
what they always do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.regions.boxes import measure_of
from symmotbf.algebra.regions.sums import RegionSum
from symmotbf.algebra.scaling import rescaled, weighted
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.regions.closed import ClosedForm
from symmotbf.inference.exact.regions.factors import Factor
from symmotbf.inference.exact.regions.numerical import Numerical
from symmotbf.inference.exact.symbolic.route import at_points
from symmotbf.inference.planning.schedule import Schedule
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.gaussian import EQUALITY_TOLERANCE
from symmotbf.model.cpds.steps import Step
from symmotbf.model.slanted import SlantedCPD

Calculus: TypeAlias = ClosedForm | Numerical


class Message(NamedTuple):
    value: Any  # a Form, until it meets regions, and then a RegionSum
    log_scale: float = 0.0
    pending: Set[str] = frozenset()  # variables that quadrature has yet to integrate out

    def regions(self, calculus: Calculus) -> RegionSum:
        return calculus.of_form(self.value) if isinstance(self.value, Form) else self.value


def at_evidence(factor: Factor, query: Query, findings: Findings) -> Message:
    """A `Form`, exact terms, or a CPD that only quadrature can take."""
    source, variables, _ = factor
    points = _points(factor, findings)
    if isinstance(source, Step):
        if source.expr is None and points:
            source = source.rounding_within(*[float(x) for x in points.values()] * 2)
        rank, slack = _rank(factor, query), 0.0
        if rank and findings.arithmetic is not Arithmetic.EXACT:
            values = (points.get(v.name, 0) for v in variables if isinstance(v, Continuous))
            slack = EQUALITY_TOLERANCE * sum(abs(float(value)) for value in values)
        return Message(source.regions(rank, slack).restricted(_exact(points)))
    if isinstance(source, SlantedCPD):
        return Message(source.slanted.regions.restricted(_exact(points)))
    if isinstance(source, CPD) and query.hidden_continuous(source):
        return Message(source)
    return Message(*at_points(source, findings))


def _points(factor: Factor, findings: Findings) -> dict[Name, Any]:
    return {v.name: findings.points[v.name] for v in factor.variables if v.name in findings.points}


def _exact(points: Mapping[Name, Any]) -> dict[str, Any]:
    return {str(n): x if type(x) is int else numbers.convert(x, True) for n, x in points.items()}


def _rank(factor: Factor, query: Query) -> int:
    """That of its `Equation`s: the place of an observed child in the order, from one."""
    name = factor.variables[-1].name
    return 1 + query.names.index(name) if name in query.evidence.points else 0


def prepared(
    calculus: Any, factor: Factor, message: Message, query: Query, findings: Findings
) -> Message:
    """An input in a calculus, with the weights and the atoms of the variables that it heads."""
    value = message.value
    if isinstance(value, CPD):
        regions = calculus.of_cpd(value, _rank(factor, query))
        value = regions.restricted(_exact(_points(factor, findings)))
    elif isinstance(value, RegionSum):
        value = calculus.of_regions(value)
    for head in (head for head in factor.heads if head.name not in findings.points):
        weights = None if isinstance(factor.source, Query) else findings.weights.get(head.name)
        if weights is not None and isinstance(value, Form):
            value = weighted(value, weights)
        elif weights is not None:
            value = calculus.product(value, calculus.of_form(weights))
        if isinstance(head, Continuous) and head.atoms and not isinstance(factor.source, Step):
            measure = calculus.of_regions(measure_of(head))
            value = calculus.product(Message(value).regions(calculus), measure)
    return message._replace(value=value)


def run(schedule: Schedule, calculus: Calculus, inputs: Sequence[Message]) -> list[Message]:
    """All the slots."""
    slots = list(inputs)
    for step in schedule.steps:
        scope, names = schedule.scopes[len(slots)], schedule.problem.names
        dropped = [names[variable] for variable in step.clique if variable not in scope]
        messages = [slots[slot] for slot in step.inputs]
        values, log_scales, pending = zip(*messages, strict=True)
        if all(isinstance(value, Form) for value in values):
            slots.append(Message(*rescaled(_summed(values, dropped), sum(log_scales))))
            continue
        product = reduce(calculus.product, (message.regions(calculus) for message in messages))
        leaving = [*map(str, dropped), *sorted(frozenset().union(*pending))]
        continuous = [name for name in leaving if name not in product.discrete]
        is_last = len(slots) in schedule.results
        result = calculus.eliminated(product.summed(leaving), continuous, is_last)
        slots.append(Message(result, sum(log_scales), result.continuous.intersection(leaving)))
    return slots


def _summed(forms: Sequence[Form], names: list[Name]) -> Form:
    *first, last = forms
    if not first:
        return last.marginalized(names)
    return reduce(Form.__mul__, first).summed_product(last, names)
