"""Answers that go back through an elimination: the most probable values, and posterior draws."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symmotbf.algebra.evaluation import real_logs, values_at
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.gaussian.route import ConditionalGaussians
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.symbolic import Potentials
from symmotbf.inference.exact.tables.arrays import (
    ROWS,
    arranged,
    log_max,
    log_sum,
    lowered,
    run_in_logs,
)
from symmotbf.inference.exact.tables.grids import Cells
from symmotbf.inference.exact.tables.tabulation import Tabulation
from symmotbf.inference.planning.schedule import Problem, Schedule, eliminate
from symmotbf.model.draws import Choices, Densities
from symmotbf.model.model import Model

_MAX_ROW_ENTRIES = 1 << 22


def _query(model: Model, findings: Findings, names: Sequence[Name]) -> Query:
    if findings.symbols or findings.arithmetic is Arithmetic.PARAMETRIC_FLOAT or model.parameters:
        raise SymMoTBFError("this needs numbers, not symbols or parameters; use subs() first")
    floats = Findings(Arithmetic.FLOAT, findings.points, findings.weights)
    names = model.ancestors([*names, *findings.points, *findings.weights])
    return Query(model, names, floats, (), eliminate, model.max_entries)


def _tabulated(query: Query, maximize: bool = False) -> tuple[Tabulation, list[np.ndarray]]:
    """The query's tables, and their logarithms at its evidence."""
    tabulation = Tabulation(query, maximize, small=0)
    logs = tabulation.logs(*tabulation.one_row(query.findings), 1)
    return tabulation, [real_logs(array) for array in logs]


def _require_possible(query: Query, schedule: Schedule, slots: list[np.ndarray]) -> None:
    if not all(slots[slot].item() > -np.inf for slot in schedule.totals):
        raise query.findings.impossible(query.model)


def _trace(schedule: Schedule, slots: list[np.ndarray], size: int, choose: Callable) -> dict:
    """Choose what each step summed out, given what the steps after it chose."""
    problem = schedule.problem
    chosen: dict[int, np.ndarray] = {}
    for output, step in reversed(list(enumerate(schedule.steps, len(problem.scopes)))):
        scope = schedule.scopes[output]
        if summed := [variable for variable in step.clique if variable not in scope]:
            order = (*scope, *summed, ROWS)
            joint = sum(arranged(slots[s], (*schedule.scopes[s], ROWS), order) for s in step.inputs)
            rows = np.zeros(size, np.intp)
            for variable in scope:
                rows = rows * problem.sizes[variable] + chosen[variable]
            used, rows = np.unique(rows, return_inverse=True)
            picked = choose(np.reshape(joint, (-1, problem.entries(summed)))[used], rows)
            for variable in reversed(summed):
                picked, chosen[variable] = np.divmod(picked, problem.sizes[variable])
    return {problem.names[variable]: column for variable, column in chosen.items()}


def _best_states(
    query: Query, problem: Problem, logs: list[np.ndarray], wanted: Collection[Name]
) -> dict:
    """The most probable states of the wanted variables of a problem, with its others summed out."""
    maximized = [variable for variable, name in enumerate(problem.names) if name in wanted]
    sums = Schedule(problem)
    remaining, _ = sums.collect(sums.leaves(), set(maximized))
    slots = run_in_logs(sums.checked(), lowered(logs)[0], log_sum)
    _require_possible(query, sums, slots)
    kept = [node.slot for node in remaining if node.slot is not None]
    rest = replace(problem, scopes=[sums.scopes[slot] for slot in kept], heads=[None] * len(kept))
    maxima = eliminate(rest)
    slots = run_in_logs(maxima, [slots[slot] for slot in kept], log_max)
    _require_possible(query, maxima, slots)
    return _trace(maxima, slots, 1, lambda table, rows: table.argmax(axis=1)[rows])


