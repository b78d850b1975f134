"""Search rows that are not held in memory: each piece gives its best, and the lists are merged."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.request import Found, Request
from emknn.backend.partitions import Partitions, is_dask
from emknn.backend.threads import cut

VALUES_PER_PIECE = 1 << 24

SearchPiece = Callable[[Any, Any, Request], Found]


def is_out_of_core(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.size > VALUES_PER_PIECE and isinstance(X, np.memmap)
    return is_dask(X)


def pieces_of(X: Any) -> list[slice]:
    return cut(X.shape[0], VALUES_PER_PIECE // X.shape[1])


def search_piece(
    search: SearchPiece, queries: Any, request: Request, start: int, piece: Any
) -> Found:
    """A piece's best for each query, numbered as in the whole. A short piece gives fewer than k."""
    own_rows = None if request.own_rows is None else request.own_rows - start
    if request.k < piece.shape[0]:
        distances, rows = search(piece, queries, replace(request, own_rows=own_rows))
        return distances, rows + start
    distances, rows = search(piece, queries, replace(request, k=piece.shape[0], own_rows=None))
    if own_rows is not None:  # send them to the back, whence k real rows will push them out
        own = rows == own_rows[:, None]
        distances[own], rows[own] = np.inf, 1 << 62
    return distances, rows + start


def merge_found(k: int, first: Found, second: Found) -> Found:
    """The best k of two answers to the same queries; with k = 0, all."""
    if k:
        return _in_order(np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]]), k)
    distances, rows = np.empty_like(first[0]), np.empty_like(first[1])
    for i, lists in enumerate(zip(*first, *second, strict=True)):
        distances[i], rows[i] = _in_order(np.hstack(lists[::2]), np.hstack(lists[1::2]), None)
    return distances, rows


def _in_order(distances: NDArray, rows: NDArray, k: int | None) -> Found:
    order = np.lexsort((rows, distances))[..., :k]
    return np.take_along_axis(distances, order, -1), np.take_along_axis(rows, order, -1)


def search_pieces(search: SearchPiece, X: Any, queries: Any, request: Request) -> Found:
    """The pieces are a Dask array's partitions, searched where they lie, or stretches of a map."""
    answer, merge = partial(search_piece, search, queries, request), partial(merge_found, request.k)
    if is_dask(X):
        return Partitions(X).merge(answer, merge)
    return reduce(merge, (answer(piece.start, np.asarray(X[piece])) for piece in pieces_of(X)))
