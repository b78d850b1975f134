"""Map and merge over the row partitions of a Dask collection. Dask is imported only if given one.

A local array or memory map counts as a single partition that is worked on in place, so code
written against `Partitions` serves all three.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike

from emknn.backend.threads import default_threads

Result = TypeVar("Result")

_MERGED_AT_ONCE = 8


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, frame or series."""
    cls = type(X)
    return cls is not np.ndarray and hasattr(cls, "__dask_graph__") and hasattr(cls, "to_delayed")


def as_dask_array(X: Any) -> Any:
    """A Dask collection as a Dask array whose chunks hold whole rows."""
    array = X.to_dask_array() if hasattr(type(X), "to_dask_array") else X
    if array.ndim == 2 and np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _with_known_sizes(X: Any) -> Any:
    array = as_dask_array(X)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def check_length(column: Any, n: int) -> None:
    if column.shape[0] != n:
        raise ValueError(f"Expected a value for each of {n} rows, got {column.shape[0]}")


def worker_threads() -> int:
    """The threads due to one Dask task: its worker's, shared among the tasks now running."""
    if "distributed" not in sys.modules:
        return 1
    try:
        worker = sys.modules["distributed"].get_worker().state
    except ValueError:  # a local scheduler, which already runs a task on every CPU
        return 1
    return max(1, worker.nthreads // max(1, worker.executing_count))


def in_worker(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` with n_jobs=None meaning this task's share of threads."""
    with default_threads(worker_threads()):
        return function(*arguments)


def _shared(value: Any) -> Any:
    """`value` as one task, so that it reaches each worker once and is never hashed."""
    from dask import delayed

    return delayed(partial(_identity, value), name=f"emknn-{uuid4().hex}")()


def _identity(value: Any) -> Any:
    return value


def _merge_all(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    return reduce(merge, results)


def _apply_to_list(function: Callable[[list], Any], *results: Any) -> Any:
    return in_worker(function, list(results))


class Partitions:
    """X and any columns with a row for each of its rows (or None), cut at the same places.

    Functions are called as function(first_row, X_part, *column_parts) on local arrays, and never
    on an empty partition. Finding unknown chunk sizes costs one pass, here.
    """

    def __init__(self, X: Any, *columns: Any) -> None:
        self.distributed = is_dask(X)
        self.X = _with_known_sizes(X) if self.distributed else X
        self.shape: tuple[int, ...] = self.X.shape
        self.columns = [None if column is None else self._align(column) for column in columns]
        self._tasks: list[tuple] = []
        if self.distributed:
            sizes = self.X.chunks[0]
            pieces = [
                [None] * len(sizes) if array is None else array.to_delayed().ravel()
                for array in (self.X, *self.columns)
            ]
            parts = zip(accumulate(sizes, initial=0), *pieces, strict=False)
            self._tasks = [part for part, size in zip(parts, sizes, strict=True) if size]

    def _align(self, column: Any) -> Any:
        if is_dask(column):
            column = _with_known_sizes(column) if self.distributed else np.asarray(column)
        check_length(column, self.shape[0])
        if not self.distributed:
            return column
        chunks = (self.X.chunks[0], *column.shape[1:])
        if is_dask(column):
            return column.rechunk(chunks)
        from dask.array import from_array

        return from_array(column, chunks, name=False).persist()  # sent once, not at every map

    def _delayed(self, function: Callable[..., Any]) -> list:
        from dask import delayed

        shared, run = _shared(function), delayed(in_worker)
        return [run(shared, *task) for task in self._tasks]

    def map(self, function: Callable[..., Result]) -> list[Result]:
        """Every partition's result, in row order. They come to the caller, so keep them small."""
        return self.gather(function, _identity)

    def gather(self, function: Callable[..., Any], finish: Callable[[list], Result]) -> Result:
        """finish(list of results), run on one worker; only its value comes to the caller."""
        if not self.distributed:
            return finish([function(0, self.X, *self.columns)])
        from dask import delayed

        return delayed(_apply_to_list)(_shared(finish), *self._delayed(function)).compute()

    def merge(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """The results merged in row order, by a fixed tree on the workers.

        `merge` must not change its arguments: a task may run twice.
        """
        if not self.distributed:
            return function(0, self.X, *self.columns)
        from dask import delayed

        level, merge_all = self._delayed(function), delayed(partial(_merge_all, merge))
        while len(level) > 1:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [merge_all(*level[start : start + _MERGED_AT_ONCE]) for start in starts]
        return level[0].compute()

    def take(self, indices: Sequence[int] | np.ndarray) -> Any:
        """Those rows of X, as a local array. `indices` must be sorted."""
        pieces = self.map(partial(_take_rows, np.asarray(indices, np.int64)))
        if hasattr(pieces[0], "tocsr"):
            return sys.modules["scipy.sparse"].vstack(pieces, format="csr")
        return np.concatenate(pieces)


def _take_rows(indices: np.ndarray, first_row: int, X: Any, *columns: Any) -> Any:
    low, high = np.searchsorted(indices, (first_row, first_row + X.shape[0]))
    return (X.tocsr() if hasattr(X, "tocsr") else X)[indices[low:high] - first_row]


def _apply_unless_empty(empty: np.ndarray, X: Any, function: Callable, *columns: Any) -> Any:
    return in_worker(function, X, *columns) if X.shape[0] else empty


def map_rows(
    function: Callable[..., np.ndarray],
    X: Any,
    *columns: Any,
    dtype: DTypeLike,
    width: int | None = None,
) -> Any:
    """A lazy Dask array of function(X_part, *column_parts): (n,), or (n, width).

    Nothing is computed, not even unknown chunk sizes. Columns are None or Dask arrays chunked like
    X, as in `Partitions.columns`.
    """
    from dask.array import blockwise

    X = as_dask_array(X)
    empty = np.empty((0,) if width is None else (0, width), dtype)
    arguments = [X, "ix"[: X.ndim], _shared(function), None]
    for position, column in enumerate(columns):
        arguments += [column, None if column is None else ("i", position)[: column.ndim]]
    return blockwise(
        partial(_apply_unless_empty, empty),
        "iw"[: empty.ndim],
        *arguments,
        name=f"emknn-rows-{uuid4().hex}",
        new_axes={} if width is None else {"w": width},
        concatenate=True,
        align_arrays=False,
        meta=empty,
    )
