"""Views: the rows as points among which plain differences bound the metric from below.

A view promises that a row at distance t from a query lies within gain x g(t) + slack of it, with
one slack for each query and g as in `Judge.reach`. Searches prune in the view alone.

Rounding is covered thus. If each point v is placed to within e |v|, and a row's point is D from
the query's, then |v_row| <= |v_query| + D, so the computed points are at most (1 + e) D +
2 e |v_query| apart.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import cached_blocks
from emknn.backend.neighbors.metrics import Code, Metric
from emknn.backend.neighbors.rows import row_norms, unit_rows
from emknn.backend.threads import run_blocks, single_threaded_blas


class View:
    """The rows themselves: the view for every unweighted metric of differences."""

    gain = 1.0
    longest_row = 0.0

    def __init__(self, X: NDArray) -> None:
        self.X, self.width = X, X.shape[1]

    def place_rows(self, rows: NDArray) -> NDArray:
        return rows

    def place_queries(self, queries: NDArray) -> tuple[NDArray, NDArray | None]:
        """The points, and each one's slack."""
        return queries, None

    def show(self, judge: Any, queries: NDArray) -> None:
        """Give the judge the queries' points and this view's bound."""
        if type(self) is not View:
            judge.look_through(*self.place_queries(queries), self.gain, self.longest_row)

    def all_points(self, n_jobs: int | None) -> NDArray:
        if type(self) is View:
            return self.X
        points = np.empty((len(self.X), self.width), self.X.dtype)

        def place(block: slice) -> None:
            points[block] = self.place_rows(self.X[block])

        run_blocks(place, cached_blocks(self.X), n_jobs)
        return points

    def sample(self, count: int) -> NDArray:
        """Up to `count` of the points, spread through the rows."""
        return self.place_rows(self.X[spread_positions(len(self.X), count)])


def spread_positions(n: int, count: int) -> NDArray:
    """min(n, count) distinct positions below n; every prefix covers the range evenly."""
    stride = int(n * 0.6180339887) or 1
    while math.gcd(stride, n) > 1:
        stride += 1
    return np.arange(min(n, count)) * stride % n


