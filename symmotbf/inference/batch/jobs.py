"""Independent steps run through joblib, with whatever `joblib.parallel_config` has set."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TypeVar

from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import MultiprocessingBackend, get_active_backend

from symmotbf.errors import SymMoTBFError

Item = TypeVar("Item")
Result = TypeVar("Result")


def job_count(n_jobs: int | None) -> int:
    """`n_jobs`, or for None the configured number, which `Parallel` drops if it prefers threads."""
    if n_jobs is None:
        backend, configured = get_active_backend(prefer=None, require=None)
        return backend.default_n_jobs if configured is None else configured
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SymMoTBFError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
    return n_jobs


def in_jobs(
    step: Callable[[Item], Result], items: Iterable[Item], n_jobs: int, prefer: str | None = None
) -> Iterable[Result]:
    """`map(step, items)`. A step may run on copies of what it uses, so it must return its work."""
    if n_jobs == 1:
        return map(step, items)
    hints = {} if prefer is None else {"prefer": prefer}
    backend, _ = get_active_backend(**hints)
    if isinstance(backend, MultiprocessingBackend):  # which cannot send closures by itself
        step = wrap_non_picklable_objects(step)
    return_as = "generator" if backend.supports_return_generator else "list"
    return Parallel(n_jobs, return_as=return_as, **hints)(map(delayed(step), items))
