"""Gaps, sparse tables, duplicate columns, and arcs that a score cannot have."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import symmotbf as sm
from symmotbf.learning.data.table import Table
from symmotbf.learning.structure.independence import GSquared

SPRINKLER = sm.networks.sprinkler()


def gappy(share, size=300):
    frame = SPRINKLER.sample(size, rng=0)
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


@pytest.mark.parametrize("score", ["bic", "bdeu", "k2", "motbf", "gaussian_bic"])
def test_scores_with_gaps_are_those_of_the_complete_rows(score):
    frame = gappy(0.3)
    expected = sm.score_structure(frame.dropna(), SPRINKLER.graph, score)
    for data in (frame, frame.iloc[:, ::-1]):
        assert sm.score_structure(data, SPRINKLER.graph, score) == pytest.approx(expected)
    best, plain = (sm.learn_structure(f, "exhaustive", score) for f in (frame, frame.dropna()))
    assert set(best.edges) == set(plain.edges)


def test_too_few_complete_rows_warn_and_still_ignore_the_order():
    frame = gappy(0.6, 1000)
    with pytest.warns(UserWarning, match="rows are complete"):
        scores = [
            sm.score_structure(f, SPRINKLER.graph, "bic") for f in (frame, frame.iloc[:, ::-1])
        ]
    assert np.isfinite(scores[0]) and scores[0] == pytest.approx(scores[1])


def test_gaps_do_not_point_an_arc():
    frame = SPRINKLER.sample(1000, rng=0)[["Cloudy", "Rain"]]
    frame["Cloudy"] = frame.Cloudy.mask(np.arange(1000) < 750)
    arcs = sm.sample_structures(frame, 3000, rng=0).arc_probabilities
    assert arcs.loc["Rain", "Cloudy"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("states", "size", "n_given"),
    [(10, 200, 0), (15, 500, 0), (3, 200, 3), (4, 600, 2), (2, 999, 0)],
)
def test_g_squared_keeps_its_level_in_sparse_tables(states, size, n_given):
    values = np.random.default_rng(0).integers(states, size=(size, 40 + n_given))
    test = GSquared(Table.of(pd.DataFrame(values)), np.arange(size))
    p_values = [test(x, y, range(40, 40 + n_given)) for x in range(40) for y in range(x)]
    assert 0.005 < np.mean(np.array(p_values) < 0.05) < 0.075


@pytest.mark.parametrize("kind", ["units", "rounded", "mixed", "labels"])
def test_a_duplicate_column_does_not_cut_off_a_child(kind):
    c, noise, other = np.random.default_rng(0).normal(size=(3, 500))
    frame = pd.DataFrame({"c": c, "f": 1.8 * c + 32, "y": 2 * c + noise})
    if kind == "rounded":
        frame["f"] = frame.f.round(2)
    if kind == "labels":
        frame = frame.assign(c=np.digitize(c, [-1, 1]), y=frame.y > 0)
        frame["f"] = frame.c.map({0: "low", 1: "fair", 2: "high"})
    frame["other"] = other > 0 if kind in ("mixed", "labels") else other
    for learn in (sm.learn_cpdag, sm.learn_pag):
        graph = nx.Graph(learn(frame, alpha=0.01).edges)
        assert graph.has_edge("c", "y") and "other" not in graph


def collider():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    return pd.DataFrame({"a": a, "b": b, "d": a + b + noise > 0})


@pytest.mark.parametrize("method", ["pc", "chow_liu", "hill_climb", "exhaustive"])
def test_gaussian_searches_orient_arcs_legally(method):
    dag = sm.learn_structure(collider(), method, "gaussian_bic")
    assert set(dag.succ["d"]) == {"a", "b"}
    assert np.isfinite(sm.score_structure(collider(), dag, "gaussian_bic"))


@pytest.mark.parametrize(
    "options",
    [{"method": method, "target": "a"} for method in ("naive_bayes", "tan", "chow_liu")]
    + [{"method": method, "required": [("a", "d")]} for method in ("hill_climb", "pc")],
)
def test_an_arc_that_the_gaussian_score_cannot_have_is_named(options):
    with pytest.raises(sm.SymMoTBFError, match="'a' -> 'd'"):
        sm.learn_structure(collider(), score="gaussian_bic", **options)
