"""Which rows to label next: the typical rows of the regions where the labels say least."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_count, is_sparse
from emknn.backend.mixture import Rows
from emknn.backend.text.centres import Centres
from emknn.backend.text.graph import Graph, without_commonest
from emknn.backend.threads import single_threaded_blas
from emknn.estimators.method.rows import Projection, checked, choose_sample, unit
from emknn.estimators.method.settings import Settings
from emknn.estimators.mixture.starts import seed_centres

_LLOYD_STEPS = 8


def representatives(
    latent: NDArray, need: NDArray, n: int, rng: np.random.Generator, n_jobs: int | None
) -> NDArray:
    """Up to n rows: the middles of k-means clusters, weighted by `need`, heaviest cluster first."""
    rows = np.flatnonzero(need > 0)
    if len(rows) <= n:
        return rows[np.argsort(-need[rows], kind="stable")]
    latent, need, one_class = latent[rows] - latent[0], need[rows], np.zeros(len(rows), np.int64)
    state = np.random.RandomState(rng.integers(2**31))
    centres = Centres(seed_centres(Rows(latent, need, n_jobs=n_jobs), n, state), one_class[:n])
    centres = centres.moved(latent, one_class, need, _LLOYD_STEPS, n_jobs)
    clusters, distances = centres.nearest(latent, one_class, n_jobs)
    masses = np.bincount(clusters, need)
    order = np.lexsort((distances, clusters, -masses[clusters]))
    leads = np.append(True, np.diff(clusters[order]) != 0)
    return rows[np.concatenate([order[leads], order[~leads]])[:n]]


def suggest_rows(
    X: Any, n: int = 10, exclude: Any = None, random_state: Any = 0, n_jobs: int | None = None
) -> NDArray:
    """The numbers of up to n rows of X, (rows, features), to label first. Needs no label.

    `exclude` (row numbers or a mask) are rows not to propose, such as those already labelled.
    """
    n, X, rng = as_count(n, "n"), checked(X), np.random.default_rng(random_state)
    allowed = np.diff(X.indptr) > 0 if is_sparse(X) else np.ones(len(X), bool)
    if exclude is not None and len(exclude):
        allowed[np.asarray(exclude)] = False
    sample = choose_sample(np.full(X.shape[0], -1), Settings.graph_rows, rng)
    X = unit(X[sample]) if is_sparse(X) else X[sample]
    with single_threaded_blas():
        latent = Projection.fit(X, Settings.n_components, rng, n_jobs)(X, n_jobs)
        if is_sparse(X) and len(sample) > 1:
            latent = Graph(without_commonest(X), Settings.graph_neighbors, "cosine", n_jobs).smooth(
                latent
            )
        return sample[representatives(latent, 1.0 * allowed[sample], n, rng, n_jobs)]
