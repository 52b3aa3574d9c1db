"""What the estimators share: reading `X`, learning a network, and turning rows into evidence."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from symmotbf.algebra.frames import as_floats, without_unseen
from symmotbf.algebra.screening import screen
from symmotbf.algebra.variables import Continuous, Discrete, Name, as_tuple
from symmotbf.errors import SymMoTBFError
from symmotbf.fitting.networks import fit
from symmotbf.learning.conditionals.covariates import MARGIN
from symmotbf.learning.data.column_kinds import column_types
from symmotbf.learning.data.declarations import declared_names, is_mask
from symmotbf.learning.data.graphs import Structure
from symmotbf.learning.data.weights import WeightedFrame

FeatureTable: TypeAlias = pd.DataFrame | ArrayLike


@dataclass(repr=False, eq=False)  # scikit-learn reads the parameters from the signature
class NetworkEstimator(BaseEstimator):
    """An estimator with a network, `network_`, over the usable columns of `X`."""

    _default_structure = "hill_climb"

    structure: Structure | None = None
    _: KW_ONLY
    max_parents: int | None = None
    basis: str = "spline"
    max_intervals: int | None = None
    discrete: Iterable[Name] | None = None
    continuous: Iterable[Name] | None = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _frame(self, X: FeatureTable, reset: bool = False) -> pd.DataFrame:
        """`X` with the training columns' names, which are x0, x1, ... unless they were text."""
        if not reset:
            check_is_fitted(self, "network_")
        least = 2 if reset else 1
        if isinstance(X, pd.DataFrame):
            if len(X) < least or not X.shape[1]:
                raise SymMoTBFError(f"X has {len(X)} sample(s) of {X.shape[1]} feature(s): too few")
            frame = X
        else:
            # NumPy would make text of the numbers and gaps in a list that also holds text.
            is_mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            dtype = object if is_mixed else None
            frame = pd.DataFrame(
                check_array(
                    X,
                    dtype=dtype,
                    ensure_all_finite=False,
                    ensure_min_samples=least,
                    estimator=self,
                )
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(frame.shape[1])])
        # scikit-learn checks text labels only, so it would take reordered numbered columns blindly.
        labels = list(X.columns) if isinstance(X, pd.DataFrame) else None
        if reset:
            self._labels = labels
        elif (
            labels and self._labels and labels != self._labels and set(labels) == set(self._labels)
        ):
            raise SymMoTBFError(f"the columns are {labels}, but were {self._labels} in training")
        frame = frame.set_axis(list(names), axis=1)
        for name, column in frame.items():
            if holds_numbers(column) and np.isinf(_floats(column)).any():
                raise SymMoTBFError(f"column {name!r} holds infinity; replace it with NaN")
        return frame

    def _named(self, columns: Iterable[Name] | None, frame: pd.DataFrame) -> list[Name]:
        """Columns that an option gives by name, by position or by a mask."""
        if is_mask(given := as_tuple(() if columns is None else columns)):
            return declared_names(
                columns if isinstance(columns, pd.Series) else given, frame.columns
            )
        return [
            frame.columns[c]
            if isinstance(c, int | np.integer) and c in range(frame.shape[1])
            else c
            for c in given
        ]

    def _learn(
        self, features: pd.DataFrame, target: pd.Series | None, weights: ArrayLike | None
    ) -> None:
        """Set `network_`, leaving out with a warning each column that cannot be a variable."""
        discrete = self._named(self.discrete, features)
        continuous = self._named(self.continuous, features)
        frame = features.reset_index(drop=True)
        if target is not None:
            frame = pd.concat([frame, target], axis=1)
            discrete += [target.name] * isinstance(target.dtype, pd.CategoricalDtype)
        screen(frame, [*discrete, *continuous])
        if weights is not None:  # by position, as in all of scikit-learn
            frame, _, weights = WeightedFrame.of(frame, np.asarray(weights))
        # A fold may hold one value of a column, or none, whatever was declared for the whole.
        continuous = [n for n in continuous if n not in frame or frame[n].nunique() > 1]
        for name, kind, reason, *_ in column_types(frame, discrete, continuous).itertuples():
            if kind == "refused" and name not in discrete and holds_numbers(frame[name]):
                continuous.append(name)  # It looks like an ID, but so does a year or a dose.
            elif kind == "refused" and name in (*discrete, *continuous):
                raise SymMoTBFError(f"column {name!r} {reason}")
            elif kind in ("refused", "empty"):
                warnings.warn(f"column {name!r} is left out: it {reason}", stacklevel=3)
                frame = frame.drop(columns=name)
        self.network_ = fit(
            frame,
            basis=self.basis,
            max_intervals=self.max_intervals,
            discrete=[name for name in discrete if name in frame],
            continuous=continuous,
            n_jobs=self.n_jobs,
            progress=False,
            weights=weights,
            **self._search(frame),
        )
        self._ranges = {
            name: (np.nanmin(_floats(frame[name])), np.nanmax(_floats(frame[name])))
            for name, variable in self.network_.variables.items()
            if not isinstance(variable, Discrete)
            or (holds_numbers(frame[name]) and name not in discrete)
        }

    def _search(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The options of `fit` that give or find the structure."""
        structure = self._default_structure if self.structure is None else self.structure
        if not isinstance(structure, str) or structure.startswith("["):
            return {"structure": structure}
        return {"method": structure, "max_parents": self.max_parents}

    def _evidence(self, features: pd.DataFrame) -> pd.DataFrame:
        """The network's columns, with each number moved to the nearest that training supports."""
        variables = self.network_.variables
        evidence = features[[name for name in features if name in variables]].copy()
        for name in evidence:
            if name in self._ranges:
                values, variable = _floats(evidence[name]), variables[name]
                evidence[name] = (
                    nearest(variable, values)
                    if isinstance(variable, Discrete)
                    else _within_reach(variable, values, *self._ranges[name])
                )
        return without_unseen(variables, evidence)  # a fold may hold only new labels


def holds_numbers(column: pd.Series) -> bool:
    """Whether the values are quantities: neither labels, Booleans nor declared categories."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal")
    return pd.api.types.infer_dtype(column.dropna()) in kinds


def _floats(column: pd.Series) -> np.ndarray:
    try:
        return as_floats(column)
    except (TypeError, ValueError) as error:
        raise SymMoTBFError(f"column {column.name!r} must hold numbers: {error}") from None


def _within_reach(variable: Continuous, values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Values no further out than trends go on, and within the domain."""
    reach = MARGIN * (high - low)
    return values.clip(low - reach, high + reach).clip(*variable.ends(False))


def nearest(variable: Discrete, values: np.ndarray) -> np.ndarray:
    """The closest of a variable's increasing states to each value. Gaps stay gaps."""
    states = np.array(variable.states, dtype=float)
    closest = states[np.searchsorted((states[:-1] + states[1:]) / 2, values)]
    return np.where(np.isnan(values), np.nan, closest)
