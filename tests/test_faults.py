"""Every part of the library under misuse: other threads, fork, Ctrl-C, repetition."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import emknn
from emknn.backend import threads


def calls(n):
    """One call into each kernel family, on n rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 16))
    shares = rng.dirichlet(np.ones(3), n)
    mixture = emknn.m_step(X, shares)
    terms = sparse.csr_array(X * (X > 1))
    graph = emknn.NearestNeighbors().fit(X[:600]).kneighbors_graph(mode="distance")
    return {
        "e_step": lambda: emknn.e_step(X, *mixture)[0],
        "m_step": lambda: emknn.m_step(X, shares)[2],
        "knn": lambda: emknn.knn(X, X[:1000])[1],
        "tree": lambda: emknn.knn(X[:, :2], algorithm="kd_tree")[1],
        "sparse": lambda: emknn.knn(terms, terms[:300], metric="cosine")[1],
        "pairwise": lambda: emknn.pairwise_distances(X[:700]),
        "paths": lambda: emknn.shortest_path(graph),
    }


def fits():
    X = np.random.default_rng(0).normal(size=(1500, 4)) + np.arange(1500)[:, None] % 2 * 3
    y = np.where(np.arange(1500) < 10, np.arange(1500) % 2, -1)
    texts = [f"w{i % 2} x{i % 7} y{i % 2}{i % 5}" for i in range(1500)]
    return {
        "mixture": lambda: emknn.GaussianMixture(2, random_state=0).fit(X).means_,
        "isomap": lambda: emknn.Isomap(n_neighbors=20).fit_transform(X[::2]),
        "method": lambda: emknn.EMKNNClassifier().fit(X, y).label_distributions_,
        "text": lambda: emknn.TextClassifier().fit(texts, y).label_distributions_,
    }


@pytest.fixture(scope="module")
def jobs():
    """Each job beside its answer when run alone."""
    return [(job, job()) for job in (calls(12_000) | fits()).values()]


def wrong_answers(jobs):
    return [i for i, (job, answer) in enumerate(jobs) if not np.array_equal(job(), answer)]


def test_eight_threads_at_once(jobs):
    with ThreadPoolExecutor(8) as pool:
        turns = [jobs[start:] + jobs[:start] for start in range(8)]
        assert list(pool.map(wrong_answers, turns)) == [[]] * 8


def test_eight_threads_share_a_growing_index():
    X = np.random.default_rng(0).normal(size=(5000, 12))
    model = emknn.NearestNeighbors().fit(X)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda rows: model.kneighbors(rows)[1], np.split(X[:2000], 200)))
    np.testing.assert_array_equal(np.vstack(found), emknn.knn(X, X[:2000])[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_same_answers(jobs):
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(len(wrong_answers(jobs))), daemon=True)
    child.start()
    child.join(300)
    assert child.exitcode == 0


def test_ctrl_c_abandons_the_remaining_blocks_and_leaves_the_library_usable(jobs):
    started, sent = [], threading.Event()

    def work(block):
        started.append(block)
        if block == 5:
            os.kill(os.getpid(), signal.SIGINT)
            sent.set()
        sent.wait(0.01)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.run_blocks(work, range(1_000_000), 2)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(started) < 100_000
    assert not wrong_answers(jobs)


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["e_step", "m_step", "knn", "tree", "sparse", "pairwise", "paths"])
def test_ten_thousand_calls_leak_nothing(name):
    call = calls(20)[name]

    def grows():
        objects, memory = sys.getallocatedblocks(), resident_bytes()
        for _ in range(10_000):
            call()
        return resident_bytes() - memory > 10_000 * 32 or sys.getallocatedblocks() - objects > 2000

    # Warming up, or the system's paging, can swell one round; a leak swells them all.
    assert not all(grows() for _ in range(3))


ESTIMATORS = [
    (emknn.GaussianMixture(random_state=0), "predict", {"n_components": [1, 2]}),
    (emknn.KNeighborsClassifier(), "predict", {"n_neighbors": [1, 3]}),
    (emknn.EMKNNClassifier(), "predict", {"n_neighbors": [1, 3]}),
    (emknn.Isomap(n_neighbors=25), "transform", None),
    (emknn.NearestNeighbors(), "kneighbors", None),
]
y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 3)) + 4 * np.eye(3)[y]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(("estimator", "method", "grid"), ESTIMATORS)
def test_frames_give_what_arrays_give(library, estimator, method, grid):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    on_frame, on_array = clone(estimator).fit(frame, library.Series(y)), clone(estimator).fit(X, y)
    assert list(on_frame.feature_names_in_) == ["a", "b", "c"]
    np.testing.assert_allclose(getattr(on_frame, method)(frame), getattr(on_array, method)(X))


@pytest.mark.parametrize(("estimator", "method", "grid"), ESTIMATORS[:3])
def test_pipelines_in_a_parallel_grid_search(estimator, method, grid):
    steps = StandardScaler(), emknn.Isomap(n_neighbors=25), estimator
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    grid = {f"{pipeline.steps[-1][0]}__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=2, error_score="raise").fit(X, y)
    assert abs((search.predict(X) == y).mean() - 0.5) > 0.45


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nothing_is_read_past_the_last_row(build, dtype):
    """Sanitizers do not see masked loads, so the rows end at a page that cannot be read."""
    size = 4 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    values = memory[:size].view(dtype)
    values[:] = np.random.default_rng(0).random(len(values))
    for d in range(1, 35):
        X = values[-37 * d :].reshape(37, d)
        for some in (X[-1:], X):
            expected = np.linalg.norm(some[:, None] - X, axis=2)
            np.testing.assert_allclose(emknn.pairwise_distances(some, X), expected, rtol=1e-5)
            np.testing.assert_allclose(emknn.knn(X, some, 3)[0], np.sort(expected)[:, :3], 1e-5)
        mixture = emknn.m_step(X, np.ones((37, 1), dtype), "diag")
        np.testing.assert_allclose(mixture[1][0], X.mean(0), rtol=1e-5)
        assert (emknn.e_step(X, *mixture, "diag")[0] == 1).all()
