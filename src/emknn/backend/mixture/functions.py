"""The two halves of EM as plain functions."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_numbers
from emknn.backend.mixture import passes
from emknn.backend.mixture.parameters import (
    CovarianceRule,
    check_kind,
    checked_array,
    checked_matrices,
    checked_weights,
    factor,
    public_shape,
)
from emknn.backend.mixture.rows import Rows, new_output
from emknn.backend.mixture.steps import given_estimate


def e_step(
    X: Any,
    weights: Any,
    means: Any,
    covariances: Any,
    covariance_type: str = "full",
    *,
    n_jobs: int | None = None,
) -> tuple[NDArray, NDArray]:
    """Share each row among the components of a Gaussian mixture.

    X is (n, d), weights (k,) and means (k, d). covariances is (k, d, d) if "full", (d, d) if
    "tied", (k, d) if "diag" and (k,) if "spherical".

    Returns the responsibilities (n, k) and each row's log-likelihood (n,): float32 if X is, else
    float64, and lazy if X is a Dask array.
    """
    check_kind(covariance_type)
    rows = Rows(X, n_jobs=n_jobs)
    k = max(1, as_numbers(weights, "weights").size)
    mixture = factor(
        covariance_type,
        checked_weights(weights, "weights", k),
        checked_array(means, "means", (k, rows.d)).astype(rows.dtype),
        checked_matrices(covariances, "covariances", covariance_type, k, rows.d),
        n_jobs,
    )
    if mixture is None:
        raise ValueError("'covariances' should be positive-definite")
    if rows.distributed:
        return passes.responsibilities(rows, mixture), passes.log_likelihoods(rows, mixture)
    outputs = new_output(rows.n, k, rows.dtype), new_output(rows.n, None, rows.dtype)
    scorer = passes.exact_scorer(rows, mixture)
    rows.fill(scorer.fill, scorer.effort, *outputs)
    return outputs


def m_step(
    X: Any,
    responsibilities: Any,
    covariance_type: str = "full",
    *,
    reg_covar: float = 0.0,
    n_jobs: int | None = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """The likeliest Gaussian mixture for X (n, d), given responsibilities (n, k).

    Scale a row of responsibilities to weight that row. `reg_covar` is added to every variance.

    Returns weights (k,), means (k, d) and covariances, shaped as for `e_step`.
    """
    check_kind(covariance_type)
    if not isinstance(reg_covar, (float, Real)) or not 0 <= reg_covar < np.inf:
        raise ValueError(f"reg_covar must be a number of at least 0, got {reg_covar!r}")
    if responsibilities is None:
        raise ValueError("responsibilities must be an (n, k) array, got None")
    rows = Rows(X, n_jobs=n_jobs, given=responsibilities)
    found = given_estimate(rows, CovarianceRule(covariance_type, reg_covar))
    shape = public_shape(covariance_type, *found.means.shape)
    covariances = found.stacked_covariances.reshape(shape).astype(rows.dtype, copy=False)
    return found.weights.astype(rows.dtype), found.means, covariances
