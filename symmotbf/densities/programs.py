"""The quadratic program behind every CDF fit, and the search for its size.

A fit solves the program for many sizes, to keep one. An active-set method ranks the sizes, and
cvxopt solves the one that is kept.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import cvxopt
import numpy as np
from scipy.optimize import nnls

from symmotbf.algebra.numbers import Floats
from symmotbf.errors import SymMoTBFError

Size = TypeVar("Size")

FLOOR = 1e-3  # The least density, relative to the uniform one.
_RIDGE = 1e-9  # A pull toward the uniform density, which decides what the sample leaves open.
_OPTIONS = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-8, "feastol": 1e-8}
_ACCEPTED_EXCESS = 1e-7  # As a share of the squared error of the uniform density.
# From this many unknowns, starting afresh each round costs more than taking every constraint.
_MANY_UNKNOWNS = 64
REMEDY = "try fewer terms, or basis='spline'"


@dataclass(frozen=True)
class CDFProgram:
    """Minimise ‖z − target‖² subject to 1 + controls·z ≥ FLOOR.

    z holds whitened coefficients, in which the squared error of the CDF is a plain distance.
    `controls` maps z to Bernstein coefficients, the least of which bounds the density from below.
    z = 0 is the uniform density, so the program is always strictly feasible.
    """

    target: Floats
    controls: Floats

    @cached_property
    def rough_solution(self) -> Floats:
        """The solution by an active-set method on the dual, for ranking sizes.

        It also tells `solve` which constraints bind. With cvxopt alone, a fit that chooses its size
        takes three to four times as long, and a few programs stop short of the optimum.
        """
        if self._is_feasible(self.target):
            return self.target
        normals, bounds, target, scale = self._scaled
        # Few constraints bind: start from a spread of them, and add a spread of those broken.
        batch = 3 * len(target) if len(target) < _MANY_UNKNOWNS else len(bounds) + 1
        working = np.zeros(len(bounds), dtype=bool)
        working[:: 1 + len(bounds) // batch] = True
        while True:
            z = _nearest(target, normals[working], bounds[working])
            excess = np.where(working, 0, normals @ z - bounds)
            broken = np.flatnonzero(excess > 0)
            if not len(broken):
                return self._repaired(scale * z)
            working[broken[:: 1 + len(broken) // batch]] = working[excess.argmax()] = True

    def solve(self) -> Floats:
        """The solution by cvxopt, feasible to rounding and checked against the active-set one."""
        if self._is_feasible(self.target):
            return self.target
        normals, bounds, target, scale = self._scaled
        allowed = np.sum((self.rough_solution / scale - target) ** 2) + _ACCEPTED_EXCESS
        tightest = np.argsort(bounds - normals @ self.rough_solution / scale)
        # Few constraints bind, so try the tightest alone. The second try is slower and safer.
        for kept, refinement in ((tightest[: 4 * len(target)], 0), (tightest, 1)):
            arguments = map(
                cvxopt.matrix, (np.eye(len(target)), -target, normals[kept], bounds[kept])
            )
            try:
                answer = cvxopt.solvers.qp(
                    *arguments, options=_OPTIONS | {"refinement": refinement}
                )
                z = self._repaired(scale * np.array(answer["x"], dtype=float).reshape(len(target)))
            except (ArithmeticError, ValueError) as error:
                outcome = str(error)
                continue
            if np.sum((z / scale - target) ** 2) <= allowed:
                return z
            outcome = f"status {answer['status']!r}"
        raise SymMoTBFError(f"cvxopt failed to fit the CDF ({outcome}); {REMEDY}")

    def _is_feasible(self, z: Floats) -> bool:
        return 1 + (self.controls @ z).min() >= FLOOR

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats, Floats, float]:
        """The constraints as normals·z ≤ bounds, with unit normals and a target of length one."""
        scale = float(np.sqrt(self.target @ self.target))
        lengths = np.sqrt(np.einsum("ij,ij->i", self.controls, self.controls))
        # A short normal cannot bind: the solution is never longer than the target.
        binding = lengths * scale > 1 - FLOOR
        lengths = lengths[binding]
        normals = self.controls[binding] / -lengths[:, None]
        return normals, (1 - FLOOR) / (scale * lengths), self.target / scale, scale

    def _repaired(self, z: Floats) -> Floats:
        """Step toward the uniform density just far enough to undo a solver's tolerance."""
        return z / max(1.0, (self.controls @ z).min() / (FLOOR - 1))


def _nearest(target: Floats, normals: Floats, bounds: Floats) -> Floats:
    """The point nearest the target with normals·z ≤ bounds, by non-negative least squares.

    This is least distance programming: Lawson and Hanson, Solving Least Squares Problems, ch. 23.
    """
    system = np.vstack([-normals.T, normals @ target - bounds])
    unit = np.zeros(len(system))
    unit[-1] = 1
    try:
        residual = system @ nnls(system, unit, maxiter=100 * len(system) + 1000)[0] - unit
    except RuntimeError as error:
        raise SymMoTBFError(f"the fit to the CDF did not converge; {REMEDY}") from error
    return target - residual[:-1] / residual[-1]


def whiten(design: Floats) -> tuple[Floats, Floats]:
    """Matrices P and U for which ‖design·U·z − y‖² is ‖z − P·y‖² plus a constant and the ridge.

    U is upper triangular, so its leading blocks serve every smaller size too.
    """
    rows, size = design.shape
    q, r = np.linalg.qr(np.vstack([design, np.sqrt(_RIDGE * rows) * np.eye(size)]))
    return q[:rows].T, np.linalg.inv(r)


def best_size(sizes: Iterable[Size], score: Callable[[Size], float], patience: int) -> Size:
    """The size of highest score, growing until `patience` further sizes fail to improve on it."""
    scores: dict[Size, float] = {}
    for size in sizes:
        scores[size] = score(size)
        best = max(scores, key=scores.__getitem__)
        if best not in list(scores)[-patience:]:
            break
    return best
