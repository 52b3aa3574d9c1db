"""The conditionals of a table's columns, given each one's parents."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import gaps
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Discrete
from symmotbf.checks import check_amount, check_count
from symmotbf.densities.empirical import scattered
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.boxed import BoxLearner
from symmotbf.learning.conditionals.budget import finished
from symmotbf.learning.conditionals.conditional import Outcome, fit_family
from symmotbf.learning.conditionals.covariates import Covariate, States, Values
from symmotbf.learning.conditionals.frequencies import (
    fit_table,
    fit_table_with_prior,
    is_small_table,
)
from symmotbf.learning.conditionals.smooth import Draft
from symmotbf.learning.data.groups import group_size
from symmotbf.learning.data.table import ContinuousColumn, DiscreteColumn, Table
from symmotbf.learning.data.weights import WeightedFrame
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.priors.rows import with_prior_rows
from symmotbf.model.cpd import CPD

# For each child to be fitted, its parents; all by position.
ParentSets = Mapping[int, Sequence[int]]

# A warning is due where the limit on cliques costs this share of the dependence, and these nats.
_GRAVE_SHARE, _GRAVE_LOSS = 0.25, 0.1


@dataclass(frozen=True)
class Learner:
    """The checked options for learning conditionals; see `fit_conditional`."""

    basis: str = "spline"
    max_intervals: int | None = None
    n_terms: int | None = None
    max_terms: int | None = None
    pseudocount: float | None = None
    domain: Any = None
    prior: Any = None
    prior_rows: float | None = None

    def __post_init__(self) -> None:
        Fitter.named(self.basis)
        check_count("max_intervals", self.max_intervals, least=1, optional=True)
        if not TermCount(self.n_terms, self.max_terms).is_free and self.basis == "spline":
            raise SymMoTBFError('n_terms and max_terms of a conditional need basis="mop" or "mte"')
        if self.pseudocount is not None:
            check_amount("pseudocount", self.pseudocount)
        if self.prior is None and self.prior_rows is not None:
            raise SymMoTBFError("prior_rows is the confidence in a prior, but no prior is given")

    def rows_of(self, frame: pd.DataFrame, weights: Any, must_count: bool = False) -> WeightedFrame:
        """The rows to learn from. Boxes only count rows, as other families `must_count` them."""
        rows = WeightedFrame.of(frame, weights)
        return rows.resampled() if must_count or self.basis != "spline" else rows

    def fit(
        self,
        table: Table,
        frame: pd.DataFrame,
        families: ParentSets,
        max_entries: int,
        work: Workers,
    ) -> list[CPD]:
        """The CPD of each family, within cliques of `max_entries`. The table encodes the frame."""
        if self.basis != "spline":
            size = TermCount(self.n_terms, self.max_terms)
            boxes = BoxLearner(self.basis, size, self.max_intervals, self.pseudocount)
            known = self.prior, self.prior_rows, self.domain
            return boxes.fit_with_prior(table, frame, families, max_entries, work, *known)
        if self.prior is not None:
            table = with_prior_rows(
                table, frame, list(families), self.prior, self.prior_rows, self.domain
            )
        drafter = Drafter(table)
        found = work.map(
            lambda child: self._table_or_draft(drafter, child, families[child], max_entries),
            families,
        )
        drafts = [one for one in found if isinstance(one, Draft)]
        tables = [one.variables for one in found if isinstance(one, CPD)]
        smooth = finished(drafts, tables, max_entries, self.max_intervals)
        _warn_of_grave_loss(drafts, max_entries)
        return [smooth[one.fit.child.name] if isinstance(one, Draft) else one for one in found]

    def _table_or_draft(
        self, drafter: Drafter, child: int, parents: Sequence[int], max_entries: int
    ) -> Draft | CPD:
        variables = [drafter.table.columns[at].variable for at in (*parents, child)]
        labels = [variable for variable in variables if isinstance(variable, Discrete)]
        if len(labels) == len(variables):
            columns, rows, weights = drafter.rows_of(child, parents)
            if self.pseudocount is not None or is_small_table(labels, len(rows)):
                codes = [x[rows] for x in (*columns, drafter.table.columns[child].encoded)]
                is_prior = rows >= (drafter.table.n_data_rows or math.inf)
                if is_prior.any():
                    return fit_table_with_prior(labels, codes, weights, is_prior, self.pseudocount)
                return fit_table(labels, codes, weights, self.pseudocount)
        return drafter.draft(child, parents, max_entries)


class Drafter:
    """Fits the families of one table, which share what is known of its continuous columns."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._values = {
            at: Values(column.variable, column.values[column.observed])
            for at, column in enumerate(table.columns)
            if isinstance(column, ContinuousColumn)
        }

    def rows_of(self, child: int, parents: Sequence[int]) -> tuple[list[np.ndarray], Ints, Floats]:
        """The parents' columns; and the rows that a family learns from, with their weights."""
        table = self.table
        columns = list(map(self._filled, parents))
        is_used = is_complete = table.complete_for(child, columns)
        for at, x in zip((*parents, child), (*columns, table.columns[child].encoded), strict=True):
            if own := self._values.get(at):
                is_used = is_used & (own.low <= x) & (x <= own.high)
        if not (rows := np.flatnonzero(is_used if is_used.any() else is_complete)).size:
            raise table.no_rows(child, parents)
        return columns, rows, table.weights_of(child)[rows]

    def _filled(self, parent: int) -> np.ndarray:
        """A parent's column. Where a prior's row lacks it, it takes the data's values in turn."""
        column, size = self.table.columns[parent].encoded, self.table.n_data_rows
        if size is None or not (lacking := size + np.flatnonzero(gaps(column[size:]))).size:
            return column
        column, seen = column.copy(), column[:size][~gaps(column[:size])]
        column[lacking] = seen[(scattered(len(lacking)) * len(seen)).astype(np.intp)]
        return column

    def covariate(self, at: int, values: np.ndarray, weights: Floats) -> Covariate:
        """A column as the input of a regression on these weighted values of it."""
        if isinstance(column := self.table.columns[at], DiscreteColumn):
            return States(column.variable, values, weights)
        return self._values[at]

    def draft(self, child: int, parents: Sequence[int], max_entries: int) -> Draft:
        """A family's regressions, which still lack their knots."""
        column, others = self.table.columns[child], [self.table.columns[at] for at in parents]
        columns, rows, weights = self.rows_of(child, parents)
        covariates = [
            self.covariate(at, x[rows], weights) for at, x in zip(parents, columns, strict=True)
        ]
        outcome = None
        if isinstance(column, ContinuousColumn):
            outcome = Outcome(self._values[child], column.values, column.scales)
        variables = [own.variable for own in others]
        target = column.codes if outcome is None else outcome
        size = max((group_size(column, own, rows, weights) for own in others), default=1)
        fit_on = partial(
            fit_family,
            column.variable,
            variables,
            columns,
            target,
            rows,
            weights / size,
            max_entries,
        )
        return Draft(fit_on, covariates, outcome, round(weights.sum()), max_entries)


def _warn_of_grave_loss(drafts: Sequence[Draft], max_entries: int) -> None:
    lost = sum(draft.lost for draft in drafts)
    if lost > max(_GRAVE_LOSS, _GRAVE_SHARE * sum(draft.fit.gain for draft in drafts)):
        worst = max(drafts, key=lambda draft: draft.lost).fit.child.name
        warnings.warn(
            f"max_clique_entries={max_entries:,} costs about {lost:.2f} nats a row, most of all "
            f"for {worst!r}: linear effects are unbiased, but densities are too wide; "
            "raise it, or use fewer arcs",
            stacklevel=4,
        )
