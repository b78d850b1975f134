"""Fit the method to a dataset, and turn its probabilities into output columns."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.command.console import Refusal, count, listing, note
from emknn.command.inputs.dataset import Dataset
from emknn.command.inputs.labels import Labels
from emknn.command.jobs import Settings
from emknn.command.jobs.vectors import sparse_vectors, standardised
from emknn.estimators.method import suggest_rows

N_SUGGESTIONS = 10
MOST_CLASSES = 5000


def usable_labels(data: Dataset, settings: Settings) -> Labels:
    """The dataset's labels; if they are too few to learn from, say which rows to label."""
    labels = data.labels
    assert labels is not None
    if len(labels.classes) > MOST_CLASSES:
        raise Refusal(
            f"there are {len(labels.classes):,} different labels, over the limit of "
            f"{MOST_CLASSES:,}. If that is the wrong column, name another with --label-column"
        )
    if len(labels.classes) >= 2:
        return labels
    problem = f"every label is {listing(labels.names)}" if labels.classes else "no row has a label"
    message = f"{problem}, and at least two classes are needed."
    blank = labels.codes < 0
    if blank.sum() > N_SUGGESTIONS:
        vectors = sparse_vectors(data, settings)[0] if data.is_text else standardised(data)[0]
        rows = suggest_rows(vectors, N_SUGGESTIONS, exclude=np.flatnonzero(~blank))
        message += f" For a varied start, label rows {_numbers(data, rows)}"
    raise Refusal(message)


def fit_method(data: Dataset, y: Any, settings: Settings, keep_documents: bool = False) -> Any:
    """A TextClassifier or an EMKNNClassifier, fitted to the samples and `y`."""
    shared: dict[str, Any] = {
        "verbose": sys.stderr.isatty(),
        "random_state": settings.seed,
        "n_jobs": settings.n_jobs,
    }
    if data.is_text:
        return emknn.TextClassifier(keep_documents=keep_documents, **shared).fit(data.samples, y)
    return emknn.EMKNNClassifier(standardize=settings.standardise, **shared).fit(data.samples, y)


def prediction_columns(classes: list[Any], probabilities: NDArray, threshold: float) -> dict:
    """predicted_label and confidence, from (rows, classes) probabilities."""
    confidence = probabilities.max(axis=1).astype(np.float64).round(4)
    codes = np.where(confidence < threshold, -1, probabilities.argmax(axis=1))
    choices = [*classes, None]
    return {"predicted_label": [choices[c] for c in codes.tolist()], "confidence": confidence}


def note_fit(data: Dataset, labels: Labels, model: Any, suggestions: NDArray) -> None:
    """Say what was learned, how far to trust it, and what to label next."""
    given = int((labels.codes >= 0).sum())
    note(
        f"Learned {count(len(labels.classes), 'class')} from {count(given, 'labelled row')} "
        f"and {len(labels.codes) - given:,} unlabelled."
    )
    note(estimated_accuracy(model, given))
    if len(suggestions):
        note(f"To improve it, label rows {_numbers(data, suggestions)} and run again.")


def estimated_accuracy(model: Any, n_labelled: int) -> str:
    """A sentence on how far to trust a fitted model."""
    estimate = model.held_out_accuracy_
    if math.isnan(estimate):
        return "There are too few labels to estimate the accuracy."
    margin = 1 / math.sqrt(n_labelled)  # two standard errors of a share, at their widest
    return (
        f"Estimated accuracy: {estimate:.0%} on labels held out in turn; with {n_labelled:,} "
        f"labels it may be {max(0, estimate - margin):.0%} to {min(1, estimate + margin):.0%}."
    )


def _numbers(data: Dataset, rows: NDArray) -> str:
    return ", ".join(str(data.table.row_numbers[row]) for row in rows)
