import itertools
import math
import pickle

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import stats

import symmotbf as sm
from tests.random_networks import RandomNetwork
from tests.toolbox import models

X, Y, Z = map(sm.Continuous, "xyz")


def gibbs(cpds, **options):
    network = cpds if isinstance(cpds, sm.BayesianNetwork) else sm.BayesianNetwork(cpds)
    return sm.GibbsSampling(network, **{"size": 5000, "rng": 0} | options)


def assert_mean(posterior, expected):
    assert posterior.mean() == approx(expected, abs=4.5 * posterior.standard_error + 1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_discrete_networks_with_zeros(seed):
    network, joint = models.random_discrete(seed, 8, zeros=True)
    evidence, joint = models.random_evidence(seed, joint)
    if not joint.any():
        assert gibbs(network).log_evidence(evidence) == -math.inf
        with pytest.raises(sm.ImpossibleEvidenceError):
            gibbs(network).marginals(evidence)
        return
    for name, posterior in gibbs(network).marginals(evidence).items():
        models.assert_within_error(posterior, models.marginal(joint, name))
    value, error = gibbs(network).estimate_log_evidence(evidence)
    assert value == approx(math.log(joint.sum()), abs=4.5 * error + 1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_hybrid_networks(seed):
    case = RandomNetwork(seed)
    evidence, in_units = case.evidence()
    _, expected = case.brute_force(in_units)
    if not expected:
        with pytest.raises(sm.ImpossibleEvidenceError):
            gibbs(case.network).marginals(evidence)
        return
    marginals = gibbs(case.network).marginals(evidence)
    for node in (node for node in case.nodes if node.name in marginals):
        grid, masses = expected[node.name]
        if node.is_discrete:
            models.assert_within_error(marginals[node.name], masses)
        else:
            assert_mean(marginals[node.name], float(node.origin) + grid @ masses)


def test_modes_that_no_single_change_connects():
    bits, checks = models.binary(*range(8)), models.binary(*"abcdefg")
    pairs = zip(checks, itertools.pairwise(bits), strict=True)
    cpds = [sm.DeterministicCPD(check, str.__eq__, pair) for check, pair in pairs]
    engine = gibbs(cpds + [sm.TabularCPD(bit, [0.45, 0.55]) for bit in bits])
    odds, evidence = (0.55 / 0.45) ** 8, dict.fromkeys("abcdefg", "on")
    posterior = engine.query([0, 7], evidence)
    models.assert_within_error(posterior, np.array([1, 0, 0, odds]) / (1 + odds))
    assert posterior.r_hat < 1.05 and 250 < posterior.effective_size <= 5000
    assert engine.probability({0: "on", 7: "on"}, evidence) == approx(posterior["on", "on"])


def test_evidence_far_beyond_forward_sampling():
    cpds = [sm.GaussianCPD(X, 0, 1), sm.GaussianCPD(Y, 0, 1e-4, [1], [X])]
    posterior = gibbs(cpds).query("x", {"y": 12})
    assert_mean(posterior, 12 / 1.0001)
    assert posterior.std() == approx(0.01, rel=0.08) and posterior.effective_size > 500


def test_an_interval_far_out_in_a_tail():
    engine, evidence = gibbs([sm.GaussianCPD(X, 0, 1)]), {"x": sm.Between(9)}
    assert_mean(engine.query("x", evidence), stats.truncnorm(9, np.inf).mean())
    value, error = engine.estimate_log_evidence(evidence)
    assert value == approx(stats.norm.logsf(9), abs=4.5 * error) and error < 0.3


def test_deterministic_continuous_children():
    (switch,), noisy = models.binary("s"), sm.Continuous("noisy")
    cpds = [
        sm.TabularCPD(switch, [0.5, 0.5]),
        sm.GaussianCPD(X, 0, 1),
        sm.GaussianCPD(Y, 1, 1),
        sm.MultiplexerCPD(Z, switch, [X, Y], variance=[0, 2]),
        sm.GaussianCPD(noisy, 0, 1, [1], [Z]),
    ]
    odds = stats.norm.pdf(2, [0, 1], np.sqrt([2, 4]))
    models.assert_within_error(gibbs(cpds).query("s", {"noisy": 2}), odds / odds.sum())
    with pytest.raises(sm.SymMoTBFError, match="'z' is observed, and is an exact function"):
        gibbs(cpds).query("s", {"z": 2})


def test_atoms():
    rain, (wet,) = sm.Continuous("rain", 0, 1, atoms=[0]), models.binary("wet")
    density = sympy.Piecewise((0.6, sympy.Eq(rain.symbol, 0)), (0.4, True))
    alarm = sm.ThresholdCPD(wet, rain, [0.5], [[0.9, 0.1], [0.2, 0.8]])
    engine = gibbs([sm.ExpressionCPD(rain, density), alarm])
    assert engine.query("rain", {"wet": "on"}).cdf(0) == approx(0.06 / 0.24, abs=0.025)


def test_chains_that_disagree_are_refused():
    (mode,), parts = models.binary("mode"), [sm.Continuous(k) for k in range(6)]
    cpds = [sm.TabularCPD(mode, [0.5, 0.5])]
    for part in parts:
        cpds.append(sm.GaussianCPD(part, [-1, 1], [1e-6, 1e-2], parents=[mode]))
        cpds.append(sm.GaussianCPD(sm.Continuous(f"y{part.name}"), 0, 0.5, [1], [part]))
    evidence = {f"y{k}": 0.0 for k in range(6)} | {k: sm.Between(-1, 1) for k in range(6)}
    with pytest.raises(sm.SymMoTBFError, match="have not mixed: R-hat"):
        gibbs(cpds, size=5000, max_thinning=1).query("mode", evidence)


def test_the_stated_error_is_the_real_one():
    network, evidence = sm.networks.sprinkler(), {"WetGrass": "true"}
    truth = network.query("Rain", evidence)["true"]
    runs = [gibbs(network, size=5000, rng=seed).query("Rain", evidence) for seed in range(15)]
    scores = [(run["true"] - truth) / run.standard_error["true"] for run in runs]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_the_same_seed_gives_the_same_draws():
    engine, evidence = gibbs(sm.networks.sprinkler()), {"WetGrass": "true"}
    twin = pickle.loads(pickle.dumps(engine))
    assert engine.query("Rain", evidence).samples.equals(twin.query("Rain", evidence).samples)
