"""The inputs of a regression, and functions of them.

Every function of a continuous input is held as its values on one fine grid, and a row as its
position on that grid. So features, fitted effects and their values at knots are all table lookups.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete
from symmotbf.model.cpds.additive import Additive, Term

Positions: TypeAlias = Mapping[int, np.ndarray]  # by input: a state's code, or a place on the grid

MARGIN = 0.5  # of the range: so far past the data, trends go on
# In place of a ridge: the data choose one for each of these sorts of feature in a block.
ADAPTIVE, SECOND_LINE, BUMPS = -1, -2, -3
# Ridges are in rows. A main effect has hardly any, except for a state too rare to speak for itself.
_MAIN_RIDGE, _ENOUGH_ROWS_FOR_A_STATE = 1e-3, 5
_ROWS_FOR_WAVES_IN_SHAPE = 500
_N_WAVES = 14  # enough for about five turns of a curve
_WAVE_DECAY = 1.5  # of their prior amplitudes with frequency, between a walk's and a spline's
_BY_RANK = 0.7  # how far waves follow the ranks of the data, rather than the values
_BUMP_COUNTS, _ROWS_FOR_A_BUMP = (16, 32, 64, 128), 12  # along the ranks, at each scale
_MAX_LEVERAGE = 5  # deviations above the mean, past which a few rows would set a slope
_MAX_ATOMS = 3  # that may act on their own; more are heaps from rounding
_MAX_STATES_FOR_SHAPE = 8  # a parent with more acts on spread and shape only through its effect
_TYPICAL = (0.02, 0.25, 0.5, 0.75, 0.98)
_WILD_GAP, _WILD_LOG_GAP, _MAX_WILD, _LEAST_ROWS_TO_BE_WILD = 10, 0.5, 3, 20


def bulk_of(x: Floats) -> tuple[float, float]:
    """The range of a sample without its wild values, such as one 99999 for a gap.

    Those are the few that lie ten times the others' range away, and far on a log scale too.
    """
    if len(x) < _LEAST_ROWS_TO_BE_WILD:
        return x.min(), x.max()
    most = min(1 + len(x) // 1000, _MAX_WILD)
    ends = np.partition(x, [*range(most + 1), *range(-most - 1, 0)])
    inner_low, inner_high = ends[most], ends[-most - 1]

    def reach(values: Floats) -> float:
        for inner, outer in pairwise(values):
            is_far = abs(outer - inner) > _WILD_GAP * (inner_high - inner_low) > 0
            if is_far and min(outer, inner_low) > 0:
                is_far = abs(math.log(outer / inner)) > _WILD_LOG_GAP * math.log(
                    inner_high / inner_low
                )
            if is_far:
                return inner
        return values[-1]

    return reach(ends[most::-1]), reach(ends[-most - 1 :])


def log_shift(x: Floats) -> float | None:
    """What to add to a sample before taking logarithms; None if it has none, or no use for them."""
    if (least := x.min()) < 0 or x.max() <= 1.05 * least:
        return None
    return 0.0 if least > 0 else float(np.quantile(x[x > 0], 0.05))


class Features(NamedTuple):
    """Features of some inputs: the products of one row of each table, mixed by `mix` if given."""

    inputs: tuple[int, ...]
    tables: tuple[Floats, ...]
    mix: Floats | None = None

    def at(self, positions: Positions) -> Floats:
        """The features at some rows: (feature, row)."""
        parts = map(_looked_up, self.tables, map(positions.__getitem__, self.inputs))
        features = reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), parts)
        return features if self.mix is None else self.mix @ features

    def mixed(self, mix: Floats) -> Features:
        """The block of these combinations of the features."""
        mix = mix if self.mix is None else mix @ self.mix
        if len(self.inputs) == 1:
            return Features(self.inputs, (mix @ self.tables[0],))
        return self._replace(mix=mix)


def _looked_up(table: Floats, positions: np.ndarray) -> Floats:
    if positions.dtype.kind != "f":
        return table.take(positions, axis=1)
    below = positions.astype(np.intp)
    values = np.diff(table, append=table[:, -1:]).take(below, axis=1)
    values *= positions - below
    return values + table.take(below, axis=1)


class Predictors(NamedTuple):
    """Several additive functions: intercepts, and for each block its features' loadings."""

    intercepts: Floats
    parts: Sequence[tuple[Features, Floats]]

    def at(self, positions: Positions, size: int) -> Floats:
        """Their values at some rows: (function, row)."""
        values = self.intercepts[:, None].repeat(size, axis=1)
        for block, loadings in self.parts:
            values += loadings @ block.at(positions)
        return values

    def involving(self, at: int) -> Predictors:
        """The parts that depend on one input."""
        return Predictors(
            0 * self.intercepts, [part for part in self.parts if at in part[0].inputs]
        )

    def tabulated(self, knots: Positions) -> Additive:
        """The same functions at every combination of these positions."""
        terms = []
        for inputs in dict.fromkeys(block.inputs for block, _ in self.parts):
            axes = np.meshgrid(*(knots[at] for at in inputs), indexing="ij")
            grid = {at: axis.ravel() for at, axis in zip(inputs, axes, strict=True)}
            parts = [(b.at(grid), loadings) for b, loadings in self.parts if b.inputs == inputs]
            tables, loadings = np.vstack([p[0] for p in parts]), np.hstack([p[1] for p in parts])
            if len(tables) >= len(loadings):
                tables, loadings = loadings @ tables, np.identity(len(loadings))
            tables = shortened(tables).reshape(-1, *axes[0].shape)
            terms.append(Term(inputs, shortened(loadings), tables))
        return Additive(self.intercepts, tuple(terms))


