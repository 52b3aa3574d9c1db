"""One density in several continuous variables, from a frame."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.frames import encode
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.potential import normalized
from symmotbf.algebra.screening import screen
from symmotbf.algebra.variables import Continuous, Name, unknown_name
from symmotbf.densities.fitter import Fitter, JointAxis, TermCount
from symmotbf.densities.results import FittedJoint
from symmotbf.densities.support import Domain, Support
from symmotbf.densities.tensors import along_axes
from symmotbf.errors import SymMoTBFError, TooLargeError

MAX_VARIABLES = 8  # The coefficients grow exponentially with them.
_TOLERATED_MISS = 0.1  # In a correlation, on top of 2/√N for sampling error.


def fit_joint(
    frame: pd.DataFrame,
    n_terms: int | Sequence[int] | Mapping[Name, int] | None = None,
    basis: str = "mop",
    domain: Domain | Mapping[Name, Domain] = None,
) -> FittedJoint:
    r"""Fit a joint density :math:`\sum c_{ij\dots} \varphi_i(x) \varphi_j(y) \cdots`.

    It maximises the likelihood among those that have mass one and are positive everywhere.

    Parameters
    ----------
    frame
        From two to eight numeric columns. Rows with a gap are dropped.
    n_terms
        The number of terms in each variable: one for all, a list in the order of the columns, or
        a mapping by column. Any not given is chosen from the data.
    basis : "mop", "mte" or "spline"
        One polynomial or one sum of exponentials, by cvxopt, of at most 1,024 coefficients; or
        quadratic pieces. Only those hold strong dependence in three or more variables.
    domain : None, "data", (low, high) or a mapping of these by column
        By default each variable has thin tails, as in `fit_density`.

    Warns
    -----
    UserWarning
        If no size is given and the fit still misses a correlation of the sample.

    Examples
    --------
    >>> draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 2000)
    >>> joint = fit_joint(pd.DataFrame(draws, columns=["a", "b"]))
    >>> round(joint.given({"a": 1}).mean(), 1)
    0.5
    """
    fitter = Fitter.named(basis)
    names, rows = _complete_rows(frame, domain)
    if isinstance(n_terms, Sequence | np.ndarray):
        if len(n_terms) != len(names):
            raise SymMoTBFError(f"n_terms needs one number for each of {names}, not {n_terms!r}")
        n_terms = dict(zip(names, n_terms, strict=True))
    sizes = [TermCount(given) for given in _by_column(n_terms, names)]
    # A joint has no atoms, and a support sees none among values that are all distinct.
    supports = [
        Support.of(name, np.unique(column), bounds)
        for name, column, bounds in zip(names, rows.T, _by_column(domain, names), strict=True)
    ]
    tensor, axes = fitter.joint(rows, supports, sizes)
    bases, matrices = zip(
        *(_with_tails(axis, s, len(rows)) for axis, s in zip(axes, supports, strict=True)),
        strict=True,
    )
    variables = [support.variable for support in supports]
    check_size(variables, [basis.size for basis in bases], exact=False)
    form = Form(variables, dict(zip(names, bases, strict=True)), along_axes(matrices, tensor))
    joint = FittedJoint.of(normalized(form), sizes=tensor.shape)
    if n_terms is None:
        _warn_of_lost_dependence(joint, rows, basis)
    return joint


def _complete_rows(frame: object, domain: object) -> tuple[list[Name], Floats]:
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] < 2:
        raise SymMoTBFError(
            "fit_joint() needs a DataFrame of two or more columns; fit_density() takes one"
        )
    if frame.shape[1] > MAX_VARIABLES:
        raise TooLargeError(
            f"a joint density has at most {MAX_VARIABLES} variables, not {frame.shape[1]}; "
            "a network from fit() scales further"
        )
    domains = zip(frame, _by_column(domain, list(frame)), strict=True)
    screen(frame, [name for name, bounds in domains if np.ndim(bounds)], "domain")
    columns = encode({name: Continuous(name) for name in frame.columns}, frame)
    rows = np.column_stack(list(columns.values()))
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < 2:
        raise SymMoTBFError(f"a joint density needs two rows without gaps, not {len(rows)}")
    return list(columns), rows


def _by_column(option: object, names: list[Name]) -> list[Any]:
    if not isinstance(option, Mapping):
        return [option] * len(names)
    for name in option:
        if name not in names:
            raise unknown_name(name, names)
    return [option.get(name) for name in names]


def _with_tails(axis: JointAxis, support: Support, n_rows: int) -> tuple[Basis, Floats]:
    """One variable's basis, and the matrix to it from the fitted functions.

    The tails go with each function's mass, so within one the other variables keep their marginal.
    """
    cuts, terms, functions, masses = axis
    parts = np.array([bool(support.lower), n_rows, bool(support.upper)])
    shares = np.outer(masses, parts)
    shares[:, 1] = n_rows
    basis, coefficients = support.mix(cuts, terms, functions, shares / parts.sum())
    return basis, coefficients.T


def _warn_of_lost_dependence(joint: FittedJoint, rows: Floats, basis: str) -> None:
    spans = np.ptp(rows, axis=0)
    if not spans.all():
        return
    covariance = np.asarray(joint.covariance())
    deviations = np.sqrt(np.diag(covariance))
    fitted, seen = covariance / np.outer(deviations, deviations), np.corrcoef((rows / spans).T)
    misses = np.triu(np.abs(fitted - seen), 1)
    if misses.max() > _TOLERATED_MISS + 2 / math.sqrt(len(rows)):
        i, j = np.unravel_index(misses.argmax(), misses.shape)
        remedy = "" if basis == "spline" else "basis='spline' or "
        warnings.warn(
            f"basis={basis!r} cannot follow these data: {joint.form.names[i]!r} and "
            f"{joint.form.names[j]!r} have correlation {seen[i, j]:.2f}, but {fitted[i, j]:.2f} "
            f"in the fit; use {remedy}a network from fit()",
            stacklevel=3,
        )
