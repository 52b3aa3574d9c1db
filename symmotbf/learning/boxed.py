"""Conditionals in which the parents choose a box, and each box holds one distribution.

They are those of Pérez-Bernabé et al., The R Journal, RJ-2021-019.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Discrete
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.learning.conditionals.boxes import cuts_in, splits_of
from symmotbf.learning.conditionals.cliques import cliques_over
from symmotbf.learning.conditionals.family import Family, levels_up_to
from symmotbf.learning.conditionals.frequencies import (
    as_table,
    as_tree,
    fit_discrete_tree,
    fit_table,
    is_small_table,
)
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.table import FINEST, ContinuousColumn, Table
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.priors.boxes import with_prior_splits
from symmotbf.learning.priors.pooling import apply_prior
from symmotbf.learning.structure.motbf_score import MoTBFScore
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD

_LEAST_ROWS_FOR_A_CURVE = 15  # a box with fewer could not tell a polynomial from a constant
_SCORING_CELLS = 12  # of a parent, when its worth is judged


@dataclass(frozen=True)
class BoxLearner:
    basis: str
    size: TermCount
    max_intervals: int | None = None
    pseudocount: float | None = None

    def fit_with_prior(
        self,
        table: Table,
        frame: pd.DataFrame,
        families: Mapping[int, Sequence[int]],
        max_entries: int,
        work: Workers,
        prior: Any,
        prior_rows: float | None,
        domain: Any,
    ) -> list[CPD]:
        """The CPDs of the data, with any prior's own splits, pooled with it box by box."""
        adds_splits, learner = isinstance(prior, pd.DataFrame) and prior_rows != 0, self
        if adds_splits and self.max_intervals and len(prior) > len(frame):
            learner = replace(self, max_intervals=(self.max_intervals + 1) // 2)
        cpds = learner._fit_all(table, families, max_entries, work)
        if prior is None:
            return list(cpds)
        trees = [
            as_tree(cpd)
            if isinstance(cpd, TabularCPD)
            else with_prior_splits(cpd, frame, prior, self.max_intervals)
            if adds_splits
            else cpd
            for cpd in cpds
        ]
        pooled = apply_prior(trees, frame, prior, prior_rows, self.basis, domain)
        pairs = zip(cpds, pooled, strict=True)
        return [as_table(new, old) if isinstance(old, TabularCPD) else new for old, new in pairs]

    def _fit_all(
        self, table: Table, families: Mapping[int, Sequence[int]], max_entries: int, work: Workers
    ) -> list[TreeCPD | TabularCPD]:
        """Every CPD, with continuous parents cut as finely as cliques of `max_entries` allow."""
        most = self.max_intervals or math.inf
        levels = range(min(self.max_intervals or FINEST, FINEST), 0, -1)
        finest = [next((n for n in levels if c.axis(n).size <= most), 1) for c in table.columns]
        parents = [frozenset(families.get(at, ())) for at in range(len(finest))]
        cpds: dict[int, TreeCPD | TabularCPD] = {}
        pending = list(families)
        while pending:
            fitted = work.map(
                lambda child: self.fit(table, child, families[child], finest), pending
            )
            cpds.update(zip(pending, fitted, strict=True))
            cuts: list[set[float]] = [set() for _ in table.columns]
            for child, cpd in cpds.items():
                for parent, cut in cuts_in(cpd.tree) if isinstance(cpd, TreeCPD) else ():
                    cuts[families[child][parent]].add(cut)
            coarser = _coarsen(table, parents, cuts, finest, max_entries)
            pending = [child for child in cpds if coarser & parents[child]]
        return list(cpds.values())

    def fit(
        self, table: Table, child: int, parents: Sequence[int], finest: Sequence[int]
    ) -> TreeCPD | TabularCPD:
        """One column's CPD, from the rows in which its family is complete."""
        column, others = table.columns[child], [table.columns[parent] for parent in parents]
        rows = np.flatnonzero(table.complete_for(child, [c.encoded for c in others]))
        if not rows.size:
            raise table.no_rows(child, parents)
        family = Family(column, others, [finest[parent] for parent in parents], rows)
        labels = [variable for variable in family.variables if isinstance(variable, Discrete)]
        if len(labels) > len(parents) and (
            self.pseudocount is not None or is_small_table(labels, len(rows))
        ):
            codes = [own.codes[rows] for own in (*others, column)]
            return fit_table(labels, codes, np.ones(len(rows)), self.pseudocount)
        if not isinstance(column, ContinuousColumn):
            return fit_discrete_tree(family, self.pseudocount)
        tree = family.tree_for_values(column.normal_scores(rows), _LEAST_ROWS_FOR_A_CURVE)
        (root, nodes), values = splits_of(tree), column.values[rows]
        samples = [values[tree.leaf_of == node] for node in nodes]
        fit = Fitter.named(self.basis).each(samples, column.support, self.size)
        return family.cpd(root, fit.coefficients, fit.basis, fit.n_parameters)


def _coarsen(
    table: Table, parents: Parents, cuts: list[set[float]], finest: list[int], max_entries: int
) -> set[int]:
    """Lower `finest` until the cliques fit or nothing can give, and say which columns it hit."""
    can_give = {at for at, used in enumerate(cuts) if len(used) > 1}
    sizes = [
        len(used) + 1 if isinstance(column, ContinuousColumn) else column.axis().size
        for column, used in zip(table.columns, cuts, strict=True)
    ]
    score = MoTBFScore(table, _SCORING_CELLS)

    def loss(at: int) -> float:
        """About what fewer cells would cost: as for a Gaussian, R² / (1 − R²) over cells²."""
        drops = [score.gain(child, own, at) for child, own in enumerate(parents) if at in own]
        odds = np.expm1(np.clip(-2 * np.array(drops) / len(score.rows), 0.01, 20))
        return round(math.log(odds.sum() / sizes[at] ** 2), 6)

    coarser: set[int] = set()
    while cheapest := {
        min(sorted(members), key=loss)
        for clique in cliques_over(parents, sizes, max_entries)
        if (members := {at for at in clique & can_give if sizes[at] > 2})
    }:
        for at in cheapest:
            levels = [2, *levels_up_to(finest[at])]
            finest[at] = max(n for n in levels if table.columns[at].axis(n).size < sizes[at])
            sizes[at] = table.columns[at].axis(finest[at]).size
        coarser |= cheapest
    return coarser
