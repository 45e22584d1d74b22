"""A cluster that starts with no workers grows when a fit gives it tasks."""

import dask.array as da
import joblib
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_iris

from margrave import SVC, AutoSVC, GaussianNB
from margrave.cluster.rows import worker_threads

X, y = load_iris(return_X_y=True)


@pytest.fixture
def empty_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    cluster = LocalCluster(n_workers=0, threads_per_worker=1, processes=False, protocol="tcp://", **options)
    with cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        assert not client.nthreads()
        yield client


@pytest.mark.parametrize("model", [SVC(), GaussianNB()], ids=str)
def test_a_dask_collection(empty_cluster, model):
    assert_allclose(clone(model).fit(da.from_array(X, 50), y).predict(X), model.fit(X, y).predict(X))
    assert empty_cluster.nthreads()


def test_a_search_on_rows_in_memory(empty_cluster):
    search = AutoSVC({"C": [0.1, 1]}, cv=2)
    with joblib.parallel_config(backend="dask"):
        assert clone(search).fit(X, y).best_params_ == {"C": 1}
    assert empty_cluster.nthreads()


def test_shards_get_a_worker(empty_cluster):
    assert list(worker_threads(empty_cluster).values()) == [1]
