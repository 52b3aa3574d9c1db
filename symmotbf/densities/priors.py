"""Prior knowledge of one continuous variable, pooled with densities learned from data.

The posterior is a linear pool, w·prior + (1 − w)·data, as in Pérez-Bernabé et al., The R Journal,
RJ-2021-019. The prior weighs as the rows that it is worth, unless the sample contradicts it.

The functions here take *stacks*: forms whose last variable is the one in question, after a
discrete one that says which density. A conditional is a stack of its leaves.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from symmotbf.algebra import maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import logs_at, real_logs
from symmotbf.algebra.form import Form, common_basis
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Name
from symmotbf.approximation.approximate import approximate
from symmotbf.densities.fitter import TermCount
from symmotbf.densities.samples import as_column, fit_form
from symmotbf.densities.support import Domain, Support
from symmotbf.errors import SymMoTBFError
from symmotbf.model.distributions import ContinuousDistribution

_TOLERANCE = 1e-4  # Of a SciPy prior's translation. No expert is surer than that.
_END_PARAMETERS = 2  # A density's range is learned too, which flatters it as two more terms would.
_UNSEEN_WEIGHT = 0.999  # Of the prior where there is no sample; the rest keeps the data's tails.
_REJECTION = 1.92  # Nats by which another weight must win: a likelihood-ratio test at 5%.
_HALVINGS = 40  # Of the interval that holds a weight: twelve digits.


class Blend(NamedTuple):
    """Stacks on one variable, with `posterior = weights · prior + (1 − weights) · data`."""

    posterior: Form
    prior: Form
    data: Form
    weights: Floats


def repeated(form: Form, times: int) -> Form:
    """A stack of copies of one density."""
    (name,) = form.names
    return Form.stack(form.variable(name), form.bases[name], np.tile(form.coefficients, (times, 1)))


def confidence(prior_rows: object, size: float) -> float:
    """`prior_rows` as a share of the data's rows; all of them by default."""
    if prior_rows is None:
        return 1.0
    if not (isinstance(prior_rows, Real) and 0 <= float(prior_rows) <= size):
        raise SymMoTBFError(
            f"prior_rows must lie between 0 and the {size:g} rows of data, not {prior_rows!r}"
        )
    return float(prior_rows) / size


def prior_form(prior: object, name: Name, values: Floats, basis: str, domain: Domain) -> Form:
    """A prior sample or distribution as an MoTBF, for a variable with these observed values."""
    if isinstance(prior, ContinuousDistribution):
        return prior.form.as_float().renamed({prior.variable.name: name})
    if hasattr(prior, "cdf"):
        return approximate(prior, Continuous(name), _TOLERANCE).form
    sample = as_column(prior, name)
    sample, support = prior_support(sample[~np.isnan(sample)], name, values, domain)
    return fit_form(sample, None, support, basis, TermCount())[0]


def prior_support(
    sample: Floats, name: Name, values: Floats, domain: Domain
) -> tuple[Floats, Support]:
    """The part of a prior sample within the domain, and a support that reaches the data too."""
    low, high = stated_limits(domain)
    sample = sample[(sample >= low) & (sample <= high)]
    if len(np.unique(sample)) < 2:
        raise SymMoTBFError(f"the prior sample of {name!r} needs two distinct values in the domain")
    if isinstance(domain, str):
        domain = min(sample.min(), values.min()), max(sample.max(), values.max())
    elif domain is None and values.min() < 0:
        domain = low, high
    return sample, Support.of(name, sample, domain)


def blend(
    data: Form,
    prior: Form,
    samples: Sequence[Floats],
    counts: Sequence[Floats],
    n_parameters: float,
    share: float,
    domain: Domain,
) -> Blend:
    """Pool each density of a stack with its prior, weighted on that density's own sample.

    The prior is worth `share` of the data's rows, so its weight is at most share / (1 + share).
    `n_parameters` counts those of one fitted density.
    """
    own: Continuous = data.variable(data.names[-1])
    pooled = ContinuousDistribution.of(
        prior.contracted(prior.names[0], np.full(len(samples), 1 / len(samples)))
    )
    low, high = _prior_range(pooled, np.concatenate(samples), share, domain)
    atoms = (*own.atoms, *(a for a in pooled.variable.atoms_as(False) if low <= a <= high))
    variable = replace(own, low=min(own.low, low), high=max(own.high, high), atoms=atoms)
    data, prior = (
        _truncated(data, variable, own.low, own.high),
        _truncated(prior, variable, low, high),
    )
    masses = prior.marginalized([own.name]).coefficients
    if not masses.max() > 0:
        raise SymMoTBFError(
            f"the prior of {own.name!r} has no mass between {low} and {high}, where the data lie"
        )
    prior = prior.with_coefficients(prior.coefficients / np.where(masses > 0, masses, 1)[:, None])

    weights = np.zeros(len(samples))
    if share:
        weights = _weights(prior, data, samples, counts, n_parameters, share / (1 + share))
        weights[[not len(sample) for sample in samples]] = _UNSEEN_WEIGHT
    weights[masses <= 0] = 0
    first, second = common_basis([prior, data])
    mixed = weights[:, None] * first.coefficients + (1 - weights[:, None]) * second.coefficients
    return Blend(first.with_coefficients(mixed), prior, data, weights)


