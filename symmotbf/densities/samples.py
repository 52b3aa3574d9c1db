"""Users' samples as floats, and a density fitted to one in any basis."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from symmotbf.algebra.form import Form
from symmotbf.algebra.frames import encode
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Name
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


def fit_form(
    values: Floats, weights: Floats | None, support: Support, basis: str, size: TermCount
) -> tuple[Form, int]:
    """The density of a sample without gaps, and its number of parameters."""
    functions, (density,), n_parameters = Fitter.named(basis).one(values, weights, support, size)
    return Form([support.variable], {support.variable.name: functions}, density), n_parameters
