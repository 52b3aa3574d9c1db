"""A joint histogram, smoothed as a latent class model, for when splines have no room.

A flat cell costs one coefficient where a quadratic one costs three, so many variables can still
have several cells each. Most boxes are then empty, and a mixture of classes, in each of which the
variables are independent, fills them in. It keeps every marginal's shares.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.densities.empirical import scattered
from symmotbf.densities.programs import best_size
from symmotbf.densities.support import Terms

_CLASSES = (1, 2, 4, 6, 9, 14, 20, 30, 45, 70)  # The numbers that are tried.
_HELD_OUT = 0.25  # The share of the rows on which they are compared.
_MAX_RANKED = 10_000  # Rows that are enough for that comparison.
_STEPS = 40  # Of EM.


@dataclass(frozen=True)
class Steps:
    """The uniform densities between neighbouring `knots`, which are B-splines of degree zero."""

    knots: Floats

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    @property
    def terms(self) -> tuple[Terms, ...]:
        return (((0.0, 0),),) * self.size

    def coefficients(self, weights: Floats) -> Floats:
        return weights / np.diff(self.knots)


def smoothed_shares(bins: Sequence[Ints], shape: Sequence[int], counts: Floats) -> Floats:
    """The probability of each box of a grid. A bin past the end of its axis is a gap."""
    design = sparse.hstack(
        [sparse.eye(n + 1, n, format="csr")[own] for own, n in zip(bins, shape, strict=True)], "csr"
    )
    place = scattered(len(counts)) * max(1, len(counts) / _MAX_RANKED)
    test, train = place < _HELD_OUT, (place >= _HELD_OUT) & (place < 1)

    def score(n_classes: int) -> float:
        sizes, shares = _classes(design[train], shape, counts[train], n_classes)
        return counts[test] @ logsumexp(design[test] @ np.log(shares) + np.log(sizes), axis=1)

    sizes, shares = _classes(design, shape, counts, best_size(_CLASSES, score, patience=2))
    tables = np.split(shares, np.cumsum(shape)[:-1])
    # By halves, so that no array holds every box of every class.
    first, second = _products(tables[: len(shape) // 2]), _products(tables[len(shape) // 2 :])
    return ((first * sizes) @ second.T).reshape(shape)


def _classes(
    design: sparse.csr_matrix, shape: Sequence[int], counts: Floats, n_classes: int
) -> tuple[Floats, Floats]:
    """Each class's probability, and its shares of every axis's bins: (bin, class). By EM."""
    starts = np.cumsum(shape) - shape

    def normalized(table: Floats) -> Floats:
        return table / np.repeat(np.add.reduceat(table, starts), shape, axis=0)

    # Each class has one more row, spread as the marginals are.
    pseudo = normalized((design.T @ counts + 1 / max(shape))[:, None])
    # A fixed seed breaks the symmetry of the classes in the same way every time.
    members = np.random.default_rng(0).dirichlet(np.ones(n_classes), len(counts))
    for _ in range(_STEPS):
        members *= counts[:, None]
        sizes, shares = members.sum(axis=0) + 1 / n_classes, normalized(design.T @ members + pseudo)
        members = softmax(design @ np.log(shares) + np.log(sizes), axis=1)
    return sizes / sizes.sum(), shares


def _products(tables: Sequence[Floats]) -> Floats:
    """Each class's probability of each combination of bins: (combination, class)."""
    product = tables[0]
    for table in tables[1:]:
        product = (product[:, None] * table).reshape(-1, table.shape[1])
    return product
