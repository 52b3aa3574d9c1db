"""How far an answer of a learned network would move with other data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import encode
from symmotbf.algebra.variables import Discrete
from symmotbf.bayesian_network import BayesianNetwork
from symmotbf.checks import check_count, generator
from symmotbf.errors import SymMoTBFError
from symmotbf.fitting.networks import fit
from symmotbf.learning.data.table import random_half
from symmotbf.learning.data.weights import WeightedFrame
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.structure.interventions import among

Statistic = Callable[[BayesianNetwork], Any]


@dataclass(frozen=True, repr=False, eq=False)
class BootstrapResult:
    """A statistic of the whole frame, and of each resample.

    For a number, `samples` is a Series. For a Series, it is a frame with a row for each resample.
    """

    estimate: float | pd.Series
    samples: pd.Series | pd.DataFrame

    @property
    def standard_error(self) -> Any:
        return self.samples.std()

    def interval(self, level: float = 0.95) -> Any:
        """The central share of the samples: ``(low, high)``, or a frame with those columns."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise SymMoTBFError(f"level must lie between 0 and 1, not {level!r}")
        # These positions cover as they say even when the samples are few.
        ends = np.nanquantile(self.samples, [(1 - level) / 2, (1 + level) / 2], 0, method="weibull")
        if isinstance(self.samples, pd.Series):
            return tuple(ends.tolist())
        return pd.DataFrame(ends.T, self.samples.columns, ["low", "high"])

    def __repr__(self) -> str:
        title = f"Bootstrap of {len(self.samples)} resamples, with 95% intervals"
        if isinstance(self.estimate, pd.Series):
            parts = {"estimate": self.estimate, "standard_error": self.standard_error}
            return f"{title}\n{pd.DataFrame(parts).join(self.interval()).to_string()}"
        low, high = self.interval()
        return f"{title}\n{self.estimate:.4g} ± {self.standard_error:.2g}, {low:.4g} to {high:.4g}"


def bootstrap(
    frame: pd.DataFrame,
    statistic: Statistic,
    size: int = 100,
    rng: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> BootstrapResult:
    """The uncertainty of any answer of a learned network, from `size` refits.

    Each refit learns from a random half of the rows. A half varies around the whole as much as a
    resample with replacement does, but has no repeated rows, which would pass for structure.

    Parameters
    ----------
    statistic
        A function of the network that returns a number or a Series of them.
    n_jobs
        Passed to `joblib.Parallel`. It does not change the result.
    **options
        Those of `fit`. Unless they give a `structure`, each refit also searches for its own.
    """
    check_count("size", size, least=2)
    if not callable(statistic):
        raise SymMoTBFError("statistic must be a function of the network")
    progress = options.pop("progress", None)
    options = {n: list(x) if hasattr(x, "__next__") else x for n, x in options.items()}
    network = fit(frame, n_jobs=n_jobs, progress=progress, **options)
    estimate = _numbers(statistic(network))
    rows = WeightedFrame.of(frame, options.get("weights"))
    options = among(options, frame.index, rows.rows) | {"weights": rows.weights}
    frame, options = _typed_as(network, rows.frame, options)
    source = generator(rng)
    halves = (random_half(len(frame), source) for _ in range(size))
    with Workers(n_jobs, progress, unit="resamples") as work:
        found = work.map_long(partial(_refitted, frame, statistic, options), halves)
    if isinstance(estimate, pd.Series):
        return BootstrapResult(estimate, pd.DataFrame(found, range(size), estimate.index))
    return BootstrapResult(estimate, pd.Series(found))


def _typed_as(
    network: BayesianNetwork, frame: pd.DataFrame, options: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The frame and options with which any of its rows give the same kinds and states."""
    typed = frame[list(network)].copy()
    for name, codes in encode(network.variables, frame).items():
        if isinstance(variable := network.variables[name], Discrete):
            typed[name] = pd.Categorical.from_codes(codes, pd.Index(variable.states))
        else:
            typed[name] = pd.array(codes, "Int64") if variable.is_whole else codes
    continuous = [name for name, v in network.variables.items() if not isinstance(v, Discrete)]
    return typed, {**options, "discrete": (), "continuous": continuous}


def _refitted(
    frame: pd.DataFrame, statistic: Statistic, options: dict[str, Any], rows: np.ndarray
) -> Any:
    options = among(options, frame.index, rows)
    if options["weights"] is not None:
        options = options | {"weights": options["weights"][rows]}
    network = fit(frame.iloc[rows], n_jobs=1, progress=False, **options)
    return _numbers(statistic(network))


def _numbers(value: Any) -> float | pd.Series:
    try:
        return value.astype(float) if isinstance(value, pd.Series) else float(value)
    except (TypeError, ValueError):
        raise SymMoTBFError(
            f"statistic must return a number or a Series of numbers, not {type(value).__name__}"
        ) from None
