import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression

import symmotbf as sm

SPRINKLER = sm.networks.sprinkler()
ROWS = SPRINKLER.sample(300, rng=0)
X, Y, Z = map(sm.Continuous, "xyz")
D = sm.Discrete("d", ["a", "b"])


def tables(bn):
    return np.concatenate([cpd.probabilities.ravel() for cpd in bn.cpds])


@pytest.mark.parametrize(
    ("prior", "added"),
    [({}, 0), ({"pseudocount": 1}, 1), ({"equivalent_sample_size": 10}, 10 / 4)],
)
def test_tables_are_normalised_counts(prior, added):
    cpd = sm.fit_parameters(SPRINKLER, ROWS, **prior)["Rain"]
    counts = pd.crosstab(ROWS["Cloudy"], ROWS["Rain"])
    counts = counts.loc[list(cpd.parents[0].states), list(cpd.child.states)].to_numpy() + added
    assert cpd.counts == pytest.approx(counts)
    assert cpd.probabilities == pytest.approx(counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("prior", [{"pseudocount": 0}, {"pseudocount": 0.75}])
def test_updating_equals_the_batch_even_through_a_file(prior, tmp_path):
    SPRINKLER.update(ROWS[:3], **prior).save(tmp_path / "bn.json")
    stepwise = sm.load(tmp_path / "bn.json").update(ROWS[3:100]).update(ROWS[100:], **prior)
    assert tables(stepwise) == pytest.approx(tables(sm.fit_parameters(SPRINKLER, ROWS, **prior)))


def test_updating_what_fit_learned():
    first = sm.fit(ROWS[:100], SPRINKLER.graph, pseudocount=1)
    whole = sm.fit(ROWS, SPRINKLER.graph, pseudocount=1)
    assert tables(first.update(ROWS[100:])) == pytest.approx(tables(whole))


@pytest.mark.parametrize("prior", [{"pseudocount": 1}, {"equivalent_sample_size": 5}])
def test_marginal_likelihood_is_the_product_of_predictions(prior):
    start = bn = sm.fit_parameters(SPRINKLER, ROWS[:0], **prior)
    total = 0
    for row in range(25):
        total += bn.log_likelihood(ROWS[row : row + 1])
        bn = bn.update(ROWS[row : row + 1])
    assert sm.log_marginal_likelihood(SPRINKLER, ROWS[:25], **prior) == pytest.approx(total)
    assert sm.log_marginal_likelihood(start, ROWS[:25]) == pytest.approx(total)


def test_tied_tables_pool_their_counts_and_fixed_ones_stay():
    alone = sm.fit_parameters(SPRINKLER, ROWS)
    bn = sm.fit_parameters(SPRINKLER, ROWS, tied=[["Rain", "Sprinkler"]], fixed=["Cloudy"])
    assert bn["Cloudy"] is SPRINKLER["Cloudy"]
    for name in ("Rain", "Sprinkler"):
        assert bn[name].counts == pytest.approx(alone["Rain"].counts + alone["Sprinkler"].counts)


def regression_rows(size=400):
    rng = np.random.default_rng(1)
    x, z, d = rng.normal(3, 2, size), rng.normal(-1, 1, size), rng.choice(["a", "b"], size)
    y = np.where(d == "a", 1 + 2 * x - z, 4 - x) + rng.normal(0, 0.5, size)
    return pd.DataFrame({"d": d, "x": x, "z": z, "y": y})


REGRESSION = sm.BayesianNetwork(
    [
        sm.TabularCPD(D, [0.5, 0.5]),
        sm.InputCPD(X),
        sm.GaussianCPD(Z, 0, 1),
        sm.GaussianCPD(Y, [0.5, 2], [1, 2], [[1, 1], [0, 1]], [D, X, Z]),
    ]
)


@pytest.mark.parametrize("part", [None, "mean", "weights", "variance"])
def test_gaussians_are_least_squares_around_what_is_fixed(part):
    frame, old = regression_rows(), REGRESSION["y"]
    new = sm.fit_parameters(REGRESSION, frame, fixed={"y": part})["y"]
    for code, (_, own) in enumerate(frame.groupby("d")):
        design = np.column_stack([np.ones(len(own)), own["x"], own["z"]])
        line = np.append(old.intercept[code], old.weights[code])
        free = {"mean": [1, 2], "weights": [0]}.get(part, [0, 1, 2])
        line[free] += np.linalg.lstsq(design[:, free], own["y"] - design @ line)[0]
        noise = old.variance[code] if part == "variance" else ((own.y - design @ line) ** 2).mean()
        assert [new.intercept[code], *new.weights[code]] == pytest.approx(line)
        assert new.variance[code] == pytest.approx(noise)


def test_a_tied_variance_is_the_pooled_one():
    frame = regression_rows()
    alone = sm.fit_parameters(REGRESSION, frame)
    tied = sm.fit_parameters(REGRESSION, frame, tied=[[("y", "variance"), ("z", "variance")]])
    within = np.average(alone["y"].variance, weights=frame.groupby("d").size())
    pooled = (within + alone["z"].variance) / 2
    assert [*tied["y"].variance, tied["z"].variance] == pytest.approx([pooled] * 3)


def test_gaussians_keep_their_digits_far_from_zero():
    frame = regression_rows()
    near = sm.fit_parameters(REGRESSION, frame)["y"]
    far = sm.fit_parameters(REGRESSION, frame.assign(x=frame.x + 1e9, y=frame.y + 1e9))["y"]
    assert far.variance == pytest.approx(near.variance, rel=1e-5)


def test_softmax_is_logistic_regression():
    frame = regression_rows()[["x", "z"]]
    noise = np.random.default_rng(2).gumbel(size=(len(frame), 3))
    frame["k"] = np.array(list("pqr"))[
        (frame.to_numpy() @ [[0, 1, 0.5], [0, 2, -1]] + noise).argmax(1)
    ]
    frame["x"] = 1000 * frame["x"] + 1e5
    bn = sm.fit(frame, "[x][z][k|x:z]", families={"k": "softmax"})
    inputs = stats.zscore(frame[["x", "z"]].to_numpy())
    reference = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(inputs, frame["k"])
    expected = reference.predict_proba(inputs)
    assert bn.predict_proba(frame, "k").to_numpy() == pytest.approx(expected, abs=1e-5)
    held = sm.fit_parameters(bn, frame[:100], fixed=[("k", "weights")])["k"]
    assert (held.weights == bn["k"].weights).all()
    assert (held.intercept != bn["k"].intercept).any()


def test_a_perceptron_learns_what_a_softmax_cannot():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["x", "z"])
    frame["k"] = frame.x * frame.z > 0
    for family, (low, high) in {"mlp": (0.93, 1), "softmax": (0, 0.7)}.items():
        bn = sm.fit(frame[:300], "[x][z][k|x:z]", families={"k": family})
        assert low <= (bn.predict(frame[300:], "k") == frame.k[300:]).mean() <= high


