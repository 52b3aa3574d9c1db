"""The walk-through of the MoTBFs paper (The R Journal, RJ-2021-019) on UCI's ecoli data.

Usage: python examples/ecoli.py PATH_OR_URL [FOLDER_FOR_FIGURES]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import symmotbf as sm

COLUMNS = ["name", "mcg", "gvh", "lip", "chg", "aac", "alm1", "alm2", "class"]
DISCRETE = ["lip", "chg"]
SCORES = ["mcg", "gvh", "aac", "alm1", "alm2"]
UNIT = (0, 1)  # Every score lies between these.
PAPERS_DAG = "[lip][alm1][mcg|lip:alm1][chg|lip][aac|alm1][gvh|mcg][alm2|gvh:lip:alm1]"


def read(source):
    """The measurements, split at random into 80% for training and 20% for testing."""
    frame = pd.read_csv(source, sep=r"\s+", names=COLUMNS).drop(columns=["name", "class"])
    frame[DISCRETE] = frame[DISCRETE].astype("category")  # Both parts then know every state.
    test = frame.sample(frac=0.2, random_state=0)
    return frame.drop(test.index), test


def section(title):
    print(f"\n== {title} ==")


def panels(count):
    figure = Figure(figsize=(5.5 * count, 4.2), layout="constrained")
    return figure, figure.subplots(1, count)


def structure(train):
    section("Structure")
    dag = sm.learn_structure(train, score="gaussian_bic")
    print("Arcs:", ", ".join(f"{parent} -> {child}" for parent, child in dag.edges))
    for label, candidate in (("learned", dag), ("paper's", PAPERS_DAG)):
        score = sm.score_structure(train, candidate, "gaussian_bic")
        print(f"Gaussian BIC of the {label} DAG: {score:.2f}")
    figure, ax = panels(1)
    sm.plot_graph(dag, ax=ax)
    ax.set_title("Hill climbing with the Gaussian BIC")
    return figure


def densities(mte, mop, train, test):
    section("The density of mcg")
    figure, ax = panels(1)
    for label, density, data in (("MTE", mte, train.mcg), ("MOP", mop, None)):
        print(f"{label}, test log-likelihood {density.log_likelihood(test.mcg):.2f}:\n{density}")
        density.plot(ax, data, label=f"{label}, {density.n_parameters} terms")
    ax.legend()
    return figure


def simulation(density, train):
    section("A sample from the MOP")
    sample = density.sample(len(train), rng=0)
    result = stats.ks_2samp(sample, train.mcg)
    print(
        f"Kolmogorov-Smirnov against the data: D = {result.statistic:.3f}, p = {result.pvalue:.2f}"
    )
    figure, (left, right) = panels(2)
    density.plot(left, sample).set_title("A sample, and the density that it came from")
    density.plot(right, kind="cdf", label="MOP")
    right.ecdf(train.mcg, label="data", color="black", linewidth=1)
    right.ecdf(sample, label="sample", color="C1", linewidth=1)
    right.legend()
    return figure


def calculus(density):
    section("Coefficients, integral and derivative")
    print("Coefficients:", density.coefficients)
    print("Integral:", density.antiderivative("mcg"), sep="\n")
    print("Integral over the domain:", float(density.integrate("mcg")))
    print("Derivative:", density.diff("mcg"), sep="\n")


def joint_and_marginals(train, test):
    section("The joint density of mcg and alm1")
    pair = train[["mcg", "alm1"]]
    joint = sm.fit_joint(pair, n_terms=(5, 5), domain=UNIT)
    print(f"{joint}\nTest log-likelihood: {joint.log_likelihood(test):.2f}")
    shape = Figure(figsize=(11, 4.6), layout="constrained")
    joint.plot(shape.add_subplot(1, 2, 1), pair, kind="contour")
    joint.plot(shape.add_subplot(1, 2, 2, projection="3d"), kind="surface")
    marginals, axes = panels(2)
    for name, ax in zip(pair, axes, strict=True):
        print(f"Marginal of {name}:\n{joint.marginal(name)}")
        joint.marginal(name).plot(ax, pair[name]).set_title(f"Marginal of {name}")
    return shape, marginals


def conditional(train):
    section("gvh given mcg")
    domain = dict.fromkeys(["gvh", "mcg"], UNIT)
    cpd = sm.fit_conditional(train, "gvh", ["mcg"], max_intervals=5, basis="mop", domain=domain)
    print(cpd)
    figure, ax = panels(1)
    cpd.plot(ax)
    return figure


def network(train, test):
    section("The MTE network on the paper's DAG")
    bn = sm.fit(train, PAPERS_DAG, "mte", max_intervals=4, domain=dict.fromkeys(SCORES, UNIT))
    print(bn.summary().to_string())
    print(f"BIC on the training rows: {bn.bic(train):.2f}")
    print(f"Test log-likelihood: {bn.log_likelihood(test):.2f}")
    return bn


def prior_knowledge(train, test):
    section("13 rows of aac, with and without a prior")
    few = train.aac.sample(13, random_state=0)
    # The expert knows the means, here taken from the full training set.
    prior = sm.generate_prior_data(PAPERS_DAG, train, 5000, train[SCORES].mean(), rng=0)
    informed = sm.fit_density(few, "mop", domain=UNIT, prior=prior.aac, prior_rows=13)
    print(f"Weight of the prior: {informed.prior_weight:.2f}")
    figure, ax = panels(1)
    for label, density, data in (
        ("data alone", informed.data_density, few),
        ("prior", informed.prior_density, None),
        ("posterior", informed, None),
    ):
        print(f"Test log-likelihood, {label}: {density.log_likelihood(test.aac):.2f}")
        density.plot(ax, data, label=label)
    ax.legend()
    return figure


def inference(bn):
    section("alm2 given lip = 0.48, alm1 = 0.55 and gvh = 1")
    evidence = {"lip": 0.48, "alm1": 0.55, "gvh": 1.0}
    exact = bn.query("alm2", evidence)
    sampled = sm.ForwardSampling(bn, size=5000, rng=0).query("alm2", evidence)
    print(exact)
    print(sm.cross_check(bn, ["alm2"], evidence, size=50_000, rng=0))
    figure, ax = panels(1)
    exact.plot(ax, label="exact")
    sampled.plot(ax, label="sampled", linestyle="--")
    ax.set_title("alm2 given lip = 0.48, alm1 = 0.55, gvh = 1")
    ax.legend()
    return figure


def walk_through(train, test):
    """Print each step, and yield each figure with its name."""
    yield "dag", structure(train)
    mte = sm.fit_density(train.mcg, "mte", n_terms=13, domain=UNIT)
    mop = sm.fit_density(train.mcg, "mop", n_terms=11, domain=UNIT)
    yield "densities", densities(mte, mop, train, test)
    yield "sample", simulation(mop, train)
    calculus(mop)
    yield from zip(("joint", "marginals"), joint_and_marginals(train, test), strict=True)
    yield "conditional", conditional(train)
    bn = network(train, test)
    yield "prior", prior_knowledge(train, test)
    yield "posterior", inference(bn)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a path or URL of ecoli.data, in UCI's layout")
    parser.add_argument("folder", nargs="?", type=Path, default="output", help="for the figures")
    options = parser.parse_args(arguments)
    train, test = read(options.source)
    options.folder.mkdir(parents=True, exist_ok=True)
    with np.printoptions(precision=6, suppress=True):
        for name, figure in walk_through(train, test):
            figure.savefig(options.folder / f"ecoli_{name}.png")
    print(f"\nThe figures are in {options.folder}/")


if __name__ == "__main__":
    main()
