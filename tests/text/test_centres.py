import numpy as np
import pytest
from scipy.spatial.distance import cdist

from emknn.backend.text.centres import Centres


def nearest_by_oracle(centres, X, codes):
    squares = np.where(
        codes[:, None] == centres.codes, cdist(X, centres.vectors, "sqeuclidean"), np.inf
    )
    return np.where(codes < 0, -1, squares.argmin(axis=1)), np.where(
        codes < 0, -1, squares.min(axis=1)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (40, 2), (333, 7), (1000, 19)])
def test_nearest_of_own_class_with_ties(build, dtype, n, d):
    rng = np.random.default_rng(0)
    classes = np.arange(7).repeat([1, 2, 3, 4, 5, 9, 30])
    centres = Centres(rng.integers(4, size=(len(classes), d)).astype(dtype), classes)
    X, codes = rng.integers(4, size=(n, d)).astype(dtype), rng.integers(-1, 7, n)
    np.testing.assert_array_equal(
        centres.nearest(X, codes, None), nearest_by_oracle(centres, X, codes)
    )


def test_a_step_moves_centres_to_weighted_means_on_any_number_of_threads(build):
    rng = np.random.default_rng(0)
    X, codes, weights = rng.normal(size=(6000, 50)), rng.integers(-1, 2, 6000), rng.random(6000)
    centres = Centres(rng.normal(size=(600, 50)), np.arange(600) // 300)
    centres.vectors[0] = 100  # too far to get a row
    members = (nearest_by_oracle(centres, X, codes)[0] == np.arange(600)[:, None]) * weights
    masses = members.sum(axis=1, keepdims=True)
    expected = np.where(masses > 0, members @ X / (masses + 1e-300), centres.vectors)
    one, *others = (centres.moved(X, codes, weights, 1, n).vectors for n in (1, 2, 5))
    np.testing.assert_allclose(one, expected, atol=1e-12)
    assert all((one == other).all() for other in others)
