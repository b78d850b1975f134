"""Neighbours from distances that are given, or that another library computes block by block."""

from typing import Any

import numpy as np

from emknn.backend.checks import contiguous, is_sparse
from emknn.backend.neighbors.metrics import Measure
from emknn.backend.neighbors.request import Found, Request
from emknn.kernels import kernels

_DISTANCES_PER_BLOCK = 1 << 20
_TERMS_PER_BLOCK = 350_000, 100_000_000


class MeasuredIndex:
    def __init__(self, X: Any, measure: Measure) -> None:
        self.X, self.measure = X, measure

    def search(self, queries: Any, request: Request) -> Found:
        def fill(keepers: Any, block: slice) -> None:
            distances = contiguous(self.measure(queries[block], self.X), np.float64)
            kernels(np.float64).keep_from_matrix(keepers, distances)

        count = queries.shape[0]
        return request.collect(fill, kernels(np.float64), count, queries_per_block(count, self.X))


def queries_per_block(count: int, X: Any) -> int:
    """For another library to measure against X: a few blocks, neither short nor long."""
    least, most = (terms // (X.size + 1) for terms in _TERMS_PER_BLOCK)
    return max(1, min(max(-(-count // 4), least), most, _DISTANCES_PER_BLOCK // X.shape[0]))


def check_distances(distances: Any) -> None:
    if (distances.data if is_sparse(distances) else distances).min(initial=0) < 0:
        raise ValueError("Negative values in data passed as precomputed distances")


class PrecomputedIndex:
    """Each query is its distances to the rows. If sparse, only stored entries are candidates."""

    def __init__(self, X: Any) -> None:
        check_distances(X)
        self.X = X

    def search(self, queries: Any, request: Request) -> Found:
        if queries is not self.X:
            check_distances(queries)
        core, (count, n) = kernels(queries.dtype), queries.shape
        if is_sparse(queries):
            _check_enough_entries(queries, request)
            starts, rows = (
                contiguous(queries.indptr, np.int64),
                contiguous(queries.indices, np.int64),
            )

        def fill(keepers: Any, block: slice) -> None:
            if is_sparse(queries):
                core.keep_from_lists(keepers, starts[block.start :], rows, queries.data)
            else:
                core.keep_from_matrix(keepers, queries[block])

        return request.collect(fill, core, count, max(32, _DISTANCES_PER_BLOCK // n))


def _check_enough_entries(graph: Any, request: Request) -> None:
    entries = np.diff(graph.indptr)
    if request.own_rows is not None:
        owners = np.repeat(np.arange(len(entries)), entries)
        entries[owners[graph.indices == request.own_rows[owners]]] -= 1
    if entries.min() < request.k:
        raise ValueError(
            f"{request.k} neighbors per samples are required, but row {entries.argmin()} of the "
            f"precomputed graph has only {entries.min()}"
        )
