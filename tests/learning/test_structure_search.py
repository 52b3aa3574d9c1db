"""Structure search and its scores, against known graphs and direct formulas."""

import itertools
import json
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm

TRUE_ARCS = [("kind", "a"), ("a", "c"), ("b", "c"), ("c", "d"), ("d", "flag")]


def simulated(size=800, seed=0):
    rng = np.random.default_rng(seed)
    kind, (a, b, c, d, lone) = rng.integers(0, 3, size), rng.normal(size=(5, size))
    a += kind
    c = a - b + c
    d = np.abs(c - 1) + d / 2
    flag = (d > 1) ^ (rng.random(size) < 0.05)
    columns = {"kind": kind, "a": a, "b": b, "c": c, "d": d, "flag": flag, "lone": lone}
    return pd.DataFrame(columns)


FRAME = simulated()


def skeleton(arcs):
    return set(map(frozenset, arcs))


def test_hill_climbing_finds_the_graph():
    graph = sm.learn_structure(FRAME)
    assert list(graph) == list(FRAME)
    assert skeleton(graph.edges) == skeleton(TRUE_ARCS)
    assert graph.has_edge("b", "c")
    assert graph.has_edge("d", "flag")


def test_gaps_neither_attract_nor_hide_arcs():
    rng = np.random.default_rng(1)
    frame = simulated(2000)
    frame = frame.mask(rng.random(frame.shape) < [0.1, 0.2, 0.3, 0.1, 0.1, 0.1, 0.8])
    assert skeleton(sm.learn_structure(frame).edges) == skeleton(TRUE_ARCS)


@pytest.mark.parametrize("score", ["motbf", "gaussian_bic"])
def test_no_single_change_improves_the_result(score):
    frame = FRAME[["kind", "a", "b", "c"]][:300]
    arcs = set(sm.learn_structure(frame, score=score).edges)
    best = sm.score_structure(frame, arcs, score)
    for arc in itertools.permutations(frame, 2):
        other = (arcs ^ {arc}) - {arc[::-1]}
        if nx.is_directed_acyclic_graph(nx.DiGraph(list(other))):
            assert sm.score_structure(frame, other, score) <= best + 1e-5


def test_the_motbf_score_is_near_the_fitted_log_likelihood():
    fitted = sm.fit(FRAME, TRUE_ARCS).log_likelihood(FRAME)
    assert 0 < (fitted - sm.score_structure(FRAME, TRUE_ARCS, "motbf")) / len(FRAME) < 0.4


def test_gaussian_bic_by_its_formula():
    frame, expected = FRAME[["kind", "a", "c"]], 0
    expected += stats.norm.logpdf(frame.a, frame.a.mean(), frame.a.std()).sum()
    for _, rows in frame.groupby("kind"):
        residuals = rows.c - np.polyval(np.polyfit(rows.a, rows.c, 1), rows.a)
        expected += stats.norm.logpdf(residuals, 0, residuals.std(ddof=2)).sum()
        expected += len(rows) * math.log(len(rows) / len(frame))
    expected -= (2 + 2 + 9) / 2 * math.log(len(frame))
    assert sm.score_structure(frame, "[kind][a][c|a:kind]", "gaussian_bic") == pytest.approx(
        expected
    )
    assert sm.score_structure(frame, [("a", "kind")], "gaussian_bic") == -math.inf


def test_gaussian_bic_on_ecoli_is_bnlearns(shared):
    paper = json.loads((shared / "reference/ecoli_paper.json").read_text())
    frame = pd.read_csv(shared / "data/ecoli.data", sep=r"\s+", names=paper["columns"])
    frame = frame.drop(columns=paper["dropped"], index=paper["test_rows_from_zero"])
    papers = sm.score_structure(frame, paper["dag"], "gaussian_bic")
    assert papers == pytest.approx(paper["dag_gaussian_bic_by_bnlearn_5_1"], abs=1e-7)
    learned = sm.learn_structure(frame, score="gaussian_bic")
    assert sm.score_structure(frame, learned, "gaussian_bic") >= papers


