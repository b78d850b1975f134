"""What a fitted mixture can do, and the link between its attributes and the backend's Mixture."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from emknn.backend import mixture as backend
from emknn.backend.checks import as_count, contiguous
from emknn.backend.mixture import Mixture, Rows, algebra
from emknn.backend.mixture.parameters import (
    check_kind,
    checked_array,
    public_shape,
    shaped_array,
    stacked_shape,
)
from emknn.backend.mixture.passes import mean_log_likelihood
from emknn.backend.mixture.sampling import draw_rows
from emknn.estimators.inputs import accept_rows
from emknn.estimators.mixture.em import Fit


class FittedMixture(DensityMixin, BaseEstimator):
    """Scoring and sampling from weights_, means_, covariances_ and precisions_cholesky_.

    As in scikit-learn these attributes are the model, so they may also be set by hand.
    """

    covariance_type: str
    random_state: Any
    n_jobs: int | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Saving loses the order in which scoring reads precisions_cholesky_ without a copy."""
        super().__setstate__(state)
        roots = state.get("precisions_cholesky_", ())
        if np.ndim(roots) > 1 and self.covariance_type in ("full", "tied"):
            self.precisions_cholesky_ = np.matrix_transpose(roots).copy().mT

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
        whiteners = algebra.transposed(self._stacked("precisions_cholesky_"))
        weights = checked_array(self.weights_, "weights_", (len(self.means_),))
        means = contiguous(self.means_, dtype)
        return algebra.with_whiteners(self.covariance_type, weights, means, whiteners)

    def _check_fitted(self) -> None:
        if not hasattr(self, "means_"):  # scikit-learn's check would outlast a small job
            check_is_fitted(self, "means_")

    def _rows_and_mixture(self, X: Any, sample_weight: Any = None) -> tuple[Rows, Mixture]:
        self._check_fitted()
        rows = Rows(accept_rows(self, X, reset=False), sample_weight, n_jobs=self.n_jobs)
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
        self._check_fitted()
        covariances, (k, d) = self._stacked("covariances_"), np.shape(self.means_)
        weights = checked_array(self.weights_, "weights_", (k,))
        gaussians = algebra.Gaussians(
            weights, checked_array(self.means_, "means_", (k, d)), covariances
        )
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**32, size=4, dtype=np.uint32)
        return draw_rows(gaussians, as_count(n_samples, "n_samples"), seed, self.n_jobs)
