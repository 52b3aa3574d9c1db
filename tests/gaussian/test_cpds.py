"""The Gaussian, softmax, perceptron and distribution CPDs, and their translation."""

import numpy as np
import pandas as pd
import pytest
import sympy
from pytest import approx
from scipy import special, stats

import symmotbf as sm

S, K = sm.Discrete("s", ["a", "b"]), sm.Discrete("k", [0, 1, 2])
X, Y, Z = map(sm.Continuous, "xyz")
ROOTS = [sm.TabularCPD(S, [0.4, 0.6]), sm.GaussianCPD(X, 1, 2), sm.GaussianCPD(Y, 0, 0.5)]
RNG = np.random.default_rng(0)
LAYERS = [(RNG.normal(size=(2, n, m)), RNG.normal(size=(2, n))) for n, m in ((4, 2), (3, 4))]


def test_gaussian_density_and_draws():
    cpd = sm.GaussianCPD(Z, {"a": 1, "b": 2}, [4, 9], {"a": [1, 0], "b": [2, -1]}, [X, S, Y])
    bn, given = sm.BayesianNetwork([*ROOTS, cpd]), {"s": "b", "x": 1.0, "y": 3.0}
    density = bn.log_evidence(given | {"z": 0.5}) - bn.log_evidence(given)
    assert density == approx(stats.norm(1, 3).logpdf(0.5))
    assert stats.kstest(bn.sample(2000, given, rng=0)["z"], stats.norm(1, 3).cdf).pvalue > 1e-3
    assert cpd.n_parameters == 8
    assert "Normal(mean=2 + 2*x - y, variance=9)  if s = 'b'" in str(cpd)


def classifiers():
    (w1, b1), (w2, b2) = LAYERS
    x = np.array([0.5, -1.0])
    yield sm.SoftmaxCPD(K, b1[:, :3], w1[:, :3], [X, S, Y]), (b1[1] + w1[1] @ x)[:3]
    yield sm.MLPCPD(K, LAYERS, [X, S, Y]), b2[1] + w2[1] @ np.tanh(b1[1] + w1[1] @ x)
    by_state = {state: [(w[i], b[i]) for w, b in LAYERS] for i, state in enumerate(S.states)}
    relu = b2[1] + w2[1] @ np.maximum(b1[1] + w1[1] @ x, 0)
    yield sm.MLPCPD(K, by_state, [S, X, Y], activation="relu"), relu


@pytest.mark.parametrize(("cpd", "logits"), list(classifiers()))
def test_classifiers(cpd, logits):
    bn, given = sm.BayesianNetwork([*ROOTS, cpd]), {"s": "b", "x": 0.5, "y": -1.0}
    assert bn.query("k", given).to_numpy() == approx(special.softmax(logits))
    shares = np.bincount(bn.sample(20_000, given, rng=0)["k"], minlength=3) / 20_000
    assert shares == approx(special.softmax(logits), abs=0.015)
    assert "softmax" in cpd.latex() and "if s = 'b'" in str(cpd)
    with pytest.raises(sm.SymMoTBFError, match=r"'y' is not observed.*to_motbf.*Sampling"):
        bn.query("k", {"x": 0.5})


