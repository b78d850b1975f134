"""The searches that need no index, and what all dense searches have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.views import View, spread_positions
from emknn.kernels import kernels

_ROWS_KEPT_TOGETHER = 32


class Searcher:
    """Proposes rows to a judge. This base proposes them all: the plain scan."""

    most_queries = 128  # in a block

    def __init__(self, rows: NDArray) -> None:
        self.rows = rows

    def order(self, queries: NDArray, n_jobs: int | None) -> NDArray | None:
        """The order in which to take the queries, if it matters."""
        return None

    def propose(self, judge: Any, queries: NDArray) -> float:
        """Search; return the cycles spent that depend on the data, measuring aside."""
        judge.measure_all(self.rows)
        return 0


def scrambled(rows: NDArray) -> NDArray:
    """Short stretches, shuffled: in sorted data each row would displace the last one kept."""
    stretches, whole = len(rows) // _ROWS_KEPT_TOGETHER, len(rows) & -_ROWS_KEPT_TOGETHER
    if stretches < 2:
        return rows
    shuffled = rows[:whole].reshape(stretches, -1)[spread_positions(stretches, stretches)]
    return np.concatenate([shuffled.ravel(), rows[whole:]])


class Scan(Searcher):
    """Every row, by direct differences on vectors, in the rows' own precision."""

    def __init__(self, rows: NDArray, view: View, n_jobs: int | None) -> None:
        super().__init__(scrambled(rows))
        self.view, self.points = view, view.all_points(n_jobs)

    def propose(self, judge: Any, queries: NDArray) -> float:
        self.view.show(judge, queries)
        kernels(queries.dtype).scan_rows(judge, self.points, self.rows)
        return 0
