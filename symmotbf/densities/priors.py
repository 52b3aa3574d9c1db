"""Prior knowledge of one continuous variable, pooled with densities learned from data.

The posterior is a linear pool, w·prior + (1 − w)·data, as in Pérez-Bernabé et al., The R Journal,
RJ-2021-019. The uniform density is the uninformed one against which each side earns its weight.

The functions here take *stacks*: forms whose last variable is the one in question, after a
discrete one that says which density. A conditional is a stack of its leaves.
"""

import math
from collections.abc import Sequence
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
_FAR = 1e-3  # The prior's mass past which the uniform density of reference does not follow a tail.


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
    share: float,
    domain: Domain,
) -> Blend:
    """Pool each density of a stack with its prior, weighted on that density's own sample.

    Of the prior's mass outside the data's range, the `share` nearest to it is kept. Each side's
    weight is in proportion to how far its log-likelihood exceeds that of the uniform density.
    Where there is no sample, the prior stands alone.
    """
    own: Continuous = data.variable(data.names[-1])
    pooled = ContinuousDistribution.of(
        prior.contracted(prior.names[0], np.full(len(samples), 1 / len(samples)))
    )
    seen = np.concatenate(samples)
    least, most = float(seen.min()), float(seen.max())
    low, high = stated_limits(domain)
    if share > 0:
        low = max(low, min(least, pooled.icdf((1 - share) * pooled.cdf(least))))
        high = min(high, max(most, pooled.icdf(1 - (1 - share) * pooled.sf(most))))
    else:
        low, high = least, most
    atoms = (*own.atoms, *(a for a in pooled.variable.atoms_as(False) if low <= a <= high))
    variable = Continuous(own.name, min(own.low, low), max(own.high, high), atoms)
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

    near = np.clip(pooled.icdf([_FAR, 1 - _FAR]), low, high)
    is_end = (domain is not None) & np.isfinite([variable.low, variable.high])
    ends = np.where(
        is_end, [variable.low, variable.high], [min(least, near[0]), max(most, near[1])]
    )
    prior_gain, data_gain = (
        _gains(form, samples, counts, ends[1] - ends[0]) for form in (prior, data)
    )
    total = prior_gain + data_gain
    weights = np.divide(prior_gain, total, out=np.full(len(total), 0.5), where=total > 0)
    weights[[not len(sample) for sample in samples]] = 1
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


def _gains(
    densities: Form, samples: Sequence[Floats], counts: Sequence[Floats], width: float
) -> Floats:
    """How far each log-likelihood exceeds the uniform one, if at all.

    Atoms are left out on both sides, since a mass cannot be compared with a density.
    """
    which, name = densities.names
    x, count = np.concatenate(samples), np.concatenate(counts)
    leaf = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    kept = (count > 0) & ~np.isin(x, densities.variable(name).atoms)
    x, count, leaf = x[kept], count[kept], leaf[kept]
    smooth = densities.coefficients @ densities.bases[name].integrals
    logs = real_logs(logs_at(densities, {which: leaf, name: x}))
    logs += np.log(width / np.where(smooth > 0, smooth, 1))[leaf]
    gains = np.bincount(leaf, count * logs, minlength=len(samples))
    return np.where(gains > 1e-9 * count.sum(), gains, 0.0)  # Rounding alone must not win.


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
