"""The whole matrix of distances."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import is_sparse, working_dtype
from emknn.backend.memory import aligned_empty, require_memory
from emknn.backend.neighbors.metrics import Code, Metric, resolve_metric
from emknn.backend.neighbors.rows import (
    as_dense,
    as_rows,
    as_table,
    check_same_width,
    unit_rows,
)
from emknn.backend.threads import cut, run_blocks, single_threaded_blas
from emknn.kernels import kernels

_PANEL_BYTES = 1 << 17  # of Y, to stay in L2 while rows of X pass
_TERMS_PER_BLOCK = 1 << 26


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> NDArray:
    """The distance from each row of X to each row of Y, without cancellation.

    Parameters
    ----------
    X : (m, d) array or sparse matrix
    Y : (n, d) array or sparse matrix, default X
    metric : str or callable
        As for `knn`.

    Returns
    -------
    distances : (m, n) array, float32 if both inputs are, else float64
    """
    same = Y is None or Y is X
    X = as_table(X, "X")
    Y = X if same else as_table(Y, "Y")
    dtype = working_dtype(X, Y)
    if metric == "precomputed":
        check_same_width(X, "precomputed X", Y.shape[0])
        return as_dense(as_rows(X, "X", n_jobs)).astype(dtype, copy=False)
    check_same_width(Y, "Y", X.shape[1])
    shape = X.shape[0], Y.shape[0]
    what = f"a {shape[0]:,} x {shape[1]:,} matrix of distances"
    require_memory(dtype.itemsize * shape[0] * shape[1], what, "use knn, or pass fewer rows")
    X = as_rows(X, "X", n_jobs)
    Y = X if same else as_rows(Y, "Y", n_jobs)
    estimated = metric in ("seuclidean", "mahalanobis") and not same and not metric_params
    both = np.vstack([as_dense(X), as_dense(Y)]) if estimated else X  # as SciPy does
    resolved = resolve_metric(metric, both, metric_params)
    if not isinstance(resolved, Metric):
        return resolved(X, as_dense(Y)).astype(dtype, copy=False)

    out = np.empty(shape, dtype)
    if resolved.weights is None and (is_sparse(X) or is_sparse(Y)):
        from emknn.backend.neighbors.sparse import SparseIndex, csr_array  # imports SciPy

        SparseIndex(csr_array(Y), resolved).fill_distances(X, out, n_jobs)
    elif resolved.angular:
        _fill_by_products(X, Y, resolved, out, n_jobs)
    else:
        _fill_by_differences(as_dense(X), as_dense(Y), resolved, out, n_jobs)
    if same and resolved.code == Code.COSINE:
        np.fill_diagonal(out, 0)
    return out


def _fill_tiles(
    fill: Callable[[slice, slice], None],
    out: NDArray,
    tile: tuple[int, int],
    symmetric: bool,
    n_jobs: int | None,
) -> None:
    """Fill `out` tile by tile; if symmetric, those below the diagonal are mirrored."""

    def fill_and_mirror(pair: tuple[slice, slice]) -> None:
        fill(*pair)
        if symmetric and pair[0] != pair[1]:
            out[pair[1], pair[0]] = out[pair].T

    if symmetric:
        tile = (min(tile),) * 2
    pairs = [
        (rows, columns)
        for rows in cut(out.shape[0], tile[0])
        for columns in cut(out.shape[1], tile[1])
        if not symmetric or rows.start <= columns.start
    ]
    run_blocks(fill_and_mirror, pairs, n_jobs)


def _fill_by_differences(
    X: NDArray, Y: NDArray, metric: Metric, out: NDArray, n_jobs: int | None
) -> None:
    symmetric, d = X is Y, X.shape[1]
    if metric.weights is not None:
        origin, scales = X[0].astype(np.float64), metric.weights ** (1 / metric.p)
        X, Y = (X - origin) * scales, (Y - origin) * scales
    dtype = np.float64 if metric.code == Code.MINKOWSKI else np.result_type(X, Y, out)
    X, Y, core = X.astype(dtype, copy=False), Y.astype(dtype, copy=False), kernels(dtype)
    panel_count = max(
        1, min(_PANEL_BYTES // (d * core.panel_rows * X.itemsize), 4096 // core.panel_rows)
    )

    def fill(rows: slice, columns: slice) -> None:
        target = out[rows, columns]
        result = target if out.dtype == dtype else np.empty(target.shape, dtype)
        panels = aligned_empty((panel_count, d * core.panel_rows), dtype)
        for part in cut(target.shape[1], panel_count * core.panel_rows):
            core.fill_distances(
                X[rows], Y[columns][part], metric.code, metric.p, panels, result[:, part]
            )
        if result is not target:
            target[:] = result

    terms = _TERMS_PER_BLOCK // ((d + 16) * (16 if metric.code == Code.MINKOWSKI else 1))
    terms = min(terms, max(out.size // 8, (1 << 21) // (d + 16)))
    height = max(min(256, int(terms**0.5) + 1), terms // len(Y))
    _fill_tiles(
        fill, out, (height, max(terms // min(height, len(X)), 1)), symmetric and d >= 48, n_jobs
    )


def _fill_by_products(
    X: NDArray, Y: NDArray, metric: Metric, out: NDArray, n_jobs: int | None
) -> None:
    """Cosine and inner product are one wide product, where BLAS is as fast as we could be."""
    symmetric, dtype = X is Y, np.result_type(X, Y, out)

    def prepared(rows: NDArray) -> NDArray:
        rows = rows.astype(dtype, copy=False)
        return unit_rows(rows) if metric.code == Code.COSINE else rows

    def fill(rows: slice, columns: slice) -> None:
        left = prepared(X[rows])
        products = left @ (left if symmetric and rows == columns else prepared(Y[columns])).T
        if metric.code == Code.COSINE:
            np.clip(np.subtract(1, products, out=products), 0, 2, out=out[rows, columns])
        else:
            np.subtract(0, products, out=out[rows, columns])

    height, width = (max(512, (1 << 18) // (len(other) + X.shape[1])) for other in (Y, X))
    with single_threaded_blas():
        _fill_tiles(fill, out, (height, width), symmetric, n_jobs)
