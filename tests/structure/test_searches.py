"""Searches and samples of DAGs, against listing every one."""

import itertools
import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import symmotbf as sm
from symmotbf.learning.data.graphs import parents_in
from symmotbf.learning.data.table import Table
from symmotbf.learning.search import Search
from symmotbf.learning.structure import mcmc
from symmotbf.learning.structure.branching import best_branching
from tests.structure.cases import discrete_rows, gaussian_rows, random_dag

FRAME = discrete_rows(random_dag(7, 0.5, 1), 1500, 1)
LIMITS = {"max_parents": 1, "required": [("v3", "v0")], "forbidden": [("v1", "v2")]}


@cache
def dags_over(*names):
    return sm.all_dags(names)


def scored_dags(frame, name, limited=False):
    dags = dags_over(*frame)
    if limited:
        dags = list(filter(keeps_limits, dags))
    score = Search.of(Table.of(frame), frame.index, None, name, {}).scorer()
    return dags, np.array([score.total(parents_in(dag, list(frame))) for dag in dags])


def keeps_limits(dag):
    is_sparse = max(degree for _, degree in dag.in_degree) <= 1
    return is_sparse and dag.has_edge("v3", "v0") and not dag.has_edge("v1", "v2")


def test_all_dags_are_distinct_and_as_many_as_robinson_counts():
    for size, count in enumerate([1, 1, 3, 25, 543]):
        dags = sm.all_dags(size)
        assert len({frozenset(dag.edges) for dag in dags}) == len(dags) == count
        assert all(map(nx.is_directed_acyclic_graph, dags))


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("score", ["bic", "bdeu", "k2", "gaussian_bic", "motbf"])
def test_exhaustive_search_finds_the_best_dag(score, limited):
    rows = gaussian_rows if score in ("gaussian_bic", "motbf") else discrete_rows
    frame = rows(random_dag(4, 0.7, 2), 200, 2)
    found = sm.learn_structure(frame, "exhaustive", score, **LIMITS if limited else {})
    best = scored_dags(frame, score, limited)[1].max()
    assert sm.score_structure(frame, found, score) == pytest.approx(best, abs=1e-6)


def test_hill_climbing_ends_on_a_peak_and_mostly_the_highest():
    misses = 0
    for seed in range(8):
        frame = discrete_rows(random_dag(7, 0.4, seed), 2000, seed)
        score = Search.of(Table.of(frame), frame.index, None, "bic", {}).scorer()
        climbed, best = (sm.learn_structure(frame, m, "bic") for m in ("hill_climb", "exhaustive"))
        height = score.total(parents_in(climbed, list(frame)))
        misses += height < score.total(parents_in(best, list(frame))) - 1e-6
        for arc in itertools.permutations(frame, 2):
            other = nx.empty_graph(list(frame), nx.DiGraph)
            other.add_edges_from((set(climbed.edges) ^ {arc}) - {arc[::-1]})
            if nx.is_directed_acyclic_graph(other):
                assert score.total(parents_in(other, list(frame))) <= height + 1e-6
    assert misses <= 1


def test_k2_follows_its_definition():
    order, arcs = list(FRAME)[::-1], []
    for place, child in enumerate(order):
        for _ in range(2):
            trials = [arcs] + [[*arcs, (parent, child)] for parent in order[:place]]
            arcs = max(trials, key=lambda trial: sm.score_structure(FRAME, trial, "k2"))
    assert set(sm.learn_structure(FRAME, "k2", order=order, max_parents=2).edges) == set(arcs)


@pytest.mark.parametrize("method", ["hill_climb", "k2", "exhaustive", "pc"])
def test_constraints_hold(method):
    options = {"order": [*FRAME][::-1]} if method == "k2" else {}
    dag = sm.learn_structure(FRAME, method, "bdeu", **LIMITS, **options)
    assert keeps_limits(dag)
    assert dag.number_of_edges() > 2
    dag = sm.learn_structure(FRAME, method, "bdeu", max_clique_entries=9, **options)
    assert (
        max(FRAME[clique].nunique().prod() for clique in nx.find_cliques(nx.moral_graph(dag))) <= 9
    )


def test_fit_takes_the_options_of_the_search():
    for options in (
        {"method": "k2", "order": list(FRAME), "score": "bdeu", "equivalent_sample_size": 50},
        {"method": "pc", "alpha": 1e-9, "test": "g2"},
    ):
        expected = sm.learn_structure(FRAME, **options)
        assert set(sm.fit(FRAME, **options).graph.edges) == set(expected.edges)


@pytest.mark.parametrize(
    ("rows", "limited", "jumps"), [(300, False, True), (30, True, True), (12, False, False)]
)
def test_the_chain_has_the_exact_arc_probabilities(rows, limited, jumps, monkeypatch):
    if not jumps:
        monkeypatch.setattr(mcmc, "MAX_COLUMNS", 0)
    frame = discrete_rows(random_dag(4, 0.7, 3), rows, 3)
    dags, scores = scored_dags(frame, "k2", limited)
    exact = np.tensordot(softmax(scores), list(map(nx.to_numpy_array, dags)), 1)
    sample = sm.sample_structures(frame, 30_000, "k2", rng=0, **LIMITS if limited else {})
    assert sample.arc_probabilities.to_numpy() == pytest.approx(exact, abs=0.04)
    assert 0 < sample.acceptance_rate < 1


