"""The convex program behind a joint MOP or MTE: maximum likelihood, with the density above a floor.

A primal-dual interior-point method comes near the optimum for each size that is tried, and cvxopt
finishes the one that is kept. Neither builds the constraints, a Kronecker product, as a matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxopt
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from symmotbf.algebra.numbers import Floats
from symmotbf.densities.programs import FLOOR, REMEDY
from symmotbf.densities.tensors import Kronecker
from symmotbf.errors import SymMoTBFError

# Duality gaps, in nats a row: enough to rank sizes, and what is asked of cvxopt.
_ROUGH_GAP, _GAP = 1e-3, 1e-6
_MAX_STEPS = 60  # Only a safeguard: the rough solution is feasible after any number.
_TO_BOUNDARY = 0.99  # The share of the way to a constraint that one step may go.
_OPTIONS = {"show_progress": False, "abstol": _GAP, "reltol": 0.0, "feastol": 1e-6}


class RoughSolution(NamedTuple):
    """Nearly optimal coefficients, and the effective number of them that is free.

    That is tr((H + B)⁻¹H), for the Hessians H of the likelihood and B of the constraints' barrier.
    """

    coefficients: Floats
    degrees_of_freedom: float


@dataclass(frozen=True)
class LikelihoodProgram:
    """Maximise Σ shares·log(design·a) subject to controls·a ≥ FLOOR and a₀ = 1.

    `shares` are the sample's frequencies in bins, `design` gives the mean density in each bin, and
    `controls` the Bernstein coefficients, the least of which bounds the density from below.
    a = (1, 0, …) is the uniform density, so the program is always strictly feasible.
    """

    shares: Floats
    design: Kronecker
    controls: Kronecker

    def log_likelihood(self, coefficients: Floats) -> float:
        return float(self.shares @ np.log(self.design @ coefficients))

    @cached_property
    def rough_solution(self) -> RoughSolution:
        """Nearly the solution, by Mehrotra's predictor-corrector method, for ranking sizes.

        Each bin's density and each constraint's slack has a multiplier. At the optimum the
        product of the two is the bin's share, or zero for a constraint.

        With cvxopt alone, a 5 × 5 fit takes twice as long, and one that chooses its sizes eight
        times as long or more.
        """
        design, controls, bins = self.design, self.controls, len(self.shares)
        a = np.eye(1, design.shape[1])[0]
        if len(a) == 1:
            return RoughSolution(a, 0.0)

        def both(vector: Floats) -> Floats:
            return np.append(design @ vector, controls @ vector)

        count = controls.shape[0]
        values = both(a) - np.repeat([0, FLOOR], [bins, count])
        duals = np.append(self.shares + 1 / bins, np.full(count, 1 / count))
        for _ in range(_MAX_STEPS):
            ratios = duals / values
            curvature = design.gram(ratios[:bins])
            solve = _solver(curvature + controls.gram(ratios[bins:]))
            gap = np.abs(duals * values - np.append(self.shares, np.zeros(count))).sum()
            if gap < _ROUGH_GAP:
                break
            # The predictor aims at the optimum, and the corrector as near it as is safe.
            products = np.append(self.shares, np.zeros(count))
            for is_predictor in (True, False):
                aims = products / values
                step = solve(design.transposed(aims[:bins]) + controls.transposed(aims[bins:]))
                change = both(step)
                dual_change = aims - duals - ratios * change
                length = min(_step_length(values, change), _step_length(duals, dual_change))
                if is_predictor:
                    products += max(1 - length, 0.1) ** 2 * gap / len(values)
                    products -= length * change * dual_change
            a, values = a + length * step, values + length * change
            duals = duals + length * dual_change
        return RoughSolution(a, float(np.trace(solve(curvature))))

    def solve(self) -> Floats:
        """The solution, by Newton steps from the rough one: each a quadratic program for cvxopt."""
        a = self.rough_solution.coefficients
        while len(a) > 1:
            target, start = self._newton_point(a), self.log_likelihood(a)
            a = max((a + t * (target - a) for t in (0, 0.25, 0.5, 1)), key=self.log_likelihood)
            if self.log_likelihood(a) - start < _ROUGH_GAP:
                break
        return a

    def _newton_point(self, a: Floats) -> Floats:
        """The feasible maximum of the log-likelihood's quadratic expansion at `a`."""
        controls, density = self.controls, self.design @ a
        curvature = self.design.gram(self.shares / density**2)
        gradient = self.design.transposed(self.shares / density)

        def constraints(
            u: cvxopt.matrix, v: cvxopt.matrix, alpha: float = 1, beta: float = 0, trans: str = "N"
        ) -> None:
            product = controls @ _padded(u) if trans == "N" else controls.transposed(_flat(u))[1:]
            _flat(v)[:] = beta * _flat(v) - alpha * product

        def kkt_solver(scaling: dict[str, cvxopt.matrix]) -> Callable[..., None]:
            inverse = _flat(scaling["di"])
            solve = _solver(curvature + controls.gram(inverse**2))

            def in_place(x: cvxopt.matrix, _: cvxopt.matrix, z: cvxopt.matrix) -> None:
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


def _solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """The solver of a positive definite system, with the first unknown held at zero."""
    matrix[0] = matrix[:, 0] = 0
    # The ridge outweighs rounding, which could otherwise make the matrix indefinite.
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-12))
    matrix[0, 0] = 1
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)

    def solve(right: Floats) -> Floats:
        solution = cho_solve(factor, right, check_finite=False)
        solution[0] = 0
        return solution

    return solve


def _step_length(values: Floats, change: Floats) -> float:
    """The share of a change, at most all of it, that leaves positive values clear of zero."""
    return _TO_BOUNDARY / max(_TO_BOUNDARY, -(change / values).min())


def _flat(vector: cvxopt.matrix) -> Floats:
    """A writable view of a cvxopt vector."""
    return np.asarray(vector)[:, 0]


def _padded(vector: cvxopt.matrix) -> Floats:
    """A cvxopt vector of changes, after the zero change of the constant."""
    return np.append(0.0, _flat(vector))
