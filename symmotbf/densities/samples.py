"""Users' samples as floats, and a density fitted to one in any basis."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.densities.cdf_fit import fit_leaves
from symmotbf.densities.ruler import Ruler
from symmotbf.densities.spline import Splines, fit_spline, mixture_weights, subdivided
from symmotbf.densities.support import Support
from symmotbf.errors import SymMoTBFError
from symmotbf.model.frames import encode

BASES = ("spline", "mop", "mte")
_SHARED_CELLS = 10


def as_column(sample: Any, name: Name) -> np.ndarray:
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


def fit_each(
    samples: Sequence[np.ndarray], support: Support, basis: str
) -> tuple[Basis, np.ndarray]:
    """A density for each of several samples, as rows of coefficients in one basis."""
    if basis != "spline":
        return fit_leaves(samples, support, basis)[:2]
    ruler = Ruler.of(np.unique(np.concatenate(samples)), support)
    splines = Splines(ruler.knots(ruler.cuts(_SHARED_CELLS)[1]), 2)
    bins = subdivided(splines.knots, 8)
    counts = [np.histogram(x[support.in_body(x)], bins)[0] for x in samples]
    bodies = splines.coefficients(mixture_weights(splines.bin_masses(bins), counts, 0.1, steps=50))
    return support.complete(splines.knots.tolist(), splines.terms, bodies, samples)
