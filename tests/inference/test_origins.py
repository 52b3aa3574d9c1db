"""What is made of an approximate answer holds in the tails too, against SciPy."""

import pickle

import numpy as np
import pytest
import sympy
from scipy import stats
from scipy.special import expit

import symmotbf as sm

k = sm.Discrete("k", [0, 1])
t, v = sm.Continuous("t", 0), sm.Continuous("v", 0)
x, y, s = map(sm.Continuous, "xys")
h = sympy.Symbol("h", positive=True)
WEIBULL, LOGNORMAL = stats.weibull_min(3, scale=1000), stats.lognorm(0.1, scale=1500)
COIN = sm.TabularCPD(k, [0.5, 0.5])
SUM = sm.EquationCPD(s, x.symbol + y.symbol, [x, y])


def network(*cpds):
    return sm.BayesianNetwork(cpds)


@pytest.fixture(scope="module")
def lives():
    return network(COIN, sm.DistributionCPD(t, [WEIBULL, LOGNORMAL], [k]))


def test_hazard_follows_marginal_given_rename_and_subs(lives):
    joint = pickle.loads(pickle.dumps(lives.query(["k", "t"])))
    for first in (
        joint.given({"k": 0}),
        joint.rename({"t": "v", "k": "t"}).given({"t": 0}).rename({"v": "w"}),
        lives.query("t", {"k": k.symbol}).subs({"k": 0}),
    ):
        assert first.hazard(3500) == pytest.approx(WEIBULL.pdf(3500) / WEIBULL.sf(3500))
    mixed = (WEIBULL.pdf(3500) + LOGNORMAL.pdf(3500)) / (WEIBULL.sf(3500) + LOGNORMAL.sf(3500))
    weighted = lives.query("t", {"k": sm.Likelihood({0: h, 1: 1})})
    for both in joint.marginal("t"), weighted.subs({h: 1}), lives.exact().query("t"):
        assert both.hazard(3500.0) == pytest.approx(mixed, 1e-4)


@pytest.mark.parametrize(
    ("as_prior", "child"), [(sm.DistributionCPD, v), (sm.ExpressionCPD, sm.Continuous("v"))]
)
def test_a_part_of_a_joint_is_right_or_refused_as_a_prior(lives, as_prior, child):
    joint, far = lives.query(["k", "t"]).rename({"t": "v"}), {"v": sm.Between(3500)}
    found = network(as_prior(child, joint.given({"k": 0}))).probability(far)
    assert found == pytest.approx(WEIBULL.sf(3500), 1e-4, abs=0)
    with pytest.raises(sm.TooLargeError, match="in one query"):
        network(as_prior(child, joint.marginal("v"))).probability(far)


def test_a_posterior_with_no_source_is_checked_at_a_point_and_under_an_equation(lives):
    rough = sm.DistributionCPD(t, [lives.query("t"), WEIBULL], [k])
    odds = (1 + LOGNORMAL.pdf(1500) / WEIBULL.pdf(1500)) / 2
    assert network(COIN, rough).query("k", {"t": 1500})[0] == pytest.approx(odds / (1 + odds), 1e-4)
    doubled = network(COIN, rough, sm.EquationCPD(s, 2 * t.symbol, [t]))
    assert doubled.query("k", {"s": 3000})[0] == pytest.approx(odds / (1 + odds), 1e-4)
    for evidence in {"t": 3500}, {"s": sm.Between(7000)}:
        with pytest.raises(sm.TooLargeError, match="in one query"):
            doubled.query("k", evidence)


def test_parameters_elsewhere_do_not_hide_far_evidence(lives):
    bn = network(*lives.cpds, sm.ExpressionCPD(v, h * sympy.exp(-h * v.symbol), [k]))
    near = bn.query("k", {"v": sm.Between(1), "t": sm.Between(1400)})[0]
    assert float(near) == pytest.approx(expit(WEIBULL.logsf(1400) - LOGNORMAL.logsf(1400)), 1e-4)
    late = sm.Likelihood(sympy.Piecewise((1 + h * t.symbol, t.symbol > 3500), (0, True)))
    for model, evidence in (bn, {"v": 1, "t": sm.Between(3500)}), (lives, {"t": late}):
        with pytest.raises(sm.TooLargeError, match="subs"):
            model.query("k", evidence)


def test_a_value_for_a_parameter_may_move_the_posterior_into_a_tail():
    prior, grid = stats.lognorm(0.668, scale=1e-5), np.geomspace(1e-10, 1e-3, 5000)
    likelihood = sm.Likelihood(t.symbol * sympy.exp(-h * t.symbol))
    posterior = network(sm.DistributionCPD(t, prior)).query("t", {"t": likelihood})
    for hours in 1e4, 1e8:
        weights = prior.pdf(grid) * grid**2 * np.exp(-hours * grid)
        assert posterior.subs({h: hours}).mean() == pytest.approx(
            np.average(grid, 0, weights), 1e-4
        )


def test_a_source_beside_an_entry_with_parameters_is_kept():
    other = sm.Potential(h * sympy.exp(-h * t.symbol), [t])
    bn, far = network(COIN, sm.DistributionCPD(t, [WEIBULL, other], [k])), {"t": 3500}
    share = expit(WEIBULL.logpdf(3500) - stats.expon(scale=100).logpdf(3500))
    for found in bn.subs({h: 0.01}).query("k", far), bn.query("k", far).subs({h: 0.01}):
        assert found[0] == pytest.approx(share)


