"""Discrete networks from and to pgmpy's objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from symmotbf.algebra.variables import Discrete, Name
from symmotbf.checks import import_extra
from symmotbf.errors import SymMoTBFError
from symmotbf.io.guards import unexpected
from symmotbf.io.tables import tables_of, without_rounding
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.model import Model


def _pgmpy_classes() -> tuple[Any, Any]:
    import_extra("pgmpy", "pgmpy")
    from pgmpy.factors.discrete import TabularCPD as Table
    from pgmpy.models import DiscreteBayesianNetwork

    return DiscreteBayesianNetwork, Table


def to_pgmpy(model: Model) -> Any:
    """A `DiscreteBayesianNetwork` with the same names, states and probabilities."""
    network_class, table_class = _pgmpy_classes()
    network = network_class()
    network.add_nodes_from(model)
    for family, table in tables_of(model, "pgmpy's discrete network"):
        *parents, child = family
        network.add_edges_from([(parent.name, child.name) for parent in parents])
        network.add_cpds(
            table_class(
                child.name,
                len(child.states),
                table.reshape(-1, len(child.states)).T.copy(),
                evidence=[parent.name for parent in parents],
                evidence_card=table.shape[:-1],
                state_names={variable.name: list(variable.states) for variable in family},
            )
        )
    return network


def from_pgmpy(network: Any) -> list[TabularCPD]:
    """The CPDs of a `DiscreteBayesianNetwork`, in the order of its nodes."""
    network_class, table_class = _pgmpy_classes()
    if not isinstance(network, network_class):
        raise unexpected(network, "pgmpy's DiscreteBayesianNetwork")
    tables = {cpd.variable: cpd for cpd in network.get_cpds() if isinstance(cpd, table_class)}
    for name in network.nodes:
        if name not in tables:
            raise SymMoTBFError(f"{name!r} has no TabularCPD in pgmpy's network")
        if set(tables[name].variables[1:]) != set(network.predecessors(name)):
            raise SymMoTBFError(f"the CPD of {name!r} and pgmpy's graph disagree on its parents")
    variables = {name: Discrete(name, tables[name].state_names[name]) for name in network.nodes}
    return [_cpd(tables[name], variables) for name in variables]


def _cpd(table: Any, variables: dict[Name, Discrete]) -> TabularCPD:
    child, *parents = (variables[name] for name in table.variables)
    what = f"the CPD of {child.name!r}"
    values = np.moveaxis(np.asarray(table.values, float), 0, -1)
    for axis, parent in enumerate(parents):  # each of pgmpy's tables has its own order of states
        states = table.state_names[parent.name]
        codes = list(map(parent.find, states))
        if len(codes) != len(parent.states) or set(codes) != set(range(len(codes))):
            raise SymMoTBFError(f"{what} gives {parent} the states {states}")
        values = values.take(np.argsort(np.array(codes)), axis)
    rows = without_rounding(values.reshape(-1, len(child.states)), lambda _: what)
    return TabularCPD(child, rows.reshape(values.shape), parents)
