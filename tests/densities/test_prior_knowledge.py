import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm
from symmotbf.algebra.variables import Discrete
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.densities.support import Support
from symmotbf.densities.univariate import fit_density
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.priors.pooling import apply_prior
from symmotbf.learning.priors.samples import generate_prior_data
from symmotbf.model.cpds.tree import Split, TreeCPD
from symmotbf.model.model import Model

TRUTH = stats.norm(5, 1)
FEW = TRUTH.rvs(13, random_state=4)
PRIORS = {
    "scipy": TRUTH,
    "sample": TRUTH.rvs(500, random_state=1),
    "ours": fit_density(TRUTH.rvs(500, random_state=1), "mte", name="other"),
}


@pytest.mark.parametrize("basis", ["mop", "mte", "spline"])
@pytest.mark.parametrize("kind", PRIORS)
def test_the_posterior_is_the_stated_mixture(kind, basis):
    density = fit_density(FEW, basis, domain="data", prior=PRIORS[kind], prior_rows=10)
    weight, parts = density.prior_weight, (density.prior_density, density.data_density)
    low, high = density.support
    assert weight == pytest.approx(10 / 23)
    x = np.append(np.linspace(low, high, 200), FEW)
    assert density.pdf(x) == pytest.approx(
        weight * parts[0].pdf(x) + (1 - weight) * parts[1].pdf(x)
    )
    assert parts[1].pdf(x) == pytest.approx(fit_density(FEW, basis, domain="data").pdf(x))
    assert [float(d.marginalize("x")) for d in (density, *parts)] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("prior_rows", [0, 5, 12])
def test_the_confidence_sets_the_support(prior_rows):
    low, high = fit_density(FEW, "mop", domain="data", prior=TRUTH, prior_rows=prior_rows).support
    dropped = (1 - prior_rows / 13) * np.array([TRUTH.cdf(FEW.min()), TRUTH.sf(FEW.max())])
    assert [TRUTH.cdf(low), TRUTH.sf(high)] == pytest.approx(dropped, abs=1e-4)


def test_a_stated_domain_is_never_widened():
    assert fit_density(FEW, domain=(2, 8), prior=TRUTH).support == (2, 8)


def test_a_good_prior_helps_and_a_bad_one_is_ignored():
    unseen, alone = TRUTH.rvs(2000, random_state=5), fit_density(FEW, "mop")
    helped = fit_density(FEW, "mop", prior=TRUTH)
    assert helped.log_likelihood(unseen) > alone.log_likelihood(unseen)
    misled = fit_density(FEW, "mop", prior=stats.norm(9, 0.5))
    assert misled.prior_weight == 0
    assert misled.pdf(unseen) == pytest.approx(alone.pdf(unseen))


def test_a_contradicted_prior_gets_the_weight_that_predicts_best():
    x = np.random.default_rng(0).normal(5, 1, 3000)
    density = fit_density(x, prior=stats.norm(5.5, 0.7))
    known, alone = stats.norm(5.5, 0.7).pdf(x), fit_density(x)
    fitted = alone.pdf(x) * np.exp(-(alone.n_parameters + 2) / len(x))
    grid = np.linspace(0, 0.5, 501)
    best = max(grid, key=lambda w: np.log(w * known + (1 - w) * fitted).sum())
    assert density.prior_weight == pytest.approx(best, abs=0.002)
    assert density.mean() == pytest.approx(x.mean(), abs=0.02)


def test_a_prior_worth_no_rows_changes_nothing():
    at = np.linspace(-5, 15, 41)
    density = fit_density(FEW, "mop", prior=TRUTH, prior_rows=0)
    assert density.pdf(at) == pytest.approx(fit_density(FEW, "mop").pdf(at))


def by_density(x, basis, **known):
    return fit_density(x, basis, **known)


def by_network(x, basis, prior=None, prior_rows=None):
    known = {} if prior is None else {"prior": {"x": prior}, "prior_rows": prior_rows}
    return sm.fit(pd.DataFrame({"x": x}), [], basis, continuous=["x"], **known).query("x")


