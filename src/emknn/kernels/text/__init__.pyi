from typing import Protocol

from numpy.typing import NDArray

class TermTable:
    n_terms: int
    def add(self, text: NDArray, starts: NDArray, numbers: NDArray) -> None: ...
    def spell(self, starts: NDArray) -> bytes: ...
    def tokenise(
        self,
        text: NDArray,
        starts: NDArray,
        alphabet: NDArray,
        grow: bool,
        tokens: NDArray,
        token_starts: NDArray,
    ) -> None: ...

class TextKernels(Protocol):
    TermTable: type[TermTable]
    def mark_documents(
        self, text: NDArray, starts: NDArray, alphabet: NDArray, marks: NDArray
    ) -> None: ...
    def count_documents(self, tokens: NDArray, starts: NDArray, tallies: NDArray) -> None: ...
    def weigh_tokens(
        self,
        tokens: NDArray,
        starts: NDArray,
        idf: NDArray,
        counts: NDArray,
        seen: NDArray,
        seen_words: NDArray,
        row_ends: NDArray,
        columns: NDArray,
        values: NDArray,
    ) -> None: ...
    def sparse_times_dense(
        self,
        starts: NDArray,
        columns: NDArray,
        values: NDArray,
        dense: NDArray,
        scale: float,
        keep: float,
        out: NDArray,
    ) -> None: ...
    def softmax_rows(
        self, rows: NDArray, codes: NDArray | None, labelled_weight: float
    ) -> None: ...
    def centre_rows(self, rows: NDArray) -> None: ...
    def share_votes(
        self, similarities: NDArray, codes: NDArray, sharpness: float, shares: NDArray
    ) -> None: ...
    def fit_view_shifts(
        self, views: NDArray, targets: NDArray, expected: float, precision: NDArray, shifts: NDArray
    ) -> None: ...
    def join_both_ways(
        self,
        neighbours: NDArray,
        weights: NDArray,
        starts: NDArray,
        columns: NDArray,
        steps: NDArray,
        degrees: NDArray,
    ) -> None: ...
    def count_hops(self, starts: NDArray, columns: NDArray, hops: NDArray) -> None: ...
    def nearest_of_own_class(
        self,
        X: NDArray,
        codes: NDArray,
        rows: NDArray,
        centres: NDArray,
        class_starts: NDArray,
        numbers: NDArray,
        squares: NDArray,
    ) -> None: ...
    def sum_by_group(
        self, X: NDArray, groups: NDArray, weights: NDArray, sums: NDArray, masses: NDArray
    ) -> None: ...
    def add_terms_and_select(
        self,
        starts: NDArray,
        terms: NDArray,
        values: NDArray,
        list_starts: NDArray,
        holders: NDArray,
        weights: NDArray,
        scores: NDArray,
        best: NDArray,
        numbers: NDArray,
    ) -> None: ...