def assert_right_or_undefined(formula, truth, bulk):
    at, points = sympy.lambdify(s.symbol, formula, "math"), np.linspace(-20, 20, 161)
    values = np.array([at(point) for point in points.tolist()], float)
    is_defined = ~np.isnan(values)
    assert is_defined[abs(points) <= bulk].all()
    assert values[is_defined] == pytest.approx(truth(points)[is_defined], abs=1e-3)


def test_a_curve_by_quadrature_is_right_or_undefined():
    shifted = sm.DistributionCPD(x, [stats.norm(), stats.norm(1)], [k])
    curve = network(COIN, shifted, sm.DistributionCPD(y, stats.norm()), SUM).query(
        "k", {"s": s.symbol}
    )
    assert_right_or_undefined(curve[1], lambda at: expit((at - 0.5) / 2), bulk=7)
    assert curve.subs({"s": -14})[1] == pytest.approx(expit(-14.5 / 2))


def test_a_closed_form_through_an_equation_is_right_or_undefined():
    share = sm.Continuous("y", 0, 1)
    total = sm.EquationCPD(s, x.symbol + share.symbol, [x, share])
    bn = network(sm.DistributionCPD(x, stats.norm()), sm.ExpressionCPD(share, 1), total)
    mean = bn.query("y", {"s": s.symbol}).mean()
    assert_right_or_undefined(mean, lambda at: at + stats.truncnorm.mean(-at, 1 - at), bulk=6)


def test_a_joint_density_through_an_equation_follows_far_evidence():
    bn = network(*(sm.DistributionCPD(part, stats.norm()) for part in (x, y)), SUM)
    mean = stats.truncnorm.mean(8 / 2**0.5, np.inf, scale=2**0.5)
    found = bn.query(["x", "s"], {"s": sm.Between(8)}).mean()
    assert found.tolist() == pytest.approx([mean / 2, mean], 1e-4)


@pytest.mark.parametrize("heavy", [stats.t(3), stats.pareto(2.5), stats.lognorm(2)])
def test_the_variance_of_a_sum_with_a_heavy_tail(heavy):
    for other in stats.norm(), heavy:
        total = network(sm.DistributionCPD(x, heavy), sm.DistributionCPD(y, other), SUM).query("s")
        assert total.variance() == pytest.approx(heavy.var() + other.var(), 1e-6)


def test_an_infinite_variance_is_refused():
    parts = sm.DistributionCPD(x, stats.t(2)), sm.DistributionCPD(y, stats.norm())
    with pytest.raises(sm.SymMoTBFError, match="too heavy"):
        network(*parts, SUM).query("s").rename({"s": "total"}).variance()


def test_the_variance_of_a_quotient_whose_far_tail_is_noise():
    parts = sm.DistributionCPD(t, WEIBULL), sm.DistributionCPD(v, stats.gamma(3.5))
    found = network(*parts, sm.EquationCPD(s, t.symbol / v.symbol, [t, v])).query("s").variance()
    assert found == pytest.approx(WEIBULL.moment(2) / 3.75 - (WEIBULL.mean() / 2.5) ** 2, 1e-5)


def test_a_saved_posterior_still_knows_where_its_tails_end(lives, tmp_path):
    mixed = (WEIBULL.sf(1600) + LOGNORMAL.sf(1600)) / 2
    for evidence, start, share, far in (
        (None, 1600, mixed, 3500),
        ({"k": 0}, 3500, WEIBULL.sf(3500), 7000),
    ):
        bn = network(sm.DistributionCPD(t, lives.query("t", evidence)))
        for _ in range(2):
            bn.save(tmp_path / "prior.json")
            bn = sm.load(tmp_path / "prior.json")
        assert bn.probability({"t": sm.Between(start)}) == pytest.approx(share, 1e-4, abs=0)
        with pytest.raises(sm.TooLargeError, match="too far in the tails"):
            bn.probability({"t": sm.Between(far)})


@pytest.mark.parametrize("high", [np.inf, 1200])
def test_a_saved_posterior_keeps_the_jumps_of_its_evidence(high, tmp_path):
    cut = network(sm.DistributionCPD(t, WEIBULL)).query("t", {"t": sm.Between(500, high)})
    network(sm.DistributionCPD(v, cut.rename({"t": "v"}))).save(tmp_path / "prior.json")
    found = sm.load(tmp_path / "prior.json").probability({"v": sm.Between(900)})
    within = WEIBULL.sf([900, 500]) - WEIBULL.sf(high)
    assert found == pytest.approx(within[0] / within[1], 1e-5)


@pytest.mark.parametrize("other", [stats.lognorm(0.4), stats.gamma(2.5), stats.norm(3)])
def test_a_sum_found_by_quadrature_serves_as_a_prior_under_a_new_name(other, tmp_path):
    first = stats.weibull_min(1.5, scale=2)
    total = network(sm.DistributionCPD(x, first), sm.DistributionCPD(y, other), SUM).query("s")
    network(sm.DistributionCPD(x, total.rename({"s": "x"}))).save(tmp_path / "prior.json")
    found = sm.load(tmp_path / "prior.json").query("x").mean()
    assert found == pytest.approx(first.mean() + other.mean(), 1e-6)
