"""Exact inference on learned networks, against quadrature of their CPDs and against sampling."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy
from pytest import approx
from scipy import optimize, stats

import symmotbf as sm
from symmotbf.algebra.quadrature import gauss_rule

ROUTES = {
    "elimination": sm.VariableElimination,
    "propagation": sm.ShenoyShafer,
    "algebra": lambda bn: sm.VariableElimination(bn, method="algebra"),
}


@cache
def diamond(seed=0):
    """x has three children, one of them discrete; z has an atom, and two continuous parents."""
    rng = np.random.default_rng(seed)
    group = rng.random(300) < 0.4
    x = rng.normal(2 * group, 1)
    y = np.exp(0.5 * x + rng.normal(0, 0.4, 300))
    z = np.maximum(x + np.log(y) + rng.normal(0, 1.5, 300), 0)
    frame = pd.DataFrame({"g": group, "x": x, "y": y, "z": z, "on": rng.logistic(size=300) < x})
    return sm.fit(frame, "[g][x|g][y|x][z|x:y][on|x]", max_intervals=5), frame


def nodes(bn, name):
    """Gauss nodes on each piece of a variable's density, and far into its tails."""
    knots, (low, high) = bn[name].knots, bn.variables[name].ends(False)
    steps = np.array([1, 3, 7, 15])
    tails = knots[0] - steps * (knots[1] - knots[0]), knots[-1] + steps * (knots[-1] - knots[-2])
    return gauss_rule(np.unique(np.concatenate([knots, *tails]).clip(low, high)), 8)


def by_quadrature(bn, **given):
    """The nodes of x and y, and their joint weights with the other variables at these values."""
    (x, dx), (y, dy) = nodes(bn, "x"), nodes(bn, "y")
    grid = pd.DataFrame({"x": x.repeat(len(y)), "y": np.tile(y, len(x)), **given})
    return x, y, np.exp(bn.logpdf(grid)).to_numpy().reshape(len(x), -1) * np.outer(dx, dy)


