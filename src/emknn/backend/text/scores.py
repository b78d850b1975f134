"""Class scores and their shares. Classes are the last axis, and arrays are float."""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous
from emknn.kernels import kernels

_COMMON_DOUBT = 1.0  # prior deviation of the logarithm of a factor that all weights share


def _as_rows(scores: NDArray) -> NDArray:
    return scores.reshape(-1, scores.shape[-1])


def one_hot(codes: NDArray, n_classes: int) -> NDArray:
    """All zeros where the code is negative."""
    return (codes[..., None] == np.arange(n_classes)).astype(np.float32)


def softmax(logits: NDArray, codes: NDArray | None = None, labelled_weight: float = 1) -> NDArray:
    """Where `codes` gives a row's class, that class gets `labelled_weight` and the others 0."""
    shares = logits.copy()
    flat_codes = None if codes is None else contiguous(codes, np.int64).ravel()
    kernels(shares.dtype).softmax_rows(_as_rows(shares), flat_codes, labelled_weight)
    return shares


def centred(scores: NDArray) -> NDArray:
    """Subtracts each row's mean, in place."""
    kernels(scores.dtype).centre_rows(_as_rows(scores))
    return scores


def standardised(scores: NDArray, deviation: float) -> NDArray:
    """Centres scores (n, runs, classes), and brings each run to that deviation, in place."""
    n, n_runs, k = centred(scores).shape
    flat = scores.reshape(n, -1)
    squares = np.einsum("nc,nc->c", flat, flat).reshape(n_runs, k).sum(axis=1)
    flat *= (deviation * (n * k) ** 0.5 / np.sqrt(squares + 1e-30)).repeat(k)
    return scores


def vote_shares(similarities: NDArray, codes: NDArray, n_classes: int, sharpness: float) -> NDArray:
    """(n, classes): each class's share of the voters' similarities (n, k), raised to `sharpness`.

    Similarities fall along a row. `codes` (n, k) are the voters' classes.
    """
    if not 0 <= codes.min() <= codes.max() < n_classes:
        raise ValueError(f"the voters' classes must be from 0 to {n_classes - 1}")
    shares = np.zeros((len(codes), n_classes), similarities.dtype)
    kernels(shares.dtype).share_votes(similarities, contiguous(codes, np.int64), sharpness, shares)
    return shares


def fit_weights(views: NDArray, targets: NDArray, expected: float, doubt: float) -> NDArray:
    """The likeliest positive w for softmax(sum of w[v] * views[v]).

    views is (at most 3, n, classes). targets (n, classes) are distributions times their rows'
    weights. The prior is log-normal about `expected`; each weight strays from the rest by `doubt`.
    """
    n_views, shifts = len(views), np.zeros(len(views))
    # The inverse of common^2 + doubt^2 I, by Sherman and Morrison.
    precision = (np.eye(n_views) - 1 / (n_views + (doubt / _COMMON_DOUBT) ** 2)) / doubt**2
    views, targets = contiguous(views, np.float64), contiguous(targets, np.float64)
    kernels().fit_view_shifts(views, targets, expected, precision, shifts)
    return expected * np.exp(shifts)
