from functools import cache, partial

import pytest
import sympy
from pytest import approx

import symmotbf as sm
from tests import references

ENGINES = {
    "elimination": sm.VariableElimination,
    "elimination in the algebra": partial(sm.VariableElimination, method="algebra"),
    "Shenoy-Shafer": sm.ShenoyShafer,
    "Shenoy-Shafer in the algebra": partial(sm.ShenoyShafer, method="algebra"),
}
HYBRID = [
    "threshold_sensors",
    "polynomial_diamond",
    "exponential_repair",
    "laplace_cancelling_rates",
    "far_from_origin",
    "forty_cubic_children",
    "twelve_hidden_children",
]


@cache
def hybrid(shared, name, floats):
    spec = next(n for n in references.load(shared, "hybrid")["networks"] if n["name"] == name)
    return references.hybrid_network(spec, floats), spec["queries"]


def close(value):
    return approx(value, rel=1e-9, abs=1e-14)


def check(posterior, query, exact):
    for state, probability in query.get("probabilities", {}).items():
        assert float(posterior[int(state)]) == close(probability)
    if "mean" in query:
        assert float(posterior.mean()) == close(query["mean"])
        assert float(posterior.variance()) == close(query["variance"])
        for method in ("pdf", "cdf"):
            x, values = zip(*query[method], strict=True)
            assert getattr(posterior, method)(x) == close(values)
    rationals = query.get("exact", {}) if exact else {}
    if "mean" in rationals:
        assert posterior.mean() == sympy.Rational(rationals["mean"])
    for state, probability in rationals.get("probabilities", {}).items():
        assert posterior[int(state)] == sympy.Rational(probability)


@pytest.mark.parametrize("floats", [False, True], ids=["rational", "float"])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", HYBRID)
def test_hybrid_queries(shared, name, engine, floats):
    network, queries = hybrid(shared, name, floats)
    engine = ENGINES[engine](network)
    for query in queries:
        evidence = references.hybrid_evidence(query["evidence"])
        assert engine.log_evidence(evidence) == approx(query["log_evidence"], abs=1e-9)
        check(engine.query(query["target"], evidence), query, not floats)
        check(engine.marginals(evidence)[query["target"]], query, not floats)


@pytest.mark.parametrize("engine", [*ENGINES.values(), sm.GlobalJoint])
def test_sprinkler_queries(shared, engine):
    spec = references.load(shared, "sprinkler")
    variables = references.discrete_variables(spec)
    network = sm.BayesianNetwork(references.table(node, variables) for node in spec["nodes"])
    engine = engine(network)
    for query in spec["queries"]:
        evidence, expected = references.evidence_of(query), query["expected"]
        if query["kind"] == "marginal":
            assert engine.query(query["target"], evidence).to_series().to_dict() == close(expected)
        elif query["kind"] == "log_evidence":
            assert engine.log_evidence(evidence) == approx(expected, abs=1e-9)
        elif query["kind"] == "evidence_probability":
            assert engine.probability(evidence) == expected
        elif query["kind"] == "mpe":
            assert network.mpe(evidence) == expected["assignment"]
        else:
            joint = engine.query(query["target"], evidence)
            for row in expected:
                assert joint.pdf(row["assignment"]) == close(row["probability"])