def test_chow_liu_is_the_maximum_spanning_tree_of_correlations():
    frame = FRAME[["a", "b", "c", "d", "lone"]]
    complete = nx.from_pandas_adjacency(frame.corr() ** 2)
    tree = sm.learn_structure(frame, "chow_liu", "gaussian_bic", target="d")
    assert skeleton(tree.edges) == skeleton(nx.maximum_spanning_tree(complete).edges)
    assert nx.is_arborescence(tree)
    assert tree.in_degree("d") == 0


@pytest.mark.parametrize("target", ["kind", "c"])
def test_naive_bayes_and_tan_for_either_kind_of_target(target):
    star = {(target, name) for name in FRAME if name != target}
    assert set(sm.learn_structure(FRAME, "naive_bayes", target=target).edges) == star
    network = sm.fit(FRAME, method="tan", target=target)
    assert star <= set(network.graph.edges)
    assert nx.is_arborescence(network.graph.subgraph(set(FRAME) - {target}))
    assert skeleton(network.graph.edges) >= skeleton([("d", "flag")])


@pytest.mark.parametrize(("method", "most"), [("hill_climb", 1), ("chow_liu", 1), ("tan", 2)])
def test_constraints_hold(method, most):
    graph = sm.learn_structure(
        FRAME[:300],
        method,
        target="kind" if method == "tan" else None,
        max_parents=most,
        required=[("lone", "b")],
        forbidden=[("a", "c"), ("c", "a")],
        tiers=[["flag"], ["d", "c"]],
    )
    assert graph.has_edge("lone", "b")
    assert set(graph.edges).isdisjoint({("a", "c"), ("c", "a"), ("d", "flag"), ("c", "flag")})
    assert max(degree for _, degree in graph.in_degree) == most


@pytest.mark.filterwarnings("ignore:max_clique_entries=")
@pytest.mark.parametrize(("basis", "limit"), [("spline", 200), ("spline", 5000), ("mop", 30)])
def test_cliques_keep_to_the_limit(basis, limit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 6)) @ rng.normal(size=(6, 6)))
    network = sm.fit(frame, basis=basis, max_clique_entries=limit)
    assert network.graph.number_of_edges() >= 5
    assert sm.BayesianNetwork(network.cpds, max_entries=limit).log_evidence(
        {name: sm.Between(-math.inf, math.inf) for name in frame}
    ) == pytest.approx(0, abs=1e-9)


def test_a_wide_table_finds_its_chain():
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(600, 24))
    for at in range(1, 24):
        steps[:, at] += 0.7 * steps[:, at - 1]
    graph = sm.learn_structure(pd.DataFrame(steps)[rng.permutation(24)], progress=False)
    assert skeleton(graph.edges) >= skeleton(itertools.pairwise(range(24)))
    assert graph.number_of_edges() < 32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "guess"}, "method must be one of"),
        ({"score": "aic"}, "score must be one of"),
        ({"method": "tan"}, "target"),
        ({"target": "kind"}, "target"),
        ({"method": "tan", "target": "z"}, "no column 'z'"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "'a' -> 'b'"),
        ({"required": [("a", "b")], "tiers": [["b"], ["a"]]}, "tier"),
        ({"required": [("a", "b")], "max_parents": 0}, "max_parents"),
        ({"required": [("kind", "flag")], "max_clique_entries": 5}, "max_clique_entries"),
        ({"required": ("a", "b")}, "pairs"),
        ({"tiers": [["a"], ["a"]]}, "two tiers"),
        ({"max_parents": -1}, "max_parents"),
    ],
)
def test_bad_searches(options, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.learn_structure(FRAME[:50], **options)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ("[a|b][b|a]", "cycle"),
        ("a -> b", "model string"),
        ("[a][a|b]", "twice"),
        ("[z]", "no column 'z'"),
        ([("a", "z")], "no column 'z'"),
        (nx.Graph([("a", "b")]), "directed"),
        ({"a": ["b"]}, "pairs"),
        (7, "pairs"),
    ],
)
def test_bad_structures(structure, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.fit(FRAME[:50], structure)
