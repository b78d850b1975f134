"""Join the parts of a neighbour graph by straight edges, so that every geodesic is finite."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone

from emknn.backend.paths.graph import Graph
from emknn.backend.threads import cut

Edges = tuple[NDArray, NDArray, NDArray]  # tails, heads, weights

_LINKS_PER_SMALL_PART = 5
_CELLS_PER_BLOCK = 1 << 20


def label_parts(graph: Graph) -> NDArray:
    """(n,) the connected part of each vertex of a symmetric graph; part 0 is the largest."""
    matrix = csr_array((graph.weights, graph.heads, graph.starts), shape=(graph.n_vertices,) * 2)
    labels = connected_components(matrix, connection="strong")[1]  # needs no transpose
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


def bridge(graph: Graph, parts: NDArray, X: Any, search: Any, most_parts: int) -> Graph:
    """Join every two parts at their closest points, after merging them down to `most_parts`.

    `search` is a NearestNeighbors, of which only the settings are used.
    """
    while parts.max() >= most_parts:
        graph = _with_edges(graph, [_link_small_parts(parts, most_parts // 2, X, search)])
        parts = label_parts(graph)
    rows, ends = parts.argsort(kind="stable"), np.bincount(parts).cumsum()
    edges = []
    for part in range(len(ends) - 1):
        own, later = rows[ends[part - 1] if part else 0 : ends[part]], rows[ends[part] :]
        tails, heads, weights = _nearest(later, own, 1, X, search)
        closest = np.lexsort((weights, parts[later]))[ends[part:-1] - ends[part]]
        edges.append((tails[closest], heads[closest], weights[closest]))
    return _with_edges(graph, edges)


def _link_small_parts(parts: NDArray, n_large: int, X: Any, search: Any) -> Edges:
    """One row stands for each small part, and links to the nearest such rows or large parts."""
    stand_ins = np.unique(parts, return_index=True)[1][n_large:]
    targets = np.union1d(stand_ins, np.flatnonzero(parts < n_large))
    return _nearest(stand_ins, targets, min(1 + _LINKS_PER_SMALL_PART, len(targets)), X, search)


def _nearest(queries: NDArray, targets: NDArray, k: int, X: Any, search: Any) -> Edges:
    """An edge from each row in `queries` to each of its k nearest in `targets`."""
    if search.metric == "precomputed":
        blocks = cut(len(queries), _CELLS_PER_BLOCK // len(targets))
        nearest = np.concatenate(
            [X[np.ix_(queries[b], targets)].argpartition(k - 1)[:, :k].copy() for b in blocks]
        )
        weights = X[queries[:, None], targets[nearest]]
    else:
        weights, nearest = clone(search).fit(X[targets]).kneighbors(X[queries], k)
    return queries.repeat(k), targets[nearest.ravel()], weights.ravel()


def _with_edges(graph: Graph, edges: list[Edges]) -> Graph:
    columns = zip((graph.tails(), graph.heads, graph.weights), *edges, strict=True)
    tails, heads, weights = map(np.concatenate, columns)
    return Graph.from_edges(graph.n_vertices, tails, heads, weights, both_ways=True)
