"""The index over dense rows. It is built as queries come, and only as far as they repay it."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.copies import distinct_rows
from emknn.backend.neighbors.costs import Job
from emknn.backend.neighbors.metrics import Metric
from emknn.backend.neighbors.plan import Plan, Planner
from emknn.backend.neighbors.request import Block, Found, Request, is_one_block
from emknn.backend.neighbors.rows import narrowed
from emknn.backend.neighbors.searchers import Searcher
from emknn.backend.neighbors.views import spread_positions
from emknn.kernels import kernels

STREAM_QUERIES = 256
_WIDE = 192  # features from which fetching a row costs more than screening it
_QUERIES_THAT_REPAY_AN_INDEX = 16
_USUAL_PILOT_QUERIES, _MOST_PILOT_QUERIES = 16, 64  # a tree's cost varies much between queries
_MOST_PILOT_CYCLES = 1e9  # even if it rules nothing out, as Ctrl-C waits for it


class DenseIndex:
    def __init__(self, X: NDArray, metric: Metric, algorithm: str) -> None:
        self.X, self.metric, self.algorithm = X, metric, algorithm
        self.core = kernels(X.dtype)
        self.all_rows = self.core.DenseRows(X, None, metric)
        self.plan: Plan | None = None
        self.queries_seen = self.queries_planned_for = 0

    @cached_property
    def copies(self) -> tuple[NDArray | None, Any]:
        """The rows that an index must hold, if not all, and the kernels' links to their copies."""
        distinct, next_copy = distinct_rows(self.X)
        return distinct, self.core.DenseRows(self.X, next_copy, self.metric)

    @cached_property
    def in_float64(self) -> "DenseIndex":
        return DenseIndex(self.X.astype(np.float64), self.metric, self.algorithm)

    @cached_property
    def in_float32(self) -> "DenseIndex | None":
        rows = narrowed(self.X, 1)
        return None if rows is None else DenseIndex(rows, self.metric, self.algorithm)

    def search(self, queries: NDArray, request: Request) -> Found:
        """In float32 if that holds both sides exactly: the same answer from half the bytes."""
        if queries.itemsize > self.X.itemsize:
            narrow = narrowed(queries, request.n_jobs)
            if narrow is None:
                return self.in_float64.search_alike(queries, request)
            queries = narrow
        elif self.X.itemsize == 8 and self._repays_narrowing(queries) and self.in_float32:
            same = queries is self.X
            narrow = self.in_float32.X if same else narrowed(queries, request.n_jobs)
            if narrow is not None:
                return self.in_float32.search(narrow, request)
        return self.search_alike(queries.astype(self.X.dtype, copy=False), request)

    def _repays_narrowing(self, queries: NDArray) -> bool:
        return self.X.shape[1] >= _WIDE and min(len(queries), len(self.X)) >= 4 * STREAM_QUERIES

    def search_alike(self, queries: NDArray, request: Request) -> Found:
        """For queries in the dtype of the rows."""
        self.queries_seen += len(queries)
        plan = self.plan
        if plan is None or self.queries_seen > 4 * self.queries_planned_for:
            plan = self.replan(self.queries_seen, queries, request)
        elif self.queries_planned_for < STREAM_QUERIES:  # a second call: more will follow
            plan = self.replan(STREAM_QUERIES, queries, request)
        return self.run(plan, queries, request)

    def run(self, plan: Plan, queries: NDArray, request: Request) -> Found:
        searcher, count, core = plan.searcher, len(queries), self.core
        rows = self.all_rows if searcher.rows is None else self.copies[1]
        if is_one_block(count, plan.query_cycles):
            keepers = core.Keepers(count, request.k, request.radius, request.own_rows)
            searcher.propose(core.Judge(keepers, rows, queries), queries)
            return request.answer(keepers)

        def fill(keepers: Any, block: Block) -> None:
            some = queries[block] if isinstance(block, slice) else queries.take(block, axis=0)
            searcher.propose(core.Judge(keepers, rows, some), some)

        sizes = searcher.efficient_queries, searcher.most_queries, 4
        size = request.block_size(count, plan.query_cycles, *sizes)
        return request.collect(fill, core, count, size, searcher.order(queries, request.n_jobs))

    def planner(self, k: int, batch: int, expected: int, n_jobs: int | None) -> Planner:
        few = expected < _QUERIES_THAT_REPAY_AN_INDEX and not self.algorithm.endswith("_tree")
        rows = None if few else self.copies[0]
        if rows is None and not few:  # not kept: it would double the size of a tree in the plane
            rows = np.arange(len(self.X), dtype=np.int32)
        n, d = len(self.X if rows is None else rows), self.X.shape[1]
        return Planner(self.X, rows, Job(n, d, k or 1, batch, self.metric, self.core), n_jobs)

    def replan(self, expected: int, queries: NDArray, request: Request) -> Plan:
        """Plan for `expected` queries in batches like this one."""
        planner = self.planner(request.k, len(queries), expected, request.n_jobs)
        job = planner.job
        affordable = 1 + int(_MOST_PILOT_CYCLES / job.plain().hoped)
        wanted = min(max(expected // 256, _USUAL_PILOT_QUERIES), _MOST_PILOT_QUERIES)
        count = min(wanted, affordable, expected // 32, job.n)

        def pilot(searcher: Searcher) -> float:
            source = queries if len(queries) >= count else self.X
            sample = source[spread_positions(len(source), count)]
            k = request.k and request.k + (source is self.X)  # a row finds itself too
            keepers = self.core.Keepers(count, k, request.radius, None)
            judge = self.core.Judge(keepers, self.copies[1], sample)
            return (searcher.propose(judge, sample) + judge.measured * job.measuring) / count

        built = self.plan if self.plan and self.plan.searcher.rows is not None else None
        plan = self.plan = planner.choose(self.algorithm, expected, pilot if count else None, built)
        self.queries_planned_for = expected
        return plan
