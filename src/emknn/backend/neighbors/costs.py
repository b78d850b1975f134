"""What each dense search is expected to cost, in cycles. The constants are fitted to timings."""

from math import log, log2
from typing import Any, NamedTuple

from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.screen import Kind

_POWER_CYCLES = 25  # a Minkowski term, against 1 for a square


class Cost(NamedTuple):
    building: float
    fixed: float  # of a query, whatever the data
    hoped: float  # of a query beyond that, if the data are kind; a pilot finds the truth


class Job(NamedTuple):
    """The k nearest of n rows of d features, for queries that come in batches."""

    n: int
    d: int
    k: int
    batch: int
    metric: Metric
    core: Any  # the kernel build

    def measuring(self) -> float:
        """One exact distance, and offering it to a keeper."""
        code, weighted = self.metric.code, self.metric.weights is not None
        per_feature = 60 if code == Code.MINKOWSKI else 1 if code == Code.COSINE else 0.5
        return 60 + self.d * (per_feature + 3 * weighted)

    def _keeping(self, opening: int) -> float:
        """After the first `opening` rows, a running top k changes k log(n / opening) times."""
        return self.k * (1.2 + log(max(self.n / opening, 1))) * self.measuring()

    def _placing(self) -> float:
        """Copying the rows into a view."""
        return 3 * self.n * self.d * (self.metric.angular or self.metric.weights is not None)

    def _term(self) -> float:
        """One feature's part in one total."""
        return (_POWER_CYCLES if self.metric.code == Code.MINKOWSKI else 0.7) / self.core.lanes

    def plain(self) -> Cost:
        return Cost(0, 0, self.n * self.measuring())

    def scan(self) -> Cost:
        reading = 3 / (self.batch * self.core.lanes)  # each batch reads and transposes the rows
        per_row = 2 / self.core.lanes + self.d * (self._term() + reading)
        return Cost(self._placing(), self.n * per_row, self._keeping(512))

    def tree(self) -> Cost:
        levels = log2(max(self.n / self.core.leaf_rows, 1))
        building = 2e5 + self._placing() + self.n * (3 * self.d + 25 * levels)
        boxes = 2 ** min(self.d, 12) * self.k**0.5  # that a query's ball touches
        walking = min(600 + 30 * self.core.lanes * self._term() * boxes, 2 * self.scan().fixed)
        return Cost(building, 0, walking + 2 * self.k * self.measuring())

    def screen(self, kind: Kind, width: int) -> Cost:
        """Of the rows themselves or, if `width` is less than d, of their projections."""
        n, d, lanes = self.n, self.d, self.core.lanes
        building, encoding = 1e6 + 3000 * width + self._placing() + n * (40 + 3 * width), 8 * d
        if width < d:
            building += (n + 50 * width) * d * (2 + 0.6 * width / lanes) + 12 * width**3
            encoding += d * width / lanes
        rows_per_vector = self.core.code_panel_rows // 2
        per_word = 0.6 if rows_per_vector > 4 else 4 if kind == Kind.BYTES else 1  # SSE2 has none
        words = width / (4 if kind == Kind.BYTES else 2)
        sifting = (4 + per_word * words) * n / rows_per_vector
        return Cost(building, 300 + encoding + sifting, self._keeping(256 * self.k))
