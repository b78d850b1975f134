import inspect
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.metrics import DistanceMetric
from sklearn.utils.estimator_checks import parametrize_with_checks

from emknn import KNeighborsClassifier, NearestNeighbors

rng = np.random.default_rng(0)
X, QUERIES, y = rng.random((200, 2)), rng.random((30, 2)), rng.choice(["a", "b"], 200)
NOT_REPETITION = "a weight multiplies a row's vote, while repeats would also crowd out neighbours"


@parametrize_with_checks(
    [NearestNeighbors(), KNeighborsClassifier(), KNeighborsClassifier(metric="precomputed")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": NOT_REPETITION,
        "check_sample_weight_equivalence_on_sparse_data": NOT_REPETITION,
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", [NearestNeighbors, KNeighborsClassifier])
def test_nothing_of_scikit_learns_is_missing(ours):
    peer = getattr(theirs, ours.__name__)
    assert inspect.signature(peer).parameters.keys() <= inspect.signature(ours).parameters.keys()
    assert {name for name in dir(peer().fit(X, y)) if name[0] != "_"} - {"radius"} <= set(
        dir(ours().fit(X, y))
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1, "algorithm": "ball_tree"},
        {"p": 3, "metric_params": {"w": np.array([1.0, 3])}},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 3])}},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "metric_params": {"VI": np.array([[2.0, 1], [1, 2]])}},
        {"metric": lambda a, b: abs(a - b).sum()},
    ],
)
def test_searches_and_graphs_match_scikit_learn(options):
    ours, peer = (
        c(radius=0.1, **options).fit(X[:80]) for c in (NearestNeighbors, theirs.NearestNeighbors)
    )
    assert ours.effective_metric_ == peer.effective_metric_
    for queries in (QUERIES, None):
        np.testing.assert_allclose(ours.kneighbors(queries), peer.kneighbors(queries))
        for method in ("kneighbors_graph", "radius_neighbors_graph"):
            for mode in ("connectivity", "distance"):
                graphs = [getattr(model, method)(queries, mode=mode) for model in (ours, peer)]
                assert type(graphs[0]) is type(graphs[1])
                np.testing.assert_allclose(graphs[0].toarray(), graphs[1].toarray())


def test_a_metric_object_is_used():
    model = NearestNeighbors(metric=DistanceMetric.get_metric("manhattan")).fit(X)
    np.testing.assert_allclose(model.kneighbors(), NearestNeighbors(p=1).fit(X).kneighbors())


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-9 * d)])
@pytest.mark.parametrize("labels", [y, np.c_[y, y[::-1]]])
def test_votes_match_scikit_learn(weights, labels):
    ours, peer = (
        c(weights=weights).fit(X, labels)
        for c in (KNeighborsClassifier, theirs.KNeighborsClassifier)
    )
    for queries in (QUERIES, None):
        np.testing.assert_array_equal(ours.predict(queries), peer.predict(queries))
        np.testing.assert_allclose(ours.predict_proba(queries), peer.predict_proba(queries))


@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"]])
def test_a_tied_vote_goes_to_the_nearer_class(labels):
    assert KNeighborsClassifier(2).fit([[0], [10]], labels).predict([[1]]).tolist() == labels[:1]


def test_an_exact_hit_takes_the_vote():
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [1], [1.1]], [0, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[1, 0]]


@pytest.mark.parametrize("weights", ["uniform", "distance", "similarity"])
def test_an_empty_document_gets_the_prior(weights):
    rows = sparse.csr_array(np.eye(4))
    model = KNeighborsClassifier(1, weights=weights, metric="cosine").fit(rows, [0, 1, 1, 1])
    assert model.predict_proba(np.zeros((1, 4))).tolist() == [[0.25, 0.75]]
    assert model.predict(np.zeros((1, 4))).tolist() == [1]
    assert model.set_params(threshold=0.1).predict(np.zeros((1, 4))).tolist() == [-1]


def test_similarity_sums_weights_and_threshold():
    rows, labels, queries = [[1, 0], [3, 4], [0, 1]], ["x", "y", "y"], [[2, 0], [0, 5]]
    model = KNeighborsClassifier(3, weights="similarity", metric="cosine", threshold=1.5)
    np.testing.assert_allclose(model.fit(rows, labels).class_scores(queries), [[1, 0.6], [0, 1.8]])
    assert model.predict(queries).tolist() == [-1, "y"]
    assert model.score(queries, ["x", "y"]) == 0.5
    model.fit(rows, labels, sample_weight=[2, 1, 0.5])
    np.testing.assert_allclose(model.class_scores(queries), [[2, 0.6], [0, 1.3]])
    with pytest.raises(ValueError, match="also a class"):
        model.fit(rows, [-1, 1, 1]).predict(queries)


def test_a_pickle_holds_the_rows_but_not_the_index():
    model = KNeighborsClassifier().fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < 2 * X.nbytes
    np.testing.assert_array_equal(pickle.loads(saved).predict(QUERIES), model.predict(QUERIES))


def test_an_index_of_the_narrowest_rows_is_smaller_than_they_are():
    rows = np.random.default_rng(0).random((100_000, 2), np.float32)
    NearestNeighbors().fit(rows).kneighbors(rows[:10])  # so that no import is counted
    tracemalloc.start()
    index = NearestNeighbors(n_jobs=1).fit(rows)  # a worker might still hold the answer
    index.kneighbors(rows[:5000])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < rows.nbytes
