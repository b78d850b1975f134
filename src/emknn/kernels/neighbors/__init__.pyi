from typing import Any, Protocol

from numpy.typing import NDArray

class Keepers:
    def __init__(self, count: int, k: int, radius: float, own_rows: NDArray | None) -> None: ...
    def sizes(self) -> list[int]: ...
    def drain_into(self, distances: NDArray, rows: NDArray, places: NDArray) -> None: ...
    def drain(self) -> tuple[NDArray, NDArray]: ...

class DenseRows:
    def __init__(self, X: NDArray, next_copy: NDArray | None, metric: Any) -> None: ...

class Judge:
    measured: int
    def __init__(self, keepers: Keepers, rows: DenseRows, queries: NDArray) -> None: ...
    def look_through(
        self, points: NDArray, slack: NDArray | None, gain: float, longest_row: float
    ) -> None: ...
    def measure_all(self, rows: NDArray | None) -> None: ...

class KdTree:
    def __init__(
        self, view: NDArray, rows: NDArray, axes: NDArray, splits: NDArray, boxes: NDArray
    ) -> None: ...
    def split(self, node: int, first: int, last: int, keys: NDArray, whole: bool) -> None: ...
    def join(self, node: int, first: int, last: int) -> None: ...
    def locate(self, points: NDArray, leaves: NDArray) -> None: ...

class TreeWalk:
    def __init__(self, tree: KdTree, judge: Judge) -> None: ...
    def search(self) -> int: ...

class Coder:
    words: int
    def __init__(self, centre: NDArray, scale: float, kind: int) -> None: ...
    def fill_panels(self, points: NDArray, rows: NDArray, panels: NDArray) -> float: ...

class Screening:
    def __init__(
        self, judge: Judge, coder: Coder, panels: NDArray, rows: NDArray, largest_rounding: float
    ) -> None: ...
    def search(self) -> int: ...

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
    few_points: int
    leaf_rows: int
    code_panel_rows: int
    code_limits: tuple[int, int, int, int, int]
    query_lanes: int
    def keep_from_matrix(self, keepers: _Keepers, distances: NDArray) -> None: ...
    def keep_from_lists(
        self, keepers: _Keepers, starts: NDArray, rows: NDArray, distances: NDArray
    ) -> None: ...
    def row_norms(self, X: NDArray, norms: NDArray) -> None: ...
    def fill_unit_rows(self, X: NDArray, out: NDArray) -> None: ...
    def link_copies(
        self, X: NDArray, start: int, stop: int, table: NDArray, next_copy: NDArray
    ) -> None: ...
    def scan_rows(self, judge: _Judge, view: NDArray, rows: NDArray | None) -> None: ...
    def fill_distances(
        self, X: NDArray, Y: NDArray, code: int, p: float, lengthwise: bool, out: NDArray
    ) -> bool: ...
    def sum_by_class(self, votes: NDArray, labels: NDArray, scores: NDArray) -> bool: ...
    def best_classes(self, scores: NDArray, labels: NDArray, winners: NDArray) -> None: ...
    Keepers: type[Keepers]
    DenseRows: type[DenseRows]
    Coder: type[Coder]
    Judge: type[Judge]
    KdTree: type[KdTree]
    TreeWalk: type[TreeWalk]
    Screening: type[Screening]
    Compressed: type[Compressed]
    SparseJudge: type[SparseJudge]
    SparseSearch: type[SparseSearch]
