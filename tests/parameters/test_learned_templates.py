import numpy as np
import pandas as pd
import pytest

import symmotbf as sm


def line(size, noise, seed):
    c, e = np.random.default_rng(seed).normal(size=(2, size))
    return pd.DataFrame({"c": c, "y": c + noise * e})


@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
def test_enough_rows_overturn_the_template(basis):
    frame = line(3000, 0.5, 0)
    start, flipped = sm.fit(frame[:300], [("c", "y")], basis=basis), frame.assign(y=-frame.y)
    result = sm.fit_em(start, flipped, progress=False)
    assert (np.diff(result.log_likelihoods) >= 0).all()
    assert result.log_likelihoods[-1] == pytest.approx(result.network.log_likelihood(flipped))
    for network in (result.network, sm.fit_parameters(start, flipped)):
        assert network.query("y", {"c": 1.0}).mean() == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
def test_a_root_follows_a_shift(basis):
    frame = line(2000, 1, 1)[["c"]]
    start = sm.fit(frame, [], basis=basis)
    for network in (sm.fit_em(start, frame + 1).network, sm.fit_parameters(start, frame + 1)):
        assert network.query("c").mean() == pytest.approx(frame.c.mean() + 1, abs=0.03)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_em_undoes_the_bias_of_values_missing_at_random(seed):
    whole = line(3000, 1, seed)
    is_lost = (whole.c > 0) & (np.random.default_rng(0).random(3000) < 0.8)
    frame = whole.assign(y=whole.y.mask(is_lost))
    network = sm.fit_em(sm.fit(frame, [("y", "c")]), frame, progress=False).network
    assert network.query("c").mean() == pytest.approx(whole.c.mean(), abs=0.03)
    assert network.query("y").mean() == pytest.approx(whole.y.mean(), abs=0.1)


def test_em_does_not_overfit_a_few_hundred_rows():
    frame = line(2300, 1, 5)
    rng = np.random.default_rng(6)
    frame["z"] = frame.c + frame.y + rng.normal(0, 0.5, 2300)
    gappy, fresh = frame[:300].mask(rng.random((300, 3)) < 0.25), frame[300:]
    start = sm.fit(gappy, "[c][y|c][z|c:y]")
    network = sm.fit_em(start, gappy, progress=False).network
    assert network.logpdf(fresh).mean() > start.logpdf(fresh).mean() - 0.05
