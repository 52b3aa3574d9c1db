import pickle

import numpy as np
import pandas as pd
import pytest

import symmotbf as sm

SPRINKLER = sm.networks.sprinkler()
KINDS = [{}, {"basis": "mop"}, {"basis": "mte"}, {"families": "gaussian"}]


def line(size, centre, seed):
    x, e = np.random.default_rng(seed).normal(size=(2, size))
    return pd.DataFrame({"x": centre + x, "y": centre + x + e / 2})


@pytest.mark.parametrize("keyword", ["prior_rows", "equivalent_sample_size"])
def test_an_experts_tables_count_for_the_rows_that_they_are_given(keyword):
    row = SPRINKLER.sample(1, rng=0)
    bn = SPRINKLER.update(row, **{keyword: 1000})
    for name in bn:
        family = {member: row[member].item() for member in bn.family(name)}
        parents = {member: family[member] for member in bn.parents[name]}
        both, given = (1000 * SPRINKLER.probability(event) + 1 for event in (family, parents))
        assert bn.probability({name: family[name]}, parents) == pytest.approx(both / given)
        assert bn[name].counts.sum() == pytest.approx(1001)


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize(("prior_rows", "share"), [(None, 300 / 3300), (3000, 0.5), (0, 0)])
def test_densities_move_by_their_share_of_the_rows(options, prior_rows, share, tmp_path):
    old, new = line(300, 0, 0), line(3000, 2, 1)
    sm.fit(old, "[x][y|x]", **options).save(tmp_path / "bn.json")
    bn = sm.load(tmp_path / "bn.json").update(new, prior_rows=prior_rows)
    for name in "xy":
        expected = share * old[name].mean() + (1 - share) * new[name].mean()
        assert bn.query(name).mean() == pytest.approx(expected, abs=0.05)
        assert bn[name].n_rows == round(3000 / (1 - share))


@pytest.mark.parametrize("options", KINDS)
def test_small_updates_agree_with_a_large_one(options):
    frame = pd.concat([line(300, 0, 0), line(400, 1, 1)], ignore_index=True)
    bn = sm.fit(frame[:300], "[x][y|x]", **options)
    batch, fresh = bn.update(frame[300:]), pd.concat([line(600, 0, 2), line(800, 1, 3)])
    for start in range(300, 700, 50):
        bn = bn.update(frame[start : start + 50])
    for name in "xy":
        assert bn.query(name).mean() == pytest.approx(batch.query(name).mean(), abs=0.03)
        assert bn.query(name).variance() == pytest.approx(batch.query(name).variance(), rel=0.1)
    assert bn.logpdf(fresh).mean() > batch.logpdf(fresh).mean() - 0.05


def test_many_updates_do_not_blur_a_density():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=2000) + 5 * (rng.random(2000) < 0.4)})
    bn = sm.fit(frame[:200])
    for row in range(200, 220):
        bn = bn.update(frame[row : row + 1])
    assert bn.query("x").variance() == pytest.approx(frame.x[:220].var(), rel=0.05)
    assert bn.logpdf(frame).mean() > sm.fit(frame[:220]).logpdf(frame).mean() - 0.03


@pytest.mark.parametrize("family", ["motbf", "softmax", "mlp", "noisy_or"])
def test_every_classifier_moves(family):
    def rows(size, chance, seed):
        cause, effect = np.random.default_rng(seed).random((2, size))
        x = cause < 0.5 if family == "noisy_or" else cause
        return pd.DataFrame({"x": x, "k": effect < chance})

    old, new = rows(600, 0.2, 0), rows(1200, 0.8, 1)
    bn = sm.fit(old, "[x][k|x]", families={"k": family}).update(new)
    share = pd.concat([old, new]).k.mean()
    assert bn.predict_proba(new, "k")[True].mean() == pytest.approx(share, abs=0.02)


def test_an_experts_gaussian_is_pooled_with_the_rows():
    x, y = sm.Continuous("x"), sm.Continuous("y")
    bn = sm.BayesianNetwork([sm.GaussianCPD(x, 0, 1), sm.GaussianCPD(y, 0, 1, [1], [x])])
    frame = line(30, 2, 0)
    with pytest.raises(sm.SymMoTBFError, match="prior_rows="):
        bn.update(frame)
    cpd = bn.update(frame, prior_rows=10)["x"]
    assert cpd.intercept == pytest.approx(frame.x.sum() / 40)
    assert cpd.variance + cpd.intercept**2 == pytest.approx((10 + frame.x @ frame.x) / 40)


def test_a_new_state_is_counted_as_if_it_had_always_been_there():
    frame = pd.DataFrame({"a": list("ppqqprrr"), "b": list("uvuvuuvw")})
    stepwise = sm.fit(frame[:5], "[a][b|a]", pseudocount=1).update(frame[5:], pseudocount=1)
    assert stepwise["a"].counts.tolist() == [4, 3, 4]
    assert stepwise["b"].counts.tolist() == [[3, 2, 1], [2, 2, 1], [2, 2, 2]]


def test_a_new_state_leaves_the_others_as_they_were():
    frame = line(900, 0, 0).assign(g=["a", "b", "c"] * 300)
    frame["y"] += frame.g.map({"a": 0, "b": 3, "c": -4})
    bn = sm.fit(frame[frame.g != "c"], "[g][x][y|g:x]").update(frame[frame.g == "c"])
    for state, mean in frame.groupby("g").y.mean().items():
        assert bn.query("y", {"g": state}).mean() == pytest.approx(mean, abs=0.12)


@pytest.mark.parametrize(
    "options", [{"prior_rows": -1}, {"prior_rows": 1, "equivalent_sample_size": 1}]
)
def test_bad_prior_rows_are_named(options):
    with pytest.raises(sm.SymMoTBFError, match="prior_rows"):
        SPRINKLER.update(SPRINKLER.sample(3, rng=0), **options)


def test_a_light_equivalent_sample_size_is_the_bdeu_prior_of_a_batch_fit():
    bn = sm.networks.sprinkler()
    rows = bn.sample(100, rng=0)
    stepwise = bn.update(rows[:10], equivalent_sample_size=4).update(rows[10:])
    batch = sm.fit_parameters(bn, rows, equivalent_sample_size=4)
    assert stepwise["Rain"].counts == pytest.approx(batch["Rain"].counts)


def test_a_pickle_holds_none_of_the_rows():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    bn = sm.fit(frame[:100]).update(frame[100:])
    assert frame.x[150].tobytes() in bn["x"].cases.columns["x"].tobytes()
    assert frame.x[150].tobytes() not in pickle.dumps(bn)
