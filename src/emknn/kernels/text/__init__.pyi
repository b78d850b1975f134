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
        self, starts: NDArray, columns: NDArray, values: NDArray, dense: NDArray, out: NDArray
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
