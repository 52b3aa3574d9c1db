"""EM recovers the sprinkler's tables from rows with half their values hidden."""

import numpy as np

import symmotbf as sm


def main():
    truth = sm.networks.sprinkler()
    frame = truth.sample(20_000, rng=0)
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.5)
    result = sm.fit_em(truth.randomize(rng=2), frame)
    print(result, result.network["WetGrass"], sep="\n")
    errors = (result.network[name].probabilities - truth[name].probabilities for name in truth)
    print(f"Largest error: {max(abs(error).max() for error in errors):.3f}")


if __name__ == "__main__":
    main()
