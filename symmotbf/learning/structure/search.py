"""Learning and scoring a structure, by the name of a method and of a score."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import networkx as nx
import pandas as pd

from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.graphs import Parents, as_dag, graph_of, parents_in
from symmotbf.learning.options import Work
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.gaussian_score import GaussianBIC
from symmotbf.learning.structure.hill_climb import hill_climb
from symmotbf.learning.structure.motbf_score import MoTBFScore
from symmotbf.learning.structure.scores import Score
from symmotbf.learning.structure.spanning import chow_liu, naive_bayes, tan
from symmotbf.learning.table import Table

SCORES: Mapping[str, type[Score]] = {"motbf": MoTBFScore, "gaussian_bic": GaussianBIC}

# A method takes (score, constraints, work) and then options of its own, by keyword.
METHODS: Mapping[str, Callable[..., Parents]] = {
    "hill_climb": hill_climb,
    "chow_liu": chow_liu,
    "tan": tan,
    "naive_bayes": naive_bayes,
}


def _named(choices: Mapping[str, Any], name: Any, what: str) -> Any:
    if not isinstance(name, str) or name not in choices:
        raise SymMoTBFError(f"{what} must be one of {list(choices)}, not {name!r}")
    return choices[name]


def search(
    constraints: Constraints, work: Work, method: str, score: str | None, **options: Any
) -> Parents:
    """Run a method on the constraints' table. An option that is None was not given."""
    table, run = constraints.table, _named(METHODS, method, "method")
    scorer = _named(SCORES, "motbf" if score is None else score, "score")(table, constraints.level)
    options = {name: value for name, value in options.items() if value is not None}
    if "target" in options:
        options["target"] = table.position(options["target"])
    try:
        inspect.signature(run).bind(scorer, constraints, work, **options)
    except TypeError as error:
        raise SymMoTBFError(f"method {method!r}: {error}") from None
    parents = run(scorer, constraints, work, **options)
    constraints.check(parents, f"the arcs of {method!r}")
    return parents


def learn_structure(
    frame: pd.DataFrame,
    method: str = "hill_climb",
    score: str | None = None,
    *,
    target: Name | None = None,
    max_parents: int | None = None,
    required: Iterable[tuple[Name, Name]] = (),
    forbidden: Iterable[tuple[Name, Name]] = (),
    tiers: Iterable[Iterable[Name]] = (),
    max_clique_entries: int | None = None,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> nx.DiGraph:
    """Learn a DAG over the columns of a frame.

    Parameters
    ----------
    method : {"hill_climb", "chow_liu", "tan", "naive_bayes"}
        The last two need a `target`, of either kind; for "chow_liu" it is the root.
    score : {"motbf", "gaussian_bic"}
        See `score_structure`. The default is "motbf".
    required, forbidden
        Lists of (parent, child) arcs.
    tiers
        Lists of columns, earliest first. No arc goes back a tier; unlisted columns are free.
    max_clique_entries
        The largest table that exact inference may need, 250,000 by default.
    discrete, continuous
        Columns to read that way; see `column_types`.
    n_jobs, progress
        Threads, which do not change the result; and whether to show a progress bar, which by
        default appears after five seconds.
    """
    table = Table.of(frame, discrete, continuous)
    constraints = Constraints.of(table, max_parents, required, forbidden, tiers, max_clique_entries)
    with Work(n_jobs, progress) as work:
        return graph_of(search(constraints, work, method, score, target=target), table.names)


def score_structure(
    frame: pd.DataFrame,
    structure: Any,
    score: str = "motbf",
    *,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
) -> float:
    """The score of a DAG, given as a DiGraph, a list of arcs or a model string. Higher is better.

    For N rows and k parameters, "motbf" is ``log L − 0.3 · k · log N`` for the trees and trends
    of the default learner, and "gaussian_bic" is ``log L − ½ · k · log N`` for a conditional
    linear Gaussian network. That is −∞ if a discrete column has a continuous parent.
    """
    table = Table.of(frame, discrete, continuous)
    parents = parents_in(as_dag(structure, table.names), table.names)
    return _named(SCORES, score, "score")(table, Constraints.of(table).level).total(parents)
