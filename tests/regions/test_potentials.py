"""Potentials on slanted regions, against their own formulas and quadrature."""

import pickle

import numpy as np
import pytest
import sympy
from scipy import integrate, stats
from sympy import Max, Min, Piecewise, Rational, exp

import symmotbf as sm
from symmotbf.algebra.regions.formulas import formula_at

X, Y, Z = sm.Continuous("x", 0, 1), sm.Continuous("y", -1, 2), sm.Continuous("z")
x, y, z = X.symbol, Y.symbol, Z.symbol


def random_formula(seed):
    rng = np.random.default_rng(seed)

    def line():
        a, b, c = rng.integers(-3, 4, 3).tolist()
        return (a or 1) * x + (b or 2) * y + Rational(c, 2)

    where = [(line() < 0) & (line() >= 0), (line() > 0) | ~(line() <= 1), line() < 1][seed % 3]
    last = [Max(line(), line(), 0), abs(line()), exp(line())][seed // 3 % 3]
    return Piecewise((line() ** 2, where), (last, True))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("unit", [1, 1.0])
def test_every_operation_agrees_with_the_formula(seed, unit):
    first, second = unit * random_formula(seed), random_formula(seed + 100)
    p, q = sm.Potential(first, [X, Y]), sm.Potential(second, [X, Y])
    xs, ys = np.random.default_rng(seed).uniform([0, -1], [1, 2], (50, 2)).T

    def at(expr):
        return sympy.lambdify((x, y), expr)(xs, ys)

    pairs = [(p, at(first)), (p * q, at(first) * at(second)), (p - q, at(first) - at(second))]
    for potential, values in pairs:
        assert potential({"x": xs, "y": ys}) == pytest.approx(values, abs=1e-9)
    assert at(p.expr) == pytest.approx(at(first), abs=1e-9)
    assert at(p.rounded(6)) == pytest.approx(at(first), rel=1e-5, abs=1e-5)
    assert p.restrict({"x": xs[0]})({"y": ys[0]}) == pytest.approx(at(first)[0], abs=1e-9)
    assert p.antiderivative("y").diff("y")({"x": xs, "y": ys}) == pytest.approx(at(first), abs=1e-8)
    grid = np.linspace(-1, 2, 200_001)
    expected = integrate.trapezoid(p({"x": xs[0], "y": grid}), grid)
    assert p.marginalize("y")({"x": xs[0]}) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert p.marginalize("x").marginalize("y") == p.marginalize("y").marginalize("x")
    assert p + q == q + p and p != p + 1 and pickle.loads(pickle.dumps(p)) == p


def test_open_and_closed_boundaries_are_kept_apart():
    below, at_most = (sm.Potential(Piecewise((1, c), (0, True)), [X, Y]) for c in (x < y, x <= y))
    tie = {"x": Rational(1, 3), "y": Rational(1, 3)}
    assert (below.restrict(tie).expr, at_most.restrict(tie).expr) == (0, 1) and below != at_most
    assert below.marginalize("x", "y").expr == Rational(3, 2)


def test_it_prints_as_a_person_would_write_it():
    unit = sm.Continuous("y", 0, 1)
    triangle = sm.Potential(Piecewise((8 * x * y, x < y), (0, True)), [X, unit])
    assert str(triangle).splitlines()[0] == "8*x*y  if 0 <= x <= 1 and x < y <= 1"
    assert r"x < \beta \leq 1" in triangle.latex(symbols={"y": r"\beta"})
    assert sympy.integrate(x * triangle.expr, (x, 0, 1), (y, 0, 1)) == Rational(8, 15)
    assert str(triangle.marginalize("x")).startswith("4*y**3")


def test_a_far_origin_costs_no_digits():
    u, v = sm.Continuous("x", 1e6, 1e6 + 1), sm.Continuous("y", 1e6, 1e6 + 2)
    p = sm.Potential(Piecewise(((y - x) ** 6, x < y), (0, True)), [u, v])
    assert p({"x": 1e6 + 0.25, "y": 1e6 + 0.75}) == pytest.approx(0.5**6, rel=1e-12)
    assert float(p.rounded().subs({x: 1e6 + 0.25, y: 1e6 + 1.75})) == pytest.approx(1.5**6, 1e-3)
    assert float(p.marginalize("x", "y")) == pytest.approx((2**8 - 1) / 56, rel=1e-12)


def regression(scale=1):
    noise = scale * exp(-abs(z - 2 * x - 1)) / 2
    return sm.BayesianNetwork([sm.ExpressionCPD(X, 1), sm.ExpressionCPD(Z, noise, [X])])


@pytest.mark.parametrize("scale", [1, 1.0])
def test_a_conditional_density_of_a_residual(scale):
    bn = regression(scale)
    expected = (stats.laplace.cdf(0.5) - stats.laplace.cdf(-1.5)) / 2
    assert float(bn.query("z").pdf(Rational(3, 2))) == pytest.approx(expected)
    assert sm.cross_check(bn, evidence={"z": sm.Between(0, 1)}, size=20_000, rng=0).agrees
    assert bn.exact().query("z").variance() == Rational(7, 3)


def test_a_joint_posterior_on_regions():
    joint = regression().query(["x", "z"])
    assert joint.covariance().loc["x", "z"] == Rational(1, 6)
    assert (
        joint.given({"z": 2}).mean() == Rational(1, 2) == joint.pdf({"x": Rational(1, 2), "z": 2})
    )
    draws = joint.sample(2000, rng=0)
    assert stats.kstest(draws["z"] - 2 * draws["x"] - 1, stats.laplace.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (exp(-abs(z - x)), "does not normalise"),
        (Piecewise((4 * (z - x) - 1, (x < z) & (z < x + 1)), (0, True)), "is negative"),
        (Piecewise((1, x < z), (0, True)), "diverges"),
        (Piecewise((1, (x**2 < z) & (z < x**2 + 1)), (0, True)), "not a linear inequality"),
    ],
)
def test_what_is_no_conditional_density_is_refused(formula, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.ExpressionCPD(Z, formula, [X])


def test_the_newsvendor_sells_the_lesser_of_demand_and_stock():
    demand, stock = sm.Continuous("x", 0, 24), sm.Discrete("s", range(1, 25))
    profit = sm.Potential(3 * Min(x, stock.symbol) - stock.symbol, [demand, stock])
    chance = [sm.ExpressionCPD(demand, Rational(1, 24))]
    solution = sm.InfluenceDiagram(chance, {stock: []}, [profit]).solve()
    assert (solution.policies["s"].item(), solution.expected_utility) == (16, 16)


def test_a_utility_of_two_continuous_variables():
    order, supply = sm.Discrete("s", [1, 2]), sm.Continuous("y", 0, 2)
    delivery = Piecewise((1 / order.symbol, y < order.symbol), (0, True))
    chance = [sm.ExpressionCPD(X, 1), sm.ExpressionCPD(supply, delivery, [order])]
    diagram = sm.InfluenceDiagram(chance, {order: []}, [sm.Potential(Min(x, y), [X, supply])])
    assert diagram.expected_utility({"s": 1}) == Rational(1, 3)
    assert diagram.solve().expected_utility == Rational(5, 12)


def test_a_potential_is_drawn_with_its_own_values():
    from matplotlib.figure import Figure

    u, v = sm.Continuous("u", 0, 2), sm.Continuous("v", 0, sympy.oo)
    least = sm.Potential(sympy.Min(u.symbol, v.symbol) - 1, [u, v])
    ax = sm.plot_potential(least, Figure().subplots(), {"v": (0, 3)})
    heights = ax.collections[0].get_array()
    expected = np.minimum.outer(np.linspace(0, 3, len(heights)), np.linspace(0, 2, len(heights)))
    assert np.allclose(heights, expected - 1)
    along, values = (
        sm.plot_potential(least.restrict({"v": 1}), Figure().subplots()).lines[0].get_data()
    )
    assert np.allclose(values, np.minimum(along, 1) - 1)
    with pytest.raises(sm.SymMoTBFError, match="finite range"):
        sm.plot_potential(least)


def test_many_pieces_meet_on_their_boundaries_and_join_across_them():
    def stripes(slope, below, value):
        cuts = [Rational(k, 16) for k in range(-8, 32)]
        pairs = [(value(k), below(slope * x + y, cut)) for k, cut in enumerate(cuts)]
        return Piecewise(*pairs, (1, True), evaluate=False)

    first, second = stripes(1, sympy.Le, lambda k: k + x), stripes(1, sympy.Lt, lambda k: k + y)
    p, q = sm.Potential(first, [X, Y]), sm.Potential(second, [X, Y])
    xs, ys = np.meshgrid(np.arange(33) / 32, np.arange(-32, 65) / 32)
    f, g = (sympy.lambdify((x, y), formula)(xs, ys) for formula in (first, second))
    assert (p * q)({"x": xs, "y": ys}) == pytest.approx(f * g, abs=1e-9)
    assert (p + q)({"x": xs, "y": ys}) == pytest.approx(f + g, abs=1e-9)
    assert len(sm.Potential(stripes(2, sympy.Lt, lambda k: 2 + k // 10), [X, Y]).expr.args) == 6


@pytest.mark.parametrize(
    "formula",
    [
        sympy.sign(x - y) + sympy.Heaviside(x + y - 1) * sympy.sinh(x),
        Piecewise((2**y, sympy.Xor(x < y, x + y > 1)), (x, True)),
        Piecewise((y, sympy.ITE(x < y, y < 1, sympy.Implies(y < 0, 2 * x > 1))), (3, True)),
        Piecewise((1, sympy.Contains(x - y, sympy.Interval(0, 1))), (x, True)),
    ],
)
def test_signs_connectives_and_sets_are_read_as_sympy_reads_them(formula):
    xs, ys = np.random.default_rng(0).uniform([0, -1], [1, 2], (20, 2)).T
    expected = [float(formula.subs({x: a, y: b})) for a, b in zip(xs, ys, strict=True)]
    assert sm.Potential(formula, [X, Y])({"x": xs, "y": ys}) == pytest.approx(expected)
    assert formula_at(formula, {"x": xs, "y": ys}) == pytest.approx(expected)


def test_a_slanted_potential_may_differ_by_state():
    kind = sm.Discrete("kind", ["a", "b"])
    p = sm.Potential(Piecewise((2, kind.equals("a") & (x < y)), (x, True)), [kind, X, Y])
    assert list(p({"kind": ["a", "b"], "x": 0.25, "y": 1})) == pytest.approx([2, 0.25])
    assert p.marginalize("kind") == sm.Potential(Piecewise((2 + x, x < y), (2 * x, True)), [X, Y])
