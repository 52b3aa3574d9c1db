"""A shortcut for well-conditioned networks of Gaussians alone: one QR factorisation.

Each CPD is a row of a least-squares problem in the hidden values `x` and the observed ones `e`,
with a one for the intercept. Once that is triangular, `R x + S e = noise` and `T e = noise`, the
posterior has the mean `-R⁻¹ S e` and the covariance root `R⁻¹`, for any values of `e`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.gaussian.posteriors import CERTAIN, NO_STATES
from symmotbf.inference.exact.gaussian.requirements import require_values
from symmotbf.inference.exact.query import Query
from symmotbf.inference.planning.schedule import Problem, Schedule, Step, multiply_all
from symmotbf.model.cpds.gaussian import LOG_ROOT_TWO_PI, regression_of
from symmotbf.model.mixtures.distributions import mixture_of
from symmotbf.model.mixtures.normals import Normals

# Up to so many variables a dense matrix is quicker than rotations: always, and if cliques are wide.
_FEW, _FEW_IF_WIDE = 400, 2500
# How far a deviation may exceed its value given all other variables; about so much is lost.
_MAX_INFLATION = 1e3
_LEAST_VARIANCE = 1e-100


class NotDense(Exception):
    """The query is for the general route."""


class DenseGaussians:
    """Answers a query on Gaussian CPDs with noise, no discrete parent and no interval."""

    def __init__(self, query: Query) -> None:
        self.query, findings = query, query.findings
        forms, cpds = query.factors
        if forms or findings.weights or findings.arithmetic.held_exactly:
            raise NotDense
        hidden = [name for name in query.names if name not in findings.points]
        self._observed, count = list(findings.points), len(hidden)
        ids = {name: column for column, name in enumerate([*hidden, *self._observed])}
        matrix, log_height = _whitened(cpds, ids, query)
        triangle = np.triu(lapack.dgeqrf(matrix, lwork=32 * len(ids) + 32)[0])
        roots, is_singular = lapack.dtrtri(triangle[:count, :count])
        with np.errstate(all="ignore"):
            deviations = np.sqrt(np.einsum("ij,ij->i", roots, roots))
            inflation = deviations * np.sqrt(np.einsum("ij,ij->j", matrix, matrix))[:count]
        if is_singular or not inflation.max() <= _MAX_INFLATION:
            raise NotDense
        self._gains, self._misfits = (
            -roots @ triangle[:count, count:],
            triangle[count:, count:].copy(),
        )
        volume = np.log(abs(triangle.diagonal()[:count])).sum() - count * LOG_ROOT_TWO_PI
        self._log_height = log_height - float(volume)
        variables, alone = query.model.variables, deviations.reshape(-1, 1, 1, 1)
        self._groups = []
        for group in query.groups:
            first, *others = rows = [ids[name] for name in group]
            self._groups.append(
                (
                    [variables[name] for name in group],
                    rows if others else slice(first, first + 1),
                    roots[None, rows] if others else alone[first],
                )
            )
        self.schedule = Schedule(Problem(query.max_entries, hidden, [1] * count))
        self.schedule.order = list(range(count))
        self.schedule.steps = [Step(range(len(cpds)), range(count), matrix.size)]

    def _values(self, findings: Findings) -> np.ndarray | None:
        values = [*(float(findings.points[name]) for name in self._observed), 1.0]
        return np.array(values) if all(map(math.isfinite, values)) else None

    @np.errstate(over="ignore")
    def total(self, findings: Findings) -> Total:
        if (values := self._values(findings)) is None:
            return Total(0.0)
        return Total(1.0, self._log_height - float(((self._misfits @ values) ** 2).sum()) / 2)

    def posteriors(self, findings: Findings) -> list[Any]:
        require_values(findings)
        if (values := self._values(findings)) is None:
            raise findings.impossible(self.query.model)
        means, weights = (self._gains @ values)[None], CERTAIN[0]
        return [
            mixture_of(variables, NO_STATES, weights, Normals(means[:, rows], roots))
            for variables, rows, roots in self._groups
        ]


def _whitened(cpds: list[Any], ids: dict, query: Query) -> tuple[np.ndarray, float]:
    """The CPDs' equations, in units of their deviations; and the log of their joint peak."""
    size, arcs = len(cpds), sum([len(cpd.parents) for cpd in cpds])
    is_sparse = arcs < size and query.scheduler is not multiply_all
    if size > (_FEW if is_sparse else _FEW_IF_WIDE) or size * len(ids) > query.max_entries:
        raise NotDense
    regressions: list[Any] = list(map(regression_of, cpds))
    if any(regression is None or regression.variance.ndim for regression in regressions):
        raise NotDense
    intercepts, weights, variances = zip(*regressions, strict=True)
    if (variance := np.array(variances)).min() < _LEAST_VARIANCE:
        raise NotDense
    matrix, rows = np.zeros((size, len(ids) + 1), order="F"), np.arange(size)
    parents = [ids[parent.name] for cpd in cpds for parent in cpd.parents]
    matrix[rows.repeat(list(map(len, weights))), parents] = np.concatenate(weights)
    matrix[rows, [ids[cpd.child.name] for cpd in cpds]] = -1
    matrix[:, -1] = intercepts
    matrix /= np.sqrt(variance)[:, None]
    return matrix, -float(np.log(variance).sum()) / 2 - size * LOG_ROOT_TWO_PI
