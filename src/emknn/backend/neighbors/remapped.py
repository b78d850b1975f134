"""Metrics that become one of our own after a change of coordinates, made in float64."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_numbers
from emknn.backend.neighbors.request import Found, Request


class Remapping(NamedTuple):
    place: Callable[[NDArray], NDArray]
    inner: str  # the metric between the placed rows
    by_arcs: bool = False  # the inner distances are chords of the unit sphere

    def distances(self, inner: NDArray) -> NDArray:
        return 2 * np.arcsin(np.minimum(inner / 2, 1)) if self.by_arcs else inner


def remapping_for(name: Any, X: Any, parameters: dict[str, Any]) -> Remapping | None:
    if name == "correlation" and not parameters:
        return Remapping(_centred, "cosine")
    if name == "haversine" and not parameters:
        if X.shape[1] != 2:
            raise ValueError("haversine takes 2 features, latitude and longitude in radians")
        return Remapping(_on_sphere, "euclidean", by_arcs=True)
    if name == "mahalanobis" and parameters.keys() == {"VI"}:
        precision = as_numbers(parameters["VI"], "VI").astype(np.float64)
        if precision.shape != (X.shape[1],) * 2 or not np.isfinite(precision).all():
            raise ValueError(f"VI must be a finite matrix of shape {(X.shape[1],) * 2}")
        try:
            factor = np.linalg.cholesky((precision + precision.T) / 2)
        except np.linalg.LinAlgError:  # singular, which SciPy takes
            return None
        return Remapping(partial(_whitened, np.asarray(X[0], np.float64), factor), "euclidean")
    return None


def _centred(X: NDArray) -> NDArray:
    shifted = X - X[:, :1].astype(np.float64)  # so that a constant row gives exact zeros
    return np.asarray(shifted - shifted.mean(axis=1, keepdims=True))


def _on_sphere(X: NDArray) -> NDArray:
    latitude, longitude = X.T.astype(np.float64)
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _whitened(origin: NDArray, factor: NDArray, X: NDArray) -> NDArray:
    """Not by BLAS, whose rounding of a row depends on the rows beside it."""
    return np.asarray(np.einsum("ij,jk->ik", X - origin, factor))


class RemappedIndex:
    def __init__(self, inner: Any, remapping: Remapping) -> None:
        self.inner, self.remapping = inner, remapping

    def search(self, queries: NDArray, request: Request) -> Found:
        place, _, by_arcs = self.remapping
        if request.k or not by_arcs:
            distances, rows = self.inner.search(place(queries), request)
            return self.remapping.distances(distances), rows
        # Look a little too far, and let the arcs themselves decide.
        chord = 2 * np.sin(min(request.radius, np.pi) / 2) * (1 + 1e-12)
        distances, rows = self.inner.search(place(queries), replace(request, radius=chord))
        for q, chords in enumerate(distances):
            arcs = self.remapping.distances(chords)
            inside = slice(arcs.searchsorted(request.radius, "right"))
            distances[q], rows[q] = arcs[inside], rows[q][inside]
        return distances, rows
