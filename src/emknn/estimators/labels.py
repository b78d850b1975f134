"""Partial labels: an unlabelled row is -1, None, NaN or ""."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA, which is neither equal nor unequal to itself."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def encode_labels(y: Any) -> tuple[NDArray, NDArray]:
    """The sorted classes, and each row's place among them, (n,), with -1 where unlabelled.

    Among Python objects the string "-1" is a class. In a NumPy string array it is not, because
    that is what np.array(["cat", -1]) holds.
    """
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, dtype=object)
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, got shape {labels.shape}")
    if labels.dtype.kind in "OT":
        return _encode_objects(labels.tolist())
    if labels.dtype.kind in "US":
        known = ~np.isin(labels, np.array(["", "-1", "-1.0", "nan"], labels.dtype.kind))
    else:
        known = (labels != -1) & (labels == labels)
    codes = np.full(len(labels), -1, np.intp)
    classes, codes[known] = np.unique(labels[known], return_inverse=True)
    return classes, codes


def _encode_objects(labels: list) -> tuple[NDArray, NDArray]:
    distinct = [label for label in set(labels) if not (is_missing(label) or label in ("", -1))]
    if all(isinstance(label, str) for label in distinct):
        classes = np.array(sorted(map(str, distinct)), dtype=object)
    elif all(isinstance(label, Real | np.bool_) for label in distinct):
        classes = np.array(sorted(distinct))
    else:
        kinds = sorted({type(label).__name__ for label in distinct})
        raise ValueError(f"Unknown label type: use all strings or all numbers, got {kinds}")
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    return classes, np.array([code_of.get(label, -1) for label in labels], np.intp)
