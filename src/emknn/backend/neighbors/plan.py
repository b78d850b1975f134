"""Choose a dense search. All give the same answer, so only their cost is at stake.

Each candidate has a cost to build and a floor on its cost per query, in cycles fitted to timings.
What it costs beyond the floor depends on the data, so it is counted in a pilot of a few queries.
Candidates are tried from the most hopeful down, until none that is left could win.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import log, log2

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.screen import Kind, Screen
from emknn.backend.neighbors.searchers import Scan, Searcher
from emknn.backend.neighbors.tree import Tree
from emknn.backend.neighbors.views import Projected, View, unit_scaled, view_for
from emknn.backend.threads import single_threaded_blas
from emknn.kernels import kernels

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
_WIDEST_TREE = 32
_WIDEST_SCREEN = 250_000  # beyond it, keys could pass 2^30


@dataclass(frozen=True)
class Candidate:
    name: str
    build: Callable[[], Searcher | None]  # None: a look at the data showed no promise
    build_cycles: float
    query_cycles: float  # before any row is measured
    least_measured: float  # rows a query


@dataclass(frozen=True)
class Plan:
    name: str
    searcher: Searcher
    query_cycles: float


class Planner:
    def __init__(
        self, X: NDArray, rows: NDArray, metric: Metric, batch: int, n_jobs: int | None
    ) -> None:
        self.batch = batch
        self.X, self.rows, self.metric, self.n_jobs = X, rows, metric, n_jobs
        per_feature = (
            60 if metric.code == Code.MINKOWSKI else 0.6 + 0.6 * (metric.code == Code.COSINE)
        )
        self.measure_cycles = 100 + X.shape[1] * (per_feature + 3 * (metric.weights is not None))

    @cached_property
    def view(self) -> View:
        return view_for(self.X, self.metric, self.n_jobs)

    def candidates(self, k: int) -> list[Candidate]:
        rows, metric, n_jobs = self.rows, self.metric, self.n_jobs
        n, d, core = len(rows), self.X.shape[1], kernels(self.X.dtype)
        found = [Candidate("plain", lambda: Searcher(rows), 0, 0, n)]
        if metric.weights is not None and metric.p < 1:  # its view needs the triangle inequality
            return found
        placing = 4 * n * d * (metric.angular or metric.weights is not None)
        streamed = k * (1 + log(max(n / k, 1)))  # how often a running top k changes
        per_vector = 25 if metric.code == Code.MINKOWSKI else 1
        packing = 4 / self.batch  # each block of queries transposes the rows anew
        scanning = n * (2 + d * (per_vector + packing)) / core.lanes
        found.append(
            Candidate(
                "scan",
                lambda: Scan(rows, self.view, n_jobs),
                1e5 + n * d + placing,
                scanning,
                streamed,
            )
        )
        building = 2e5 + placing + n * (3 * d + 25 * log2(max(n / core.leaf_rows, 1)))
        walking = min(1000 + 20 * per_vector * 2 ** min(d, 12) * k**0.5, 2 * scanning)
        found.append(
            Candidate("tree", lambda: Tree(rows, self.view, n_jobs), building, walking, 2 * k)
        )
        if metric.code in (Code.CHEBYSHEV, Code.MINKOWSKI) or d > _WIDEST_SCREEN:
            return found

        def screen(name: str, width: int, kind: Kind) -> Candidate:
            def build() -> Searcher | None:
                if width == d:
                    return Screen(rows, self.view, kind, n_jobs)
                if not self.has_leading_directions(width):
                    return None
                return Screen(rows, Projected(self.view, width), kind, n_jobs)

            building = 1e6 + 3000 * width + placing + n * (40 + 3 * width)
            if width < d:
                building += (n + 50 * width) * d * (2 + 0.6 * width / core.lanes) + 12 * width**3
            placing_query = d * width / core.lanes if width < d else 0
            per_word = 0.6 if core.code_panel_rows > 8 else 4 if kind == Kind.BYTES else 1
            words = width / (4 if kind == Kind.BYTES else 2)
            sifting = (4 + per_word * words) * n * 2 / core.code_panel_rows
            return Candidate(name, build, building, placing_query + sifting + 8 * d, 0.7 * streamed)

        if metric.code == Code.MANHATTAN:
            return [*found, screen("minima", d, Kind.MINIMA)]
        found += [screen("bytes", d, Kind.BYTES), screen("halves", d, Kind.HALVES)]
        if d >= 192:
            # Among more rows the nearest stand out less, so it takes more directions to tell them.
            rank = 32 * max(2, min(d // 128, round(log2(n / 600)), 8))
            found.append(screen("projected", rank, Kind.BYTES))
        return found

    def has_leading_directions(self, rank: int) -> bool:
        """Whether the participation ratio (sum of variances)^2 / (sum of their squares) is low."""
        sample = self.view.sample(rank)
        sample = unit_scaled(sample - sample.mean(0))
        with single_threaded_blas():
            gram = (sample @ sample.T).astype(np.float64)
        off_diagonal = (gram**2).sum() - (gram.diagonal() ** 2).sum()  # the diagonal is biased
        return bool(gram.trace() ** 2 < off_diagonal * rank / 3)

    def choose(
        self,
        algorithm: str,
        k: int,
        queries: int,
        pilot: Callable[[Searcher], tuple[float, float]] | None,
        current: Plan | None,
    ) -> Plan:
        """The cheapest plan for so many queries. pilot gives a query's (cycles, rows measured)."""

        def hope(candidate: Candidate) -> float:
            per_query = candidate.query_cycles + candidate.least_measured * self.measure_cycles
            cycles = candidate.build_cycles + queries * per_query
            # Rows near a curve or sheet suit a tree in any dimension: risk a twentieth on that.
            return min(cycles, 20 * candidate.build_cycles) if candidate.name == "tree" else cycles

        best, built = None, current and current.name
        for candidate in sorted(
            self.allowed(algorithm, k), key=lambda c: (c.name != built, hope(c))
        ):
            if best and hope(candidate) > 0.9 * queries * best.query_cycles:
                break
            searcher = (
                current.searcher if current and candidate.name == built else candidate.build()
            )
            if searcher is None:
                continue
            cycles, measured = 0.0, candidate.least_measured
            if pilot and candidate.name != "plain":
                cycles, measured = pilot(searcher)
            cycles += candidate.query_cycles * (candidate.name != "tree" or not pilot)
            plan = Plan(candidate.name, searcher, cycles + measured * self.measure_cycles)
            if not best or plan.query_cycles < best.query_cycles:
                best = plan
        assert best
        return best

    def allowed(self, algorithm: str, k: int) -> list[Candidate]:
        candidates = self.candidates(k)
        trees = [c for c in candidates if c.name == "tree"]
        if algorithm.endswith("_tree") and trees:
            return trees
        if algorithm == "brute" or self.X.shape[1] > _WIDEST_TREE:
            return [c for c in candidates if c not in trees]
        return candidates
