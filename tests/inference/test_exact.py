import gc
import math
import weakref
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from pytest import approx
from scipy.integrate import quad
from sympy import Piecewise, Rational, exp

import symmotbf as sm
from tests.random_networks import EXACT_ROUTES, RandomNetwork, largest_disagreement

every_route = pytest.mark.parametrize("route", EXACT_ROUTES.values(), ids=list(EXACT_ROUTES))
planned_routes = pytest.mark.parametrize(
    "route", list(EXACT_ROUTES.values())[:4], ids=list(EXACT_ROUTES)[:4]
)
X = sm.Continuous("x", 0, 1)
x = X.symbol


def binary(name):
    return sm.Discrete(name, [0, 1])


def sensor(name, parent, probability):
    child = binary(name)
    expr = Piecewise((probability, child.equals(1)), (1 - probability, True))
    return sm.ExpressionCPD(child, expr, [parent])


def copying(states=(1, 2)):
    a, b, c = (sm.Discrete(name, states) for name in "abc")
    return sm.BayesianNetwork(
        [
            sm.TabularCPD(a, [0.4, 0.6]),
            sm.TabularCPD(b, np.identity(2), [a]),
            sm.TabularCPD(c, [0.1, 0.9]),
        ]
    )


@pytest.mark.parametrize("seed", [*range(60), 273, 563])
def test_every_route_agrees_with_quadrature(seed):
    assert largest_disagreement(RandomNetwork(seed, scales=("1e-9", "1", "1e12"))) < 1e-9


@pytest.mark.parametrize("seed", range(100, 125))
def test_the_joint_posterior_is_the_rescaled_joint(seed):
    case = RandomNetwork(seed, floats=True)
    bn, rows = case.network, case.network.sample(4, rng=seed)
    *hidden, last = bn.variables
    evidence = {last: rows[last][0]}
    rows[last] = evidence[last]
    joint = math.prod(cpd.potential(rows) for cpd in bn.cpds)
    for route in EXACT_ROUTES.values():
        posterior = route(bn).query(hidden[::-1], evidence)
        assert posterior(rows) * math.exp(bn.log_evidence(evidence)) == approx(
            joint, rel=1e-9, abs=1e-12
        )


@every_route
def test_labels_lone_parts_and_observed_targets(route):
    engine = route(copying())
    assert engine.query("b", {"a": 2})[2] == 1
    assert engine.log_evidence({"b": 2, "c": 1, "a": None}) == approx(math.log(0.06))
    assert engine.query("a", {"a": 2, "c": math.nan}).to_series().to_dict() == {1: 0, 2: 1}
    assert engine.query(["c", "a"], {"a": 2})[1, 2] == approx(0.1)
    assert list(engine.marginals({"b": 1})) == ["a", "c"]
    assert engine.probability({"b": {2}, "c": 2}, {"c": {1, 2}}) == approx(0.54)
    assert engine.probability({"a": 1}, {"a": 2}) == 0


@pytest.mark.parametrize(
    "route", [*EXACT_ROUTES.values(), lambda bn: sm.ForwardSampling(bn, 100, 0)]
)
def test_impossible_evidence(route):
    engine, evidence = route(copying()), {"a": 1, "b": 2}
    assert engine.log_evidence(evidence) == -math.inf
    for ask in (
        lambda: engine.query("c", evidence),
        lambda: engine.marginals(evidence),
        lambda: engine.probability({"c": 1}, evidence),
    ):
        with pytest.raises(sm.ImpossibleEvidenceError, match="a=1, b=2"):
            ask()


@every_route
def test_a_likelihood_is_taken_as_written(route):
    a = sm.Discrete("a", list("pqr"))
    engine = route(sm.BayesianNetwork([sm.TabularCPD(a, [Fraction(n, 10) for n in (1, 7, 2)])]))
    evidence = {"a": sm.Likelihood({"r": 5, "p": 2, "q": 3})}
    assert list(engine.query("a", evidence).to_series()) == [Rational(n, 33) for n in (2, 21, 10)]
    assert engine.log_evidence(evidence) == approx(math.log(3.3))


@pytest.mark.parametrize(
    ("target", "evidence", "message"),
    [
        ("z", {}, "no variable 'z'"),
        ("x", {"z": 1}, "no variable 'z'"),
        ("x", {"s": 2}, "2 is not a state of 's', whose states are 0, 1"),
        ("x", {"x": 0.5}, "'x' is observed at a point"),
        ("s", {"x": "high"}, "value of 'x' must be a real number"),
        ("s", {"x": (0, 1)}, "Between"),
        ("s", {"x": {0.5}}, "Between"),
        ("s", {"x": 1.5}, "impossible.*x=1.5"),
        ("s", {"x": sm.Between(2, 3)}, "impossible"),
        ("s", {"x": sm.Likelihood(x - 0.5)}, "negative"),
        ("x", {"s": sm.Likelihood({0: 1})}, "no weight for the state 1"),
        (["x", "x"], {}, "only once"),
    ],
)
def test_a_bad_query_is_named(target, evidence, message):
    bn = sm.BayesianNetwork([sm.ExpressionCPD(X, 1.0), sensor("s", X, x)])
    with pytest.raises(sm.SymMoTBFError, match=message):
        bn.query(target, evidence)


