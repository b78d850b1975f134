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


class Operator:
    """A checked matrix, (n, d), ready for many of `operator @ dense` and `operator.T @ dense`."""

    def __init__(self, matrix: Any, n_jobs: int | None = None) -> None:
        self.matrix, self.shape, self.n_jobs = matrix, matrix.shape, n_jobs
        self._parts = csr_parts(matrix) if is_sparse(matrix) else None

    @cached_property
    def T(self) -> "Operator":
        return Operator(self.matrix.T.tocsr() if self._parts else self.matrix.T, self.n_jobs)

    def __matmul__(self, dense: NDArray) -> NDArray:
        if dense.shape[0] != self.shape[1]:
            raise ValueError(f"cannot multiply shapes {self.shape} and {dense.shape}")
        dense = contiguous(dense, self.matrix.dtype)
        return self._sparse_product(*self._parts, dense) if self._parts else self._product(dense)

    def _product(self, dense: NDArray) -> NDArray:
        out = np.empty((self.shape[0], dense.shape[1]), dense.dtype)
        blocks = cut(len(out), max(128, 8 * _PRODUCTS_PER_BLOCK // max(1, dense.size)))
        with single_threaded_blas():
            run_blocks(lambda b: np.matmul(self.matrix[b], dense, out=out[b]), blocks, self.n_jobs)
        return out

    def _sparse_product(
        self, starts: NDArray, columns: NDArray, values: NDArray, dense: NDArray
    ) -> NDArray:
        build, width = kernels(dense.dtype), dense.shape[1]
        if width < build.lanes:
            padded = np.zeros((len(dense), build.lanes), dense.dtype)
            padded[:, :width] = dense
            dense = padded
        out = aligned_empty((self.shape[0], dense.shape[1]), dense.dtype)

        def multiply(rows: slice) -> None:
            block_starts = starts[rows.start : rows.stop + 1]
            build.sparse_times_dense(block_starts, columns, values, dense, out[rows])

        blocks = cut_by_cost(starts[1:], _PRODUCTS_PER_BLOCK // dense.shape[1] + 1)
        run_blocks(multiply, blocks, self.n_jobs)
        return np.ascontiguousarray(out[:, :width])
