"""The leading right singular vectors, by subspace iteration: LSA for text, PCA for centred rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_count, as_csr, is_sparse
from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.text.products import Operator
from emknn.backend.threads import single_threaded_blas

_SPARE_DIRECTIONS = 12
_POWER_STEPS = 2


def _whitener(tall: NDArray) -> NDArray:
    """W such that tall @ W is orthonormal, longest direction first, without the null ones."""
    squares, directions = np.linalg.eigh((tall.T @ tall).astype(np.float64))
    kept = np.flatnonzero(squares > 4 * np.finfo(tall.dtype).eps * squares.max(initial=0))[::-1]
    return (directions[:, kept] / np.sqrt(squares[kept])).astype(tall.dtype)


def latent_axes(X: Operator, n_components: int, rng: np.random.Generator) -> NDArray:
    """Orthonormal columns, (d, at most n_components). All of X zero gives one zero column."""
    n, d = X.shape
    width = n_components + _SPARE_DIRECTIONS
    with single_threaded_blas():
        if n <= width:  # the rows themselves are few enough to be the span, which is then exact
            span = X.matrix.toarray().T if is_sparse(X.matrix) else X.matrix.T
        else:
            span = X.T @ (rng.random((n, min(width, d)), np.float32) - np.float32(0.5))
        for _ in range(_POWER_STEPS * (n > width)):
            if d <= n:  # orthonormalise on whichever side is shorter
                span = span @ _whitener(span)
            image = X @ span
            span = X.T @ (Operator(image, X.n_jobs) @ _whitener(image))
        axes = Operator(span, X.n_jobs) @ _whitener(span)[:, :n_components]
    return axes if axes.size else np.zeros((d, 1), axes.dtype)


def latent_vectors(
    X: Any, n_components: int = 100, seed: int | None = 0, n_jobs: int | None = None
) -> NDArray:
    """Sparse rows as dense unit rows, (n, at most n_components), in float32."""
    rows = Operator(as_csr(X, dtype=np.float32), n_jobs)
    axes = latent_axes(rows, as_count(n_components, "n_components"), np.random.default_rng(seed))
    return unit_rows(rows @ axes)
