"""Models for the toolbox's tests, and a brute-force joint that uses none of the engines."""

import itertools
import math
from functools import cache

import numpy as np

import symmotbf as sm
from tests import references


def binary(*names):
    return [sm.Discrete(name, ["off", "on"]) for name in names]


def random_discrete(seed, size=7, polytree=False, zeros=False):
    """Tables, noisy-ORs and deterministic nodes, and the probability function of each."""
    rng = np.random.default_rng(seed)
    variables, cpds, tables, parts = [], [], [], list(range(size))
    for index in range(size):
        chosen = list(rng.permutation(index)[: rng.integers(0, 4)])
        if polytree:
            chosen = list({parts[i]: i for i in chosen}.values())
            joined = {parts[i] for i in chosen}
            parts = [index if part in joined else part for part in parts]
        parents = [variables[i] for i in chosen]
        shape, kind = [len(parent.states) for parent in parents], rng.integers(3)
        is_noisy_or = kind == 0 and set(shape) == {2}
        child = sm.Discrete(index, range(2 if is_noisy_or else rng.choice([1, 2, 2, 2, 2, 3, 3])))
        if is_noisy_or:
            chances, leak = rng.uniform(0.1, 1, len(parents)), 0.0 if zeros else 0.1
            cpds.append(sm.NoisyOrCPD(child, parents, activation=chances, leak=leak))
            table = noisy_or_table(chances, leak)
        elif kind == 1 and zeros and parents:
            values = rng.integers(len(child.states), size=shape)
            cpds.append(sm.DeterministicCPD(child, lambda *s, v=values: v[s], parents))
            table = np.identity(len(child.states))[values]
        else:
            table = rng.dirichlet(np.ones(len(child.states)), shape)
            cpds.append(sm.TabularCPD(child, table, parents))
        variables.append(child)
        tables += [table, [*map(int, chosen), index]]
    return sm.BayesianNetwork(cpds), np.einsum(*tables, list(range(size)))


def noisy_or_table(chances, leak):
    rows = itertools.product([0, 1], repeat=len(chances))
    off = [(1 - leak) * math.prod(1 - a * x for a, x in zip(chances, r, strict=True)) for r in rows]
    return np.array([[p, 1 - p] for p in off]).reshape([2] * (len(chances) + 1))


def random_evidence(seed, joint):
    """Points, sets and likelihoods on the axes of a joint table, and the table times them."""
    rng, evidence = np.random.default_rng([seed, 1]), {}
    for name, size in enumerate(joint.shape):
        kind, weights = rng.choice(4, p=[0.55, 0.25, 0.1, 0.1]), np.ones(size)
        if kind == 1:
            evidence[name] = int(rng.integers(size))
            weights = np.identity(size)[evidence[name]]
        elif kind == 2:
            evidence[name] = set(rng.integers(size, size=2).tolist())
            weights = np.isin(range(size), list(evidence[name]))
        elif kind == 3:
            weights = rng.uniform(0, 3, size)
            evidence[name] = sm.Likelihood(dict(enumerate(weights)))
        joint = joint * weights.reshape(-1, *[1] * (joint.ndim - 1 - name))
    return evidence, joint


def marginal(joint, *axes):
    return np.einsum(joint, range(joint.ndim), axes) / joint.sum()


@cache
def qmr_reference(shared, name):
    spec = references.load(shared, name)
    variables = references.discrete_variables(spec)

    def cpd(node):
        if node["cpd"]["type"] == "table":
            return references.table(node, variables)
        parents = [variables[parent] for parent in node["parents"]]
        chances = {key: node["cpd"][key] for key in ("activation", "leak")}
        return sm.NoisyOrCPD(variables[node["name"]], parents, **chances)

    return sm.BayesianNetwork(map(cpd, spec["nodes"])), spec["queries"]


def assert_within_error(posterior, expected, bound=4.5):
    """Each probability within its stated error, or the error that the true one would have."""
    expected = np.ravel(expected)
    least = np.sqrt(np.abs(expected * (1 - expected)) / posterior.effective_size)
    errors = np.maximum(posterior.standard_error.to_numpy(), least)
    gaps = np.abs(posterior.to_series().to_numpy() - expected)
    # One or two draws of a very rare state are many standard errors, and no surprise.
    assert (gaps <= bound * errors + 2 / posterior.effective_size).all()
