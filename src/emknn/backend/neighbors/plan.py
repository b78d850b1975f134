"""Choose a dense search. All give the same answer, so only their cost is at stake.

Part of a search's cost depends on the data, and is counted in a pilot of a few queries. Candidates
are tried from the most hopeful down, unless they could not win.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import log2
from typing import NamedTuple

from numpy.typing import NDArray

from emknn.backend.neighbors.costs import Cost, Job
from emknn.backend.neighbors.metrics import Code
from emknn.backend.neighbors.screen import Kind, Screen
from emknn.backend.neighbors.searchers import Scan, Searcher
from emknn.backend.neighbors.tree import Tree
from emknn.backend.neighbors.views import Projected, View, has_leading_directions, view_for

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
_TREE_BEATS_SCREENS, _WIDEST_TREE = 4, 32  # features
_WIDEST_SCREEN = 250_000  # beyond it, keys could pass 2^30
_NARROWEST_PROJECTED = 192
_MOST_SCAN_CYCLES = 2e9  # of a block, if ties make it measure every row: Ctrl-C waits for it
_ROWS_PER_REHEARSED_ROW = 17
_LEAST_GAIN_REHEARSED = 6  # times the cost of building

Pilot = Callable[[Searcher], float]  # the cycles of a query that depend on the data


class Plan(NamedTuple):
    name: str
    searcher: Searcher
    query_cycles: float


class Candidate(NamedTuple):
    name: str
    build: Callable[[], Searcher | None]  # None: a look at the data showed no promise
    cost: Cost
    # A far smaller searcher, whose cost can show that the data are kinder than was hoped.
    rehearsal: Callable[[], Searcher] | None = None

    def hope(self, queries: int) -> float:
        building, fixed, hoped = self.cost
        return building + queries * (fixed + hoped)

    def could_beat(self, cycles: float, queries: int, pilot: Pilot | None) -> bool:
        """Whether it might answer all the queries in so many cycles, building included."""
        if self.hope(queries) < cycles:
            return True
        if not (self.rehearsal and pilot and cycles > _LEAST_GAIN_REHEARSED * self.cost.building):
            return False
        return self.cost.building + queries * 2 * pilot(self.rehearsal()) < cycles


class Planner:
    """For X[rows]. Without `rows`, all of X is searched as it is, with no index."""

    def __init__(self, X: NDArray, rows: NDArray | None, job: Job, n_jobs: int | None) -> None:
        self.X, self.rows, self.job, self.n_jobs = X, rows, job, n_jobs

    @cached_property
    def view(self) -> View:
        return view_for(self.X, self.job.metric, self.n_jobs)

    def choose(
        self, algorithm: str, queries: int, pilot: Pilot | None, current: Plan | None
    ) -> Plan:
        """The cheapest plan for so many queries. The current one, being built, goes first."""
        best, built = None, current and current.name
        candidates = self.candidates(algorithm)
        for candidate in sorted(candidates, key=lambda c: (c.name != built, c.hope(queries))):
            if best and not candidate.could_beat(0.9 * queries * best.query_cycles, queries, pilot):
                continue
            name, build, cost, _ = candidate
            searcher = current.searcher if current and name == built else build()
            if searcher is None:
                continue
            cycles = cost.fixed + (
                pilot(searcher) if pilot and searcher.needs_pilot else cost.hoped
            )
            if not best or cycles < best.query_cycles:
                best = Plan(name, searcher, cycles)
        assert best
        return best

    def candidates(self, algorithm: str) -> list[Candidate]:
        job, metric = self.job, self.job.metric
        plain = Candidate("plain", partial(Searcher, self.rows), job.plain())
        if metric.weights is not None and metric.p < 1:  # its view needs the triangle inequality
            return [plain]
        rows, unindexed = self.rows, [plain, Candidate("scan", self._scan, job.scan())]
        if rows is None:
            return unindexed
        # Rows near a curve or a sheet, or in clusters, suit a tree whatever their dimension.
        rehearsal = partial(self._tree, rows[::_ROWS_PER_REHEARSED_ROW])
        tree = Candidate("tree", partial(self._tree, rows), job.tree(), rehearsal)
        if algorithm.endswith("_tree"):
            return [tree]
        if algorithm == "auto" and job.d <= _TREE_BEATS_SCREENS:
            return [*unindexed, tree]
        found = unindexed + self._screens(rows)
        return [*found, tree] if algorithm == "auto" and job.d <= _WIDEST_TREE else found

    def _screens(self, rows: NDArray) -> list[Candidate]:
        n, d, code = self.job.n, self.job.d, self.job.metric.code
        if code in (Code.CHEBYSHEV, Code.MINKOWSKI) or d > _WIDEST_SCREEN:
            return []
        kinds = [Kind.MINIMA] if code == Code.MANHATTAN else [Kind.BYTES, Kind.HALVES]
        found = [
            Candidate(kind.name, partial(self._screen, rows, kind), self.job.screen(kind, d))
            for kind in kinds
        ]
        if code != Code.MANHATTAN and d >= _NARROWEST_PROJECTED:
            # Among more rows the nearest stand out less, so it takes more directions to tell them.
            rank = 32 * max(2, min(d // 128, round(log2(n / 600)), 8))
            cost = self.job.screen(Kind.BYTES, rank)
            found.append(Candidate("projected", partial(self._projected, rows, rank), cost))
        return found

    def _scan(self) -> Searcher:
        most_queries = min(max(_MOST_SCAN_CYCLES / self.job.plain().hoped, 4), 8192)
        return Scan(self.rows, self.view, int(most_queries), self.n_jobs)

    def _tree(self, rows: NDArray) -> Searcher:
        return Tree(rows, self.view, self.n_jobs)

    def _screen(self, rows: NDArray, kind: Kind) -> Searcher:
        return Screen(rows, self.view, kind, self.n_jobs)

    def _projected(self, rows: NDArray, rank: int) -> Searcher | None:
        if not has_leading_directions(self.view, rank):
            return None
        return Screen(rows, Projected(self.view, rank), Kind.BYTES, self.n_jobs)
