"""The distributions that Gaussian queries return."""

import numpy as np
import pandas as pd
import pytest
import sympy
from pytest import approx
from scipy import integrate, stats

import symmotbf as sm

S, X, Y = sm.Discrete("s", ["a", "b"]), sm.Continuous("x"), sm.Continuous("cost ($)")
A, B = stats.norm(0, 1), stats.norm(4, 0.5)


def network(variances=(1, 0.25), offset=0.0, noise=0.5):
    return sm.BayesianNetwork(
        [
            sm.TabularCPD(S, [0.3, 0.7]),
            sm.GaussianCPD(X, [offset, offset + 4], variances, parents=[S]),
            sm.GaussianCPD(Y, 1, noise, [-2 / 3], [X]),
        ]
    )


def test_one_variable():
    d, x = network().query("x"), np.array([[-30.0, 0.2], [3.9, 20.0]])
    assert d.coefficients == approx(np.array([[0.3, 0, 1], [0.7, 4, 0.25]]))
    for method in ("pdf", "cdf", "sf"):
        expected = 0.3 * getattr(A, method)(x) + 0.7 * getattr(B, method)(x)
        assert getattr(d, method)(x) == approx(expected, rel=1e-12, abs=0)
    assert d.logpdf(-100) == approx(np.log(0.3) + A.logpdf(-100))
    assert d.pdf([np.inf, np.nan]) == approx([0, np.nan], nan_ok=True)
    assert d.moment(4) == approx(0.3 * A.moment(4) + 0.7 * B.moment(4))
    levels = np.array([1e-30, 0.1, 0.5, 0.99])
    assert d.cdf(d.icdf(levels)) == approx(levels, rel=1e-10, abs=0)
    assert (d.icdf(0), d.icdf(1)) == d.support == (-np.inf, np.inf)
    grid = np.linspace(3.9, 4.1, 200_001)
    assert d.mode() == approx(grid[d.pdf(grid).argmax()], abs=2e-6)
    assert stats.kstest(d.sample(3000, rng=0), d.cdf).pvalue > 1e-3
    assert d.bic([0.0, 1.0]) == approx(d.logpdf([0.0, 1.0]).sum() - 3 * np.log(2))
    t = sympy.Symbol("t")
    assert [float(f(t).subs(t, 1)) for f in (d.pdf, d.cdf, d.sf)] == approx(
        [d.pdf(1), d.cdf(1), d.sf(1)]
    )
    with pytest.raises(sm.SymMoTBFError, match="between 0 and 1"):
        d.icdf(1.5)


def test_an_atom():
    d = network(variances=(0, 0.25)).query("x")
    assert (d.pdf(0), d.cdf(0) - d.cdf(-1e-9), d.sf(0)) == approx((0.3, 0.3, 0.7))
    assert (d.mode(), d.icdf(0.2)) == approx((0, 0))
    assert [float(d.expr.subs(X.symbol, x)) for x in (0, 4)] == approx([0.3, d.pdf(4)])


def test_a_joint_with_a_discrete_variable():
    bn = network()
    joint, point = bn.query([Y, S, X]), {"s": "b", "x": 3.5, Y.name: -1.0}
    assert joint.logpdf(point) == approx(bn.log_evidence(point))
    frame = bn.sample(5, rng=0)
    assert joint.pdf(frame) == approx(np.exp(bn.logpdf(frame)))
    assert joint.marginal("s")["a"] == approx(0.3)
    assert joint.states["s"].tolist() == ["a", "b"]
    assert joint.covariances[0] == approx(np.array([[0.5 + 4 / 9, -2 / 3], [-2 / 3, 1]]))
    given = joint.given({Y: 0.0})
    assert given.marginal("x").coefficients == approx(bn.query("x", {Y: 0.0}).coefficients)
    assert joint.given({"x": 2.0, Y: 0.0})["a"] == approx(bn.query("s", {"x": 2.0})["a"])
    assert float(joint.pdf(point | {"x": X.symbol}).subs(X.symbol, 3.5)) == approx(joint.pdf(point))
    assert r"\text{cost (\$)}" in joint.latex() and "if s = 'b'" in repr(joint)
    for ask in (
        lambda: joint.marginal("z"),
        lambda: joint.pdf({"x": 1}),
        lambda: joint.given(point),
    ):
        with pytest.raises(sm.SymMoTBFError):
            ask()


@pytest.mark.parametrize("noise", [1e-20, 0])
def test_a_joint_keeps_a_tiny_conditional_variance(noise):
    joint = network(noise=noise).query([X, Y])
    given = joint.given({"x": 3.0})
    assert (given.mean(), given.variance()) == approx((-1, noise), rel=1e-4, abs=1e-29)


@pytest.mark.parametrize("offset", [0.0, 1e6 / 7])
@pytest.mark.parametrize("cut", [None, X, Y])
def test_closed_forms(offset, cut):
    bn = network(variances=(1 / 3, 1 / 7), offset=offset)
    ends = {X: sm.Between(offset, offset + 4.2), Y: sm.Between(-2 / 3 * offset - 1.5)}
    d = bn.query("x", {cut: ends[cut]} if cut else {})
    grid = offset + np.linspace(-1.95, 5.95, 25)
    for expr, tolerance in ((d.expr, 1e-9), (d.rounded(4), 1e-4), (d.rounded(2), 1e-2)):
        values = [float(expr.subs(X.symbol, x)) for x in grid]
        assert values == approx(d.pdf(grid), abs=tolerance * d.pdf(d.mode()))
    breaks = offset + np.array([0, 4, 4.2])
    assert integrate.quad(d.pdf, offset - 9, offset + 9, points=breaks)[0] == approx(1)
    assert r"\mathcal{N}" in d.latex() and ("P(" in str(d)) == bool(cut)


