"""What `fit_parameters`, `fit_em` and `update` share: room for new data, smoothing and weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm

BASES = ["spline", "mop", "mte"]
REFITS = {
    "complete": sm.fit_parameters,
    "em": lambda bn, frame, **options: sm.fit_em(bn, frame, **options).network,
    "update": lambda bn, frame, **options: bn.update(frame, prior_rows=1e-3, **options),
}
each_refit = pytest.mark.parametrize("refit", REFITS.values(), ids=REFITS)
A, B = sm.Discrete("a", ["p", "q"]), sm.Discrete("b", ["no", "yes"])
EXPERT = sm.BayesianNetwork(
    [sm.TabularCPD(A, [0.9, 0.1]), sm.TabularCPD(B, [[0.8, 0.2], [0.05, 0.95]], [A])]
)


def line(size, centre, seed):
    x, e = np.random.default_rng(seed).normal(size=(2, size))
    return pd.DataFrame({"x": centre + 10 * x, "y": 2 * (centre + 10 * x) + 10 * e})


def groups(size, means, seed):
    rng = np.random.default_rng(seed)
    g = pd.Series(rng.choice(list(means), size))
    x = rng.normal(g.map(means).astype(float))
    k = np.where(rng.random(size) < stats.norm.cdf(g.map(means) / 4), "on", "off")
    return pd.DataFrame({"g": g, "x": x, "k": k})


@each_refit
def test_a_row_that_no_data_reach_stays(refit):
    bn = refit(EXPERT, pd.DataFrame({"a": ["p"] * 4, "b": ["no", "yes"] * 2}))
    assert bn["b"].probabilities == pytest.approx(np.array([[0.5, 0.5], [0.05, 0.95]]), abs=1e-3)


@each_refit
@pytest.mark.parametrize("basis", BASES)
def test_a_learned_state_that_no_data_reach_stays(refit, basis):
    old = groups(900, {"a": 0, "b": 2, "c": 6}, 0)
    bn = refit(sm.fit(old, "[g][x|g][k|g]", basis=basis), groups(600, {"a": 0.5, "b": 2}, 1))
    assert bn["x"].log_density({"g": np.array([2]), "x": np.array([6.0])}) > -1.5
    assert bn.query("x", {"g": "a"}).mean() == pytest.approx(0.5, abs=0.15)
    share = (old.k[old.g == "c"] == "on").mean()
    assert bn["k"].to_frame()["on"].iloc[2] == pytest.approx(share, abs=0.02)


@each_refit
@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(
    ("centre", "domain"), [(160, None), (40, None), (-60, None), (160, "data")]
)
def test_a_template_follows_the_data_anywhere(refit, basis, centre, domain, tmp_path):
    sm.fit(line(300, 100, 0), "[x][y|x]", basis=basis, domain=domain).save(tmp_path / "bn.json")
    frame = line(1500, centre, 1)
    refit(sm.load(tmp_path / "bn.json"), frame).save(tmp_path / "bn.json")
    bn = sm.load(tmp_path / "bn.json")
    assert bn.query("x").mean() == pytest.approx(frame.x.mean(), abs=1)
    assert bn.query("x").variance() == pytest.approx(frame.x.var(), rel=0.25)
    errors = bn.predict(frame[:200], "y") - 2 * frame.x[:200]
    assert (errors**2).mean() < 0.1 * (2 * frame.x).var()


@each_refit
def test_a_written_distribution_follows_the_data(refit):
    bn = sm.BayesianNetwork([sm.DistributionCPD(sm.Continuous("x"), stats.norm(100, 10))])
    frame = line(1000, 160, 0)[["x"]]
    assert refit(bn, frame).query("x").mean() == pytest.approx(frame.x.mean(), abs=0.5)


@each_refit
@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("domain", [(0, 200), (0, np.inf)])
def test_a_stated_domain_holds(refit, basis, domain):
    bn = sm.fit(line(100, 100, 0)[["x"]], basis=basis, domain={"x": domain})
    with pytest.raises(sm.SymMoTBFError, match="support"):
        refit(bn, line(100, 0, 1))


@each_refit
@pytest.mark.parametrize(
    "options",
    [{"basis": basis} for basis in BASES] + [{"families": {"x": "gaussian", "k": "softmax"}}],
)
def test_new_states_are_added(refit, options):
    frame = groups(1200, {"a": 0, "b": 2, "c": 6}, 1)
    frame["k"] = frame.k.mask(frame.x > 6, "over")
    start = sm.fit(groups(300, {"a": 0, "b": 2}, 0), "[g][x|g][k|x]", **options)
    bn = refit(start, frame)
    assert bn.variables["g"].states == ("a", "b", "c")
    assert bn.probability({"g": "c"}) == pytest.approx((frame.g == "c").mean(), abs=0.01)
    assert bn.query("x", {"g": "c"}).mean() == pytest.approx(6, abs=0.2)
    assert bn.probability({"k": "over"}, {"x": 7.5, "g": "c"}) > 0.8


@each_refit
def test_a_new_number_takes_its_place_among_the_states(refit):
    n = sm.Discrete("n", [0, 2])
    bn = sm.BayesianNetwork([sm.TabularCPD(n, [0.5, 0.5]), sm.TabularCPD(B, np.eye(2), [n])])
    bn = refit(bn, pd.DataFrame({"n": [0.0, 1.0, 1.0], "b": ["no", "no", "yes"]}))
    assert bn.variables["n"].states == (0, 1, 2)
    assert bn["b"].probabilities == pytest.approx(np.array([[1, 0], [0.5, 0.5], [0, 1]]))


@each_refit
@pytest.mark.parametrize(
    ("values", "options"),
    [(["p", "Q "], {}), (["p", 1], {}), (["y", "n"] * 9, {}), (["p", "r"], {"fixed": ["b"]})],
)
def test_a_miswritten_state_is_not_a_new_one(refit, values, options):
    with pytest.raises(sm.SymMoTBFError, match="is not a state of 'a'"):
        refit(EXPERT, pd.DataFrame({"a": values, "b": "no"}), **options)


@each_refit
def test_what_cannot_learn_is_named(refit):
    u, v = sm.Continuous("u", 0, 1), sm.Continuous("v", 0, 1)
    formula = sm.ExpressionCPD(v, 1 + (2 * u.symbol - 1) * (2 * v.symbol - 1), [u])
    bn = sm.BayesianNetwork([sm.ExpressionCPD(u, 2 * u.symbol), formula])
    frame = bn.sample(50, rng=0)
    with pytest.warns(UserWarning, match=r"cannot learn.*ExpressionCPD\(v \| u\)"):
        assert refit(bn, frame)["v"] is formula
    assert refit(bn, frame, fixed=["v"])["v"] is formula


@pytest.mark.parametrize("refit", [REFITS["complete"], REFITS["em"]])
@pytest.mark.parametrize("options", [{}, {"pseudocount": 1}, {"basis": "mop"}, {"basis": "mte"}])
def test_refitting_on_the_same_rows_gains_nothing(refit, options):
    frame = groups(200, {"a": -9, "b": 0, "c": 9}, 0)
    frame["far"] = frame.x > 4
    frame["k"] = frame.k.mask(frame.g == "a", "off")
    start = sm.fit(frame, "[g][x|g][k|g][far|x]", **options)
    bn = refit(start, frame)
    assert bn["k"].probabilities == pytest.approx(start["k"].probabilities)
    assert bn.log_evidence({"g": "a", "k": "on", "x": -9, "far": True}) > -np.inf
    assert bn.bic(frame) < start.bic(frame) + (3 if "basis" not in options else 10)


@pytest.mark.parametrize("refit", [REFITS["complete"], REFITS["em"]])
@pytest.mark.parametrize("power", [1.2, 6])
def test_a_few_rows_of_an_exact_curve_are_refitted_as_well_as_fitted(refit, power):
    x = np.arange(15.0) + 8.5
    frame = pd.DataFrame({"x": x, "y": x**power})
    start = sm.fit(frame, "[x][y|x]")
    found = refit(start, frame).log_likelihood(frame)
    assert found == pytest.approx(start.log_likelihood(frame), abs=2)


@each_refit
@pytest.mark.parametrize("options", [{}, {"basis": "mop"}, {"families": "gaussian"}])
def test_whole_weights_are_repeated_rows(refit, options):
    start = sm.fit(groups(200, {"a": 0, "b": 2}, 0), "[g][x|g][k|g]", **options)
    frame = groups(150, {"a": 1, "b": 5}, 1)
    frame["n"] = np.random.default_rng(2).integers(0, 4, 150)
    frame.loc[frame.n == 0, "g"] = "never"
    repeated = frame.loc[frame.index.repeat(frame.n)]
    expected = refit(start, repeated).logpdf(repeated).to_numpy()
    for weights in ("n", frame.n.to_numpy()):
        assert refit(start, frame, weights=weights).logpdf(repeated).to_numpy() == pytest.approx(
            expected, abs=1e-5
        )


@each_refit
@pytest.mark.parametrize("basis", BASES)
def test_fractional_weights_move_the_mean(refit, basis):
    frame = line(2000, 100, 0)
    weights = stats.norm.cdf(frame.x, 100, 10)
    bn = refit(sm.fit(frame, "[x][y|x]", basis=basis), frame, weights=weights)
    assert bn.query("x").mean() == pytest.approx(np.average(frame.x, weights=weights), abs=0.3)


def test_clusters_take_weights():
    frame = groups(60, {"a": 0, "b": 6}, 0)[["x", "k"]].assign(n=[1, 3, 0] * 20)
    options = {"restarts": 1, "rng": 0, "max_iter": 5}
    repeated = frame.loc[frame.index.repeat(frame.n)].drop(columns="n")
    assert sm.fit_clusters(frame, 2, weights="n", **options).by_start == pytest.approx(
        sm.fit_clusters(repeated, 2, **options).by_start
    )
