"""Learning and scoring a structure, by the name of a method and of a score.

A search has three parts that vary freely: a decomposable score, the constraints on the DAG, and a
method that looks for a good DAG within them. `Search` holds a user's choice of all three.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Unpack

import networkx as nx
import numpy as np
import pandas as pd

from symmotbf.algebra.numbers import Bools, Ints
from symmotbf.algebra.variables import Name
from symmotbf.checks import chosen
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.data.graphs import Parents, Structure, as_dag, graph_of, parents_in
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.family_score import FamilyScore, without_gaussians
from symmotbf.learning.parameters.templates import read_families
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.count_scores import BIC, K2, BDeu, CountScore
from symmotbf.learning.structure.counting import is_discrete
from symmotbf.learning.structure.exhaustive import exhaustive
from symmotbf.learning.structure.gaussian_score import GaussianBIC
from symmotbf.learning.structure.hill_climb import hill_climb
from symmotbf.learning.structure.interventions import Interventions, read_interventions, unweighted
from symmotbf.learning.structure.k2 import k2
from symmotbf.learning.structure.motbf_score import MoTBFScore
from symmotbf.learning.structure.options import (
    METHOD_OPTIONS,
    Families,
    SearchOptions,
    check_keywords,
)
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


def _check_arcs(score: Score, arcs: Iterable[tuple[int, int]], why: str) -> None:
    """Refuse arcs that the score's model cannot have."""
    names = score.table.names
    for parent, child in arcs:
        if not score.possible[parent, child]:
            raise SymMoTBFError(
                f"the arc {names[parent]!r} -> {names[child]!r} is {why}, but the child's score "
                "or family allows no such parent, such as a continuous parent of a table; "
                'use score="motbf" or the family "softmax"'
            )


@dataclass(frozen=True)
class Search:
    """A method and a score by name, with the user's options read against a table.

    `is_set[column, row]` marks interventions. A `sample` lists the rows to use, which may repeat.
    """

    constraints: Constraints
    method: str
    method_options: Mapping[str, Any]
    score: str | None
    equivalent_sample_size: float | None
    is_set: Bools | None
    families: Mapping[Name, str]

    @classmethod
    def of(
        cls,
        table: Table,
        index: pd.Index,
        method: str | None,
        score: str | None,
        options: SearchOptions,
    ) -> Search:
        """`index` is that of the user's frame, to which interventions refer."""
        if score is None and method == "k2" and is_discrete(table):
            score = "k2"
        given = {name: value for name, value in options.items() if value is not None}
        return cls(
            constraints=Constraints.of(table, **options),
            method="hill_climb" if method is None else method,
            method_options={name: given[name] for name in given if name in METHOD_OPTIONS},
            score=score,
            equivalent_sample_size=options.get("equivalent_sample_size"),
            is_set=read_interventions(options.get("interventions"), table, index),
            families=read_families(options.get("families"), table),
        )

    def on(self, table: Table) -> Search:
        """The same search on another table with the same columns."""
        return replace(self, constraints=replace(self.constraints, table=table))

    def with_complete_columns_before(self, incomplete: Sequence[int]) -> Search:
        """The search with no arc from these columns to one without gaps.

        The complete ones are then learned from all the rows, whatever decided the gaps.
        """
        allowed, columns = self.constraints.allowed.copy(), self.constraints.table.columns
        complete = np.flatnonzero([column.observed.all() for column in columns])
        allowed[np.ix_(np.array(incomplete), complete)] = False
        return replace(self, constraints=replace(self.constraints, allowed=allowed))

    def scorer(self, sample: Ints | None = None) -> Score:
        """The score of the constraints' table, "motbf" by default, with any `families`."""
        kind = make = chosen(SCORES, "motbf" if self.score is None else self.score, "score")
        if (size := self.equivalent_sample_size) is not None:
            if kind is not BDeu:
                raise SymMoTBFError('equivalent_sample_size goes only with score="bdeu"')
            if not (isinstance(size, Real) and 0 < float(size) < math.inf):
                raise SymMoTBFError(
                    f"equivalent_sample_size must be a positive number, not {size!r}"
                )
            make = partial(BDeu, equivalent_sample_size=float(size))
        kinds = {name: own for name, own in self.families.items() if own not in kind.families}
        table = self.constraints.table
        counted = without_gaussians(table, kinds) if issubclass(kind, CountScore) else table
        score = make(counted, self.constraints.level, self.is_set, sample)
        score = FamilyScore(table, kinds, score) if kinds else score
        for child, own in enumerate(self.constraints.required):
            _check_arcs(score, [(parent, child) for parent in own], "required")
        return score

    def run(self, work: Workers, sample: Ints | None = None) -> Parents:
        """The DAG that the method finds."""
        if self.method == "exhaustive":
            sample = common_rows(self.constraints.table, sample)
        return self.run_with(self.scorer(sample), work)

    def run_with(self, score: Score, work: Workers) -> Parents:
        """`run`, for a caller that goes on to use the score and the families it has cached."""
        method = chosen(METHODS, self.method, "method")
        constraints, options = self.constraints, dict(self.method_options)
        try:
            inspect.signature(method).bind(score, constraints, work, **options)
        except TypeError as error:
            raise SymMoTBFError(f"method {self.method!r}: {error}") from None
        if "target" in options:
            root = options["target"] = constraints.table.position(options["target"])
            allowed = np.flatnonzero(constraints.allowed[root]).tolist()
            arcs = [(root, child) for child in allowed if child not in constraints.required[root]]
            _check_arcs(score, arcs, "implied by the target")
        if "start" in options:
            options["start"] = constraints.starting_at(options["start"])
        constraints = replace(constraints, allowed=constraints.allowed & score.possible)
        parents = method(score, constraints, work, **options)
        constraints.check(parents, f"the arcs of {self.method!r}")
        return parents


