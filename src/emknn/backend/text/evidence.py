"""What each term says about each class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from emknn.backend.checks import as_csr
from emknn.backend.text.scores import centred


def term_evidence(masses: NDArray, smoothing: float) -> NDArray:
    """log P(term | class), less its mean over the classes, from masses (terms, classes).

    P is the term's share of its class's mass, plus `smoothing` times an even share
    among the terms in use.
    """
    n_terms, n_classes = masses.shape
    totals = np.maximum(np.ones(n_terms, masses.dtype) @ masses, 1e-20)
    n_used = int(np.count_nonzero(masses @ np.ones(n_classes, masses.dtype)))
    return centred(np.log(1 + masses * (n_used / smoothing / totals)))


def telling_terms(X: Any, groups: Any, n_groups: int, n: int = 10) -> NDArray:
    """Each group's n most telling columns, (n_groups, n), padded with -1.

    A term with share p of a group's mass and q of the whole scores p log(p / q), its part of the
    divergence between the two. A row whose group is negative is left out.
    """
    X, groups = as_csr(X), np.asarray(groups)
    rows = np.flatnonzero(groups >= 0)
    members = csr_array((np.ones(len(rows)), (groups[rows], rows)), (n_groups, X.shape[0]))
    masses = members @ X.maximum(0)
    overall = masses.sum(axis=0) / max(masses.sum(), 1e-30)
    best = np.full((n_groups, n), -1)
    for group in range(n_groups):
        span = slice(*masses.indptr[group : group + 2])
        columns, shares = masses.indices[span], masses.data[span] / masses.data[span].sum()
        scores = shares * np.log(shares / overall[columns])
        order = np.lexsort((columns, -scores))[: min(n, np.count_nonzero(scores > 0))]
        best[group, : len(order)] = columns[order]
    return best
