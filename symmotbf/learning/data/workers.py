"""The threads and the progress bar that all learners share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, Self, TypeVar

from symmotbf.errors import SymMoTBFError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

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
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise SymMoTBFError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
        self._n_jobs, self._unit = n_jobs, unit
        self._show_at = time.monotonic() + quiet_seconds(progress)
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def map(self, step: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """The results in order, the same for any number of threads."""
        items = list(items)
        results: Iterable[_Result] = map(step, items)
        # joblib polls for results, which costs more than a few small steps do.
        if self._n_jobs not in (None, 1) and len(items) > 3:
            from joblib import Parallel, delayed

            parallel = Parallel(self._n_jobs, prefer="threads", return_as="generator")
            results = parallel(map(delayed(step), items))
        return [self.counted(result) for result in results]

    def counted(self, result: _Result) -> _Result:
        """Count one step, and pass its result on."""
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        elif time.monotonic() >= self._show_at:
            from tqdm import tqdm

            self._bar = tqdm(desc="Learning", unit=f" {self._unit}", initial=self._done)
        return result
