"""The route that keeps an answer from resting on the tails of a translation.

The probability of the evidence is computed a second time, with each translation raised by its
error. The share that this adds bounds the posterior's error in total variation. If it is not small,
the sources are translated again, further and further out, and in the end the query is refused.
Whatever has parameters counts as level; an answer's `subs` asks again, with their values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Floats, convert
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.variables import AuxiliaryName, Discrete, Name
from symmotbf.approximation.tails import deepened, has_unknown_tails, laplace, upper_form
from symmotbf.errors import SymMoTBFError, TooLargeError, abridged
from symmotbf.inference.engine import Groups, Total
from symmotbf.inference.evidence import EvidenceRows, Findings
from symmotbf.inference.exact.query import Query, Task
from symmotbf.inference.exact.regions.factors import is_read_from_source
from symmotbf.inference.exact.regions.posteriors import above_noise
from symmotbf.inference.exact.route import Route, RowPosteriors
from symmotbf.inference.exact.symbolic.route import SymbolicRoute
from symmotbf.inference.planning.plan import Plan
from symmotbf.inference.planning.schedule import Schedule, eliminate
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.model import Model
from symmotbf.model.ratio import Ratio, boxes_where
from symmotbf.model.slanted import any_distribution_of

_MAX_ERROR = 2e-3  # of a posterior; or twice the tolerance, if the user chose a coarser one
_MAGNIFICATION = 100  # of the tolerance, which is aimed at, so that rare states are right too
# In nats. At first only the parents' ranges are chosen again.
_DEPTHS: Sequence[float] = 0, 30, 100, 250, 600
_CURVE_DEPTHS = 100, 250, 600, 30, 0  # 14 deviations of a normal; more if needed, less if too large
_REGION_DEPTHS = (30,)  # of a curve through an equation, whose closed form has a term for each pair
_LARGEST_CURVE = 250_000  # coefficients of a factor, which the algebra multiplies in about a second


def _approximate(query: Query) -> list[Name]:
    """The translations whose tails a query uses. Of others it reads a source that is right."""
    model, names = query.model, list(query.translations)
    if query.has_regions:
        names = [name for name in names if not is_read_from_source(model[name], query)]
    rough = (n for n in query.names if n in model.translations and has_unknown_tails(model[n]))
    return list(dict.fromkeys([*names, *rough]))


def doubted(query: Query) -> list[Name]:
    """The translations that evidence, a symbol or an intervention could push into their tails."""
    model = query.model
    if query.task is Task.EXPECTATIONS or not model.translations:
        return []
    if not (query.is_motbf or query.has_regions or query.symbols):
        return []  # it has no total, or its parts are checked
    reached = query.above_evidence.union(query.evidence.names, model.ancestors(query.symbols))
    return [name for name in _approximate(query) if name in reached or model[name].ranges]


def curve_of(route: Route, findings: Findings) -> Ratio:
    """The posterior as a function of the symbols, wherever it can be trusted."""
    if isinstance(route, CheckedRoute):
        return route.curve(findings)
    return _within(route, findings, Form.constant(convert(1, True)))


def _within(route: Route, findings: Findings, boxes: Form) -> Ratio:
    (joint,) = route.posteriors(findings)
    if hasattr(joint, "error"):
        boxes *= above_noise(joint.marginal(*findings.symbols))
    if boxes.variables:
        form = joint.form * boxes.held_as(joint.form.arithmetic)
        joint = any_distribution_of(normalized(form))
    return Ratio(joint, findings.symbols)


class CheckedRoute(Route):
    """Hands each question to `route`, or to that of a deeper translation. `choose` finds one."""

    def __init__(self, route: Route, choose: Callable[[Query], Route | SymMoTBFError]) -> None:
        super().__init__(route.query)
        self.route, self._choose = route, choose

    @classmethod
    def supports(cls, query: Query) -> bool:
        return bool(doubted(query))

    @property
    def schedules(self) -> Sequence[Schedule]:
        return self.route.schedules

    @property
    def width(self) -> int:
        return max(route.width for route in (self.route, *self._totals))

    def plan(self) -> Plan:
        return self.route.plan()

    def _in_floats(self, model: Model, **changes: Any) -> Route:
        evidence = self.query.evidence
        likelihoods = {name: _level(form) for name, form in evidence.likelihoods.items()}
        evidence = evidence._replace(arithmetic=Arithmetic.FLOAT, likelihoods=likelihoods)
        route = self._choose(replace(self.query, model=model, evidence=evidence, **changes))
        if isinstance(route, SymMoTBFError):
            raise route
        return route

    @cached_property
    def _totals(self) -> list[Route]:
        return self._with_bound(())

    def _with_bound(self, groups: Groups) -> list[Route]:
        """The routes to the evidence's probability and to these groups, and to their bounds."""
        query, model, names = self.query, self.query.model, doubted(self.query)
        cpds = {name: model[name] for name in model.ancestors(query.names)}
        cpds |= {name: _vague(cpd, query) for name, cpd in cpds.items() if cpd.parameters}
        plain = cpds | {name: FormCPD(model[name].form) for name in names}
        upper = cpds | {name: FormCPD(upper_form(model[name])) for name in names}
        flags = {flag.child.name: flag for name in names for flag in _range_flags(model[name])}
        same = {"groups": groups, "task": Task.POSTERIORS, "method": "auto", "scheduler": eliminate}
        return [
            self._in_floats(Model(plain), **same),
            self._in_floats(Model(upper | flags), names=[*query.names, *flags], **same),
        ]

    def _deepened(self, depth: float, observed: Columns) -> CheckedRoute:
        model = deepened(self.query.model, _approximate(self.query), depth, observed)
        return CheckedRoute(self._in_floats(model), self._choose)

    @cached_property
    def _tolerance(self) -> float:
        return max((self.query.model[n].tolerance for n in _approximate(self.query)), default=0)

    def _holding(
        self,
        observed: Columns,
        log_total: Callable[[Route], Floats | float],
        depths: Sequence[float] = _DEPTHS,
    ) -> Route:
        """The first route that about keeps its tolerance, or else the last that will do."""
        found = None
        is_past_a_cut: Any = False
        with suppress(TooLargeError):
            for candidate in chain([self], (self._deepened(depth, observed) for depth in depths)):
                tolerance = candidate._tolerance
                plain, upper = map(log_total, candidate._totals)
                # What a source has been seen to allow is not impossible where a bound underflows.
                is_past_a_cut = is_past_a_cut | (np.isneginf(plain) & np.isfinite(upper))
                upper = np.where(is_past_a_cut & np.isneginf(upper), np.inf, upper)
                if np.all(upper <= plain + max(_MAX_ERROR, 2 * tolerance)):
                    found = candidate.route
                    if np.all(upper <= plain + _MAGNIFICATION * tolerance):
                        break
        if found is not None:
            return found
        raise self._too_far()

    def _too_far(self) -> TooLargeError:
        return TooLargeError(
            "the evidence, or an intervention, lies too far in the tails of the translation of "
            f"{abridged(doubted(self.query), 5, repr)} for an answer within 1%. Check its units; "
            "or observe the CPD's variables at points, give it a wider distribution, or ask the "
            "network as it was before to_motbf(). If it is an earlier posterior, give all the "
            "evidence in one query; if the network has parameters, subs() them first"
        )

    def trusted(self, findings: Findings) -> tuple[Route, Findings]:
        """The route that can be trusted with this evidence, and the evidence in its arithmetic."""
        floats, depths = _as_floats(findings), _DEPTHS
        if findings.arithmetic.held_exactly:
            cpds = (self.query.model[name] for name in self.query.names)
            if any(part.parameters for part in chain(cpds, findings.weights.values())):
                depths = ()  # a deeper translation answers in floats
        route = self._holding(findings.columns(), lambda total: total.total(floats).log, depths)
        return route, findings if route is self.route else floats

    def _trusted_boxes(self, floats: Findings) -> Form | None:
        """One on the symbols' boxes where the bound holds; None if it fails on the whole."""
        plain, upper = (route.total(floats).log for route in self._totals)
        allowed = max(_MAX_ERROR, 2 * self._tolerance)
        if upper == -np.inf:
            raise floats.impossible(self.query.model)
        if upper > plain + allowed:
            return None
        routes = self._with_bound((self.query.symbols,))
        own, bound = (route.posteriors(floats)[0] for route in routes)
        if not isinstance(own.form, Form):
            raise TooLargeError(
                "the tails of a translation cannot be checked along several continuous symbols "
                "that an equation or a slanted region ties together; give values for all but one"
            )
        room = own.form + bound.form * Form.constant(-np.exp(upper - plain - allowed))
        boxes = boxes_where(room, lambda least, greatest: (least >= 0) & (greatest > 0))
        for numerical in (found for found in (own, bound) if hasattr(found, "error")):
            boxes *= above_noise(numerical)
        return boxes if boxes.coefficients.any() else None

    def curve(self, findings: Findings) -> Ratio:
        floats = _as_floats(findings)
        own = self._trusted_boxes(floats)
        depths = _REGION_DEPTHS if self.query.has_regions else _CURVE_DEPTHS
        is_final = findings.arithmetic.held_exactly or (own and own.coefficients.all())
        for depth in () if is_final else depths:
            with suppress(TooLargeError):
                deep = self._deepened(depth, findings.columns())
                size = max(form.coefficients.size for form in deep.query.factors[0])
                is_slow = isinstance(deep.route, SymbolicRoute) and size > _LARGEST_CURVE
                if not is_slow and (boxes := deep._trusted_boxes(floats)):
                    curve = _within(deep.route, findings, boxes)
                    if own and not curve.is_writable:
                        curve.shorter = _within(self.route, findings, own)
                    return curve
        if own is None:
            raise self._too_far()
        return _within(self.route, findings, own)

    def posteriors(self, findings: Findings) -> list[Any]:
        route, findings = self.trusted(findings)
        return route.posteriors(findings)

    def total(self, findings: Findings) -> Total:
        route, findings = self.trusted(findings)
        return route.total(findings)

    def draws(self, findings: Findings, size: int, rng: np.random.Generator) -> Columns:
        return self.trusted(findings)[0].draws(findings, size, rng)

    def maximum(self, findings: Findings, names: Sequence[Name]) -> Columns:
        return self.trusted(findings)[0].maximum(findings, names)

    def posteriors_by_row(self, rows: EvidenceRows) -> tuple[Floats, Sequence[RowPosteriors]]:
        route = self._holding(rows.columns, lambda total: total.posteriors_by_row(rows)[0])
        return route.posteriors_by_row(rows)


