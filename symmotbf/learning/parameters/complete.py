"""Parameters from the rows in which each family is complete, and Bayesian updating of tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.frames import encode, gaps, without_unseen
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.screening import refuse_totals
from symmotbf.algebra.variables import Name
from symmotbf.checks import generator
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.leaves import DensityMStep
from symmotbf.learning.parameters.m_step import DirichletPrior
from symmotbf.learning.parameters.space import Fixed, ParameterSpace, Tied
from symmotbf.learning.parameters.tables import from_counts
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.model import Model


def read_frame(model: Model, frame: pd.DataFrame, unseen: str = "error") -> dict[Name, np.ndarray]:
    """The frame's encoded columns, checked to be finite."""
    columns = encode(model.variables, frame, unseen)
    refuse_totals(frame)
    for name, column in columns.items():
        if np.isinf(column).any():
            raise SymMoTBFError(f"the column {name!r} has an infinite value")
    return columns


def _complete_cases(model: Model, name: Name, columns: Columns) -> Cases:
    names = model.family(name)
    if absent := [variable for variable in names if variable not in columns]:
        raise SymMoTBFError(
            f"the frame has no column {absent[0]!r}, which {model[name].title} needs; "
            "use fit_em for hidden variables, or list the CPD in fixed="
        )
    rows = ~np.any([gaps(columns[variable]) for variable in names], axis=0)
    return Cases({variable: columns[variable][rows] for variable in names}, np.ones(rows.sum()))


def _statistics(space: ParameterSpace, columns: Columns) -> dict[Name, list]:
    found = {name: _complete_cases(space.model, name, columns) for name in space.summaries}
    return {
        name: [summary(found[name])] if found[name].weights.size else []
        for name, summary in space.summaries.items()
    }


def fitted(space: ParameterSpace, columns: Columns, prior: DirichletPrior) -> list[CPD]:
    """The CPDs after one full M-step. With a prior, a table needs no rows."""
    statistics = _statistics(space, columns)
    for first, names in space.free.items():
        if not (any(map(statistics.get, names)) or space.m_steps[first].needs_no_cases(prior)):
            raise SymMoTBFError(
                f"no row has values for all of {list(space.model.family(first))}, which form a "
                "family; use fit_em for gaps"
            )
    return space.cpds(space.maximized(space.start(), statistics, prior, is_full=True))


def randomized(
    model: Model, rng: Any, frame: pd.DataFrame | None, tied: Tied, fixed: Fixed
) -> list[CPD]:
    """The CPDs with random values; see `BayesianNetwork.randomize`."""
    space = ParameterSpace(model, tied, fixed)
    columns = {} if frame is None else read_frame(model, without_unseen(model.variables, frame))
    cpds = space.cpds(space.randomized(generator(rng), columns, keep_zeros=False))
    for at, (name, cpd) in enumerate(zip(model, cpds, strict=True)):
        m_step = space.m_steps.get(name)
        if isinstance(cpd, TreeCPD) and isinstance(m_step, DensityMStep) and cpd is not model[name]:
            cpds[at] = cpd.replaced(n_parameters=m_step.n_free)  # the leaves share nothing now
    return cpds


def _counts(table: TabularCPD, prior: DirichletPrior, is_replaced: bool) -> np.ndarray:
    """A table's Dirichlet counts, a row for each state of its parents."""
    entries = table.form.coefficients
    if prior.is_given and (is_replaced or table.counts is None):
        counts = np.full(entries.shape, prior.count(entries.size))
    elif (counts := table.counts) is None:  # type: ignore[assignment]
        raise SymMoTBFError(
            f"{table.title} carries no counts; give it counts=, start from a prior with "
            "pseudocount= or equivalent_sample_size=, or list it in fixed="
        )
    return counts.reshape(-1, entries.shape[-1])


def _data_counts(
    space: ParameterSpace, statistics: Mapping[Name, list], first: Name
) -> Floats | int:
    """The counts of a group of tied tables; 0 if it has no cases."""
    return sum(counts for name in space.free[first] for counts in statistics[name])


def updated(
    model: Model, frame: pd.DataFrame, tied: Tied, fixed: Fixed, unseen: str, *prior: float | None
) -> list[CPD]:
    """The CPDs with the frame's counts added to the tables; see `BayesianNetwork.update`."""
    space = ParameterSpace(model, tied, fixed)
    space.free = {n: names for n, names in space.free.items() if isinstance(model[n], TabularCPD)}
    if not space.free:
        raise SymMoTBFError("update changes tables, and none is free here; use fit_parameters")
    statistics, estimate = _statistics(space, read_frame(model, frame, unseen)), space.start()
    for first in space.free:
        before = _counts(model[first], DirichletPrior(*prior), False)
        counts = before + _data_counts(space, statistics, first)
        estimate[first] = from_counts(counts, estimate[first]["probabilities"])
    return space.cpds(estimate)


def log_marginal_likelihood(
    space: ParameterSpace, frame: pd.DataFrame, prior: DirichletPrior
) -> float:
    """The log probability of complete data, with the free tables integrated out."""
    model, total = space.model, 0.0
    columns = read_frame(model, without_unseen(model.variables, frame))
    for name in model:
        if name not in columns or gaps(columns[name]).any():
            unknown = frame[name][gaps(columns[name])].dropna().tolist() if name in columns else []
            flaw = f"the unknown state {unknown[0]!r}" if unknown else "gaps"
            raise SymMoTBFError(f"the marginal likelihood needs complete data; {name!r} has {flaw}")
    for first in space.free:
        if not isinstance(model[first], TabularCPD):
            raise SymMoTBFError(
                f"the marginal likelihood is for tables; list {model[first].title} in fixed="
            )
    statistics = _statistics(space, columns)
    for first in space.free:
        before = _counts(model[first], prior, True)
        if not (before > 0).all():
            raise SymMoTBFError(
                f"the marginal likelihood needs positive prior counts, and {first!r} has a zero; "
                "give a positive pseudocount= or equivalent_sample_size="
            )
        total += _log_beta(before + _data_counts(space, statistics, first)) - _log_beta(before)
    held = (cpd for cpd in space.cpds(space.start()) if cpd.child.name not in statistics)
    return total + sum(float(cpd.log_density(columns).sum()) for cpd in held)


def _log_beta(counts: Floats) -> float:
    """The sum over a table's rows of ``log B(α) = Σ log Γ(α) − log Γ(Σ α)``."""
    return float(gammaln(counts).sum() - gammaln(counts.sum(axis=1)).sum())
