"""The conditionals of a table's columns, given each one's parents."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Name, as_tuple, name_of, unknown_name
from symmotbf.checks import check_amount, check_count
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.boxes import cuts_in, overlay
from symmotbf.learning.cliques import cliques_over
from symmotbf.learning.column_kinds import check_frame
from symmotbf.learning.family import Family, levels_up_to
from symmotbf.learning.frequencies import as_table, as_tree, fit_discrete
from symmotbf.learning.graphs import Parents
from symmotbf.learning.priors.boxes import with_prior_splits
from symmotbf.learning.priors.pooling import apply_prior
from symmotbf.learning.spline_leaves import fit_splines
from symmotbf.learning.structure.motbf_score import MoTBFScore
from symmotbf.learning.table import FINEST, ContinuousColumn, Table, complete_rows
from symmotbf.learning.work import Work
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

    def fit_all(self, table: Table, parents: Parents, max_entries: int, work: Work) -> list[CPD]:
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
) -> CPD:
    """Learn the distribution of one column given others, of either kind.

    The parents choose a box, and each box holds one density or one row of probabilities. Only
    the rows in which the child and all its parents are observed count.

    Parameters
    ----------
    max_intervals
        The most intervals into which a continuous parent is cut.
    basis : {"spline", "mop", "mte"}
        Piecewise polynomials on shared knots; or one polynomial or one sum of exponentials in
        each box, with `n_terms` terms or at most `max_terms`.
    discrete, continuous
        Columns to read that way; see `column_types`.
    domain
        ``"data"`` for the range of the data, a mapping from column to ``(low, high)``, or that
        pair for the child. By default a density has thin tails.
    pseudocount
        Added to each count of a discrete child, so that 0 is maximum likelihood. By default
        frequencies shrink toward those of wider boxes.
    prior, prior_rows
        A frame, a sample or a distribution for the child, and the confidence in it.
    """
    learner = Learner(basis, max_intervals, n_terms, max_terms, pseudocount)
    check_frame(frame)
    names = [name_of(name) for name in (child, *as_tuple(() if parents is None else parents))]
    for name in names:
        if name not in frame.columns:
            raise unknown_name(name, frame.columns, "column")
        if names.count(name) > 1:
            raise SymMoTBFError(f"{name!r} is named twice among the child and its parents")

    def in_family(given: Iterable[Name]) -> list[Name]:
        """Options may speak of the frame's other columns."""
        return [n for n in as_tuple(given) if n in names or n not in frame.columns]

    if isinstance(domain, Mapping):
        domain = {name: domain[name] for name in in_family(domain)}
    elif np.ndim(domain):
        domain = {names[0]: domain}
    known = prior if isinstance(prior, pd.DataFrame | Mapping | None) else {names[0]: prior}
    table = Table.of(frame[names], in_family(discrete), in_family(continuous), domain, known)
    positions = list(map(table.position, names))
    finest = learner.beside(prior if prior_rows != 0 else None, len(frame)).finest(table)
    cpd = learner.fit(table, positions[0], positions[1:], finest)
    return with_prior([cpd], frame, prior, prior_rows, learner, domain)[0]