@pytest.mark.parametrize("basis", ["mop", "mte", "spline"])
@pytest.mark.parametrize("fit", [by_density, by_network])
def test_a_correct_prior_helps_on_ecolis_held_out_rows(shared, fit, basis):
    aac, gains = np.loadtxt(shared / "data/ecoli.data", usecols=5), []
    for seed in range(10):
        few, test = np.split(np.random.default_rng(seed).permutation(aac)[:80], [13])
        informed = fit(few, basis, prior=stats.norm(0.5, 0.13), prior_rows=5)
        gains.append(informed.log_likelihood(test) - fit(few, basis).log_likelihood(test))
    assert np.isfinite(gains).all()
    assert np.mean(gains) > 1
    # A network's spline is already near a normal curve, so a draw can leave nothing to gain.
    assert (np.median if (fit, basis) == (by_network, "spline") else np.min)(gains) > 0


@pytest.mark.parametrize("basis", ["mop", "mte", "spline"])
@pytest.mark.parametrize("fit", [by_density, by_network])
@pytest.mark.parametrize("prior_rows", [1, 13])
def test_a_bounded_prior_leaves_the_tails(fit, basis, prior_rows):
    x, far = FEW - 5, [-8.0, -4.0, 4.0, 8.0]
    informed = fit(x, basis, prior=stats.triang(0.5, -2.5, 5), prior_rows=prior_rows)
    assert (informed.logpdf(far) >= fit(x, basis).logpdf(far) - np.log(2.001)).all()


@pytest.mark.parametrize("basis", ["mop", "mte", "spline"])
@pytest.mark.parametrize("as_frame", [True, False])
def test_a_correct_prior_helps_a_conditional(basis, as_frame):
    known, test = population(1000, 98)[["x", "y"]], population(1000, 99)
    prior, gains = known if as_frame else dict(known.items()), []
    for seed in range(6):
        few = population(20, seed)[["x", "y"]]
        alone, informed = (
            sm.fit(few, [("x", "y")], basis, **keywords).log_likelihood(test)
            for keywords in ({}, {"prior": prior, "prior_rows": 10})
        )
        gains.append(informed - alone)
    assert np.isfinite(gains).all()
    assert np.median(gains) > 0


def test_a_prior_without_the_datas_atom_does_not_dilute_it():
    rain = np.append(np.zeros(60), stats.expon.rvs(size=20, random_state=0))
    density = fit_density(rain, prior=stats.expon())
    assert density.cdf(0.0) == pytest.approx(0.75, abs=0.03)
    assert float(density.marginalize("x")) == pytest.approx(1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"prior": TRUTH, "prior_rows": 14}, "between 0 and the 13 rows"),
        ({"prior": [1.0, 1.0]}, "two distinct values"),
        ({"prior": stats.poisson(5)}, "continuous distribution"),
        ({"prior": stats.uniform(20, 1), "domain": (0, 10)}, "no mass"),
    ],
)
def test_a_bad_prior_is_refused(keywords, message):
    with pytest.raises(SymMoTBFError, match=message):
        fit_density(FEW, **keywords)


def population(size, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=size)
    kind = np.where(x + rng.normal(size=size) < 0, "low", "high")
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=size), "kind": kind})


@pytest.fixture(scope="module")
def learned():
    """Twenty rows, and the network y ← x → kind with both children split at x = 0."""
    frame, tree = population(20, 0), Split(0, 0.0, 0, 1)
    x, y = (Support.of(name, frame[name], "data") for name in "xy")
    sides = [frame[frame.x < 0], frame[frame.x >= 0]]
    root, leaves = (
        Fitter.named("mop").each([frame.x], x, TermCount()),
        Fitter.named("mop").each([s.y for s in sides], y, TermCount()),
    )
    shares = np.array([[(s.kind == k).mean() for k in ("low", "high")] for s in sides])
    return frame, [
        TreeCPD(x.variable, [], 0, root[1], root[0], root[2], 20),
        TreeCPD(y.variable, [x.variable], tree, leaves[1], leaves[0], leaves[2], 20),
        TreeCPD(Discrete("kind", ["low", "high"]), [x.variable], tree, shares, None, 2, 20),
    ]


