"""Johnson's reweighting, which lets every method take negative weights."""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.paths.graph import Graph
from emknn.kernels import kernels


def remove_negative_weights(graph: Graph, directed: bool) -> tuple[Graph, NDArray]:
    """The graph with the weights w + p[tail] - p[head], none negative, and the potentials p.

    The same paths are shortest, and a distance from s to t has grown by p[s] - p[t].
    """
    from scipy.sparse.csgraph import NegativeCycleError

    if graph.weights.min() == -np.inf:
        raise ValueError("graph contains negative infinity")
    if not directed:
        raise NegativeCycleError("Negative cycle detected: a negative edge in an undirected graph")
    tails, potentials = graph.tails(), np.zeros(graph.n_vertices)
    # No path without a cycle is shorter than the sum of each vertex's lightest edge.
    lightest = np.zeros(graph.n_vertices)
    np.minimum.at(lightest, tails, graph.weights)
    floor = 2 * lightest.sum()  # doubled against rounding
    for _ in range(graph.n_vertices):
        if not kernels().lower_potentials(graph, potentials):
            weights = potentials[tails] + graph.weights - potentials[graph.heads]
            return graph._replace(weights=weights), potentials
        if potentials.min() < floor:
            break
    raise NegativeCycleError("Negative cycle detected")
