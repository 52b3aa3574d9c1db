"""Going back through an elimination, for the most probable states and for posterior draws.

Each step summed out, or maximised, some variables given the rest of its clique. In reverse order
that rest is already chosen, so the step's product is a table over those variables alone, and they
are drawn from it or set at its peak (Koller and Friedman, section 13.2.2). Factors are logarithms.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from symmotbf.algebra.evaluation import real_logs
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Name
from symmotbf.inference.exact.arrays import ROWS, arranged, log_max, lowered, run_in_logs
from symmotbf.inference.planning.schedule import Problem, Schedule, eliminate
from symmotbf.model.draws import Choices

States = dict[Name, Ints]


def best_states(problem: Problem, logs: list[Floats], wanted: Collection[Name]) -> States | None:
    """The most probable states of the wanted variables, with the others summed out first.

    None if the product of the factors is zero everywhere.
    """
    maximized = [variable for variable, name in enumerate(problem.names) if name in wanted]
    sums = Schedule(problem)
    remaining, _ = sums.collect(sums.leaves(), set(maximized))
    slots = run_in_logs(sums.finished().checked(), lowered(logs)[0])
    slots = list(map(real_logs, slots))  # terms may be negative, but not their sums
    if not _is_possible(sums, slots):
        return None
    kept = [node.slot for node in remaining if node.slot is not None]
    rest = replace(problem, scopes=[sums.scopes[slot] for slot in kept], heads=[None] * len(kept))
    maxima = eliminate(rest).checked()
    slots = run_in_logs(maxima, [slots[slot] for slot in kept], log_max)
    return _traced(maxima, slots, 1, lambda table, rows: table.argmax(axis=1)[rows])


def drawn_states(
    schedule: Schedule, logs: list[Floats], size: int, rng: np.random.Generator
) -> States | None:
    """Draws of all that an elimination sums out. None if the product is zero everywhere."""

    def choose(table: Floats, rows: Ints) -> Ints:
        weights = np.exp(table - table.max(axis=1, keepdims=True))
        return Choices(weights).draw(rows, rng) if size else rows

    return _traced(schedule, run_in_logs(schedule, lowered(logs)[0]), size, choose)


def _is_possible(schedule: Schedule, slots: list[Floats]) -> bool:
    return all(slots[slot].item() > -np.inf for slot in schedule.totals)


def _traced(
    schedule: Schedule, slots: list[Floats], size: int, choose: Callable[[Floats, Ints], Ints]
) -> States | None:
    """`choose(table, rows)` picks a column of the table for each of `size` rows of it."""
    if not _is_possible(schedule, slots):
        return None
    problem = schedule.problem
    chosen: dict[int, Ints] = {}
    for output, step in reversed(list(enumerate(schedule.steps, len(problem.scopes)))):
        scope = schedule.scopes[output]
        if summed := [variable for variable in step.clique if variable not in scope]:
            order = (*scope, *summed, ROWS)
            joint = sum(arranged(slots[s], (*schedule.scopes[s], ROWS), order) for s in step.inputs)
            rows = np.zeros(size, np.intp)
            for variable in scope:
                rows = rows * problem.sizes[variable] + chosen[variable]
            rows, used = pd.factorize(rows)
            picked = choose(np.reshape(joint, (-1, problem.entries(summed)))[used], rows)
            for variable in reversed(summed):
                picked, chosen[variable] = np.divmod(picked, problem.sizes[variable])
    return {problem.names[variable]: column for variable, column in chosen.items()}
