"""Neighbour search (build plus query, unless it says fitted), prediction and distance matrices."""

import csv
import gzip
import tracemalloc
from functools import cache, partial

import neighbor_peers as peers
import numpy as np
import pytest
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn import metrics, neighbors
from sklearn.feature_extraction.text import TfidfVectorizer

import emknn


def gaussian(n, m, d, dtype=np.float32):
    rows = np.random.default_rng(0).standard_normal((n + m, d), dtype)
    return rows[:n], rows[n:]


def uniform(n, m, d, dtype=np.float64):
    rows = np.random.default_rng(0).random((n + m, d), dtype)
    return rows[:n], rows[n:]


def clustered(n, m, d, dtype=np.float64):
    rng = np.random.default_rng(0)
    rows = rng.uniform(-10, 10, (30, d))[rng.integers(30, size=n + m)]
    rows = (rows + rng.standard_normal(rows.shape)).astype(dtype)
    return rows[:n], rows[n:]


@cache
def tf_idf(folder, name):
    csv.field_size_limit(1 << 24)
    with gzip.open(folder / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    train, test = ([r["text"] for r in rows if r["split"] == split] for split in ("train", "test"))
    features = {"analyzer": "char", "ngram_range": (1, 2)} if name == "zh_titles" else {}
    vectorizer = TfidfVectorizer(
        sublinear_tf=True, min_df=2, max_df=0.5, dtype=np.float32, **features
    )
    return vectorizer.fit_transform(train), vectorizer.transform(test)


def same_distances(X, queries, metric):
    """Peers round and break ties otherwise, so compare true distances to the rows they chose."""

    def agree(ours, theirs):
        for q in range(0, queries.shape[0], 1 + queries.shape[0] // 100):
            chosen = np.atleast_1d(theirs[q])
            rows = [queries[[q]], X[chosen[chosen >= 0]]]
            true = np.sort(
                cdist(*(r.toarray() if issparse(r) else r for r in rows), SCIPY[metric])[0]
            )
            np.testing.assert_allclose(ours[0][q, : len(true)], true, rtol=1e-4, atol=1e-6)
            assert (ours[0][q, : len(true)] <= true + 1e-9).all()

    return agree


SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


@pytest.fixture
def search_race(race):
    def run(X, queries, rivals, target, k=10, metric="euclidean"):
        calls = {name: lambda fit=fit: fit(X, metric)(queries, k) for name, fit in rivals.items()}
        ours = partial(emknn.knn, X, queries, k, metric)
        race(ours, calls, same_distances(X, queries, metric), target)

    return run


SHAPES = [(100_000, 5000, 16), (100_000, 5000, 128), (30_000, 3000, 768)]


@pytest.mark.parametrize(("n", "m", "d"), SHAPES)
def test_knn_float32(search_race, n, m, d):
    search_race(*gaussian(n, m, d), peers.FLOAT32, "2x")


@pytest.mark.parametrize(("n", "m", "d"), SHAPES)
def test_knn_float64(search_race, n, m, d):
    search_race(*gaussian(n, m, d, np.float64), peers.FLOAT64, "3x")


def test_knn_fashion_mnist(search_race, shared_data):
    X = np.load(shared_data / "fashion_mnist_60k.npz")["X"].astype(np.float32)
    queries = np.load(shared_data / "fashion_mnist.npz")["X"][:5000].astype(np.float32)
    search_race(X, queries, peers.FLOAT32, "4x")


def test_knn_manhattan(search_race):
    search_race(*gaussian(20_000, 2000, 64), peers.FLOAT32, "2x", metric="manhattan")


@pytest.mark.parametrize("make", [uniform, clustered])
@pytest.mark.parametrize(
    ("n", "m", "d"), [(500_000, 500_000, 2), (500_000, 500_000, 3), (100_000, 20_000, 8)]
)
def test_knn_few_dimensions(search_race, make, n, m, d):
    search_race(*make(n, m, d), peers.TREES, "2x")


@pytest.mark.parametrize("corpus", ["20ng", "zh_titles"])
def test_knn_tf_idf(search_race, shared_data, corpus):
    search_race(*tf_idf(shared_data, corpus), peers.SPARSE, "3x", metric="cosine")


@pytest.mark.parametrize("k", [1, 100])
@pytest.mark.parametrize("d", [16, 128])
def test_knn_other_k(search_race, d, k):
    search_race(*gaussian(50_000, 2500, d), peers.FLOAT32, "ahead", k)


def test_knn_clustered(search_race):
    search_race(*clustered(50_000, 2500, 100, np.float32), peers.FLOAT32, "")


OTHER_SHAPES = [
    (100, 100, 2, 5),
    (700, 250, 1, 15),
    (1000, 1000, 3, 5),
    (50, 100_000, 10, 5),
    (100, 30, 20, 5),
    (1000, 200, 30, 5),
    (10_000, 1, 50, 5),
    (500, 20_000, 100, 5),
    (300, 5000, 800, 100),
    (20_000, 30, 1000, 5),
    (2000, 200, 5000, 5),
    (300, 300, 50_000, 5),
]


@pytest.mark.parametrize(("n", "m", "d", "k"), OTHER_SHAPES)
def test_knn_other_shapes(search_race, n, m, d, k):
    search_race(*uniform(n, m, d, np.float32), peers.TREES if d <= 8 else peers.FLOAT32, "", k)


@pytest.mark.parametrize(
    ("n", "m", "metric"),
    [(100, 100, "cosine"), (11_314, 1, "cosine"), (3000, 300, "cosine"), (3000, 300, "manhattan")],
)
def test_knn_other_tf_idf(search_race, shared_data, n, m, metric):
    X, queries = tf_idf(shared_data, "20ng")
    rivals = peers.SPARSE
    if metric == "manhattan":  # scikit-learn's is wrong unless each row's columns are sorted
        X, rivals = X.sorted_indices(), {"scikit-learn": peers.scikit_learn}
    search_race(X[:n], queries[:m], rivals, "", metric=metric)


def test_knn_haversine(race):
    X, queries = uniform(100_000, 10_000, 2)
    calls = {"scikit-learn": lambda: peers.scikit_learn(X, "haversine")(queries, 5)}
    race(lambda: emknn.knn(X, queries, 5, "haversine")[1], calls, np.testing.assert_array_equal)


def test_knn_self_graph(race):
    X = gaussian(20_000, 0, 64)[0]
    calls = {n: lambda f=f: f(X, "euclidean")(X, 11)[:, 1:] for n, f in peers.FLOAT32.items()}
    race(partial(emknn.knn, X, k=10), calls, same_distances(X, X, "euclidean"), "ahead")


@pytest.mark.parametrize("m", [1, 10])
@pytest.mark.parametrize("data", ["d128", "d3", "20ng"])
def test_knn_fitted(race, request, data, m):
    if data == "20ng":
        (X, queries), rivals = tf_idf(request.getfixturevalue("shared_data"), data), peers.SPARSE
    elif data == "d3":
        (X, queries), rivals = uniform(100_000, m, 3), peers.TREES
    else:
        (X, queries), rivals = gaussian(100_000, m, 128), peers.FLOAT32
    queries, metric = queries[:m], "cosine" if issparse(X) else "euclidean"
    ours = emknn.NearestNeighbors(n_neighbors=10, metric=metric).fit(X)
    fitted = cache(lambda fit: fit(X, metric))
    calls = {name: lambda fit=fit: fitted(fit)(queries, 10) for name, fit in rivals.items()}
    race(partial(ours.kneighbors, queries), calls, same_distances(X, queries, metric), "ahead")


@pytest.mark.parametrize("d", [4, 64])
def test_predict_one_row(race, d):
    X, query = gaussian(1000, 1, d, np.float64)
    y = np.arange(1000) % 2
    ours, theirs = (
        emknn.KNeighborsClassifier().fit(X, y),
        neighbors.KNeighborsClassifier().fit(X, y),
    )
    calls = {"scikit-learn": partial(theirs.predict, query)}
    race(partial(ours.predict, query), calls, np.testing.assert_array_equal, "10x")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("n", "d"), [(3000, 3), (3000, 64), (1500, 784)])
def test_pairwise_distances(race, n, d, metric):
    X, Y = gaussian(n, n, d, np.float64)
    calls = {
        "SciPy": partial(cdist, X, Y, SCIPY[metric]),
        "scikit-learn": partial(metrics.pairwise_distances, X, Y, metric),
    }
    agree = partial(np.testing.assert_allclose, rtol=1e-9)
    race(partial(emknn.pairwise_distances, X, Y, metric), calls, agree, "4x SciPy, 1x scikit-learn")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("m", "n", "d"), [(10, 10, 4), (1, 1000, 3), (1, 10_000, 50), (700, 700, 2000)]
)
def test_pairwise_other_shapes(race, m, n, d, metric):
    X, Y = gaussian(m, n, d, np.float64)
    calls = {
        "SciPy": partial(cdist, X, Y, metric),
        "scikit-learn": partial(metrics.pairwise_distances, X, Y, metric),
    }
    agree = partial(np.testing.assert_allclose, atol=1e-9)
    race(partial(emknn.pairwise_distances, X, Y, metric), calls, agree)


@pytest.mark.parametrize(("d", "dtype"), [(2, np.float32), (3, np.float64), (128, np.float32)])
def test_index_memory(report, d, dtype):
    X, queries = gaussian(100_000, 5000, d, dtype)
    tracemalloc.start()
    index = emknn.NearestNeighbors().fit(X)
    index.kneighbors(queries)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    report(f"index memory, d = {d}, {dtype.__name__}: {held / X.nbytes:.2f} of X  (target: 1)")
