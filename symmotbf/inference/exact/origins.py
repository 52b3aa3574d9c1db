"""What an approximate answer was computed from, for all that its own tails cannot tell.

`given` and `subs` ask the network again, which checks the tails against the new values. `hazard`,
and a CPD made of the answer, go back to its sources. `marginal` and `rename` pass the origin on.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Floats, Number
from symmotbf.algebra.substitution import with_parameters
from symmotbf.algebra.variables import Name
from symmotbf.approximation.distribution_cpd import awaits_values
from symmotbf.approximation.products import Product
from symmotbf.approximation.relative import LEAST_ERROR
from symmotbf.approximation.results import Sourceless
from symmotbf.approximation.source_cpd import SourceCPD
from symmotbf.approximation.tails import has_unknown_tails
from symmotbf.errors import TooLargeError
from symmotbf.inference.engine import Engine
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.choice import route_for
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.regions.route import RegionRoute
from symmotbf.model.cpds.translated import is_translation
from symmotbf.model.distributions import (
    ContinuousDistribution,
    Distribution,
    JointDistribution,
    distribution_of,
)
from symmotbf.model.model import Model
from symmotbf.model.ratio import Ratio
from symmotbf.model.validation import require_non_negative, without_noise

_CUT_MASS = 1e-80  # well above what is left where a likelihood or a quadrature is cut


def traced(answer: Any, engine: Engine, findings: Findings) -> Any:
    """The answer, with its origin if it may be approximate and can be asked anything more."""
    if isinstance(answer, Ratio):
        names, is_numerical = answer.names, findings.arithmetic is Arithmetic.FLOAT
    elif isinstance(answer, ContinuousDistribution | JointDistribution) or (
        isinstance(answer, Distribution) and answer.parameters
    ):
        names, is_numerical = {n: n for n in answer.form.names}, hasattr(answer, "error")
    else:
        return answer
    model = engine.network
    will_translate = model.parameters and any(map(awaits_values, model.cpds))
    if is_numerical or findings.formulas or model.translations or will_translate:
        answer._origin = Origin(engine, findings, names)
    return answer


@dataclass(frozen=True, eq=False)
class Origin:
    engine: Any
    findings: Findings
    names: Mapping[Name, Name]  # the network's, for each of the answer's

    def renamed(self, names: Mapping[Name, Name]) -> Origin:
        return replace(self, names={new: self.names[old] for old, new in names.items()})

    def given(self, values: Mapping[Name, Number]) -> Origin:
        points, old = {self.names[name]: x for name, x in values.items()}, self.findings
        new = replace(old, points=old.points | points)
        new.weights, new.symbols, new.formulas = (
            {name: x for name, x in kind.items() if name not in points}
            for kind in (old.weights, old.symbols, old.formulas)
        )
        for name in old.weights.keys() & points.keys():
            if not old.weights[name].restricted(name, points[name]).total():
                raise replace(new, weights=old.weights).impossible(self.engine.network)
        return self._with(self.engine.network, new, points.values())

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> Origin:
        if not values:
            return self
        model, old = self.engine.network, self.findings
        needed = model.ancestors([*self.names.values(), *old.pattern.names])
        model = Model([model[name].subs(values) for name in needed], model.max_entries)
        weights = {name: with_parameters(form, values) for name, form in old.weights.items()}
        for name, form in weights.items():
            require_non_negative(form, f"with {values}, the likelihood on {name!r}")
        return self._with(model, replace(old, weights=weights), values.values())

    def _with(self, model: Model, findings: Findings, values: Iterable[Any]) -> Origin:
        findings.arithmetic = Arithmetic.of(
            findings.arithmetic is not Arithmetic.EXACT
            or any(isinstance(value, float | sympy.Float) for value in values),
            bool(model.parameters) or any(form.parameters for form in findings.weights.values()),
        )
        return replace(self, engine=self.engine._on(model), findings=findings)

    def answer(self, targets: Sequence[Name]) -> Any:
        group = tuple(self.names[name] for name in targets)
        (found,) = self.engine._answers((group,), self.findings)
        is_renamed = group != tuple(targets)
        return found.rename(dict(zip(group, targets, strict=True))) if is_renamed else found

    def _query(self, density: ContinuousDistribution) -> Query:
        return self.engine._route(((self.names[density.variable.name],),), self.findings).query

    def _own(self, density: ContinuousDistribution) -> Any:
        """The density under the network's name, without an origin."""
        return distribution_of(density.form.as_float().renamed(self.names))

    def error(self, density: ContinuousDistribution) -> float:
        """About its error in total variation; zero if nothing was approximated."""
        errors = [self.engine.network[name].tolerance for name in self._query(density).translations]
        errors += [LEAST_ERROR * bool(self.findings.formulas), getattr(density, "error", 0)]
        return max(errors)

    def source(self, density: ContinuousDistribution) -> SourceCPD:
        """The prior times the likelihood, if their other variables are observed; or else itself."""
        model, findings, own = self.engine.network, self.findings, self._own(density)
        variable, name, points = own.variable, own.variable.name, findings.columns()
        cpds = [model[n] for n in self._query(density).names if name in model.family(n)]
        others = {v.name for cpd in cpds for v in cpd.variables} - {name}
        is_rough = any(c.has_regions or (is_translation(c) and has_unknown_tails(c)) for c in cpds)
        if variable.atoms or others - points.keys() or is_rough:
            error = self.error(density)  # a translated likelihood is only cut, and far out
            error = _CUT_MASS if error == LEAST_ERROR else error
            return SourceCPD(variable, [Sourceless.of(without_noise(own.form), error=error)])
        weight = findings.formulas.get(name, findings.weights.get(name))
        return SourceCPD(variable, [Product(own, cpds, points, weight)])

    def hazard(self, density: ContinuousDistribution, x: Floats) -> Floats:
        source, own = self.source(density), self._own(density)
        if isinstance(source.originals[0], Sourceless):
            return np.array([self._rate(own, at) for at in x.tolist()])
        return source.hazard(x, own)

    def longer(self, density: ContinuousDistribution) -> Form:
        """A density that was found by quadrature, with tails long enough for its moments."""
        route = RegionRoute(self._query(density), route_for, is_long=True)
        form = route.posteriors(self.findings)[0].form
        return form.renamed({form.names[0]: density.variable.name})

    def _rate(self, density: ContinuousDistribution, x: float) -> float:
        """From the density and the probability of further evidence, which do follow tails."""
        findings, total = replace(self.findings, arithmetic=Arithmetic.FLOAT), self.engine.total
        name, weights = density.variable.name, dict(findings.weights)
        variable = self.engine.network.variables[name]
        weight = weights.pop(name, Form.constant(1.0)).as_float().spanning([variable])

        def log_beyond(start: float) -> float:
            beyond = weight * Form.indicator(variable, start, math.inf)
            return total(replace(findings, weights={**weights, name: beyond})).log

        with suppress(TooLargeError):
            survival = log_beyond(density._threshold(x))
            if survival > total(findings).log + math.log(_CUT_MASS):
                at = replace(findings, points={**findings.points, name: x}, weights=weights)
                return weight.restricted(name, x).total() * math.exp(total(at).log - survival)
            if x >= (end := density.support[1]) and log_beyond(end) == -math.inf:
                return math.nan
        raise TooLargeError(
            f"{name!r} = {x:g} lies too far in the tail of an approximate posterior for its hazard "
            "to be trusted; ask nearer to the bulk, where the survival probability is above "
            f"{_CUT_MASS:g}, or use distributions that are MoTBFs"
        )
