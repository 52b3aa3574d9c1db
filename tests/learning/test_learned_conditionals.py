"""Learned densities and tables, against the truth that made the data."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, interpolate, stats

import symmotbf as sm
from symmotbf.algebra.numbers import short_decimal
from symmotbf.densities.spline import Splines
from symmotbf.densities.support import Support


def mixed(size, seed=0):
    """A frame, and the true log-density of its rows."""
    rng = np.random.default_rng(seed)
    group, x = rng.integers(0, 2, size), rng.normal(size=size)
    mean = 2 * x + 3 * group
    y = rng.normal(mean, 0.7)
    z = rng.lognormal(y / 4, 0.4)
    truth = np.log(0.5) + stats.norm.logpdf(x) + stats.norm.logpdf(y, mean, 0.7)
    truth += stats.lognorm.logpdf(z, 0.4, scale=np.exp(y / 4))
    return pd.DataFrame({"group": np.array(["a", "b"])[group], "x": x, "y": y, "z": z}), truth


DAG = "[group][x][y|group:x][z|y]"


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 1e6))
def test_a_short_decimal_stays_in_its_interval(low, width):
    assert low <= short_decimal(low, low + width) <= low + width


def test_short_decimals_are_shortest():
    assert [short_decimal(*ends) for ends in ((0.123, 0.31), (95, 1100), (-0.3, 0.6))] == [
        0.2,
        1000,
        0,
    ]


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_splines_are_scipys_normalised(degree):
    knots, edges = np.array([0, 1, 1.5, 4]), np.linspace(0, 4, 23)
    padded = np.repeat(knots, [degree + 1, degree - 1, degree - 1, degree + 1])
    ours = Splines(knots, degree)
    theirs = interpolate.BSpline(padded, np.eye(ours.size), degree).antiderivative()(edges)
    np.testing.assert_allclose(
        ours.bin_masses(edges), np.diff(theirs / theirs[-1], axis=0).T, atol=1e-12
    )


def test_heavy_ties_become_atoms_and_rounding_does_not():
    x = np.random.default_rng(0).normal(size=2000)
    assert Support.of("x", np.clip(x, -2.2, 0.5)).variable.atoms == (-2.2, 0.5)
    assert Support.of("x", x.round(1)).variable.atoms == ()


@pytest.mark.parametrize("shift", [-5, 1.2, 3, 1e6])
@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
def test_the_child_has_a_density_by_quadrature(basis, shift):
    frame = mixed(150)[0].assign(x=lambda f: f.x - f.x.min() + shift)
    cpd = sm.fit_conditional(frame, "x", ["y"], basis=basis)
    assert (cpd.child.low == 0) == (shift > 0)
    cuts = np.clip(cpd.factors()[-1].bases["x"].cuts, shift - 2e6 * (shift > 0) - 99, shift + 99)
    for y in (frame.y.min(), frame.y.median(), frame.y.max()):

        def pdf(x, y=y):
            return np.exp(cpd.log_density({"x": x, "y": np.full(len(x), y)}))

        masses = [integrate.fixed_quad(pdf, a, b, n=150)[0] for a, b in pairwise(cuts)]
        assert sum(masses) == pytest.approx(1, abs=1e-6)
        assert pdf(np.linspace(cuts[0], shift + 20, 500)).min() > 0


@pytest.mark.parametrize(("size", "loss"), [(200, 0.3), (3000, 0.1)])
def test_held_out_rows_score_near_the_truth(size, loss):
    test, truth = mixed(3000, seed=1)
    assert 0 < truth.mean() - sm.fit(mixed(size)[0]).logpdf(test).mean() < loss


def test_a_bimodal_and_bent_conditional():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 4000)
    y = rng.choice([-1, 1], 4000) * (1.5 + np.sin(x)) + rng.normal(0, 0.2, 4000)
    posterior = sm.fit(pd.DataFrame({"x": x, "y": y}), [("x", "y")]).query("y", {"x": 1.5})
    assert posterior.cdf(0) == pytest.approx(0.5, abs=0.08)
    assert posterior.cdf(1.8) - posterior.cdf(-1.8) < 0.05


def test_a_discrete_child_of_a_continuous_parent():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    network = sm.fit(pd.DataFrame({"x": x, "on": rng.logistic(size=4000) < 2 * x}), [("x", "on")])
    for value in (-2, -0.5, 0.5, 2):
        chance = network.query("on", {"x": value})[True]
        assert chance == pytest.approx(stats.logistic.cdf(2 * value), abs=0.1)


def test_rows_far_outside_the_training_range_have_a_density():
    far = pd.DataFrame({"group": "a", "x": [-60, 60, 0], "y": [60, -60, 0], "z": [0, 1e4, 1e-9]})
    assert np.isfinite(sm.fit(mixed(200)[0]).logpdf(far)).all()


@pytest.mark.parametrize("size", [100, 1000])
def test_one_wild_value_does_not_spoil_the_rest(size):
    x, test = np.random.default_rng(0).normal(size=(2, size))
    x[0] = 1e9
    for density in (sm.fit(pd.DataFrame({"x": x})).query("x"), sm.fit_density(x)):
        assert np.median(density.logpdf(test) - stats.norm.logpdf(test)) > -0.1
        assert density.cdf(4) - density.cdf(-4) > 1 - 4 / size


def test_domains_are_kept():
    frame = mixed(200)[0]
    x = sm.fit(frame, DAG, domain="data").variables["x"]
    assert (x.low, x.high) == (frame.x.min(), frame.x.max())
    wide = sm.fit(frame, DAG, domain={"x": (-1000, 1000)}).query("x")
    assert wide.support == (-1000, 1000)
    assert wide.cdf(4) - wide.cdf(-4) > 0.98


def test_zero_inflated_and_capped_columns_follow_their_parents():
    rng = np.random.default_rng(0)
    wet = rng.random(3000) < 0.5
    rain = np.where(rng.random(3000) < np.where(wet, 0.6, 0.1), rng.exponential(size=3000), 0)
    damp = np.minimum(rng.normal(70 + 30 * (rain > 0), 10), 100)
    network = sm.fit(pd.DataFrame({"wet": wet, "rain": rain, "damp": damp}))
    assert network.probability({"rain": 0}, {"wet": True}) == pytest.approx(0.4, abs=0.04)
    assert network.probability({"damp": 100}, {"rain": 1}) == pytest.approx(0.5, abs=0.05)
    assert network.probability({"damp": 100}, {"rain": 0}) < 0.01
    assert network.sample(5000, rng=0).rain.min() == 0


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (2.54, 0), (3e11, 0), (1.8, -32)])
def test_units_do_not_matter(factor, shift):
    frame, test = mixed(300)[0].round(2), mixed(300, seed=1)[0]
    first, second = (sm.fit(frame.assign(y=frame.y * a + b)) for a, b in ((1, 0), (factor, shift)))
    assert list(first.graph.edges) == list(second.graph.edges)
    converted = second.logpdf(test.assign(y=test.y * factor + shift)) + np.log(factor)
    assert converted.mean() == pytest.approx(first.logpdf(test).mean(), abs=0.02)


def test_closed_forms_of_boxes_are_short_and_cuts_avoid_the_data():
    frame = mixed(300)[0].round(1)
    network = sm.fit(frame, DAG, "mop")
    assert all(len(network.query(name).expr.args) <= 16 for name in "xyz")
    cuts = {box[0].high for box, _ in network["z"].boxes()}
    assert len(cuts) > 1
    assert cuts.isdisjoint(frame.y)
    assert all(cut == round(cut, 2) for cut in cuts)


@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
@pytest.mark.parametrize("most", [1, 2, 7])
def test_max_intervals(basis, most):
    frame = mixed(600)[0].assign(x=lambda f: f.x.clip(-1, 1))
    cpd = sm.fit_conditional(frame, "y", ["x", "group"], most, basis)
    assert min(most, 2) <= cpd.resolution["x"] <= most


@pytest.mark.parametrize("pseudocount", [0, 2])
def test_tables_are_smoothed_counts(pseudocount):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 3, (200, 3)), columns=list("abc"))
    cpd = sm.fit_conditional(frame, "c", ["b", "a"], pseudocount=pseudocount)
    counts = pd.crosstab([frame.b, frame.a], frame.c).to_numpy() + pseudocount
    np.testing.assert_allclose(cpd.counts.reshape(9, 3), counts)
    np.testing.assert_allclose(cpd.probabilities.reshape(9, 3), counts / counts.sum(1)[:, None])


def test_default_tables_find_a_pure_interaction():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 400))
    cpd = sm.fit_conditional(pd.DataFrame({"a": a, "b": b, "c": a ^ b}), "c", ["a", "b"])
    np.testing.assert_allclose(cpd.probabilities[..., 1], [[0, 1], [1, 0]], atol=0.02)


@pytest.mark.parametrize("pseudocount", [None, 0])
def test_a_declared_state_without_rows_gets_a_distribution(pseudocount):
    frame = mixed(200)[0].assign(high=lambda f: f.y > 1)
    frame["group"] = pd.Categorical(frame.group, ["a", "unseen", "b"])
    network = sm.fit(frame, [("group", "y"), ("group", "high")], pseudocount=pseudocount)
    forced = network.do({"group": "unseen"})
    assert frame.y.min() < forced.query("y").mean() < frame.y.max()
    assert 0 < forced.query("high")[True] < 1


def test_each_family_uses_the_rows_that_it_can():
    frame = mixed(300)[0]
    frame.loc[:99, "x"] = np.nan
    frame.loc[250:, "group"] = None
    network = sm.fit(frame, DAG)
    assert [cpd.n_rows for cpd in network.cpds] == [250, 200, 150, 300]
    frame.loc[100:, "y"] = np.nan
    with pytest.raises(sm.SymMoTBFError, match="no row has values for all of"):
        sm.fit(frame, DAG)


def test_priors_reach_tables_and_densities():
    frame = mixed(40)[0].assign(high=lambda f: f.y > 1)
    prior = frame.assign(x=frame.x + 0.2, high=True)
    dag = [("group", "high")]
    plain, pooled = sm.fit(frame, dag), sm.fit(frame, dag, prior=prior, prior_rows=40)
    assert isinstance(pooled["high"], sm.TabularCPD)
    expected = (plain["high"].probabilities[:, 1] + 1) / 2
    np.testing.assert_allclose(pooled["high"].probabilities[:, 1], expected, atol=0.02)
    assert pooled.query("x").mean() > plain.query("x").mean()


def test_threads_change_nothing_and_short_work_is_silent(capsys):
    frame = mixed(300)[0]
    serial, threaded = sm.fit(frame, progress=False), sm.fit(frame, n_jobs=2)
    assert capsys.readouterr() == ("", "")
    copied = pickle.loads(pickle.dumps(threaded))
    np.testing.assert_array_equal(serial.logpdf(frame), copied.logpdf(frame))
    sm.fit(frame[["x", "y"]], progress=True)
    assert "Learning" in capsys.readouterr().err


SHAPES = [
    lambda x: x,
    lambda x: np.exp(4 * x),
    lambda x: 1e9 + x,
    lambda x: 1e-12 * x,
    lambda x: np.maximum(x, 0),
    lambda x: np.clip(x, -0.3, 0.3),
    lambda x: np.where(x > 1.5, 1e7, x),
    lambda x: np.floor(np.exp(1 + x)),
    lambda x: x.round(1),
    lambda x: x / 100 + 50 * np.sign(x),
    lambda x: np.where(x > 0.5, np.nan, x),
    lambda x: np.where(x > 0, "up", "down"),
    lambda x: np.zeros(len(x)),
]


def awkward(seed):
    """A small frame of dependent columns, each bent in some way."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=rng.choice([2, 3, 5, 9, 20, 60, 250]))
    hidden[0] = -1
    shapes = rng.choice(len(SHAPES), 3)
    noise = rng.choice([0, 0.01, 1]) * rng.normal(size=(3, len(hidden))) * (hidden != -1)
    return pd.DataFrame({at: SHAPES[s](hidden + noise[at]) for at, s in enumerate(shapes)})


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([None, [(0, 1), (0, 2), (1, 2)]]))
def test_awkward_frames_give_valid_networks(seed, structure):
    frame = awkward(seed)
    network = sm.fit(frame, structure)
    assert np.isfinite(network.logpdf(frame)).all()
    for cpd in network.cpds:
        if getattr(cpd, "basis", None):
            assert cpd.leaves.min() >= 0
            np.testing.assert_allclose(cpd.leaves @ cpd.basis.measure(cpd.child.atoms), 1, 1e-9)


def test_a_small_factorial_experiment_keeps_its_interaction():
    """Dropping those that fail a strict test would make the error 1.3 times the cell means'."""
    rng, errors = np.random.default_rng(0), np.zeros(2)
    cells = pd.DataFrame({"a": list("uuuvvv"), "b": list("xyzxyz")})
    truth = np.array([0, 1, 2, 1, 2, 3]) + 0.7 * np.array([1, 0, -1, -1, 0, 1])
    for _ in range(20):
        y = rng.normal(truth[:, None], size=(6, 10))
        frame = cells.loc[cells.index.repeat(10)].assign(y=y.ravel())
        found = sm.fit(frame, [("a", "y"), ("b", "y")]).predict(cells, "y")
        errors += [((own - truth) ** 2).sum() for own in (found, y.mean(axis=1))]
    assert np.sqrt(errors[0] / errors[1]) < 1.15
