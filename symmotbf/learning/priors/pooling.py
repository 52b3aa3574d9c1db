"""The paper's prior knowledge for conditionals with boxes, pooled box by box."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symmotbf.algebra.form import Form
from symmotbf.algebra.frames import encode, gaps
from symmotbf.algebra.variables import Discrete, Name, unknown_name
from symmotbf.densities import priors
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.densities.support import Domain
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.priors.boxes import LEAST_PRIOR_ROWS
from symmotbf.model.cpds.tree import Split, TreeCPD
from symmotbf.model.distributions import DiscreteDistribution


def apply_prior(
    cpds: Sequence[TreeCPD],
    frame: pd.DataFrame,
    prior: Any,
    prior_rows: float | None,
    basis: str,
    domain: Any,
) -> list[TreeCPD]:
    """Pool CPDs that were learned from `frame` with prior knowledge, leaf by leaf.

    A continuous leaf is blended as in `fit_density`. For a discrete child, the prior counts as
    `prior_rows` further rows. A variable whose support widens does so in every CPD.

    Parameters
    ----------
    prior
        A frame, whose rows inform the boxes that they fall in; a mapping from column to a sample
        or a distribution, which informs every box alike; or, for one CPD, its child's alone.
    basis, domain
        Those of the fit.
    """
    share = priors.confidence(prior_rows, len(frame))
    prior = checked_prior(prior, [cpd.child.name for cpd in cpds], list(frame.columns))
    pooled = []
    for cpd in cpds:
        name = cpd.child.name
        if name in prior and isinstance(cpd.child, Discrete):
            cpd = cpd.replaced(leaves=_pooled_tables(cpd, frame, prior, share * len(frame)))
        elif name in prior:
            stack = _pooled_densities(cpd, frame, prior, share, basis, domain_of(name, domain))
            child, functions = stack.variable(name), stack.bases[name]
            cpd = cpd.replaced(child=child, leaves=stack.coefficients, basis=functions)
        pooled.append(cpd)
    widened = {cpd.child.name: cpd.child for cpd in pooled}
    return [cpd.replaced(parents=[widened.get(p.name, p) for p in cpd.parents]) for cpd in pooled]


def checked_prior(prior: Any, children: list[Name], columns: list[Name]) -> Any:
    """The prior as a frame or a mapping that says something of the children."""
    if isinstance(prior, pd.DataFrame):
        prior = prior.dropna(axis="columns", how="all")
    elif not isinstance(prior, Mapping):
        if len(children) > 1:
            raise SymMoTBFError("a network's prior must be a DataFrame or a mapping by column")
        return {children[0]: prior}
    for name in prior:
        if name not in columns:
            raise unknown_name(name, columns, "column of the prior")
    if not any(name in prior for name in children):
        raise SymMoTBFError(f"the prior says nothing of {', '.join(map(repr, children))}")
    return prior


def domain_of(name: Name, domain: Any) -> Domain:
    return domain.get(name) if isinstance(domain, Mapping) else domain


def require_states(name: Name, known: object) -> None:
    if not pd.api.types.is_list_like(known) or isinstance(known, Mapping):
        raise SymMoTBFError(
            f"{name!r} is discrete, so its prior must be a sample of its states or a "
            "discrete distribution of ours"
        )


def _data_by_leaf(cpd: TreeCPD, frame: pd.DataFrame) -> list[np.ndarray]:
    """The child's encoded values in each leaf, from the rows that are complete for the family."""
    columns = _family_columns(cpd, frame)
    complete = ~np.any([gaps(column) for column in columns.values()], axis=0)
    columns = {name: column[complete] for name, column in columns.items()}
    leaves = cpd.leaves_of(columns, int(complete.sum()))
    ends = np.bincount(leaves, minlength=len(cpd.leaves)).cumsum()
    return np.split(columns[cpd.child.name][np.argsort(leaves, kind="stable")], ends[:-1])


