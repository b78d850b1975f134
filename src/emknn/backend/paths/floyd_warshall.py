"""All distances of a dense graph, by Floyd-Warshall over blocks of pivots."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from emknn.backend.paths.graph import Graph
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels


def floyd_warshall(graph: Graph, directed: bool, distances: NDArray, n_jobs: int | None) -> None:
    """Fill `distances`, which is (n, n), float64 and C-ordered. No weight is negative."""
    core, n = kernels(), graph.n_vertices
    if n <= core.pivots_per_block:
        core.scatter_edges(graph, 0, distances)
        if not directed:
            np.minimum(distances, distances.T, out=distances)
        core.close_square(distances)
        return
    blocks = cut(n, core.pivots_per_block // 2)
    n_jobs = n_jobs if n > 2 * core.pivots_per_block else 1

    def mirror(rows: slice) -> None:
        above, below = distances[rows, rows.start :], distances[rows.start :, rows]
        above[:] = np.minimum(above, below.T)
        below[:] = above.T

    def pass_through(pivots: slice) -> None:
        # With the pivots' own square closed, square (min, +) their rows gives every way out of
        # them, and each other row needs only one product with that.
        def extend(rows: slice, ways_out: NDArray) -> None:
            core.min_plus(distances[rows], distances[rows, pivots].copy(), ways_out)

        core.close_square(distances[pivots, pivots])
        own = [rows for rows in blocks if pivots.start <= rows.start < pivots.stop]
        others = [rows for rows in blocks if rows not in own]
        run_blocks(partial(extend, ways_out=distances[pivots].copy()), own, n_jobs)
        run_blocks(partial(extend, ways_out=distances[pivots]), others, n_jobs)

    run_blocks(lambda rows: core.scatter_edges(graph, rows.start, distances[rows]), blocks, n_jobs)
    if not directed:
        run_blocks(mirror, blocks, n_jobs)
    for pivots in cut(n, core.pivots_per_block):
        pass_through(pivots)