@pytest.mark.parametrize("route", ROUTES.values(), ids=list(ROUTES))
@pytest.mark.parametrize("z", [0.0, 1.3, 40.0])
def test_posteriors_agree_with_quadrature(route, z):
    bn, _ = diamond()
    engine, evidence = route(bn), {"z": z, "on": True}
    x, y, weights = by_quadrature(bn, g=True, **evidence)
    total = weights.sum() + (others := by_quadrature(bn, g=False, **evidence)[2]).sum()
    found = engine.marginals(evidence)
    assert engine.log_evidence(evidence) == approx(np.log(total), abs=1e-8)
    assert found["g"][True] == approx(weights.sum() / total, abs=1e-8)
    assert found["x"].mean() == approx(x @ (weights + others).sum(axis=1) / total, abs=1e-8)
    assert found["y"].moment(2) == approx((weights + others).sum(axis=0) @ y**2 / total, rel=1e-7)
    joint = engine.query(["y", "x"], {**evidence, "g": True})
    covariance = x @ weights @ y / weights.sum() - joint.mean().prod()
    assert joint.covariance().loc["x", "y"] == approx(covariance, abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_tables_and_the_algebra_agree_under_any_evidence(seed):
    (bn, frame), rng = diamond(seed % 2), np.random.default_rng(seed)
    row = frame.iloc[seed]
    kinds = {
        "x": [None, row.x, sm.Between(row.x, row.x + 1e-6), sm.Between(high=row.x)],
        "y": [None, row.y, sm.Likelihood(sympy.exp(-bn.variables["y"].symbol))],
        "z": [None, row.z, sm.Between(0, 1)],
        "on": [None, sm.Likelihood({False: 0.2, True: 0.9})],
    }
    evidence = {name: options[rng.integers(len(options))] for name, options in kinds.items()}
    tables, algebra = bn.marginals(evidence), ROUTES["algebra"](bn).marginals(evidence)
    for name in tables.keys() & set("xyz"):
        levels = tables[name].icdf([0.01, 0.3, 0.9])
        assert tables[name].cdf(levels) == approx(algebra[name].cdf(levels), abs=1e-8)
    assert tables["g"][True] == approx(algebra["g"][True], abs=1e-9)


def test_a_frame_with_gaps_is_answered_as_its_rows_are():
    bn, frame = diamond()
    frame = frame[:25].astype(object).mask(np.random.default_rng(0).random((25, 5)) < 0.4)
    rows = frame.to_dict("records")
    assert bn.logpdf(frame).tolist() == approx(list(map(bn.log_evidence, rows)), abs=1e-9)
    for name in "xyz":
        posteriors = [bn.query(name, {**row, name: None}) for row in rows]
        assert bn.predict(frame, name).tolist() == approx([d.mean() for d in posteriors], abs=1e-9)
        intervals = np.array([d.interval(0.9) for d in posteriors])
        assert bn.predict_interval(frame, name, 0.9).to_numpy() == approx(intervals, abs=1e-6)


@pytest.mark.parametrize(
    "evidence", [{}, {"z": 3.0, "on": False}, {"z": sm.Between(4, 9), "x": sm.Between(0.1, 3)}]
)
def test_draws_follow_the_exact_posterior(evidence):
    bn, _ = diamond()
    draws = bn.sample(20_000, evidence, rng=0)
    for name in "xy":
        assert stats.kstest(draws[name], bn.query(name, evidence).cdf).pvalue > 1e-3
    covariance = bn.query(["x", "y"], evidence).covariance().loc["x", "y"]
    assert draws.x.cov(draws.y) == approx(covariance, rel=0.08)
    assert sm.cross_check(bn, ["x", "g", "y"], evidence, size=20_000, rng=0).agrees


def test_the_most_probable_explanation_is_the_highest_peak():
    (bn, frame), evidence = diamond(), {"z": 2.5, "on": True}

    def depth(point, g):
        return -bn.logpdf(pd.DataFrame([{"g": g, "x": point[0], "y": point[1], **evidence}]))[0]

    best = bn.mpe(evidence)
    starts = frame[(frame.z - 2.5).abs() < 0.1]
    peaks = [
        optimize.fmin(depth, [s.x, s.y], (s.g,), full_output=True, disp=0)[1]
        for s in starts.itertuples()
    ]
    assert depth([best["x"], best["y"]], best["g"]) <= min(peaks) + 1e-7
    assert bn.map("g", evidence) == {"g": bn.query("g", evidence).mode()}


def test_the_exact_network_is_normalised_and_agrees():
    bn = sm.fit(diamond()[1][["g", "x", "on"]], "[g][x|g][on|x]", max_intervals=3)
    exact = bn.exact()
    chance = exact.query("g", {"on": True})[True]
    assert chance.is_Rational
    assert float(chance) == approx(bn.query("g", {"on": True})[True], abs=1e-12)
    assert exact.probability({"on": True}) + exact.probability({"on": False}) == 1


def test_loopy_propagation_is_exact_on_a_tree():
    bn = sm.fit(diamond()[1], "[g][x|g][y|x][z|y][on|x]")
    found, exact = (
        e(bn).marginals({"z": 1.0}) for e in (sm.LoopyBeliefPropagation, sm.ShenoyShafer)
    )
    assert [found[name].mean() for name in "xy"] == approx([exact[name].mean() for name in "xy"])


def test_a_response_curve_in_closed_form():
    (bn, _), t = diamond(), sympy.Symbol("t")
    curve = sympy.lambdify(t, bn.query("g", {"y": t})[True])
    assert [curve(y) for y in (0.7, 3.0)] == approx(
        [bn.query("g", {"y": y})[True] for y in (0.7, 3.0)]
    )


def test_the_potential_is_the_conditional_density():
    bn, frame = diamond()
    rows, cpd = frame[:20], pickle.loads(pickle.dumps(bn))["z"]
    columns = {name: rows[name].to_numpy() for name in "xyz"}
    assert np.log(cpd.potential(columns)) == approx(cpd.log_density(columns))


def test_a_hub_with_sixty_children_keeps_its_digits():
    rng = np.random.default_rng(0)
    hub = rng.normal(size=200)
    frame = pd.DataFrame({"hub": hub} | {f"c{at}": rng.normal(hub, 3) for at in range(60)})
    bn = sm.fit(frame, [("hub", name) for name in frame.columns[1:]])
    x, weights = gauss_rule(bn["hub"].knots, 40)
    evidence = frame.iloc[0, 1:].to_dict()
    logs = bn.logpdf(pd.DataFrame({"hub": x, **evidence})).to_numpy()
    mean = np.average(x, weights=weights * np.exp(logs - logs.max()))
    assert bn.query("hub", evidence).mean() == approx(mean, abs=1e-7)
    assert bn.predict(frame[:1], "hub")[0] == approx(mean, abs=1e-7)


@cache
def wide():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 7)), columns=list("abcdefh"))
    frame["y"] = frame.sum(axis=1) + rng.normal(size=1500)
    return sm.fit(frame, [(name, "y") for name in "abcdefh"]), frame


def test_a_joint_with_a_finely_cut_parent_takes_the_plan_that_fits():
    rng = np.random.default_rng(0)
    a, b = rng.integers(6, size=(2, 2000))
    x = rng.normal(a / 4 + b / 4)
    frame = pd.DataFrame({"a": a, "b": b, "x": x, "y": rng.normal(x + a - b, 0.3)})
    bn = sm.fit(frame, "[a][b][x|a:b][y|a:b:x]")
    joint = sm.BayesianNetwork(bn.cpds, max_entries=2_000_000).query(["x", "y"])
    assert joint.given({"x": 1.0}).mean() == pytest.approx(bn.query("y", {"x": 1.0}).mean())


def test_an_index_of_many_parents_is_answered_like_any_other_cpd():
    bn, frame = wide()
    assert bn["y"].index is not None
    row = frame.iloc[0].to_dict()
    assert bn.logpdf(frame[:1])[0] == approx(bn.log_evidence(row))
    means = [bn.query(name).mean() for name in "abcdefh"]
    assert bn.query("y").mean() == approx(
        frame.y.mean() + sum(means) - frame.mean()[:7].sum(), abs=0.03
    )
    assert bn.query("a", {"y": 4.0}).mean() == approx(0.5, abs=0.12)
    assert sm.cross_check(bn, ["a", "h"], {"y": 4.0}, size=20_000, rng=0).agrees
    draws = bn.sample(5000, {"y": 4.0}, rng=0)
    assert stats.kstest(draws.a, bn.query("a", {"y": 4.0}).cdf).pvalue > 1e-3
    best = bn.mpe({"y": 4.0})
    assert bn.logpdf(pd.DataFrame([best]))[0] >= bn.logpdf(draws).max()
