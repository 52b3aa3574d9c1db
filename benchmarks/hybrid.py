"""Queries and draws on learned hybrid networks, beside pyAgrum's binned ones and R's bnlearn.

bnlearn is run if `Rscript` is on the path, or named in the RSCRIPT environment variable.
"""

import itertools
import json
import os
import shutil
import subprocess
import tempfile

from timing import SHARED, best_time, geometric_mean, machine_factor

# isort: split
import numpy as np
import pandas as pd
import pyagrum as gum

import symmotbf as sm

PAPER = json.loads((SHARED / "reference" / "ecoli_paper.json").read_text())
PEER_ENGINES = (gum.ShaferShenoyInference, gum.LazyPropagation)
MOTBFS_SECONDS_A_ROW = 3.187 / 500
QUERIES = 20


def ecoli():
    frame = pd.read_csv(SHARED / "data" / "ecoli.data", sep=r"\s+", names=PAPER["columns"])
    return frame.drop(columns=PAPER["dropped"], index=PAPER["test_rows_from_zero"])


def own_cuts(bn, name):
    """The cuts that a variable's children use."""
    variable = bn.variables[name]
    return sorted({cut for child in bn.children[name] for cut in bn[child].cuts_along(variable)})


def binned(bn, frame, cuts):
    """pyAgrum's network on the same DAG, and a function from a value to its bin."""

    def code(name, values):
        if name in cuts:
            return np.searchsorted(cuts[name], values, side="right")
        return pd.Index(bn.variables[name].states).get_indexer(np.atleast_1d(values))

    peer = gum.BayesNet()
    sizes = {n: len(cuts[n]) + 1 if n in cuts else len(v.states) for n, v in bn.variables.items()}
    for name, size in sizes.items():
        peer.add(gum.RangeVariable(name, name, 0, max(size, 2) - 1))
    peer.addArcs(list(bn.graph.edges))
    for name in sizes:
        table = peer.cpt(name)
        counts = np.ones(table.shape[::-1])
        np.add.at(counts, tuple(code(n, frame[n]) for n in table.names[::-1]), 1)
        table[:] = counts / counts.sum(axis=-1, keepdims=True)
    return peer, lambda row: {name: code(name, value).item() for name, value in row.items()}


def compare(bn, frame, cuts, observed, target=None):
    """Our seconds a query and pyAgrum's, as the observed values change."""
    peer, to_bins = binned(bn, frame, cuts)
    rows = frame[observed].sample(QUERIES, random_state=0).to_dict("records")
    wanted = [target] if target else [name for name in bn.variables if name not in observed]

    def ours():
        for row in rows:
            bn.query(target, row) if target else bn.marginals(row)

    def theirs(kind):
        engine, binned_rows = kind(peer), [to_bins(row) for row in rows]
        engine.setNumberOfThreads(1)
        engine.setTargets(set(wanted))

        def run():
            for row in binned_rows:
                engine.updateEvidence(row)
                engine.makeInference()
                for name in wanted:
                    engine.posterior(name)

        return best_time(run)

    return best_time(ours) / QUERIES, min(map(theirs, PEER_ENGINES)) / QUERIES


def report(title, ours, theirs, target):
    times = f"{1e3 * ours:.3g} ms against {1e3 * theirs:.3g}"
    print(f"{title}: {times}, {theirs / ours:.2f}x; target {target}")


def repeated_posterior():
    frame = ecoli()
    for basis in ("spline", "mop", "mte"):
        bn = sm.fit(frame, PAPER["dag"], basis=basis)
        continuous = [n for n, v in bn.variables.items() if isinstance(v, sm.Continuous)]
        cuts = {n: np.unique(frame[n].quantile(np.arange(1, 16) / 16)) for n in continuous}
        for target, observed in ("alm2", ["lip", "alm1", "gvh"]), ("alm1", ["alm2"]):
            times = compare(bn, frame, cuts, observed, target)
            report(f"ecoli, {basis}, {target} given {', '.join(observed)}, 16 bins", *times, "1x")


def all_marginals():
    rng = np.random.default_rng(0)
    for path in sorted((SHARED / "data" / "density").glob("*.csv")):
        frame = pd.read_csv(path).drop(columns="fold")
        bn = sm.fit(frame)
        continuous = [n for n, v in bn.variables.items() if isinstance(v, sm.Continuous)]
        cuts = {name: own_cuts(bn, name) for name in continuous}
        choices = list(itertools.combinations(frame.columns, max(1, round(frame.shape[1] / 5))))
        picked = rng.permutation(len(choices))[:5]
        times = [compare(bn, frame, cuts, list(choices[i])) for i in picked]
        report(f"{path.stem}, all marginals", *map(geometric_mean, zip(*times, strict=True)), "2x")


def bnlearn_seconds(frame, size):
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        return None
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        script = f"""library(bnlearn)
            fit <- bn.fit(model2network("{PAPER["dag"]}"), read.csv("{file.name}"))
            cat(min(replicate(5, sum(system.time(rbn(fit, {size}))[1:2]))))"""
        return float(
            subprocess.run([rscript, "-e", script], capture_output=True, check=True).stdout
        )


def sampling(size=1_000_000):
    frame = ecoli()
    peer = bnlearn_seconds(frame, size)
    for basis in ("spline", "mop", "mte"):
        bn = sm.fit(frame, PAPER["dag"], basis=basis)
        ours = best_time(lambda bn=bn: bn.sample(size, rng=0), 3)
        title = f"a million draws, {basis}"
        report(
            f"{title}, against MoTBFs",
            ours,
            size * MOTBFS_SECONDS_A_ROW * machine_factor(),
            "5000x",
        )
        if peer:
            report(f"{title}, against bnlearn", ours, peer, "0.33x")


def chain(length):
    nodes = [sm.Discrete(f"x{i}", ["a", "b"]) for i in range(length)]
    links = [sm.TabularCPD(b, [[0.9, 0.1], [0.2, 0.8]], [a]) for a, b in itertools.pairwise(nodes)]
    bn = sm.BayesianNetwork([sm.TabularCPD(nodes[0], [0.5, 0.5]), *links])
    bn.query("x0", {nodes[-1].name: "a"})
    bn.marginals({nodes[-1].name: "a"})


def chains():
    short, long = (best_time(lambda n=n: chain(n), 3) for n in (1000, 10_000))
    print(
        f"a chain of 10,000: {long:.2f} s, {long / short:.1f} times one of 1,000; target 15 at most"
    )


if __name__ == "__main__":
    repeated_posterior()
    all_marginals()
    sampling()
    chains()