def test_plots():
    figure = pytest.importorskip("matplotlib.figure")
    bn = network()
    for posterior in (bn.query("x"), bn.query([X, Y]), bn.query([S, X]), bn[Y]):
        assert posterior.plot(ax=figure.Figure().add_subplot()).has_data()


@pytest.mark.parametrize("seed", range(12))
def test_quantiles_of_random_mixtures_invert_both_tails(seed):
    rng = np.random.default_rng(seed)
    size, unit = rng.integers(2, 40), 10.0 ** rng.integers(-9, 10)
    weights, means = rng.dirichlet(np.full(size, 0.5)), unit * rng.normal(0, 20, size)
    deviations = unit * 10 ** rng.uniform(-2, 2, size)
    bn = mixed(weights, means, deviations**2)
    parts, levels = stats.norm(means, deviations), np.append(rng.uniform(0, 0.5, 50), 2.0**-40)
    assert parts.cdf(bn.query("x").icdf(levels)[:, None]) @ weights == approx(levels, rel=1e-9)
    assert parts.sf(bn.query("x").icdf(1 - levels)[:, None]) @ weights == approx(levels, rel=1e-9)
    interval = bn.predict_interval(pd.DataFrame(index=[0]), "x", 0.9).to_numpy()
    assert parts.cdf(interval.T) @ weights == approx([0.05, 0.95], rel=1e-9)


def test_a_quantile_between_two_atoms_is_the_lower_one():
    d = network(variances=(0, 0)).query("x")
    assert d.icdf([0.1, 0.3, 0.31, 0.9]).tolist() == [0, 0, 4, 4]


def mixed(weights, means, variances):
    which = sm.Discrete("which", range(len(weights)))
    return sm.BayesianNetwork(
        [sm.TabularCPD(which, weights), sm.GaussianCPD(X, means, variances, parents=[which])]
    )


@pytest.mark.parametrize("size", [3, 10, 49, 1000])
def test_a_level_that_an_atom_meets_to_rounding_is_that_atom(size):
    bn, levels = mixed([1 / size] * size, range(size), [0] * size), np.arange(1, size) / size
    assert bn.query("x").icdf(levels).tolist() == list(range(size - 1))
    interval = bn.predict_interval(pd.DataFrame(index=[0]), "x", 1 - 2 / size)
    assert interval.to_numpy().tolist() == [[0, size - 2]]


def test_a_quantile_between_distant_components_is_the_same_by_every_call():
    bn = mixed([0.5, 0.5], [0, 1000], [1, 1])
    d, rows = bn.query("x"), pd.DataFrame(index=[0])
    others = [*d.interval(0), *bn.predict_interval(rows, "x", 0).iloc[0]]
    assert others == approx([d.median()] * 4, abs=0.05)
    assert d.cdf(d.median()) == approx(0.5)


def test_interval_evidence_on_no_variance_or_very_far_out():
    doubled = sm.BayesianNetwork([sm.GaussianCPD(X, 0, 1), sm.GaussianCPD(Y, 0, 0, [2], [X])])
    for high, expected in (4, 1), (1, 0):
        assert doubled.probability({Y.name: sm.Between(0, high)}, {"x": 1.0}) == expected
    assert mixed([1.0], [2], [0]).query("x", {"x": sm.Between(0, 4)}).mean() == 2
    for variance in 1e-12, 1e-16, 1e-18, 1e-30:
        d = mixed([1.0], [0], [variance]).query("x", {"x": sm.Between(1, 2)})
        assert (d.mean(), d.median()) == approx((1, 1))


@pytest.mark.parametrize("far", [1e3, 1e5, 1e7, 1e9])
def test_far_evidence_that_favours_no_state_leaves_the_prior(far):
    bn = mixed([0.3, 0.7], [0, 0], [1, 1])
    for evidence in {"x": far}, {"x": sm.Between(far)}:
        assert bn.query("which", evidence).to_numpy() == approx([0.3, 0.7], rel=1e-12)
        assert bn.mpe(evidence)["which"] == 1
        assert bn.sample(2000, evidence, rng=0).which.mean() == approx(0.7, abs=0.05)
    beliefs = sm.LoopyBeliefPropagation(bn).query("which", {"x": far})
    assert beliefs.to_numpy() == approx([0.3, 0.7], rel=1e-12)
    assert bn.query("x", {"x": sm.Between(far)}).mean() == approx(far + 1 / far, rel=1e-10)


@pytest.mark.parametrize("low", [0.0, 0.3, 1.0, -20.0])
@pytest.mark.parametrize("width", [1e-16, 1e-15, 1e-12, 1e-9])
def test_a_narrow_interval_is_as_its_point(low, width):
    bn, high = network(), max(low + width, np.nextafter(low, np.inf))
    narrow, point = {"x": sm.Between(low, high)}, {"x": low}
    assert bn.log_evidence(narrow) == approx(bn.log_evidence(point) + np.log(high - low))
    found, expected = (bn.query(Y, evidence) for evidence in (narrow, point))
    for method in ("mean", "std", "median"):
        assert getattr(found, method)() == approx(getattr(expected, method)())


def test_an_atom_at_zero_is_a_quantile_exactly_and_has_no_density():
    d = mixed([0.5, 0.5], [0, 1], [0, 1]).query("x")
    assert d.median() == 0
    with pytest.raises(sm.SymMoTBFError, match="has an atom"):
        network().do({"x": d})
