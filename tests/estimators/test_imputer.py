import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import symmotbf as sm


def test_only_gaps_change_and_dtypes_are_kept(mixed):
    before = mixed.copy()
    filled = sm.MoTBFImputer().fit_transform(mixed)
    assert not filled.isna().any(axis=None)
    assert_frame_equal(filled.mask(mixed.isna().to_numpy()), before)
    assert_frame_equal(mixed, before)
    gaps = filled[mixed["float"].isna().to_numpy()]
    assert (gaps["float"] - gaps["size"]).abs().mean() < 0.2


def test_means_and_draws_match_a_gaussian_conditional():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
    imputer = sm.MoTBFImputer().fit(X)
    rows = np.tile([1.0, np.nan], (4000, 1))
    assert imputer.transform(rows[:1])[0, 1] == pytest.approx(0.8, abs=0.07)
    draws = imputer.set_params(sample_posterior=True, random_state=0).transform(rows)
    assert (draws[:, 1].mean(), draws[:, 1].std()) == pytest.approx((0.8, 0.6), abs=0.07)
    assert_array_equal(draws, imputer.transform(rows))


def test_new_labels_and_extreme_values_pass_through(mixed):
    imputer = sm.MoTBFImputer().fit(mixed)
    odd = {"text": "huge", "count": 9, "size": 1e6}
    filled = imputer.transform(mixed.assign(**odd))
    assert not filled.isna().any(axis=None)
    assert filled[list(odd)].drop_duplicates().to_dict("records") == [odd]


@pytest.mark.parametrize("dtype", [float, object, "string", "category"])
def test_a_row_of_gaps_is_filled_whatever_its_dtype(mixed, dtype):
    imputer = sm.MoTBFImputer().fit(mixed)
    row = imputer.transform(pd.DataFrame(np.nan, [0], mixed.columns).astype(dtype)).iloc[0]
    assert row["category"] == "m" and row["text"] in ("big", "small")
    assert isinstance(row["flag"], bool | np.bool_)
    assert row["size"] == pytest.approx(mixed["size"].mean(), abs=0.1)


def test_columns_outside_the_network_are_kept_and_filled():
    names = [None, "twice", "twice", *(f"person {n}" for n in range(27))]
    X = pd.DataFrame({"name": names, "empty": np.nan, "x": np.linspace(0, 1, 30)})
    with pytest.warns(UserWarning, match="is left out"):
        filled = sm.MoTBFImputer().fit_transform(X)
    assert_frame_equal(filled, X.fillna({"name": "twice", "empty": 0}))


def test_set_output_names_the_columns_of_an_array():
    imputer = sm.MoTBFImputer().set_output(transform="pandas")
    filled = imputer.fit_transform(np.array([[1, 2], [1, np.nan], [1, 2]]))
    assert filled.to_dict("list") == {"x0": [1, 1, 1], "x1": [2, 2, 2]}


@pytest.mark.parametrize(("discrete", "expected"), [(None, 2), ([0], 0)])
def test_a_count_is_filled_near_its_mean_and_a_code_by_its_mode(discrete, expected):
    X = np.array([0] * 50 + [2] * 10 + [5] * 40 + [np.nan])[:, None]
    assert sm.MoTBFImputer(discrete=discrete).fit_transform(X)[-1, 0] == expected


def test_intervals_and_sparse_columns():
    values = [1, 2, 3, 4, 5, 5, np.nan]
    frame = pd.DataFrame({"cut": pd.cut(values, 2), "sparse": pd.arrays.SparseArray(values)})
    filled = sm.MoTBFImputer().fit_transform(frame)
    assert filled.notna().all(axis=None)
    assert filled["cut"].dtype == frame["cut"].dtype


def test_reordered_numbered_columns_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=[1, 2])
    with pytest.raises(sm.SymMoTBFError, match=r"\[2, 1\], but were \[1, 2\]"):
        sm.MoTBFImputer().fit(frame).transform(frame[[2, 1]])
