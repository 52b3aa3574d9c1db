import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from symmotbf.densities.families import Polynomials
from symmotbf.densities.joint import fit_joint
from symmotbf.densities.likelihood_program import LikelihoodProgram
from symmotbf.densities.programs import FLOOR
from symmotbf.densities.tensors import Kronecker
from symmotbf.errors import SymMoTBFError, TooLargeError

RNG = np.random.default_rng(0)
CLOUD = pd.DataFrame(RNG.normal(size=(300, 3)) + RNG.normal(size=(300, 1)), columns=["a", 1, "c d"])
PAIR = CLOUD[["a", 1]]


def test_the_papers_joint(shared):
    reference = json.loads((shared / "reference/ecoli_paper.json").read_text())
    data = pd.DataFrame(np.loadtxt(shared / "data/ecoli.data", usecols=(1, 6)), columns=["m", "a"])
    test = data.iloc[reference["test_rows_from_zero"]]
    assert fit_joint(data.drop(test.index), (5, 5), domain="data").log_likelihood(test) >= 16


def test_a_known_polynomial_and_its_size_are_recovered():
    def truth(at):
        return 1 + 0.8 * (2 * at["x"] - 1) * (2 * at["y"] - 1)

    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.random((60_000, 3)), columns=["x", "y", "z"])
    frame = frame[1.8 * rng.random(len(frame)) < truth(frame)]
    joint = fit_joint(frame, domain=(0, 1))
    assert joint.n_terms == {"x": 2, "y": 2, "z": 1}
    assert joint.pdf(frame[:200]) == pytest.approx(truth(frame[:200]).to_numpy(), abs=0.05)


@pytest.mark.parametrize("basis", ["mop", "mte"])
@pytest.mark.parametrize(("frame", "n_terms"), [(PAIR, 7), (CLOUD, [5, 3, 3])])
def test_a_joint_is_positive_everywhere_and_has_mass_one(basis, frame, n_terms):
    joint = fit_joint(frame, n_terms, basis, "data")
    low, widths = frame.min(), frame.max() - frame.min()

    def relative_density(t):
        grids = np.meshgrid(*(np.minimum(low[c] + widths[c] * t, frame[c].max()) for c in frame))
        return joint(dict(zip(frame, grids, strict=True))) * widths.prod()

    fine = relative_density(np.linspace(0, 1, 300 if frame is PAIR else 40))
    assert 0.999e-3 <= fine.min() < 0.05
    nodes, weights = np.polynomial.legendre.leggauss(24)
    mass = relative_density((nodes + 1) / 2)
    for _ in frame:
        mass = mass @ weights / 2
    assert mass == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("basis", ["mop", "mte", "spline"])
def test_marginals_conditionals_samples_and_tails(basis):
    joint = pickle.loads(pickle.dumps(fit_joint(PAIR, 9, basis)))
    levels = np.linspace(0.1, 0.9, 9)
    assert joint.marginal("a").cdf(PAIR["a"].quantile(levels)) == pytest.approx(levels, abs=0.07)
    assert joint.given({"a": 1.5}).mean() > joint.given({"a": -1.5}).mean() + 0.5
    assert joint.sample(4000, rng=0).cov().to_numpy() == pytest.approx(joint.covariance(), abs=0.25)
    assert np.isfinite(joint.logpdf({"a": [-20, 0, 20], 1: [20, -20, 0]})).all()


def normal(width, size, seed=0):
    """Standard normal columns with every correlation 0.8."""
    draws = np.random.default_rng(seed).multivariate_normal(
        np.zeros(width), 0.2 * np.eye(width) + 0.8, size
    )
    return pd.DataFrame(draws, columns=list("abcd")[:width])


def lost_nats(joint, width):
    """The held-out log-likelihood of the true density less the fit's, for each row."""
    test = normal(width, 2000, seed=1)
    truth = stats.multivariate_normal(cov=0.2 * np.eye(width) + 0.8)
    return np.mean(truth.logpdf(test) - joint.logpdf(test))


@pytest.mark.parametrize(
    ("basis", "width", "nats"),
    [("mop", 2, 0.07), ("spline", 2, 0.07), ("spline", 3, 0.12), ("spline", 4, 0.2)],
)
def test_strong_dependence_is_kept(basis, width, nats):
    joint = fit_joint(normal(width, 1000), basis=basis)
    assert np.asarray(joint.covariance()) == pytest.approx(0.2 * np.eye(width) + 0.8, abs=0.15)
    pair = joint.marginal(["a", "b"])
    assert pair.given({"a": 1}).mean() == pytest.approx(0.8, abs=0.1)
    assert lost_nats(joint, width) < nats


