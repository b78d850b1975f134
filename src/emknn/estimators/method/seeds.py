"""First class scores for every row, (n, runs, classes), from codes (n, runs).

A run is one set of labels: the given ones, or those left when some are held out.
"""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors import knn
from emknn.backend.text.graph import Graph
from emknn.backend.text.scores import one_hot, standardised

_RIDGE = 4.0
_EXTENSION_NEIGHBORS = 5
_SHORTEST_WALK, _LONGEST_WALK = 10, 570
# What turns each kind of score into log odds of about the right size.
_LINEAR_SCALE, _STANDARD_SCALE = 5.0, 2.0


def _targets(codes: NDArray, n_classes: int) -> tuple[NDArray, NDArray, NDArray]:
    """The rows that any run labels; their weights (rows, runs, 1), which give each class the same
    total; and weighted one-hot rows (rows, runs, classes) that sum to zero both ways."""
    rows = np.flatnonzero(codes[:, 0] >= 0)
    members = one_hot(codes[rows], n_classes)
    counts = members.sum(axis=0)
    weights = (members * (counts.sum(axis=1, keepdims=True) / n_classes / counts)).sum(2)[..., None]
    return rows, weights, (members - 1 / n_classes) * weights


def diffused_scores(graph: Graph, hops: int, codes: NDArray, n_classes: int) -> NDArray:
    """Poisson learning: labels go on feeding a walk, which takes hops^2 steps to go so far."""
    rows, _, targets = _targets(codes, n_classes)
    duration = min(max(2 * hops**2, _SHORTEST_WALK), _LONGEST_WALK)
    scores = graph.diffuse(rows, targets.reshape(len(rows), -1), duration)
    return standardised(scores.reshape(*codes.shape, n_classes), _STANDARD_SCALE)


def linear_scores(vectors: NDArray, codes: NDArray, n_classes: int) -> NDArray:
    """Ridge regression from unit rows to their labels.

    Not standardised: the scores are large only as far as the rows explain the labels, which is
    how firmly EM should then be held to them.
    """
    rows, weights, targets = _targets(codes, n_classes)
    weights, targets = weights.swapaxes(0, 1), targets.swapaxes(0, 1)  # runs first
    centres = weights.mT @ vectors[rows] / weights.sum(axis=1, keepdims=True)
    known = vectors[rows] - centres
    ridge = _RIDGE * np.eye(min(known.shape[1:]), dtype=known.dtype)
    if len(rows) < vectors.shape[1]:  # the same slopes, from the smaller system
        slopes = known.mT @ np.linalg.solve(weights * known @ known.mT + ridge, targets)
    else:
        slopes = np.linalg.solve(known.mT @ (weights * known) + ridge, known.mT @ targets)
    slopes *= _LINEAR_SCALE
    scores = vectors @ np.hstack(slopes) - (centres @ slopes).ravel()
    return scores.reshape(*codes.shape, n_classes)


def nearest_mean_scores(latent: NDArray, codes: NDArray, n_classes: int) -> NDArray:
    """With no graph: the E-step from labelled means, identity covariances and equal priors."""
    members = one_hot(codes, n_classes).reshape(len(codes), -1)
    rows = (latent - latent[0]).astype(np.float64)
    rows /= np.abs(rows).max() or 1  # so that float32 holds the scores at any scale
    means = members.T @ rows / members.sum(axis=0)[:, None]
    scores = (rows @ means.T - np.square(means).sum(axis=1) / 2).astype(np.float32)
    return standardised(scores.reshape(*codes.shape, n_classes), _STANDARD_SCALE)


def extend_by_neighbours(
    known: NDArray, values: NDArray, n_jobs: int | None, rows: NDArray
) -> NDArray:
    """The mean of `values` over each row's nearest `known` rows; an equal row's own values."""
    distances, nearest = knn(known, rows, k=_EXTENSION_NEIGHBORS, n_jobs=n_jobs)
    weights = np.where(
        distances[:, :1] > 1e-4 * distances[:, -1:], 1, distances <= distances[:, :1]
    )
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.einsum("nk,nkc->nc", weights, values[nearest])


def extend_linearly(known: NDArray, values: NDArray, rows: NDArray) -> NDArray:
    """The least-squares fit of `values` to the `known` unit rows, at other rows."""
    centre = known.mean(axis=0)
    gaps = known - centre
    slopes = np.linalg.solve(gaps.T @ gaps + np.eye(len(centre), dtype=gaps.dtype), gaps.T @ values)
    return rows @ slopes + (values.mean(axis=0) - centre @ slopes)
