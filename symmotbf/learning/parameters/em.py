"""Expectation–maximisation (Dempster, Laird and Rubin, 1977), from several starts.

The E-step completes each row by exact inference under the current estimate, and the M-step fits
each CPD to those weighted completions. That never lowers the likelihood of what was observed, but
may stop at a local maximum.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import gaps
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Name
from symmotbf.checks import check_amount, check_count, generator
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError
from symmotbf.inference.batch.expectations import expectations_of
from symmotbf.learning.data.workers import Workers, quiet_seconds
from symmotbf.learning.parameters.complete import statistics_of
from symmotbf.learning.parameters.expansion import expanded, hidden_factors
from symmotbf.learning.parameters.m_step import DirichletPrior
from symmotbf.learning.parameters.refit import Refit
from symmotbf.learning.parameters.space import Estimate
from symmotbf.model.model import Model


class EMRun(NamedTuple):
    """Where one start led, and the objective on the way."""

    estimate: Estimate
    history: list[float]
    converged: bool

    @property
    def rank(self) -> tuple[bool, float]:
        """A Gaussian that has shrunk onto a point has no bound on its likelihood, so ranks last."""
        is_collapsed = any(values.get("is_collapsed") for values in self.estimate.values())
        return not is_collapsed, self.history[-1]


class ExpectationMaximization:
    """EM on a frame's distinct rows, whose inference is planned once for all starts."""

    def __init__(self, refit: Refit, prior: DirichletPrior, work: Workers) -> None:
        imagined = refit.unreached()
        self.space = space = refit.space(imagined)
        self.prior, self.work, self.columns = prior, work, refit.columns
        self._imagined = statistics_of(space, imagined)
        self._factors = hidden_factors(space, self.columns)
        self._summaries = space.summaries | {n: space.m_steps[n].statistics for n in self._factors}
        if all(gaps(column).all() for column in self.columns.values()):
            raise SymMoTBFError("the frame has no observed value to learn from")
        table = pd.DataFrame(dict(enumerate(self.columns.values())))
        copies = table.groupby(list(table), sort=False, dropna=False).ngroup()
        _, first, which = np.unique(copies, return_index=True, return_inverse=True)
        self.labels, counts = refit.labels[first], np.bincount(which, refit.weights)
        distinct = {name: column[first] for name, column in self.columns.items()}
        self.expectations = expectations_of(space.model, distinct, counts.astype(float))

    def e_step(self, estimate: Estimate) -> tuple[Floats, Mapping[Name, list]]:
        """The E-step: each distinct row's log density, and the expected statistics."""
        model = Model(self.space.cpds(estimate), self.space.model.max_entries)
        logs, found = self.expectations.under(model, self._summaries, self.work.map)
        return logs, {
            name: own and own + self._imagined.get(name, []) for name, own in found.items()
        }

    def run(
        self, estimate: Estimate, max_iter: int, tolerance: float, report: Callable[[float], None]
    ) -> EMRun:
        """Iterate until a step gains less than `tolerance` a row. One that loses is not taken."""
        counts = self.expectations.counts

        def objective(logs: Floats, estimate: Estimate) -> float:
            return float(counts @ logs) + self.space.log_prior(estimate, self.prior)

        logs, statistics = self.e_step(estimate)
        if not (is_possible := logs > -np.inf).all():
            raise ImpossibleEvidenceError(
                f"the row {self.labels[is_possible.argmin()]!r} is impossible in the starting "
                "network, and EM cannot raise a zero; start from randomize(), widen the support, "
                "or drop the row"
            )
        history = [objective(logs, estimate)]
        for _ in range(max_iter):
            updated = self.space.maximized(estimate, statistics, self.prior, is_full=False)
            updated = expanded(self.space, updated, self._factors, statistics)
            logs, statistics = self.e_step(updated)
            gain = (value := objective(logs, updated)) - history[-1]
            if gain >= 0 or history[-1] == value:
                estimate = updated
                history.append(value)
                report(value)
            if not gain > tolerance * counts.sum():
                return EMRun(estimate, history, True)
        return EMRun(estimate, history, False)


def runs_of_em(
    em: ExpectationMaximization,
    max_iter: int,
    tolerance: float,
    restarts: int,
    rng: Any,
    progress: bool | None,
) -> list[EMRun]:
    """A run from the model's own values, and one from each random start."""
    from tqdm import tqdm

    check_count("max_iter", max_iter, least=0)
    check_count("restarts", restarts, least=0)
    check_amount("tolerance", tolerance)
    space, source, runs = em.space, generator(rng), []
    total = max_iter * (restarts + 1)
    with tqdm(desc="EM", total=total, delay=quiet_seconds(progress)) as bar:

        def report(value: float) -> None:
            bar.set_postfix_str(f"log-likelihood {value:.8g}", refresh=False)
            bar.update()

        for attempt in range(restarts + 1):
            start = space.randomized(source, em.columns, True) if attempt else space.start()
            runs.append(em.run(start, max_iter, tolerance, report))
            bar.update(max_iter + 1 - len(runs[-1].history))
    return runs
