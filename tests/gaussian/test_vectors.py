"""Vector nodes, against dense linear algebra on the joint covariance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats
from scipy.special import logsumexp, softmax

import symmotbf as sm
from symmotbf.inference.batch import dense

S, Z, X = sm.Discrete("s", ["a", "b"]), sm.Vector("z", 2), sm.Vector("x", 4)
Y = sm.Continuous("y")
NAMES = [*Z.names, *X.names, "y"]
TYPES = ["full", "diag", "spherical", "tied"]


def covariances(rng, kind, size, states=2):
    roots = rng.normal(size=(states, size, size + 3))
    full = roots @ roots.mT / size
    by_kind = {"diag": full * np.eye(size), "spherical": full[:, :1, :1] * np.eye(size)}
    return (by_kind | {"tied": full[[0] * states]}).get(kind, full)


def network(seed, kind="full"):
    rng = np.random.default_rng(seed)
    noise, weights = covariances(rng, kind, 4), rng.normal(size=(2, 4, 2))
    return sm.BayesianNetwork(
        [
            sm.GaussianCPD(X, rng.normal(size=(2, 4)), noise, weights, [Z, S], kind),
            sm.TabularCPD(S, [0.4, 0.6]),
            sm.GaussianCPD(Z, rng.normal(size=2), covariances(rng, "full", 2)[0]),
            sm.GaussianCPD(Y, 1, 0.5, rng.normal(size=4), [X]),
        ]
    )


def joint(bn, state):
    """The mean and covariance of NAMES, from `v = a + B v + noise`."""
    z, x, y = bn["z"], bn["x"], bn["y"]
    slopes, noise = np.zeros((2, 7, 7))
    slopes[2:6, :2], slopes[6, 2:6] = x.weights[state], y.weights
    noise[:2, :2], noise[2:6, 2:6], noise[6, 6] = z.variance, x.variance[state], y.variance
    mixing = np.linalg.inv(np.eye(7) - slopes)
    return mixing @ np.r_[z.intercept, x.intercept[state], y.intercept], mixing @ noise @ mixing.T


def conditioned(bn, row):
    """For each state: its log joint with the row, and the mean and covariance of NAMES."""
    seen, found = ~np.isnan(row), []
    for state, prior in enumerate(bn.query("s").to_numpy()):
        mean, cov = joint(bn, state)
        inner = cov[np.ix_(seen, seen)]
        gain = cov[:, seen] @ np.linalg.inv(inner)
        log = stats.multivariate_normal(mean[seen], inner).logpdf(row[seen]) if seen.any() else 0
        found.append(
            (np.log(prior) + log, mean + gain @ (row - mean)[seen], cov - gain @ cov[seen])
        )
    return map(np.array, zip(*found, strict=True))


def moments(weights, means, covs):
    mean = np.average(means, 0, weights)
    return mean, np.average(covs + (means - mean)[:, :, None] * (means - mean)[:, None], 0, weights)


def with_gaps(bn, size, share=0.25):
    frame = bn.sample(size, rng=0)
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


@pytest.fixture(params=["dense", "planned"])
def either_route(request, monkeypatch):
    if request.param == "planned":
        monkeypatch.setattr(dense, "_MOST_VARIABLES", 0)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("engine", [sm.VariableElimination, sm.ShenoyShafer])
def test_posteriors_are_those_of_dense_algebra(kind, engine):
    bn = network(TYPES.index(kind), kind)
    row = np.array([np.nan, np.nan, 0.5, np.nan, -1, np.nan, 2])
    evidence = {X: row[2:6], "y": row[6]}
    logs, means, covs = conditioned(bn, row)
    mean, cov = moments(softmax(logs), means, covs)
    for target, places in ("z", [0, 1]), (X, [3, 5]), (["x[3]", Z], [5, 0, 1]):
        posterior = engine(bn).query(target, evidence)
        assert list(posterior.mean().index) == [NAMES[at] for at in places]
        assert_allclose(posterior.mean(), mean[places], atol=1e-12)
        assert_allclose(posterior.covariance(), cov[np.ix_(places, places)], atol=1e-12)
    assert engine(bn).log_evidence(evidence) == approx(logsumexp(logs), abs=1e-12)
    assert engine(bn).probability({"s": "a"}, evidence) == approx(softmax(logs)[0], abs=1e-12)
    assert bn.marginals(evidence)["x[1]"].mean() == approx(mean[3], abs=1e-12)
    assert_allclose(bn.sample(20_000, evidence, rng=0)[NAMES].cov(), cov, atol=0.06 * cov.max())


def test_a_joint_posterior_takes_vectors_by_name():
    bn, values = network(0), [1.0, 2.0, 0.0, -1.0]
    both = bn.query(["z", "x"])
    assert_allclose(both.given({"x": values}).mean(), bn.query("z", {"x": values}).mean())
    assert both.marginal("x").logpdf({"x": values}) == approx(bn.log_evidence({"x": values}))
    assert bn.query("x", {"x": [1, 2, 3, None]}).covariance().shape == (1, 1)
    assert bn.plan("z", {"x": values}) and bn.markov_blanket("x") == {"s", "y", *Z.names}


def test_a_singular_covariance_is_an_exact_equation():
    root = np.random.default_rng(0).normal(size=(4, 2))
    bn = sm.BayesianNetwork([sm.GaussianCPD(X, 0, root @ root.T)])
    assert_allclose(bn.query("x").covariance(), root @ root.T, atol=1e-12)
    point = root @ [0.3, -2]
    assert_allclose(bn.query("x", {"x": [*point[:2], np.nan, np.nan]}).mean(), point[2:])


def test_an_intervention_on_a_component_leaves_the_others_as_they_were():
    bn = network(1)
    others = X.names[1:]
    done = bn.do({"x": [9.0, np.nan, np.nan, np.nan]})
    assert_allclose(done.query(others).covariance(), bn.query(others).covariance())
    assert_allclose(done.query("x").mean(), bn.query(others).mean())
    held = bn.do({"z": [1.0, 2.0]})
    assert_allclose(held.query("x").mean(), bn.query("x", {"z": [1, 2]}).mean())
    normal = stats.multivariate_normal([1, 2], [[2, 1], [1, 3]])
    assert_allclose(bn.do({"z": normal}).query("z").covariance(), normal.cov)


def test_frames_with_gaps(either_route):
    bn = network(2)
    frame = with_gaps(bn, 25).drop(columns=["s", *Z.names])
    rows = [list(conditioned(bn, row)) for row in frame.reindex(columns=NAMES).to_numpy()]
    means = np.array([softmax(logs) @ centres for logs, centres, _ in rows])
    assert_allclose(bn.logpdf(frame), [logsumexp(row[0]) for row in rows], atol=1e-10)
    assert_allclose(bn.predict(frame, "z")[Z.names], means[:, :2], atol=1e-10)
    assert_allclose(bn.impute(frame)[NAMES[2:]], means[:, 2:], atol=1e-10)


def expected_regression(bn, frame, kind):
    """One step of EM for x, from each row's dense posterior."""
    rows = [list(conditioned(bn, row)) for row in frame.reindex(columns=NAMES).to_numpy()]
    logs, means, covs = map(np.array, zip(*rows, strict=True))
    logs[(frame["s"] == "a").to_numpy(), 1] = logs[(frame["s"] == "b").to_numpy(), 0] = -np.inf
    shares, parts = softmax(logs, axis=1), []
    for state in range(2):
        mean, cov = moments(shares[:, state], means[:, state], covs[:, state])
        weights = cov[2:6, :2] @ np.linalg.inv(cov[:2, :2])
        parts.append(
            (mean[2:6] - weights @ mean[:2], weights, cov[2:6, 2:6] - weights @ cov[:2, 2:6])
        )
    intercept, weights, noise = map(np.array, zip(*parts, strict=True))
    by_kind = {
        "diag": noise * np.eye(4),
        "spherical": np.trace(noise, 0, 1, 2)[:, None, None] / 4 * np.eye(4),
        "tied": [np.average(noise, 0, shares.sum(axis=0))] * 2,
    }
    return intercept, weights, by_kind.get(kind, noise)


