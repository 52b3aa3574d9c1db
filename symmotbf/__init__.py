"""Hybrid Bayesian networks of mixtures of truncated basis functions, with exact inference."""

from symmotbf.algebra.potential import Potential
from symmotbf.algebra.variables import Continuous, Discrete
from symmotbf.crosscheck import cross_check
from symmotbf.densities.approximation import approximate
from symmotbf.densities.univariate import fit_density
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError, TooLargeError
from symmotbf.inference.engines import GlobalJoint, ShenoyShafer, VariableElimination
from symmotbf.inference.evidence import Between, Likelihood
from symmotbf.inference.sampling import ForwardSampling
from symmotbf.model.conditionals import ExpressionCPD, InputCPD, TabularCPD, ThresholdCPD
from symmotbf.model.tree import TreeCPD
from symmotbf.network import BayesianNetwork

__all__ = [
    "BayesianNetwork",
    "Between",
    "Continuous",
    "Discrete",
    "ExpressionCPD",
    "ForwardSampling",
    "GlobalJoint",
    "ImpossibleEvidenceError",
    "InputCPD",
    "Likelihood",
    "Potential",
    "ShenoyShafer",
    "SymMoTBFError",
    "TabularCPD",
    "ThresholdCPD",
    "TooLargeError",
    "TreeCPD",
    "VariableElimination",
    "approximate",
    "cross_check",
    "fit_density",
]
