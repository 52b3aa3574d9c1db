"""Textbook models, ready to query or to solve."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from symmotbf.algebra.variables import Continuous, Discrete
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.decisions import InfluenceDiagram
from symmotbf.model.conditionals import TabularCPD, ThresholdCPD
from symmotbf.model.cpd import CPD
from symmotbf.model.logical import DeterministicCPD, NoisyOrCPD
from symmotbf.network import BayesianNetwork

__all__ = ["crop", "incinerator", "oil_wildcatter", "pigs", "qmr", "reliability", "sprinkler"]

_TRUTH = ("false", "true")


def sprinkler() -> BayesianNetwork:
    """`WetGrass` is caused by the `Sprinkler` or by `Rain`, which both depend on `Cloudy`.

    Every variable is "false" or "true". The parameters are those of the Bayes Net Toolbox's guide.
    """
    cloudy, hose, rain, wet = (
        Discrete(name, _TRUTH) for name in ("Cloudy", "Sprinkler", "Rain", "WetGrass")
    )
    return BayesianNetwork(
        [
            TabularCPD(cloudy, [0.5, 0.5]),
            TabularCPD(hose, [[0.5, 0.5], [0.9, 0.1]], [cloudy]),
            TabularCPD(rain, [[0.8, 0.2], [0.2, 0.8]], [cloudy]),
            TabularCPD(wet, [[[1, 0], [0.1, 0.9]], [[0.1, 0.9], [0.01, 0.99]]], [hose, rain]),
        ]
    )


def qmr(
    diseases: int = 60, findings: int = 200, causes: int = 6, rng: Any = 0
) -> BayesianNetwork:
    """A random diagnostic network in the style of QMR-DT: rare diseases, and noisy-OR findings.

    The variables, `d1`, `d2`, … and `f1`, `f2`, …, are "absent" or "present". Each finding has
    `causes` parents, or every disease if there are fewer.
    """
    for what, count in (("diseases", diseases), ("findings", findings), ("causes", causes)):
        if not isinstance(count, int | np.integer) or count < 1:
            raise SymMoTBFError(f"{what} must be a whole number from 1, not {count!r}")
    generator, states = np.random.default_rng(rng), ("absent", "present")
    roots = [Discrete(f"d{k + 1}", states) for k in range(diseases)]
    priors = generator.uniform(0.005, 0.05, diseases)
    cpds: list[CPD] = [TabularCPD(root, [1 - p, p]) for root, p in zip(roots, priors, strict=True)]
    for k in range(findings):
        chosen = np.sort(generator.choice(diseases, min(causes, diseases), replace=False))
        cpds.append(
            NoisyOrCPD(
                Discrete(f"f{k + 1}", states),
                [roots[position] for position in chosen],
                activation=generator.uniform(0.2, 0.9, len(chosen)),
                leak=generator.uniform(0.001, 0.02),
            )
        )
    return BayesianNetwork(cpds)


def oil_wildcatter() -> InfluenceDiagram:
    """Whether to pay for a seismic `Test` and, given its `Result`, whether to `Drill` for `Oil`.

    The parameters are those of the Bayes Net Toolbox's example.
    """
    test, drill = Discrete("Test", ("yes", "no")), Discrete("Drill", ("yes", "no"))
    oil = Discrete("Oil", ("dry", "wet", "soaking"))
    result = Discrete("Result", ("no_structure", "open", "closed", "no_result"))
    tested = [[0.6, 0.3, 0.1, 0], [0.3, 0.4, 0.3, 0], [0.1, 0.4, 0.5, 0]]
    return InfluenceDiagram(
        [
            TabularCPD(oil, [0.5, 0.3, 0.2]),
            TabularCPD(result, [tested, [[0, 0, 0, 1]] * 3], [test, oil]),
        ],
        decisions={test: [], drill: [test, result]},
        utilities=[([test], [-10, 0]), ([oil, drill], [[-70, 0], [50, 0], [200, 0]])],
    )


def pigs(months: int = 4) -> InfluenceDiagram:
    """Whether to treat a pig each month, knowing only that month's test, before it is sold.

    In month `k`, `Hk` is its health, `Tk` the test and `Dk` the decision. This is Lauritzen and
    Nilsson's limited-memory diagram, with the parameters of the Bayes Net Toolbox's example.
    """
    if not isinstance(months, int | np.integer) or months < 2:
        raise SymMoTBFError(f"months must be a whole number from 2, not {months!r}")
    health = [Discrete(f"H{k + 1}", ("healthy", "ill")) for k in range(months)]
    progress = [[[0.8, 0.2], [0.9, 0.1]], [[0.1, 0.9], [0.5, 0.5]]]
    cpds, decisions = [TabularCPD(health[0], [0.9, 0.1])], {}
    for k in range(1, months):
        test = Discrete(f"T{k}", ("negative", "positive"))
        decision = Discrete(f"D{k}", ("leave", "treat"))
        decisions[decision] = [test]
        cpds.append(TabularCPD(test, [[0.9, 0.1], [0.2, 0.8]], [health[k - 1]]))
        cpds.append(TabularCPD(health[k], progress, [health[k - 1], decision]))
    costs = [([decision], [0, -100]) for decision in decisions]
    return InfluenceDiagram(cpds, decisions, [*costs, ([health[-1]], [1000, 300])])
