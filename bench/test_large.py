"""A mixture fit on a 4 GB file: from memory, from a memory map, and on two Dask workers."""

import threading
from functools import partial

import numpy as np
import pytest
from harness import measure, process_bytes
from mixture.oracle import blobs
from numpy.testing import assert_allclose

from emknn import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
N, D, K, PARTS, STEPS = 32_000_000, 16, 8, 8, 2
close = partial(assert_allclose, rtol=1e-9, atol=1e-9)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "X.bin"
    piece = blobs(N // 32, D, K, 1.0)[0]
    with path.open("wb") as file:
        for shift in range(32):
            (piece + shift / 1000).tofile(file)
    yield path
    path.unlink()


def mapped(path, part=slice(None)):
    return np.memmap(path, np.float64, "r", shape=(N, D))[part]


def iterate(X, means, n_jobs=None):
    start = {"weights_init": np.full(K, 1 / K), "precisions_init": [np.eye(D)] * K}
    return (
        GaussianMixture(K, means_init=means, max_iter=STEPS, tol=0, n_jobs=n_jobs, **start)
        .fit(X)
        .means_
    )


def test_private_memory_of_a_whole_fit(report, path):
    readings, done = [], threading.Event()

    def watch():
        while not done.wait(0.005):
            readings.append(process_bytes("RssAnon") / 1e6)

    def fit():
        readings.append(process_bytes("RssAnon") / 1e6)
        threading.Thread(target=watch, daemon=True).start()
        return GaussianMixture(K, random_state=0).fit(mapped(path))

    model, seconds, _ = measure(fit)
    done.set()
    report(
        f"default fit on a 4 GB map: {seconds:.1f} s, {model.n_iter_} iterations; private memory "
        f"{readings[0]:.0f} MB before and {max(readings):.0f} MB at most (target: 300 MB)"
    )
    assert model.converged_


def test_memory_map(race, path):
    X = mapped(path)
    peers = {"in memory": partial(iterate, np.array(X), X[:K])}
    race(partial(iterate, X, X[:K]), peers, close, "0.77x", STEPS)


def test_ten_times_the_rows(race, path):
    X, tenth = mapped(path), mapped(path, slice(N // 10))
    peers = {"a tenth, ten times": lambda: np.mean([iterate(tenth, X[:K]) for _ in range(10)], 0)}
    race(partial(iterate, X, X[:K]), peers, partial(assert_allclose, atol=0.1), "0.91x", STEPS)


def test_two_workers(race, path):
    distributed = pytest.importorskip("distributed")
    import dask.array as da
    from dask import delayed

    X, size = mapped(path), N // PARTS
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free HTTP port
    with distributed.LocalCluster(2, **settings) as cluster, distributed.Client(cluster):
        read = partial(np.fromfile, path, np.float64, size * D)
        parts = [
            delayed(read)(offset=8 * D * start).reshape(size, D) for start in range(0, N, size)
        ]
        rows = da.concatenate([da.from_delayed(part, (size, D), float) for part in parts]).persist()
        distributed.wait(rows)
        peers = {"two local threads": partial(iterate, X, X[:K], n_jobs=2)}
        race(partial(iterate, rows, np.array(X[:K])), peers, close, "0.67x", STEPS)
