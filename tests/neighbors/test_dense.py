"""Every dense search against the oracle, and every bound against data made to break it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from neighbors import oracle

from emknn import knn
from emknn.backend.neighbors.dense import DenseIndex
from emknn.backend.neighbors.metrics import resolve_metric
from emknn.backend.neighbors.plan import Plan
from emknn.backend.neighbors.request import Request
from emknn.backend.neighbors.screen import Kind, Screen
from emknn.backend.neighbors.views import Projected

pytestmark = pytest.mark.usefixtures("build")
DTYPES = [np.float32, np.float64]


def every_search(X, queries, request, metric="euclidean", **parameters):
    """Each candidate's answer by name, the plain scan's first."""
    index = DenseIndex(X, resolve_metric(metric, X, parameters), "auto")
    planner = index.planner(1, 1, 1000, None)
    candidates = planner.candidates("brute") + planner.candidates("kd_tree")
    searchers = {c.name: c.build() for c in candidates if c.name != "projected"}
    if index.metric.from_products and X.shape[1] > 1:
        view = Projected(planner.view, X.shape[1] // 2)
        searchers["projected"] = Screen(planner.rows, view, Kind.BYTES, None)
    return {
        name: index.run(Plan(name, searcher, 1e5), queries, request)
        for name, searcher in searchers.items()
    }


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("metric", "parameters"), oracle.METRICS)
@pytest.mark.parametrize(
    ("n", "m", "d", "k"),
    [
        (2, 1, 2, 2),
        (15, 3, 3, 15),
        (33, 5, 7, 4),
        (97, 4, 17, 1),
        (700, 9, 65, 10),
        (130, 6, 133, 7),
        (513, 2, 35, 129),
        (1100, 13, 5, 300),
        (40, 137, 200, 3),
    ],
)
def test_each_search_matches_the_oracle(n, m, d, k, metric, parameters, dtype):
    rng = np.random.default_rng(n)
    X, queries = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(m, d)).astype(dtype)
    expected = oracle.knn(X, queries, k, metric, **parameters)
    for found in every_search(X, queries, Request(k), metric, **parameters).values():
        oracle.assert_same(found, expected)


def awkward_rows(kind, rng, n, d, dtype):
    X = rng.normal(size=(n, d))
    match kind:
        case "outliers":
            X[rng.integers(n, size=n // 20 + 1)] *= 10.0 ** rng.integers(1, 9)
        case "one huge column":
            X[:, rng.integers(d)] *= 1e7
        case "near ties":
            X = rng.integers(3, size=(n, d)) + X * 4 * np.finfo(dtype).eps
        case "tenths":
            X = rng.integers(4, size=(n, d)) / 10
        case "duplicates":
            X = X[rng.integers(1 + n // 15, size=n)]
        case "corners":  # codes at the edge of their box and ball, where products are largest
            X = np.sign(X[:, :1]) * (1 + 0.01 * X) * rng.choice([0.01, 1, 50], size=(n, 1))
        case "offset":
            X += 1.7e9 if dtype == np.float64 else 3e4
        case "far clusters":
            X += rng.normal(size=(3, d))[rng.integers(3, size=n)] * 1e4
        case "empty rows":
            X *= rng.random((n, 1)) < 0.5
        case "any scale":
            X *= 10.0 ** (rng.integers(-170, 100) if dtype == np.float64 else rng.integers(-11, 11))
        case "mixed scales":
            X *= 10.0 ** rng.integers(-44, 11, size=(n, 1))
    return X.astype(dtype)


KINDS = ["outliers", "one huge column", "near ties", "tenths", "duplicates", "corners", "offset"]
KINDS += ["far clusters", "empty rows", "any scale", "mixed scales"]


@pytest.mark.parametrize("kind", KINDS)
@given(
    seed=st.integers(0, 2**32 - 1),
    n=st.integers(14, 400),
    d=st.sampled_from([1, 2, 3, 4, 9, 32, 64, 70]),
    k=st.integers(1, 12),
    dtype=st.sampled_from(DTYPES),
    metric=st.sampled_from([("euclidean", {}), *oracle.METRICS]),
)
def test_no_bound_loses_a_neighbour(kind, seed, n, d, k, dtype, metric):
    rows = awkward_rows(kind, np.random.default_rng(seed), n + 9, d, dtype)
    X, queries = rows[:n], rows[n - 4 :]
    answers = every_search(X, queries, Request(k), metric[0], **metric[1])
    for name, found in answers.items():
        np.testing.assert_array_equal(found, answers["plain"], err_msg=name)
    if metric[0] in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "inner_product"):
        np.testing.assert_array_equal(answers["plain"], oracle.knn(X, queries, k, metric[0]))


@pytest.mark.parametrize("k", [1, 20, 256])
def test_rows_beyond_the_opening_of_a_screen(k):
    X = awkward_rows("tenths", np.random.default_rng(k), 5000, 9, np.float32)
    answers = every_search(X, X[:19], Request(k, own_rows=np.arange(19)))
    distances, indices = oracle.knn(X, X[:19], len(X))
    others = indices != np.arange(19)[:, None]
    expected = [part[others].reshape(19, -1)[:, :k] for part in (distances, indices)]
    for found in answers.values():
        oracle.assert_same(found, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_small_job_gives_what_an_index_gives(kind, metric, dtype):
    X = awkward_rows(kind, np.random.default_rng(0), 60, 9, dtype)
    for queries in (None, X[:1], X[50:]):
        indexed = knn(X, queries, 4, metric, algorithm="kd_tree")
        np.testing.assert_array_equal(knn(X, queries, 4, metric), indexed)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine", "inner_product"])
@pytest.mark.parametrize("kind", ["tenths", "empty rows", "mixed scales", "outliers"])
def test_a_few_queries_are_searched_stretch_by_stretch(kind, metric):
    X = np.asfortranarray(awkward_rows(kind, np.random.default_rng(0), 20_001, 35, np.float32))
    for queries in (X[-2:] * np.float32(1e20), X[:4].astype(float)):
        indexed = knn(X, queries, 7, metric, algorithm="kd_tree")
        for n_jobs in (1, 2, 5):
            np.testing.assert_array_equal(knn(X, queries, 7, metric, n_jobs=n_jobs), indexed)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        knn(X, X[:2], 7, metric)


def test_a_query_without_a_direction_gets_the_first_rows():
    X = np.random.default_rng(0).normal(size=(3000, 12))
    for found in every_search(
        X, np.zeros((2, 12)), Request(3, own_rows=np.array([1, 7])), "cosine"
    ).values():
        oracle.assert_same(found, (np.ones((2, 3)), [[0, 2, 3], [0, 1, 2]]))


def test_rows_near_a_curve_get_a_tree_in_many_dimensions():
    X = np.random.default_rng(0).normal(size=(60_000, 24)).cumsum(axis=0)
    index = DenseIndex(X, resolve_metric("euclidean", X, {}), "auto")
    found = index.search(X, Request(3))
    assert index.plan.name == "tree"
    oracle.assert_same([part[:3] for part in found], oracle.knn(X, X[:3], 3))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_radius_includes_its_edge(metric):
    X = np.random.default_rng(0).integers(6, size=(1500, 4)).astype(np.float32)
    distances, indices = oracle.knn(X, X[:9], len(X), metric)
    for found in every_search(X, X[:9], Request(0, 5.0), metric).values():
        for q, inside in enumerate(distances <= 5):
            oracle.assert_same(
                (found[0][q], found[1][q]), (distances[q, inside], indices[q, inside])
            )


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_ties_go_by_index_on_any_number_of_threads(algorithm):
    X = np.random.default_rng(0).integers(2, size=(20_000, 12)).astype(np.float32)
    answers = [knn(X, X[:600], 20, algorithm=algorithm, n_jobs=n) for n in (1, 2, 5)]
    np.testing.assert_array_equal(answers[1:], answers[:2])
    oracle.assert_same([part[:20] for part in answers[0]], oracle.knn(X, X[:20], 20))


def test_a_deep_tree_is_built_in_levels():
    X = np.random.default_rng(0).random((40_001, 2))
    oracle.assert_same(
        knn(X, X[:70] + 0.01, 3, algorithm="kd_tree"), oracle.knn(X, X[:70] + 0.01, 3)
    )


def test_a_row_is_left_out_by_index_not_by_distance():
    X = np.repeat(np.random.default_rng(0).normal(size=(150, 5)), 2, axis=0)
    found = knn(X, k=3)
    np.testing.assert_array_equal(found[1][:, 0], np.arange(300) ^ 1)
    oracle.assert_same(found, oracle.knn(X, None, 3))


def test_a_much_repeated_row_is_searched_once():
    X = np.r_[np.ones((30_000, 3)), np.random.default_rng(0).normal(size=(50, 3))]
    assert len(DenseIndex(X, resolve_metric("euclidean", X, {}), "auto").copies[0]) == 51
    indices = knn(X, k=3)[1]
    assert indices[[0, 2, 29_999]].tolist() == [[1, 2, 3], [0, 1, 3], [0, 1, 2]]
    np.testing.assert_array_equal(indices[-5:], oracle.knn(X, X[-5:], 4)[1][:, 1:])


def test_wide_rows_near_a_subspace_are_projected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 10)) @ rng.normal(size=(10, 400)) + rng.normal(size=(6000, 400)) / 10
    index = DenseIndex(X.astype(np.float32), resolve_metric("euclidean", X, {}), "auto")
    found = index.search(index.X, Request(4))
    assert index.plan.name == "projected"
    oracle.assert_same([part[:3] for part in found], oracle.knn(index.X, index.X[:3], 4))


def test_answers_stay_the_same_as_the_index_grows():
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(20_000, 24)), rng.normal(size=(200, 24))
    index, names = DenseIndex(X, resolve_metric("euclidean", X, {}), "auto"), set()
    for query, *expected in zip(queries, *knn(X, queries, 5), strict=True):
        np.testing.assert_array_equal(np.squeeze(index.search(query[None], Request(5))), expected)
        names.add(index.plan.name)
    assert len(names) > 1


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_whose_squares_leave_its_range(scale):
    X = (np.random.default_rng(0).normal(size=(300, 6)) * scale).astype(np.float32)
    oracle.assert_same(knn(X, k=4), oracle.knn(X, None, 4))


def test_float64_queries_keep_their_digits_against_float32_rows():
    X = np.array([[0], [1]], np.float32)
    assert knn(X, [[0.5 + 1e-12], [0.5]], 1)[1].tolist() == [[1], [0]]


@pytest.mark.parametrize("last_digit", [0, 1e-9])
def test_wide_float64_is_narrowed_only_if_that_loses_nothing(last_digit):
    X = np.random.default_rng(0).integers(256, size=(1100, 200)).astype(float)
    X[-1, -1] += last_digit
    index = DenseIndex(X, resolve_metric("euclidean", X, {}), "auto")
    found = index.search(X, Request(3))
    assert (index.in_float32 is None) == bool(last_digit)
    oracle.assert_same([part[-4:] for part in found], oracle.knn(X, X[-4:], 3), rtol=1e-15)
