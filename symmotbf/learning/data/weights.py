"""Row weights, as every learner reads them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import unknown_name
from symmotbf.densities.samples import as_weights
from symmotbf.densities.support import row_counts
from symmotbf.learning.data.column_kinds import check_frame


def read_weights(frame: pd.DataFrame, weights: Any) -> tuple[pd.DataFrame, Floats]:
    """The frame without any column of weights, and how many rows each of its rows stands for."""
    check_frame(frame)
    if isinstance(weights, str | int | np.integer):
        if weights not in frame.columns:
            raise unknown_name(weights, frame.columns, "column of weights")
        frame, weights = frame.drop(columns=weights), frame[weights]
    given = None if weights is None else as_weights(weights, frame, len(frame))
    return frame, row_counts(given, len(frame))
