"""A whole network from a frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import decoded
from symmotbf.algebra.variables import Name
from symmotbf.bayesian_network import BayesianNetwork
from symmotbf.errors import SymMoTBFError
from symmotbf.fitting.parameters import fit_em
from symmotbf.learning.data.graphs import Structure, as_dag, parents_in
from symmotbf.learning.data.missingness import (
    EM_ITERATIONS,
    EM_TOLERANCE,
    gaps_above_values,
    informative_gaps,
    warn_of_bias,
)
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.weights import FOR_A_SEARCH
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.learner import Learner, ParentSets
from symmotbf.learning.parameters.templates import read_families, with_families
from symmotbf.learning.priors.boxes import joined_table
from symmotbf.learning.search import Search
from symmotbf.learning.stochastic_em import stochastic_em
from symmotbf.learning.structure.interventions import among
from symmotbf.learning.structure.options import SearchOptions, check_keywords
from symmotbf.learning.structure.scores import common_rows
from symmotbf.model.cpd import CPD

_FOR_ANY_STRUCTURE = ("families", "interventions", "max_clique_entries")  # these shape CPDs too
_ORDERING = frozenset({"required", "tiers", "start"})  # with these, the user orders the columns


def fit(
    frame: pd.DataFrame,
    structure: Structure | None = None,
    basis: str = "spline",
    max_intervals: int | None = None,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
    domain: Any = None,
    pseudocount: float | None = None,
    prior: Any = None,
    prior_rows: float | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    *,
    weights: Any = None,
    n_terms: int | None = None,
    max_terms: int | None = None,
    method: str | None = None,
    score: str | None = None,
    **options: Unpack[SearchOptions],
) -> BayesianNetwork:
    """Learn a hybrid Bayesian network with a node for each column of a frame.

    The joint density is ``Π f(column | its parents)``. Each factor is learned from the rows in
    which its family is complete; and then by EM, if gaps depend on observed values.

    Parameters
    ----------
    structure
        A DiGraph, a list of (parent, child) arcs, or a model string such as ``"[a][b][c|a:b]"``.
        By default it is learned.
    method, score, **options
        Those of `learn_structure`. Three also go with a given structure: `families`;
        `max_clique_entries`, which limits the knots of continuous parents; and `interventions`,
        with which a conditional leaves out the rows in which its child was set.
    weights
        One for each row, or the name of their column. Whole ones are frequencies; others are
        rescaled to their effective number of rows, as in `fit_density`.
    families
        A mapping from column to "gaussian", "softmax", "mlp", "noisy_or", "table" or, the default,
        "motbf"; or "gaussian" for every continuous column. A search scores each by its own kind.
    basis, max_intervals, n_terms, max_terms, pseudocount
        See `fit_conditional`.
    discrete, continuous
        Columns to read that way; see `column_types`.
    domain
        ``"data"`` for each column's range, or a mapping from column to ``(low, high)``. By default
        densities have thin tails, and stop at zero for a column that is never negative.
    prior, prior_rows
        A frame, or a mapping from column to a sample or a distribution; and the confidence in it.
        A frame's rows also take part in the search for a structure.
    n_jobs, progress
        Threads, which do not change the result; and whether to show a progress bar, which by
        default appears after five seconds.
    """
    check_keywords("fit", options)
    learner = Learner(
        basis, max_intervals, n_terms, max_terms, pseudocount, domain, prior, prior_rows
    )
    families = options.get("families")
    rows = learner.rows_of(frame, weights, must_count=families is not None)
    frame, options = rows.frame, among(options, frame.index, rows.rows)
    table = Table.of(frame, discrete, continuous, domain, prior, rows.weights)
    if (chosen := read_families(families, table)) and prior is not None:
        raise SymMoTBFError("prior= is for MoTBFs, and cannot go with families=")
    # Only the default search knows all states, to foresee the cliques. Others count those seen.
    seen, table = table, table.with_unseen_counts()
    searched = table if score is None and method is None else seen
    sample = rows.sample(FOR_A_SEARCH)
    if structure is None and isinstance(prior, pd.DataFrame) and prior_rows != 0:
        variables = [column.variable for column in searched.columns]
        searched, sample = joined_table(variables, rows.resampled().frame, prior), None
    search = Search.of(searched, frame.index, method, score, options)
    if search.is_set is not None:
        if chosen or prior is not None:
            raise SymMoTBFError("interventions= cannot go with families= or prior=")
        kept = {at: table.weights_of(at) * ~is_set for at, is_set in enumerate(search.is_set)}
        table = replace(table, weights=kept)
    informative = informative_gaps(table)
    if informative and structure is None:
        if search.is_set is not None:  # the experiment orders the columns, on rows that all share
            sample = common_rows(table, sample)
        elif method is None and _ORDERING.isdisjoint(options):
            search = search.with_complete_columns_before(informative)
    with Workers(n_jobs, progress) as work:
        if structure is None:
            parents = search.run(work, sample)
        else:
            _refuse_search_options(method=method, score=score, **options)
            parents = parents_in(as_dag(structure, table.names), table.names)
        # A column of another family is fitted alone here, only to settle its variable.
        own = {at: [] if n in chosen else sorted(parents[at]) for at, n in enumerate(table.names)}
        limit = search.constraints.max_entries
        cpds = learner.fit(table, frame, own, limit, work)
        network = BayesianNetwork(with_families(cpds, chosen, parents, frame, pseudocount))
        if not informative:
            return network
        needed = gaps_above_values(table, parents)
        if isinstance(prior, Mapping) and basis == "spline":  # its rows borrow from all columns
            needed = ~np.array([column.observed for column in table.columns])
        if not needed.any():
            return network

        def learn(filled: Table, families: ParentSets) -> list[CPD]:
            values = {c.variable.name: decoded(c.variable, c.encoded) for c in filled.columns}
            return learner.fit(filled, pd.DataFrame(values), families, limit, work)

        try:
            if prior is None and search.is_set is None:
                return fit_em(
                    network,
                    frame,
                    max_iter=EM_ITERATIONS,
                    tolerance=EM_TOLERANCE,
                    pseudocount=pseudocount,
                    weights=rows.weights,
                    progress=progress,
                ).network
            return BayesianNetwork(stochastic_em(cpds, table, needed, search.is_set, learn))
        except SymMoTBFError as error:
            warn_of_bias(error)
            return network


def _refuse_search_options(**options: object) -> None:
    for name, value in options.items():
        if value is not None and name not in _FOR_ANY_STRUCTURE:
            raise SymMoTBFError(
                f"options for the search cannot go with a given structure; leave out {name}="
            )
