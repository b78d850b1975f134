"""The products with squared distances and the eigensolver, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from emknn.backend.paths.graph import Graph
from emknn.backend.paths.scaling import Scaling, classical_scaling, place, squared_product

rng = np.random.default_rng(0)
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_dtypes
@pytest.mark.parametrize("n", [1, 3, 4, 5, 17, 515, 1701])
def test_squared_product(build, dtype, n):
    points, vectors = rng.random((n, 3)), rng.random((5, n))
    distances = cdist(points, points).astype(dtype)
    found = squared_product(distances, vectors, 1)
    assert_allclose(found, vectors @ distances.astype(float) ** 2, rtol=1e-12)
    for n_jobs in 2, 5:
        assert_array_equal(squared_product(distances, vectors, n_jobs), found)


@both_dtypes
@pytest.mark.parametrize("n_columns", [1, 15, 64, 2048, 2049, 4200])
def test_place(build, dtype, n_columns):
    distances = rng.random((50, n_columns)).astype(dtype)
    heads, weights = rng.integers(50, size=(9, 3), dtype=np.int32), rng.random((9, 3))
    scaling = Scaling(np.array([4.0, 1.0]), rng.random((n_columns, 2)), np.ones(2))
    links = Graph(np.arange(10) * 3, heads.ravel(), weights.ravel())
    geodesics = (distances[heads] + weights[:, :, None]).min(axis=1)
    found = place(links, rng.permutation(9), distances, scaling, 1)
    expected = (-0.5 * geodesics**2 @ scaling.eigenvectors_ - 1) / [2, 1]
    assert_allclose(found, expected, rtol=20 * np.finfo(dtype).eps)
    for n_jobs in 2, 5:
        assert_array_equal(place(links, rng.permutation(9), distances, scaling, n_jobs), found)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("k", [1, 2, 12])
def test_lanczos_equals_the_dense_solver_on_a_flat_spectrum(k, scale):
    points = rng.standard_normal((400, 200))
    distances = scale * cdist(points, points, "cityblock")
    found, expected = (classical_scaling(distances, k, dense, 0, None, 1) for dense in (0, 1))
    assert_allclose(found.eigenvalues_, expected.eigenvalues_, rtol=1e-12)
    assert_allclose(found.eigenvectors_, expected.eigenvectors_, atol=1e-8)
    assert_allclose(found.mean_products_, expected.mean_products_, rtol=1e-6)


@both_dtypes
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_axes_beyond_the_rank_are_zero(rank, dtype):
    points = np.c_[rng.random((300, rank)), np.zeros(300)]
    scaling = classical_scaling(cdist(points, points).astype(dtype), 4, False, 0, None, 1)
    assert np.count_nonzero(scaling.eigenvalues_) == rank
    embedded = scaling.eigenvectors_ * np.sqrt(scaling.eigenvalues_)
    assert_allclose(cdist(embedded, embedded), cdist(points, points), atol=1e-6)


def test_stopping_short_is_an_error():
    points = rng.standard_normal((400, 400))
    with pytest.raises(RuntimeError, match="did not converge"):
        classical_scaling(cdist(points, points), 2, False, 0, 1, 1)
