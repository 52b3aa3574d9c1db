"""A frame encoded once for every learner: state codes, floats, cells and gaps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from symmotbf.algebra.frames import gaps
from symmotbf.algebra.numbers import Bools, Floats, Ints, short_decimal
from symmotbf.algebra.screening import screen
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable, name_of, unknown_name
from symmotbf.densities.empirical import EmpiricalDistribution, scattered
from symmotbf.densities.support import Domain, Support
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.column_kinds import check_frame
from symmotbf.learning.data.counts import with_unseen_counts
from symmotbf.learning.data.declarations import declared_names
from symmotbf.learning.data.prior_columns import read_with_prior
from symmotbf.learning.data.scales import NORMAL, Scales, log_scale

# A continuous column is cut once into this many cells. Coarser levels (96, 48, ... 3) keep every
# second cut, so the boxes of all its children share their cuts.
FINEST = 192


@dataclass(frozen=True)
class Axis:
    """A column as a parent at one resolution: `cells[code]` is the cell of each code.

    `features` has a row for each cell. For a continuous column these are its means on each of
    the `Scales`, and `cuts` lie between the cells.
    """

    cells: Ints
    is_ordered: bool
    cuts: Floats | None = None
    features: Floats | None = None

    @cached_property
    def size(self) -> int:
        return int(self.cells.max()) + 1


class Column:
    """One variable's data. `codes` holds each row's state, or its finest cell, and -1 at a gap."""

    variable: Variable
    codes: Ints
    encoded: np.ndarray  # its states' codes, or its values

    def axis(self, level: int = FINEST) -> Axis:
        """The states, or about `level` cells."""
        raise NotImplementedError

    @cached_property
    def observed(self) -> NDArray[np.bool_]:
        return self.codes >= 0


class DiscreteColumn(Column):
    variable: Discrete

    def __init__(self, variable: Discrete, codes: Ints, is_whole: bool = False) -> None:
        self.is_whole = is_whole
        self.variable, self.codes, self.encoded = variable, codes, codes
        size = len(variable.states)
        self._axis = Axis(np.arange(size), size <= 2 or (size > 4 and variable.is_numeric))

    def axis(self, level: int = FINEST) -> Axis:
        return self._axis

    def with_unseen_counts(self) -> DiscreteColumn:
        """If it holds whole numbers, the column with those missing among or beside them."""
        if not self.is_whole:
            return self
        variable = with_unseen_counts(self.variable, np.bincount(self.codes[self.observed]))
        codes = np.array([*map(variable.code, self.variable.states), -1], self.codes.dtype)
        return DiscreteColumn(variable, codes[self.codes])


class ContinuousColumn(Column):
    variable: Continuous

    def __init__(self, support: Support, values: Floats, weights: Floats | None = None) -> None:
        self.support, self.variable = support, support.variable
        self.values = self.encoded = values
        seen = ~np.isnan(values)
        x = values[seen]
        self.empirical = EmpiricalDistribution.of(
            x, support, None if weights is None else np.maximum(weights[seen], 1e-9)
        )
        exact, rounded = np.hstack([self.empirical.cuts(FINEST), _around_atoms(x, support)])
        exact, first, self._cut_of = np.unique(exact, return_index=True, return_inverse=True)
        self._cuts = np.maximum.accumulate(rounded[first])
        self.codes = np.full(len(seen), -1, dtype=np.int16)
        self.codes[seen] = codes = np.searchsorted(exact, x, side="right")
        counts = np.bincount(codes, minlength=len(exact) + 1)
        # A little weight at each cell's middle gives the empty ones a place too.
        ends = np.concatenate([[x.min()], exact, [x.max()]])
        self._weights = counts + 0.5
        sums = (
            np.bincount(codes, x - x.min(), len(counts)) + (ends[:-1] + ends[1:] - 2 * x.min()) / 4
        )
        means = x.min() + sums / self._weights
        ranks = (np.cumsum(counts) - counts / 2 + 0.5) / (len(x) + 1)
        logs = log_scale(self.empirical, means)
        features = np.column_stack([ndtri(ranks), means, means if logs is None else logs])
        features -= counts @ features / len(x)
        features /= np.abs(features).max(axis=0) + 1e-300
        self._features = features / (np.sqrt(counts @ features**2 / len(x)) + 1e-300)
        self._axes: dict[int, Axis] = {}

    def axis(self, level: int = FINEST) -> Axis:
        if level not in self._axes:
            chosen = self._at_level(level)
            if level >= 6:
                chosen = np.append(chosen, self._cut_of[FINEST - 1 :])
            chosen = chosen[np.unique(self._cuts[chosen], return_index=True)[1]]
            cells = np.searchsorted(chosen, np.arange(len(self._weights)))
            starts = np.append(0, chosen + 1)
            sums = np.add.reduceat(self._features * self._weights[:, None], starts)
            means = sums / np.add.reduceat(self._weights, starts)[:, None]
            self._axes[level] = Axis(cells, True, self._cuts[chosen], means)
        return self._axes[level]

    def normal_scores(self, rows: Ints) -> Floats:
        """These rows' ranks, on the scale of a standard normal."""
        finest = self.axis(FINEST)
        assert finest.features is not None
        return finest.features[finest.cells[self.codes[rows]], NORMAL]

    def _at_level(self, level: int) -> Ints:
        return self._cut_of[np.arange(1, level) * FINEST // level - 1]

    @cached_property
    def atom_codes(self) -> Ints:
        """For each row, one more than the position of its atom; zero in the body."""
        codes = np.zeros(len(self.values), dtype=np.int8)
        for code, atom in enumerate(self.support.atoms, 1):
            codes[self.values == atom] = code
        return codes

    @cached_property
    def scales(self) -> Scales:
        return Scales(self.empirical, self.values)


def continuous_column(
    name: Name,
    values: Floats,
    domain: Domain,
    is_whole: bool = False,
    weights: Floats | None = None,
) -> ContinuousColumn:
    seen = ~np.isnan(values)
    own = None if weights is None else weights[seen]
    support = Support.of(name, values[seen], domain, own, is_whole=is_whole)
    return ContinuousColumn(support, values, weights)


def _around_atoms(x: Floats, support: Support) -> Floats:
    """Cuts, exact and rounded, that give each atom a cell and keep out of the tails if they can."""
    cuts = []
    distinct = np.unique(x) if len(support.atoms) else x
    positions = np.searchsorted(distinct, support.atoms)
    for gap in np.union1d(positions - 1, positions):
        if 0 <= gap < len(distinct) - 1:
            below, above = distinct[gap : gap + 2]
            middle, slack = (below + above) / 2, 0.3 * (above - below)
            ends = [end for end in (support.low, support.high) if below < end < above]
            cuts.append(
                (middle, ends[0] if ends else short_decimal(middle - slack, middle + slack))
            )
    return np.array(cuts).reshape(-1, 2).T


@dataclass(frozen=True)
class Table:
    """The typed columns of a frame. Learners refer to a column by its position.

    A column may have `weights`, which say how much each row counts for its own CPD. Rows after the
    first `n_data_rows`, if that is given, come from a prior.
    """

    columns: tuple[Column, ...]
    weights: Mapping[int, Floats] = field(default_factory=dict)
    n_data_rows: int | None = None

    @classmethod
    def of_columns(
        cls,
        variables: Sequence[Variable],
        columns: Sequence[np.ndarray],
        weights: Mapping[int, Floats],
    ) -> Table:
        """The table of encoded columns whose variables are settled."""
        return cls(
            tuple(
                DiscreteColumn(variable, x)
                if isinstance(variable, Discrete)
                else ContinuousColumn(Support.spanning(variable, x[~np.isnan(x)]), x, weights[at])
                for at, (variable, x) in enumerate(zip(variables, columns, strict=True))
            ),
            weights,
        )

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        discrete: Iterable[Name] = (),
        continuous: Iterable[Name] = (),
        domain: Any = None,
        prior: Any = None,
        weights: Floats | None = None,
    ) -> Table:
        """Encode a frame. `domain` is None, "data", or a mapping from column to its domain.

        A `prior` helps to type the columns, and adds the states that only it has.
        """
        check_frame(frame)
        if len(frame) < 2:
            raise SymMoTBFError(f"learning needs at least two rows, and there are {len(frame)}")
        if not (domain is None or isinstance(domain, Mapping) or str(domain) == "data"):
            raise SymMoTBFError(f'domain must be "data" or a mapping by column, not {domain!r}')
        domains = dict(domain) if isinstance(domain, Mapping) else {}
        default = None if isinstance(domain, Mapping) else domain
        discrete, continuous = (declared_names(d, frame.columns) for d in (discrete, continuous))
        screen(frame, [*discrete, *continuous, *map(name_of, domains)])
        table = cls(
            tuple(
                DiscreteColumn(Discrete(name, reading.states), reading.values, reading.is_whole)
                if reading.kind == "discrete"
                else continuous_column(
                    name, reading.values, domains.get(name, default), reading.is_whole, weights
                )
                for name, reading in read_with_prior(frame, discrete, continuous, prior)
            )
        )
        if not table.columns:
            raise SymMoTBFError("the frame has no column with values")
        for name in domains:
            if isinstance(table.columns[table.position(name)], DiscreteColumn):
                raise SymMoTBFError(
                    f"column {name!r} has a domain but is discrete; name it in continuous="
                )
        by_column = {} if weights is None else dict.fromkeys(range(len(table.columns)), weights)
        return replace(table, weights=by_column)

    def with_unseen_counts(self) -> Table:
        """The table in which each few-valued count also has the states that it might have had."""
        columns = (
            c.with_unseen_counts() if isinstance(c, DiscreteColumn) else c for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    @cached_property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.variable.name for column in self.columns)

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].codes)

    @cached_property
    def continuous_to_discrete(self) -> NDArray[np.bool_]:
        """Which arcs would give a discrete child a continuous parent: (parent, child)."""
        is_continuous = np.array([isinstance(c, ContinuousColumn) for c in self.columns])
        return np.outer(is_continuous, ~is_continuous)

    def weights_of(self, child: int) -> Floats:
        return self.weights.get(child, np.broadcast_to(1.0, self.n_rows))

    def complete_for(self, child: int, parents: Sequence[np.ndarray]) -> Bools:
        """Which rows count for a child, and have it and these encoded columns."""
        is_counted = self.columns[child].observed & (self.weights_of(child) > 0)
        return np.logical_and.reduce([is_counted, *(~gaps(column) for column in parents)])

    def no_rows(self, child: int, parents: Sequence[int]) -> SymMoTBFError:
        if not self.weights_of(child).any():
            return SymMoTBFError(
                f"{self.names[child]!r} was set in every row, so it cannot be fitted"
            )
        names = [self.names[at] for at in (child, *parents)]
        return SymMoTBFError(f"no row has values for all of {names}, which form a family")

    def position(self, name: Name) -> int:
        """The position of a column, or an error that lists them."""
        if name_of(name) not in self.names:
            raise unknown_name(name, self.names, "column")
        return self.names.index(name_of(name))


def complete_rows(columns: Sequence[Column]) -> Ints:
    """The rows in which all these columns are observed."""
    return np.flatnonzero(np.logical_and.reduce([column.observed for column in columns]))


def combinations(columns: Sequence[Column], rows: Ints) -> Ints:
    """For each of these complete rows, which of the combinations of codes that occur it has."""
    combination = np.zeros(len(rows), dtype=np.intp)
    for column in columns:
        combination = pd.factorize(combination * column.axis().size + column.codes[rows])[0]
    return combination


def thinned(size: int, most: int) -> Ints:
    """The positions of about `most` of `size` rows, evenly spread and always the same."""
    return np.arange(size) if size <= most else np.flatnonzero(scattered(size) < most / size)


def random_half(size: int, rng: np.random.Generator) -> Ints:
    """The positions of half of `size` rows, in order.

    A statistic of them varies around that of all the rows as it would in a bootstrap resample
    (Politis and Romano, 1994), whose repeated rows a learner would take for atoms and for arcs.
    """
    return np.sort(rng.permutation(size)[: max(size // 2, 2)])
