"""The integer screen: choose a scale, encode the rows into panels, encode queries as they come.

The bound is proved in kernels/neighbors/codes.pxi. It holds for any centre and scale, so these
are chosen from a sample, for speed alone.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import aligned_empty
from emknn.backend.neighbors.searchers import Searcher, look_through, scrambled
from emknn.backend.neighbors.views import View
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_SAMPLE_ROWS = 256


def words_per_row(width: int, in_bytes: bool) -> int:
    return -(-width // (4 if in_bytes else 2))


def _upper(values: NDArray, share: float) -> float:
    """The value that `share` of them do not exceed or, if that is 0, the largest."""
    flat = values.ravel()
    rank = int(share * (flat.size - 1))
    return float(np.partition(flat, rank)[rank] or flat.max())


class Screen(Searcher):
    def __init__(self, rows: NDArray, view: View, in_bytes: bool, n_jobs: int | None) -> None:
        super().__init__(scrambled(rows))
        self.view, self.in_bytes, self.core = view, in_bytes, kernels(view.X.dtype)
        self.words = words_per_row(view.width, in_bytes)
        self.run_words, self.byte_box, byte_ball, half_ball = self.core.code_limits

        sample = view.sample(_SAMPLE_ROWS).astype(np.float64)
        self.centre = _trimmed_mean(sample)
        sample -= self.centre
        if in_bytes:  # clip a little, for finer steps everywhere else
            runs = np.arange(0, view.width, 4 * self.run_words)
            groups = np.sqrt(np.add.reduceat(sample**2, runs, axis=1) / 2)
            step = max(
                _upper(np.abs(sample), 0.998) / self.byte_box, _upper(groups, 0.9) / byte_ball
            )
        else:  # leave room for rows beyond the sample, but not for wild ones
            norms = np.sqrt((sample**2).sum(1))
            step = min(1.25 * norms.max(), 8 * _upper(norms, 0.9)) / half_ball
        self.scale = 1 / max(step, 1e-150)

        height = self.core.code_panel_rows
        self.panels = aligned_empty((-(-len(rows) // height), (self.words + 1) * height), np.int32)
        blocks = cut(len(self.panels), max(4, (1 << 18) // (height * view.X.shape[1])))
        self.largest_rounding = max(run_blocks(self._fill_panels, blocks, n_jobs))

    def _encode(self, points: NDArray, byte_offset: int) -> tuple[NDArray, NDArray, NDArray]:
        """Each point's words, its code's squared norm, and the length of its rounding."""
        codes = np.empty((len(points), self.words), np.int32)
        squared_norms, roundings = np.empty(len(points), np.int32), np.empty(len(points))
        scratch = np.zeros((2, self.view.width + 4 * self.run_words))
        self.core.encode_points(
            points, self.centre, self.scale, self.in_bytes, byte_offset, scratch,
            codes, squared_norms, roundings,
        )  # fmt: skip
        return codes, squared_norms, roundings

    def _fill_panels(self, block: slice) -> float:
        height = self.core.code_panel_rows
        rows = self.rows.take(np.arange(block.start * height, block.stop * height), mode="clip")
        points = self.view.place_rows(self.view.X.take(rows, axis=0))
        codes, squared_norms, roundings = self._encode(points, self.byte_box)
        panels = self.panels[block].reshape(-1, self.words + 1, height)
        panels[:, :-1] = codes.reshape(-1, height, self.words).transpose(0, 2, 1)
        panels[:, -1] = squared_norms.reshape(-1, height) >> 1
        return roundings.max()

    def propose(self, judge: Any, queries: NDArray) -> float:
        codes, squared_norms, roundings = self._encode(look_through(self.view, judge, queries), 0)
        run_starts = None
        if self.in_bytes:
            run_starts = np.empty((len(codes), -(-self.words // self.run_words)), np.int32)
            self.core.byte_run_starts(codes, run_starts)
        roundings += self.largest_rounding
        screening = self.core.Screening(
            judge, self.panels, self.rows, self.scale, codes, run_starts, squared_norms, roundings
        )
        screening.search()
        return 30 * screening.passed


def _trimmed_mean(sample: NDArray) -> NDArray:
    """The mean of the rows, but for those far out."""
    spread = np.abs(sample - sample.mean(0)).max(1)
    return sample[spread <= 4 * _upper(spread, 0.5)].mean(0)
