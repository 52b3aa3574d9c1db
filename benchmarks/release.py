"""The default learner against that of release 0.1.0, in one run: fit, and the time of each call.

The release is taken from git and measured in a process of its own. Times are the processor's.
"""

from timing import best_time, geometric_mean, report  # isort: skip

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import density
import numpy as np

import symmotbf as sm

RELEASE = "dba6010"
TIMES = {"fit": 1.5, "first marginals": 2, "marginals": 2, "predict with gaps": 2, "sample": 2}


def measured(frame):
    """A table's held-out log-likelihood, and the seconds of each call."""
    scores, seconds = [], 0
    for train, test, counted in density.splits(frame):
        start = time.process_time()
        bn = sm.fit(train, progress=False)
        seconds += time.process_time() - start
        scores.append(bn.logpdf(test[counted]))
    rng = np.random.default_rng(0)
    rows = test[counted].sample(500, replace=True, random_state=rng)
    evidence, gappy = rows.iloc[0, -1:].to_dict(), rows.mask(rng.random(rows.shape) < 0.2)
    return {
        "score": np.concatenate(scores).mean(),
        "fit": seconds,
        "first marginals": best_time(lambda: bn.marginals(evidence), 1),
        "marginals": best_time(lambda: bn.marginals(evidence)),
        "predict with gaps": best_time(lambda: bn.predict(gappy, gappy.columns[0]), 2),
        "sample": best_time(lambda: bn.sample(100_000, rng=0), 2),
    }


def by_the_release(frames):
    root = Path(__file__).resolve().parents[1]
    with tempfile.TemporaryDirectory() as folder:
        tar = subprocess.check_output(["git", "archive", RELEASE, "symmotbf"], cwd=root)
        subprocess.run(["tar", "x", "-C", folder], input=tar, check=True)
        command, env = [sys.executable, __file__, "--pipe"], os.environ | {"PYTHONPATH": folder}
        return pickle.loads(subprocess.check_output(command, input=pickle.dumps(frames), env=env))


def compare(title, frames, least_gain):
    pairs = list(zip(map(measured, frames.values()), by_the_release(frames), strict=True))
    for name, (new, old) in zip(frames, pairs, strict=True):
        ratios = "".join(f"{new[call] / old[call]:7.2f}" for call in TIMES)
        print(f"{name:<16}{new['score'] - old['score']:+7.3f}{ratios}")
    gain = np.mean([new["score"] - old["score"] for new, old in pairs])
    report(f"{title}: gain in nats a row", gain, ">=", least_gain)
    for call, most in TIMES.items():
        ratio = geometric_mean(new[call] / old[call] for new, old in pairs)
        report(f"{title}: time of {call}, over the release's", ratio, "<=", most)


if __name__ == "__main__" and sys.argv[1:] == ["--pipe"]:
    pickle.dump(list(map(measured, pickle.load(sys.stdin.buffer).values())), sys.stdout.buffer)
elif __name__ == "__main__":
    compare("Shared tables", {name: frame for name, frame, _ in density.shared_tables()}, 0.25)
    compare("Unseen tables", density.public_tables(density.UNSEEN_TABLES), 0.15)
