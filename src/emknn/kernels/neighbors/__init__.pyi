from typing import Any, Protocol

from numpy.typing import NDArray

class Keepers:
    def __init__(self, count: int, k: int, radius: float, own_rows: NDArray | None) -> None: ...
    def sizes(self) -> list[int]: ...
    def drain(self, distances: NDArray, rows: NDArray) -> None: ...

class Judge:
    measured: int
    def __init__(
        self,
        keepers: Keepers,
        X: NDArray,
        next_copy: NDArray | None,
        queries: NDArray,
        query_norms: NDArray | None,
        metric: Any,
    ) -> None: ...
    def look_through(self, gain: float, slack: NDArray | None, longest_row: float) -> None: ...
    def measure_all(self, rows: NDArray) -> None: ...

class KdTree:
    def __init__(
        self, view: NDArray, rows: NDArray, axes: NDArray, splits: NDArray, boxes: NDArray
    ) -> None: ...
    def split(self, node: int, first: int, last: int, keys: NDArray, whole: bool) -> None: ...
    def join(self, node: int, first: int, last: int) -> None: ...
    def locate(self, points: NDArray, leaves: NDArray) -> None: ...

class TreeWalk:
    leaves_seen: int
    def __init__(
        self, tree: KdTree, judge: Judge, cache: NDArray, cached_leaves: NDArray, padded: NDArray
    ) -> None: ...
    def search(self, points: NDArray) -> None: ...

class Screening:
    passed: int
    def __init__(
        self,
        judge: Judge,
        panels: NDArray,
        rows: NDArray,
        scale: float,
        codes: NDArray,
        run_starts: NDArray | None,
        squared_norms: NDArray,
        roundings: NDArray,
    ) -> None: ...
    def search(self) -> None: ...

class Compressed:
    def __init__(self, starts: NDArray, indices: NDArray, values: NDArray) -> None: ...
    def squared_norms(self, out: NDArray) -> None: ...
    def transpose(self, ends: NDArray, indices: NDArray, values: NDArray) -> None: ...
    def renumber(
        self, numbers: NDArray, starts: NDArray, indices: NDArray, values: NDArray
    ) -> None: ...

class SparseJudge:
    def __init__(
        self,
        X: Compressed,
        row_squares: NDArray,
        queries: Compressed,
        query_squares: NDArray,
        metric: Any,
    ) -> None: ...
    def merge_all(self, first_query: int, out: NDArray) -> None: ...

class SparseSearch:
    def __init__(
        self,
        judge: SparseJudge,
        postings: Compressed,
        common_numbers: NDArray,
        common_rows: Compressed | None,
        terms: Compressed,
        slopes: NDArray,
        offsets: NDArray,
    ) -> None: ...
    def run(
        self,
        first: int,
        last: int,
        keepers: Keepers | None,
        out: NDArray | None,
        table: NDArray | None,
        dots: NDArray,
        cursors: NDArray,
    ) -> None: ...

_Keepers = Keepers
_Judge = Judge

class NeighborKernels(Protocol):
    panel_rows: int
    leaf_rows: int
    code_panel_rows: int
    code_limits: tuple[int, int, int, int]
    query_lanes: int
    def keep_from_matrix(self, keepers: _Keepers, distances: NDArray) -> None: ...
    def keep_from_lists(
        self, keepers: _Keepers, starts: NDArray, rows: NDArray, distances: NDArray
    ) -> None: ...
    def row_norms(self, X: NDArray, norms: NDArray) -> None: ...
    def link_copies(
        self, X: NDArray, start: int, stop: int, table: NDArray, next_copy: NDArray
    ) -> None: ...
    def scan_rows(
        self,
        judge: _Judge,
        view: NDArray,
        rows: NDArray,
        points: NDArray,
        panel: NDArray,
        limits: NDArray,
    ) -> None: ...
    def fill_distances(
        self, X: NDArray, Y: NDArray, code: int, p: float, panels: NDArray, out: NDArray
    ) -> None: ...
    def encode_points(
        self,
        points: NDArray,
        centre: NDArray,
        scale: float,
        in_bytes: bool,
        byte_offset: int,
        scratch: NDArray,
        codes: NDArray,
        squared_norms: NDArray,
        roundings: NDArray,
    ) -> None: ...
    def byte_run_starts(self, codes: NDArray, starts: NDArray) -> None: ...
    def sum_by_class(self, similarities: NDArray, labels: NDArray, scores: NDArray) -> None: ...
    def best_classes(self, scores: NDArray, labels: NDArray, winners: NDArray) -> None: ...
    Keepers: type[Keepers]
    Judge: type[Judge]
    KdTree: type[KdTree]
    TreeWalk: type[TreeWalk]
    Screening: type[Screening]
    Compressed: type[Compressed]
    SparseJudge: type[SparseJudge]
    SparseSearch: type[SparseSearch]
