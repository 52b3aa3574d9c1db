"""The workers and the progress bar that all learners share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from symmotbf.inference.batch.jobs import Item, Result, in_jobs, job_count

_QUIET_SECONDS = 5  # work that ends sooner needs no progress bar


def quiet_seconds(progress: bool | None) -> float:
    """How long work goes on before its progress bar appears."""
    return _QUIET_SECONDS if progress is None else 0 if progress else math.inf


class Workers:
    """Runs batches of independent steps, and counts them on a progress bar.

    `n_jobs` is joblib's number of workers: threads, unless `joblib.parallel_config` names another
    backend, so a step may run on copies of what it uses. With `progress=None` the bar appears only
    once the work has lasted a few seconds.
    """

    def __init__(
        self, n_jobs: int | None = None, progress: bool | None = None, unit: str = "families"
    ) -> None:
        self._n_jobs, self._unit = job_count(n_jobs), unit
        self._show_at = time.monotonic() + quiet_seconds(progress)
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def map(self, step: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results of short steps in order, the same for any workers."""
        items = list(items)
        # joblib polls for results, which costs more than a few small steps do.
        n_jobs = self._n_jobs if len(items) > 3 else 1
        return [self.counted(result) for result in in_jobs(step, items, n_jobs, "threads")]

    def map_long(self, step: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """As `map`, for steps long enough to repay joblib's default of processes."""
        return [self.counted(result) for result in in_jobs(step, items, self._n_jobs)]

    def counted(self, result: Result) -> Result:
        """Count one step, and pass its result on."""
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        elif time.monotonic() >= self._show_at:
            from tqdm import tqdm

            self._bar = tqdm(desc="Learning", unit=f" {self._unit}", initial=self._done)
        return result
