"""Vectors for the jobs that use no labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.backend.text import latent_vectors
from emknn.backend.text.graph import Graph
from emknn.command.inputs.dataset import Dataset
from emknn.command.jobs import Settings

TEXT_DIMENSIONS = 50
GRAPH_NEIGHBOURS = 10
GRAPH_ROWS = 20_000


def sparse_vectors(data: Dataset, settings: Settings) -> tuple[Any, Any]:
    """The texts' TF-IDF rows (rows, terms), and the fitted vectorizer."""
    vectorizer = emknn.TextVectorizer(n_jobs=settings.n_jobs)
    return vectorizer.fit_transform(data.samples), vectorizer


def dense_vectors(weights: Any, settings: Settings) -> NDArray:
    """Latent vectors of TF-IDF rows, each averaged with its neighbours', which sharpens topics."""
    latent = latent_vectors(weights, TEXT_DIMENSIONS, seed=settings.seed, n_jobs=settings.n_jobs)
    # A graph costs the square of its rows, so a large input gets several, over random parts.
    order = np.random.default_rng(settings.seed).permutation(len(latent))
    for rows in np.array_split(order, -(-len(order) // GRAPH_ROWS)):
        graph = Graph(weights[rows], GRAPH_NEIGHBOURS, "cosine", settings.n_jobs)
        latent[rows] = graph.smooth(latent[rows])
    return latent


def standardised(data: Dataset, wanted: bool = True) -> tuple[NDArray, NDArray, NDArray]:
    """(samples - offset) / scale, with each column's offset and scale; 0 and 1 if not `wanted`."""
    samples = data.samples
    if not wanted:
        return samples, np.zeros(samples.shape[1]), np.ones(samples.shape[1])
    offset = samples.mean(axis=0, dtype=np.float64)
    scale = np.where(np.ptp(samples, axis=0) > 0, samples.std(axis=0, dtype=np.float64), 1.0)
    return ((samples - offset) / scale).astype(samples.dtype, copy=False), offset, scale
