"""Heavy tails, poles, far origins, narrow features and ties, against textbook values."""

import math

import numpy as np
import pytest
import sympy
from scipy import stats
from sympy import Max, Min, Rational

import symmotbf as sm
from tests.regions.models import network, root

s, x, y = sympy.symbols("s x y")


def pair(frozen, *nodes):
    roots = (sm.DistributionCPD(sm.Continuous(name, *frozen.support()), frozen) for name in "xy")
    return network(*roots, *nodes)


def normals(*nodes):
    return network(*(sm.GaussianCPD(sm.Continuous(name), 0, 1) for name in "xy"), *nodes)


@pytest.mark.parametrize("frozen", [stats.pareto(2.5), stats.lognorm(2), stats.t(3)])
@pytest.mark.parametrize("p", [1e-2, 1e-6])
def test_a_maximum_far_out_in_heavy_tails(frozen, p):
    found = pair(frozen, ("s", Max(x, y))).probability(s > frozen.isf(p))
    assert found == pytest.approx(2 * p - p * p, rel=1e-6)


def test_a_maximum_without_a_mean():
    assert pair(stats.cauchy(), ("s", Max(x, y))).query("s").cdf(0) == pytest.approx(0.25)


@pytest.mark.parametrize(
    "frozen", [stats.weibull_min(0.5), stats.beta(0.5, 0.5), stats.weibull_min(0.8, loc=10)]
)
def test_a_sum_of_densities_with_poles(frozen):
    assert pair(frozen, ("s", x + y)).query("s").mean() == pytest.approx(2 * frozen.mean())


def test_a_comparison_of_densities_with_steep_poles():
    assert pair(stats.gamma(0.1)).probability(x > y) == pytest.approx(0.5)


def test_narrow_densities_far_from_zero():
    found = pair(stats.norm(1e6, 0.01), ("s", Max(x, y))).query("s")
    assert found.variance() == pytest.approx(1e-4 * (1 - 1 / math.pi))


@pytest.mark.parametrize(
    ("inside", "area"),
    [
        ((x - 37) ** 2 + (y - 61) ** 2 < 1, math.pi),
        ((x - y + 24) ** 2 + 4 * (x + y - 98) ** 2 < 1, math.pi / 4),
        (sympy.exp(-100 * (x - 37) ** 2) > 0.5, 20 * math.sqrt(math.log(2))),
        (sympy.sin(x) > 0, 1600 * math.pi),
    ],
)
def test_small_and_scattered_regions_of_a_large_square(inside, area):
    square = network(root("x", "uniform", 0, 100), root("y", "uniform", 0, 100))
    assert square.probability(inside) == pytest.approx(area / 1e4)


def test_a_formula_that_turns_many_times():
    found = network(root("x", "uniform", 0, 100), ("s", sympy.sin(x))).query("s")
    assert found.cdf(0) == pytest.approx(1 - 0.16 * math.pi)
    with pytest.raises(sm.TooLargeError, match="turns more than"):
        network(root("x", "uniform", 0, 10_000), ("s", sympy.sin(x))).query("s")


def test_a_steep_softmax():
    bn = network(root("x", "uniform", 0, 1), root("y", "uniform", 0, 1), ("s", x + y))
    step = sm.SoftmaxCPD(sm.Discrete("t", [0, 1]), [0, -300], [[0], [1e3]], [bn.variables["s"]])
    found = network(*bn.cpds, step).probability({"t": 0})
    assert found == pytest.approx(0.045 + math.pi**2 / 6e6)


@pytest.mark.parametrize("evidence", [{"s": 1}, {"x": 0.25, "y": 0.75}])
def test_a_tie_of_gaussians_meets_no_strict_inequality(evidence):
    bn = normals(("s", x + y))
    assert bn.probability(x + y > 1, evidence) == 0
    assert bn.probability(x + y >= 1, evidence) == 1
    assert bn.probability(x + y > 0.5, evidence) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_draws_meet_a_product_of_zero_on_the_atom_of_either_factor(order):
    on_zero = {"x": Rational(1, 4), "y": Rational(1, 2)}
    roots = [
        sm.ExpressionCPD(sm.Continuous(name, 0, 1 / mass - 1, atoms=[0]), mass)
        for name, mass in on_zero.items()
    ]
    draws = network(*roots[::order], ("s", x * y)).sample(4000, {"s": 0}, rng=0)
    assert np.mean(draws[["x", "y"]] == 0, axis=0).tolist() == pytest.approx([0.4, 0.8], abs=0.03)


def test_a_minimum_keeps_its_digits_beside_a_huge_parent():
    bn = network(root("x", "uniform", 0, 10**15), root("y", "uniform", 0, 1), ("s", Min(x, y)))
    draws = bn.sample(20, rng=0)
    assert draws["s"].equals(draws["y"])


@pytest.mark.parametrize(("count", "middle"), [(20, 1), (600, 1), (100, 9)])
def test_many_readings_of_a_sum(count, middle):
    bn = pair(stats.norm(), ("s", x + y))
    values = np.sort(np.random.default_rng(count).normal(middle, 1, count))
    readings = [sm.Continuous(f"r{k}") for k in range(count)]
    bn = network(*bn.cpds, *(sm.GaussianCPD(r, 0, 1, [1], [bn.variables["s"]]) for r in readings))
    evidence, mean = dict(zip(readings, values, strict=True)), values.sum() / (count + 0.5)
    found = [bn.query(name, evidence).mean() for name in "xs"]
    assert found == pytest.approx([mean / 2, mean], 1e-7)
    joint = stats.multivariate_normal(cov=np.identity(count) + 2)
    assert bn.log_evidence(evidence) == pytest.approx(joint.logpdf(values), 1e-8)


def test_a_tie_in_one_state_meets_no_strict_inequality():
    off = sm.Discrete("off", [0, 1])
    signal = sm.GaussianCPD(sm.Continuous("x"), 0, [1, 0], parents=[off])
    bn = network(sm.TabularCPD(off, [0.5, 0.5]), signal)
    assert [bn.probability(x > 0), bn.probability(x >= 0)] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("formula", "mean"), [(x + y, 1), (x * y, 1 / 4), (sympy.Max(x, y) + x, 7 / 6)]
)
def test_a_plain_child_of_an_equation_tells_a_translation_where_it_lies(formula, mean):
    bn = network(root("x", "uniform", 0, 1), root("y", "uniform", 0, 1), ("s", formula))
    noisy = sm.GaussianCPD(sm.Continuous("r"), 0, 1, [3], [bn.variables["s"]])
    translated = network(*bn.cpds, noisy).to_motbf()
    assert translated["r"].ranges["s"] == pytest.approx(bn.query("s").support, abs=0.05)
    assert translated.query("r").mean() == pytest.approx(3 * mean, 1e-4)


@pytest.mark.parametrize("spread", [0.1, 0.02])
def test_a_product_whose_far_tail_meets_a_root_of_one_factor(spread):
    load, factor = stats.weibull_min(3, scale=1000), stats.lognorm(spread)
    roots = map(sm.DistributionCPD, (sm.Continuous(name, 0) for name in "xy"), (load, factor))
    found = network(*roots, ("s", x * y)).query("s")
    assert found.mean() == pytest.approx(load.mean() * factor.mean(), 1e-8)
