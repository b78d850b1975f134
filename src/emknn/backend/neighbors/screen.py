"""The integer screen: choose a scale, encode the rows into panels, encode queries as they come.

The bound is proved in kernels/neighbors/codes.pxi. It holds for any centre and scale, so these
are chosen from a sample, for speed alone.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import aligned_empty
from emknn.backend.neighbors.rows import row_norms
from emknn.backend.neighbors.searchers import Searcher
from emknn.backend.neighbors.views import Projected, View, spread_positions
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_LEAST_STEP = {4: 1e-25, 8: 1e-150}  # by item size
_ROWS_KEPT_TOGETHER = 32
_PASSING_CYCLES = 60
_BLOCK_WORDS = 1 << 23  # sifted by a block of queries, when the rows are few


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
    efficient_queries = 32
    needs_pilot = True

    def __init__(self, rows: NDArray, view: View, kind: Kind, n_jobs: int | None) -> None:
        super().__init__(_scrambled(rows))
        self.view, self.core = view, kernels(view.X.dtype)
        sample = view.sample(_sample_size(len(rows), view.width))
        centre = _trimmed_mean(sample)
        step = _step(sample - centre, kind, *self.core.code_limits)
        self.coder = self.core.Coder(centre, 1 / max(step, _LEAST_STEP[sample.itemsize]), kind)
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
        self.most_queries = max(self.most_queries, min(1024, _BLOCK_WORDS // self.panels.size))
        self.largest_rounding = max(run_blocks(fill, blocks, n_jobs))

    def order(self, queries: NDArray, n_jobs: int | None) -> NDArray | None:
        """Like queries together, so that the wide rows they measure are still in the cache."""
        if not isinstance(self.view, Projected) or len(queries) < 4 * self.most_queries:
            return None
        return np.argsort(self.view.sides(queries), kind="stable")

    def propose(self, judge: Any, queries: NDArray) -> float:
        self.view.show(judge, queries)
        parts = self.coder, self.panels, self.rows, self.largest_rounding
        return _PASSING_CYCLES * self.core.Screening(judge, *parts).search()


def _sample_size(n: int, width: int) -> int:
    """Enough rows to see the tails, while looking costs little beside encoding."""
    values = min(max(n * width // 16, 1 << 11), 1 << 14)
    return min(max(values // width, min(96, n // 16), 16), 512)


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
        pairs = np.zeros((2, len(centred), -(-centred.shape[1] // 4)), centred.dtype)
        for byte in range(4):
            column = centred[:, byte::4]
            pairs[byte // 2, :, : column.shape[1]] += column * column
        groups = np.sqrt(np.add.reduceat(pairs, np.arange(0, pairs.shape[2], run_words), axis=2))
        return max(_upper(np.abs(centred), 0.9995) / byte_box, _upper(groups, 0.96) / byte_ball)
    if kind == Kind.HALVES:
        sizes, limit = row_norms(centred), half_ball
    else:
        sizes, limit = np.abs(centred).max(1), minima_box
    # Leave room for rows beyond the sample, but not for wild ones.
    return min(1.25 * sizes.max(), 8 * _upper(sizes, 0.9)) / limit


def _trimmed_mean(sample: NDArray) -> NDArray:
    """The mean of the rows, but for those far out."""
    spread = row_norms(sample - sample.mean(0))
    return np.asarray(sample[spread <= 4 * _upper(spread, 0.5)].mean(0))
