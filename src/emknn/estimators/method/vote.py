"""The most similar prototypes vote, each with its similarity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import is_sparse
from emknn.backend.neighbors import knn
from emknn.backend.neighbors.metrics import resolve_metric
from emknn.backend.neighbors.search import NeighborIndex
from emknn.backend.text.scores import fit_weights, softmax, vote_shares
from emknn.backend.text.similarity import EvidenceIndex
from emknn.estimators.method.rows import unit
from emknn.estimators.method.settings import Settings

_EXPECTED_WEIGHT, _WEIGHT_DOUBT = 2.0, 1.5
_SPARSE_VOTERS, _DENSE_VOTERS = 8, 5  # more take longer to find, and gain nothing


def typical_spacing(prototypes: Any, metric: str, n_jobs: int | None) -> float:
    """The distance that counts as a similarity of one half: the usual gap between prototypes."""
    if metric == "cosine":
        return 1.0
    gaps = knn(prototypes, k=1, metric=metric, n_jobs=n_jobs)[0]
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


class Voters:
    """Prototypes (m, d) with their class codes, ready to be searched.

    `evidence` (d, classes), if the rows count terms, is what each term says of each class.
    """

    def __init__(
        self, prototypes: Any, codes: NDArray, n_classes: int, evidence: NDArray | None,
        metric: str, spacing: float, settings: Settings,
    ) -> None:  # fmt: skip
        self.codes, self.n_classes, self.metric, self.spacing = codes, n_classes, metric, spacing
        self.index: EvidenceIndex | NeighborIndex
        if evidence is None:
            measure = resolve_metric(metric, prototypes, {})
            self.index = NeighborIndex(prototypes, measure, "auto", settings.n_jobs)
        else:
            share = settings.evidence_share
            self.index = EvidenceIndex(unit(prototypes), evidence, share, settings.n_jobs)

    def nearest(self, X: Any, settings: Settings) -> tuple[NDArray, NDArray]:
        """For scaled rows: similarities from 0 to 1 and prototype numbers, (n, k), best first."""
        usual = _SPARSE_VOTERS if is_sparse(X) else _DENSE_VOTERS
        k = min(settings.n_neighbors or usual, len(self.codes))
        if isinstance(self.index, EvidenceIndex):
            similarities, numbers = self.index.most_similar(X, k, settings.n_jobs)
            return similarities.clip(0, 1), numbers
        distances, numbers = self.index.nearest(X, k, settings.n_jobs)
        if self.metric == "cosine":
            return (1 - distances).clip(0, 1), numbers
        return 1 / (1 + np.square((distances / self.spacing).clip(0, 1e100))), numbers

    def shares(self, X: Any, settings: Settings) -> tuple[NDArray, NDArray]:
        """Each class's share of the summed similarities (n, classes), and the best one (n, 1)."""
        similarities, numbers = self.nearest(X, settings)
        shares = vote_shares(similarities, self.codes[numbers], self.n_classes, settings.sharpness)
        return shares, similarities[:, :1]


def _views(shares: NDArray, best: NDArray) -> NDArray:
    """All rise with the share, so no weights change the winner, and all fade with similarity."""
    roots = np.sqrt(shares)
    return np.array([roots * best**0.25, roots * best, shares * best])


def calibrate_vote(shares: NDArray, best: NDArray, targets: NDArray) -> NDArray:
    """Weights for `probabilities`, from the votes on rows that the prototypes were made without."""
    return fit_weights(_views(shares, best), targets, _EXPECTED_WEIGHT, _WEIGHT_DOUBT)


def probabilities(
    shares: NDArray, best: NDArray, weights: NDArray | None, class_prior: NDArray
) -> NDArray:
    """(n, classes). A row that is similar to no prototype gets the prior."""
    if weights is not None:
        shares = softmax(np.einsum("v,vnc->nc", weights, _views(shares, best)))
    shares[best[:, 0] < 1e-30] = class_prior
    return shares
