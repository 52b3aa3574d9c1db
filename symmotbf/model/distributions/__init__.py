"""Normalised potentials: what fits and queries return.

MoTBFs are closed under products and integrals, so distribution functions, moments and marginals
are computed in the algebra, with no quadrature.
"""

from symmotbf.model.distributions.base import (
    AnnotatedDistribution,
    Approximate,
    Distribution,
    expectation,
)
from symmotbf.model.distributions.continuous import ContinuousDistribution, SimplifiedDensity
from symmotbf.model.distributions.discrete import DiscreteDistribution, state_index
from symmotbf.model.distributions.joint import (
    JointDistribution,
    distribution_class,
    distribution_of,
    point_form,
    point_mass,
)

__all__ = [
    "AnnotatedDistribution",
    "Approximate",
    "ContinuousDistribution",
    "DiscreteDistribution",
    "Distribution",
    "JointDistribution",
    "SimplifiedDensity",
    "distribution_class",
    "distribution_of",
    "expectation",
    "point_form",
    "point_mass",
    "state_index",
]
