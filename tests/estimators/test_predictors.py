import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import symmotbf as sm


def test_the_posterior_is_near_that_of_bayes_rule():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.5
    model = sm.MoTBFClassifier().fit(rng.normal(2.0 * y - 1)[:, None], y)
    x = np.linspace(-2, 2, 21)
    assert_allclose(model.predict_proba(x[:, None])[:, 1], expit(2 * x), atol=0.05)


def test_the_default_sees_a_class_in_the_difference_of_two_features():
    rng = np.random.default_rng(0)
    size, y = rng.normal(size=600), rng.random(600) < 0.5
    X = np.column_stack([size, size + 0.5 * y + rng.normal(scale=0.1, size=600)])
    assert cross_val_score(sm.MoTBFClassifier(), X, y, cv=2).mean() > 0.9
    assert cross_val_score(sm.MoTBFClassifier("naive_bayes"), X, y, cv=2).mean() < 0.65


def test_means_and_intervals_follow_a_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (3000, 1))
    y = np.sin(x[:, 0]) + rng.normal(scale=0.3, size=3000)
    model = sm.MoTBFRegressor().fit(x[:1500], y[:1500])
    assert np.abs(model.predict(x) - np.sin(x[:, 0])).mean() < 0.08
    low, high = model.predict_interval(x[1500:], 0.8).T
    assert np.mean((low < y[1500:]) & (y[1500:] < high)) == pytest.approx(0.8, abs=0.05)


def test_a_target_of_few_values_has_a_mean_and_an_interval():
    X = pd.DataFrame({"group": ["a"] * 200 + ["b"] * 200})
    model = sm.MoTBFRegressor().fit(X, [0, 1] * 100 + [1, 5] * 100)
    assert_allclose(model.predict(X.iloc[[0, -1]]), [0.5, 3], atol=0.05)
    assert_array_equal(model.predict_interval(X.iloc[[0, -1]], 0.8), [[0, 1], [1, 5]])


def test_mixed_frames_in_pipelines_and_searches(mixed):
    y = mixed.pop("size")
    assert cross_val_score(sm.MoTBFRegressor(), mixed, y, cv=2).min() > 0.85
    steps = make_pipeline(sm.MoTBFImputer(), sm.MoTBFClassifier()).set_output(transform="pandas")
    grid = {"motbfclassifier__structure": ["tan", "naive_bayes"]}
    search = GridSearchCV(steps, grid, cv=2, refit=False, error_score="raise")
    assert search.fit(mixed, np.where(y > 0, "up", "down")).best_score_ > 0.88


