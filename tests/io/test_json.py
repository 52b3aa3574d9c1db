"""A saved network comes back whole."""

import importlib
import json
import math
import pkgutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy

import symmotbf as sm
from symmotbf.approximation.source_cpd import SourceCPD
from symmotbf.model.cpd import CPD, KINDS
from tests.io.networks import EXAMPLES, a, b, c, coin, contents, p, rate, x
from tests.random_networks import RandomNetwork

SAVED = Path(__file__).parent / "saved"


def strictly_parsed(path):
    return json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_kind_comes_back_whole_from_strict_json(name, reloaded, tmp_path):
    network = sm.BayesianNetwork(EXAMPLES[name](), max_entries=12_345)
    before = contents(network)
    twin = reloaded(network)
    assert contents(twin) == before == contents(network)
    assert strictly_parsed(tmp_path / "network.json")["version"] == 2
    if all(cpd.factors() is not None for cpd in network.cpds):
        assert contents(twin.exact()) == contents(network.exact())
        assert contents(reloaded(network.exact())) == contents(network.exact())


def test_every_class_of_cpd_has_an_entry_and_a_saved_file():
    for layer in ("model", "approximation", "learning", "inference"):
        package = importlib.import_module(f"symmotbf.{layer}")
        for module in pkgutil.iter_modules(package.__path__):
            if module.name != "plots":
                importlib.import_module(f"{package.__name__}.{module.name}")
    classes = [CPD]
    for known in classes:
        classes += [k for k in known.__subclasses__() if k.__module__.startswith("symmotbf")]
    classes = [k for k in classes if not k.__name__.startswith("_")]  # in no user's network
    concrete = {k for k in classes if not k.__subclasses__() or k.__name__ in sm.__all__} - {CPD}
    concrete.remove(SourceCPD)  # which is only ever part of a translation
    concrete = {k for k in concrete if ".inference." not in k.__module__}  # made during a query
    assert concrete <= {kind.cpd_class for kind in KINDS.values()}
    kept = {cpd["kind"] for file in SAVED.glob("*.json") for cpd in strictly_parsed(file)["cpds"]}
    ours = {name for name, kind in KINDS.items() if kind.cpd_class in classes}
    assert kept == ours


def yes(name, evidence=None):
    return lambda bn: bn.query(name, evidence)["yes"]


def mean(name):
    return lambda bn: bn.query(name).mean()


def logistic(logit):
    return 1 / (1 + math.exp(-logit))


# Worked by hand. The files are never written again: every later release must open them.
KNOWN_ANSWERS = [
    ("table", yes("a", {"b": "yes"}), 0.2 / 0.275),
    ("table", lambda bn: bn["b"].counts[1, 1], 4.0),
    ("labels", lambda bn: bn.probability({0: "0"}), sympy.Rational(3, 28)),
    ("labels", lambda bn: bn.probability({0: 0}), sympy.Rational(2, 28)),
    ("vector", lambda bn: bn.query("z", {"x": [4, None]}).mean()["z[1]"], 3.0),
    ("equation", yes("b"), 0.75 * 0.75),
    ("slanted", mean("u"), 2),
    ("threshold", yes("b"), sympy.Rational(8, 9)),
    ("expression", mean("t"), (1 - 3 / math.e**2) / (1 - 1 / math.e**2)),
    ("expression", mean("y"), (1 / 2 + 2**0.5 / 3) / (1 + 2**0.5 / 2)),
    ("formula", lambda bn: bn.exact().query("y").mean(), sympy.Rational(91, 160)),
    ("atoms", mean("t"), 0.375),
    ("parameters", mean("t"), 1 / rate),
    ("parameters", lambda bn: bn.subs({"p": 1, "lambda": 2}).query("b")["yes"], 0.2),
    ("tree", mean("y"), 2 / 3 - 1 / 16 / 6),
    ("inputs", yes("b", {"a": "no"}), 0.0),
    ("noisy_or", yes("c"), 1 - 0.9 * 0.8 * 0.8),
    ("deterministic", yes("c"), 0.125 * 0.9 + 0.875 * 0.1),
    ("distribution", mean("x"), 0.75 * 2 / 3 + 0.25 * 3 / 4),
    (
        "gaussian",
        lambda bn: density(bn, "v", a=1, u=1.0, v=6.0),
        math.exp(-1) / (4 * math.pi) ** 0.5,
    ),
    ("multiplexer", lambda bn: density(bn, "w", a=1, u=0.0, v=3.0, w=3.0), (2 / math.pi) ** 0.5),
    ("softmax", lambda bn: density(bn, "b", x=0.75, b=1), logistic(2)),
    ("perceptron", lambda bn: density(bn, "b", x=0.25, b=1), logistic(0.5)),
]


