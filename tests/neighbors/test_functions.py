"""pairwise_distances, knn_scores, and the input that knn takes or refuses."""

import numpy as np
import pytest
from neighbors import oracle
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from emknn import NearestNeighbors, knn, knn_scores, pairwise_distances
from emknn.backend.neighbors import pieces

X = np.random.default_rng(0).integers(100, size=(90, 6))


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(
    ("metric", "parameters"), [m for m in oracle.METRICS if m[0] != "seuclidean"]
)
@pytest.mark.parametrize(
    ("m", "n", "d"),
    [(1, 1, 1), (5, 33, 3), (67, 17, 19), (9, 70, 600), (2, 515, 21), (530, 3, 17), (135, 33, 100)],
)
def test_pairwise_distances(m, n, d, metric, parameters, dtype, tolerance):
    rng = np.random.default_rng(0)
    A, B = rng.random((m, d), dtype), rng.random((n, d), dtype)
    expected = oracle.distances(A, B, metric, **parameters)
    for kind in (np.array, sparse.csr_array):
        found = pairwise_distances(kind(A), kind(B), metric, **parameters)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_distances_among_themselves_are_symmetric_on_any_threads(metric):
    A = np.random.default_rng(0).normal(size=(900, 50))
    answers = [pairwise_distances(A, metric=metric, n_jobs=n_jobs) for n_jobs in (1, 2, 5)]
    np.testing.assert_array_equal(answers[1:], answers[:2])
    np.testing.assert_array_equal(answers[0], answers[0].T)
    assert not answers[0].diagonal().any()
    np.testing.assert_allclose(answers[0], cdist(A, A, metric), atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("seuclidean", {}),
        ("minkowski", {"p": 3, "w": np.arange(6)}),
        ("canberra", {}),
        ("mahalanobis", {}),
        ("mahalanobis", {"VI": np.diag([1, 2, 0, 0, 3, 4]) + np.eye(6)[4] * np.eye(6)[:, [5]]}),
        ("correlation", {}),
    ],
)
def test_weighted_and_rarer_metrics_follow_scipy(metric, parameters):
    found = pairwise_distances(X[:20], X[20:], metric, **parameters)
    np.testing.assert_allclose(found, cdist(X[:20], X[20:], metric, **parameters))
    whole = cdist(X, X, metric, **parameters)
    np.testing.assert_array_equal(knn(X, X, 3, metric, **parameters)[1], whole.argsort()[:, :3])


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("metric", sorted({name for name, _ in oracle.METRICS}))
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("other_rows", [1, 40])
def test_pairwise_distances_find_a_bad_value_anywhere(metric, value, name, dtype, other_rows):
    other = np.zeros((other_rows, 19), dtype)
    for row, column in (0, 0), (520, 9), (529, 18):
        bad = np.ones((530, 19), dtype)
        bad[row, column] = value
        for pair, side in ((bad, other), "X"), ((other, bad), "Y"):
            with pytest.raises(ValueError, match=f"{side} contains {name}"):
                pairwise_distances(*pair, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e25])
def test_pairwise_float32_whose_squares_leave_its_range(metric, scale):
    A = (np.random.default_rng(0).normal(size=(30, 5)) * scale).astype(np.float32)
    expected = oracle.distances(A[:9], A[9:], metric)
    np.testing.assert_allclose(pairwise_distances(A[:9], A[9:], metric), expected, rtol=1e-6)


