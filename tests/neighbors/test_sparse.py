import numpy as np
import pytest
from neighbors import oracle
from scipy import sparse

from emknn import NearestNeighbors, knn, pairwise_distances

pytestmark = pytest.mark.usefixtures("build")


def documents(n, d, dtype, seed=0):
    """Signed values, in a few common columns and many rare ones."""
    rng = np.random.default_rng(seed)
    present = rng.random((n, d)) < 3 / np.arange(1, d + 1)
    return (rng.normal(size=(n, d)) * present).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("metric", "parameters"), oracle.METRICS)
@pytest.mark.parametrize(("n", "m"), [(17, 1), (150, 67)])
def test_sparse_matches_the_oracle(n, m, metric, parameters, dtype):
    X, queries = documents(n, 60, dtype), documents(m, 60, dtype, seed=1)
    expected = oracle.knn(X, queries, 6, metric, **parameters)
    for kinds in [
        (sparse.csr_array, sparse.coo_matrix),
        (sparse.csc_array, np.array),
        (np.array, sparse.lil_array),
    ]:
        oracle.assert_same(knn(kinds[0](X), kinds[1](queries), 6, metric, **parameters), expected)


@pytest.mark.parametrize("n", [4097, 16_385])
def test_batch_and_threads_change_no_bit_across_chunks(n):
    dense = documents(n, 40, np.float32)
    X = sparse.csr_array(dense)
    answers = [knn(X, X[-300:], 5, "cosine", n_jobs=n_jobs) for n_jobs in (1, 2, 5)]
    np.testing.assert_array_equal(answers[1:], answers[:2])
    alone = knn(X, X[-3:], 5, "cosine")
    np.testing.assert_array_equal(alone, [part[-3:] for part in answers[0]])
    oracle.assert_same(alone, oracle.knn(dense, dense[-3:], 5, "cosine"))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_an_empty_document_is_at_one_from_all(kind):
    X = kind(np.array([[1.0, 0], [0, 0], [0, 2], [1, 1]]))
    distances, indices = knn(X, k=3, metric="cosine")
    assert (distances[1].tolist(), indices[1].tolist()) == ([1, 1, 1], [0, 2, 3])
    assert indices[0].tolist() == [3, 1, 2]
    within = NearestNeighbors(metric="cosine", radius=1).fit(X).radius_neighbors()[1]
    assert [len(rows) for rows in within] == [3] * 4


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_offset_does_not_cancel(metric):
    X = np.random.default_rng(0).normal(size=(200, 20)) + 1.7e9
    expected = oracle.knn(X, None, 5, metric)
    for kind in (np.array, sparse.csr_array):
        oracle.assert_same(knn(kind(X), metric=metric), expected, rtol=1e-5)


def test_hashed_columns_take_no_memory():
    dense = documents(80, 30, np.float64)
    narrow = sparse.csr_array(dense)
    wide = sparse.csr_array(
        (narrow.data, narrow.indices * 70_000_000, narrow.indptr), (80, 2**31 - 1)
    )
    oracle.assert_same(knn(wide[:9], wide, 4), oracle.knn(dense[:9], dense, 4))


def test_unsorted_and_repeated_entries_are_summed_without_changing_the_input():
    X = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    assert pairwise_distances(X, metric="manhattan")[0, 1] == 6
    assert X.indices.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(("part", "value"), [("indices", 9), ("indices", -1), ("indptr", 99)])
def test_malformed_arrays_are_refused(part, value):
    X = sparse.csr_array(np.ones((3, 3)))
    getattr(X, part)[1] = value
    for call in (
        lambda: knn(X, k=1),
        lambda: NearestNeighbors().fit(X),
        lambda: pairwise_distances(X),
    ):
        with pytest.raises(ValueError, match="malformed CSR"):
            call()
