"""Weights, labels, streams, and the searches for better optima."""

import numpy as np
import pytest
from mixture import oracle
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from emknn import GaussianMixture

each_kind = pytest.mark.parametrize("kind", oracle.KINDS)


@each_kind
@pytest.mark.parametrize("k", [3, "auto"])
def test_weights_equal_repeats(kind, k):
    X = oracle.blobs(300, 3, 3, 2.0)[0] / 10
    counts = np.random.default_rng(0).integers(0, 4, 300)
    weighted, repeated = (GaussianMixture(k, covariance_type=kind, random_state=0) for _ in "ab")
    weighted.fit(X, sample_weight=counts), repeated.fit(X.repeat(counts, axis=0))
    for name in ("weights_", "means_", "covariances_", "lower_bound_"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), 1e-9)
    assert weighted.bic(X, counts) == pytest.approx(repeated.bic(X.repeat(counts, axis=0)))


def test_the_start_finds_the_few_rows_that_have_weight():
    X, weights = oracle.blobs(100_000, 2, 2)[0], np.zeros(100_000)
    X[:6], weights[:6] = np.repeat([[50, 0], [0, 50]], 3, axis=0), 1
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=weights)
    assert_allclose(np.sort(model.means_, axis=0), [[0, 0], [50, 50]], atol=1e-9)


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [0, 0, 0], [1, 1], [[1]] * 3])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match=r"weight|each of 3 rows"):
        GaussianMixture().fit(np.eye(3), sample_weight=weights)


def few_of(labels, count):
    return np.where(np.arange(len(labels)) < count, labels, -1)


@pytest.mark.parametrize("n", [400, 60_000])
def test_a_few_labels_steer_the_fit(n):
    X, truth = oracle.strips(0, n)
    names = [["dog", "cat", None][label] for label in few_of(truth, 10)]
    model = GaussianMixture(2, random_state=0).fit(X, labels=names)
    assert model.classes_.tolist() == ["cat", "dog"]
    assert_array_equal(model.predict(X), 1 - truth)
    assert adjusted_rand_score(truth, model.fit(X, truth).predict(X)) < 0.1, "y is ignored"
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("settings", [{}, {"split_merge": True}, {"n_components": "auto"}])
def test_several_components_a_class(settings):
    X, blob = oracle.blobs(800, 2, 4, 20.0)
    model = GaussianMixture(4, random_state=0).set_params(**settings)
    found = model.fit_predict(X, labels=few_of(blob % 2, 24))
    assert_array_equal(model.component_classes_[found], blob % 2)
    assert adjusted_rand_score(blob, found) == 1


def test_spare_components_take_unseen_classes():
    X, blob = oracle.blobs(600, 2, 3, 20.0)
    model = GaussianMixture(3, random_state=0)
    assert_array_equal(model.fit_predict(X, labels=few_of(np.where(blob < 2, blob, -1), 20)), blob)
    assert model.component_classes_.tolist() == [0, 1, -1]
    with pytest.raises(ValueError, match="n_components of at least 6"):
        model.set_params(components_per_class=2).fit(X, labels=blob)


def test_unlabelled_rows_can_be_given_no_say():
    X, blob = oracle.blobs(600, 2, 3, 1.0)
    model = GaussianMixture(3, unlabelled_weight=0, reg_covar=0).fit(X, labels=few_of(blob, 60))
    assert_allclose(model.covariances_, oracle.m_step(X[:60], np.eye(3)[blob[:60]], "full")[2])


@each_kind
def test_a_stream_reaches_the_batch_fit(kind):
    X = oracle.blobs(10_000, 3, 3, 2.0)[0] * 1e-5
    whole, stream = (GaussianMixture(3, covariance_type=kind, random_state=0) for _ in "ab")
    for batch in np.split(X, [100, 101, *range(200, 10_000, 100)]):
        stream.partial_fit(batch)
    assert stream.n_samples_seen_ == 10_000
    assert stream.score(X) > whole.fit(X).score(X) - 0.005


@each_kind
def test_a_stream_that_forgets_nothing_is_exact_for_known_labels(kind):
    X, blob = oracle.blobs(600, 3, 3)
    stream = GaussianMixture(3, covariance_type=kind, learning_decay=1, reg_covar=0.1)
    for part in np.split(np.arange(600), [100, 101, 350]):
        stream.partial_fit(X[part], labels=blob[part])
    whole = GaussianMixture(3, covariance_type=kind, reg_covar=0.1).fit(X, labels=blob)
    assert_allclose(stream.covariances_, whole.covariances_, 1e-9)
    with pytest.raises(ValueError, match="began with classes"):
        stream.partial_fit(X[:1], labels=[7])


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("n", [400, 40_000])
def test_split_and_merge_recovers_parallel_strips(kind, n):
    X, truth = oracle.strips(0, n)
    model = GaussianMixture(2, covariance_type=kind, split_merge=True, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(X)) == 1


@pytest.mark.parametrize(
    ("case", "count"), [(oracle.three_bars, 3), (oracle.strips, 2), (oracle.four_overlapping, 4)]
)
def test_auto_finds_the_count(case, count):
    counts = [GaussianMixture("auto").fit(case(seed)[0]).n_components_ for seed in range(20)]
    assert counts.count(count) >= 19


@each_kind
@pytest.mark.parametrize(("n", "d", "k"), [(500, 2, 1), (3000, 5, 12), (50_000, 3, 5)])
def test_auto_counts_blobs(kind, n, d, k):
    X = oracle.blobs(n, d, k, 8.0)[0]
    model = GaussianMixture("auto", covariance_type=kind, random_state=0)
    assert model.fit(X).n_components_ == k
    assert model.set_params(max_components=3).fit(X).n_components_ == min(k, 3)


def test_annealing_leaves_a_bad_start():
    X, truth = oracle.three_bars(0)
    start = {"means_init": [[-1, 0], [0, 0], [1, 0]], "weights_init": [1 / 3] * 3}
    start |= {"precisions_init": [np.eye(2)] * 3, "random_state": 0}
    plain, annealed = (GaussianMixture(3, annealing=on, **start).fit(X) for on in (False, True))
    assert annealed.score(X) > plain.score(X) + 0.1
    assert adjusted_rand_score(truth, annealed.predict(X)) > 0.9


def test_old_faithful_matches_the_published_fit(shared_data):
    X = np.load(shared_data / "faithful.npz")["X"]
    model = GaussianMixture(3, covariance_type="tied", tol=1e-8, max_iter=1000, random_state=0)
    assert model.fit(X).score(X) * len(X) >= -1126.326
