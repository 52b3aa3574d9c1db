"""Expectation–maximisation, from several starts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symmotbf.algebra.variables import Name
from symmotbf.checks import check_amount, check_count, generator
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError
from symmotbf.inference.batch.expectations import Expectations
from symmotbf.learning.data.work import Work, quiet_seconds
from symmotbf.learning.parameters.complete import read_frame
from symmotbf.learning.parameters.estimator import Prior
from symmotbf.learning.parameters.space import Point, Space
from symmotbf.model.frames import gaps
from symmotbf.model.model import Model


class Run(NamedTuple):
    """Where one start led, and the objective on the way."""

    point: Point
    history: list[float]
    converged: bool

    @property
    def merit(self) -> tuple[bool, float]:
        """A Gaussian that has shrunk onto a point has no bound on its likelihood, so ranks last."""
        is_collapsed = any(values.get("is_collapsed") for values in self.point.values())
        return not is_collapsed, self.history[-1]


class Climber:
    """A frame's distinct rows, planned once for every iteration of every start."""

    def __init__(
        self, space: Space, frame: pd.DataFrame, prior: Prior, work: Work, unseen: str
    ) -> None:
        self.space, self.prior, self.work = space, prior, work
        self.columns = read_frame(space.model, frame, unseen)
        if all(gaps(column).all() for column in self.columns.values()):
            raise SymMoTBFError("the frame has no observed value to learn from")
        table = pd.DataFrame(dict(enumerate(self.columns.values())))
        copies = table.groupby(list(table), sort=False, dropna=False).ngroup()
        _, first, counts = np.unique(copies, return_index=True, return_counts=True)
        self.labels = frame.index[first]
        distinct = {name: column[first] for name, column in self.columns.items()}
        self.expectations = Expectations(space.model, distinct, counts.astype(float))

    def expect(self, point: Point) -> tuple[np.ndarray, Mapping[Name, list]]:
        """The E-step: each distinct row's log density, and the expected statistics."""
        model = Model(self.space.cpds(point), self.space.model.max_entries)
        return self.expectations.under(model, self.space.summaries, self.work.map)

    def climb(self, point: Point, max_iter: int, tolerance: float, tick: Callable) -> Run:
        """Iterate until a step gains less than `tolerance` a row. One that loses is not taken."""
        counts = self.expectations.counts

        def objective(logs: np.ndarray, point: Point) -> float:
            return float(counts @ logs) + self.space.log_prior(point, self.prior)

        logs, statistics = self.expect(point)
        if not (is_possible := logs > -np.inf).all():
            raise ImpossibleEvidenceError(
                f"the row {self.labels[is_possible.argmin()]!r} is impossible in the starting "
                "network, and EM cannot raise a zero; start from randomize(), widen the support, "
                "or drop the row"
            )
        history = [objective(logs, point)]
        for _ in range(max_iter):
            moved = self.space.maximized(point, statistics, self.prior, is_last=False)
            logs, statistics = self.expect(moved)
            gain = (value := objective(logs, moved)) - history[-1]
            if gain >= 0 or history[-1] == value:
                point = moved
                history.append(value)
                tick(value)
            if not gain > tolerance * counts.sum():
                return Run(point, history, True)
        return Run(point, history, False)


def runs_of_em(
    climber: Climber, max_iter: int, tolerance: float, restarts: int, rng: Any, progress: Any
) -> list[Run]:
    """A run from the model's own values, and one from each random start."""
    from tqdm import tqdm

    check_count("max_iter", max_iter, least=0)
    check_count("restarts", restarts, least=0)
    check_amount("tolerance", tolerance)
    space, source, runs = climber.space, generator(rng), []
    total = max_iter * (restarts + 1)
    with tqdm(desc="EM", total=total, delay=quiet_seconds(progress)) as bar:

        def tick(value: float) -> None:
            bar.set_postfix_str(f"log-likelihood {value:.8g}", refresh=False)
            bar.update()

        for attempt in range(restarts + 1):
            start = space.randomized(source, climber.columns, True) if attempt else space.start()
            runs.append(climber.climb(start, max_iter, tolerance, tick))
            bar.update(max_iter + 1 - len(runs[-1].history))
    return runs
