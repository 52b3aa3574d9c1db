import json
import pickle

import cvxopt
import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from symmotbf.algebra.form import Form
from symmotbf.densities.fitter import Fitter, TermCount
from symmotbf.densities.support import Support
from symmotbf.densities.univariate import fit_density
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.model.distributions import ContinuousDistribution

GLOBAL = ["mop", "mte"]
BASES = [*GLOBAL, "spline"]
RNG = np.random.default_rng(0)
BIMODAL = np.concatenate([RNG.normal(-2, 0.5, 150), RNG.normal(1.5, 0.8, 250)])


def squared_error(density, x):
    distinct, counts = np.unique(x, return_counts=True)
    return np.sum((density.cdf(distinct) - counts.cumsum() / len(x)) ** 2)


def test_the_papers_densities_for_mcg(shared):
    reference = json.loads((shared / "reference/ecoli_paper.json").read_text())
    mcg, held_out = (
        np.loadtxt(shared / "data/ecoli.data", usecols=1),
        reference["test_rows_from_zero"],
    )
    train = np.delete(mcg, held_out)
    mop = fit_density(train, "mop", n_terms=11, domain="data")
    assert squared_error(mop, train) <= 0.005
    assert mop.log_likelihood(mcg[held_out]) == pytest.approx(8.7249, abs=0.25)
    paper = reference["mcg_mop_11_terms"]
    assert mop.pdf(paper["x"]) == pytest.approx(paper["pdf"], abs=0.01)
    assert squared_error(fit_density(train, "mte", n_terms=13, domain="data"), train) <= 0.00521


def test_the_fit_is_the_constrained_optimum_that_another_solver_finds():
    t = np.sort(BIMODAL - BIMODAL.min()) / np.ptp(BIMODAL)
    ecdf, powers = np.arange(1, len(t) + 1) / len(t), np.arange(1, 8)
    design = (2 * t[:, None] - 1) ** powers - (-1.0) ** powers
    slopes = 2 * powers * np.linspace(-1, 1, 400)[:, None] ** (powers - 1)
    best = optimize.minimize(
        lambda c: np.sum((design @ c - ecdf) ** 2),
        np.eye(7)[0] / 2,
        method="SLSQP",
        constraints=[
            optimize.LinearConstraint(slopes, lb=1e-3),
            optimize.LinearConstraint(design[-1:], 1, 1),
        ],
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert (slopes @ best.x).min() < 2e-3  # The floor binds.
    fitted = fit_density(t, "mop", n_terms=7, domain="data")
    assert squared_error(fitted, t) == pytest.approx(best.fun, rel=2e-3)


@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([2, 5, 40, 600]),
    basis=st.sampled_from(GLOBAL),
    n_terms=st.sampled_from([None, 3, 9, 15]),
)
def test_a_fit_is_above_its_floor_everywhere_and_has_mass_one(seed, size, basis, n_terms):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.1, 0.9) + 10 ** rng.uniform(-3, -1) * rng.standard_t(3, size).clip(-1, 1)
    density = fit_density(x, basis, n_terms, domain=(0, 1))
    if not density.variable.atoms:
        assert density({"x": np.linspace(0, 1, 20_001)}).min() >= 0.999e-3
        nodes, weights = np.polynomial.legendre.leggauss(60)
        assert weights @ density.pdf((nodes + 1) / 2) / 2 == pytest.approx(1, abs=1e-9)
    assert density.cdf(1.0) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("basis", GLOBAL)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e6), (1e-3, -5)])
def test_units_change_nothing(basis, scale, offset):
    plain = fit_density(BIMODAL, basis, domain="data")
    moved = fit_density(BIMODAL * scale + offset, basis, domain="data")
    assert moved.n_parameters == plain.n_parameters
    assert moved.pdf(BIMODAL * scale + offset) * scale == pytest.approx(
        plain.pdf(BIMODAL), abs=1e-8
    )


@pytest.mark.parametrize(("basis", "n_terms"), [("mop", 20), ("mte", 15)])
def test_the_largest_sizes_keep_nine_digits(basis, n_terms):
    density = fit_density(np.exp(BIMODAL), basis, n_terms, domain="data")
    assert len(density.coefficients) == density.n_parameters == n_terms
    x = np.linspace(*density.support, 9)[1:-1].round(3)
    expr, symbol = density.expr, density.variable.symbol
    true = [float(expr.subs(symbol, sympy.Float(at, 40))) for at in x]
    assert density.pdf(x) == pytest.approx(true, abs=1e-9 * density.pdf(density.mode()))


@pytest.mark.parametrize(("basis", "step"), [("mop", 1), ("mte", 2)])
def test_the_size_is_the_best_by_bic(basis, step):
    chosen = fit_density(BIMODAL, basis, domain="data")
    sizes = range(1, min(chosen.n_parameters + 2 * step, 15) + 1, step)
    scores = {n: fit_density(BIMODAL, basis, n, domain="data").bic(BIMODAL) for n in sizes}
    assert chosen.n_parameters == max(scores, key=scores.get) > 4
    assert fit_density(BIMODAL, basis, max_terms=4, domain="data").n_parameters <= 4


@pytest.mark.parametrize("basis", BASES)
def test_a_large_sample_recovers_its_density(basis):
    truth, x = stats.beta(2, 4), np.linspace(0, 1, 50)
    density = fit_density(truth.rvs(50_000, random_state=1), basis, domain=(0, 1))
    assert density.cdf(x) == pytest.approx(truth.cdf(x), abs=0.008)


