"""Children of two parents that each say nothing alone."""

import numpy as np
import pandas as pd
import pytest

import symmotbf as sm

ARCS = [("p", "y"), ("q", "y")]


def exclusive_or(size=3000):
    rng = np.random.default_rng(0)
    p, q = rng.random((2, size)) < 0.5
    return pd.DataFrame({"p": p, "q": q, "y": 5.0 * (p ^ q) + rng.normal(size=size)})


@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
def test_exclusive_or(basis):
    network = sm.fit(exclusive_or(), ARCS, basis=basis)
    for q, mean in ((False, 5), (True, 0)):
        assert network.query("y", {"p": True, "q": q}).mean() == pytest.approx(mean, abs=0.2)


def test_exhaustive_search_finds_an_exclusive_or():
    dag = sm.learn_structure(exclusive_or(), "exhaustive")
    assert sorted(degree for _, degree in dag.in_degree) == [0, 0, 2]


@pytest.mark.parametrize("seed", range(3))
def test_products_of_continuous_parents(seed):
    rng = np.random.default_rng(seed)
    p, q = rng.uniform(-1, 1, (2, 3000))
    frame = pd.DataFrame({"p": p, "q": q})
    sign, product = (sm.fit(frame.assign(y=y), ARCS) for y in (p * q > 0, rng.normal(p * q)))
    points = frame[:50].to_dict("records")
    right = [sign.query("y", at)[at["p"] * at["q"] > 0] for at in points]
    errors = [product.query("y", at).mean() - at["p"] * at["q"] for at in points]
    assert np.mean(right) > 0.9
    assert np.mean(np.square(errors)) < 0.6 * np.mean((p * q)[:50] ** 2)


@pytest.mark.parametrize("basis", ["spline", "mop"])
def test_labels_that_interact_in_half_of_the_rows(basis):
    rng = np.random.default_rng(0)
    (p, q), z = rng.integers(3, size=(2, 4000)), rng.random(4000) < 0.5
    frame = pd.DataFrame({"p": p, "q": q, "z": z, "y": rng.normal(z * (9 + 3 * ((p + q) % 3)))})
    network = sm.fit(frame, [*ARCS, ("z", "y")], basis=basis)
    for q, mean in enumerate((12, 15, 9)):
        assert network.query("y", {"p": 1, "q": q, "z": True}).mean() == pytest.approx(
            mean, abs=0.4
        )
