"""shortest_path as users call it: SciPy's inputs, options and errors, and our additions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paths.graphs import assert_shortest_tree, make_graph, oracle
from scipy import sparse
from scipy.sparse import csgraph

from emknn import shortest_path

every_method = pytest.mark.parametrize("method", ["auto", "FW", "D", "BF", "J"])
INF, NONE = np.inf, -9999


@every_method
def test_a_graph_solved_on_paper(method):
    graph = [[0, 4, 1, 0], [0, 0, 0, 1], [0, 2, 0, 7], [0, 0, 0, 0]]
    distances, predecessors = shortest_path(graph, method, return_predecessors=True)
    assert_array_equal(distances[:3], [[0, 3, 1, 4], [INF, 0, INF, 1], [INF, 2, 0, 3]])
    assert_array_equal(predecessors[[0, 3]], [[NONE, 2, 0, 1], [NONE] * 4])
    assert_array_equal(shortest_path(graph, method, unweighted=True)[0], [0, 1, 1, 2])
    assert_array_equal(shortest_path(csgraph=graph, method=method, directed=False)[3], [4, 1, 3, 0])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def with_wide_read_only_indices(dense):
    graph = sparse.csr_array(dense)
    graph.indices, graph.indptr = (read_only(a.astype(int)) for a in (graph.indices, graph.indptr))
    graph.data = read_only(graph.data)
    return graph


FORMS = [
    *(getattr(sparse, f"{name}_array") for name in ["csr", "csc", "coo", "lil", "dok", "bsr"]),
    sparse.csr_matrix,
    with_wide_read_only_indices,
    np.asfortranarray,
    read_only,
    np.ndarray.tolist,
    lambda dense: sparse.csr_matrix(dense).todense(),
    lambda dense: dense.astype(np.uint8),
    lambda dense: dense.astype(">f4"),
    lambda dense: np.repeat(dense, 2, axis=1)[:, ::2],
    lambda dense: np.where(dense == 0, np.inf, dense),
    lambda dense: np.where(dense == 0, np.nan, dense),
    lambda dense: np.ma.masked_equal(dense, 0),
    lambda dense: sparse.csr_array(np.where(dense == 0, np.inf, dense)),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unweighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_every_form_of_a_graph_gives_scipys_answer(form, directed, unweighted):
    dense = np.ceil(9 * make_graph("random", 41).toarray())
    expected = csgraph.shortest_path(dense, directed=directed, unweighted=unweighted)
    for method in ["FW", "D"]:
        found = shortest_path(form(dense), method, directed, unweighted=unweighted)
        assert_array_equal(found, expected)


@every_method
def test_tiny_and_zero_weights_are_edges(method):
    assert shortest_path(np.diag([1e-9, 1e-9], 1), method)[0, 2] == 2e-9
    stored = sparse.csr_array(([0.0, 1.0], ([0, 1], [1, 2])), shape=(3, 3))
    unmasked = np.ma.masked_equal([[-1, 0, -1], [-1, -1, 1], [-1, -1, -1]], -1)
    for graph in stored, unmasked:
        assert_array_equal(shortest_path(graph, method)[0], [0, 0, 1])


@pytest.mark.parametrize(
    "indices", [3, -1, [2], [5, 5, -2], [[0, 1], [2, 3]], np.arange(300) % 7, np.uint8([9])]
)
def test_indices_as_in_scipy(indices):
    graph = make_graph("random", 300)
    found = shortest_path(graph, indices=indices, return_predecessors=True)
    expected = csgraph.shortest_path(graph, indices=indices, return_predecessors=True)
    assert_allclose(found[0], expected[0], rtol=1e-13, strict=True)
    assert_array_equal(found[1], expected[1], strict=True)


def test_no_sources_give_no_rows():
    assert shortest_path(np.ones((3, 3)), indices=[]).shape == (0, 3)


@every_method
def test_negative_weights(method):
    graph = make_graph("random", 300).tocoo()
    heights = np.random.default_rng(1).integers(40, size=300)
    graph.data = np.ceil(9 * graph.data) + heights[graph.row] - heights[graph.col]
    graph = graph.tocsr()
    found, predecessors = shortest_path(graph, method, return_predecessors=True)
    assert_array_equal(found, oracle(graph))
    assert_shortest_tree(graph, True, found, predecessors, np.arange(300))
    assert_array_equal(shortest_path(graph, method, dtype=np.float32), found)
    assert_array_equal(shortest_path(graph, indices=[7, 2]), found[[7, 2]])


@every_method
@pytest.mark.parametrize(
    ("graph", "directed"), [([[0, -1], [0, 0]], False), ([[0, -2], [1, 0]], True), ([[-1]], True)]
)
def test_negative_cycles(graph, directed, method):
    with pytest.raises(csgraph.NegativeCycleError):
        shortest_path(graph, method, directed)


@pytest.mark.parametrize("method", ["FW", "D"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_and_out(method, dtype, tmp_path):
    graph = make_graph("plane", 300)
    expected = shortest_path(graph, method, False).astype(dtype)
    assert_array_equal(shortest_path(graph, method, False, dtype=dtype), expected, strict=True)
    mapped = np.memmap(tmp_path / "distances", dtype, "w+", shape=graph.shape)
    for out in mapped, np.empty_like(expected).T, np.empty((300, 600), dtype)[::-1, ::2]:
        assert shortest_path(graph, method, False, out=out) is out
        assert_array_equal(out, expected)


def test_the_graph_is_overwritten_only_on_request():
    dense = make_graph("random", 200).toarray()
    original, expected = dense.copy(), shortest_path(dense)
    assert_array_equal(dense, original)
    assert shortest_path(dense, overwrite=True) is dense
    assert_array_equal(dense, expected)


def damaged(**arrays):
    graph = sparse.csr_array(np.ones((2, 2)))
    for name, values in arrays.items():
        setattr(graph, name, np.array(values))
    return graph


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (np.ones((2, 3)), {}, r"\(N, N\)"),
        (np.ones(3), {}, "2-D"),
        (np.ones((0, 0)), {}, "vertices"),
        ([["a"]], {}, "real numbers"),
        (sparse.csr_array([[1j]]), {}, "real numbers"),
        (sparse.csr_array([[np.nan]]), {}, "NaN"),
        ([[0, -np.inf], [0, 0]], {}, "negative infinity"),
        (damaged(indices=[0, 1, 0, 7]), {}, "malformed"),
        (damaged(indices=[0, 1, 0, -1]), {}, "malformed"),
        (damaged(indptr=[0, 9, 4]), {}, "malformed"),
        (damaged(indptr=[0, 4]), {}, "malformed"),
        (damaged(data=[1.0]), {}, "malformed"),
        (np.ones((2, 2)), {"method": "A*"}, "unrecognized method"),
        (np.ones((2, 2)), {"method": "FW", "indices": 0}, "Cannot specify indices"),
        (np.ones((2, 2)), {"indices": [2]}, "out of range"),
        (np.ones((2, 2)), {"indices": [2**32]}, "out of range"),
        (np.ones((2, 2)), {"indices": [0.5]}, "whole numbers"),
        (np.ones((2, 2)), {"dtype": int}, "float32 or float64"),
        (np.ones((2, 2)), {"out": np.empty((2, 3))}, "out must be"),
        (np.ones((2, 2)), {"out": read_only(np.empty((2, 2)))}, "out must be"),
        (np.ones((2, 2)), {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_named(graph, options, message):
    with pytest.raises(ValueError, match=message):
        shortest_path(graph, **options)


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match=r"32,000.0 GB.*indices="):
        shortest_path(sparse.csr_array((2_000_000, 2_000_000)))
