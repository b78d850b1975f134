"""The drop-in for scikit-learn's KNeighborsClassifier."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted

from emknn.backend.checks import contiguous
from emknn.backend.neighbors.metrics import Code
from emknn.backend.neighbors.votes import best_classes, sum_by_class
from emknn.backend.partitions import is_dask, map_rows
from emknn.estimators.neighbors.base import NeighborsBase


class KNeighborsClassifier(ClassifierMixin, NeighborsBase):
    """Vote among the k nearest rows, with the parameters and methods of scikit-learn's.

    A tied vote goes to the class of the nearer neighbour.

    Parameters
    ----------
    weights : "uniform", "distance", "similarity" or a callable on the distances
        A class scores the sum of its neighbours' weights. A similarity is the cosine or the inner
        product, not below 0, under those metrics, and 1 / (1 + distance) under any other.
    threshold : float, optional
        `predict` abstains, giving `abstain_label`, unless some class scores at least this.
    abstain_label : default -1

    The others are those of `NearestNeighbors`.
    """

    classes_: Any  # an array or, with several outputs, a list of them

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        threshold: float | None = None,
        abstain_label: Any = -1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.abstain_label = abstain_label

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take rows X and their labels y, (rows,) or (rows, outputs).

        `sample_weight` multiplies each row's vote.
        """
        self._check_voting()
        if y is None:
            raise ValueError(
                "KNeighborsClassifier requires y to be passed, but the target y is None"
            )
        self._fit_rows(X)
        self._encode_labels(y)
        self._row_weights = _checked_weights(sample_weight, self.n_samples_fit_)
        return self

    def _check_voting(self) -> None:
        if not callable(self.weights) and self.weights not in (
            None,
            "uniform",
            "distance",
            "similarity",
        ):
            raise ValueError(
                'weights must be "uniform", "distance", "similarity" or a callable, '
                f"got {self.weights!r}"
            )
        if self.weights == "distance" and self.metric == "inner_product":
            raise ValueError(
                'inner products can be negative as distances: use weights="similarity"'
            )
        if self.threshold is not None and not isinstance(self.threshold, Real):
            raise ValueError(f"threshold must be a number or None, got {self.threshold!r}")

    def _encode_labels(self, y: Any) -> None:
        if getattr(y, "ndim", 0) == 1 and _are_plain_labels(values := np.asarray(y)):
            y = values
        else:
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(y)
        if len(y) != self.n_samples_fit_:
            raise ValueError(
                f"inconsistent numbers of samples: {self.n_samples_fit_} in X, {len(y)} in y"
            )
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        columns = [_numbered(column) for column in y.reshape(len(y), -1).T]
        self.outputs_2d_ = len(columns) > 1
        self.classes_ = [classes for classes, _ in columns] if self.outputs_2d_ else columns[0][0]
        self._labels = np.array([labels for _, labels in columns], np.int64)

    def _votes(self, distances: NDArray, indices: NDArray) -> NDArray:
        code = getattr(self._index.metric, "code", None)
        row_weights = None if self._row_weights is None else self._row_weights[indices]
        if callable(self.weights):
            votes = contiguous(
                np.broadcast_to(self.weights(distances), distances.shape), np.float64
            )
            if not np.isfinite(votes).all():
                raise ValueError("the weights function returned NaN or infinity")
        elif self.weights == "distance":
            hits = distances < 1e-300  # an exact hit takes the whole vote
            if row_weights is not None:
                hits &= row_weights > 0
            votes = np.where(hits.any(1, keepdims=True), hits, 1 / np.maximum(distances, 1e-300))
        elif self.weights != "similarity":
            votes = np.ones(distances.shape)
        elif code in (Code.COSINE, Code.INNER_PRODUCT):
            votes = np.maximum((code == Code.COSINE) - distances, 0)
        else:
            votes = 1 / (1 + distances)
        if code == Code.COSINE:  # a query at right angles to all it found has learnt nothing
            votes = votes * (distances != 1).any(1, keepdims=True)
        return votes if row_weights is None else votes * row_weights

    def _scores(self, X: Any) -> list[tuple[NDArray, NDArray, NDArray]]:
        """For each output: its classes, the (queries, classes) scores, the neighbours' labels."""
        distances, indices = self.kneighbors(X)
        votes, outputs = self._votes(distances, indices), []
        all_classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        for classes, labels in zip(all_classes, self._labels, strict=True):
            near = labels[indices]
            outputs.append((classes, sum_by_class(votes, near, len(classes), self.n_jobs), near))
        return outputs

    def _with_prior(self, scores: NDArray, output: int) -> NDArray:
        """Queries that got no vote score the classes' shares of the training rows."""
        if scores.size < 64 and all(map(any, scores.tolist())):  # far quicker for one query
            return scores
        voted = np.asarray(scores.any(1))
        prior = np.bincount(self._labels[output], self._row_weights)
        return np.where(voted[:, None], scores, prior)

    def _lazily(self, method: Callable[[Any], NDArray], X: Any, per_class: bool) -> Any:
        check_is_fitted(self)
        if self.outputs_2d_ or is_dask(self._rows):
            raise ValueError("Dask queries need a model with one output, fitted on local rows")
        if per_class:
            return map_rows(method, X, dtype=np.float64, width=len(self.classes_))
        return map_rows(method, X, dtype=self._answers(self.classes_).dtype)

    def _answers(self, classes: NDArray) -> NDArray:
        return classes if self.threshold is None else _with_label(classes, self.abstain_label)

    def class_scores(self, X: Any) -> Any:
        """The sums of votes that `threshold` applies to, shaped as `predict_proba`."""
        scores = [scores for _, scores, _ in self._scores(X)]
        return scores if self.outputs_2d_ else scores[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, (queries, classes); a list for several outputs."""
        if is_dask(X):
            return self._lazily(self.predict_proba, X, per_class=True)
        shares = []
        for output, (_, scores, near) in enumerate(self._scores(X)):
            scores = self._with_prior(scores, output)
            share, winners = scores / scores.sum(1, keepdims=True), best_classes(scores, near)
            tied = np.flatnonzero(share.argmax(1) != winners)
            share[tied, winners[tied]] *= 1 + 2.0**-51  # so that argmax agrees with `predict`
            shares.append(share)
        return shares if self.outputs_2d_ else shares[0]

    def predict(self, X: Any) -> NDArray:
        """Each query's class. With X = None, each fitted row's, leaving the row itself out."""
        if is_dask(X):
            return self._lazily(self.predict, X, per_class=False)
        columns = []
        for output, (classes, scores, near) in enumerate(self._scores(X)):
            winners = best_classes(self._with_prior(scores, output), near)
            if self.threshold is not None:
                winners[scores.max(1) < self.threshold] = len(classes)
            columns.append(self._answers(classes)[winners])
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of queries whose every output is right. An abstention counts as wrong."""
        predicted, y = self.predict(X), np.asarray(y)
        if y.size != predicted.size:
            raise ValueError(f"y has shape {y.shape}, but the predictions {predicted.shape}")
        right = (predicted == y.reshape(predicted.shape)).reshape(len(y), -1).all(1)
        return float(np.average(right, weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _are_plain_labels(y: NDArray) -> bool:
    """Whole numbers or text, which scikit-learn's checks would pass, but only after two sorts."""
    if y.ndim == 1 and y.dtype.kind == "O":
        return set(map(type, y.tolist())) == {str}
    return y.ndim == 1 and y.dtype.kind in "biuU"


def _numbered(labels: NDArray) -> tuple[NDArray, NDArray]:
    """The classes in order, and each label's number. Text is hashed, as sorting it is slow."""
    if labels.dtype.kind not in "OU":
        return np.unique(labels, return_inverse=True)
    texts = labels.tolist()
    numbers = {label: i for i, label in enumerate(sorted(set(texts)))}
    return np.array(list(numbers), labels.dtype), np.array([numbers[text] for text in texts])


def _with_label(classes: NDArray, label: Any) -> NDArray:
    """The classes and one more, without turning a number into text."""
    extra = np.array([label])
    if label in classes.tolist():
        raise ValueError(f"abstain_label {label!r} is also a class: choose another")
    alike = {classes.dtype.kind, extra.dtype.kind} in ({"U"}, {"i"}, {"f"}, {"i", "u"}, {"i", "f"})
    return np.concatenate([classes, extra], dtype=None if alike else object)


def _checked_weights(sample_weight: Any, n: int) -> NDArray | None:
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)
    if weights.shape not in ((), (n,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({n},)")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("sample_weight must be finite, non-negative, and not all zero")
    return np.broadcast_to(weights, n).copy()
