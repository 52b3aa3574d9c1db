"""Variables, exact constants, arrays, bases and forms as JSON values."""

from __future__ import annotations

import base64
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import sympy
from gmpy2 import mpq

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.blocks import MAX_DEGREE
from symmotbf.algebra.constants import Constant
from symmotbf.algebra.form import Form, shape_of
from symmotbf.algebra.numbers import Arithmetic, Number
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.algebra.vectors import Vector
from symmotbf.errors import SymMoTBFError
from symmotbf.io.guards import check_limit, listed, unexpected, whole
from symmotbf.io.json_expressions import (
    MAX_DEPTH,
    read_expression,
    read_number,
    read_state,
    write_expression,
    write_number,
    write_state,
)

Result = TypeVar("Result")

_MAX_LISTED_FLOATS = 4096  # small arrays stay readable; larger ones are packed for speed


def from_fields(read: Callable[..., Result], fields: object, *context: object) -> Result:
    """Call `read` with an object's fields, which must be those that it takes by keyword only."""
    if not isinstance(fields, dict):
        raise unexpected(fields, "an object")
    check_fields(fields, _fields_of(read))
    return read(*context, **fields)


def check_fields(fields: dict[str, object], known: dict[str, bool]) -> None:
    """Refuse a field that is not `known`, and the lack of one that is marked as needed."""
    if unknown := [name for name in fields if name not in known]:
        raise SymMoTBFError(f"the field {unknown[0]!r} is not one of {list(known)}")
    if missing := [name for name, is_needed in known.items() if is_needed and name not in fields]:
        raise SymMoTBFError(f"the field {missing[0]!r} is missing")


@functools.cache
def _fields_of(read: Callable[..., object]) -> dict[str, bool]:
    """Each keyword-only parameter, and whether it is needed."""
    parameters = inspect.signature(read).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}


def write_variable(variable: Variable | Vector) -> dict[str, object]:
    if isinstance(variable, Vector):
        return {"name": variable.name, "size": variable.size}
    if isinstance(variable, Discrete):
        fields = {"name": variable.name, "states": list(map(write_state, variable.states))}
        return fields | ({"is_open": True} if variable.is_open else {})
    low, high, *atoms = map(write_number, (variable.low, variable.high, *variable.atoms))
    optional = {"atoms": atoms, "step": variable.step, "is_learned": variable.is_learned}
    fields = {"name": variable.name, "low": low, "high": high}
    return fields | {name: value for name, value in optional.items() if value}


def read_variable(fields: object) -> Variable:
    if isinstance(fields, dict) and "states" in fields:
        return from_fields(_discrete, fields)
    return from_fields(_continuous, fields)


def read_child(fields: object) -> Variable | Vector:
    if isinstance(fields, dict) and "size" in fields:
        return from_fields(_vector, fields)
    return read_variable(fields)


def _vector(*, name: object, size: object) -> Vector:
    return Vector(name, whole(size, "the size of a vector"))


def _discrete(*, name: object, states: object, is_open: object = False) -> Discrete:
    labels = tuple(map(read_state, listed(states, "a list of states")))
    return Discrete(name, labels, is_open is True)


def _continuous(
    *,
    name: object,
    low: object,
    high: object,
    atoms: object = None,
    step: object = 0,
    is_learned: object = False,
) -> Continuous:
    places = map(read_number, listed(atoms or [], "a list of atoms"))
    ends = read_number(low), read_number(high)
    return Continuous(
        name, *ends, tuple(places), whole(step, "a step"), is_learned=is_learned is True
    )


def write_scalar(value: Number) -> object:
    """A number; or an exact constant, as a sum of rationals times powers."""
    if not isinstance(value, Constant):
        return write_number(value)
    terms = [
        [write_number(factor), *sorted(map(_write_power, powers), key=repr)]
        for powers, factor in value.terms.items()
    ]
    return {"sum": terms}


def _write_power(power: tuple[Constant | sympy.Expr, mpq]) -> list[object]:
    base, exponent = power
    written = write_scalar(base) if isinstance(base, Constant) else write_expression(base)
    return [written, write_number(exponent)]


def read_scalar(value: object, exact: bool, depth: int = 0) -> Number:
    """A finite number, as that arithmetic holds it."""
    if exact and isinstance(value, dict):
        check_limit(depth, MAX_DEPTH, "levels in an expression")
        constant = from_fields(_constant, value, depth)
        if not depth:
            read_expression(_as_expression(value))  # refuses what is too large to work out
        return constant
    number = read_number(value)
    if abs(number) == math.inf:
        raise unexpected(value, "a finite number")
    return numbers.convert(number, exact)


def _constant(depth: int, *, sum: object) -> Number:
    sum = listed(sum, "a list of terms")
    check_limit(len(sum), constants.MAX_TERMS, "terms in a constant")
    terms = {}
    for term in sum:
        factor, *written = listed(term, "a term") or [None]
        powers = dict(_read_power(power, depth) for power in written)
        monomial = frozenset(powers.items())
        if len(powers) < len(written) or monomial in terms:
            raise unexpected(term, "a term that repeats no base and no other term")
        terms[monomial] = _rational(factor)
    return Constant(terms) * mpq(1)  # which drops zeros, and gives a rational as a rational


def _read_power(value: object, depth: int) -> tuple[Constant | sympy.Expr, mpq]:
    written, exponent = listed(value, "a base and its exponent", 2)
    power = _rational(exponent)
    if not isinstance(written, dict):
        base = read_expression(written)
        constants.from_sympy(base)  # refuses what is not a real number
    elif isinstance(base := read_scalar(written, True, depth + 1), Constant):
        power = power if power.denominator == 1 else 0
    if not power or isinstance(base, mpq):
        raise unexpected(value, "a power of a constant")
    return base, power


