"""The most probable explanation where continuous parents act smoothly, which has no closed form.

Each hidden continuous variable gets some candidate values, and max-product finds the best of all
their combinations. The first candidates are posterior draws; later ones close in around the best so
far, until the density stops rising. This is particle max-product (Pacheco et al., 2014). It ends at
a peak, to about six digits, and that is the highest unless a narrower one escaped all the draws.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query, Task
from symmotbf.inference.exact.route import Route
from symmotbf.inference.exact.symbolic.route import SymbolicRoute
from symmotbf.inference.exact.tables.route import TableRoute
from symmotbf.inference.exact.traceback import best_states
from symmotbf.inference.planning.schedule import Problem, Schedule, eliminate

_DRAWS = 2000
_FIRST_CANDIDATES, _LATER_CANDIDATES = 32, 5
_MAX_ENTRIES = 30_000  # of a clique of candidates, since each entry is an evaluation of a CPD
_TOLERANCE = 1e-7  # of a step, in posterior deviations: below it the density no longer changes
_MAX_ROUNDS = 150


class SearchRoute(Route):
    """For `Task.MPE` alone. It has its first candidates drawn by another route."""

    def __init__(self, query: Query) -> None:
        super().__init__(query)
        drawing = replace(query, task=Task.DRAWS)
        self._drawing = (TableRoute if TableRoute.supports(drawing) else SymbolicRoute)(drawing)
        self._hidden = [name for name in query.names if name not in query.evidence.points]
        self._rng = np.random.default_rng(0)  # so that the answer is always the same

    @classmethod
    def supports(cls, query: Query) -> bool:
        return query.task is Task.MPE and query.is_motbf and not query.has_closed_peak

    @property
    def schedules(self) -> Sequence[Schedule]:
        return self._drawing.schedules

    def maximum(self, findings: Findings, names: Sequence[Name]) -> Columns:
        draws = self._drawing.draws(findings, _DRAWS, self._rng)
        heights = sum(self._logs(name, draws, findings) for name in self.query.names)
        best = {name: draws[name][[np.argmax(heights)]] for name in self.query.names}
        continuous = [name for name in self._hidden if name not in self.query.model.codes]
        scales = {name: draws[name].std() for name in continuous}
        for _ in range(2):  # the second time, other variables may have room for their candidates
            levels = (self._rng.random() + np.arange(_FIRST_CANDIDATES)) / _FIRST_CANDIDATES
            spread = {name: np.quantile(draws[name], levels, method="nearest") for name in scales}
            best, _ = self._improved(best, spread, findings)
        radii = {name: scale / 4 for name, scale in scales.items()}
        offsets = np.delete(np.linspace(-1, 1, _LATER_CANDIDATES), _LATER_CANDIDATES // 2)
        for _ in range(_MAX_ROUNDS):
            near = {name: best[name] + radius * offsets for name, radius in radii.items()}
            found, tried = self._improved(best, near, findings)
            steps = {name: abs(found[name] - best[name]).item() for name in tried if name in radii}
            # Along a ridge the variables move together, so none closes in while another runs.
            is_running = any(step > 0.9 * radii[name] > 0 for name, step in steps.items())
            for name, step in steps.items():
                radii[name] *= 2 if step > 0.9 * radii[name] else 0.9 if is_running else 0.35
            best = found
            if all(radii[name] <= _TOLERANCE * scales[name] for name in radii):
                break
        return best

    def _logs(self, name: Name, columns: Columns, findings: Findings) -> Floats:
        """The log of a CPD, times any weight on its child."""
        logs = self.query.model[name].log_density(columns)
        if (width := self.query.atom_widths.get(name)) is not None:
            logs = logs - math.log(width) * np.isin(
                columns[name], self.query.model[name].child.atoms_as(False)
            )
        if (weight := findings.weights.get(name)) is not None:
            logs = logs + real_logs(logs_at(weight.as_float(), {name: columns[name]}))
        return logs

    def _improved(
        self, best: Columns, proposals: Columns, findings: Findings
    ) -> tuple[dict[Name, np.ndarray], list[Name]]:
        """The best combination of the old values and the proposed; and the variables that tried."""
        candidates = {}
        for name in self._hidden:
            variable = self.query.model.variables[name]
            if isinstance(variable, Discrete):
                others = np.arange(len(variable.states))
            else:
                low, high = variable.ends(False)
                others = np.append(proposals[name].clip(low, high), variable.atoms_as(False))
            candidates[name] = np.append(best[name], np.setdiff1d(others, best[name]))
        problem = self._affordable(candidates)
        logs = []
        for name, scope in zip(self.query.names, problem.scopes, strict=True):
            shape = [problem.sizes[variable] for variable in scope]
            columns = {v: best[v].repeat(math.prod(shape)) for v in self.query.model.family(name)}
            for at, places in zip(scope, np.indices(shape), strict=True):
                columns[problem.names[at]] = candidates[problem.names[at]][places.ravel()]
            logs.append(self._logs(name, columns, findings).reshape(*shape, 1))
        states = best_states(problem, logs, set(problem.names)) or {}
        return {
            **best,
            **{name: candidates[name][at] for name, at in states.items()},
        }, problem.names

    def _affordable(self, candidates: dict[Name, np.ndarray]) -> Problem:
        """The problem on the candidates, once enough are dropped for its cliques to be small."""
        while True:
            problem = Problem(_MAX_ENTRIES)
            ids = {n: problem.add_variable(n, len(x)) for n, x in candidates.items() if len(x) > 1}
            for family in map(self.query.model.family, self.query.names):
                problem.add_factor(tuple(ids[name] for name in family if name in ids))
            if not (schedule := eliminate(problem)).refusal:
                return problem
            clique = list(max(schedule.steps, key=lambda step: step.entries).clique)
            while problem.entries(clique) > _MAX_ENTRIES:
                variable = max(self._rng.permutation(clique), key=problem.sizes.__getitem__)
                first, *others = candidates[name := problem.names[variable]]
                kept = self._rng.permutation(others)[: 2 * len(others) // 3]
                candidates[name], problem.sizes[variable] = np.append(first, kept), len(kept) + 1
