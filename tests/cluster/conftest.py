import pytest
from distributed import Client, LocalCluster

from margrave.cluster import solving


@pytest.fixture(scope="module")
def client():
    """Two worker processes, on loopback only."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def sharded(monkeypatch):
    """Shard even a small problem."""
    monkeypatch.setattr(solving, "REPLICATED_BYTES", 0)
