"""The route that reduces a query to tables, and answers it by a flat run of NumPy calls.

Every factor is at most one, so nothing that matters has underflowed if the totals have not. Where
one has, the same schedule is run again in logarithms.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from symmotbf.algebra import maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import is_positive
from symmotbf.algebra.scaling import rescaled
from symmotbf.algebra.variables import Name
from symmotbf.inference.batch.rows import LEAST_TRUSTED, Answers, RowTables
from symmotbf.inference.engine import Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.tables.arrays import Compiled, arranged, getter
from symmotbf.inference.exact.tables.readout import Readout
from symmotbf.inference.exact.tables.tabulation import Tabulation
from symmotbf.inference.planning.schedule import Scope
from symmotbf.model.distributions import distribution_class

_WHOLE_AXIS = ()  # the key under which `slice(None)` is found among the observed values


class _Reader:
    """Reads forms at one set of observed values: by an index, and for a formula a contraction."""

    def __init__(self, tabulation: Tabulation) -> None:
        self._given, self._exact = tabulation.findings.points, tabulation.exact
        self._always: dict[Any, Any] = {_WHOLE_AXIS: slice(None), **tabulation.fixed}
        self._bases: dict[tuple[Name, Basis], tuple[int]] = {}
        self._indexed: list[tuple[int, np.ndarray, Callable]] = []
        self._contracted: list[tuple[int, tuple[int]]] = []

    def add(self, slot: int, form: Form) -> None:
        table, keys = form.coefficients, form.names
        if form.bases:
            for name, basis in form.bases.items():
                form = form.embedded(name, maps.steps(basis)) if basis.is_stepwise else form
            varying = [name for name, basis in form.bases.items() if not basis.is_stepwise]
            names = [name for name in form.names if name not in varying] + varying
            own = {
                n: self._bases.setdefault((n, b), (len(self._bases),))
                for n, b in form.bases.items()
            }
            self._always |= dict.fromkeys(own.values())
            self._contracted += [(slot, own[name]) for name in reversed(varying)]
            table, keys = form.aligned(names), [own.get(name, name) for name in names]
        given, always = self._given, self._always
        keys = [key if key in given or key in always else _WHOLE_AXIS for key in keys]
        self._indexed.append((slot, table, itemgetter(*keys) if keys else lambda _: ()))

    def fill(self, slots: list[Any], points: dict[Name, Any]) -> bool:
        """Put each form's table in its slot; False if a value is outside its domain."""
        keys, values = self._always | points, {}
        for (name, basis), key in self._bases.items():
            x = numbers.convert(points[name], self._exact)
            if basis.is_stepwise:
                if (region := basis.region_at(x)) is None:
                    return False
                keys[key] = region
            else:
                keys[key], values[key] = basis.values_at(x)
        for slot, table, index in self._indexed:
            slots[slot] = table[index(keys)]
        for slot, key in self._contracted:
            slots[slot] = slots[slot] @ values[key]
        return True


class Tables:
    """Runs a schedule on arrays, for one set of evidence at a time."""

    def __init__(self, query: Query) -> None:
        self.tabulation = tabulation = Tabulation(query)
        self.schedule = query.scheduler(tabulation.problem)
        inputs = tabulation.inputs()
        if tabulation.shift is not None:
            inputs[tabulation.shift] = numbers.convert(1, tabulation.exact)
        self._compiled = Compiled(self.schedule, inputs)
        self._reader = _Reader(tabulation)
        for slot, form in tabulation.observed.items():
            self._reader.add(slot, form)
        self._totals = getter(self.schedule.totals)
        if query.groups:
            self._lay_out_results()

    def _lay_out_results(self) -> None:
        """All results are normalised together, as parts of one flat array."""
        outputs, requests = self.tabulation.outputs, self.schedule.problem.requests
        results, starts, sizes = [], [0], []
        self._layout: list[tuple] = []
        for (variables, bases, readout), slot, (scope, _) in zip(
            outputs, self.schedule.results, requests, strict=True
        ):
            shape = [
                bases[v.name].size if bases and v.name in bases else len(v.states)
                for v in variables
            ]
            if readout or len(scope) != 1:
                slot = self._flattened(slot, scope, readout)
            results.append(slot)
            sizes.append(math.prod(shape))
            part = slice(starts[-1], starts[-1] + sizes[-1])
            starts.append(part.stop)
            kind = distribution_class(variables)
            self._layout.append((kind, variables, bases, shape if len(shape) > 1 else None, part))
        self._results, self._starts, self._sizes = (
            getter(results),
            np.array(starts[:-1]),
            np.array(sizes),
        )
        self._measure = None
        if self.tabulation.grids:
            self._measure = np.concatenate([o.measure(self.tabulation.exact) for o in outputs])

    def _flattened(self, slot: int | None, scope: Scope, readout: Readout | None) -> int:
        """One more step, that gives a result as a flat array of coefficients."""
        compiled, exact = self._compiled, self.tabulation.exact
        layout = () if slot is None else compiled.layouts[slot]
        slot = compiled.append(numbers.convert(1, exact)) if slot is None else slot
        shape = [self.schedule.problem.sizes[variable] for variable in scope]
        axes = [layout.index(variable) for variable in scope if variable in layout]

        def flatten(array: Any) -> np.ndarray:
            if axes and len(axes) == len(scope):
                return array.transpose(axes).ravel()
            spread = arranged(numbers.array(array, exact), layout, scope)
            return np.broadcast_to(spread, shape).ravel() if scope else spread.reshape(1)

        if readout is None:
            return compiled.call(flatten, [slot])
        self._reader.add(source := compiled.append(None), readout.source)
        return compiled.call(
            lambda a, b: readout(flatten(a)[None], np.asarray(b))[0], [slot, source]
        )

    def _run(self, findings: Findings) -> tuple[list[Any], float] | None:
        """All slots, and their log scale; None if they must be computed in logarithms."""
        tabulation, slots = self.tabulation, self._compiled.slots.copy()
        if tabulation.pointwise or not self._reader.fill(slots, findings.points):
            return None
        log_scale = tabulation.log_scale
        for slot, name in tabulation.weights.items():
            form, scale = rescaled(findings.weights[name].held_as(findings.arithmetic))
            slots[slot] = form.coefficients[tabulation.fixed.get(name, slice(None))]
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
        return Total.of_log(float(self._in_logs(findings).log_totals[0]))

    def _normalised(self, slots: list[Any]) -> np.ndarray | None:
        """The results, flat; None if any total is zero or too small to trust."""
        flat = np.concatenate(self._results(slots))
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
            raise findings.impossible(self.tabulation.query.model)
        arithmetic = findings.arithmetic
        return [
            kind.of(
                Form(
                    variables, bases, flat[part].reshape(shape) if shape else flat[part], arithmetic
                )
            )
            for kind, variables, bases, shape, part in self._layout
        ]
