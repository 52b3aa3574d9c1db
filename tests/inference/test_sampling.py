import itertools
import math

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import stats

import symmotbf as sm
from symmotbf.inference.approximate import chains
from symmotbf.inference.exact.symbolic.route import SymbolicRoute
from symmotbf.inference.exact.tables.route import TableRoute
from tests.random_networks import RandomNetwork

X, S = sm.Continuous("x", 0, 1), sm.Discrete("s", ["low", "high"])


def thresholded():
    return sm.BayesianNetwork(
        [
            sm.ExpressionCPD(X, 2.0 * X.symbol),
            sm.ThresholdCPD(S, X, [0.5], [[0.9, 0.1], [0.3, 0.7]]),
        ]
    )


def possible_evidence(case):
    while True:
        evidence, in_units = case.evidence()
        if case.brute_force(in_units)[0] > -4 and len(evidence) < len(case.nodes):
            return evidence


@pytest.mark.parametrize("seed", range(25))
def test_forward_samples_agree_with_exact_answers(seed):
    case = RandomNetwork(seed)
    report = sm.cross_check(case.network, evidence=possible_evidence(case), size=20_000, rng=seed)
    assert report.agrees, report
    assert report.skipped is None


@pytest.mark.parametrize("seed", range(25, 55))
def test_posterior_draws_follow_the_exact_joint_posterior(seed):
    case, size = RandomNetwork(seed, floats=True), 4000
    bn, evidence = case.network, possible_evidence(case)
    draws, marginals = bn.sample(size, evidence, rng=seed), bn.marginals(evidence)
    for name, posterior in marginals.items():
        if isinstance(posterior.variable, sm.Continuous):
            assert stats.kstest(draws[name], posterior.cdf).pvalue > 1e-5
    for name in draws.columns.difference(list(marginals)):
        assert (draws[name] == float(evidence[name])).all()
    names = [name for name in marginals if draws[name].nunique() > 1][-2:]
    if len(names) == 2:
        centred = draws[names] - [marginals[name].mean() for name in names]
        products = centred.prod(axis=1)
        expected = bn.query(names, evidence).covariance().iloc[0, 1]
        assert products.mean() == approx(expected, abs=4.5 * products.std() / math.sqrt(size))


def test_draws_under_evidence_that_forward_sampling_never_meets():
    bn, evidence = thresholded(), {"x": sm.Between(0, 1e-12)}
    assert bn.sample(2000, evidence, rng=0)["x"].mean() == approx(2e-12 / 3, rel=0.03, abs=0)
    with pytest.raises(sm.SymMoTBFError, match="possible but too unlikely"):
        sm.ForwardSampling(bn, 1000, 0).query("s", evidence)


def test_the_seed_decides_the_draws():
    bn = thresholded()
    assert bn.sample(50, rng=3).equals(bn.sample(50, rng=np.random.default_rng(3)))
    assert not bn.sample(50, rng=3).equals(bn.sample(50, rng=4))
    assert bn.sample(0).shape == bn.sample(0, {"s": "low"}).shape == (0, 2)


def test_a_sampled_posterior_is_a_fitted_distribution_with_its_draws():
    bn, evidence = thresholded(), {"s": "high"}
    engine, exact = sm.ForwardSampling(bn, size=20_000, rng=0), bn.query("x", evidence)
    sampled = engine.query("x", evidence)
    draws = sampled.samples
    assert sampled.mean() == approx(np.average(draws["x"], weights=draws["weight"]))
    assert sampled.mean() == approx(exact.mean(), abs=4 * sampled.standard_error)
    assert sampled.effective_size == approx(20_000 * 0.55**2 / 0.37, rel=0.02)
    assert float(sampled.marginalize("x")) == approx(1)
    assert sampled.pdf(0.8) == approx(exact.pdf(0.8), rel=0.1)
    assert engine.log_evidence(evidence) == approx(math.log(0.55), abs=0.02)
    joint = engine.query(["s", "x"])
    assert float(joint.marginalize("s", "x")) == approx(1)
    assert joint.pdf({"s": "high", "x": 0.8}) == approx(1.6 * 0.7, rel=0.15)
    assert joint.marginal("s").standard_error["low"] == approx(math.sqrt(0.2475 / 20_000), rel=0.02)


@pytest.mark.parametrize("route", [TableRoute, SymbolicRoute])
def test_the_check_says_no_to_a_slightly_wrong_exact_route(monkeypatch, route):
    right = route.posteriors

    def wrong(self, findings):
        tilt = 1 + 1e-7 * X.symbol
        return [type(d).of((d * tilt).normalize().form) for d in right(self, findings)]

    monkeypatch.setattr(route, "posteriors", wrong)
    report = sm.cross_check(thresholded(), "x", {"s": "high"}, size=5000, rng=0)
    assert not report.agrees
    assert "exact routes differ" in str(report)


def test_the_check_says_no_to_a_sampler_that_ignores_the_weights(monkeypatch):
    assert sm.cross_check(thresholded(), "x", {"s": "high"}, size=5000, rng=0).agrees
    monkeypatch.setattr(sm.ThresholdCPD, "log_density", lambda self, columns: 0 * columns["x"])
    report = sm.cross_check(thresholded(), "x", {"s": "high"}, size=5000, rng=0)
    assert not report.agrees
    assert "standard errors off" in str(report)


