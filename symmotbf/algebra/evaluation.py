"""Forms evaluated at many rows of values at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.layout import times_exp
from symmotbf.algebra.variables import Name

Columns: TypeAlias = Mapping[Name, np.ndarray]  # state codes, or floats

# Points are evaluated in chunks, so that the working arrays stay small.
_CHUNK_TERMS, _CHUNK_ENTRIES = 1 << 15, 1 << 17
# Below it, the product of two exponentials is still within the range of floats.
FAR_EXPONENT = 300
# Floats are trusted for an exact potential until its terms cancel by this factor.
_MAX_CANCELLATION = 1e5
_FEW_ROWS = 500  # up to which Horner's rule does not repay its set-up
_ONE, _ZERO = np.ones((1, 1)), np.zeros((1, 1))


def values_at(form: Form, columns: Columns) -> np.ndarray:
    """A float form at each row: the rows' axis comes first, then the variables not given."""
    basis = form.bases.get(name := form.names[0]) if len(form.names) == 1 else None
    is_curve = type(basis) is Basis and len(columns.get(name, ())) > _FEW_ROWS
    if not (basis and is_curve and any(len(c) == 1 and not c[0][0] for c in basis.terms)):
        return _sums_of_terms(form, columns)
    values = basis.polynomial_at(form.coefficients, x := columns[name])
    if len(rest := np.flatnonzero(~np.isfinite(values))):
        values[rest] = _sums_of_terms(form, {name: x[rest]})
    return values


def _sums_of_terms(form: Form, columns: Columns) -> np.ndarray:
    chunks = [
        np.einsum("kn,knr->nr", times_exp(weights, exponents), coefficients)
        for coefficients, weights, exponents in _terms(form, columns)
    ]
    return _joined(form, columns, chunks)


def logs_at(form: Form, columns: Columns) -> np.ndarray:
    """The logarithm of `values_at`, which stays finite however far out in a tail.

    Where a value is negative its logarithm is complex.
    """
    logs, shifts = scaled_logs_at(form, columns)
    return logs + shifts.reshape(-1, *[1] * (logs.ndim - 1))


def scaled_logs_at(form: Form, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """`logs_at` as two terms, the second being the exponent that all of a row has in common."""
    chunks, shifts = [], []
    with np.errstate(all="ignore"):
        for coefficients, weights, exponents in _terms(form, columns):
            if np.abs(exponents).max(initial=0) < FAR_EXPONENT:
                totals = np.einsum("kn,knr->nr", times_exp(weights, exponents), coefficients)
                chunks.append(signed_log(totals))
                shifts.append(np.zeros(len(totals)))
                continue
            terms = coefficients * weights[:, :, None]
            exponents = np.where(terms != 0, exponents[:, :, None], -np.finfo(float).max)
            tops = exponents.max(axis=0)
            totals = (terms * np.exp(exponents - tops)).sum(axis=0)
            shifts.append(tops.max(axis=1) * totals.any(axis=1))
            chunks.append(signed_log(totals) + (tops - tops.max(axis=1, keepdims=True)))
    return _joined(form, columns, chunks), np.concatenate(shifts)


def signed_log(values: np.ndarray) -> np.ndarray:
    """Complex if any value is negative, as `np.emath.log` is, but quicker."""
    return np.log(values.astype(complex) if (values < 0).any() else values)


def real_logs(logs: np.ndarray) -> np.ndarray:
    """Logarithms of what cannot be negative, save by rounding: there it is taken as zero."""
    return np.where(np.cos(logs.imag) > 0, logs.real, -np.inf) if np.iscomplexobj(logs) else logs


def _joined(form: Form, columns: Columns, chunks: list[np.ndarray]) -> np.ndarray:
    sizes = zip(form.names, form.coefficients.shape, strict=True)
    rest = [size for name, size in sizes if name not in columns]
    return np.concatenate(chunks).reshape(sum(map(len, chunks)), *rest)


def _terms(form: Form, columns: Columns) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In chunks of rows: the coefficients that matter, their polynomial parts and exponents.

    The first axis runs over the terms, and the second over the rows.
    """
    given = [name for name in form.names if name in columns]
    array = form.aligned(given + [name for name in form.names if name not in columns])
    rest = math.prod(array.shape[len(given) :])
    width = math.prod(form.bases[n].width for n in given if n in form.bases)
    step = max(1, min(_CHUNK_TERMS, _CHUNK_ENTRIES // max(1, rest)) // width)
    size, leading = len(columns[given[0]]) if given else 1, array.shape[: len(given)]
    # Rearranging a large array for a few rows would cost more than picking their entries from it.
    is_picked = 0 < 8 * size * width < math.prod(leading) and array.size > 0
    table = array if is_picked else array.reshape(-1, rest) if array.size else np.zeros((1, rest))
    for start in range(0, max(1, size), step):
        index, weights, exponents = np.zeros((1, 1), np.intp), _ONE, _ZERO
        for name, length in zip(given, leading, strict=True):
            entries = columns[name][None, start : start + step]
            if name in form.bases:
                entries, polynomials, powers = form.bases[name].factors(entries[0])
                if weights is _ONE:
                    weights, exponents = polynomials, powers
                else:
                    weights, exponents = _multiplied(weights, exponents, polynomials, powers)
            index = entries if name == given[0] else _outer(np.add, length * index, entries)
        if is_picked:
            picked = table[np.unravel_index(index, leading)].reshape(*index.shape, rest)
        else:
            picked = table.take(index, axis=0, mode="clip")
        yield picked, weights, exponents


def _multiplied(
    left: np.ndarray, left_exponents: np.ndarray, right: np.ndarray, right_exponents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The products of two sets of terms, each given as polynomial parts and exponents."""
    if len(left_exponents) > 1 or len(right_exponents) > 1:
        left_exponents = np.broadcast_to(left_exponents, left.shape)
        right_exponents = np.broadcast_to(right_exponents, right.shape)
    with np.errstate(all="ignore"):
        return _outer(np.multiply, left, right), _outer(np.add, left_exponents, right_exponents)


def _outer(operation: np.ufunc, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    pairs = operation(left[:, None], right)
    return pairs.reshape(len(left) * len(right), pairs.shape[2])


def evaluate(form: Form, columns: Columns) -> np.ndarray:
    """Floats at rows of encoded values; exact forms are evaluated exactly where floats cancel."""
    floats = form.as_float()
    result = values_at(floats, columns)
    if form.exact and form.bases and (floats.coefficients < 0).any():
        sizes = values_at(floats.with_coefficients(np.abs(floats.coefficients)), columns)
        for row in np.flatnonzero(np.abs(result) * _MAX_CANCELLATION < sizes):
            point = form
            for name, column in columns.items():
                value = column[row].item()
                point = point.restricted(name, _as_written(form, name, value))
            result[row] = float(point.coefficients[()])
    for name in form.bases:
        result[np.isnan(columns[name])] = np.nan
    return result


def _as_written(form: Form, name: Name, value: float) -> numbers.Number:
    """The exact number that a float stands for: a cut that rounds to it, or else its decimal."""
    if name not in form.bases:
        return value
    marks = form.bases[name].cuts + form.bases[name].points
    return next((mark for mark in marks if float(mark) == value), constants.decimal(value))
