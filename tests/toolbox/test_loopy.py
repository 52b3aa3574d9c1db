import itertools
import math
import pickle

import networkx as nx
import numpy as np
import pytest
import sympy
from pytest import approx

import symmotbf as sm
from symmotbf.algebra.form import Form
from tests.random_networks import RandomNetwork
from tests.toolbox import models


def potential(variables, table):
    return sm.Potential.of(Form(variables, {}, np.array(table, float)))


@pytest.mark.parametrize("seed", range(60))
def test_exact_on_polytrees(seed):
    network, joint = models.random_discrete(seed, 8, polytree=True, zeros=seed % 2)
    evidence, joint = models.random_evidence(seed, joint)
    engine = sm.LoopyBeliefPropagation(network, damping=0.5 if seed % 3 else None)
    assert math.exp(engine.log_evidence(evidence)) == approx(joint.sum(), rel=1e-10, abs=0)
    if joint.any():
        for name, posterior in engine.marginals(evidence).items():
            assert posterior.to_numpy() == approx(models.marginal(joint, name), abs=1e-11)
            assert posterior.convergence.is_exact
        found = engine.query([6, 1, 4], evidence).form.coefficients
        assert found == approx(models.marginal(joint, 6, 1, 4), abs=1e-11)


@pytest.mark.parametrize("seed", range(60))
def test_impossible_evidence_is_told_from_possible_on_any_graph(seed):
    network, joint = models.random_discrete(seed, 9, zeros=True)
    evidence, joint = models.random_evidence(seed, joint)
    engine = sm.LoopyBeliefPropagation(network, strict=False)
    assert (engine.log_evidence(evidence) > -math.inf) == joint.any()
    if not joint.any():
        with pytest.raises(sm.ImpossibleEvidenceError):
            engine.query(seed % 9, evidence)


def test_exact_on_a_noisy_or_of_fifty_parents():
    causes, chances = models.binary(*range(50)), np.linspace(0.1, 0.9, 50)
    effect = sm.NoisyOrCPD(*models.binary("y"), causes, activation=chances)
    network = sm.BayesianNetwork([effect, *(sm.TabularCPD(c, [0.99, 0.01]) for c in causes)])
    marginals = sm.LoopyBeliefPropagation(network).marginals({"y": "on"})
    spared = 1 - 0.01 * chances
    expected = 0.01 * (1 - (1 - chances) * spared.prod() / spared) / (1 - spared.prod())
    assert [marginals[k]["on"] for k in range(50)] == approx(expected, rel=1e-10)


def test_a_contradiction_that_no_message_shows():
    roots, checks = models.binary(*"abc"), models.binary(*"xyz")
    pairs = itertools.combinations(roots, 2)
    cpds = [sm.DeterministicCPD(c, str.__ne__, p) for c, p in zip(checks, pairs, strict=True)]
    network = sm.BayesianNetwork(cpds + [sm.TabularCPD(root, [0.5, 0.5]) for root in roots])
    for engine in (sm.LoopyBeliefPropagation(network), sm.GibbsSampling(network, rng=0)):
        with pytest.raises(sm.ImpossibleEvidenceError):
            engine.query("a", dict.fromkeys("xyz", "on"))


def test_exact_on_hybrid_polytrees():
    compared = 0
    for seed in range(30):
        case = RandomNetwork(seed)
        if not nx.is_forest(case.network.graph):
            continue
        engine, (evidence, in_units) = sm.LoopyBeliefPropagation(case.network), case.evidence()
        log_evidence, expected = case.brute_force(in_units)
        assert engine.log_evidence(evidence) == approx(log_evidence, abs=1e-8)
        for node in case.nodes:
            if node.name not in expected or not callable(in_units.get(node.name, len)):
                continue
            try:
                mean = engine.query(node.name, evidence).mean()
            except sm.SymMoTBFError as error:
                assert not node.is_discrete and "several factors vary" in str(error)
                continue
            grid, masses = expected[node.name]
            assert mean == approx(float(node.origin) + grid @ masses, abs=1e-8)
            compared += not node.is_discrete
    assert compared >= 10