def learn_structure(
    frame: pd.DataFrame,
    method: str | None = None,
    score: str | None = None,
    *,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
    weights: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Unpack[SearchOptions],
) -> nx.DiGraph:
    """Learn a DAG over the columns of a frame.

    Parameters
    ----------
    method : {"hill_climb", "k2", "exhaustive", "pc", "chow_liu", "tan", "naive_bayes"}
        The default is "hill_climb". "exhaustive" takes up to 10 columns.
    score
        See `score_structure`. The default is "motbf", or "k2" for that method on discrete columns.
    discrete, continuous
        Columns to read that way; see `column_types`.
    n_jobs, progress
        Threads, which do not change the result; and whether to show a progress bar, which by
        default appears after five seconds.
    weights
        See `fit`. A search counts whole rows, so it resamples them by any fractional weights.

    Other Parameters
    ----------------
    start : DiGraph, list of arcs or model string
        The DAG at which "hill_climb" starts; by default the required arcs.
    order : list of columns
        All the columns, parents first. "k2" needs it.
    target : column
        The class, which "tan" and "naive_bayes" need; for "chow_liu", the root.
    test, alpha, max_given
        For "pc"; see `learn_cpdag`.
    equivalent_sample_size, families, interventions
        See `score_structure`.
    max_parents : int
        The most parents of a column; by default any number.
    required, forbidden : list of arcs
        The (parent, child) arcs that the DAG must have, and those that it must not.
    tiers : list of lists of columns
        Earliest first. No arc goes back a tier; unlisted columns are free.
    max_clique_entries : int
        The largest table that exact inference may need, 4,000,000 by default.
    """
    check_keywords("learn_structure", options)
    frame, options = unweighted(frame, weights, options)
    table = Table.of(frame, discrete, continuous)
    search = Search.of(table, frame.index, method, score, options)
    with Workers(n_jobs, progress) as work:
        return graph_of(search.run(work), table.names)


def score_structure(
    frame: pd.DataFrame,
    structure: Structure,
    score: str = "motbf",
    *,
    equivalent_sample_size: float | None = None,
    families: Families | None = None,
    interventions: Interventions | None = None,
    discrete: Iterable[Name] = (),
    continuous: Iterable[Name] = (),
    weights: Any = None,
) -> float:
    """The score of a DAG, given as a DiGraph, arcs, a matrix or a model string. Higher is better.

    For N rows and k parameters, "motbf" is ``log L − 0.3 · k · log N`` for a quick form of the
    default learner's regressions, and "gaussian_bic" is ``log L − ½ · k · log N`` for a conditional
    linear Gaussian network. That is −∞ if a discrete column has a continuous parent.
    With gaps, only the complete rows count, unless they are too few, which gives a warning.

    Parameters
    ----------
    score : {"motbf", "gaussian_bic", "bic", "bdeu", "k2"}
        The last three need discrete columns. "bic" is ``log L − ½ · k · log N`` for full tables.
        The others are ``log P(data | DAG)`` under Dirichlet priors: "k2" has a count of one in
        each cell, and "bdeu" spreads `equivalent_sample_size`, 1 by default, over each table.
    families
        As in `fit`. Each column that it names scores ``log L − ½ · k · log N`` at the likeliest CPD
        of that kind, unless `score` is itself one of tables or Gaussians. The others have `score`.
    interventions
        The rows in which a column was set from outside, which its own family then leaves out:
        a Boolean frame, or a mapping from column to a mask of rows.
    weights
        See `learn_structure`.
    """
    options = SearchOptions(
        equivalent_sample_size=equivalent_sample_size,
        families=families,
        interventions=interventions,
    )
    frame, options = unweighted(frame, weights, options)
    table = Table.of(frame, discrete, continuous)
    parents = parents_in(as_dag(structure, table.names), table.names)
    search = Search.of(table, frame.index, None, score, options)
    return search.scorer(common_rows(table)).total(parents)
