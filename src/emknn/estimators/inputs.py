"""What every estimator does first with X: scikit-learn's checks of shape and feature names."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from emknn.backend.checks import check_sparse_structure, is_sparse
from emknn.backend.partitions import is_dask

_DENSE = (np.ndarray, np.memmap)
_DENSE_OR_SPARSE = (*_DENSE, csr_array, csr_matrix)


def accept_rows(
    estimator: BaseEstimator, X: Any, reset: bool, *, sparse: bool = False, fewest_rows: int = 1
) -> Any:
    """X as a numeric 2-D array, a Dask collection or, if `sparse`, a CSR matrix.

    `reset` records its width and names; otherwise they must match. Values, and a CSR matrix's
    index arrays, are left for the backend to check; so a memory map is neither read nor copied.
    """
    # scikit-learn's checks outlast a small job, and here there is only a width to compare.
    plain = _needs_no_conversion(X, sparse, fewest_rows)
    if plain and "feature_names_in_" not in estimator.__dict__:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", X.shape[1]):
            return X
    if is_dask(X):
        if X.ndim != 2:
            raise ValueError(f"X must be 2-D, (rows, features), got {X.ndim}-D")
        # A frame's length would be computed, so a local row with its names stands in.
        known = X.dtypes.to_frame().T if hasattr(type(X), "columns") else X
        validate_data(estimator, known, reset=reset, skip_check_array=True)
        return X
    if plain and "feature_names_in_" in estimator.__dict__:
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if hasattr(type(X), "columns") and not hasattr(X, "sparse"):
        values = np.asarray(X)
        if _needs_no_conversion(values, sparse, fewest_rows):
            validate_data(estimator, X, reset=reset, skip_check_array=True)
            return values
    if is_sparse(X):
        check_sparse_structure(X, "X")
    return validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse=sparse and "csr",
        ensure_all_finite=plain,  # its width is wrong; scikit-learn would name a NaN first
        ensure_min_samples=fewest_rows,
    )


def _needs_no_conversion(X: Any, sparse: bool, fewest_rows: int) -> bool:
    return (
        type(X) in (_DENSE_OR_SPARSE if sparse else _DENSE)
        and X.dtype.kind in "biuf"
        and X.ndim == 2
        and X.shape[0] >= fewest_rows
        and X.shape[1] > 0
    )
