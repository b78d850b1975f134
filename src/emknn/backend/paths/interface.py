"""shortest_path: check the arguments, choose the algorithm, allocate the result."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from emknn.backend.checks import greatest, least
from emknn.backend.memory import require_memory
from emknn.backend.paths.floyd_warshall import floyd_warshall
from emknn.backend.paths.graph import Graph, read_graph
from emknn.backend.paths.potentials import remove_negative_weights
from emknn.backend.paths.search import search
from emknn.backend.threads import check_n_jobs, cut, run_blocks

_METHODS = ("auto", "FW", "D", "BF", "J")
_CELLS_PER_BLOCK = 1 << 18
_SMALL_GRAPH = 160


def shortest_path(
    graph: Any = None,
    method: str = "auto",
    directed: bool = True,
    return_predecessors: bool = False,
    unweighted: bool = False,
    overwrite: bool = False,
    indices: Any = None,
    *,
    csgraph: Any = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    n_jobs: int | None = None,
) -> Any:
    """The lengths of the shortest paths in a graph, as scipy.sparse.csgraph.shortest_path.

    Parameters
    ----------
    graph : (n, n) sparse matrix, masked array or dense array (or `csgraph`, SciPy's name)
        Entry (i, j) is the weight of the edge from i to j. There is no edge where it is
        infinite, not stored or masked, or zero or NaN in a dense array.
    method : "auto", "FW", "D", "BF" or "J"
        "FW" is Floyd-Warshall, and the last three all name the sparse search. Every method
        takes negative weights, and raises SciPy's NegativeCycleError on a negative cycle.
    directed : if False, each edge can be taken both ways.
    return_predecessors : also return the vertex before the last on each path.
    unweighted : count edges instead of adding their weights.
    overwrite : allow the result to take the place of a dense `graph`.
    indices : the sources, an integer or an array of them; by default, every vertex.
    dtype : of the distances, float64 (default) or float32. Sums are always taken in float64.
    out : an array to fill, in any memory order; a memory map works.
    n_jobs : the number of threads; by default, every usable CPU.

    Returns
    -------
    distances : (n, n), or (*indices.shape, n); infinite where there is no path.
    predecessors : int32, of the same shape, if asked for; -9999 where there is none.
    """
    if (graph is None) == (csgraph is None):
        raise TypeError("shortest_path takes exactly one of graph and csgraph")
    if method not in _METHODS:
        raise ValueError(f"unrecognized method {method!r}: choose from {_METHODS}")
    if method == "FW" and indices is not None:
        raise ValueError("Cannot specify indices with method == 'FW'.")
    check_n_jobs(n_jobs)
    matrix = csgraph if graph is None else graph
    edges = read_graph(matrix, n_jobs)
    if unweighted:
        edges = edges._replace(weights=np.ones(edges.n_edges))
    n = edges.n_vertices
    sources = None if indices is None else _as_sources(indices, n)
    shape = (n, n) if sources is None else (*sources.shape, n)
    if overwrite and out is None and dtype is None and _can_hold(matrix, shape, np.float64):
        out = matrix
    out, predecessors = _allocate(shape, dtype, out, return_predecessors)
    fill_paths(
        edges,
        method,
        bool(directed),
        None if sources is None else sources.ravel(),
        np.asarray(out).reshape(-1, n),
        None if predecessors is None else predecessors.reshape(-1, n),
        n_jobs,
    )
    return (out, predecessors) if return_predecessors else out


def fill_paths(
    graph: Graph,
    method: str,
    directed: bool,
    sources: NDArray | None,
    out: NDArray,
    predecessors: NDArray | None,
    n_jobs: int | None,
) -> None:
    """Fill a row of `out` for each of `sources` (int32; None for all). Nothing is checked."""
    n, potentials = graph.n_vertices, None
    if graph.n_edges and least(graph.weights) < 0:
        graph, potentials = remove_negative_weights(graph, directed)
    in_place = out.dtype == np.float64 and out.flags.c_contiguous
    if (
        method == "auto"
        and sources is None
        and _is_dense(graph, directed, predecessors is not None)
    ):
        method = "FW"
    if sources is None:
        sources = np.arange(n, dtype=np.int32)
    # Adding the potentials back cancels digits, so it must come before rounding to float32.
    exact = out
    if not in_place and (method == "FW" or potentials is not None):
        require_memory(8 * out.size, "A float64 copy of the result", "ask for float64 in C order")
        exact = np.empty(out.shape)

    if method == "FW":
        floyd_warshall(graph, directed, exact, n_jobs)
        if predecessors is not None:  # from a search over just the edges that are shortest paths
            tails = graph.tails()
            used = np.flatnonzero(graph.weights <= exact[tails, graph.heads])
            graph = Graph.from_edges(n, tails[used], graph.heads[used], graph.weights[used])
    if method != "FW" or predecessors is not None:
        search(graph, directed, sources, exact, predecessors, n_jobs)

    def finish(rows: slice) -> None:
        shift = 0 if potentials is None else potentials - potentials[sources[rows], None]
        out[rows] = exact[rows] + shift

    if potentials is not None or exact is not out:
        run_blocks(finish, cut(len(out), _CELLS_PER_BLOCK // n), n_jobs)


def _is_dense(graph: Graph, directed: bool, with_predecessors: bool) -> bool:
    """Whether Floyd-Warshall is the faster, by the crossings in docs/benchmarks/paths.md."""
    n = graph.n_vertices
    if n <= _SMALL_GRAPH:  # for predecessors it is followed by a search, which costs as much
        return not with_predecessors
    return graph.n_edges * (1 if directed else 2) >= n * n / 14


def _as_sources(indices: Any, n: int) -> NDArray:
    sources = np.asarray(indices)
    if sources.dtype.kind not in "iuf" or (sources.dtype.kind == "f" and (sources % 1).any()):
        raise ValueError(f"indices must be whole numbers, got {indices!r}")
    if sources.size and not -n <= least(sources.ravel()) <= greatest(sources.ravel()) < n:
        raise ValueError(f"indices out of range 0...N, where N is {n}")
    return np.asarray(sources.astype(np.int32) % n)


def _can_hold(array: Any, shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    return (
        isinstance(array, np.ndarray)
        and not isinstance(array, np.ma.MaskedArray)
        and (array.shape, array.dtype) == (shape, dtype)
        and array.flags.behaved
        and (array.ndim < 3 or array.flags.c_contiguous)
    )


def _allocate(
    shape: tuple[int, ...], dtype: DTypeLike | None, out: Any, with_predecessors: bool
) -> tuple[NDArray, NDArray | None]:
    dtype = np.dtype(getattr(out, "dtype", np.float64) if dtype is None else dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"distances can be float32 or float64, not {dtype}")
    if out is not None and not _can_hold(out, shape, dtype):
        raise ValueError(f"out must be a writable, aligned {dtype} array of shape {shape}")
    require_memory(
        math.prod(shape) * (dtype.itemsize * (out is None) + 4 * with_predecessors),
        f"A result of shape {shape}",
        "pass fewer sources as indices=, dtype=np.float32, or a memory map as out=",
    )
    predecessors = np.empty(shape, np.int32) if with_predecessors else None
    return (np.empty(shape, dtype) if out is None else out), predecessors
