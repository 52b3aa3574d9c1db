"""The textbook networks and every engine that applies to them, against the reference answers."""

import math
from functools import partial

import numpy as np
import pytest
from pytest import approx

import symmotbf as sm
from tests import references
from tests.toolbox import models

SAMPLERS = {
    "forward": partial(sm.ForwardSampling, size=100_000, rng=0),
    "Gibbs": partial(sm.GibbsSampling, size=5000, rng=0),
}


def close(value):
    return approx(value, abs=1e-9)


def cases(queries):
    """Each distinct evidence, with its queries."""
    grouped = {}
    for query in queries:
        evidence = references.evidence_of(query)
        grouped.setdefault(str(evidence), (evidence, []))[1].append(query)
    return grouped.values()


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("qmr_small", sm.Quickscore),
        ("qmr_small", sm.VariableElimination),
        ("qmr_small", partial(sm.VariableElimination, method="algebra")),
        ("qmr_small", sm.ShenoyShafer),
        ("qmr_small", sm.GlobalJoint),
        ("qmr_large", sm.Quickscore),
    ],
)
def test_qmr(shared, name, engine):
    network, queries = models.qmr_reference(shared, name)
    for query in queries:
        if query["kind"] == "log_evidence":
            assert engine(network).log_evidence(query["evidence"]) == close(query["expected"])
        else:
            marginals = engine(network).marginals(query["evidence"])
            assert {d: marginals[d]["present"] for d in query["target"]} == close(query["expected"])


def test_sprinkler(shared):
    spec, network = references.load(shared, "sprinkler"), sm.networks.sprinkler()
    variables, loopy = references.discrete_variables(spec), sm.LoopyBeliefPropagation(network)
    for node in spec["nodes"]:
        assert network[node["name"]].potential == references.table(node, variables).potential
    cut = [q for q in spec["queries"] if {"Rain", "Sprinkler"} & q["evidence"].keys()]
    assert len(cut) > 10  # observing either one leaves no loop
    for query in cut:
        if query["kind"] == "marginal":
            found = loopy.query(query["target"], query["evidence"]).to_series().to_dict()
            assert found == close(query["expected"])
        elif query["kind"] == "log_evidence":
            assert loopy.log_evidence(query["evidence"]) == close(query["expected"])
        elif query["kind"] == "evidence_probability":
            assert loopy.probability(query["evidence"]) == close(query["expected"])


def check_sampler(engine, queries):
    for evidence, group in cases(queries):
        if any(query["kind"] == "evidence_probability" for query in group):
            with pytest.raises(sm.ImpossibleEvidenceError):
                engine.marginals(evidence)
            continue
        marginals = engine.marginals(evidence)
        for query in group:
            kind, target, expected = query["kind"], query["target"], query["expected"]
            if kind == "marginal" and target in marginals:
                models.assert_within_error(marginals[target], list(expected.values()))
            elif kind == "probability_present":
                for name, share in expected.items():
                    models.assert_within_error(marginals[name], [1 - share, share])
            elif kind == "moments":
                found = marginals[target]
                assert found.mean() == approx(expected["mean"], abs=4.5 * found.standard_error)
                square, error = found.average((found.encoded() - expected["mean"]) ** 2)
                assert square == approx(expected["sd"] ** 2, abs=4.5 * error)
            elif kind == "log_evidence" and isinstance(engine, sm.GibbsSampling):
                value, error = engine.estimate_log_evidence(evidence)
                assert value == approx(expected, abs=4.5 * error + 1e-9)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", ["sprinkler", "incinerator", "crop", "qmr_small"])
def test_samplers(shared, name, sampler):
    is_qmr = name.startswith("qmr")
    network = models.qmr_reference(shared, name)[0] if is_qmr else getattr(sm.networks, name)()
    check_sampler(SAMPLERS[sampler](network), references.load(shared, name)["queries"])


def test_the_incinerator_is_the_reference_model(shared):
    network = sm.networks.incinerator()
    for query in references.load(shared, "incinerator")["queries"]:
        if query["kind"] == "moments":
            found = network.query(query["target"], query["evidence"])
            assert {"mean": found.mean(), "sd": found.std()} == close(query["expected"])


def as_dict(rows):
    return {tuple(row["given"].values()): row["action"] for row in rows}


@pytest.mark.parametrize("name", ["oil_wildcatter", "pigs"])
def test_diagrams(shared, name):
    diagram = getattr(sm.networks, name)()
    solution = diagram.solve()
    assert solution.is_optimal
    for query in references.load(shared, name)["queries"]:
        if query["kind"] == "maximum_expected_utility":
            assert solution.expected_utility == close(query["expected"])
        elif query["kind"] == "expected_utility":
            policies = {decision: as_dict(rows) for decision, rows in query["policy"].items()}
            assert diagram.expected_utility(policies) == close(query["expected"])
        else:
            for decision, rows in query["expected"].items():
                policy = solution.policies[decision]
                for states, action in as_dict(rows).items():
                    assert action in (None, policy.loc[states] if states else policy.item())


def test_published_values():
    sprinkler = sm.networks.sprinkler().query("Sprinkler", {"WetGrass": "true"})
    assert sprinkler["true"] == approx(0.4298, abs=5e-5)
    assert sm.networks.pigs().solve().expected_utility == approx(727, abs=0.5)


def test_reliability_against_the_weibull_formula():
    def failed(shape, scales):
        return 1 - np.exp(-((5 / np.array(scales)) ** shape))

    both = failed(2, [10, 5]) * failed(3, [8, 6]) @ [0.7, 0.3]
    assert sm.networks.reliability().query("System")["failed"] == approx(both, abs=2e-6)


def test_qmr_is_seeded():
    evidence = {"f1": "present", "f2": "absent"}
    first, same, other = (sm.networks.qmr(5, 8, rng=s).log_evidence(evidence) for s in (1, 1, 2))
    assert -math.inf < first == same != other