def _as_expression(value: object) -> object:
    """A written constant, or a written power within one, as a written expression."""
    match value:
        case {"sum": terms}:
            return ["add", *(["mul", *map(_as_expression, term)] for term in terms)]
        case [["e"], power]:
            return ["exp", power]
        case [["exp", exponent], power]:
            return ["exp", ["mul", exponent, power]]
        case [base, power]:
            return ["pow", _as_expression(base) if isinstance(base, dict) else base, power]
    return value


def _rational(value: object) -> mpq:
    if isinstance(number := read_number(value), float) and not number.is_integer():
        raise unexpected(value, "a rational number")
    return mpq(number)


def write_array(array: np.ndarray) -> Any:
    """Nested lists; for many floats, their shape and bytes, which is ten times quicker."""
    if array.dtype == object:
        return numbers.elementwise(write_scalar, array).tolist()
    if array.size <= _MAX_LISTED_FLOATS:
        return array.tolist()
    data = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"shape": list(array.shape), "float64": data}


def _read_packed(value: dict[str, Any]) -> np.ndarray:
    shape = [whole(size, "the length of an axis") for size in listed(value.get("shape"), "a shape")]
    try:
        data = base64.b64decode(value["float64"], validate=True)
        floats = np.frombuffer(data, "<f8").reshape(shape).astype(float)
    except (TypeError, ValueError):
        raise unexpected(value["float64"], f"floats of shape {shape} in base 64") from None
    if not floats.size or not np.isfinite(floats).all():
        raise SymMoTBFError("an array is empty, or holds a number that is not finite")
    return floats


def array_length(value: object) -> int:
    """The length of an array's first axis."""
    if isinstance(value, dict) and "float64" in value:
        return len(np.atleast_1d(_read_packed(value)))
    return len(listed(value, "an array"))


def read_array(value: object, exact: bool = False) -> np.ndarray:
    if not exact and isinstance(value, dict) and "float64" in value:
        return _read_packed(value)
    entries = np.array(value, dtype=object)
    if not exact and set(map(type, entries.ravel())) <= {int, float}:
        return entries.astype(float)
    return numbers.array(numbers.elementwise(lambda v: read_scalar(v, exact), entries), exact)


def read_arithmetic(value: object) -> Arithmetic:
    if value not in (names := [arithmetic.value for arithmetic in Arithmetic]):
        raise unexpected(value, f"an arithmetic, one of {names}")
    return Arithmetic(value)


def write_basis(basis: Basis) -> dict[str, object]:
    return {
        "cuts": list(map(write_number, basis.cuts[1:-1])),
        "terms": [[[write_scalar(rate), int(n)] for rate, n in cell] for cell in basis.terms],
        "points": list(map(write_number, basis.points)),
    }


def read_basis(
    variable: Continuous, exact: bool, *, cuts: object, terms: object, points: object
) -> Basis:
    edges = read_cuts(variable, exact, cuts)
    cells = listed(terms, f"terms for each of {len(edges) - 1} cells", len(edges) - 1)
    places = _read_places(points, exact)
    if places and not edges[0] <= places[0] <= places[-1] <= edges[-1]:
        raise unexpected(points, f"points within {variable}")
    return Basis(edges, tuple(_read_cell(cell, exact) for cell in cells), places, exact)


def read_cuts(variable: Continuous, exact: bool, cuts: object) -> tuple[Number, ...]:
    """The inner cuts, between the variable's ends."""
    inner, (low, high) = _read_places(cuts, exact), variable.ends(exact)
    if inner and not low < inner[0] <= inner[-1] < high:
        raise unexpected(cuts, f"cuts strictly inside {variable}")
    return low, *inner, high


def _read_places(values: object, exact: bool) -> tuple[Number, ...]:
    places = tuple(read_scalar(value, exact) for value in listed(values, "a list of numbers"))
    if any(isinstance(x, Constant) for x in places) or any(a >= b for a, b in pairwise(places)):
        raise unexpected(values, "numbers that rise")
    return places


def _read_cell(cell: object, exact: bool) -> tuple[tuple[Number, int], ...]:
    degrees = {}
    for term in (terms := listed(cell, "a list of rates with degrees")):
        rate, degree = listed(term, "a rate and a degree", 2)
        check_limit(degree := whole(degree, "a degree"), MAX_DEGREE, "on a degree")
        degrees[read_scalar(rate, exact)] = degree
    if len(degrees) < len(terms):
        raise unexpected(cell, "each rate once in a cell")
    return tuple(degrees.items())


def read_bases(variables: Sequence[Variable], exact: bool, bases: object) -> dict[Name, Basis]:
    """A basis for each continuous variable, in order."""
    continuous = [variable for variable in variables if isinstance(variable, Continuous)]
    bases = listed(bases, f"a basis for each of {[v.name for v in continuous]}", len(continuous))
    return {
        variable.name: from_fields(read_basis, basis, variable, exact)
        for variable, basis in zip(continuous, bases, strict=True)
    }


def read_form(
    variables: Sequence[Variable], bases: dict[Name, Basis], arithmetic: Arithmetic, values: object
) -> Form:
    coefficients = read_array(values, arithmetic.held_exactly)
    if coefficients.shape != (shape := shape_of(variables, bases)):
        raise SymMoTBFError(f"expected an array of shape {shape}, not {coefficients.shape}")
    return Form(variables, bases, coefficients, arithmetic)
