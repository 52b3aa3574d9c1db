"""Rows grouped by whether they have a value for the variables that make a plan costly.

A variable with gaps stays hidden in a plan that all rows share. The rows that observe it can do
without its axis, which divides the cost of every step that has it by its number of states.
"""

from __future__ import annotations

import numpy as np

from symmotbf.inference.batch.parts import Masks
from symmotbf.inference.planning.schedule import Schedule

_PLANNING_COST_OF_A_STEP = 40_000  # in multiplications


def cheaper_groups(schedule: Schedule, masks: Masks, size: int) -> list[tuple[np.ndarray, float]]:
    """Groups of rows that repay a plan of their own, and what a row then costs, plan included."""
    problem = schedule.problem
    has = np.zeros((len(schedule.steps), len(problem.sizes)))
    for variables, step in zip(has, schedule.steps, strict=True):
        variables[list(step.clique)] = 1
    is_seen = ~np.array([masks.get(name, np.ones(size, bool)) for name in problem.names])
    states, planning = np.array(problem.sizes), _PLANNING_COST_OF_A_STEP * len(schedule.steps)
    groups = []
    pending = [(np.arange(size), np.array([step.entries for step in schedule.steps], float))]
    while pending:
        rows, entries = pending.pop()
        counts = np.count_nonzero(is_seen.take(rows, axis=1), axis=1)
        savings = counts * (counts < len(rows)) * (entries @ has) * (1 - 1 / states)
        if savings[best := savings.argmax()] <= planning:
            groups.append((rows, entries.sum() + planning / len(rows)))
        else:
            sees = is_seen[best, rows]
            pending += [
                (rows[sees], entries / states[best] ** has[:, best]),
                (rows[~sees], entries),
            ]
    return groups
