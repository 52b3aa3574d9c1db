"""The hidden Gaussian variables of a query, solved for all states of their switches at once.

A *switch* is a hidden discrete parent of a Gaussian CPD. The variables fall into *parts* that no
CPD connects, and a part's arrays have an axis for each of its own switches, then one for rows.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.variables import Discrete, Name
from symmotbf.errors import TooLargeError, abridged
from symmotbf.inference.exact.gaussian.equations import (
    NEGLIGIBLE,
    Equation,
    compressed,
    covariance_root,
    eliminated,
    solved,
)
from symmotbf.inference.planning.components import part_numbers
from symmotbf.inference.planning.schedule import Problem, Request, Schedule, Scheduler, Step
from symmotbf.model.cpds.gaussian import EQUALITY_TOLERANCE, LOG_ROOT_TWO_PI, LinearGaussianCPD
from symmotbf.model.mixtures.normals import outweighed

MAX_COMPONENTS = 1 << 18  # each takes a few arrays of floats for every equation

Values = Mapping[Name, Any]  # a number or a column for each observed variable


def too_many_components(switches: Collection[Discrete]) -> TooLargeError | None:
    """The error for a mixture over all the combinations of these states, if they are too many."""
    if (count := math.prod(len(switch.states) for switch in switches)) <= MAX_COMPONENTS:
        return None
    return TooLargeError(
        f"the exact answer needs about 10^{math.log10(count):.1f} Gaussian components, one for "
        f"each combination of {abridged(switch.name for switch in switches)}, and the "
        f"limit is {MAX_COMPONENTS:,}. Observe some of these, or use ForwardSampling"
    )


class _Cliques(Problem):
    """A clique of Gaussians takes a triangle of coefficients, not a table."""

    def entries(self, scope: Collection[int]) -> int:
        return (len(scope) + 1) * (len(scope) + 2) // 2


class Moments(NamedTuple):
    """Variables' means, and how much of each one's standard noise is in each."""

    means: dict[int, Any]
    roots: dict[int, dict[int, Any]]


class _LinearCPD(NamedTuple):
    """A CPD's equation, before its observed variables are entered."""

    numbers: Any  # the intercept, the variance, then a weight for each continuous parent
    discrete: list[Name]
    continuous: list[Name]  # the parents, then the child
    part: int


