import cProfile
import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import special, stats

import symmotbf as sm
from symmotbf.inference.decisions import diagram as decisions
from tests.toolbox.models import binary


class RandomDiagram:
    """Seven binary variables, three of them decisions, with the worth of every strategy."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        variables = [sm.Discrete(k, [0, 1]) for k in range(7)]
        chosen, cpds, self.seen, self.tables = 1 + rng.permutation(6)[:3], [], {}, []
        for k, variable in enumerate(variables):
            parents = rng.permutation(k)[: rng.integers(0, 3)].tolist()
            if k in chosen:
                self.seen[k] = parents
                continue
            table = rng.dirichlet([0.5, 0.5], [2] * len(parents))
            table = table.round() if k and rng.random() < 0.3 else table
            cpds.append(sm.TabularCPD(variable, table, [variables[p] for p in parents]))
            self.tables += [table, [*parents, k]]
        scopes = [rng.permutation(7)[: rng.integers(1, 4)].tolist() for _ in range(3)]
        self.utilities = [(rng.normal(size=[2] * len(scope)), scope) for scope in scopes]
        self.diagram = sm.InfluenceDiagram(
            cpds,
            {variables[k]: seen for k, seen in self.seen.items()},
            [([variables[k] for k in scope], table) for table, scope in self.utilities],
        )
        kind = seed % 3
        self.evidence = [{}, {0: 1}, {0: sm.Likelihood({0: 1, 1: 3})}][kind]
        self.tables += [np.array([[1, 1], [0, 1], [1, 3]][kind]), [0]]

    def policies(self, k):
        return itertools.product([0, 1], repeat=2 ** len(self.seen[k]))

    def worth(self, strategy):
        operands = list(self.tables)
        for k, actions in strategy.items():
            shape = [2] * (len(self.seen[k]) + 1)
            operands += [np.identity(2)[list(actions)].reshape(shape), [*self.seen[k], k]]
        joint = np.einsum(*operands, range(7))
        return sum(np.einsum(joint, range(7), *u, []) for u in self.utilities) / joint.sum()


@pytest.mark.parametrize("on_engines", [True, False])
@pytest.mark.parametrize("searches", [True, False])
def test_against_every_strategy(searches, on_engines, monkeypatch):
    if on_engines:
        monkeypatch.setattr(decisions, "messages_for", lambda *_: None)
    if not searches:
        monkeypatch.setattr(decisions, "MAX_SEARCHED_STRATEGIES", 1)
    verdicts = set()
    for seed in range(25):
        case = RandomDiagram(seed)
        solution = case.diagram.solve(case.evidence)
        found = {k: tuple(policy) for k, policy in solution.policies.items()}
        assert solution.expected_utility == approx(case.worth(found), abs=1e-12)
        if solution.is_optimal:
            everything = itertools.product(*map(case.policies, case.seen))
            rivals = (dict(zip(case.seen, policies, strict=True)) for policies in everything)
        else:
            rivals = (found | {k: policy} for k in case.seen for policy in case.policies(k))
        assert solution.expected_utility == approx(max(map(case.worth, rivals)), abs=1e-10)
        verdicts.add(solution.is_optimal)
    assert verdicts == {True, searches}


def staged(stages, rng, discount=1.0):
    """A Markov decision process as a diagram, with its moves and its rewards."""
    states = [sm.Discrete(f"s{k}", [0, 1, 2]) for k in range(stages + 1)]
    acts = [sm.Discrete(f"a{k}", [0, 1]) for k in range(stages)]
    moves = rng.dirichlet(np.ones(3), (stages, 3, 2))
    rewards = rng.normal(size=(stages, 3, 2)) * discount ** np.arange(stages)[:, None, None]
    families = list(zip(states, acts, strict=False))
    cpds = [sm.TabularCPD(states[0], [1.0, 0, 0]), *map(sm.TabularCPD, states[1:], moves, families)]
    seen = {act: [state] for state, act in families}
    return sm.InfluenceDiagram(cpds, seen, zip(families, rewards, strict=True)), moves, rewards


@pytest.mark.parametrize("discount", [1, 0.5, 1.1])
def test_many_stages_against_backward_induction(discount):
    diagram, moves, rewards = staged(150, np.random.default_rng(0), discount)
    solution, value = diagram.solve(), np.zeros(3)
    for k in reversed(range(150)):
        worths = rewards[k] + moves[k] @ value
        value = worths.max(axis=1)
        assert not k or list(solution.policies[f"a{k}"]) == list(worths.argmax(axis=1))
    assert solution.is_optimal and solution.expected_utility == approx(value[0], rel=1e-12)


def guesses(stages):
    """Each decision guesses at a hidden chain, from one noisy sign of it."""
    states, signs, acts = ([sm.Discrete(f"{c}{k}", [0, 1]) for k in range(stages)] for c in "hsa")
    noisy, cpds = [[0.9, 0.1], [0.2, 0.8]], [sm.TabularCPD(states[0], [0.5, 0.5])]
    for children in (states[1:], signs):
        cpds += [sm.TabularCPD(v, noisy, [h]) for v, h in zip(children, states, strict=False)]
    rewards = [(pair, np.identity(2)) for pair in zip(states, acts, strict=True)]
    return sm.InfluenceDiagram(cpds, dict(zip(acts, zip(signs), strict=True)), rewards)


@pytest.mark.parametrize(
    "make", [lambda n: staged(n, np.random.default_rng(0))[0], guesses, sm.networks.pigs]
)
def test_work_grows_linearly_with_the_decisions(make):
    def calls(stages):
        diagram = make(stages)
        with cProfile.Profile() as profile:
            diagram.solve()
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(160) < 4.4 * calls(40)


def test_evidence_whose_probability_underflows():
    (cause, act), signs = binary("cause", "act"), binary(*(f"sign{k}" for k in range(5)))
    rare = [[1 - 1e-90, 1e-90], [1 - 2e-90, 2e-90]]
    cpds = [sm.TabularCPD(cause, [0.5, 0.5]), *(sm.TabularCPD(s, rare, [cause]) for s in signs)]
    diagram = sm.InfluenceDiagram(cpds, {act: []}, [([cause, act], [[1, 0], [0, 1]])])
    assert diagram.solve({s.name: "on" for s in signs}).expected_utility == approx(32 / 33)


def test_search_escapes_the_trap_of_single_policy_updating(monkeypatch):
    a, b = (sm.Discrete(name, ["safe", "idle", "bold"]) for name in "ab")
    payoff = [[1, 0, -9], [0, 0, -9], [-9, -9, 2]]
    diagram = sm.InfluenceDiagram([], {a: [], b: []}, [([a, b], payoff)])
    assert (diagram.solve().expected_utility, diagram.solve().is_optimal) == (2, True)
    monkeypatch.setattr(decisions, "MAX_SEARCHED_STRATEGIES", 1)
    assert (diagram.solve().expected_utility, diagram.solve().is_optimal) == (1, False)


def test_continuous_chance_and_utility_stay_exact():
    demand, stock = sm.Continuous("demand", 0, 4), sm.Discrete("stock", [1, 2, 3])
    (busy,), x, s = binary("busy"), demand.symbol, stock.symbol
    sold = sympy.Piecewise(*((x, sympy.Eq(s, k) & (x < k)) for k in stock.states), (s, True))
    diagram = sm.InfluenceDiagram(
        [sm.ExpressionCPD(demand, sympy.Rational(1, 4)), sm.ThresholdCPD(busy, demand, [2])],
        decisions={stock: ["busy"]},
        utilities=[sm.Potential(2 * sold - s, [demand, stock])],
    )
    solution = pickle.loads(pickle.dumps(diagram)).solve()
    assert solution.policies["stock"].to_dict() == {"off": 1, "on": 3}
    assert solution.expected_utility == Fraction(3, 2) and solution.is_optimal
    assert diagram.solve({"demand": Fraction(5, 2)}).expected_utility == 2
    assert diagram.solve({"demand": sm.Between(3, 4)}).expected_utility == 3
    assert sm.BayesianNetwork(solution.cpds).query("stock").mean() == 2


def test_utilities_of_gaussian_variables():
    (invest,), (gain, price) = binary("invest"), map(sm.Continuous, ("gain", "price"))
    x, y = gain.symbol, price.symbol
    cpds = [
        sm.GaussianCPD(gain, [0, 1], [0, 4], parents=[invest]),
        sm.GaussianCPD(price, 2, 1, [0.5], [gain]),
    ]

    def solved(expr, *variables):
        solution = sm.InfluenceDiagram(cpds, {invest: []}, [sm.Potential(expr, variables)]).solve()
        return solution.policies["invest"].item(), approx(solution.expected_utility, abs=1e-11)

    assert solved(x, gain) == ("on", 1)
    assert solved(-sympy.exp(-x), gain) == ("off", -1)
    assert solved(-sympy.exp(-x / 4), gain) == ("on", -math.exp(-1 / 4 + 4 / 32))
    assert solved(x * y + y**2, gain, price) == ("on", 4.5 + 8.25)
    call = stats.norm.cdf(0.5) + 2 * stats.norm.pdf(0.5)
    assert solved(sympy.Piecewise((x, x > 0), (0, True)), gain) == ("on", call)
    positive = sympy.Piecewise((y, x > 0), (0, True))
    assert solved(positive, price, gain) == ("on", 2 * stats.norm.cdf(0.5) + call / 2)
    with pytest.raises(sm.SymMoTBFError, match="to_motbf"):
        solved(sympy.exp(x + y), gain, price)


def test_a_logistic_signal_of_a_gaussian_after_translation():
    (buy, signal), value = binary("buy", "signal"), sm.Continuous("value")
    cpds = [sm.GaussianCPD(value, 0, 1), sm.SoftmaxCPD(signal, [0, 0], [[0], [2]], [value])]
    payoff = sm.Potential(
        sympy.Piecewise((value.symbol, buy.equals("on")), (0, True)), [value, buy]
    )
    diagram = sm.InfluenceDiagram(cpds, {buy: [signal]}, [payoff])
    with pytest.raises(sm.SymMoTBFError, match="to_motbf"):
        diagram.solve()
    solution = diagram.to_motbf(1e-5).solve()
    assert solution.policies["buy"].to_dict() == {"off": "off", "on": "on"}
    expected = stats.norm.expect(lambda x: x * special.expit(2 * x))
    assert solution.expected_utility == approx(expected, abs=1e-4)


def test_evidence_on_decisions_and_their_consequences():
    diagram = sm.networks.oil_wildcatter()
    solution = diagram.solve({"Test": "yes", "Result": "closed"})
    assert solution.expected_utility == approx(87.5 - 10)
    assert diagram.solve({"Test": "no"}).expected_utility == approx(20)
    with pytest.raises(sm.SymMoTBFError, match="depends on the decision 'Test'"):
        diagram.solve({"Result": "closed"})
    with pytest.raises(sm.ImpossibleEvidenceError):
        diagram.solve({"Test": "no", "Result": "closed"})


def test_policies_in_every_form():
    diagram = sm.networks.oil_wildcatter()
    assert diagram.expected_utility(diagram.solve().policies) == approx(22.5)
    rule = {"Test": "yes", "Drill": lambda _, result: "no" if result == "no_structure" else "yes"}
    assert diagram.expected_utility(rule) == approx(22.5)
    with pytest.raises(sm.SymMoTBFError, match="'Drill' has no policy"):
        diagram.expected_utility({"Test": "yes"})


def test_parameters():
    (a,), cost = binary("a"), sympy.Symbol("cost")
    diagram = sm.InfluenceDiagram([], {a: []}, [([a], [0, 1 - cost])])
    assert diagram.expected_utility({"a": "on"}) == 1 - cost
    with pytest.raises(sm.SymMoTBFError, match="depends on symbolic parameters"):
        diagram.solve()


def test_bad_diagrams():
    (a, b), x = binary("a", "b"), sm.Continuous("x", 0, 1)
    for arguments, message in [
        (([sm.ExpressionCPD(x, 1)], {a: [x]}, []), "must be discrete"),
        (([], {a: [b], b: [a]}, []), "cycle"),
        (([], {a: ["z"]}, []), "no variable 'z'"),
        (([], {a: []}, [([b], [0, 1])]), "no variable 'b'"),
        (([], {a: []}, [([a], [0, 1, 2])]), "shape"),
        (([], {a: []}, [math.pi]), "a utility is a Potential"),
        (([sm.TabularCPD(a, [0.5, 0.5])], {a: []}, []), "twice"),
    ]:
        with pytest.raises(sm.SymMoTBFError, match=message):
            sm.InfluenceDiagram(*arguments)
