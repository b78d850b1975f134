"""`knn` for jobs so small that planning, or even opening an index, would take longer."""

from math import inf
from typing import Any

import numpy as np

from emknn.backend.neighbors.metrics import Metric
from emknn.backend.neighbors.request import Found
from emknn.backend.neighbors.rows import is_ready
from emknn.backend.neighbors.views import view_for
from emknn.kernels import kernels

_MOST_CYCLES = 6e5


def search_if_small(X: Any, queries: Any, k: Any, metric: Metric) -> Found | None:
    """One scan on this thread; None for any larger job, and for input to convert or refuse."""
    own, points = queries is None, X if queries is None else queries
    if type(X) is not np.ndarray or type(points) is not np.ndarray or type(k) is not int:
        return None
    if X.dtype.char not in "fd" or X.ndim != 2 or points.ndim != 2 or not X.dtype.isnative:
        return None
    core, (n, d), m = kernels(X.dtype), X.shape, len(points)
    cycles = (m + 4) * n * (3 + d) / core.lanes + m * (k + 3) * (80 + d)
    if not (0 < k <= n - own and cycles < _MOST_CYCLES and is_ready(X, X)):
        return None
    if not (own or is_ready(queries, X)):
        return None
    keepers = core.Keepers(m, k, inf, np.arange(n) if own else None)
    judge = core.Judge(keepers, core.DenseRows(X, None, metric), points)
    if metric.angular:
        view = view_for(X, metric, 1)
        view.show(judge, points)
        X = view.place_rows(X)
    core.scan_rows(judge, X, None)
    return keepers.drain()
