"""`knn` without an index: for a small job, or a few queries, one would not repay its building."""

from functools import partial, reduce
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.copies import has_many_copies
from emknn.backend.neighbors.metrics import Metric
from emknn.backend.neighbors.pieces import merge_found
from emknn.backend.neighbors.request import Found
from emknn.backend.neighbors.rows import as_rows, exact_dtype, is_ready
from emknn.backend.neighbors.views import view_for
from emknn.backend.threads import cut, run_blocks, thread_count
from emknn.kernels import kernels

_SMALL_JOB_CYCLES = 8e5
_MOST_PART_CYCLES = 1e8  # Ctrl-C is seen between parts
_STRETCH_BYTES = 1 << 20  # checked and then scanned while still in the cache


def search_directly(
    X: Any, queries: Any, k: Any, metric: Metric, n_jobs: int | None
) -> Found | None:
    """None if an index would pay, and for any input that must first be converted or refused."""
    own, points = queries is None, X if queries is None else queries
    if not (_is_table(X) and _is_table(points) and type(k) is int):
        return None
    (n, d), (m, width) = X.shape, points.shape
    if width != d or not 0 < k <= n - own:
        return None
    dtype = exact_dtype(X) if X.dtype is points.dtype else max(exact_dtype(X), exact_dtype(points))
    core = kernels(dtype)
    cycles = (m + 4) * n * (3 + d) / core.lanes + m * (k + 3) * (80 + d)
    if cycles < _SMALL_JOB_CYCLES:
        keepers = core.Keepers(m, k, inf, np.arange(n) if own else None)
        X = _checked(X, "X", dtype)
        _scan(core, keepers, X, 0, X if own else _checked(points, "queries", dtype), metric)
        return keepers.drain()
    if own or m > 16 + 4 * core.lanes or (m > 4 and has_many_copies(X)):
        return None
    points = _checked(points, "queries", dtype)

    def search(part: int) -> Found:
        first, last = n * part // parts, n * (part + 1) // parts
        keepers = core.Keepers(m, k, inf, None)
        for stretch in cut(last - first, max(_STRETCH_BYTES // (d * dtype.itemsize), 128, k)):
            rows = _checked(X[first:last][stretch], "X", dtype)
            _scan(core, keepers, rows, first + stretch.start, points, metric)
        return keepers.drain()

    parts = min(max(thread_count(n_jobs), int(cycles / _MOST_PART_CYCLES)), max(n // (4 * k), 1))
    return reduce(partial(merge_found, k), run_blocks(search, range(parts), n_jobs))


def _is_table(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _checked(X: NDArray, name: str, dtype: np.dtype) -> NDArray:
    return X if is_ready(X, dtype, X.shape[1]) else as_rows(X, name, 1).astype(dtype, copy=False)


def _scan(
    core: Any, keepers: Any, X: NDArray, first_row: int, queries: NDArray, metric: Metric
) -> None:
    judge = core.Judge(keepers, core.DenseRows(X, None, metric, first_row), queries)
    if metric.angular:
        view = view_for(X, metric, 1)
        view.show(judge, queries)
        X = view.place_rows(X)
    core.scan_rows(judge, X, None)
