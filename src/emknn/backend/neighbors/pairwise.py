"""The whole matrix of distances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import FLOAT64, contiguous, contiguous_rows, is_sparse, working_dtype
from emknn.backend.memory import require_memory
from emknn.backend.neighbors.matrix import queries_per_block
from emknn.backend.neighbors.metrics import Code, Measure, Metric, plain_metric, resolve_metric
from emknn.backend.neighbors.remapped import Remapping
from emknn.backend.neighbors.rows import as_dense, as_rows, as_table, check_same_width
from emknn.backend.threads import check_n_jobs, cut, run_blocks
from emknn.kernels import kernels

_HIDE_BAD_INPUT = Code.CHEBYSHEV, Code.MINKOWSKI  # a maximum or a clamped power loses NaN
_MOST_TILE_CYCLES = 2e7
_LEAST_TILE_CYCLES = 3e5  # less would not repay a thread's waking
_TILES = 16  # wanted, so that threads finish together
_NARROWEST_MIRRORED = 48  # features from which copying a distance is cheaper than summing it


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
    check_n_jobs(n_jobs)
    same = Y is None or Y is X
    X = as_table(X, "X")
    Y = X if same else as_table(Y, "Y")
    dtype, (m, d), n = working_dtype(X, Y), X.shape, Y.shape[0]
    if metric == "precomputed":
        check_same_width(X, "precomputed X", n)
        return as_dense(as_rows(X, "X", n_jobs)).astype(dtype, copy=False)
    check_same_width(Y, "Y", d)
    require_memory(dtype.itemsize * m * n, "the matrix of distances", "use knn, or fewer rows")
    out = np.empty((m, n), dtype)
    # Checking a large input can cost as much as its distances, which would show any fault in it.
    plain = plain_metric(metric, metric_params)
    dense = isinstance(X, np.ndarray) and isinstance(Y, np.ndarray)
    unchecked = plain if dense and plain and plain.code not in _HIDE_BAD_INPUT else None
    if not (unchecked and _fill_dense(X, Y, unchecked, dtype, out, n_jobs)):
        _fill_checked(X, Y, metric, metric_params, out, n_jobs)
    if same and metric in ("cosine", "correlation"):
        np.fill_diagonal(out, 0)
    return out


def _fill_checked(
    X: Any, Y: Any, name: Any, parameters: dict[str, Any], out: NDArray, n_jobs: int | None
) -> None:
    same, X = X is Y, as_rows(X, "X", n_jobs)
    Y = X if same else as_rows(Y, "Y", n_jobs)
    estimated = name in ("seuclidean", "mahalanobis") and not same and not parameters
    both = np.vstack([as_dense(X), as_dense(Y)]) if estimated else X  # as SciPy does
    metric = resolve_metric(name, both, parameters)
    if not isinstance(metric, Metric):
        _fill_by_rows(as_dense(X), as_dense(Y), metric, out, 1 if callable(name) else n_jobs)
    elif metric.weights is None and (is_sparse(X) or is_sparse(Y)):
        from emknn.backend.neighbors.sparse import SparseIndex, csr_array  # imports SciPy

        SparseIndex(csr_array(Y), metric).fill_distances(X, out, n_jobs)
    else:
        X, Y = as_dense(X), as_dense(Y)
        if metric.weights is not None:
            origin, scales = X[0].astype(np.float64), metric.weights ** (1 / metric.p)
            X, Y = (X - origin) * scales, (Y - origin) * scales
        dtype = working_dtype(X, Y, out) if metric.code == Code.CHEBYSHEV else FLOAT64
        _fill_dense(X, X if same else Y, metric, dtype, out, n_jobs)


def _fill_by_rows(
    X: NDArray, Y: NDArray, metric: Remapping | Measure, out: NDArray, n_jobs: int | None
) -> None:
    if isinstance(metric, Remapping):
        X, Y = metric.place(X), metric.place(Y)

    def fill(rows: slice) -> None:
        if isinstance(metric, Remapping):
            out[rows] = metric.distances(
                pairwise_distances(X[rows], Y, metric.inner, n_jobs=n_jobs)
            )
        else:
            out[rows] = metric(X[rows], Y)

    run_blocks(fill, cut(len(X), queries_per_block(len(X), Y)), n_jobs)


def _fill_dense(
    X: NDArray, Y: NDArray, metric: Metric, dtype: np.dtype, out: NDArray, n_jobs: int | None
) -> bool:
    """Compute in `dtype`; return whether the result can be trusted."""
    core, (m, d), n = kernels(dtype), X.shape, len(Y)
    if n < m and n < core.panel_rows:  # the rows of Y are the lanes, so they should be many
        X, Y, m, n, out = Y, X, n, m, out.T
    lengthwise = m <= core.few_points  # for all tiles alike, as it changes the rounding

    def fill(X: NDArray, Y: NDArray, target: NDArray) -> bool:
        result = target if target.dtype is dtype else np.empty(target.shape, dtype)
        X, Y = contiguous(X, dtype), contiguous(Y, dtype)
        trusted = core.fill_distances(X, Y, metric.code, metric.p, lengthwise, result)
        if result is not target:
            target[:] = result
        return trusted

    cell_cycles = (12 + d * (25 if metric.code == Code.MINKOWSKI else 0.7 + 3 / m)) / core.lanes
    if m * n * cell_cycles < 2 * _LEAST_TILE_CYCLES:
        return fill(X, Y, out)
    mirrored = X is Y and d >= _NARROWEST_MIRRORED
    tiles = _tiles(m, n, cell_cycles, mirrored)
    # Tiles convert their own rows, while those are in the cache; but not rows that several share.
    if tiles[-1][1].start:
        X = contiguous_rows(X, dtype, n_jobs)
    if tiles[-1][0].start:
        Y = X if mirrored else contiguous_rows(Y, dtype, n_jobs)

    def fill_tile(tile: tuple[slice, slice]) -> bool:
        rows, columns = tile
        trusted = fill(X[rows], Y[columns], out[tile])
        if mirrored and rows != columns:
            out[columns, rows] = out[tile].T
        return trusted

    return all(run_blocks(fill_tile, tiles, n_jobs))


def _tiles(m: int, n: int, cell_cycles: float, mirrored: bool) -> list[tuple[slice, slice]]:
    """Tall enough to repay transposing their columns; if mirrored, none below the diagonal."""
    cycles = min(max(m * n * cell_cycles / _TILES, _LEAST_TILE_CYCLES), _MOST_TILE_CYCLES)
    cells = max(cycles / cell_cycles, 64)
    height = int(cells**0.5 if mirrored else max(cells / n, min(cells**0.5, 128)))
    height = -(-height // 16) * 16
    width = height if mirrored else -(-int(cells / min(height, m)) // 16) * 16
    tiles = [(rows, columns) for rows in cut(m, height) for columns in cut(n, width)]
    return [tile for tile in tiles if not mirrored or tile[0].start <= tile[1].start]
