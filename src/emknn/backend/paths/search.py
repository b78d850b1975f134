"""Rows of the distance matrix of a sparse graph whose weights are not negative."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import aligned_empty
from emknn.backend.paths.graph import Graph, invert
from emknn.backend.paths.hierarchy import build_hierarchy, order_by_nearness
from emknn.backend.threads import cut, is_abandoned, run_blocks
from emknn.kernels import kernels

# Costs are counted in relaxations of one edge for a whole batch, about 5 ns each.
_LEAST_COST_FOR_BATCHES = 300_000  # of all searches: below it, preparing takes longer than they do
_COST_PER_BLOCK = 100_000
_MOST_ROWS_ON_TRUST = 256  # searched singly because those before reached little
_VERTICES_BEYOND_CACHE = 1 << 19  # where a batch, with its wide lanes, slows twice as much
_SOURCES_THAT_REPAY_MERGING = 4  # an undirected graph's edges with their reverses
_COST_BETWEEN_PAUSES = 10_000_000  # of a batch, so that Ctrl-C is seen in time


def search(
    graph: Graph,
    directed: bool,
    sources: NDArray,
    out: NDArray,
    predecessors: NDArray | None,
    n_jobs: int | None,
) -> None:
    """Fill row i of `out`, and of `predecessors` if given, for the vertex sources[i]."""
    if not directed and len(sources) < _SOURCES_THAT_REPAY_MERGING:
        graphs: tuple[Graph, ...] = (graph, graph.reversed())
    else:
        graph = graph if directed else graph.undirected()
        graphs = (graph,)
    singly = partial(search_singly, graphs, None, sources, out, predecessors, n_jobs)
    n, cost = graph.n_vertices, _dijkstra_cost(graph)
    if len(sources) < kernels().sources_per_batch or len(sources) * cost < _LEAST_COST_FOR_BATCHES:
        singly(np.arange(len(sources)), cost)
        return
    if graph.n_edges < 2 * n and _while_cheap(singly, len(sources), n):
        return
    # Numbered so, neighbours share cache lines, and the sources of a batch are near each other.
    new_id = invert(order_by_nearness(graph))
    graph, sources = graph.renumbered(new_id), new_id[sources]
    left = search_in_batches(graph, new_id, sources, out, predecessors, n_jobs)
    search_singly((graph,), new_id, sources, out, predecessors, n_jobs, left, cost)


def _while_cheap(singly: Callable[[NDArray, int], int], count: int, n: int) -> bool:
    """Search singly for as long as sources reach few of the n vertices; true if all did.

    A batch visits every vertex, reached or not.
    """
    done = 0
    while done < count:
        rows = np.arange(done, min(done + min(8 * done + 1, _MOST_ROWS_ON_TRUST), count))
        if singly(rows, 1 + n // 8) > len(rows) * n // 16:
            return False
        done += len(rows)
    return True


def _dijkstra_cost(graph: Graph) -> int:
    return graph.n_edges // 2 + 10 * graph.n_vertices


def search_singly(
    graphs: tuple[Graph, ...],
    new_id: NDArray | None,
    sources: NDArray,
    out: NDArray,
    predecessors: NDArray | None,
    n_jobs: int | None,
    rows: NDArray,
    row_cost: int,
) -> int:
    """Dijkstra's search for the given rows; returns the vertices reached, in all.

    Column v of the result is the vertex new_id[v]. Without `new_id`, the rows are consecutive.
    """
    n = graphs[0].n_vertices
    names = np.arange(n, dtype=np.int32) if new_id is None else invert(new_id)

    def dijkstra(own: NDArray, distances: NDArray, previous: NDArray | None) -> int:
        heap = np.empty(n + 4), np.empty((3, n), np.int32)
        return kernels().dijkstra(graphs, names, sources[own], distances, previous, *heap)

    def search_in_place(own: NDArray) -> int:
        span = slice(own[0], own[-1] + 1)
        return dijkstra(own, out[span], None if predecessors is None else predecessors[span])

    def search_and_copy(own: NDArray) -> int:
        distances, previous = np.empty((len(own), n)), np.empty((len(own), n), np.int32)
        reached = dijkstra(own, distances, None if predecessors is None else previous)
        for result, found in (out, distances), (predecessors, previous):
            if result is not None:
                result[own] = found if new_id is None else found.take(new_id, axis=1)
        return reached

    in_place = new_id is None and out.dtype == np.float64 and out.flags.c_contiguous
    blocks = [rows[block] for block in cut(len(rows), _COST_PER_BLOCK // row_cost)]
    return sum(run_blocks(search_in_place if in_place else search_and_copy, blocks, n_jobs))


def search_in_batches(
    graph: Graph,
    new_id: NDArray,
    sources: NDArray,
    out: NDArray,
    predecessors: NDArray | None,
    n_jobs: int | None,
) -> NDArray:
    """Search from many sources at once, and return the rows that are left to Dijkstra's search.

    A batch gives up once it has cost as much as Dijkstra's searches would, which bounds the worst
    case, or if its predecessors are in doubt because some edge adds nothing to a distance. If the
    first batch gives up, no other is tried.
    """
    core, n, width = kernels(), graph.n_vertices, kernels().sources_per_batch
    upward, downward, n_core, rank = build_hierarchy(graph, len(sources), n_jobs)
    order, column_rank = sources.argsort(kind="stable"), rank[new_id]
    if predecessors is not None:
        in_edges, names = graph.renumbered(rank, reverse=True), invert(column_rank)

    def search_batch(starts: NDArray | None, lanes: NDArray) -> bool:
        scratch = np.zeros(n + 64, np.uint8), np.empty(n_core, np.int32), np.empty(n_core)
        budget = width * _dijkstra_cost(graph) // (2 if n > _VERTICES_BEYOND_CACHE else 1)
        while budget >= 0 and not is_abandoned():
            granted = min(budget, _COST_BETWEEN_PAUSES)
            unspent = core.search_batch(upward, downward, n_core, starts, granted, lanes, *scratch)
            if unspent >= 0:
                return True
            starts, budget = None, budget - granted + unspent
        return False

    def search_rows(block: NDArray) -> list[int]:
        lanes, previous = aligned_empty((2, n, width), np.float64)
        left: list[int] = []
        for rows in (block[batch] for batch in cut(len(block), width)):
            done = search_batch(rank[sources[rows]], lanes)
            if done and predecessors is not None:
                done = core.find_predecessors(in_edges, names, lanes, previous) == len(rows)
                core.write_batch(previous, column_rank, rows, predecessors)
            if done:
                core.write_batch(lanes, column_rank, rows, out)
            else:
                left.extend(rows)
        return left

    if search_rows(order[:width]):
        return np.arange(len(sources))
    size = width * (1 + _COST_PER_BLOCK // (graph.n_edges + 4 * n))
    blocks = [order[width:][block] for block in cut(len(order) - width, size)]
    return np.array([row for left in run_blocks(search_rows, blocks, n_jobs) for row in left], int)