def test_distribution_cpd():
    life = sm.Continuous("life", 0)
    ours = sm.approximate(stats.gamma(2), sm.Continuous("other", 0))
    cpd = sm.DistributionCPD(life, {"a": stats.weibull_min(1.5), "b": ours}, [S])
    odds = np.array([0.4 * stats.weibull_min(1.5).sf(1), 0.6 * stats.gamma(2).sf(1)])
    found = sm.BayesianNetwork([ROOTS[0], cpd]).query("s", {"life": sm.Between(1)})
    assert found.to_numpy() == approx(odds / odds.sum(), abs=1e-5)
    assert cpd.distributions[1].mean() == approx(2)
    assert sm.DistributionCPD(K, stats.binom(2, 0.5)).distributions[1] == approx(0.5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sm.GaussianCPD(X, 0, -1), "negative"),
        (lambda: sm.GaussianCPD(X, np.nan, 1), "finite"),
        (lambda: sm.GaussianCPD(X, "0", 1), "real number"),
        (lambda: sm.GaussianCPD(X, sympy.Symbol("m"), 1), "real number"),
        (lambda: sm.GaussianCPD(S, 0, 1), "must be continuous"),
        (lambda: sm.GaussianCPD(sm.Continuous("x", 0), 0, 1), "unbounded"),
        (lambda: sm.GaussianCPD(X, 0, 1, parents=[Y]), "must be given"),
        (lambda: sm.GaussianCPD(X, 0, 1, 2.0), "no continuous parent"),
        (lambda: sm.GaussianCPD(X, 0, 1, [1, 2], [S, Y]), r"shape \(2, 1\)"),
        (lambda: sm.GaussianCPD(X, {"a": 0}, 1, parents=[S]), "no entry for s='b'"),
        (lambda: sm.MultiplexerCPD(Z, K, [X, Y]), "3 states for 2 inputs"),
        (lambda: sm.MultiplexerCPD(Z, X, [Y]), "discrete switch"),
        (lambda: sm.SoftmaxCPD(X, [0, 0], None, []), "discrete child"),
        (lambda: sm.SoftmaxCPD(S, [0, 0], [1, 2], [X]), r"shape \(2, 1\)"),
        (lambda: sm.MLPCPD(K, LAYERS[:1], [S, X, Y]), "4 outputs"),
        (lambda: sm.MLPCPD(K, LAYERS, [S, X]), "weights"),
        (lambda: sm.MLPCPD(K, [], [X]), "pairs"),
        (lambda: sm.DistributionCPD(X, stats.norm(), [Y]), "discrete parents only"),
        (lambda: sm.DistributionCPD(X, [stats.norm()], [S]), "shape"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        build()


def total_variations(bn, translated, name):
    """At parents drawn from the prior and then spread twice as wide, by a fine sum."""
    cpd, rng = bn[name], np.random.default_rng(0)
    rows = bn.sample(12, rng=rng)[[parent.name for parent in cpd.parents]]
    gaussians = [n for n in rows if isinstance(bn[n], sm.GaussianCPD)]
    rows[gaussians] = 2 * rows[gaussians] - [bn.query(n).mean() for n in gaussians]
    for _, row in rows.iterrows():
        exact = bn.query(name, row.to_dict())
        if isinstance(cpd.child, sm.Discrete):
            points, step, truth = np.array(cpd.child.states), 1.0, exact.to_numpy()
        else:
            points, step = np.linspace(
                *(exact.mean() + k * exact.std() for k in (-9, 9)), 1500, retstep=True
            )
            truth = exact.pdf(points)
        found = translated[name].potential(row.to_dict() | {name: points})
        assert found.min() >= 0
        yield step * abs(found - truth).sum() / 2


U = sm.Continuous("u", 0)
TRANSLATED = [
    (sm.GaussianCPD(Z, [0, 30], [1, 0.1], [[1], [-0.5]], [X, S]), (1e-1, 1e-3, 1e-6, 1e-10)),
    (sm.GaussianCPD(Z, 1e6, 2, [1, -1], [X, Y]), (1e-3,)),
    (sm.GaussianCPD(Z, 0, 1, [0.5], [U]), (1e-6,)),
    (sm.MultiplexerCPD(Z, S, [X, Y], variance=2), (1e-3,)),
    (sm.SoftmaxCPD(K, [0, 1, -300], [[0], [-2], [200]], [X]), (1e-2, 1e-6, 1e-10)),
    (sm.SoftmaxCPD(K, [[0, 1, 2], [1, 1, 0]], None, [S]), (1e-6,)),
    (sm.MLPCPD(K, LAYERS, [X, S, Y]), (1e-5,)),
    (sm.MLPCPD(K, LAYERS, [X, S, Y], "relu"), (1e-2,)),
]


@pytest.mark.parametrize(
    ("cpd", "tolerance"), [(c, t) for c, ts in TRANSLATED for t in ts], ids=repr
)
def test_translation_is_within_its_tolerance(cpd, tolerance):
    bn = sm.BayesianNetwork([*ROOTS, sm.DistributionCPD(U, stats.expon()), cpd])
    translated = bn.to_motbf(tolerance)
    assert translated["u"] is bn["u"]
    assert max(total_variations(bn, translated, cpd.child.name)) < tolerance


def test_translation_mixes_a_gaussian_with_a_threshold():
    bn = sm.BayesianNetwork([ROOTS[1], sm.ThresholdCPD(S, X, [2])])
    with pytest.raises(sm.SymMoTBFError, match="to_motbf"):
        bn.query("s")
    translated = bn.to_motbf(1e-8)
    assert translated.query("s")["b"] == approx(stats.norm(1, 2**0.5).sf(2), abs=1e-8)
    frame = pd.DataFrame({"x": [0.0, 3.0]})
    assert translated.logpdf(frame).tolist() == approx(bn.logpdf(frame).tolist(), abs=1e-6)


def test_translation_refuses_what_cannot_fit():
    for cpd in (sm.GaussianCPD(Z, 0, 1e-12, [1], [X]), sm.MultiplexerCPD(Z, S, [X, Y])):
        with pytest.raises(sm.TooLargeError, match=r"z \|"):
            sm.BayesianNetwork([*ROOTS, cpd]).to_motbf()
    children = [sm.GaussianCPD(sm.Continuous(i), 0, 0.01, [1], [X]) for i in range(300)]
    with pytest.raises(sm.TooLargeError, match="in all"):
        sm.BayesianNetwork([*ROOTS, *children]).to_motbf()
    with pytest.raises(sm.SymMoTBFError, match="bounded domain"):
        sm.BayesianNetwork([sm.InputCPD(X), sm.GaussianCPD(Z, 0, 1, [1], [X])]).to_motbf()
    with pytest.raises(sm.SymMoTBFError, match="tolerance"):
        sm.BayesianNetwork(ROOTS).to_motbf(0)
