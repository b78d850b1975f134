"""Stage 6: the most similar prototypes vote, each with its similarity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from emknn.backend.neighbors import knn, knn_scores
from emknn.backend.text.latent import unit_rows
from emknn.backend.text.products import Operator
from emknn.estimators.method.blend import fit_weights, softmax
from emknn.estimators.method.rows import unit
from emknn.estimators.method.settings import Settings
from emknn.estimators.neighbors import NearestNeighbors

EXPECTED_WEIGHTS = np.array([2.0, 2.0, 2.0])
_WEIGHT_DOUBT = 1.5


def typical_spacing(prototypes: Any, metric: str, n_jobs: int | None) -> float:
    """The distance that counts as a similarity of one half: the usual gap between prototypes."""
    if metric == "cosine":
        return 1.0
    gaps = knn(prototypes, k=1, metric=metric, n_jobs=n_jobs)[0]
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


class Voters:
    """Prototypes (m, d) with their class codes, ready to be searched.

    `evidence` (d, classes) is what each term says of each class. With it, similarity is a blend of
    two cosines: of the rows themselves, and of the evidence that they hold.
    """

    def __init__(
        self, prototypes: Any, codes: NDArray, n_classes: int, evidence: NDArray | None,
        metric: str, spacing: float, settings: Settings,
    ) -> None:  # fmt: skip
        self.codes, self.n_classes, self.evidence = codes, n_classes, evidence
        self.metric, self.spacing, self.evidence_share = metric, spacing, settings.evidence_share
        self.dtype = prototypes.dtype
        if evidence is not None:
            prototypes = self._with_evidence(unit(prototypes), 0, settings.n_jobs)
        self.index = NearestNeighbors(metric=metric, n_jobs=settings.n_jobs).fit(prototypes)

    def _with_evidence(self, X: Any, neutral: float, n_jobs: int | None) -> Any:
        """A query's `neutral` coordinate matches no prototype, so weak evidence counts for little."""
        held = np.column_stack([Operator(X, n_jobs) @ self.evidence, np.full(X.shape[0], neutral)])
        held = unit_rows(held.astype(np.float32)) * self.evidence_share**0.5
        return hstack([csr_array(held), X * (1 - self.evidence_share) ** 0.5], format="csr")

    def nearest(self, X: Any, settings: Settings) -> tuple[NDArray, NDArray]:
        """Similarities from 0 to 1 and prototype numbers, (n, k), most similar first."""
        if self.evidence is not None:
            X = self._with_evidence(X, 1, settings.n_jobs)
        self.index.n_jobs = settings.n_jobs
        distances, numbers = self.index.kneighbors(X, min(settings.n_neighbors, len(self.codes)))
        distances = distances.astype(np.float64)
        if self.metric == "cosine":
            return np.where(distances < 1, 1 - distances, 0), numbers
        return (self.spacing / np.hypot(self.spacing, distances)) ** 2, numbers

    def shares(self, X: Any, settings: Settings) -> tuple[NDArray, NDArray]:
        """Each class's share of the summed similarities (n, classes), and the best one (n, 1)."""
        similarities, numbers = self.nearest(X, settings)
        best = similarities[:, :1]
        weights = (similarities / np.where(best > 0, best, 1)) ** settings.sharpness
        weights[:, 0] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        return knn_scores(weights, self.codes[numbers], self.n_classes), best


def _views(shares: NDArray, best: NDArray) -> list[NDArray]:
    """All rise with the share, so no weights change the winner, and all fade with similarity."""
    roots = np.sqrt(shares)
    return [roots * best**0.25, roots * best, shares * best]


def calibrate_vote(shares: NDArray, best: NDArray, targets: NDArray) -> NDArray:
    """Weights for `probabilities`, from the votes on rows that the prototypes were made without."""
    return fit_weights(np.array(_views(shares, best)), targets, EXPECTED_WEIGHTS, _WEIGHT_DOUBT)


def probabilities(
    shares: NDArray, best: NDArray, weights: NDArray | None, class_prior: NDArray
) -> NDArray:
    """(n, classes). A row that is similar to no prototype gets the prior."""
    if weights is not None:
        shares = softmax(sum(w * v for w, v in zip(weights, _views(shares, best), strict=True)))
    shares[best[:, 0] < 1e-30] = class_prior
    return shares
