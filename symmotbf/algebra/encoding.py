"""Users' values of variables, encoded: state codes, and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable, name_of
from symmotbf.errors import SymMoTBFError, abridged


def encoded(variable: Variable, value: Any) -> numbers.Number:
    """A state's code, or a continuous variable's value as a number."""
    if isinstance(variable, Discrete):
        return variable.code(value)
    number = numbers.real(value, f"the value of {variable.name!r}")
    return variable.twins.get(number, number) if isinstance(number, float) else number


def encoded_array(variable: Variable, values: Any) -> np.ndarray:
    """State codes, or floats."""
    if isinstance(variable, Discrete):
        states = np.asarray(values, dtype=object)
        codes = {state: variable.code(state) for state in set(states.flat)}
        return np.fromiter(map(codes.get, states.flat), np.intp, states.size).reshape(states.shape)
    try:
        return without_twins(variable, numbers.widened(values))
    except (TypeError, ValueError) as error:
        raise SymMoTBFError(f"the values of {variable.name!r} must be numbers: {error}") from None


def without_twins(variable: Continuous, values: numbers.Floats) -> numbers.Floats:
    """The values, with any that is an atom or an end in single precision moved onto it."""
    for twin, point in variable.twins.items():
        if (is_twin := values == twin).any():
            values = np.where(is_twin, point, values)
    return values


def by_name(values: Any) -> dict[Name, Any]:
    """A mapping or a frame, keyed by names where it may have variables or their symbols."""
    if not hasattr(values, "keys"):
        raise SymMoTBFError("expected a mapping from names to values")
    return {name_of(key): values[key] for key in values.keys()}  # noqa: SIM118


def flat_columns(
    variables: Sequence[Variable], values: Any
) -> tuple[dict[Name, np.ndarray], tuple]:
    """Encoded flat columns, and the shape to which the values broadcast."""
    given = by_name(values)
    if missing := [v.name for v in variables if v.name not in given]:
        raise SymMoTBFError(f"no value is given for {abridged(missing)}")
    encoded = [encoded_array(v, given[v.name]) for v in variables]
    try:
        arrays = np.broadcast_arrays(*encoded)
    except ValueError:
        raise SymMoTBFError("the values' shapes do not broadcast together") from None
    columns = {v.name: array.ravel() for v, array in zip(variables, arrays, strict=True)}
    return columns, arrays[0].shape if arrays else ()
