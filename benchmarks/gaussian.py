"""Conditional Gaussian inference: each engine's time, and the lead over pgmpy and pyAgrum.

A first query includes planning. A repeated one has new values for the same observed variables.
"""

import logging
import warnings
from functools import partial

from timing import best_time

# isort: split
import numpy as np
import pandas as pd

import symmotbf as sm

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)

import pyagrum.clg as clg  # noqa: E402
from pgmpy.factors.continuous import LinearGaussianCPD  # noqa: E402
from pgmpy.models import LinearGaussianBayesianNetwork  # noqa: E402

TARGET_LEAD = 2
ENGINES = sm.VariableElimination, sm.ShenoyShafer, sm.GlobalJoint


def linear_network(size, parents, window, rng):
    """Each node has so many parents among the `window` nodes before it."""
    xs, cpds = [sm.Continuous(f"x{i}") for i in range(size)], []
    for i, child in enumerate(xs):
        chosen = rng.permutation(range(max(0, i - window), i))[:parents]
        weights = rng.uniform(0.5, 1, len(chosen)) / parents
        numbers = rng.normal(), rng.uniform(0.5, 2), weights
        cpds.append(sm.GaussianCPD(child, *numbers, [xs[j] for j in chosen]))
    return sm.BayesianNetwork(cpds)


def in_pgmpy(bn):
    """A function from targets and evidence to posterior means."""
    model = LinearGaussianBayesianNetwork(list(bn.graph.edges))
    for cpd in bn.cpds:
        numbers = [float(cpd.intercept), *cpd.weights], float(cpd.variance) ** 0.5
        model.add_cpds(LinearGaussianCPD(cpd.child.name, *numbers, [p.name for p in cpd.parents]))
    predict = getattr(model, "predict_probability", model.predict)

    def means(targets, evidence):
        names, values, _ = predict(pd.DataFrame([evidence]))
        found = dict(zip(names, values[0], strict=True))
        return [found[name] for name in targets]

    return means


def in_pyagrum(bn):
    model = clg.CLG()
    for cpd in bn.cpds:
        name = cpd.child.name
        model.add(clg.GaussianVariable(name, float(cpd.intercept), float(cpd.variance) ** 0.5))
        for parent, weight in zip(cpd.parents, cpd.weights, strict=True):
            model.addArc(parent.name, name, weight)
    engine = clg.CLGVariableElimination(model)

    def means(targets, evidence):
        engine.updateEvidence(evidence)
        return [engine.posterior(name).mu() for name in targets]

    return means


def ours(bn, targets, evidence):
    if len(targets) == 1:
        return [bn.query(targets[0], evidence).mean()]
    return [posterior.mean() for posterior in bn.marginals(evidence).values()]


def first_and_repeated(bn, ask, repeats):
    """The times of `ask(network)` on fresh copies, and then on one that has been asked."""
    fresh = [sm.BayesianNetwork(bn.cpds) for _ in range(repeats)]
    ask(bn)
    return best_time(lambda: ask(fresh.pop()), repeats), best_time(lambda: ask(bn), repeats)


def against_rivals(title, bn, evidence):
    hidden, repeats = [name for name in bn if name not in evidence], max(2, 1000 // len(bn))
    rivals = {"pgmpy": in_pgmpy(bn), "pyAgrum": in_pyagrum(bn)}
    for task, targets in (("one query", [hidden[len(hidden) // 2]]), ("all marginals", hidden)):
        ask, times = partial(ours, targets=targets, evidence=evidence), {}
        for name, means in rivals.items():
            # pyAgrum eliminates afresh for each target, so its time for many is scaled from one.
            asked = targets[:1] if name == "pyAgrum" and len(bn) > 50 else targets
            np.testing.assert_allclose(means(asked, evidence), ask(bn)[: len(asked)], atol=1e-6)
            times[name] = best_time(partial(means, asked, evidence), repeats)
            times[name] *= len(targets) / len(asked)
        first, repeated = first_and_repeated(bn, ask, repeats)
        best = min(times.values())
        print(
            f"{title:20}{task:15}{1e3 * first:9.2f}{1e3 * repeated:10.2f}"
            f"{1e3 * times['pgmpy']:9.2f}{1e3 * times['pyAgrum']:11.2f}"
            f"{best / first:8.1f}x{best / repeated:9.1f}x"
        )


def each_engine(title, bn, target, evidence):
    for kind in ENGINES:
        engine = kind(bn)
        first = best_time(lambda kind=kind: kind(bn).query(target, evidence), 3)
        repeated = best_time(partial(engine.query, target, evidence), 4)
        print(f"{title:20}{kind.__name__:22}{1e3 * first:9.2f}{1e3 * repeated:10.2f}")


def main():
    rng = np.random.default_rng(0)
    models = {
        "8 nodes": linear_network(8, 2, 4, rng),
        "100 nodes, loops": linear_network(100, 2, 10, rng),
        "chain of 1,000": linear_network(1000, 1, 1, rng),
        "1,000 nodes, loops": linear_network(1000, 2, 10, rng),
    }
    print(f"Milliseconds, and the lead over the faster rival (target: {TARGET_LEAD}x)")
    print(f"{'':35}    first  repeated    pgmpy    pyAgrum    first  repeated")
    for title, bn in models.items():
        row = bn.sample(1, rng=rng).iloc[0]
        against_rivals(title, bn, row.iloc[:: -max(4, len(bn) // 10)].to_dict())

    print(f"\n{'Milliseconds for one query':42}    first  repeated")
    incinerator = sm.networks.incinerator()
    each_engine("incinerator", incinerator, "D", {"W": "industrial", "L": 1.1, "C": -0.9})
    each_engine("chain of 1,000", models["chain of 1,000"], "x500", {"x999": 1.0})

    frame = incinerator.sample(100_000, rng=0)[["W", "L", "C"]]
    seconds = best_time(lambda: incinerator.predict(frame, "D"), 2)
    print(f"\npredict on {len(frame):,} incinerator rows: {seconds:.2f} s")
    crop = sm.networks.crop()
    seconds = best_time(lambda: crop.to_motbf(1e-6).marginals({"Buy": "true"}), 2)
    print(f"crop, to_motbf(1e-6) and all marginals: {seconds:.2f} s (target: seconds)")


if __name__ == "__main__":
    main()