def test_a_long_chain_with_conflicting_extreme_evidence():
    states, signs = models.binary(*range(200)), models.binary(*(f"s{k}" for k in range(200)))
    cpds = [sm.TabularCPD(states[0], [0.3, 0.7])]
    cpds += [sm.DeterministicCPD(b, str, [a]) for a, b in itertools.pairwise(states)]
    table = [[1, 1e-20], [1e-20, 1]]
    cpds += [sm.TabularCPD(sign, table, [x]) for x, sign in zip(states, signs, strict=True)]
    engine = sm.LoopyBeliefPropagation(sm.BayesianNetwork(cpds), max_iter=5)
    evidence = {f"s{k}": "on" if k < 100 else "off" for k in range(200)}
    assert engine.query(150, evidence)["on"] == approx(0.7, abs=1e-9)
    assert engine.log_evidence(evidence) == approx(-2000 * math.log(10))


def test_on_a_ring_the_answers_are_those_of_the_leading_eigenvector():
    variables, rng = [sm.Discrete(k, range(3)) for k in range(4)], np.random.default_rng(0)
    tables = rng.uniform(0.1, 2, (4, 3, 3))
    ring = [potential([variables[k], variables[(k + 1) % 4]], tables[k]) for k in range(4)]
    engine = pickle.loads(pickle.dumps(sm.LoopyBeliefPropagation(ring, tolerance=1e-12)))
    values, right = np.linalg.eig(np.linalg.multi_dot(tables))
    top = np.abs(values).argmax()
    marginals = engine.marginals()
    assert list(marginals) == [0, 1, 2, 3] and not marginals[0].convergence.is_exact
    assert marginals[0].to_numpy() == approx((right[:, top] * np.linalg.inv(right)[top]).real)
    assert engine.log_evidence() == approx(math.log(values[top].real))
    assert engine.log_evidence({0: 1}) == approx(math.log(np.linalg.multi_dot(tables)[1, 1]))


def test_probabilities_agree_with_beliefs_round_a_loop():
    engine, wet = sm.LoopyBeliefPropagation(sm.networks.sprinkler()), {"WetGrass": "true"}
    rain = engine.query("Rain", wet)["true"]
    assert engine.probability({"Rain": "true"}, wet) == approx(rain)
    both = rain * engine.query("Cloudy", wet | {"Rain": "true"})["true"]
    assert engine.probability({"Rain": "true", "Cloudy": "true"}, wet) == approx(both)
    assert engine.probability({"WetGrass": "false"}, wet) == 0


def test_a_hybrid_factor_graph():
    x, d = sm.Continuous("x", 0), sm.Discrete("d", [1, 2])
    link = sympy.Piecewise((d.symbol, x.symbol < 1), (3, True))
    factors = [sm.Potential(sympy.exp(-x.symbol), [x]), sm.Potential(link, [x, d]), sm.Potential(5)]
    engine, product = sm.LoopyBeliefPropagation(factors), math.prod(factors)
    assert engine.log_evidence() == approx(math.log(product.marginalize("x", "d")))
    assert engine.query("x") == product.marginalize("d").normalize()
    assert engine.query(["x", "d"]) == product.normalize()
    with pytest.raises(sm.SymMoTBFError, match="negative"):
        sm.LoopyBeliefPropagation([sm.Potential(d.symbol - 2, [d])])


def test_oscillation_is_reported_and_damping_cures_it():
    spins = models.binary(*range(4))
    factors = [potential(pair, [[1, 9], [9, 1]]) for pair in itertools.combinations(spins, 2)]
    factors += [potential([spin], [1, 2]) for spin in spins]
    undamped = sm.LoopyBeliefPropagation(factors, damping=0, max_iter=100)
    with pytest.raises(sm.SymMoTBFError, match="did not converge"):
        undamped.marginals()
    assert not undamped.convergence().converged
    lenient = sm.LoopyBeliefPropagation(factors, damping=0, max_iter=100, strict=False)
    assert lenient.query(0).convergence.residual > 1
    report = sm.LoopyBeliefPropagation(factors).query(0).convergence
    assert report.converged and report.damping > 0


@pytest.mark.parametrize("options", [{"damping": 1}, {"tolerance": 0}, {"max_iter": 0.5}])
def test_bad_options(options):
    with pytest.raises(sm.SymMoTBFError, match=next(iter(options))):
        sm.LoopyBeliefPropagation(sm.networks.sprinkler(), **options)
