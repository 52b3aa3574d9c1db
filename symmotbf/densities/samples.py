"""Users' samples as floats, and a density fitted to one in any basis."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.form import Form
from symmotbf.algebra.frames import encode
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Name, unknown_name
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.densities.support import Support
from symmotbf.errors import SymMoTBFError


def as_column(sample: object, name: Name) -> Floats:
    """One column of numbers as floats, with NaN for each gap."""
    if isinstance(sample, pd.DataFrame) and sample.shape[1] == 1:
        sample = sample.iloc[:, 0]
    if isinstance(sample, np.ndarray) and sample.shape[1:] == (1,):
        sample = sample[:, 0]
    sample = list(sample) if isinstance(sample, Iterator) else sample
    is_list = pd.api.types.is_list_like(sample, allow_sets=False) and not isinstance(
        sample, Mapping
    )
    if not is_list or getattr(sample, "ndim", 1) != 1:
        shape = f" of shape {sample.shape}" if hasattr(sample, "shape") else ""
        raise SymMoTBFError(
            f"the sample of {name!r} must be one column of numbers, not a "
            f"{type(sample).__name__}{shape}; fit_joint() takes several columns"
        )
    column = pd.Series(sample)
    if column.dtype.kind == "c":
        raise SymMoTBFError(f"the sample of {name!r} must hold real numbers, not complex ones")
    return encode({name: Continuous(name)}, column.to_frame(name))[name]


def split_weights(frame: pd.DataFrame, weights: Any) -> tuple[pd.DataFrame, Any]:
    """The frame and its weights, which are taken out of it if they name one of its columns."""
    if not isinstance(weights, str | int | np.integer):
        return frame, weights
    if weights not in frame.columns:
        raise unknown_name(weights, list(frame.columns), "column of weights")
    return frame.drop(columns=weights), frame[weights]


def as_weights(weights: object, sample: object, size: int) -> Floats:
    """One weight for each of a sample's rows, matched by index if both have one."""
    column = as_column(_aligned(weights, sample), "weights")
    if len(column) != size:
        raise SymMoTBFError(f"there are {size} values but {len(column)} weights")
    return column


def _aligned(weights: object, x: object) -> object:
    """The weights in the order of the values, if both have an index."""
    labelled = pd.Series, pd.DataFrame
    if not (isinstance(weights, labelled) and isinstance(x, labelled)):
        return weights
    if weights.index.equals(x.index):
        return weights
    advice = "give them one index, or pass weights.to_numpy() to go by position"
    if not weights.index.is_unique:
        raise SymMoTBFError(f"the weights' index repeats and differs from the values'; {advice}")
    places = weights.index.get_indexer(x.index)
    if (places < 0).any():
        label = x.index[places < 0].tolist()[0]
        raise SymMoTBFError(f"the weights' index lacks the values' label {label!r}; {advice}")
    return weights.iloc[places]


def fit_form(
    values: Floats, weights: Floats | None, support: Support, basis: str, size: TermCount
) -> tuple[Form, int]:
    """The density of a sample without gaps, and its number of parameters."""
    functions, (density,), n_parameters = Fitter.named(basis).one(values, weights, support, size)
    return Form([support.variable], {support.variable.name: functions}, density), n_parameters
