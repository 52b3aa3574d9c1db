"""PC, FCI and their tests of independence."""

import itertools
import math
import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm
from symmotbf.learning.data.table import Table
from symmotbf.learning.structure.independence import choose_test
from tests.structure.ancestral import true_marks
from tests.structure.cases import discrete_rows, gaussian_rows, oracle, pattern, random_dag


def p_value(frame, test=None):
    """Of the first two columns, given the others."""
    run = choose_test(test, Table.of(frame), np.arange(len(frame)))
    return run(0, 1, range(2, frame.shape[1]))


def equivalent_arcs(dag):
    """The arcs of all equivalent DAGs, which reversals of covered arcs reach."""
    seen, pending = set(), [frozenset(dag.edges)]
    while pending:
        if (arcs := pending.pop()) not in seen:
            seen.add(arcs)
            parents = {node: {a for a, b in arcs if b == node} for node in dag}
            pending += [arcs ^ {(a, b), (b, a)} for a, b in arcs if parents[b] == parents[a] | {a}]
    return set().union(*seen)


def marks(pag):
    return {(a, b): pag.mark(a, b) for a, b in nx.Graph(pag).to_directed().edges}


@pytest.mark.parametrize("seed", range(24))
def test_pc_with_an_oracle_finds_the_true_class(seed):
    dag = random_dag(5 + seed % 4, 0.3 + seed % 3 / 6, seed)
    cpdag = sm.learn_cpdag(list(dag) if seed % 2 else pd.DataFrame(columns=list(dag)), oracle(dag))
    assert list(cpdag) == list(dag)
    assert set(cpdag.edges) == equivalent_arcs(dag)
    frame = pd.DataFrame(np.eye(len(dag)), columns=list(dag))
    assert pattern(sm.learn_structure(frame, "pc", test=oracle(dag))) == pattern(dag)
    known = list(dag.edges)[::3]
    guided = sm.learn_structure(frame, "pc", test=oracle(dag), required=known)
    assert pattern(guided) == pattern(dag)
    assert set(known) <= set(guided.edges)


@pytest.mark.parametrize("seed", range(9))
def test_the_order_and_names_of_the_columns_do_not_matter(seed):
    frame = (gaussian_rows if seed % 3 else discrete_rows)(random_dag(8, 0.4, seed), 120, seed)
    if seed % 3 == 2:
        frame[["v0", "v1"]] = frame[["v0", "v1"]] > 0
    names = np.random.default_rng(seed).permutation(frame.columns).tolist()
    other, back = frame[names].set_axis(range(8), axis=1), dict(enumerate(names))
    expected = set(sm.learn_cpdag(frame, alpha=0.2).edges)
    assert set(nx.relabel_nodes(sm.learn_cpdag(other, alpha=0.2, n_jobs=2), back).edges) == expected
    found = {(back[a], back[b]): m for (a, b), m in marks(sm.learn_pag(other, alpha=0.2)).items()}
    assert found == marks(sm.learn_pag(frame, alpha=0.2))
    dag = sm.learn_structure(frame, "pc", alpha=0.2)
    assert set(dag.edges) <= expected
    assert pattern(dag)[0] == set(map(frozenset, expected))


def test_pc_on_each_kind_of_data():
    dag = nx.DiGraph(["ac", "bc", "cd"])
    frame = gaussian_rows(dag, 3000, 0)
    mixed = frame.assign(d=np.where(frame.d > 0, "high", "low"), c=np.exp(frame.c))
    gappy = mixed.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    for data in (frame, mixed, gappy, discrete_rows(dag, 3000, 1)):
        assert set(sm.learn_cpdag(data, alpha=0.01).edges) == set(dag.edges)


def test_g_squared_is_scipys_summed_over_strata_against_its_exact_mean():
    frame = discrete_rows(random_dag(4, 0.3, 0), 90, 0)
    tables = [pd.crosstab(rows.v0, rows.v1) for _, rows in frame.groupby(["v2", "v3"])]
    parts = [stats.chi2_contingency(table, False, "log-likelihood") for table in tables]
    null_mean = 0.0
    for table in map(np.array, tables):
        n, k = table.sum(), np.arange(1, table.sum() + 1)
        for r, c in itertools.product(table.sum(axis=1), table.sum(axis=0)):
            null_mean += 2 * stats.hypergeom.pmf(k, n, r, c) @ (k * np.log(k * n / (r * c)))
    assert null_mean > 1.1 * sum(p.dof for p in parts)
    # The test approximates that mean.
    low, high = stats.chi2.sf(sum(p.statistic for p in parts), null_mean * np.array([0.95, 1.05]))
    assert low < p_value(frame) < high


