"""The leaves of a continuous MoTBF child, in a basis that stays as it is.

A case has the likelihood ``φ · c``, where c is its leaf's coefficients and φ holds the basis
functions' values at the child, or their masses in its cell. So the M-step is concave. Spline leaves
are mixtures, and move by their components' responsibilities. Others take Newton steps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from symmotbf.algebra import extrema
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.densities.spline import Splines
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.m_step import NEGLIGIBLE, TINY, Settings, Values
from symmotbf.learning.parameters.tables import LeafMStep
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import LeafCPD
from symmotbf.model.cpds.tree import TreeCPD

_STRENGTH_PER_COEFFICIENT = 0.05
_LEAST_STRENGTH = 1e-3  # Newton's steps need some barrier
_BARRIERS = (0.3, 0.03, 3e-3, 3e-4, 0)  # as shares of a leaf's total weight
_MAX_NEWTON_FUNCTIONS = 30  # for leaves that are mixtures of their basis functions anyway
_LIFT = 0.01  # the mass that lifts a density off zero, so that it can move there


class _SparseCases(NamedTuple):
    """Each case's leaf and weight, and the entries of its φ: how many, where, and what."""

    leaves: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray
    places: np.ndarray
    values: np.ndarray


class DensityMStep(LeafMStep[_SparseCases]):
    """Each leaf maximises its cases' likelihood, under a prior centred on the template's leaf.

    The prior keeps a density positive where it was, and its strength is an equivalent sample size.
    A tree with more coefficients than parameters gets one case for each extra coefficient.
    """

    parts = ("coefficients",)
    basis: Basis

    def __init__(self, template: LeafCPD) -> None:
        super().__init__(template)
        self.start = {"coefficients": self.leaves}
        self._measure = self.basis.measure(self.template.child.atoms_as(False))
        self._components, self._anchors = _as_mixtures(self.basis, self.leaves, self._measure)

    @property
    def n_free(self) -> int:
        """The number of parameters, if each leaf goes its own way."""
        size = self.basis.size if self._components is None else len(self._components)
        return len(self.leaves) * (size - 1)

    def statistics(self, cases: Cases) -> _SparseCases:
        child = cases.columns[self.template.child.name]
        if cases.masses is None:
            places, values = (part.T for part in self.basis.values(child.ravel()))
            child = np.arange(child.size).reshape(child.shape)
        else:
            places, values = np.indices(cases.masses.shape)[1], cases.masses
        # Many states of the hidden parents may lead to one leaf.
        keys = self.leaf_of(cases) * child.size + cases.flat(child)
        counted = cases.weights.ravel() > NEGLIGIBLE
        which, keys = pd.factorize(keys[counted])
        leaves, at = np.divmod(keys, child.size)
        weights = np.bincount(which, cases.weights.ravel()[counted], len(keys))
        used = (values != 0)[at]
        return _SparseCases(leaves, weights, used.sum(axis=1), places[at][used], values[at][used])

    def maximized(
        self, values: Values, statistics: Sequence[_SparseCases], settings: Settings
    ) -> Values:
        sample = _SparseCases(*map(np.concatenate, zip(*statistics, strict=True)))
        old = values["coefficients"]
        likelihoods = _Likelihoods(sample, old.shape)
        if settings.is_full and not (likelihoods.of(old) > 0).all():
            raise SymMoTBFError(
                f"the column {self.template.child.name!r} has a value at which the template's "
                "density is zero; give its CPD a wider support"
            )
        is_smoothed = settings.prior.pseudocount != 0
        surplus = self.n_free - self.template.n_parameters
        strength = max(_STRENGTH_PER_COEFFICIENT * self.n_free, surplus) / len(old) * is_smoothed
        if self._components is None:
            new = old.copy()
            for leaf in np.unique(sample.leaves):
                own = np.flatnonzero(sample.leaves == leaf)
                cases = likelihoods.functions[own].toarray(), sample.weights[own]
                new[leaf] = self._by_newton(
                    leaf, old[leaf], *cases, strength, 50 if settings.is_full else 6
                )
            found = {"coefficients": new}
        else:
            values = {"shares": self._anchors, **values}
            shares = values["shares"]
            for _ in range(300 if settings.is_full else 4):
                gradient = likelihoods.gradient(shares @ self._components) @ self._components.T
                counts = shares * gradient + (strength or NEGLIGIBLE) * self._anchors
                shares = counts / counts.sum(axis=1, keepdims=True)
            found = {"coefficients": shares @ self._components, "shares": shares}
        # The prior must not cost likelihood, or EM would not be monotone.
        moves = likelihoods.logs(found["coefficients"]) >= likelihoods.logs(old)
        rows = np.bincount(sample.leaves, sample.weights, len(old))
        # A leaf that leans on the template's uses only a share of its coefficients.
        used = moves * rows / (rows + strength + TINY) @ self._n_free_by_leaf
        return {
            **{part: np.where(moves[:, None], found[part], values[part]) for part in found},
            "n_parameters": max(round(float(used)), values.get("n_parameters", 0)),
        }

    @cached_property
    def _n_free_by_leaf(self) -> Floats:
        if self._components is not None:
            return np.full(len(self.leaves), len(self._components) - 1)
        return np.array([self._free_functions(leaf).sum() - 1 for leaf in self.leaves])

    def _free_functions(self, leaf: Floats) -> np.ndarray:
        """A leaf gets no piece or rate that it lacks."""
        free = leaf != 0
        for start, block in self.basis.blocks():
            free[start : start + block.degree + 1] = leaf[start : start + block.degree + 1].any()
        return free

    @cached_property
    def _probes(self) -> np.ndarray:
        """The functions at points all over the domain, each row scaled to its share of length."""
        x, cells = self.basis.probes(density=16, reach=12)
        gaps = np.where(np.diff(cells), 0, np.diff(x))
        lengths = (np.append(gaps, 0) + np.append(0, gaps)) / 2
        at_points = np.identity(self.basis.size)[self.basis.size - len(self.basis.points) :]
        return np.vstack([self.basis.matrix(x, cells) * lengths[:, None], at_points])

    def _by_newton(
        self,
        leaf: int,
        old: np.ndarray,
        functions: Floats,
        weights: np.ndarray,
        strength: float,
        steps: int,
    ) -> np.ndarray:
        """A better leaf. The prior, spread over the probes, is a barrier against zero."""
        anchor = self.leaves[leaf]
        free = self._free_functions(anchor)
        flat = free / (self._measure @ free)
        masses = np.maximum(self._probes @ (anchor + _LIFT * flat), 0)
        probes = self._probes @ flat > 0
        is_case = functions @ flat > 0
        functions = np.vstack([functions[is_case], self._probes[probes]])[:, free]
        weights, masses = weights[is_case], masses[probes]
        barrier = max(strength, _LEAST_STRENGTH) * masses / masses.sum()
        # Steps from a leaf that touches zero would jam, so start inside and lower a high barrier.
        new = np.where(free, (old + flat) / 2, 0)
        for height in _BARRIERS:
            counts = np.append(weights, barrier + height * weights.sum() / len(barrier))
            new[free] = _most_likely(
                functions, counts, self._measure[free], new[free], 4 if height else steps
            )
        child = self.template.child
        for lift in (0, *np.geomspace(1e-5, 0.1, 5)):  # it may yet dip between the probes
            blend = (1 - lift) * new + lift * flat
            if not extrema.most_negative(Form([child], {child.name: self.basis}, blend), 1e-13):
                return blend
        return old

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        if self._components is not None:
            draws = rng.standard_exponential(self._anchors.shape) * self._anchors.mean(axis=0)
            shares = draws * (self._anchors > 0) if keep_zeros else draws
            shares /= shares.sum(axis=1, keepdims=True)
            return {"coefficients": shares @ self._components, "shares": shares}
        leaves = self.leaves.copy()
        for leaf, own in enumerate(self.leaves):  # fitted to a few draws from itself
            masses = np.maximum(self._probes @ own, 0)
            draws = rng.multinomial(5, masses / masses.sum())
            leaves[leaf] = self._by_newton(leaf, own, self._probes, draws, 5.0, 5)
        return {"coefficients": leaves}

    def cpd(self, values: Values) -> CPD:
        cpd, used = self.template.with_leaves(values["coefficients"]), values.get("n_parameters", 0)
        is_undercounted = isinstance(cpd, TreeCPD) and used > cpd.n_parameters
        return cpd.replaced(n_parameters=used) if is_undercounted else cpd


