"""The conditionals of a table's columns, given each one's parents."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symmotbf.checks import check_amount, check_count
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.conditionals.boxes import cuts_in, overlay
from symmotbf.learning.conditionals.cliques import cliques_over
from symmotbf.learning.conditionals.family import Family, levels_up_to
from symmotbf.learning.conditionals.frequencies import as_table, as_tree, fit_discrete
from symmotbf.learning.conditionals.spline_leaves import fit_splines
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.table import FINEST, ContinuousColumn, Table, complete_rows
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.priors.boxes import with_prior_splits
from symmotbf.learning.priors.pooling import apply_prior
from symmotbf.learning.structure.motbf_score import MoTBFScore
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.tree import TreeCPD

_LEAST_ROWS_FOR_A_CURVE = 15


@dataclass(frozen=True)
class Learner:
    """The checked options for learning a conditional; see `fit_conditional`."""

    basis: str = "spline"
    max_intervals: int | None = None
    n_terms: int | None = None
    max_terms: int | None = None
    pseudocount: float | None = None

    def __post_init__(self) -> None:
        Fitter.named(self.basis)
        check_count("max_intervals", self.max_intervals, least=1, optional=True)
        if not self.size.is_free and self.basis == "spline":
            raise SymMoTBFError('n_terms and max_terms of a conditional need basis="mop" or "mte"')
        if self.pseudocount is not None:
            check_amount("pseudocount", self.pseudocount)

    @property
    def size(self) -> TermCount:
        return TermCount(self.n_terms, self.max_terms)

    def beside(self, prior: Any, n_rows: int) -> Learner:
        """The learner for the data, which leaves half of the intervals to a longer prior frame."""
        if self.max_intervals and isinstance(prior, pd.DataFrame) and len(prior) > n_rows:
            return replace(self, max_intervals=(self.max_intervals + 1) // 2)
        return self

    def finest(self, table: Table) -> list[int]:
        """Each column's finest level as a parent. Atoms bring cuts of their own."""
        most = self.max_intervals or math.inf
        levels = range(min(self.max_intervals or FINEST, FINEST), 0, -1)
        return [next((n for n in levels if c.axis(n).size <= most), 1) for c in table.columns]

    def fit(self, table: Table, child: int, parents: Sequence[int], finest: Sequence[int]) -> CPD:
        """One column's CPD, from the rows in which its family is complete."""
        column, others = table.columns[child], [table.columns[parent] for parent in parents]
        rows = complete_rows([column, *others])
        if not len(rows):
            names = [table.names[at] for at in (child, *parents)]
            raise SymMoTBFError(f"no row has values for all of {names}, which form a family")
        family = Family(column, others, [finest[parent] for parent in parents], rows)
        if not isinstance(column, ContinuousColumn):
            return fit_discrete(family, self.pseudocount)
        # Spline leaves borrow rows from each other, which no other basis can.
        return fit_splines(family) if self.basis == "spline" else self._fit_curves(family, column)

    def _fit_curves(self, family: Family, child: ContinuousColumn) -> TreeCPD:
        """A density in each leaf of a tree, fitted to that leaf's rows alone."""
        tree = family.tree_for_values(child.normal_scores(family.rows), _LEAST_ROWS_FOR_A_CURVE)
        boxes, values = overlay([tree]), child.values[family.rows]
        samples = [values[tree.leaf_of == node] for node in boxes.nodes[:, 0]]
        fit = Fitter.named(self.basis).each(samples, child.support, self.size)
        return family.cpd(boxes.root, fit.rows, fit.basis, fit.n_parameters)

    def fit_all(self, table: Table, parents: Parents, max_entries: int, work: Workers) -> list[CPD]:
        """Every CPD, with continuous parents cut as finely as cliques of `max_entries` allow."""
        finest = self.finest(table)
        cpds: dict[int, CPD] = {}
        pending = list(range(len(parents)))
        while pending:
            fitted = work.map(
                lambda child: self.fit(table, child, sorted(parents[child]), finest), pending
            )
            cpds.update(zip(pending, fitted, strict=True))
            cuts = _cuts_in_use(table, parents, cpds)
            coarser = _coarsen(table, parents, cuts, finest, max_entries)
            pending = [child for child in cpds if coarser & parents[child]]
        return list(cpds.values())


@dataclass(frozen=True, kw_only=True)
class InterventionalLearner(Learner):
    """Learns each conditional as if its child had gaps wherever it was set."""

    is_set: NDArray[np.bool_]

    def fit(self, table: Table, child: int, parents: Sequence[int], finest: Sequence[int]) -> CPD:
        if self.is_set[child].all():
            raise SymMoTBFError(
                f"{table.names[child]!r} was set in every row, so it cannot be fitted"
            )
        columns = list(table.columns)
        column = columns[child] = copy.copy(columns[child])
        column.observed = column.observed & ~self.is_set[child]
        return super().fit(Table(tuple(columns)), child, parents, finest)


def _cuts_in_use(table: Table, parents: Parents, cpds: Mapping[int, CPD]) -> list[set[float]]:
    cuts: list[set[float]] = [set() for _ in table.columns]
    for child, cpd in cpds.items():
        if isinstance(cpd, TreeCPD):
            positions = sorted(parents[child])
            for parent, cut in cuts_in(cpd.tree):
                cuts[positions[parent]].add(cut)
    return cuts


def _coarsen(
    table: Table, parents: Parents, cuts: list[set[float]], finest: list[int], max_entries: int
) -> set[int]:
    """Lower `finest` until the cliques fit or nothing can give, and say which columns it hit."""
    can_give = {at for at, used in enumerate(cuts) if len(used) > 1}
    sizes = [
        len(used) + 1 if isinstance(column, ContinuousColumn) else column.axis().size
        for column, used in zip(table.columns, cuts, strict=True)
    ]
    score = MoTBFScore(table, 12)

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


def with_prior(
    cpds: list[CPD], frame: pd.DataFrame, prior: Any, prior_rows: Any, learner: Learner, domain: Any
) -> list[CPD]:
    """`apply_prior`, for tables as well as trees."""
    if prior is None and prior_rows is None:
        return cpds
    trees = [
        with_prior_splits(cpd, frame, prior, learner.max_intervals)
        if isinstance(cpd, TreeCPD) and isinstance(prior, pd.DataFrame) and prior_rows != 0
        else as_tree(cpd)
        for cpd in cpds
    ]
    pooled = apply_prior(trees, frame, prior, prior_rows, learner.basis, domain)
    return [
        new if isinstance(old, TreeCPD) else as_table(new, old)
        for old, new in zip(cpds, pooled, strict=True)
    ]
