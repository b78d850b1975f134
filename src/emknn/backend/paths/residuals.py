"""How much of the geodesic distances an embedding leaves unexplained, a few rows at a time."""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.paths.scaling import squared_product
from emknn.backend.threads import cut, map_blocks

_CELLS_PER_BLOCK = 1 << 16


def reconstruction_error(distances: NDArray, eigenvalues: NDArray, n_jobs: int | None) -> float:
    """|K - its approximation on the given eigenvalues|_F / n, where K = -1/2 J D^2 J."""
    n = len(distances)
    means = squared_product(distances, np.full((1, n), 1 / n), n_jobs)[0]
    centred_means = means - means.mean()

    def sum_of_squares(rows: slice) -> float:
        block = np.square(distances[rows], dtype=np.float64)
        block -= means
        block -= centred_means[rows, None]
        return float(np.einsum("ij,ij", block, block))

    total = sum(map_blocks(sum_of_squares, cut(n, _CELLS_PER_BLOCK // n), n_jobs)) / 4
    return float(np.sqrt(max(total - eigenvalues @ eigenvalues, 0)) / n)


def residual_variances(
    distances: NDArray, embedding: NDArray, columns: NDArray, n_jobs: int | None
) -> NDArray:
    """(k,) 1 - R^2 between `distances` and those within the first 1, 2, ... k coordinates.

    distances[i, j] joins point i to point columns[j]. A point is not paired with itself.
    """
    axes = np.ascontiguousarray(embedding.T, dtype=np.float64)
    targets = axes[:, columns]

    def moments(rows: slice) -> NDArray:
        geodesic = distances[rows].astype(np.float64, copy=False)
        squared, sums = np.zeros_like(geodesic), np.empty((5, len(axes)))
        sums[0], sums[1] = geodesic.sum(), np.einsum("ij,ij", geodesic, geodesic)
        for axis in range(len(axes)):
            squared += (axes[axis, rows, None] - targets[axis]) ** 2
            straight = np.sqrt(squared)
            sums[2:, axis] = straight.sum(), squared.sum(), np.einsum("ij,ij", straight, geodesic)
        return sums

    blocks = cut(len(distances), _CELLS_PER_BLOCK // len(columns))
    n_pairs = distances.size - len(columns)  # a point with itself adds zero to every sum
    g, gg, s, ss, sg = np.asarray(sum(map_blocks(moments, blocks, n_jobs))) / n_pairs
    spread = (gg - g * g) * (ss - s * s)
    explained = np.divide((sg - s * g) ** 2, spread, out=np.zeros_like(g), where=spread > 0)
    return np.clip(1 - explained, 0, 1)
