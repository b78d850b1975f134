"""The search of sparse rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from emknn.backend.checks import csr_parts, is_sparse
from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.postings import LANE_ADVANTAGE, Postings
from emknn.backend.neighbors.request import Found, Request
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_MOST_QUERIES = 1024

Fill = Callable[[slice, Any, NDArray | None], None]  # a block of queries, to keepers or a matrix


class SparseIndex:
    def __init__(self, X: Any, metric: Metric) -> None:
        self.X, self.metric, self.core = X, metric, kernels(X.dtype)
        self.rows, self.row_sizes = self._compress(csr_parts(X))
        self.postings: Postings | None = None

    @cached_property
    def in_float64(self) -> "SparseIndex":
        return SparseIndex(self.X.astype(np.float64), self.metric)

    def _compress(self, parts: tuple[NDArray, NDArray, NDArray]) -> tuple[Any, NDArray]:
        """The sizes are padded with zeros, to be read in whole vectors."""
        n, rows = len(parts[0]) - 1, self.core.Compressed(*parts)
        sizes = np.zeros(n + self.core.rows_tested_together)
        rows.fill_sizes(self.metric.code, sizes[:n])
        return rows, sizes

    def _by_lists(self, judge: Any, queries: Any, n_jobs: int | None) -> tuple[Fill, float]:
        postings = self.postings = self.postings or Postings(self.X, n_jobs)
        n, count, terms = self.X.shape[0], queries.shape[0], postings.terms(queries)
        products, common_products = postings.lists.count_products(terms[1], postings.longest_rare)
        cycles, common = 500 + 4 * products / count + n, None
        if self.metric.from_products and count >= 2 * self.core.query_lanes:
            saved = common_products / count - n / 2
            if saved > 0 and saved > postings.common_entries / LANE_ADVANTAGE:
                cycles, common = cycles / 4, postings.common_rows()
        search = self.core.SparseSearch(
            judge, postings.lists, postings.longest_rare, common, self.core.Compressed(*terms)
        )
        return lambda block, keepers, out: search.run(block.start, block.stop, keepers, out), cycles

    def _by_merging(self, judge: Any, queries: Any) -> tuple[Fill, float]:
        n = self.X.shape[0]

        def fill(block: slice, keepers: Any, out: NDArray | None) -> None:
            distances = np.empty((block.stop - block.start, n)) if out is None else out
            judge.merge_all(block.start, distances)
            if keepers is not None:
                kernels(np.float64).keep_from_matrix(keepers, distances)

        per_entry = 60 if self.metric.code == Code.MINKOWSKI else 10
        return fill, 300 * n + per_entry * (self.X.nnz + n * queries.nnz / queries.shape[0])

    def _prepare(self, queries: Any, n_jobs: int | None) -> tuple[Fill, float, Any]:
        """How to fill a block, a query's cost in cycles, and the build whose keepers it takes."""
        if queries.dtype.itemsize > self.X.dtype.itemsize:
            return self.in_float64._prepare(queries, n_jobs)
        if not is_sparse(queries) or queries.dtype != self.X.dtype:
            queries = csr_array(queries, dtype=self.X.dtype)
        judge = self.core.SparseJudge(
            self.rows, self.row_sizes, *self._compress(csr_parts(queries)), self.metric
        )
        if self.metric.code in (Code.CHEBYSHEV, Code.MINKOWSKI):
            return *self._by_merging(judge, queries), kernels(np.float64)
        return *self._by_lists(judge, queries, n_jobs), self.core

    def search(self, queries: Any, request: Request) -> Found:
        fill, cycles, core = self._prepare(queries, request.n_jobs)
        count = queries.shape[0]
        multiple = self.core.query_lanes if count >= 2 * self.core.query_lanes else 1
        size = request.block_size(count, cycles, multiple, _MOST_QUERIES, multiple)
        return request.collect(lambda keepers, block: fill(block, keepers, None), core, count, size)

    def fill_distances(self, queries: Any, out: NDArray, n_jobs: int | None) -> None:
        fill, cycles, _ = self._prepare(queries, n_jobs)

        def fill_block(block: slice) -> None:
            exact = out[block] if out.dtype == np.float64 else np.empty(out[block].shape)
            fill(block, None, exact)
            if out.dtype != np.float64:
                out[block] = exact

        n, lanes = out.shape[1], self.core.query_lanes
        most = max(lanes, (1 << 17) // n)
        size = Request(0, n_jobs=n_jobs).block_size(len(out), cycles + 6 * n, lanes, most, lanes)
        run_blocks(fill_block, cut(len(out), size), n_jobs)
