"""Factor analysis, and a mixture of factor analysers, from scalar Gaussian nodes."""

import numpy as np

import symmotbf as sm

FACTOR, GROUP = sm.Continuous("factor"), sm.Discrete("group", [0, 1])
MEANS = np.array([[0, 1, 2, 3], [4, -2, 6, 0]])
LOADINGS = np.array([[1.0, 0.8, -0.6, 0.5], [0.4, -1.0, 0.7, 1.2]])
NOISES = [0.2, 0.3, 0.4, 0.5]
SCORES = [sm.Continuous(f"score {i}") for i in range(4)]
NAMES = [score.name for score in SCORES]


def recovered(cpds, **options):
    """The scores' CPDs, learned from the scores alone."""
    truth = sm.BayesianNetwork([sm.GaussianCPD(FACTOR, 0, 1), *cpds])
    frame = truth.sample(3_000, rng=0)[NAMES]
    start = truth.randomize(1, frame, fixed=["factor"])
    result = sm.fit_em(start, frame, fixed=["factor"], tolerance=1e-5, **options)
    print(result)
    return [result.network[name] for name in NAMES]


def error(cpds):
    """How far the CPDs are from the truth, up to the groups' order and the factor's sign."""
    parts = ("intercept", "weights", "variance")
    means, loadings, noises = (np.array([getattr(c, p).ravel() for c in cpds]).T for p in parts)
    order = np.argsort(means[:, 0])
    loadings = (loadings * np.sign(loadings[:, :1]))[order]
    print("Loadings:", loadings.round(2).tolist())
    groups = slice(len(order))
    return abs(
        np.array([means[order] - MEANS[groups], loadings - LOADINGS[groups], noises - NOISES])
    ).max()


def main():
    single = recovered(
        sm.GaussianCPD(score, MEANS[0, i], NOISES[i], [LOADINGS[0, i]], [FACTOR])
        for i, score in enumerate(SCORES)
    )
    analysers = [
        sm.GaussianCPD(score, MEANS[:, i], NOISES[i], LOADINGS[:, [i]], [GROUP, FACTOR])
        for i, score in enumerate(SCORES)
    ]
    shared_noise = [[(name, "variance")] for name in NAMES]
    mixture = recovered(
        [sm.TabularCPD(GROUP, [0.4, 0.6]), *analysers], tied=shared_noise, restarts=1, rng=0
    )
    print(f"Largest error: {max(error(single), error(mixture)):.3f}")


if __name__ == "__main__":
    main()
