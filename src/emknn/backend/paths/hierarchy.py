"""Contract a graph, round by round, for as long as that makes searching it cheaper."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.paths.graph import Graph, invert
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_SMALLEST_CORE = 64
_MOST_SHORTCUTS_PER_VERTEX = 128
_EDGES_PER_BLOCK = 1 << 15
_LEAST_GAIN = 0.02  # of a round, as a share of the search's cost
_MOST_EDGES_PER_THIN_VERTEX = 5
_SOURCES_THAT_REPAY_ANY_GRAPH = 4096


class Hierarchy(NamedTuple):
    """A graph renumbered by rank: the core first, then the other vertices, last removed first."""

    upward: Graph  # the core's edges, and the edges out of each vertex at its removal
    downward: Graph  # the edges into each vertex at its removal, reversed
    n_core: int
    rank: NDArray  # (n,) of each original vertex


def order_by_nearness(graph: Graph) -> NDArray:
    """The vertices, in an order that keeps neighbours together."""
    n = graph.n_vertices
    order, scratch = np.empty(n, np.int32), (np.full(n, -1, np.int32), np.empty(n + 1, np.int32))
    kernels().order_by_nearness(graph, order, *scratch)
    return order


def build_hierarchy(graph: Graph, n_sources: int, n_jobs: int | None) -> Hierarchy:
    """Paths, trees, roads and grids always gain; neighbour graphs only given many sources."""
    n = graph.n_vertices
    thin = graph.n_edges <= _MOST_EDGES_PER_THIN_VERTEX * n
    worthwhile = thin or n_sources >= _SOURCES_THAT_REPAY_ANY_GRAPH
    core, names = graph, np.arange(n, dtype=np.int32)  # names: the original numbers of the core
    removed_names, removed_edges = [], []
    while worthwhile and core.n_vertices > _SMALLEST_CORE:
        removed, n_edges, n_shortcuts = _choose_removals(core)
        if removed.sum() < _LEAST_GAIN * core.n_vertices:
            break
        kept = np.flatnonzero(~removed)
        new_id = np.full(core.n_vertices, -1, np.int32)
        new_id[kept] = np.arange(len(kept), dtype=np.int32)
        smaller = _bypass(core, new_id, kept, n_shortcuts, n_jobs)
        if _search_cost(smaller) >= (1 - _LEAST_GAIN) * _search_cost(core):
            break
        edges = np.empty(n_edges + 1, np.int32), np.empty(n_edges + 1, np.int32)
        weights = np.empty(n_edges + 1)
        kernels().list_removed_edges(core, new_id, names, *edges, weights)
        removed_edges.append((edges[0][:-1], edges[1][:-1], weights[:-1]))
        removed_names.append(names[removed])
        core, names = smaller, names[kept]

    rank = invert(np.concatenate([names, *removed_names[::-1]]))
    if not removed_edges:
        return Hierarchy(core, core._replace(starts=np.zeros(n + 1, np.int64)), n, rank)
    tails, heads, weights = map(np.concatenate, zip(*removed_edges, strict=True))
    tails, heads = rank.take(tails), rank.take(heads)
    up, down = np.flatnonzero(tails > heads), np.flatnonzero(tails < heads)
    climbing = Graph.from_edges(n, tails[up], heads[up], weights[up])
    above_core = climbing.degrees()[len(names) :], climbing.heads, climbing.weights
    upward = Graph.from_rows([(core.degrees(), core.heads, core.weights), above_core])
    downward = Graph.from_edges(n, heads[down], tails[down], weights[down])
    return Hierarchy(upward, downward, len(names), rank)


def _search_cost(core: Graph) -> int:
    """Each edge is relaxed several times, and the more often the more vertices there are."""
    return core.n_edges * core.n_vertices


def _choose_removals(core: Graph) -> tuple[NDArray, int, int]:
    """Independent vertices among the cheaper half; their edges; the most shortcuts they need."""
    out_degrees, in_degrees = core.degrees(), np.zeros(core.n_vertices, np.int64)
    kernels().count_in_edges(core, in_degrees)
    paths_through = in_degrees * out_degrees
    cost = np.minimum(paths_through, _MOST_SHORTCUTS_PER_VERTEX).astype(np.uint16)
    candidates = cost.argsort(kind="stable")[: core.n_vertices // 2]
    candidates = candidates[cost[candidates] < _MOST_SHORTCUTS_PER_VERTEX]
    removed = np.zeros(core.n_vertices, bool)
    kernels().choose_independent(core, candidates, removed.view(np.uint8))
    return removed, (in_degrees + out_degrees) @ removed, paths_through @ removed


def _bypass(
    core: Graph, new_id: NDArray, kept: NDArray, n_shortcuts: int, n_jobs: int | None
) -> Graph:
    """The graph on the kept vertices."""

    def bypass_rows(block: slice) -> tuple[NDArray, NDArray, NDArray]:
        rows = kept[block]
        most = core.starts[rows[-1] + 1] - core.starts[rows[0]] + n_shortcuts + 1
        degrees, heads, weights = np.empty(len(rows), int), np.empty(most, np.int32), np.empty(most)
        scratch = np.full(core.n_vertices, -np.inf)
        size = kernels().bypass_removed(core, new_id, rows, scratch, degrees, heads, weights)
        return degrees, heads[:size].copy(), weights[:size].copy()

    n_blocks = min(1 + core.n_edges // _EDGES_PER_BLOCK, 32)  # each one fills a scratch of size n
    return Graph.from_rows(
        run_blocks(bypass_rows, cut(len(kept), -(-len(kept) // n_blocks)), n_jobs)
    )
