import numpy as np
import pytest

from emknn.kernels import kernels

pytestmark = pytest.mark.usefixtures("build")
EXP_RANGE = {np.float32: (-86, 88), np.float64: (-707, 709)}


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def error_in_ulp(found, exact):
    return np.max(np.abs(found - exact) / np.spacing(np.abs(exact).astype(found.dtype)))


def test_exp_is_within_two_ulp(dtype):
    x = np.r_[np.linspace(*EXP_RANGE[dtype], 200_001), np.linspace(-1, 1, 50_000)].astype(dtype)
    exact = np.exp(x.astype(np.longdouble))
    kernels(dtype).exp_in_place(x)
    assert error_in_ulp(x, exact) <= 2


def test_exp_is_exact_at_its_ends(dtype):
    x = np.array([0, EXP_RANGE[dtype][0] - 0.01, -1e30, -np.inf], dtype)
    kernels(dtype).exp_in_place(x)
    assert x.tolist() == [1, 0, 0, 0]


def test_log_is_within_three_ulp(dtype):
    x = np.r_[np.exp(np.linspace(*EXP_RANGE[dtype], 200_001)), np.linspace(0.5, 2, 50_000)]
    x = x.astype(dtype)
    exact = np.log(x.astype(np.longdouble))
    kernels(dtype).log_in_place(x)
    assert error_in_ulp(x, exact) <= 3


@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 33])
def test_largest_magnitude_sees_every_position(dtype, n):
    for position in range(n):
        for value, expected in [(-5, 5), (np.nan, np.nan), (-np.inf, np.nan)]:
            x = np.ones(n, dtype)
            x[position] = value
            np.testing.assert_equal(kernels(dtype).largest_magnitude(x), expected)
