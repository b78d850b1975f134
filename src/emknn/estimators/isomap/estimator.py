"""The Isomap estimator: neighbour graph, geodesic distances, classical scaling."""

import warnings
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from emknn.backend.checks import as_count, csr_parts, is_sparse, working_dtype
from emknn.backend.memory import require_memory
from emknn.backend.neighbors.rows import as_table
from emknn.backend.partitions import as_dask_array, is_dask, map_rows
from emknn.backend.paths import residuals
from emknn.backend.paths.graph import Graph, invert
from emknn.backend.paths.interface import fill_paths
from emknn.backend.paths.scaling import Scaling, classical_scaling, place
from emknn.estimators.inputs import accept_rows
from emknn.estimators.isomap.bridges import bridge, label_parts
from emknn.estimators.neighbors import NearestNeighbors

_ROUNDING = 1e-6  # by which 1 - similarity may fall below zero
_MOST_PARTS_WITH_LANDMARKS = 16  # joining every two parts costs a search for each


class Isomap(TransformerMixin, BaseEstimator):
    """Embed points so that distances along their neighbour graph are kept.

    Takes the parameters of sklearn.manifold.Isomap, and one more.

    Parameters
    ----------
    n_landmarks : int or None
        Measure geodesics only to this many points, drawn with a fixed seed, and place the others
        by their distances to those (de Silva and Tenenbaum 2003). An approximation, which needs
        n x n_landmarks memory instead of n x n.

    Attributes
    ----------
    embedding_ : (n, n_components)
    dist_matrix_ : (n, n) geodesic distances; with landmarks, (n, n_landmarks).
    landmarks_ : the training row that each column of `dist_matrix_` stands for.
    nbrs_ : the fitted NearestNeighbors.
    kernel_pca_ : has `eigenvalues_`, `eigenvectors_` and `transform`.
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = None,
        n_components: int = 2,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.path_method = path_method
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_landmarks = n_landmarks

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed X: (n, features), or (n, n) distances if the metric is "precomputed"."""
        self._check_parameters()
        X = accept_rows(self, X, reset=True, sparse=True, fewest_rows=2)
        X = as_table(as_dask_array(X).compute() if is_dask(X) else X, "X")
        n, dtype = X.shape[0], working_dtype(X)
        n_columns = min(self.n_landmarks or n, n)
        require_memory(
            n * n_columns * dtype.itemsize,
            f"Isomap's {n:,} x {n_columns:,} matrix of geodesic distances",
            "set n_landmarks to a hundred or so, which needs only n x n_landmarks",
        )
        search = NearestNeighbors(
            n_neighbors=self.n_neighbors,
            radius=self.radius,
            algorithm=self.neighbors_algorithm,
            metric=self.metric,
            p=self.p,
            metric_params=self.metric_params,
            n_jobs=self.n_jobs,
        ).fit(X)
        most_parts = n if n_columns == n else _MOST_PARTS_WITH_LANDMARKS
        graph = self._connected_graph(search, X, most_parts)
        for name in "embedding_", "dist_matrix_":  # or a second fit would hold two matrices
            self.__dict__.pop(name, None)
        distances = np.empty((n, n_columns), dtype)
        if n_columns == n:
            landmarks = np.arange(n, dtype=np.int32)
            fill_paths(graph, self.path_method, True, None, distances, None, self.n_jobs)
            scaling = self._scale(distances)
            embedding = scaling.eigenvectors_ * np.sqrt(scaling.eigenvalues_)
        else:
            landmarks = _draw_landmarks(graph, n_columns)
            fill_paths(graph, "D", True, landmarks, distances.T, None, self.n_jobs)
            scaling = self._scale(distances[landmarks])
            own_rows = Graph(np.arange(n + 1), np.arange(n, dtype=np.int32), np.zeros(n))
            embedding = place(own_rows, np.arange(n), distances, scaling, self.n_jobs)
        self.nbrs_, self.dist_matrix_, self.landmarks_ = search, distances, landmarks
        self.eigenvalues_, self.eigenvectors_, self.mean_products_ = scaling
        self.embedding_ = np.ascontiguousarray(embedding, dtype=dtype)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def transform(self, X: Any) -> Any:
        """Place new points, (m, n_components), by the geodesics through their neighbours.

        A Dask array or frame gives a lazy Dask array.
        """
        check_is_fitted(self, "embedding_")
        X = accept_rows(self, X, reset=False, sparse=True)
        if not is_dask(X):
            return self._place(X)
        rows = as_dask_array(X)
        place_rows = copy(self)._place  # a later fit must not change a result that is pending
        return map_rows(place_rows, rows, dtype=working_dtype(rows), width=len(self.eigenvalues_))

    def _place(self, X: Any) -> NDArray:
        links = self._links(self.nbrs_, X)
        if len(alone := np.flatnonzero(links.degrees() == 0)):  # none within the radius
            weights, nearest = self.nbrs_.kneighbors(X[alone], 1)
            links = Graph(
                links.starts + alone.searchsorted(np.arange(len(links.starts))),
                np.insert(links.heads, links.starts[alone], nearest.ravel()),
                np.insert(links.weights, links.starts[alone], weights.ravel()),
            )
        order = _in_bands(self.embedding_[links.heads[links.starts[:-1]]])
        placed = place(links, order, self.dist_matrix_, self.kernel_pca_, self.n_jobs)
        return placed.astype(working_dtype(X), copy=False)

    @property
    def kernel_pca_(self) -> Scaling:
        return Scaling(self.eigenvalues_, self.eigenvectors_, self.mean_products_)

    def reconstruction_error(self) -> float:
        """|K(geodesics) - K(embedded distances)|_F / n, where K(D) = -1/2 J D^2 J.

        With landmarks, it is taken among the landmarks.
        """
        check_is_fitted(self, "embedding_")
        distances = self.dist_matrix_
        square = distances if len(distances) == len(self.landmarks_) else distances[self.landmarks_]
        return residuals.reconstruction_error(square, self.eigenvalues_, self.n_jobs)

    def residual_variance(self) -> NDArray:
        """(n_components,) 1 - R^2 between geodesic and embedded distances, in 1, 2, ... dimensions.

        The dimension at which it stops falling is that of the data.
        """
        check_is_fitted(self, "embedding_")
        return residuals.residual_variances(
            self.dist_matrix_, self.embedding_, self.landmarks_, self.n_jobs
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """["isomap0", "isomap1", ...]"""
        check_is_fitted(self, "embedding_")
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks the argument
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(self.embedding_.shape[1])], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        """NearestNeighbors checks those that are passed on to it."""
        if (self.n_neighbors is None) == (self.radius is None):
            both = "Both n_neighbors and radius are provided"
            raise ValueError(
                f"{'Neither n_neighbors nor radius is provided' if self.radius is None else both}: "
                "give one, and set the other to None"
            )
        as_count(self.n_components, "n_components")
        if self.max_iter is not None:
            as_count(self.max_iter, "max_iter")
        if self.n_landmarks is not None:
            as_count(self.n_landmarks, "n_landmarks", lowest=self.n_components + 1)
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be a number of at least 0, got {self.tol!r}")
        choices = {"eigen_solver": ("auto", "arpack", "dense"), "path_method": ("auto", "FW", "D")}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, got {getattr(self, name)!r}")

    def _links(self, search: NearestNeighbors, X: Any) -> Graph:
        """Edges from each row of X (None: each training row) to its neighbours."""
        if self.radius is not None:
            starts, heads, weights = csr_parts(search.radius_neighbors_graph(X, mode="distance"))
        else:
            weights, heads = search.kneighbors(X)
            starts = np.arange(len(heads) + 1) * heads.shape[1]
        weights = weights.astype(np.float64).ravel()
        if not ((weights > -_ROUNDING) & (weights < np.inf)).all():
            raise ValueError(f"Metric {self.metric!r} gave a negative, infinite or NaN distance")
        return Graph(starts, heads.astype(np.int32).ravel(), weights.clip(0))

    def _connected_graph(self, search: NearestNeighbors, X: Any, most_parts: int) -> Graph:
        graph = self._links(search, None).undirected()
        parts = label_parts(graph)
        if not parts.any():
            return graph
        n_parts = parts.max() + 1
        found = f"The number of connected components of the neighbors graph is {n_parts} > 1"
        if self.metric == "precomputed" and is_sparse(X):
            raise RuntimeError(f"{found}: joining them needs more neighbors, or a dense matrix")
        warnings.warn(
            f"{found}. They were joined by straight edges; more neighbors would avoid that.",
            stacklevel=3,
        )
        return bridge(graph, parts, X, search, most_parts)

    def _scale(self, distances: NDArray) -> Scaling:
        k, dense = min(self.n_components, len(distances)), self.eigen_solver == "dense"
        return classical_scaling(distances, k, dense, self.tol, self.max_iter, self.n_jobs)


def _draw_landmarks(graph: Graph, count: int) -> NDArray:
    """Random rows, by a stream that NumPy never changes. Copies of an earlier row come last."""
    tails, is_copy = graph.tails(), np.zeros(graph.n_vertices, bool)
    is_copy[tails[(graph.weights == 0) & (graph.heads < tails)]] = True
    drawn = np.random.RandomState(0).permutation(graph.n_vertices)
    return np.sort(drawn[is_copy[drawn].argsort(kind="stable")[:count]]).astype(np.int32)


def _in_bands(points: NDArray) -> NDArray:
    """An order that keeps nearby points together: in bands of one axis, along the next."""
    bands = invert(points[:, 0].argsort()) // int(2 * len(points) ** 0.5)
    return np.lexsort((points[:, :2][:, -1], bands))
