"""Baum–Welch: a hidden Markov model, unrolled, whose steps share their tables."""

import symmotbf as sm

STEPS = 8


def unrolled(transition, emission):
    weather = [sm.Discrete(f"weather {t}", ["dry", "wet"]) for t in range(STEPS)]
    cpds = [sm.TabularCPD(weather[0], [0.5, 0.5])]
    cpds += [sm.TabularCPD(weather[t], transition, [weather[t - 1]]) for t in range(1, STEPS)]
    for t in range(STEPS):
        plan = sm.Discrete(f"plan {t}", ["walk", "shop", "read"])
        cpds.append(sm.TabularCPD(plan, emission, [weather[t]]))
    return sm.BayesianNetwork(cpds)


def main():
    truth = unrolled([[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    plans, moves = [f"plan {t}" for t in range(STEPS)], [f"weather {t}" for t in range(1, STEPS)]
    frame = truth.sample(4_000, rng=0)[plans]
    guess = unrolled([[0.6, 0.4], [0.4, 0.6]], [[0.4, 0.3, 0.3], [0.3, 0.3, 0.4]])
    result = sm.fit_em(guess, frame, tied=[plans, moves])
    print(result, result.network["weather 1"], result.network["plan 0"], sep="\n")
    errors = (result.network[name].probabilities - truth[name].probabilities for name in truth)
    print(f"Largest error: {max(abs(error).max() for error in errors):.3f}")


if __name__ == "__main__":
    main()