@planned_routes
def test_thousands_of_children_pulling_both_ways(route):
    root, count = binary("root"), 1200
    children = [
        sm.TabularCPD(binary(i), [[0.99, 0.01], [0.01, 0.99]], [root]) for i in range(2 * count + 1)
    ]
    engine = route(sm.BayesianNetwork([sm.TabularCPD(root, [0.5, 0.5]), *children]))
    evidence = {i: int(i >= count) for i in range(2 * count + 1)}
    assert engine.query("root", evidence)[1] == approx(0.99, rel=1e-9)
    assert engine.log_evidence(evidence) == approx(
        count * math.log(0.0099) + math.log(0.5), rel=1e-12
    )


@planned_routes
def test_evidence_far_beyond_the_range_of_floats(route):
    t, kind = sm.Continuous("t", 0), binary("kind")
    density = Piecewise((exp(-t.symbol), kind.equals(0)), (t.symbol * exp(-t.symbol), True))
    engine = route(
        sm.BayesianNetwork([sm.TabularCPD(kind, [0.5, 0.5]), sm.ExpressionCPD(t, density, [kind])])
    )
    assert engine.query("kind", {"t": 4999.0})[0] == approx(1 / 5000, rel=1e-9)
    assert engine.log_evidence({"t": 4999.0}) == approx(math.log(2500) - 4999, rel=1e-12)
    beyond = {"t": sm.Between(4998.0)}
    assert engine.query("kind", beyond)[0] == approx(1 / 5000, rel=1e-9)
    assert engine.query("t", beyond).mean() == approx(4999 + 1 / 5000, rel=1e-12)


