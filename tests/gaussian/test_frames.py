"""Frames, posterior draws and most probable values in Gaussian networks."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import symmotbf as sm
from tests.gaussian.oracle import components, random_network


def with_gaps(seed, size=12):
    rng = np.random.default_rng(seed)
    bn = random_network(rng)
    frame = bn.sample(size, rng=rng)
    patterns = rng.random((4, len(bn))) < 0.5
    return bn, frame.mask(patterns[rng.integers(4, size=size)])


@pytest.mark.parametrize("seed", range(6))
def test_a_frame_gives_what_its_rows_give(seed):
    bn, frame = with_gaps(seed)
    logs, filled = bn.logpdf(frame), bn.impute(frame)
    means, ends = bn.predict(frame, "x3"), bn.predict_interval(frame, "x3", 0.8)
    chances = bn.predict_proba(frame, "d1")
    for at, row in frame.iterrows():
        evidence = row.dropna().to_dict()
        assert logs[at] == approx(bn.log_evidence(evidence), abs=1e-10)
        for name, found in bn.marginals(evidence).items():
            assert filled.loc[at, name] == approx(found.mode() if name[0] == "d" else found.mean())
        x3 = bn.query("x3", evidence | {"x3": None})
        assert [means[at], *ends.loc[at]] == approx([x3.mean(), *x3.interval(0.8)])
        assert chances.loc[at].to_numpy() == approx(
            bn.query("d1", evidence | {"d1": None}).to_numpy()
        )


def test_impossible_rows_and_exact_links():
    x, y, z = map(sm.Continuous, "xyz")
    links = [sm.GaussianCPD(y, 1, 0, [2], [x]), sm.GaussianCPD(z, 0, 0, [-1], [x])]
    bn = sm.BayesianNetwork([sm.GaussianCPD(x, 0, 1), *links])
    frame = pd.DataFrame({"y": [3.0, 3.0, 2.0, np.inf], "z": [-1.0, 0.0, np.nan, np.nan]})
    assert bn.predict(frame, "x").tolist() == approx([1, np.nan, 0.5, np.nan], nan_ok=True)
    assert bn.predict_interval(frame, "x").loc[0].tolist() == approx([1, 1])
    assert (bn.logpdf(frame) == -np.inf).tolist() == [False, True, False, True]
    assert bn.sample(3, {"y": 3.0}, rng=0)["z"].tolist() == approx([-1] * 3)


def test_imputing_under_many_barren_switches():
    x, cpds = sm.Continuous("x"), []
    for i in range(25):
        switch = sm.Discrete(f"s{i}", [0, 1])
        cpds.append(sm.TabularCPD(switch, [0.5, 0.5]))
        cpds.append(sm.GaussianCPD(sm.Continuous(i), [0, i], 1, [[1], [1]], [switch, x]))
    bn = sm.BayesianNetwork([sm.GaussianCPD(x, 0, 1), *cpds])
    frame = pd.DataFrame(np.nan, range(2), range(25)).fillna({0: pd.Series([2.0, 4.0])})
    assert bn.impute(frame)[6].tolist() == approx([4, 5])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("finding", [0.5, sm.Between(-1, 2)])
def test_posterior_draws(seed, finding):
    bn = random_network(np.random.default_rng(seed))
    evidence, size = {"x5": 1.0, "x3": finding, "d1": {0, 2}}, 5000
    draws, names = bn.sample(size, evidence, rng=seed), ["d0", "d1", "x0", "x2", "x4"]
    joint = bn.query(names, evidence)
    for sample in (draws[names], joint.sample(size, rng=seed)):
        offsets = (sample - joint.mean()).to_numpy(float)
        products = offsets[:, :, None] * offsets[:, None] - joint.covariance().to_numpy()
        for errors in (offsets, products):
            assert (abs(errors.mean(axis=0)) <= 4.5 * errors.std(axis=0) / size**0.5).all()
    assert (draws["x5"] == 1).all() and draws["x3"].between(-1, 2).all()
    assert len(bn.sample(0, evidence)) == 0


def test_imputed_draws_follow_the_posterior():
    bn = random_network(np.random.default_rng(1))
    frame = pd.DataFrame({"x5": np.ones(3000), "x2": np.nan, "d0": np.nan})
    filled = bn.impute(frame, rng=0)
    assert stats.kstest(filled["x2"], bn.query("x2", {"x5": 1.0}).cdf).pvalue > 1e-3
    assert filled["d0"].mean() == approx(bn.query("d0", {"x5": 1.0})[1], abs=0.04)


@pytest.mark.parametrize("seed", range(6))
def test_most_probable_values(seed):
    bn, evidence = random_network(np.random.default_rng(seed)), {"x5": 1.0, "x2": -0.5}
    parts = list(components(bn, evidence))
    peaks = pd.DataFrame([s | {n: float(m) for n, m in means.items()} for s, _, means, _ in parts])
    assert bn.mpe(evidence) == approx(peaks.loc[bn.logpdf(peaks).idxmax()].to_dict())
    pairs = itertools.product(range(2), range(3))
    best = max(pairs, key=lambda p: sum(w for s, w, *_ in parts if (s["d0"], s["d1"]) == p))
    assert bn.map(["d0", "d1"], evidence) == {"d0": best[0], "d1": best[1]}


def test_most_probable_values_within_an_interval():
    s, x, y = sm.Discrete("s", [0, 1]), sm.Continuous("x"), sm.Continuous("y")
    cpds = [sm.GaussianCPD(x, [0, 3], 1, parents=[s]), sm.GaussianCPD(y, 0, 1, [1], [x])]
    bn = sm.BayesianNetwork([sm.TabularCPD(s, [0.9, 0.1]), *cpds])
    assert bn.mpe({"y": sm.Between(2)}) == approx({"s": 0, "x": 1, "y": 2})
    assert bn.mpe({"y": sm.Between(4)}) == approx({"s": 1, "x": 3.5, "y": 4})
