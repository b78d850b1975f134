"""Algebra on a few Gaussians, for any kind of covariance, in the stacked shapes.

A stack is square, (k, d, d), or holds diagonals, (k, 1, d), of which (k, 1, 1) repeats one value.
"""

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous
from emknn.backend.mixture.parameters import Mixture
from emknn.backend.threads import single_threaded_blas
from emknn.kernels import kernels

_BLAS_THREADS_FROM = 32  # rows of a matrix


class Gaussians(NamedTuple):
    """Weighted Gaussians. A single covariance stands for all."""

    weights: NDArray
    means: NDArray
    covariances: NDArray

    def select(self, chosen: NDArray | list[int]) -> "Gaussians":
        covariances = self.covariances[np.remainder(chosen, len(self.covariances))]
        return Gaussians(self.weights[chosen], self.means[chosen], covariances)


def is_square(stacked: NDArray) -> bool:
    return stacked.shape[1] > 1


def quiet_blas(stacked: NDArray) -> AbstractContextManager:
    """BLAS threads would go on spinning against ours, and may change the last bit."""
    return single_threaded_blas() if stacked.shape[1] >= _BLAS_THREADS_FROM else nullcontext()


def diagonals(stacked: NDArray) -> NDArray:
    """(k, d), or (k, 1) if spherical."""
    return stacked.diagonal(axis1=1, axis2=2) if is_square(stacked) else stacked[:, 0]


def transposed(stacked: NDArray) -> NDArray:
    return stacked.transpose(0, 2, 1) if is_square(stacked) else stacked


def inverse(stacked: NDArray) -> NDArray:
    with quiet_blas(stacked):
        return np.linalg.inv(stacked) if is_square(stacked) else 1 / stacked


def gram(stacked: NDArray) -> NDArray:
    """W^T W"""
    with quiet_blas(stacked):
        return transposed(stacked) @ stacked if is_square(stacked) else stacked**2


def whiteners_from_precisions(stacked: NDArray, name: str) -> NDArray:
    """Lower-triangular W with W^T W = P: Cholesky with the features in reverse order."""
    if is_square(stacked):
        with suppress(np.linalg.LinAlgError), quiet_blas(stacked):
            return np.linalg.cholesky(stacked[:, ::-1, ::-1], upper=True)[:, ::-1, ::-1]
    elif stacked.min() > 0:
        return np.sqrt(stacked)
    raise ValueError(f"'{name}' should be symmetric, positive-definite")


def with_whiteners(kind: str, weights: NDArray, means: NDArray, roots: NDArray) -> Mixture:
    """A mixture for E-steps, without its covariances, from any W with W^T W the precision."""
    measure, d = kernels(means.dtype).measure_whiteners, means.shape[1]
    whiteners, log_dets = contiguous(roots, means.dtype), np.empty(len(roots))
    if not measure(whiteners, d, log_dets):
        whiteners = contiguous(whiteners_from_precisions(gram(roots), "precisions"), means.dtype)
        if not measure(whiteners, d, log_dets):
            raise ValueError(f"The precisions are not finite and positive in {means.dtype}")
    return Mixture(kind, weights, means, np.empty(0), whiteners, log_dets)


def log_determinants(stacked: NDArray, d: int) -> NDArray:
    if is_square(stacked):
        return np.linalg.slogdet(stacked)[1]
    return d * np.log(stacked[:, 0], dtype=np.float64).mean(axis=1)


def pool(a: Gaussians, b: Gaussians) -> Gaussians:
    """For each pair, the one Gaussian with the weight, mean and covariance of the two together."""
    weights, gaps = a.weights + b.weights, np.subtract(b.means, a.means, dtype=np.float64)
    share = np.divide(b.weights, weights, out=np.zeros(len(weights)), where=weights > 0)
    if is_square(a.covariances):
        between = gaps[:, :, None] * gaps[:, None, :]
    else:
        between = np.square(gaps).reshape(len(gaps), 1, a.covariances.shape[2], -1).mean(axis=3)
    means, share = a.means + share[:, None] * gaps, share[:, None, None]
    covariances = (1 - share) * (a.covariances + share * between) + share * b.covariances
    return Gaussians(weights, means, covariances)


def parameter_count(kind: str, k: int, d: int) -> int:
    """The free parameters of a mixture."""
    triangle = d * (d + 1) // 2
    covariances = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[kind]
    return k - 1 + k * d + covariances