def density(network, name, **row):
    return math.exp(network[name].log_density({k: np.array([v]) for k, v in row.items()})[0])


@pytest.mark.parametrize(("name", "question", "answer"), KNOWN_ANSWERS)
def test_files_of_version_1_give_known_answers(name, question, answer):
    found = question(sm.load(SAVED / f"{name}.json"))
    if isinstance(answer, float):
        assert float(found) == pytest.approx(answer, rel=1e-12)
    else:
        assert found == answer


# What release 0.1.0 answered when it saved these networks.
RELEASED_ANSWERS = {
    "learned_spline": (3.437735107863522, 0.3227461570328368, -3.287121080452247),
    "learned_mop": (3.109853015641682, 0.32539279987817665, -3.872158215443285),
    "learned_mte": (3.1193654068214656, 0.31815754799270124, -3.8235357510665837),
    "translated": (0.7663151470478217, 0.4070392355511024, -5.198921583318876),
}


@pytest.mark.parametrize("name", RELEASED_ANSWERS)
def test_learned_and_translated_files_of_version_1_answer_as_they_did(name):
    bn = sm.load(SAVED / f"{name}.json")
    found = (
        bn.query("x", {"wet": "yes"}).mean(),
        bn.query("kind", {"rain": 0.0})["a"],
        bn.log_evidence({"x": 3.1, "rain": 1.5}),
    )
    assert found == pytest.approx(RELEASED_ANSWERS[name], rel=1e-12)


def test_a_smooth_network_of_version_2_answers_as_it_did():
    bn = sm.load(SAVED / "smooth.json")
    found = (
        bn.query("y", {"kind": "a", "u": 0.5}).mean(),
        bn.query("kind", {"rain": 0.0})["a"],
        bn.log_evidence({"y": 1.0, "rain": 1.5, "big": True}),
    )
    assert bn["y"].index is not None
    assert found == pytest.approx(
        (0.5296214138917613, 0.4680592522598957, -3.0881520893698022), rel=1e-9
    )


@pytest.mark.parametrize("name", ["tree", "threshold"])
def test_whole_numbers_may_have_gained_a_point(name, loaded):
    rewritten = json.dumps(json.loads((SAVED / f"{name}.json").read_bytes(), parse_int=float))
    found, expected = loaded(rewritten, "points.json"), sm.load(SAVED / f"{name}.json")
    assert found.sample(5, rng=0).equals(expected.sample(5, rng=0))


@pytest.mark.parametrize("seed", range(10))
def test_random_hybrid_networks_give_the_same_bits(seed, reloaded):
    case = RandomNetwork(seed, scales=(1e-9, 1, 1e12))
    twin, (evidence, _) = reloaded(case.network), case.evidence()
    assert contents(twin) == contents(case.network)
    assert twin.log_evidence(evidence) == case.network.log_evidence(evidence)


@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
def test_a_learned_network_predicts_the_same_bits(basis, reloaded):
    rng = np.random.default_rng(3)
    kind, size = rng.integers(0, 3, 200), rng.gamma(2, size=200)
    frame = pd.DataFrame(
        {
            "kind": np.array(["a", "b", "c"])[kind],
            "odd": (kind == 1) ^ (rng.random(200) < 0.1),
            "size": size + kind,
            "rain": np.where(rng.random(200) < 0.4, 0, size + rng.random(200)),
            "big": size + kind + rng.normal(size=200) > 3,
        }
    )
    arcs = [("kind", "odd"), ("kind", "size"), ("size", "rain"), ("size", "big"), ("odd", "big")]
    network = sm.fit(frame, arcs, basis)
    before = network.predict_proba(frame, "kind")
    twin = reloaded(network, "learned.json.gz")
    assert contents(twin) == contents(network)
    for model in (network, twin):
        assert model.predict_proba(frame, "kind").equals(before)
    assert twin.sample(20, rng=1).equals(network.sample(20, rng=1))
    assert twin.bic(frame) == network.bic(frame)
    assert contents(reloaded(twin.exact())) == contents(network.exact())


