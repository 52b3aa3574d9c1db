"""Columns of whole numbers, from a rating to a count in the thousands."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm

LAWS = {
    "rating": stats.binom(4, 0.6, loc=1),
    "few": stats.poisson(1.5),
    "thirty": stats.poisson(30),
    "ages": stats.randint(18, 70),
    "long tail": stats.nbinom(1, 0.15),
    "zero is not the mode": stats.nbinom(3, 0.3),
    "signed": stats.skellam(20, 22),
    "thousands": stats.poisson(3000),
}


@pytest.mark.parametrize("name", LAWS)
def test_probabilities_intervals_and_draws_are_those_of_whole_numbers(name):
    law = LAWS[name]
    frame = pd.DataFrame({"n": law.rvs(3000, random_state=0)})
    bn, (first, last) = sm.fit(frame), map(int, law.ppf([0.05, 0.95]))
    values = np.unique(np.linspace(first, last, 12).astype(int)).tolist()
    found = np.array([bn.probability({"n": k}) for k in values])
    assert (abs(found - law.pmf(values)) < 0.07 * np.sqrt(law.pmf(values)) + 1e-4).all()
    assert bn.logpdf(pd.DataFrame({"n": values})).tolist() == pytest.approx(np.log(found), abs=0.1)
    three = sum(bn.probability({"n": k}) for k in range(first, first + 3))
    assert bn.probability({"n": sm.Between(first, first + 2)}) == pytest.approx(three)
    rest = bn.probability({"n": sm.Between(high=first - 1)})
    assert rest + three + bn.probability({"n": sm.Between(first + 3)}) == pytest.approx(1)
    draws = bn.sample(20_000, rng=0).n
    assert (draws % 1 == 0).all()
    assert (draws == first).mean() == pytest.approx(found[0], abs=0.01)
    assert draws.mean() == pytest.approx(frame.n.mean(), abs=0.03 * law.std())
    assert draws.min() >= 0 or law.support()[0] < 0
    if law.support()[1] == np.inf:
        assert bn.probability({"n": int(frame.n.max()) + 2}) > 0
    if name == "rating":
        assert draws.max() == 5 and bn.probability({"n": 6}) == 0


def visits(size=2000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    n = rng.poisson(20 * np.exp(0.3 * x))
    return pd.DataFrame({"x": x, "n": n, "cost": rng.normal(3 * n, 5)})


def test_a_many_valued_count_keeps_its_closed_form(tmp_path):
    sm.fit(visits(), "[x][n|x][cost|n]").save(tmp_path / "bn.json")
    bn = sm.load(tmp_path / "bn.json")
    d = bn.query("n", {"x": 0.0})
    k = np.arange(10, 32)
    assert d.cdf(k) == pytest.approx(stats.poisson(20).cdf(k), abs=0.03)
    assert d.cdf(20) == d.cdf(20.9) == pytest.approx(1 - d.sf(20))
    assert d.cdf(21) - d.cdf(20) == pytest.approx(bn.probability({"n": 21}, {"x": 0.0}))
    assert d.pdf(21) == pytest.approx(d.cdf(21) - d.cdf(20), rel=0.01)
    assert d.cdf(d.median()) >= 0.5 > d.cdf(d.median() - 1)
    assert all(x % 1 == 0 for x in (*d.interval(), d.mode(), *d.sample(5), bn.mpe()["n"]))
    assert bn.query("cost", {"n": 20.5}).mean() == pytest.approx(61.5, abs=0.7)
    assert bn.probability({"n": 20.5}) == bn.probability({"n": sm.Between(20.2, 20.8)}) == 0
    both = bn.probability({"n": 20}) + bn.probability({"n": 25})
    assert bn.probability({"n": {20, 25}}) == pytest.approx(both)
    assert sm.cross_check(bn, "n", {"cost": 50.0}, size=20_000, rng=0).agrees


@pytest.mark.parametrize("rng", [None, 0])
def test_imputed_counts_are_whole_and_means_are_not(rng):
    frame = visits(400)
    bn, gappy = sm.fit(frame), frame.astype({"n": "Int64"})
    gappy.loc[::3, "n"] = pd.NA
    filled = bn.impute(gappy, rng).n
    assert filled.dtype == "Int64" and (filled - frame.n).abs().mean() < 1
    assert (bn.predict(frame, "n") % 1 != 0).all()
    assert (bn.predict_interval(frame, "n") % 1 == 0).all(axis=None)


def test_an_unseen_count_follows_its_neighbours_as_a_parent():
    rng = np.random.default_rng(0)
    n = np.repeat([0, 1, 2, 3, 4, 6], [100, 47, 30, 7, 4, 1])
    bn = sm.fit(pd.DataFrame({"n": n, "y": rng.normal(10 * n, 2)}), [("n", "y")])
    assert [bn.query("y", {"n": k}).mean() for k in (5, 7)] == pytest.approx([50, 70], abs=4)
    assert bn.query("n").mean() == pytest.approx(n.mean(), abs=0.05)
    assert bn.predict(pd.DataFrame({"n": [12]}), "y")[0] > 70
    assert sum(bn.probability({"n": k}) for k in range(-2, 40)) == pytest.approx(1)


def test_an_unseen_count_is_evidence_like_its_neighbour():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    frame = pd.DataFrame({"x": x, "n": rng.poisson(np.exp(0.5 * x))})
    bn, most = sm.fit(frame, [("x", "n")]), int(frame.n.max())
    seen, unseen = (bn.query("x", {"n": n}).mean() for n in (most, most + 1))
    assert unseen == pytest.approx(seen, abs=0.3) and unseen > 0.8


@pytest.mark.parametrize("states", [(4, 6, 8), (0, 1), (1, 2, 99), (2007, 2008, 2009)])
def test_codes_and_even_steps_gain_no_states(states):
    assert sm.fit(pd.DataFrame({"c": states * 20})).variables["c"].states == states


def test_a_declared_column_is_taken_as_it_is():
    frame = visits(300).assign(few=np.repeat([0, 1, 2, 4], [200, 70, 29, 1])).astype({"n": float})
    variables = sm.fit(frame, [], discrete=["few"], continuous=["n"]).variables
    assert variables["few"].states == (0, 1, 2, 4) and not variables["n"].is_whole


def test_whole_numbers_on_a_grid_stay_on_it(tmp_path):
    frame = pd.DataFrame({"n": 5 * np.random.default_rng(0).binomial(60, 0.4, 3000)})
    sm.fit(frame).save(tmp_path / "bn.json")
    bn = sm.load(tmp_path / "bn.json")
    assert bn.probability({"n": 120}) == pytest.approx(stats.binom(60, 0.4).pmf(24), rel=0.1)
    assert bn.probability({"n": 121}) == 0 and (bn.sample(100, rng=0).n % 5 == 0).all()
    assert bn.update(frame + 1).probability({"n": 121}) > 0


def test_the_tail_of_a_count_points_to_its_class():
    n = np.random.default_rng(0).poisson(3, 500)
    bn = sm.fit(pd.DataFrame({"is_high": n > 3, "n": n}), [("is_high", "n")])
    high = pd.DataFrame({"n": range(6, n.max() + 4)})
    assert bn.predict_proba(high, "is_high")[True].min() > 0.8


@pytest.mark.parametrize("rate", [15, 60])
def test_a_refit_follows_a_count_past_its_last_state(rate):
    rng = np.random.default_rng(0)
    old, new = (pd.DataFrame({"n": rng.poisson(*own)}) for own in ((2, 300), (rate, 3000)))
    bn, both = sm.fit(old), pd.concat([old, new])
    assert bn.update(new).query("n").mean() == pytest.approx(both.n.mean(), rel=0.02)
    assert sm.fit_parameters(bn, new).query("n").mean() == pytest.approx(new.n.mean(), rel=0.02)