def test_the_chain_crosses_between_distant_peaks():
    frame = discrete_rows(random_dag(4, 0.9, 0), 600, 0)
    dags, scores = scored_dags(frame, "bdeu")
    exact = np.tensordot(softmax(scores), list(map(nx.to_numpy_array, dags)), 1)
    found = sm.sample_structures(frame, 20_000, rng=0).arc_probabilities
    assert found.to_numpy() == pytest.approx(exact, abs=0.05)


def test_the_hastings_correction_makes_a_flat_score_uniform():
    """Without it, DAGs of three nodes would be visited in proportion to 5 or 6 neighbours."""
    frame = pd.DataFrame({"a": [0, 0], "b": [0, 0], "c": [0, 0]})
    sample = sm.sample_structures(frame, 40_000, rng=0)
    complete = sum(share for dag, share in sample.most_common(25) if dag.number_of_edges() == 3)
    assert complete == pytest.approx(6 / 25, abs=0.01)
    assert sample.acceptance_rate == pytest.approx(0.94, abs=0.03)


def test_the_bootstrap_is_sure_of_strong_arcs_only():
    frame = gaussian_rows(nx.DiGraph([("a", "c"), ("b", "c"), ("d", "e")]), 400, 0)
    sample = sm.bootstrap_structure(frame, 20, rng=0, score="gaussian_bic")
    assert sample.edge_probabilities.loc["c", ["a", "b"]].tolist() == [1, 1]
    assert 0 < sample.edge_probabilities.loc[["a", "b", "c"], ["d", "e"]].to_numpy().mean() < 0.3
    assert {"".join(sorted(arc)) for arc in sample.consensus(0.8).edges} == {"ac", "bc", "de"}
    assert "20 DAGs" in repr(pickle.loads(pickle.dumps(sample)))


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"method": "k2", "order": list(FRAME)}])
def test_the_bootstrap_is_the_same_for_any_n_jobs(options):
    one = sm.bootstrap_structure(FRAME[:100], 4, rng=0, **options).arc_probabilities
    with joblib.parallel_config("threading"):
        two = sm.bootstrap_structure(FRAME[:100], 4, rng=0, n_jobs=2, **options).arc_probabilities
    assert one.equals(two)
    assert not one.isin([0, 1]).to_numpy().all()


def results():
    frame = FRAME[:200]
    return str(
        [
            sm.learn_structure(frame, score="bic").edges,
            sm.learn_structure(frame, "pc").edges,
            sm.learn_pag(frame),
            sm.sample_structures(frame, 1000, rng=0),
            sm.bootstrap_structure(frame, 3, rng=0, score="bdeu"),
        ]
    )


def test_another_process_gives_the_same_results():
    code = "from tests.structure.test_searches import results; print(results())"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    root = Path(__file__).parents[2]
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=environment, cwd=root, text=True
    )
    assert printed.strip() == results()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.learn_structure(pd.DataFrame(np.eye(11)), "exhaustive"), "up to 10"),
        (lambda: sm.all_dags(6), "up to 5"),
        (lambda: sm.learn_structure(FRAME, "k2"), "order"),
        (lambda: sm.learn_structure(FRAME, "k2", order=["v0"]), "'v1' 0 times"),
        (lambda: sm.learn_structure(FRAME, "k2", order=list(FRAME), **LIMITS), "against the order"),
        (lambda: sm.learn_structure(FRAME, start=[("v1", "v2")], **LIMITS), "arcs of start"),
        (lambda: sm.learn_structure(FRAME, alpha=0.1), "alpha"),
        (lambda: sm.learn_structure(FRAME, "pc", interventions=FRAME > 0), "interventions"),
        (lambda: sm.sample_structures(FRAME, 0), "size"),
        (lambda: sm.bootstrap_structure(FRAME, None), "size"),
        (lambda: sm.bootstrap_structure(FRAME, 2, colour=1), "colour"),
    ],
)
def test_bad_searches(call, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        call()


@pytest.mark.parametrize("seed", range(40))
def test_the_best_branching_is_as_heavy_as_that_of_networkx(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 12)
    weights = rng.integers(-3, 9, (size, size)).astype(float)
    weights = weights + weights.T if seed % 2 else weights
    weights[(rng.random((size, size)) < 0.3) | np.eye(size, dtype=bool)] = -np.inf
    graph = nx.DiGraph()
    graph.add_weighted_edges_from((*arc, weights[*arc]) for arc in np.argwhere(weights > 0))
    arcs = best_branching(weights)
    assert not arcs or nx.is_branching(nx.DiGraph(arcs))
    assert sum(weights[arc] for arc in arcs) == nx.maximum_branching(graph).size("weight")


@pytest.mark.parametrize("method", ["chow_liu", "tan", "naive_bayes"])
@pytest.mark.parametrize("seed", range(15))
def test_trees_keep_any_required_arcs_without_a_cycle(method, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame((rng.random((200, 1)) + rng.random((200, 6)) > 1), columns=list("abcdef"))
    order = rng.permutation(list(frame)).tolist()
    required = [arc for arc in itertools.combinations(order, 2) if rng.random() < 0.3]
    most = max([1, *(sum(child == name for _, child in required) for name in order)]) + seed % 2
    dag = sm.learn_structure(frame, method, target="a", required=required, max_parents=most)
    assert nx.is_directed_acyclic_graph(dag) and set(required) <= set(dag.edges)
    assert max(degree for _, degree in dag.in_degree) <= most
