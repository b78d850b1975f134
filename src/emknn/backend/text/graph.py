"""Rows joined to their nearest, and what spreads along those edges."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous
from emknn.backend.neighbors import knn
from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.text.products import SparseRows
from emknn.kernels import kernels

_SMOOTHING_HOPS, _OWN_SHARE = 3, 0.2
_MOST_PRODUCTS = 2e8


def without_commonest(X: Any) -> Any:
    """Counts of terms, less the commonest if they would make the search long.

    A term in f rows costs f^2 products, and says the less about them the larger f is.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])
    ordered = np.sort(counts).astype(np.float64)
    too_many = np.square(ordered).cumsum() > _MOST_PRODUCTS
    if not too_many.any():
        return X
    commonest = max(ordered[too_many.argmax()], ordered[len(ordered) * 9 // 10])
    return X[:, np.flatnonzero(counts <= commonest)]


class Graph:
    """Each row joined to its k nearest, both ways, as the steps of a random walk."""

    def __init__(self, X: Any, k: int, metric: str, n_jobs: int | None) -> None:
        n = X.shape[0]
        k = max(1, min(k, round(n**0.5) - 1))  # or the edges of a small class must leave it
        distances, neighbours = knn(X, k=k, metric=metric, n_jobs=n_jobs)
        if metric == "cosine":
            weights = np.maximum(1 - distances, 0)
        else:
            farthest = np.maximum(distances[:, -1:], np.finfo(distances.dtype).tiny)
            weights = np.exp(-2 * np.square(distances / farthest))
        starts, columns = np.zeros(n + 2, np.int64), np.empty(2 * n * k, np.int32)
        steps, self.degrees = np.empty(2 * n * k, np.float32), np.empty(n, np.float32)
        kernels(np.float32).join_both_ways(
            neighbours, contiguous(weights, np.float32), starts, columns, steps, self.degrees
        )
        self.walk = SparseRows(starts[:-1], columns, steps, n_jobs)

    def smooth(self, latent: NDArray) -> NDArray:
        """Unit rows, each averaged with its neighbours."""
        latent = contiguous(latent, np.float32)
        for _ in range(_SMOOTHING_HOPS):
            latent = self.walk.times(latent, latent.copy(), 1 - _OWN_SHARE, _OWN_SHARE)
        return unit_rows(latent)

    def hops(self, sources: NDArray) -> NDArray:
        """How many edges lie between each row and one where `sources` is true; -1 if no path."""
        hops = sources.astype(np.int32) - 1
        kernels(np.float32).count_hops(self.walk.starts, self.walk.columns, hops)
        return hops

    def diffuse(self, rows: NDArray, feed: NDArray, duration: float) -> NDArray:
        """(n, width): what a walk holds after about `duration` steps, if at each step the `rows`
        take in `feed` (rows, width).

        With momentum (t - 1) / (t + 2), t steps go as far as t^2 / 4 plain ones (a semi-iteration
        of Chebyshev's kind).
        """
        feed = feed / self.degrees[rows, None]
        held, before = np.zeros((2, len(self.degrees), feed.shape[1]), np.float32)
        held[rows] = feed
        for step in range(2, math.ceil(2 * duration**0.5) + 1):
            momentum = (step - 1) / (step + 2)
            held, before = self.walk.times(held, before, 1 + momentum, -momentum), held
            held[rows] += (1 + momentum) * feed
        return self.walk.times(held, before)
