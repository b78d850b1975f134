"""Products of a tall matrix, sparse or dense, with narrow dense ones, on threads."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous, csr_parts, is_sparse
from emknn.backend.memory import aligned_empty
from emknn.backend.threads import cut, run_blocks, single_threaded_blas
from emknn.kernels import kernels

_PRODUCTS_PER_BLOCK = 1 << 22


def cut_by_cost(running_cost: NDArray, cost: float) -> list[slice]:
    """Slices of about `cost` each, given the cumulative cost of the items."""
    if running_cost[-1] <= cost:
        return [slice(0, len(running_cost))]
    edges = np.searchsorted(running_cost, np.arange(cost, running_cost[-1], cost))
    return [slice(*ends) for ends in pairwise(sorted({0, *edges.tolist(), len(running_cost)}))]


class SparseRows:
    """The three arrays of a CSR matrix, as the kernel takes them."""

    def __init__(
        self, starts: NDArray, columns: NDArray, values: NDArray, n_jobs: int | None
    ) -> None:
        self.starts, self.columns, self.values, self.n_jobs = starts, columns, values, n_jobs

    def times(self, dense: NDArray, out: NDArray, scale: float = 1, keep: float = 0) -> NDArray:
        """out = scale * self @ dense + keep * out. The caller answers for shapes and dtypes."""
        build = kernels(dense.dtype)

        def multiply(rows: slice) -> None:
            starts = self.starts[rows.start : rows.stop + 1]
            build.sparse_times_dense(
                starts, self.columns, self.values, dense, scale, keep, out[rows]
            )

        if out.size:
            blocks = cut_by_cost(self.starts[1:], _PRODUCTS_PER_BLOCK // max(16, out.shape[1]) + 1)
            run_blocks(multiply, blocks, self.n_jobs)
        return out


class Operator:
    """A checked matrix, (n, d), ready for many of `operator @ dense` and `operator.T @ dense`."""

    def __init__(self, matrix: Any, n_jobs: int | None = None) -> None:
        self.matrix, self.shape, self.n_jobs = matrix, matrix.shape, n_jobs
        self._rows = SparseRows(*csr_parts(matrix), n_jobs) if is_sparse(matrix) else None

    @cached_property
    def T(self) -> "Operator":
        return Operator(self.matrix.T.tocsr() if self._rows else self.matrix.T, self.n_jobs)

    def __matmul__(self, dense: NDArray) -> NDArray:
        if dense.shape[0] != self.shape[1]:
            raise ValueError(f"cannot multiply shapes {self.shape} and {dense.shape}")
        dense = contiguous(dense, self.matrix.dtype)
        out = aligned_empty((self.shape[0], dense.shape[1]), dense.dtype)
        if self._rows:
            return self._rows.times(dense, out)
        blocks = cut(len(out), max(128, 8 * _PRODUCTS_PER_BLOCK // max(1, dense.size)))
        with single_threaded_blas():
            run_blocks(lambda b: np.matmul(self.matrix[b], dense, out=out[b]), blocks, self.n_jobs)
        return out
