"""One density in several continuous variables, from a frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.variables import Continuous, Name, unknown_name
from symmotbf.densities.families import Family, family_named
from symmotbf.densities.joint_fit import along_axes, fit_tensor
from symmotbf.densities.results import FittedJoint
from symmotbf.densities.support import Support
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.model.frames import encode

MAX_VARIABLES = 8


def fit_joint(
    frame: pd.DataFrame, n_terms: Any = None, basis: str = "mop", domain: Any = None
) -> FittedJoint:
    r"""Fit a joint density :math:`\sum c_{ij\dots} \varphi_i(x) \varphi_j(y) \cdots` by cvxopt.

    Its CDF is the nearest, by least squares on a grid, to the multivariate empirical CDF, among
    those whose density has mass one and is positive everywhere.

    Parameters
    ----------
    frame
        From two to eight numeric columns. Rows with a gap are dropped.
    n_terms
        The number of terms in each variable: one for all, a list in the order of the columns, or
        a mapping by column. Any not given is chosen by BIC. Their product is at most 1,024.
    basis : "mop" or "mte"
    domain : None, "data", (low, high) or a mapping of these by column
        By default each variable has thin tails, as in `fit_density`.

    Examples
    --------
    >>> frame = pd.DataFrame(np.random.default_rng(0).beta(2, 2, (500, 2)), columns=["a", "b"])
    >>> fit_joint(frame, domain=(0, 1)).n_terms
    {'a': 3, 'b': 3}
    """
    family = family_named(basis)
    names, rows = _complete_rows(frame)
    if isinstance(n_terms, Sequence | np.ndarray):
        if len(n_terms) != len(names):
            raise SymMoTBFError(f"n_terms needs one number for each of {names}, not {n_terms!r}")
        n_terms = dict(zip(names, n_terms, strict=True))
    candidates = [family.candidates(size, None) for size in _by_column(n_terms, names)]
    # A joint has no atoms, and a support sees none among values that are all distinct.
    supports = [
        Support.of(name, np.unique(column), bounds)
        for name, column, bounds in zip(names, rows.T, _by_column(domain, names), strict=True)
    ]
    low, high = np.array([(support.low, support.high) for support in supports]).T
    tensor = fit_tensor((rows - low) / (high - low), family, candidates)
    bases, matrices = zip(
        *(_written(family, n, s, len(rows)) for n, s in zip(tensor.shape, supports, strict=True)),
        strict=True,
    )
    variables = [support.variable for support in supports]
    check_size(variables, [basis.size for basis in bases], exact=False)
    form = Form(variables, dict(zip(names, bases, strict=True)), along_axes(matrices, tensor))
    return FittedJoint.of(normalized(form), sizes=tensor.shape)


def _complete_rows(frame: Any) -> tuple[list[Name], np.ndarray]:
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] < 2:
        raise SymMoTBFError(
            "fit_joint() needs a DataFrame of two or more columns; fit_density() takes one"
        )
    if frame.shape[1] > MAX_VARIABLES:
        raise TooLargeError(
            f"a joint density has at most {MAX_VARIABLES} variables, not {frame.shape[1]}; "
            "a network from fit() scales further"
        )
    columns = encode({name: Continuous(name) for name in frame.columns}, frame)
    rows = np.column_stack(list(columns.values()))
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < 2:
        raise SymMoTBFError(f"a joint density needs two rows without gaps, not {len(rows)}")
    return list(columns), rows


def _by_column(option: Any, names: list[Name]) -> list[Any]:
    if not isinstance(option, Mapping):
        return [option] * len(names)
    for name in option:
        if name not in names:
            raise unknown_name(name, names)
    return [option.get(name) for name in names]


def _written(family: Family, size: int, support: Support, n_rows: int) -> tuple[Basis, np.ndarray]:
    """One variable's basis, and the matrix to it from the family's orthonormal functions.

    The tails go with the constant function, so within one the other variables keep their marginal.
    """
    width = support.high - support.low
    shares = np.zeros((size, 3))
    shares[0] = bool(support.lower), 0, bool(support.upper)
    shares[:, 1] = n_rows
    shares /= shares[0].sum()
    cuts, terms = (support.low, support.high), (family.terms(size, width),)
    basis, rows = support.mix(cuts, terms, family.to_terms(size).T / width, shares)
    return basis, rows.T
