import dask.array as da
import numpy as np
import pytest

from emknn import KNeighborsClassifier, NearestNeighbors, knn

pytestmark = pytest.mark.usefixtures("client")
X = np.random.default_rng(0).integers(4, size=(500, 5)).astype(np.float32)  # many ties
UNEVEN = ((300, 0, 3, 197), 5)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_partitioned_index_gives_the_local_answer(metric):
    rows = da.from_array(X, UNEVEN)
    for queries in (X[:40] + 0.25, None):
        np.testing.assert_array_equal(knn(rows, queries, 7, metric), knn(X, queries, 7, metric))


def test_unknown_chunk_sizes_and_radius():
    rows = da.from_array(X, UNEVEN)
    models = [NearestNeighbors(radius=1.5).fit(r[r[:, 0] > 0]) for r in (rows, X)]
    found, expected = (model.radius_neighbors(X[:9])[1] for model in models)
    assert [r.tolist() for r in found] == [r.tolist() for r in expected]


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_prediction_is_lazy(method):
    predict = getattr(KNeighborsClassifier().fit(X, np.where(X[:, 0] > 1, "high", "low")), method)
    lazy = predict(da.from_array(X, UNEVEN))
    assert isinstance(lazy, da.Array)
    np.testing.assert_array_equal(lazy.compute(), predict(X))
