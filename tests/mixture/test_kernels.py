"""The E-step, the M-step and the fused pass, against the oracle on every build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixture import oracle
from numpy.testing import assert_allclose, assert_array_equal

import emknn
from emknn.backend import mixture as backend
from emknn.backend.mixture.parameters import factor, stacked_shape

each_kind = pytest.mark.parametrize("kind", oracle.KINDS)
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
TOLERANCE = {np.float32: 3e-4, np.float64: 1e-11}
# (n, d, k): either side of strips, queues, vectors, panels and register tiles.
SHAPES = [
    (2, 1, 1), (15, 2, 2), (17, 3, 3), (65, 4, 5), (129, 7, 4), (300, 8, 17), (260, 9, 2),
    (333, 15, 3), (400, 16, 9), (150, 17, 1), (500, 33, 4), (450, 70, 3), (4200, 5, 2),
    (1300, 19, 11), (700, 37, 13), (900, 48, 6),
]  # fmt: skip


def as_mixture(parameters, kind, dtype):
    weights, means, covariances = parameters
    stacked = np.ascontiguousarray(covariances).reshape(stacked_shape(kind, *means.shape))
    return factor(kind, weights, means.astype(dtype), stacked)


def assert_all_close(found, expected, dtype):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


def check_against_oracle(n, d, k, spread, kind, dtype):
    X, labels = oracle.blobs(n, d, k, spread, dtype)
    parameters = oracle.rough_mixture(X, labels, kind)
    shares, log_likelihoods = oracle.e_step(X, *parameters, kind)
    following = oracle.m_step(X, shares, kind)
    expected, maximised = emknn.e_step(X, *parameters, kind), emknn.m_step(X, shares, kind)
    assert {array.dtype for array in expected + maximised} == {np.dtype(dtype)}
    assert_all_close(expected, (shares, log_likelihoods), dtype)
    assert_all_close(maximised, following, dtype)

    rows, mixture = backend.Rows(X), as_mixture(parameters, kind, dtype)
    fused, mean = backend.em_step(rows, mixture, backend.CovarianceRule(kind, 0.01))
    floor = 0.01 * (np.eye(d) if kind in {"full", "tied"} else 1)
    assert_all_close((fused.weights, fused.means, fused.covariances - floor), following, dtype)
    assert mean == pytest.approx(log_likelihoods.mean(), rel=TOLERANCE[dtype])
    chosen = shares[np.arange(n), backend.best_components(rows, mixture)]
    assert_allclose(chosen, shares.max(axis=1), atol=TOLERANCE[dtype])


@each_kind
@each_dtype
@pytest.mark.parametrize("spread", [0.3, 8.0])
def test_steps_match_the_oracle(build, kind, dtype, spread):
    for shape in SHAPES:
        check_against_oracle(*shape, spread, kind, dtype)


@given(st.integers(20, 400), st.integers(1, 40), st.integers(1, 10), st.floats(0, 10), st.data())
def test_steps_match_the_oracle_at_any_shape(build, n, d, k, spread, data):
    kind, dtype = st.sampled_from(oracle.KINDS), st.sampled_from(list(TOLERANCE))
    check_against_oracle(n, d, k, spread, data.draw(kind), data.draw(dtype))


@each_kind
@pytest.mark.parametrize("d", [3, 30])
def test_weights_labels_prior_power_and_shrinkage(build, kind, d):
    X, truth = oracle.blobs(500, d, 4, 1.0)
    rng, classes = np.random.default_rng(0), np.array([0, 0, 1, -1])
    weights, prior = rng.integers(0, 4, 500), rng.standard_normal((500, 4))
    labels = np.where(rng.random(500) < 0.3, classes[truth], -1)
    parameters = oracle.rough_mixture(X, truth, kind)
    terms = oracle.log_terms(X, *parameters, kind) + prior
    terms[(labels[:, None] >= 0) & (labels[:, None] != classes)] = -np.inf
    shares = oracle.normalise(0.3 * terms)[0]
    *expected, covariances = oracle.m_step(X, shares * weights[:, None], kind)
    full = oracle.as_full(covariances, kind, 4, d)
    spheres = np.einsum("kaa->k", full)[:, None, None] / d * np.eye(d)

    rows, mixture = (
        backend.Rows(X, weights, labels, classes, prior),
        as_mixture(parameters, kind, float),
    )
    found, mean = backend.em_step(rows, mixture, backend.CovarianceRule(kind, 0.0, 0.7), power=0.3)
    assert_all_close(found[1:3], expected, np.float64)
    assert_allclose(oracle.as_full(found.covariances, kind, 4, d), 0.3 * full + 0.7 * spheres, 1e-9)
    assert mean == pytest.approx(np.average(oracle.normalise(terms)[1], weights=weights), rel=1e-12)
    assert_allclose(backend.responsibilities(rows, mixture, 0.3), shares, atol=1e-12)


@each_kind
@pytest.mark.parametrize("shape", [(120_000, 3, 5), (9_000, 32, 6)])
def test_threads_change_no_bit(build, kind, shape):
    X, labels = oracle.blobs(*shape, 0.7, np.float32)
    parameters = oracle.rough_mixture(X[:900], labels[:900], kind)
    mixture, rule = as_mixture(parameters, kind, np.float32), backend.CovarianceRule(kind)

    def run(n_jobs):
        shares, log_likelihoods = emknn.e_step(X, *parameters, kind, n_jobs=n_jobs)
        following, mean = backend.em_step(backend.Rows(X, n_jobs=n_jobs), mixture, rule)
        maximised = emknn.m_step(X, shares, kind, n_jobs=n_jobs)
        return shares, log_likelihoods, mean, *following[1:6], *maximised

    for one, two, five in zip(run(1), run(2), run(5), strict=True):
        assert_array_equal(one, two)
        assert_array_equal(one, five)


@each_kind
def test_tiny_responsibilities_keep_their_digits(build, kind):
    X, labels = oracle.blobs(600, 30, 4, 2.0)
    parameters = oracle.rough_mixture(X, labels, kind)
    expected = oracle.e_step(X, *parameters, kind)[0]
    assert expected.min() < 1e-30
    assert_allclose(emknn.e_step(X, *parameters, kind)[0], expected, rtol=1e-9, atol=1e-300)


@each_dtype
@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_row_scores_the_same_in_any_company(build, kind, dtype):
    X, labels = oracle.blobs(400, 20, 3, 0.5, dtype)
    parameters = oracle.rough_mixture(X, labels, kind)
    among_all = emknn.e_step(X, *parameters, kind)
    for n in range(1, 66):
        for few, many in zip(emknn.e_step(X[:n], *parameters, kind), among_all, strict=True):
            assert_array_equal(few, many[:n])


@each_dtype
@pytest.mark.parametrize("d", [2, 5, 6, 7, 11, 12, 13, 24, 25, 49, 130])
def test_whiteners_invert_the_cholesky_factor(build, d, dtype):
    covariance = np.cov(oracle.blobs(3 * d, d, 2)[0].T) * 1e9
    mixture = factor("tied", np.ones(1), np.zeros((1, d), dtype), covariance[None])
    expected = np.linalg.inv(np.linalg.cholesky(covariance / 1e9))
    assert_all_close([mixture.whiteners[0] * 1e9**0.5], [expected], dtype)
    assert mixture.log_dets[0] == pytest.approx(-np.linalg.slogdet(covariance)[1] / 2)
    covariance[-1, -1] = 0
    assert factor("tied", np.ones(1), mixture.means, covariance[None]) is None


@pytest.mark.parametrize("kind", ["diag", "spherical"])
@pytest.mark.parametrize("n", [300, 9000])
@pytest.mark.parametrize("spread", [0.1, 1.0, 3.0, 30.0])
def test_a_shared_centre_costs_few_digits(build, kind, n, spread):
    X, labels = oracle.blobs(n, 20, 7, spread)
    X, shares = (X + 1000).astype(np.float32), np.eye(7, dtype=np.float32)[labels] + 1e-9
    assert_allclose(emknn.m_step(X, shares, kind)[2], oracle.m_step(X, shares, kind)[2], 1e-5)


@each_kind
def test_m_step_finds_the_few_rows_that_have_a_share(kind):
    X, shares = oracle.blobs(50_000, 9, 6)[0], np.zeros((50_000, 6))
    shares[1:41] = np.random.default_rng(0).random((40, 6)) * 1e-40
    assert_all_close(emknn.m_step(X, shares, kind), oracle.m_step(X, shares, kind), np.float64)


@each_kind
def test_an_empty_component_stays_where_it_is(kind):
    X, labels = oracle.blobs(9000, 20, 4, 0.2)
    mixture = as_mixture(oracle.rough_mixture(X, labels, kind), kind, float)
    mixture = mixture._replace(weights=np.array([0.5, 0.3, 0.2, 1e-200]))
    following = backend.em_step(backend.Rows(X), mixture, backend.CovarianceRule(kind))[0]
    assert_array_equal(following.means[3], mixture.means[3])


@each_kind
def test_far_apart_components_keep_their_variance_in_float32(build, kind):
    X, labels = oracle.blobs(6000, 3, 3, 1e4, np.float32)
    shares = np.eye(3)[labels]
    assert_allclose(emknn.m_step(X, shares, kind)[2], oracle.m_step(X, shares, kind)[2], atol=1e-4)


@pytest.mark.parametrize("shape", [(50, 3, 2), (70_001, 17, 2)])
def test_any_layout_gives_the_same_answer(shape):
    X, labels = oracle.blobs(*shape)
    X = np.round(X * 10)
    parameters = oracle.rough_mixture(X, labels, "full")
    shares = emknn.e_step(X, *parameters)[0]
    frozen = X.copy()
    frozen.flags.writeable = False
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for other in (X.tolist(), frozen, np.asfortranarray(X), strided, X.astype(">i2")):
        assert_array_equal(emknn.e_step(other, *(p.tolist() for p in parameters))[0], shares)
        assert_array_equal(emknn.m_step(other, shares.T.copy().T)[2], emknn.m_step(X, shares)[2])


GOOD = {"X": np.eye(2), "weights": [0.5, 0.5], "means": np.eye(2), "covariances": [np.eye(2)] * 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[0, np.nan]]}, "X contains NaN"),
        ({"X": [[0, np.inf]]}, "X contains infinity"),
        ({"X": [[0, 1e200]]}, "overflow float64"),
        ({"X": np.empty((0, 2))}, "empty"),
        ({"X": [1, 2]}, "2-D"),
        ({"X": np.eye(3)}, "means.*shape"),
        ({"weights": []}, "weights.*shape"),
        ({"weights": [1.5, -0.5]}, "range"),
        ({"weights": [1, 1]}, "normalized"),
        ({"covariances": np.eye(2)}, "covariances.*shape"),
        ({"covariances": np.ones((2, 2, 2))}, "positive-definite"),
        ({"covariances": [[[1, 0.5], [0, 1]]] * 2}, "symmetric"),
        ({"covariances": [1, 0], "covariance_type": "spherical"}, "positive-definite"),
        ({"covariance_type": "round"}, "covariance_type"),
    ],
)
def test_e_step_names_what_is_wrong(change, message):
    with pytest.raises(ValueError, match=message):
        emknn.e_step(**GOOD | change)


@pytest.mark.parametrize(
    ("X", "shares", "message"),
    [
        ([[0], [np.nan]], np.eye(2), "X contains NaN"),
        (np.eye(2), [[1], [-1]], "negative"),
        (np.eye(2), [[1], [np.nan]], "responsibilities contains NaN"),
        (np.eye(2), np.zeros((2, 2)), "all zero"),
        (np.eye(2), np.eye(3), "each of 2 rows"),
        (np.eye(2), np.empty((2, 0)), "no columns"),
        (np.eye(2), [1, 1], "2-D"),
        (np.eye(2), None, "responsibilities"),
    ],
)
def test_m_step_names_what_is_wrong(X, shares, message):
    with pytest.raises(ValueError, match=message):
        emknn.m_step(X, shares)
