import pickle

import numpy as np
import pandas as pd
import pytest
from text.examples import blobs, hide_labels, topics

from emknn import EMKNNClassifier, TextClassifier

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

X, Y = blobs(900, 120, apart=6)
FEW = hide_labels(Y, 4)
CHUNKS = ((400, 0, 1, 499), (70, 50))


@pytest.mark.parametrize("y", [FEW, Y], ids=["few labels", "all labels"])
def test_fit_equals_the_local_fit(client, y):
    local = EMKNNClassifier(graph_rows=300).fit(X, y)
    model = EMKNNClassifier(graph_rows=300).fit(da.from_array(X, CHUNKS), da.from_array(y, 250))
    assert model.prototype_sizes_.sum() == len(X)
    np.testing.assert_allclose(model.prototypes_, local.prototypes_, atol=1e-5)
    assert (model.transduction_.compute() == local.transduction_).all()
    assert (model.clusters_.compute() == local.clusters_).all()
    assert len(model.suggest(3)) == len(local.suggest(3))
    assert pickle.loads(pickle.dumps(model)).score(X, Y) > 0.98


def test_unknown_chunk_sizes_and_lazy_predictions(client):
    rows = da.from_array(X, CHUNKS)
    rows = rows[rows[:, 0] > -100]
    model = EMKNNClassifier().fit(rows, FEW)
    shares, labels = model.predict_proba(rows), model.predict(rows)
    assert isinstance(shares, da.Array)
    np.testing.assert_allclose(shares.compute(), model.predict_proba(X))
    assert (labels.compute() == Y).mean() > 0.98


def test_text_predictions_on_a_series(client):
    texts, y = topics()
    model = TextClassifier().fit(texts, np.array(["a", "b", "c", None])[hide_labels(y, 3)])
    lazy = model.predict(dd.from_pandas(pd.Series([*texts, None]), npartitions=3))
    assert isinstance(lazy, da.Array)
    assert lazy.compute().tolist() == model.predict([*texts, None]).tolist()
