"""Columns that were measured on groups of rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import symmotbf as sm


def pupils(rng, n_schools, size):
    budget = rng.normal(size=n_schools)
    staff = 0.6 * budget + 0.8 * rng.normal(size=n_schools)
    school = np.repeat(np.arange(n_schools), size)
    score = 0.5 * staff[school] + rng.normal(size=len(school))
    return pd.DataFrame({"budget": budget[school], "staff": staff[school], "score": score})


@pytest.mark.parametrize("seed", range(3))
def test_a_curve_between_schools_is_that_of_one_row_for_each(seed):
    frame = pupils(np.random.default_rng(seed), 60, 25)
    network, schools = sm.fit(frame), frame.drop_duplicates("budget")
    line = np.polyfit(schools.budget, schools.staff, 1)
    for budget in np.linspace(-1.2, 1.2, 13):
        staff = network.query("staff", {"budget": budget})
        assert staff.mean() == pytest.approx(np.polyval(line, budget), abs=0.3)
        assert staff.std() == pytest.approx(0.8, rel=0.4)


def test_new_schools_are_about_as_likely_as_under_the_truth():
    rng = np.random.default_rng(3)
    network = sm.fit(pupils(rng, 50, 40), [("budget", "staff"), ("staff", "score")])
    new = pupils(rng, 400, 1)
    given_budget = network.logpdf(new) - network.logpdf(new[["budget"]])
    entropy = np.log(2 * np.pi * np.e * 0.8)
    assert given_budget.mean() == pytest.approx(-entropy, abs=0.4)


def test_a_formula_of_a_rounded_column_stays_sharp():
    age = np.random.default_rng(0).integers(20, 60, 2000)
    frame = pd.DataFrame({"age": age, "cost": (age - 35.5) ** 2 / 7})
    cost = sm.fit(frame, [("age", "cost")]).query("cost", {"age": 50})
    assert cost.mean() == pytest.approx(14.5**2 / 7, abs=0.5)
    assert cost.std() < 0.05 * frame.cost.std()


def test_a_label_of_schools_has_a_smooth_probability():
    rng = np.random.default_rng(4)
    budget = rng.normal(size=80)
    schools = pd.DataFrame({"budget": budget, "is_private": rng.random(80) < expit(1.2 * budget)})
    frame = schools.loc[schools.index.repeat(50)].reset_index(drop=True)
    network = sm.fit(frame.assign(score=rng.normal(size=len(frame))), [("budget", "is_private")])
    for budget in np.linspace(-1.2, 1.2, 13):
        found = network.query("is_private", {"budget": budget})[True]
        assert found == pytest.approx(expit(1.2 * budget), abs=0.2)


def test_a_band_of_a_rounded_column_stays_sharp():
    age = np.random.default_rng(0).integers(20, 60, 2000)
    network = sm.fit(pd.DataFrame({"age": age, "is_older": age >= 40}), [("age", "is_older")])
    assert network.query("is_older", {"age": 38})[True] < 0.05
    assert network.query("is_older", {"age": 41})[True] > 0.95
