"""Seeded random hybrid networks, with a brute-force route that shares no code with the package."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy

import symmotbf as sm

# Every cut is a multiple of this, in a variable's own units, so that quadrature sees smooth pieces.
STEP = Fraction(1, 4)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)


@dataclass
class Node:
    """A variable written in units u in which its domain is [0, 1] or [0, oo)."""

    variable: object
    origin: Fraction = Fraction(0)
    scale: Fraction = Fraction(1)
    parents: tuple = ()
    formula: object = None  # of the symbols that stand for each node's u or state

    @property
    def name(self):
        return self.variable.name

    @property
    def is_discrete(self):
        return isinstance(self.variable, sm.Discrete)

    @property
    def is_bounded(self):
        return self.variable.high != math.inf

    @property
    def u(self):
        return sympy.Symbol(f"u_{self.name}")

    def value(self, u):
        return self.origin + self.scale * u

    def quadrature(self):
        if self.is_discrete:
            return np.array(self.variable.states, float), np.ones(len(self.variable.states))
        edges = np.arange(0, 1.01, float(STEP))
        if not self.is_bounded:
            edges = np.append(edges, [2, 3.5, 6, 9, 13, 19, 27, 38, 50])
        widths = np.diff(edges)[:, None] / 2
        return (edges[:-1, None] + widths * (_NODES + 1)).ravel(), (widths * _WEIGHTS).ravel()


def _fraction(rng, low=1, high=9):
    return sympy.Rational(int(rng.integers(low, high + 1)), 10)


def _cut(rng):
    return sympy.Rational(int(rng.integers(1, 4)), 4)


def _distribution(rng, node):
    """A random distribution of one node."""
    u = node.u
    if node.is_discrete:
        counts = (
            rng.integers(0, 5, len(node.variable.states))
            + np.eye(3, dtype=int)[0, : len(node.variable.states)]
        )
        shares = [
            sympy.Rational(int(count), int(counts.sum())) for count in rng.permutation(counts)
        ]
        return sympy.Piecewise(
            *zip(shares, (sympy.Eq(u, s) for s in node.variable.states), strict=True), (0, True)
        )
    k, rate, cut = int(rng.integers(0, 3)), int(rng.integers(1, 4)), _cut(rng)
    if not node.is_bounded:
        return rate ** (k + 1) * u**k * sympy.exp(-rate * u) / math.factorial(k)
    return [
        (k + 1) * (1 - u) ** k,
        (k + 2) * u ** (k + 1),
        rate * sympy.exp(-rate * u) / (1 - sympy.exp(-rate)),
        sympy.Piecewise((2 * u / cut**2, u <= cut), (0, True)),
        sympy.Piecewise((1 / (4 * cut), u < cut), (3 / (4 * (1 - cut)), True)),
    ][rng.choice(5, p=[0.25, 0.25, 0.1, 0.15, 0.25])]


def _share(rng, parent, only_boxes):
    """A random function of one node, with values in [0, 1]."""
    u = parent.u
    if parent.is_discrete:
        return sympy.Piecewise(
            *((_fraction(rng, 0, 10), sympy.Eq(u, s)) for s in parent.variable.states), (0, True)
        )
    below = (u < _cut(rng)) if rng.random() < 0.5 else (u <= _cut(rng))
    if only_boxes or rng.random() < 0.3:
        return sympy.Piecewise((_fraction(rng), below), (_fraction(rng, 0, 10), True))
    if not parent.is_bounded or rng.random() < 0.3:
        return _fraction(rng) * sympy.exp(-u * int(rng.integers(1, 3)))
    return sympy.Piecewise((u ** int(rng.integers(1, 3)), below), (1 - u * _fraction(rng), True))


class RandomNetwork:
    """Up to five nodes, at most three continuous, with exact or float numbers at any scale."""

    def __init__(self, seed, floats=None, scales=(1,)):
        self.rng = rng = np.random.default_rng(seed)
        self.floats = rng.random() < 0.7 if floats is None else floats
        only_boxes, self.nodes = rng.random() < 0.4, []
        for index in range(rng.integers(2, 6)):
            node = self._node(f"v{index}", Fraction(str(rng.choice(scales))))
            earlier = rng.permutation(index)[: rng.integers(index > 0, 3)]
            node.parents = tuple(self.nodes[i] for i in earlier)
            node.formula = _distribution(rng, node)
            for parent in node.parents:
                share = _share(rng, parent, only_boxes)
                node.formula = share * node.formula + (1 - share) * _distribution(rng, node)
            self.nodes.append(node)
        self.network = sm.BayesianNetwork(map(self._cpd, self.nodes))

    def _node(self, name, scale):
        rng, continuous = self.rng, [node for node in self.nodes if not node.is_discrete]
        if len(continuous) == 3 or rng.random() < 0.4:
            return Node(sm.Discrete(name, [7, 2, 5][: rng.integers(2, 4)]))
        origin = scale * int(rng.choice([0, -1, 100]))
        is_bounded = rng.random() < 0.7 or not all(node.is_bounded for node in continuous)
        return Node(
            sm.Continuous(name, origin, origin + scale if is_bounded else math.inf), origin, scale
        )

    def _cpd(self, node):
        family = [*node.parents, node]
        units = {
            n.u: (n.variable.symbol - sympy.Rational(n.origin)) / sympy.Rational(n.scale)
            for n in family
        }
        expr = node.formula.xreplace(units) / sympy.Rational(node.scale)
        potential = sm.Potential(expr, [n.variable for n in family]) * (1.0 if self.floats else 1)
        return sm.ExpressionCPD(
            node.variable, potential, [parent.variable for parent in node.parents]
        )

    def evidence(self):
        """Random evidence of every kind, and the same in each node's units."""
        rng, given, in_units = self.rng, {}, {}
        for node in self.nodes:
            kind, name = rng.choice(5, p=[0.35, 0.15, 0.1, 0.2, 0.2]), node.name
            if kind == 0 and node.is_discrete:
                given[name] = in_units[name] = int(rng.choice(node.variable.states))
            elif kind == 0:  # on cuts, at the ends, and far out in a tail
                choices = [0, 1, 2, 3, 4, 4.5, 6, 7.5, 8] + [100, 480] * (not node.is_bounded)
                in_units[name] = Fraction(rng.choice(choices)) / 8
                given[name] = node.value(in_units[name])
            elif kind == 1 and node.is_discrete:
                given[name] = set(node.variable.states[:2])
                in_units[name] = lambda u, states=given[name]: np.isin(u, list(states))
            elif kind == 1:
                low = STEP * int(rng.integers(0, 3))
                high = low + STEP * int(rng.integers(1, 3))
                given[name] = sm.Between(node.value(low), node.value(high))
                in_units[name] = lambda u, low=low, high=high: (
                    (u >= float(low)) & (u <= float(high))
                )
            elif kind == 2:
                u = (node.variable.symbol - sympy.Rational(node.origin)) / sympy.Rational(
                    node.scale
                )
                given[name], in_units[name] = sm.Likelihood(1 + u**2), lambda u: 1 + u**2
        return given, in_units

    def brute_force(self, in_units):
        """The log evidence, and each hidden node's grid in its units with its posterior masses."""
        grids, factor = {}, 1.0
        for node in self.nodes:
            found = in_units.get(node.name, lambda u: 1)
            if callable(found):
                u, weights = node.quadrature()
                grids[node.name] = u, weights * found(u)
            else:
                grids[node.name] = np.array([float(found)]), np.ones(1)
                factor /= float(node.scale)
        axes = dict(zip(grids, np.ix_(*(u for u, _ in grids.values())), strict=True))
        joint = math.prod(np.ix_(*(weights for _, weights in grids.values())))
        for node in self.nodes:
            family = [*node.parents, node]
            density = sympy.lambdify([n.u for n in family], node.formula, "numpy")
            joint = joint * density(*np.broadcast_arrays(*(axes[n.name] for n in family)))
        if (total := joint.sum()) <= 0:
            return -math.inf, {}
        others = itertools.combinations(range(joint.ndim), joint.ndim - 1)
        masses = [joint.sum(axis=axis) / total for axis in others][::-1]
        return math.log(total * factor), {
            n: (grids[n][0], m) for n, m in zip(grids, masses, strict=True)
        }