class _Likelihoods:
    """A sample's likelihood as a function of all the leaves' coefficients."""

    def __init__(self, sample: _SparseCases, shape: tuple[int, int]) -> None:
        self.sample, self.shape = sample, shape
        starts, size = np.append(0, np.cumsum(sample.lengths)), len(sample.leaves)
        self.functions = sparse.csr_array((sample.values, sample.places, starts), (size, shape[1]))
        places = sample.places + np.repeat(sample.leaves * shape[1], sample.lengths)
        self._matrix = sparse.csr_array((sample.values, places, starts), (size, math.prod(shape)))
        self._transpose = self._matrix.T

    def of(self, leaves: np.ndarray) -> np.ndarray:
        return self._matrix @ leaves.ravel()

    def _positive(self, leaves: np.ndarray) -> np.ndarray:
        return np.maximum(self.of(leaves), TINY)

    def gradient(self, leaves: np.ndarray) -> np.ndarray:
        return (self._transpose @ (self.sample.weights / self._positive(leaves))).reshape(
            self.shape
        )

    def logs(self, leaves: np.ndarray) -> np.ndarray:
        """Each leaf's log-likelihood."""
        logs = self.sample.weights * np.log(self._positive(leaves))
        return np.bincount(self.sample.leaves, logs, self.shape[0])