@pytest.mark.parametrize("share", [0, 0.1])
def test_counting_many_columns_at_once_changes_nothing(share):
    frame = discrete_rows(nx.DiGraph((a, b) for a in range(2) for b in range(2, 10)), 1500, 0)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < share)
    one_by_one = sm.learn_cpdag(frame, "mixed", 0.2, max_given=5)
    assert set(sm.learn_cpdag(frame, "g2", 0.2).edges) == set(one_by_one.edges)


def test_fishers_z_by_the_inverse_covariance_in_any_units():
    frame = gaussian_rows(random_dag(4, 0.5, 0), 50, 0)
    frame.iloc[:5, 2] = np.nan
    for rows in (frame, frame.dropna()):
        precision = np.linalg.inv(rows.dropna().cov())
        partial = precision[0, 1] / math.sqrt(precision[0, 0] * precision[1, 1])
        expected = 2 * stats.norm.sf(math.sqrt(45 - 5) * abs(math.atanh(partial)))
        assert p_value(rows * [1e-8, 1, 1e9, 1]) == pytest.approx(expected)


def mixed_case(kind, effect, rng, size=400):
    """Two columns that depend on a third, and on each other only through `effect`."""
    z, (e, f) = rng.normal(size=size), rng.normal(size=(2, size))
    f += effect * e
    label = rng.integers(3, size=size)
    columns = {
        "bends": (z**2 + e, np.sin(2 * z) * 2 + f, z),
        "spreads": (e * np.exp(z / 2), f * np.exp(z / 2), z),
        "labels": (np.digitize(z + e, [-1, 0, 1]), z + f > 0, np.exp(z)),
        "slopes": ((label - 1) * z + e, (label - 1) * z + f > 0, z, label),
        "rare": (e > 1.7, f > 1.7, z),
    }[kind]
    return pd.DataFrame(dict(enumerate(columns)))


@pytest.mark.parametrize("kind", ["bends", "spreads", "labels", "slopes", "rare"])
def test_the_mixed_test_keeps_its_level_and_has_power(kind):
    rng = np.random.default_rng(0)
    null = np.array([p_value(mixed_case(kind, 0, rng), "mixed") for _ in range(100)])
    assert (null < 0.05).mean() <= 0.11
    assert 0.3 < (null < 0.5).mean() < 0.65
    assert p_value(mixed_case(kind, 1, rng, 1000), "mixed") < 0.001