EXACT_ROUTES = {
    "elimination": lambda bn: sm.VariableElimination(bn),
    "elimination in the algebra": lambda bn: sm.VariableElimination(bn, method="algebra"),
    "Shenoy-Shafer": lambda bn: sm.ShenoyShafer(bn),
    "Shenoy-Shafer in the algebra": lambda bn: sm.ShenoyShafer(bn, method="algebra"),
    "global joint": lambda bn: sm.GlobalJoint(bn),
}


def largest_disagreement(case):
    """The largest gap between any exact route and quadrature, for one draw of evidence."""
    evidence, in_units = case.evidence()
    log_evidence, expected = case.brute_force(in_units)
    gaps = [0.0]
    for route in EXACT_ROUTES.values():
        engine = route(case.network)
        found = engine.log_evidence(evidence)
        gaps.append(0.0 if found == log_evidence else abs(found - log_evidence))
        if log_evidence == -math.inf:
            continue
        marginals = engine.marginals(evidence)
        for node in case.nodes:
            if node.name in marginals:
                gaps += _gaps(node, marginals[node.name], *expected[node.name])
    return max(gaps)


def _gaps(node, posterior, u, masses):
    if node.is_discrete:
        return list(abs(posterior.to_numpy() - masses))
    origin, scale, mean = float(node.origin), float(node.scale), u @ masses
    density = posterior({node.name: origin + scale * u}) * scale
    return [
        abs((float(posterior.mean()) - origin) / scale - mean),
        abs(float(posterior.variance()) / scale**2 - (u - mean) ** 2 @ masses),
        abs(posterior.cdf(origin + scale * 0.5) - masses[u < 0.5].sum()),
        -density.min(),
    ]


def random_tables(seed, size):
    """A discrete network whose variables are named 0, 1, ... and have positive tables."""
    rng = np.random.default_rng(seed)
    variables = [sm.Discrete(i, range(rng.integers(2, 4))) for i in range(size)]
    cpds = []
    for index, child in enumerate(variables):
        parents = [variables[i] for i in rng.permutation(index)[: rng.integers(0, 4)]]
        table = rng.dirichlet(np.ones(len(child.states)), [len(p.states) for p in parents])
        cpds.append(sm.TabularCPD(child, table, parents))
    return sm.BayesianNetwork(cpds)
