"""Likelihoods of real sample sizes, against conjugate formulas and quadrature."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import stats
from scipy.special import betaln

import symmotbf as sm

P, RATE = sm.Continuous("p", 0, 1), sm.Continuous("rate", 0)
p, rate = P.symbol, RATE.symbol
RNG = np.random.default_rng(0)
LIVES, COUNTS = RNG.exponential(1000, 200), RNG.poisson(4, 500).tolist()


def root(source, variable):
    return sm.BayesianNetwork([sm.DistributionCPD(variable, source)])


@pytest.mark.parametrize(("a", "b"), [(1, 1), (2, 5), (0.5, 0.5)])
@pytest.mark.parametrize(("hits", "trials"), [(3, 900), (0, 5000), (400, 9000), (999_980, 10**6)])
def test_trials_give_the_beta_posterior(a, b, hits, trials):
    likelihood = sm.Likelihood(p**hits * (1 - p) ** (trials - hits))
    found, right = (
        root(stats.beta(a, b), P).query("p", {"p": likelihood}),
        stats.beta(a + hits, b + trials - hits),
    )
    assert (found.mean(), found.std()) == pytest.approx((right.mean(), right.std()), rel=2e-3)
    assert found.cdf(right.ppf([0.05, 0.95])) == pytest.approx([0.05, 0.95], abs=2e-3)


def test_an_exact_network_stays_exact_while_that_is_quick():
    bn = sm.BayesianNetwork([sm.ExpressionCPD(P, 1)])
    assert bn.query("p", {"p": sm.Likelihood(p**30 * (1 - p) ** 70)}).mean() == sympy.Rational(
        31, 102
    )
    assert bn.query("p", {"p": sm.Likelihood(p**3 * (1 - p) ** 897)}).mean() == pytest.approx(
        4 / 902
    )
    event = {"p": sm.Likelihood(sympy.binomial(5000, 3) * p**3 * (1 - p) ** 4997)}
    assert bn.probability(event) == pytest.approx(1 / 5001)


SAMPLES = {
    "lifetimes": (
        lambda: sympy.Mul(*(rate * sympy.exp(-rate * t) for t in LIVES)),
        lambda x: 200 * np.log(x) - LIVES.sum() * x,
    ),
    "censored": (
        lambda: sympy.Mul(*(1 - sympy.exp(-rate * t) for t in LIVES[:80])) * sympy.exp(-1e5 * rate),
        lambda x: np.log(-np.expm1(-np.outer(x, LIVES[:80]))).sum(axis=1) - 1e5 * x,
    ),
    "counts": (
        lambda: sympy.Mul(
            *((1000 * rate) ** k * sympy.exp(-1000 * rate) / sympy.factorial(k) for k in COUNTS)
        ),
        lambda x: sum(COUNTS) * np.log(x) - 5e5 * x,
    ),
    "weibull": (
        lambda: rate**300 * sympy.exp(-(LIVES**1.5).sum() * rate**1.5),
        lambda x: 300 * np.log(x) - (LIVES**1.5).sum() * x**1.5,
    ),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_samples_on_any_prior_agree_with_quadrature(sample):
    (formula, logs), x = SAMPLES[sample], np.geomspace(1e-5, 0.1, 5000)
    likelihood = sm.Likelihood(formula())
    learned = sm.fit(pd.DataFrame({"rate": np.random.default_rng(1).gamma(2, 1e-3, 500)}))
    priors = [stats.uniform(0, 1), stats.gamma(2, scale=1e-3), stats.lognorm(0.7, scale=1e-5)]
    for bn, prior in [
        *((root(prior, RATE), prior) for prior in priors),
        (learned, learned.query("rate")),
    ]:
        heights = logs(x) + prior.logpdf(x) + np.log(x)
        mean = bn.query("rate", {"rate": likelihood}).mean()
        assert mean == pytest.approx(
            np.average(x, weights=np.exp(heights - heights.max())), rel=1e-4
        )


def test_the_prior_decides_where_a_likelihood_is_followed():
    likelihood = sm.Likelihood(rate**2000 * sympy.exp(-rate))
    assert root(stats.expon(scale=1e-3), RATE).query(
        "rate", {"rate": likelihood}
    ).mean() == pytest.approx(2001 / 1001)
    kind = sm.Discrete("kind", ["any", "fair"])
    priors = sm.DistributionCPD(P, [stats.uniform(), stats.beta(500, 500)], [kind])
    bn = sm.BayesianNetwork([sm.TabularCPD(kind, [0.5, 0.5]), priors])
    evidence = {"p": sm.Likelihood(p**3 * (1 - p) ** 897), "kind": "fair"}
    assert bn.query("p", evidence).mean() == pytest.approx(503 / 1900, rel=1e-4)


def test_a_likelihood_weighs_an_atom():
    variable = sm.Continuous("p", 0, 1, atoms=[0])
    bn = sm.BayesianNetwork([sm.ExpressionCPD(variable, 0.5)])
    assert bn.query("p", {"p": sm.Likelihood((1 - p) ** 999)}).pdf(0) == pytest.approx(1000 / 1001)


def test_a_long_likelihood_is_checked_on_the_whole_domain():
    bn, formula = root(stats.expon(), sm.Continuous("p", 0)), p**3 * (1 - p) ** 897
    with pytest.raises(sm.SymMoTBFError, match=r"negative.*Piecewise"):
        bn.query("p", {"p": sm.Likelihood(formula)})
    limited = sm.Likelihood(sympy.Piecewise((formula, p < 1), (0, True)))
    assert bn.query("p", {"p": limited}).mean() == pytest.approx(4 / 903, rel=1e-4)
    for bad, message in (sympy.exp(p**2), "diverges"), (sympy.Function("f")(p), "real numbers"):
        with pytest.raises(sm.SymMoTBFError, match=message):
            bn.query("p", {"p": sm.Likelihood(bad)})


def test_the_evidence_keeps_a_scale_that_floats_cannot_hold():
    bn, evidence = root(stats.uniform(), P), {"p": sm.Likelihood(p**2000 * (1 - p) ** 3000)}
    right = betaln(2001, 3001)
    assert bn.log_evidence(evidence) == pytest.approx(right, abs=1e-6)
    assert sm.LoopyBeliefPropagation(bn).log_evidence(evidence) == pytest.approx(right, abs=1e-6)
    assert sm.ForwardSampling(bn, rng=0).log_evidence(evidence) == pytest.approx(right, abs=0.1)
    estimate = sm.GibbsSampling(bn, size=2000, rng=0).estimate_log_evidence(evidence)
    assert estimate.value == pytest.approx(right, abs=0.5)


@pytest.mark.parametrize("count", [5, 40])
def test_a_likelihood_that_levels_off(count):
    """The posterior is that of the greatest of count + 1 exponentials."""
    dose = sm.Continuous("dose", 0)
    bn = sm.BayesianNetwork([sm.ExpressionCPD(dose, sympy.exp(-1.0 * dose.symbol))])
    hits = sm.Likelihood((1 - sympy.exp(-dose.symbol)) ** count)
    assert abs(bn.query("dose", {"dose": hits}).mean() - sum(1 / np.arange(1, count + 2))) < 1e-8


@pytest.mark.parametrize("misses", [30, 96, 97, 2000])
def test_a_learned_proportion_needs_its_domain_for_a_likelihood_that_rises_past_one(misses):
    frame = pd.DataFrame({"p": np.random.default_rng(0).beta(2, 5, 2000)})
    p = sympy.Symbol("p")
    evidence = {"p": sm.Likelihood(p ** (misses // 4) * (1 - p) ** misses)}
    with pytest.raises(sm.SymMoTBFError, match="domain="):
        sm.fit(frame).query("p", evidence)
    found = sm.fit(frame, domain={"p": (0, 1)}).query("p", evidence).mean()
    assert found == pytest.approx(stats.beta(2 + misses // 4, 5 + misses).mean(), abs=0.005)
    assert sm.fit(frame).query("p", {"p": sm.Likelihood(p)}).mean() == pytest.approx(3 / 8, 0.02)