@pytest.mark.parametrize("kind", TYPES)
def test_a_step_of_em_is_that_of_dense_algebra(kind, either_route):
    start, frame = network(4, kind), with_gaps(network(3, kind), 25).drop(columns="z[0]")
    found = sm.fit_em(start, frame, max_iter=1).network["x"]
    assert found.covariance_type == kind
    for own, expected in zip(
        found.regression, expected_regression(start, frame, kind), strict=True
    ):
        assert_allclose(own, expected, atol=1e-9)


@pytest.mark.parametrize("kind", TYPES)
def test_complete_data_give_least_squares(kind):
    start, frame = network(4, kind), network(3, kind).sample(30, rng=0)
    for bn in sm.fit_parameters(start, frame), sm.fit_em(start, frame, max_iter=1).network:
        expected = expected_regression(start, frame, kind)
        for own, known in zip(bn["x"].regression, expected, strict=True):
            assert_allclose(own, known, atol=1e-9)
        assert bn["x"].n_rows == 30


@pytest.mark.parametrize("fixed", ["z", {"z": "mean"}, {"z": "variance"}])
def test_em_for_fixed_factors_reaches_the_closed_form_of_pca(fixed):
    rng, wide = np.random.default_rng(0), sm.Vector("wide", 30)
    factors = sm.GaussianCPD(Z, [1, -2], [[2, 0.5], [0.5, 1]])
    loaded = sm.GaussianCPD(wide, 3, 0.2, rng.normal(size=(30, 2)), [Z], "spherical")
    bn = sm.BayesianNetwork([factors, loaded])
    frame = bn.sample(300, rng=0)[wide.names]
    result = sm.fit_em(bn.randomize(1, frame, fixed="z"), frame, fixed=fixed)
    spectrum = np.linalg.eigvalsh(frame.cov(ddof=0))
    spectrum[:-2] = spectrum[:-2].mean()
    assert result.converged and result.n_iter < 20
    best = -len(frame) / 2 * (np.log(2 * np.pi * spectrum) + 1).sum()
    assert result.log_likelihoods[-1] == approx(best, abs=1e-3)
    part = "intercept" if fixed == {"z": "mean"} else "variance"
    assert_allclose(getattr(result.network["z"], part), getattr(factors, part))


