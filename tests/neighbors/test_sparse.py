import numpy as np
import pytest
from neighbors import oracle
from scipy import sparse

from emknn import NearestNeighbors, knn, pairwise_distances
from emknn.backend.checks import as_csr
from emknn.kernels import kernels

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


@pytest.mark.parametrize("metric", ["cosine", "inner_product", "manhattan"])
@pytest.mark.parametrize("n", [300, 17_000])
def test_rows_that_seldom_overlap(metric, n):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, 2000), density=0.0005, rng=rng, format="csr")
    X.data = rng.choice([-2.0, -1, 1, 2], X.nnz)
    distances, indices = knn(X, X[:40], 12, metric)
    matrix = pairwise_distances(X[:40].toarray(), X.toarray(), metric)
    np.testing.assert_allclose(distances, np.sort(matrix)[:, :12], atol=1e-12)
    np.testing.assert_array_equal(indices, matrix.round(9).argsort(kind="stable")[:, :12])


@pytest.mark.parametrize("width", [1, 300, 70_000, 2**31 - 1])
def test_unsorted_rows_are_sorted_on_any_threads(width):
    rng = np.random.default_rng(0)
    starts = np.r_[0, np.sort(rng.integers(20_000, size=300)), 60_000, 60_000]
    parts = rng.integers(1, 9, 60_000) * 1.0, rng.integers(width, size=60_000), starts
    X = sparse.csr_array(parts, (302, width))
    expected = X.copy()
    expected.sum_duplicates()
    for n_jobs in (1, 5):
        found = as_csr(X, n_jobs=n_jobs)
        for part in ("indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


def test_long_rows_are_transposed_on_any_threads():
    dense = np.random.default_rng(0).normal(size=(1500, 120)).clip(0)
    for n_jobs in (1, 2, 5):
        found = knn(sparse.csr_array(dense), dense[:4], n_jobs=n_jobs)
        oracle.assert_same(found, oracle.knn(dense, dense[:4], 5))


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


@pytest.mark.parametrize("n_used", [1, 2, 3, 8, 9, 100])
def test_columns_are_numbered_among_those_in_use(n_used):
    used = np.arange(3, 3 + 2 * n_used, 2, dtype=np.int32)
    columns = np.random.default_rng(0).permutation(2 * n_used + 5).astype(np.int32)
    numbers = np.empty_like(columns)
    kernels().number_columns(used, columns, numbers)
    expected = np.where(np.isin(columns, used), used.searchsorted(columns), n_used)
    np.testing.assert_array_equal(numbers, expected)


def test_hashed_rows_without_entries():
    empty = sparse.csr_array((3, 2**20))
    query = sparse.csr_array(([3.0, 4.0], [0, 99], [0, 2]), (1, 2**20))
    assert knn(empty, query, 2)[0].tolist() == [[5, 5]]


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
