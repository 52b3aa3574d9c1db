import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm
from symmotbf.errors import SymMoTBFError

LEVELS = np.linspace(0.05, 0.95, 19)


def normal(width, correlation, size=2000):
    covariance = (1 - correlation) * np.eye(width) + correlation
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(width), covariance, size)
    return pd.DataFrame(draws, columns=list("abcdef")[:width])


APART = normal(2, 0)
CENTRES = np.resize([[0, 0], [10, 30], [200, 10]], APART.shape)
SHAPES = {
    "lognormal": APART.assign(a=np.exp(1.5 * APART.a)),
    "two lognormals": np.exp(3 * normal(2, 0.8)),
    "cauchy": normal(2, 0.7).apply(lambda z: stats.cauchy.ppf(stats.norm.cdf(z))),
    "modes": APART + CENTRES,
    "near line": normal(2, 0.99),
    "four": np.exp(normal(4, 0.8) * [1.5, 0.1, 1, 0.1]),
    "six": normal(6, 0.7),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_has_the_datas_marginals_and_dependence(shape):
    frame = SHAPES[shape]
    joint = sm.fit_joint(frame)
    for name, x in frame.items():
        assert joint.marginal(name).cdf(x.quantile(LEVELS)) == pytest.approx(LEVELS, abs=0.035)
    drawn = joint.sample(5000, rng=0).corr("spearman").to_numpy()
    assert drawn == pytest.approx(frame.corr("spearman").to_numpy(), abs=0.07)


def test_a_lognormals_median():
    assert sm.fit_joint(SHAPES["lognormal"]).marginal("a").icdf(0.5) == pytest.approx(1, abs=0.1)


def test_dependence_without_correlation_is_kept():
    joint = sm.fit_joint(APART.assign(b=APART.a**2 + APART.b / 5))
    for a in (-1.5, 0, 1.5):
        assert joint.given({"a": a}).icdf(0.5) == pytest.approx(a**2, abs=0.15)


@pytest.mark.parametrize("basis", ["mop", "spline"])
def test_dependence_lasts_into_the_tails(basis):
    joint = sm.fit_joint(normal(2, 0.8), basis=basis)
    assert joint.given({"a": -9}).mean() < -1.3 < 1.3 < joint.given({"a": 9}).mean()


def test_a_cap_is_an_atom():
    frame = normal(2, 0.7).clip(upper=[0.7, np.inf])
    joint, capped = sm.fit_joint(frame), frame[frame.a == 0.7]
    below, up_to = joint.marginal("a").cdf([0.7 - 1e-9, 0.7])
    assert up_to - below == pytest.approx(len(capped) / len(frame), abs=0.005)
    assert joint.given({"a": 0.7}).mean() == pytest.approx(capped.b.mean(), abs=0.05)


@pytest.mark.parametrize("width", [2, 6])
def test_gaps_at_random_bias_no_marginal(width):
    frame = normal(width, 0.7)
    hidden = (frame.a > 0) & (np.random.default_rng(1).random(len(frame)) < 0.8)
    joint = sm.fit_joint(frame.assign(b=frame.b.mask(hidden)))
    assert joint.marginal("a").mean() == pytest.approx(frame.a.mean(), abs=0.03)
    assert joint.marginal("b").mean() == pytest.approx(frame.b.mean(), abs=0.1)


@pytest.mark.parametrize("basis", [None, "mop", "mte", "spline"])
def test_whole_weights_are_repeated_rows(basis):
    frame = normal(2, 0.3, 200)
    counts = np.random.default_rng(1).integers(0, 4, len(frame))
    repeated = frame.loc[frame.index.repeat(counts)]
    weighted = sm.fit_joint(frame.assign(n=counts), basis=basis, weights="n")
    expected = sm.fit_joint(repeated, basis=basis).pdf(frame)
    assert weighted.pdf(frame) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("basis", [None, "mop", "mte", "spline"])
def test_other_weights_are_ratios_and_follow_the_index(basis):
    frame = normal(2, 0.3)
    weights = 1e-6 * np.exp(frame.a / 2)
    joint = sm.fit_joint(frame, basis=basis, weights=weights[::-1])
    means = [joint.marginal(name).mean() for name in frame]
    assert means == pytest.approx(np.average(frame, axis=0, weights=weights), abs=0.05)


def test_a_table_of_frequencies_gives_its_own_shares():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [4000, 1000, 2000, 3000]})
    assert sm.fit_joint(table, weights="n").pdf(table) == pytest.approx(table.n / 1e4, abs=1e-3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("w", "column of weights"),
        ([1, 2], "2 weights"),
        (APART.a, "non-negative"),
        (APART.a * np.nan, "finite"),
        (APART.a * 0, "zero weights"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(SymMoTBFError, match=message):
        sm.fit_joint(APART, weights=weights)


def test_float32_values_are_the_decimals_that_they_show():
    frame = normal(2, 0.5, 500).round(3).clip(upper=[0.7, np.inf])
    narrow = frame.astype("float32")
    assert sm.fit_density(narrow.a.to_numpy(), name="a") == sm.fit_density(frame.a)
    assert sm.fit_joint(narrow).pdf(frame) == pytest.approx(sm.fit_joint(frame).pdf(frame))
