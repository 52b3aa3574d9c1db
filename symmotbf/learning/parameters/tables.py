"""M-steps of tables and trees, whose parents only choose a leaf; for a discrete child, counting."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.m_step import DirichletPrior, MStep, Settings, Statistics, Values
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import LeafCPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD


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
        prior = np.full(self.leaves.shape, settings.prior.count(self.leaves.size))
        unseen = 1 / self.leaves.shape[1] if settings.is_full else values["probabilities"]
        return from_counts(sum(statistics, prior), unseen)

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
        if not isinstance(cpd, TabularCPD):
            return cpd
        counts = values.get("counts")
        shape = cpd.form.coefficients.shape
        return cpd.replaced(counts=None if counts is None else counts.reshape(shape))


def from_counts(counts: Floats, unseen: Floats | float) -> Values:
    """Rows of counts normalised; `unseen` stands for a row that has none."""
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.where(totals > 0, counts / np.where(totals > 0, totals, 1), unseen)
    return {"probabilities": shares, "counts": counts}
