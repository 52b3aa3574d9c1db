"""A posterior density without its closed form, for when that is too long or cancels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from symmotbf.algebra.evaluation import values_at
from symmotbf.algebra.form import Form
from symmotbf.algebra.potential import normalized
from symmotbf.approximation.interpolation import MIN_TOLERANCE, interpolate
from symmotbf.errors import TooLargeError
from symmotbf.inference.batch.rows import RowTables
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.tables.grids import Nodes
from symmotbf.inference.exact.tables.route import Tables
from symmotbf.inference.exact.tables.tabulation import Tabulation
from symmotbf.inference.planning.schedule import eliminate
from symmotbf.model.distributions import ContinuousDistribution


class NumericalDistribution(ContinuousDistribution):
    """A posterior that is right to rounding, but whose closed form cannot be written."""

    reason: str

    def _pieces(self, digits: int | None) -> list:
        raise TooLargeError(f"this posterior has numbers but no formula: {self.reason}")

    def _is_displayable(self) -> bool:
        return False

    def __str__(self) -> str:
        return repr(self)


def interpolated_posterior(query: Query, reason: str) -> NumericalDistribution:
    """Evaluate the posterior by observing its variable at many values, and interpolate them."""
    ((name,),), findings = query.groups, query.findings
    variable: Any = query.model.variables[name]
    evidence = Tables(replace(query, groups=[])).total(findings)
    if not evidence.value:
        raise findings.impossible(query.model)
    weights = dict(findings.weights)
    own = weights.pop(name, Form.constant(1.0)).as_float().spanning([variable])
    at_points = Findings(findings.arithmetic, {**findings.points, name: 0.0}, weights)
    tabulation = Tabulation(replace(query, groups=[], findings=at_points), small=0)
    tables = RowTables(tabulation, eliminate(tabulation.problem))
    columns, vectors = tabulation.one_row(at_points)

    def density(x: np.ndarray) -> np.ndarray:
        rows = {other: column.repeat(x.size) for other, column in columns.items()}
        tiled = {other: vector.repeat(x.size, axis=1) for other, vector in vectors.items()}
        logs = tables.run(rows | {name: x.ravel()}, tiled, x.size).log_totals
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