@pytest.mark.parametrize(("basis", "width", "nats"), [("mte", 2, 0.2), ("mop", 4, 1.8)])
def test_dependence_that_a_family_cannot_hold_is_reported(basis, width, nats):
    with pytest.warns(UserWarning, match=r"correlation 0\.[78].*basis='spline'"):
        joint = fit_joint(normal(width, 1000), basis=basis)
    assert lost_nats(joint, width) < nats


def test_the_largest_polynomial_can_be_asked_for():
    joint = fit_joint(normal(2, 1000), 20)
    assert joint.n_terms == {"a": 20, "b": 20}
    assert lost_nats(joint, 2) < 0.1


def test_cvxopt_finds_the_maximum_that_a_general_optimiser_does():
    family, t = Polynomials.shared(), (np.arange(12) + 0.5) / 12
    design = [family.evaluate(t)[0][:, :size] for size in (3, 4)]
    controls = [family.controls(size, 2) for size in (3, 4)]
    shares = np.exp(-30 * np.subtract.outer(t, t) ** 2).ravel()
    shares /= shares.sum()
    ours = LikelihoodProgram(shares, Kronecker(design), Kronecker(controls)).solve()
    dense, bounds = np.kron(*design), np.kron(*controls)
    theirs = optimize.minimize(
        lambda x: -shares @ np.log((1 + dense[:, 1:] @ x).clip(1e-9)),
        np.zeros(11),
        method="SLSQP",
        constraints=optimize.LinearConstraint(bounds[:, 1:], FLOOR - 1),
        tol=1e-12,
    )
    assert (bounds @ ours).min() == pytest.approx(FLOOR, abs=1e-4)
    assert shares @ np.log(dense @ ours) == pytest.approx(-theirs.fun, abs=1e-5)


def test_a_spline_has_the_terms_asked_for_and_mass_one_in_any_units():
    joint = fit_joint(PAIR, (9, 2), "spline", "data")
    assert joint.n_terms == {"a": 9, 1: 2}
    axes = [np.linspace(PAIR[c].min(), PAIR[c].max(), 500) for c in PAIR]
    density = joint(dict(zip(PAIR, np.meshgrid(*axes, indexing="ij"), strict=True)))
    assert density.min() > 0
    assert np.trapezoid(np.trapezoid(density, axes[1]), axes[0]) == pytest.approx(1, abs=1e-4)
    moved = PAIR * [1e-9, 1e12]
    assert fit_joint(moved, (9, 2), "spline", "data").pdf(moved) * 1e3 == pytest.approx(
        joint.pdf(PAIR), rel=1e-6
    )


def test_a_spline_puts_no_spikes_on_rounded_values():
    joint = fit_joint((2 * normal(2, 3000)).round() / 2, basis="spline")
    assert lost_nats(joint, 2) < 0.12


def test_units_and_gaps_change_nothing():
    plain = fit_joint(PAIR, {"a": 5, 1: 4}, domain="data")
    moved = PAIR * [1e-9, 1e12] + [0, 1e13]
    gapped = pd.concat([moved, pd.DataFrame({"a": [np.nan], 1: [0.0]})])
    joint = fit_joint(gapped, (5, 4), domain="data")
    assert joint.pdf(moved) * 1e3 == pytest.approx(plain.pdf(PAIR), abs=1e-9)
    assert joint.bic(gapped) == pytest.approx(joint.bic(moved))


@pytest.mark.parametrize(
    ("frame", "keywords", "error", "message"),
    [
        (PAIR[["a"]], {}, SymMoTBFError, "two or more"),
        (PAIR.assign(a="text"), {}, SymMoTBFError, "'a' must hold numbers"),
        (PAIR.assign(a=1.0), {}, SymMoTBFError, "every value of 'a'"),
        (PAIR[["a", "a"]], {}, SymMoTBFError, "two columns"),
        (PAIR, {"basis": "fourier"}, SymMoTBFError, "fourier"),
        (PAIR, {"basis": "spline", "n_terms": 0}, SymMoTBFError, "at least 1"),
        (CLOUD, {"basis": "spline", "n_terms": 100}, TooLargeError, "joint spline"),
        (PAIR, {"n_terms": [3]}, SymMoTBFError, "one number for each"),
        (PAIR, {"domain": {"b": "data"}}, SymMoTBFError, "no variable 'b'"),
        (CLOUD, {"n_terms": 12}, TooLargeError, "1,728"),
        (PAIR, {"n_terms": 15, "basis": "mte"}, TooLargeError, "nine digits"),
    ],
)
def test_bad_input_is_refused(frame, keywords, error, message):
    with pytest.raises(error, match=message):
        fit_joint(frame, **keywords)
