"""What a fitted mixture can do, and the link between its attributes and the backend's Mixture."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from emknn.backend import mixture as backend
from emknn.backend.checks import as_count, contiguous
from emknn.backend.memory import require_memory
from emknn.backend.mixture import Mixture, Rows, algebra
from emknn.backend.mixture.parameters import (
    check_kind,
    checked_array,
    public_shape,
    shaped_array,
    stacked_shape,
)
from emknn.backend.mixture.passes import mean_log_likelihood
from emknn.backend.partitions import is_dask
from emknn.estimators.mixture.em import Fit
from emknn.kernels import kernels


class FittedMixture(DensityMixin, BaseEstimator):
    """Scoring and sampling from weights_, means_, covariances_ and precisions_cholesky_.

    As in scikit-learn these attributes are the model, so they may also be set by hand.
    """

    covariance_type: str
    random_state: Any
    n_jobs: int | None

    def _checked(self, X: Any, reset: bool, fewest_rows: int = 1) -> Any:
        """X as an array or Dask collection. Memory maps are neither read nor converted."""
        plain = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim == 2
        if is_dask(X) or (plain and X.size and len(X) >= fewest_rows):
            # A Dask frame's length would be computed, so a local row with its names stands in.
            known = X.dtypes.to_frame().T if hasattr(type(X), "columns") else X
            if X.ndim == 2:
                validate_data(self, known, reset=reset, skip_check_array=True)
            return X
        return validate_data(
            self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False,
            ensure_min_samples=fewest_rows,
        )  # fmt: skip

    def _store(self, fit: Fit) -> None:
        mixture = fit.mixture
        dtype, shape = mixture.means.dtype, public_shape(mixture.kind, *mixture.means.shape)
        whiteners, precisions = mixture.whiteners, algebra.gram(mixture.whiteners)
        covariances = mixture.stacked_covariances
        if not covariances.size:
            covariances = algebra.inverse(precisions)
        self.weights_, self.means_ = mixture.weights.astype(dtype), mixture.means.copy()
        self.covariances_ = covariances.reshape(shape).astype(dtype, copy=False)
        self.precisions_ = precisions.reshape(shape)
        self.precisions_cholesky_ = algebra.transposed(whiteners).reshape(shape)  # a view
        self.reg_covar_ = mixture.floors
        self.n_components_ = len(mixture.weights)
        self.converged_, self.n_iter_ = fit.converged, len(fit.log_likelihoods)
        self.lower_bound_, self.lower_bounds_ = fit.bound, list(fit.log_likelihoods)

    def _stacked(self, name: str) -> NDArray:
        kind, (k, d) = self.covariance_type, np.shape(self.means_)
        check_kind(kind)
        values = shaped_array(getattr(self, name), name, public_shape(kind, k, d))
        return values.reshape(stacked_shape(kind, k, d))

    def _mixture(self, dtype: np.dtype) -> Mixture:
        whiteners = self._stacked("precisions_cholesky_")
        whiteners = contiguous(algebra.transposed(whiteners), dtype)
        if not kernels(dtype).are_whiteners(whiteners):  # set by hand, to another square root
            whiteners = algebra.whiteners_from_precisions(algebra.gram(whiteners), "precisions_")
        weights = checked_array(self.weights_, "weights_", (len(self.means_),))
        means = contiguous(self.means_, dtype)
        return algebra.with_whiteners(self.covariance_type, weights, means, whiteners)

    def _rows_and_mixture(self, X: Any, sample_weight: Any = None) -> tuple[Rows, Mixture]:
        if "means_" not in vars(self):
            check_is_fitted(self, "means_")
        rows = Rows(self._checked(X, reset=False), sample_weight, n_jobs=self.n_jobs)
        return rows, self._mixture(rows.dtype)

    def predict(self, X: Any) -> NDArray:
        """Each row's likeliest component, (n,). Lazy for a Dask array, like the next two."""
        return backend.best_components(*self._rows_and_mixture(X))

    def predict_proba(self, X: Any) -> NDArray:
        """Each component's posterior probability for each row, (n, k)."""
        return backend.responsibilities(*self._rows_and_mixture(X))

    def score_samples(self, X: Any) -> NDArray:
        """Each row's log-likelihood, (n,)."""
        return backend.log_likelihoods(*self._rows_and_mixture(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row."""
        return mean_log_likelihood(*self._rows_and_mixture(X, sample_weight))

    def _deviance(self, X: Any, sample_weight: Any) -> tuple[float, int, float]:
        """-2 log L, the free parameters, and the number of rows."""
        rows, mixture = self._rows_and_mixture(X, sample_weight)
        deviance = -2 * rows.mass * mean_log_likelihood(rows, mixture)
        return deviance, algebra.parameter_count(mixture.kind, *mixture.means.shape), rows.mass

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion: lower is better."""
        deviance, parameters, n = self._deviance(X, sample_weight)
        return deviance + parameters * math.log(n)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion: lower is better."""
        deviance, parameters, _ = self._deviance(X, sample_weight)
        return deviance + 2 * parameters

    def sample(self, n_samples: int = 1) -> tuple[NDArray, NDArray]:
        """Random rows (n_samples, d), grouped by component, and their components (n_samples,)."""
        check_is_fitted(self, "means_")
        n, (k, d) = as_count(n_samples, "n_samples"), np.shape(self.means_)
        require_memory(8 * n * (2 * d + 1), "The sample", "draw fewer rows at a time")
        rng, stacked = check_random_state(self.random_state), self._stacked("covariances_")
        weights = np.asarray(self.weights_, np.float64)
        counts = rng.multinomial(n, weights / weights.sum())
        X = rng.standard_normal((n, d))
        if square := algebra.is_square(stacked):
            _, variances, axes = np.linalg.svd(stacked)
        roots = np.sqrt(variances)[..., None] * axes if square else np.sqrt(stacked)
        for c, part in enumerate(np.split(X, counts.cumsum()[:-1])):
            root = roots[c % len(roots)]
            np.add(part @ root if square else part * root, self.means_[c], out=part)
        return X, np.arange(k).repeat(counts)
