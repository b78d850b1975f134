"""Rows that are much repeated. Copies tie, so no bound can rule them out."""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import cached_blocks, contiguous
from emknn.backend.neighbors.views import spread_positions
from emknn.kernels import kernels

_FEWEST_ROWS_SAMPLED, _MOST_ROWS_SAMPLED = 32, 512


def has_many_copies(X: NDArray) -> bool:
    """Whether some row comes three times in a sample. A few copies cost less than finding them."""
    count = min(max(len(X) // 32, _FEWEST_ROWS_SAMPLED), _MOST_ROWS_SAMPLED)
    next_copy = _link_copies(contiguous(X[spread_positions(len(X), count)]))[1]
    return bool(np.count_nonzero(next_copy[next_copy[next_copy >= 0]] >= 0))


def distinct_rows(X: NDArray) -> tuple[NDArray | None, NDArray | None]:
    """If there are many copies: the rows to search, and a link from each to its next copy."""
    if not has_many_copies(X):
        return None, None
    table, next_copy = _link_copies(X)
    return np.sort(table[table >= 0]), next_copy


def _link_copies(X: NDArray) -> tuple[NDArray, NDArray]:
    table = np.empty(2 << len(X).bit_length(), np.int32)
    table.fill(-1)
    next_copy = np.empty(len(X), np.int32)
    for block in reversed(cached_blocks(X)):
        kernels(X.dtype).link_copies(X, block.start, block.stop, table, next_copy)
    return table, next_copy
