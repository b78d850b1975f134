"""Distances by direct differences in float64, and neighbours by a stable sort."""

import numpy as np

METRICS = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("manhattan", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 0.5}),
    ("seuclidean", {}),
    ("cosine", {}),
    ("inner_product", {}),
]


def distances(queries, X, metric="euclidean", p=2):
    queries, X = np.asarray(queries, float), np.asarray(X, float)
    if metric == "inner_product":
        return -(queries[:, None] * X).sum(-1)
    if metric == "cosine":
        a, b = (np.linalg.norm(rows, axis=1, keepdims=True) for rows in (queries, X))
        chords = distances(queries / np.where(a, a, 1), X / np.where(b, b, 1), "sqeuclidean")
        return np.where((a > 0) & (b.T > 0), chords / 2, 1)
    gaps = np.abs(queries[:, None] - X)
    if metric == "seuclidean":
        variances = (X - X[0]).var(0, ddof=1)
        gaps = gaps / np.sqrt(np.where(variances, variances, np.inf))
    if metric == "manhattan":
        return gaps.sum(-1)
    if metric == "chebyshev":
        return gaps.max(-1)
    if metric == "minkowski":
        return (gaps**p).sum(-1) ** (1 / p)
    squares = (gaps**2).sum(-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def knn(X, queries, k, metric="euclidean", **parameters):
    matrix = distances(X if queries is None else queries, X, metric, **parameters)
    if queries is None:
        np.fill_diagonal(matrix, np.nan)  # sorts last
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, indices, 1), indices


def assert_same(found, expected, rtol=1e-11):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], expected[0], rtol=rtol, atol=1e-300)
