"""The time and memory that `fit` takes: against the R package MoTBFs, and on large tables."""

from timing import SHARED, best_time, geometric_mean, machine_factor, report  # isort: skip

import json
import resource
from functools import partial

import numpy as np
import pandas as pd

import symmotbf as sm

fit = partial(sm.fit, progress=False)


def simulated(n_rows, n_columns):
    """Columns that depend on one or two recent ones: linear, bent, skewed and discrete."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(1)
    hidden, columns = [rng.standard_normal(n_rows)], {}
    for at in range(n_columns):
        first, second = (hidden[-1 - shape.integers(min(len(hidden), 6))] for _ in range(2))
        x = first + np.sin(2 * second) + 0.7 * rng.standard_normal(n_rows)
        hidden = [*hidden[-5:], x / x.std()]
        kinds = (x, np.exp(x / 2), 10 + 3 * x, np.digitize(x, [-1, 0.5]), np.maximum(x, 0))
        columns[f"x{at}"] = kinds[at % len(kinds)]
    return pd.DataFrame(columns)


def against_motbfs():
    ratios = []
    for name, facts in json.loads((SHARED / "data/density/peers.json").read_text()).items():
        if "motbfs_mop_seconds" not in facts:
            continue
        frame = pd.read_csv(SHARED / f"data/density/{name}.csv")
        seconds = best_time(partial(fit, frame[frame.fold != 0].drop(columns="fold")), repeats=3)
        ratios.append(facts["motbfs_mop_seconds"] * machine_factor() / seconds)
        print(f"{name}: {seconds:.3f} s, {ratios[-1]:.1f} times faster than MoTBFs' parameters")
    report("Structure and parameters: geometric mean", geometric_mean(ratios), ">=", 10)


def tall():
    small, large = (best_time(partial(fit, simulated(n, 10)), repeats=1) for n in (10**5, 10**6))
    report(f"1,000,000 rows ({large:.1f} s) over 100,000 ({small:.1f} s)", large / small, "<=", 12)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    report("1,000,000 rows by 10 columns: peak GiB of the process", peak, "<=", 2)


def wide():
    frame, networks = simulated(10_000, 100), []
    learning = best_time(lambda: networks.append(fit(frame)), repeats=1)
    evidence = frame.iloc[0, ::5].to_dict()
    answers = {}
    answering = best_time(lambda: answers.update(networks[0].marginals(evidence)), repeats=1)
    task = f"100 columns: marginals ({learning:.1f} s to learn, {answering:.1f} s to answer)"
    report(task, len(answers), ">=", 80)


if __name__ == "__main__":
    against_motbfs()
    tall()
    wide()
