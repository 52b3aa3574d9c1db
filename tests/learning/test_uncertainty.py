"""The bootstrap of a query, the strengths of arcs, and Markov blankets."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import symmotbf as sm


def trial(size=400):
    rng, t = np.random.default_rng(0), np.arange(size) % 2
    return pd.DataFrame({"t": t, "y": rng.normal(0.5 * t)})


def effect(bn):
    return bn.query("y", {"t": 1}).mean() - bn.query("y", {"t": 0}).mean()


def test_the_standard_error_of_an_effect_is_that_of_two_means():
    groups = trial().groupby("t").y
    result = sm.bootstrap(trial(), effect, 80, rng=0, structure=[("t", "y")])
    assert result.estimate == pytest.approx(groups.mean().diff()[1], abs=0.005)
    assert result.standard_error == pytest.approx(np.hypot(*groups.sem()), rel=0.2)
    (low, high), (inner_low, inner_high) = result.interval(), result.interval(0.5)
    assert low < inner_low < result.estimate < inner_high < high
    assert pickle.loads(pickle.dumps(result)).samples.equals(result.samples)


def test_every_refit_knows_a_rare_state_and_threads_change_nothing():
    frame = pd.DataFrame({"kind": ["rare"] + ["a", "b"] * 20, "count": [7] + [0, 1] * 20})

    def shares(bn):
        return bn.query("kind", {"count": 7}).to_series()

    with pytest.importorskip("joblib").parallel_config("threading"):
        one, two = (sm.bootstrap(frame, shares, 8, rng=1, n_jobs=n) for n in (1, 2))
    assert one.samples.equals(two.samples)
    assert one.samples.sum(axis=1).tolist() == pytest.approx([1] * 8)
    assert list(one.interval().index) == list(one.standard_error.index) == ["a", "b", "rare"]
    assert "rare" in repr(one)


def test_interventions_follow_their_rows():
    frame, is_set = trial(), np.arange(400) < 200
    frame.loc[is_set, "y"] += 50
    options = {"structure": [], "interventions": {"y": is_set}}
    result = sm.bootstrap(frame, lambda bn: bn.query("y").mean(), 5, rng=0, **options)
    assert result.samples.between(-0.2, 0.7).all()


@pytest.mark.parametrize(
    ("statistic", "size", "cause"),
    [(3, 5, "a function"), (lambda bn: bn, 5, "a number or a Series"), (effect, 1, "size")],
)
def test_a_bad_bootstrap_names_its_cause(statistic, size, cause):
    with pytest.raises(sm.SymMoTBFError, match=cause):
        sm.bootstrap(trial(40), statistic, size)


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_no_consensus_arc(seed):
    noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(200, 5)))
    assert not sm.bootstrap_structure(noise, 20, rng=0).consensus().edges


def test_an_arcs_strength_is_its_conditional_mutual_information():
    rng = np.random.default_rng(0)
    a, b, idle, noise = rng.normal(size=(4, 4000))
    coin = rng.random(4000) < 0.5
    flips = {"coin": coin, "copy": coin ^ (rng.random(4000) < 0.1)}
    frame = pd.DataFrame({"a": a, "b": b, "idle": idle, "y": 2 * a + b / 2 + noise, **flips})
    right = {
        ("a", "y"): np.log(5) / 2,
        ("b", "y"): np.log(1.25) / 2,
        ("idle", "y"): 0,
        ("coin", "copy"): np.log(2) + 0.1 * np.log(0.1) + 0.9 * np.log(0.9),
    }
    bn = sm.fit(frame, list(right))
    assert bn.arc_strengths(frame).to_dict() == pytest.approx(right, rel=0.1, abs=0.005)
    assert sm.fit(frame, []).arc_strengths(frame).empty
    with pytest.raises(sm.SymMoTBFError, match="idle"):
        bn.arc_strengths(frame.drop(columns="idle"))


def test_a_markov_blanket_is_the_neighbours_in_the_moral_graph():
    bn = sm.networks.sprinkler()
    for name in bn:
        assert bn.markov_blanket(name) == set(nx.moral_graph(bn.graph)[name])
    with pytest.raises(sm.SymMoTBFError, match="nothing"):
        bn.markov_blanket("nothing")
