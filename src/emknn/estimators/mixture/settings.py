"""Check GaussianMixture's parameters, and turn partial labels into class codes."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_count
from emknn.backend.mixture.parameters import check_kind
from emknn.backend.partitions import Partitions, as_dask_array, is_dask, map_rows
from emknn.estimators.labels import encode_labels

_STARTS = ("kmeans", "k-means++", "random", "random_from_data")
_FLAGS, _NUMBERS = (int, Integral, np.bool_), (float, int, Real, np.bool_)  # quickest first
_COUNTS = {"max_iter": 0, "n_init": 1, "verbose_interval": 1, "max_components": 1}
_RANGES = {"tol": math.inf, "unlabelled_weight": math.inf, "learning_decay": 1, "annealing": 1}


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _check_number(name: str, value: Any, highest: float) -> None:
    if not isinstance(value, _NUMBERS) or not 0 <= float(value) <= highest or value == math.inf:
        raise ValueError(f"{name} must be a finite number from 0 to {highest}, got {value!r}")


def check_settings(settings: Mapping[str, Any]) -> None:
    check_kind(settings["covariance_type"])
    for name, lowest in _COUNTS.items():
        as_count(settings[name], name, lowest)
    for name in ("n_components", "components_per_class"):
        if not is_auto(settings[name]):
            as_count(settings[name], f"{name}, if not 'auto',")
    for name, highest in _RANGES.items():
        _check_number(name, settings[name], highest)
    if not is_auto(settings["reg_covar"]):
        _check_number("reg_covar, if not 'auto',", settings["reg_covar"], math.inf)
    if not isinstance(settings["init_params"], str) or settings["init_params"] not in _STARTS:
        raise ValueError(f"init_params must be one of {_STARTS}, got {settings['init_params']!r}")
    for name in ("warm_start", "split_merge", "verbose"):
        if not isinstance(settings[name], _FLAGS):
            raise ValueError(f"{name} must be a boolean or an integer, got {settings[name]!r}")
    given = [
        n for n in ("weights_init", "means_init", "precisions_init") if settings[n] is not None
    ]
    if given and is_auto(settings["n_components"]):
        raise ValueError(f"{given[0]} fixes the number of components, so that cannot be 'auto'")


def _classes_in(_: int, labels: Any) -> NDArray:
    return encode_labels(labels)[0]


def _codes_among(classes: NDArray, labels: Any) -> NDArray:
    found, codes = encode_labels(labels)
    positions = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in positions]:
        raise ValueError(f"labels holds {unknown[0]!r}, but the fit began with classes {classes}")
    return np.array([*map(positions.get, found.tolist()), -1], np.int64)[codes]


def class_codes(labels: Any, classes: NDArray | None) -> tuple[NDArray, Any]:
    """The classes (found, unless given) and each row's place among them, or -1."""
    if not is_dask(labels):
        return (
            encode_labels(labels) if classes is None else (classes, _codes_among(classes, labels))
        )
    labels = as_dask_array(labels)
    if classes is None:
        found = [part for part in Partitions(labels).map(_classes_in) if len(part)]
        classes = encode_labels(np.concatenate(found))[0] if found else np.empty(0)
    return classes, map_rows(partial(_codes_among, classes), labels, dtype=np.int64)


def deal_components(k: int, n_classes: int, per_class: int | str) -> NDArray:
    """Each component's class, in order, then -1 for those that are left over."""
    each = max(1, k // n_classes) if isinstance(per_class, str) else per_class
    if each * n_classes > k:
        raise ValueError(
            f"{n_classes} classes with {each} component(s) each need n_components of at least "
            f"{each * n_classes}, got {k}"
        )
    return np.concatenate([np.arange(n_classes).repeat(each), np.full(k - each * n_classes, -1)])
