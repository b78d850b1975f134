"""What a search is asked for, and the loop over blocks of queries that every search shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import require_memory
from emknn.backend.threads import cut, run_blocks, thread_count

# Distances and rows: (queries, k) arrays or, by radius, object arrays of one array a query.
Found = tuple[NDArray, NDArray]
Block = slice | NDArray

_QUERIES_THAT_FORETELL = 32  # how many rows a radius takes in
_LEAST_BLOCK_CYCLES = 6e5  # less would not repay a thread's waking
_BLOCKS_PER_THREAD = 4
_MOST_BLOCK_CYCLES = 3e8  # Ctrl-C is seen between blocks


def is_one_block(count: int, cycles_per_query: float) -> bool:
    return count == 1 or count * cycles_per_query < _LEAST_BLOCK_CYCLES


@dataclass(slots=True)
class Request:
    """The k nearest rows or, with k = 0, all within radius; query i never gets own_rows[i]."""

    k: int
    radius: float = np.inf
    own_rows: NDArray | None = None
    n_jobs: int | None = None

    def for_queries(self, block: Block) -> "Request":
        return self if self.own_rows is None else replace(self, own_rows=self.own_rows[block])

    def block_size(
        self, count: int, cycles_per_query: float, efficient: int, most: int, multiple: int
    ) -> int:
        """Queries in a block. Answers do not depend on it, so it may follow the thread count.

        Each thread gets a few blocks, unless that leaves a block fewer than `efficient`.
        """
        if is_one_block(count, cycles_per_query):
            return count
        share = count / thread_count(self.n_jobs)
        efficient_size = max(efficient, _LEAST_BLOCK_CYCLES / cycles_per_query)
        blocks = min(max(share // efficient_size, 1), _BLOCKS_PER_THREAD)
        size = ceil(share / blocks / multiple) * multiple
        size = int(min(size, most, _MOST_BLOCK_CYCLES / cycles_per_query, 2**20 / (self.k + 1)))
        return max(1, size - size % multiple if size > multiple else size)

    def empty_answer(self, count: int) -> Found:
        if not self.k:
            return np.empty(count, object), np.empty(count, object)
        what = f"{self.k:,} neighbours for each of {count:,} queries"
        require_memory(16 * count * self.k, what, "lower k, or query in batches")
        return np.empty((count, self.k)), np.empty((count, self.k), np.int64)

    def answer(self, keepers: Any) -> Found:
        return keepers.drain() if self.k else _split_by_query(keepers)

    def collect(
        self,
        fill: Callable[[Any, Any], object],
        core: Any,
        count: int,
        block_size: int,
        order: NDArray | None = None,
    ) -> Found:
        """Have fill(keepers, block) search for each block of queries, taken in `order`."""

        def search(block: Block, size: int) -> Any:
            own_rows = None if self.own_rows is None else self.own_rows[block]
            keepers = core.Keepers(size, self.k, self.radius, own_rows)
            fill(keepers, block)
            return keepers

        if count <= block_size and order is None:
            return self.answer(search(slice(0, count), count))
        if not self.k and count > 16 * _QUERIES_THAT_FORETELL:
            some = range(0, count, count // _QUERIES_THAT_FORETELL)
            sizes = [search(slice(q, q + 1), 1).sizes()[0] for q in some]
            what = "judging by a sample, the answer"
            require_memory(
                16 * count * np.mean(sizes), what, "lower the radius, or query in batches"
            )
        distances, rows = self.empty_answer(count)

        def store(stretch: slice) -> None:
            places = np.arange(stretch.start, stretch.stop) if order is None else order[stretch]
            keepers = search(stretch if order is None else places, len(places))
            if self.k:
                keepers.drain_into(distances, rows, places)
            else:
                distances[places], rows[places] = _split_by_query(keepers)

        run_blocks(store, cut(count, block_size), self.n_jobs)
        return distances, rows


def _split_by_query(keepers: Any) -> Found:
    ends = np.cumsum(keepers.sizes()).tolist()
    distances, rows = keepers.drain()
    pieces = list(map(slice, [0, *ends], ends))
    return (
        np.fromiter((distances[piece] for piece in pieces), object, len(ends)),
        np.fromiter((rows[piece] for piece in pieces), object, len(ends)),
    )
