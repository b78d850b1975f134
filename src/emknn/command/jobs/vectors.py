"""Vectors for the jobs that use no labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.command.inputs.dataset import Dataset
from emknn.command.jobs import Settings


def sparse_vectors(data: Dataset, settings: Settings) -> tuple[Any, Any]:
    """The texts' TF-IDF rows (rows, terms), and the fitted vectorizer."""
    vectorizer = emknn.TextVectorizer(n_jobs=settings.n_jobs)
    return vectorizer.fit_transform(data.samples), vectorizer


def standardised(data: Dataset, wanted: bool = True) -> tuple[NDArray, NDArray, NDArray]:
    """(samples - offset) / scale, with each column's offset and scale; 0 and 1 if not `wanted`."""
    samples = data.samples
    if not wanted:
        return samples, np.zeros(samples.shape[1]), np.ones(samples.shape[1])
    offset = samples.mean(axis=0, dtype=np.float64)
    scale = np.where(np.ptp(samples, axis=0) > 0, samples.std(axis=0, dtype=np.float64), 1.0)
    return ((samples - offset) / scale).astype(samples.dtype, copy=False), offset, scale
