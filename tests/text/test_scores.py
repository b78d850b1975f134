import numpy as np
import pytest
from scipy import optimize, special

from emknn.backend.text.scores import fit_weights, softmax, standardised, vote_shares

WIDTHS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 5000]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", WIDTHS)
def test_softmax_and_standardising(build, dtype, k):
    rng = np.random.default_rng(k)
    logits = rng.normal(1000, 20, (1 + 9000 // k, 3, k)).astype(dtype)
    codes = rng.integers(-k, k, logits.shape[:2])
    expected = special.softmax(logits, axis=2)
    np.testing.assert_allclose(softmax(logits), expected, atol=1e-6)
    expected[codes >= 0] = 4 * (codes[codes >= 0, None] == np.arange(k))
    np.testing.assert_allclose(softmax(logits, codes, 4), expected, atol=1e-6)

    gaps = logits - logits.mean(axis=2, keepdims=True, dtype=float)
    expected = 2 * gaps / (gaps.std(axis=(0, 2), keepdims=True) + 1e-30)
    np.testing.assert_allclose(standardised(logits, 2), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sharpness", [0, 1, 10])
def test_vote_shares(build, dtype, sharpness):
    rng = np.random.default_rng(0)
    for k in WIDTHS[:-1]:
        similarities = -np.sort(-rng.uniform(-0.5, 1, (40, k)).clip(0)).astype(dtype)
        similarities[0], codes = 0, rng.integers(5, size=(40, k))
        votes = similarities.astype(float) ** sharpness
        votes[similarities[:, 0] == 0, 0] = 1
        expected = np.einsum("nk,nkc->nc", votes / votes.sum(1, keepdims=True), np.eye(5)[codes])
        np.testing.assert_allclose(
            vote_shares(similarities, codes, 5, sharpness), expected, atol=1e-5
        )
    with pytest.raises(ValueError, match="from 0 to 3"):
        vote_shares(similarities, codes, 4, 1)


@pytest.mark.parametrize(("n_views", "n", "k"), [(1, 1, 2), (2, 15, 3), (3, 300, 9), (3, 1000, 2)])
@pytest.mark.parametrize("signal", [-3, 0, 1, 30, 3000])
def test_fitted_weights_are_the_likeliest(build, n_views, n, k, signal):
    rng = np.random.default_rng(0)
    targets = np.eye(k)[rng.integers(k, size=n)] * rng.uniform(0.5, 2, (n, 1))
    views = signal * targets + rng.normal(0, 5, (n, k)) + rng.normal(0, 1, (n_views, n, k))
    precision = np.linalg.inv(1 + 0.5**2 * np.eye(n_views))

    def loss(shifts):
        logs = special.log_softmax(np.tensordot(0.2 * np.exp(shifts), views, 1), axis=1)
        return shifts @ precision @ shifts / 2 - (targets * logs).sum()

    best = optimize.minimize(loss, np.zeros(n_views), bounds=[(-8, 5)] * n_views)
    assert loss(np.log(fit_weights(views, targets, 0.2, 0.5) / 0.2)) < best.fun + 1e-3
