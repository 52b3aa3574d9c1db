"""A posterior density without its closed form, for when that is too long or cancels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symmotbf.algebra.evaluation import values_at
from symmotbf.algebra.form import Form
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.variables import Continuous
from symmotbf.approximation.interpolation import MIN_TOLERANCE, interpolate
from symmotbf.errors import TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.tables.grids import Nodes
from symmotbf.inference.exact.tables.route import TableRoute
from symmotbf.inference.exact.tables.tabulation import unreadable_targets
from symmotbf.inference.planning.schedule import eliminate
from symmotbf.model.distributions import ContinuousDistribution, Distribution


class NumericalDistribution(ContinuousDistribution):
    """A posterior that is right to rounding, but whose closed form cannot be written."""

    reason: str

    def _pieces(self, digits: int | None) -> list:
        raise TooLargeError(f"this posterior has numbers but no formula: {self.reason}")

    def _is_displayable(self) -> bool:
        return False

    def __str__(self) -> str:
        return repr(self)


def has_numerical_posteriors(query: Query) -> bool:
    """Whether Gauss nodes may stand in for the algebra: in floats, one target at a time."""
    is_float = not query.evidence.arithmetic.held_exactly
    return query.method == "auto" and is_float and all(len(group) == 1 for group in query.groups)


def _tables(query: Query) -> TableRoute:
    if refusal := (route := TableRoute(query)).refusal:
        raise refusal
    return route


def numerical_posterior(query: Query, findings: Findings, reason: str) -> Distribution:
    """One target's posterior by quadrature: the evidence's density at many of its values.

    A target whose own density is all that varies needs no more than the tables give.
    """
    if not unreadable_targets(query):
        return _tables(query).posteriors(findings)[0]
    ((name,),), pattern = query.groups, query.evidence
    variable = query.model.variables[name]
    assert isinstance(variable, Continuous)
    query = replace(query, groups=[], scheduler=eliminate)
    if not (evidence := _tables(query).total(findings)).value:
        raise findings.impossible(query.model)
    likelihoods = dict(pattern.likelihoods)
    own = likelihoods.pop(name, Form.constant(1.0)).as_float().spanning([variable])
    pattern = pattern._replace(points={*pattern.points, name}, likelihoods=likelihoods)
    observing = _tables(replace(query, evidence=pattern, n_rows=1))

    def density(x: np.ndarray) -> np.ndarray:
        rows = findings.as_rows(x.size)
        rows = rows._replace(columns={**rows.columns, name: x.ravel()})
        logs, _ = observing.posteriors_by_row(rows)
        weight = np.maximum(values_at(own, {name: x.ravel()}), 0)
        return (np.exp(logs - evidence.log_scale) * weight).reshape(x.shape)

    bases = [form.bases[name] for form in (own, *query.factors[0]) if name in form.bases]
    basis, coefficients = interpolate(
        density, Nodes(variable, bases[0], bases[1:]).panels(), MIN_TOLERANCE
    )
    atoms = variable.atoms_as(False)
    basis = basis.within(variable.ends(False), atoms)
    coefficients = np.append(coefficients, density(np.array(atoms)) if atoms else [])
    posterior = NumericalDistribution.of(normalized(Form([variable], {name: basis}, coefficients)))
    posterior.reason = reason
    return posterior
