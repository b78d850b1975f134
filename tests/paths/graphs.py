"""Small graphs of every kind that the searches treat differently, and the oracle for them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree


def _neighbours(n, rng, dimensions):
    points = rng.random((n, dimensions))
    nearest = KDTree(points).query(points, list(range(2, 9)))[1]
    return np.repeat(np.arange(n), 7), nearest.ravel()


def _grid(n, rng):
    right, below = np.arange(n - 1), np.arange(n - 17)
    right = right[(right + 1) % 17 > 0]
    return np.r_[right, below], np.r_[right + 1, below + 17]


def _hubs(n, rng):
    tails = np.repeat(np.arange(1, n), 2)
    return tails, (tails * rng.random(len(tails)) ** 4).astype(int)


SHAPES = {
    "path": lambda n, rng: (np.arange(n - 1), np.arange(1, n)),
    "star": lambda n, rng: (np.zeros(n - 1, int), np.arange(1, n)),
    "grid": _grid,
    "hubs": _hubs,
    "plane": lambda n, rng: _neighbours(n, rng, 2),
    "cloud": lambda n, rng: _neighbours(n, rng, 16),
    "scattered": lambda n, rng: rng.integers(n, size=(2, n)),
    "random": lambda n, rng: rng.integers(n, size=(2, 6 * n)),
}
WEIGHTS = {
    "uniform": lambda size, rng: rng.random(size) + 0.01,
    "ties and zeros": lambda size, rng: rng.integers(3, size=size).astype(float),
    "twenty decades": lambda size, rng: 10 ** rng.uniform(-10, 10, size),
}


def make_graph(shape, n, weights="uniform", seed=0):
    rng = np.random.default_rng(seed)
    tails, heads = SHAPES[shape](n, rng)
    return csr_array((WEIGHTS[weights](len(tails), rng), (tails, heads)), shape=(n, n))


def weight_matrix(graph, directed):
    weights = np.full(graph.shape, np.inf)
    tails = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    np.minimum.at(weights, (tails, graph.indices), graph.data)
    return weights if directed else np.minimum(weights, weights.T)


def oracle(graph, directed=True):
    distances = weight_matrix(graph, directed)
    np.fill_diagonal(distances, 0)
    for k in range(len(distances)):
        np.minimum(distances, distances[:, k, None] + distances[k], out=distances)
    return distances


def assert_shortest_tree(graph, directed, distances, predecessors, sources):
    """Each last edge is real and adds up, and following them leads back to the source."""
    rows, columns = np.indices(distances.shape)
    reached = np.isfinite(distances) & (columns != sources[:, None])
    np.testing.assert_array_equal(predecessors == -9999, ~reached)
    parents = np.where(reached, predecessors, sources[:, None])
    through = distances[rows, parents] + weight_matrix(graph, directed)[parents, columns]
    np.testing.assert_allclose(through[reached], distances[reached], rtol=1e-12)
    for _ in range(distances.shape[1].bit_length()):
        parents = parents[rows, parents]
    assert (parents == sources[:, None]).all()
