"""EM on counts of terms, for a mixture of multinomials, one a class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.text.products import Operator
from emknn.backend.text.scores import centred, one_hot, softmax, standardised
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
        self.lengths = np.maximum(row_sums(X, X.data), 1e-12)
        self.n_used = np.count_nonzero(np.diff(self.columns.matrix.indptr))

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
        taken per unit of length, and tempered to a fixed spread. Scores are (n, runs, classes),
        and codes (n, runs).
        """
        n, n_runs, k = seed.shape
        labelled = np.flatnonzero((codes >= 0).any(axis=1))
        targets = one_hot(codes[labelled].T, k)
        weights = np.stack([self.lengths, np.ones(n, np.float32)])
        logits = standardised(seed.copy(), _START_SCALE)
        for _ in range(steps):
            shares = softmax(logits, codes, LABELLED_WEIGHT).reshape(n, -1)
            masses, sizes = weights @ shares + 1e-6
            # Up to a constant: log(the term's share of its class's mass + smoothing / terms).
            shares *= self.n_used / _SMOOTHING / masses
            logs = self.columns @ shares
            logs += 1
            evidence = self.rows @ np.log(logs, out=logs)
            evidence /= self.lengths[:, None]
            odds = evidence.reshape(seed.shape)
            evidence -= _class_offsets(centred(odds[labelled]).swapaxes(0, 1), targets).ravel()
            standardised(odds, _EVIDENCE_SCALE)
            evidence += np.log(sizes * (n_runs * k / sizes.sum()))
            logits = odds + prior
        return odds


def _class_offsets(evidence: NDArray, targets: NDArray) -> NDArray:
    """How far each class is favoured over the labelled rows, where none should be.

    EM lets small classes eat into large ones, and this is how that shows. Few rows measure it, so
    it is shrunk by its standard error (James-Stein). Both arguments are (runs, rows, classes).
    """
    counts, k = targets.sum(axis=1), targets.shape[2]
    means = targets.mT @ evidence / counts[..., None]
    offsets = means.sum(axis=1) / k
    squares = (np.square(evidence - targets @ means).mT @ targets).sum(axis=(1, 2))
    error = squares / np.maximum(counts.sum(axis=1) - k, 1) * (1 / counts).sum(axis=1) / k**2
    kept = 1 - _OFFSET_DOUBT * error / (np.square(offsets).sum(axis=1) + 1e-30)
    return offsets * (np.maximum(kept, 0) * (counts.min(axis=1) > 1))[:, None]