def stated_limits(domain: Domain) -> tuple[float, float]:
    """The bounds that a user has stated, which no prior may widen."""
    if domain is None or isinstance(domain, str):
        return -math.inf, math.inf
    low, high = map(float, domain)
    return low, high


def _prior_range(
    prior: ContinuousDistribution, seen: Floats, share: float, domain: Domain
) -> tuple[float, float]:
    """Where the prior is kept: on the whole domain, unless that is the data's range.

    The paper's rule widens that range by the nearest `share` of the prior's mass outside it.
    """
    least, most = float(seen.min()), float(seen.max())
    if not share:
        return least, most
    dropped = 1 - share if isinstance(domain, str) else 0.0
    low, high = stated_limits(domain)
    return (
        max(low, min(least, prior.icdf(dropped * prior.cdf(least)))),
        min(high, max(most, prior.icdf(1 - dropped * prior.sf(most)))),
    )


def _weights(
    prior: Form,
    data: Form,
    samples: Sequence[Floats],
    counts: Sequence[Floats],
    n_parameters: float,
    most: float,
) -> Floats:
    """For each sample `most`, or a smaller w if that has a clearly higher likelihood.

    The log-likelihood is Σ log(w·prior + (1 − w)·data·e^(−k/N)).
    A density with k parameters overrates its own N rows by about k nats (Akaike), which the last
    factor takes back. The sum is concave in w, so bisection on its slope finds the top.
    """
    which, name = data.names
    x, count = np.concatenate(samples), np.concatenate(counts)
    leaf = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    known, fitted = (real_logs(logs_at(form, {which: leaf, name: x})) for form in (prior, data))
    fitted -= (n_parameters + _END_PARAMETERS) / np.bincount(leaf, count)[leaf]
    odds = np.subtract(known, fitted, out=np.zeros(len(x)), where=known != fitted)
    lead = np.tanh(odds / 2)  # (prior − data) / (prior + data), which is finite where one is zero

    def pooled(weights: Floats) -> Floats:
        return 1 - lead + 2 * weights[leaf] * lead

    def by_sample(terms: Floats) -> Floats:
        return np.bincount(leaf, count * terms, minlength=len(samples)).astype(float)

    stated = np.full(len(samples), most)
    low, high = np.zeros(len(samples)), stated
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        rises = by_sample(lead / pooled(middle)) > 0
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return np.where(by_sample(np.log(pooled(low) / pooled(stated))) > _REJECTION, low, stated)


def _truncated(densities: Form, variable: Continuous, low: float, high: float) -> Form:
    """The part of a stack in [low, high], as a function of a variable with another domain."""
    name = variable.name
    basis, own_atoms = densities.bases[name], densities.variable(name).atoms_as(False)
    low, high = max(float(low), basis.cuts[0]), min(float(high), basis.cuts[-1])
    start, end = variable.ends(False)
    if not low < high:
        return Form.stack(variable, Basis((start, end), ((),)), densities.coefficients[:, :0])
    # A cell is open on the right unless it is the last, so a point keeps the value at `high`.
    marks = (*variable.atoms_as(False), *([high] if high < end else []))
    basis = maps.refined(basis, (low, high), tuple(x for x in marks if low <= x <= high))
    table = densities.embedded(name, basis).coefficients
    first, last = basis.cuts.index(low), basis.cuts.index(high)
    cuts, terms = basis.cuts[first : last + 1], basis.terms[first:last]
    if start < low:
        cuts, terms = (start, *cuts), ((), *terms)
    if high < end:
        cuts, terms = (*cuts, end), (*terms, ())
    values = dict(zip(basis.points, table.T[basis.starts[len(basis.terms)] :], strict=True))
    values = {x: value for x, value in values.items() if low <= x <= high}
    values |= {x: np.zeros(len(table)) for x in variable.atoms_as(False) if x not in own_atoms}
    points = tuple(sorted(values))
    kept = table[:, basis.starts[first] : basis.starts[last]]
    return Form.stack(
        variable, Basis(cuts, terms, points), np.column_stack([kept, *(values[x] for x in points)])
    )
