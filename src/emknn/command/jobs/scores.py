"""Hide labels, and score the method and plain KNN on the hidden ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.command.inputs.dataset import Dataset
from emknn.command.inputs.labels import Labels
from emknn.command.jobs import Settings
from emknn.command.jobs.vectors import standardised

PLAIN_NEIGHBOURS = 5


@dataclass(frozen=True)
class Scores:
    """Figures from confusion counts of shape (draws, true classes, predicted classes)."""

    counts: NDArray[np.intp]

    @property
    def confusion(self) -> NDArray[np.intp]:
        return self.counts.sum(axis=0)

    @property
    def accuracies(self) -> NDArray[np.float64]:
        return self.counts.trace(axis1=1, axis2=2) / self.counts.sum(axis=(1, 2))

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def hidden(self) -> NDArray[np.intp]:
        return self.confusion.sum(axis=1)

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.confusion.diagonal() / np.maximum(self.confusion.sum(axis=0), 1)

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.confusion.diagonal() / np.maximum(self.hidden, 1)

    @property
    def f1(self) -> NDArray[np.float64]:
        total = self.hidden + self.confusion.sum(axis=0)
        return 2 * self.confusion.diagonal() / np.maximum(total, 1)

    @property
    def macro_f1(self) -> float:
        """The mean over the classes that had a label to hide."""
        return float(self.f1[self.hidden > 0].mean())


def hide_labels(labels: Labels, per_class: int, seed: int) -> Labels:
    """Keep `per_class` random labels of each class, and fewer if none would be left to hide."""
    rng = np.random.default_rng(seed)
    codes = np.full_like(labels.codes, -1)
    for code in range(len(labels.classes)):
        rows = np.flatnonzero(labels.codes == code)
        codes[rng.permutation(rows)[: max(1, min(per_class, len(rows) - 1))]] = code
    return Labels(labels.classes, codes)


def count_confusion(truth: Labels, kept: Labels, predicted: NDArray) -> NDArray[np.intp]:
    """(true, predicted) counts over the rows whose label was hidden."""
    hidden, n = (truth.codes >= 0) & (kept.codes < 0), len(truth.classes)
    return np.bincount(truth.codes[hidden] * n + predicted[hidden], minlength=n * n).reshape(n, n)


def plain_vectors(data: Dataset, model: Any, settings: Settings) -> Any:
    """The vectors that the fitted `model` started from."""
    if data.is_text:
        return model.vectorizer_.transform(data.samples)
    return standardised(data, settings.standardise)[0]


def plain_knn(vectors: Any, kept: Labels, settings: Settings) -> NDArray[np.intp]:
    """Every row's class by a weighted vote of its nearest labelled rows, without the others."""
    rows = np.flatnonzero(kept.codes >= 0)
    voters = emknn.KNeighborsClassifier(
        min(PLAIN_NEIGHBOURS, len(rows)),
        weights="distance",
        metric="euclidean" if isinstance(vectors, np.ndarray) else "cosine",
        n_jobs=settings.n_jobs,
    )
    return voters.fit(vectors[rows], kept.codes[rows]).predict(vectors)
