"""Metric names and parameters, resolved once."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import as_numbers, is_sparse
from emknn.backend.neighbors.remapped import Remapping, remapping_for
from emknn.backend.partitions import is_dask
from emknn.backend.threads import cut


class Code(IntEnum):
    """As MetricCode in kernels/neighbors/exact.pxi."""

    EUCLIDEAN = 0
    SQEUCLIDEAN = 1
    MANHATTAN = 2
    CHEBYSHEV = 3
    MINKOWSKI = 4
    COSINE = 5
    INNER_PRODUCT = 6


CODES = {code.name.lower(): code for code in Code} | {
    "l2": Code.EUCLIDEAN,
    "seuclidean": Code.EUCLIDEAN,
    "l1": Code.MANHATTAN,
    "cityblock": Code.MANHATTAN,
    "infinity": Code.CHEBYSHEV,
    "p": Code.MINKOWSKI,
}
NAMES = {*CODES, "mahalanobis", "correlation", "haversine"}  # the last three are remapped
CODE_OF_POWER = {1: Code.MANHATTAN, 2: Code.EUCLIDEAN, np.inf: Code.CHEBYSHEV}


class Metric(NamedTuple):
    """A metric of our kernels. With weights, the distance is (sum w |x - y|^p)^(1/p)."""

    code: Code
    p: float = 2.0
    weights: NDArray | None = None

    @property
    def from_products(self) -> bool:
        """Whether dot products and norms determine it."""
        return self.code not in (Code.MANHATTAN, Code.CHEBYSHEV, Code.MINKOWSKI)

    @property
    def angular(self) -> bool:
        return self.code in _ANGULAR


_ANGULAR = Code.COSINE, Code.INNER_PRODUCT
_PLAIN = {
    name: Metric(Code.EUCLIDEAN if code == Code.MINKOWSKI else code, 2.0 - (code == Code.MANHATTAN))
    for name, code in CODES.items()
    if name != "seuclidean"
}

# Any other metric is a function from (queries, rows) to their matrix of distances.
Measure = Callable[[Any, Any], NDArray]
Resolved = Metric | Remapping | Measure


def plain_metric(metric: Any, parameters: dict[str, Any]) -> Metric | None:
    """Our own metric, if its name says all."""
    return _PLAIN.get(metric) if type(metric) is str and not parameters else None


def resolve_metric(metric: Any, X: Any, parameters: dict[str, Any]) -> Resolved:
    """Our own metric of that name, or else SciPy's. What is estimated, is estimated from X."""
    if plain := plain_metric(metric, parameters):
        return plain
    if callable(metric) or metric not in CODES:
        return _other_metric(metric, X, parameters)
    code, parameters = CODES[metric], dict(parameters)
    p, weights = 1.0 if code == Code.MANHATTAN else 2.0, None
    if metric == "seuclidean":
        weights = _inverse_variances(parameters.pop("V", None), X)
    elif code not in _ANGULAR:
        weights = _per_feature(parameters.pop("w", None), "w", X)
    if code == Code.MINKOWSKI:
        p = parameters.pop("p", 2)
        if not isinstance(p, Real) or not float(p) > 0:
            raise ValueError(f"Minkowski's p must be a number above 0, got {p!r}")
        code = CODE_OF_POWER.get(float(p), code)
    if parameters:
        raise TypeError(f"metric {metric!r} takes no parameter {min(parameters)!r}")
    if code == Code.CHEBYSHEV and weights is not None:
        return _other_metric("chebyshev", X, {"w": weights})
    return Metric(code, float(p), weights)


def _per_feature(values: Any, name: str, X: Any) -> NDArray | None:
    if values is None:
        return None
    array = as_numbers(values, name).astype(np.float64)
    if array.shape != X.shape[1:] or not ((array >= 0) & (array < np.inf)).all():
        raise ValueError(f"{name} must hold {X.shape[1]} finite, non-negative numbers")
    return array


def _inverse_variances(given: Any, X: Any) -> NDArray:
    """A column that does not vary tells no rows apart, so it gets no weight."""
    variances = _per_feature(given, "V", X)
    if variances is None:
        variances = _column_variances(X)
    return np.divide(1, variances, out=np.zeros(len(variances)), where=variances > 1e-300)


def _column_variances(X: Any) -> NDArray:
    """Two passes, a block at a time, about the first row so that constants give exactly 0."""
    if is_dask(X):
        return (X - X[0].astype(np.float64)).var(axis=0, ddof=1).compute()
    n, blocks = X.shape[0], cut(X.shape[0], (1 << 20) // X.shape[1])

    def rows(block: slice) -> NDArray:
        return (X[block].toarray() if is_sparse(X) else X[block]).astype(np.float64)

    first = rows(slice(1))
    mean = sum((rows(block) - first).sum(0) for block in blocks) / n
    squares = [((rows(block) - first - mean) ** 2).sum(0) for block in blocks]
    return np.sum(squares, axis=0) / max(n - 1, 1)


def _other_metric(metric: Any, X: Any, parameters: dict[str, Any]) -> Remapping | Measure:
    if is_sparse(X):
        raise TypeError(f"metric {metric!r} needs dense rows; sparse ones take {sorted(CODES)}")
    if metric == "mahalanobis" and "VI" not in parameters:  # or each block would get its own
        parameters = {"VI": np.linalg.inv(np.atleast_2d(np.asarray(np.cov(X.T)))), **parameters}
    if remapping := remapping_for(metric, X, parameters):
        return remapping
    from scipy.spatial.distance import cdist

    return partial(cdist, metric=metric, **parameters)