@pytest.mark.parametrize("fixed", [["f"], ["f", ("y0", "weights")], ["f", ("y0", "mean")]])
def test_a_scalar_factor_with_gaps_loses_nothing_by_being_fixed(fixed):
    factor = sm.GaussianCPD(sm.Continuous("f"), 0, 1)
    scores = [sm.GaussianCPD(sm.Continuous(f"y{k}"), k, 0.5, 1, [factor.child]) for k in range(4)]
    bn = sm.BayesianNetwork([factor, *scores])
    frame = bn.sample(200, rng=0).drop(columns="f")
    frame.iloc[::7, 1] = np.nan
    result = sm.fit_em(bn, frame, fixed=fixed)
    loss = sm.fit_em(bn, frame).log_likelihoods[-1] - result.log_likelihoods[-1]
    assert abs(loss) < 1e-2 if fixed == ["f"] else loss > -1e-2
    y0 = result.network["y0"]
    assert (y0.weights == 1, y0.intercept == 0) == (
        ("y0", "weights") in fixed,
        ("y0", "mean") in fixed,
    )


def test_fixed_and_tied_go_by_the_vectors_name():
    a, b = sm.Vector("a", 3), sm.Vector("b", 3)
    noise = covariances(np.random.default_rng(0), "full", 3)
    bn = sm.BayesianNetwork([sm.GaussianCPD(a, 1, noise[0]), sm.GaussianCPD(b, -1, noise[1])])
    frame = bn.sample(50, rng=0)
    u, v = frame[a.names].to_numpy(), frame[b.names].to_numpy()
    both = sm.fit_parameters(bn, frame, tied=[["a", b]])
    assert_allclose(both["b"].variance, np.cov(np.vstack([u, v]).T, ddof=0))
    pooled = sm.fit_parameters(bn, frame, tied=[[("a", "variance"), ("b", "variance")]])
    assert_allclose(pooled["b"].variance, (np.cov(u.T, ddof=0) + np.cov(v.T, ddof=0)) / 2)
    assert_allclose(pooled["b"].intercept, v.mean(axis=0))
    held = sm.fit_em(bn, frame, fixed=["b", ("a", "mean")], restarts=1, rng=0).network
    assert held["b"] is bn["b"]
    assert_allclose(held["a"].variance, (u - 1).T @ (u - 1) / 50)
    with pytest.raises(sm.SymMoTBFError, match="name 'a'"):
        sm.fit_parameters(bn, frame, fixed=["a[1]"])


