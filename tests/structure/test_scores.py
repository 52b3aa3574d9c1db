"""The discrete scores and interventions, against direct counts and reference values."""

import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import symmotbf as sm
from symmotbf.learning.data.table import Table
from symmotbf.learning.data.workers import Workers
from symmotbf.learning.search import SCORES
from symmotbf.learning.structure.constraints import Constraints
from tests.structure.cases import discrete_rows, random_dag

DAG = random_dag(6, 0.6, 0)
FRAME = discrete_rows(DAG, 150, 0)


def predictive(frame, dag, pseudocount, is_set=None):
    """The marginal likelihood as a product of one-step predictions."""
    total = 0.0
    for child in dag:
        parents, seen = list(dag.pred[child]), Counter()
        states = frame[child].nunique()
        each = pseudocount(states * math.prod(frame[parents].nunique()))
        rows = frame if is_set is None else frame[~is_set[child]]
        for *given, state in rows[[*parents, child]].to_numpy().tolist():
            total += math.log((seen[*given, state] + each) / (seen[*given,] + states * each))
            seen.update([(*given, state), (*given,)])
    return total


@pytest.mark.parametrize(
    ("score", "size", "pseudocount"),
    [("k2", None, lambda _: 1), ("bdeu", None, lambda n: 1 / n), ("bdeu", 7.5, lambda n: 7.5 / n)],
)
@pytest.mark.parametrize("share_set", [0, 0.3])
def test_marginal_likelihoods(score, size, pseudocount, share_set):
    draws = np.random.default_rng(0).random(FRAME.shape)
    is_set = pd.DataFrame(draws < share_set, columns=FRAME.columns)
    found = sm.score_structure(FRAME, DAG, score, equivalent_sample_size=size, interventions=is_set)
    assert found == pytest.approx(predictive(FRAME, DAG, pseudocount, is_set), abs=1e-9)


def test_bic_is_that_of_the_fitted_tables():
    expected = sm.fit(FRAME, DAG, pseudocount=0).bic(FRAME)
    assert sm.score_structure(FRAME, DAG, "bic") == pytest.approx(expected, abs=1e-9)


def test_a_family_with_more_combinations_than_an_integer_holds():
    frame = pd.DataFrame(np.random.default_rng(0).integers(3, size=(60, 51)))
    gain = sm.score_structure(frame, [(at, 50) for at in range(50)], "k2")
    gain -= sm.score_structure(frame.drop(columns=50), [], "k2")
    assert gain == pytest.approx(60 * math.log(1 / 3))


@pytest.mark.parametrize("name", ["bic", "bdeu", "k2"])
@pytest.mark.parametrize("size", [255, 256, 70_000])
def test_gains_in_one_pass_equal_gains_one_by_one(name, size):
    rng = np.random.default_rng(1)
    frame = discrete_rows(DAG, size, 1).assign(same=1)
    frame["v5"] = frame.v5.mask(rng.random(size) < 0.2)
    constraints = Constraints.of(Table.of(frame))
    is_set = rng.random((7, size)) < np.array([0.5, 0, 0, 0, 1, 0, 0])[:, None]
    score = SCORES[name](
        constraints.table, constraints.level, is_set, rng.integers(size, size=size)
    )
    parents = [frozenset(range(child % 5)) for child in range(7)]
    arcs = np.argwhere(constraints.allowed)
    expected = [score.gain(child, parents[child], parent) for parent, child in arcs.tolist()]
    assert score.gains(parents, arcs, Workers()) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("score", ["motbf", "gaussian_bic", "bic", "bdeu", "k2"])
@pytest.mark.parametrize("columns", [["cause", "effect"], ["effect", "cause"]])
def test_interventions_tell_cause_from_effect(score, columns):
    rng, is_set = np.random.default_rng(0), np.arange(900) % 3 == 0
    cause = rng.normal(size=900)
    effect = np.where(is_set, rng.normal(size=900), cause + rng.normal(size=900) / 2)
    frame = pd.DataFrame({"cause": cause, "effect": effect})[columns]
    frame = frame if score in ("motbf", "gaussian_bic") else frame > 0
    for method in ("hill_climb", "exhaustive"):
        dag = sm.learn_structure(frame, method, score, interventions={"effect": is_set})
        assert list(dag.edges) == [("cause", "effect")]


def test_masks_align_by_label_and_a_column_always_set_has_no_parents():
    mask = FRAME.v0 > 0
    scores = {
        sm.score_structure(FRAME, DAG, "bic", interventions=given)
        for given in ({"v1": mask.tolist()}, {"v1": mask[::-1]}, mask.to_frame("v1")[::-1])
    }
    assert len(scores) == 1
    always = {name: np.ones(len(FRAME), dtype=bool) for name in FRAME}
    assert not sm.learn_structure(FRAME, score="bic", interventions=always).edges


def test_fit_learns_a_conditional_only_where_its_child_was_free():
    rng, is_set = np.random.default_rng(0), np.arange(800) < 400
    a = np.where(is_set, 1, rng.random(800) < 0.2)
    frame = pd.DataFrame(
        {"a": a, "b": np.where(is_set[::-1], 9 + rng.random(800), a + rng.normal(size=800))}
    )
    network = sm.fit(frame, [], pseudocount=0, interventions={"a": is_set, "b": is_set[::-1]})
    assert network.query("a")[1] == pytest.approx(a[400:].mean())
    assert network.query("b").mean() == pytest.approx(frame.b[:400].mean(), abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "bic"}, "'x' is continuous"),
        ({"score": "bdeu", "equivalent_sample_size": 0}, "positive"),
        ({"score": "k2", "equivalent_sample_size": 2}, "only with"),
        ({"interventions": ["v0"]}, "Boolean frame"),
        ({"interventions": {"v0": [1, 2]}}, "True or False"),
        ({"interventions": {"v0": np.arange(150)}}, "True or False"),
        ({"interventions": {"v0": pd.Series([True])}}, "index"),
        ({"interventions": {"z": FRAME.v0 > 0}}, "no column 'z'"),
    ],
)
def test_bad_scores(options, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.score_structure(FRAME.assign(x=np.sqrt(np.arange(150))), [], **options)


def test_the_reference_scores_searches_and_counts(shared):
    reference = json.loads((shared / "reference/structure.json").read_text())
    frame = pd.read_csv(shared / "reference" / reference["data"]["file"])
    for query in reference["queries"]:
        kind, expected = query["kind"], query["expected"]
        if kind == "dag_count":
            assert len(sm.all_dags(query["n"])) == expected
        elif kind == "k2_search":
            dag = sm.learn_structure(frame, "k2", query["score"], order=query["order"])
            assert sorted(map(list, dag.edges)) == sorted(expected)
        elif kind == "best_dags":
            best = sm.learn_structure(frame, "exhaustive", "bdeu")
            assert sorted(map(list, best.edges)) in map(sorted, expected["dags"])
            assert sm.score_structure(frame, best, "bdeu") == pytest.approx(expected["bdeu"])
        elif kind == "arc_posterior":
            found = sm.sample_structures(frame, 100_000, "bdeu", rng=0).arc_probabilities
            for arc in expected:
                assert found.loc[arc["from"], arc["to"]] == pytest.approx(
                    arc["probability"], abs=0.05
                )
        else:
            assert sm.score_structure(frame, query["arcs"], kind) == pytest.approx(
                expected, abs=1e-9
            )
