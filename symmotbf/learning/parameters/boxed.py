"""CPDs whose parents only choose a leaf, and those of them with a discrete child."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import xlogy

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.inference.expectations import Cases
from symmotbf.learning.parameters.estimator import Estimator, Goal, Prior, Values
from symmotbf.model.conditionals import ExpressionCPD, TabularCPD
from symmotbf.model.cpd import CPD
from symmotbf.model.tree import TreeCPD


class Boxed(Estimator):
    """A tree, or a form that is stepwise in its parents, as a stack of `leaves`."""

    def __init__(self, template: Any) -> None:
        super().__init__(template)
        self._form: Form = template._floats
        self.basis = self._form.bases.get(template.child.name)
        self.leaves = self._form.coefficients.reshape(-1, self._form.coefficients.shape[-1])

    @property
    def shape(self) -> Any:
        bases = [self._form.bases.get(name) for name in self._form.names]
        tree = getattr(self.template, "tree", None)
        return type(self), self._form.coefficients.shape, bases, tree

    def leaf_of(self, cases: Cases) -> np.ndarray:
        """The leaf of each case."""
        template = self.template
        parents = {parent.name: cases.columns[parent.name] for parent in template.parents}
        shape = np.broadcast_shapes(*(column.shape for column in parents.values()))
        columns = {name: np.broadcast_to(column, shape).ravel() for name, column in parents.items()}
        find = template.leaves_of if isinstance(template, TreeCPD) else template._rows
        return cases.flat(find(columns, math.prod(shape)).reshape(shape))

    def with_leaves(self, leaves: np.ndarray) -> Any:
        template = self.template
        if isinstance(template, TreeCPD):
            return template._replaced(leaves=leaves, basis=self.basis)
        shaped = leaves.reshape(self._form.coefficients.shape)
        cpd = template._with_form(self._form.with_coefficients(shaped))
        return cpd._replaced(_source=None) if isinstance(cpd, ExpressionCPD) else cpd


class Frequencies(Boxed):
    """A discrete child: each leaf is its counts, plus the prior's, normalised."""

    parts = ("probabilities",)

    def __init__(self, template: Any) -> None:
        super().__init__(template)
        self.start = {"probabilities": self.leaves}

    def statistics(self, cases: Cases) -> np.ndarray:
        entries = self.leaf_of(cases) * self.leaves.shape[1] + cases.codes([self.template.child])
        counts = np.bincount(entries, cases.weights.ravel(), self.leaves.size)
        return counts.reshape(self.leaves.shape)

    def maximized(self, values: Values, statistics: Sequence[Any], goal: Goal) -> Values:
        prior = np.full(self.leaves.shape, goal.prior.count(self.leaves.size))
        unseen = 1 / self.leaves.shape[1] if goal.is_last else values["probabilities"]
        return from_counts(sum(statistics, prior), unseen)

    def needs_no_cases(self, prior: Prior) -> bool:
        return prior.count(1) > 0

    def log_prior(self, values: Values, prior: Prior) -> float:
        return float(xlogy(prior.count(self.leaves.size), values["probabilities"]).sum())

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        draws = rng.standard_exponential(self.leaves.shape)
        if keep_zeros or not isinstance(self.template, TabularCPD | TreeCPD):
            draws *= self.leaves > 0
        return {"probabilities": draws / draws.sum(axis=1, keepdims=True)}

    def cpd(self, values: Values) -> CPD:
        cpd = self.with_leaves(values["probabilities"])
        if not isinstance(cpd, TabularCPD):
            return cpd
        counts = values.get("counts")
        shape = self._form.coefficients.shape
        return cpd._replaced(counts=None if counts is None else counts.reshape(shape))


def from_counts(counts: np.ndarray, unseen: Any) -> Values:
    """Rows of counts normalised; `unseen` stands for a row that has none."""
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.where(totals > 0, counts / np.where(totals > 0, totals, 1), unseen)
    return {"probabilities": shares, "counts": counts}
