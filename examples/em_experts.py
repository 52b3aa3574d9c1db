"""Mixtures of experts: softmax gates choose among lines, at one level and at two."""

import numpy as np

import symmotbf as sm

X, Y = sm.Continuous("x"), sm.Continuous("y")
TOP, LOW = sm.Discrete("top", [0, 1]), sm.Discrete("low", [0, 1])


def slope_error(cpds):
    """Learn a network from x and y alone, and compare its experts' slopes with the true ones."""
    truth = sm.BayesianNetwork([sm.GaussianCPD(X, 0, 4), *cpds])
    frame = truth.sample(800, rng=0)[["x", "y"]]
    start = truth.randomize(1, frame)
    result = sm.fit_em(start, frame, max_iter=50, tolerance=1e-4, restarts=3, rng=2)
    print(result, result.network["y"], sep="\n")
    found, known = (np.sort(bn["y"].weights.ravel()) for bn in (result.network, truth))
    return abs(found - known).max()


def main():
    gate = sm.SoftmaxCPD(TOP, [0, 0], [[-2], [2]], [X])
    one = slope_error([gate, sm.GaussianCPD(Y, [1, -1], 0.1, [[-1], [2]], [TOP, X])])
    below = sm.SoftmaxCPD(LOW, [[0, 4], [0, -4]], [[[0], [3]], [[0], [3]]], [TOP, X])
    lines = sm.GaussianCPD(Y, [[6, 0], [2, -7]], 0.1, [[[2], [-1]], [[0], [3]]], [TOP, LOW, X])
    print(f"Largest error: {max(one, slope_error([gate, below, lines])):.3f}")


if __name__ == "__main__":
    main()
