"""The index over dense rows. It is built as queries come, and only as far as they repay it."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.costs import Job
from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.plan import Plan, Planner
from emknn.backend.neighbors.request import Block, Found, Request
from emknn.backend.neighbors.rows import as_dense, narrowed, row_blocks
from emknn.backend.neighbors.searchers import Scan, Searcher
from emknn.backend.neighbors.views import View, spread_positions
from emknn.kernels import kernels

STREAM_QUERIES = 256
_WIDE = 192  # features from which fetching a row costs more than screening it
_PLANNING_CYCLES = 6e5
_UNPLACED = Code.EUCLIDEAN, Code.SQEUCLIDEAN, Code.MANHATTAN, Code.CHEBYSHEV
_MOST_PILOT_QUERIES = 16
_MOST_PILOT_CYCLES = 1e9  # even if it rules nothing out, as Ctrl-C waits for it
_ROWS_SAMPLED_FOR_COPIES = 1024


class DenseIndex:
    def __init__(self, X: NDArray, metric: Metric, algorithm: str) -> None:
        self.X, self.metric, self.algorithm = X, metric, algorithm
        self.core = kernels(X.dtype)
        self.distinct, next_copy = _distinct_rows(X)
        self.rows = self.core.DenseRows(X, next_copy, metric)
        self.plan: Plan | None = None
        self.scan = Scan(self.distinct, View(X), 1)
        self.scans_cheaply = metric.weights is None and metric.code in _UNPLACED
        self.queries_seen = self.queries_planned_for = 0

    @cached_property
    def in_float64(self) -> "DenseIndex":
        return DenseIndex(self.X.astype(np.float64), self.metric, self.algorithm)

    @cached_property
    def in_float32(self) -> "DenseIndex | None":
        rows = narrowed(self.X, 1)
        return None if rows is None else DenseIndex(rows, self.metric, self.algorithm)

    def search(self, queries: Any, request: Request) -> Found:
        """In float32 if that holds both sides exactly: the same answer from half the bytes."""
        queries = as_dense(queries)
        if queries.itemsize > self.X.itemsize:
            narrow = narrowed(queries, request.n_jobs)
            if narrow is None:
                return self.in_float64._search(queries, request)
            queries = narrow
        elif self.X.itemsize == 8 and self._repays_narrowing(queries) and self.in_float32:
            same = queries is self.X
            narrow = self.in_float32.X if same else narrowed(queries, request.n_jobs)
            if narrow is not None:
                return self.in_float32.search(narrow, request)
        return self._search(queries.astype(self.X.dtype, copy=False), request)

    def _repays_narrowing(self, queries: NDArray) -> bool:
        return self.X.shape[1] >= _WIDE and min(len(queries), len(self.X)) >= 4 * STREAM_QUERIES

    def _search(self, queries: NDArray, request: Request) -> Found:
        self.queries_seen += len(queries)
        plan, count = self.plan, len(queries)
        if plan is None and self._is_small(request.k):
            keepers = self.core.Keepers(count, request.k, request.radius, request.own_rows)
            self.scan.propose(self.core.Judge(keepers, self.rows, queries), queries)
            return request.answer(keepers)
        if plan is None or self.queries_seen > 4 * self.queries_planned_for:
            plan = self.replan(self.queries_seen, queries, request)
        elif self.queries_planned_for < STREAM_QUERIES:  # a second call: more will follow
            plan = self.replan(STREAM_QUERIES, queries, request)
        return self.run(plan, queries, request)

    def _is_small(self, k: int) -> bool:
        """Whether scanning for all the queries so far has cost less than planning would."""
        n, d = self.X.shape
        cycles = self.queries_seen * (n * (2 + d) / self.core.lanes + (k + 2) * (60 + d))
        return cycles < _PLANNING_CYCLES and self.scans_cheaply

    def run(self, plan: Plan, queries: NDArray, request: Request) -> Found:
        searcher, count = plan.searcher, len(queries)

        def fill(keepers: Any, block: Block) -> None:
            some = queries[block] if isinstance(block, slice) else queries.take(block, axis=0)
            searcher.propose(self.core.Judge(keepers, self.rows, some), some)

        size = request.block_size(count, plan.query_cycles, searcher.most_queries, 4)
        return request.collect(
            fill, self.core, count, size, searcher.order(queries, request.n_jobs)
        )

    def job(self, k: int, batch: int) -> Job:
        n = len(self.X if self.distinct is None else self.distinct)
        return Job(n, self.X.shape[1], k or 1, batch, self.metric, self.core)

    def replan(self, expected: int, queries: NDArray, request: Request) -> Plan:
        """Plan for `expected` queries in batches like this one."""
        job = self.job(request.k, len(queries))
        measuring = job.measuring()
        affordable = 1 + int(_MOST_PILOT_CYCLES / (job.n * measuring))
        count = min(_MOST_PILOT_QUERIES, affordable, expected // 32, job.n)

        def pilot(searcher: Searcher) -> float:
            source = queries if len(queries) >= count else self.X
            sample = source[spread_positions(len(source), count)]
            k = request.k and request.k + (source is self.X)  # a row finds itself too
            keepers = self.core.Keepers(count, k, request.radius, None)
            judge = self.core.Judge(keepers, self.rows, sample)
            return (searcher.propose(judge, sample) + judge.measured * measuring) / count

        planner = Planner(self.X, self.distinct, job, request.n_jobs)
        plan = self.plan = planner.choose(
            self.algorithm, expected, pilot if count else None, self.plan
        )
        self.queries_planned_for = expected
        return plan


def _link_copies(X: NDArray) -> tuple[NDArray, NDArray]:
    table = np.full(2 << len(X).bit_length(), -1, np.int32)
    next_copy = np.empty(len(X), np.int32)
    for block in reversed(row_blocks(X)):
        kernels(X.dtype).link_copies(X, block.start, block.stop, table, next_copy)
    return table, next_copy


def _distinct_rows(X: NDArray) -> tuple[NDArray | None, NDArray | None]:
    """The first row of each kind and links to its copies, if a sample shows rows much repeated.

    Copies tie, so no bound can rule them out. A few of each cost less than finding them would.
    """
    if len(X) > 2 * _ROWS_SAMPLED_FOR_COPIES:
        count = min(_ROWS_SAMPLED_FOR_COPIES, len(X) // 16)
        next_copy = _link_copies(X[spread_positions(len(X), count)])[1]
        if (next_copy[next_copy[next_copy >= 0]] >= 0).any():  # some row came three times
            table, next_copy = _link_copies(X)
            return np.sort(table[table >= 0]), next_copy
    return None, None
