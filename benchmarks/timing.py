"""What the benchmarks share. Import it before NumPy, so that every library runs on one thread."""

import math
import os
import time
from pathlib import Path

for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"

SHARED = Path(__file__).resolve().parents[2] / "shared"


def best_time(call, repeats=5):
    """The least processor time, in seconds, of several calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def machine_factor():
    """Scales a time recorded for the R package MoTBFs to this machine."""
    return best_time(lambda: sum(i * i for i in range(2_000_000))) / 0.101


def geometric_mean(values):
    values = list(values)
    return math.exp(sum(map(math.log, values)) / len(values))


def report(task, measured, relation, target):
    """Print a figure beside its target; `relation` is "<=" or ">="."""
    is_met = measured <= target if relation == "<=" else measured >= target
    verdict = "met" if is_met else "MISSED"
    print(f"{task:<62}{measured:>11.6g}   target {relation} {target:<9.6g}{verdict}")