def shortened(rows: Floats) -> Floats:
    """Each row to seven digits of its largest entry, which halves the size of a file."""
    largest = abs(rows).max(axis=-1, keepdims=True)
    scale = 10 ** (6 - np.floor(np.log10(np.where(largest > 1e-200, largest, 1))))
    return np.where(
        scale >= 1, np.round(rows * scale) / scale, np.round(rows * scale) * (1 / scale)
    )


class Covariate:
    """An input, with the features through which it may act. Each is a row of a table."""

    typical: Floats

    def locate(self, x: np.ndarray) -> Floats:
        """The positions of encoded values."""
        raise NotImplementedError

    def main(self, is_log: bool) -> tuple[Floats, Floats]:
        """The features of its effect on a mean or a logit, and the ridge of each."""
        raise NotImplementedError

    def linear(self, is_log: bool) -> Floats:
        """The features of its main effect as a regression states it."""
        raise NotImplementedError

    def reported(self, is_log: bool) -> Floats:
        """Those whose slopes people would compare with least squares."""
        return self.linear(is_log)

    def brief(self, is_log: bool) -> Floats:
        """A few features, for interactions."""
        raise NotImplementedError

    def shape(self) -> Floats:
        """The features by which it may change spreads and the weights of normals."""
        raise NotImplementedError


class States(Covariate):
    """A discrete input: centred indicators, around a line if the states are numbers.

    Around a line, the states depart from it only as far as the data show.
    """

    def __init__(self, variable: Discrete, codes: np.ndarray, weights: Floats) -> None:
        self.counts = np.bincount(codes, weights, len(variable.states))
        self.size, self.typical = len(self.counts), np.array([float(self.counts.argmax())])
        self._indicators = np.identity(self.size) - (self.counts / self.counts.sum())[:, None]
        self._is_common = self.counts >= _ENOUGH_ROWS_FOR_A_STATE
        self._line = np.zeros((0, self.size))
        if variable.is_numeric and np.count_nonzero(self.counts) > 2:
            ranks = np.argsort(np.argsort(variable.states)) @ self._indicators
            self._line = ranks[None] / math.sqrt(np.average(ranks**2, weights=self.counts))

    def locate(self, x: np.ndarray) -> Floats:
        return x

    def main(self, is_log: bool) -> tuple[Floats, Floats]:
        is_free = (self._is_common | ((self.counts > 0) & (self.size == 2))) & (not len(self._line))
        ridges = [*[_MAIN_RIDGE] * len(self._line), *np.where(is_free, _MAIN_RIDGE, ADAPTIVE)]
        return np.vstack([self._line, self._indicators]), np.array(ridges)

    def linear(self, is_log: bool) -> Floats:
        return self._indicators[self._is_common]

    def brief(self, is_log: bool) -> Floats:
        return self._indicators[1:] * math.sqrt(2) if self.size == 2 else self._indicators

    def shape(self) -> Floats:
        return self.brief(False)[: self.size * (self.size <= _MAX_STATES_FOR_SHAPE)]


