"""One conditional distribution from a frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Name, as_tuple, name_of, unknown_name
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.conditionals.cliques import MAX_CLIQUE_ENTRIES
from symmotbf.learning.data.declarations import declared_names
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.learner import Learner
from symmotbf.model.cpd import CPD


def fit_conditional(
    frame: pd.DataFrame,
    child: Name,
    parents: Iterable[Name] = (),
    max_intervals: int | None = None,
    basis: str = "spline",
    *,
    n_terms: int | None = None,
    max_terms: int | None = None,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
    domain: Any = None,
    pseudocount: float | None = None,
    prior: Any = None,
    prior_rows: float | None = None,
    weights: Any = None,
) -> CPD:
    """Learn the distribution of one column given others, of either kind.

    By default that is a `SmoothCPD`, or a table if all are discrete. Only the rows in which the
    child and all its parents are observed count.

    Parameters
    ----------
    max_intervals
        The most intervals into which a continuous parent is cut.
    basis : {"spline", "mop", "mte"}
        Regressions between knots; or the paper's boxes, each with one polynomial or one sum of
        exponentials, of `n_terms` terms or at most `max_terms`.
    discrete, continuous
        Columns to read that way; see `column_types`.
    domain
        ``"data"`` for the range of the data, a mapping from column to ``(low, high)``, or that
        pair for the child. By default a density has thin tails.
    pseudocount
        Added to each count of a discrete child, so that 0 is maximum likelihood. By default
        frequencies lean on a logistic regression.
    prior, prior_rows
        A frame, a sample or a distribution for the child, and the confidence in it.
    weights
        One for each row, or the name of their column; see `fit`.
    """
    learner = Learner(
        basis, max_intervals, n_terms, max_terms, pseudocount, None, prior, prior_rows
    )
    frame, _, counts = learner.rows_of(frame, weights)
    names = [name_of(name) for name in (child, *as_tuple(() if parents is None else parents))]
    for name in names:
        if name not in frame.columns:
            raise unknown_name(name, frame.columns, "column")
        if names.count(name) > 1:
            raise SymMoTBFError(f"{name!r} is named twice among the child and its parents")

    def in_family(given: Iterable[Name]) -> list[Name]:
        """Options may speak of the frame's other columns."""
        return [n for n in as_tuple(given) if n in names or n not in frame.columns]

    discrete, continuous = (declared_names(d, frame.columns) for d in (discrete, continuous))
    if isinstance(domain, Mapping):
        domain = {name: domain[name] for name in in_family(domain)}
    elif np.ndim(domain):
        domain = {names[0]: domain}
    known = prior if isinstance(prior, pd.DataFrame | Mapping | None) else {names[0]: prior}
    table = Table.of(
        frame[names], in_family(discrete), in_family(continuous), domain, known, counts
    )
    first, *others = map(table.position, names)
    learner, table = replace(learner, domain=domain), table.with_unseen_counts()
    (cpd,) = learner.fit(table, frame, {first: others}, MAX_CLIQUE_ENTRIES, Workers(progress=False))
    return cpd
