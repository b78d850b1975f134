"""Turn whatever users pass into what kernels may trust, or say what is wrong with it."""

import math
import sys
from itertools import pairwise, starmap
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

LARGEST_INDEX = 2**31 - 1
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_VALUES_PER_BLOCK = 1 << 20
_VALUES_CACHED = 1 << 17
_ENTRIES_SORTED_TOGETHER = 1 << 14


def is_sparse(X: Any) -> bool:
    """scipy.sparse.issparse, without importing SciPy for users who have not."""
    sparse = None if type(X) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def working_dtype(*arrays: Any) -> np.dtype:
    """float32 if every array is, else float64."""
    for array in arrays:
        if array.dtype.char != "f":
            return FLOAT64
    return FLOAT32


def as_numbers(values: Any, name: str) -> NDArray:
    """A dense array of booleans, integers or floats, in its own dtype and order if it has them."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if is_sparse(values):
        raise TypeError(f"{name} is sparse, but dense data is required: use {name}.toarray()")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them or drop their rows")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array


def contiguous(array: NDArray, dtype: DTypeLike | None = None) -> NDArray:
    """C-ordered, aligned and of `dtype` (default: the working one); a copy only if need be."""
    array = np.asarray(array, dtype=working_dtype(array) if dtype is None else dtype, order="C")
    return array if array.flags.aligned else array.copy()


def cached_blocks(X: NDArray) -> list[slice]:
    """Stretches of rows that fit a core's cache."""
    return cut(len(X), max(16, _VALUES_CACHED // X.shape[1]))


def contiguous_rows(X: NDArray, dtype: DTypeLike | None, n_jobs: int | None) -> NDArray:
    """`contiguous` for a matrix, on threads if it is large: data frames hold theirs by column."""
    dtype = working_dtype(X) if dtype is None else dtype
    if X.size < 2 * _VALUES_CACHED or (X.dtype == dtype and X.flags.c_contiguous):
        return contiguous(X, dtype)
    rows = np.empty(X.shape, dtype)
    run_blocks(lambda block: np.copyto(rows[block], X[block], "unsafe"), cached_blocks(X), n_jobs)
    return rows


def check_finite(array: NDArray, name: str, n_jobs: int | None = None) -> float:
    """Refuse NaN and infinity in a contiguous float array; return its largest magnitude."""
    flat, largest_of = array.ravel(), kernels(array.dtype).largest_magnitude
    if flat.size <= _VALUES_PER_BLOCK:
        largest = largest_of(flat)
    else:
        blocks = cut(flat.size, _VALUES_PER_BLOCK)
        largest = np.max(run_blocks(lambda block: largest_of(flat[block]), blocks, n_jobs))
    if math.isnan(largest):
        raise ValueError(f"{name} contains {'NaN' if np.isnan(flat.min()) else 'infinity'}")
    return float(largest)


def check_matrix_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(f"{name} must be 2-D, (rows, features), got shape {shape}")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}")


def as_matrix(
    X: Any, name: str = "X", dtype: DTypeLike | None = None, n_jobs: int | None = None
) -> NDArray:
    """A finite, non-empty, C-ordered float matrix. It may be read-only."""
    array = as_numbers(X, name)
    check_matrix_shape(array.shape, name)
    array = contiguous_rows(array, dtype, n_jobs)
    check_finite(array, name, n_jobs)
    return array


def as_count(value: Any, name: str, lowest: int = 1) -> int:
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or value < lowest:
        raise ValueError(f"{name} must be an integer of at least {lowest}, got {value!r}")
    return int(value)


def least(values: NDArray) -> Any:
    """values.min() for a vector, with a third of the fixed cost."""
    return values[values.argmin()] if len(values) < 4096 else values.min()


def greatest(values: NDArray) -> Any:
    return values[values.argmax()] if len(values) < 4096 else values.max()


def _check_compressed(X: Any) -> None:
    major, minor = X.shape if X.format == "csr" else X.shape[::-1]
    starts, indices = X.indptr, X.indices
    if not all(a.ndim == 1 and a.dtype.kind == "i" for a in (starts, indices)):
        raise ValueError("indptr and indices must be 1-D arrays of integers")
    if len(starts) != major + 1 or starts[0] != 0 or np.count_nonzero(starts[1:] < starts[:-1]):
        raise ValueError(f"indptr must be {major + 1} numbers that start at 0 and do not decrease")
    if X.data.shape != indices.shape or starts[-1] > len(indices):
        raise ValueError("indices and data must be equally long, and reach the end of indptr")
    used = indices[: starts[-1]]
    if len(used) and not 0 <= least(used) <= greatest(used) < minor:
        raise ValueError(f"indices must be from 0 to {minor - 1}")


def check_sparse_structure(X: Any, name: str) -> None:
    """Refuse index arrays that point outside the matrix: SciPy's own loops would crash on them."""
    try:
        if X.format in {"csr", "csc"} and X.ndim == 2:
            _check_compressed(X)
        elif X.format == "bsr":  # on a new object over the same arrays, as the check may recast
            if (np.diff(X.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
            type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format(full_check=True)
        elif X.format == "coo":
            type(X)((X.data, X.coords), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed {X.format.upper()} matrix: {error}") from None


def as_csr(
    X: Any, name: str = "X", dtype: DTypeLike | None = None, n_jobs: int | None = None
) -> Any:
    """A sparse matrix as a finite float csr_array with sorted, distinct columns in each row."""
    matrix = canonical_csr(X, name, dtype, n_jobs)
    check_finite(matrix.data, name, n_jobs)
    return matrix


def canonical_csr(X: Any, name: str, dtype: DTypeLike | None, n_jobs: int | None) -> Any:
    """as_csr, but for the check of the values."""
    from scipy.sparse import csr_array

    check_matrix_shape(X.shape, name)
    if max(X.shape) > LARGEST_INDEX:
        raise ValueError(f"{name} has shape {X.shape}; the limit is {LARGEST_INDEX:,} each way")
    check_sparse_structure(X, name)
    matrix = csr_array(X)  # a new object, without entries past the end of indptr
    matrix.data = contiguous(as_numbers(matrix.data, name), dtype)
    if not matrix.has_canonical_format:
        starts, columns, values = csr_parts(matrix)
        core, ordered = kernels(values.dtype), (np.empty_like(columns), np.empty_like(values))

        def sort(rows: slice) -> None:
            some = starts[rows.start : rows.stop + 1]
            core.sort_rows(some, columns, values, X.shape[1].bit_length(), *ordered)

        run_blocks(sort, cut_by_entries(starts, _ENTRIES_SORTED_TOGETHER), n_jobs)
        matrix = csr_array((*ordered[::-1], matrix.indptr), X.shape)
        if not matrix.has_canonical_format:
            matrix.indptr = matrix.indptr.copy()
            matrix.sum_duplicates()
    return matrix


def cut_by_entries(starts: NDArray, size: int) -> list[slice]:
    """The rows of a CSR matrix, in stretches of about `size` entries."""
    if starts[-1] <= size:
        return [slice(0, len(starts) - 1)]
    edges = {0, *starts.searchsorted(np.arange(size, starts[-1], size)).tolist(), len(starts) - 1}
    return list(starmap(slice, pairwise(sorted(edges))))


def csr_parts(matrix: Any) -> tuple[NDArray, NDArray, NDArray]:
    """Row starts (int64), columns (int32) and values of a checked matrix, as kernels take them."""
    return contiguous(matrix.indptr, np.int64), contiguous(matrix.indices, np.int32), matrix.data
