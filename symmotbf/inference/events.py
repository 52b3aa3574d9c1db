"""An event that is written as a SymPy condition, as evidence on one variable."""

from __future__ import annotations

import sys
from typing import Any

import sympy

from symmotbf.algebra.parsing import with_own_symbols
from symmotbf.algebra.regions.linear import linear_of
from symmotbf.algebra.variables import AuxiliaryName, Continuous, Discrete, Name
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.evidence import Between, Likelihood
from symmotbf.model.cpds.equation import EquationCPD
from symmotbf.model.cpds.gaussian import regression_of
from symmotbf.model.cpds.steps import between_whole_numbers
from symmotbf.model.model import Model

_NAME = AuxiliaryName("the event")


def as_evidence(model: Model, condition: Any) -> tuple[Model, dict[Name, Any]]:
    """The model, with one more variable if the event needs it, and the event on one variable."""
    condition = sympy.sympify(condition, strict=True)
    variables = [model.variables[model.name(s)] for s in sympy.ordered(condition.free_symbols)]
    condition = with_own_symbols(condition, variables)
    continuous = [variable for variable in variables if isinstance(variable, Continuous)]
    is_normal = [regression_of(model[variable.name]) is not None for variable in variables]
    is_inequality = isinstance(condition, sympy.GreaterThan | sympy.LessThan | sympy.Gt | sympy.Lt)
    gap = condition.gts - condition.lts if is_inequality and all(is_normal) else sympy.S.Zero
    if (linear := linear_of(gap)) and linear.slopes:  # a Gaussian, however many variables it has
        # An open interval, since evidence or a variance of zero can tie the two sides.
        least = sys.float_info.min if isinstance(condition, sympy.Gt | sympy.Lt) else 0
        return _extended(model, EquationCPD(Continuous(_NAME), gap, variables), Between(least))
    truth = EquationCPD(Discrete(_NAME, (False, True)), condition, variables)
    if len(variables) == len(continuous) == 1 and not is_normal[0] and truth.is_linear:
        holds = between_whole_numbers(condition, variables)
        indicator = sympy.Piecewise((1, holds), (0, True), evaluate=False)
        return model, {continuous[0].name: Likelihood(indicator)}
    return _extended(model, truth, True)


def _extended(model: Model, cpd: EquationCPD, value: object) -> tuple[Model, dict[Name, Any]]:
    if str(_NAME) in model:
        raise SymMoTBFError(f"no variable may be named {str(_NAME)!r} in a network of conditions")
    return Model([*model.cpds, cpd], model.max_entries), {_NAME: value}
