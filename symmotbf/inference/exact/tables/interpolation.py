"""The grid for a hidden variable on which its children depend through hat functions.

With m such children, all that multiplies the variable's own density is a continuous piecewise
polynomial of degree m. On K cells its values at mK + 1 points determine it. So each point is one
state, whose weight is the integral of the own density against that point's Lagrange polynomial.
The sum over the states is then the integral, exactly; but a weight can be negative.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.special import comb, roots_legendre

from symmotbf.algebra import maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.splines import SplineBasis
from symmotbf.algebra.variables import Continuous

# Going from values to Bernstein coefficients in one matrix loses about a bit for each degree.
MAX_JOINT_DEGREE = 16
_NEGLIGIBLE_SINGULAR_VALUE = 1e-15


def are_hats(bases: Sequence[Basis]) -> bool:
    """Whether these bases of a variable's children allow `Points`."""
    return any(isinstance(basis, SplineBasis) for basis in bases) and all(
        isinstance(basis, SplineBasis) or basis.is_stepwise for basis in bases
    )


def needs_hat_variable(n_hats: int, n_points: int, n_variables: int) -> bool:
    """Whether a factor gets an auxiliary variable for a parent's hats, instead of its points.

    That is one more step, which only a factor with other parents and far fewer hats repays.
    """
    return n_variables > 2 and 3 * n_hats < 2 * n_points


