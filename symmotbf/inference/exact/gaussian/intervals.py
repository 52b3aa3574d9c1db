"""The evidence that the Gaussian routes take: values, and one interval in each connected part."""

from __future__ import annotations

import math

import numpy as np

from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.evidence import Findings

WAY_OUT = "translate the network with to_motbf(), or use ForwardSampling"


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
            f"likelihood, {WAY_OUT}"
        )
    return low, high, math.log(form.coefficients[used[0]])


def too_many_intervals(names: list[Name]) -> SymMoTBFError:
    return SymMoTBFError(
        f"intervals on Gaussians that depend on each other, or are asked for jointly, have no "
        f"closed form, and there are intervals on {', '.join(map(repr, names))}; {WAY_OUT}"
    )


def require_values(findings: Findings) -> None:
    if findings.symbols:
        raise SymMoTBFError(
            "a Gaussian network cannot keep a variable open as a symbol; query it jointly with "
            "the target and use given(), or translate the network with to_motbf()"
        )
