import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from pytest import approx

import symmotbf as sm
from tests.toolbox import models


def two_layers(seed):
    rng = np.random.default_rng(seed)
    variables, cpds, tables = [sm.Discrete(k, [0, 1]) for k in range(10)], [], []
    for k, variable in enumerate(variables[:4]):
        present = rng.choice([0, 1, 0.3, 0.01], p=[0.1, 0.1, 0.4, 0.4])
        cpds.append(sm.TabularCPD(variable, [1 - present, present]))
        tables += [np.array([1 - present, present]), [k]]
    for k, variable in enumerate(variables[4:], 4):
        causes = rng.permutation(4)[: rng.integers(0, 5)].tolist()
        chances, leak = rng.choice([0, 1, 0.2, 0.7, 0.5], len(causes)), rng.choice([0, 0.1, 0.01])
        parents = [variables[cause] for cause in causes]
        cpds.append(sm.NoisyOrCPD(variable, parents, activation=chances, leak=leak))
        tables += [models.noisy_or_table(chances, leak), [*causes, k]]
    return sm.BayesianNetwork(cpds), np.einsum(*tables, list(range(10)))


@pytest.mark.parametrize("seed", range(80))
def test_against_the_full_joint(seed):
    network, joint = two_layers(seed)
    evidence, joint = models.random_evidence(seed, joint)
    engine = sm.Quickscore(network.exact() if seed % 5 == 0 else network)
    assert math.exp(engine.log_evidence(evidence)) == approx(joint.sum(), rel=1e-10, abs=0)
    if not joint.any():
        with pytest.raises(sm.ImpossibleEvidenceError):
            engine.marginals(evidence)
        return
    for name, posterior in pickle.loads(pickle.dumps(engine.marginals(evidence))).items():
        assert posterior.to_numpy() == approx(models.marginal(joint, name), abs=1e-12)
    names = np.random.default_rng(seed).permutation(10)[:4].tolist()
    found = engine.query(names, evidence).form.coefficients.astype(float)
    assert found == approx(models.marginal(joint, *names), abs=1e-12)


def test_rationals_and_parameters_stay_exact():
    q, (a, b, f, g) = sympy.Symbol("q"), models.binary(*"abfg")
    network = sm.BayesianNetwork(
        [
            sm.TabularCPD(a, [1 - q, q]),
            sm.TabularCPD(b, [Fraction(2, 3), Fraction(1, 3)]),
            sm.NoisyOrCPD(f, [a, b], activation=Fraction(1, 2), leak=Fraction(1, 7)),
            sm.NoisyOrCPD(g, [a, b], activation=[Fraction(1, 5), q]),
        ]
    )
    evidence = {"f": "on", "g": "off"}
    found = sm.Quickscore(network).marginals(evidence)["b"]["on"]
    assert sympy.simplify(found - network.query("b", evidence)["on"]) == 0


def test_evidence_far_below_the_least_float():
    (disease,), findings = models.binary("d"), models.binary(*range(404))
    cpds = [sm.NoisyOrCPD(f, [disease], activation=0.9, leak=1e-100) for f in findings]
    engine = sm.Quickscore(sm.BayesianNetwork([sm.TabularCPD(disease, [0.5, 0.5]), *cpds]))
    evidence = {k: "on" if k < 4 else "off" for k in range(404)}
    assert engine.marginals(evidence)["d"]["on"] == approx(0.9**4 / (1 + 0.9**4))
    assert engine.log_evidence(evidence) == approx(math.log((1 + 0.9**4) / 2) - 400 * math.log(10))


def test_too_many_positive_findings_are_refused():
    network = sm.networks.qmr(40, 40, causes=40)
    with pytest.raises(sm.TooLargeError, match="LoopyBeliefPropagation"):
        sm.Quickscore(network).marginals({f"f{k}": "present" for k in range(1, 41)})


def test_other_networks_are_refused():
    with pytest.raises(sm.SymMoTBFError, match=r"not a noisy-OR.*VariableElimination"):
        sm.Quickscore(sm.networks.sprinkler())
    a, b, c = models.binary(*"abc")
    chain = [sm.NoisyOrCPD(y, x, activation=0.5) for x, y in [([], a), ([a], b), ([b], c)]]
    with pytest.raises(sm.SymMoTBFError, match="'b' has both parents and children"):
        sm.Quickscore(sm.BayesianNetwork(chain))
