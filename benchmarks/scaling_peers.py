"""The jobs of scaling.py as other libraries do them. Translating an input is not timed."""

import contextlib
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyagrum as gum
import pyagrum.clg as clg
import scipy.stats
import scipy.stats.sampling
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.models import LinearGaussianBayesianNetwork
from scaling_inputs import arcs, bets, die, kept, saved, table, tables, untimed
from scipy.interpolate import PPoly

with warnings.catch_warnings(action="ignore"):
    from pgmpy.estimators import TreeSearch

gum.setNumberOfThreads(1)


class Call(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    tolerance: float | None = None


def like(ours, **peers):
    """A call whose peers do the same job, with answers that cannot be compared."""
    return Call(ours, peers)


def same(ours, tolerance=1e-6, **peers):
    """A call whose peers must give the same numbers."""
    return Call(ours, peers, tolerance)


# SciPy


@kept
def ppoly(n):
    """`potential(n)`, about each piece's left end."""
    i, cuts = np.arange(n), np.arange(n + 1) / n
    left, square = cuts[:-1], 1 / (i + 1)
    return PPoly([square, i + 2 * square * left, 1.5 + i * left + square * left**2], cuts)


@kept
def ppoly_density(n):
    return PPoly(ppoly(n).c / ppoly(n).integrate(0, 1), ppoly(n).x)


def inverse(n, levels):
    """Quantiles of `density(n)`, by SciPy's numerical inversion."""

    class Density:
        def pdf(self, x):
            return float(curve(x))

    curve = ppoly_density(n)
    return scipy.stats.sampling.NumericalInversePolynomial(Density(), domain=(0, 1)).ppf(levels)


@untimed
def mass(n):
    return scipy.stats.rv_discrete(values=(die(n).states, table(n)))


@untimed
def mixture(n):
    steps = np.linspace(0.001, 0.999, n)
    normals = [scipy.stats.Normal(mu=5 * s, sigma=(0.1 + s) ** 0.5) for s in steps]
    return scipy.stats.Mixture(normals, weights=table(n))


# pyAgrum


def add_nodes(add, variables):
    for variable in variables:
        add(gum.LabelizedVariable(variable.name, "", list(map(str, variable.states))))


def fill(model, tensor, child, parents, values):
    """pyAgrum's last axis is the node, and each new arc adds an axis in front."""
    for parent in reversed(parents):
        model.addArc(parent.name, child)
    tensor(child).fillWith(np.ravel(values).astype(float).tolist())


def add_tables(model, cpds):
    for cpd in cpds:
        fill(model, model.cpt, cpd.child.name, cpd.parents, cpd.probabilities)


@kept
def agrum(make, n):
    model, network = gum.BayesNet(), make(n)
    add_nodes(model.add, network.variables.values())
    add_tables(model, network.cpds)
    return model


def posteriors(engine, model, evidence, targets=None):
    engine = engine(model)
    engine.setEvidence(evidence)
    if targets:
        engine.setTargets(set(targets))
    engine.makeInference()
    targets = targets or [name for name in names(model) if name not in evidence]
    return [engine.posterior(name).toarray() for name in targets]


def names(model):
    return [model.variable(node).name() for node in range(model.size())]


def from_joint(model, target, evidence):
    joint = math.prod(map(model.cpt, range(1, model.size())), start=model.cpt(0))
    return [joint.extract(evidence).sumIn([target]).normalize().toarray()]


def lazy(n, evidence):
    engine = gum.LazyPropagation(agrum(tables, n))
    engine.setEvidence(evidence)
    return engine


def weighted(model, size):
    """An engine that draws `size` weighted samples, whatever their convergence."""
    engine = gum.WeightedSampling(model)
    engine.setEpsilon(1e-300)
    engine.setMinEpsilonRate(1e-300)
    engine.setMaxIter(size)
    return engine


def draws(nodes, size):
    generator = gum.BNDatabaseGenerator(agrum(tables, nodes))
    generator.drawSamples(size)
    return generator


def learner(frame, *settings):
    """A learner on a frame, with the named methods called; reading the frame is part of the job."""
    found = gum.BNLearner(frame)
    found.setNumberOfThreads(1)
    for setting in settings:
        getattr(found, setting)()
    return found


def climb(frame):
    return learner(frame, "useGreedyHillClimbing", "useScoreBIC", "useNoPrior").learnDAG()


def k2(frame):
    found = learner(frame, "useScoreK2", "useNoPrior")
    found.useK2(list(range(frame.shape[1])))
    return found.learnDAG()


def parameters(frame):
    return learner(frame, "useSmoothingPrior").learnParameters(agrum(tables, frame.shape[1]).dag())


def em(frame, iterations):
    found = learner(frame.astype(object).fillna("?"), "useSmoothingPrior")
    found.useEM(1e-12)
    found.EMsetMaxIter(iterations)
    return found.learnParameters(agrum(tables, frame.shape[1]).dag())


@kept
def diagram(n):
    (cpds, decisions, utilities), model = bets(n), gum.InfluenceDiagram()
    add_nodes(model.addChanceNode, [cpd.child for cpd in cpds])
    add_nodes(model.addDecisionNode, decisions)
    add_tables(model, cpds)
    for decision, (seen,) in decisions.items():
        model.addArc(seen.name, decision.name)
    for i, (variables, values) in enumerate(utilities):
        model.addUtilityNode(gum.LabelizedVariable(f"u{i}", "", 1))
        fill(model, model.utility, f"u{i}", variables, values)
    return model


def solve(n):
    engine = gum.ShaferShenoyLIMIDInference(diagram(n))
    engine.makeInference()
    return engine.MEU()["mean"]


def read_bif(n):
    return gum.loadBN(str(saved(tables, n, "bif")))


@kept
def agrum_gaussians(make, n):
    model = clg.CLG()
    for cpd in make(n).cpds:
        name = cpd.child.name
        model.add(clg.GaussianVariable(name, float(cpd.intercept), float(cpd.variance) ** 0.5))
        for parent, weight in zip(cpd.parents, cpd.weights, strict=True):
            model.addArc(parent.name, name, weight)
    return model


def gaussian_mean(make, n, target, evidence):
    engine = clg.CLGVariableElimination(agrum_gaussians(make, n))
    engine.updateEvidence(evidence)
    return engine.posterior(target).mu()


# pgmpy


@kept
def pgmpy_tables(n):
    return tables(n).to_pgmpy()


@kept
def pgmpy_gaussians(make, n):
    model = LinearGaussianBayesianNetwork(arcs(n))
    for cpd in make(n).cpds:
        numbers = [float(cpd.intercept), *cpd.weights], float(cpd.variance) ** 0.5
        model.add_cpds(LinearGaussianCPD(cpd.child.name, *numbers, [p.name for p in cpd.parents]))
    return model


def gaussian_means(make, n, frame):
    """The posterior means of the absent columns, in the network's order."""
    found, means, _ = pgmpy_gaussians(make, n).predict_probability(frame)
    return means[:, np.argsort([int(name[1:]) for name in found])].squeeze()


def tree(frame, kind, **options):
    return TreeSearch(frame, "v1", n_jobs=1).estimate(kind, show_progress=False, **options)


def score(kind, frame):
    scorer, model = kind(frame), pgmpy_tables(frame.shape[1])
    return sum(scorer.local_score(node, tuple(model.get_parents(node))) for node in model)


# causal-learn


def cpdag(frame):
    return pc(frame.to_numpy(), 0.05, "fisherz", show_progress=False)


def pag(frame):
    with contextlib.redirect_stdout(None):
        return fci(frame.to_numpy(), "fisherz", 0.05, show_progress=False)