def test_frames_arrays_and_lists_agree_with_the_network(mixed):
    y = mixed.pop("size") > 0
    model = sm.MoTBFClassifier("tan").fit(mixed, y)
    expected = model.network_.predict_proba(mixed, "size")
    assert_allclose(model.predict_proba(mixed), expected)
    plain = mixed.drop(columns="category")
    expected = model.fit(plain, y).predict_proba(plain)
    plain["float32"] = [float(str(x)) for x in plain["float32"].to_numpy()]  # as they are read
    array = plain.astype(object).where(plain.notna(), np.nan).to_numpy()
    for X in (array, array.tolist(), pd.DataFrame(array)):
        assert_allclose(model.fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("dtype", ["str", "string", "category", "Int64", "boolean", object])
def test_labels_come_back_as_they_were_given(dtype):
    labels = {"Int64": [7, 3], "boolean": [True, False]}.get(dtype, ["b", "a"])
    y = pd.Series(labels * 20, dtype=dtype)
    X = np.array([[0.0], [1.0]] * 20)
    model = sm.MoTBFClassifier().fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert model.classes_.tolist() == sorted(labels)


@pytest.mark.parametrize(
    ("column", "new", "read_as"),
    [("text", "huge", None), ("count", 9, 3), ("count", 1.2, 1), ("category", "xl", None)],
)
def test_unseen_labels_are_gaps_and_unseen_counts_are_the_nearest(mixed, column, new, read_as):
    y = mixed.pop("size") > 0
    model = sm.MoTBFClassifier("naive_bayes").fit(mixed, y)
    expected = model.network_.predict_proba(mixed.assign(**{column: read_as}), "size")
    assert_allclose(model.predict_proba(mixed.assign(**{column: new})), expected)


def test_a_trend_goes_on_for_half_the_range_and_within_the_domain():
    x = np.random.default_rng(0).exponential(size=(200, 1))
    model = sm.MoTBFRegressor().fit(x, 3 * x[:, 0])
    found = model.predict([[-5], [1.2 * x.max()], [1e300]])
    assert_allclose(found, [0, 3.6 * x.max(), 4.5 * x.max()], 0.01, 0.01)


def test_an_impossible_row_gets_the_prior():
    X = pd.DataFrame({"a": ["on", "off"] * 20})
    model = sm.MoTBFClassifier().fit(X, [0, 1] * 20)
    a, target = model.network_.variables["a"], model.network_.variables["target"]
    always_off = sm.TabularCPD(a, [[1, 0], [1, 0]], [target])
    model.network_ = sm.BayesianNetwork([sm.TabularCPD(target, [0.3, 0.7]), always_off])
    assert_allclose(model.predict_proba(X[:1]), [[0.3, 0.7]])


@pytest.mark.parametrize("model", [sm.MoTBFClassifier(), sm.MoTBFRegressor()])
def test_awkward_columns_do_not_break_a_fold(model):
    rng = np.random.default_rng(0)
    y = pd.Series(rng.integers(2, size=120), name="y")
    X = pd.DataFrame(
        {
            "y": y + rng.normal(scale=0.1, size=120),
            "Y_": "constant",
            "id": rng.permutation(120),
            "name": [f"person {n}" for n in range(120)],
            "day": pd.date_range("2020-01-01", periods=120),
            "empty": np.nan,
            "once": [1.5] + [np.nan] * 119,
            "rare": [2.5] + [0] * 119,
        }
    )
    with pytest.warns(UserWarning, match="column '(name|day|empty|once)' is left out"):
        predicted = cross_val_predict(model.set_params(continuous=["rare"]), X, y, cv=3)
    assert np.abs(predicted - y).mean() < 0.05


def test_a_given_structure_and_columns_by_position():
    X = np.column_stack([np.arange(60) % 30, np.arange(60) % 3])
    model = sm.MoTBFClassifier([("x0", "target")], discrete=[0], continuous=["x1"])
    network = model.fit(X, X[:, 0] % 2).network_
    assert list(network.graph.edges) == [("x0", "target")]
    assert isinstance(network.variables["x0"], sm.Discrete)
    assert isinstance(network.variables["x1"], sm.Continuous)


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [[0], [np.inf]], [0, 1], "'x0' holds infinity"),
        ({}, [[0], [1]], ["a", None], "y contains NaN"),
        ({"structure": "forest"}, [[0], [1]], [0, 1], "'forest'"),
        ({"discrete": [4]}, [[0], [1]], [0, 1], "4"),
        ({"continuous": [0]}, [["a"], ["b"]], [0, 1], "cannot be continuous"),
    ],
)
def test_bad_input_is_named(options, X, y, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.MoTBFClassifier(**options).fit(X, y)


def test_text_among_new_numbers_is_named():
    model = sm.MoTBFRegressor().fit(np.arange(30.0)[:, None], np.arange(30))
    with pytest.raises(sm.SymMoTBFError, match="'x0' must hold numbers"):
        model.predict([["many"]])


def test_a_frame_of_many_columns_raises_no_warning_from_pandas():
    rng = np.random.default_rng(0)
    features = rng.integers(2, size=(60, 120))
    model = sm.MoTBFClassifier(structure="naive_bayes").fit(features, features[:, 0])
    assert model.score(features, features[:, 0]) > 0.9
