"""A whole network from a frame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from symmotbf.algebra.variables import Name
from symmotbf.bayesian_network import BayesianNetwork
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.graphs import as_dag, parents_in
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.work import Work
from symmotbf.learning.learner import InterventionalLearner, Learner, with_prior
from symmotbf.learning.parameters.templates import read_families, with_families
from symmotbf.learning.priors.boxes import joined_table
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.interventions import read_interventions
from symmotbf.learning.structure.search import search


def fit(
    frame: pd.DataFrame,
    structure: Any = None,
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
    families: Any = None,
    n_terms: int | None = None,
    max_terms: int | None = None,
    method: str | None = None,
    score: str | None = None,
    target: Name | None = None,
    max_parents: int | None = None,
    required: Iterable[tuple[Name, Name]] | None = None,
    forbidden: Iterable[tuple[Name, Name]] | None = None,
    tiers: Iterable[Iterable[Name]] | None = None,
    max_clique_entries: int | None = None,
    order: Iterable[Name] | None = None,
    start: Any = None,
    test: Any = None,
    alpha: float | None = None,
    max_given: int | None = None,
    equivalent_sample_size: float | None = None,
    interventions: Any = None,
) -> BayesianNetwork:
    """Learn a hybrid Bayesian network with a node for each column of a frame.

    The joint density is ``Π f(column | its parents)``. Each factor is learned from the rows in
    which its family is complete.

    Parameters
    ----------
    structure
        A DiGraph, a list of (parent, child) arcs, or a model string such as ``"[a][b][c|a:b]"``.
        By default it is learned, and `method`, `score` and the options after them are those of
        `learn_structure`.
    interventions
        See `score_structure`. A conditional leaves out the rows in which its child was set.
    families
        A mapping from column to "gaussian", "softmax", "mlp", "noisy_or", "table" or, the default,
        "motbf"; or "gaussian" for every continuous column.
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
    max_clique_entries
        The largest table that exact inference may need, 250,000 by default. It limits the search,
        and how finely continuous parents are cut.
    n_jobs, progress
        Threads, which do not change the result; and whether to show a progress bar, which by
        default appears after five seconds.
    """
    learner = Learner(basis, max_intervals, n_terms, max_terms, pseudocount)
    table = Table.of(frame, discrete, continuous, domain, prior)
    if (chosen := read_families(families, table)) and prior is not None:
        raise SymMoTBFError("prior= is for MoTBFs, and cannot go with families=")
    searched, trusted = table, prior if prior_rows != 0 else None
    if structure is None and isinstance(trusted, pd.DataFrame):
        searched = joined_table([column.variable for column in table.columns], frame, trusted)
    constraints = Constraints.of(
        searched, max_parents, required, forbidden, tiers, max_clique_entries
    )
    if (is_set := read_interventions(interventions, table, frame.index)) is not None:
        if chosen or prior is not None:
            raise SymMoTBFError("interventions= cannot go with families= or prior=")
        learner = InterventionalLearner(**vars(learner), is_set=is_set)
    options: dict[str, Any] = {"target": target, "order": order, "start": start, "test": test}
    options.update(alpha=alpha, max_given=max_given, equivalent_sample_size=equivalent_sample_size)
    with Work(n_jobs, progress) as work:
        if structure is None:
            parents = search(constraints, work, method or "hill_climb", score, is_set, **options)
        else:
            unused = (method, score, max_parents, required, forbidden, tiers, *options.values())
            if any(option is not None for option in unused):
                raise SymMoTBFError("options for the search cannot go with a given structure")
            parents = parents_in(as_dag(structure, table.names), table.names)
        boxed = [frozenset() if n in chosen else parents[at] for at, n in enumerate(table.names)]
        cpds = learner.beside(trusted, len(frame)).fit_all(
            table, boxed, constraints.max_entries, work
        )
    cpds = with_families(cpds, chosen, parents, frame, pseudocount)
    return BayesianNetwork(with_prior(cpds, frame, prior, prior_rows, learner, domain))