class Values(Covariate):
    """A continuous input: a line in it or in its logarithm, and sine waves in its ranks.

    Like a natural spline, the waves go on straight beyond the data.
    """

    def __init__(self, variable: Continuous, x: Floats, ends: Sequence[float] = ()) -> None:
        self.variable, (self.low, self.high) = variable, bulk_of(x)
        self._x = x = x[(self.low <= x) & (x <= self.high)]
        self._unit = (self.high - self.low) or abs(self.low) or 1.0
        low, high = variable.ends(False)
        first = max(self.low - MARGIN * self._unit, low)
        self.ends = first, min(self.high + MARGIN * self._unit, high)
        atoms = variable.atoms_as(False)
        self.atoms = atoms if len(atoms) <= _MAX_ATOMS else ()
        self._shift = None if ends else log_shift(x)
        self._bump_counts = [n for n in _BUMP_COUNTS if n * _ROWS_FOR_A_BUMP <= len(x)]
        cells = 4 * max(self._bump_counts, default=_BUMP_COUNTS[0])
        levels = np.append(np.linspace(0, 1, cells + 1), _TYPICAL)
        quantiles, self.typical = np.split(np.quantile(np.sort(x), levels), [cells + 1])
        self._marks = quantiles[:: cells // 16]
        grids = [quantiles, np.linspace(*self.ends, 49), np.array(ends)]
        if self._shift is not None:
            logs = np.log(np.array([self.low, self.ends[1]]) + self._shift)
            grids.append((np.exp(np.linspace(logs[0], logs[1], 129)) - self._shift)[1:-1])
        self.grid = np.unique(np.concatenate(grids))
        self._places = np.append(self.grid, self.atoms)
        self._n_waves = _N_WAVES

    def within(self, cells: int) -> Values:
        """The same input, without the waves and bumps that so many cells cannot follow."""
        n_waves = min(max(cells - 2, 0) // 2, self._n_waves)
        counts = [count for count in self._bump_counts if 2 * count <= cells]
        if (n_waves, counts) == (self._n_waves, self._bump_counts):
            return self
        coarse = copy.copy(self)
        coarse._n_waves, coarse._bump_counts = n_waves, counts
        vars(coarse).pop("bumps", None)
        return coarse

    def locate(self, x: np.ndarray) -> Floats:
        positions = self.on_grid(x)
        for position, atom in enumerate(self.atoms, len(self.grid)):
            positions[x == atom] = position
        return positions

    def on_grid(self, x: Floats) -> Floats:
        """The positions of values, as if none were an atom."""
        return np.interp(x, self.grid, np.arange(len(self.grid)))

    @cached_property
    def _lines(self) -> Floats:
        """The value, and its logarithm if it has one; each standardised."""
        pairs = [((self._places - self.low) / self._unit, (self._x - self.low) / self._unit)]
        if (shift := self._shift) is not None:
            least = (self.low + shift) / 2
            pairs.append((np.log(np.maximum(self._places + shift, least)), np.log(self._x + shift)))
        return np.array([(table - x.mean()) / (x.std() or 1.0) for table, x in pairs])

    @cached_property
    def _ranks(self) -> Floats:
        """A blend of rank and value that runs from 0 to 1 over the data, and on beyond."""
        marks, first, counts = np.unique(self._marks, True, return_counts=True)
        ranks = first + (counts - 1) / 2  # a heavy tie takes its middle rank
        ranks = (ranks - ranks[0]) / max(ranks[-1] - ranks[0], 1)
        ranks = np.interp(self._places, marks, ranks)
        return _BY_RANK * ranks + (1 - _BY_RANK) * (self._places - self.low) / self._unit

    @cached_property
    def _waves(self) -> Floats:
        inside, k = self._ranks.clip(0, 1), np.arange(1, _N_WAVES + 1)[:, None]
        waves = np.sin(np.pi * k * inside)
        waves[:3] += (np.pi * k * np.cos(np.pi * k * inside) * (self._ranks - inside))[:3]
        return (waves - (1 - (-1) ** k) / (np.pi * k)) / k**_WAVE_DECAY

    @cached_property
    def bumps(self) -> Floats:
        """Bell curves side by side along the ranks, at each scale that the rows can show."""
        ranks = self._ranks.clip(0, 1)
        offsets = [n * ranks - np.arange(n + 1)[:, None] for n in self._bump_counts]
        squares = np.vstack([np.zeros((0, len(ranks))), *offsets]) ** 2
        return np.exp(-squares, out=np.zeros(squares.shape), where=squares < 25)

    @cached_property
    def _at_atoms(self) -> Floats:
        return np.identity(len(self._places))[len(self.grid) :]

    def main(self, is_log: bool) -> tuple[Floats, Floats]:
        lines = self._lines[:: -1 if is_log else 1]
        table = np.vstack(
            [lines, 2 * self._ranks - 1, self._waves[: self._n_waves], self._at_atoms]
        )
        of_lines = [_MAIN_RIDGE, SECOND_LINE][: len(lines)]
        return table, np.append(of_lines, np.full(len(table) - len(lines), ADAPTIVE))

    def linear(self, is_log: bool) -> Floats:
        return self._lines[[-1 if is_log else 0]]

    def reported(self, is_log: bool) -> Floats:
        is_skewed = (self.high - self._x.mean()) > _MAX_LEVERAGE * self._x.std()
        return self.linear(is_log and is_skewed)

    def brief(self, is_log: bool) -> Floats:
        return np.vstack([self.linear(is_log), 2 * self._waves[: min(self._n_waves // 2, 2)]])

    def shape(self) -> Floats:
        z = (self._ranks.clip(0, 1) - 0.5) * math.sqrt(12)
        waves = 3 * self._waves[1:4] if len(self._x) > _ROWS_FOR_WAVES_IN_SHAPE else self._waves[:0]
        return np.vstack([z, (z**2 - 1) / math.sqrt(2), waves, self._at_atoms])
