import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from pytest import approx
from sympy import Rational

import symmotbf as sm
from symmotbf.algebra.basis import Basis
from symmotbf.model.cpds.tree import Split

A, B = sm.Discrete("a", ["no", "yes"]), sm.Discrete("b", [1, 2, 3])
X, Y = sm.Continuous("x", 0, 1), sm.Continuous("y", 0, 1)
x, y = X.symbol, Y.symbol
HALVES = [[0.5, 0.5]] * 3

REFUSED = {
    "cycle in the network: 'a' -> 'b' -> 'a'": lambda: sm.BayesianNetwork(
        [sm.TabularCPD(A, HALVES, [B]), sm.TabularCPD(B, [[1, 0, 0]] * 2, [A])]
    ),
    "'b', a parent of 'a', has no CPD": lambda: sm.BayesianNetwork([sm.TabularCPD(A, HALVES, [B])]),
    "name 'a' twice": lambda: sm.BayesianNetwork([sm.TabularCPD(A, [1, 0])] * 2),
    "has the parent Discrete": lambda: sm.BayesianNetwork(
        [sm.TabularCPD(A, HALVES, [B]), sm.TabularCPD(sm.Discrete("b", [3, 2, 1]), [1, 0, 0])]
    ),
    "uses the variable 'x', which is not among its parents": lambda: sm.BayesianNetwork(
        [sm.ExpressionCPD(X, 1), sm.ExpressionCPD(Y, 1 + x * (2 * y - 1))]
    ),
    "'a' is negative: it is -0.1 at a='yes'": lambda: sm.TabularCPD(A, [1.1, -0.1]),
    "'a' does not normalise: its total given b=2 is 0.9": lambda: sm.TabularCPD(
        A, [[1, 0], [0.5, 0.4], [0, 1]], [B]
    ),
    r"shape \(3, 2\)": lambda: sm.TabularCPD(A, [0.5] * 6, [B]),
    "no entry for b=3": lambda: sm.TabularCPD(A, {1: [1, 0], 2: [1, 0]}, [B]),
    "4 is not a state of 'b'": lambda: sm.TabularCPD(A, {4: [1, 0]}, [B]),
    "must be finite": lambda: sm.TabularCPD(A, [np.nan, 1]),
    "'x' is continuous": lambda: sm.TabularCPD(A, HALVES, [X]),
    "not 'b'": lambda: sm.TabularCPD(A, HALVES, ["b"]),
    "'y' does not normalise": lambda: sm.ExpressionCPD(Y, 2 * x * y, [X]),
    "'t' does not normalise.*diverges": lambda: sm.ExpressionCPD(sm.Continuous("t"), 1),
    "negative.* at x=0.3337": lambda: sm.ExpressionCPD(X, (x - 0.3337) ** 2 - 1e-8),
    "negative.* at x=1, y=0": lambda: sm.ExpressionCPD(Y, 1 + 1.01 * x * (2 * y - 1), [X]),
    "cuts of 'b' must rise": lambda: sm.ThresholdCPD(B, X, [0.7, 0.2]),
    "3 states for 2 intervals": lambda: sm.ThresholdCPD(B, X, [0.5]),
    "low < high": lambda: sm.Continuous("z", 1, 1),
    "state 1 more than once": lambda: sm.Discrete("z", [1, 1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_model_is_named(message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        REFUSED[message]()


def test_rows_by_dict_equal_rows_by_position():
    by_dict = sm.TabularCPD(A, {3: [0, 1], (1,): {"no": 0.3, "yes": 0.7}, 2: [1, 0]}, [B])
    assert by_dict.probabilities.tolist() == [[0.3, 0.7], [1, 0], [0, 1]]


def test_a_threshold_puts_its_cut_in_the_upper_interval():
    bn = sm.BayesianNetwork([sm.ThresholdCPD(B, X, [0.25, 0.5]), sm.ExpressionCPD(X, 2 * x)])
    assert [bn.query("b", {"x": value}).mode() for value in (0.1, 0.25, 0.5, 1)] == [1, 2, 3, 3]
    assert bn.exact().query("b")[2] == Rational(3, 16)
    assert list(bn.graph.edges) == [("x", "b")]


def test_a_tree_agrees_with_its_dense_potential():
    tree = Split(0, 0.4, 0, Split(1, frozenset({0, 2}), 1, Split(0, 0.8, 0, 2)))
    leaves = np.array([[2.0, 0], [0, 2], [1, 1]])
    cpd = sm.TreeCPD(Y, [X, B], tree, leaves, Basis((0.0, 1.0), (((0.0, 1),),)), 3, 10)
    rows = {"x": np.array([0.1, 0.4, 0.5, 0.9]), "b": np.array([1, 0, 1, 1]), "y": np.full(4, 0.25)}
    assert np.exp(cpd.log_density(rows)) == approx([1.5, 0.5, 1.5, 1])
    assert cpd.potential(rows | {"b": rows["b"] + 1}) == approx([1.5, 0.5, 1.5, 1])
    assert cpd.exact().potential.marginalize("y") == sm.Potential(1, [X, B])
    assert "2*y      if 0.4 <= x <= 1 and b in {1, 3} and 0 <= y <= 1" in str(cpd)


def test_exact_reads_decimals_and_normalises():
    bn = sm.BayesianNetwork(
        [
            sm.TabularCPD(B, [0.3333333] * 3),
            sm.ExpressionCPD(X, 0.9 + 0.3 * x**2),
            sm.ExpressionCPD(Y, sm.Potential(1 + x * (y**2 - 1 / 3), [X, Y]), [X]),
        ]
    ).exact()
    assert bn.query("b")[1] == Rational(1, 3)
    assert bn["x"].potential == sm.Potential(Rational(9, 10) + Rational(3, 10) * x**2, [X])
    assert bn["y"].potential.marginalize("y") == sm.Potential(1, [X])


def test_networks_and_answers_pickle_and_do_not_change():
    bn = sm.BayesianNetwork(
        [sm.ExpressionCPD(X, sympy.exp(x) / (sympy.E - 1)), sm.ThresholdCPD(A, X, [Rational(1, 2)])]
    )
    answer = bn.query("x", {"a": "yes"})
    for copy in pickle.loads(pickle.dumps(bn)), pickle.loads(pickle.dumps(sm.ShenoyShafer(bn))):
        assert copy.query("x", {"a": "yes"}) == pickle.loads(pickle.dumps(answer))
    bn.graph.clear()
    assert len(bn.graph) == 2
    with pytest.raises(AttributeError):
        bn["a"].parents = ()
    with pytest.raises(TypeError):
        bn.variables["a"] = B


def test_pandas_labels_are_read_or_refused():
    by_label = pd.DataFrame({"yes": [0.9, 0.3, 0.5], "no": [0.1, 0.7, 0.5]}, index=[2, 1, 3])
    table = sm.TabularCPD(A, by_label, [B])
    assert table.probabilities.tolist() == [[0.7, 0.3], [0.1, 0.9], [0.5, 0.5]]
    assert (
        sm.TabularCPD(A, table.to_frame().reset_index(drop=True), [B]).potential == table.potential
    )
    z, w = sm.Continuous("z"), sm.Continuous("w")
    assert sm.GaussianCPD(z, pd.Series({"yes": 5, "no": 0}), 1, parents=[A]).intercept.tolist() == [
        0,
        5,
    ]
    with pytest.raises(sm.SymMoTBFError, match="labels"):
        sm.GaussianCPD(z, 0, 1, pd.Series({"x": 1, "w": 2}), [w, X])


def test_intervals_and_single_precision_find_their_states():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"cut": pd.cut(rng.random(80), 3), "single": rng.choice([0.1, 0.2], 80).astype("float32")}
    )
    bn = sm.fit(frame)
    assert bn.variables["single"].states == (0.1, 0.2)
    assert np.isfinite(bn.logpdf(frame)).all()
    assert bn.query("single", frame.iloc[0]).mode() == approx(frame["single"][0])
    gappy = frame.assign(cut=frame["cut"].mask(frame.index == 0))
    assert bn.impute(gappy)["cut"].dtype == frame["cut"].dtype


def test_a_text_state_can_be_substituted():
    expr = sm.TabularCPD(A, [0.25, 0.75]).potential.expr
    assert [expr.subs(A.symbol, state) for state in A.states] == [0.25, 0.75]


def test_an_exact_learned_network_has_a_standard_deviation():
    rng = np.random.default_rng(0)
    a = rng.gamma(2, size=150)
    bn = sm.fit(pd.DataFrame({"a": a, "b": a + rng.normal(size=150)}))
    exact = bn.exact().query("a", {"b": 2})
    assert float(exact.std()) == approx(bn.query("a", {"b": 2}).std(), rel=1e-9)
    assert "cases" in exact.latex()


@pytest.mark.parametrize("size", [3, 10, 49])
def test_a_level_that_a_gap_meets_to_rounding_is_where_it_starts(size):
    x = sm.Continuous("x", 0, 2 * size)
    steps = [(1 / size, (x.symbol >= 2 * i) & (x.symbol < 2 * i + 1)) for i in range(size)]
    pieces = sympy.Piecewise(*steps, (0, True), evaluate=False)
    d = sm.BayesianNetwork([sm.ExpressionCPD(x, pieces)]).query("x")
    assert d.icdf(np.arange(1, size) / size) == pytest.approx(np.arange(1, 2 * size - 2, 2))


def test_a_limit_that_loses_mass_is_refused():
    rate, wait = sympy.Symbol("rate", positive=True), sm.Continuous("wait", 0)
    density = (rate * sympy.exp(-rate * wait.symbol) + sympy.exp(-wait.symbol)) / 2
    answer = sm.BayesianNetwork([sm.ExpressionCPD(wait, density)]).query("wait")
    with pytest.raises(sm.SymMoTBFError, match=r"mass is 0\.5, not 1"):
        answer.subs({rate: 0})
