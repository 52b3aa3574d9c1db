"""Values find their states, results come back as the user wrote them, and rows get answers."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import symmotbf as sm
from symmotbf.algebra.frames import as_floats
from tests.io.networks import peer


def pair(causes, effects=("no", "yes")):
    a, b = sm.Discrete("a", causes), sm.Discrete("b", effects)
    return sm.BayesianNetwork(
        [sm.TabularCPD(a, [0.6, 0.4]), sm.TabularCPD(b, [[0.9, 0.1], [0.2, 0.8]], [a])]
    )


@pytest.mark.parametrize(
    ("states", "value"),
    [
        (["0", "1"], 1),
        (["0", "1"], 1.0),
        (["0", "1"], True),
        (["False", "True"], np.True_),
        (["FALSE", "TRUE"], True),
        (["1", "True"], True),
        (["True", "1"], 1),
        (["0.5", "0.70"], np.float32(0.7)),
        (["9007199254740992", "9007199254740993"], 2**53 + 1),
        ([0, 1], "1"),
        ([False, True], "true"),
        ([0.5, 0.7], np.float32(0.7)),
        (["1", 1], 1),
        ([1, "1"], "1"),
        (["(0, 1]", "(1.0, inf]"], pd.Interval(1, math.inf)),
        ([pd.Interval(1, 2), pd.Interval(1, 2, "left")], "[1, 2)"),
    ],
)
def test_a_value_finds_the_second_state_everywhere(states, value):
    bn, frame = pair(states), pd.DataFrame({"a": [value]})
    found = [
        bn.query("b", {"a": value})["yes"],
        bn.query("b", {"a": {value}})["yes"],
        bn.do({"a": value}).query("b")["yes"],
        bn.do({"a": {value: 1}}).query("b")["yes"],
        bn.predict_proba(frame, "b")["yes"][0],
        bn.predict_proba(frame, "b", unseen="ignore")["yes"][0],
    ]
    assert found == approx([0.8] * 6)


def test_a_doubtful_value_is_refused():
    bn = pair(["1", "01"])
    for ask in (
        lambda: bn.query("b", {"a": 1}),
        lambda: bn.do({"a": 1}),
        lambda: bn.predict(pd.DataFrame({"a": [1]}), "b", unseen="ignore"),
    ):
        with pytest.raises(sm.SymMoTBFError, match="could be any of the states '1', '01'"):
            ask()
    with pytest.raises(sm.SymMoTBFError, match="'001' is not a state"):
        bn.query("b", {"a": "001"})
    with pytest.raises(sm.SymMoTBFError, match="two entries"):
        pair(["0", "1"]).do({"a": {"1": 0.5, 1: 0.5}})


def test_a_truth_is_the_state_that_spells_it():
    a, b = sm.Discrete("a", [0, 1]), sm.Discrete("b", ["True", "False"])
    bn = sm.BayesianNetwork([sm.TabularCPD(a, [0.3, 0.7]), sm.DeterministicCPD(b, bool, [a])])
    assert bn.query("b")["True"] == approx(0.7)


@pytest.mark.parametrize("dtypes", [{}, {"a": "Int8", "b": "boolean"}, "category", str])
def test_a_bif_answers_a_csv_in_the_csvs_own_dtypes(tmp_path, dtypes):
    pair(["0", "1"], ["False", "True"]).save(tmp_path / "pair.bif")
    bn = sm.load(tmp_path / "pair.bif")
    frame = pd.read_csv(io.StringIO("a,b\n0,False\n1,True\n1,True")).astype(dtypes)
    for name in "ab":
        pd.testing.assert_series_equal(bn.predict(frame, name), frame[name])
    gappy = frame.mask(np.array([[0, 1], [1, 0], [0, 0]], bool))
    filled = bn.impute(gappy)
    assert filled.dtypes.equals(gappy.dtypes)
    assert filled.to_numpy().tolist() == frame.to_numpy().tolist()


def test_a_state_that_the_column_lacks_is_written_as_the_others():
    bn, frame = pair(["0", "1"], ["3", "4"]), pd.DataFrame({"a": [0, 1], "b": [3, 3]})
    for rows in frame, frame.astype("category"):
        assert (bn.predict(rows, "b") == rows["b"]).tolist() == [True, False]
        assert bn.predict(rows, "b").tolist() == [3, 4]
    for placeholder in np.nan, "?", -1:
        assert bn.predict(frame.assign(b=placeholder), "b").tolist() == ["3", "4"]


@pytest.mark.parametrize("route", ["fit", "cut.json", "cut.bif", "pgmpy"])
@pytest.mark.parametrize(("bins", "right"), [(3, True), ([-math.inf, 1, 2, math.inf], False)])
def test_intervals_come_back_as_intervals(tmp_path, route, bins, right):
    level = np.arange(90) % 3
    frame = pd.DataFrame({"level": level, "band": pd.cut(level, bins, right=right)})
    bn = sm.fit(frame, [("level", "band")])
    if route == "pgmpy":
        peer("pgmpy.estimators")  # which `fit` would import, with its warnings
        model = peer("pgmpy.models").DiscreteBayesianNetwork([("level", "band")])
        bn = sm.from_pgmpy(model.fit(frame))
    elif route != "fit":
        bn.save(tmp_path / route)
        bn = sm.load(tmp_path / route)
    for rows in frame, frame[["level"]]:
        pd.testing.assert_series_equal(bn.predict(rows, "band"), frame["band"])
    assert bn.sample(5, rng=0)["band"].dtype == frame["band"].dtype
    band = frame["band"][1]
    assert bn.mpe({"level": 1})["band"] == bn.query("band", {"level": 1}).mode() == band
    assert bn.query("band")[str(band)] == bn.query("band").to_numpy()[1]
    assert str(band) in str(bn["band"]) and bn.latex() and bn._repr_html_()
    assert sm.Potential(bn.query("band").expr, [bn.variables["band"]]) == bn.query("band")


def test_intervals_of_dates_come_back_in_their_column():
    level = np.arange(40) % 2
    frame = pd.DataFrame({"level": level, "era": pd.cut(pd.to_datetime(level, unit="D"), 2)})
    pd.testing.assert_series_equal(sm.fit(frame).predict(frame, "era"), frame["era"])
    gappy = frame.assign(era=frame["era"].mask(frame.index == 0))
    pd.testing.assert_frame_equal(sm.MoTBFImputer().fit_transform(gappy), frame)


@pytest.mark.parametrize("unseen", ["error", "ignore"])
@pytest.mark.parametrize("column", [["Off", "On "], [0, 1], ["y", "n", None] * 6])
def test_a_column_in_another_code_is_refused(column, unseen):
    with pytest.raises(sm.SymMoTBFError, match=r"'a'.*recode or drop the column$"):
        pair(["off", "on"]).predict(pd.DataFrame({"a": column}), "b", unseen=unseen)


def test_one_row_with_a_new_label_is_answered_but_not_in_silence():
    with pytest.warns(UserWarning, match="whole column"):
        found = pair(["off", "on"]).predict_proba(pd.DataFrame({"a": ["dim"]}), "b", "ignore")
    assert found["yes"][0] == approx(0.6 * 0.1 + 0.4 * 0.8)


@pytest.mark.parametrize("header", ["mass g", " Mass_G ", "mass.g", "Mass (g)", "\ufeffmassG"])
def test_a_respelt_header_is_named(header):
    bn = sm.fit(pd.DataFrame({"mass_g": [1, 2] * 9, "b": ["x", "y"] * 9}))
    with pytest.raises(sm.SymMoTBFError, match="looks like the variable 'mass_g'"):
        bn.predict(pd.DataFrame({header: [1], "b": ["x"]}), "b")


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 600)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(0, 0.3, 600)})


@pytest.mark.parametrize("options", [{}, {"domain": "data"}, {"basis": "mop"}])
def test_a_row_a_little_outside_the_data_is_predicted(line, options):
    bn = sm.fit(line, [("x", "y")], **options)
    rows = pd.DataFrame({"x": [-0.5, 4.1, -999], "y": np.nan})
    edges = bn.predict(pd.DataFrame({"x": [line.x.min(), line.x.max()]}), "y")
    assert list(bn.predict(rows, "y")) == approx([*edges, np.nan], abs=0.25, nan_ok=True)
    low, high = bn.predict_interval(rows, "y").iloc[0]
    assert low < 1.1 < high
    filled = bn.impute(rows)
    assert filled["x"].equals(rows["x"]) and filled["y"].equals(bn.predict(rows, "y"))
    assert bn.logpdf(rows)[0] == -math.inf


def test_a_written_domain_is_kept():
    x = sm.Continuous("x", 0, 1)
    cut = sm.ThresholdCPD(sm.Discrete("a", [0, 1]), x, [0.5])
    bn = sm.BayesianNetwork([sm.ExpressionCPD(x, 1), cut])
    assert bn.predict(pd.DataFrame({"x": [-0.1, 0.1]}), "a").isna().tolist() == [True, False]


def test_an_intervention_overrides_the_frame(line, tmp_path):
    held = sm.fit(line, [("x", "y")]).do({"x": 1})
    assert held.predict(line, "y").to_numpy() == approx(3, abs=0.15)
    assert held.impute(line.assign(y=np.nan))["y"].to_numpy() == approx(3, abs=0.15)
    pair(["off", "on"]).do({"a": "on"}).save(tmp_path / "held.json")
    held = sm.load(tmp_path / "held.json")
    rows = pd.DataFrame({"a": ["off", "on", None], "b": None})
    assert list(held.predict_proba(rows, "b")["yes"]) == approx([0.8] * 3)
    assert held.impute(rows).to_numpy().tolist() == [["off", "yes"], ["on", "yes"], ["on", "yes"]]
    assert held.logpdf(rows)[0] == -math.inf
    certain = sm.BayesianNetwork([sm.TabularCPD(held.variables["a"], [0, 1]), held["b"]])
    assert certain.predict(rows, "b").isna().tolist() == [True, False, False]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_a_float32_cap_is_the_decimal_that_it_shows(dtype):
    x = np.minimum(np.linspace(0, 0.7 / 0.86, 1000), 0.7)
    frame = pd.DataFrame({"x": x}).astype(dtype)
    bn = sm.fit(frame)
    assert bn.variables["x"].atoms == (0.7,)
    single = np.float32(0.7)
    for value in 0.7, single, float(single), sm.Between(single, single):
        assert bn.probability({"x": value}) == approx(0.14, abs=0.002)
    for rows in frame, frame.astype(float):
        assert math.exp(bn.logpdf(rows).iloc[-1]) == approx(0.14, abs=0.002)
    assert bn.impute(frame.mask(frame < 0.1))["x"].dtype == frame["x"].dtype
    assert sm.fit_density(frame["x"]).pdf(single) == approx(0.14, abs=0.002)


def test_shortest_decimals_agree_with_printing():
    rng = np.random.default_rng(0)
    patterns = rng.integers(2**31 - 2**23, size=20_000, dtype=np.uint32).view(np.float32)
    round_ones = [*2.0 ** np.arange(-50, 30), *10.0 ** np.arange(-15, 9), 0, np.nan, -np.inf]
    x = np.concatenate([patterns, rng.normal(size=2000).round(3), round_ones], dtype=np.float32)
    np.testing.assert_array_equal(as_floats(pd.Series(x)), [float(str(value)) for value in x])
