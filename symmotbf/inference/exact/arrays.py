"""A schedule run on NumPy arrays: compiled to a flat list of calls, or slowly in logarithms."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from symmotbf.inference.planning.schedule import Schedule, Scope

ROWS = -1  # the variable that stands for a batch of rows; its axis is always a source's last

# Up to this many entries a step is one einsum; above it, a matrix product.
SMALL = 600
_MAX_FOLDED_ENTRIES = 1 << 20
_FAR_LOG = 100

_Operand: TypeAlias = tuple[Scope, Any]  # its axes, and its value if that is constant


def getter(keys: Sequence[int]) -> Callable:
    """Like `itemgetter`, but the result is a sequence however few the positions."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return itemgetter(slice(keys[0], keys[0] + 1) if keys else slice(0))


class Compiled:
    """A schedule with every contraction fixed, and those that never change already done.

    `inputs` has an array for each constant factor and None for the others, which `run` is given.
    With `n_rows` those have a last axis for any number of rows, of which that is a typical one.
    """

    def __init__(self, schedule: Schedule, inputs: list[Any], n_rows: int = 0) -> None:
        self.slots = slots = list(inputs)
        self.calls: list[tuple[int, Callable, Callable]] = []
        self.layouts = layouts = schedule.scopes[: len(inputs)]
        if n_rows:
            layouts[:] = [
                s if a is not None else (*s, ROWS) for s, a in zip(layouts, inputs, strict=True)
            ]
        varying = {slot for slot, array in enumerate(inputs) if array is None}
        sizes = [*schedule.problem.sizes, n_rows]
        for step, scope in zip(schedule.steps, schedule.scopes[len(inputs) :], strict=True):
            operands, entries, clique = [layouts[s] for s in step.inputs], step.entries, step.clique
            if n_rows and any(ROWS in layout for layout in operands):
                scope, clique, entries = (*scope, ROWS), [*clique, ROWS], entries * n_rows
            if entries > SMALL and len(operands) == 2:
                left, right = zip(operands, map(slots.__getitem__, step.inputs), strict=True)
                function, scope = _pair(left, right, scope, sizes)
            else:
                function = _einsum(operands, scope, clique)
            layouts.append(scope)
            arguments = getter(step.inputs)
            if entries <= _MAX_FOLDED_ENTRIES and varying.isdisjoint(step.inputs):
                slots.append(function(*arguments(slots)))
            else:
                self.calls.append((len(slots), function, arguments))
                varying.add(len(slots))
                slots.append(None)

    def append(self, value: Any) -> int:
        """A further slot: a constant, or None for one that `run` is given."""
        self.slots.append(value)
        return len(self.slots) - 1

    def call(self, function: Callable, arguments: Sequence[int]) -> int:
        """A further slot, computed last from others."""
        self.calls.append((self.append(None), function, getter(arguments)))
        return len(self.slots) - 1

    def run(self, slots: list[Any]) -> list[Any]:
        """Complete a copy of `slots` in which the varying inputs have been filled."""
        for output, function, arguments in self.calls:
            slots[output] = function(*arguments(slots))
        return slots

    def run_lean(self, slots: list[Any], spent: Mapping[int, Sequence[int]]) -> list[Any]:
        """As `run`, but each result empties the slots that are `spent` once it is there."""
        for output, function, arguments in self.calls:
            slots[output] = function(*arguments(slots))
            for slot in spent[output]:
                slots[slot] = None
        return slots


def _einsum(operands: Sequence[Scope], output: Scope, clique: Collection[int]) -> Callable:
    position, subscripts = list(clique).index, ""
    for scope in operands:
        for variable in scope:
            subscripts += string.ascii_letters[position(variable)]
        subscripts += ","
    subscripts = subscripts[:-1] + "->"
    for variable in output:
        subscripts += string.ascii_letters[position(variable)]
    return _einsum_of(subscripts)


@lru_cache(maxsize=4096)
def _einsum_of(subscripts: str) -> Callable:
    return partial(np.einsum, subscripts)


