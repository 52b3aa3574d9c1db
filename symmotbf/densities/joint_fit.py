"""A tensor product of MOP or MTE terms, by least squares on the multivariate empirical CDF."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from symmotbf.densities.families import Family
from symmotbf.densities.interpolation import gauss_rule
from symmotbf.densities.programs import FLOOR, Program, best_size, whiten
from symmotbf.errors import TooLargeError

Sizes = tuple[int, ...]

MAX_COEFFICIENTS = 1024
_MAX_SEARCHED = 400  # The search solves many programs, so it stays among the quick ones.
_MAX_CANCELLATION = 1e7  # Of terms against the uniform density, which leaves nine digits.
_GRID = 64  # Points on each axis.
_CONSTRAINTS = 2500
_SCORED_ROWS = 20_000
_CHUNK_ENTRIES = 1 << 20


def fit_tensor(t: np.ndarray, family: Family, candidates: Sequence[range]) -> np.ndarray:
    """Coefficients of products of the family's orthonormal functions, for rows in the unit cube.

    Each axis takes a size from its `candidates`, by BIC.
    """
    shape = (_GRID + 1,) * t.shape[1]
    occupied, counts = np.unique(
        np.ravel_multi_index(tuple(np.searchsorted(_grid()[0], t.T)), shape), return_counts=True
    )
    cells, shares = np.array(np.unravel_index(occupied, shape)), counts / len(t)
    scored = t[:: math.ceil(len(t) / _SCORED_ROWS)]
    values = [family.evaluate(column)[0] for column in scored.T]

    @cache
    def program(sizes: Sizes) -> Program:
        return _program(cells, shares, family, sizes)

    def unwhitened(z: np.ndarray, sizes: Sizes) -> np.ndarray:
        maps = [_axis(family, size).unwhiten for size in sizes]
        coefficients = along_axes(maps, np.append(z, 0).reshape(sizes))
        coefficients.flat[0] = 1
        return coefficients

    def keeps_digits(coefficients: np.ndarray) -> bool:
        maps = [np.abs(family.to_terms(size)) for size in coefficients.shape]
        return along_axes(maps, np.abs(coefficients)).max() <= _MAX_CANCELLATION

    @cache
    def bic(sizes: Sizes) -> float:
        count = math.prod(sizes)
        if count > min(_MAX_SEARCHED, len(t)):
            return -math.inf
        coefficients = unwhitened(program(sizes).preview if count > 1 else np.zeros(0), sizes)
        if not keeps_digits(coefficients):
            return -math.inf
        factors = [array[:, :size] for array, size in zip(values, sizes, strict=True)]
        density = _row_products(factors) @ coefficients.ravel()
        return len(t) * np.log(density.clip(FLOOR)).mean() - (count + 1) / 2 * math.log(len(t))

    sizes = _best_sizes(candidates, bic)
    if math.prod(sizes) > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"a joint density of {sizes} terms has {math.prod(sizes):,} coefficients, and the "
            f"limit is {MAX_COEFFICIENTS:,}; a network from fit() scales further"
        )
    coefficients = unwhitened(program(sizes).solve() if max(sizes) > 1 else np.zeros(0), sizes)
    if not keeps_digits(coefficients):
        raise TooLargeError(
            f"the terms of this {family.name} of size {sizes} would cancel to fewer than nine "
            "digits; use fewer"
        )
    return coefficients


def _best_sizes(candidates: Sequence[range], bic: Callable[[Sizes], float]) -> Sizes:
    """Grow all the axes together, then adjust one at a time.

    None falls more than a step, lest it be flattened to pay for the terms of the others.
    """
    steps = range(max(map(len, candidates)))
    together = (tuple(c[min(i, len(c) - 1)] for c in candidates) for i in steps)
    start = best_size(together, bic, patience=2)

    def neighbours(sizes: Sizes) -> Iterator[Sizes]:
        yield sizes
        for axis, options in enumerate(candidates):
            least = max(start[axis], sizes[axis]) - options.step
            for size in options:
                if least <= size <= sizes[axis] + 2 * options.step:
                    yield *sizes[:axis], size, *sizes[axis + 1 :]

    sizes = start
    while (better := max(neighbours(sizes), key=bic)) != sizes:
        sizes = better
    return sizes


def along_axes(matrices: Sequence[np.ndarray], tensor: np.ndarray) -> np.ndarray:
    """Apply one matrix to each axis of a tensor."""
    for matrix in matrices:
        tensor = np.tensordot(tensor, matrix, axes=(0, 1))
    return tensor


class _Axis(NamedTuple):
    """One factor of the least-squares problem, which is a Kronecker product over the axes."""

    steps: np.ndarray  # The whitened target of a unit step just below each grid point.
    uniform: np.ndarray  # That of the uniform CDF.
    unwhiten: np.ndarray


def _grid() -> tuple[np.ndarray, np.ndarray]:
    """The points of one axis and their weights. Rounded data never fall on a Gauss node.

    The upper end counts heavily, because the marginal CDFs lie there. Without it, nearly all of
    a grid in many variables would sit where the CDF is nearly zero.
    """
    nodes, weights = gauss_rule(np.array([0.0, 1.0]), _GRID)
    return np.append(nodes, 1), np.append(weights, 1)


@cache
def _axis(family: Family, size: int) -> _Axis:
    grid, weights = _grid()
    root = np.sqrt(weights * _GRID)
    # With the constant last, the last whitened coefficient alone carries mass.
    projection, unwhiten = whiten(root[:, None] * family.evaluate(grid)[1][:, :size][:, ::-1])
    projection = projection * root
    steps = np.cumsum(projection.T[::-1], axis=0)[::-1]
    return _Axis(steps, projection @ grid, unwhiten[::-1])


def _program(cells: np.ndarray, shares: np.ndarray, family: Family, sizes: Sizes) -> Program:
    """The program for the departure from the uniform density, given the grid cells' shares.

    The ECDF is a mean of products of steps, so the full grid is never built.
    """
    axes = [_axis(family, size) for size in sizes]
    target = -reduce(np.kron, [axis.uniform for axis in axes])
    step = _CHUNK_ENTRIES // len(target)
    for chunk in (slice(start, start + step) for start in range(0, len(shares), step)):
        *first, last = (axis.steps[column[chunk]] for axis, column in zip(axes, cells, strict=True))
        target += (_row_products(first).T @ (shares[chunk, None] * last)).ravel()
    pieces = next(
        (k for k in (8, 6, 4, 3, 2) if math.prod(k * (n - 1) + 1 for n in sizes) <= _CONSTRAINTS),
        1,
    )
    controls = [family.controls(n, pieces) @ a.unwhiten for n, a in zip(sizes, axes, strict=True)]
    return Program(target[:-1], reduce(np.kron, controls)[:, :-1])


def _row_products(factors: Sequence[np.ndarray]) -> np.ndarray:
    """The Kronecker product of the factors' rows, row by row."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), factors)
