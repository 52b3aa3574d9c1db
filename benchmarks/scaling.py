"""Every public call on a small input, and on inputs ten and a hundred times larger.

Usage: python benchmarks/scaling.py [part of a call's name]

A call is marked if its last tenfold step costs more than fifteen times as much.
"""

import itertools
import sys
import tempfile
from functools import cache
from pathlib import Path

from timing import best_time

# isort: split
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy

import symmotbf as sm

FOLDER = tempfile.TemporaryDirectory()
X = sm.Continuous("x", 0, 1)


@cache
def piecewise(n):
    x = X.symbol
    pieces = ((1.5 + i * x + x**2 / (i + 1), x < (i + 1) / n) for i in range(n))
    return sympy.Piecewise(*pieces, (1, True), evaluate=False)


@cache
def density(n):
    """A density of n pieces."""
    return sm.BayesianNetwork([sm.ExpressionCPD(X, potential(n).normalize())]).query("x")


@cache
def potential(n):
    return sm.Potential(piecewise(n), [X])


def fresh(n):
    return type(density(n)).of(density(n).form)


@cache
def frame(n):
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b", "c"], n)
    x = rng.gamma(2 + (group == "a"), 1)
    y = np.sin(x) + rng.normal(0, 0.3, n)
    return pd.DataFrame(
        {"group": group, "x": x, "y": y, "z": x * y + rng.normal(0, 1, n), "high": y > 0.5}
    )


@cache
def gappy(n):
    return frame(n).mask(np.random.default_rng(1).random((n, 5)) < 0.1)


@cache
def learned():
    return sm.fit(frame(1000))


@cache
def cpds(n):
    """A chain of n nodes, in turn discrete and continuous."""
    variables = [
        sm.Continuous(f"v{i}", 0, 1) if i % 2 else sm.Discrete(f"v{i}", [0, 1]) for i in range(n)
    ]
    found = [sm.TabularCPD(variables[0], [0.5, 0.5])]
    for parent, child in itertools.pairwise(variables):
        if isinstance(child, sm.Discrete):
            found.append(sm.ThresholdCPD(child, parent, [0.5], [[0.8, 0.2], [0.3, 0.7]]))
        else:
            x = child.symbol
            found.append(
                sm.ExpressionCPD(
                    child, sympy.Piecewise((2.0 * x, parent.equals(0)), (2 - 2 * x, True)), [parent]
                )
            )
    return found


def chain(n):
    return sm.BayesianNetwork(cpds(n))


def last(n):
    return {f"v{n - 1}": 0.3}


@cache
def saved(n):
    chain(n).save(path := Path(FOLDER.name) / f"{n}.json")
    return path


@cache
def discrete(n):
    return sm.networks.sprinkler().sample(n, rng=0)


def drawn(plot):
    plot()
    plt.close("all")


# For each kind of size: the smallest, and the calls.
CALLS = {
    ("pieces", 10): {
        "Potential": lambda n: sm.Potential(piecewise(n), [X]),
        "product and sum": lambda n: potential(n) * potential(n) + potential(7),
        "marginalize, integrate": lambda n: (
            potential(n).marginalize("x"),
            potential(n).integrate("x", 0.1, 0.77),
        ),
        "antiderivative, diff": lambda n: potential(n).antiderivative("x").diff("x"),
        "expr": lambda n: potential(n).expr,
        "rounded": lambda n: potential(n).rounded(),
        "latex": lambda n: potential(n).latex(),
        "moments, mode, interval": lambda n: (
            fresh(n).std(),
            fresh(n).mode(),
            fresh(n).interval(0.9),
        ),
        "plot": lambda n: drawn(fresh(n).plot),
    },
    ("values", 10_000): {
        "pdf, cdf": lambda n: (fresh(10).pdf(u := np.linspace(0, 1, n)), fresh(10).cdf(u)),
        "icdf": lambda n: fresh(10).icdf(np.linspace(0, 1, n)),
        "distribution.sample": lambda n: fresh(10).sample(n, rng=0),
        "sample with evidence": lambda n: learned().sample(n, {"z": 1.0}, rng=0),
        "cross_check": lambda n: sm.cross_check(learned(), "x", {"z": 1.0}, size=n, rng=0),
        "GibbsSampling": lambda n: sm.GibbsSampling(learned(), n // 2, 0).query("x", {"z": 1.0}),
    },
    ("nodes", 20): {
        "BayesianNetwork": chain,
        "query": lambda n: chain(n).query("v0", last(n)),
        "query in the algebra": lambda n: sm.VariableElimination(chain(n), "algebra").query(
            "v0", last(n)
        ),
        "marginals": lambda n: chain(n).marginals(last(n)),
        "log_evidence, probability": lambda n: chain(n).probability({"v0": 1}, last(n)),
        "mpe": lambda n: chain(n).mpe(last(n)),
        "map": lambda n: chain(n).map(["v0", "v2"], last(n)),
        "do, plan": lambda n: chain(n).do({"v2": 1}).plan(evidence=last(n)),
        "LoopyBeliefPropagation": lambda n: sm.LoopyBeliefPropagation(chain(n)).marginals(last(n)),
        "exact": lambda n: chain(n).exact(),
        "save": lambda n: chain(n).save(Path(FOLDER.name) / "scratch.json"),
        "load": lambda n: sm.load(saved(n)),
        "summary, latex": lambda n: (chain(n).summary(), chain(n).latex()),
    },
    ("rows", 1000): {
        "column_types": lambda n: sm.column_types(frame(n)),
        "fit_density, spline": lambda n: sm.fit_density(frame(n).x),
        "fit_density, mop": lambda n: sm.fit_density(frame(n).x, "mop"),
        "fit_density, mte": lambda n: sm.fit_density(frame(n).x, "mte"),
        "fit_joint": lambda n: sm.fit_joint(frame(n)[["x", "y"]]),
        "fit_conditional": lambda n: sm.fit_conditional(frame(n), "z", ["x", "y"]),
        "learn_structure": lambda n: sm.learn_structure(frame(n)),
        "fit": lambda n: sm.fit(gappy(n), progress=False),
        "logpdf": lambda n: learned().logpdf(gappy(n)),
        "predict": lambda n: learned().predict(gappy(n), "x"),
        "predict_proba": lambda n: learned().predict_proba(gappy(n), "group"),
        "predict_interval": lambda n: learned().predict_interval(gappy(n), "x", 0.9),
        "impute": lambda n: learned().impute(gappy(n)),
        "impute by draws": lambda n: learned().impute(gappy(n), rng=0),
    },
}


def main(wanted=""):
    plt.switch_backend("Agg")
    for (unit, least), calls in CALLS.items():
        sizes = [least, 10 * least, 100 * least]
        print(f"{'milliseconds by ' + unit:<30}" + "".join(f"{n:>10,}" for n in sizes))
        for name, call in calls.items():
            if wanted in name:
                times = [best_time(lambda n=n, call=call: call(n), 2) for n in sizes]
                mark = "  grows too fast" * (times[2] > 15 * times[1])
                print(
                    f"  {name:<28}" + "".join(f"{1e3 * t:10.1f}" for t in times) + mark, flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
