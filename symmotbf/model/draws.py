"""Vectorised draws and quantiles, each from its own member of a stack of distributions.

`which` says, for each draw, the distribution that it is from. A state is drawn by inverting the
distribution function. A continuous value is drawn in the first of three ways that applies:

1. Composition. With no negative coefficient, and no exponential on a bounded piece, the density is
   a mixture of beta densities (Bernstein polynomials), gamma densities (tails) and atoms.
2. Rejection, from a step function above the density, with one below it as a squeeze.
3. Inversion of the distribution function, by Newton's method within brackets.

All of these are in Devroye, "Non-Uniform Random Variate Generation" (1986).
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from symmotbf.algebra import extrema, maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns, values_at
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.splines import SplineBasis
from symmotbf.algebra.variables import Continuous, Name

_SLICES_PER_OUTCOME = 16  # of a guide table, so that few draws need a step after the look-up
_MAX_GUIDE_ENTRIES = 1 << 18  # bounds the time to build the table for a large stack
_MAX_ORDER_STATISTIC_DEGREE = 4  # sorting uniforms costs degree², so beyond this draw from the beta
_MAX_ROOT_STEPS = 200  # a safeguard: Newton's method ends after a few
_LEVEL_ROUNDING = 4e-15  # the relative rounding of a distribution function
_FEW_DENSITIES = 64  # so few get a finer grid for their quantiles
_MAX_ENVELOPE_ENTRIES = 1 << 20  # bounds the memory of the step functions
_LEAST_HALVINGS, _MOST_HALVINGS = 5, 8  # of each piece into steps; coarse steps reject too often
_CHUNK = 1 << 14  # quantiles found at once, which bounds the temporary arrays
_TAIL, _ATOM = -1, -2  # in place of the degree of a basis function that is not a beta density


class Choices:
    """Discrete distributions over the same outcomes, given as weights: [distribution, outcome]."""

    def __init__(self, weights: Floats) -> None:
        count, self.width = weights.shape
        cumulative = np.cumsum(np.maximum(weights, 0), axis=1)
        cumulative /= np.where(cumulative[:, -1:] > 0, cumulative[:, -1:], 1)
        cumulative[:, -1] = 1
        self.cumulative = cumulative.ravel()
        # A guide table gives, for each of some equal slices of [0, 1), the first outcome in it.
        wanted = min(_SLICES_PER_OUTCOME * self.width, _MAX_GUIDE_ENTRIES // count)
        self.slices = 1 << max(0, wanted.bit_length() - 1)
        first = np.ceil(cumulative * self.slices).astype(np.intp)
        first += self.slices * np.arange(count)[:, None]
        self.guide = np.cumsum(np.bincount(first.ravel()))

    def draw(self, which: Ints, rng: np.random.Generator) -> Ints:
        uniform = rng.random(len(which))
        found = self.guide.take(which * self.slices + (uniform * self.slices).astype(np.intp))
        pending = np.flatnonzero(uniform >= self.cumulative.take(found))
        while pending.size:
            found[pending] += 1
            pending = pending[uniform[pending] >= self.cumulative.take(found[pending])]
        return found - which * self.width


class Densities:
    """Unnormalised densities of one variable, as coefficients: [density, basis function]."""

    def __init__(self, variable: Continuous, basis: Basis, coefficients: Floats) -> None:
        self.variable = variable
        self.basis = maps.refined(basis, (), variable.atoms_as(False))
        if self.basis != basis:
            coefficients = maps.embedding(basis, self.basis)(coefficients, 1)
        self.coefficients = coefficients

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        if self._components is not None:
            return self._from_mixture(which, rng)[0]
        if self._envelope is None:
            return self.quantiles(which, rng.random(len(which)))
        return self._by_rejection(which, rng)

    def _by_rejection(self, which: Ints, rng: np.random.Generator) -> Floats:
        """Draw from steps that lie above the density, which is evaluated for the few in doubt."""
        assert self._envelope is not None
        envelope, floors = self._envelope
        x, step = envelope._from_mixture(which, rng)
        step += which * envelope.basis.size
        heights = rng.random(len(which))
        doubtful = np.flatnonzero(heights >= floors.take(step))
        index, functions = self.basis.values(x[doubtful])
        densities = np.einsum("kn,kn->n", self.coefficients[which[doubtful], index], functions)
        ceilings = envelope.coefficients.take(step[doubtful])
        rejected = doubtful[heights[doubtful] * ceilings >= densities]
        if rejected.size:
            x[rejected] = self._by_rejection(which[rejected], rng)
        return x

    @cached_property
    def _envelope(self) -> tuple[Densities, Floats] | None:
        """Steps above the densities, and the share of each step that is surely below them."""
        halvings = (_MAX_ENVELOPE_ENTRIES // self.coefficients.size).bit_length() - 1
        if halvings < _LEAST_HALVINGS:
            return None
        bounds = extrema.step_bounds(self.basis, self.coefficients, min(halvings, _MOST_HALVINGS))
        if bounds is None:
            return None
        basis, below, above = bounds
        return Densities(self.variable, basis, above), below / np.where(above > 0, above, 1)

    def _from_mixture(self, which: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Draws, and the basis function that each came from."""
        assert self._components is not None
        choices, (edge, scale, order, degree) = self._components
        function = choices.draw(which, rng)
        orders, degrees = order.take(function), set(degree[degree >= 0].tolist())
        if len(degrees) == 1 and max(degrees) <= _MAX_ORDER_STATISTIC_DEGREE:
            offsets = _order_statistics(max(degrees), np.minimum(orders, max(degrees)), rng)
        else:
            offsets = rng.beta(orders + 1, np.maximum(degree.take(function) - orders, 0) + 1)
        if (degree == _TAIL).any():
            tails = np.flatnonzero((degree == _TAIL).take(function))
            offsets[tails] = rng.standard_gamma(orders[tails] + 1)
        return edge.take(function) + scale.take(function) * offsets, function

    @cached_property
    def _components(self) -> tuple[Choices, tuple[np.ndarray, ...]] | None:
        """The densities as mixtures of betas, gammas and atoms, if they are such."""
        basis = self.basis
        if (self.coefficients < 0).any() or any(b.bounded and b.rate for _, b in basis.blocks()):
            return None
        edge, scale = np.zeros((2, basis.size))
        order, degree = np.zeros(basis.size, np.intp), np.full(basis.size, _ATOM)
        for start, block in basis.blocks():
            span = slice(start, start + block.degree + 1)
            edge[span], scale[span] = block.edge, 1 / block.slope
            order[span] = range(block.degree + 1)
            degree[span] = block.degree if block.bounded else _TAIL
        edge[basis.size - len(basis.points) :] = basis.points
        masses = self.coefficients * basis.measure(self.variable.atoms_as(False))
        return Choices(masses), (edge, scale, order, degree)

    @cached_property
    def _cumulative(self) -> tuple[Form, Floats, Ints, Floats]:
        """The densities' integrals, and a grid with its cells and those integrals along it."""
        name = self.variable.name
        integral = Form.stack(self.variable, self.basis, self.coefficients).antiderivative(name)
        basis = integral.bases[name]
        # A fine grid shortens each search, and repays its cost only if it is searched often.
        x, cells = basis.probes(2 if len(self.coefficients) <= _FEW_DENSITIES else 0, reach=750)
        values = np.maximum.accumulate(basis.on_grid(integral.coefficients, x, cells), axis=1)
        totals = self.coefficients @ self.basis.measure(self.variable.atoms_as(False))
        values = np.column_stack([0 * totals, values, np.maximum(totals, values[:, -1])])
        return integral, np.pad(x, 1, "edge"), np.pad(cells, 1, "edge"), values

    def quantiles(self, which: Ints, levels: Floats) -> Floats:
        """The least x at which each distribution function reaches its level, in (0, 1)."""
        chunks = range(0, max(len(which), 1), _CHUNK)
        return np.concatenate(
            [self._quantiles(which[i : i + _CHUNK], levels[i : i + _CHUNK]) for i in chunks]
        )

    def _quantiles(self, which: Ints, levels: Floats) -> Floats:
        _, grid, cells, values = self._cumulative
        wanted = np.maximum(levels * values[which, -1], np.finfo(float).tiny)
        # An atom, or the start of a gap, counts if it meets the level to rounding.
        reached = wanted - _LEVEL_ROUNDING * np.minimum(wanted, 1e3 * (values[which, -1] - wanted))
        below, above = np.zeros(len(which), np.intp), np.full(len(which), len(grid) - 1)
        for _ in range(len(grid).bit_length()):
            middle = (below + above) // 2
            short = values[which, middle] < reached
            below, above = np.where(short, middle, below), np.where(short, above, middle)
        low, high = grid[below], grid[above]
        with np.errstate(all="ignore"):
            share = (wanted - values[which, below]) / (values[which, above] - values[which, below])
            start = low + np.clip(np.nan_to_num(share), 0, 1) * (high - low)
            return self._newton(which, cells[above], wanted, start, low, high)

    def _newton(
        self, which: Ints, cells: Ints, wanted: Floats, x: Floats, low: Floats, high: Floats
    ) -> Floats:
        """Newton's method within brackets, bisecting wherever it does not close in."""
        integral, name = self._cumulative[0], self.variable.name
        basis, slopes = integral.bases[name], self._slopes
        result, pending, last = x.copy(), np.arange(len(x)), high - low
        for _ in range(_MAX_ROOT_STEPS):
            index, functions = basis.values(x, cells)
            index += which * basis.size
            terms = integral.coefficients.take(index) * functions
            excess = terms.sum(axis=0) - wanted
            step = excess / np.einsum("kn,kn->n", slopes.take(index), functions)
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            is_noise = np.abs(excess) <= 4e-16 * np.abs(terms).sum(axis=0)
            is_safe = (low <= x - step) & (x - step <= high) & (2 * np.abs(step) <= last)
            moved = np.where(is_noise, x, np.where(is_safe, x - step, (low + high) / 2))
            # Convergence is quadratic, so after a step this small nothing is left to gain.
            is_done = (moved == x) | (is_safe & (np.abs(excess) <= 1e-9 * np.minimum(wanted, 1e-2)))
            result[pending], last = moved, np.abs(moved - x)
            going = np.flatnonzero(~is_done)
            if not going.size:
                break
            pending, which, cells = pending[going], which[going], cells[going]
            wanted, x, low, high, last = (a[going] for a in (wanted, moved, low, high, last))
        return result

    @cached_property
    def _slopes(self) -> Floats:
        """The densities in the basis of their integrals."""
        integral, name = self._cumulative[0], self.variable.name
        slopes = integral.derivative(name).coefficients
        return np.pad(slopes, [(0, 0), (0, len(integral.bases[name].points))])


