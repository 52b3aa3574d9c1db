"""Users' samples as floats, and a density fitted to one in any basis."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.densities.cdf_fit import fit_leaves
from symmotbf.densities.spline import fit_spline
from symmotbf.densities.support import Support
from symmotbf.errors import SymMoTBFError
from symmotbf.model.frames import encode

BASES = ("spline", "mop", "mte")


def as_column(sample: Any, name: Name) -> np.ndarray:
    """One column of numbers as floats, with NaN for each gap."""
    if isinstance(sample, pd.DataFrame) and sample.shape[1] == 1:
        sample = sample.iloc[:, 0]
    if isinstance(sample, np.ndarray) and sample.shape[1:] == (1,):
        sample = sample[:, 0]
    sample = list(sample) if isinstance(sample, Iterator) else sample
    if not pd.api.types.is_list_like(sample, allow_sets=False) or getattr(sample, "ndim", 1) != 1:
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
    values: np.ndarray,
    support: Support,
    basis: str,
    weights: np.ndarray | None = None,
    n_terms: int | None = None,
    max_terms: int | None = None,
) -> tuple[Form, int]:
    """The density of a sample without gaps, and its number of parameters."""
    if basis not in BASES:
        raise SymMoTBFError(f"basis must be one of {BASES}, not {basis!r}")
    if basis == "spline":
        functions, row, size = fit_spline(values, support, weights, n_terms, max_terms)
    else:
        functions, (row,), size = fit_leaves(
            [values], support, basis, n_terms, max_terms, [weights]
        )
    return Form([support.variable], {support.variable.name: functions}, row), size
