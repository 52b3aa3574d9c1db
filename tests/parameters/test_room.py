"""Refits and updates of the rarer kinds of CPD, against the data that they are given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import symmotbf as sm
from symmotbf.model.cpds import tree

G, X, Y = sm.Discrete("g", ["a", "b"]), sm.Continuous("x"), sm.Continuous("y")


def many_causes(size, states, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(size, 6)), columns=list("pqrstu"))
    frame["g"] = rng.choice(states, size)
    shift = frame["g"].map({"a": 0, "b": 0.5, "c": 3})
    return frame.assign(y=frame[list("pqrstu")].sum(axis=1) + shift + rng.normal(size=size))


def test_a_cpd_with_an_index_is_updated_and_takes_a_new_state():
    frame = many_causes(800, ["a", "b"])
    bn = sm.fit(frame, [(name, "y") for name in "pqrstug"], max_clique_entries=20_000)
    assert bn["y"].index
    updated = bn.update(many_causes(400, ["c"], seed=1))
    rows = many_causes(500, ["a", "b", "c"], seed=2)
    errors = updated.predict(rows, "y") - rows["y"]
    assert errors.std() < 1.2 and abs(errors.groupby(rows["g"]).mean()).max() < 0.35


def test_a_perceptron_and_an_input_take_a_new_state():
    rng, high = np.random.default_rng(0), sm.Discrete("high", [False, True])
    layers = [(rng.normal(size=(2, 3, 1)), np.zeros((2, 3)))]
    layers += [(rng.normal(size=(2, 2, 3)), np.zeros((2, 2)))]
    bn = sm.BayesianNetwork([sm.InputCPD(G), sm.InputCPD(X), sm.MLPCPD(high, layers, [G, X])])
    frame = pd.DataFrame({"g": rng.choice(["a", "b", "c"], 600), "x": rng.normal(size=600)})
    frame["high"] = (frame["x"] > 0) ^ (frame["g"] == "c")
    for learned in (sm.fit_parameters(bn, frame), bn.update(frame, prior_rows=5)):
        assert (learned.predict(frame, "high") == frame["high"]).mean() > 0.95


def test_an_experts_table_below_an_input_moves_by_its_share_of_the_rows():
    child = sm.Discrete("c", [0, 1])
    bn = sm.BayesianNetwork([sm.InputCPD(G), sm.TabularCPD(child, [[0.5, 0.5]] * 2, [G])])
    frame = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 10, "c": 1})
    assert_allclose(bn.update(frame, prior_rows=40)["c"].probabilities[:, 1], 0.75, atol=1e-3)


def test_variances_are_tied_across_gaussians_but_never_also_fixed():
    bn = sm.BayesianNetwork([sm.GaussianCPD(X, 0, 1), sm.GaussianCPD(Y, 5, 9)])
    frame, tied = bn.sample(200, rng=0), [[("x", "variance"), ("y", "variance")]]
    assert sm.fit_parameters(bn, frame, tied)["x"].variance == approx(frame.var(ddof=0).mean())
    with pytest.raises(sm.SymMoTBFError, match="both tied and fixed"):
        sm.fit_parameters(bn, frame, tied, fixed=["x"])


def test_a_tree_that_is_too_large_to_look_up_is_walked(monkeypatch):
    frame = many_causes(600, ["a", "b", "c"])[["p", "g", "y"]]
    bn = sm.fit(frame, "[p][g][y|p:g]", basis="mop")
    looked_up = bn.logpdf(frame)
    monkeypatch.setattr(tree, "_MAX_LOOKUP_BOXES", 0)
    assert len(bn["y"].leaves) > 2
    assert_allclose(bn.logpdf(frame), looked_up)


@pytest.mark.parametrize("basis", ["spline", "mop"])
def test_a_discrete_prior_may_be_a_distribution_or_its_sample(basis):
    frame = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 10})
    stated = sm.BayesianNetwork([sm.TabularCPD(G, [0.1, 0.9])]).query("g")
    for prior in (stated, ["a"] + ["b"] * 9):
        bn = sm.fit(frame, [], basis, pseudocount=0, prior={"g": prior})
        assert bn.query("g")["a"] == approx((30 + 4) / 80)
