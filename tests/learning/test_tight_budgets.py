"""Learned networks keep the data's plain summaries where knots and cliques are scarce."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import symmotbf as sm


@pytest.mark.parametrize("seed", range(3))
def test_a_total_among_the_columns_leaves_the_correlations_as_they_are(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, 300))
    b += 0.5 * a
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "total": a + b + c + rng.normal(0, 0.03, 300)})
    network = sm.fit(frame)
    assert set(network.parents["total"]) == {"a", "b", "c"}
    errors = network.sample(10_000, rng=0).corr() - frame.corr()
    assert abs(errors).max(axis=None) < 3 / np.sqrt(len(frame))


@pytest.mark.parametrize("seed", range(3))
def test_few_knots_keep_the_mean_on_a_log_scale(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 3000)
    frame = pd.DataFrame({"x": x, "y": rng.lognormal(x, 0.6)})
    network = sm.fit(frame, [("x", "y")], max_intervals=3)
    assert abs(network.query("y").mean() - frame.y.mean()) < 2 * frame.y.sem()


@pytest.mark.parametrize("seed", range(3))
def test_few_knots_average_a_curve_that_they_cannot_follow(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 2000)
    frame = pd.DataFrame({"x": x, "y": rng.normal(x / 2 + 2 * np.sin(3 * x), 0.3)})
    found = sm.fit(frame, [("x", "y")], max_intervals=3).predict(frame[["x"]], "y")
    line = np.polyval(np.polyfit(x, frame.y, 1), x)
    assert np.mean((found - frame.y) ** 2) < 1.03 * np.mean((line - frame.y) ** 2)


def test_few_knots_stay_within_the_data():
    """A single cell over the range r adds r²/6 to the variance of a uniform parent's effect."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    frame = pd.DataFrame({"x": x, "y": rng.normal(x, 0.2)})
    network = sm.fit(frame, [("x", "y")], max_intervals=1)
    assert network.query("y", {"x": 0.5}).mean() == pytest.approx(0.5, abs=0.02)
    assert network.query("y").variance() < 2.2


@pytest.mark.parametrize("strength", [0, 1])
def test_only_a_visible_interaction_is_printed(strength):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, treated = rng.uniform(0, 4, 1000), rng.random(1000) < 0.5
        y = rng.normal(20 + x + treated * (2 + strength * x))
        frame = pd.DataFrame({"x": x, "treated": treated, "y": y})
        assert ("interact" in str(sm.fit_conditional(frame, "y", ["x", "treated"]))) == strength


@pytest.mark.parametrize("seed", range(3))
def test_few_knots_keep_the_share_of_a_state(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=3000)
    frame = pd.DataFrame({"x": x, "high": 3 * x + rng.logistic(size=3000) > 4})
    network = sm.fit(frame, [("x", "high")], max_intervals=1)
    assert network.query("high")[True] == pytest.approx(frame.high.mean(), abs=0.025)


@pytest.mark.parametrize("seed", range(3))
def test_a_total_claims_no_arcs_that_a_tiny_limit_cannot_hold(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=800)
    b, c = rng.lognormal(a / 2, 0.3), np.maximum(rng.normal(a), 0)
    frame = pd.DataFrame({"total": a + b + c, "a": a, "b": b, "c": c, "d": rng.normal(a)})
    with warnings.catch_warnings(action="ignore"):
        network, alone = sm.fit(frame[:400], max_clique_entries=30), sm.fit(frame[:400], [])
    assert network.plan().cliques[0][1] <= 30
    assert network.logpdf(frame[400:]).median() > alone.logpdf(frame[400:]).median()


def test_one_cell_serves_a_capped_child():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(0, 1.5, 400)
        frame = pd.DataFrame({"x": x, "y": np.clip(x * rng.normal(size=400), 0, 2)})
        found = sm.fit(frame, [("x", "y")], max_intervals=1).probability({"y": 0})
        assert found == pytest.approx(np.mean(frame.y == 0), abs=0.05)


def test_many_nearly_collinear_columns_keep_their_means_and_deviations():
    frame = load_breast_cancer(as_frame=True).data
    with warnings.catch_warnings(action="ignore"):
        marginals = sm.fit(frame, progress=False).marginals()
    for name, column in frame.items():
        assert abs(marginals[name].mean() - column.mean()) < 3 * column.sem()
        assert marginals[name].std() == pytest.approx(column.std(), rel=0.3)
