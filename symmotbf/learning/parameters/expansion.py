"""Parameter expansion (Liu, Rubin and Wu, 1998), without which EM for hidden factors crawls.

The data cannot tell the place and scale of a hidden Gaussian from its children's intercepts and
weights, so users fix them. But EM then moves only a little along those very directions. So the
factors' mean and covariance are estimated all the same, and passed on to the children. That model
has the same likelihood as the one in which they were free.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.frames import gaps
from symmotbf.algebra.variables import Name
from symmotbf.learning.parameters.space import Estimate, ParameterSpace
from symmotbf.model.cpds.gaussian import GaussianCPD, has_density


def hidden_factors(space: ParameterSpace, columns: Columns) -> dict[Name, list[Name]]:
    """The hidden Gaussian roots with fixed parts whose children can make up for any change."""
    model, found = space.model, {}

    def is_own_gaussian(name: Name) -> bool:
        is_untied = isinstance(model[name], GaussianCPD) and space.groups.get(name) == [name]
        return is_untied and space.m_steps[name].has_noise.all()

    for name in filter(is_own_gaussian, space.groups):
        own = model.family(name)
        if model[name].parents or not space.fixed[name]:
            continue
        below = (model.node_of(child).child.name for v in own for child in model.children[v])
        children = [child for child in dict.fromkeys(below) if child != name]
        if all(v not in columns or gaps(columns[v]).all() for v in own) and all(
            is_own_gaussian(child)
            and space.fixed[child] <= {"variance"}
            and set(own) <= set(model.family(child))
            for child in children
        ):
            found[name] = children
    return found


def expanded(
    space: ParameterSpace,
    estimate: Estimate,
    factors: Mapping[Name, list[Name]],
    statistics: Mapping[Name, list],
) -> Estimate:
    """An M-step's estimate, with the factors' expected moments passed on to their children."""
    estimate = dict(estimate)
    for name in filter(statistics.get, factors):
        _, (mean,), (covariance,) = space.m_steps[name].moments(statistics[name])
        if not has_density(covariance):
            continue
        held = estimate[name]["variance"].reshape(covariance.shape)
        matrix = np.linalg.cholesky(covariance) @ np.linalg.inv(np.linalg.cholesky(held))
        shift = mean - matrix @ estimate[name]["intercept"].ravel()
        for child in filter(statistics.get, factors[name]):
            estimate[child] = space.m_steps[child].substituted(
                estimate[child], space.model.family(name), shift, matrix
            )
    return estimate