def test_updating_a_vector_is_learning_from_all_the_rows():
    start = sm.BayesianNetwork([sm.GaussianCPD(X, 0, 1)])
    frame = network(0).sample(300, rng=0)
    bn = sm.fit_parameters(start, frame[:100]).update(frame[100:])
    assert_allclose(bn["x"].variance, frame[X.names].cov(ddof=0))
    known = network(0)
    kept = known.update(frame[:1], prior_rows=1e9)["x"]
    assert_allclose(kept.weights, known["x"].weights, atol=1e-6)
    assert_allclose(kept.variance, known["x"].variance, atol=1e-6)


def test_a_vector_makes_room_for_a_parents_new_state():
    frame = network(0, "diag").sample(200, rng=0)
    frame["s"] = ["a", "b", "c", "c"] * 50
    found = sm.fit_parameters(network(1, "diag"), frame)["x"]
    assert found.covariance_type == "diag" and found.variance.shape == (3, 4, 4)


def test_every_engine_takes_arrays_but_a_frame_does_not():
    assert sm.ShenoyShafer(network(0)).plan("y", {"z": [1, 2]})
    assert len(sm.InfluenceDiagram([network(0)["z"]], {S: []}, []).cpds) == 2
    with pytest.raises(sm.SymMoTBFError, match="each component"):
        network(0).logpdf(pd.DataFrame({"y": [1.0], "z": [[1, 2]]}))


def test_a_column_that_copies_another_does_not_break_learning():
    frame = network(0).sample(200, rng=0)[X.names]
    frame["x[2]"], frame["x[3]"] = 2 * frame["x[0]"], 7.0
    bn = sm.fit_parameters(sm.BayesianNetwork([sm.GaussianCPD(X, 0, 1)]), frame)
    assert_allclose(bn["x"].variance, frame.cov(ddof=0), atol=1e-9)
    assert np.isfinite(bn.log_likelihood(frame))


@pytest.mark.parametrize(("kind", "free"), [*zip(TYPES, [20, 8, 2, 10], strict=True)])
def test_a_vector_survives_files_pickles_and_random_starts(kind, free, tmp_path):
    bn = network(5, kind).randomize(0) if kind == "diag" else network(5, kind)
    assert bn["x"].n_parameters == 24 + free and bn.n_parameters == 24 + free + 1 + 5 + 6
    bn.save(tmp_path / "bn.json")
    for other in sm.load(tmp_path / "bn.json"), pickle.loads(pickle.dumps(bn)), bn.do({"y": 0.0}):
        assert other["x"].covariance_type == kind and other["x"].parents == bn["x"].parents
        assert all(map(np.array_equal, other["x"].regression, bn["x"].regression))
    assert bn.randomize(1)["x"].covariance_type == kind


