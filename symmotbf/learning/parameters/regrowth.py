"""Trees that new data have outgrown, which are grown again.

An M-step keeps a tree's cuts and its leaves' basis. Neither can follow data that lie where the
template has only a tail, nor give a new state a leaf.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import pdtrc

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.approximation.distribution_cpd import DistributionCPD
from symmotbf.densities.fitter import TermCount
from symmotbf.densities.support import Support
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.boxed import BoxLearner
from symmotbf.learning.conditionals.family import levels_up_to
from symmotbf.learning.conditionals.frequencies import as_tree
from symmotbf.learning.data.table import FINEST, Column, ContinuousColumn, DiscreteColumn, Table
from symmotbf.learning.parameters.m_step import as_repeats
from symmotbf.learning.parameters.space import ParameterSpace
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.draws import Densities

_TAILS = (5e-3, 1e-7)  # the first shows many values a little way out, the second a few far out
_SLACK, _BY_CHANCE = 2, 1e-3  # so many times a tail's due are allowed, short of this p-value
_LEAST_CELLS = 12  # into which a parent may be cut, however few the template had
_LEAST_SPLINE_CELLS = 6  # a polynomial with its tails has fewer


def outgrown(
    space: ParameterSpace, variables: Mapping[Name, Variable], columns: Columns, weights: Floats
) -> list[Name]:
    """The untied trees and distributions whose child or a parent is out of their reach."""
    model = space.model
    names = [
        name
        for name, group in space.free.items()
        if isinstance(model[name], TreeCPD | DistributionCPD) and len(group) == 1
    ]
    moved = {name for name in model if variables[name] != model.variables[name]}
    for name in names:
        is_seen = all(member in columns for member in model.family(name))
        if is_seen and _is_beyond(model[name], columns[name], weights):
            moved.add(name)
    return [
        name
        for name in names
        if not moved.isdisjoint(model.family(name))
        and (isinstance(model[name], TreeCPD) or name in moved - model.codes.keys())
    ]


def _is_beyond(cpd: TreeCPD | DistributionCPD, x: Floats, weights: Floats) -> bool:
    """Whether too many values lie in the far tails of all the leaves."""
    if not isinstance(cpd.child, Continuous):
        return False
    stack, (low, high) = cpd.leaf_stack, cpd.child.ends(False)
    densities = Densities(cpd.child, stack.bases[cpd.child.name], stack.coefficients)
    leaves, size = np.arange(len(stack.coefficients)), weights[~np.isnan(x)].sum()
    if isinstance(cpd, DistributionCPD) and math.isfinite(high - low):
        return False  # its pieces cover its domain, and have no tails
    if ((x < low) | (x > high)).any():
        return False  # the M-step names such a value
    for tail in _TAILS:
        ends = densities.quantiles(leaves.repeat(2), np.tile([tail, 1 - tail], len(leaves)))
        count = math.ceil(weights[(x < ends.min()) | (x > ends.max())].sum())
        if count and pdtrc(count - 1, _SLACK * 2 * tail * size) < _BY_CHANCE:
            return True
    return False


def regrown(old: CPD, variables: Mapping[Name, Variable], cases: Sequence[Cases]) -> CPD:
    """A tree for these cases, in the template's kind of basis and about as finely cut."""
    family = [variables[variable.name] for variable in old.variables]
    weights = np.concatenate([np.zeros(0), *(own.weights for own in cases)])
    rows = as_repeats(weights) if len(weights) > 1 else np.zeros(0, np.intp)
    if len(rows) < 2:
        raise SymMoTBFError(
            f"the data go beyond {old.title}, and too few rows have values for all of "
            f"{[variable.name for variable in family]} to learn it again"
        )
    table = Table(
        tuple(_column(v, np.concatenate([c.columns[v.name] for c in cases])[rows]) for v in family)
    )
    cells = [max(old.resolution[parent.name], _LEAST_CELLS) for parent in old.parents]
    finest = [next((n for n in levels_up_to(FINEST) if n >= own), FINEST) for own in cells]
    learner = BoxLearner(_basis_name(old), TermCount())
    cpd = learner.fit(table, len(cells), range(len(cells)), finest)
    return as_tree(cpd) if isinstance(cpd, TabularCPD) else cpd


def _column(variable: Variable, x: np.ndarray) -> Column:
    """A column whose density has a body around its values, and tails over the rest."""
    if isinstance(variable, Discrete):
        return DiscreteColumn(variable, x)
    values, ends = np.append(x, atoms := variable.atoms_as(False)), variable.ends(False)
    is_atom = np.isin(np.unique(values), atoms)
    domain = None if ends == (0, math.inf) and values.min() >= 0 else ends
    support = Support.of(variable.name, values, domain, find_atoms=lambda *_: is_atom)
    return ContinuousColumn(replace(support, variable=variable), x)


def _basis_name(cpd: CPD) -> str:
    """The `basis=` that makes leaves like this CPD's."""
    basis: Basis | None = cpd.basis if isinstance(cpd, TreeCPD) else None
    if basis is None:
        return "spline"
    blocks = [block for _, block in basis.blocks() if block.bounded]
    if any(block.rate for block in blocks):
        return "mte"
    return "spline" if sum(block.degree == 2 for block in blocks) >= _LEAST_SPLINE_CELLS else "mop"