def _family_columns(cpd: TreeCPD, frame: pd.DataFrame) -> dict[Name, np.ndarray]:
    variables = {v.name: v for v in cpd.variables if v.name in frame}
    return encode(variables, frame[list(variables)])


def _prior_by_leaf(cpd: TreeCPD, prior: pd.DataFrame, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The child's encoded prior values, and for each leaf which of them inform it.

    A row that lacks a parent goes both ways at a split on it. A side that would get fewer than
    `least` rows takes those of both sides.
    """
    columns = _family_columns(cpd, prior)
    known = ~gaps(columns[cpd.child.name])
    members = np.zeros((len(cpd.leaves), len(known)), dtype=bool)
    pending = [(cpd.tree, known)]
    while pending:
        node, rows = pending.pop()
        if not isinstance(node, Split):
            members[node] |= rows
            continue
        column = columns.get(cpd.parents[node.parent].name)
        if column is None:
            pending += [(node.left, rows), (node.right, rows)]
            continue
        left = node.goes_left(column)
        for branch, goes in ((node.left, left), (node.right, ~left)):
            side = rows & (goes | gaps(column))
            pending.append((branch, side if np.count_nonzero(side) >= least else rows))
    return columns[cpd.child.name][known], members[:, known]


def _pooled_densities(
    cpd: TreeCPD, frame: pd.DataFrame, prior: Any, share: float, basis: str, domain: Any
) -> Form:
    child: Any = cpd.child
    samples = _data_by_leaf(cpd, frame)
    # Rows that lack a parent are part of the child's range all the same.
    seen = _family_columns(cpd, frame)[child.name]
    seen = seen[~gaps(seen)]
    by_leaf = (
        _prior_by_leaf(cpd, prior, LEAST_PRIOR_ROWS) if isinstance(prior, pd.DataFrame) else None
    )
    if by_leaf is None or by_leaf[1].all():
        form = priors.prior_form(prior[child.name], child.name, seen, basis, domain)
        known = priors.repeated(form, len(samples))
    else:
        values, members = by_leaf
        support = priors.prior_support(values, child.name, seen, domain)[1]
        fit = Fitter.named(basis).each([values[m] for m in members], support, TermCount())
        known = Form.stack(support.variable, fit.basis, fit.coefficients)
    assert cpd.basis is not None
    data = Form.stack(child, cpd.basis, cpd.leaves)
    counts = [np.ones(len(sample)) for sample in samples]
    size = cpd.n_parameters / len(samples)
    return priors.blend(data, known, samples, counts, size, share, domain).posterior


def _pooled_tables(cpd: TreeCPD, frame: pd.DataFrame, prior: Any, prior_rows: float) -> np.ndarray:
    """Each leaf's probabilities, after `prior_rows` rows of the prior are shared among them."""
    child: Any = cpd.child
    sizes = np.array([len(sample) for sample in _data_by_leaf(cpd, frame)])[:, None]
    spread = (sizes + 1) / (sizes + 1).sum()
    known = prior[child.name]
    if isinstance(known, DiscreteDistribution):
        extra = np.zeros(len(child.states))
        extra[list(map(child.code, known.variable.states))] = known.to_numpy()
        extra = spread * extra
    else:
        require_states(child.name, known)
        if not isinstance(prior, pd.DataFrame):
            prior = pd.DataFrame({child.name: known})
        codes, members = _prior_by_leaf(cpd, prior, least=0)
        parts = members * spread
        parts /= parts.sum(axis=0) * len(codes)
        extra = parts @ np.eye(len(child.states))[codes]
        # Half a prior row of the data's estimate keeps an unseen box from ruling states out.
        extra += (sizes == 0) * cpd.leaves / (2 * len(codes))
    counts = sizes * cpd.leaves + prior_rows * extra
    totals = counts.sum(axis=1, keepdims=True)
    return np.divide(counts, totals, out=cpd.leaves.copy(), where=totals > 0)
