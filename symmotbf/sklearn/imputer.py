"""A scikit-learn transformer that fills gaps by inference in a network learned from the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from symmotbf.algebra.states import plain
from symmotbf.algebra.variables import Discrete, State
from symmotbf.checks import generator
from symmotbf.sklearn.base import FeatureTable, NetworkEstimator, holds_numbers, nearest


@dataclass(repr=False, eq=False, kw_only=True)
class MoTBFImputer(OneToOneFeatureMixin, TransformerMixin, NetworkEstimator):
    """Fill each gap from its exact posterior given the rest of the row.

    A label gets its most probable state. A number gets ``E[x | observed]``, or the nearest value
    to that if its column has only a few or holds integers. Only gaps change, and no column is
    dropped: one outside the network gets its commonest training value, or 0 if it had none.

    Parameters
    ----------
    structure
        A `method` of `learn_structure` that needs no target, "hill_climb" by default; or a
        `structure` of `fit`.
    max_parents, basis, max_intervals, discrete, continuous, n_jobs
        See `MoTBFClassifier`.
    sample_posterior, random_state
        Whether to draw each row's gaps jointly instead, for multiple imputation; and the seed.

    Attributes
    ----------
    network_ : BayesianNetwork
        The learned network.

    Examples
    --------
    >>> X = pd.DataFrame({"sky": ["clear", "dull"] * 20, "sun": [9, 1] * 19 + [9, None]})
    >>> float(MoTBFImputer().fit_transform(X)["sun"].iloc[-1])
    1.0
    """

    sample_posterior: bool = False
    random_state: Any = None

    def fit(
        self, X: FeatureTable, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the network of `X`. `y` is ignored."""
        frame = self._frame(X, reset=True)
        self._learn(frame, None, sample_weight)
        self._defaults = {name: _default(column) for name, column in frame.items()}
        return self

    def transform(self, X: FeatureTable) -> pd.DataFrame | np.ndarray:
        """`X` without gaps: a frame for a frame, and otherwise an array."""
        frame = self._frame(X)
        rng = generator(self.random_state) if self.sample_posterior else None
        evidence = self._evidence(frame)
        # As objects, labels come back as they were learned, whatever this batch's dtypes.
        evidence = evidence.astype({name: object for name in evidence if name not in self._ranges})
        guesses = self.network_.impute(evidence, rng, "ignore", self.n_jobs)
        if not self.sample_posterior:
            guesses = guesses.assign(**self._central_counts(evidence))
        for name, default in self._defaults.items():
            if name in guesses:
                frame[name] = _filled(frame[name], guesses[name].to_numpy(dtype=object))
            frame[name] = _filled(frame[name], np.full(len(frame), default, dtype=object))
        return (
            frame.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) else frame.to_numpy()
        )

    def _central_counts(self, evidence: pd.DataFrame) -> dict[str, np.ndarray]:
        """For gaps in counts, the count nearest the mean, which errs less than the mode."""
        counts = {}
        for name in self._ranges:
            variable, is_gap = self.network_.variables[name], evidence[name].isna().to_numpy()
            if isinstance(variable, Discrete) and len(variable.states) > 2 and is_gap.any():
                weights = self.network_.predict_proba(evidence[is_gap], name, "ignore", self.n_jobs)
                counts[name] = np.full(len(evidence), np.nan)
                counts[name][is_gap] = nearest(variable, weights.to_numpy() @ variable.states)
        return counts


def _default(column: pd.Series) -> State:
    """The value for a gap on which the network is silent."""
    if column.isna().all():
        return 0
    return column.astype(float).mean() if holds_numbers(column) else column.value_counts().index[0]


def _filled(column: pd.Series, guesses: np.ndarray) -> pd.Series:
    """The column with guesses in its gaps, in its own dtype if that can hold them."""
    is_gap = column.isna().to_numpy() & pd.notna(guesses)
    if not is_gap.any():
        return column
    new = pd.Series(guesses[is_gap]).infer_objects()
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = {plain(category): category for category in column.cat.categories}
        new = new.astype(object).map(lambda state: own.get(state, state))
        column = column.cat.add_categories([x for x in new.unique() if plain(x) not in own])
    elif column.dtype.kind in "iuf" and holds_numbers(new):
        new = (new if column.dtype.kind == "f" else new.round()).astype(column.dtype)
    elif pd.api.types.infer_dtype(new) != pd.api.types.infer_dtype(column):
        column = column.astype(object)  # pandas makes floats of labels that are all gaps.
    filled = column.copy()
    filled[is_gap] = new.to_numpy()
    return filled
