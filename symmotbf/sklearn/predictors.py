"""The classifier and the regressor: learn the joint f(y, x), and predict from f(y | x)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from symmotbf.algebra.variables import Discrete
from symmotbf.bayesian_network import BayesianNetwork
from symmotbf.errors import SymMoTBFError
from symmotbf.model.summaries import central_levels
from symmotbf.sklearn.base import FeatureTable, NetworkEstimator


class _Predictor(NetworkEstimator):
    """A network over the features and one more variable, `target_name_`."""

    def _read(self, X: FeatureTable, y: Any, dtype: type | None) -> tuple[pd.DataFrame, np.ndarray]:
        """Check the training data, and give the target a name that no feature has."""
        features = self._frame(X, reset=True)
        if y is None:
            raise SymMoTBFError("fit requires y to be passed, but the target y is None")
        if pd.isna(np.asarray(y)).any():
            raise SymMoTBFError("y contains NaN or another gap; drop those rows")
        values = check_array(
            column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y"
        )
        check_consistent_length(features, values)
        name = y.name if isinstance(getattr(y, "name", None), str) else "target"
        while name in features:
            name += "_"
        self.target_name_ = name
        return features, values

    def _search(self, frame: pd.DataFrame) -> dict[str, Any]:
        options, target = super()._search(frame), self.target_name_
        others = [name for name in frame if name != target]
        method = options.get("method")
        if method == "augmented":
            return options | {"method": "hill_climb", "required": [(target, n) for n in others]}
        if method in ("tan", "naive_bayes", "chow_liu"):
            return options | {"target": target}
        return options

    def _answers(
        self, question: Callable[..., pd.Series | pd.DataFrame], X: FeatureTable, **options: object
    ) -> np.ndarray:
        """A method of the network for each row. An impossible row is answered as an empty one."""
        evidence = self._evidence(self._frame(X))
        options |= {"target": self.target_name_, "unseen": "ignore", "n_jobs": self.n_jobs}
        answers = np.array(question(self.network_, evidence, **options), dtype=float)
        if (is_lost := np.isnan(answers).reshape(len(answers), -1).any(axis=1)).any():
            answers[is_lost] = question(self.network_, pd.DataFrame(index=[0]), **options)
        return answers


class MoTBFClassifier(ClassifierMixin, _Predictor):
    """Classify by the exact posterior ``P(y | x) ∝ f(y, x)`` of a learned network.

    `X` is an array, or a frame of numbers, text, categories and Booleans. Gaps and unseen labels
    are integrated out, and a number moves to the nearest value that training supports.

    Parameters
    ----------
    structure
        "augmented", the default, makes the class a parent of every feature and adds arcs among
        the features by hill climbing. Otherwise a `method` of `learn_structure`, such as "tan",
        "naive_bayes" or "hill_climb", or a `structure` of `fit`.
    max_parents
        The most parents of a variable in the search, the class included.
    basis, max_intervals
        See `fit_conditional`.
    discrete, continuous
        Columns to read that way, by name or position; see `column_types`.
    n_jobs
        joblib's number of workers, for fitting and for prediction.

    Attributes
    ----------
    network_ : BayesianNetwork
        The learned network. Columns without names are x0, x1, and so on.
    target_name_ : str
        The target's name in it: that of `y`, or "target", with "_" added if a feature has it.
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> X = pd.DataFrame({"sky": ["clear", "dull"] * 20, "wind": range(40)})
    >>> model = MoTBFClassifier().fit(X, ["dry", "wet"] * 20)
    >>> model.predict(pd.DataFrame({"sky": ["dull"], "wind": [None]})).tolist()
    ['wet']
    """

    _default_structure = "augmented"

    def fit(self, X: FeatureTable, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the joint distribution of the features and the class."""
        features, labels = self._read(X, y, dtype=None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        target = pd.Categorical.from_codes(codes, self.classes_.tolist())
        self._learn(features, pd.Series(target, name=self.target_name_), sample_weight)
        return self

    def predict_proba(self, X: FeatureTable) -> np.ndarray:
        """Each row's posterior, with a column for each of `classes_`."""
        return self._answers(BayesianNetwork.predict_proba, X)

    def predict(self, X: FeatureTable) -> np.ndarray:
        """Each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class MoTBFRegressor(RegressorMixin, _Predictor):
    """Predict the exact posterior mean ``E[y | x]`` of a learned network.

    The parameters, `network_` and `target_name_` are those of `MoTBFClassifier`, but the default
    `structure` is "hill_climb", in which the target is a variable like any other.

    Examples
    --------
    >>> x = np.linspace(0, 10, 200)
    >>> model = MoTBFRegressor().fit(x[:, None], x**2)
    >>> round(model.predict([[7.0]])[0], -1).item()
    50.0
    """

    def fit(self, X: FeatureTable, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the joint distribution of the features and the target."""
        features, values = self._read(X, y, dtype=float)
        self._learn(features, pd.Series(values, name=self.target_name_), sample_weight)
        return self

    def predict(self, X: FeatureTable) -> np.ndarray:
        """Each row's posterior mean."""
        if (states := self._target_states()) is None:
            return self._answers(BayesianNetwork.predict, X)
        return self._answers(BayesianNetwork.predict_proba, X) @ states

    def predict_interval(self, X: FeatureTable, level: float = 0.95) -> np.ndarray:
        """Each row's central posterior interval, as two columns: low and high."""
        if (states := self._target_states()) is None:
            return self._answers(BayesianNetwork.predict_interval, X, level=level)
        cdf = self._answers(BayesianNetwork.predict_proba, X).cumsum(axis=1)[:, :-1]
        return np.column_stack([states[(cdf < end).sum(axis=1)] for end in central_levels(level)])

    def _target_states(self) -> np.ndarray | None:
        """The values of a target that has few, and so is discrete in the network."""
        check_is_fitted(self, "network_")
        variable = self.network_.variables[self.target_name_]
        return np.array(variable.states) if isinstance(variable, Discrete) else None
