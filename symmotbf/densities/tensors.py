"""Kronecker products that are never built, and rows counted on a grid."""

import math
from collections.abc import Sequence

import numpy as np

from symmotbf.algebra.numbers import Floats, Ints

_MAX_EVEN_BINS = 64  # On one axis, unless its number of functions calls for more.


def along_axes(matrices: Sequence[Floats], tensor: Floats) -> Floats:
    """Apply one matrix to each axis of a tensor, which may be flattened."""
    for matrix in matrices:
        tensor = tensor.reshape(matrix.shape[1], -1).T @ matrix.T
    return tensor.reshape([len(matrix) for matrix in matrices])


class Kronecker:
    """The matrix A = factors[0] ⊗ factors[1] ⊗ …, acting on flat vectors."""

    def __init__(self, factors: Sequence[Floats]) -> None:
        self.factors = factors
        self.shape = math.prod(map(len, factors)), math.prod(f.shape[1] for f in factors)

    def __matmul__(self, vector: Floats) -> Floats:
        return along_axes(self.factors, vector).ravel()

    def transposed(self, vector: Floats) -> Floats:
        """Aᵀ·vector."""
        return along_axes([factor.T for factor in self.factors], vector).ravel()

    def gram(self, weights: Floats) -> Floats:
        """Aᵀ·diag(weights)·A."""
        pairs = [(f.T[:, None] * f.T).reshape(-1, len(f)) for f in self.factors]
        sizes = np.repeat([factor.shape[1] for factor in self.factors], 2)
        order = [*range(0, len(sizes), 2), *range(1, len(sizes), 2)]
        gram = along_axes(pairs, weights).reshape(sizes).transpose(order)
        return gram.reshape(self.shape[1], -1)


def grid_counts(bins: Sequence[Ints], shape: Sequence[int], counts: Floats) -> Floats:
    """How many rows lie in each box of a grid, flattened, given their bins on each axis."""
    boxes = np.ravel_multi_index(tuple(bins), tuple(shape))
    return np.bincount(boxes, counts, math.prod(shape)).astype(float)


def grid_shape(sizes: Sequence[int], boxes: int, most: int = _MAX_EVEN_BINS) -> list[int]:
    """Bins on each axis: about `boxes` in all, but enough to tell `sizes` functions apart."""
    even = min(round(boxes ** (1 / len(sizes))), most)
    return [max(even, size * 3 // 2) for size in sizes]
