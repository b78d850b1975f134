import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from emknn.backend.neighbors.rows import unit_rows
from emknn.backend.text.similarity import EvidenceIndex, heaviest_holders


def rows(n, seed):
    X = random_array((n, 300), density=0.03, dtype=np.float32, random_state=seed)
    return unit_rows(X.toarray())


@pytest.mark.parametrize("m", [1, 3, 7, 8, 9, 16, 17, 33, 200])
def test_most_similar_matches_the_formula(build, m):
    prototypes, X = rows(m, 0), rows(40, 1)
    evidence = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)
    held = X @ evidence
    held /= np.sqrt(1 + np.square(held).sum(axis=1, keepdims=True))
    expected = 0.3 * held @ unit_rows(prototypes @ evidence).T + 0.7 * X @ prototypes.T
    index = EvidenceIndex(csr_array(prototypes), evidence, 0.3, None)
    for k in {1, min(m, 8), min(m, 17), m}:
        best, numbers = index.most_similar(csr_array(X), k, None)
        np.testing.assert_allclose(best, -np.sort(-expected)[:, :k], atol=1e-6)
        np.testing.assert_allclose(best, np.take_along_axis(expected, numbers, 1), atol=1e-6)
        assert (np.diff(np.sort(numbers)) > 0).all()


def test_ties_go_to_the_first_on_any_number_of_threads():
    prototypes, X = csr_array(np.tile(rows(50, 0), (20, 1))), csr_array(rows(2000, 1))
    index = EvidenceIndex(prototypes, np.zeros((300, 2), np.float32), 0.5, None)
    one, *others = (index.most_similar(X, 4, n) for n in (1, 2, 5))
    assert (one[1][:, 0] < 50).all()
    assert all(np.array_equal(one, other) for other in others)


def test_heaviest_holders():
    by_term = csr_array([[1.0, 3, 2, 4], [0, 1, 0, 0]])
    assert heaviest_holders(by_term, 2).toarray().tolist() == [[0, 3, 0, 4], [0, 1, 0, 0]]
