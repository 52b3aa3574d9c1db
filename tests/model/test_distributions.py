import math

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import stats
from sympy import Piecewise, Rational, exp

import symmotbf as sm

x, y = sympy.symbols("x y")


def distribution(expr, variable):
    return sm.BayesianNetwork([sm.ExpressionCPD(variable, expr)]).query(variable.name)


KNOWN = {
    "beta": (60 * x**2 * (1 - x) ** 3, (0, 1), stats.beta(3, 4), 0.4),
    "beta of high degree": (x**9 * (1 - x) ** 5 * 30030, (0, 1), stats.beta(10, 6), 9 / 14),
    "gamma": ((x - 5) ** 2 * exp(-(x - 5) / 3) / 54, (5, math.inf), stats.gamma(3, 5, 3), 11),
    "laplace": (exp(-2 * abs(x - 1)), (), stats.laplace(1, 0.5), 1),
    "truncated exponential": (exp(-x) / (1 - exp(-2)), (0, 2), stats.truncexpon(2), 0),
    "triangle": (
        Piecewise((x / 2, x < 1), ((4 - x) / 6, True)),
        (0, 4),
        stats.triang(0.25, 0, 4),
        1,
    ),
}


@pytest.mark.parametrize("unit", [1, 1.0])
@pytest.mark.parametrize("name", KNOWN)
def test_against_scipy(name, unit):
    expr, domain, known, mode = KNOWN[name]
    d = distribution(
        sm.Potential(expr, [sm.Continuous("x", *domain)]) * unit, sm.Continuous("x", *domain)
    )
    levels = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    points = np.append(known.ppf(levels), [-1e3, 200])
    for method in ("pdf", "logpdf", "cdf", "sf"):
        if (name, method) != ("laplace", "logpdf"):  # SciPy's underflows
            assert getattr(d, method)(points) == approx(
                getattr(known, method)(points), rel=1e-8, abs=1e-300
            )
    assert d.icdf(levels) == approx(known.ppf(levels), rel=1e-8)
    assert [float(d.mean()), float(d.std()), float(d.moment(3))] == approx(
        [known.mean(), known.std(), known.moment(3)]
    )
    assert (d.median(), d.mode()) == approx((known.median(), mode), abs=1e-9)
    assert d.interval(0.8) == approx(known.interval(0.8))
    assert d.support == known.support() == tuple(d.icdf([0, 1]))
    assert stats.kstest(d.sample(20_000, rng=0), known.cdf).pvalue > 1e-3


def test_exact_values_at_rationals_and_symbols():
    d = distribution(2 * exp(-2 * x), sm.Continuous("x", 0))
    assert (d.mean(), d.variance(), d.std()) == (Rational(1, 2), Rational(1, 4), Rational(1, 2))
    assert (d.pdf(1), d.cdf(Rational(1, 2)), d.cdf(-1), d.sf(-1)) == (
        2 * exp(-2),
        1 - exp(-1),
        0,
        1,
    )
    assert d.cdf(y).subs(y, 3) == 1 - exp(-6)
    assert isinstance(d.cdf(0.5), float)
    assert d.logpdf(5000.0) == approx(math.log(2) - 10_000)


def test_an_atom_is_drawn_and_inverted():
    rain = sm.Continuous("x", 0, 2, atoms=[0, 2])
    d = distribution(
        Piecewise((0.6, sympy.Eq(x, 0)), (0.1, sympy.Eq(x, 2)), (0.3 * (1 - x / 2), True)), rain
    )
    assert d.cdf([-1, 0, 2]) == approx([0, 0.6, 1])
    assert d.sf([0, 1.999999, 2]) == approx([0.4, 0.1, 0])
    assert d.icdf([0.3, 0.6 + 0.225, 0.95]) == approx([0, 1, 2])
    assert (d.mode(), d.mean()) == approx((0, 0.4))
    draws = d.sample(50_000, rng=1)
    assert [np.mean(draws == 0), np.mean(draws == 2)] == approx([0.6, 0.1], abs=0.007)


def test_scores_and_coefficients():
    d = distribution(0.5 + 1.0 * x, sm.Continuous("x", 0, 1))
    assert d.coefficients == approx([0.5, 1])
    assert d.bic([0.5, 1, math.nan]) == approx(math.log(1.5) - 1.5 * math.log(2))


def test_a_discrete_distribution_keeps_its_labels():
    d = sm.BayesianNetwork([sm.TabularCPD(sm.Discrete("n", [30, 10, 20]), [0.5, 0.2, 0.3])]).query(
        "n"
    )
    assert (d[10], d.mode(), d.mean(), d.cdf(20)) == approx((0.2, 30, 23, 0.5))
    assert d.to_series().to_dict() == {30: 0.5, 10: 0.2, 20: 0.3}
    assert np.mean(d.sample(20_000, rng=0) == 20) == approx(0.3, abs=0.012)
    mixed = sm.Discrete("m", [0, "0", 2.5])
    draws = sm.BayesianNetwork([sm.TabularCPD(mixed, [0.3, 0.3, 0.4])]).query("m").sample(99, rng=0)
    assert {type(draw) for draw in draws} == {int, str, float}


def test_a_joint_distribution():
    first, second = sm.Continuous("x", 0, 1), sm.Continuous("y", 0, 1)
    bn = sm.BayesianNetwork(
        [
            sm.ExpressionCPD(first, 1),
            sm.ExpressionCPD(second, 1 + (2 * x - 1) * (2 * y - 1), [first]),
        ]
    )
    joint = bn.query(["y", "x"])
    assert [v.name for v in joint.variables] == ["y", "x"]
    assert joint.pdf({"x": 1, "y": Rational(1, 4)}) == Rational(1, 2)
    assert joint.mean().to_dict() == {"y": Rational(1, 2), "x": Rational(1, 2)}
    assert joint.covariance().loc["x"].to_dict() == {"y": Rational(1, 36), "x": Rational(1, 12)}
    assert joint.given({"x": 1}).mean() == Rational(2, 3)
    assert joint.marginal("y") == sm.Potential(1, [second])
    assert joint.sample(30_000, rng=0).cov().loc["x", "y"] == approx(1 / 36, abs=0.002)
    with pytest.raises(sm.ImpossibleEvidenceError):
        joint.given({"x": 3})
