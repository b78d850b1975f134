"""Classical scaling: coordinates from the top eigenvectors of -1/2 J D^2 J, J the centring matrix.

D is only ever read; it is squared and centred inside each product.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous
from emknn.backend.memory import require_memory
from emknn.backend.paths.graph import Graph
from emknn.backend.threads import cut, map_blocks, single_threaded_blas
from emknn.kernels import kernels

_ROWS_PER_BLOCK = 320
_CELLS_PER_BLOCK = 1 << 23  # read from the distances
_TOLERANCE = 1e-10  # of a residual, relative to its eigenvalue
_MOST_RESTARTS = 1000
_ALWAYS_DENSE = 160  # points, below which LAPACK beats even a few iterations


class Scaling(NamedTuple):
    """The principal axes of the kernel -1/2 D^2, named as in scikit-learn's KernelPCA."""

    eigenvalues_: NDArray  # (k,) falling; zero for an axis that the distances do not support
    eigenvectors_: NDArray  # (n, k)
    mean_products_: NDArray  # (k,) the mean of the kernel's rows, times each eigenvector

    def coordinates(self, products: NDArray) -> NDArray:
        """From rows of the kernel times the eigenvectors, (m, k)."""
        lengths = np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        return (products - self.mean_products_) / lengths

    def transform(self, kernel: NDArray) -> NDArray:
        """The coordinates of points with these rows (m, n) of the kernel."""
        return self.coordinates(kernel @ self.eigenvectors_)


def classical_scaling(
    distances: NDArray, k: int, dense: bool, tol: float, max_iter: int | None, n_jobs: int | None
) -> Scaling:
    """The top k axes of a symmetric (n, n) matrix. `dense` asks for LAPACK's full solver."""
    n = len(distances)
    noise = 2e-7 if distances.dtype == np.float32 else 1e-12  # relative to the top eigenvalue
    with single_threaded_blas():
        if dense or n < max(20 * (k + 2), _ALWAYS_DENSE):
            values, vectors, means = _solve_densely(distances, k)
        else:
            tolerances = max(tol, _TOLERANCE), noise / 10
            restarts = max_iter or _MOST_RESTARTS
            values, vectors, means = _solve_by_lanczos(distances, k, *tolerances, restarts, n_jobs)
    signs = np.sign(vectors[np.arange(k), abs(vectors).argmax(axis=1)])
    values = np.where(values > noise * values[0], values, 0)
    return Scaling(values, vectors.T * signs, means * signs)


def _solve_densely(distances: NDArray, k: int) -> tuple[NDArray, NDArray, NDArray]:
    from scipy.linalg import eigh

    n = len(distances)
    way_out = 'set eigen_solver="auto" and few n_components, or n_landmarks'
    require_memory(distances.nbytes + 8 * n * (n + k), "The dense eigensolver", way_out)
    kernel = np.square(distances, dtype=np.float64)
    kernel *= -0.5
    means = kernel.mean(axis=0)
    kernel -= means
    kernel -= (means - means.mean())[:, None]
    values, vectors = eigh(kernel.T, subset_by_index=(n - k, n - 1), overwrite_a=True)
    return values[::-1], vectors.T[::-1], (means @ vectors)[::-1]


def _solve_by_lanczos(
    distances: NDArray, k: int, tol: float, noise: float, restarts: int, n_jobs: int | None
) -> tuple[NDArray, NDArray, NDArray]:
    """Block Lanczos: a pass over D serves several vectors at little more than the cost of one,
    and equal eigenvalues are all found. The basis is centred; its images under -1/2 D^2 are not.
    """
    n, width = len(distances), k + 2
    n_blocks = min(max(96 // width, 5), 12)  # a large basis costs more than the passes it saves
    spanned, images = np.empty((1 + n_blocks * width, n)), np.empty((n_blocks * width, n))
    spanned[0], basis = n**-0.5, spanned[1:]
    size, fresh = 0, np.random.default_rng(0).standard_normal((width, n))
    for _ in range(n_blocks * restarts):
        fresh = _orthonormal_to(spanned[: 1 + size], fresh)
        basis[size : size + width] = fresh
        images[size : size + width] = -0.5 * squared_product(distances, fresh, n_jobs)
        size += width
        values, mixes = np.linalg.eigh(basis[:size] @ images[:size].T)
        full = size == len(basis)
        values, mixes = values[::-1], mixes.T[::-1][: 2 * width if full else width]
        vectors, mapped = mixes @ basis[:size], mixes @ images[:size]
        means = mapped.mean(axis=1)
        fresh = (mapped - means[:, None] - values[: len(mixes), None] * vectors)[:width]
        scale = abs(values).max() or 1  # so that the squares in a norm cannot overflow
        fresh /= scale
        allowed = tol * abs(values[:k]) / scale + noise
        if (np.linalg.norm(fresh[:k], axis=1) <= allowed).all():
            return values[:k], vectors[:k], means[:k]
        if full:
            size = len(mixes)
            basis[:size], images[:size] = vectors, mapped
    raise RuntimeError("The eigensolver did not converge: raise max_iter or tol")


def _orthonormal_to(spanned: NDArray, rows: NDArray) -> NDArray:
    """Residuals are orthogonal to the basis already, unless they are mostly rounding error."""
    for _ in range(4):
        rows = np.linalg.qr(rows.T)[0].T
        overlap = rows @ spanned.T
        rows = rows - overlap @ spanned
        if abs(overlap).max() < 1e-7:  # its square is what is now amiss
            break
    return np.ascontiguousarray(rows)


def squared_product(distances: NDArray, vectors: NDArray, n_jobs: int | None) -> NDArray:
    """vectors (m, n) @ distances**2, for symmetric distances."""
    n, core = len(distances), kernels(distances.dtype)

    def share_of(rows: slice) -> NDArray:
        share = np.zeros_like(vectors)
        core.add_squared_product(distances, rows.start, rows.stop, vectors, share)
        return share

    return np.asarray(sum(map_blocks(share_of, cut(n, _ROWS_PER_BLOCK), n_jobs)))


def place(
    links: Graph, order: NDArray, distances: NDArray, scaling: Scaling, n_jobs: int | None
) -> NDArray:
    """Coordinates (m, k) of points that reach the scaled ones through their links.

    Point i has edges to rows of `distances`, whose columns are the points that were scaled.
    The points are taken in `order`, which is fastest if neighbours in it share links.
    """
    distances, axes = contiguous(distances), contiguous(scaling.eigenvectors_.T, np.float64)
    if links.heads.max() >= len(distances) or axes.shape[1:] != distances.shape[1:]:
        raise ValueError("The fitted neighbours, distances and eigenvectors differ in shape")
    core = kernels(distances.dtype)
    links = links._replace(weights=links.weights.astype(distances.dtype))
    strips = range(0, distances.shape[1], core.geodesic_strip_width)
    width = min(distances.shape[1], strips.step)
    size = _CELLS_PER_BLOCK * len(order) // (width * (links.n_edges + len(order) * len(axes)))
    blocks = list(product(cut(len(order), size), strips))

    def project(block: tuple[slice, int]) -> NDArray:
        points, first = order[block[0]], block[1]
        share = np.empty((len(points), len(axes)))
        core.project_squared_geodesics(links, points, distances, first, axes, share)
        return share

    products = np.zeros((len(order), len(axes)))
    for (points, _), share in zip(blocks, map_blocks(project, blocks, n_jobs), strict=True):
        products[points] += share
    products[order] = -0.5 * products
    return scaling.coordinates(products).astype(distances.dtype, copy=False)
