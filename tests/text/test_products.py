import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from emknn.backend.checks import csr_parts
from emknn.backend.text import latent_vectors, telling_terms
from emknn.backend.text.evidence import term_evidence
from emknn.backend.text.latent import latent_axes
from emknn.backend.text.products import Operator, SparseRows


def sparse(shape, density, dtype=np.float32):
    return random_array(shape, density=density, format="csr", dtype=dtype, random_state=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_product_at_every_tile_edge(build, dtype):
    X, rng = sparse((30, 40), 0.05, dtype), np.random.default_rng(0)
    for width in [*range(70), 127, 128, 129, 200]:
        dense = rng.normal(size=(40, width))
        np.testing.assert_allclose(Operator(X) @ dense, X.toarray() @ dense, atol=1e-5)
        np.testing.assert_allclose(Operator(X).T @ dense[:30], X.T @ dense[:30], atol=1e-5)
        dense = dense.astype(dtype)
        blend = SparseRows(*csr_parts(X), None).times(dense, dense[:30].copy(), 2, -0.5)
        np.testing.assert_allclose(blend, 2 * X @ dense - 0.5 * dense[:30], atol=1e-5)


@pytest.mark.parametrize("X", [sparse((3000, 900), 0.1), sparse((3000, 900), 0.1).toarray()])
def test_threads_change_nothing(X):
    dense = np.random.default_rng(0).normal(size=(900, 50))
    one, *others = (Operator(X, n) @ dense for n in (1, 2, 5))
    np.testing.assert_allclose(one, X @ dense, atol=1e-3)
    assert all((one == other).all() for other in others)


@pytest.mark.parametrize("shape", [(200, 60), (60, 200), (15, 200)])
def test_latent_axes_are_the_singular_vectors(shape):
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    X = ((left * 0.8 ** np.arange(min(shape))) @ right).astype(np.float32)
    axes = latent_axes(Operator(X), 5, rng)
    np.testing.assert_allclose(abs(right[:5] @ axes), np.eye(5), atol=1e-2)


def test_latent_vectors_of_low_rank_and_empty_rows():
    vectors = latent_vectors(csr_array([[1.0, 1, 0], [2, 2, 0], [0, 0, 3], [0, 0, 0]]))
    expected = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert vectors.shape == (4, 2)
    np.testing.assert_allclose(vectors @ vectors.T, expected, atol=1e-5)
    assert not latent_vectors(csr_array((3, 4))).any()


def test_term_evidence_is_a_centred_log_share():
    masses = np.random.default_rng(0).random((7, 3))
    logs = np.log(masses / masses.sum(axis=0) + 0.5 / 7)
    np.testing.assert_allclose(term_evidence(masses, 0.5), logs - logs.mean(axis=1, keepdims=True))


def test_telling_terms_skip_shared_terms_and_empty_groups():
    X = csr_array([[2.0, 3, 1, 0], [2, 0, 0, 4], [0, 0, 9, 0]])
    assert telling_terms(X, [0, 2, -1], 3, 3).tolist() == [[1, 2, -1], [-1, -1, -1], [3, -1, -1]]
