"""Choose a dense search. All give the same answer, so only their cost is at stake.

Part of a search's cost depends on the data, and is counted in a pilot of a few queries. Candidates
are tried from the most hopeful down, until none that is left could win.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf, log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.costs import Cost, Job
from emknn.backend.neighbors.metrics import Code
from emknn.backend.neighbors.screen import Kind, Screen
from emknn.backend.neighbors.searchers import Scan, Searcher
from emknn.backend.neighbors.tree import Tree
from emknn.backend.neighbors.views import Projected, View, has_leading_directions, view_for

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
_WIDEST_TREE = 32
_WIDEST_SCREEN = 250_000  # beyond it, keys could pass 2^30
_NARROWEST_PROJECTED = 192
_SHARE_RISKED_ON_A_TREE = 1 / 20  # rows near a curve or sheet suit one in any dimension

Pilot = Callable[[Searcher], float]  # the cycles of a query that depend on the data


class Plan(NamedTuple):
    name: str
    searcher: Searcher
    query_cycles: float


class Candidate(NamedTuple):
    name: str
    build: Callable[[], Searcher | None]  # None: a look at the data showed no promise
    cost: Cost
    always_tried_above: float = inf  # cycles, of the best plan so far

    def hope(self, queries: int) -> float:
        building, fixed, hoped = self.cost
        return min(building + queries * (fixed + hoped), self.always_tried_above)


class Planner:
    """For the rows X[distinct] or, given None, all."""

    def __init__(self, X: NDArray, distinct: NDArray | None, job: Job, n_jobs: int | None) -> None:
        self.X, self.distinct, self.job, self.n_jobs = X, distinct, job, n_jobs

    @cached_property
    def view(self) -> View:
        return view_for(self.X, self.job.metric, self.n_jobs)

    @cached_property
    def rows(self) -> NDArray:
        return np.arange(len(self.X), dtype=np.int32) if self.distinct is None else self.distinct

    def choose(
        self, algorithm: str, queries: int, pilot: Pilot | None, current: Plan | None
    ) -> Plan:
        """The cheapest plan for so many queries. The current one, being built, goes first."""
        best, built = None, current and current.name
        candidates = self.candidates(algorithm)
        for candidate in sorted(candidates, key=lambda c: (c.name != built, c.hope(queries))):
            if best and candidate.hope(queries) > 0.9 * queries * best.query_cycles:
                break
            name, build, cost, _ = candidate
            searcher = current.searcher if current and name == built else build()
            if searcher is None:
                continue
            cycles = cost.fixed + (pilot(searcher) if pilot and searcher.prunes else cost.hoped)
            if not best or cycles < best.query_cycles:
                best = Plan(name, searcher, cycles)
        assert best
        return best

    def candidates(self, algorithm: str) -> list[Candidate]:
        job, metric = self.job, self.job.metric
        plain = Candidate("plain", partial(Searcher, self.distinct), job.plain())
        if metric.weights is not None and metric.p < 1:  # its view needs the triangle inequality
            return [plain]
        cost = job.tree()
        tree = Candidate("tree", self._tree, cost, cost.building / _SHARE_RISKED_ON_A_TREE)
        if algorithm.endswith("_tree"):
            return [tree]
        found = [plain, Candidate("scan", self._scan, job.scan()), *self._screens()]
        return [*found, tree] if algorithm == "auto" and job.d <= _WIDEST_TREE else found

    def _screens(self) -> list[Candidate]:
        n, d, code = self.job.n, self.job.d, self.job.metric.code
        if code in (Code.CHEBYSHEV, Code.MINKOWSKI) or d > _WIDEST_SCREEN:
            return []
        kinds = [Kind.MINIMA] if code == Code.MANHATTAN else [Kind.BYTES, Kind.HALVES]
        found = [
            Candidate(kind.name.lower(), partial(self._screen, kind), self.job.screen(kind, d))
            for kind in kinds
        ]
        if code != Code.MANHATTAN and d >= _NARROWEST_PROJECTED:
            # Among more rows the nearest stand out less, so it takes more directions to tell them.
            rank = 32 * max(2, min(d // 128, round(log2(n / 600)), 8))
            cost = self.job.screen(Kind.BYTES, rank)
            found.append(Candidate("projected", partial(self._projected, rank), cost))
        return found

    def _scan(self) -> Searcher:
        return Scan(self.distinct, self.view, self.n_jobs)

    def _tree(self) -> Searcher:
        return Tree(self.rows, self.view, self.n_jobs)

    def _screen(self, kind: Kind) -> Searcher:
        return Screen(self.rows, self.view, kind, self.n_jobs)

    def _projected(self, rank: int) -> Searcher | None:
        if not has_leading_directions(self.view, rank):
            return None
        return Screen(self.rows, Projected(self.view, rank), Kind.BYTES, self.n_jobs)
