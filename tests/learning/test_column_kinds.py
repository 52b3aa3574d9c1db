"""Frames as users have them: how columns are typed, and what is refused."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import symmotbf as sm

RNG = np.random.default_rng(0)
N = 120
NOISE = RNG.normal(size=N)
LIKERT = RNG.integers(1, 6, N)
GAPS = np.arange(N) % 9 == 0


def with_gaps(values, dtype):
    return pd.Series(values, dtype=dtype).mask(GAPS)


@pytest.mark.parametrize(
    ("column", "states"),
    [
        (LIKERT, (1, 2, 3, 4, 5)),
        (with_gaps(LIKERT, float), (1, 2, 3, 4, 5)),
        (with_gaps(LIKERT, "Int64"), (1, 2, 3, 4, 5)),
        (with_gaps(LIKERT, "int8[pyarrow]"), (1, 2, 3, 4, 5)),
        (with_gaps(LIKERT, object), (1, 2, 3, 4, 5)),
        (np.where(LIKERT > 4, 1, 0.48), (0.48, 1.0)),
        (LIKERT > 2, (False, True)),
        (with_gaps(LIKERT > 2, "boolean"), (False, True)),
        (with_gaps(LIKERT > 2, "bool[pyarrow]"), (False, True)),
        (with_gaps(LIKERT > 2, object), (False, True)),
        (with_gaps(np.where(LIKERT > 2, "b", "a"), "string"), ("a", "b")),
        (with_gaps(np.where(LIKERT > 2, "b", "a"), pd.ArrowDtype(pa.string())), ("a", "b")),
        (
            pd.Categorical(np.where(LIKERT > 2, "hi", "lo"), ["lo", "mid", "hi"]),
            ("lo", "mid", "hi"),
        ),
        (pd.cut(LIKERT, [0, 2, 5]), (pd.Interval(0, 2), pd.Interval(2, 5))),
        ([0, "1", 2] * 40, (0, 2, "1")),
        (np.full(N, 2.5), (2.5,)),
    ],
)
def test_states_keep_their_python_types(column, states):
    frame = pd.DataFrame({"x": NOISE, "y": column})
    network = sm.fit(frame, [("y", "x")])
    learned = network.variables["y"].states
    assert learned == states == sm.column_types(frame).states["y"]
    assert list(map(type, learned)) == list(map(type, states))


@pytest.mark.parametrize("dtype", ["float32", "Float64", "float64[pyarrow]", object])
def test_numbers_of_any_dtype_are_continuous(dtype):
    frame = pd.DataFrame({"x": with_gaps(NOISE, dtype)})
    row = sm.column_types(frame).loc["x"]
    assert (row.kind, row.gaps) == ("continuous", GAPS.sum())
    assert sm.fit(frame).query("x").mean() == pytest.approx(NOISE[~GAPS].mean(), abs=0.05)


REFUSED = [
    ([f"{x:.1f}".replace(".", ",") for x in 1.5 + LIKERT], "numbers as text.*,5"),
    (["T", *(f"{abs(x):.2f}" for x in NOISE[1:])], "numbers as text.*'T'"),
    (["T", *np.abs(NOISE[1:])], "numbers as text.*'T'"),
    ([f"case-{i}" for i in range(N)], "ID.*'case-0'"),
    (np.arange(N), "ID"),
    (pd.date_range("2020", periods=N), "2020-01-01"),
    (pd.date_range("2020", periods=N).strftime("%Y-%m-%d"), "dates.*2020-01-01"),
    ([datetime.date(2020, 1, 1 + i % 2) for i in range(N)], "date.*2020-01-01"),
    (pd.to_timedelta(LIKERT, "D"), "Timedelta"),
    ([[1, 2]] * N, r"\[1, 2\]"),
    (NOISE + 1j, "complex"),
    (np.append(NOISE[1:], -np.inf), "-inf"),
]


@pytest.mark.parametrize(("column", "message"), REFUSED)
def test_a_bad_column_is_named_with_a_value(column, message):
    frame = pd.DataFrame({"x": NOISE, "bad": column})
    assert sm.column_types(frame).kind.tolist() == ["continuous", "refused"]
    with pytest.raises(sm.SymMoTBFError, match=f"'bad'.*{message}"):
        sm.fit(frame)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame({"x": [1.0]}), {}, "two rows"),
        (pd.DataFrame(index=[1, 2]), {}, "no column"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), {}, "two columns are named 'a'"),
        (np.zeros((3, 3)), {}, "DataFrame"),
        (pd.DataFrame({"x": NOISE}), {"discrete": ["z"]}, "no column 'z'"),
        (pd.DataFrame({"x": NOISE}), {"discrete": "x", "continuous": "x"}, "both"),
        (pd.DataFrame({"x": ["a", "b"]}), {"continuous": ["x"]}, "'a'"),
        (pd.DataFrame({"x": NOISE}), {"domain": {"x": (0, 9)}}, "outside its domain"),
        (pd.DataFrame({"x": NOISE}), {"domain": (0, 9)}, "mapping"),
        (pd.DataFrame({"x": LIKERT}), {"domain": {"x": (0, 9)}}, "discrete"),
        (pd.DataFrame({"x": NOISE}), {"basis": "wavelet"}, "basis"),
        (pd.DataFrame({"x": NOISE}), {"pseudocount": -1}, "pseudocount"),
        (pd.DataFrame({"x": NOISE}), {"max_intervals": 0}, "max_intervals"),
        (pd.DataFrame({"x": NOISE}), {"n_jobs": 0}, "n_jobs"),
        (pd.DataFrame({"x": NOISE}), {"structure": [], "max_parents": 1}, "given structure"),
    ],
)
def test_bad_frames_and_options(frame, options, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.fit(frame, **options)


def test_an_empty_column_is_left_out():
    with pytest.warns(UserWarning, match="'nothing'"):
        network = sm.fit(pd.DataFrame({"x": NOISE, "nothing": None}))
    assert list(network.variables) == ["x"]


def test_states_spelt_alike_are_named():
    frame = pd.DataFrame({"sex": ["Male", "male ", "MALE", "female"] * 5})
    with pytest.warns(UserWarning, match="'sex'.*'MALE', 'Male', 'male '"):
        sm.fit(frame)


def test_declared_kinds_override_the_values():
    frame = pd.DataFrame({"t": np.arange(N), "score": LIKERT, "n": np.arange(N) % 30})
    variables = sm.fit(frame, continuous=["t", "score"], discrete=["n"]).variables
    assert variables["t"].atoms == ()
    assert variables["score"].atoms == (1, 2, 3, 4, 5)
    assert variables["n"].states == tuple(range(30))


def test_any_text_or_integer_names_a_column():
    names = ["a b", "cost ($)", "lambda", 0, "âge"]
    frame = pd.DataFrame({name: NOISE + RNG.normal(size=N) for name in names})
    network = sm.fit(frame, "[a b][0|a b][lambda|0:cost ($)]")
    assert list(network.variables) == names
    assert set(network.graph.edges) == {("a b", 0), (0, "lambda"), ("cost ($)", "lambda")}


@pytest.mark.parametrize("kind", [pa.null(), pa.string_view(), pa.uint8(), pa.list_(pa.int32())])
def test_an_arrow_column_of_gaps_is_empty_and_can_be_imputed(kind):
    frame = pd.DataFrame({"x": pd.Series([None] * 3, dtype=pd.ArrowDtype(kind))})
    assert sm.column_types(frame).kind["x"] == "empty"
    bn = sm.BayesianNetwork([sm.GaussianCPD(sm.Continuous("x"), -2.0, 1)])
    assert bn.impute(frame).x.tolist() == [-2.0] * 3


def test_arrow_decimals_with_gaps_score_as_floats_do():
    floats = pd.DataFrame({"x": [0.25, None, -1.5]})
    decimals = floats.astype(pd.ArrowDtype(pa.decimal128(6, 2)))
    bn = sm.BayesianNetwork([sm.GaussianCPD(sm.Continuous("x"), 0, 1)])
    assert bn.logpdf(decimals).tolist() == bn.logpdf(floats).tolist()


def test_a_row_of_totals_is_named_by_every_learner():
    frame = pd.DataFrame({"x": np.random.default_rng(0).gamma(2, size=140), "k": [0, 1, 2, 3] * 35})
    totalled = pd.concat([frame, frame.sum().round(3).to_frame().T], ignore_index=True)
    for learn in (
        sm.fit,
        sm.fit_joint,
        sm.learn_structure,
        sm.MoTBFImputer().fit,
        lambda rows: sm.fit(rows[["k"]]),
        lambda rows: sm.fit(rows, prior=frame),
        lambda rows: sm.fit(rows.reindex(range(143))),
        lambda rows: sm.fit_em(sm.fit(frame[["x"]]), rows),
    ):
        with pytest.raises(sm.SymMoTBFError, match="drop that row of totals"):
            learn(totalled)
        with pytest.raises(sm.SymMoTBFError, match="drop that row of totals"):
            learn(totalled[::-1])
    assert len(sm.fit(totalled, continuous=["x", "k"])) == 2
    assert len(sm.fit(pd.DataFrame({"x": 2.0 ** np.arange(40)}))) == 1
