import itertools
import math

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import stats

import symmotbf as sm
from tests.random_networks import random_tables

X, Y, A = sm.Continuous("x", 0, 2), sm.Continuous("y", 0, 1), sm.Discrete("a", ["no", "yes"])
x, y = X.symbol, Y.symbol


def test_the_marginal_map_is_not_the_most_probable_explanation():
    a, b = sm.Discrete("a", [0, 1]), sm.Discrete("b", [0, 1])
    bn = sm.BayesianNetwork(
        [sm.TabularCPD(a, [3 / 7, 4 / 7]), sm.TabularCPD(b, [[0, 1], [0.5, 0.5]], [a])]
    )
    assert bn.map(["a"]) == {"a": 1}
    assert bn.mpe() == {"a": 0, "b": 1}
    with pytest.raises(sm.ImpossibleEvidenceError):
        bn.mpe({"a": 0, "b": 0})


@pytest.mark.parametrize("seed", range(15))
def test_discrete_explanations_agree_with_enumeration(seed):
    bn = random_tables(seed, 6)
    evidence = {5: 0, 3: sm.Likelihood(dict(enumerate([3, 1, 2][: len(bn.variables[3].states)])))}
    joint = sm.GlobalJoint(bn).query([0, 1, 2, 3, 4], evidence)
    assert bn.mpe(evidence) == joint.mode() | {5: 0}
    assert bn.map([4, 1], evidence) == joint.marginal(4, 1).mode()


def test_max_product_never_forms_the_joint():
    nodes = [sm.Discrete(i, list("abcde")) for i in range(22)]
    sticky = 0.1 + 0.5 * np.identity(5)
    links = [sm.TabularCPD(b, sticky, [a]) for a, b in itertools.pairwise(nodes)]
    bn = sm.BayesianNetwork([sm.TabularCPD(nodes[0], [0.2] * 5), *links], max_entries=1000)
    assert bn.mpe({3: "c", 20: "c"}) == dict.fromkeys(range(22), "c")


def hybrid():
    given_x = sympy.Piecewise((6 * y * (1 - y), x < 1.5), (20 * y**3 * (1 - y), True))
    return sm.BayesianNetwork(
        [
            sm.ExpressionCPD(X, 0.75 * x * (2 - x)),
            sm.ThresholdCPD(A, X, [0.5], [[0.05, 0.95], [0.7, 0.3]]),
            sm.ExpressionCPD(Y, given_x, [X]),
        ]
    )


def test_a_hybrid_explanation_uses_each_cells_supremum():
    bn = hybrid()
    assert bn.mpe() == approx({"x": 1.5, "a": "no", "y": 0.75})
    assert bn.mpe({"y": 0.3}) == approx({"x": 0.5, "a": "yes", "y": 0.3})
    assert bn.mpe({"y": 0.3})["x"] < 0.5
    assert bn.mpe({"x": sm.Between(0.6, 0.9)}) == approx({"x": 0.9, "a": "no", "y": 0.5})
    assert bn.map("x", {"a": "no"}) == approx({"x": 1})
    varying = sm.BayesianNetwork([bn["x"], sm.ExpressionCPD(Y, 1 + (x - 1) * (2 * y - 1), [X])])
    # At y = 1 the density is 0.75 x² (2 − x), which is highest at 4/3; y = 0 mirrors that.
    found = varying.mpe()
    assert (found["x"], found["y"]) in [approx((4 / 3, 1), abs=1e-3), approx((2 / 3, 0), abs=1e-3)]


def test_an_intervention_does_not_inform_its_causes():
    bn = hybrid()
    assert bn.do({"a": "yes"}).query("x", {"a": "yes"}) == bn.query("x")
    assert bn.do({"a": {"no": 0.2, "yes": 0.8}}).query("a")["yes"] == approx(0.8)
    assert bn.do({"y": 0.9}).query("x") == bn.query("x")
    held = bn.do({"x": 1.75})
    assert (held.query("y").mean(), held.query("x").mean()) == approx((2 / 3, 1.75))
    assert (held.sample(5, rng=0)["x"] == 1.75).all()
    assert held.log_evidence({"a": "no"}) == approx(math.log(0.7))
    assert held.log_evidence({"x": 1}) == -math.inf
    assert held.probability({"x": sm.Between(1, 2)}) == 1
    for uniform in stats.uniform(0, 1), sm.Potential(1, [Y]):
        assert bn.do({"x": uniform}).query("a")["yes"] == approx(0.625)
    with pytest.raises(sm.SymMoTBFError, match="outside the domain"):
        bn.do({"x": 3})


def test_an_input_must_be_observed():
    bn = sm.BayesianNetwork([sm.InputCPD(X), hybrid()["a"]])
    assert bn.log_evidence({"x": 0.1, "a": "no"}) == approx(math.log(0.05))
    with pytest.raises(sm.SymMoTBFError, match="'x' is an input"):
        bn.query("a")


def test_a_normal_intervention_keeps_a_network_gaussian():
    a, b = sm.Continuous("a"), sm.Continuous("b")
    bn = sm.BayesianNetwork([sm.GaussianCPD(a, 0, 1), sm.GaussianCPD(b, 1, 0.25, [2], [a])])
    effect = bn.do({"a": stats.norm(1, 2)}).query("b")
    assert (effect.mean(), effect.variance()) == approx((3, 16.25))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
@pytest.mark.parametrize(("dry", "mode"), [(0.0002, 50), (0.05, 50), (0.15, 0), (0.9, 0)])
@pytest.mark.parametrize("is_smooth", [False, True])
def test_an_atom_is_the_mode_only_if_it_is_probable_in_any_units(unit, dry, mode, is_smooth):
    rain = sm.Continuous("rain", 0, 100 * unit, atoms=[0])
    t = rain.symbol / (100 * unit)
    body = (1 - dry) * 30 * t**2 * (1 - t) ** 2 / (100 * unit)
    cpds = [sm.ExpressionCPD(rain, sympy.Piecewise((dry, sympy.Eq(rain.symbol, 0)), (body, True)))]
    # A smooth child sends `mpe` to its search. At y = 1/2 it says nothing of the rain.
    cpds += [sm.ExpressionCPD(Y, 1 + (t - 0.5) * (2 * y - 1), [rain])] * is_smooth
    bn, evidence = sm.BayesianNetwork(cpds), {"y": 0.5} if is_smooth else {}
    found = bn.query("rain").mode(), bn.map("rain", evidence)["rain"], bn.mpe(evidence)["rain"]
    assert np.array(found) / unit == approx(mode, abs=0.01)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
@pytest.mark.parametrize(("dry", "mode"), [(0.0002, 50), (0.6, 0)])
def test_nor_is_an_improbable_gaussian_of_no_variance(unit, dry, mode):
    rain = sm.GaussianCPD(sm.Continuous("rain"), [0, 50 * unit], [0, 25 * unit**2], parents=[A])
    bn = sm.BayesianNetwork([sm.TabularCPD(A, [dry, 1 - dry]), rain])
    assert bn.query("rain").mode() / unit == approx(mode, abs=1e-4)
    assert bn.mpe()["rain"] / unit == approx(mode, abs=1e-4)
