"""What each dense search is expected to cost, in cycles. The constants are fitted to timings."""

from math import exp, log, log2
from typing import Any, NamedTuple

from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.screen import Kind

_POWER_CYCLES = 25  # for a vector of them


class Cost(NamedTuple):
    building: float
    fixed: float  # of a query, whatever the data
    hoped: float  # of a query beyond that, if the data are kind; a pilot finds the truth


class Job:
    """The k nearest of n rows of d features, for queries that come in batches."""

    def __init__(self, n: int, d: int, k: int, batch: int, metric: Metric, core: Any) -> None:
        self.n, self.d, self.k, self.batch, self.metric, self.core = n, d, k, batch, metric, core
        powers, weighted = metric.code == Code.MINKOWSKI, metric.weights is not None
        per_feature = (60 if powers else 1 if metric.angular else 0.5) + 3 * weighted
        self.measuring = 80 + d * per_feature  # an exact distance, and offering it to a keeper
        self._term = (_POWER_CYCLES if powers else 0.76) / core.lanes  # one feature in one total
        self._placing = n * d * (metric.angular or weighted)  # the rows, in a view

    def _keeping(self, opening: int) -> float:
        """After the first `opening` rows, a running top k changes k log(n / opening) times."""
        return self.k * (1.2 + log(max(self.n / opening, 1))) * self.measuring

    def plain(self) -> Cost:
        return Cost(0, 0, self.n * self.measuring)

    def scan(self) -> Cost:
        reading = 3.5 / (self.batch * self.core.lanes)  # each batch reads and transposes the rows
        per_row = 3 / self.core.lanes + self.d * (self._term + reading)
        return Cost(self._placing, 300 + self.n * per_row, self._keeping(512))

    def tree(self) -> Cost:
        levels = log2(max(self.n / self.core.leaf_rows, 1))
        building = 1.5e5 + self._placing + self.n * (3 * self.d + 18 * levels)
        boxes = 2 ** min(self.d, 12) * self.k**0.5  # that a query's ball touches
        walking = min(300 + 30 * self.core.lanes * self._term * boxes, 2 * self.scan().fixed)
        return Cost(building, 300, walking + 1.5 * self.k * self.measuring)

    def screen(self, kind: Kind, width: int) -> Cost:
        """Of the rows themselves or, if `width` is less than d, of their projections."""
        n, d, lanes = self.n, self.d, self.core.lanes
        building = 5e5 + 200 * width + self._placing + n * (30 + 12 * width / lanes)
        encoding = 3 * width
        if width < d:
            building += (n + 50 * width) * d * (2 + 0.6 * width / lanes) + 12 * width**3
            encoding += d * (6 + width / lanes)
        rows_per_vector = self.core.code_panel_rows // 2
        if kind == Kind.BYTES:  # SSE2 has no product of bytes
            per_vector = 5 + width / 4 * (0.75 if rows_per_vector > 4 else 4)
        else:
            per_vector = 2.5 + width / 2 * 0.72
        opening = min(n, 256 * self.k, 4096)
        fixed = 300 + encoding + 1.5 * opening + per_vector * n / rows_per_vector
        # The wider the rows, the more alike their distances, and the more get past a coarse code.
        blur = exp(min(width**0.5 / 20 if kind == Kind.BYTES else width / 16_000, 20))
        return Cost(building, fixed, min(blur * self._keeping(opening), self.plain().hoped))
