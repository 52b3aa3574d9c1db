"""The waste incinerator and the crop network, against published and independent answers."""

import functools

import numpy as np
import pytest
from pytest import approx

import symmotbf as sm
from tests import references
from tests.gaussian.test_exact import ENGINES


def network(spec):
    variables = {node["name"]: sm.Continuous(node["name"]) for node in spec["nodes"]}
    variables |= references.discrete_variables(spec)
    return sm.BayesianNetwork(cpd(node, variables) for node in spec["nodes"])


def cpd(node, variables):
    kind, child = node["cpd"]["type"], variables[node["name"]]
    if kind == "table":
        return references.table(node, variables)
    parents = [variables[name] for name in node["parents"]]
    inputs = [p.name for p in parents if isinstance(p, sm.Continuous)]

    def each(read):
        switches = [name for name in node["parents"] if name not in inputs]
        return {tuple(row["given"][s] for s in switches): read(row) for row in node["cpd"]["rows"]}

    def weights(row):
        return [row["weights"][name] for name in inputs]

    if kind == "gaussian":
        numbers = each(lambda row: row["intercept"]), each(lambda row: row["variance"])
        return sm.GaussianCPD(child, *numbers, each(weights), parents)
    intercept = each(lambda row: [row["logits"][state]["intercept"] for state in child.states])
    slopes = each(lambda row: [weights(row["logits"][state]) for state in child.states])
    return sm.SoftmaxCPD(child, intercept, slopes, parents)


@functools.lru_cache(1)
def marginals(engine, *evidence):
    return engine.marginals(dict(evidence))


def figures(engine, query):
    """Pairs of what is found and what is expected."""
    kind, target, evidence, expected = (
        query[k] for k in ("kind", "target", "evidence", "expected")
    )
    if kind == "log_evidence":
        yield engine.log_evidence(evidence), expected
    elif kind in ("marginal", "moments"):
        for found in (engine.query(target, evidence), marginals(engine, *evidence.items())[target]):
            if kind == "marginal":
                yield from ((found[state], value) for state, value in expected.items())
            else:
                yield from ((found.mean(), expected["mean"]), (found.std(), expected["sd"]))
    elif kind == "joint_moments":
        joint = engine.query(target, evidence)
        yield from zip(joint.mean(), expected["mean"], strict=True)
        yield from zip(np.ravel(joint.covariance()), np.ravel(expected["covariance"]), strict=True)
    else:
        name = target if kind == "mixture" else target[-1]
        for row in expected:
            joint = engine.query([*row["given"], name], evidence)
            yield float(joint.marginal(*row["given"])(row["given"])), row["weight"]
            given = joint.given(row["given"])
            yield from ((given.mean(), row["mean"]), (given.variance(), row["variance"]))


def worst_error(engine, spec):
    return np.max([abs(a - b) for query in spec["queries"] for a, b in figures(engine, query)])


@pytest.mark.parametrize("make", ENGINES.values(), ids=ENGINES)
def test_incinerator(shared, make):
    spec = references.load(shared, "incinerator")
    assert worst_error(make(network(spec)), spec) < 1e-9


def test_crop_after_translation(shared):
    spec = references.load(shared, "crop")
    assert worst_error(network(spec).to_motbf(tolerance=1e-6), spec) < 1e-3


def test_crop_is_exact_where_the_price_is_observed(shared):
    spec = references.load(shared, "crop")
    queries = [query for query in spec["queries"] if "Price" in query["evidence"]]
    assert worst_error(network(spec), {"queries": queries}) < 1e-9


@pytest.mark.parametrize("evidence", [{}, {"W": "industrial", "L": 1.1, "C": -0.9}])
def test_sampling_agrees_on_the_incinerator(evidence):
    assert sm.cross_check(sm.networks.incinerator(), evidence=evidence, size=40_000, rng=0).agrees


def test_sampling_agrees_on_crop():
    crop, evidence = sm.networks.crop(), {"Buy": "true"}
    assert sm.cross_check(crop, evidence={"Price": 9.5}, size=20_000, rng=0).agrees
    translated = crop.to_motbf(1e-6)
    assert sm.cross_check(translated, evidence=evidence, size=10_000, rng=0).agrees
    sampled = sm.ForwardSampling(crop, 50_000, rng=0).query("Price", evidence)
    exact = translated.query("Price", evidence)
    assert sampled.mean() == approx(exact.mean(), abs=4 * sampled.standard_error)
