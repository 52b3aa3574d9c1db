"""The exact route for conditional Gaussian queries.

Given their switches, the hidden continuous variables are jointly Gaussian. Integrating them out
leaves a table of likelihoods for each part, and with those the rest is a discrete query. The
engine's scheduler orders the work at both levels. No mixture is ever collapsed to its moments.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Name, Variable
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import EvidenceRows, Findings
from symmotbf.inference.exact.arrays import ROWS, arranged, log_sum, lowered, run_in_logs
from symmotbf.inference.exact.gaussian.equations import Equation, eliminated, solved
from symmotbf.inference.exact.gaussian.intervals import (
    interval_of,
    require_values,
    too_many_intervals,
)
from symmotbf.inference.exact.gaussian.posteriors import CERTAIN, NO_STATES, Mixtures
from symmotbf.inference.exact.gaussian.system import Moments, System, too_many_components
from symmotbf.inference.exact.query import Query, Task
from symmotbf.inference.exact.route import Cases, Route
from symmotbf.inference.exact.traceback import best_states, drawn_states
from symmotbf.inference.planning.schedule import (
    Problem,
    Request,
    Schedule,
    Scheduler,
    eliminate,
    propagate,
)
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.cpds.gaussian import regression_of
from symmotbf.model.mixtures.normals import draw_between, log_mass, standardized


class _Group(NamedTuple):
    """Targets, and what their posterior is made of."""

    variables: list[Variable]
    coordinates: tuple[Name, ...]  # the continuous targets, then the variable that has `interval`
    scope: tuple[int, ...]  # the discrete targets, then the other switches
    interval: tuple[float, float] | None


class GaussianRoute(Route):
    """For queries in which every hidden continuous variable is linear Gaussian."""

    def __init__(self, query: Query) -> None:
        super().__init__(query)
        forms, others = query.factors
        gaussians: list[Any] = list(filter(query.hidden_continuous, others))
        self._tables = [*filterfalse(query.hidden_continuous, others), *map(FormCPD, forms)]
        self.system = System(gaussians, query.evidence.points)
        self._intervals = {n: interval_of(n, f) for n, f in query.evidence.likelihoods.items()}
        self._bounded = {self._part(name): name for name in self._intervals}
        if len(self._bounded) < len(self._intervals):
            raise too_many_intervals(list(self._intervals))
        self._pose_tables()
        self._groups = list(map(self._group, query.groups))
        scopes = dict.fromkeys(group.scope for group in self._groups if group.scope)
        self.problem.requests = list(map(Request, scopes))
        self._discrete = query.scheduler(self.problem)
        wanted = [group.coordinates for group in self._groups if group.coordinates]
        self._joints = self._plan(query.scheduler, wanted) if wanted else None
        bounded = list(zip(self._intervals))
        self._cuts = self._plan(propagate, bounded) if bounded else None
        # With noise in every equation and no switch, the likelihood cannot change a posterior.
        has_evidence = len(gaussians) > len(self.system.ids)
        self._must_weigh = has_evidence and (self.system.has_exact or any(self.system.switches))

    @classmethod
    def supports(cls, query: Query) -> bool:
        evidence, (forms, others) = query.evidence, query.factors
        if query.is_motbf or evidence.arithmetic.held_exactly:
            return False
        return (
            not (query.n_rows and evidence.weighted)
            and all(name in evidence.points for form in forms for name in form.bases)
            and all(regression_of(cpd) or not query.hidden_continuous(cpd) for cpd in others)
        )

    @property
    def schedules(self) -> list[Schedule]:
        return [self._joints or self._integration, self._discrete]

    @property
    def refusal(self) -> SymMoTBFError | None:
        variables = [self._hidden[name] for name in self.problem.names]
        mixed = ([variables[v] for v in group.scope] for group in self._groups if group.coordinates)
        errors = map(too_many_components, (*self.system.switches, *filter(None, mixed)))
        return next(filter(None, errors), None) or super().refusal

    def _plan(self, scheduler: Scheduler, groups: Sequence[Sequence[Name]] = ()) -> Schedule:
        return self.system.plan(scheduler, self.query.max_entries, groups)

    @cached_property
    def _integration(self) -> Schedule:
        return self._plan(self.query.scheduler)

    @cached_property
    def _order(self) -> list[int]:
        return self.system.order(self._integration.checked())

    @property
    def width(self) -> int:
        """The numbers that are held for each row, roughly."""
        return 1 + self.system.entries(self._joints or self._integration) + self._discrete.cost

    def _part(self, name: Name) -> int:
        return self.system.part_of[self.system.ids[name]]

    def _pose_tables(self) -> None:
        """The discrete problem: a factor for each table, each weighted variable and each part."""
        evidence = self.query.evidence
        self.problem = problem = Problem(self.query.max_entries)
        self._hidden = {
            v.name: v
            for cpd in self._tables
            for v in cpd.variables
            if isinstance(v, Discrete) and v.name not in evidence.points
        }
        self.ids = ids = {
            name: problem.add_variable(name, len(variable.states))
            for name, variable in self._hidden.items()
        }
        self._fixed = []
        for cpd in self._tables:
            scope = tuple(ids[v.name] for v in cpd.variables if v.name in ids)
            problem.add_factor(scope, ids.get(cpd.child.name))
            is_fixed = len(scope) == len(cpd.variables)
            self._fixed.append(_log_table(cpd, {}, 1) if is_fixed else None)
        self._weighted = [name for name in evidence.weighted if name in ids]
        for name in self._weighted:
            problem.add_factor((ids[name],))
        self._switches = [tuple(ids[s.name] for s in part) for part in self.system.switches]
        for scope in self._switches:
            problem.add_factor(scope)

    def _group(self, names: Sequence[Name]) -> _Group:
        variables = [self.query.model.variables[name] for name in names]
        coordinates = [name for name in names if name in self.system.ids]
        parts = dict.fromkeys(map(self._part, coordinates))
        bounded = [self._bounded[part] for part in parts if part in self._bounded]
        if len(bounded) > 1:
            raise too_many_intervals(bounded)
        axes = {v: None for v in variables if isinstance(v, Discrete)}
        for part in parts:
            axes |= self.system.switches[part]
        scope = tuple([self.ids[variable.name] for variable in axes])
        interval = self._intervals[bounded[0]][:2] if bounded else None
        return _Group(variables, (*coordinates, *bounded), scope, interval)

    def _equations(self, rows: EvidenceRows) -> list[Equation]:
        if rows.size > 1:
            return self.system.equations(rows.columns)
        # Python's own floats are far quicker than arrays of one entry.
        return self.system.equations({name: x.item() for name, x in rows.columns.items()})

    def _bounded_normals(self, equations: list[Equation]) -> dict[Name, tuple[Any, Any]]:
        """The mean and deviation of each variable with an interval, before that is entered."""
        found = self.system.moments(self._cuts.checked(), equations) if self._cuts else []
        ids = map(self.system.ids.__getitem__, self._intervals)
        return {
            name: (means[v], roots[v][v])
            for name, v, (means, roots) in zip(self._intervals, ids, found, strict=True)
        }

    def _factors(self, rows: EvidenceRows, likelihoods: list[Floats]) -> list[Floats]:
        """The logarithms of the discrete problem's factors, given each part's likelihoods."""
        logs = [
            _log_table(cpd, rows.columns, rows.size) if fixed is None else fixed
            for cpd, fixed in zip(self._tables, self._fixed, strict=True)
        ]
        logs += [np.log(rows.weights[name]) for name in self._weighted]
        for scope, table in zip(self._switches, likelihoods, strict=True):
            shape = *map(self.problem.sizes.__getitem__, scope), table.shape[-1]
            logs.append(np.broadcast_to(np.where(np.isnan(table), -np.inf, table), shape))
        return logs

    @np.errstate(all="ignore")
    def _logs(self, findings: Findings) -> list[Floats]:
        """The factors of `problem`, with the Gaussians integrated out, or for an MPE maximised."""
        rows, maximize = findings.as_rows(), self.query.task is Task.MPE
        return self._factors(rows, self._likelihoods(self._equations(rows), True, maximize))

    def _likelihoods(self, equations: list[Equation], weigh: bool, maximize: bool = False) -> list:
        system = self.system
        if weigh:
            tables = system.log_likelihoods(self._order, equations, maximize)
        else:
            tables = [system.shaped(0.0, part) for part in range(len(system.counts))]
        widths = self.query.atom_widths
        for cpd, equation in zip(system.cpds, equations, strict=True) if widths else ():
            shift = math.log(widths.get(cpd.child.name, 1)) * (equation.rank > 0)
            tables[equation.part] = tables[equation.part] - system.shaped(shift, equation.part)
        for name, (mean, deviation) in self._bounded_normals(equations).items():
            low, high, log_height = self._intervals[name]
            ends = standardized(low, high, mean, deviation)
            logs = log_mass(*ends, np.divide(high - low, deviation))
            if maximize:
                logs = np.where(logs > -np.inf, -0.5 * np.clip(0, *ends) ** 2, logs)
            tables[self._part(name)] = tables[self._part(name)] + logs + log_height
        return tables

    @np.errstate(all="ignore")
    def _run(self, rows: EvidenceRows, weigh: bool = True) -> tuple[Floats, list[Mixtures]]:
        """Log totals, and each group's posteriors. Unless `weigh`, only a total of zero counts."""
        size, columns, _ = rows
        equations = self._equations(rows)
        likelihoods = self._likelihoods(equations, weigh or self._must_weigh)
        schedule = self._discrete
        factors, shift = lowered(self._factors(rows, likelihoods))
        slots = run_in_logs(schedule, factors)
        log_totals = sum((slots[slot] for slot in schedule.totals), np.zeros(size) + shift)
        weights = {}
        for request, slot in zip(self.problem.requests, schedule.results, strict=True):
            logs = arranged(slots[slot], (*schedule.scopes[slot], ROWS), (*request.scope, ROWS))
            total = log_sum(logs, axes := tuple(range(logs.ndim - 1)))
            shares = np.exp(logs - total)
            weights[request.scope] = shares / shares.sum(axis=axes)  # a huge total has few digits
            is_counted = self.query.scheduler is not eliminate  # which leaves this part out
            log_totals += np.where(total > -np.inf, 0.0 if is_counted else total, -np.inf)
        for column in columns.values():
            if not math.isfinite(column.item() if size == 1 else column.sum()):
                log_totals[np.isinf(column)] = -np.inf
        joints = iter(self.system.moments(self._joints, equations) if self._joints else ())
        posteriors = [
            self._mixtures(g, weights.get(g.scope), next(joints) if g.coordinates else None)
            for g in self._groups
        ]
        return log_totals, posteriors

    def _mixtures(self, group: _Group, weights: Any, moments: Moments | None) -> Mixtures:
        ids = [self.system.ids[name] for name in group.coordinates]
        means, roots = moments or ({}, {})
        if weights is None and len(ids) == 1:  # the common case, kept quick for large networks
            centre, root = (
                np.array(means[ids[0]], ndmin=1),
                np.array(roots[ids[0]][ids[0]], ndmin=1),
            )
            shaped = centre[:, None, None], root[:, None, None, None]
            return Mixtures(group.variables, NO_STATES, CERTAIN, *shaped)

        def aligned(numbers: Any, variable: int) -> Any:
            if type(numbers) is float:
                return numbers
            part = self.system.part_of[variable]
            own = *self._switches[part], ROWS
            return arranged(self.system.shaped(numbers, part), own, (*group.scope, ROWS))

        position = {variable: at for at, variable in enumerate(dict.fromkeys(ids))}
        centres = {(i,): aligned(means[v], v) for i, v in enumerate(ids)}
        spreads = {
            (i, position[noise]): aligned(share, v)
            for i, v in enumerate(ids)
            for noise, share in roots[v].items()
        }
        weights = np.ones(1) if weights is None else weights
        named = sum(isinstance(variable, Discrete) for variable in group.variables)
        shapes = {a.shape for a in (*centres.values(), *spreads.values()) if type(a) is not float}
        # A switch on which the targets turn out not to depend is summed out.
        idle = [a for a in range(named, len(group.scope)) if all(s[a] == 1 for s in shapes)]
        weights = weights.sum(axis=tuple(idle), keepdims=True)
        axes, count = weights.shape[:-1], math.prod(weights.shape[:-1])

        def stacked(entries: dict, shape: tuple[int, ...]) -> np.ndarray:
            rows = max((a.shape[-1] for a in entries.values() if type(a) is not float), default=1)
            array = np.zeros((*shape, *axes, rows))
            for index, entry in entries.items():
                array[index] = entry
            return array.reshape(*shape, count, rows).transpose(-1, -2, *range(len(shape)))

        return Mixtures(
            group.variables,
            np.indices(axes).reshape(len(axes), count)[:named].T,
            weights.reshape(count, -1).T,
            stacked(centres, (len(ids),)),
            stacked(spreads, (len(ids), len(position))),
            group.interval,
        )

    def total(self, findings: Findings) -> Total:
        return Total.of_log(self._run(findings.as_rows())[0].item())

    def posteriors(self, findings: Findings) -> list[Any]:
        require_values(findings)
        log_totals, posteriors = self._run(findings.as_rows(), weigh=False)
        if not log_totals[0] > -math.inf:
            raise findings.impossible(self.query.model)
        return [mixtures.distribution() for mixtures in posteriors]

    def posteriors_by_row(self, rows: EvidenceRows) -> tuple[Floats, list[Mixtures]]:
        return self._run(rows)

    def expectations(self, rows: EvidenceRows) -> tuple[Floats, list[Cases]]:
        log_totals, posteriors = self._run(rows)
        return log_totals, [mixtures.cases() for mixtures in posteriors]

    def maximum(self, findings: Findings, names: Sequence[Name]) -> Columns:
        if (states := best_states(self.problem, self._logs(findings), set(names))) is None:
            raise findings.impossible(self.query.model)
        columns = states | findings.columns()
        return self._completed(columns, 1, None) if self.query.task is Task.MPE else columns

    def draws(self, findings: Findings, size: int, rng: np.random.Generator) -> Columns:
        if (states := drawn_states(self._discrete, self._logs(findings), size, rng)) is None:
            raise findings.impossible(self.query.model)
        return self._completed(states | findings.columns(size), size, rng)

    @np.errstate(all="ignore")
    def _completed(self, states: Columns, size: int, rng: np.random.Generator | None) -> Columns:
        """The hidden Gaussians, given columns of all else: draws, or with no `rng` their peak."""
        known = dict(states)
        if self._intervals:
            equations = System(self.system.cpds, known).equations(known)
            for name, (mean, deviation) in self._bounded_normals(equations).items():
                low, high, _ = self._intervals[name]
                ends = standardized(low, high, mean + np.zeros(size), deviation)
                noise = 0.0 if rng is None else draw_between(*ends, rng)
                known[name] = np.clip(mean + deviation * noise, low, high) + np.zeros(size)
        cpds = [c for c in self.system.cpds if any(v.name not in known for v in c.variables)]
        system = System(cpds, known)
        order = system.order(system.plan(eliminate, self.query.max_entries).checked())
        noises = {} if rng is None else {v: rng.standard_normal(size) for v in order}
        values = solved(eliminated(system.equations(known), order)[0], noises)
        return known | {name: values[v] + np.zeros(size) for name, v in system.ids.items()}


def _log_table(cpd: CPD, columns: Columns, size: int) -> np.ndarray:
    return np.moveaxis(cpd.log_table(columns, size)[1], 0, -1)
