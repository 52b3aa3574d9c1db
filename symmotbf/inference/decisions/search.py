"""Which decision to settle next, and the best policies for a table of expected utilities."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Ints, Number
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.planning.components import part_numbers

# For each decision that has a policy, the code of its action, with an axis for each parent.
Strategy: TypeAlias = dict[Name, Ints]

# A float gain smaller than this share of the values compared is rounding.
_ROUNDING = 1e-12


def last_extremal(graph: nx.DiGraph, remaining: list[Name], findings: Findings) -> Name | None:
    """The last decision that can be settled now, if there is one."""
    extremal = (n for n in reversed(remaining) if _is_extremal(graph, n, remaining, findings))
    return next(extremal, None)


def _is_extremal(graph: nx.DiGraph, name: Name, remaining: list[Name], findings: Findings) -> bool:
    """Whether the other open policies are d-separated from this decision's utilities."""
    below = nx.descendants(graph, name)
    utilities = {node for node in below if isinstance(node, tuple) and node[0] == "utility"}
    policies = {("policy", other) for other in remaining if other != name}
    seen = {name, *graph.predecessors(name), *findings.points}
    seen.update(("evidence", other) for other in findings.weights)
    return not (utilities and policies) or _are_separated(graph, policies, utilities, seen)


def _are_separated(graph: nx.DiGraph, first: set, second: set, seen: set) -> bool:
    """D-separation, by the families of the ancestors. NetworkX's test is quadratic on a chain."""
    above = nx.bfs_layers(graph.reverse(copy=False), [*first, *second, *seen])
    families = ((node, *graph.predecessors(node)) for layer in above for node in layer)
    parts = part_numbers([node for node in family if node not in seen] for family in families)
    return {parts[node] for node in first}.isdisjoint(parts[node] for node in second)


def best_policies(
    utilities: Form, families: Sequence[list[Name]], current: Ints | None
) -> tuple[Number, Strategy]:
    """Try every policy of each decision but the last, whose best reply can be read off."""
    family, *later = families
    if not later:
        table = utilities.aligned(family)
        actions = np.zeros(table.shape[:-1], np.intp) if current is None else current.copy()
        for situation in np.ndindex(actions.shape):
            for action, utility in enumerate(table[situation]):
                if _exceeds(utility, table[situation][actions[situation]]):
                    actions[situation] = action
        return np.take_along_axis(table, actions[..., None], -1).sum(), {family[-1]: actions}
    needed = set().union(*later)
    variables = [utilities.variable(name) for name in family]
    *seen, n_actions = (len(variable.states) for variable in variables)
    best: Any = None
    for codes in itertools.product(range(n_actions), repeat=math.prod(seen)):
        actions = np.reshape(codes, seen)
        policy = Form(variables, {}, np.identity(n_actions, int)[actions], utilities.arithmetic)
        rest = (utilities * policy).marginalized(name for name in family if name not in needed)
        total, strategy = best_policies(rest, later, current)
        if best is None or _exceeds(total, best[0]):
            best = total, strategy | {family[-1]: actions}
    return best


def _exceeds(new: Number, old: Number) -> bool:
    if isinstance(new, float):
        return new - old > _ROUNDING * max(abs(new), abs(old))
    if (sign := numbers.sign(new - old)) is None:
        raise SymMoTBFError(
            "the best action depends on symbolic parameters; give them values, or compare "
            "strategies with expected_utility()"
        )
    return sign > 0
