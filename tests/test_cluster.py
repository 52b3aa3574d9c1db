"""The same calls on a Dask cluster of two local processes, against their serial results."""

import contextlib

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.model_selection import cross_val_predict

import symmotbf as sm


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # With no dashboard the scheduler still serves HTTP, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def on_workers(client):
    """A context with joblib on the cluster, which fails unless the workers run tasks in it."""

    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    @contextlib.contextmanager
    def context():
        before = executed()
        with parallel_config(backend="dask"):
            yield
        assert executed() > before

    return context


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    is_wet = rng.random(300) < 0.4
    cloud = rng.normal(40 + 30 * is_wet, 10)
    rain = rng.normal(cloud, 8)
    season = np.where(is_wet, "wet", "dry")
    frame = pd.DataFrame({"season": season, "cloud": cloud, "rain": rain, "mud": rain > 60})
    return frame.assign(cloud=frame["cloud"].mask(rng.random(300) < 0.2))


@pytest.fixture(scope="module")
def network(frame):
    return sm.fit(frame)


def test_fitting(on_workers, frame, network):
    with on_workers():
        searched = sm.learn_structure(frame, n_jobs=-1)
    assert set(searched.edges) == set(network.graph.edges)
    with on_workers():
        fitted = sm.fit(frame, searched, n_jobs=-1)
    assert_series_equal(fitted.logpdf(frame), network.logpdf(frame), check_exact=True)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("logpdf", []), ("predict", ["rain"]), ("predict_proba", ["season"]), ("impute", [])],
)
def test_batches(on_workers, network, method, arguments):
    rows = network.sample(70_000, rng=0).assign(mud=None)
    serial = getattr(network, method)(rows, *arguments)
    with on_workers():
        spread = getattr(network, method)(rows, *arguments, n_jobs=-1)
    assert_frame_equal(pd.DataFrame(spread), pd.DataFrame(serial), check_exact=True)


def test_the_bootstrap(on_workers, frame):
    serial = sm.bootstrap_structure(frame, size=4, rng=0)
    with on_workers():
        spread = sm.bootstrap_structure(frame, size=4, rng=0, n_jobs=-1)
    assert_frame_equal(spread.arc_probabilities, serial.arc_probabilities, check_exact=True)


def test_em(on_workers, network):
    rows = network.sample(300, rng=0)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    serial = sm.fit_em(network, rows, max_iter=2)
    with on_workers():
        spread = sm.fit_em(network, rows, max_iter=2, n_jobs=-1)
    assert spread.log_likelihoods == serial.log_likelihoods


def test_cross_validation(on_workers, frame):
    arguments = sm.MoTBFRegressor(), frame.drop(columns="rain"), frame["rain"]
    with on_workers():
        spread = cross_val_predict(*arguments, cv=2, n_jobs=-1)
    np.testing.assert_array_equal(spread, cross_val_predict(*arguments, cv=2))


def test_a_partitioned_frame(on_workers, frame, network):
    parts = dd.from_pandas(frame, npartitions=4)
    with on_workers():
        scores = parts.map_partitions(network.logpdf, meta=("logpdf", float)).compute()
    assert_series_equal(scores, network.logpdf(frame), rtol=1e-12)
