"""GaussianMixture on memory maps, and on a real cluster of two worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from mixture import oracle
from numpy.testing import assert_allclose, assert_array_equal

import emknn
from emknn import GaussianMixture
from emknn.backend.mixture import CovarianceRule, Rows, maximise
from emknn.backend.partitions import Partitions
from emknn.backend.threads import thread_count
from emknn.estimators.mixture import run_em

X, BLOB = oracle.blobs(3000, 4, 3, 1.5)
CHUNKS = ((700, 0, 1, 1299, *[100] * 10), (3, 1))


def assert_same_model(found, expected):
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-9, 1e-9)


def fit(X, kind="full", **columns):
    return GaussianMixture(3, covariance_type=kind, tol=0.01, random_state=0).fit(X, **columns)


def without_sizes(array):
    unknown = (np.nan,) * array.numblocks[0]
    return array.map_blocks(np.copy, chunks=(unknown, *array.chunks[1:]))


@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", "f4", "f8"])
def test_memory_maps_of_any_dtype(tmp_path, dtype):
    values = (oracle.blobs(140_000, 8, 3)[0] * 5 + 100).astype(dtype)
    np.save(tmp_path / "X.npy", values)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    floats = values.astype("f4" if dtype == "f4" else "f8")
    model = fit(mapped)
    assert_array_equal(model.covariances_, fit(floats).covariances_)
    assert_array_equal(model.score_samples(mapped), model.score_samples(floats))


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_fit_equals_the_local_one(client, kind):
    assert_same_model(fit(da.from_array(X, CHUNKS), kind), fit(X, kind))


def test_weights_labels_and_unknown_sizes(client):
    weights = np.arange(3000) % 4
    names = np.where(np.arange(3000) % 50 == 1, np.array(["a", "b", "c"])[BLOB], "")
    lazy_names = without_sizes(da.from_array(names, 900))
    found = fit(without_sizes(da.from_array(X, CHUNKS)), sample_weight=weights, labels=lazy_names)
    assert found.classes_.tolist() == ["a", "b", "c"]
    assert_same_model(found, fit(X, sample_weight=weights, labels=names))


@pytest.mark.parametrize("k", [3, "auto"])
def test_the_sample_does_not_depend_on_the_chunks(client, k):
    rows = oracle.blobs(40_000, 2, 3, 6.0)[0]
    local, remote = (GaussianMixture(k, random_state=0, unlabelled_weight=0.5) for _ in "ab")
    labels = np.where(np.arange(40_000) == 17, 0, -1)
    remote.fit(da.from_array(rows, (15_000, 2)), labels=labels)
    assert_same_model(remote, local.fit(rows, labels=labels))


def test_rows_never_reach_the_client(client):
    here = os.getpid()

    class StaysAway(np.ndarray):
        def __setstate__(self, state):
            assert os.getpid() != here
            super().__setstate__(state)

    rows = da.random.default_rng(0).normal(size=(600, 2), chunks=(200, 2))
    rows = rows.map_blocks(lambda part: part.view(StaysAway), meta=np.empty((0, 0))).persist()
    assert fit(rows).converged_


def test_scoring_is_lazy(client):
    model, rows = fit(X), without_sizes(da.from_array(X, CHUNKS))
    methods = [model.predict, model.predict_proba, model.score_samples]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        results = [method(rows) for method in methods]
    for method, result in zip(methods, dask.compute(*results), strict=True):
        assert_array_equal(result, method(X))
    assert model.bic(rows) == pytest.approx(model.bic(X), rel=1e-12)


def test_frames_and_the_step_functions(client):
    frame = pd.DataFrame(X, columns=list("abcd"))
    lazy = dd.from_pandas(frame, npartitions=3)
    model = fit(lazy)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(model.predict(lazy).compute(), fit(frame).predict(frame))
    rows = da.from_array(X, CHUNKS)
    shares = emknn.e_step(rows, model.weights_, model.means_, model.covariances_)[0]
    assert_allclose(emknn.m_step(rows, shares)[2], emknn.m_step(X, shares.compute())[2], 1e-9)


def test_errors_come_back_by_name(client):
    with pytest.raises(ValueError, match="X contains NaN"):
        fit(da.from_array(np.where(X > 5, np.nan, X), CHUNKS))
    with pytest.raises(ValueError, match="empty"):
        fit(without_sizes(da.from_array(X[:0])))


def test_a_task_uses_its_share_of_threads(client):
    partitions = Partitions(da.from_array(X, CHUNKS))
    assert set(partitions.map(lambda *_: thread_count(None))) == {1}
    assert_array_equal(partitions.take([0, 700, 701, 2999]), X[[0, 700, 701, 2999]])


def test_killing_a_worker_changes_nothing(client):
    rule, rows = CovarianceRule(), Rows(da.from_array(X, CHUNKS).persist())
    start, steps = maximise(Rows(X), np.eye(3)[BLOB], rule), []
    victim = min(client.run(os.getpid).values())

    def kill_at_second_step(log_likelihood):
        steps.append(log_likelihood)
        if len(steps) == 2:
            os.kill(victim, signal.SIGKILL)

    undisturbed = run_em(rows, start, rule, 4, 0)
    rows = Rows(da.from_array(X, CHUNKS).map_blocks(np.copy).persist())
    disturbed = run_em(rows, start, rule, 4, 0, report=kill_at_second_step)
    assert_array_equal(disturbed.mixture.covariances, undisturbed.mixture.covariances)
    assert disturbed.log_likelihoods == undisturbed.log_likelihoods
