"""Gaussian mixtures in plain float64 NumPy, and data to try them on."""

import numpy as np
from scipy.special import logsumexp

KINDS = ["full", "tied", "diag", "spherical"]


def as_full(covariances, kind, k, d):
    if kind in {"full", "tied"}:
        return np.broadcast_to(covariances, (k, d, d))
    return np.reshape(covariances, (k, -1, 1)) * np.eye(d)


def log_terms(X, weights, means, covariances, kind):
    """log(weight * density), (n, k)."""
    columns = []
    for mean, covariance in zip(means, as_full(covariances, kind, *means.shape), strict=True):
        gaps = X.astype(float) - mean
        distances = (gaps * np.linalg.solve(covariance, gaps.T).T).sum(axis=1)
        columns.append(-0.5 * (distances + np.linalg.slogdet(2 * np.pi * covariance)[1]))
    return np.log(weights) + np.transpose(columns)


def normalise(terms):
    totals = logsumexp(terms, axis=1)
    return np.exp(terms - totals[:, None]), totals


def e_step(X, weights, means, covariances, kind):
    return normalise(log_terms(X, weights, means, covariances, kind))


def m_step(X, shares, kind):
    X, shares = X.astype(float), shares.astype(float)
    masses = shares.sum(axis=0)
    weights, means = masses / masses.sum(), shares.T @ X / masses[:, None]
    scatters = [(r * (X - mean).T) @ (X - mean) for r, mean in zip(shares.T, means, strict=True)]
    full = np.array(scatters) / masses[:, None, None]
    diagonal = np.einsum("kaa->ka", full)
    tied = np.tensordot(weights, full, 1)
    covariances = {"full": full, "tied": tied, "diag": diagonal, "spherical": diagonal.mean(axis=1)}
    return weights, means, covariances[kind]


def blobs(n, d, k, spread=3.0, dtype=np.float64, seed=0):
    """Rows of unit variance about k centres with that standard deviation, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % k
    X = spread * rng.standard_normal((k, d))[labels] + rng.standard_normal((n, d))
    return X.astype(dtype), labels


def rough_mixture(X, labels, kind):
    """Weights, means and well-conditioned covariances near the blobs'."""
    k, d = labels.max() + 1, X.shape[1]
    weights, means, covariances = m_step(X, np.eye(k)[labels], kind)
    means = means.astype(X.dtype).astype(float)
    return weights, means, covariances + (np.eye(d) if kind in {"full", "tied"} else 1) / 2


def strips(seed, n=400):
    """Two parallel strips, 30 by 0.1, 2 apart."""
    labels = np.arange(n) % 2
    noise = np.random.default_rng(seed).standard_normal((n, 2))
    return noise * [30, 0.1] + np.outer(labels, [0, 2]), labels


def _draw(seed, n, weights, means, covariances):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(weights), n, p=weights)
    roots = np.linalg.cholesky(np.array(covariances, float))[labels]
    return np.array(means)[labels] + (roots @ rng.standard_normal((n, 2, 1)))[..., 0], labels


def three_bars(seed):
    """From Ueda and Nakano (1998)."""
    return _draw(seed, 900, [1 / 3] * 3, [(0, -2), (0, 0), (0, 2)], [np.diag([2, 0.2])] * 3)


def four_overlapping(seed):
    """From Figueiredo and Jain (2002)."""
    covariances = [[[1, 0.5], [0.5, 1]], [[6, -2], [-2, 6]], [[2, -1], [-1, 2]], np.eye(2) / 8]
    means = [(-4, -4), (-4, -4), (2, 2), (-1, -6)]
    return _draw(seed, 1000, [0.3, 0.3, 0.3, 0.1], means, covariances)
