"""Check the rows to be compared, and choose the dtype that holds them exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import (
    FLOAT32,
    FLOAT64,
    LARGEST_INDEX,
    as_numbers,
    cached_blocks,
    canonical_csr,
    check_finite,
    check_matrix_shape,
    contiguous,
    contiguous_rows,
    is_sparse,
)
from emknn.backend.partitions import Partitions, is_dask
from emknn.backend.threads import run_blocks
from emknn.kernels import kernels

LARGEST_VALUE = 1e140
_MOST_VALUES_READY = 1 << 19  # more may repay threads, or narrowing
_SAFE_IN_FLOAT32 = (1e-12, 1e12)  # squares, and their sums, neither overflow nor vanish


def as_table(X: Any, name: str) -> Any:
    """A 2-D array or sparse matrix, with nothing copied. Memory maps and Dask arrays stay such."""
    if type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size:
        return X
    if is_dask(X):
        X = Partitions(X).X  # with its sizes known
    elif not is_sparse(X):
        numbers = as_numbers(X, name)
        X = X if isinstance(X, np.memmap) else numbers
    check_matrix_shape(X.shape, name)
    return X


def exact_dtype(X: Any) -> np.dtype:
    return FLOAT32 if X.dtype.itemsize <= (4 if X.dtype.kind == "f" else 2) else FLOAT64


def as_rows(X: Any, name: str, n_jobs: int | None) -> Any:
    """A table as a finite C array or csr_array: float32 if that loses nothing, else float64."""
    if type(X) is not np.ndarray:
        X = as_table(X.compute() if is_dask(X) else X, name)
    if X.shape[0] > LARGEST_INDEX:
        raise ValueError(f"{name} has over {LARGEST_INDEX:,} rows: pass a memory map or Dask array")
    dtype = exact_dtype(X)
    if is_sparse(X):
        rows = canonical_csr(X, name, dtype, n_jobs)
        largest = check_finite(rows.data, name, n_jobs)
    else:
        rows = contiguous_rows(X, dtype, n_jobs)
        largest = check_finite(rows, name, n_jobs)
    if largest > LARGEST_VALUE:
        raise ValueError(
            f"{name} holds {largest:.3g}; squares of values above {LARGEST_VALUE} overflow: rescale"
        )
    if dtype is FLOAT32 and largest and not _SAFE_IN_FLOAT32[0] < largest < _SAFE_IN_FLOAT32[1]:
        return rows.astype(np.float64)
    return rows


def narrowed(X: NDArray, n_jobs: int | None) -> NDArray | None:
    """X in float32, if that holds every value exactly and is safe to compute in."""
    narrow, core = np.empty(X.shape, np.float32), kernels(np.float32)

    def fits(block: slice) -> bool:
        with np.errstate(all="ignore"):
            narrow[block] = X[block]
        small = core.largest_magnitude(narrow[block]) < _SAFE_IN_FLOAT32[1]
        return small and np.array_equal(narrow[block], X[block])

    first, *others = cached_blocks(X)
    return narrow if fits(first) and all(run_blocks(fits, others, n_jobs)) else None


def is_ready(X: Any, dtype: np.dtype, width: int) -> bool:
    """Whether X is already fit for the kernels: a short cut for small calls."""
    return (
        type(X) is np.ndarray
        and X.dtype is dtype
        and X.shape[1:] == (width,)
        and 0 < X.size < _MOST_VALUES_READY
        and kernels(dtype).largest_magnitude(X) < _SAFE_IN_FLOAT32[1]
    )


def check_same_width(queries: Any, name: str, width: int) -> None:
    if queries.shape[1] != width:
        raise ValueError(f"{name} has {queries.shape[1]} features, but X has {width}")


def as_dense(rows: Any) -> NDArray:
    return rows.toarray() if is_sparse(rows) else rows


def row_norms(X: NDArray, n_jobs: int | None = 1) -> NDArray:
    """Euclidean lengths in float64; 0 for a row too short to have a direction."""
    norms, fill = np.empty(len(X)), kernels(X.dtype).row_norms
    run_blocks(lambda block: fill(X[block], norms[block]), cached_blocks(X), n_jobs)
    return norms


def unit_rows(X: NDArray) -> NDArray:
    """Each row over its length, to within two roundings; a row without a direction gives zeros."""
    X = contiguous(X)
    units = np.empty(X.shape, X.dtype)
    kernels(X.dtype).fill_unit_rows(X, units)
    return units
