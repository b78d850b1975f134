"""Cut each class into small clusters, and keep only their centres.

The clusters are found on the sample, in latent space. Then every row joins the nearest of its
class, and centres are summed in the rows' own space, where prediction needs no projection.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from emknn.backend.checks import is_sparse
from emknn.backend.partitions import Partitions
from emknn.backend.text.centres import Centres, sum_by_group
from emknn.estimators.method.rows import Scaling, divided, each_row, rank_in_class, row_blocks
from emknn.estimators.method.settings import Settings

_LLOYD_STEPS = 2


def class_centres(
    latent: NDArray, labels: NDArray, settings: Settings, rng: np.random.Generator
) -> Centres:
    """For each class, its clusters' centres, then the rows that lie farthest from any of them."""
    rows = rng.permutation(np.flatnonzero(labels >= 0))
    rows = rows[labels[rows].argsort(kind="stable")]
    latent, labels = latent[rows], labels[rows]
    ranks, sizes = rank_in_class(labels), np.bincount(labels)[labels]
    first = ranks * (settings.rows_per_prototype or len(rows)) < sizes
    centres = Centres(latent[first], labels[first]).moved(
        latent, labels, np.ones(len(rows)), _LLOYD_STEPS, settings.n_jobs
    )
    outlying = ranks + 1 <= settings.outlier_share * sizes
    if not outlying.any():
        return centres
    outliers = np.lexsort((-centres.nearest(latent, labels, settings.n_jobs)[1], labels))[outlying]
    codes = np.concatenate([centres.codes, labels[outliers]])
    order = codes.argsort(kind="stable")
    return Centres(np.vstack([centres.vectors, latent[outliers]])[order], codes[order])


def _assign(centres: Centres, n_jobs: int | None, latent: NDArray, labels: NDArray) -> NDArray:
    """(n, 2): each row's cluster (-1 if it has no class) and squared distance from the centre."""
    return np.column_stack(centres.nearest(latent, labels, n_jobs))


class Sums(NamedTuple):
    """What rows add to m clusters. Each counts by the probability of its class."""

    vectors: Any  # (m, d)
    masses: NDArray  # (m,)
    sizes: NDArray  # (m,) rows
    term_masses: Any  # (d, classes), or 0 unless the rows count terms
    central_rows: NDArray  # (m,) the row nearest each centre
    central_distances: NDArray

    def merge(self, later: "Sums") -> "Sums":
        nearer = later.central_distances < self.central_distances
        added = (mine + theirs for mine, theirs in zip(self[:4], later[:4], strict=True))
        chosen = (np.where(nearer, b, a) for a, b in zip(self[4:], later[4:], strict=True))
        return Sums(*added, *chosen)

    def without(self, part: "Sums") -> "Sums":
        left = (mine - theirs for mine, theirs in zip(self[:4], part[:4], strict=True))
        return Sums._make([*left, *self[4:]])

    def centres(self) -> Any:
        """The means of the clusters that have rows."""
        kept = self.sizes > 0
        sums = self.vectors if kept.all() else self.vectors[np.flatnonzero(kept)]
        return divided(sums, self.masses[kept])


def sum_rows(
    X: Any, places: NDArray, shares: NDArray, m: int, counts: bool, first_row: int = 0
) -> Sums:
    """The sums of scaled rows, given their `places` from _assign and their class distributions."""
    clusters, weights = places[:, 0].astype(np.int64), shares.max(axis=1)
    rows = np.flatnonzero(clusters >= 0)
    own, distances = clusters[rows], places[rows, 1]
    sizes = np.bincount(own, minlength=m)
    if is_sparse(X):
        members = rows[own.argsort(kind="stable")]
        parts = (
            weights[members],
            members.astype(np.int32),
            np.append(0, sizes.cumsum()).astype(np.int32),
        )
        vectors, masses = (
            csr_array(parts, (m, len(clusters))) @ X,
            np.bincount(own, weights[rows], m),
        )
    else:
        vectors, masses = sum_by_group(X, clusters, m, weights)
    term_masses = X.T @ (shares * (clusters >= 0)[:, None]) if counts else 0
    least, central_rows = np.full(m, np.inf), np.full(m, len(clusters))
    np.minimum.at(least, own, distances)
    central = distances == least[own]
    np.minimum.at(central_rows, own[central], rows[central])
    return Sums(vectors, masses, sizes, term_masses, central_rows + first_row, least)


def _sum_partition(
    scaling: Scaling, m: int, counts: bool, first_row: int, X: Any, places: NDArray, shares: NDArray
) -> Sums:
    blocks = [slice(0, X.shape[0])] if is_sparse(X) else row_blocks(X)
    parts = (
        sum_rows(scaling(X[b]), places[b], shares[b], m, counts, first_row + b.start)
        for b in blocks
    )
    return reduce(Sums.merge, parts)


def gather_clusters(
    X: Any, scaling: Scaling, latent: Any, labels: Any, shares: Any, centres: Centres,
    counts: bool, n_jobs: int | None,
) -> tuple[Any, Sums]:  # fmt: skip
    """Every row's place (see _assign), and the clusters' sums."""
    places = each_row(partial(_assign, centres, n_jobs), latent, labels, dtype=float, width=2)
    add_up = partial(_sum_partition, scaling, len(centres.codes), counts)
    return places, Partitions(X, places, shares).merge(add_up, Sums.merge)