def test_noisy_or_reaches_the_peak_that_a_general_optimiser_finds():
    rng = np.random.default_rng(0)
    causes = rng.random((800, 2)) < 0.5
    effect = rng.random(800) > 0.9 * np.prod(1 - causes * [0.8, 0.3], axis=1)
    frame = pd.DataFrame({"a": causes[:, 0], "b": causes[:, 1], "e": effect})
    cpd = sm.fit(frame, "[a][b][e|a:b]", families={"e": "noisy_or"})["e"]

    def loss(chances):
        off = (1 - chances[0]) * np.prod(1 - causes * chances[1:], axis=1)
        return -np.log(np.where(effect, 1 - off, off)).sum()

    best = optimize.minimize(loss, [0.5] * 3, bounds=[(0.01, 0.99)] * 3).x
    assert [cpd.leak, *cpd.activation] == pytest.approx(best, abs=1e-4)


def test_a_polynomial_density_reaches_its_maximum_likelihood():
    u = sm.Continuous("u", 0, 1)
    template = sm.BayesianNetwork([sm.ExpressionCPD(u, (1 + 3 * u.symbol**2) / 2)])
    x = np.random.default_rng(0).beta(1.2, 1.1, 500)
    bn = sm.fit_parameters(template, pd.DataFrame({"u": x}), pseudocount=0)

    def loss(c):
        return -np.log(1 + c[0] * (x - 1 / 2) + c[1] * (x**2 - 1 / 3)).sum()

    best = optimize.minimize(loss, [0.1, -0.1], method="Nelder-Mead", tol=1e-10).fun
    assert bn.log_likelihood(pd.DataFrame({"u": x})) == pytest.approx(-best, abs=1e-5)


