"""All distances of a dense graph, by Floyd-Warshall over blocks of pivots."""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.paths.graph import Graph
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_ROWS_PER_BLOCK = 96


def floyd_warshall(graph: Graph, directed: bool, distances: NDArray, n_jobs: int | None) -> None:
    """Fill `distances`, which is (n, n), float64 and C-ordered. No weight is negative."""
    core, n = kernels(), graph.n_vertices
    blocks = cut(n, _ROWS_PER_BLOCK)
    n_jobs = n_jobs if n > 2 * core.pivots_per_block else 1
    run_blocks(lambda rows: core.scatter_edges(graph, rows.start, distances[rows]), blocks, n_jobs)

    def mirror(rows: slice) -> None:
        above, below = distances[rows, rows.start :], distances[rows.start :, rows]
        above[:] = np.minimum(above, below.T)
        below[:] = above.T

    def pass_through(pivots: slice) -> None:
        # With the pivots' own square closed, square (min, +) their rows gives every way out of
        # them, and each row needs only one product with that.
        square = distances[pivots, pivots]
        core.close_square(square)
        if len(square) == n:
            return
        before = distances[pivots]
        ways_out = before.copy()
        run_blocks(
            lambda rows: core.min_plus(ways_out[rows], square[rows], before),
            cut(len(square), _ROWS_PER_BLOCK),
            n_jobs,
        )
        run_blocks(
            lambda rows: core.min_plus(distances[rows], distances[rows, pivots].copy(), ways_out),
            blocks,
            n_jobs,
        )

    if not directed:
        run_blocks(mirror, blocks, n_jobs)
    for pivots in cut(n, core.pivots_per_block):
        pass_through(pivots)
