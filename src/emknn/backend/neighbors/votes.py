"""Class scores from neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_count, as_numbers, check_finite, check_matrix_shape, contiguous
from emknn.backend.memory import require_memory
from emknn.backend.threads import check_n_jobs, cut, run_blocks
from emknn.kernels import kernels

_VOTES_PER_BLOCK = 1 << 17
_BAD_LABELS = "labels must be integers from -1 to n_classes - 1"


def knn_scores(
    similarities: Any, labels: Any, n_classes: int, *, n_jobs: int | None = None
) -> NDArray:
    """Each query's class scores: a class scores the sum of its neighbours' similarities.

    Parameters
    ----------
    similarities : (m, k) array
    labels : (m, k) integer array
        Each neighbour's class, below `n_classes`; -1 for a neighbour without a vote.

    Returns
    -------
    scores : (m, n_classes) array
    """
    similarities = contiguous(as_numbers(similarities, "similarities"))
    check_matrix_shape(similarities.shape, "similarities")
    check_n_jobs(n_jobs)
    labels, n_classes = as_numbers(labels, "labels"), as_count(n_classes, "n_classes")
    if labels.shape != similarities.shape:
        raise ValueError(f"labels has shape {labels.shape}, but similarities {similarities.shape}")
    if labels.dtype.kind == "f" or (labels.dtype == np.uint64 and labels.max() >= n_classes):
        raise ValueError(_BAD_LABELS)
    return sum_by_class(similarities, contiguous(labels, np.int64), n_classes, n_jobs)


def sum_by_class(votes: NDArray, labels: NDArray, n_classes: int, n_jobs: int | None) -> NDArray:
    """knn_scores for contiguous arrays of one shape. Their values are checked as they are added."""
    require_memory(8 * len(labels) * n_classes, "the table of scores", "pass fewer rows at a time")
    scores, add = np.empty((len(labels), n_classes), votes.dtype), kernels(votes.dtype).sum_by_class
    if labels.size <= _VOTES_PER_BLOCK:
        valid = add(votes, labels, scores)
    else:
        blocks = cut(len(labels), _VOTES_PER_BLOCK // labels.shape[1])
        valid = all(run_blocks(lambda b: add(votes[b], labels[b], scores[b]), blocks, n_jobs))
    if not valid:
        check_finite(votes, "similarities")
        raise ValueError(_BAD_LABELS)
    return scores


def best_classes(scores: NDArray, labels: NDArray) -> NDArray:
    """Each query's top class. A tie goes to the class of the nearer neighbour."""
    winners = np.empty(len(scores), np.int64)
    kernels(scores.dtype).best_classes(scores, labels, winners)
    return winners
