"""Random conditional Gaussian networks, and their posteriors by enumeration in high precision."""

import itertools

import mpmath
import numpy as np

import symmotbf as sm

mp = mpmath.mp.clone()
mp.dps = 160
ZERO = mp.mpf(10) ** -100
# The weight of an observation that those before it determine, beside any density.
MASS = mp.mpf(10) ** 80


def random_network(rng, variances=(0.3, 1.0, 2.0), n_discrete=3, n_continuous=6):
    discrete = [sm.Discrete(f"d{i}", list(range(2 + i % 2))) for i in range(n_discrete)]
    continuous = [sm.Continuous(f"x{i}") for i in range(n_continuous)]
    cpds = []
    for i, child in enumerate(discrete):
        parents = [p for p in discrete[:i] if rng.random() < 0.5]
        shape = [len(p.states) for p in parents]
        cpds.append(sm.TabularCPD(child, rng.dirichlet([2] * len(child.states), shape), parents))
    for i, child in enumerate(continuous):
        switches = [p for p in discrete if rng.random() < 0.3]
        inputs = [p for p in continuous[:i] if rng.random() < 0.45]
        shape = [len(p.states) for p in switches]
        weights = rng.choice([0, 1, -1, 0.5, 0.3, -1.7], [*shape, len(inputs)])
        numbers = rng.normal(size=shape), rng.choice(variances, shape), weights
        cpds.append(sm.GaussianCPD(child, *numbers, [*inputs, *switches]))
    return sm.BayesianNetwork(cpds)


def components(bn, evidence):
    """For each state of the discrete variables: its weight, and the Gaussians' dense moments."""
    discrete = [n for n in bn.order if isinstance(bn.variables[n], sm.Discrete)]
    names = [n for n in bn.order if n not in discrete]
    for codes in itertools.product(*(bn.variables[n].states for n in discrete)):
        state = dict(zip(discrete, codes, strict=True))
        weight = mp.mpf(1)
        for name in discrete:
            weight *= bn[name].probabilities[tuple(state[v.name] for v in bn[name].variables)]
            weight *= _likelihood(evidence.get(name), state[name])
        if not weight:
            continue
        mean, covariance = _prior(bn, names, state)
        for i, name in enumerate(names):
            if isinstance(evidence.get(name), float):
                variance, gap = covariance[i, i], evidence[name] - mean[i]
                if variance < ZERO:
                    weight *= MASS * (abs(gap) < ZERO)
                    continue
                weight *= mp.npdf(gap, 0, mp.sqrt(variance))
                gain = covariance[:, i] / variance
                mean, covariance = mean + gain * gap, covariance - np.outer(gain, covariance[i])
        yield state, weight, dict(zip(names, mean, strict=True)), (names, covariance)


def _likelihood(finding, state):
    if isinstance(finding, sm.Likelihood):
        return finding.weights[state]
    return int(finding is None or state in (finding if isinstance(finding, set) else {finding}))


def _prior(bn, names, state):
    mean, root = np.zeros(len(names), object), np.zeros((len(names), len(names)), object)
    for i, name in enumerate(names):
        cpd = bn[name]
        index = tuple(state[p.name] for p in cpd.parents if p.name in state)
        mean[i] = mp.mpf(cpd.intercept[index])
        root[i, i] = mp.sqrt(mp.mpf(cpd.variance[index]))
        inputs = [names.index(p.name) for p in cpd.parents if p.name not in state]
        for j, weight in zip(inputs, cpd.weights[index].tolist(), strict=True):
            mean[i], root[i] = mean[i] + weight * mean[j], root[i] + weight * root[j]
    return mean, root @ root.T


class Posterior:
    def __init__(self, bn, evidence):
        self.parts = list(components(bn, evidence))
        self.total = sum(weight for _, weight, *_ in self.parts)
        self.log_evidence = float(mp.log(self.total / MASS ** mp.nint(mp.log(self.total, MASS))))

    def probability(self, name, value):
        return float(sum(w for state, w, *_ in self.parts if state[name] == value) / self.total)

    def _mean(self, name):
        return sum(w * (means | state)[name] for state, w, means, _ in self.parts) / self.total

    def mean(self, name):
        return float(self._mean(name))

    def covariance(self, a, b):
        total, centre_a, centre_b = 0, self._mean(a), self._mean(b)
        for state, weight, means, (names, covariance) in self.parts:
            own = covariance[names.index(a), names.index(b)] if {a, b} <= set(names) else 0
            values = means | state
            total += weight * (own + (values[a] - centre_a) * (values[b] - centre_b))
        return float(total / self.total)

    def cdf(self, name, x):
        total = 0
        for _, weight, means, (names, covariance) in self.parts:
            i = names.index(name)
            total += weight * mp.ncdf(x, means[name], mp.sqrt(covariance[i, i]))
        return float(total / self.total)
