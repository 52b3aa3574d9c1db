"""Structures as users write them, and as the learners hold them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import networkx as nx

from symmotbf.algebra.variables import Name, name_of, unknown_name
from symmotbf.checks import check_acyclic
from symmotbf.errors import SymMoTBFError

Parents: TypeAlias = Sequence[frozenset[int]]  # for each column, the positions of its parents
Arcs: TypeAlias = Iterable[tuple[Name, Name]]  # (parent, child) pairs
Structure: TypeAlias = nx.DiGraph | Arcs | str  # the text is a model string, "[a][b][c|a:b]"


def as_dag(structure: Structure, names: Sequence[Name]) -> nx.DiGraph:
    """A DAG over all of `names`, from a DiGraph, a list of arcs or a model string."""
    nodes: Iterable[Name] = ()
    if isinstance(structure, str):
        nodes, structure = _read_model_string(structure, names)
    elif isinstance(structure, nx.Graph):
        if not structure.is_directed():
            raise SymMoTBFError("a structure must be directed: use a networkx DiGraph")
        nodes, structure = structure.nodes, structure.edges()
    for node in nodes:
        if node not in names:
            raise unknown_name(node, names, "column")
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    graph.add_edges_from(read_arcs(structure, names, "a structure"))
    check_acyclic(graph, "the structure")
    return graph


def read_arcs(arcs: Any, names: Sequence[Name], what: str) -> list[tuple[Name, Name]]:
    """Checked (parent, child) pairs."""
    arcs = arcs.edges() if isinstance(arcs, nx.DiGraph) else arcs
    is_list = isinstance(arcs, Iterable) and not isinstance(arcs, str | dict)
    pairs = []
    for arc in arcs if is_list else [None]:
        if (
            isinstance(arc, str | set | Mapping)
            or not isinstance(arc, Iterable)
            or len(pair := tuple(arc)) != 2
        ):
            raise SymMoTBFError(
                f"{what} must be a list of (parent, child) pairs, not {arc if is_list else arcs!r}"
            )
        for name in map(name_of, pair):
            if name not in names:
                raise unknown_name(name, names, "column")
        parent, child = (names[names.index(name_of(name))] for name in pair)
        pairs.append((parent, child))
    return pairs


def parents_in(graph: nx.DiGraph, names: Sequence[Name]) -> Parents:
    return [frozenset(map(names.index, graph.predecessors(name))) for name in names]


def graph_of(parents: Parents, names: Sequence[Name]) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    for name, own in zip(names, parents, strict=True):
        graph.add_edges_from((names[parent], name) for parent in sorted(own))
    return graph


def _read_model_string(text: str, names: Sequence[Name]) -> tuple[list[Name], Arcs]:
    """The nodes and arcs of bnlearn's notation, ``[a][b][c|a:b]``."""
    if not re.fullmatch(r"(\s*\[[^\[\]]+\])+\s*", text):
        raise SymMoTBFError(f'a model string looks like "[a][b][c|a:b]", not {text!r}')
    by_text = {str(name): name for name in names}

    def named(word: str) -> Name:
        return by_text.get(word, by_text.get(word.strip(), word))

    nodes, arcs = [], []
    for entry in re.findall(r"\[([^\]]+)\]", text):
        child, bar, parents = entry.partition("|")
        if named(child) in nodes:
            raise SymMoTBFError(f"the model string gives {child!r} twice")
        nodes.append(named(child))
        arcs += [(named(parent), named(child)) for parent in parents.split(":") if bar]
    return nodes, arcs