@pytest.mark.parametrize("basis", ["mop", "spline"])
def test_a_prior_frame_informs_each_box_and_widens_every_use_of_a_variable(learned, basis):
    frame, cpds = learned
    prior = population(2000, 1)
    root, child, kind = pooled = apply_prior(cpds, frame, prior, 20, basis, "data")
    Model(pooled)
    assert root.child.low == prior.x.min() < frame.x.min()
    assert child.parents == kind.parents == (root.child,)
    for leaf, rows in enumerate([prior[prior.x < 0], prior[prior.x >= 0]]):
        assert float(child.leaf(leaf).marginalize("y")) == pytest.approx(1)
        assert child.leaf(leaf).mean() == pytest.approx(rows.y.mean(), abs=0.8)
        assert np.isfinite(child.leaf(leaf).log_likelihood(rows.y))
    data, known = frame[frame.x < 0], prior[prior.x < 0]
    lows = (data.kind == "low").sum() + (known.kind == "low").sum() / 100
    assert kind.leaf(0)["low"] == pytest.approx(lows / (len(data) + len(known) / 100))


def test_a_mapping_gives_a_root_what_fit_density_gives(learned):
    frame, cpds = learned
    root, child, _ = apply_prior(cpds, frame, {"x": stats.norm()}, 8, "mop", "data")
    alone = fit_density(frame.x, "mop", domain="data", prior=stats.norm(), prior_rows=8)
    assert root.leaf(0) == alone
    assert np.array_equal(child.leaves, cpds[1].leaves)


@pytest.mark.parametrize(
    ("prior", "message"),
    [({"z": TRUTH}, "'z'"), (TRUTH, "DataFrame or a mapping"), ({"kind": TRUTH}, "is discrete")],
)
def test_a_bad_network_prior_is_refused(learned, prior, message):
    with pytest.raises(SymMoTBFError, match=message):
        apply_prior(learned[1], learned[0], prior, None, "spline", None)


def test_generated_prior_data_has_the_stated_moments_and_the_datas_correlation():
    frame, arcs = population(500, 2), [("x", "y"), ("x", "kind")]
    prior = generate_prior_data(arcs, frame, 50_000, {"x": 10, "y": -3}, {"y": 0.5}, rng=0)
    assert prior.mean().to_dict() == pytest.approx({"x": 10, "y": -3}, abs=0.02)
    assert prior.std().to_dict() == pytest.approx({"x": frame.x.std(), "y": 0.5}, rel=0.02)
    assert prior.x.corr(prior.y) == pytest.approx(frame.x.corr(frame.y), abs=0.01)
    apart = generate_prior_data([], frame, 50_000, frame[["x", "y"]].mean(), rng=0)
    assert abs(apart.x.corr(apart.y)) < 0.02


@pytest.mark.parametrize(
    ("means", "deviations", "message"),
    [({"z": 1}, None, "'z'"), ({"kind": 1}, None, "numbers"), ({"x": 0}, {"x": -1}, "positive")],
)
def test_bad_statements_are_refused(means, deviations, message):
    with pytest.raises(SymMoTBFError, match=message):
        generate_prior_data([], population(9, 0), 5, means, deviations)


def test_a_generated_prior_keeps_the_floor_and_the_atom_of_rain():
    frame = pd.DataFrame({"rain": np.maximum(np.random.default_rng(0).normal(size=500), 0)})
    prior = generate_prior_data([], frame, 1000, frame.mean(), rng=0)
    rain = sm.fit(frame, prior=prior).query("rain")
    assert rain.cdf(-1e-9) == 0
    assert rain.cdf(0) == pytest.approx((frame.rain == 0).mean(), abs=0.03)


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-0.5, 1), (0, 1.5)])
def test_a_generated_prior_with_atoms_has_the_stated_moments(low, high):
    x, noise = np.random.default_rng(1).normal(size=(2, 500))
    frame = pd.DataFrame({"x": x, "y": np.clip(x + noise / 2, low, high)})
    prior = generate_prior_data([("x", "y")], frame, 50_000, {"x": 0, "y": 0.6}, {"y": 1}, rng=0)
    assert (prior.y.mean(), prior.y.std()) == pytest.approx((0.6, 1), abs=0.03)
    for atom in (low, high):
        assert (prior.y == atom).mean() == pytest.approx((frame.y == atom).mean(), abs=0.01)
    assert prior.x.corr(prior.y) > 0.5
    with pytest.raises(SymMoTBFError, match="rules out"):
        generate_prior_data([], frame, 5, {"y": 5}, {"y": 0.1})
