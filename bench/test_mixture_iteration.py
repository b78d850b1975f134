"""One EM iteration: a whole fit from a given start, divided by its number of iterations."""

import math
import statistics
from functools import partial

import numpy as np
import pytest
from harness import best_time
from mixture.oracle import blobs
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture as Reference

from emknn import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MAIN_SHAPES = [(500_000, 2, 8), (100_000, 16, 16), (50_000, 64, 32), (20_000, 256, 20)]
ODD_SHAPES = [
    (200_000, 3, 3),
    (50_000, 3, 256),
    (100_000, 13, 7),
    (20_000, 39, 64),
    (20_000, 100, 10),
]
STEPS = 3  # on separated clusters oneDAL stops there, whatever its threshold


def name_of(shape):
    return "x".join(map(str, shape))


def problem(shape, kind, overlapping, dtype):
    """Rows, and a start of equal weights and identity covariances, as each library takes it."""
    n, d, k = shape
    X, labels = blobs(n, d, k, 0.7 / math.sqrt(d) if overlapping else 5.0, dtype)
    means = np.array([X[labels == c].mean(axis=0) for c in range(k)])
    unit = {"full": np.tile(np.eye(d), (k, 1, 1)), "tied": np.eye(d), "diag": np.ones((k, d))}
    return X, np.full(k, 1 / k), means, unit.get(kind, np.ones(k)).astype(dtype)


def fit_with(estimator, kind, X, weights, means, unit):
    start = {"weights_init": weights, "means_init": means, "precisions_init": unit}
    settings = {"covariance_type": kind, "max_iter": STEPS, "tol": 0, "reg_covar": 0}
    return estimator(len(weights), **start, **settings).fit(X).means_


def fit_with_onedal(kind, X, weights, means, unit):
    import daal4py

    algorithm = daal4py.em_gmm(
        len(weights),
        fptype="float" if X.dtype == np.float32 else "double",
        maxIterations=STEPS,
        accuracyThreshold=0.0,
        covarianceStorage="full" if kind == "full" else "diagonal",
    )
    result = algorithm.compute(X, weights[None].astype(X.dtype), means, [*map(np.atleast_2d, unit)])
    assert result.nIterations[0, 0] == STEPS
    return result.means


def agree(ours, theirs):
    assert_allclose(ours, theirs, atol=2e-2 if ours.dtype == np.float32 else 1e-6)


def run(race, shape, kind, overlapping, dtype, target, with_reference):
    arguments = (kind, *problem(shape, kind, overlapping, dtype))
    peers = {"oneDAL": partial(fit_with_onedal, *arguments)} if kind in {"diag", "full"} else {}
    if with_reference:
        peers["scikit-learn"] = partial(fit_with, Reference, *arguments)
    return race(partial(fit_with, GaussianMixture, *arguments), peers, agree, target, per=STEPS)


@pytest.fixture(scope="module")
def ratios():
    return []


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("shape", MAIN_SHAPES, ids=name_of)
def test_separated(race, report, ratios, shape, kind):
    result = run(race, shape, kind, False, np.float64, "2.5x oneDAL", with_reference=True)
    ratios += [result.ratio("oneDAL")] if "oneDAL" in result.seconds else []
    if len(ratios) == 2 * len(MAIN_SHAPES):
        report(f"geometric mean: {statistics.geometric_mean(ratios):.1f}x oneDAL (target: 4x)")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("shape", MAIN_SHAPES + ODD_SHAPES, ids=name_of)
def test_overlapping(race, report, shape, kind, dtype):
    """Nothing can be skipped. With full covariances scikit-learn is far behind, and left out."""
    result = run(race, shape, kind, True, dtype, "2x", with_reference=kind == "diag")
    n, d, k = shape
    if kind == "full" and d >= 64:
        square = np.ones((1536, 1536), dtype)
        peak = 2 * len(square) ** 3 / best_time(partial(np.matmul, square, square.copy()), 3)
        speed = 2 * n * k * d * (d + 1) / result.seconds["emknn"]  # two triangles of FMAs
        report(f"    {speed / 1e9:.0f} GFLOP/s: {speed / peak:.0%} of BLAS's {peak / 1e9:.0f}")


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("shape", [(100, 11, 5), (10_000, 9, 2), (30_000, 50, 1)], ids=name_of)
def test_little_work(race, shape, kind):
    run(race, shape, kind, True, np.float64, "1x", with_reference=True)


@pytest.mark.parametrize("kind", ["tied", "spherical"])
@pytest.mark.parametrize("shape", MAIN_SHAPES[:3], ids=name_of)
def test_other_covariances(race, shape, kind):
    run(race, shape, kind, True, np.float64, "5x", with_reference=True)
