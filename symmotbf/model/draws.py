"""Vectorised draws and quantiles, each from its own row of a table of distributions."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from symmotbf.algebra import extrema, maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import values_at
from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Continuous

_MAX_GUIDE_ENTRIES = 1 << 18
_MAX_ORDER_STATISTIC_DEGREE = 4
_MAX_ROOT_STEPS = 200
_LEVEL_ROUNDING = 4e-15
_FEW_ROWS = 64
_MAX_ENVELOPE_ENTRIES = 1 << 20
_LEAST_HALVINGS, _MOST_HALVINGS = 5, 8
_CHUNK = 1 << 14


class Choices:
    """Rows of weights over the same outcomes."""

    def __init__(self, weights: np.ndarray) -> None:
        n_rows, self.width = weights.shape
        cumulative = np.cumsum(np.maximum(weights, 0), axis=1)
        cumulative /= np.where(cumulative[:, -1:] > 0, cumulative[:, -1:], 1)
        cumulative[:, -1] = 1
        self.cumulative = cumulative.ravel()
        # The guide gives, for each of some equal slices of [0, 1), the first outcome in it.
        self.slices = 1 << max(
            0, min(16 * self.width, _MAX_GUIDE_ENTRIES // n_rows).bit_length() - 1
        )
        first = np.ceil(cumulative * self.slices).astype(np.intp)
        first += self.slices * np.arange(n_rows)[:, None]
        self.guide = np.cumsum(np.bincount(first.ravel()))

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        uniform = rng.random(len(rows))
        found = self.guide.take(rows * self.slices + (uniform * self.slices).astype(np.intp))
        pending = np.flatnonzero(uniform >= self.cumulative.take(found))
        while pending.size:
            found[pending] += 1
            pending = pending[uniform[pending] >= self.cumulative.take(found[pending])]
        return found - rows * self.width


class Densities:
    """Rows of coefficients of densities of one variable, which need not be normalised."""

    def __init__(self, variable: Continuous, basis: Basis, rows: np.ndarray) -> None:
        self.variable = variable
        self.basis = maps.refined(basis, (), variable.atoms_as(False))
        self.rows = maps.embedding(basis, self.basis)(rows, 1) if self.basis != basis else rows

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._components is not None:
            return self._from_mixture(rows, rng)[0]
        if self._envelope is None:
            return self.quantiles(rows, rng.random(len(rows)))
        return self._by_rejection(rows, rng)

    def _by_rejection(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw from steps that lie above the density, which is evaluated for the few in doubt."""
        assert self._envelope is not None
        envelope, floors = self._envelope
        x, step = envelope._from_mixture(rows, rng)
        step += rows * envelope.basis.size
        heights = rng.random(len(rows))
        doubtful = np.flatnonzero(heights >= floors.take(step))
        index, functions = self.basis.values(x[doubtful])
        densities = np.einsum("kn,kn->n", self.rows[rows[doubtful], index], functions)
        rejected = doubtful[heights[doubtful] * envelope.rows.take(step[doubtful]) >= densities]
        if rejected.size:
            x[rejected] = self._by_rejection(rows[rejected], rng)
        return x

    @cached_property
    def _envelope(self) -> tuple[Densities, np.ndarray] | None:
        """Steps above the rows, and the share of each step that is surely below them."""
        halvings = (_MAX_ENVELOPE_ENTRIES // self.rows.size).bit_length() - 1
        if halvings < _LEAST_HALVINGS:
            return None
        bounds = extrema.step_bounds(self.basis, self.rows, min(halvings, _MOST_HALVINGS))
        if bounds is None:
            return None
        basis, below, above = bounds
        return Densities(self.variable, basis, above), below / np.where(above > 0, above, 1)

    def _from_mixture(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Draws, and the basis function that each came from."""
        assert self._components is not None
        choices, (edge, scale, order, degree) = self._components
        function = choices.draw(rows, rng)
        orders, degrees = order.take(function), set(degree[degree >= 0].tolist())
        if len(degrees) == 1 and max(degrees) <= _MAX_ORDER_STATISTIC_DEGREE:
            offsets = _order_statistics(max(degrees), np.minimum(orders, max(degrees)), rng)
        else:
            offsets = rng.beta(orders + 1, np.maximum(degree.take(function) - orders, 0) + 1)
        if (degree == -1).any():
            tails = np.flatnonzero((degree == -1).take(function))
            offsets[tails] = rng.standard_gamma(orders[tails] + 1)
        return edge.take(function) + scale.take(function) * offsets, function

    @cached_property
    def _components(self) -> tuple[Choices, tuple[np.ndarray, ...]] | None:
        """The rows as mixtures of beta densities, gamma densities and atoms, if that they are."""
        basis = self.basis
        if (self.rows < 0).any() or any(b.bounded and b.rate for _, b in basis.blocks()):
            return None
        edge, scale = np.zeros((2, basis.size))
        order, degree = np.zeros(basis.size, np.intp), np.full(basis.size, -2)
        for start, block in basis.blocks():
            span = slice(start, start + block.degree + 1)
            edge[span], scale[span] = block.edge, 1 / block.slope
            order[span], degree[span] = (
                range(block.degree + 1),
                block.degree if block.bounded else -1,
            )
        edge[basis.size - len(basis.points) :] = basis.points
        masses = self.rows * basis.measure(self.variable.atoms_as(False))
        return Choices(masses), (edge, scale, order, degree)

    @cached_property
    def _cumulative(self) -> tuple[Form, np.ndarray, np.ndarray, np.ndarray]:
        """The rows' integrals, and a grid with its cells and those integrals along it."""
        name = self.variable.name
        integral = Form.stack(self.variable, self.basis, self.rows).antiderivative(name)
        basis = integral.bases[name]
        # A fine grid shortens each search, and repays its cost only if rows are searched often.
        x, cells = basis.probes(2 if len(self.rows) <= _FEW_ROWS else 0, reach=750)
        values = np.maximum.accumulate(basis.on_grid(integral.coefficients, x, cells), axis=1)
        totals = self.rows @ self.basis.measure(self.variable.atoms_as(False))
        values = np.column_stack([0 * totals, values, np.maximum(totals, values[:, -1])])
        return integral, np.pad(x, 1, "edge"), np.pad(cells, 1, "edge"), values

    def quantiles(self, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The least x at which each row's distribution function reaches its level, in (0, 1)."""
        chunks = range(0, max(len(rows), 1), _CHUNK)
        return np.concatenate(
            [self._quantiles(rows[i : i + _CHUNK], levels[i : i + _CHUNK]) for i in chunks]
        )

    def _quantiles(self, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        _, grid, cells, values = self._cumulative
        wanted = np.maximum(levels * values[rows, -1], np.finfo(float).tiny)
        # An atom, or the start of a gap, counts if it meets the level to rounding.
        reached = wanted - _LEVEL_ROUNDING * np.minimum(wanted, 1e3 * (values[rows, -1] - wanted))
        below, above = np.zeros(len(rows), np.intp), np.full(len(rows), len(grid) - 1)
        for _ in range(len(grid).bit_length()):
            middle = (below + above) // 2
            short = values[rows, middle] < reached
            below, above = np.where(short, middle, below), np.where(short, above, middle)
        low, high = grid[below], grid[above]
        with np.errstate(all="ignore"):
            share = (wanted - values[rows, below]) / (values[rows, above] - values[rows, below])
            start = low + np.clip(np.nan_to_num(share), 0, 1) * (high - low)
            return self._newton(rows, cells[above], wanted, start, low, high)

    def _newton(self, rows: np.ndarray, *state: np.ndarray) -> np.ndarray:
        """Newton's method within brackets, bisecting wherever it does not close in."""
        integral, name = self._cumulative[0], self.variable.name
        basis, slopes = integral.bases[name], self._slopes
        cells, wanted, x, low, high = state
        result, pending, last = x.copy(), np.arange(len(x)), high - low
        for _ in range(_MAX_ROOT_STEPS):
            index, functions = basis.values(x, cells)
            index += rows * basis.size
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
            pending, rows, cells, wanted, x, low, high, last = (
                array[going] for array in (pending, rows, cells, wanted, moved, low, high, last)
            )
        return result

    @cached_property
    def _slopes(self) -> np.ndarray:
        """The densities in the basis of their integrals."""
        integral, name = self._cumulative[0], self.variable.name
        slopes = integral.derivative(name).coefficients
        return np.pad(slopes, [(0, 0), (0, len(integral.bases[name].points))])


def _order_statistics(degree: int, orders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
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


def draw_last(form: Form, columns: Any, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a float form's last variable given the values of all its others."""
    *others, last = form.variables
    given = {variable.name: columns[variable.name] for variable in others}
    if not given:
        return sampler(last, form.bases.get(last.name), form.coefficients[None]).draw(
            np.zeros(size, np.intp), rng
        )
    step = max(1, (_CHUNK * 16) // max(1, form.coefficients.shape[-1]))
    draws = [np.zeros(0, float if last.name in form.bases else np.intp)]
    for start in range(0, size, step):
        rows = values_at(form, {name: x[start : start + step] for name, x in given.items()})
        draws.append(sampler(last, form.bases.get(last.name), rows).draw(np.arange(len(rows)), rng))
    return np.concatenate(draws)


def draw_rest(form: Form, columns: Any, size: int, rng: np.random.Generator) -> dict:
    """The columns, with draws added for those variables of a float form that they lack."""
    rest = [name for name in form.names if name not in columns]
    forms = [form.ordered([name for name in form.names if name in columns] + rest)]
    for name in rest[:0:-1]:
        forms.append(forms[-1].marginalized([name]))
    columns = dict(columns)
    for name in rest:
        columns[name] = draw_last(forms.pop(), columns, size, rng)
    return columns


def sampler(variable: Any, basis: Basis | None, rows: np.ndarray) -> Choices | Densities:
    return Choices(rows) if basis is None else Densities(variable, basis, rows)
