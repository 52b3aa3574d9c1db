import numpy as np
import pytest
import sympy
from pytest import approx
from sympy import Piecewise, Rational, exp

import symmotbf as sm
from tests.random_networks import EXACT_ROUTES, RandomNetwork

p, rate, s = sympy.Symbol("p"), sympy.Symbol("lam", positive=True), sympy.Symbol("s", real=True)
ILL, T = sm.Discrete("ill", [False, True]), sm.Continuous("t", 0)
t = T.symbol


def waiting(prior=p, rate=rate):
    density = Piecewise((rate * exp(-rate * t), ILL.equals(True)), (exp(-t), True))
    return sm.BayesianNetwork(
        [sm.TabularCPD(ILL, [1 - prior, prior]), sm.ExpressionCPD(T, density, [ILL])]
    )


@pytest.mark.parametrize("route", EXACT_ROUTES.values(), ids=list(EXACT_ROUTES))
def test_a_posterior_is_a_formula_in_the_parameters(route):
    engine = route(waiting())
    expected = p * exp(-2 * rate) / (p * exp(-2 * rate) + (1 - p) * exp(-2))
    posterior = engine.query("ill", {"t": sm.Between(2)})
    assert sympy.simplify(posterior[True].diff(p) - expected.diff(p)) == 0
    assert sympy.simplify(engine.query("t").mean() - (p / rate + 1 - p)) == 0
    values = {p: 0.25, rate: 3}
    assert posterior.subs(values)[True] == approx(float(expected.subs(values)))
    assert posterior.subs({"p": 0, "lam": 1})[True] == 0
    assert r"\frac" in posterior.latex()


def test_floats_beside_parameters():
    bn = waiting(prior=0.25)
    assert bn.parameters == (rate,)
    probability = bn.query("ill", {"t": 0.5})[True]
    assert float(probability.subs(rate, 2)) == approx(
        bn.subs({"lam": 2}).query("ill", {"t": 0.5})[True]
    )
    with pytest.raises(sm.SymMoTBFError, match="subs"):
        bn.sample(3)
    with pytest.raises(sm.SymMoTBFError, match="negative"):
        waiting().subs({"p": 2})


def test_a_symbol_as_the_value_gives_a_response_curve():
    curve = waiting(Rational(1, 4), 3).query("ill", {"t": s})
    assert sympy.simplify(curve[True].subs(s, 2) - 1 / (1 + exp(4))) == 0
    assert curve[True].free_symbols == {s}
    assert curve.subs({s: 0})[True] == Rational(1, 2)
    assert "s" in curve.latex()
    assert waiting(Rational(1, 4), 3).probability({"ill": True}, {"t": s}) == curve[True]


@pytest.mark.parametrize("seed", range(12))
def test_a_response_curve_agrees_with_point_evidence(seed):
    case = RandomNetwork(seed)
    bn, (target, *_, observed) = case.network, case.network.variables
    curve = bn.query(target, {observed: s})
    mean, rows = curve.mean(), bn.sample(3, rng=seed)
    for value, at in zip(rows[observed].tolist(), rows[target].tolist(), strict=True):
        posterior = bn.query(target, {observed: value})
        assert float(mean.subs(s, value)) == approx(float(posterior.mean()), rel=1e-8)
        assert float(curve.subs({"s": value}).mean()) == approx(float(posterior.mean()), rel=1e-8)
        shown = curve.rounded(4).subs({s: value, bn.variables[target].symbol: at})
        peak = np.max(posterior(rows))
        assert float(shown) == approx(posterior({target: at}), abs=2e-4 * max(peak, 1))