def _drawn_states(
    query: Query, problem: Problem, logs: list, size: int, rng: np.random.Generator
) -> dict:
    """Draws of a problem's variables from the product of its factors."""
    schedule = eliminate(problem)
    slots = run_in_logs(schedule, lowered(logs)[0])
    _require_possible(query, schedule, slots)

    def choose(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights = np.exp(table - table.max(axis=1, keepdims=True))
        return Choices(weights).draw(rows, rng) if size else rows

    return _trace(schedule, slots, size, choose)


def most_probable(model: Model, findings: Findings, names: Sequence[Name] | None) -> dict:
    """Encoded values of greatest posterior: of the discrete `names`, or of all hidden variables."""
    query = _query(model, findings, model.order if names is None else names)
    wanted = model.variables if names is None else names
    if not query.is_motbf:
        route = ConditionalGaussians(query)
        logs = route.logs(query.findings, maximize=names is None)
        columns = _best_states(query, route.problem, logs, wanted) | findings.columns()
        columns = route.completed(columns, 1, None) if names is None else columns
        return {name: columns[name].item() for name in wanted}
    tabulation, logs = _tabulated(query, maximize=names is None)
    columns = _best_states(query, tabulation.problem, logs, wanted)
    columns |= {name: np.zeros(1, np.intp) for name in tabulation.fixed} | findings.columns()
    values = {name: columns[name].item() for name in wanted}
    for name in tabulation.grids if names is None else ():
        form = tabulation.density(name)
        grid: Any = tabulation.grids[name]
        values[name] = grid.suprema(_own_rows(form, columns))[1][0, values[name]].item()
    return values


def _own_rows(form: Form, columns: dict[Name, np.ndarray]) -> np.ndarray:
    """A density's coefficients at each row of its parents' states, cells and observed values."""
    return values_at(form, {name: columns[name] for name in form.names[:-1]})


def draw_ancestors(
    model: Model, findings: Findings, size: int, rng: np.random.Generator
) -> dict[Name, np.ndarray]:
    """Encoded draws, from the exact posterior, of what has evidence and its ancestors."""
    query = _query(model, findings, ())
    observed = {name: column.repeat(size) for name, column in findings.columns().items()}
    if not query.is_motbf:
        route = ConditionalGaussians(query)
        states = _drawn_states(query, route.problem, route.logs(query.findings), size, rng)
        return route.completed(states | observed, size, rng)
    if query.has_varying_parents:
        return Potentials(query).draw(query.findings, size, rng) | observed
    tabulation, logs = _tabulated(query)
    states = _drawn_states(query, tabulation.problem, logs, size, rng) | observed
    states |= {name: np.zeros(size, np.intp) for name in tabulation.fixed}
    within = {
        name: _draw_within(grid, tabulation.density(name), states, size, rng)
        for name, grid in tabulation.grids.items()
        if isinstance(grid, Cells)
    }
    return states | within


def _draw_within(
    grid: Cells, form: Form, states: dict[Name, np.ndarray], size: int, rng: np.random.Generator
) -> np.ndarray:
    """A value for each row, from the variable's own density within the cell that was drawn."""
    name, key = form.names[-1], np.zeros(size, np.intp)
    for other, width in zip(form.names, form.coefficients.shape, strict=True):
        if other == name or other not in form.bases:
            key = key * (grid.size if other == name else width) + states[other]
    _, first, rows = np.unique(key, return_index=True, return_inverse=True)
    values, step = np.empty(size), max(1, _MAX_ROW_ENTRIES // (8 * grid.fine.size))
    for start in range(0, len(first), step):
        distinct = {other: states[other][first[start : start + step]] for other in form.names}
        inside = grid.state_of_fine == distinct[name][:, None]
        densities = Densities(
            grid.variable, grid.fine, grid.refine(_own_rows(form, distinct), 1) * inside
        )
        part = np.flatnonzero((rows >= start) & (rows < start + step))
        values[part] = densities.draw(rows[part] - start, rng)
    return values
