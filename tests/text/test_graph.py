import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.text.graph import Graph

# The last rows are an island, and the very last has no direction, so no edge.
X = np.abs(np.random.default_rng(0).normal(size=(150, 8)))
X[:140, 5:] = X[140:, :5] = X[-1] = 0


@pytest.fixture
def edges():
    similarities = np.nan_to_num(1 - cdist(X, X, "cosine")) - 2 * np.eye(len(X))
    similarities[similarities < np.sort(similarities)[:, [-4]]] = 0
    return similarities + similarities.T


@pytest.fixture
def walk(edges):
    return edges / np.maximum(edges.sum(axis=1, keepdims=True), 1e-6)


def test_smoothing_averages_over_three_hops(build, walk):
    expected = unit_rows(np.linalg.matrix_power(0.2 * np.eye(len(X)) + 0.8 * walk, 3) @ X)
    np.testing.assert_allclose(Graph(X, 4, "cosine", None).smooth(X), expected, atol=1e-5)


@pytest.mark.parametrize("sources", [[3], [0, 17, 145], range(150)])
def test_hops(build, edges, sources):
    expected = dijkstra(edges > 1e-12, indices=list(sources), unweighted=True, min_only=True)
    hops = Graph(X, 4, "cosine", None).hops(np.isin(np.arange(len(X)), sources))
    np.testing.assert_array_equal(hops, np.nan_to_num(expected, posinf=-1))


@pytest.mark.parametrize("duration", [40, 400])
def test_diffusion_is_close_to_that_of_plain_steps(build, edges, walk, duration):
    rows, feed = np.array([3, 50]), np.float32([[1], [-1]])
    held = np.zeros((len(X), 1))
    for _ in range(duration):
        held = walk @ held
        held[rows] += feed / edges[rows].sum(axis=1, keepdims=True)
    found = Graph(X, 4, "cosine", None).diffuse(rows, feed, duration)
    assert np.linalg.norm(found - walk @ held) < 0.35 * np.linalg.norm(held)
