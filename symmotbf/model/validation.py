"""Checks that a form is a distribution of its last variable given its others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from gmpy2 import mpq

from symmotbf.algebra import constants, extrema, maps, numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.potential import Potential, is_zero, normalized
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.errors import SymMoTBFError

# Float totals this near to one are rounding in what was typed, and are divided out.
TOTAL_TOLERANCE = 2e-6
# A total that varies with a parent cannot be divided out, so it must be nearer.
_VARYING_TOTAL_TOLERANCE = 1e-10
_ROUNDING = 1e-13  # a total this near to one is left as it is
_NEGATIVE_TOLERANCE = 1e-11  # a value only this far below zero is rounding


def described(variables: Sequence[Variable], values: Iterable[numbers.Number]) -> str:
    """Encoded values, as users would write them."""
    return ", ".join(
        f"{v.name}={v.states[x]!r}" if isinstance(v, Discrete) else f"{v.name}={float(x):.6g}"
        for v, x in zip(variables, values, strict=True)
    )


def require_non_negative(form: Form, what: str) -> None:
    """Refuse a form that is negative anywhere, as far as its parameters let that be known."""
    if form.parameters:
        if form.bases:
            return
        known = numbers.elementwise(lambda v: numbers.sign(v) or 0, form.coefficients)
        if (known >= 0).all():
            return
        place: tuple = np.unravel_index(known.argmin(), known.shape)
        value = constants.to_sympy(form.coefficients[place])
    elif form.exact and all(type(c) is mpq and c >= 0 for c in form.coefficients.flat):
        return  # since no basis function is negative
    elif found := extrema.most_negative(form.as_float(), _NEGATIVE_TOLERANCE):
        value, place = f"{found[0]:.3g}", tuple(found[1][name] for name in form.names)
    else:
        return
    raise SymMoTBFError(f"{what} is negative: it is {value} at {described(form.variables, place)}")


def without_noise(form: Form) -> Form:
    """An approximate density, less the coefficients that rounding has left just below zero."""
    if form.exact:
        return form
    values = form.coefficients
    is_noise = (values < 0) & (values > -_NEGATIVE_TOLERANCE * values.max())
    return form.with_coefficients(np.where(is_noise, 0, values))


def validated(form: Form) -> Form:
    """The form, if it is non-negative and its total over the last variable is one."""
    child = form.variables[-1]
    what = f"the CPD of {child.name!r}"
    require_non_negative(form, what)
    if not form.bases and not form.exact:  # the common case, kept quick for large networks
        totals = form.coefficients.sum(axis=-1, keepdims=True)
        if (error := np.abs(totals - 1).max()) <= _ROUNDING:
            return form
        if error <= TOTAL_TOLERANCE:
            return form.with_coefficients(form.coefficients / totals)
    try:
        total = form.marginalized([child.name])
    except SymMoTBFError as error:
        raise SymMoTBFError(f"{what} does not normalise: {error}") from None
    is_table = all(b.is_stepwise and b.size == b.n_regions for b in total.bases.values())
    if is_table and (total.coefficients == 1).all():
        return form
    excess = total + Form.constant(numbers.convert(-1, True))
    if form.exact:
        errors = np.array([not is_zero(value) for value in excess.coefficients.ravel()])
        if not errors.any():
            return form
    else:
        errors = np.abs(excess.coefficients).ravel()
        is_stepwise = all(basis.is_stepwise for basis in total.bases.values())
        if errors.max() <= (_ROUNDING if is_stepwise else _VARYING_TOTAL_TOLERANCE):
            return form
        if is_stepwise and errors.max() <= TOTAL_TOLERANCE:
            return exactly_normalized(form)
    place = np.unravel_index(errors.argmax(), excess.coefficients.shape)
    states = {v: c for v, c in zip(total.variables, place, strict=True) if isinstance(v, Discrete)}
    for variable, code in states.items():
        total = total.restricted(variable.name, code)
    given = f" given {described(list(states), states.values())}" if states else ""
    shown = Potential.of(total).rounded(8)
    raise SymMoTBFError(f"{what} does not normalise: its total{given} is {shown}, not 1")


def exactly_normalized(form: Form) -> Form:
    """Remove what rounding has left between the total over the last variable and one."""
    child = form.names[-1]
    total = form.marginalized([child])
    if all(basis.is_stepwise for basis in total.bases.values()):
        for name, basis in total.bases.items():
            total = total.embedded(name, maps.steps(basis))
        return form * total.with_coefficients(1 / total.coefficients)
    # The family is not closed under division, so hand the shortfall to one of the densities.
    shortfall = Form.constant(numbers.convert(1, True)) + -total
    if all(map(is_zero, shortfall.coefficients.ravel())):
        return form
    density = form
    for variable in form.variables[:-1]:
        name = variable.name
        density = density.restricted(
            name, form.bases[name].cells[0][0][1].edge if name in form.bases else 0
        )
    return form + shortfall * normalized(density)
