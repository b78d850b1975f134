"""Search rows that are not held in memory: each piece gives its best, and the lists are merged."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.request import Found, Request
from emknn.backend.threads import cut

VALUES_PER_PIECE = 1 << 24

SearchPiece = Callable[[NDArray, Any, Request], Found]


def is_out_of_core(X: Any) -> bool:
    return isinstance(X, np.memmap) and X.size > VALUES_PER_PIECE


def pieces_of(X: Any) -> list[slice]:
    return cut(X.shape[0], VALUES_PER_PIECE // X.shape[1])


def search_piece(
    search: SearchPiece, piece: NDArray, start: int, queries: Any, request: Request
) -> Found:
    """A piece's best for each query, numbered as in the whole. A short piece gives fewer than k."""
    own_rows = None if request.own_rows is None else request.own_rows - start
    if request.k < len(piece):
        distances, rows = search(piece, queries, request._replace(own_rows=own_rows))
        return distances, rows + start
    distances, rows = search(piece, queries, request._replace(k=len(piece), own_rows=None))
    if own_rows is not None:  # send them to the back, whence k real rows will push them out
        own = rows == own_rows[:, None]
        distances[own], rows[own] = np.inf, 1 << 62
    return distances, rows + start


def merge_found(k: int, first: Found, second: Found) -> Found:
    """The best k of two answers to the same queries; with k = 0, all."""
    if not k:
        for i, lists in enumerate(zip(*first, *second, strict=True)):
            first[0][i], first[1][i] = _in_order(
                np.hstack(lists[::2]), np.hstack(lists[1::2]), None
            )
        return first
    return _in_order(np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]]), k)


def _in_order(distances: NDArray, rows: NDArray, k: int | None) -> Found:
    order = np.lexsort((rows, distances))[..., :k]
    return np.take_along_axis(distances, order, -1), np.take_along_axis(rows, order, -1)


def search_pieces(search: SearchPiece, X: Any, queries: Any, request: Request) -> Found:
    answers = (
        search_piece(search, np.asarray(X[piece]), piece.start, queries, request)
        for piece in pieces_of(X)
    )
    return reduce(lambda first, second: merge_found(request.k, first, second), answers)
