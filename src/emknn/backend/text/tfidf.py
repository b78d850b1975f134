"""Documents to TF-IDF rows, a block of text at a time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from emknn.backend.text.alphabet import CODEC, alphabet, code_points, readable
from emknn.backend.text.products import cut_by_cost
from emknn.backend.threads import map_blocks, run_blocks
from emknn.kernels import kernels

if TYPE_CHECKING:
    from emknn.kernels.text import TermTable

_CHARACTERS_PER_BLOCK = (1 << 16, 1 << 20)


class Tokens(NamedTuple):
    """A block's term numbers in reading order, and where each document starts."""

    numbers: NDArray
    starts: NDArray


class Census(NamedTuple):
    """Every term of a corpus. A block numbers its own terms, and has a map to these numbers."""

    table: "TermTable"
    document_counts: NDArray
    blocks: list[tuple[Tokens, NDArray]]


def _text_blocks(texts: Sequence[str]) -> list[slice]:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts)) + 16
    return cut_by_cost(lengths.cumsum(), np.clip(lengths.sum() // 4, *_CHARACTERS_PER_BLOCK))


def _tokenise(texts: Sequence[str], table: "TermTable", grow: bool) -> Tokens:
    text, starts = readable(texts)
    numbers, token_starts = np.empty(2 * len(text), np.int32), np.empty_like(starts)
    table.tokenise(text, starts, alphabet, grow, numbers, token_starts)
    return Tokens(numbers[: token_starts[-1]].copy(), token_starts)


def _spell(table: "TermTable") -> tuple[NDArray, NDArray]:
    starts = np.empty(table.n_terms + 1, np.int64)
    return np.frombuffer(table.spell(starts), np.uint32), starts


def _add(table: "TermTable", text: NDArray, starts: NDArray) -> NDArray:
    numbers = np.empty(len(starts) - 1, np.int32)
    table.add(text, starts, numbers)
    return numbers


def take_census(texts: Sequence[str], n_jobs: int | None) -> Census:
    """Tokenise, numbering terms in order of first use, and count the documents that hold each."""
    build = kernels(np.float32)

    def count(block: slice) -> tuple[Tokens, tuple[NDArray, NDArray], NDArray]:
        own = build.TermTable()
        tokens = _tokenise(texts[block], own, grow=True)
        tallies = np.zeros((own.n_terms, 2), np.int32)
        build.count_documents(*tokens, tallies)
        return tokens, _spell(own), tallies[:, 0]

    table, blocks, counts = build.TermTable(), [], np.zeros(0, np.int64)
    for tokens, spelling, block_counts in map_blocks(count, _text_blocks(texts), n_jobs):
        numbers = _add(table, *spelling)
        if len(counts) < table.n_terms:
            counts = np.concatenate([counts, np.zeros(table.n_terms, np.int64)])
        counts[numbers] += block_counts
        blocks.append((tokens, numbers))
    return Census(table, counts[: table.n_terms], blocks)


def spell_terms(table: "TermTable", numbers: NDArray) -> list[str]:
    text, starts = _spell(table)
    joined = str(text.data, CODEC)
    spans = zip(starts[numbers].tolist(), starts[numbers + 1].tolist(), strict=True)
    return [joined[start:end] for start, end in spans]


def term_table(terms: Sequence[str]) -> "TermTable":
    """A table that gives each term its place in the list."""
    table = kernels(np.float32).TermTable()
    _add(table, *code_points(terms))
    return table


def _weigh(tokens: Tokens, idf: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """A block's row lengths, columns and values."""
    n_words = len(idf) // 64 + 1
    scratch = (
        np.zeros(len(idf), np.int32),
        np.zeros(n_words, np.uint64),
        np.zeros(n_words // 64 + 1, np.uint64),
    )
    ends = np.zeros(len(tokens.starts), np.int64)
    columns, values = np.empty_like(tokens.numbers), np.empty(len(tokens.numbers), np.float32)
    kernels(np.float32).weigh_tokens(*tokens, idf, *scratch, ends[1:], columns, values)
    return np.diff(ends), columns[: ends[-1]], values[: ends[-1]]


def _stack(parts: list[tuple[NDArray, NDArray, NDArray]], n_terms: int) -> Any:
    lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
    matrix = csr_matrix((values, columns, np.append(0, lengths.cumsum())), (len(lengths), n_terms))
    matrix.has_canonical_format = True
    return matrix


def census_tfidf(census: Census, kept: NDArray, idf: NDArray, n_jobs: int | None) -> Any:
    """The counted documents' unit rows, (n, len(kept)); column j is the term numbered kept[j]."""
    column_of = np.full(census.table.n_terms, -1, np.int32)
    column_of[kept] = np.arange(len(kept))

    def weigh(block: tuple[Tokens, NDArray]) -> tuple[NDArray, NDArray, NDArray]:
        tokens, numbers = block
        return _weigh(Tokens(column_of[numbers].take(tokens.numbers), tokens.starts), idf)

    return _stack(run_blocks(weigh, census.blocks, n_jobs), len(kept))


def tfidf(texts: Sequence[str], table: "TermTable", idf: NDArray, n_jobs: int | None) -> Any:
    """Unit rows, (n, terms), over a known table of terms."""
    if table.n_terms != len(idf):
        raise ValueError(f"there are {table.n_terms} distinct terms, but {len(idf)} IDF weights")
    idf = np.ascontiguousarray(idf, np.float32)

    def weigh(block: slice) -> tuple[NDArray, NDArray, NDArray]:
        return _weigh(_tokenise(texts[block], table, grow=False), idf)

    return _stack(run_blocks(weigh, _text_blocks(texts), n_jobs), len(idf))
