import json
import pickle

import numpy as np
import pandas as pd
import pytest

from symmotbf.densities.joint import fit_joint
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


@pytest.mark.parametrize("basis", ["mop", "mte"])
def test_marginals_conditionals_samples_and_tails(basis):
    joint = pickle.loads(pickle.dumps(fit_joint(PAIR, 9, basis)))
    levels = np.linspace(0.1, 0.9, 9)
    assert joint.marginal("a").cdf(PAIR["a"].quantile(levels)) == pytest.approx(levels, abs=0.07)
    assert joint.given({"a": 1.5}).mean() > joint.given({"a": -1.5}).mean() + 0.5
    assert joint.sample(4000, rng=0).cov().to_numpy() == pytest.approx(joint.covariance(), abs=0.25)
    assert np.isfinite(joint.logpdf({"a": [-20, 0, 20], 1: [20, -20, 0]})).all()


@pytest.mark.parametrize("basis", ["mop", "mte"])
def test_the_chosen_size_beats_the_square_ones_by_bic(basis):
    scores = [fit_joint(PAIR, n_terms, basis).bic(PAIR) for n_terms in (None, 1, 3, 5, 7)]
    assert scores[0] > max(scores[1:])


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
        (PAIR, {"basis": "spline"}, SymMoTBFError, "'mop' or 'mte'"),
        (PAIR, {"n_terms": [3]}, SymMoTBFError, "one number for each"),
        (PAIR, {"domain": {"b": "data"}}, SymMoTBFError, "no variable 'b'"),
        (CLOUD, {"n_terms": 12}, TooLargeError, "1,728"),
        (PAIR, {"n_terms": 15, "basis": "mte"}, TooLargeError, "nine digits"),
    ],
)
def test_bad_input_is_refused(frame, keywords, error, message):
    with pytest.raises(error, match=message):
        fit_joint(frame, **keywords)
