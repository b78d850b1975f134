"""The rows as the method sees them: checked, scaled, and shortened to latent vectors.

Everything works a block at a time, so that X may be a memory map or a Dask array.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from emknn.backend.checks import as_csr, as_matrix, is_sparse
from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.partitions import is_dask, map_rows
from emknn.backend.text.latent import latent_axes
from emknn.backend.text.products import Operator
from emknn.backend.threads import cut

_ROWS_PER_BLOCK = 1 << 15
_DENSE_VALUES_PER_BLOCK = 1 << 24


def row_blocks(X: Any) -> list[slice]:
    width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 1
    return cut(
        X.shape[0] if hasattr(X, "shape") else len(X),
        min(_ROWS_PER_BLOCK, _DENSE_VALUES_PER_BLOCK // width),
    )


def _by_blocks(function: Callable[..., NDArray], X: Any, *columns: NDArray) -> NDArray:
    blocks = row_blocks(X)
    if len(blocks) == 1:
        return function(X, *columns)
    return np.concatenate([function(X[b], *(column[b] for column in columns)) for b in blocks])


def each_row(
    function: Callable[..., NDArray],
    X: Any,
    *columns: Any,
    dtype: DTypeLike,
    width: int | None = None,
) -> Any:
    """function(block of X, *blocks of the columns), joined; lazy if X is a Dask collection."""
    if is_dask(X):
        return map_rows(partial(_by_blocks, function), X, *columns, dtype=dtype, width=width)
    return _by_blocks(function, X, *columns)


def checked(X: Any) -> Any:
    """A finite CSR matrix in float32, or a finite dense float matrix."""
    return as_csr(X, dtype=np.float32) if is_sparse(X) else as_matrix(X)


def with_values(X: Any, values: NDArray) -> Any:
    return type(X)((values.astype(X.dtype, copy=False), X.indices, X.indptr), X.shape)


def divided(X: Any, divisors: NDArray) -> Any:
    """Each row over its own number, sparse or dense."""
    if is_sparse(X):
        return with_values(X, X.data / divisors.repeat(np.diff(X.indptr)))
    return X / divisors[:, None]


def unit(X: Any) -> Any:
    """Rows of length one, sparse or dense. Zero rows stay zero."""
    if not is_sparse(X):
        return unit_rows(X)
    lengths = np.sqrt(row_sums(X, np.square(X.data)))
    lengths[(lengths == 0) | (abs(lengths - 1) < 1e-5)] = 1
    return X if (lengths == 1).all() else divided(X, lengths)


def row_sums(X: Any, values: NDArray) -> NDArray:
    """Of a CSR matrix with these values in place of its own."""
    sums, filled = np.zeros(X.shape[0], values.dtype), X.indptr[:-1] < X.indptr[1:]
    sums[filled] = np.add.reduceat(values, X.indptr[:-1][filled])
    return sums


def standard_scale(X: Any) -> tuple[NDArray | None, NDArray]:
    """Each feature's mean and deviation. Sparse rows are not centred, or they would be dense."""
    if is_sparse(X):
        mean, spread = None, np.sqrt(X.power(2, np.float64).mean(axis=0))
    else:
        mean, spread = X.mean(axis=0, dtype=np.float64), (X - X[0]).std(axis=0, dtype=np.float64)
    return mean, np.where(spread > 0, spread, 1)


class Scaling(NamedTuple):
    """Takes input to the space where prototypes lie."""

    sparse: bool
    cosine: bool
    mean: NDArray | None
    scale: NDArray | None

    def __call__(self, X: Any) -> Any:
        X = checked(X)
        if is_sparse(X) != self.sparse:
            X = csr_array(X, dtype=np.float32) if self.sparse else X.toarray()
        if self.scale is not None and self.sparse:
            X = with_values(X, X.data / self.scale[X.indices])
        elif self.scale is not None:
            X = ((X - self.mean) / self.scale).astype(X.dtype)
        return unit(X) if self.cosine else X


class Projection(NamedTuple):
    """Takes scaled rows to latent vectors. Without axes, they are short enough as they are."""

    centre: NDArray | None
    axes: NDArray | None

    @classmethod
    def fit(
        cls, X: Any, n_components: int, rng: np.random.Generator, n_jobs: int | None
    ) -> "Projection":
        if is_sparse(X):
            return cls(None, latent_axes(Operator(X, n_jobs), n_components, rng))
        if X.shape[1] <= n_components:
            return cls(None, None)
        centre = X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        offsets = X - centre
        offsets /= max(offsets.max(), -offsets.min()) or 1  # so that float32 holds any scale
        axes = latent_axes(
            Operator(offsets.astype(np.float32, copy=False), n_jobs), n_components, rng
        )
        return cls(centre, axes)

    def __call__(self, X: Any, n_jobs: int | None) -> NDArray:
        if self.axes is None:
            return X
        if self.centre is None:
            return unit_rows(Operator(X, n_jobs) @ self.axes)
        return Operator(X - self.centre, n_jobs) @ self.axes


def choose_sample(codes: NDArray, size: int, rng: np.random.Generator) -> NDArray:
    """Sorted row numbers: up to `size` unlabelled rows, and about as many labelled at most.

    Labelled rows are left out only beyond that number, and then from the largest classes.
    """
    if len(codes) <= size:
        return np.arange(len(codes))
    labelled, unlabelled = rng.permutation(np.flatnonzero(codes >= 0)), np.flatnonzero(codes < 0)
    labelled = labelled[np.argsort(rank_in_class(codes[labelled]), kind="stable")]
    picked = rng.choice(unlabelled, min(size, len(unlabelled)), replace=False)
    return np.sort(np.concatenate([labelled[: max(size, codes.max() + 1)], picked]))


def rank_in_class(codes: NDArray) -> NDArray:
    """How many earlier entries have the same code."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    ranks = np.empty(len(codes), np.intp)
    ranks[order] = np.arange(len(codes)) - (counts.cumsum() - counts).repeat(counts)
    return ranks
