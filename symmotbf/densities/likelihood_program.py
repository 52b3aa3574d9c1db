"""The convex program behind a joint MOP or MTE: maximum likelihood on a certified cone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cvxopt
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from symmotbf.densities.programs import FLOOR, REMEDY
from symmotbf.densities.tensors import Kronecker
from symmotbf.errors import SymMoTBFError

_PREVIEW_GAP = 1e-3  # From the optimum, in nats a row.
_GAP = 1e-6
_MAX_STEPS = 60
_OPTIONS = {"show_progress": False, "abstol": _GAP, "reltol": 0.0, "feastol": 1e-6}


class Preview(NamedTuple):
    """`freedom` counts the directions in which the binding constraints let the fit move."""

    coefficients: np.ndarray
    freedom: float


@dataclass(frozen=True)
class LikelihoodProgram:
    """Maximise Σ shares·log(design·a) subject to controls·a ≥ FLOOR and a₀ = 1.

    a = (1, 0, …) is the uniform density, so the program is always strictly feasible.
    """

    shares: np.ndarray
    design: Kronecker
    controls: Kronecker

    def log_likelihood(self, coefficients: np.ndarray) -> float:
        return float(self.shares @ np.log(self.design @ coefficients))

    @cached_property
    def preview(self) -> Preview:
        """Nearly the solution, by a primal-dual method: cheap enough to rank many sizes.

        Each bin's density and each constraint's slack has a multiplier. At the optimum the
        product of the two is the bin's share, or zero for a constraint.
        """
        design, controls, bins = self.design, self.controls, len(self.shares)
        a = np.eye(1, design.shape[1])[0]
        if len(a) == 1:
            return Preview(a, 0.0)

        def both(vector: np.ndarray) -> np.ndarray:
            return np.append(design @ vector, controls @ vector)

        count = controls.shape[0]
        values = both(a) - np.repeat([0, FLOOR], [bins, count])
        duals = np.append(self.shares + 1 / bins, np.full(count, 1 / count))
        for _ in range(_MAX_STEPS):
            ratios = duals / values
            curvature = design.gram(ratios[:bins])
            solve = _solver(curvature + controls.gram(ratios[bins:]))
            gap = np.abs(duals * values - np.append(self.shares, np.zeros(count))).sum()
            if gap < _PREVIEW_GAP:
                break
            # Mehrotra's predictor aims at the optimum, and his corrector as near it as is safe.
            products = np.append(self.shares, np.zeros(count))
            for is_predictor in (True, False):
                aims = products / values
                step = solve(design.transposed(aims[:bins]) + controls.transposed(aims[bins:]))
                change = both(step)
                dual_change = aims - duals - ratios * change
                length = min(_reach(values, change), _reach(duals, dual_change))
                if is_predictor:
                    products += max(1 - length, 0.1) ** 2 * gap / len(values)
                    products -= length * change * dual_change
            a, values = a + length * step, values + length * change
            duals = duals + length * dual_change
        return Preview(a, float(np.trace(solve(curvature))))

    def solve(self) -> np.ndarray:
        """The solution, by Newton steps from the preview: each a quadratic program for cvxopt."""
        a = self.preview.coefficients
        while len(a) > 1:
            target, start = self._newton_point(a), self.log_likelihood(a)
            a = max((a + t * (target - a) for t in (0, 0.25, 0.5, 1)), key=self.log_likelihood)
            if self.log_likelihood(a) - start < _PREVIEW_GAP:
                break
        return a

    def _newton_point(self, a: np.ndarray) -> np.ndarray:
        """The feasible maximum of the log-likelihood's quadratic expansion at `a`."""
        controls, density = self.controls, self.design @ a
        curvature = self.design.gram(self.shares / density**2)
        gradient = self.design.transposed(self.shares / density)

        def constraints(
            u: Any, v: Any, alpha: float = 1, beta: float = 0, trans: str = "N"
        ) -> None:
            product = controls @ _padded(u) if trans == "N" else controls.transposed(_flat(u))[1:]
            _flat(v)[:] = beta * _flat(v) - alpha * product

        def kkt_solver(scaling: Any) -> Callable[..., None]:
            inverse = _flat(scaling["di"])
            solve = _solver(curvature + controls.gram(inverse**2))

            def in_place(x: Any, _: Any, z: Any) -> None:
                step = solve(_padded(x) - controls.transposed(inverse**2 * _flat(z)))
                _flat(x)[:], _flat(z)[:] = step[1:], -inverse * (controls @ step + _flat(z))

            return in_place

        # As callbacks, the constraints are never built as one dense matrix.
        answer = cvxopt.solvers.coneqp(
            cvxopt.matrix(curvature[1:, 1:]),
            cvxopt.matrix(-gradient[1:]),
            constraints,
            cvxopt.matrix(controls @ a - FLOOR),
            kktsolver=kkt_solver,
            options=_OPTIONS,
        )
        if answer["status"] != "optimal":
            raise SymMoTBFError(
                f"cvxopt failed to fit the joint density (status {answer['status']!r}); {REMEDY}"
            )
        point = a + _padded(answer["x"])
        # Step toward the uniform density just far enough to undo the solver's tolerance.
        point[1:] /= max(1.0, (1 - (controls @ point).min()) / (1 - FLOOR))
        return point


def _solver(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The solver of a positive definite system, with the first unknown held at zero."""
    matrix[0] = matrix[:, 0] = 0
    # The ridge outweighs rounding, which could otherwise make the matrix indefinite.
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-12))
    matrix[0, 0] = 1
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)

    def solve(right: np.ndarray) -> np.ndarray:
        solution = cho_solve(factor, right, check_finite=False)
        solution[0] = 0
        return solution

    return solve


def _reach(values: np.ndarray, change: np.ndarray) -> float:
    """The share of a change, at most all of it, that leaves positive values clear of zero."""
    return 0.99 / max(0.99, -(change / values).min())


def _flat(vector: Any) -> np.ndarray:
    """A writable view of a cvxopt vector."""
    return np.asarray(vector)[:, 0]


def _padded(vector: Any) -> np.ndarray:
    """A cvxopt vector of changes, after the zero change of the constant."""
    return np.append(0.0, _flat(vector))
