"""The three algorithms against the oracle, on every build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from paths.graphs import SHAPES, WEIGHTS, assert_shortest_tree, make_graph, oracle
from scipy.sparse import csr_array

from emknn import shortest_path
from emknn.backend.paths import search
from emknn.backend.paths.graph import read_graph
from emknn.backend.paths.hierarchy import build_hierarchy

pytestmark = pytest.mark.usefixtures("build")


@pytest.fixture
def always_in_batches(monkeypatch):
    monkeypatch.setattr(search, "_LEAST_COST_FOR_BATCHES", 0)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_algorithm_finds_shortest_paths(shape, weights, directed, always_in_batches):
    graph, few = make_graph(shape, 211, weights), np.array([210, 0, 77])
    expected = oracle(graph, directed)
    for method, indices in [("D", None), ("FW", None), ("D", few)]:
        sources = np.arange(211) if indices is None else indices
        found = shortest_path(graph, method, directed, indices=indices)
        assert_allclose(found, expected[sources], rtol=1e-13)
        found, predecessors = shortest_path(graph, method, directed, True, indices=indices)
        assert_allclose(found, expected[sources], rtol=1e-13)
        assert_shortest_tree(graph, directed, found, predecessors, sources)


@pytest.mark.parametrize("n", [1, 2, 3, 15, 16, 17, 63, 64, 65, 127, 128, 129, 131, 257, 300])
def test_sizes_across_tile_edges(n, always_in_batches):
    graph = make_graph("random", n)
    for method in ["D", "FW"]:
        assert_allclose(shortest_path(graph, method), oracle(graph), rtol=1e-13)


@given(st.integers(1, 150), st.floats(0, 4), st.booleans(), st.integers(0, 2**32 - 1))
def test_loops_and_parallel_edges_in_unsorted_rows(always_in_batches, n, degree, directed, seed):
    rng = np.random.default_rng(seed)
    starts = np.r_[0, rng.poisson(degree, n).cumsum()]
    edges = rng.integers(5, size=starts[-1]), rng.integers(n, size=starts[-1]), starts
    graph = csr_array(edges, shape=(n, n))
    for method in ["D", "FW"]:
        found, predecessors = shortest_path(graph, method, directed, True)
        assert_array_equal(found, oracle(graph, directed))
        assert_shortest_tree(graph, directed, found, predecessors, np.arange(n))


@pytest.mark.parametrize(
    ("shape", "n", "method"), [("grid", 3000, "D"), ("cloud", 900, "D"), ("random", 500, "FW")]
)
def test_threads_change_no_bit(shape, n, method):
    graph = make_graph(shape, n)
    indices = np.arange(0, n, 3) if method == "D" else None
    one, *others = (
        shortest_path(graph, method, False, True, indices=indices, n_jobs=j) for j in (1, 2, 5)
    )
    for other in others:
        assert_array_equal(other, one)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("chain", "batched"), [(0, False), (200, True)])
def test_batches_are_spared_while_sources_reach_little(monkeypatch, chain, batched, dtype):
    """Short chains, and at the end perhaps a long one."""
    n, calls, search_in_batches = 700, [], search.search_in_batches
    tails = np.array([v for v in range(n - 1) if v % 5 or v >= n - chain])
    graph = csr_array((1.0 + tails % 7, (tails, tails + 1)), shape=(n, n))
    monkeypatch.setattr(
        search, "search_in_batches", lambda *given: calls.append(1) or search_in_batches(*given)
    )
    found, predecessors = shortest_path(graph, "D", return_predecessors=True, dtype=dtype)
    assert_array_equal(found, oracle(graph))
    assert_shortest_tree(graph, True, found, predecessors, np.arange(n))
    assert bool(calls) == batched


def rows_left_to_dijkstra(graph):
    n = graph.shape[0]
    every, out = np.arange(n, dtype=np.int32), np.empty((n, n))
    edges = read_graph(graph, 1).undirected()
    return search.search_in_batches(edges, every, every, out, np.empty((n, n), np.int32), 1)


@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_graphs_need_no_fallback(shape):
    assert len(rows_left_to_dijkstra(make_graph(shape, 400))) == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_a_batch_may_pause_after_every_round(shape, always_in_batches, monkeypatch):
    graph = make_graph(shape, 300)
    expected = shortest_path(graph, "D", False)
    monkeypatch.setattr(search, "_COST_BETWEEN_PAUSES", 1)
    assert len(rows_left_to_dijkstra(graph)) == 0
    assert_array_equal(shortest_path(graph, "D", False), expected)


def test_a_batch_over_its_budget_is_finished_by_dijkstra(always_in_batches, monkeypatch):
    graph = make_graph("cloud", 300)
    monkeypatch.setattr(search, "_dijkstra_cost", lambda _: 60)
    assert len(rows_left_to_dijkstra(graph)) == 300
    assert_allclose(shortest_path(graph, "D", False), oracle(graph, False), rtol=1e-13)


@pytest.mark.parametrize("shape", ["path", "star", "grid"])
def test_thin_graphs_contract_to_a_small_core(shape):
    assert build_hierarchy(read_graph(make_graph(shape, 2000), 1).undirected(), 1, 1).n_core < 400
