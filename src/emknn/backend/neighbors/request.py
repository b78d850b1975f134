"""What a search is asked for, and the loop over blocks of queries that every search shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from emknn.backend.memory import require_memory
from emknn.backend.threads import cut, run_blocks, thread_count
from emknn.kernels import kernels

# Distances and rows: (queries, k) arrays or, by radius, object arrays of one array a query.
Found = tuple[NDArray, NDArray]
Block = slice | NDArray

_LEAST_BLOCK_CYCLES = 6e5  # less would not repay a thread's waking
_MOST_BLOCK_CYCLES = 3e8  # Ctrl-C is seen between blocks


@dataclass(frozen=True)
class Request:
    """The k nearest rows or, with k = 0, all within radius; query i never gets own_rows[i]."""

    k: int
    radius: float = np.inf
    own_rows: NDArray | None = None
    n_jobs: int | None = None

    def for_queries(self, block: Block) -> "Request":
        return self if self.own_rows is None else replace(self, own_rows=self.own_rows[block])

    def block_size(self, count: int, cycles_per_query: float, most: int, multiple: int = 1) -> int:
        """Queries in a block. Answers do not depend on it, so it may follow the thread count."""
        if count * cycles_per_query < 2 * _LEAST_BLOCK_CYCLES:
            return count
        even_share = max(count / (4 * thread_count(self.n_jobs)), multiple)
        size = max(even_share, _LEAST_BLOCK_CYCLES / cycles_per_query)
        size = int(min(size, most, _MOST_BLOCK_CYCLES / cycles_per_query, 2**20 / (self.k + 1)))
        return max(1, size - size % multiple if size > multiple else size)

    def empty_answer(self, count: int) -> Found:
        if not self.k:
            return np.empty(count, object), np.empty(count, object)
        what = f"{self.k:,} neighbours for each of {count:,} queries"
        require_memory(16 * count * self.k, what, "lower k, or query in batches")
        return np.empty((count, self.k)), np.empty((count, self.k), np.int64)

    def collect(
        self,
        fill: Callable[[Any, Any], object],
        dtype: DTypeLike,
        count: int,
        block_size: int,
        order: NDArray | None = None,
    ) -> Found:
        """Have fill(keepers, block) search for each block of queries, taken in `order`."""
        distances, rows = self.empty_answer(count)

        def answer(stretch: slice) -> None:
            block, size = stretch if order is None else order[stretch], stretch.stop - stretch.start
            own_rows = None if self.own_rows is None else self.own_rows[block]
            keepers = kernels(dtype).Keepers(size, self.k, self.radius, own_rows)
            fill(keepers, block)
            distances[block], rows[block] = self._drain(keepers, size, count)

        if count <= block_size:
            answer(slice(0, count))
        else:
            run_blocks(answer, cut(count, block_size), self.n_jobs)
        return distances, rows

    def _drain(self, keepers: Any, size: int, count: int) -> Found:
        if self.k:
            distances, rows = self.empty_answer(size)
            keepers.drain(distances.ravel(), rows.ravel())
            return distances, rows
        ends = np.cumsum(keepers.sizes()).tolist()
        if size >= 32:  # enough queries to foretell the whole
            require_memory(16 * ends[-1] * count / size, "at this rate, the answer", "lower radius")
        distances, rows = np.empty(ends[-1]), np.empty(ends[-1], np.int64)
        keepers.drain(distances, rows)
        pieces = list(map(slice, [0, *ends], ends))
        return (
            np.fromiter((distances[piece] for piece in pieces), object, size),
            np.fromiter((rows[piece] for piece in pieces), object, size),
        )
