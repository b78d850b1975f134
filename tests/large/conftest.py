import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def cluster_client():
    """A real cluster on loopback: two worker processes of one thread."""
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free HTTP port
    with (
        LocalCluster(n_workers=2, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    """Send this test's Dask work, and no other test's, to the cluster."""
    with dask.config.set(scheduler=cluster_client), cluster_client.as_current():
        yield cluster_client