@pytest.mark.parametrize("basis", BASES)
def test_tails_and_atoms(basis):
    rain = np.concatenate([np.zeros(300), np.random.default_rng(2).gamma(3, size=100)])
    density = fit_density(rain, basis)
    assert density.support == (0, np.inf)
    assert density.cdf(0.0) == pytest.approx(0.75, abs=0.01)
    assert np.isfinite(density.logpdf(100.0))


@pytest.mark.parametrize("basis", GLOBAL)
def test_whole_weights_are_repeats_and_others_only_ratios(basis):
    x, counts = BIMODAL[::4], np.random.default_rng(3).integers(0, 4, 100)
    weighted = fit_density(x, basis, weights=counts, domain="data")
    assert weighted.pdf(x) == pytest.approx(
        fit_density(x.repeat(counts), basis, domain="data").pdf(x)
    )
    small, large = (fit_density(x, basis, weights=(counts + 0.1) * c) for c in (1e-200, np.pi))
    assert small.pdf(x) == pytest.approx(large.pdf(x))


@pytest.mark.parametrize("basis", BASES)
def test_lists_series_and_gaps(basis):
    plain = fit_density(BIMODAL, basis)
    series = fit_density(pd.Series([*BIMODAL, None], dtype="Float64", name="cost ($)"), basis)
    assert (plain.variable.name, series.variable.name) == ("x", "cost ($)")
    listed = fit_density([None, *BIMODAL, np.nan], basis, name=0)
    for other in (series, listed, pickle.loads(pickle.dumps(plain))):
        assert other.n_parameters == plain.n_parameters
        assert np.array_equal(other.pdf(BIMODAL), plain.pdf(BIMODAL))


@pytest.mark.parametrize(
    ("x", "keywords", "message"),
    [
        ([], {}, "empty"),
        ([np.nan, None], {}, "empty"),
        ([1, 1, 1], {}, "two that differ"),
        ([1, "T", 3], {}, "'T'"),
        ([1, np.inf, 3], {}, "inf"),
        (np.ones((4, 2)), {}, "fit_joint"),
        ({1.5: 3, 2.5: 4}, {}, "not a dict"),
        (3.0, {}, "one column"),
        (pd.date_range("2020", periods=5), {}, "must hold numbers"),
        ([1, 2, 3], {"basis": "fourier"}, "fourier"),
        ([1, 2, 3], {"basis": "mte", "n_terms": 4}, "odd"),
        ([1, 2, 3], {"basis": "mop", "n_terms": 2.5}, "whole number"),
        ([1, 2, 3], {"basis": "mop", "n_terms": 5, "max_terms": 3}, "more than max_terms"),
        ([1, 2, 3], {"domain": (0, 2)}, "outside its domain"),
        ([1, 2, 3], {"weights": [1, 2]}, "3 values but 2 weights"),
        ([1, 2, 3], {"weights": [1, -2, 1]}, "non-negative"),
        ([1, 2, 3], {"prior_rows": 2}, "no prior"),
    ],
)
def test_bad_input_is_refused(x, keywords, message):
    with pytest.raises(SymMoTBFError, match=message):
        fit_density(x, **keywords)


def test_a_size_that_would_lose_digits_is_refused():
    with pytest.raises(TooLargeError, match="limit of 15"):
        fit_density(BIMODAL, "mte", n_terms=17)


def test_cvxopt_is_silent_and_its_options_are_untouched(capfd, monkeypatch):
    monkeypatch.setattr(cvxopt.solvers, "options", {"show_progress": True, "maxiters": 1})
    assert squared_error(fit_density(BIMODAL, "mop", 11, domain="data"), BIMODAL) < 0.1
    assert cvxopt.solvers.options == {"show_progress": True, "maxiters": 1}
    assert capfd.readouterr() == ("", "")


def singular(P, q, G, h, options):
    raise ArithmeticError("singular KKT matrix")


def uniform(P, q, G, h, options):
    return {"status": "optimal", "x": 0 * q}


@pytest.mark.parametrize("solver", [singular, uniform])
def test_a_failed_solve_is_an_error(solver, monkeypatch):
    monkeypatch.setattr(cvxopt.solvers, "qp", solver)
    with pytest.raises(SymMoTBFError, match="cvxopt failed"):
        fit_density(BIMODAL, "mop", 11, domain="data")


@pytest.mark.parametrize("basis", GLOBAL)
def test_leaves_share_a_basis_and_equal_their_separate_fits(basis):
    support = Support.of("x", BIMODAL, "data")
    samples = [BIMODAL, BIMODAL[:150], BIMODAL[:2], np.full(4, 0.5), np.zeros(0)]
    functions, leaves, size = Fitter.named(basis).each(samples, support, TermCount())
    alone = [Fitter.named(basis).each([sample], support, TermCount()) for sample in samples]
    assert size == sum(count for *_, count in alone)
    for leaf, (own, (row,), _) in zip(leaves, alone, strict=True):
        first, second = (
            ContinuousDistribution.of(Form([support.variable], {"x": b}, c))
            for b, c in ((functions, leaf), (own, row))
        )
        assert first.pdf(BIMODAL) == pytest.approx(second.pdf(BIMODAL), abs=1e-9)
        assert first.pdf(BIMODAL).min() > 0


def test_weights_follow_the_index():
    x = pd.Series(np.random.default_rng(0).normal(size=300))
    weights = 1 + 4 * (x > 0)
    for values in (x.sort_values(), x[x > -1]):
        expected = np.average(values, weights=1 + 4 * (values > 0))
        assert fit_density(values, weights=weights).mean() == pytest.approx(expected, abs=0.02)
    with pytest.raises(SymMoTBFError, match="lacks the values' label 0"):
        fit_density(x, weights=weights.set_axis(x.index + 1))
    with pytest.raises(SymMoTBFError, match="repeats"):
        fit_density(x, weights=weights.set_axis(x.index // 2))
