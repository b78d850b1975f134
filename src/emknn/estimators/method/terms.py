"""EM on counts of terms, for a mixture of multinomials, one a class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.text.evidence import term_evidence
from emknn.backend.text.products import Operator
from emknn.estimators.method.blend import softmax
from emknn.estimators.method.graph import one_hot, standardised
from emknn.estimators.method.rows import row_sums

LABELLED_WEIGHT = 4.0
_SMOOTHING = 1.0
_START_SCALE, _EVIDENCE_SCALE = 3.0, 5.0
_OFFSET_DOUBT = 2.0


class TermCounts:
    """Sparse rows with no negative value, (n, terms)."""

    def __init__(self, X: Any, n_jobs: int | None) -> None:
        self.rows = Operator(X, n_jobs)
        self.columns = self.rows.T
        self.lengths = np.maximum(row_sums(X), 1e-12)[:, None]

    def reached(self, codes: NDArray) -> NDArray:
        """Whether a chain of shared terms joins each row to a labelled one."""
        reached, count = codes >= 0, 0
        while count < reached.sum() < len(codes):
            count = reached.sum()
            reached |= (self.rows @ (self.columns @ reached[:, None]))[:, 0] > 0
        return reached

    def log_odds(self, seed: NDArray, prior: NDArray, codes: NDArray, steps: int) -> NDArray:
        """Run EM from the scores `seed`, adding `prior` in each E-step; return the terms' part.

        Terms are far from independent, so the likelihood's own scale is useless: evidence is
        taken per unit of length, and tempered to a fixed spread.
        """
        labelled = np.flatnonzero(codes >= 0)
        targets = one_hot(codes[labelled], seed.shape[1])
        logits = _START_SCALE * standardised(seed)
        for _ in range(steps):
            shares = softmax(logits)
            shares[labelled] = LABELLED_WEIGHT * targets
            evidence = self.rows @ term_evidence(self.columns @ shares, _SMOOTHING)
            evidence /= self.lengths
            evidence -= _class_offsets(evidence[labelled], targets)
            sizes = np.ones(len(shares), np.float32) @ shares + 1e-6
            odds = _EVIDENCE_SCALE * standardised(evidence) + np.log(sizes / sizes.mean())
            logits = odds + prior
        return odds


def _class_offsets(evidence: NDArray, targets: NDArray) -> NDArray:
    """How far each class is favoured over the labelled rows, where none should be.

    EM lets small classes eat into large ones, and this is how that shows. Few rows measure it, so
    it is shrunk by its standard error (James-Stein).
    """
    counts = targets.sum(axis=0)
    if counts.min() < 2:
        return np.zeros_like(counts)
    means = targets.T @ evidence / counts[:, None]
    offsets = means.mean(axis=0)
    variance = np.square(evidence - targets @ means).sum() / (len(targets) - len(counts))
    error = variance * (1 / counts).mean() / len(counts)
    return offsets * max(0, 1 - _OFFSET_DOUBT * error / (offsets @ offsets + 1e-30))
