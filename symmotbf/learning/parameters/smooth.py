"""The M-step of a `SmoothCPD`: it is learned again from its weighted cases.

Its curves, normals and knots all follow the cases, so it can go wherever they lie within its
variables' domains. CPDs that are refitted together share their knots and their budget, as in `fit`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.conditionals.budget import finished
from symmotbf.learning.conditionals.smooth import Draft
from symmotbf.learning.data.table import Table
from symmotbf.learning.learner import Drafter
from symmotbf.learning.parameters.m_step import (
    NEGLIGIBLE,
    MStep,
    Settings,
    Values,
    are_repeats,
    as_repeats,
)
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.additive import Additive, Term
from symmotbf.model.cpds.smooth import SmoothCPD
from symmotbf.model.model import Model


class _WeightedRows(NamedTuple):
    columns: list[np.ndarray]  # of the parents, and then the child
    weights: Floats


class SmoothMStep(MStep[_WeightedRows]):
    parts = ("regressions",)
    template: SmoothCPD

    def __init__(self, template: SmoothCPD) -> None:
        super().__init__(template)
        self.start = {"regressions": template}

    @property
    def shape(self) -> object:
        return type(self), [replace(variable, name="") for variable in self.template.variables]

    def statistics(self, cases: Cases) -> _WeightedRows:
        weights = cases.weights.ravel()
        kept: Ints = np.flatnonzero(weights > NEGLIGIBLE)
        if are_repeats(weights):  # knots and features go by the rows themselves
            kept, weights = as_repeats(weights), np.ones(len(weights))
        columns = [cases.flat(cases.columns[v.name])[kept] for v in self.template.variables]
        return _WeightedRows(columns, weights[kept])

    def maximized(
        self, values: Values, statistics: Sequence[_WeightedRows], settings: Settings
    ) -> Values:
        """A draft, which `with_knots` completes."""
        variables, child = self.template.variables, len(self.template.parents)
        columns = list(
            map(np.concatenate, zip(*(rows.columns for rows in statistics), strict=True))
        )
        for variable, x in zip(variables, columns, strict=True):
            if isinstance(variable, Continuous):
                low, high = variable.ends(False)
                if len(outside := x[(x < low) | (x > high)]):
                    raise SymMoTBFError(
                        f"the column {variable.name!r} has the value {outside[0]}, at which the "
                        "template's density is zero; give its CPD a wider support"
                    )
        weights = np.concatenate([rows.weights for rows in statistics])
        table = Table.of_columns(variables, columns, dict.fromkeys(range(child + 1), weights))
        return {"draft": Drafter(table).draft(child, range(child), self.template.limits.entries)}

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        """The template, with a random effect of each input on every location and logit."""

        def shaken(functions: Additive, scales: Floats) -> Additive:
            sizes = {t.inputs: t.tables.shape[1] for t in functions.terms if len(t.inputs) == 1}
            terms = (
                Term(inputs, np.diag(scales), _random_effects(rng, len(scales), size))
                for inputs, size in sizes.items()
            )
            intercepts = functions.intercepts + scales * rng.standard_normal(len(scales)) / 2
            return Additive(intercepts, (*functions.terms, *terms))

        cpd, mixtures = self.template, []
        for experts in cpd.mixtures:
            _, logs, _ = np.split(experts.functions.intercepts, 3)
            scales = np.concatenate([np.exp(logs), 0 * logs, 0 * logs + 1])
            mixtures.append(experts._replace(functions=shaken(experts.functions, scales)))
        classes = cpd.classes and shaken(cpd.classes, np.ones(len(cpd.classes.intercepts)))
        return {"regressions": cpd.replaced(classes=classes, mixtures=mixtures)}

    def cpd(self, values: Values) -> CPD:
        cpd, own = values["regressions"], self.template
        return cpd if cpd.child is own.child else cpd.replaced(child=own.child, parents=own.parents)


def _random_effects(rng: np.random.Generator, count: int, size: int) -> Floats:
    """Centred random walks of about unit spread, which suit states as well as knots."""
    walks = rng.standard_normal((count, size)).cumsum(axis=1) * np.sqrt(3 / size)
    return walks - walks.mean(axis=1, keepdims=True)


def with_knots(model: Model, estimate: dict[Name, Values]) -> dict[Name, Values]:
    """The estimate, with all its drafts made into CPDs together."""
    drafts: dict[Name, Draft] = {n: own["draft"] for n, own in estimate.items() if "draft" in own}
    if not drafts:
        return estimate
    others = [cpd.variables for cpd in model.cpds if cpd.child.name not in drafts]
    cpds = finished(list(drafts.values()), others, *model[next(iter(drafts))].limits)
    return estimate | {name: {"regressions": cpds[name]} for name in drafts}
