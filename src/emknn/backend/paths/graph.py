"""The graph that the path kernels take, and every way of arriving at one."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import (
    LARGEST_INDEX,
    as_numbers,
    check_sparse_structure,
    contiguous,
    greatest,
    is_sparse,
)
from emknn.backend.memory import require_memory
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_CELLS_PER_BLOCK = 1 << 17
_ALWAYS_FEW_VERTICES = 4096  # to list the edges of, so that counting them first is a waste
_BYTES_PER_EDGE = 24  # a head and a weight, in the blocks and again once they are joined


class Graph(NamedTuple):
    """Vertex v has the edges starts[v] <= e < starts[v + 1], to heads[e] at the cost weights[e]."""

    starts: NDArray  # (n_vertices + 1,) int64
    heads: NDArray  # (n_edges,) int32
    weights: NDArray  # (n_edges,) float64

    @classmethod
    def from_edges(
        cls, n: int, tails: NDArray, heads: NDArray, weights: NDArray, both_ways: bool = False
    ) -> "Graph":
        """From an edge list. Loops are dropped, and of parallel edges the lightest is kept."""
        starts, heads, weights = _sorted_by_tail(n, tails, heads, weights, both_ways)
        kernels().merge_parallel_edges(starts, heads, weights, np.full(n, -1))
        return cls(starts, heads[: starts[-1]], weights[: starts[-1]])

    @classmethod
    def from_rows(cls, blocks: list[tuple[NDArray, NDArray, NDArray]]) -> "Graph":
        """From the (degrees, heads, weights) of consecutive blocks of vertices."""
        degrees, heads, weights = zip(*blocks, strict=True)
        starts = np.concatenate([(0,), *degrees]).cumsum()
        return cls(starts, np.concatenate(heads), np.concatenate(weights, dtype=np.float64))

    @property
    def n_vertices(self) -> int:
        return len(self.starts) - 1

    @property
    def n_edges(self) -> int:
        return len(self.heads)

    def degrees(self) -> NDArray:
        return self.starts[1:] - self.starts[:-1]

    def tails(self) -> NDArray:
        return np.arange(self.n_vertices, dtype=np.int32).repeat(self.degrees())

    def reversed(self) -> "Graph":
        return _sorted_by_tail(self.n_vertices, self.heads, self.tails(), self.weights, False)

    def undirected(self) -> "Graph":
        return Graph.from_edges(self.n_vertices, self.tails(), self.heads, self.weights, True)

    def renumbered(self, new_id: NDArray, reverse: bool = False) -> "Graph":
        ends = new_id.repeat(self.degrees()), new_id.take(self.heads)
        tails, heads = ends[::-1] if reverse else ends
        return Graph.from_edges(self.n_vertices, tails, heads, self.weights)


def _sorted_by_tail(
    n: int, tails: NDArray, heads: NDArray, weights: NDArray, both_ways: bool
) -> Graph:
    size = len(tails) * (1 + both_ways)
    graph = Graph(np.zeros(n + 2, np.int64), np.empty(size, np.int32), np.empty(size))
    ends = contiguous(tails, np.int32), contiguous(heads, np.int32)
    kernels().sort_edges(*ends, contiguous(weights, np.float64), both_ways, *graph)
    return Graph(graph.starts[:-1], graph.heads, graph.weights)


def invert(permutation: NDArray) -> NDArray:
    inverse = np.empty(len(permutation), np.int32)
    inverse[permutation] = np.arange(len(permutation), dtype=np.int32)
    return inverse


def read_graph(matrix: Any, n_jobs: int | None) -> Graph:
    """Read a sparse, masked or dense matrix as SciPy does. The result may share its arrays."""
    if not (is_sparse(matrix) or isinstance(matrix, np.ma.MaskedArray)):
        matrix = as_numbers(matrix, "graph")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"graph must be 2-D, of shape (N, N), got shape {matrix.shape}")
    if not 0 < matrix.shape[0] < LARGEST_INDEX:
        raise ValueError(f"graph must have 1 to 2^31 - 2 vertices, got shape {matrix.shape}")
    return _read_sparse(matrix) if is_sparse(matrix) else _read_dense(matrix, n_jobs)


def _read_sparse(matrix: Any) -> Graph:
    """Every stored value but infinity is an edge, zero included."""
    check_sparse_structure(matrix, "graph")
    matrix = matrix.tocsr()
    size = matrix.indptr[-1]
    graph = Graph(
        contiguous(matrix.indptr, np.int64),
        contiguous(matrix.indices[:size], np.int32),
        contiguous(as_numbers(matrix.data[:size], "graph"), np.float64),
    )
    largest = greatest(graph.weights) if size else 0
    if math.isnan(largest):
        raise ValueError("graph contains NaN: leave a missing edge out, or make it infinite")
    if largest < np.inf:
        return graph
    finite = np.flatnonzero(graph.weights < np.inf)
    return Graph(finite.searchsorted(graph.starts), graph.heads[finite], graph.weights[finite])


def _read_dense(matrix: NDArray, n_jobs: int | None) -> Graph:
    """Infinity and NaN are no edge; nor are masked entries or, without a mask, exact zeros."""
    n, masked = len(matrix), isinstance(matrix, np.ma.MaskedArray)
    values = as_numbers(np.ma.getdata(matrix), "graph") if masked else matrix
    columns = np.arange(n, dtype=np.int32)

    def is_edge(rows: slice) -> NDArray:
        present = ~np.ma.getmaskarray(matrix[rows]) if masked else values[rows] != 0
        return np.asarray(present & (values[rows] < np.inf))

    def read_rows(rows: slice) -> tuple[NDArray, NDArray, NDArray]:
        present = is_edge(rows)
        heads = np.tile(columns, len(present))[present.ravel()]
        return present.view(np.uint8).sum(axis=1, dtype=np.int32), heads, values[rows][present]

    blocks = cut(n, _CELLS_PER_BLOCK // n)
    if n > _ALWAYS_FEW_VERTICES:
        n_edges = sum(run_blocks(lambda rows: int(is_edge(rows).sum()), blocks, n_jobs))
        way_out = "leave out the long edges that no shortest path uses"
        require_memory(n_edges * _BYTES_PER_EDGE, f"Listing {n_edges:,} edges", way_out)
    return Graph.from_rows(run_blocks(read_rows, blocks, n_jobs))
