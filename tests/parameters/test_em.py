import itertools
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.decomposition import FactorAnalysis
from sklearn.mixture import GaussianMixture

import symmotbf as sm

X, Y, Z = map(sm.Continuous, "xyz")
K = sm.Discrete("k", [0, 1])


def with_gaps(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def check_history(result, start, frame):
    history = result.log_likelihoods
    assert (np.diff(history) >= 0).all()
    assert history[0] == pytest.approx(start.log_likelihood(frame))
    assert history[-1] == pytest.approx(result.network.log_likelihood(frame))


def random_tables(seed):
    rng = np.random.default_rng(seed)
    nodes = [sm.Discrete(at, range(rng.integers(1, 4))) for at in range(6)]
    cpds = []
    for at, node in enumerate(nodes):
        parents = [nodes[p] for p in rng.permutation(at) if rng.random() < 0.5]
        rows = rng.dirichlet(np.ones(len(node.states)), [len(p.states) for p in parents])
        cpds.append(sm.TabularCPD(node, rows, parents))
    return sm.BayesianNetwork(cpds)


@pytest.mark.parametrize("seed", range(8))
def test_expected_counts_by_enumeration(seed):
    bn = random_tables(seed)
    frame = bn.sample(60, rng=seed).astype(float)
    frame[[0, 2, 5]] = with_gaps(frame[[0, 2, 5]], 0.4, seed)
    hidden = next((name for name in (1, 3) if bn.children[name]), None)
    if hidden is not None:
        frame[hidden] = np.nan
    states = np.array(list(itertools.product(*(v.states for v in bn.variables.values()))))
    places = [tuple(states[:, [v.name for v in cpd.variables]].T) for cpd in bn.cpds]
    joint = np.prod([cpd.probabilities[at] for cpd, at in zip(bn.cpds, places, strict=True)], 0)
    rows = frame.to_numpy()[:, None]
    fits = ((rows == states) | np.isnan(rows)).all(axis=2) * joint
    weights = (fits / fits.sum(axis=1, keepdims=True)).sum(axis=0)
    result = sm.fit_em(bn, frame, max_iter=1)
    assert result.log_likelihoods[0] == pytest.approx(np.log(fits.sum(axis=1)).sum())
    for cpd, at in zip(result.network.cpds, places, strict=True):
        counts = np.zeros(cpd.probabilities.shape)
        np.add.at(counts, at, weights)
        assert cpd.counts == pytest.approx(counts)


def test_rows_that_get_plans_of_their_own_count_the_same():
    a, b, c = (sm.Discrete(name, range(14)) for name in "abc")
    flat = np.full(14, 1 / 14)
    cpds = [sm.TabularCPD(a, flat), sm.TabularCPD(b, flat)]
    bn = sm.BayesianNetwork([*cpds, sm.TabularCPD(c, np.tile(flat, (14, 14, 1)), [a, b])])
    bn = bn.randomize(0)
    frame = bn.sample(1500, rng=0).astype(float)
    frame[["a", "b"]] = with_gaps(frame[["a", "b"]], 0.3)
    joint = np.einsum("a,b,abc->abc", *(cpd.probabilities for cpd in bn.cpds))
    fits = [
        (column == np.arange(14)) | np.isnan(column) for column in frame.to_numpy().T[..., None]
    ]
    totals = np.einsum("abc,ra,rb,rc->r", joint, *fits)
    counts = joint * np.einsum("r,ra,rb,rc->abc", 1 / totals, *fits)
    assert sm.fit_em(bn, frame, max_iter=1).network["c"].counts == pytest.approx(counts)


def test_expected_counts_of_a_hidden_continuous_parent_match_single_queries():
    start = sm.fit(hybrid_rows(300, 0), "[k][x|k][rain|x][d|x]", "mop", max_intervals=3)
    frame = hybrid_rows(25, 1).drop(columns="x")
    frame[["k", "rain"]] = with_gaps(frame[["k", "rain"]], 0.3)
    learned = sm.fit_em(start, frame, max_iter=1, fixed=["k", "x", "rain"], pseudocount=0).network[
        "d"
    ]
    counts = np.zeros(learned.leaves.shape)
    for (span,), leaf in learned.boxes():
        for row in frame.to_dict("records"):
            share = start.probability({"x": sm.Between(span.low, span.high)}, row)
            counts[leaf, learned.child.code(row["d"])] += share
    assert len(counts) > 1
    assert learned.leaves == pytest.approx(counts / counts.sum(axis=1, keepdims=True))


def test_without_gaps_one_step_is_the_complete_fit():
    bn = sm.networks.sprinkler()
    frame = bn.sample(200, rng=0)
    result = sm.fit_em(bn.randomize(0), frame, pseudocount=2)
    assert result.converged
    for cpd in sm.fit_parameters(bn, frame, pseudocount=2).cpds:
        assert result.network[cpd.child].probabilities == pytest.approx(cpd.probabilities)


MIXTURE = sm.BayesianNetwork(
    [
        sm.TabularCPD(K, [0.4, 0.6]),
        sm.GaussianCPD(X, [-1, 2], [1, 2], parents=[K]),
        sm.GaussianCPD(Y, [0, 1], [0.5, 1], [[1], [-0.5]], [K, X]),
    ]
)


def joint_moments(bn):
    x, y = bn["x"], bn["y"]
    slope = y.weights[:, 0]
    between = slope * x.variance
    means = np.column_stack([x.intercept, y.intercept + slope * x.intercept])
    covariances = np.array([[x.variance, between], [between, y.variance + slope * between]])
    return means, covariances.transpose(2, 0, 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_mixture_takes_scikit_learns_steps():
    frame, start = MIXTURE.sample(300, rng=0)[["x", "y"]], MIXTURE.randomize(1)
    means, covariances = joint_moments(start)
    reference = GaussianMixture(
        2,
        tol=0,
        reg_covar=0,
        max_iter=7,
        weights_init=start["k"].probabilities,
        means_init=means,
        precisions_init=np.linalg.inv(covariances),
    ).fit(frame)
    result = sm.fit_em(start, frame, max_iter=7, tolerance=0)
    means, covariances = joint_moments(result.network)
    assert not result.converged
    assert means == pytest.approx(reference.means_)
    assert covariances == pytest.approx(reference.covariances_)


def test_factor_analysis_reaches_scikit_learns_likelihood():
    rng = np.random.default_rng(0)
    factors = [sm.GaussianCPD(v, 0, 1) for v in (X, Z)]
    seen = [sm.GaussianCPD(sm.Continuous(i), i, 1, rng.normal(size=2), [X, Z]) for i in range(7)]
    bn = sm.BayesianNetwork(factors + seen)
    frame = bn.sample(400, rng=0).drop(columns=["x", "z"])
    result = sm.fit_em(bn, frame, fixed=["x", "z"], tolerance=1e-8, max_iter=500)
    reference = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(frame.to_numpy())
    assert result.log_likelihoods[-1] == pytest.approx(reference.loglike_[-1], abs=1e-3)


def test_with_gaps_everywhere_the_end_is_a_stationary_point():
    frame = with_gaps(MIXTURE.sample(200, rng=0), 0.3)
    result = sm.fit_em(MIXTURE, frame, tolerance=1e-12)
    check_history(result, MIXTURE, frame)
    k, x, y = result.network.cpds

    def log_likelihood(shift):
        a, b, c, d, e = shift.reshape(5, 2)
        moved_x = sm.GaussianCPD(X, x.intercept + a, x.variance + b, parents=[K])
        moved_y = sm.GaussianCPD(Y, y.intercept + c, y.variance + d, y.weights + e[:, None], [K, X])
        return sm.BayesianNetwork([k, moved_x, moved_y]).log_likelihood(frame)

    assert abs(optimize.approx_fprime(np.zeros(10), log_likelihood, 1e-6)).max() < 0.01


def hybrid_rows(size, seed):
    rng = np.random.default_rng(seed)
    kind = rng.random(size) < 0.4
    x = rng.gamma(3 + 4 * kind)
    rain = np.where(rng.random(size) < 0.4, 0, rng.exponential(1 + x))
    return pd.DataFrame({"k": kind, "x": x, "rain": rain, "d": rng.normal(x) > 5})


@pytest.mark.parametrize("basis", ["mop", "mte"])
def test_learned_boxes_gain_and_stay_densities(basis, tmp_path):
    frame, fresh = with_gaps(hybrid_rows(400, 0), 0.25), hybrid_rows(1000, 1)
    start = sm.fit(frame, "[k][x|k][rain|x][d|x]", basis=basis)
    result = sm.fit_em(start, frame, max_iter=6, fixed=["d"])
    check_history(result, start, frame)
    assert result.n_iter >= 3
    assert result.log_likelihoods[-1] > result.log_likelihoods[0] + 1
    assert result.network.logpdf(fresh).mean() > start.logpdf(fresh).mean() - 0.05
    for name in ("x", "rain"):
        old, new = start[name], result.network[name]
        assert (new.tree, new.basis) == (old.tree, old.basis)
        assert old.n_parameters <= new.n_parameters < new.leaves.size
    for network in (result.network, start.randomize(0)):
        network.save(tmp_path / "bn.json")  # loading checks each leaf's sign and mass
        again = sm.load(tmp_path / "bn.json")
        assert again.log_likelihood(frame) == pytest.approx(network.log_likelihood(frame))


def test_smooth_cpds_lose_nothing_to_em_and_stay_densities(tmp_path):
    frame, fresh = with_gaps(hybrid_rows(400, 0), 0.25), hybrid_rows(1000, 1)
    start = sm.fit(frame, "[k][x|k][rain|x][d|x]")
    result = sm.fit_em(start, frame, max_iter=6, fixed=["d"])
    check_history(result, start, frame)
    assert result.network.logpdf(fresh).mean() > start.logpdf(fresh).mean() - 0.05
    for network in (result.network, start.randomize(0)):
        assert network.log_evidence({"rain": sm.Between(0, math.inf)}) == pytest.approx(0, abs=1e-9)
        network.save(tmp_path / "bn.json")
        assert sm.load(tmp_path / "bn.json").log_likelihood(frame) == network.log_likelihood(frame)


@pytest.mark.parametrize("is_stepwise", [True, False])
def test_a_censored_density_reaches_its_maximum_likelihood(is_stepwise):
    u, side = sm.Continuous("u", 0, 1), sm.Discrete("side", ["low", "high"])
    sloped = sm.Potential(u.symbol, [u, side]) * sm.TabularCPD(side, [0, 1]).potential
    sloped += sm.Potential(1 - u.symbol, [u]) * sm.TabularCPD(side, [1, 0]).potential
    below = sm.ThresholdCPD(side, u, [0.3]) if is_stepwise else sm.ExpressionCPD(side, sloped, [u])

    def network(slope):
        return sm.BayesianNetwork([sm.ExpressionCPD(u, 1 + slope * (u.symbol - 0.5)), below])

    frame = network(1.2).sample(400, rng=0)
    frame.loc[100:, "u"] = np.nan
    seen, is_low = frame.u.dropna().to_numpy(), frame.side[100:] == "low"

    def loss(slope):
        low = 0.3 - 0.105 * slope if is_stepwise else 0.5 - slope / 12
        return (
            -np.log(1 + slope * (seen - 0.5)).sum() - np.log(np.where(is_low, low, 1 - low)).sum()
        )

    best = optimize.minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 1e-9}).x
    result = sm.fit_em(network(-0.5), frame, fixed=["side"], pseudocount=0, tolerance=1e-12)
    assert result.network.query("u").mean() == pytest.approx(0.5 + best / 12, abs=1e-5)


