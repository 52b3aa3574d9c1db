"""Learning and scoring a structure, by the name of a method and of a score."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symmotbf.algebra.numbers import Ints
from symmotbf.algebra.variables import Name
from symmotbf.checks import chosen
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.graphs import Parents, as_dag, graph_of, parents_in
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.work import Work
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.count_scores import BIC, K2, BDeu
from symmotbf.learning.structure.counting import is_discrete
from symmotbf.learning.structure.exhaustive import exhaustive
from symmotbf.learning.structure.gaussian_score import GaussianBIC
from symmotbf.learning.structure.hill_climb import hill_climb
from symmotbf.learning.structure.interventions import read_interventions
from symmotbf.learning.structure.k2 import k2
from symmotbf.learning.structure.motbf_score import MoTBFScore
from symmotbf.learning.structure.pc import pc
from symmotbf.learning.structure.scores import Score, common_rows
from symmotbf.learning.structure.spanning import chow_liu, naive_bayes, tan

SCORES: Mapping[str, type[Score]] = {
    "motbf": MoTBFScore,
    "gaussian_bic": GaussianBIC,
    "bic": BIC,
    "bdeu": BDeu,
    "k2": K2,
}

# A method takes (score, constraints, work) and then options of its own, by keyword.
METHODS: Mapping[str, Callable[..., Parents]] = {
    "hill_climb": hill_climb,
    "k2": k2,
    "exhaustive": exhaustive,
    "pc": pc,
    "chow_liu": chow_liu,
    "tan": tan,
    "naive_bayes": naive_bayes,
}


def make_score(
    constraints: Constraints,
    name: str | None,
    equivalent_sample_size: Any = None,
    is_set: NDArray[np.bool_] | None = None,
    sample: Ints | None = None,
) -> Score:
    """A score of the constraints' table by its name, "motbf" by default."""
    kind = chosen(SCORES, "motbf" if name is None else name, "score")
    arguments, size = (constraints.table, constraints.level, is_set, sample), equivalent_sample_size
    if size is None:
        score = kind(*arguments)
        for child, own in enumerate(constraints.required):
            _check_arcs(score, [(parent, child) for parent in own], "required")
        return score
    if kind is not BDeu:
        raise SymMoTBFError('equivalent_sample_size goes only with score="bdeu"')
    if not (isinstance(size, Real) and 0 < float(size) < math.inf):
        raise SymMoTBFError(f"equivalent_sample_size must be a positive number, not {size!r}")
    return BDeu(*arguments, equivalent_sample_size=float(size))


def _check_arcs(score: Score, arcs: Iterable[tuple[int, int]], why: str) -> None:
    """Refuse arcs that the score's model cannot have."""
    names = score.table.names
    for parent, child in arcs:
        if not score.possible[parent, child]:
            raise SymMoTBFError(
                f"the arc {names[parent]!r} -> {names[child]!r} is {why}, but this score allows "
                'no continuous parent of a discrete column; use score="motbf"'
            )


def run_method(
    method: str, score: Score, constraints: Constraints, work: Work, **options: Any
) -> Parents:
    """Run a method by its name. An option that is None was not given."""
    table, run = constraints.table, chosen(METHODS, method, "method")
    options = {name: value for name, value in options.items() if value is not None}
    try:
        inspect.signature(run).bind(score, constraints, work, **options)
    except TypeError as error:
        raise SymMoTBFError(f"method {method!r}: {error}") from None
    if "target" in options:
        root = options["target"] = table.position(options["target"])
        below = set(np.flatnonzero(constraints.allowed[root]).tolist()) - constraints.required[root]
        _check_arcs(score, [(root, child) for child in sorted(below)], "implied by the target")
    if "start" in options:
        options["start"] = constraints.starting_at(options["start"])
    constraints = replace(constraints, allowed=constraints.allowed & score.possible)
    parents = run(score, constraints, work, **options)
    constraints.check(parents, f"the arcs of {method!r}")
    return parents


def search(
    constraints: Constraints,
    work: Work,
    method: str,
    score: str | None,
    is_set: NDArray[np.bool_] | None = None,
    sample: Ints | None = None,
    /,
    *,
    equivalent_sample_size: float | None = None,
    **options: Any,
) -> Parents:
    """Run a method with a score, both by name, on the constraints' table."""
    if score is None and method == "k2" and is_discrete(constraints.table):
        score = "k2"
    if method == "exhaustive":
        sample = common_rows(constraints.table, sample)
    scorer = make_score(constraints, score, equivalent_sample_size, is_set, sample)
    return run_method(method, scorer, constraints, work, **options)


def learn_structure(
    frame: pd.DataFrame,
    method: str = "hill_climb",
    score: str | None = None,
    *,
    target: Name | None = None,
    order: Iterable[Name] | None = None,
    start: Any = None,
    test: Any = None,
    alpha: float | None = None,
    max_given: int | None = None,
    equivalent_sample_size: float | None = None,
    interventions: Any = None,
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
    method : {"hill_climb", "k2", "exhaustive", "pc", "chow_liu", "tan", "naive_bayes"}
        "hill_climb" may `start` at a given DAG. "k2" needs the `order` of the columns, parents
        first. "exhaustive" takes up to 10 columns. "pc" takes the `test`, `alpha` and `max_given`
        of `learn_cpdag`. The last two need a `target`; for "chow_liu" it is the root.
    score, equivalent_sample_size, interventions
        See `score_structure`. The default is "motbf", or "k2" for that method on discrete columns.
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
    is_set = read_interventions(interventions, table, frame.index)
    with Work(n_jobs, progress) as work:
        parents = search(
            constraints,
            work,
            method,
            score,
            is_set,
            target=target,
            order=order,
            start=start,
            test=test,
            alpha=alpha,
            max_given=max_given,
            equivalent_sample_size=equivalent_sample_size,
        )
    return graph_of(parents, table.names)


def score_structure(
    frame: pd.DataFrame,
    structure: Any,
    score: str = "motbf",
    *,
    equivalent_sample_size: float | None = None,
    interventions: Any = None,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
) -> float:
    """The score of a DAG, given as a DiGraph, a list of arcs or a model string. Higher is better.

    For N rows and k parameters, "motbf" is ``log L − 0.3 · k · log N`` for the trees and trends
    of the default learner, and "gaussian_bic" is ``log L − ½ · k · log N`` for a conditional
    linear Gaussian network. That is −∞ if a discrete column has a continuous parent.
    With gaps, only the complete rows count, unless they are too few, which gives a warning.

    Parameters
    ----------
    score : {"motbf", "gaussian_bic", "bic", "bdeu", "k2"}
        The last three need discrete columns. "bic" is ``log L − ½ · k · log N`` for full tables.
        The others are ``log P(data | DAG)`` under Dirichlet priors: "k2" has a count of one in
        each cell, and "bdeu" spreads `equivalent_sample_size`, 1 by default, over each table.
    interventions
        The rows in which a column was set from outside, which its own family then leaves out:
        a Boolean frame, or a mapping from column to a mask of rows.
    """
    table = Table.of(frame, discrete, continuous)
    parents = parents_in(as_dag(structure, table.names), table.names)
    is_set = read_interventions(interventions, table, frame.index)
    rows = common_rows(table)
    return make_score(Constraints.of(table), score, equivalent_sample_size, is_set, rows).total(
        parents
    )