k, t = sm.Discrete("k", range(4)), sm.Continuous("t", 0)
X, K, T = x.symbol, k.symbol, t.symbol
whole = sympy.Symbol("n", integer=True, nonnegative=True)


@pytest.mark.parametrize(
    "cpd",
    [
        sm.ExpressionCPD(k, sympy.binomial(3, K) * 0.3**K * 0.7 ** (3 - K)),
        sm.ExpressionCPD(k, 0.375 / sympy.factorial(K)),
        sm.ExpressionCPD(x, 4.0 * abs(X - 0.5)),
        sm.ExpressionCPD(x, 4.0 * sympy.Min(X, 1 - X)),
        sm.ExpressionCPD(x, 2.0 * sympy.Heaviside(X - 0.5)),
        sm.ExpressionCPD(x, sympy.Piecewise((2.0, (X < 0.25) | (X > 0.75)), (0, True))),
        sm.ExpressionCPD(
            x, sympy.Piecewise((2.0, sympy.Contains(X, sympy.Interval.Lopen(0, 0.5))), (0, True))
        ),
        sm.ExpressionCPD(x, 201.0 * (1 - X) ** 200),
        sm.ExpressionCPD(x, sympy.log(4) / 2**X),
        sm.ExpressionCPD(x, rate * sympy.exp(rate * X) / (sympy.exp(rate) - 1)),
        sm.ExpressionCPD(t, 1e-9 * sympy.exp(-1e-9 * T)),
        sm.ExpressionCPD(t, sympy.pi * sympy.exp(-sympy.pi * T)),
        sm.TabularCPD(a, [sympy.exp(-(10**6)), 1 - sympy.exp(-(10**6))]),
        sm.TabularCPD(a, [Fraction(1, 10**5000), 1 - Fraction(1, 10**5000)]),
        sm.TabularCPD(a, [p**whole, 1 - p**whole]),
        sm.NoisyOrCPD(a, [], activation=[], leak=p / 3.0),
        sm.DeterministicCPD(a, lambda: "yes", [], noise=0.1),
        sm.InputCPD(a, "no"),
        sm.InputCPD(x, Fraction(1, 3)),
        sm.SoftmaxCPD(a, [0.5, 1]),
    ],
)
def test_unusual_cpds(cpd, reloaded):
    network = sm.BayesianNetwork([cpd], max_entries=10**20)
    assert contents(reloaded(network)) == contents(network)


def test_parents_keep_their_own_types(reloaded):
    cpds = [
        sm.ExpressionCPD(x, 1),
        sm.ThresholdCPD(b, sm.Continuous("x", 0.0, 1.0), [0.5]),
        sm.TabularCPD(sm.Discrete("flag", [0, 1]), [0.5, 0.5]),
        sm.TabularCPD(c, np.identity(2), [sm.Discrete("flag", [False, True])]),
    ]
    network = sm.BayesianNetwork(cpds, max_entries=math.inf)
    assert contents(reloaded(network)) == contents(network)


class Homemade(sm.TabularCPD):
    pass


@pytest.mark.parametrize(
    ("cpd", "cause"),
    [
        (Homemade(a, [0.5, 0.5]), "no such kind"),
        (sm.TabularCPD(a, [sympy.besselj(0, 1), 1 - sympy.besselj(0, 1)]), "besselj"),
        (sm.TabularCPD(a, [p**1001, 1 - p**1001]), "would not load again"),
    ],
)
def test_what_would_not_come_back_is_not_written(cpd, cause, tmp_path):
    sm.BayesianNetwork([coin]).save(path := tmp_path / "model.json")
    before = path.read_bytes()
    with pytest.raises(sm.SymMoTBFError, match=cause):
        sm.BayesianNetwork([cpd]).save(path)
    assert path.read_bytes() == before


def test_a_large_array_is_packed_and_checked(tmp_path):
    parent, child = sm.Discrete("a", range(100)), sm.Discrete("b", range(50))
    table = np.random.default_rng(0).dirichlet(np.ones(50), 100)
    cpds = [sm.TabularCPD(parent, [0.01] * 100), sm.TabularCPD(child, table, [parent], table)]
    sm.BayesianNetwork(cpds).save(path := tmp_path / "large.json")
    loaded = sm.load(path)["b"]
    assert loaded.probabilities.tolist() == loaded.counts.tolist() == table.tolist()
    path.write_text(path.read_text().replace('"float64": "', '"float64": "AAAA'))
    with pytest.raises(sm.SymMoTBFError, match="base 64"):
        sm.load(path)
