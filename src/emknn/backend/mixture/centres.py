"""The passes that k-means needs."""

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import contiguous
from emknn.backend.mixture.parameters import Mixture
from emknn.backend.mixture.passes import Scorer, effort_of
from emknn.backend.mixture.rows import Block, Rows
from emknn.backend.mixture.steps import sum_moments
from emknn.kernels import kernels


def capped_distances(rows: Rows, centres: NDArray, caps: NDArray) -> NDArray:
    """(k, n): the lesser of each local row's cap and its squared distance to each centre."""
    centres, out = contiguous(centres, rows.dtype), np.empty((len(centres), rows.n), rows.dtype)

    def fill(block: Block, block_caps: NDArray, block_out: NDArray) -> None:
        kernels(rows.dtype).capped_square_distances(block.X, centres, block_caps, block_out.T)

    rows.fill(fill, effort_of("spherical", *centres.shape), caps, out.T)
    return out


def centre_step(rows: Rows, rule: Mixture) -> tuple[NDArray, float]:
    """Lloyd's step for a nearest_mean_rule: each mean's shift, (k, d), and the total score."""
    k = len(rule.means)
    sums = sum_moments(rows, Scorer(rows, rule, 1.0, 0.0).add_to, k, "means", rule.means)
    each = sums[:-1].reshape(k, -1)
    return each[:, 1:] / np.maximum(each[:, :1], 1e-300), float(sums[-1])
