"""Input past each stated limit is refused at once, under a cap of 2 GiB on the address space."""

import gzip
import math
import resource
import sys
import tempfile
import time
from pathlib import Path

import timing  # noqa: F401

# isort: split
import numpy as np
import sympy

import symmotbf as sm

MOST_SECONDS = 10
X = sm.Continuous("x", 0, 1)
x = X.symbol


def lattice(side):
    nodes = {(i, j): sm.Discrete(f"{i} {j}", [0, 1]) for i in range(side) for j in range(side)}
    parents = {(i, j): [nodes[p] for p in ((i - 1, j), (i, j - 1)) if p in nodes] for i, j in nodes}
    return sm.BayesianNetwork(
        sm.TabularCPD(nodes[k], np.full([2] * (len(p) + 1), 0.5), p) for k, p in parents.items()
    )


def nested(depth):
    expr = x
    for _ in range(depth):
        expr = sympy.Mul(2, sympy.Add(expr, 1, evaluate=False), evaluate=False)
    return expr


def file(folder, name, chunks):
    with gzip.open(path := Path(folder) / name, "wb", 1) as stream:
        stream.writelines(chunks)
    return path


def cases(folder):
    many = [sm.Continuous(f"v{i}", 0, 1) for i in range(12)]
    wide = [sm.Potential((1.0 + v.symbol) ** 100, [v]) for v in many[:4]]
    rates = [sm.Potential(1 + sympy.exp(math.sqrt(p) * x), [X]) for p in sympy.primerange(72)]
    sums = [sm.Potential(1 + sympy.exp(sympy.Rational(1, p))) for p in sympy.primerange(72)]
    grid, deep = lattice(60), nested(5000)
    huge = file(folder, "huge.json.gz", [b" " * (1 << 20)] * 600)
    brackets = file(folder, "deep.json.gz", [b"[" * 10**6])
    return {
        "entries in a clique": lambda: grid.query("59 59"),
        "coefficients": lambda: math.prod(wide),
        "degree": lambda: sm.Potential(x**10**6, [X]),
        "rates in a piece": lambda: math.prod(rates),
        "terms in a constant": lambda: math.prod(sums),
        "terms when reading": lambda: sm.Potential(sum(v.symbol for v in many) ** 200, many),
        "nesting of an expression": lambda: sm.Potential(deep, [X]),
        "terms written out": lambda: math.prod(wide[:3]).latex(),
        "size of a file": lambda: sm.load(huge),
        "nesting of a file": lambda: sm.load(brackets),
    }


def main():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for limit, call in cases(folder).items():
            start, verdict = time.process_time(), "accepted"
            try:
                call()
            except (sm.TooLargeError, MemoryError) as error:
                verdict = type(error).__name__
            seconds = time.process_time() - start
            failures += verdict != "TooLargeError" or seconds > MOST_SECONDS
            print(f"{limit:<28}{verdict} after {seconds:.2f} s", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main() > 0)
