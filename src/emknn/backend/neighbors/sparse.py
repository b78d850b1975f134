"""The index over sparse rows: their transpose, a list of rows for each column."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from emknn.backend.checks import csr_parts, is_sparse
from emknn.backend.memory import aligned_empty
from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.request import Found, Request
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

# A vector of queries does a column's products about this many times faster than its list does,
# whether or not they hold the column; so it pays once one row in so many does.
_LANE_ADVANTAGE = 8
_CHUNK_ROWS_BY_LANES, _CHUNK_ROWS_BY_LISTS = 4096, 16384
_MOST_QUERIES = 256

Fill = Callable[[slice, Any, NDArray | None], None]  # a block of queries, to keepers or a matrix


class SparseIndex:
    def __init__(self, X: Any, metric: Metric) -> None:
        self.X, self.metric, self.core = X, metric, kernels(X.dtype)
        self.rows, self.row_squares = self._compress(X)
        # Where columns outnumber entries (hashed features), number only those in use.
        self.used_columns = np.unique(X.indices) if X.shape[1] > max(X.nnz, 1 << 16) else None

    @cached_property
    def in_float64(self) -> "SparseIndex":
        return SparseIndex(self.X.astype(np.float64), self.metric)

    def _compress(self, matrix: Any) -> tuple[Any, NDArray]:
        rows, squares = self.core.Compressed(*csr_parts(matrix)), np.empty(matrix.shape[0])
        rows.squared_norms(squares)
        return rows, squares

    def _terms(self, matrix: Any) -> tuple[NDArray, NDArray, NDArray]:
        """CSR parts, numbered as the lists are. Columns not in use share a last, empty list."""
        starts, columns, values = csr_parts(matrix)
        if self.used_columns is not None:
            places = np.searchsorted(self.used_columns, columns)
            known = np.append(self.used_columns, np.int32(-1))[places] == columns
            columns = np.where(known, places, len(self.used_columns)).astype(np.int32)
        return starts, columns, values

    @cached_property
    def lists(self) -> tuple[Any, NDArray, NDArray]:
        """X by column; each column's length; and its number among the common ones, or -1."""
        starts, columns, values = self._terms(self.X)
        width = self.X.shape[1] if self.used_columns is None else len(self.used_columns) + 1
        lengths = np.bincount(columns, minlength=width)
        list_starts = np.concatenate([[0], np.cumsum(lengths)])
        rows, by_column = np.empty_like(columns), np.empty_like(values)
        self.core.Compressed(starts, columns, values).transpose(list_starts.copy(), rows, by_column)
        common = lengths * _LANE_ADVANTAGE > self.X.shape[0]
        numbers = np.where(common, np.cumsum(common) - 1, -1).astype(np.int32)
        return self.core.Compressed(list_starts, rows, by_column), lengths.astype(np.int32), numbers

    @cached_property
    def floor_terms(self) -> tuple[NDArray, NDArray]:
        """The slopes and offsets of `SparseSearch`."""
        squares = np.pad(self.row_squares, (0, 16))
        slopes, offsets = np.ones_like(squares), np.zeros_like(squares)
        if self.metric.code == Code.COSINE:
            np.sqrt(squares, out=slopes, where=squares >= 1e-280)
        elif self.metric.code != Code.INNER_PRODUCT:
            offsets = squares * (1 - 1e-6) / 2
        return slopes, offsets

    def _common_rows(self, numbers: NDArray, entries: int) -> Any:
        starts = np.empty(self.X.shape[0] + 1, np.int64)
        parts = starts, np.empty(entries + 1, np.int32), np.empty(entries + 1, self.X.dtype)
        self.core.Compressed(*self._terms(self.X)).renumber(numbers, *parts)
        return self.core.Compressed(*parts)

    def _by_products(self, judge: Any, queries: Any) -> tuple[Fill, float]:
        (postings, lengths, numbers), terms = self.lists, self._terms(queries)
        (n, _), count, lanes = self.X.shape, queries.shape[0], self.core.query_lanes
        products = lengths[terms[1]]
        cycles, by_lanes, common_count = 3 * products.sum() / count + n, False, 0
        if count >= 2 * lanes:
            common = numbers >= 0
            common_count, common_entries = int(common.sum()), int(lengths[common].sum())
            saved = products[common[terms[1]]].sum() / count
            by_lanes = saved > common_entries / _LANE_ADVANTAGE + n / 2
        common_rows = self._common_rows(numbers, common_entries) if by_lanes else None
        search = self.core.SparseSearch(
            judge, postings, numbers, common_rows, self.core.Compressed(*terms), *self.floor_terms
        )
        shape = (lanes, _CHUNK_ROWS_BY_LANES) if by_lanes else (1, _CHUNK_ROWS_BY_LISTS)

        def fill(block: slice, keepers: Any, out: NDArray | None) -> None:
            table = aligned_empty((common_count, lanes), np.float64) if by_lanes else None
            dots = aligned_empty((shape[0], min(shape[1], n + -n % 16) + 24), np.float64)
            cursors = np.zeros(terms[0][block.stop] - terms[0][block.start] + 1, np.int64)
            search.run(block.start, block.stop, keepers, out, table, dots, cursors)

        return fill, cycles / (4 if by_lanes else 1)

    def _by_merging(self, judge: Any, queries: Any) -> tuple[Fill, float]:
        n = self.X.shape[0]

        def fill(block: slice, keepers: Any, out: NDArray | None) -> None:
            distances = np.empty((block.stop - block.start, n)) if out is None else out
            judge.merge_all(block.start, distances)
            if keepers is not None:
                kernels(np.float64).keep_from_matrix(keepers, distances)

        per_entry = 60 if self.metric.code == Code.MINKOWSKI else 10
        return fill, 300 * n + per_entry * (self.X.nnz + n * queries.nnz / queries.shape[0])

    def _prepare(self, queries: Any) -> tuple[Fill, float, Any]:
        """How to fill a block, a query's cost in cycles, and the build whose keepers it takes."""
        if queries.dtype.itemsize > self.X.dtype.itemsize:
            return self.in_float64._prepare(queries)
        if not is_sparse(queries) or queries.dtype != self.X.dtype:
            queries = csr_array(queries, dtype=self.X.dtype)
        judge = self.core.SparseJudge(
            self.rows, self.row_squares, *self._compress(queries), self.metric
        )
        if self.metric.from_products:
            return *self._by_products(judge, queries), self.core
        return *self._by_merging(judge, queries), kernels(np.float64)

    def search(self, queries: Any, request: Request) -> Found:
        fill, cycles, core = self._prepare(queries)
        count = queries.shape[0]
        multiple = self.core.query_lanes if count >= 2 * self.core.query_lanes else 1
        size = request.block_size(count, cycles, multiple, _MOST_QUERIES, multiple)
        return request.collect(lambda keepers, block: fill(block, keepers, None), core, count, size)

    def fill_distances(self, queries: Any, out: NDArray, n_jobs: int | None) -> None:
        fill, cycles, _ = self._prepare(queries)

        def fill_block(block: slice) -> None:
            exact = out[block] if out.dtype == np.float64 else np.empty(out[block].shape)
            fill(block, None, exact)
            if out.dtype != np.float64:
                out[block] = exact

        size = Request(0, n_jobs=n_jobs).block_size(
            len(out), cycles + 10 * out.shape[1], 32, 64, 32
        )
        run_blocks(fill_block, cut(len(out), size), n_jobs)
