"""Three classics of risk analysis, each as a number, a formula and a picture.

Usage: python examples/risk.py [folder for the plot]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import sympy
from scipy import stats

import symmotbf as sm


def project(ax):
    """Five activities in a bridge. The paths share activities, so they are not independent."""
    ranges = {"a": (1, 3), "b": (2, 5), "c": (0, 2), "d": (2, 6), "e": (1, 4)}
    times = [sm.Continuous(name, *ends) for name, ends in ranges.items()]
    a, b, c, d, e = (time.symbol for time in times)
    upper, lower = a + d, sympy.Max(a + c, b) + e
    cpds = [sm.ExpressionCPD(time, sympy.Rational(1, time.high - time.low)) for time in times]
    bn = sm.BayesianNetwork(
        [*cpds, sm.EquationCPD(sm.Continuous("T"), sympy.Max(upper, lower), times)]
    )
    finish = bn.query("T")
    print(f"A project takes {finish.mean()} weeks on average, with the density\n{finish}")
    print(f"The upper path is critical with probability {bn.probability(upper > lower)}.\n")
    finish.plot(ax=ax, label="before the start")
    bn.query("T", {"a": 3}).plot(ax=ax, label="once a has taken 3 weeks")
    ax.set(title="A project's length", xlabel="weeks")
    return finish.mean()


def stress_against_strength(ax):
    load, strength = sm.Continuous("load", 0), sm.Continuous("strength", 0)
    fails = sm.Discrete("fails", [False, True])
    bn = sm.BayesianNetwork(
        [
            sm.DistributionCPD(load, stats.lognorm(0.25, scale=300)),
            sm.DistributionCPD(strength, stats.weibull_min(10, scale=600)),
            sm.EquationCPD(fails, load.symbol > strength.symbol, [load, strength]),
        ]
    )
    risk, fatal = bn.query("fails")[True], bn.query("load", {"fails": True})
    print(f"A part fails with probability {risk:.6f}, under a load whose density is about")
    print(fatal.simplify(), end="\n\n")
    bn.query("load").plot(ax=ax, label="load")
    bn.query("strength").plot(ax=ax, label="strength")
    fatal.plot(ax=ax, label="load at a failure")
    ax.set(title="Stress against strength", xlabel="MPa", xlim=(100, 800))
    return risk


def standby(ax):
    """A spare takes over when the first pump fails, if the switch works. Time is in years."""
    first, spare = sm.Continuous("first", 0), sm.Continuous("spare", 0)
    switch, life = sm.Discrete("switch", [0, 1]), sm.Continuous("t")
    bn = sm.BayesianNetwork(
        [
            sm.ExpressionCPD(first, sympy.exp(-first.symbol / 4) / 4),
            sm.ExpressionCPD(spare, sympy.exp(-spare.symbol / 2) / 2),
            sm.TabularCPD(switch, [sympy.Rational(1, 10), sympy.Rational(9, 10)]),
            sm.EquationCPD(
                life, first.symbol + switch.symbol * spare.symbol, [first, spare, switch]
            ),
        ]
    )
    system = bn.query("t")
    print(f"A pump with a spare lasts {system.mean()} years on average, with the density\n{system}")
    years = np.linspace(0, 15, 200)
    ax.plot(years, bn.query("first").hazard(years), label="one pump")
    ax.plot(years, system.hazard(years), label="with a spare")
    ax.set(title="A standby system", xlabel="years", ylabel="failures a year")
    return system.mean()


def main(folder="output"):
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
    studies = project, stress_against_strength, standby
    answers = [study(ax) for study, ax in zip(studies, axes, strict=True)]
    for ax in axes:
        ax.set_ylim(0, 1.4 * ax.get_ylim()[1])
        ax.legend(loc="upper left")
    Path(folder).mkdir(parents=True, exist_ok=True)
    figure.savefig(path := Path(folder) / "risk.png", dpi=100)
    print(f"\nSaved {path}")
    return answers


if __name__ == "__main__":
    main(*sys.argv[1:])
