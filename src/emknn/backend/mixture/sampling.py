"""Random rows from a mixture."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import require_memory
from emknn.backend.mixture.algebra import Gaussians, is_square, quiet_blas
from emknn.backend.threads import cut, run_blocks, single_threaded_blas

_VALUES_PER_BLOCK = 1 << 16
_FEWEST_ROWS = 256  # in a block, for a fast product with a wide root


def _roots(stacked: NDArray) -> NDArray:
    """R with R^T R = C for squares, (k, d, d); else standard deviations, (k, d or 1)."""
    if not is_square(stacked):
        return np.sqrt(stacked[:, 0])
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(stacked).mT
    variances, axes = np.linalg.eigh(stacked)  # one is singular, at least to rounding
    return np.sqrt(np.abs(variances))[..., None] * axes.mT


def draw_rows(
    gaussians: Gaussians, n: int, seed: Any, n_jobs: int | None
) -> tuple[NDArray, NDArray]:
    """n rows (n, d), grouped by component, and their components (n,).

    Each block of rows has a random stream of its own, so the number of threads changes nothing.
    """
    weights, means, covariances = gaussians
    (k, d), square = means.shape, is_square(covariances)
    require_memory(8 * n * (d + 1), "The sample", "draw fewer rows at a time")
    rng = np.random.Generator(np.random.SFC64(seed))
    counts = rng.multinomial(n, weights / weights.sum())
    X, components = np.empty((n, d)), np.arange(k).repeat(counts)
    parts = cut(n, max(_VALUES_PER_BLOCK // d, _FEWEST_ROWS * square))

    def fill(block: tuple[slice, np.random.Generator]) -> None:
        part, stream = block
        rows, own = stream.standard_normal(out=X[part]), components[part]
        if square:
            edges = own.searchsorted(np.arange(own[0], own[-1] + 2)).tolist()
            for c, (start, stop) in enumerate(pairwise(edges), int(own[0])):
                rows[start:stop] = rows[start:stop] @ roots[c % len(roots)]
        else:
            rows *= roots.take(own, axis=0, mode="clip")  # tied ones are a single row
        rows += means.take(own, axis=0)

    with single_threaded_blas() if square and len(parts) > 1 else quiet_blas(covariances):
        roots = _roots(covariances.astype(np.float64, copy=False))
        streams = [rng, *rng.spawn(len(parts) - 1)]
        run_blocks(fill, list(zip(parts, streams, strict=True)), n_jobs)
    return X, components
