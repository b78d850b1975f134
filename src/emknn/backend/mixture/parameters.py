"""A mixture's parameters, and how they follow from the sums that a pass returns.

Sums are one flat float64 array, so that merging is addition: a row for each component (see
kernels/mixture/moments.pxi), the pooled row if tied, and last the total log-likelihood.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from emknn.backend.checks import as_numbers, check_finite, contiguous
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

KINDS = {"full": 0, "tied": 1, "diag": 2, "spherical": 3}  # as the kernels number them
SUM_KINDS = KINDS | {"means": 4}
DEFAULT_FLOOR = 1e-6
LEAST_WEIGHT = 1e-30  # of an empty component, so that its logarithm is finite
# By itemsize. The ridge is a share of each variance just above the rounding of the sums, which
# keeps collinear features positive definite at any scale.
_RIDGE = {4: 1e-6, 8: 1e-11}
_LARGEST_RIDGE = 1e-2
_FACTOR_WORK_PER_BLOCK = 1 << 22


class IllDefinedCovariance(ValueError):
    """A covariance that is not positive definite."""


class CovarianceRule(NamedTuple):
    """How covariances are estimated.

    `floor` is added to every variance; None means 1e-6 * min(1, the feature's variance), and a
    ridge. `shrinkage` is the share by which a covariance moves to the sphere of equal trace.
    """

    kind: str = "full"
    floor: float | NDArray | None = None
    shrinkage: float = 0.0


class Mixture(NamedTuple):
    """k Gaussians in d dimensions. Means and whiteners have the data's dtype, the rest float64."""

    kind: str
    weights: NDArray  # (k,)
    means: NDArray  # (k, d)
    stacked_covariances: NDArray  # see stacked_shape; empty if only E-steps are wanted
    whiteners: NDArray  # the same shape: lower-triangular W, with W^T W the precision
    log_dets: NDArray  # log det W of each
    floors: NDArray | None = None  # (d,) what an M-step added to the variances

    @property
    def covariances(self) -> NDArray:
        """In scikit-learn's shapes."""
        return self.stacked_covariances.reshape(public_shape(self.kind, *self.means.shape))

    def astype(self, dtype: DTypeLike) -> "Mixture":
        if self.means.dtype == dtype:
            return self
        return self._replace(means=self.means.astype(dtype), whiteners=self.whiteners.astype(dtype))


class Estimate(NamedTuple):
    """Parameters before their covariances are factored."""

    weights: NDArray
    means: NDArray
    stacked_covariances: NDArray
    floors: NDArray | None = None
    mass: float = 1.0
    cancellation: float = 1.0  # the factor by which rounding errors in the sums were magnified


def check_kind(kind: Any) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"covariance_type must be one of {list(KINDS)}, got {kind!r}")


def public_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return ((k, d, d), (d, d), (k, d), (k,))[KINDS[kind]]


def stacked_shape(kind: str, k: int, d: int) -> tuple[int, int, int]:
    return ((k, d, d), (1, d, d), (k, 1, d), (k, 1, 1))[KINDS[kind]]


def sums_size(kind: str, k: int, d: int) -> int:
    full_row = 1 + d + d * (d + 1) // 2
    if kind in {"tied", "means"}:
        return k * (1 + d) + (kind == "tied") * full_row + 1
    return k * (full_row if kind == "full" else 1 + 2 * d) + 1


def nearest_mean_rule(means: NDArray, scales: NDArray | float) -> Mixture:
    """A mixture whose log terms are just -|scales (x - mean)|^2 / 2; scales is one or d numbers."""
    k, d = means.shape
    whiteners = np.empty((k, 1, np.size(scales)), means.dtype)
    whiteners[:] = scales
    kind = "diag" if np.ndim(scales) else "spherical"
    log_dets = np.full(k, d * math.log(math.tau) / 2)
    return Mixture(kind, np.ones(k), means, np.empty(0), whiteners, log_dets)


