"""One iteration of EM on 20,000 rows with 20% gaps, against pyAgrum's, on one thread.

Our time is a whole call with `max_iter=1`: reading, planning, an M-step and two E-steps. pyAgrum
works row by row, so it is timed on fewer rows and scaled. Its iteration is the difference between
runs of three and of one, halved, which leaves out its reading and its start.
"""

import gzip
import tempfile
from pathlib import Path

from timing import SHARED, best_time  # isort: skip

import numpy as np
import pyagrum as gum

import symmotbf as sm

ROWS, THEIR_ROWS, GAPS, TARGET = 20_000, 500, 0.2, 10


def their_iteration(source, frame):
    with tempfile.TemporaryDirectory() as folder:
        bif, csv = Path(folder) / "bn.bif", Path(folder) / "rows.csv"
        bif.write_bytes(gzip.decompress(source.read_bytes()))
        frame.to_csv(csv, index=False, na_rep="?")
        template = gum.loadBN(str(bif))

        def run(iterations):
            learner = gum.BNLearner(str(csv), template, ["?"])
            learner.setNumberOfThreads(1)
            learner.useSmoothingPrior(1)
            learner.useEM(1e-12)
            learner.EMsetMaxIter(iterations)
            seconds = best_time(lambda: learner.learnParameters(template.dag()), 1)
            return np.array([seconds, learner.EMnbrIterations()])

        seconds, iterations = run(3) - run(1)
    return seconds / iterations


def main():
    gum.setNumberOfThreads(1)
    for name in ("alarm", "hepar2"):
        source = SHARED / "networks" / f"{name}.bif.gz"
        bn = sm.load(source)
        frame = bn.sample(ROWS, rng=0)
        frame = frame.mask(np.random.default_rng(1).random(frame.shape) < GAPS)

        def ours(iterations, start=bn.randomize(2), frame=frame):  # noqa: B008
            return best_time(
                lambda: sm.fit_em(start, frame, iterations, pseudocount=1, progress=False), 2
            )

        whole = ours(1)
        further = (ours(5) - whole) / 4
        theirs = their_iteration(source, frame[:THEIR_ROWS]) * ROWS / THEIR_ROWS
        print(
            f"{name}: ours {whole:.2f} s (each further iteration {further:.2f} s); pyAgrum "
            f"{theirs:.1f} s (scaled from {THEIR_ROWS} rows); {theirs / whole:.0f} times faster, "
            f"target {TARGET}"
        )


if __name__ == "__main__":
    main()
