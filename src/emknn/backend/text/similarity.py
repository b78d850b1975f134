"""Similarity between documents and prototypes: a blend of two cosines.

One is between the rows themselves. The other is between the evidence that they hold for each
class, which lets a document match a prototype with which it shares no term.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import csr_parts
from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.text.products import Operator
from emknn.backend.threads import cut, run_blocks, single_threaded_blas
from emknn.kernels import kernels

_FEWEST_HOLDERS, _PRODUCTS_PER_QUERY = 32, 6000
_MOST_QUERIES, _SCORES_PER_BLOCK = 384, 1 << 19  # in a block


def heaviest_holders(by_term: Any, most: int) -> Any:
    """In place, keeps the `most` largest values of each CSR row, and any that tie with them."""
    for term in np.flatnonzero(np.diff(by_term.indptr) > most).tolist():
        values = by_term.data[by_term.indptr[term] : by_term.indptr[term + 1]]
        values[values < np.partition(values, -most)[-most]] = 0
    by_term.eliminate_zeros()
    return by_term


class EvidenceIndex:
    """Unit prototypes (m, terms) and evidence (terms, classes), all checked and in float32.

    A term counts only for the prototypes in which it weighs most: 32 of them, or more where
    documents are short. That bounds a query's cost, and common terms still give their evidence.
    """

    def __init__(
        self, prototypes: Any, evidence: NDArray, share: float, n_jobs: int | None
    ) -> None:
        held = unit_rows(Operator(prototypes, n_jobs) @ evidence)
        self.evidence, self.held = evidence, np.ascontiguousarray(share * held.T, np.float32)
        most = _PRODUCTS_PER_QUERY * prototypes.shape[0] // (prototypes.nnz + 1)
        by_term = heaviest_holders(prototypes.T.tocsr(), max(most, _FEWEST_HOLDERS))
        by_term.data *= 1 - share
        self.lists = csr_parts(by_term)

    def most_similar(self, X: Any, k: int, n_jobs: int | None) -> tuple[NDArray, NDArray]:
        """For unit rows X and k <= m: similarities and prototype numbers, (n, k), best first."""
        (starts, terms, values), build = csr_parts(X), kernels(np.float32)
        held = Operator(X, n_jobs) @ self.evidence
        # The 1 keeps weak evidence short, so that it counts for little.
        held /= np.sqrt(1 + np.einsum("ij,ij->i", held, held))[:, None]
        best, numbers = np.zeros((len(held), k), np.float32), np.zeros((len(held), k), np.int64)

        def search(rows: slice) -> None:
            queries = starts[rows.start : rows.stop + 1], terms, values
            scores = held[rows] @ self.held
            build.add_terms_and_select(*queries, *self.lists, scores, best[rows], numbers[rows])

        with single_threaded_blas():
            size = min(_MOST_QUERIES, _SCORES_PER_BLOCK // self.held.shape[1])
            run_blocks(search, cut(len(held), size), n_jobs)
        return best, numbers
