"""Weigh several sets of class scores, so that their softmax is as sure as it is right."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

_COMMON_DOUBT = 1.0  # prior deviation of the logarithm of a factor that all weights share


def softmax(logits: NDArray) -> NDArray:
    """By rows. Shares stop at e^-40, since subnormal numbers would slow all that follows."""
    shares = logits - logits.max(axis=1, keepdims=True)
    np.exp(np.maximum(shares, -40, out=shares), out=shares)
    shares /= shares @ np.ones((shares.shape[1], 1), shares.dtype)
    return shares


def fit_weights(views: NDArray, targets: NDArray, expected: NDArray, doubt: float) -> NDArray:
    """The likeliest positive w for softmax(sum of w[v] * views[v]).

    views is (v, n, classes). targets (n, classes) are distributions times their rows' weights.
    The prior is log-normal about `expected`, and each weight may stray from the rest by `doubt`.
    """
    flat, row_weights = views.reshape(len(views), -1).astype(np.float64), targets.sum(axis=1)
    precision = np.linalg.inv(_COMMON_DOUBT**2 + doubt**2 * np.eye(len(views)))
    agreement = flat @ targets.ravel()

    def loss(shift: NDArray) -> tuple[float, NDArray]:
        weights = expected * np.exp(shift)
        logits = (weights @ flat).reshape(targets.shape)
        shares = softmax(logits)
        normalisers = logits.max(axis=1) - np.log(shares.max(axis=1))
        value = row_weights @ normalisers - weights @ agreement + shift @ precision @ shift / 2
        slope = flat @ (shares * row_weights[:, None]).ravel() - agreement
        return value, weights * slope + precision @ shift

    bounds = [(-8, 5)] * len(views)
    found = minimize(loss, np.zeros(len(views)), jac=True, bounds=bounds, tol=1e-6)
    return expected * np.exp(found.x)
