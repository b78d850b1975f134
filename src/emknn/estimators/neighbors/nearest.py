"""The drop-in for scikit-learn's NearestNeighbors."""

from numbers import Real
from typing import Any, Self

import numpy as np

from emknn.estimators.neighbors.base import NeighborsBase, check_mode


class NearestNeighbors(NeighborsBase):
    """Exact neighbour search, with the parameters and methods of scikit-learn's.

    Parameters
    ----------
    n_neighbors, radius : the defaults of `kneighbors` and `radius_neighbors`
    algorithm : "auto", "brute", "kd_tree" or "ball_tree" (which also means our k-d tree)
        Changes the speed, never the answer.
    leaf_size : accepted, and unused: leaves are sized for the vector registers
    metric, p, metric_params : as in scikit-learn; also "inner_product"
    n_jobs : threads; by default, every usable CPU
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the (rows, features) to search. They are not copied if already float."""
        self._fit_rows(X)
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Object arrays of each query's distances and indices within `radius`, always sorted."""
        queries, radius = self._queries(X), self.radius if radius is None else radius
        if self.metric != "inner_product" and isinstance(radius, Real) and radius < 0:
            raise ValueError(f"radius must not be negative, got {radius}")
        distances, indices = self._index.within(queries, radius, self.n_jobs)
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Those neighbours as a (queries, rows) CSR matrix of ones or, by `mode`, of distances."""
        check_mode(mode)
        distances, indices = self.radius_neighbors(X, radius)
        starts = np.cumsum([0, *map(len, indices)])
        return self._graph(np.concatenate(distances), np.concatenate(indices), starts, mode)
