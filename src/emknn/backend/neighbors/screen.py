"""The integer screen: choose a scale, encode the rows into panels, encode queries as they come.

The bound is proved in kernels/neighbors/codes.pxi. It holds for any centre and scale, so these
are chosen from a sample, for speed alone.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import aligned_empty
from emknn.backend.neighbors.searchers import Searcher
from emknn.backend.neighbors.views import Projected, View, spread_positions
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_SAMPLE_VALUES = 1 << 14
_ROWS_KEPT_TOGETHER = 32


class Kind(IntEnum):
    """As CodeKind in kernels/neighbors/codes.pxi."""

    BYTES = 0
    HALVES = 1
    MINIMA = 2


def _upper(values: NDArray, share: float) -> float:
    """The value that `share` of them do not exceed or, if that is 0, the largest."""
    flat = values.ravel()
    rank = int(share * (flat.size - 1))
    return float(np.partition(flat, rank)[rank] or flat.max())


def _scrambled(rows: NDArray) -> NDArray:
    """Short stretches, shuffled: in sorted data each row would displace the last one kept."""
    stretches, whole = len(rows) // _ROWS_KEPT_TOGETHER, len(rows) & -_ROWS_KEPT_TOGETHER
    if stretches < 2:
        return rows
    shuffled = rows[:whole].reshape(stretches, -1)[spread_positions(stretches, stretches)]
    return np.concatenate([shuffled.ravel(), rows[whole:]])


class Screen(Searcher):
    rows: NDArray
    prunes = True

    def __init__(self, rows: NDArray, view: View, kind: Kind, n_jobs: int | None) -> None:
        super().__init__(_scrambled(rows))
        self.view, self.core = view, kernels(view.X.dtype)
        sample = view.sample(min(max(96, _SAMPLE_VALUES // view.width), 512)).astype(np.float64)
        centre = _trimmed_mean(sample)
        step = _step(sample - centre, kind, *self.core.code_limits)
        self.coder = self.core.Coder(centre, 1 / max(step, 1e-150), kind)
        height = self.core.code_panel_rows
        shape = -(-len(rows) // height), (self.coder.words + 1) * height
        self.panels = aligned_empty(shape, np.int32)

        def fill(block: slice) -> float:
            points, some = view.X, self.rows[block.start * height : block.stop * height]
            if type(view) is not View:
                points = view.place_rows(points.take(some, axis=0))
                some = np.arange(len(some), dtype=np.int32)
            return self.coder.fill_panels(points, some, self.panels[block])

        blocks = cut(len(self.panels), max(4, (1 << 18) // (height * view.X.shape[1])))
        self.largest_rounding = max(run_blocks(fill, blocks, n_jobs))

    def order(self, queries: NDArray, n_jobs: int | None) -> NDArray | None:
        """Like queries together, so that the wide rows they measure are still in the cache."""
        if not isinstance(self.view, Projected) or len(queries) < 4 * self.most_queries:
            return None
        return np.argsort(self.view.sides(queries), kind="stable")

    def propose(self, judge: Any, queries: NDArray) -> float:
        self.view.show(judge, queries)
        return (
            40
            * self.core.Screening(
                judge, self.coder, self.panels, self.rows, self.largest_rounding
            ).search()
        )


def _step(
    centred: NDArray,
    kind: Kind,
    run_words: int,
    byte_box: int,
    byte_ball: int,
    half_ball: int,
    minima_box: int,
) -> float:
    """The length that one unit of a code stands for."""
    if kind == Kind.BYTES:  # clip a little, for finer steps everywhere else
        squares = np.pad(centred**2, ((0, 0), (0, -centred.shape[1] % (4 * run_words))))
        groups = np.sqrt(np.einsum("rwhb->rh", squares.reshape(-1, run_words, 2, 2)))
        return max(_upper(np.abs(centred), 0.9995) / byte_box, _upper(groups, 0.96) / byte_ball)
    if kind == Kind.HALVES:
        sizes, limit = np.sqrt((centred**2).sum(1)), half_ball
    else:
        sizes, limit = np.abs(centred).max(1), minima_box
    # Leave room for rows beyond the sample, but not for wild ones.
    return min(1.25 * sizes.max(), 8 * _upper(sizes, 0.9)) / limit


def _trimmed_mean(sample: NDArray) -> NDArray:
    """The mean of the rows, but for those far out."""
    spread = np.abs(sample - sample.mean(0)).max(1)
    return sample[spread <= 4 * _upper(spread, 0.5)].mean(0)
