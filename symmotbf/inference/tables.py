"""The route that reduces a question to tables, and answers it by a flat run of NumPy calls.

Every factor is at most one, so nothing that matters has underflowed if the totals have not. Where
one has, the same schedule is run again in logarithms.
"""

from __future__ import annotations

import math
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from symmotbf.algebra import maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.variables import Name
from symmotbf.inference.arrays import Compiled, getter
from symmotbf.inference.evidence import Findings
from symmotbf.inference.potentials import is_positive
from symmotbf.inference.question import Question, Total, rescaled
from symmotbf.inference.rows import LEAST_TRUSTED, Answers, RowTables
from symmotbf.inference.tabulation import Tabulation
from symmotbf.model.distributions import distribution_class

_WHOLE_AXIS = ()  # the key under which `slice(None)` is found among the observed values


class Tables:
    """Runs a schedule on arrays, for one set of evidence at a time."""

    def __init__(self, question: Question) -> None:
        self.tabulation = tabulation = Tabulation(question)
        self.schedule = schedule = question.scheduler(tabulation.problem)
        self._compiled = Compiled(schedule, tabulation.inputs())
        self._always = {_WHOLE_AXIS: slice(None), **tabulation.fixed}
        self._readers: dict[tuple[Name, Basis], int] = {}
        self._indexed: list[tuple[int, np.ndarray, Any]] = []
        self._evaluated: list[tuple[int, np.ndarray, Any, list]] = []
        for slot, form in tabulation.observed.items():
            if form.bases:
                self._add_evaluated(slot, form)
            else:
                self._indexed.append((slot, form.coefficients, self._index(form.names)))
        self._totals = getter(schedule.totals)
        if question.groups:
            self._lay_out_results()

    def _index(self, keys: list[Any]) -> Any:
        given = self.tabulation.findings.points
        always = self._always
        return itemgetter(*[k if k in given or k in always else _WHOLE_AXIS for k in keys])

    def _add_evaluated(self, slot: int, form: Form) -> None:
        """A factor with observed continuous axes: a region is indexed, a formula contracted."""
        for name, basis in form.bases.items():
            if basis.is_stepwise:
                form = form.embedded(name, maps.steps(basis))
        varying = [name for name, basis in form.bases.items() if not basis.is_stepwise]
        names = [name for name in form.names if name not in varying] + varying
        keys = {
            n: (self._readers.setdefault((n, b), len(self._readers)),)
            for n, b in form.bases.items()
        }
        self._always |= dict.fromkeys(keys.values())
        index = self._index([keys.get(name, name) for name in names])
        self._evaluated.append((slot, form.aligned(names), index, [keys[n] for n in varying[::-1]]))

    def _lay_out_results(self) -> None:
        """All results are normalised together, as parts of one flat array."""
        tabulation, layouts = self.tabulation, self._compiled.layouts
        self._results, self._layout, sizes = self.schedule.results, [], []
        self._transposed = []
        for position, (variables, bases) in enumerate(tabulation.outputs):
            shape = [bases[v.name].size if v.name in bases else len(v.states) for v in variables]
            scope = self.schedule.problem.requests[position].scope
            if len(scope) != 1:
                axes = [layouts[self._results[position]].index(variable) for variable in scope]
                self._transposed.append((position, axes))
            sizes.append(math.prod(shape))
            wrap = distribution_class(variables).of
            self._layout.append([wrap, tuple(variables), bases, shape if len(shape) > 1 else None])
        self._starts, self._sizes = np.array([0, *accumulate(sizes[:-1])]), np.array(sizes)
        for entry, start, size in zip(self._layout, self._starts.tolist(), sizes, strict=True):
            entry.append(slice(start, start + size))
        self._measure = np.concatenate(tabulation.measures()) if tabulation.densities else None

    def _run(self, findings: Findings) -> tuple[list[Any], float] | None:
        """All slots, and their log scale; None if they must be computed in logarithms."""
        tabulation = self.tabulation
        if tabulation.pointwise:
            return None
        keys, slots = self._always | findings.points, self._compiled.slots.copy()
        values, log_scale = {}, tabulation.log_scale
        for (name, basis), position in self._readers.items():
            x = numbers.convert(keys[name], tabulation.exact)
            if (region := basis.region_at(x)) is None:
                return None
            if basis.is_stepwise:
                keys[position,] = region
            else:
                keys[position,], values[position,] = basis.values_at(x)
        for slot, table, index in self._indexed:
            slots[slot] = table[index(keys)]
        for slot, table, index, contracted in self._evaluated:
            table = table[index(keys)]
            for key in contracted:
                table = table @ values[key]
            slots[slot] = table
        for slot, name in tabulation.weights.items():
            form, scale = rescaled(findings.weights[name].held_as(findings.arithmetic))
            slots[slot] = form.coefficients[keys.get(name, slice(None))]
            log_scale += scale
        return self._compiled.run(slots), log_scale

    def _in_logs(self, findings: Findings) -> Answers:
        rows = RowTables(self.tabulation, self.schedule)
        return rows.in_logs(*self.tabulation.one_row(findings), 1)

    def total(self, findings: Findings) -> Total:
        run = self._run(findings)
        totals = self._totals(run[0]) if run else [0]
        if self.tabulation.exact:
            return Total(math.prod(totals, start=numbers.convert(1, True)))
        if run and min(totals, default=1) > LEAST_TRUSTED:
            return Total(1.0, run[1] + math.fsum(map(math.log, totals)))
        log_total = float(self._in_logs(findings).log_totals[0])
        return Total(1.0, log_total) if log_total > -math.inf else Total(0.0)

    def _normalised(self, slots: list[Any]) -> np.ndarray | None:
        """The results, flat; None if any total is zero or too small to trust."""
        results = [slots[slot] for slot in self._results]
        for position, axes in self._transposed:
            results[position] = np.transpose(results[position], axes).ravel()
        flat = np.concatenate(results)
        sums = np.add.reduceat(
            flat if self._measure is None else flat * self._measure, self._starts
        )
        totals = [*self._totals(slots), *sums.tolist()]
        if self.tabulation.exact:
            flat = flat * numbers.convert(1, True)
            return flat / sums.repeat(self._sizes) if all(map(is_positive, totals)) else None
        return flat / sums.repeat(self._sizes) if min(totals) > LEAST_TRUSTED else None

    def posteriors(self, findings: Findings) -> list[Any]:
        run = self._run(findings)
        flat = None if run is None else self._normalised(run[0])
        if flat is None and not self.tabulation.exact:
            flat = np.concatenate([rows[0] for rows in self._in_logs(findings).posteriors])
            flat = None if np.isnan(flat).any() else flat
        if flat is None:
            raise findings.impossible(self.tabulation.question.model)
        arithmetic = findings.arithmetic
        return [
            wrap(
                Form(
                    variables, bases, flat[part].reshape(shape) if shape else flat[part], arithmetic
                )
            )
            for wrap, variables, bases, shape, part in self._layout
        ]