def causal_learn_marks(dag, observed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fci = pytest.importorskip("causallearn.search.ConstraintBased.FCI")
        order = [*observed, *(name for name in dag if name not in observed)]
        numbered = nx.relabel_nodes(dag, order.index)
        placeholder = np.zeros((99, len(observed)))
        graph, _ = fci.fci(placeholder, "d_separation", true_dag=numbered, show_progress=False)
    words = {-1: "tail", 1: "arrow", 2: "circle"}
    return {
        (observed[a], observed[b]): words[graph.graph[b, a]] for b, a in np.argwhere(graph.graph)
    }


@pytest.mark.parametrize("seed", range(15, 45))
def test_fci_agrees_with_causal_learn(seed):
    dag = random_dag(9, 0.3, seed)
    observed = sorted(sorted(dag, key=dag.out_degree)[:7])
    ours, theirs = marks(sm.learn_pag(observed, oracle(dag))), causal_learn_marks(dag, observed)
    assert ours.keys() == theirs.keys()
    # On about one graph in sixty it differs on a --> b against a o-> b. The definition decides.
    if disputed := [(a, b) for a, b in ours if ours[a, b] != theirs[a, b]]:
        assert all({ours[end], theirs[end]} == {"tail", "circle"} for end in disputed)
        assert ours == true_marks(dag, observed)


@pytest.mark.parametrize("seed", range(8, 28))
def test_fci_finds_the_marks_that_all_equivalent_graphs_share(seed):
    dag = random_dag(7, 0.35, seed)
    observed = sorted(dag, key=dag.out_degree)[:5]
    assert marks(sm.learn_pag(observed, oracle(dag))) == true_marks(dag, observed)


@pytest.mark.parametrize("seed", range(40))
def test_fcis_marks_are_true_under_hidden_causes_and_selection(seed):
    dag = random_dag(9, 0.35, seed)
    observed, selected = list(dag)[:6], list(dag)[6 : 6 + seed % 2]
    pag, test = sm.learn_pag(observed, oracle(dag, selected)), oracle(dag, selected)
    for a, b in itertools.combinations(observed, 2):
        above = {a, b, *selected}.union(*(nx.ancestors(dag, node) for node in (a, b, *selected)))
        assert pag.has_edge(a, b) != test(a, b, above.intersection(observed) - {a, b})
    for (a, b), mark in marks(pag).items():
        is_ancestor = any(nx.has_path(dag, b, end) for end in (a, *selected))
        assert mark in ("circle", "tail" if is_ancestor else "arrow")


@pytest.mark.parametrize(
    ("arcs", "expected"),
    [
        ("ac bc cd", "a o-> c, b o-> c, c --> d"),
        ("ab Hb Hc dc", "a o-> b, b <-> c, d o-> c"),
        ("ab cb ad cd db", "a o-> b, c o-> b, a o-> d, c o-> d, d o-o b"),
        ("ab cb da dc db", "a o-> b, c o-> b, d o-> b, a o-o d, c o-o d"),  # rules 3, 9 and 10
        ("da ba ac bc", "d o-> a, b o-> a, a --> c, b --> c"),  # rule 4
        ("da Ha Hb ac Ib Ic", "d o-> a, a <-> b, a --> c, b <-> c"),
        # Selection on W to Z: rules 5 to 7.
        ("aW bW bX cX cY dY dZ aZ ae ef", "a --- b, b --- c, c --- d, a --- d, a --o e, e --o f"),
    ],
)
def test_known_pags(arcs, expected):
    dag = nx.DiGraph(arcs.split())
    pag = sm.learn_pag(sorted(filter(str.islower, dag)), oracle(dag, set(dag) & set("WXYZ")))
    edges = [edge.split() for edge in expected.split(", ")]
    assert pag.number_of_edges() == len(edges)
    assert [[a, pag.symbol(a, b), b] for a, _, b in edges] == edges


def test_a_pag_prints_and_pickles():
    pag = sm.learn_pag(["c", "a", "b"], oracle(nx.DiGraph(["ac", "bc"])))
    printed = str(pickle.loads(pickle.dumps(pag)))
    assert printed == "PAG of 3 variables and 2 edges\n  a o-> c\n  b o-> c"


@pytest.mark.parametrize("learn", [sm.learn_cpdag, sm.learn_pag])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "g2"}, "'x' is continuous"),
        ({"test": "fisher_z"}, "'label' holds labels"),
        ({"test": "t"}, "must be one of"),
        ({"test": lambda x, y, given: None}, "p-value"),
        ({"test": lambda x, y, given: math.nan}, "p-value"),
        ({"alpha": 5}, "alpha"),
        ({"max_given": -1}, "max_given"),
    ],
)
def test_bad_tests(learn, options, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        learn(pd.DataFrame({"x": np.sqrt(range(30)), "label": list("abc") * 10}), **options)


@pytest.mark.parametrize("test", ["g2", "fisher_z"])
@pytest.mark.parametrize("n_given", [0, 1, 2])
def test_tests_run_together_are_those_run_alone(test, n_given):
    rng = np.random.default_rng(n_given)
    cause = rng.integers(3, size=400)
    frame = pd.DataFrame({n: (cause + rng.integers(n, size=400)) // 2 for n in range(2, 8)})
    run = choose_test(test, Table.of(frame), np.arange(400))
    columns = np.array(list(itertools.permutations(range(6), 2 + n_given)))
    alone = [run(x, y, given) for x, y, *given in columns.tolist()]
    assert run.many(columns) == pytest.approx(alone, rel=1e-9, abs=1e-300)