def test_given_distributions_and_a_noisy_threshold_learn():
    t, late = sm.Continuous("t", 0, 1), sm.Discrete("late", [False, True])

    def network(shapes, rows):
        spans = sm.DistributionCPD(t, [stats.beta(*pair) for pair in shapes], [K])
        return sm.BayesianNetwork(
            [sm.TabularCPD(K, [0.5, 0.5]), spans, sm.ThresholdCPD(late, t, [0.5], rows)]
        )

    truth = network([(2, 4), (4, 2)], [[0.9, 0.1], [0.2, 0.8]])
    frame = with_gaps(truth.sample(1500, rng=0), 0.3)
    start = network([(3, 3), (3, 3)], [[0.5, 0.5], [0.5, 0.5]])
    result = sm.fit_em(start, frame, max_iter=15)
    check_history(result, start, frame)
    assert result.network.query("t", {"k": 1}).mean() == pytest.approx(2 / 3, abs=0.02)
    assert result.network.query("late", {"t": 0.7})[True] == pytest.approx(0.8, abs=0.05)


def test_a_noisy_or_with_many_causes_learns_through_gaps():
    causes = [sm.Discrete(at, [0, 1]) for at in range(7)]
    chances = np.linspace(0.2, 0.9, 7)
    effect = sm.NoisyOrCPD(K, causes, activation=chances, leak=0.05)
    truth = sm.BayesianNetwork([*(sm.TabularCPD(c, [0.8, 0.2]) for c in causes), effect])
    frame, start = with_gaps(truth.sample(4000, rng=0), 0.1), truth.randomize(0)
    result = sm.fit_em(start, frame)
    check_history(result, start, frame)
    assert result.network["k"].activation == pytest.approx(chances, abs=0.08)


