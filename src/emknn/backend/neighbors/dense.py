"""The index over dense rows. It is built as queries come, and only as far as they repay it."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.metrics import Metric
from emknn.backend.neighbors.plan import Plan, Planner
from emknn.backend.neighbors.request import Block, Found, Request
from emknn.backend.neighbors.rows import as_dense, row_blocks, row_norms
from emknn.backend.neighbors.searchers import Searcher
from emknn.backend.neighbors.views import spread_positions
from emknn.backend.threads import single_threaded_blas
from emknn.kernels import kernels

_MOST_PILOT_QUERIES = 16
_ROWS_SAMPLED_FOR_COPIES = 1024


class DenseIndex:
    def __init__(self, X: NDArray, metric: Metric, algorithm: str) -> None:
        self.X, self.metric, self.algorithm = X, metric, algorithm
        self.rows, self.next_copy = _distinct_rows(X)
        self.plan: Plan | None = None
        self.queries_seen = self.queries_planned_for = 0

    @cached_property
    def in_float64(self) -> "DenseIndex":
        return DenseIndex(self.X.astype(np.float64), self.metric, self.algorithm)

    def search(self, queries: Any, request: Request) -> Found:
        queries = as_dense(queries)
        if queries.dtype != self.X.dtype:
            if queries.dtype == np.float64 and not _fits_float32(queries):
                return self.in_float64.search(queries, request)
            queries = queries.astype(self.X.dtype)
        self.queries_seen += len(queries)
        plan = self.plan
        if plan is None or self.queries_seen > 4 * self.queries_planned_for:
            plan = self.plan = self._replan(queries, request)
            self.queries_planned_for = self.queries_seen
        if plan.name != "projected":
            return self.run(plan, queries, request)
        with single_threaded_blas():
            return self.run(plan, queries, request)

    def run(self, plan: Plan, queries: NDArray, request: Request) -> Found:
        def fill(keepers: Any, block: Block) -> None:
            some = queries[block]
            plan.searcher.propose(self._judge(keepers, some), some)

        size = request.block_size(len(queries), plan.query_cycles, plan.searcher.most_queries, 4)
        order = plan.searcher.order(queries, request.n_jobs)
        return request.collect(fill, self.X.dtype, len(queries), size, order)

    def _judge(self, keepers: Any, queries: NDArray) -> Any:
        norms = row_norms(queries) if self.metric.angular else None
        judge = kernels(self.X.dtype).Judge
        return judge(keepers, self.X, self.next_copy, queries, norms, self.metric)

    def _replan(self, queries: NDArray, request: Request) -> Plan:
        count = min(_MOST_PILOT_QUERIES, self.queries_seen // 32, len(self.X))

        def pilot(searcher: Searcher) -> tuple[float, float]:
            source = queries if len(queries) >= count else self.X
            sample = source[spread_positions(len(source), count)]
            k = request.k and request.k + (source is self.X)  # a row finds itself too
            keepers = kernels(self.X.dtype).Keepers(count, k, request.radius, None)
            judge = self._judge(keepers, sample)
            return searcher.propose(judge, sample) / count, judge.measured / count

        planner = Planner(self.X, self.rows, self.metric, request.n_jobs)
        return planner.choose(
            self.algorithm, request.k or 1, self.queries_seen, pilot if count else None, self.plan
        )


def _fits_float32(values: NDArray) -> bool:
    return bool(np.abs(values).max() < 1e12 and (values.astype(np.float32) == values).all())


def _link_copies(X: NDArray) -> tuple[NDArray, NDArray]:
    table = np.full(2 << len(X).bit_length(), -1, np.int32)
    next_copy = np.empty(len(X), np.int32)
    for block in reversed(row_blocks(X)):
        kernels(X.dtype).link_copies(X, block.start, block.stop, table, next_copy)
    return table, next_copy


def _distinct_rows(X: NDArray) -> tuple[NDArray, NDArray | None]:
    """The rows to search, and links to their copies if a sample shows rows repeated often.

    Copies tie, so no bound can rule them out. A few of each cost less than finding them would.
    """
    if len(X) > 2 * _ROWS_SAMPLED_FOR_COPIES:
        count = min(_ROWS_SAMPLED_FOR_COPIES, len(X) // 16)
        next_copy = _link_copies(X[spread_positions(len(X), count)])[1]
        if (next_copy[next_copy[next_copy >= 0]] >= 0).any():  # some row came three times
            table, next_copy = _link_copies(X)
            return np.sort(table[table >= 0]), next_copy
    return np.arange(len(X), dtype=np.int32), None
