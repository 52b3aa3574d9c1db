"""Prior knowledge as further rows, which together weigh as much as `prior_rows` of the data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.frames import encode, gaps
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.densities import priors
from symmotbf.densities.empirical import scattered
from symmotbf.densities.samples import as_column
from symmotbf.densities.support import Domain, Support
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.conditionals.conditional import LEAST_ROWS
from symmotbf.learning.data.table import Table, complete_rows
from symmotbf.learning.priors.pooling import checked_prior, domain_of, require_states
from symmotbf.model.distributions import DiscreteDistribution, distribution_of

_N_QUANTILES = 500  # that stand for a distribution


def with_prior_rows(
    table: Table, frame: pd.DataFrame, children: list[int], prior: Any, prior_rows: Any, domain: Any
) -> Table:
    """The table with the prior's rows after the data's. They count only where it speaks."""
    worth = priors.confidence(prior_rows, len(frame)) * len(frame)
    prior = checked_prior(prior, [table.names[at] for at in children], list(frame.columns))
    if not worth:
        return table
    known = {
        at: _encoded(column.variable, prior, column.encoded, domain_of(table.names[at], domain))
        for at, column in enumerate(table.columns)
        if column.variable.name in prior
    }
    size = len(prior) if isinstance(prior, pd.DataFrame) else max(map(len, known.values()))
    # A gap has no rank, and a random one would weaken the dependence.
    whole = complete_rows(table.columns)
    whole = whole if len(whole) >= max(LEAST_ROWS, len(frame) / 4) else np.arange(len(frame))
    donors = whole[(scattered(size) * len(whole)).astype(np.intp)]
    variables, columns, weights = [], [], {}
    for at, column in enumerate(table.columns):
        variable, data = column.variable, column.encoded
        extra = known.get(at, np.full(size, np.nan if isinstance(variable, Continuous) else -1))
        is_known = ~gaps(extra)
        if not isinstance(prior, pd.DataFrame):
            is_known = np.full(size, at in known)
            extra = _ranked_like(data[donors], extra, at) if at in known else data[donors]
        weights[at] = np.append(table.weights_of(at), is_known * worth / max(is_known.sum(), 1))
        columns.append(joined := np.append(data, extra))
        if isinstance(variable, Continuous) and is_known.any():
            seen = joined[~np.isnan(joined)]
            wider = Support.of(variable.name, seen, domain_of(variable.name, domain)).variable
            own = Support.of(variable.name, np.append(seen[:2], known[at][~np.isnan(known[at])]))
            atoms = sorted({*variable.atoms, *own.variable.atoms})
            variable = replace(wider, atoms=tuple(atoms), step=min(variable.step, 1))
        variables.append(variable)
    return replace(Table.of_columns(variables, columns, weights), n_data_rows=len(frame))


def _ranked_like(data: np.ndarray, known: np.ndarray, seed: int) -> np.ndarray:
    """A prior's values in the order of a column's, with ties and gaps in a random order.

    A prior by column says nothing of dependence, so its rows take that of the data.
    """
    rng = np.random.default_rng(seed)
    known = np.sort(known[~gaps(known)])
    keys = np.where(gaps(data), rng.choice(data[~gaps(data)], len(data)), data)
    ranks = np.lexsort((rng.random(len(data)), keys)).argsort()
    return known[(2 * ranks + 1) * len(known) // (2 * len(data))]


def _encoded(variable: Variable, prior: Any, data: Floats, domain: Domain) -> np.ndarray:
    """A column's prior as encoded values. Those outside a stated domain are gaps."""
    name, known = variable.name, prior[variable.name]
    levels = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
    if isinstance(variable, Discrete):
        if isinstance(known, DiscreteDistribution):
            codes = np.array(list(map(variable.code, known.variable.states)))
            return codes[np.searchsorted(np.cumsum(known.to_numpy())[:-1], levels)]
        require_states(name, known)
        return encode({name: variable}, pd.DataFrame({name: known}))[name]
    if isinstance(prior, pd.DataFrame):
        values = encode({name: variable}, prior[[name]])[name]
    elif hasattr(known, "cdf"):
        values = distribution_of(priors.prior_form(known, name, data, "spline", domain)).icdf(
            levels
        )
    else:
        values = as_column(known, name)
    low, high = priors.stated_limits(domain)
    values = np.where(np.isfinite(values) & (low <= values) & (values <= high), values, np.nan)
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise SymMoTBFError(f"the prior of {name!r} needs two different values within its domain")
    return values
