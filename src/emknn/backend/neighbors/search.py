"""`knn`, and the index behind it and the estimators."""

from dataclasses import replace
from functools import partial
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_count, as_csr, is_sparse
from emknn.backend.memory import require_memory
from emknn.backend.neighbors.dense import DenseIndex
from emknn.backend.neighbors.direct import search_directly
from emknn.backend.neighbors.matrix import MeasuredIndex, PrecomputedIndex
from emknn.backend.neighbors.metrics import Metric, Resolved, plain_metric, resolve_metric
from emknn.backend.neighbors.pieces import is_out_of_core, pieces_of, search_pieces
from emknn.backend.neighbors.plan import ALGORITHMS
from emknn.backend.neighbors.remapped import RemappedIndex, Remapping
from emknn.backend.neighbors.request import Found, Request
from emknn.backend.neighbors.rows import as_dense, as_rows, as_table, check_same_width, is_ready
from emknn.backend.partitions import is_dask
from emknn.backend.threads import check_n_jobs

_LIKELY_TREE_WIDTH = 6
_QUERIES_PREPARED_FOR = 4096
_DENSE = DenseIndex, RemappedIndex


class NeighborIndex:
    """Rows that can be searched many times. `metric` is None if they are precomputed distances."""

    def __init__(self, X: Any, metric: Resolved | None, algorithm: str, n_jobs: int | None) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {ALGORITHMS}, got {algorithm!r}")
        check_n_jobs(n_jobs)
        self.metric, self.algorithm, (self.n, self.width) = metric, algorithm, X.shape
        self.inner: Any = None
        if is_out_of_core(X):
            self.X = X  # checked piece by piece, as it is searched
        elif callable(metric):  # it has its own rules, and may take NaN
            self.X = as_csr(X) if is_sparse(X) else X
            self.inner = MeasuredIndex(self.X, metric)
        else:
            self.X = as_rows(X, "X", n_jobs)
            self.inner = self._index_of(self.X, metric, n_jobs)
        if metric is None and self.n != self.width:
            raise ValueError(f"precomputed distances must be square, got shape {X.shape}")

    def _index_of(self, X: Any, metric: Metric | Remapping | None, n_jobs: int | None) -> Any:
        if metric is None:
            return PrecomputedIndex(X)
        if isinstance(metric, Remapping):
            inner = resolve_metric(metric.inner, X, {})
            placed = NeighborIndex(metric.place(X), inner, self.algorithm, n_jobs)
            return RemappedIndex(placed, metric)
        if not is_sparse(X):
            return DenseIndex(X, metric, self.algorithm)
        if metric.weights is not None:
            require_memory(
                8 * self.n * self.width, "dense X", "scale the columns instead of weighting"
            )
            return DenseIndex(X.toarray(), metric, self.algorithm)
        from emknn.backend.neighbors.sparse import SparseIndex  # imports SciPy

        return SparseIndex(X, metric)

    def prepare(self, k: int, n_jobs: int | None) -> None:
        """Build now where a tree is likely, as a first query without one would be far slower."""
        if isinstance(self.inner, DenseIndex) and self.width <= _LIKELY_TREE_WIDTH:
            self.inner.replan(_QUERIES_PREPARED_FOR, self.inner.X[:1], Request(k, n_jobs=n_jobs))

    def nearest(self, queries: Any, k: Any, n_jobs: int | None, k_name: str = "k") -> Found:
        """The k nearest rows to each query or, without queries, to each row, itself aside."""
        k, available = as_count(k, k_name), self.n - (queries is None)
        if k > available:
            but = " besides the row itself" if queries is None else ""
            raise ValueError(
                f"{k} neighbours were asked for, but n_samples = {self.n}: "
                f"there are only {available} rows{but}"
            )
        return self._answer(queries, Request(k, inf, None, n_jobs))

    def within(self, queries: Any, radius: Any, n_jobs: int | None) -> Found:
        """Likewise all rows at a distance of at most `radius`."""
        if not isinstance(radius, Real) or np.isnan(float(radius)):
            raise ValueError(f"radius must be a number, got {radius!r}")
        return self._answer(queries, Request(0, float(radius), n_jobs=n_jobs))

    def _answer(self, queries: Any, request: Request) -> Found:
        if queries is None:
            return self.search(self.X, replace(request, own_rows=np.arange(self.n)))
        inner = self.inner
        if type(inner) is DenseIndex and is_ready(queries, inner.X.dtype, self.width):
            return inner.search_alike(queries, request)
        queries = as_table(queries, "queries")
        check_same_width(queries, "queries", self.width)
        return self.search(queries, request)

    def search(self, queries: Any, request: Request) -> Found:
        if is_out_of_core(queries) or (is_sparse(queries) and isinstance(self.inner, _DENSE)):
            return self._search_in_batches(queries, request)
        if queries is not self.X and (is_sparse(queries) or not callable(self.metric)):
            queries = as_rows(queries, "queries", request.n_jobs)
        if self.inner is not None:
            return self.inner.search(queries, request)
        if self.metric is None:
            return PrecomputedIndex(queries).search(queries, request)
        search = partial(_search_once, self.metric, self.algorithm)
        return search_pieces(search, self.X, queries, request)

    def _search_in_batches(self, queries: Any, request: Request) -> Found:
        """For queries too large to hold at once as a dense array."""
        distances, rows = request.empty_answer(queries.shape[0])
        if is_sparse(queries):
            queries = as_rows(queries, "queries", request.n_jobs)
        for piece in pieces_of(queries):
            some = queries[piece].compute() if is_dask(queries) else queries[piece]
            some = as_dense(some) if is_sparse(queries) else some
            distances[piece], rows[piece] = self.search(some, request.for_queries(piece))
        return distances, rows


def _search_once(metric: Any, algorithm: str, X: Any, queries: Any, request: Request) -> Found:
    return NeighborIndex(X, metric, algorithm, request.n_jobs).search(queries, request)


def knn(
    X: Any,
    queries: Any = None,
    k: int = 5,
    metric: Any = "euclidean",
    *,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    **metric_params: Any,
) -> tuple[NDArray, NDArray]:
    """The k rows of X nearest to each query, exactly, ordered by (distance, index).

    Parameters
    ----------
    X : (n, d) array, sparse matrix, memory map or Dask array
    queries : (m, d) array or sparse matrix, optional
        Without them, each row of X gets its neighbours but itself.
    k : int
    metric : str or callable
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski" (with `p` and `w`),
        "seuclidean" (with `V`), "cosine", "inner_product" (the distance is minus the product),
        "mahalanobis" (with `VI`), "correlation", "haversine" or "precomputed". Any other goes to
        SciPy's `cdist`.
    algorithm : "auto", "brute" or "kd_tree"
        Changes the speed, never the answer.

    Returns
    -------
    distances : (m, k) float64
    indices : (m, k) int64
    """
    plain = plain_metric(metric, metric_params)
    if plain and algorithm in ("auto", "brute"):
        check_n_jobs(n_jobs)
        if found := search_directly(X, queries, k, plain, n_jobs):
            return found
    X = as_table(X, "X")
    resolved = None if metric == "precomputed" else resolve_metric(metric, X, metric_params)
    if callable(resolved) and not is_out_of_core(X):
        X = as_rows(X, "X", n_jobs)
    return NeighborIndex(X, resolved, algorithm, n_jobs).nearest(queries, k, n_jobs)
