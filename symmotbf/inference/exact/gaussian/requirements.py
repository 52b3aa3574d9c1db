"""Which CPDs and evidence the Gaussian routes take, and what to tell users about the others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.cpds.gaussian import regression_of

_WAY_OUT = "translate the network with to_motbf(), or use ForwardSampling"


def sorted_cpds(query: Query) -> tuple[list[Any], list[CPD]]:
    """The CPDs that give equations, and those that are tables once the evidence is in."""
    forms, others = query.factors
    gaussians, tables = [], []
    for cpd in [*others, *map(FormCPD, forms)]:
        if not query.hidden_continuous(cpd):
            tables.append(cpd)
        elif regression_of(cpd) is not None:
            gaussians.append(cpd)
        else:
            raise _neither(query, cpd)
    return gaussians, tables


def _neither(query: Query, cpd: CPD) -> SymMoTBFError:
    hidden = query.hidden_continuous(cpd)[0]
    if cpd.factors() is None:
        return SymMoTBFError(
            f"{cpd.title} has no MoTBF form, and {hidden!r} is not observed; {_WAY_OUT}"
        )
    gaussian = next(other for other in query.factors[1] if query.hidden_continuous(other))
    return SymMoTBFError(
        f"exact inference cannot mix {gaussian.title} with the MoTBF CPD of {cpd.child.name!r} "
        f"while {hidden!r} is not observed; {_WAY_OUT}"
    )


def interval_of(name: Name, form: Form) -> tuple[float, float, float]:
    """The ends of the interval on which a weight is constant, and its logarithm there."""
    form = form.as_float()
    basis = form.bases[name]
    used = np.flatnonzero(form.coefficients)
    cells = [region for region in basis.regions[used].tolist() if region < len(basis.terms)]
    if (hull := basis.hull(form.coefficients)) is None:
        return 0.0, 0.0, -math.inf
    low, high = hull
    inside = [c for c in range(len(basis.terms)) if low <= basis.cuts[c] < high]
    if not basis.is_stepwise or cells != inside or np.ptp(form.coefficients[used]):
        raise SymMoTBFError(
            f"evidence on the Gaussian {name!r} must be a value or one interval; for any other "
            f"likelihood, {_WAY_OUT}"
        )
    return low, high, math.log(form.coefficients[used[0]])


def too_many_intervals(names: list[Name]) -> SymMoTBFError:
    return SymMoTBFError(
        f"intervals on Gaussians that depend on each other, or are asked for jointly, have no "
        f"closed form, and there are intervals on {', '.join(map(repr, names))}; {_WAY_OUT}"
    )


def require_values(findings: Findings) -> None:
    if findings.symbols:
        raise SymMoTBFError(
            "a Gaussian network cannot keep a variable open as a symbol; query it jointly with "
            "the target and use given(), or translate the network with to_motbf()"
        )