def test_a_vector_prints_whole():
    cpd = sm.GaussianCPD(Z, [1, 0], [[2, 1], [1, 3]], [[1], [-2]], [Y])
    assert str(cpd) == "GaussianCPD(z | y)\nNormal(mean=[1 + y, -2*y], variance=[[2, 1], [1, 3]])"
    bn = network(0, "diag")
    assert "diag" in bn["x"].latex() and bn["x"]._repr_latex_() and bn.latex() and bn._repr_html_()
    assert list(bn.nodes) == ["x", "s", "z", "y"] and "GaussianCPD(z)" in repr(bn)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.Vector("v", 0), "at least 1"),
        (lambda: sm.Vector("v", 10**9), "limit"),
        (lambda: sm.GaussianCPD(Z, 0, [[1, 2], [2, 1]]), "semidefinite"),
        (lambda: sm.GaussianCPD(Z, 0, [[1, 0], [0, -1e-20]]), "semidefinite"),
        (lambda: sm.GaussianCPD(Z, 0, [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: sm.GaussianCPD(Z, 0, [1, 2], covariance_type="spherical"), "not 'spherical'"),
        (lambda: sm.GaussianCPD(Z, 0, 1, covariance_type="round"), "one of"),
        (lambda: sm.GaussianCPD(Z, [0, 0, 0], 1), r"shape \(2,\)"),
        (lambda: sm.GaussianCPD(X, 0, 1, np.ones((2, 4)), [Z]), r"shape \(4, 2\)"),
        (lambda: sm.GaussianCPD(Z, 0, 1, np.eye(2), [Z]), "twice"),
        (lambda: network(0).query("y", {"z": [1, 2, 3]}), "array of 2"),
        (lambda: network(0)["x"].plot(), "components"),
        (lambda: network(0).query("y", {"z": 1.0}), "array of 2"),
        (lambda: network(0).query("y", {"z": [1, 2], "z[0]": 3}), "twice"),
        (lambda: network(0).query("z", {"z": [1, 2]}), "observed"),
        (lambda: network(0).predict_proba(pd.DataFrame({"y": [1]}), "z"), "scalar"),
        (lambda: sm.BayesianNetwork([*network(0).cpds, sm.InputCPD(sm.Continuous("z"))]), "name"),
    ],
)
def test_bad_input_is_refused_by_its_cause(call, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        call()


def test_an_explanation_has_its_probability():
    bn, wet = sm.networks.sprinkler(), {"WetGrass": "true"}
    for best in bn.mpe(wet), pickle.loads(pickle.dumps(bn.map(["Rain"], wet))):
        assert best.probability == approx(float(bn.probability(dict(best), wet)))
        assert best.log_joint == approx(bn.log_evidence({**best, **wet}))
    soft = {"Rain": sm.Likelihood({"true": 0.3, "false": 0.1})}
    assert bn.mpe(soft).probability == approx(float(bn.probability(bn.mpe(soft), soft)))
    bn = network(0)
    best = bn.mpe({"x": [1, 2, 3, 4], "s": "a"})
    mean, cov = joint(bn, 0)
    density = stats.multivariate_normal(mean, cov).pdf([best[name] for name in NAMES])
    assert best.log_joint == approx(np.log(0.4 * density))


def test_a_whole_number_in_an_explanation_has_a_probability():
    n = sm.Continuous("n", -0.5, 4.5, step=1)
    bn = sm.BayesianNetwork([sm.ExpressionCPD(n, 6 * (n.symbol + 0.5) * (4.5 - n.symbol) / 125)])
    assert bn.mpe().probability == approx(bn.probability({"n": 2}))


def test_a_vectors_name_is_a_target_of_checks_and_intervals():
    z = sm.Vector("z", 2)
    network = sm.BayesianNetwork([sm.GaussianCPD(z, [0, 1], [[1, 0.9], [0.9, 1]])])
    check = sm.cross_check(network, ["z"], size=2000, rng=0)
    assert check.agrees
    assert list(check.table.index.unique("target")) == list(z.names)
    intervals = network.predict_interval(network.sample(2, rng=0), "z")
    assert intervals["z[1]", "high"].to_numpy() == pytest.approx(2.959964)