class Points:
    """A state for each interpolation point. Floats only.

    Parameters
    ----------
    cuts
        Further cuts, where a likelihood on the variable has them.
    is_positive
        Take Gauss nodes in each of the density's own cells, which are more but keep their weights
        from being negative.
    """

    def __init__(
        self,
        variable: Continuous,
        own: Basis,
        others: Sequence[Basis],
        cuts: tuple[float, ...] = (),
        is_positive: bool = False,
    ) -> None:
        self.variable, self.own = variable, own
        self._pieces = own.pieces if isinstance(own, SplineBasis) else own
        edges = np.unique(np.concatenate([cuts, own.cuts * is_positive, *(b.cuts for b in others)]))
        degrees = np.sum([_degrees(basis, edges) for basis in others], axis=0)
        if is_positive:
            degrees = np.where(degrees > 0, np.maximum(degrees, _degrees(own, edges) - 1), 0)
        points = tuple(sorted({point for basis in others for point in basis.points}))
        terms = tuple(((0.0, degree),) for degree in degrees.tolist())
        self.messages = Basis(tuple(edges.tolist()), terms, points)
        self._is_continuous = not is_positive and not any(b.is_stepwise for b in others)
        self._degrees = [*degrees.tolist(), *[0] * len(points)]
        # Each Bernstein function has a node, and neighbouring cells may share the one between them.
        is_new = np.ones(self.messages.size, bool)
        is_new[self.messages.starts[1 : len(terms)]] = not self._is_continuous
        self._state_of_node = np.cumsum(is_new) - 1
        self._nodes = np.flatnonzero(is_new)
        self.size = len(self._nodes)

    def _blocks(self, part: int, rows: Ints) -> sparse.csr_array:
        """The transpose of a matrix with one block for each region, whose rows go to `rows`."""
        blocks = [_interpolation(degree, self._is_continuous)[part] for degree in self._degrees]
        widths = np.repeat(sizes := np.array(self._degrees) + 1, sizes)
        ends, starts = np.cumsum(widths), np.repeat(self.messages.starts[:-1], sizes)
        columns = rows[np.arange(ends[-1]) + np.repeat(starts - ends + widths, widths)]
        entries = np.concatenate([block.T.ravel() for block in blocks])
        return sparse.csr_array((entries, columns, np.append(0, ends)))

    @cached_property
    def _conversion(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Two matrices that in turn take values at the states to coefficients in `messages`."""
        return self._blocks(1, self._state_of_node), self._blocks(2, np.arange(self.messages.size))

    def coefficients(self, values: Floats) -> Floats:
        """The polynomials with these values along the last axis, in the basis `messages`."""
        first, second = self._conversion
        columns = values.reshape(-1, self.size).T
        return (second @ (first @ columns)).T.reshape(*values.shape[:-1], -1)

    @cached_property
    def products(self) -> tuple[Ints, Ints, sparse.csr_array]:
        """The own functions and message functions that overlap, and each pair's product."""
        product = maps.product(self._pieces, self.messages)
        own = product.left.matrix(self._pieces.size).T
        if isinstance(self.own, SplineBasis):
            own = sparse.csr_array(self.own.expansion) @ own
        left = sparse.csr_array(own[:, product.first])
        right = sparse.csr_array(product.right.matrix(self.messages.size)[product.second].T)
        functions, messages = (abs(left) @ abs(right).T).nonzero()
        terms = left[functions].multiply(right[messages])
        return functions, messages, terms @ product.collect.matrix(len(product.first)).T

    @property
    def fine(self) -> Basis:
        """The basis of `products`, and so of a posterior."""
        return maps.product(self._pieces, self.messages).basis

    @cached_property
    def moments(self) -> Floats:
        """Each own function's integral against each function of `messages`."""
        functions, messages, products = self.products
        moments = np.zeros((self.own.size, self.messages.size))
        moments[functions, messages] = products @ self.fine.measure(self.variable.atoms_as(False))
        return moments

    @cached_property
    def weights(self) -> Floats:
        """Each own function's weight in each state."""
        first, second = self._conversion
        return self.moments @ second @ first

    def own_table(self, array: np.ndarray, axis: int) -> np.ndarray:
        return numbers.along(array, axis, self.weights)

    def ends(self, basis: Basis) -> Floats:
        """A child's functions at both ends of each region: (end, region, function)."""
        cuts, points = np.array(self.messages.cuts), np.array(self.messages.points)
        regions = np.append(basis.cells_of(cuts[:-1]), basis.locate(points))
        sides = (np.append(x, points) for x in (cuts[:-1], cuts[1:]))
        return np.array([basis.matrix(np.where(abs(x) < math.inf, x, 0), regions) for x in sides])

    def is_sloped(self, basis: Basis) -> Ints:
        """One for each region in which a child's functions are not level, and else zero."""
        return np.pad(_degrees(basis, np.array(self.messages.cuts)), (0, len(self.messages.points)))

    def other_table(self, array: np.ndarray, axis: int, basis: Basis) -> np.ndarray:
        nodes = [_interpolation(degree, self._is_continuous)[0] for degree in self._degrees]
        share = np.concatenate(nodes)[self._nodes, None]
        left, right = self.ends(basis)[:, self.messages.regions[self._nodes]]
        return numbers.along(array, axis, (left * (1 - share) + right * share).T)


class PointProducts:
    """A state for each own function and point that meet, which keeps a joint's closed form."""

    def __init__(self, points: Points) -> None:
        self.points, self.variable, self.fine = points, points.variable, points.fine
        functions, messages, products = points.products
        lagrange = points.coefficients(np.identity(points.size))[:, messages]
        which = sparse.csr_array((np.ones(len(functions)), (functions, range(len(functions)))))
        self._functions, self._states = (which @ abs(lagrange).T).nonzero()
        self.size = len(self._states)
        self.to_fine = which[self._functions].multiply(lagrange[self._states]) @ products

    def own_table(self, array: np.ndarray, axis: int) -> np.ndarray:
        return array.take(self._functions, axis)

    def other_table(self, array: np.ndarray, axis: int, basis: Basis) -> np.ndarray:
        return self.points.other_table(array, axis, basis).take(self._states, axis)


def _degrees(basis: Basis, edges: Floats) -> Ints:
    """A basis's degree between each of some finer edges."""
    degrees = np.array([max((degree for _, degree in cell), default=0) for cell in basis.terms])
    return degrees[basis.cells_of(edges[:-1])]


@cache
def _interpolation(degree: int, has_ends: bool) -> tuple[Floats, Floats, Floats]:
    """Nodes in [0, 1], and two matrices that in turn take values there to Bernstein coefficients.

    They are the factors of a singular value decomposition. Applied one by one, their rounding
    errors lie where they hardly change the polynomial, whatever its degree.
    """
    k = np.arange(degree + 1)
    if has_ends:
        nodes = np.sin(k * np.pi / (2 * max(degree, 1))) ** 2  # Chebyshev's extrema
    else:
        nodes = (roots_legendre(degree + 1)[0] + 1) / 2
    bernstein = comb(degree, k) * nodes[:, None] ** k * (1 - nodes[:, None]) ** (degree - k)
    if degree <= 1 and has_ends:
        return nodes, bernstein, bernstein
    left, sizes, right = np.linalg.svd(bernstein)
    return nodes, left / np.where(sizes > _NEGLIGIBLE_SINGULAR_VALUE, sizes, np.inf), right