class Scaled(View):
    """Weights, as a scale on each column. The largest scale is 1, so that nothing overflows."""

    def __init__(self, X: NDArray, weights: NDArray, p: float) -> None:
        super().__init__(X)
        heaviest = weights.max() or 1.0
        self.origin = X[len(X) // 2].astype(np.float64)
        self.scales = (weights / heaviest) ** (1 / p)
        self.error = 8 * float(np.finfo(X.dtype).eps)
        self.gain = heaviest ** (-1 / p) * (1 + self.error)

    def place_rows(self, rows: NDArray) -> NDArray:
        return ((rows - self.origin) * self.scales).astype(rows.dtype, copy=False)

    def place_queries(self, queries: NDArray) -> tuple[NDArray, NDArray]:
        points = self.place_rows(queries)
        sizes = np.abs(points).sum(1, dtype=np.float64)  # at least the p-norm, as p >= 1
        return points, 2 * self.error * sizes + self.width * float(np.finfo(points.dtype).tiny)


class OnSphere(View):
    """Unit rows, whose chord is sqrt(2 x cosine distance). An empty row seems nearer than it is."""

    def place_rows(self, rows: NDArray) -> NDArray:
        return unit_rows(rows)

    def place_queries(self, queries: NDArray) -> tuple[NDArray, NDArray]:
        error = 2 * float(np.finfo(queries.dtype).eps) + self.width * np.finfo(float).eps
        return unit_rows(queries), np.full(len(queries), 2 * error)


class Lifted(OnSphere):
    """Inner products as chords (Bachrach et al. 2014).

    Rows are divided by the longest, M, and lifted to unit length by one more coordinate, which is
    0 for the unit query. The squared chord is then 2 - 2 q.x / (|q| M).
    """

    def __init__(self, X: NDArray, n_jobs: int | None) -> None:
        super().__init__(X)
        self.width += 1
        self.longest_row = float(row_norms(X, n_jobs).max())

    def place_rows(self, rows: NDArray) -> NDArray:
        shrunk = rows.astype(np.float64) / (self.longest_row or 1)
        height = np.sqrt(np.maximum(0, 1 - row_norms(shrunk) ** 2))
        return np.hstack([shrunk, height[:, None]], dtype=rows.dtype)

    def place_queries(self, queries: NDArray) -> tuple[NDArray, NDArray]:
        points, slack = super().place_queries(queries)
        return np.hstack([points, np.zeros_like(points[:, :1])]), slack


class Projected(View):
    """Another view along its leading principal directions, mixed so that all vary alike.

    A product with d terms is off by at most d eps |v| in each of the r coordinates, and the
    directions stretch no vector by more than their largest singular value.
    """

    @single_threaded_blas()
    def __init__(self, inner: View, rank: int) -> None:
        super().__init__(inner.X)
        self.inner, self.width, self.longest_row = inner, rank, inner.longest_row
        sample = inner.sample(min(max(4 * rank, len(inner.X) // 24), 16 * rank))
        self.origin = sample.mean(0)
        self.directions = _leading_directions(sample - self.origin, rank).astype(sample.dtype)
        self.error = (inner.width + 4) * rank**0.5 * float(np.finfo(sample.dtype).eps)
        exact = self.directions.astype(np.float64)
        top_eigenvalue = np.abs(exact.T @ exact).sum(1).max()  # at most, by Gershgorin
        self.stretch = float(top_eigenvalue**0.5 * (1 + self.error) + self.error)
        self.gain = inner.gain * self.stretch

    @single_threaded_blas()
    def sides(self, queries: NDArray) -> NDArray:
        """A byte for each query, which like queries tend to share."""
        heights = queries @ self.directions[: queries.shape[1], :8]
        return np.packbits(heights > np.median(heights, axis=0))

    @single_threaded_blas()
    def place_rows(self, rows: NDArray) -> NDArray:
        return (self.inner.place_rows(rows) - self.origin) @ self.directions

    @single_threaded_blas()
    def place_queries(self, queries: NDArray) -> tuple[NDArray, NDArray]:
        points, inner_slack = self.inner.place_queries(queries)
        points = points - self.origin
        underflow = self.inner.width * self.width * float(np.finfo(points.dtype).tiny)
        slack = 2 * self.error * (row_norms(points) + 1e-140) + underflow
        if inner_slack is not None:
            slack += self.stretch * inner_slack
        return points @ self.directions, slack


def _unit_scaled(points: NDArray) -> NDArray:
    """In float32, with a largest magnitude of 1: for estimates, never for bounds."""
    return (points / (np.abs(points).max() or 1)).astype(np.float32, copy=False)


def _leading_directions(centred: NDArray, rank: int) -> NDArray:
    """Two steps of subspace iteration."""
    centred = _unit_scaled(centred)
    basis = np.random.default_rng(0).random((centred.shape[1], rank), np.float32) - 0.5
    for _ in range(2):
        spanning = (centred.T @ (centred @ basis)).astype(np.float64)
        # The orthonormal basis nearest to `spanning` (Lowdin), so the directions stay mixed.
        squares, axes = np.linalg.eigh(spanning.T @ spanning)
        inverse_root = axes / np.sqrt(np.maximum(squares, 1e-12 * squares[-1] + 1e-300)) @ axes.T
        basis = (spanning @ inverse_root).astype(np.float32)
    return basis


def has_leading_directions(view: View, rank: int) -> bool:
    """Whether the participation ratio (sum of variances)^2 / (sum of their squares) is low."""
    sample = view.sample(rank)
    sample = _unit_scaled(sample - sample.mean(0))
    with single_threaded_blas():
        gram = (sample @ sample.T).astype(np.float64)
    off_diagonal = (gram**2).sum() - (gram.diagonal() ** 2).sum()  # the diagonal is biased
    return bool(gram.trace() ** 2 < off_diagonal * rank / 3)


def view_for(X: NDArray, metric: Metric, n_jobs: int | None) -> View:
    if metric.weights is not None:
        return Scaled(X, metric.weights, metric.p)
    if not metric.angular:
        return View(X)
    return OnSphere(X) if metric.code == Code.COSINE else Lifted(X, n_jobs)