def test_families_mix_with_motbfs_and_survive_a_file(tmp_path):
    frame = regression_rows().assign(x=lambda rows: rows.x + 10)
    bn = sm.fit(frame, "[d][x|d][z][y|d:x:z]", families={"x": "gaussian", "d": "table"})
    assert bn["x"].intercept == pytest.approx(frame.groupby("d").x.mean().to_numpy())
    assert isinstance(bn["y"], sm.SmoothCPD)
    for network in (bn, bn.randomize(0), sm.fit(frame, bn.graph, families="gaussian")):
        network.save(tmp_path / "bn.json")
        again = sm.load(tmp_path / "bn.json")
        assert again.log_likelihood(frame) == pytest.approx(network.log_likelihood(frame))


def test_random_starts_follow_the_seed_and_what_is_tied_or_fixed():
    assert (tables(SPRINKLER.randomize(1)) == tables(SPRINKLER.randomize(1))).all()
    assert (tables(SPRINKLER.randomize(1)) != tables(SPRINKLER.randomize(2))).all()
    tied = SPRINKLER.randomize(1, tied=[["Rain", "Sprinkler"]])
    assert (tied["Rain"].probabilities == tied["Sprinkler"].probabilities).all()
    cpd = REGRESSION.randomize(1, fixed=[("y", "mean")])["y"]
    assert (cpd.intercept == REGRESSION["y"].intercept).all()
    assert (cpd.weights != REGRESSION["y"].weights).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SPRINKLER.update(ROWS), "carries no counts"),
        (lambda: sm.log_marginal_likelihood(SPRINKLER, ROWS, pseudocount=0), "positive prior"),
        (lambda: sm.log_marginal_likelihood(SPRINKLER, ROWS[["Rain"]]), "complete data"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS[["Rain"]]), "use fit_em"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS[:0]), "no row has values"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS, pseudocount=-1), "at least 0"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS, tied=["Rain", "Sprinkler"]), "list of groups"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS, tied=[["Rain", "Cloudy"]]), "cannot be tied"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS, [["Rain", "Sprinkler"]], "Sprinkler"), "first"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS, fixed=[("Rain", "mean")]), "no part"),
        (lambda: sm.fit_parameters(SPRINKLER, ROWS, fixed=["Snow"]), "Snow"),
        (lambda: sm.fit(ROWS, [], families={"Rain": "gaussian"}), "needs a continuous"),
        (lambda: sm.fit(ROWS, [], families={"Rain": "poisson"}), "must be one of"),
        (lambda: SPRINKLER.randomize("seed"), "rng must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        call()


@pytest.mark.parametrize("tied", [["a", "b"], ["e", "a", "b"], ["c", "d"]])
def test_a_tie_does_not_pool_different_labels(tied):
    a, b, e = sm.Discrete("a", [0, 1]), sm.Discrete("b", [1, 0]), sm.Discrete("e", ["p", "q"])
    cpds = [sm.TabularCPD(v, [0.5, 0.5]) for v in (a, b, e)]
    cpds += [
        sm.GaussianCPD(sm.Continuous(n), [0, 1], 1, parents=[p]) for n, p in [("c", a), ("d", b)]
    ]
    bn = sm.BayesianNetwork(cpds)
    with pytest.raises(sm.SymMoTBFError, match=r"'a' has the states \[0, 1\] and 'b' has \[1, 0\]"):
        sm.fit_parameters(bn, bn.sample(20, rng=0), tied=[tied])


@pytest.mark.parametrize(
    "learn",
    [
        lambda frame, **options: sm.fit_parameters(SPRINKLER, frame, **options),
        lambda frame, **options: sm.fit_em(SPRINKLER, frame, **options).network,
        lambda frame, **options: SPRINKLER.update(frame, pseudocount=1, **options),
    ],
)
def test_an_unknown_state_can_be_a_gap(learn):
    rain, is_odd = ROWS.Rain.astype(object), ROWS.index < 30
    odd, gappy = ROWS.assign(Rain=rain.mask(is_odd, "hail")), ROWS.assign(Rain=rain.mask(is_odd))
    with pytest.raises(sm.SymMoTBFError, match='unseen="ignore"'):
        learn(odd, unseen="error")
    assert tables(learn(odd, unseen="ignore")) == pytest.approx(tables(learn(gappy)))


def test_calls_without_the_unseen_option_do_not_recommend_it():
    odd = ROWS.assign(Rain="hail")
    assert (tables(SPRINKLER.randomize(0, odd)) == tables(SPRINKLER.randomize(0))).all()
    with pytest.raises(sm.SymMoTBFError, match=r"unknown state 'hail'$"):
        sm.log_marginal_likelihood(SPRINKLER, odd, pseudocount=1)
