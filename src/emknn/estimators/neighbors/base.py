"""What the neighbour estimators share: the rows, the metric and the k nearest."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from emknn.backend.checks import as_count
from emknn.backend.neighbors.metrics import CODE_OF_POWER, NAMES, Resolved, resolve_metric
from emknn.backend.neighbors.rows import as_rows, as_table
from emknn.backend.neighbors.search import NeighborIndex
from emknn.backend.partitions import is_dask
from emknn.estimators.inputs import accept_rows


class NeighborsBase(MultiOutputMixin, BaseEstimator):
    """Holds the rows, and answers for the k nearest."""

    n_neighbors: int | None
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    _rows: Any
    _index: NeighborIndex

    def _fit_rows(self, X: Any) -> None:
        if self.n_neighbors is not None:
            as_count(self.n_neighbors, "n_neighbors")
        as_count(self.leaf_size, "leaf_size")
        X = X._rows if isinstance(X, NeighborsBase) else X
        X = as_table(accept_rows(self, X, reset=True, sparse=True), "X")
        metric, parameters = self.metric, dict(self.metric_params or {})
        if metric in ("minkowski", "p"):
            parameters = {"p": self.p, "w": None, **parameters}
            if parameters["w"] is None and parameters["p"] in CODE_OF_POWER:
                metric = CODE_OF_POWER[parameters.pop("p")].name.lower()
                del parameters["w"]
        self.effective_metric_, self.effective_metric_params_ = metric, parameters
        self._rows, self.n_samples_fit_ = X, X.shape[0]
        self._open_index()
        self._index.prepare(min(self.n_neighbors or 1, X.shape[0]), self.n_jobs)

    def _open_index(self) -> None:
        self._index = NeighborIndex(self._rows, self._resolve_metric(), self.algorithm, self.n_jobs)

    def _resolve_metric(self) -> Resolved | None:
        metric, parameters = self.effective_metric_, self.effective_metric_params_
        if metric == "precomputed":
            return None
        if metric in NAMES:
            return resolve_metric(metric, self._rows, parameters)
        # These take most of a second to import.
        from sklearn.metrics import DistanceMetric, pairwise_distances
        from sklearn.neighbors import VALID_METRICS

        if isinstance(metric, DistanceMetric):
            return metric.pairwise
        if metric == "pyfunc":
            metric, parameters = parameters["func"], {}
        if not callable(metric) and metric not in VALID_METRICS["brute"]:
            names = sorted({*NAMES, *VALID_METRICS["brute"]})
            raise ValueError(f"metric must be a callable or one of {names}, got {metric!r}")
        if metric != "nan_euclidean" and not is_dask(self._rows):
            as_rows(self._rows, "X", self.n_jobs)  # refuses NaN now, not at the first query
        return partial(pairwise_distances, metric=metric, **parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._rows = as_table(self._rows, "X")
            self._open_index()

    def _queries(self, X: Any) -> Any:
        if "_index" not in self.__dict__:
            check_is_fitted(self, "_index")
        return None if X is None else accept_rows(self, X, False, sparse=True)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and indices, (queries, n_neighbors), ordered by (distance, index).

        Without X, each fitted row's neighbours but itself.
        """
        queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = self._index.nearest(queries, k, self.n_jobs, "n_neighbors")
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The neighbours as a (queries, rows) CSR matrix of ones or, by `mode`, of distances."""
        check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.ravel(), indices.ravel(), starts, mode)

    def _graph(self, distances: NDArray, indices: NDArray, starts: NDArray, mode: str) -> Any:
        values = distances if mode == "distance" else np.ones(len(indices))
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return kind((values, indices, starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'mode must be "connectivity" or "distance", got {mode!r}')
