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
from emknn.backend.neighbors import knn
from emknn.backend.partitions import Partitions
from emknn.backend.threads import run_blocks
from emknn.estimators.method.rows import Scaling, each_row, row_blocks
from emknn.estimators.method.settings import Settings

_LLOYD_STEPS = 2


def nearest(centres: NDArray, rows: NDArray, n_jobs: int | None) -> tuple[NDArray, NDArray]:
    """Each row's distance to its nearest centre, and that centre's number."""
    distances, numbers = knn(centres, rows, k=1, n_jobs=n_jobs)
    return distances[:, 0], numbers[:, 0]


def membership(groups: NDArray, n_groups: int, weights: NDArray) -> Any:
    """(n_groups, n) CSR that sums rows by group. A negative group is none."""
    rows = np.argsort(groups, kind="stable")
    starts = groups[rows].searchsorted(np.arange(n_groups + 1))
    rows = rows[starts[0] :]
    parts = weights[rows], rows.astype(np.int32), (starts - starts[0]).astype(np.int32)
    return csr_array(parts, (n_groups, len(groups)))


def lloyd(
    rows: NDArray, centres: NDArray, weights: NDArray, steps: int, n_jobs: int | None
) -> NDArray:
    """Weighted k-means from `centres`. One that loses all its rows stays where it is."""
    centres = centres.copy()
    for _ in range(steps):
        members = membership(nearest(centres, rows, n_jobs)[1], len(centres), weights)
        masses = members @ np.ones((len(rows), 1), rows.dtype)
        np.divide(members @ rows, masses, out=centres, where=masses > 0)
    return centres


def class_centres(
    latent: NDArray, labels: NDArray, n_classes: int, settings: Settings, rng: np.random.Generator
) -> list[NDArray]:
    """For each class, its clusters' centres, then the rows that lie farthest from any of them."""
    order = rng.permutation(len(labels))

    def cluster(label: int) -> NDArray:
        rows = latent[order[labels[order] == label]]
        count = -(-len(rows) // (settings.rows_per_prototype or len(rows)))
        weights = np.ones(len(rows), rows.dtype)
        centres = lloyd(rows, rows[:count], weights, _LLOYD_STEPS, settings.n_jobs)
        if n_outliers := int(settings.outlier_share * len(rows)):
            distances = nearest(centres, rows, settings.n_jobs)[0]
            centres = np.vstack([centres, rows[np.argsort(-distances, kind="stable")[:n_outliers]]])
        return centres

    return run_blocks(cluster, range(n_classes), settings.n_jobs if latent.size > 1 << 15 else 1)


def _assign(
    centres: list[NDArray], n_jobs: int | None, latent: NDArray, labels: NDArray
) -> NDArray:
    """(n, 2): each row's cluster (-1 if it has no class) and its distance from the centre."""
    found = np.full((len(labels), 2), -1.0)
    firsts = np.cumsum([0, *map(len, centres)])

    def assign(label: int) -> None:
        rows = np.flatnonzero(labels == label)
        distances, numbers = nearest(centres[label], latent[rows], n_jobs)
        found[rows, 0], found[rows, 1] = numbers + firsts[label], distances

    present = np.unique(labels[labels >= 0]).tolist()
    run_blocks(assign, present, n_jobs if latent.size > 1 << 15 else 1)
    return found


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
        kept = np.flatnonzero(self.sizes > 0)
        means = self.vectors[kept] / self.masses[kept, None]
        return csr_array(means, dtype=np.float32) if is_sparse(means) else means


def sum_rows(
    X: Any, places: NDArray, shares: NDArray, m: int, counts: bool, first_row: int = 0
) -> Sums:
    """The sums of scaled rows, given their `places` from _assign and their class distributions."""
    clusters = places[:, 0].astype(np.intp)
    placed = np.flatnonzero(clusters >= 0)
    members = membership(clusters, m, shares.max(axis=1).astype(X.dtype if is_sparse(X) else float))
    term_masses = X.T @ (shares * (clusters >= 0)[:, None]) if counts else 0
    placed = placed[np.argsort(places[placed, 1], kind="stable")]
    present, first = np.unique(clusters[placed], return_index=True)
    central_rows, distances = np.zeros(m, np.intp), np.full(m, np.inf)
    central_rows[present], distances[present] = placed[first] + first_row, places[placed[first], 1]
    sizes = np.diff(members.indptr).astype(np.intp)
    return Sums(members @ X, members.sum(axis=1), sizes, term_masses, central_rows, distances)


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
    X: Any, scaling: Scaling, latent: Any, labels: Any, shares: Any, centres: list[NDArray],
    counts: bool, n_jobs: int | None,
) -> tuple[Any, Sums]:  # fmt: skip
    """Every row's place (see _assign), and the clusters' sums."""
    places = each_row(partial(_assign, centres, n_jobs), latent, labels, dtype=float, width=2)
    add_up = partial(_sum_partition, scaling, sum(map(len, centres)), counts)
    return places, Partitions(X, places, shares).merge(add_up, Sums.merge)
