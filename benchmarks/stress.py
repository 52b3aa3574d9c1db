"""Random hybrid networks through every exact route, against quadrature.

Usage: python benchmarks/stress.py [count] [first seed]
"""

import math
import sys
from pathlib import Path

import timing  # noqa: F401

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.random_networks import RandomNetwork, largest_disagreement

SCALES = ("1e-9", "1e-3", "1", "1e6", "1e12")
TARGET = 1e-8


def main(count=10_000, first=0):
    worst, failures = 0.0, 0
    for seed in range(first, first + count):
        try:
            gap = largest_disagreement(RandomNetwork(seed, scales=SCALES))
        except Exception as error:
            print(f"seed {seed}: {error!r}")
            gap = math.inf
        worst = max(worst, gap)
        if not gap <= TARGET:
            failures += 1
            print(f"seed {seed}: {gap:.3g}", flush=True)
    print(f"{count} networks, {failures} over {TARGET:g}; the largest gap is {worst:.3g}")
    return failures


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