def _most_likely(
    functions: np.ndarray, weights: np.ndarray, measure: np.ndarray, start: np.ndarray, steps: int
) -> np.ndarray:
    """Damped Newton steps on ``Σ w log(φ · c) − Σ w · (measure · c)``, whose peak has mass one.

    cvxopt's `cp` finds the same peak, but makes `fit_parameters` and `fit_em` on polynomial leaves
    a sixth to a third slower: the problems are small and many, and start near their solutions.
    """
    weights, coefficients = weights / weights.sum(), start
    for _ in range(steps):
        relative = functions / (functions @ coefficients)[:, None]
        gradient = weights @ relative - measure
        roots = np.sqrt(weights)[:, None] * relative
        scales = np.linalg.norm(roots, axis=0) + 1e-150
        inverse = np.linalg.pinv(np.linalg.qr(roots / scales, mode="r"), 1e-9) / scales[:, None]
        step = inverse @ (gradient @ inverse)
        if gradient @ step < 1e-13:
            break
        changes = relative @ step
        length = 0.9 / max(0.9, -changes.min())
        while weights @ np.log1p(length * changes) < length * (measure @ step) and length > 1e-9:
            length /= 2
        coefficients = coefficients + length * step
    return coefficients / (measure @ coefficients)


def _as_mixtures(basis: Basis, leaves: np.ndarray, measure: np.ndarray) -> tuple[Any, Any]:
    """Normalised components that the leaves mix, and each leaf's shares; or None twice."""
    for functions in _dictionaries(basis, leaves):
        components = functions[functions @ measure > 0]
        components /= (components @ measure)[:, None]
        masses = components * measure
        shares = (leaves * measure) @ np.linalg.pinv(masses)
        shares = np.where(shares > NEGLIGIBLE, shares, 0)
        if np.allclose(shares @ masses, leaves * measure, 0, 1e-11):
            return components, shares / shares.sum(axis=1, keepdims=True)
    return None, None


def _dictionaries(basis: Basis, leaves: np.ndarray) -> Iterator[np.ndarray]:
    """Non-negative functions that leaves may be mixtures of: splines, tails and atoms; or all."""
    alone, total = np.identity(basis.size), leaves.sum(axis=0)
    places, n_smooth = np.arange(basis.size), basis.size - len(basis.points)
    runs = (list(run) for _, run in groupby(range(len(basis.terms)), basis.terms.__getitem__))
    longest = max(runs, key=len)
    terms = basis.terms[longest[0]]
    if len(terms) == 1 and not terms[0][0] and terms[0][1] >= 2 and (leaves >= 0).all():
        for body in (longest, longest[1:], longest[:-1], longest[1:-1]):  # a tail may look alike
            if len(body) > 1:
                splines = Splines(np.array(basis.cuts[body[0] : body[-1] + 2]), terms[0][1])
                low, high = basis.starts[body[0]], basis.starts[body[-1] + 1]
                smooth = splines.coefficients(np.identity(splines.size)) @ alone[low:high]
                tails = total * [places < low, (high <= places) & (places < n_smooth)]
                yield np.vstack([smooth, tails, alone[n_smooth:]])
    if basis.is_stepwise or basis.size > _MAX_NEWTON_FUNCTIONS:
        yield alone[leaves.any(axis=0)]
