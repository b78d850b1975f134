"""shortest_path beside SciPy and NetworKit. Our time includes checks and allocating the result."""

from contextlib import suppress
from functools import cache, partial

import numpy as np
import pytest
from harness import best_time, measure
from scipy.sparse import csgraph, csr_array
from sklearn.datasets import make_s_curve

import emknn


def same_distances(ours, theirs):
    for start in range(0, len(ours), 500):  # whole matrices at once would take gigabytes
        found, expected = ours[start : start + 500], theirs[start : start + 500]
        reachable = expected < 1e308  # NetworKit marks no path by the largest float
        assert np.array_equal(reachable, np.isfinite(found))
        assert (abs(found[reachable] - expected[reachable]) <= 1e-12 * found[reachable]).all()


def race_all_pairs(race, graph, target):
    @cache
    def converted():
        import networkit

        networkit.setNumberOfThreads(emknn.info()["threads"])
        edges = graph.tocoo()
        result = networkit.Graph(graph.shape[0], weighted=True)
        for tail, head, weight in zip(edges.row, edges.col, edges.data, strict=True):
            if not result.hasEdge(tail, head):
                result.addEdge(tail, head, weight)
        return lambda: networkit.distance.APSP(result).run().getDistances(asarray=True)

    with suppress(ImportError):
        converted()  # outside the timing
    peers = {
        "SciPy": lambda: csgraph.shortest_path(graph, directed=False),
        "NetworKit": lambda: converted()(),
    }
    race(lambda: emknn.shortest_path(graph, directed=False), peers, same_distances, target)


def neighbour_graph(points):
    return emknn.NearestNeighbors(n_neighbors=10).fit(points).kneighbors_graph(mode="distance")


@pytest.mark.parametrize("n", [5000, 15_000])
@pytest.mark.parametrize("data", ["s_curve", "fashion_mnist", "gaussian"])
def test_neighbour_graph(race, request, data, n):
    if data == "s_curve":
        points = make_s_curve(n, random_state=0)[0]
    elif data == "gaussian":
        points = np.random.default_rng(0).standard_normal((n, 32))
    else:
        points = np.load(request.getfixturevalue("shared_data") / "fashion_mnist_60k.npz")["X"][:n]
    race_all_pairs(race, neighbour_graph(points), "20x SciPy, 10x NetworKit")


def hard_graph(kind, n, rng):
    if kind == "grid":
        cells = np.arange(n).reshape(50, -1)
        tails = np.r_[cells[:-1].ravel(), cells[:, :-1].ravel()]
        heads = np.r_[cells[1:].ravel(), cells[:, 1:].ravel()]
    elif kind == "path":
        order = rng.permutation(n)
        tails, heads = order[:-1], order[1:]
    elif kind == "power_law":  # an old vertex is chosen as often as its expected degree
        tails = np.arange(1, n).repeat(3)
        heads = (tails * rng.random(len(tails)) ** 2).astype(int)
    else:
        tails, heads = rng.integers(n, size=(2, 8 * n))
    weights = rng.random(len(tails))
    weights = 10 ** (9 * weights) if kind == "nine_decades" else weights + 0.01
    return csr_array((weights, (tails.astype(np.int32), heads.astype(np.int32))), shape=(n, n))


@pytest.mark.parametrize("kind", ["grid", "path", "power_law", "directed", "nine_decades"])
def test_with_predecessors(race, kind):
    graph = hard_graph(kind, 5000, np.random.default_rng(0))
    options = {"directed": kind == "directed", "return_predecessors": True}

    def agree(ours, theirs):
        same_distances(ours[0], theirs[0])
        assert np.array_equal(ours[1], theirs[1])  # random weights leave no ties

    peers = {"SciPy": lambda: csgraph.shortest_path(graph, **options)}
    race(lambda: emknn.shortest_path(graph, **options), peers, agree, "4x SciPy")


def test_dense_graph(race):
    graph = np.random.default_rng(0).random((1500, 1500)) + 0.01
    peers = {"SciPy": lambda: csgraph.floyd_warshall(graph)}
    race(lambda: emknn.shortest_path(graph), peers, same_distances, "20x SciPy")


@pytest.mark.parametrize("n", [20, 100, 1000])
def test_small_graph(race, n):
    graph = neighbour_graph(make_s_curve(n, random_state=0)[0])
    race_all_pairs(race, graph, "not slower")


@pytest.mark.parametrize(("n", "n_sources"), [(10_000, 1), (10_000, 100), (1_000_000, 2)])
def test_few_sources(race, n, n_sources):
    graph = neighbour_graph(make_s_curve(n, random_state=0)[0])
    options = {"directed": False, "indices": np.arange(n_sources)}
    peers = {"SciPy": lambda: csgraph.shortest_path(graph, **options)}
    race(lambda: emknn.shortest_path(graph, **options), peers, same_distances, "not slower")


@pytest.mark.parametrize(
    ("n", "degree"), [(100, 8), (200, 8), *((n, n // k) for n in (400, 1500) for k in (40, 20, 10))]
)
def test_choice_of_method(report, n, degree):
    rng = np.random.default_rng(0)
    graph = csr_array(rng.random((n, n)) * (rng.random((n, n)) < degree / n))
    times = []
    for method in "FW", "D", "auto":
        call = partial(emknn.shortest_path, graph, method)
        answer, first, _ = measure(call)
        same_distances(answer, emknn.shortest_path(graph, "D"))
        times.append(f"{method} {best_time(call, first) * 1e3:.3g} ms")
    report(f"choice_of_method[{n} vertices, {degree} edges each]: {', '.join(times)}")
