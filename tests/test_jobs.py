"""joblib's settings are followed, and change no result."""

import os
import threading

import joblib
import numpy as np
import pandas as pd
import pytest

import symmotbf as sm
from symmotbf.inference.batch import prediction
from symmotbf.learning.data.workers import Workers

# The multiprocessing backend forks, of which Python warns once any test has started a thread.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def chain(size=150):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, size)).cumsum(axis=0)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": np.where(d > 0, "up", "down")})


FRAME = chain()
GAPPY = FRAME.mask(np.random.default_rng(1).random(FRAME.shape) < 0.1)
LABELS = FRAME.assign(a=FRAME.a > 0, b=FRAME.b > 0, c=FRAME.c > 0)
ARCS = [("a", "b"), ("b", "c"), ("c", "d")]


def queries():
    bn = sm.fit(FRAME, ARCS, n_jobs=1)
    answers = bn.logpdf(GAPPY), bn.predict(GAPPY, "a"), bn.predict_proba(GAPPY, "d")
    return pd.concat([*answers, bn.predict_interval(GAPPY, "b"), bn.impute(GAPPY)], axis=1).to_csv()


def in_a_chain(x, y, given):
    return any(min(x, y) < z < max(x, y) for z in given)


CALLS = {
    "fit": lambda: sm.fit(FRAME).logpdf(FRAME).tolist(),
    "boxes": lambda: sm.fit(FRAME, ARCS, basis="mop", n_terms=3).logpdf(FRAME).tolist(),
    "counts": lambda: sorted(sm.learn_structure(LABELS).edges),
    "exhaustive": lambda: sorted(sm.learn_structure(LABELS, method="exhaustive").edges),
    "pc": lambda: sorted(sm.learn_cpdag(FRAME).edges),
    "fci": lambda: list(sm.learn_pag(list("abcde"), lambda *a: in_a_chain(*a)).edges(data=True)),
    "bootstrap": lambda: sm.bootstrap(
        FRAME[["a"]], lambda bn: bn.query("a").mean(), 3, rng=0
    ).samples.tolist(),
    "halves": lambda: sm.bootstrap_structure(LABELS, 4, rng=0).arc_probabilities.to_csv(),
    "em": lambda: sm.fit_em(sm.fit(FRAME, ARCS, n_jobs=1), GAPPY, max_iter=1).network.bic(FRAME),
    "queries": queries,
}


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
@pytest.mark.parametrize("call", CALLS)
def test_every_backend_is_used_and_gives_the_serial_result(call, backend, monkeypatch, capfd):
    monkeypatch.setattr(prediction, "_JOB_ROWS", 40)
    serial = CALLS[call]()
    # With no threshold, arrays reach processes as read-only memory maps, as large ones do.
    with joblib.parallel_config(backend, n_jobs=2, verbose=1, max_nbytes=0):
        assert CALLS[call]() == serial
    assert "with 2 concurrent workers" in capfd.readouterr().err


def places(n_jobs=None):
    return set(Workers(n_jobs).map(lambda _: (os.getpid(), threading.get_ident()), range(8)))


def test_the_configured_number_of_workers_holds_unless_one_is_given():
    here = os.getpid(), threading.get_ident()
    assert places() == {here}
    with joblib.parallel_config(n_jobs=2):
        assert here not in places()
        assert {process for process, _ in places()} == {os.getpid()}
        assert places(n_jobs=1) == {here}


def test_a_progress_bar_stays_in_the_calling_process():
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        graph = sm.learn_cpdag(list("abcde"), in_a_chain, progress=True)
    assert sorted(graph.to_undirected().edges) == list(zip("abcd", "bcde", strict=True))
