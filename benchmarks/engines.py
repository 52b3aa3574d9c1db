"""Each engine's time on a small and a large model, and loopy propagation against pyAgrum's.

Every time is that of a new engine on a loaded network, for all marginals given the evidence.
"""

import gzip
import tempfile
from functools import partial
from pathlib import Path

from timing import SHARED, best_time, geometric_mean

# isort: split
import numpy as np
import pyagrum

import symmotbf as sm

LOOPY_TARGET = 2
NETWORKS = ["asia", "child", "insurance", "alarm", "hailfinder", "hepar2", "win95pts"]
NETWORKS += ["andes", "pathfinder", "pigs"]
CASES = 5


def diagnosis(network, positive, negative):
    findings = [name for name in network if name.startswith("f")]
    present = dict.fromkeys(findings[:positive], "present")
    return present | dict.fromkeys(findings[positive : positive + negative], "absent")


def leaves_observed(network, seed):
    """A quarter of the leaves, at least two, as they are in one draw from the network."""
    rng, graph = np.random.default_rng(seed), network.graph
    leaves = [name for name in network if not graph.out_degree(name)]
    row = network.sample(1, rng=rng).iloc[0]
    return {
        name: row[name] for name in rng.permutation(leaves)[: max(2, len(leaves) // 4)].tolist()
    }


def load(name):
    return sm.load(SHARED / "networks" / f"{name}.bif.gz")


def engine_times():
    small, large, andes = sm.networks.qmr(5, 10, 3), sm.networks.qmr(), load("andes")
    sprinkler = "sprinkler", sm.networks.sprinkler(), {"WetGrass": "true"}
    qmr = [
        ("QMR 5 x 10, 4 positive", small, diagnosis(small, 4, 4)),
        ("QMR 60 x 200, 10 positive", large, diagnosis(large, 10, 40)),
    ]
    tables = [sprinkler, ("andes", andes, leaves_observed(andes, 0))]
    asia, harder = load("asia"), ("QMR 60 x 200, 25 positive", large, diagnosis(large, 25, 40))
    runs = {
        sm.VariableElimination: tables,
        sm.ShenoyShafer: tables,
        sm.GlobalJoint: [sprinkler, ("asia", asia, leaves_observed(asia, 0))],
        sm.Quickscore: [*qmr, harder],
        sm.LoopyBeliefPropagation: [*tables, *qmr],
        sm.ForwardSampling: tables,
        sm.GibbsSampling: [sprinkler, qmr[1]],
    }
    for kind, cases in runs.items():
        is_sampler = kind in (sm.ForwardSampling, sm.GibbsSampling)
        make = partial(kind, size=100_000, rng=0) if is_sampler else kind
        for title, network, evidence in cases:
            repeats = 1 if kind is sm.GibbsSampling else 3
            seconds = best_time(partial(marginals, make, network, evidence), repeats)
            print(f"{kind.__name__:24}{title:28}{1e3 * seconds:10.2f} ms")
    for title, diagram in [
        ("oil wildcatter", sm.networks.oil_wildcatter()),
        ("pigs, 4 months", sm.networks.pigs()),
        ("pigs, 24 months", sm.networks.pigs(24)),
    ]:
        print(f"{'InfluenceDiagram':24}{title:28}{1e3 * best_time(diagram.solve, 1):10.2f} ms")


def marginals(make, network, evidence):
    return make(network).marginals(evidence)


def our_beliefs(network, evidence, make=sm.LoopyBeliefPropagation):
    return {name: one.to_numpy() for name, one in marginals(make, network, evidence).items()}


def their_beliefs(network, evidence):
    engine = pyagrum.LoopyBeliefPropagation(network)
    engine.setEvidence(evidence)
    engine.makeInference()
    return {n: engine.posterior(n).toarray() for n in network.names() if n not in evidence}


def load_in_pyagrum(name):
    with tempfile.TemporaryDirectory() as folder:
        text = gzip.decompress((SHARED / "networks" / f"{name}.bif.gz").read_bytes())
        (path := Path(folder) / f"{name}.bif").write_bytes(text)
        return pyagrum.loadBN(str(path))


def loopy_against_pyagrum():
    print(f"\nLoopy propagation, {CASES} cases each; error is the mean of each variable's worst")
    print(f"{'':12}{'ours, ms':>10}{'pyAgrum':>10}{'speed-up':>10}{'our error':>12}{'pyAgrum':>12}")
    ratios = []
    for name in NETWORKS:
        ours = load(name)
        try:
            theirs = load_in_pyagrum(name)
        except pyagrum.GumException:
            print(f"{name:12}pyAgrum does not read this file")
            continue
        figures = []
        for seed in range(CASES):
            evidence = leaves_observed(ours, seed)
            exact = our_beliefs(ours, evidence, sm.ShenoyShafer)
            calls = partial(our_beliefs, ours, evidence), partial(their_beliefs, theirs, evidence)
            errors = [
                np.mean([abs(found[n] - exact[n]).max() for n in exact])
                for found in (call() for call in calls)
            ]
            figures.append([*(1e3 * best_time(call, 2) for call in calls), *errors])
        own, other, own_error, other_error = np.mean(figures, axis=0)
        ratios.append(other / own)
        print(f"{name:12}{own:10.2f}{other:10.2f}{ratios[-1]:10.1f}", end="")
        print(f"{own_error:12.6f}{other_error:12.6f}")
    print(f"speed-up {geometric_mean(ratios):.1f}, least {min(ratios):.1f}; target {LOOPY_TARGET}")


if __name__ == "__main__":
    engine_times()
    loopy_against_pyagrum()
