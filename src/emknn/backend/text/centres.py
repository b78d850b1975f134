"""k-means inside each class, for all classes at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_TERMS_PER_BLOCK = 1 << 25


def sum_by_group(
    X: NDArray, groups: NDArray, n_groups: int, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """Each group's weighted sum of rows and its total weight, in float64. Group -1 is none."""
    X, sums, masses = contiguous(X), np.zeros((n_groups, X.shape[1])), np.zeros(n_groups)
    kernels(X.dtype).sum_by_group(X, groups, contiguous(weights, np.float64), sums, masses)
    return sums, masses


class Centres(NamedTuple):
    """Centres (m, d) and their classes (m,), which are sorted. No class may be without one."""

    vectors: NDArray
    codes: NDArray

    def nearest(self, X: NDArray, codes: NDArray, n_jobs: int | None) -> tuple[NDArray, NDArray]:
        """For each row, the nearest centre of its class and the squared distance.

        A row whose code is -1 gets -1 for both.
        """
        X, codes = contiguous(X, self.vectors.dtype), contiguous(codes, np.int64)
        numbers, squares = np.full(len(X), -1, np.int64), np.full(len(X), -1, X.dtype)
        rows = codes.argsort(kind="stable")[np.count_nonzero(codes < 0) :]
        starts = self.codes.searchsorted(np.arange(self.codes[-1] + 2))
        search = kernels(X.dtype).nearest_of_own_class
        blocks = cut(len(rows), 64 + _TERMS_PER_BLOCK * (len(starts) - 1) // self.vectors.size)
        run_blocks(
            lambda b: search(X, codes, rows[b], self.vectors, starts, numbers, squares),
            blocks,
            n_jobs,
        )
        return numbers, squares

    def moved(
        self, X: NDArray, codes: NDArray, weights: NDArray, steps: int, n_jobs: int | None
    ) -> "Centres":
        """After Lloyd's steps on weighted rows. A centre that loses all its rows stays put."""
        centres = Centres(self.vectors.copy(), self.codes)
        for _ in range(steps):
            groups = centres.nearest(X, codes, n_jobs)[0]
            sums, masses = sum_by_group(X, groups, len(self.codes), weights)
            np.divide(sums, masses[:, None], out=centres.vectors, where=masses[:, None] > 0)
        return centres
