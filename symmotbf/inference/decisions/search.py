"""Which decision to settle next, and the best policies for a table of expected utilities."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Ints, Number
from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError

# For each decision that has a policy, the code of its action, with an axis for each parent.
Strategy: TypeAlias = dict[Name, Ints]

# A float gain smaller than this share of the values compared is rounding.
_ROUNDING = 1e-12


def backward_induction(
    graph: nx.DiGraph, decisions: Sequence[Name], observed: Set[Name]
) -> Iterator[tuple[Name, frozenset[int]]]:
    """Each decision whose best policy does not depend on those still open, and its utilities.

    It and all below it then become one utility of what it sees, which keeps the next test short.
    One pass from the last is enough: a decision that depends on an earlier one shares a utility
    with it, and then neither can be settled.
    """
    still_open = set(decisions)
    affected = set().union(*nx.bfs_layers(graph, decisions))
    for name in reversed(decisions):
        parents = list(graph.predecessors(name))
        # Only by way of what is seen could a ball come back from what no decision affects.
        within = affected if affected.isdisjoint(parents) else graph
        utilities = (
            node for _, node in nx.bfs_edges(graph, name) if "utilities" in graph.nodes[node]
        )
        if still_open.isdisjoint(_requisite(graph, utilities, {name, *parents, *observed}, within)):
            below = nx.descendants(graph, name)
            terms = _utilities_among(graph, below)
            graph.remove_nodes_from([name, *below])
            if terms:
                graph.add_node(value := ("value", name), utilities=terms)
                graph.add_edges_from((parent, value) for parent in parents)
            still_open.remove(name)
            yield name, terms


def utilities_below(graph: nx.DiGraph) -> dict[Name, frozenset[int]]:
    """For each node, the positions of the utilities among it and its descendants."""
    below: dict[Name, frozenset[int]] = {}
    for node in reversed(list(nx.topological_sort(graph))):
        below[node] = _utilities_among(graph, [node]).union(*(below[v] for v in graph[node]))
    return below


def _utilities_among(graph: nx.DiGraph, nodes: Iterable[Name]) -> frozenset[int]:
    """The positions of the utilities that these nodes stand for."""
    return frozenset().union(*(graph.nodes[node].get("utilities", ()) for node in nodes))


def _requisite(
    graph: nx.DiGraph, targets: Iterable[Name], seen: Set[Name], within: Container[Name]
) -> Iterator[Name]:
    """The nodes whose CPDs matter to the targets, given what is seen: Shachter's Bayes ball.

    The nearest come first, so a caller that looks for one of them seldom crosses the whole graph.
    """
    visited: set[tuple[Name, bool]] = set()
    for target in targets:
        pending = deque([(target, True)])
        while pending:
            node, is_from_child = pending.popleft()
            moves = [] if node in seen else [(child, False) for child in graph.successors(node)]
            if is_from_child != (node in seen):
                yield node
                moves += [(parent, True) for parent in graph.predecessors(node)]
            pending += [move for move in moves if move not in visited and move[0] in within]
            visited.update(moves)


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
