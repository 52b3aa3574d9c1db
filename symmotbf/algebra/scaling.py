"""Evidence entered into float forms without underflow, however far out in a tail it lies.

A common factor is taken out as its logarithm, and coefficients that span too much for floats are
held as `mpfr`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import gmpy2
import numpy as np

from symmotbf.algebra import maps, numbers
from symmotbf.algebra.constants import in_own_context
from symmotbf.algebra.evaluation import FAR_EXPONENT
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic, Number
from symmotbf.algebra.variables import Name

# Two floats no smaller than this have a product that does not underflow.
_LEAST_SAFE_FACTOR = 1e-140


class Scaled(NamedTuple):
    form: Form
    log_scale: float


@in_own_context
def rescaled(form: Form, log_scale: float = 0.0, wide: bool = False) -> Scaled:
    """A float form whose largest coefficient is one; in plain floats unless `wide`."""
    if form.exact:
        return Scaled(form, log_scale)
    sizes = np.asarray(abs(form.coefficients))
    if not (top := sizes.max(initial=0)):
        return Scaled(form.with_coefficients(np.zeros(sizes.shape)), log_scale)
    if wide and sizes[sizes > 0].min() < top * _LEAST_SAFE_FACTOR:
        coefficients = np.asarray(numbers.elementwise(gmpy2.mpfr, form.coefficients) / top, object)
    else:
        coefficients = np.asarray(form.coefficients / top, float)
    return Scaled(form.with_coefficients(coefficients), log_scale + float(gmpy2.log(top)))


def _is_far(form: Form, name: Name, marks: list[float]) -> bool:
    return not form.exact and any(
        block.rate
        and block.low <= x <= block.high
        and FAR_EXPONENT < abs(block.rate * (x - block.anchor)) < math.inf
        for _, block in form.bases[name].blocks()
        for x in marks
    )


@in_own_context
def observed(form: Form, name: Name, value: Number) -> Scaled:
    """A form at one variable's encoded value."""
    if name not in form.bases or not _is_far(form, name, [float(value)]):
        return Scaled(form.restricted(name, value), 0.0)
    index, polynomials, exponents = (
        a[:, 0] for a in np.broadcast_arrays(*form.bases[name].factors(np.array([float(value)])))
    )
    rows = np.moveaxis(form.coefficients, form.axis(name), 0)[index].reshape(len(index), -1)
    used = (polynomials != 0) & (rows != 0).any(axis=1)
    top = exponents[used].max(initial=-np.finfo(float).max)
    values = polynomials[used] * numbers.elementwise(gmpy2.exp, exponents[used] - top)
    return rescaled(form.contracted(name, values, index[used]), top, wide=True)


@in_own_context
def weighted(form: Form, weights: Form) -> Form:
    """A density times a weight on its variable, computed exactly where that is far out."""
    (name,) = weights.names
    if (
        weights.bases
        and not maps.product(
            form.bases[name], weights.held_as(form.arithmetic).bases[name]
        ).basis.size
    ):
        return form.with_coefficients(0 * form.coefficients)  # rather than an axis of no length
    if weights.bases and _is_far(form, name, [float(cut) for cut in weights.bases[name].cuts]):
        exactly = Arithmetic.PARAMETRIC_FLOAT
        return (form.held_as(exactly) * weights.held_as(exactly)).as_wide()
    return form * weights.held_as(form.arithmetic)
