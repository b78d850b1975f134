"""Every function and method beside its peer, at three sizes, on input that nothing was tuned for:
11 features, in float32 Fortran order and as a strided float64 view."""

from functools import cache, partial

import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist
from sklearn import manifold, metrics, mixture, neighbors

import emknn

SIZES = [100, 10_000, 1_000_000]
close = partial(np.testing.assert_allclose, rtol=2e-3, atol=2e-3)


@cache
def blobs(n, layout):
    rng = np.random.default_rng(1)
    y = np.arange(n) % 3
    X = rng.standard_normal((n, 11)) * np.geomspace(2, 0.2, 11) + 8 * np.eye(3, 11)[y]
    return np.asfortranarray(X, np.float32) if layout == "fortran" else X.repeat(2, 1)[:, ::2], y


@pytest.fixture(params=["fortran", "strided"])
def layout(request):
    return request.param


def mixtures(X, kind):
    start = {"means_init": 8 * np.eye(3, 11), "init_params": "random_from_data", "random_state": 0}
    classes = emknn.GaussianMixture, mixture.GaussianMixture
    return [c(3, covariance_type=kind, **start).fit(X[:3000]) for c in classes]


@pytest.mark.parametrize("n", SIZES)
def test_mixture_fit(race, n, layout):
    X = blobs(n, layout)[0]
    ours, theirs = (c(3, random_state=0) for c in (emknn.GaussianMixture, mixture.GaussianMixture))

    def agree(a, b):
        assert a.lower_bound_ > b.lower_bound_ - 0.01

    race(partial(ours.fit, X), {"scikit-learn": partial(theirs.fit, X)}, agree)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples", "score", "bic"])
def test_mixture_method(race, method, n):
    X = blobs(n, "fortran")[0]
    ours, theirs = mixtures(X, "full")
    calls = {"scikit-learn": partial(getattr(theirs, method), X)}
    race(
        partial(getattr(ours, method), X),
        calls,
        partial(close, atol=0.05) if method != "predict" else mostly_equal,
    )


def mostly_equal(ours, theirs):
    assert np.mean(ours == theirs) > 0.999


@pytest.mark.parametrize("n", SIZES)
def test_mixture_sample(race, n):
    ours, theirs = mixtures(blobs(3000, "strided")[0], "full")

    def agree(a, b):
        close(a[0].mean(0), b[0].mean(0), atol=40 / n**0.5)

    race(partial(ours.sample, n), {"scikit-learn": partial(theirs.sample, n)}, agree)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("method", ["kneighbors", "kneighbors_graph", "predict", "predict_proba"])
def test_neighbors_fit_and_method(race, method, n):
    X, y = blobs(n + 100, "strided")
    fitted = min(n, 10_000) if method.startswith("predict") else n
    queries = X[100 : 100 + min(n, 100_000)] if method.startswith("predict") else X[n:]

    def call(library):
        answer = getattr(
            library.KNeighborsClassifier(n_jobs=-1).fit(X[:fitted], y[:fitted]), method
        )(queries)
        return answer.indices if method.endswith("graph") else np.asarray(answer)

    race(
        partial(call, emknn),
        {"scikit-learn": partial(call, neighbors)},
        close if method != "predict" else mostly_equal,
    )


@pytest.mark.parametrize("n", SIZES)
def test_radius_neighbors(race, n, layout):
    X = blobs(n + 100, layout)[0]

    def call(library):
        model = library.NearestNeighbors(radius=1.2, algorithm="brute", n_jobs=-1).fit(X[:n])
        return [len(rows) for rows in model.radius_neighbors(X[n:])[1]]

    race(partial(call, emknn), {"scikit-learn": partial(call, neighbors)}, partial(close, atol=1))


@pytest.mark.parametrize("n", SIZES)
def test_pairwise_distances(race, n, layout):
    X = blobs(n, layout)[0]
    calls = {
        "SciPy": partial(cdist, X, X[:30]),
        "scikit-learn": partial(metrics.pairwise_distances, X, X[:30]),
    }
    race(partial(emknn.pairwise_distances, X, X[:30]), calls, close)


@pytest.mark.parametrize("n", SIZES)
def test_knn_scores(race, n):
    rng = np.random.default_rng(0)
    similarities, labels = rng.random((n, 7)), rng.integers(13, size=(n, 7))

    def by_sparse_sum():
        parts = similarities.ravel(), labels.ravel(), np.arange(0, 7 * n + 1, 7)
        return csr_array(parts, (n, 13)).toarray()

    race(partial(emknn.knn_scores, similarities, labels, 13), {"SciPy": by_sparse_sum}, close)


@pytest.mark.parametrize("n", [100, 10_000])
def test_shortest_path_from_some(race, n):
    graph = (
        emknn.NearestNeighbors(n_neighbors=7)
        .fit(blobs(n, "strided")[0])
        .kneighbors_graph(mode="distance")
        .tocsc()
    )
    options = {"indices": np.arange(0, n, n // 20)}
    calls = {"SciPy": partial(csgraph.shortest_path, graph, **options)}
    race(partial(emknn.shortest_path, graph, **options), calls, close)


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize("components", [3, 40])
def test_isomap(race, n, components, layout):
    X = np.asarray(blobs(3 * n, layout)[0][::3])

    def call(library):
        return library.Isomap(n_neighbors=9, n_components=components, n_jobs=-1).fit_transform(X)

    def agree(a, b):
        close(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0))

    race(partial(call, emknn), {"scikit-learn": partial(call, manifold)}, agree)