def estimate(
    sums: NDArray, summed_kind: str, centres: NDArray, means: NDArray, rule: CovarianceRule
) -> Estimate:
    """Parameters from sums about `centres` (k or 1, d). Empty components keep their `means`."""
    k, d = means.shape
    scaled = rule.floor is None
    floors, weights, means = np.empty(d), np.empty(k), means.copy()
    floors[:] = DEFAULT_FLOOR if scaled else rule.floor
    covariances = np.zeros(stacked_shape(rule.kind, k, d))
    mass, cancellation = kernels(centres.dtype).estimate_gaussians(
        sums, KINDS[summed_kind], centres, KINDS[rule.kind], scaled,
        scaled * _RIDGE[centres.itemsize], rule.shrinkage, LEAST_WEIGHT, floors, weights, means,
        covariances,
    )  # fmt: skip
    return Estimate(weights, means, covariances, floors, mass, cancellation)


def factor(
    kind: str,
    weights: NDArray,
    means: NDArray,
    stacked: NDArray,
    n_jobs: int | None = None,
    floors: NDArray | None = None,
) -> Mixture | None:
    """The mixture with these covariances, or None if one is not positive definite."""
    d, factor_some = means.shape[1], kernels(means.dtype).factor_covariances
    whiteners, log_dets = np.empty(stacked.shape, means.dtype), np.empty(len(stacked))
    per_block = _FACTOR_WORK_PER_BLOCK // (d * stacked.shape[1] ** 2)
    if len(stacked) <= per_block:
        factored = factor_some(stacked, d, whiteners, log_dets)
    else:
        factored = all(
            run_blocks(
                lambda part: factor_some(stacked[part], d, whiteners[part], log_dets[part]),
                cut(len(stacked), per_block),
                n_jobs,
            )
        )
    return Mixture(kind, weights, means, stacked, whiteners, log_dets, floors) if factored else None


def complete(found: Estimate, rule: CovarianceRule, n_jobs: int | None = None) -> Mixture:
    """Factor an estimate. Under the default floor the ridge grows until that succeeds."""
    weights, means, stacked, floors = found[:4]
    ridge = _RIDGE[means.itemsize]
    while (mixture := factor(rule.kind, weights, means, stacked, n_jobs, floors)) is None:
        ridge *= 10
        if rule.floor is not None or ridge > _LARGEST_RIDGE:
            raise IllDefinedCovariance(
                "A component has an ill-defined empirical covariance: its rows are too few, "
                "repeated or collinear. Raise reg_covar or leave it at its default, or use fewer "
                "components."
            )
        stacked = stacked * (1 + ridge * np.eye(*stacked.shape[1:]))
    return mixture


def shaped_array(values: Any, name: str, shape: tuple[int, ...]) -> NDArray:
    array = as_numbers(values, name)
    if array.shape != shape:
        raise ValueError(f"'{name}' should have the shape of {shape}, but got {array.shape}")
    return array


def checked_array(values: Any, name: str, shape: tuple[int, ...]) -> NDArray:
    """A finite float64 array of that shape."""
    array = contiguous(shaped_array(values, name, shape), np.float64)
    check_finite(array, name)
    return array


def checked_weights(values: Any, name: str, k: int) -> NDArray:
    weights = checked_array(values, name, (k,))
    if weights.min() < 0:
        raise ValueError(f"'{name}' should be in the range [0, 1], but got {weights.min():.5g}")
    if abs(weights.sum() - 1) > 1e-5:
        raise ValueError(f"'{name}' should be normalized, but its sum is {weights.sum():.5f}")
    return weights


def checked_matrices(values: Any, name: str, kind: str, k: int, d: int) -> NDArray:
    """Covariances or precisions in their public shape, checked for symmetry, and stacked."""
    stacked = checked_array(values, name, public_shape(kind, k, d))
    stacked = stacked.reshape(stacked_shape(kind, k, d))
    if not kernels().are_symmetric(stacked, 1e-4):
        raise ValueError(f"'{name}' should be symmetric, positive-definite")
    return stacked