class System:
    """Gaussian CPDs, parents first, each of which has a variable that is not `observed`."""

    def __init__(self, cpds: Sequence[LinearGaussianCPD], observed: Collection[Name]) -> None:
        self.cpds = cpds
        hidden = [cpd.child.name for cpd in cpds if cpd.child.name not in observed]
        self.ids = ids = {name: position for position, name in enumerate(hidden)}
        families = [[v.name for v in (*cpd.continuous_parents, cpd.child)] for cpd in cpds]
        self._scopes = [tuple([ids[name] for name in names if name in ids]) for names in families]
        self._heads = [ids.get(cpd.child.name) for cpd in cpds]
        self.part_of = part_numbers(self._scopes)
        self.switches: list[dict[Discrete, None]] = [{} for _ in set(self.part_of.values())]
        self._regressions, self.has_exact = [], False
        for cpd, names, scope in zip(cpds, families, self._scopes, strict=True):
            part, (intercept, weights, variance) = self.part_of[scope[0]], cpd.regression
            numbers: Any
            if cpd.discrete_parents:
                free = [p for p in cpd.discrete_parents if p.name not in observed]
                self.switches[part].update({p: None for p in free if len(p.states) > 1})
                numbers = np.stack([intercept, variance, *np.moveaxis(weights, -1, 0)])
                self.has_exact |= bool(variance.min() < NEGLIGIBLE)
            else:
                numbers = [intercept.item(), variance.item(), *weights.tolist()]
                self.has_exact |= numbers[1] < NEGLIGIBLE
            discrete = [parent.name for parent in cpd.discrete_parents]
            self._regressions.append(_LinearCPD(numbers, discrete, names, part))
        self.counts = [math.prod(len(s.states) for s in part) for part in self.switches]

    @cached_property
    def _grids(self) -> list[dict[Name, np.ndarray]]:
        """For each part, its switches' codes along their axes."""
        grids = []
        for switches in self.switches:
            axes = np.ix_(*(range(len(s.states)) for s in switches), [0]) if switches else ()
            grids.append({switch.name: axis for switch, axis in zip(switches, axes, strict=False)})
        return grids

    def plan(
        self, scheduler: Scheduler, max_entries: int, groups: Sequence[Sequence[Name]] = ()
    ) -> Schedule:
        """A schedule for the joint of each group; with no group, for integrating everything out."""
        # With sizes of two the ordering keeps cliques small, but its limit would be for tables.
        problem = _Cliques(
            math.inf,  # type: ignore[arg-type]
            list(self.ids),
            [2] * len(self.ids),
            self._scopes,
            self._heads if groups else [None] * len(self._heads),
            [Request(tuple({self.ids[name]: 0 for name in group})) for group in groups],
            small=max_entries,
        )
        schedule = scheduler(problem)
        schedule.steps = [
            Step(s.inputs, s.clique, problem.entries(s.clique)) for s in schedule.steps
        ]
        if (entries := self.entries(schedule)) > max_entries:
            schedule.refusal = TooLargeError(
                f"exact inference on {len(self.ids):,} hidden Gaussians, in up to "
                f"{max(self.counts):,} components, needs {entries:,} entries, and max_entries is "
                f"{max_entries:,}. Observe more, raise max_entries, or use ForwardSampling"
            )
        return schedule

    def entries(self, schedule: Schedule) -> int:
        """The numbers that a schedule works on, for each row."""
        counts, part_of = self.counts, self.part_of
        return sum([step.entries * counts[part_of[min(step.clique)]] for step in schedule.steps])

    def equations(self, values: Values) -> list[Equation]:
        """Each CPD's equation in its hidden variables."""
        equations: list[Equation] = []
        ids, has_exact = self.ids, self.has_exact
        for numbers, discrete, continuous, part in self._regressions:
            if discrete:
                grid = self._grids[part]
                numbers = numbers[(slice(None), *[grid.get(n, values.get(n, 0)) for n in discrete])]
                numbers = numbers.tolist() if numbers.ndim == 1 else numbers
            intercept, variance, *weights = numbers
            terms, value, size = {}, -intercept, abs(intercept) if has_exact else None
            for name, weight in zip(continuous, (*weights, -1.0), strict=True):
                if name in ids:
                    terms[ids[name]] = weight
                else:
                    term = weight * values[name]
                    value, size = value - term, size + abs(term) if has_exact else None
            is_exact = variance < NEGLIGIBLE
            rank = is_exact * (len(self._regressions) - len(equations)) if has_exact else 0
            equations.append(Equation(terms, value, 1 / (variance + is_exact), rank, size, part))
        return equations

    def moments(self, schedule: Schedule, equations: list[Equation]) -> list[Moments]:
        """Of each group that the schedule was planned for."""
        slots, scopes = [[equation] for equation in equations], schedule.scopes
        for step in schedule.steps:
            scope = scopes[len(slots)]
            product = [equation for slot in step.inputs for equation in slots[slot]]
            if dropped := [variable for variable in step.clique if variable not in scope]:
                product = [rest for rest in eliminated(product, dropped)[1] if rest.terms]
            slots.append(compressed(product, scope))
        results = (eliminated(slots[slot], scopes[slot])[0] for slot in schedule.results)
        return [Moments(solved(pivots, {}), covariance_root(pivots)) for pivots in results]

    def order(self, schedule: Schedule) -> list[int]:
        """The variables, as a schedule with no groups integrates them out."""
        steps = zip(schedule.steps, schedule.scopes[len(self._scopes) :], strict=True)
        return [v for step, scope in steps for v in step.clique if v not in scope]

    def log_likelihoods(
        self, order: Sequence[int], equations: list[Equation], maximize: bool = False
    ) -> list[np.ndarray]:
        """For each part, the log of its factors' integral, or of their peak."""
        logs: list[Any] = [0.0] * len(self.counts)
        orders = logs.copy()
        pivots, constants = eliminated(equations, order)
        for _, _, precision, rank, _, part in equations:
            logs[part] = logs[part] + _log_height(precision, rank)
        for _, _, precision, rank, _, part in () if maximize else pivots.values():
            logs[part] = logs[part] - _log_height(precision, rank)
        for _, value, precision, rank, size, part in constants:
            misfit = precision * value * value * (rank == 0) / 2
            if size is not None:
                is_claim = (rank > 0) * (precision > 0)
                is_false = is_claim * (abs(value) > EQUALITY_TOLERANCE * size)
                misfit, orders[part] = np.where(is_false, np.inf, misfit), orders[part] + is_claim
            logs[part] = logs[part] - misfit
        tables = [self.shaped(table, part) for part, table in enumerate(logs)]
        if not self.has_exact:
            return tables
        return [
            outweighed(table, self.shaped(count, part), tuple(range(table.ndim - 1)))
            for part, (table, count) in enumerate(zip(tables, orders, strict=True))
        ]

    def shaped(self, numbers: Any, part: int) -> np.ndarray:
        """An array with all of a part's axes, some of which may have length one."""
        return np.array(numbers, float, copy=None, ndmin=len(self.switches[part]) + 1)


def _log_height(precision: Any, rank: Any) -> Any:
    """The log of a normal density's peak; for an exact equation, of its Jacobian."""
    log = math.log(precision) if type(precision) is float and precision else np.log(precision)
    return log / 2 - (rank == 0) * LOG_ROOT_TWO_PI
