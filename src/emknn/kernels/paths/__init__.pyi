from typing import Protocol, TypeAlias

from numpy.typing import NDArray

Edges: TypeAlias = tuple[NDArray, NDArray, NDArray]  # starts, heads, weights

class PathKernels(Protocol):
    sources_per_batch: int
    pivots_per_block: int
    geodesic_strip_width: int
    def sort_edges(
        self,
        tails: NDArray,
        heads: NDArray,
        weights: NDArray,
        both_ways: bool,
        starts: NDArray,
        sorted_heads: NDArray,
        sorted_weights: NDArray,
    ) -> None: ...
    def merge_parallel_edges(
        self, starts: NDArray, heads: NDArray, weights: NDArray, slot_of: NDArray
    ) -> None: ...
    def lower_potentials(self, graph: Edges, potentials: NDArray) -> bool: ...
    def order_by_nearness(
        self, graph: Edges, order: NDArray, seen_from: NDArray, queue: NDArray
    ) -> None: ...
    def dijkstra(
        self,
        graphs: tuple[Edges, ...],
        names: NDArray,
        sources: NDArray,
        distances: NDArray,
        predecessors: NDArray | None,
        keys: NDArray,
        scratch: NDArray,
    ) -> int: ...
    def count_in_edges(self, graph: Edges, counts: NDArray) -> None: ...
    def choose_independent(self, graph: Edges, candidates: NDArray, chosen: NDArray) -> None: ...
    def list_removed_edges(
        self,
        graph: Edges,
        new_id: NDArray,
        names: NDArray,
        tails: NDArray,
        heads: NDArray,
        weights: NDArray,
    ) -> None: ...
    def bypass_removed(
        self,
        graph: Edges,
        new_id: NDArray,
        rows: NDArray,
        scratch: NDArray,
        degrees: NDArray,
        new_heads: NDArray,
        new_weights: NDArray,
    ) -> int: ...
    def search_batch(
        self,
        upward: Edges,
        downward: Edges,
        n_core: int,
        sources: NDArray | None,
        budget: int,
        lanes: NDArray,
        changed: NDArray,
        listed: NDArray,
        keys: NDArray,
    ) -> int: ...
    def find_predecessors(
        self, in_edges: Edges, names: NDArray, lanes: NDArray, predecessors: NDArray
    ) -> int: ...
    def write_batch(self, lanes: NDArray, rank: NDArray, rows: NDArray, out: NDArray) -> None: ...
    def scatter_edges(self, graph: Edges, first: int, rows: NDArray) -> None: ...
    def close_square(self, square: NDArray) -> None: ...
    def min_plus(self, result: NDArray, left: NDArray, right: NDArray) -> None: ...
    def add_squared_product(
        self, distances: NDArray, first: int, stop: int, x: NDArray, y: NDArray
    ) -> None: ...
    def project_squared_geodesics(
        self,
        links: Edges,
        points: NDArray,
        distances: NDArray,
        first: int,
        x: NDArray,
        products: NDArray,
    ) -> None: ...
