"""Translations hold where the evidence is, against SciPy and quadrature of the sources."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import stats
from scipy.special import erfcx, expit

import symmotbf as sm

KIND, T, X, Y = sm.Discrete("kind", ["a", "b"]), sm.Continuous("t", 0), *map(sm.Continuous, "xy")
PAIR = stats.weibull_min(3, scale=1000), stats.lognorm(0.1, scale=1500)


def test_a_translation_keeps_its_source():
    formula = 2 * T.symbol * sympy.exp(-(T.symbol**2))
    truths = [PAIR[0], stats.weibull_min(2), stats.expon()]
    kind = sm.Discrete("kind", [0, 1, 2])
    cpd = pickle.loads(pickle.dumps(sm.DistributionCPD(T, [PAIR[0], formula, truths[2]], [kind])))
    for code, truth in enumerate(truths):
        columns = {"kind": np.full(4000, code), "t": np.linspace(0.1, 20, 4000) * truth.mean()}
        assert cpd.source.log_density(columns) == pytest.approx(truth.logpdf(columns["t"]))
        draws = cpd.source.draw(columns, 4000, np.random.default_rng(0))
        assert stats.kstest(draws, truth.cdf).pvalue > 1e-3
    assert sm.DistributionCPD(T, stats.expon()).source is None
    written = sm.ExpressionCPD(T, sm.approximate(PAIR[0], T, 1e-3))
    assert written.source.variables == (T,) and 0 < written.tolerance <= 1e-3
    gaussian = sm.GaussianCPD(X, 0, 1)
    assert sm.BayesianNetwork([gaussian]).to_motbf()["x"].source is gaussian


def test_a_shared_source_is_translated_once():
    first, second = (sm.approximate(stats.norm(3, scale=2), variable) for variable in (X, Y))
    assert first.form.coefficients is second.form.coefficients


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="SciPy is older than 1.16")
def test_the_newer_discrete_distributions_are_called_so():
    with pytest.raises(sm.SymMoTBFError, match="it is discrete"):
        sm.approximate(stats.Binomial(n=10, p=0.3), X)


def mixture(*sources, variable=T):
    priors = sm.TabularCPD(KIND, [0.5, 0.5])
    return sm.BayesianNetwork([priors, sm.DistributionCPD(variable, list(sources), [KIND])])


def root(source, variable):
    return sm.BayesianNetwork([sm.DistributionCPD(variable, source)])


def posterior_mean(logs, x):
    weights = np.exp(logs - logs.max()) * np.gradient(x)
    return weights @ x / weights.sum()


@pytest.mark.parametrize(
    ("first", "second", "points"),
    [
        (*PAIR, [700, 1500, 3500, 4000]),
        (stats.gamma(2.5), stats.lognorm(0.3, scale=4), [0.5, 30, 60]),
        (stats.expon(), stats.pareto(3), [2, 40]),
    ],
)
def test_a_far_observation_is_weighed_by_the_sources(first, second, points):
    bn = mixture(first, second)
    shares = expit(first.logpdf(points) - second.logpdf(points))
    found = [bn.query("kind", {"t": t})["a"] for t in points]
    assert found == pytest.approx(shares, rel=1e-3, abs=0)
    frame = pd.DataFrame({"t": points})
    assert bn.predict_proba(frame, "kind")["a"].to_numpy() == pytest.approx(shares, rel=1e-3, abs=0)
    curve, t = bn.query("kind", {"t": T.symbol})["a"], points[-1]
    assert float(curve.subs(T.symbol, t)) == pytest.approx(shares[-1], rel=1e-2, abs=0)
    ends = np.linspace(points[-2] / 2, t, 25)
    found = [bn.query("kind", {"t": sm.Between(end)})["a"] for end in ends]
    assert found == pytest.approx(expit(first.logsf(ends) - second.logsf(ends)), rel=1e-2, abs=1e-4)
    assert float(bn.exact().query("kind", {"t": t})["a"]) == pytest.approx(
        shares[-1], rel=1e-2, abs=1e-9
    )
    sampled = sm.ForwardSampling(bn, 20_000, rng=0).query("kind", {"t": points[-2]})
    assert sampled["a"] == pytest.approx(shares[-2], abs=0.02)


@pytest.mark.parametrize(
    ("source", "variable"),
    [
        (stats.norm(1e6, 1e-3), X),
        (stats.t(5), X),
        (stats.lognorm(2), T),
        (stats.weibull_min(0.5), T),
        (stats.gamma(300.5), T),
    ],
)
def test_far_intervals_have_their_probability(source, variable):
    bn = sm.BayesianNetwork([sm.ExpressionCPD(variable, sm.approximate(source, variable))])
    for level, interval in [
        (1e-20, sm.Between(source.isf(1e-20))),
        (1e-7, sm.Between(high=source.ppf(1e-7))),
    ]:
        assert bn.probability({variable.name: interval}) == pytest.approx(level, rel=1e-2, abs=0)
    assert bn.sample(5, {variable.name: interval}, rng=0)[variable.name].max() <= interval.high


@pytest.mark.parametrize(("failures", "hours"), [(20, 1e4), (5, 10), (0, 1e9), (300, 1e5)])
def test_a_likelihood_in_conflict_with_a_translated_prior(failures, hours):
    prior, x = stats.lognorm(np.log(3) / 1.645, scale=1e-5), np.geomspace(1e-10, 1, 20_000)
    likelihood = sm.Likelihood(T.symbol**failures * sympy.exp(-hours * T.symbol))
    mean = posterior_mean(prior.logpdf(x) + failures * np.log(x) - hours * x, x)
    assert root(prior, T).query("t", {"t": likelihood}).mean() == pytest.approx(mean, rel=1e-3)


def test_observed_children_can_pull_a_translation_into_its_tail():
    prior, x = stats.lognorm(0.5, scale=0.01), np.geomspace(1e-4, 10, 20_000)
    alarms = [sm.Discrete(f"alarm{k}", [0, 1]) for k in range(14)]
    chance = sympy.Min(T.symbol, 1)
    cpds = [
        sm.ExpressionCPD(a, a.symbol * chance + (1 - a.symbol) * (1 - chance), [T]) for a in alarms
    ]
    bn = sm.BayesianNetwork([sm.DistributionCPD(T, prior), *cpds])
    mean = posterior_mean(prior.logpdf(x) + 14 * np.log(x.clip(max=1)), x)
    assert bn.query("t", {a.name: 1 for a in alarms}).mean() == pytest.approx(mean, rel=1e-3)


@pytest.mark.parametrize("tilt", [1, 7, -12])
def test_a_growing_likelihood_converges_if_it_does_for_the_source(tilt):
    evidence = {"x": sm.Likelihood(sympy.exp(tilt * X.symbol))}
    for bn in root(stats.norm(), X), sm.BayesianNetwork([sm.GaussianCPD(X, 0, 1)]).to_motbf():
        assert bn.query("x", evidence).mean() == pytest.approx(tilt, rel=1e-2)
    with pytest.raises(sm.SymMoTBFError, match="diverges"):
        root(stats.t(5), X).query("x", evidence)


@pytest.fixture(scope="module")
def line():
    return sm.BayesianNetwork(
        [sm.GaussianCPD(X, 0, 1), sm.GaussianCPD(Y, 0, 1, [2], [X])]
    ).to_motbf()


@pytest.mark.parametrize("value", [1, 10, -1000])
def test_a_translation_follows_its_parent(line, value):
    held = line.do({"x": value})
    for posterior in held.query("y"), held.marginals()["y"], line.query("y", {"x": value}):
        assert (posterior.mean(), posterior.std()) == pytest.approx((2 * value, 1), rel=1e-3)
    assert held.sample(1000, rng=0)["y"].mean() == pytest.approx(2 * value, abs=0.15)
    shifted = line.do({"x": stats.uniform(value - 1, 2)})
    assert shifted.query("y").mean() == pytest.approx(2 * value, rel=1e-3)
    predicted = line.predict(pd.DataFrame({"x": [value, value + 1.0]}), "y")
    assert predicted.tolist() == pytest.approx([2 * value, 2 * value + 2], rel=1e-3)


def test_a_far_child_is_answered_or_refused(line):
    for y in 3, 9, -14:
        assert line.query("x", {"y": y}).mean() == pytest.approx(0.4 * y, rel=1e-3)
        assert line.log_evidence({"y": y}) == pytest.approx(
            stats.norm(0, 5**0.5).logpdf(y), abs=0.01
        )
    with pytest.raises(sm.TooLargeError, match=r"too far in the tails.*before to_motbf"):
        line.log_evidence({"y": 500})


def test_equal_gaussians_are_translated_once():
    cpds = [
        sm.GaussianCPD(sm.Continuous(name), 0, 1, [w], [X])
        for name, w in zip("abc", [1, 1, -1], strict=True)
    ]
    bn = sm.BayesianNetwork([sm.GaussianCPD(X, 0, 1), *cpds]).to_motbf()
    assert bn["a"].form.coefficients is bn["b"].form.coefficients
    assert [bn.query(n, {"x": 1}).mean() for n in "abc"] == pytest.approx([1, 1, -1], abs=1e-3)


@pytest.mark.parametrize("shape", [0.8, 1.5, 2, 3.7])
def test_rounding_makes_no_integral_diverge(shape):
    source = stats.weibull_min(shape, scale=3)
    density = sm.approximate(source, T, 1e-7)
    cdf, mean = density.antiderivative("t"), source.mean()
    least = mean * 2 ** (-1 / shape)
    centred = (density * (density.mean() - T.symbol)).antiderivative("t")
    for function, integral in [
        (1 - cdf, mean),
        (1 - 0.3 * cdf - 0.7 * cdf, mean),
        (1 - cdf * cdf, 2 * mean - least),
        ((1 - cdf) * T.symbol, source.moment(2) / 2),
        (centred, source.var()),
    ]:
        assert float(function.marginalize("t")) == pytest.approx(integral, rel=1e-4)
    with pytest.raises(sm.SymMoTBFError, match="diverges"):
        (1 + 1e-9 - cdf).marginalize("t")


def test_a_survival_function_serves_as_a_density():
    survival = 1 - sm.approximate(stats.weibull_min(2), T).antiderivative("t")
    child = sm.ExpressionCPD(
        KIND,
        sympy.Piecewise((sympy.exp(-T.symbol), KIND.equals("a")), (1 - sympy.exp(-T.symbol), True)),
        [T],
    )
    bn = sm.BayesianNetwork([sm.ExpressionCPD(T, survival.normalize()), child])
    assert bn.query("kind")["a"] == pytest.approx(erfcx(0.5), rel=1e-5)


def reloaded(bn, folder):
    bn.save(folder / "network.json")
    return sm.load(folder / "network.json")


@pytest.mark.parametrize(
    "first",
    [
        PAIR[0],
        3 * T.symbol**2 * sympy.exp(-(T.symbol**3) / 10**9) / 10**9,
        stats.make_distribution(stats.weibull_min)(c=3) * 1000,
    ],
    ids=["frozen", "formula", "unnamed"],
)
def test_sources_are_saved(first, tmp_path):
    bn = reloaded(reloaded(mixture(first, PAIR[1]), tmp_path), tmp_path)
    found = [bn.query("kind", {"t": t})["a"] for t in (3500, 4000, sm.Between(3500))]
    assert found == pytest.approx([0.02914, 5.993e-6, 0.019646], rel=1e-3)


def test_a_saved_translation_follows_its_parent(line, tmp_path):
    softmax = sm.SoftmaxCPD(KIND, [0, -16], [[0], [2]], [X])
    bn = reloaded(sm.BayesianNetwork([*line.cpds, softmax]).to_motbf(), tmp_path).do({"x": 9})
    assert (bn.query("y").mean(), bn.query("kind")["b"]) == pytest.approx((18, expit(2)), rel=1e-3)


def test_loopy_propagation_is_checked_too(line):
    engine = sm.LoopyBeliefPropagation(line.do({"x": 10}))
    assert engine.query("y").mean() == pytest.approx(20, rel=1e-3)
    found = sm.LoopyBeliefPropagation(mixture(*PAIR)).query("kind", {"t": sm.Between(3500)})
    assert found["a"] == pytest.approx(0.019646, rel=1e-3)


def right_or_undefined(formula, symbol, truth, right, undefined):
    """The formula is right at the first points, NaN at the second, and never wrong between."""
    at = sympy.lambdify(symbol, formula, "math")
    assert list(map(at, right)) == pytest.approx(list(map(truth, right)), rel=2e-3)
    assert np.isnan(list(map(at, undefined))).all()
    for x in np.linspace(min(undefined), max(undefined), 200).tolist():
        assert np.isnan(at(x)) or at(x) == pytest.approx(truth(x), abs=1e-2)


def test_a_curve_of_a_translated_regression_is_right_or_undefined():
    cpds = [sm.GaussianCPD(X, 0, 1), sm.GaussianCPD(Y, 0, 1, [2], [X])]
    bn = sm.BayesianNetwork(cpds).to_motbf()
    curve = bn.query("y", {"x": X.symbol})
    right_or_undefined(curve.mean(), X.symbol, lambda x: 2 * x, [3, 6.5, -7], [-20, 20])
    assert curve.subs({"x": 20}).mean() == pytest.approx(40, rel=1e-3)
    mean = bn.query("x", {"y": Y.symbol}).mean()
    right_or_undefined(mean, Y.symbol, lambda y: 0.4 * y, [2, 12, -12], [-40, 40])


def test_a_curve_of_translated_classes_is_right_or_undefined():
    cpds = [sm.TabularCPD(KIND, [0.5, 0.5]), sm.GaussianCPD(X, [0, 1], 1, parents=[KIND])]
    share = sm.BayesianNetwork(cpds).to_motbf().query("kind", {"x": X.symbol})["b"]
    right_or_undefined(share, X.symbol, lambda x: expit(x - 0.5), [-8, 0, 7, 10], [-30, 30])


def test_a_joint_posterior_is_cut_at_a_far_value_by_the_sources():
    bn, share = mixture(*PAIR), expit(PAIR[0].logpdf(3500) - PAIR[1].logpdf(3500))
    for evidence in None, {"t": sm.Between(1000)}:
        joint = pickle.loads(pickle.dumps(bn.query(["kind", "t"], evidence)))
        assert joint.marginal("t", "kind").given({"t": 3500})["a"] == pytest.approx(share, rel=1e-3)
    with pytest.raises(sm.ImpossibleEvidenceError):
        joint.given({"t": 500})


def test_parameters_do_not_hide_a_far_observation():
    p, share = sympy.Symbol("p"), expit(PAIR[0].logpdf(3500) - PAIR[1].logpdf(3500))
    bn = sm.BayesianNetwork([sm.TabularCPD(KIND, [p, 1 - p]), mixture(*PAIR)["t"]])
    assert float(bn.query("kind", {"t": 3500})["a"].subs(p, 0.5)) == pytest.approx(share, rel=1e-3)
    near = bn.query("kind", {"t": sm.Between(1400)})["a"].subs(p, 0.5)
    assert float(near) == pytest.approx(expit(PAIR[0].logsf(1400) - PAIR[1].logsf(1400)), rel=1e-3)
    with pytest.raises(sm.TooLargeError, match="subs"):
        bn.query("kind", {"t": sm.Between(3500)})


def test_a_curve_of_a_source_with_a_pole_at_each_end():
    share, first, second = sm.Continuous("t", 0, 1), stats.beta(2.5, 3), stats.beta(0.5, 0.5)
    cpds = [sm.TabularCPD(KIND, [0.5, 0.5]), sm.DistributionCPD(share, [first, second], [KIND])]
    curve = sm.BayesianNetwork(cpds).query("kind", {"t": T.symbol})
    for t in 1e-6, 0.5, 0.999:
        truth = expit(first.logpdf(t) - second.logpdf(t))
        assert curve.subs({"t": t})["a"] == pytest.approx(truth, rel=1e-3)


def two_makes():
    make, life = sm.Discrete("make", [0, 1]), sm.Continuous("life", 0)
    lives = {0: stats.weibull_min(3, scale=1000), 1: stats.lognorm(0.1, scale=1500)}
    return sm.TabularCPD(make, [0.5, 0.5]), sm.DistributionCPD(life, lives, [make])


@pytest.mark.parametrize("start", [6e4, 1e5, 1e6])
def test_an_interval_past_where_the_source_underflows_is_refused(start):
    with pytest.raises(sm.TooLargeError, match="too far in the tails"):
        sm.BayesianNetwork(two_makes()).log_evidence({"life": sm.Between(start)})


def test_a_policy_is_right_for_an_observation_in_the_tails():
    makes, lives = two_makes()
    alarm, guess = sm.Discrete("alarm", [0, 1]), sm.Discrete("guess", [0, 1])
    miss = sm.Potential(-((makes.child.symbol - guess.symbol) ** 2), [makes.child, guess])
    cpds = [makes, lives, sm.ThresholdCPD(alarm, lives.child, [3500])]
    # Past 3,500 the second make has 1.2e-17 of its mass, and the first 2.4e-19.
    assert sm.InfluenceDiagram(cpds, {guess: [alarm]}, [miss]).solve().policies["guess"][1] == 1