def _vague(cpd: CPD, query: Query) -> FormCPD:
    """In place of a CPD with parameters: level over its child's states, or over all known cuts."""
    child = cpd.child
    if isinstance(child, Discrete):
        return FormCPD(Form([child], {}, np.full(len(child.states), 1 / len(child.states))))
    forms = [*query.factors[0], *query.evidence.likelihoods.values()]
    bases = (basis for form in forms for basis in form.bases.values())
    cuts = (abs(float(cut)) for basis in bases for cut in basis.cuts)
    width = max((cut for cut in cuts if cut < np.inf), default=0) or 1.0
    return FormCPD(normalized(laplace(child, 0, width)))


def _level(weights: Form) -> Form:
    """In place of a likelihood with parameters: one wherever it can be positive."""
    if not weights.parameters:
        return weights
    variable, is_used = weights.variable(weights.names[0]), weights.coefficients != 0
    if isinstance(variable, Discrete):
        return Form([variable], {}, is_used.astype(float))
    return Form.indicator(variable, *weights.bases[variable.name].hull(is_used) or (0.0, 0.0))


def _as_floats(findings: Findings) -> Findings:
    weights = {name: _level(form) for name, form in findings.weights.items()}
    return replace(findings, arithmetic=Arithmetic.FLOAT, weights=weights)


def _range_flags(cpd: Any) -> list[FormCPD]:
    """Factors that double the weight of each parent's values outside the translated range."""
    flags = []
    for name, (low, high) in cpd.ranges.items():
        parent = cpd.form.variable(name)
        cuts = sorted({*parent.ends(False), low, high})
        weights = [[1.0 if cut == low else 2.0] for cut in cuts[:-1]]
        flag = Discrete(AuxiliaryName(f"range of {name!r} for {cpd.child.name!r}"), (0,))
        flags.append(FormCPD(Form([parent, flag], {name: Basis.steps(cuts, (), False)}, weights)))
    return flags
