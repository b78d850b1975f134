"""First class scores for every row, from the labels and the neighbour graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from emknn.backend.neighbors import knn
from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.text.products import Operator

_SMOOTHING_HOPS, _OWN_SHARE = 3, 0.2
_MOST_PRODUCTS = 2e8
_RIDGE = 4.0
_DIFFUSION_STEPS, _MOST_MOMENTUM = 40, 0.93
# What turns each kind of score into log odds of about the right size.
_LINEAR_SCALE, _STANDARD_SCALE = 5.0, 2.0


def standardised(scores: NDArray) -> NDArray:
    """Each row centred on zero, and all divided by one deviation."""
    scores = scores - scores @ np.full((scores.shape[1], 1), 1 / scores.shape[1], scores.dtype)
    flat = scores.ravel()
    return scores / (np.sqrt(np.einsum("i,i", flat, flat) / flat.size) or 1)


def one_hot(codes: NDArray, n_classes: int) -> NDArray:
    return (codes[:, None] == np.arange(n_classes)).astype(np.float32)


def without_commonest(X: Any) -> Any:
    """Counts of terms, less the commonest if they would make the search long.

    A term in f rows costs f^2 products, and says the less about them the larger f is.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])
    ordered = np.sort(counts).astype(np.float64)
    too_many = np.square(ordered).cumsum() > _MOST_PRODUCTS
    if not too_many.any():
        return X
    commonest = max(ordered[too_many.argmax()], ordered[len(ordered) * 9 // 10])
    return X[:, np.flatnonzero(counts <= commonest)]


class Graph:
    """Each row joined to its nearest, both ways, as the steps of a random walk."""

    def __init__(self, X: Any, k: int, metric: str, n_jobs: int | None) -> None:
        n = X.shape[0]
        k = max(1, min(k, round(n**0.5) - 1))  # or the edges of a small class must leave it
        distances, neighbours = knn(X, k=k, metric=metric, n_jobs=n_jobs)
        if metric == "cosine":
            weights = np.maximum(1 - distances, 0)
        else:
            farthest = np.maximum(distances[:, -1:], np.finfo(distances.dtype).tiny)
            weights = np.exp(-2 * np.square(distances / farthest))
        starts = np.arange(0, n * k + 1, k)
        edges = csr_array((weights.ravel(), neighbours.ravel(), starts), (n, n), np.float32)
        edges = edges + edges.T  # this also drops the zeros
        self.degrees = np.maximum(edges.sum(axis=1), 1e-6)
        edges.data /= self.degrees.repeat(np.diff(edges.indptr))
        self.walk = Operator(edges, n_jobs)

    def smooth(self, latent: NDArray) -> NDArray:
        """Unit rows, each averaged with its neighbours."""
        for _ in range(_SMOOTHING_HOPS):
            latent = _OWN_SHARE * latent + (1 - _OWN_SHARE) * (self.walk @ latent)
        return unit_rows(latent)

    def hops(self, codes: NDArray) -> NDArray:
        """How many edges lie between each row and a label; infinite if no path does."""
        labelled = np.flatnonzero(codes >= 0)
        return dijkstra(self.walk.matrix, indices=labelled, unweighted=True, min_only=True)

    def diffuse(self, hops: float, codes: NDArray, n_classes: int) -> NDArray:
        """Poisson learning: labelled rows are sources that go on feeding the walk.

        A walk needs about hops^2 steps to go so far. Momentum m makes one step do 1 / (1 - m).
        """
        momentum = min(max(1 - _DIFFUSION_STEPS / (2 * hops**2 + 1), 0), _MOST_MOMENTUM)
        labelled = np.flatnonzero(codes >= 0)
        sources = _centred_targets(codes[labelled], n_classes) / self.degrees[labelled, None]
        scores = previous = np.zeros((len(codes), n_classes), np.float32)
        for _ in range(_DIFFUSION_STEPS):
            following = self.walk @ scores
            following[labelled] += sources
            if momentum:
                following += momentum * (scores - previous)
            previous, scores = scores, following
        return _STANDARD_SCALE * standardised(self.walk @ scores)

    def reached(self, X: Any, codes: NDArray, joined: NDArray, metric: str) -> NDArray:
        """False for rows that are not `joined` to a label, and that lie farther from the labels
        than any row that is. Such islands mean nothing if they are most of the graph."""
        if joined.all() or joined[codes < 0].mean() < 0.25:
            return np.ones_like(joined)
        distances = knn(X[codes >= 0], X, k=1, metric=metric, n_jobs=self.walk.n_jobs)[0][:, 0]
        return distances <= distances[joined].max()


def _centred_targets(codes: NDArray, n_classes: int) -> NDArray:
    """One-hot rows that sum to zero both ways, with each class given the same total weight."""
    return (one_hot(codes, n_classes) - 1 / n_classes) * _balance(codes)


def _balance(codes: NDArray) -> NDArray:
    counts = np.bincount(codes)
    return (counts.mean() / counts[codes, None]).astype(np.float32)


def linear_scores(vectors: NDArray, codes: NDArray, n_classes: int) -> NDArray:
    """Ridge regression from unit rows to their labels.

    Not standardised: the scores are large only as far as the rows explain the labels, which is
    how firmly EM should then be held to them.
    """
    labelled = np.flatnonzero(codes >= 0)
    weights = _balance(codes[labelled])
    centre = (weights * vectors[labelled]).mean(axis=0)
    rows = vectors[labelled] - centre
    gram = (weights * rows).T @ rows + _RIDGE * np.eye(len(centre), dtype=rows.dtype)
    slopes = np.linalg.solve(gram, rows.T @ _centred_targets(codes[labelled], n_classes))
    return _LINEAR_SCALE * (vectors @ slopes - centre @ slopes)


def nearest_mean_scores(latent: NDArray, codes: NDArray, n_classes: int) -> NDArray:
    """With no graph: the E-step from labelled means, identity covariances and equal priors."""
    members = one_hot(codes, n_classes)
    rows = (latent - latent[0]).astype(np.float64)
    means = members.T @ rows / np.maximum(members.sum(axis=0), 1)[:, None]
    scores = rows @ means.T - np.square(means).sum(axis=1) / 2
    return _STANDARD_SCALE * standardised(scores).astype(np.float32)