def test_a_perceptron_gate_finds_a_band():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 400)
    frame = pd.DataFrame({"x": x, "y": rng.normal(4 * (abs(x) < 1))})
    layers = [(np.zeros((4, 1)), np.zeros(4)), (np.zeros((2, 4)), np.zeros(2))]
    cpds = [sm.InputCPD(X), sm.MLPCPD(K, layers, [X]), sm.GaussianCPD(Y, [1, 3], 1, parents=[K])]
    start = sm.BayesianNetwork(cpds).randomize(0, fixed=["y"])
    result = sm.fit_em(start, frame, max_iter=20)
    check_history(result, start, frame)
    assert (result.network.predict(frame[["x"]], "k") == (abs(x) < 1)).mean() > 0.97


def test_restarts_leave_a_symmetric_start_in_any_units():
    cpds = [sm.TabularCPD(K, [0.5, 0.5]), sm.GaussianCPD(X, 0, 1, parents=[K])]
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal([5000, 5600] * 100, 50)})
    result = sm.fit_em(sm.BayesianNetwork(cpds), frame, restarts=3, rng=0)
    assert result.log_likelihoods[-1] == max(result.by_start) > result.by_start[0] + 100
    assert sorted(result.network["x"].intercept) == pytest.approx([5000, 5600], abs=15)
    assert pickle.loads(pickle.dumps(result)).log_likelihoods == result.log_likelihoods


