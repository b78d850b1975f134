"""Data on which a plain implementation goes wrong."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mixture import oracle
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from emknn import GaussianMixture

each_kind = pytest.mark.parametrize("kind", oracle.KINDS)
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
NOISE = np.random.default_rng(0).standard_normal((200, 4))


@each_kind
@pytest.mark.parametrize(("shift", "dtype"), [(3e4, np.float32), (1.7e9, np.float64)])
def test_shifted_data_keeps_its_variance(kind, shift, dtype):
    model = GaussianMixture(covariance_type=kind).fit((NOISE + shift).astype(dtype))
    assert_allclose(model.covariances_, oracle.m_step(NOISE, np.ones((200, 1)), kind)[2], atol=1e-3)


@each_kind
@each_dtype
@pytest.mark.parametrize("scale", [1e-12, 1e-5, 1e12])
def test_scale_changes_no_cluster(kind, dtype, scale):
    X, labels = oracle.blobs(300, 2, 2, 10.0)
    X = (np.column_stack([X, np.full(300, 7)]) * scale).astype(dtype)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) == 1
    assert 0.5 < model.covariances_.max() / scale**2 < 1.5


def test_an_explicit_floor_is_absolute():
    model = GaussianMixture(covariance_type="diag", reg_covar=1e-6).fit(NOISE * 1e-5)
    assert_allclose(model.covariances_, 1e-6, 1e-3)
    with pytest.raises(ValueError, match=r"ill-defined.*reg_covar"):
        GaussianMixture(reg_covar=0).fit(np.ones((5, 2)))


DEGENERATE = {
    "collinear": NOISE[:, :1] * [1, 2, 3, -4] * 1e6,
    "constant": np.full((30, 3), 0.1),
    "repeated": np.repeat(NOISE[:2] * 1e3, 20, axis=0),
    "wide": NOISE.reshape(10, 80) * 1e3,
}


@each_kind
@each_dtype
@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize("settings", [{}, {"split_merge": True}, {"n_components": "auto"}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_degenerate_data_gives_a_finite_fit(kind, dtype, name, settings):
    X = DEGENERATE[name].astype(dtype)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).set_params(**settings).fit(X)
    assert model.converged_ or (name, dtype) == ("wide", np.float32)
    assert np.isfinite([model.score(X), model.precisions_.sum(), model.sample(5)[0].sum()]).all()


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e30, "overflow float32")]
)
@pytest.mark.parametrize("n", [100, 50_000])
def test_one_bad_value_is_named(value, message, n):
    X = oracle.blobs(n, 2, 2, dtype=np.float32)[0]
    model = GaussianMixture(2, random_state=0).fit(X)
    X[n // 2, 1] = value
    for method in (model.predict, model.predict_proba, model.score, model.fit):
        with pytest.raises(ValueError, match=message):
            method(X)


def test_float32_too_small_to_square_is_refused():
    with pytest.raises(ValueError, match="too small"):
        GaussianMixture(2).fit((NOISE * 1e-25).astype(np.float32))


@each_kind
@pytest.mark.parametrize(("n", "d"), [(20, 2), (200, 2), (200, 10), (200, 50)])
def test_random_start_leaves_its_plateau(kind, n, d):
    labels = np.arange(n) % 2
    for seed in range(5):
        X = np.random.default_rng(seed).standard_normal((n, d))
        X[:, 0] += 20 * labels
        model = GaussianMixture(2, covariance_type=kind, init_params="random", random_state=seed)
        assert adjusted_rand_score(labels, model.fit_predict(X)) == 1


@each_kind
def test_random_start_parts_many_components(kind):
    X, labels = oracle.blobs(2000, 5, 8, 20.0)
    model = GaussianMixture(8, covariance_type=kind, init_params="random", random_state=0)
    assert adjusted_rand_score(labels, model.fit_predict(X)) == 1


def test_everything_comes_from_the_best_restart():
    X, shared = oracle.blobs(300, 2, 8)[0], np.random.RandomState(0)
    singles = [GaussianMixture(5, random_state=shared).fit(X) for _ in range(6)]
    best, model = (
        max(singles, key=lambda m: m.lower_bound_),
        GaussianMixture(5, n_init=6, random_state=0),
    )
    assert best is not singles[-1]
    assert_array_equal(model.fit_predict(X), best.predict(X))
    assert (model.lower_bounds_, model.n_iter_) == (best.lower_bounds_, best.n_iter_)


def test_float32_sums_hold_at_ten_million_rows():
    period = (NOISE[:, :1] + 100).astype(np.float32)
    model = GaussianMixture().fit(np.tile(period, (50_000, 1)))
    assert_allclose(model.means_, period.mean(dtype=float), 1e-7)
    assert_allclose(model.covariances_, period.var(dtype=float), 1e-5)


@pytest.mark.parametrize("order", "CF")
def test_a_fit_copies_neither_rows_nor_responsibilities(order):
    X = np.asarray(oracle.blobs(500_000, 8, 8, 9.0)[0], order=order)
    tracemalloc.start()
    GaussianMixture(8, random_state=0, n_jobs=2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 6


def test_a_model_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="diag"):
        GaussianMixture(2).fit(np.zeros((2, 1_000_000)))


def test_fits_from_many_threads_at_once():
    X = oracle.blobs(40_000, 6, 4)[0]

    def fit(_):
        return GaussianMixture(4, random_state=0).fit(X).covariances_

    with ThreadPoolExecutor(8) as pool:
        for covariances in pool.map(fit, range(8)):
            assert_array_equal(covariances, fit(None))
