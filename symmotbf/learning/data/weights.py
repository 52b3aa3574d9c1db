"""Row weights, as every learner reads them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.densities.empirical import scattered
from symmotbf.densities.samples import as_weights, split_weights
from symmotbf.densities.support import row_counts
from symmotbf.learning.data.column_kinds import check_frame

_ROWS_FOR_SHARES = 100_000  # that the cells of a table stand for at least, if they are not whole
FOR_A_SEARCH = 0.5  # the share of the effective rows to draw: more would repeat, and pass for arcs
_MAX_CELLS = 1 << 24  # of a frame whose frequencies are written out as rows


def read_weights(frame: pd.DataFrame, weights: Any) -> tuple[pd.DataFrame, Floats]:
    """The frame without any column of weights, and how many rows each of its rows stands for."""
    check_frame(frame)
    frame, weights = split_weights(frame, weights)
    given = None if weights is None else as_weights(weights, frame, len(frame))
    counts = row_counts(given, len(frame))
    if given is not None and (counts % 1).any() and _is_cross_tabulation(frame):
        return frame, (given * max(_ROWS_FOR_SHARES / float(given.sum()), 1)).round()
    return frame, counts


def _is_cross_tabulation(frame: pd.DataFrame) -> bool:
    """Whether the rows are the cells of a table, so that weights are totals or shares."""
    sizes = frame.nunique().tolist()
    is_full = max(sizes) < len(frame) and math.prod(sizes) <= 2 * len(frame)
    return is_full and not frame.duplicated().any()


class WeightedFrame(NamedTuple):
    """Some `rows` of a user's frame, which may repeat; and their weights, unless all are one."""

    frame: pd.DataFrame
    rows: Ints
    weights: Floats | None

    @classmethod
    def of(cls, frame: pd.DataFrame, weights: Any) -> WeightedFrame:
        """Frequencies become repeated rows, as far as there is room, and so give the same fit."""
        frame, counts = read_weights(frame, weights)
        if weights is None:
            return cls(frame, np.arange(len(frame)), None)
        copies = (counts > 0).astype(np.intp)
        if (counts == np.round(counts)).all():
            room = min(_MAX_CELLS / max(frame.shape[1], 1) / counts.sum(), 1)
            copies = np.ceil(counts * room).astype(np.intp)
        rows = np.repeat(np.arange(len(frame)), copies)
        shares = counts[rows] / copies[rows]
        return cls(frame.iloc[rows], rows, None if (shares == 1).all() else shares)

    def sample(self, share: float = 1.0) -> Ints | None:
        """For a learner that only counts rows: positions in proportion to any weights."""
        if self.weights is None:
            return None
        size = max(min(round(share * self.weights.sum()), len(self.weights)), 2)
        # Systematic resampling, in an order that follows no period of the rows.
        order = np.argsort(scattered(len(self.weights)))
        totals = np.cumsum(self.weights[order])
        return np.sort(order[np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1])])

    def resampled(self, share: float = 1.0) -> WeightedFrame:
        """The `sample` as a frame without weights."""
        if (sample := self.sample(share)) is None:
            return self
        return WeightedFrame(self.frame.iloc[sample], self.rows[sample], None)
