"""The index over sparse rows: their transpose, a list of rows for each column."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import csr_parts, cut_by_entries
from emknn.backend.threads import run_blocks, thread_count
from emknn.kernels import kernels

# A vector of queries does a column's products about this many times faster than its list does,
# whether or not they hold the column; so it pays once one row in so many does.
LANE_ADVANTAGE = 8
_ALWAYS_FEW_COLUMNS = 1 << 18
_LEAST_ENTRIES_SHARED = 1 << 16
_SHORTEST_ROWS_SHARED = 32
_MOST_PARTS = 4  # as each reads every row


class Postings:
    """A column is *common* if its list is longer than `longest_rare`."""

    def __init__(self, X: Any, n_jobs: int | None) -> None:
        self.X, self.core, (n, width) = X, kernels(X.dtype), X.shape
        self.longest_rare, self.used_columns = n // LANE_ADVANTAGE, None
        if width > max(4 * X.nnz, _ALWAYS_FEW_COLUMNS):  # hashed features: number those in use
            used = np.sort(np.append(csr_parts(X)[1], np.int32(0)))  # 0, so that there is one
            self.used_columns = used[np.append(True, used[1:] != used[:-1])]  # np.unique is slower
            width = len(self.used_columns) + 1
        starts, columns, values = self.terms(X)
        rows = self.core.Compressed(starts, columns, values)
        ends = np.zeros(width + 2, np.int64)
        rows.start_lists(ends[1:])
        lists = np.empty_like(columns), np.empty_like(values)
        # Threads take columns, not rows, or they would write to the same cache lines.
        shared = X.nnz > max(_LEAST_ENTRIES_SHARED, _SHORTEST_ROWS_SHARED * n)
        parts = min(thread_count(n_jobs), _MOST_PARTS) if shared else 1
        shares = cut_by_entries(ends[1:], X.nnz // parts + 1)
        run_blocks(lambda s: rows.transpose(s.start, s.stop, ends[1:], *lists), shares, n_jobs)
        self.starts = ends[:-1]  # each list now ends where the next starts
        self.lists = self.core.Compressed(self.starts, *lists)

    def terms(self, matrix: Any) -> tuple[NDArray, NDArray, NDArray]:
        """CSR parts, numbered as the lists are. Columns not in use share a last, empty list."""
        starts, columns, values = csr_parts(matrix)
        if self.used_columns is None:
            return starts, columns, values
        numbers = np.empty_like(columns)
        self.core.number_columns(self.used_columns, columns, numbers)
        return starts, numbers, values

    @cached_property
    def common_columns(self) -> NDArray:
        return np.flatnonzero(self.starts[1:] - self.starts[:-1] > self.longest_rare)

    @cached_property
    def common_entries(self) -> int:
        return int((self.starts[self.common_columns + 1] - self.starts[self.common_columns]).sum())

    def common_rows(self) -> tuple[Any, NDArray, int]:
        """The common columns of X; each column's number among them, or -1; and their count."""
        numbers = np.full(len(self.starts) - 1, -1, np.int32)
        numbers[self.common_columns] = np.arange(len(self.common_columns))
        starts, size = np.empty(self.X.shape[0] + 1, np.int64), self.common_entries + 1
        parts = starts, np.empty(size, np.int32), np.empty(size, self.X.dtype)
        self.core.Compressed(*self.terms(self.X)).renumber(numbers, *parts)
        return self.core.Compressed(*parts), numbers, len(self.common_columns)
