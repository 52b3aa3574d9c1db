"""CPDs made for a frame's columns: a parametric family for a node, or leaves for a hidden class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import check_size
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable, name_of
from symmotbf.densities.fitter import TermCount
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.boxed import BoxLearner
from symmotbf.learning.conditionals.boxes import every_combination
from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.data.table import Table
from symmotbf.learning.parameters.complete import fitted, read_frame
from symmotbf.learning.parameters.leaves import DensityMStep
from symmotbf.learning.parameters.m_step import DirichletPrior
from symmotbf.learning.parameters.space import ParameterSpace
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.gaussian import GaussianCPD
from symmotbf.model.cpds.noisy_or import NoisyOrCPD
from symmotbf.model.cpds.softmax import MLPCPD, SoftmaxCPD
from symmotbf.model.cpds.written import InputCPD, TabularCPD
from symmotbf.model.model import Model

FAMILIES = ("motbf", "table", "gaussian", "softmax", "mlp", "noisy_or")
_ALIASES = {"perceptron": "mlp", "tabular": "table", "tree": "motbf", "noisy-or": "noisy_or"}
_HIDDEN_UNITS = 8


def read_families(families: object, table: Table) -> dict[Name, str]:
    """The columns that are not left to the default learner, with their checked families."""
    if isinstance(families, str) and families == "gaussian":
        variables = (column.variable for column in table.columns)
        return {v.name: families for v in variables if isinstance(v, Continuous)}
    if not isinstance(families, Mapping | None):
        raise SymMoTBFError(f'families must be "gaussian" or a mapping by column, not {families!r}')
    chosen = {}
    for name, given in (families or {}).items():
        variable = table.columns[table.position(name)].variable
        if (kind := _ALIASES.get(str(given), str(given))) not in FAMILIES:
            raise SymMoTBFError(f"the family of {name!r} must be one of {FAMILIES}, not {given!r}")
        if kind != "motbf":
            needed = "continuous" if kind == "gaussian" else "discrete"
            if isinstance(variable, Discrete) != (needed == "discrete"):
                raise SymMoTBFError(
                    f"the family {given!r} needs a {needed} column; name {name!r} in {needed}="
                )
            if kind == "noisy_or" and isinstance(variable, Discrete) and len(variable.states) != 2:
                raise SymMoTBFError(f"the family {given!r} needs two states, not {variable}")
            chosen[table.names[table.position(name_of(name))]] = kind
    return chosen


def _blank(kind: str, child: Any, parents: Sequence[Variable]) -> CPD:
    """A CPD of this family, whose numbers do not matter."""
    shape = [len(parent.states) for parent in parents if isinstance(parent, Discrete)]
    width = len(parents) - len(shape)
    if kind == "noisy_or":
        return NoisyOrCPD(child, parents, activation=0.5, leak=0.5)  # type: ignore[arg-type]
    size = 1 if kind == "gaussian" else len(child.states)
    check_size([*parents, child], [*shape, size, width + 1], exact=False)
    if kind == "gaussian":
        return GaussianCPD(child, 0.0, 1.0, np.zeros((*shape, width)), parents)
    if kind == "table":
        return TabularCPD(child, np.full((*shape, size), 1 / size), parents)  # type: ignore[arg-type]
    sizes = (
        [(size, width)] if kind == "softmax" else [(_HIDDEN_UNITS, width), (size, _HIDDEN_UNITS)]
    )
    layers = [(np.zeros((*shape, *pair)), np.zeros((*shape, pair[0]))) for pair in sizes]
    if kind == "softmax":
        return SoftmaxCPD(child, layers[0][1], layers[0][0], parents)
    return MLPCPD(child, layers, parents)


def fitted_family(
    kind: str,
    child: Variable,
    parents: Sequence[Variable],
    columns: Columns,
    pseudocount: float | None = None,
) -> CPD:
    """The likeliest CPD of this family, on the rows in which its variables are complete."""
    space = ParameterSpace(Model([*map(InputCPD, parents), _blank(kind, child, parents)]))
    if kind == "mlp":
        # Hidden units must differ at the start; always in one way, so `fit` needs no seed.
        start = space.randomized(np.random.default_rng(0), columns, False)
        space = ParameterSpace(Model(space.cpds(start)))
    return fitted(space, columns, DirichletPrior(pseudocount))[-1]


def with_families(
    cpds: list[CPD],
    chosen: Mapping[Name, str],
    parents: Parents,
    frame: pd.DataFrame,
    pseudocount: float | None,
) -> list[CPD]:
    """The CPDs of a table's columns, with those in `chosen` learned afresh in their families."""
    if not chosen:
        return cpds
    # A Gaussian has the whole line, and the outer boxes of its children's trees stretch with it.
    children = (cpd.child for cpd in cpds)
    own = {v.name: Continuous(v.name) if chosen.get(v.name) == "gaussian" else v for v in children}
    variables = list(own.values())
    columns = read_frame(own, frame)

    def learned(name: Name, cpd: CPD, positions: frozenset[int]) -> CPD:
        if name not in chosen:
            return cpd.replaced(parents=tuple(own[parent.name] for parent in cpd.parents))
        family = [variables[at] for at in sorted(positions)]
        return fitted_family(chosen[name], own[name], family, columns, pseudocount)

    return list(map(learned, own, cpds, parents))


def under_hidden_class(table: Table, hidden: Discrete, basis: str) -> list[CPD]:
    """A naive Bayes network in which every class has each column's marginal."""
    size, learner = len(hidden.states), BoxLearner(basis, TermCount())
    cpds: list[CPD] = [TabularCPD(hidden, np.full(size, 1 / size))]
    for at in range(len(table.columns)):
        marginal = learner.fit(table, at, [], [])
        if isinstance(marginal, TabularCPD):
            rows = np.tile(marginal.probabilities, (size, 1))
            cpds.append(marginal.replaced(probabilities=rows, parents=[hidden], counts=None))
            continue
        leaves, n_free = np.tile(marginal.leaves, (size, 1)), size * DensityMStep(marginal).n_free
        tree = every_combination([size])
        cpds.append(
            marginal.replaced(parents=[hidden], tree=tree, leaves=leaves, n_parameters=n_free)
        )
    return cpds