def test_all_marginals_of_a_large_tree():
    nodes = [binary(i) for i in range(700)]
    links = [
        sm.TabularCPD(nodes[i], [[0.9, 0.1], [0.1, 0.9]], [nodes[(i - 1) // 2]])
        for i in range(1, 700)
    ]
    marginals = sm.BayesianNetwork([sm.TabularCPD(nodes[0], [0.5, 0.5]), *links]).marginals(
        {699: 1}
    )
    assert marginals[0][1] == approx(0.5 + 0.8**9 / 2)
    assert marginals[2][1] == approx(0.5 + 0.8**10 / 2)


@planned_routes
@pytest.mark.parametrize("count", [40, 60])
def test_many_axes_of_size_one(route, count):
    constants, child = [sm.Discrete(f"c{i}", ["only"]) for i in range(count)], binary("child")
    table = sm.TabularCPD(child, np.reshape([0.3, 0.7], [1] * count + [2]), constants)
    bn = sm.BayesianNetwork([*(sm.TabularCPD(c, [1.0]) for c in constants), table])
    assert route(bn).marginals()["child"][1] == approx(0.7)
    assert route(bn).query("c3", {"child": 0})["only"] == 1
    assert list(route(bn).query(list(bn.variables)).to_series()) == approx([0.3, 0.7])


@pytest.mark.parametrize(
    "factors",
    [
        [0.2 + 0.7 * exp(-math.sqrt(prime) * x) for prime in sympy.primerange(72)],
        [1.0 - exp(-x)] * 40,
    ],
    ids=["a million different rates", "terms that cancel"],
)
def test_floats_use_nodes_where_a_closed_form_is_out_of_reach(factors):
    bn = sm.BayesianNetwork(
        [sm.ExpressionCPD(X, 2 * x), *(sensor(i, X, f) for i, f in enumerate(factors))]
    )
    evidence = dict.fromkeys(range(len(factors)), 1)
    joint = sympy.lambdify(x, 2 * x * sympy.Mul(*factors, evaluate=False))
    total = quad(joint, 0, 1, epsabs=0, epsrel=1e-13)[0]
    assert bn.log_evidence(evidence) == approx(math.log(total), abs=1e-10)
    for posterior in bn.query("x", evidence), bn.marginals(evidence)["x"]:
        assert posterior.mean() == approx(
            quad(lambda v: v * joint(v), 0, 1, epsabs=0)[0] / total, rel=1e-9
        )
        with pytest.raises(sm.TooLargeError, match="no formula"):
            posterior.latex()
    with pytest.raises(sm.TooLargeError):
        sm.VariableElimination(bn, method="algebra").query("x", evidence)


def lattice(side):
    nodes = {(i, j): binary(f"n{i}_{j}") for i in range(side) for j in range(side)}
    parents = {(i, j): [nodes[p] for p in ((i - 1, j), (i, j - 1)) if p in nodes] for i, j in nodes}
    return [
        sm.TabularCPD(nodes[k], np.full([2] * (len(p) + 1), 0.5), p) for k, p in parents.items()
    ]


def test_a_plan_is_inspected_and_a_large_one_refused():
    plan = sm.BayesianNetwork(lattice(5)).plan("n4_4", {"n0_0": 1})
    assert sorted(plan.order) == sorted(f"n{i}_{j}" for i in range(5) for j in range(5))[1:-1]
    names, entries = plan.cliques[0]
    assert entries == 2 ** len(names) <= plan.cost
    assert names[0] in repr(plan)
    with pytest.raises(sm.TooLargeError, match=r"clique of .* over 'n\d.*max_entries"):
        sm.BayesianNetwork(lattice(5), max_entries=entries // 4).query("n4_4")
    with pytest.raises(sm.TooLargeError, match="ForwardSampling"):
        sm.BayesianNetwork(lattice(40)).query("n39_39")


@pytest.mark.parametrize("far", [10.0, 999.0, 1e15, 1e20, 9.97e36])
def test_a_tail_gives_the_same_answer_however_far_out(far):
    t, kind = sm.Continuous("t", 0), binary("kind")
    bn = sm.BayesianNetwork(
        [
            sm.ExpressionCPD(t, 2.0 * exp(-2 * t.symbol)),
            sm.ThresholdCPD(kind, t, [1], [[0.5, 0.5], [0.1, 0.9]]),
        ]
    )
    density = Piecewise(
        (exp(-t.symbol), kind.equals(0)), (exp(1 - t.symbol), t.symbol >= 1), (0, True)
    )
    reverse = sm.BayesianNetwork(
        [sm.TabularCPD(kind, [0.5, 0.5]), sm.ExpressionCPD(t, density, [kind])]
    )
    for network, expected in (bn, 0.9), (reverse, math.e / (1 + math.e)):
        joint = network.query(["t", "kind"])
        answers = [route(network).query("kind", {"t": far})[1] for route in EXACT_ROUTES.values()]
        answers += [
            joint.given({"t": far})[1],
            network.predict_proba(pd.DataFrame({"t": [far]}), "kind")[1][0],
        ]
        assert answers == approx([expected] * len(answers), rel=1e-9)
        assert joint.logpdf({"t": far, "kind": 1}) == approx(
            network.log_evidence({"t": far, "kind": 1})
        )


@every_route
def test_separate_parts_may_be_of_different_families(route):
    switch, y = binary("switch"), sm.Continuous("y")
    density = Piecewise((2 * x, switch.equals(1)), (1, True))
    cpds = [sm.TabularCPD(switch, [0.5, 0.5]), sm.ExpressionCPD(X, density, [switch])]
    engine = route(sm.BayesianNetwork([*cpds, sm.GaussianCPD(y, [0, 3], 1, parents=[switch])]))
    marginals = engine.marginals({"switch": 1})
    assert (marginals["x"].mean(), marginals["y"].mean()) == approx((2 / 3, 3))
    evidence = {"switch": 1, "x": sm.Between(0, 0.5), "y": sm.Between(3)}
    assert engine.log_evidence(evidence) == approx(math.log(1 / 16))
    with pytest.raises(sm.SymMoTBFError, match="to_motbf"):
        engine.query(["x", "y"])


@every_route
@pytest.mark.parametrize("window", [sm.Between(0.6, 0.9), sm.Between(0.2, 0.2), sm.Between(5, 6)])
@pytest.mark.parametrize("probability", [x, Piecewise((0.2, x < 0.3), (0.9, True))])
def test_an_interval_that_holds_no_mass(route, window, probability):
    own = sm.ExpressionCPD(X, Piecewise((2.0, x < 0.5), (0, True)))
    engine = route(
        sm.BayesianNetwork([own, sensor("s", X, probability), sensor("t", X, probability)])
    )
    evidence = {"x": window, "s": 1}
    assert engine.log_evidence(evidence) == -math.inf
    for targets in "x", "t", ["x", "t"]:
        with pytest.raises(sm.ImpossibleEvidenceError):
            engine.query(targets, evidence)


def test_plans_are_freed_with_their_network():
    bn = sm.networks.reliability()
    bn.query("LifeA", {"System": "failed"}), bn.marginals({"Alarm": "silent"})
    cpd = weakref.ref(bn["Alarm"])
    gc.disable()
    try:
        del bn
        assert cpd() is None
    finally:
        gc.enable()