def test_a_run_that_collapses_onto_a_point_does_not_win():
    cpds = [sm.TabularCPD(K, [0.9, 0.1]), sm.GaussianCPD(X, [0, 1], [4, 1e-6], parents=[K])]
    x = np.append(np.random.default_rng(0).normal([-3, 3] * 50), [1.0] * 10)
    result = sm.fit_em(sm.BayesianNetwork(cpds), pd.DataFrame({"x": x}), restarts=2, rng=0)
    assert result.by_start[0] > result.log_likelihoods[-1]
    assert result.network["x"].variance.min() > 0.1


SEEDED = """
import sys, numpy as np, symmotbf as sm
for bn in sm.networks.incinerator(), sm.networks.sprinkler():
    frame = bn.sample(40, rng=0)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.15)
    options = dict(max_iter=2, restarts=1, rng=1, n_jobs=int(sys.argv[1]))
    print(sm.fit_em(bn.randomize(0), frame, **options).by_start)
print(sm.fit_em(sm.fit(frame.assign(x=np.arange(40.0))), frame, **options).by_start)
"""


def test_the_same_seed_gives_the_same_bits_in_any_process_and_with_any_threads():
    def printed(hash_seed, n_jobs):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", SEEDED, n_jobs], env=environment)

    assert printed("1", "1") == printed("2", "2") != b""


def test_the_bar_is_silent_on_short_work_unless_asked_for(capsys):
    frame = MIXTURE.sample(50, rng=0)[["x", "y"]]
    sm.fit_em(MIXTURE, frame, max_iter=2)
    assert capsys.readouterr() == ("", "")
    sm.fit_em(MIXTURE, frame, max_iter=2, progress=True)
    assert "2/2" in capsys.readouterr().err


def test_an_impossible_row_is_named():
    bn = sm.BayesianNetwork([sm.TabularCPD(K, [1, 0])])
    with pytest.raises(sm.ImpossibleEvidenceError, match="row 'b'"):
        sm.fit_em(bn, pd.DataFrame({"k": [0, 1, None]}, index=list("abc")))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([1.0], {"max_iter": -1}, "max_iter"),
        ([1.0], {"restarts": 1.5}, "restarts"),
        ([1.0], {"tolerance": np.nan}, "tolerance"),
        ([np.inf], {}, "infinite"),
        ([np.nan], {}, "no observed value"),
        ([], {}, "no observed value"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.fit_em(MIXTURE, pd.DataFrame({"x": rows}), **options)
