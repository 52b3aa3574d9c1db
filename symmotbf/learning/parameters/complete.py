"""Parameters from the rows in which each family is complete, and their marginal likelihood."""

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
from symmotbf.algebra.variables import Name, Variable
from symmotbf.checks import generator
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.exact.route import Cases
from symmotbf.learning.parameters.leaves import DensityMStep
from symmotbf.learning.parameters.m_step import DirichletPrior
from symmotbf.learning.parameters.space import Fixed, ParameterSpace, Tied
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.model import Model


def read_frame(
    variables: Mapping[Name, Variable], frame: pd.DataFrame, unseen: str = "error"
) -> dict[Name, np.ndarray]:
    """The frame's encoded columns, checked to be finite."""
    columns = encode(variables, frame, unseen)
    refuse_totals(frame)
    for name, column in columns.items():
        if np.isinf(column).any():
            raise SymMoTBFError(f"the column {name!r} has an infinite value")
    return columns


def complete_cases(
    model: Model, name: Name, columns: Columns, weights: Floats | None = None
) -> Cases:
    """The rows that have values for all of a family."""
    names = model.family(name)
    if absent := [variable for variable in names if variable not in columns]:
        raise SymMoTBFError(
            f"the frame has no column {absent[0]!r}, which {model[name].title} needs; "
            "use fit_em for hidden variables, or list the CPD in fixed="
        )
    rows = ~np.any([gaps(columns[variable]) for variable in names], axis=0)
    own = np.ones(rows.sum()) if weights is None else weights[rows]
    return Cases({variable: columns[variable][rows] for variable in names}, own)


def rows_in(cases: Cases) -> float:
    return float(cases.weights.sum())


def statistics_of(space: ParameterSpace, *sources: Mapping[Name, Cases]) -> dict[Name, list]:
    """For each CPD that learns, the statistics of its cases in each source that has some."""
    return {
        name: [summary(own[name]) for own in sources if name in own and own[name].weights.size]
        for name, summary in space.summaries.items()
    }


def fitted(
    space: ParameterSpace,
    columns: Columns,
    prior: DirichletPrior,
    weights: Floats | None = None,
    imagined: Mapping[Name, Cases] | None = None,
) -> list[CPD]:
    """The CPDs after one full M-step, on the rows and any further cases.

    With a prior, a table needs no rows.
    """
    cases = {name: complete_cases(space.model, name, columns, weights) for name in space.summaries}
    statistics = statistics_of(space, cases, imagined or {})
    for first, names in space.free.items():
        if not (any(map(statistics.get, names)) or space.m_steps[first].needs_no_cases(prior)):
            raise SymMoTBFError(
                f"no row has values for all of {list(space.model.family(first))}, which form a "
                "family; use fit_em for gaps"
            )
    estimate = space.maximized(space.start(), statistics, prior, is_full=True)
    return space.learned(estimate, {name: rows_in(own) for name, own in cases.items()})


def randomized(
    model: Model, rng: Any, frame: pd.DataFrame | None, tied: Tied, fixed: Fixed
) -> list[CPD]:
    """The CPDs with random values; see `BayesianNetwork.randomize`."""
    space = ParameterSpace(model, tied, fixed)
    columns = (
        {} if frame is None else read_frame(model.variables, without_unseen(model.variables, frame))
    )
    cpds = space.cpds(space.randomized(generator(rng), columns, keep_zeros=False))
    for at, (name, cpd) in enumerate(zip(model, cpds, strict=True)):
        m_step = space.m_steps.get(name)
        if isinstance(cpd, TreeCPD) and isinstance(m_step, DensityMStep) and cpd is not model[name]:
            cpds[at] = cpd.replaced(n_parameters=m_step.n_free)  # the leaves share nothing now
    return cpds


def _counts(table: TabularCPD, prior: DirichletPrior) -> np.ndarray:
    """A table's Dirichlet counts, a row for each state of its parents."""
    entries = table.form.coefficients
    if prior.is_given:
        counts = np.full(entries.shape, prior.count(entries.size))
    elif (counts := table.counts) is None:  # type: ignore[assignment]
        raise SymMoTBFError(
            f"{table.title} carries no counts; give it counts=, start from a prior with "
            "pseudocount= or equivalent_sample_size=, or list it in fixed="
        )
    return counts.reshape(-1, entries.shape[-1])


def log_marginal_likelihood(
    space: ParameterSpace, frame: pd.DataFrame, prior: DirichletPrior
) -> float:
    """The log probability of complete data, with the free tables integrated out."""
    model, total = space.model, 0.0
    columns = read_frame(model.variables, without_unseen(model.variables, frame))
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
    cases = {name: complete_cases(model, name, columns) for name in space.summaries}
    statistics = statistics_of(space, cases)
    for first in space.free:
        before = _counts(model[first], prior)
        if not (before > 0).all():
            raise SymMoTBFError(
                f"the marginal likelihood needs positive prior counts, and {first!r} has a zero; "
                "give a positive pseudocount= or equivalent_sample_size="
            )
        added = sum(counts for name in space.free[first] for counts in statistics[name])
        total += _log_beta(before + added) - _log_beta(before)
    held = (cpd for cpd in space.cpds(space.start()) if cpd.child.name not in statistics)
    return total + sum(float(cpd.log_density(columns).sum()) for cpd in held)


def _log_beta(counts: Floats) -> float:
    """The sum over a table's rows of ``log B(α) = Σ log Γ(α) − log Γ(Σ α)``."""
    return float(gammaln(counts).sum() - gammaln(counts.sum(axis=1)).sum())
