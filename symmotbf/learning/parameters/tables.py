"""M-steps of tables and trees, whose parents only choose a leaf; for a discrete child, counting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.conditionals.frequencies import fit_table
from symmotbf.learning.parameters.m_step import DirichletPrior, MStep, Settings, Statistics, Values
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import LeafCPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD

_STRENGTHS = 4.0 ** np.arange(7)  # in rows, that a learned tree's own leaves may count for
_ROUNDING = 1e-6  # of a count


class LeafMStep(MStep[Statistics]):
    """A CPD that has `leaves`, which are rows of coefficients in `basis`."""

    def __init__(self, template: LeafCPD) -> None:
        super().__init__(template)
        stack = template.leaf_stack
        self.basis, self.leaves = stack.bases.get(template.child.name), stack.coefficients

    @property
    def shape(self) -> object:
        return type(self), self.leaves.shape, self.basis, self.template.partition

    def leaf_of(self, cases: Cases) -> Ints:
        """The leaf of each case."""
        template = self.template
        parents = {parent.name: cases.columns[parent.name] for parent in template.parents}
        shape = np.broadcast_shapes(*(column.shape for column in parents.values()))
        columns = {name: np.broadcast_to(column, shape).ravel() for name, column in parents.items()}
        return cases.flat(template.leaves_of(columns, math.prod(shape)).reshape(shape))


class TableMStep(LeafMStep[Floats]):
    """A discrete child: ``P(state | leaf) ∝ count + pseudocount``."""

    parts = ("probabilities",)

    def __init__(self, template: LeafCPD) -> None:
        super().__init__(template)
        self.start = {"probabilities": self.leaves}

    def statistics(self, cases: Cases) -> np.ndarray:
        entries = self.leaf_of(cases) * self.leaves.shape[1] + cases.codes([self.template.child])
        counts = np.bincount(entries, cases.weights.ravel(), self.leaves.size)
        return counts.reshape(self.leaves.shape)

    def maximized(
        self, values: Values, statistics: Sequence[np.ndarray], settings: Settings
    ) -> Values:
        counts = sum(statistics, np.zeros(self.leaves.shape))
        if settings.prior.is_given or not is_smoothed(self.template):
            prior = settings.prior.count(self.leaves.size)
            return from_counts(counts + prior, values["probabilities"], counts.sum())
        return from_counts(self._smoothed(counts), values["probabilities"], counts.sum())

    def _smoothed(self, counts: Floats) -> Floats:
        """Dirichlet counts, smoothed as `fit` smoothed the template's."""
        table = self.template
        if not isinstance(table, TabularCPD) or table.counts is None or not counts.any():
            return counts + _likeliest_strength(counts, self.leaves) * self.leaves
        seen = np.flatnonzero(counts)
        codes = np.unravel_index(seen, table.counts.shape)
        variables: Any = table.variables
        found = fit_table(variables, codes, counts.ravel()[seen], _pseudocount_of(table)).counts
        assert found is not None
        found = found.reshape(counts.shape)
        unreached = self.leaves * found.sum(axis=1, keepdims=True)
        return np.where(counts.any(axis=1, keepdims=True), found, unreached)

    def needs_no_cases(self, prior: DirichletPrior) -> bool:
        return prior.count(1) > 0

    def log_prior(self, values: Values, prior: DirichletPrior) -> float:
        return float(xlogy(prior.count(self.leaves.size), values["probabilities"]).sum())

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        draws = rng.standard_exponential(self.leaves.shape)
        if keep_zeros or not isinstance(self.template, TabularCPD | TreeCPD):
            draws *= self.leaves > 0
        return {"probabilities": draws / draws.sum(axis=1, keepdims=True)}

    def cpd(self, values: Values) -> CPD:
        cpd = self.template.with_leaves(values["probabilities"])
        counts = values.get("counts")
        if not isinstance(cpd, TabularCPD) or (counts is None and cpd.counts is None):
            return cpd
        shape = cpd.form.coefficients.shape
        n_rows = cpd.n_rows and max(round(values.get("n_rows", cpd.n_rows)), 1)
        return cpd.replaced(counts=None if counts is None else counts.reshape(shape), n_rows=n_rows)


def is_smoothed(cpd: CPD) -> bool:
    """Whether `fit` learned these probabilities, and left no state impossible."""
    if isinstance(cpd, TabularCPD):
        return bool(cpd.n_rows and cpd.counts is not None and cpd.counts.all())
    return isinstance(cpd, TreeCPD) and bool(cpd.n_rows and cpd.leaves.all())


def _pseudocount_of(table: TabularCPD) -> float | None:
    """What was added to each of a learned table's whole counts, if one number was."""
    assert table.counts is not None and table.n_rows
    added = (table.counts.sum() - table.n_rows) / table.counts.size
    rows = table.counts - added
    return added if added > _ROUNDING > abs(rows - rows.round()).max() else None


def _likeliest_strength(counts: Floats, shares: Floats) -> float:
    """The rows for which a Dirichlet prior around `shares` best predicts these counts."""
    priors = _STRENGTHS[:, None, None] * shares
    fits = (gammaln(counts + priors) - gammaln(priors)).sum(axis=2)
    fits -= gammaln(counts.sum(axis=1) + _STRENGTHS[:, None]) - gammaln(_STRENGTHS[:, None])
    return float(_STRENGTHS[fits.sum(axis=1).argmax()])


def from_counts(counts: Floats, unseen: Floats, n_rows: float) -> Values:
    """Rows of counts normalised; one that has none is that of `unseen`."""
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.where(totals > 0, counts / np.where(totals > 0, totals, 1), unseen)
    return {"probabilities": shares, "counts": counts, "n_rows": n_rows}
