"""The tasks of the MoTBFs paper on ecoli: each target beside its measured value."""

from timing import SHARED, best_time, machine_factor, report  # isort: skip

import json

import numpy as np
import pandas as pd

import symmotbf as sm

REFERENCE = json.loads((SHARED / "reference/ecoli_paper.json").read_text())
# Seconds that the R package MoTBFs 1.4.2 took, on the machine that `machine_factor` compares with.
R_SECONDS = {"density": 0.010, "joint": 0.785, "mop": 1.345, "mte": 0.749}


def report_speed(task, call, r_seconds, target):
    seconds = best_time(call, repeats=9)
    ratio = r_seconds * machine_factor() / seconds
    report(f"{task}: times faster than MoTBFs ({seconds * 1e3:.1f} ms)", ratio, ">=", target)


def densities(train, test):
    distinct, counts = np.unique(train.mcg, return_counts=True)
    fits = {}
    for basis, n_terms, target in (("mop", 11, 0.005), ("mte", 13, 0.00521)):
        fits[basis] = sm.fit_density(train.mcg, basis, n_terms, domain="data")
        error = np.sum((fits[basis].cdf(distinct) - counts.cumsum() / len(train)) ** 2)
        report(f"mcg, {n_terms}-term {basis.upper()}: CDF squared error", error, "<=", target)
    score = fits["mop"].log_likelihood(test.mcg)
    gap = abs(score - REFERENCE["mcg_mop_11_terms"]["printed"])
    report(f"mcg, 11-term MOP: test log-likelihood {score:.4f}, off by", gap, "<=", 0.25)
    report_speed(
        "mcg, MOP by BIC",
        lambda: sm.fit_density(train.mcg, "mop", domain="data"),
        R_SECONDS["density"],
        1,
    )


def joint(train, test):
    pair = train[["mcg", "alm1"]]

    def fit():
        return sm.fit_joint(pair, (5, 5), domain="data")

    report("5 x 5 joint: test log-likelihood", fit().log_likelihood(test), ">=", 16)
    report_speed("5 x 5 joint", fit, R_SECONDS["joint"], 10)


def network(train, test, basis, likelihood, speed):
    def fit(domain="data"):
        return sm.fit(train, REFERENCE["dag"], basis, max_intervals=4, domain=domain)

    task = f"{basis.upper()} network"
    report(f"{task}: test log-likelihood", fit().log_likelihood(test), ">=", likelihood)
    report(f"{task}: the same with tails", fit(None).log_likelihood(test), ">=", likelihood)
    report_speed(task, fit, R_SECONDS[basis], speed)


def structure(train):
    learned = sm.learn_structure(train, score="gaussian_bic")
    ours, papers = (
        round(sm.score_structure(train, dag, "gaussian_bic"), 6)
        for dag in (learned, REFERENCE["dag"])
    )
    report("Gaussian BIC of the learned DAG, against the paper's", ours, ">=", papers)


def posterior(train):
    """alm2 given the paper's evidence, against pyAgrum on the same DAG with 16 bins."""
    import pyagrum

    evidence = {"lip": 0.48, "alm1": 0.55, "gvh": 1.0}
    bn = sm.fit(train, REFERENCE["dag"])
    peer, codes = pyagrum.BayesNet(), {}
    for name, column in train.items():
        cuts = np.unique(column.quantile(np.arange(1, 16) / 16, interpolation="lower"))
        peer.add(str(name), len(cuts) + 1 if column.nunique() > 2 else 2)
        codes[name] = np.searchsorted(cuts, evidence.get(name, 0))
    for arc in bn.graph.edges:
        peer.addArc(*arc)
    peer.generateCPTs()  # The time of exact inference does not depend on the numbers.
    engine = pyagrum.LazyPropagation(peer)
    engine.addTarget("alm2")
    binned = {name: int(codes[name]) for name in evidence}

    def ask_peer():
        engine.setEvidence(binned)
        engine.makeInference()
        return engine.posterior("alm2")

    theirs, ours = (
        best_time(lambda ask=ask: [ask() for _ in range(200)]) / 200
        for ask in (ask_peer, lambda: bn.query("alm2", evidence))
    )
    report(f"Posterior: times faster than pyAgrum ({ours * 1e6:.0f} us)", theirs / ours, ">=", 1)


def main():
    frame = pd.read_csv(SHARED / "data/ecoli.data", sep=r"\s+", names=REFERENCE["columns"])
    frame = frame.drop(columns=REFERENCE["dropped"])
    test = frame.iloc[REFERENCE["test_rows_from_zero"]]
    train = frame.drop(test.index)
    densities(train, test)
    joint(train, test)
    network(train, test, "mop", likelihood=150, speed=10)
    network(train, test, "mte", likelihood=160, speed=5)
    structure(train)
    posterior(train)


if __name__ == "__main__":
    main()