def _pair(
    first: _Operand, second: _Operand, output: Scope, sizes: list[int]
) -> tuple[Callable, Scope]:
    """Contract two large arrays as stacks of matrices. Also returns the result's order of axes."""
    (left, _), (right, _) = first, second

    def count(scope: Collection[int]) -> int:
        return math.prod(map(sizes.__getitem__, scope))

    if (ROWS in left and ROWS not in right) or (ROWS not in right and count(left) > count(right)):
        function, layout = _pair(second, first, output, sizes)
        return lambda a, b: function(b, a), layout
    # The right array is the larger, and keeps its order of axes as far as it can.
    stacked = [v for v in right if v in left and v in output]
    summed = [v for v in right if v in left and v not in output]
    rows = [v for v in left if v not in right and v in output]
    columns = [v for v in right if v not in left and v in output]
    matrix_work = count(rows) * count(summed) * count(columns)
    if ROWS in left and (matrix_work < 2000 or not summed):
        return _einsum((left, right), output, {*left, *right}), output
    layout = (*stacked, *rows, *columns)
    shape = [-1 if variable == ROWS else sizes[variable] for variable in layout]
    group_left = _grouping(first, (stacked, rows, summed), sizes)
    group_right = _grouping(second, (stacked, summed, columns), sizes)
    product: Callable = np.matmul
    if not summed:
        product = np.multiply
    elif matrix_work < 64:
        product = partial(np.einsum, "bij,bjk->bik")
    return lambda a, b: product(group_left(a), group_right(b)).reshape(shape), layout


def _grouping(operand: _Operand, groups: Sequence[list[int]], sizes: list[int]) -> Callable:
    """Rearrange an array to have one axis for each group, summing out any other variables."""
    scope, constant = operand
    if constant is not None:
        grouped = np.ascontiguousarray(_grouping((scope, None), groups, sizes)(constant))
        return lambda _: grouped
    wanted = tuple(variable for group in groups for variable in group)
    shape = [-1 if ROWS in group else math.prod(sizes[v] for v in group) for group in groups]
    if len(wanted) < len(scope):
        reduce = _einsum([scope], wanted, scope)
        return lambda array: reduce(array).reshape(shape)
    axes = [scope.index(variable) for variable in wanted]
    return lambda array: np.asarray(array).transpose(axes).reshape(shape)


def arranged(array: Any, scope: Sequence[int], order: Sequence[int]) -> np.ndarray:
    """An array's axes put in `order`, with length one for the variables that it lacks."""
    array = np.asarray(array).transpose([scope.index(v) for v in order if v in scope])
    return array[(*(slice(None) if variable in scope else None for variable in order), ...)]


def _finite_top(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The greatest real part along `axes`, which are kept; zero where that is not finite."""
    top = logs.real.max(axis=axes, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(top), top, 0.0)


def log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """`logsumexp`, for real logarithms and for the complex ones of negative numbers."""
    top = _finite_top(logs, axes)
    with np.errstate(divide="ignore", under="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axes)) + top.squeeze(axes)


def log_max(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return logs.max(axis=axes)


def lowered(factors: list[np.ndarray]) -> tuple[list[np.ndarray], Any]:
    """Each factor less its greatest entry in each row, and the sum of those.

    Far out, a likelihood that all states share would otherwise round their priors away.
    """
    factors, shift = list(factors), np.zeros(1)
    for slot, logs in enumerate(factors):
        # One moderate entry shows that a single row needs no shift.
        if logs.shape[-1] != 1 or abs(logs.item(0)) > _FAR_LOG:
            top = _finite_top(logs, tuple(range(logs.ndim - 1))).ravel()
            factors[slot], shift = logs - top, shift + top
    return factors, shift


def run_in_logs(schedule: Schedule, inputs: list[np.ndarray], reduce: Callable = log_sum) -> list:
    """All slots from the inputs' logarithms, in which nothing underflows.

    Every array has the axes of its slot's scope, and last one for rows, which may have length one.
    """
    slots, scopes = list(inputs), schedule.scopes
    for step in schedule.steps:
        scope = scopes[len(slots)]
        summed = [variable for variable in step.clique if variable not in scope]
        order = (*summed, *scope, ROWS)
        first, *others = (arranged(slots[s], (*scopes[s], ROWS), order) for s in step.inputs)
        joint = sum(others, start=first)
        slots.append(reduce(joint, tuple(range(len(summed)))) if summed else joint)
    return slots
