"""The searches that need no index, and what all dense searches have in common."""

from typing import Any

from numpy.typing import NDArray

from emknn.backend.neighbors.views import View
from emknn.kernels import kernels


class Searcher:
    """Proposes rows to a judge. This base proposes them all: the plain scan."""

    most_queries = 128  # in a block
    efficient_queries = 4  # that share the reading of the rows
    needs_pilot = False

    def __init__(self, rows: NDArray | None) -> None:
        """`rows` are those to be searched; None means all."""
        self.rows = rows

    def order(self, queries: NDArray, n_jobs: int | None) -> NDArray | None:
        """The order in which to take the queries, if it matters."""
        return None

    def propose(self, judge: Any, queries: NDArray) -> float:
        """Search; return the cycles spent that depend on the data, measuring aside."""
        judge.measure_all(self.rows)
        return 0


class Scan(Searcher):
    """Every row, by direct differences on vectors, in the rows' own precision."""

    efficient_queries = 64

    def __init__(
        self, rows: NDArray | None, view: View, most_queries: int, n_jobs: int | None
    ) -> None:
        super().__init__(rows)
        self.most_queries, self.core = most_queries, kernels(view.X.dtype)
        self.view, self.points = view, view.all_points(n_jobs)

    def propose(self, judge: Any, queries: NDArray) -> float:
        self.view.show(judge, queries)
        self.core.scan_rows(judge, self.points, self.rows)
        return 0