def test_the_check_never_agrees_at_a_tiny_effective_size():
    evidence = {"x": sm.Likelihood(sympy.exp(-60 * X.symbol))}
    report = sm.cross_check(thresholded(), ["s"], evidence, size=5000, rng=0)
    assert not report.agrees
    assert "too small" in str(report)


def walk(steps):
    """A Gaussian walk that is seen through noise, always at zero."""
    xs = [sm.Continuous(f"x{k}") for k in range(steps)]
    cpds = [sm.GaussianCPD(xs[0], 0, 1)]
    cpds += [sm.GaussianCPD(x, 0, 1, [1], [before]) for before, x in itertools.pairwise(xs)]
    cpds += [sm.GaussianCPD(sm.Continuous(f"y{k}"), 0, 1, [1], [x]) for k, x in enumerate(xs)]
    return sm.BayesianNetwork(cpds), {f"y{k}": 0.0 for k in range(steps)}


def test_a_sampler_is_right_or_says_that_its_weights_have_collapsed():
    refused = set()
    for steps in (2, 6, 10, 14, 20, 30, 60):
        bn, evidence = walk(steps)
        engine = sm.ForwardSampling(bn, 10_000, steps)
        try:
            last = engine.query(f"x{steps - 1}", evidence)
        except sm.SymMoTBFError as error:
            assert "collapsed" in str(error) and "GibbsSampling" in str(error)
            refused.add(steps)
            with pytest.raises(sm.SymMoTBFError, match="collapsed"):
                engine.log_evidence(evidence)
        else:
            assert last.mean() == approx(0, abs=4 * last.standard_error)
    assert {30, 60} <= refused and not refused & {2, 6}


def test_small_samples_and_rare_events_are_not_a_collapse():
    assert sm.ForwardSampling(thresholded(), 8, 0).query("x", {"s": "high"}).effective_size > 4
    rare = sm.ForwardSampling(thresholded(), 10_000, 0).probability({"x": sm.Between(0, 0.03)})
    assert 0 < rare < 0.003


@pytest.mark.parametrize("kind", ["table", "noisy-or", "softmax"])
def test_a_rare_cause_that_the_evidence_points_to_is_drawn(kind):
    root, cause, x = sm.Discrete("root", [0, 1]), sm.Discrete("cause", [0, 1]), sm.Continuous("x")
    rare = {
        "table": sm.TabularCPD(cause, [[1 - 1e-7, 1e-7], [1, 0]], [root]),
        "noisy-or": sm.NoisyOrCPD(cause, [root], activation=1e-7),
        "softmax": sm.SoftmaxCPD(cause, [[0, -16], [0, -18]], parents=[root]),
    }[kind]
    sign = sm.GaussianCPD(x, [0, 6], 1, parents=[cause])
    bn, evidence = sm.BayesianNetwork([sm.TabularCPD(root, [0.5, 0.5]), rare, sign]), {"x": 6.0}
    engine = sm.ForwardSampling(bn, 20_000, rng=0)
    sampled, exact = engine.query("cause", evidence), bn.query("cause", evidence)[1]
    assert abs(sampled[1] - exact) < 4 * sampled.standard_error[1] < 0.1 < exact
    assert engine.log_evidence(evidence) == approx(bn.log_evidence(evidence), abs=0.2)


def test_collapsed_annealing_weights_are_refused(monkeypatch):
    monkeypatch.setattr(chains, "_STEP_SPREAD", 1e9)  # all of the evidence in one step
    bn, evidence = walk(30)
    with pytest.raises(sm.SymMoTBFError, match="collapsed"):
        sm.GibbsSampling(bn, 1000, 0).log_evidence(evidence)


def test_draws_cannot_meet_an_exact_function():
    a, b = sm.Continuous("a"), sm.Continuous("b")
    cpds = [
        sm.TabularCPD(S, [0.5, 0.5]),
        sm.GaussianCPD(a, 0, 1),
        sm.GaussianCPD(b, 0, [0, 1], [[1], [1]], [S, a]),
    ]
    with pytest.raises(sm.SymMoTBFError, match="exact function"):
        sm.ForwardSampling(sm.BayesianNetwork(cpds), 100, 0).query("s", {"b": 0.3})


def test_a_rare_cause_does_not_hide_a_tail_that_no_draw_reaches():
    cause, x = sm.Discrete("cause", [0, 1]), sm.Continuous("x")
    alarm = sm.EquationCPD(
        sm.Discrete("alarm", [0, 1]), x.symbol + 14 * cause.symbol > 12, [x, cause]
    )
    noise = sm.ExpressionCPD(x, sympy.exp(-abs(x.symbol)) / 2)
    bn = sm.BayesianNetwork([sm.TabularCPD(cause, [1 - 1e-7, 1e-7]), noise, alarm])
    with pytest.raises(sm.SymMoTBFError, match="no draw has reached"):
        sm.ForwardSampling(bn, 20_000, rng=0).query("cause", {"alarm": 1})
    assert sm.cross_check(bn, "cause", {"alarm": 1}, 20_000, rng=0).effective_size < 100
