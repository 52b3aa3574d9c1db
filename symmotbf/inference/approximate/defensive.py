"""Forward draws with rare causes among them.

A rare state that explains the evidence would be missed, or drawn once with most of the weight.
So a few draws of each discrete cause are uniform, and the weights make up for that. This is a
defensive mixture (Hesterberg, 1995).
"""

from __future__ import annotations

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete
from symmotbf.inference.evidence import Findings
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.model import Model

_UNIFORM_SHARE = 0.04  # of the rows, shared among the causes: at most this much precision is lost


class Proposal(CPD):
    """A discrete CPD that is drawn from with a `least` chance of each state."""

    child: Discrete

    def __init__(self, cpd: CPD, least: float) -> None:
        super().__init__(cpd.child, cpd.parents)
        self.original, self.least, self.share = cpd, least, least * len(self.child.states)

    def log_density(self, columns: Columns) -> Floats:
        return self.original.log_density(columns)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        drawn = np.array(self.original.draw(columns, size, rng))
        rows = rng.choice(size, rng.binomial(size, self.share), replace=False)
        drawn[rows] = rng.integers(len(self.child.states), size=len(rows))
        return drawn

    def log_ratio(self, columns: Columns) -> Floats:
        """The log of each state's probability over its chance of being drawn."""
        logs = self.log_density(columns)
        return logs - np.log((1 - self.share) * np.exp(logs) + self.least)


def with_proposals(model: Model, findings: Findings) -> Model:
    """The model with one for each discrete cause of the evidence that may have a rare state."""
    above = model.ancestors([*findings.points, *findings.weights])
    causes = [model[name] for name in above if name in model.codes and name not in findings.points]
    chances = (_UNIFORM_SHARE / len(causes) / len(cpd.child.states) for cpd in causes)
    pairs = zip(causes, chances, strict=True)
    proposals = {cpd: Proposal(cpd, least) for cpd, least in pairs if _may_be_rarer(cpd, least)}
    return Model(proposals.get(cpd, cpd) for cpd in model.cpds) if proposals else model


def rival_weight(model: Model, findings: Findings, columns: Columns, weights: Floats) -> float:
    """What an ordinary draw would weigh if it fitted the evidence as well as a rare state does.

    Hidden continuous causes have tails, which could do that and are drawn no more often.
    """
    proposals = [cpd for cpd in model.cpds if isinstance(cpd, Proposal)]
    above = model.ancestors([*findings.points, *findings.weights])
    if not proposals or all(name in model.codes or name in findings.points for name in above):
        return 0.0
    ratios = np.exp(np.sum([cpd.log_ratio(columns) for cpd in proposals], axis=0))
    is_rare = (ratios > 0) & (ratios < 0.5)
    return float(np.max(weights[is_rare] / ratios[is_rare], initial=0))


def _may_be_rarer(cpd: CPD, least: float) -> bool:
    """Whether a possible state may have a lower chance. An equation has only one that is."""
    if not (isinstance(cpd, FormCPD) and cpd.has_leaves):
        return not cpd.has_regions
    chances = cpd.form.as_float().coefficients
    return bool(chances[chances < least].any())
