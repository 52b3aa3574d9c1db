"""The originals of a translated distribution as JSON values."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import sympy
from scipy import stats

from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.variables import Continuous
from symmotbf.approximation.results import Sourceless
from symmotbf.approximation.sources import Family, X
from symmotbf.approximation.tails import deep_entry
from symmotbf.errors import SymMoTBFError
from symmotbf.io.guards import listed, unexpected
from symmotbf.io.json_algebra import (
    read_array,
    read_bases,
    read_form,
    read_scalar,
    write_array,
    write_basis,
)
from symmotbf.io.json_expressions import read_expression, write_expression
from symmotbf.model.distributions import Distribution, distribution_of
from symmotbf.model.validation import validated

_DEPTH = 250  # In nats: how far out a source is kept that has neither a name nor a formula.
_CUT_MASS = 1e-100  # A bound on what such a source then lacks.


def write_original(cpd: Any, original: object) -> object:
    if isinstance(original, Family):
        return {"scipy": original.name, "parameters": list(original.parameters)}
    if isinstance(original, sympy.Expr):
        with suppress(SymMoTBFError):
            return {"formula": write_expression(original)}
    form = deep_entry(cpd, original, _DEPTH).form.as_float()
    basis = write_basis(form.bases[form.names[0]])
    fields = {"basis": basis, "coefficients": write_array(form.coefficients)}
    if isinstance(original, Sourceless):
        return fields | {"error": float(original.error)}
    return fields if isinstance(original, Distribution) else fields | {"error": _CUT_MASS}


def read_original(child: Continuous, value: object) -> object:
    match value:
        case {"scipy": str(name), "parameters": parameters}:
            family = vars(stats).get(name)
            if isinstance(family, stats.rv_continuous):
                numbers = read_array(
                    listed(parameters, "shapes, loc and scale", family.numargs + 2)
                )
                return Family(name, tuple(numbers.tolist()))
        case {"formula": formula}:
            expr = read_expression(formula, {X.name: 1.0})
            if expr.free_symbols == {X}:
                return expr
        case {"basis": basis, "coefficients": coefficients, **rest}:
            bases = read_bases([child], False, [basis])
            form = validated(read_form([child], bases, Arithmetic.FLOAT, coefficients))
            if "error" not in rest:
                return distribution_of(form)
            if 0 < (error := read_scalar(rest["error"], exact=False)) <= 1:
                return Sourceless.of(form, error=error)
    raise unexpected(value, "a SciPy distribution, a formula in x, or a basis with coefficients")
