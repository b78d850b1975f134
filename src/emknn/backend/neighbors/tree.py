"""The k-d tree, for rows of few dimensions. Its layout is in kernels/neighbors/tree.pxi."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.neighbors.searchers import Searcher
from emknn.backend.neighbors.views import View
from emknn.backend.threads import cut, run_blocks
from emknn.kernels import kernels

_LEAVES_BUILT_TOGETHER = 512
_LEAVES_THAT_STAY_CACHED = 64  # in whatever order the queries come


class Tree(Searcher):
    rows: NDArray
    most_queries = 4096
    needs_pilot = True

    def __init__(self, rows: NDArray, view: View, n_jobs: int | None) -> None:
        super().__init__(rows.copy())
        self.view, self.core, dtype = view, kernels(view.X.dtype), view.X.dtype
        self.leaves = -(-len(rows) // self.core.leaf_rows)
        nodes = 2 * self.leaves - 1
        boxes = np.zeros(2 * view.width * nodes + self.core.lanes, dtype)
        axes, splits = np.zeros(nodes, np.int32), np.zeros(nodes, dtype)
        self.tree = self.core.KdTree(view.all_points(n_jobs), self.rows, axes, splits, boxes)
        self.leaf_cycles = 320 + 6 * self.core.leaf_rows * view.width / self.core.lanes
        self._build(n_jobs)

    def _build(self, n_jobs: int | None) -> None:
        """Large nodes a level at a time, small ones with their whole subtrees."""

        def split(span: tuple[int, int, int]) -> list[tuple[int, int, int]]:
            node, first, last = span
            keys = np.empty((last - first) * self.core.leaf_rows, self.view.X.dtype)
            whole, half = last - first <= _LEAVES_BUILT_TOGETHER, (last - first) // 2
            self.tree.split(node, first, last, keys, whole)
            if whole:
                return []
            return [(node + 1, first, first + half), (node + 2 * half, first + half, last)]

        level, unfinished = [(0, 0, self.leaves)], []
        while level:
            children = run_blocks(split, level, n_jobs)
            unfinished += [span for span, pair in zip(level, children, strict=True) if pair]
            level = [child for pair in children for child in pair]
        for span in reversed(unfinished):
            self.tree.join(*span)

    def order(self, queries: NDArray, n_jobs: int | None) -> NDArray | None:
        if len(queries) < 64 or self.leaves < _LEAVES_THAT_STAY_CACHED:
            return None
        leaves = np.empty(len(queries), np.int32)

        def locate(block: slice) -> None:
            self.tree.locate(self.view.place_queries(queries[block])[0], leaves[block])

        run_blocks(locate, cut(len(queries), 1 << 15), n_jobs)
        # NumPy sorts 16-bit keys by radix, and neighbouring leaves may as well share a key.
        keys = leaves >> max(0, self.leaves.bit_length() - 16)
        return np.argsort(keys.astype(np.uint16), kind="stable")

    def propose(self, judge: Any, queries: NDArray) -> float:
        self.view.show(judge, queries)
        return self.core.TreeWalk(self.tree, judge).search() * self.leaf_cycles
