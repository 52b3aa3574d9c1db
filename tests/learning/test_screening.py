"""Masks of columns, and frames that hold something other than observations."""

import numpy as np
import pandas as pd
import pytest

import symmotbf as sm

RNG = np.random.default_rng(0)
AGE = RNG.uniform(18, 70, 400)
FRAME = pd.DataFrame(
    {"age": AGE, "pressure": RNG.normal(100 + 0.6 * AGE, 5), "visits": RNG.integers(0, 4, 400)}
)


def kinds(frame, **options):
    return sm.column_types(frame, **options).kind.tolist()


def spoiled(column, code, rows=6, frame=FRAME):
    return frame.assign(**{column: frame[column].mask(frame.index < rows, code)})


@pytest.mark.parametrize(
    "mask",
    [
        [False, True, False],
        FRAME.columns == "pressure",
        pd.Series([False, True, False]),
        (FRAME.mean() > 100).sort_values(),
    ],
)
def test_a_mask_picks_columns(mask):
    frame = FRAME.round()
    assert kinds(frame, discrete=mask, continuous=["age", "visits"]) == [
        "continuous",
        "discrete",
        "continuous",
    ]
    for variable in (
        sm.fit(frame, [], discrete=mask).variables["pressure"],
        sm.fit(frame, [], discrete=mask, prior=frame).variables["pressure"],
        sm.fit_conditional(frame, "pressure", [], discrete=mask).child,
        sm.MoTBFImputer(structure=[], discrete=mask).fit(frame).network_.variables["pressure"],
    ):
        assert list(variable.states) == sorted(set(frame.pressure))


def test_a_mask_is_not_taken_for_the_columns_0_and_1():
    frame = pd.DataFrame([[0, 1, 0], [1, 0, 1]] * 5)
    assert kinds(frame, continuous=[False, False, True]) == ["discrete", "discrete", "continuous"]
    with pytest.raises(sm.SymMoTBFError, match="each of the 3 columns, and this one has 2"):
        sm.fit(frame, continuous=[True, False])
    named = frame[[0, 1]].set_axis([False, True], axis=1)
    assert kinds(named, continuous=[True]) == ["discrete", "continuous"]


@pytest.mark.parametrize("twins", [(1, "1"), (1.0, "1"), (2.5, " 2.50"), (True, "TRUE")])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_value_and_its_text_are_not_two_states(twins, dtype):
    frame = pd.DataFrame({"x": pd.Series([*twins, "none"] * 5, dtype=dtype)})
    with pytest.raises(sm.SymMoTBFError, match=f"holds both {twins[0]!r} and {twins[1]!r}"):
        sm.fit(frame, discrete="x")
    assert sm.fit(frame[frame.index % 3 != 1].astype(object)).variables["x"].states[1] == "none"


@pytest.mark.parametrize(
    "matrix",
    [
        FRAME.corr(),
        FRAME.cov(),
        FRAME[["age", "pressure"]].corr(),
        FRAME.corr().round(2).reset_index(),
        FRAME.corr().where(np.tri(3, dtype=bool)),
        FRAME.assign(constant=1).corr(),
        pd.DataFrame(np.corrcoef(FRAME.T)),
    ],
)
@pytest.mark.parametrize("learn", [sm.fit, sm.learn_cpdag, sm.learn_pag, sm.learn_structure])
def test_a_matrix_of_correlations_is_not_read_as_rows(matrix, learn):
    with pytest.raises(sm.SymMoTBFError, match="correlation or covariance matrix"):
        learn(matrix)


def test_square_tables_are_data_and_a_test_may_use_a_matrix():
    assert len(sm.fit(FRAME[:3])) == len(sm.fit(pd.DataFrame(np.eye(3)))) == 3
    r = FRAME.corr()
    graph = sm.learn_cpdag(r, lambda x, y, given: abs(r[x][y]) < 0.2)
    assert set(graph.edges) == {("age", "pressure"), ("pressure", "age")}


@pytest.mark.parametrize("at", [0, 123, 400])
def test_a_row_of_totals_is_named_wherever_it_is(at):
    frame = FRAME.assign(a=AGE / 2, b=AGE / 3, c=AGE / 4)
    totals = frame.agg({n: "sum" if n in ("age", "visits") else "mean" for n in frame})
    frame = pd.concat([frame[:at], totals.to_frame("All").T, frame[at:]])
    with pytest.raises(sm.SymMoTBFError, match=r"row 'All' holds the sum .* 'age', 'visits'; drop"):
        sm.fit(frame)


@pytest.mark.parametrize("code", [-999, -99, 999, 9999, 99999, -9999, 999.9, 9998, -888])
@pytest.mark.parametrize("dtype", [float, "float32", "Float64", object])
def test_a_code_for_missing_is_named(code, dtype):
    frame = spoiled("age", code).astype({"age": dtype})
    for learn in sm.fit, sm.learn_cpdag, sm.fit_joint, sm.MoTBFImputer().fit:
        with pytest.raises(sm.SymMoTBFError, match=f"'age' holds {code} in 6 rows.* with NaN"):
            learn(frame)
    assert kinds(frame)[0] == "refused"


def test_several_codes_are_named_together():
    with pytest.raises(sm.SymMoTBFError, match="holds -999, -99 in 9 rows"):
        sm.fit(spoiled("visits", -99, 3, spoiled("visits", -999, 9)))


@pytest.mark.parametrize("option", [{"continuous": "age"}, {"domain": {"age": (-1000, 100)}}])
def test_a_user_may_keep_what_looks_like_a_code(option):
    bn = sm.fit(spoiled("age", -999, 40)[["age"]], **option)
    assert bn.query("age").cdf(0) == pytest.approx(0.1, abs=0.01)


def test_wild_values_caps_and_prices_are_no_codes():
    for frame in (
        spoiled("pressure", 99999, rows=1),
        spoiled("age", 99),
        spoiled("pressure", 1e7),
        FRAME.assign(visits=np.array([0, 9, 19, 99])[FRAME.visits]),
    ):
        assert len(sm.fit(frame, [])) == 3
