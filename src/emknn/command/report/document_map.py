"""Which rows the map shows, where, and with how much of their text."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.command.inputs.dataset import Dataset
from emknn.command.jobs import Settings
from emknn.command.report.page import as_json

MOST_ROWS = 4000
EXACT_ROWS = 1000
LANDMARKS = 200
NEIGHBOURS = 15
AXES = 24
VOTES = 4
EXCERPT_BYTES = 420  # with at most 4,000 rows and 4 voters each, the page stays under 10 MB


def rows_to_show(n_rows: int, labelled: NDArray, required: NDArray, seed: int) -> NDArray[np.intp]:
    """A random sample of the rows that has the `required` ones, and the labelled ones if few."""
    priority = np.random.default_rng(seed).random(n_rows)
    if len(labelled) <= MOST_ROWS // 2:
        priority[labelled] = -1
    priority[required] = -2
    return np.sort(np.argsort(priority, kind="stable")[:MOST_ROWS])


def positions(vectors: NDArray, groups: NDArray, settings: Settings) -> NDArray[np.int64]:
    """Two or four map axes (axes, rows), as whole numbers within ±10,000 to keep the page small.

    The last two are the first of an Isomap. Those show three groups apart at best, so with more
    groups a better view of the same Isomap comes before them.
    """
    n, d = vectors.shape
    placed = np.zeros((n, AXES))
    if d <= 2:
        placed[:, :d] = vectors - vectors.mean(axis=0)  # a plane needs no unfolding
    elif np.ptp(vectors, axis=0).any():
        axes = min(AXES, d, max(1, n // 10) + 1, n - 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # separate groups are bridged, which suits a picture
            placed[:, :axes] = emknn.Isomap(
                n_neighbors=min(NEIGHBOURS, n - 1),
                n_components=axes,
                n_landmarks=LANDMARKS if n > EXACT_ROWS else None,
                n_jobs=settings.n_jobs,
            ).fit_transform(vectors)
    views = placed[:, :2]
    if d > 2 and len(np.unique(groups)) > 3:
        views = np.hstack([_spread_view(placed, groups), views])
    return np.rint(views * 10_000 / np.abs(views).max(axis=0).clip(1e-300)).T.astype(np.int64)


def _spread_view(placed: NDArray, groups: NDArray) -> NDArray:
    """The linear map to a plane that comes closest to putting the groups evenly on a circle."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.array([placed[groups == group].mean(axis=0) for group in range(len(sizes))])
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import

    tour = leaves_list(linkage(means, "average", optimal_ordering=len(means) < 200))
    angles = (2 * np.pi * np.argsort(tour) / len(sizes))[groups]  # like groups lie side by side
    weights = sizes[groups, None] ** -0.5  # each group counts the same
    design = np.c_[placed, np.ones(len(placed))]
    circle = np.c_[np.cos(angles), np.sin(angles)]
    return design @ np.linalg.lstsq(design * weights, circle * weights)[0]


def excerpt(data: Dataset, row: int, n_bytes: int = EXCERPT_BYTES) -> str:
    """The start of a row's text, cut so that it takes at most `n_bytes` in the page."""
    whole = data.describe(row)
    text = " ".join(whole[: 2 * n_bytes].split())
    cut = text[:n_bytes]
    while (size := len(as_json(cut)) - len('""')) > n_bytes:
        cut = cut[: len(cut) * n_bytes // size]
    return cut + "…" * (len(cut) < len(text) or len(whole) > 2 * n_bytes)


def points(data: Dataset, rows: NDArray, axes: NDArray, **columns: Any) -> dict[str, Any]:
    """The map's rows, one list for each property."""
    return {
        "axes": axes.tolist(),
        "number": [data.table.row_numbers[row] for row in rows],
        "text": [excerpt(data, row) for row in rows],
        **columns,
    }


def rounded(values: NDArray) -> list[float]:
    """Numbers to three decimals, which is all that the page shows."""
    return np.asarray(values, dtype=np.float64).round(3).tolist()