def _order_statistics(degree: int, orders: Ints, rng: np.random.Generator) -> Floats:
    """Beta(k + 1, degree - k + 1) is the k-th of degree + 1 sorted uniform draws."""
    if not degree:
        return rng.random(len(orders))
    uniform = rng.random((degree + 1, len(orders)))
    for last in range(degree, 0, -1):
        for i in range(last):
            smaller = np.minimum(uniform[i], uniform[i + 1])
            np.maximum(uniform[i], uniform[i + 1], out=uniform[i + 1])
            uniform[i] = smaller
    return uniform.take(orders * len(orders) + np.arange(len(orders)))


def draw_last(form: Form, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a float form's last variable given the values of all its others."""
    *others, last = form.variables
    given = {variable.name: columns[variable.name] for variable in others}
    if not given:
        source = sampler(last, form.bases.get(last.name), form.coefficients[None])
        return source.draw(np.zeros(size, np.intp), rng)
    step = max(1, (_CHUNK * 16) // max(1, form.coefficients.shape[-1]))
    draws = [np.zeros(0, float if last.name in form.bases else np.intp)]
    for start in range(0, size, step):
        stack = values_at(form, {name: x[start : start + step] for name, x in given.items()})
        source = sampler(last, form.bases.get(last.name), stack)
        draws.append(source.draw(np.arange(len(stack)), rng))
    return np.concatenate(draws)


def draw_rest(
    form: Form, columns: Columns, size: int, rng: np.random.Generator
) -> dict[Name, np.ndarray]:
    """The columns, with draws added for those variables of a float form that they lack."""
    rest = [name for name in form.names if name not in columns]
    forms = [form.ordered([name for name in form.names if name in columns] + rest)]
    for name in rest[:0:-1]:
        forms.append(forms[-1].marginalized([name]))
    columns = dict(columns)
    for name in rest:
        columns[name] = draw_last(forms.pop(), columns, size, rng)
    return columns


class SplineMixtures:
    """Densities as weights of a spline basis: [density, spline]. A draw first picks a spline."""

    def __init__(self, variable: Continuous, basis: SplineBasis, weights: Floats) -> None:
        self._choices = Choices(weights * basis.measure(variable.atoms_as(False)))
        self._splines = _spline_densities(variable, basis)

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        return self._splines.draw(self._choices.draw(which, rng), rng)


@lru_cache(maxsize=64)
def _spline_densities(variable: Continuous, basis: SplineBasis) -> Densities:
    return Densities(variable, basis.pieces, basis.expansion)


Sampler: TypeAlias = Choices | Densities | SplineMixtures


def sampler(variable: Any, basis: Basis | None, coefficients: Floats) -> Sampler:
    """What draws from a stack of distributions; a discrete variable has no basis."""
    if isinstance(basis, SplineBasis):
        return SplineMixtures(variable, basis, coefficients)
    return Choices(coefficients) if basis is None else Densities(variable, basis, coefficients)
