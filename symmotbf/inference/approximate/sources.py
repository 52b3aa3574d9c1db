"""The sample that exact answers are checked against, which is drawn from translations' sources."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.approximate.defensive import with_proposals
from symmotbf.inference.approximate.forward import ForwardSampling, WeightedSample, log_weights
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.configurations import draw_ancestors
from symmotbf.model.cpd import CPD
from symmotbf.model.model import Model

_ROWS_PER_PROBE = 4  # Posterior draws cost more than forward ones, and fewer of them will do.


class _Untranslated(CPD):
    """A CPD as it was before its translation, over the variables that it has now."""

    def __init__(self, cpd: Any) -> None:
        super().__init__(cpd.child, cpd.parents)
        self.original = cpd.source

    def log_density(self, columns: Columns) -> Floats:
        return self.original.log_density(columns)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.original.draw(columns, size, rng)


class SourceSampling(ForwardSampling):
    def __init__(self, network: Model, size: int, rng: Any) -> None:
        self._exact = network
        cpds = (_Untranslated(c) if getattr(c, "source", None) else c for c in network.cpds)
        super().__init__(Model(cpds), size, rng)

    def unseen_weight(self, sample: WeightedSample, findings: Findings) -> float:
        """How much heavier than its own a draw that the sample missed could be.

        No sample can show that of itself, so draws from the exact posterior are weighed. Those
        that are heavier count as the heaviest of them, or as their whole share if that is less.
        What they too may have missed counts as one of them.
        """
        if not (findings.points or findings.weights):
            return 0.0
        size = math.ceil(self.size / _ROWS_PER_PROBE)
        try:
            probes = draw_ancestors(self._exact, findings, size, self._generator().spawn(1)[0])
        except SymMoTBFError:  # as where the posterior has numbers but no formula
            return max(sample.unseen, 1 / size)
        proposed = with_proposals(self.network, findings)
        logs = log_weights(proposed, findings, probes, size) - sample.log_evidence
        weights = np.exp(np.minimum(logs - math.log(self.size), 0))
        is_heavier = weights > sample.weights.max()
        return min(weights.max(), is_heavier.mean()) + 1 / size
