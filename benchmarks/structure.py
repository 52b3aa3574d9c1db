"""Hill climbing and PC on 20,000 sampled rows, beside pyAgrum, pgmpy and R's bnlearn.

Usage: python benchmarks/structure.py [--without-pgmpy] [network ...]

Each Python library is timed from the same DataFrame to a graph, on one thread; bnlearn from a data
frame of factors. Every DAG is scored by the same BIC. PC uses G² at the level 0.05, and both
libraries' default of up to five given columns. pgmpy is slow, so it runs once.
bnlearn runs if Rscript is on the path or in the RSCRIPT variable.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from timing import SHARED, best_time

# isort: split
import pyagrum as gum
from pgmpy.causal_discovery import PC, HillClimbSearch

import symmotbf as sm

ROWS, ALPHA = 20_000, 0.05
BNLEARN = """
library(bnlearn)
rows <- read.csv(commandArgs(TRUE)[1], colClasses = "factor", na.strings = "", check.names = FALSE)
seconds <- min(replicate(3, sum(system.time(dag <<- hc(rows, score = "bic"))[1:2])))
cat(seconds, modelstring(dag))
"""


def timed(call, repeats):
    results = []
    return best_time(lambda: results.append(call()), repeats), results[-1]


def pyagrum_arcs(frame):
    learner = gum.BNLearner(frame)
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    learner.useNoPrior()
    return [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]


def pgmpy_arcs(search, frame):
    with warnings.catch_warnings(action="ignore"):
        return list(search.fit(frame).causal_graph_.edges())


def bnlearn(frame):
    """Its seconds and its DAG, or None without R or the package."""
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        return None
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "climb.R"), Path(folder, "rows.csv")
        script.write_text(BNLEARN)
        frame.to_csv(rows, index=False)
        done = subprocess.run([rscript, script, rows], capture_output=True, text=True)
    if done.returncode:
        print(f"  bnlearn failed: {done.stderr.strip()}")
        return None
    seconds, dag = done.stdout.split(maxsplit=1)
    return float(seconds), dag


def compare_climbing(frame, with_pgmpy):
    runs = {
        "symmotbf": timed(lambda: sm.learn_structure(frame, score="bic", progress=False), 5),
        "pyAgrum": timed(lambda: pyagrum_arcs(frame), 5),
    }
    if with_pgmpy:
        search = HillClimbSearch("bic-d", return_type="dag", show_progress=False)
        runs["pgmpy"] = timed(lambda: pgmpy_arcs(search, frame), 1)
    peer = min(list(runs)[1:], key=lambda name: runs[name][0])
    if in_r := bnlearn(frame):
        runs["bnlearn"] = in_r
    bics = {name: sm.score_structure(frame, dag, "bic") for name, (_, dag) in runs.items()}
    for name, (seconds, _) in runs.items():
        print(f"  hill climbing, {name:9}{seconds:8.3f} s   BIC {bics[name]:.1f}")
    ratio, lead = runs[peer][0] / runs["symmotbf"][0], bics["symmotbf"] - bics[peer]
    print(f"  {ratio:.1f} times faster than {peer} (target 2), BIC {lead:+.1f} (target 0)")


def compare_pc(frame, true, with_pgmpy):
    runs = {"symmotbf": timed(lambda: sm.learn_cpdag(frame, "g2", ALPHA, progress=False).edges, 2)}
    if with_pgmpy:
        search = PC("stable", "g_sq", significance_level=ALPHA, n_jobs=1, show_progress=False)
        runs["pgmpy"] = timed(lambda: pgmpy_arcs(search, frame), 1)
    edges = set(map(frozenset, true.edges))
    for name, (seconds, arcs) in runs.items():
        found = set(map(frozenset, arcs))
        errors = f"{len(edges - found)} edges missed, {len(found - edges)} extra"
        print(f"  PC, {name:20}{seconds:8.3f} s   {errors}")
    if with_pgmpy:
        print(f"  {runs['pgmpy'][0] / runs['symmotbf'][0]:.1f} times faster than pgmpy (target 2)")


def main():
    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    gum.setNumberOfThreads(1)
    with_pgmpy = "--without-pgmpy" not in sys.argv
    for name in [word for word in sys.argv[1:] if word[0] != "-"] or ["alarm", "hepar2"]:
        network = sm.load(SHARED / "networks" / f"{name}.bif.gz")
        frame = network.sample(ROWS, rng=0)
        print(f"{name}: {len(network)} columns, {ROWS} rows")
        compare_climbing(frame, with_pgmpy)
        compare_pc(frame, network.graph, with_pgmpy)


if __name__ == "__main__":
    main()
