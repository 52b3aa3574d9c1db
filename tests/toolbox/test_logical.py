import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from pytest import approx

import symmotbf as sm
from tests.toolbox.models import binary, marginal, noisy_or_table, random_discrete, random_evidence

A, B, Y = binary("a", "b", "y")


@pytest.mark.parametrize("count", [0, 1, 3, 5, 6, 8])
def test_noisy_or_is_its_formula(count):
    chances = [0.3, 1.0, 0.1, 0.8, 0.0, 0.5, 0.2, 0.6][:count]
    cpd = sm.NoisyOrCPD(Y, binary(*range(count)), activation=chances, leak=0.05)
    table = noisy_or_table(chances, 0.05)
    assert cpd.potential.form.coefficients == approx(table)
    assert np.exp(cpd.log_table({}, 1)[1][0]) == approx(table)
    for form in cpd.factors():
        assert form.coefficients.sum(axis=-1) == approx(1)
    columns = {parent.name: np.full(20_000, 1 - parent.name % 2) for parent in cpd.parents}
    drawn = cpd.draw(columns, 20_000, np.random.default_rng(0))
    assert drawn.mean() == approx(table[((1, 0) * 4)[:count]][1], abs=0.015)


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("engine", [sm.VariableElimination, sm.ShenoyShafer, sm.GlobalJoint])
def test_exact_engines_take_both_kinds(engine, seed):
    network, joint = random_discrete(seed, zeros=seed % 2)
    evidence, joint = random_evidence(seed, joint)
    assert np.exp(engine(network).log_evidence(evidence)) == approx(joint.sum(), rel=1e-10)
    if joint.any():
        for name, posterior in engine(network).marginals(evidence).items():
            assert posterior.to_numpy() == approx(marginal(joint, name), abs=1e-12)


def test_fifty_parents_stay_exact_and_print_briefly():
    causes, tenth = binary(*range(50)), Fraction(1, 10)
    cpd = sm.NoisyOrCPD(Y, causes, activation=Fraction(1, 2), leak=tenth)
    network = sm.BayesianNetwork([cpd, *(sm.TabularCPD(c, [1 - tenth, tenth]) for c in causes)])
    assert network.query("y")["off"] == Fraction(9, 10) * Fraction(19, 20) ** 50
    assert list(network.marginals({"y": "on"})) == list(range(50))
    assert "y (by cause 7)" in map(str, network.plan("y").order)
    assert len(str(cpd).splitlines()) < 60 and r"\frac{9}{10}" in cpd.latex()


def test_a_user_may_take_the_name_of_an_auxiliary_variable():
    cpd = sm.NoisyOrCPD(Y, binary(*range(8)), activation=0.5)
    (twin,) = binary(str(cpd.factors()[0].names[-1]))
    roots = [sm.TabularCPD(variable, [0.5, 0.5]) for variable in (*cpd.parents, twin)]
    network = pickle.loads(pickle.dumps(sm.BayesianNetwork([cpd, *roots])))
    assert network.query("y", {twin.name: "on"})["off"] == approx(0.75**8)


def test_parameters_and_exact():
    q = sympy.Symbol("q")
    cpds = [
        sm.TabularCPD(A, [0, 1]),
        sm.DeterministicCPD(B, lambda a: a, [A], noise=q),
        sm.NoisyOrCPD(Y, [A, B], activation={"b": Fraction(1, 2), A: q}),
    ]
    network = sm.BayesianNetwork(cpds)
    assert sympy.expand(network.query("y")["off"] - (1 - q) * (1 + q) / 2) == 0
    filled = network.subs({q: 0.1})
    assert (filled["y"].activation, filled["b"].noise) == ((0.1, 0.5), 0.1)
    assert filled.exact().query("y")["off"] == Fraction(99, 200)
    with pytest.raises(sm.SymMoTBFError, match="between 0 and 1"):
        network.subs({q: 2})


def test_deterministic_is_tabulated_and_spreads_its_noise():
    count = sm.Discrete("count", [0, 1, 2])
    cpd = sm.DeterministicCPD(count, lambda *states: states.count("on"), [A, B], noise=0.1)
    cpd = pickle.loads(pickle.dumps(cpd))
    assert cpd.form.coefficients[1, 1] == approx([0.05, 0.05, 0.9])
    assert cpd.function("on", "off") == 1 and "noise 0.1" in str(cpd)
    assert sm.DeterministicCPD(count, cpd.function, [A, B], cpd.noise).potential == cpd.potential
    assert sm.DeterministicCPD(Y, lambda a, b: a != b, [A, B]).function("on", "off") == "on"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sm.NoisyOrCPD(Y, [A, B], activation=[0.5]), "one activation for each"),
        (lambda: sm.NoisyOrCPD(Y, [A], activation={"z": 0.5}), "no parent 'z'"),
        (lambda: sm.NoisyOrCPD(Y, [A], activation=[1.5]), "between 0 and 1"),
        (lambda: sm.NoisyOrCPD(Y, [A], activation=[[0.5]]), "activations"),
        (lambda: sm.NoisyOrCPD(Y, [A], activation=0.5, leak=float("nan")), "finite"),
        (lambda: sm.NoisyOrCPD(Y, [sm.Discrete("t", [0, 1, 2])], activation=1), "two states"),
        (lambda: sm.DeterministicCPD(Y, lambda a: 7, [A]), "7 is not a state of 'y'"),
        (lambda: sm.DeterministicCPD(Y, lambda: "on", [A]), "fails on the states"),
        (lambda: sm.DeterministicCPD(Y, max, [sm.Continuous("x")]), "ThresholdCPD"),
        (lambda: sm.DeterministicCPD(Y, max, binary(*range(40))), "the limit is"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        make()