def test_haversine_follows_scikit_learn():
    places = np.random.default_rng(0).uniform([-1.5, -3], [1.5, 3], (400, 2))
    matrix = haversine_distances(places)
    np.testing.assert_allclose(pairwise_distances(places, metric="haversine"), matrix)
    model = NearestNeighbors(metric="haversine").fit(places)
    distances, indices = model.kneighbors(places)
    oracle.assert_same((distances, indices), (np.sort(matrix)[:, :5], matrix.argsort()[:, :5]))
    for edge, count in (distances[0, 3], 4), (np.nextafter(distances[0, 3], 0), 3), (9, 400):
        assert len(model.radius_neighbors(places[:1], edge)[1][0]) == count


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_knn_scores(dtype):
    rng = np.random.default_rng(0)
    similarities, labels = rng.random((60_000, 7), dtype), rng.integers(-1, 4, (60_000, 7))
    answers = [knn_scores(similarities, labels, 4, n_jobs=n_jobs) for n_jobs in (1, 2, 5)]
    np.testing.assert_array_equal(answers[1:], answers[:2])
    expected = np.transpose([(similarities * (labels == c)).sum(1) for c in range(4)])
    np.testing.assert_allclose(answers[0], expected, rtol=1e-6)


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(b"." + array.astype(float).tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        unaligned,
        lambda a: np.repeat(a, 2, 1)[:, ::2],
    ]
    + [lambda a, t=t: a.astype(t) for t in (np.uint8, np.float16, ">f4", np.longdouble, object)],
)
def test_any_form_of_array_gives_the_same(form):
    oracle.assert_same(knn(form(X), form(X[:5]), 4), oracle.knn(X, X[:5], 4))
    np.testing.assert_allclose(pairwise_distances(form(X)), cdist(X, X), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_a_large_table_held_by_column_gives_the_same(dtype):
    X = np.random.default_rng(0).integers(99, size=(701, 403)).astype(dtype)
    by_column = np.asfortranarray(X)
    np.testing.assert_array_equal(knn(by_column, n_jobs=3), knn(X))
    np.testing.assert_allclose(pairwise_distances(by_column, n_jobs=3), cdist(X, X), rtol=1e-6)


def test_precomputed_dense_and_sparse():
    matrix, expected = cdist(X, X), oracle.knn(X, None, 4)
    oracle.assert_same(knn(matrix, k=4, metric="precomputed"), expected)
    graph = sparse.csr_array(np.where(matrix <= np.sort(matrix)[:, [6]], matrix, 0))
    oracle.assert_same(knn(graph, k=4, metric="precomputed"), expected)
    with pytest.raises(ValueError, match="has only 6"):
        knn(graph, k=8, metric="precomputed")


@pytest.mark.parametrize("k", [3, 20])
def test_a_memory_map_is_searched_in_pieces(tmp_path, monkeypatch, k):
    monkeypatch.setattr(pieces, "VALUES_PER_PIECE", 6 * 11)
    np.save(tmp_path / "rows.npy", (X // 20).astype(np.int8))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    oracle.assert_same(knn(mapped, k=k), oracle.knn(X // 20, None, k))
    oracle.assert_same(knn(mapped, X[:4] / 20, k), oracle.knn(X // 20, X[:4] / 20, k))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knn(X, [[np.nan] * 6]), "queries contains NaN"),
        (lambda: knn(X * 1.0, np.full((1, 6), np.inf)), "queries contains infinity"),
        (lambda: knn(X * 1e200), "overflow"),
        (lambda: knn(X, k=90), "only 89 rows besides"),
        (lambda: knn(X, X, k=91), "only 90 rows"),
        (lambda: knn(X, k=0), "k must be"),
        (lambda: knn(X, X[:, :2]), "2 features"),
        (lambda: knn(X[:0]), "empty"),
        (lambda: knn(X[0]), "2-D"),
        (lambda: knn([[1, 2], [3]]), "rectangular"),
        (lambda: knn(X + 1j), "real numbers"),
        (lambda: knn(X, metric="minkowski", p=0), "p must be"),
        (lambda: knn(X, metric="nearby"), "nearby"),
        (lambda: knn(X, metric="haversine"), "2 features"),
        (lambda: knn(X, metric="mahalanobis", VI=np.eye(2)), "VI must be"),
        (lambda: pairwise_distances(X * 1e200), "overflow"),
        (lambda: knn(X, algorithm="fast"), "algorithm"),
        (lambda: knn(X, n_jobs=0), "n_jobs"),
        (lambda: knn(X, metric="precomputed"), "square"),
        (lambda: knn(-X[:6], metric="precomputed"), "Negative"),
        (lambda: knn_scores([[1.0]], [[2]], 2), "labels must be"),
        (lambda: knn_scores([[1.0]], [[-2]], 2), "labels must be"),
        (lambda: knn_scores([[np.nan]], [[-1]], 2), "similarities contains NaN"),
        (lambda: knn_scores([[1.0]], [[0, 1]], 2), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_answers_too_large_for_memory_are_refused():
    many = np.zeros((3_000_000, 1), np.float32)
    with pytest.raises(MemoryError, match="use knn"):
        pairwise_distances(many)
    with pytest.raises(MemoryError, match="lower k"):
        knn(many, k=2_000_000)
    line = np.arange(500_000.0)[:, None]
    with pytest.raises(MemoryError, match="lower the radius"):
        NearestNeighbors(radius=1e6).fit(line[:200_000]).radius_neighbors(line)
