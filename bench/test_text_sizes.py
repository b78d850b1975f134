"""The method, its vectoriser and model files beside their peers at three sizes, on input that
nothing was tuned for. With five labels a class, a peer that labels by another method only has to
be no more accurate."""

from functools import cache, partial

import joblib
import numpy as np
import pytest
from harness import measure
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.semi_supervised import LabelSpreading
from text_protocol import as_accurate, hide_labels, peer_vectorizer, spliced
from threadpoolctl import threadpool_limits

import emknn
from emknn.backend.files import write_whole

# Features, classes, dtype and order.
DENSE = {
    "narrow": (11, 3, np.float64, "C"),
    "fortran": (40, 6, np.float32, "F"),
    "wide": (300, 4, np.float32, "C"),
    "classes": (24, 50, np.float64, "C"),
}
# The corpus, and the most characters of a document.
TEXTS = {"short": ("agnews", 200), "long": ("20ng", 6000), "chinese": ("zh_titles", 40)}
SIZES = [100, 10_000]
MILLION = 1_000_000

pytestmark = pytest.mark.filterwarnings("ignore:invalid value", "ignore:The number of unique")


@cache
def documents(kind, n):
    return spliced(*TEXTS[kind], n)


@cache
def vectors(kind, n):
    """n rows and their classes."""
    if kind == "sparse":
        texts, y = documents("short", n)
        return emknn.TextVectorizer().fit_transform(texts), y
    d, n_classes, dtype, order = DENSE[kind]
    rng, y = np.random.default_rng(1), np.arange(n) % n_classes
    spread = np.geomspace(2, 0.2, d, dtype=dtype)
    centres = rng.standard_normal((n_classes, d), dtype) * spread * 7 / d**0.5
    return np.asarray(rng.standard_normal((n, d), dtype) * spread + centres[y], order=order), y


def few_of(y):
    return hide_labels(y, min(5, max(1, len(y) // (y.max() + 1) // 3)), 0)


def on_one_blas_thread(call, *arguments):
    """Faster for the peers' small products than two threads are."""
    with threadpool_limits(1):
        return call(*arguments)


def text_pipeline(kind):
    steps = peer_vectorizer(TEXTS[kind][0]), TruncatedSVD(100, random_state=0), Normalizer()
    return make_pipeline(*steps, LabelSpreading("knn"))


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("kind", [*DENSE, "sparse"])
def test_fit(race, kind, n):
    X, y = vectors(kind, n)
    few = few_of(y)

    def labels(model):
        return model.fit(X, few).transduction_

    peer = LabelSpreading("knn", n_jobs=-1 if n > 1000 else None)
    peers = {"LabelSpreading": partial(labels, peer)}
    race(partial(labels, emknn.EMKNNClassifier()), peers, as_accurate(y, 0.05))


@cache
def fitted_to_vectors(kind):
    X, y = vectors(kind, 10_000)
    model = emknn.EMKNNClassifier().fit(X, few_of(y))
    return model, KNeighborsClassifier().fit(X, model.transduction_)


@pytest.mark.parametrize("n", [1, *SIZES])
@pytest.mark.parametrize("kind", [*DENSE, "sparse"])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_vectors_after_fit(race, method, kind, n):
    (ours, peer), (X, y) = fitted_to_vectors(kind), vectors(kind, 10_000)
    calls = [partial(getattr(model, method), X[-n:]) for model in (ours, peer)]
    race(calls[0], {"KNN": calls[1]}, as_accurate(y[-n:], 0.05 + 1 / n))


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("kind", TEXTS)
def test_text_fit(race, kind, n):
    texts, y = documents(kind, n)
    few, peer = few_of(y), text_pipeline(kind)
    peers = {"scikit-learn": lambda: on_one_blas_thread(peer.fit, texts, few)[-1].transduction_}
    race(lambda: emknn.TextClassifier().fit(texts, few).transduction_, peers, as_accurate(y, 0.05))


@cache
def fitted_to_texts(kind, n):
    texts, y = documents(kind, n)
    peer = on_one_blas_thread(text_pipeline(kind).fit, texts, few_of(y))
    return emknn.TextClassifier().fit(texts, few_of(y)), peer


@pytest.mark.parametrize("n", [1, *SIZES])
@pytest.mark.parametrize("kind", TEXTS)
def test_text_predict(race, kind, n):
    texts, y = documents(kind, 10_000)
    ours, peer = (partial(model.predict, texts[-n:]) for model in fitted_to_texts(kind, 10_000))
    race(ours, {"scikit-learn": peer}, as_accurate(y[-n:], 0.05 + 1 / n))


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize(
    ("method", "n"), [*(("fit", n) for n in SIZES), *(("transform", n) for n in (1, *SIZES))]
)
def test_vectorizer(race, method, n, kind):
    texts = documents(kind, 10_000)[0]
    both = emknn.TextVectorizer(), peer_vectorizer(TEXTS[kind][0])
    if method == "transform":
        both = [vectorizer.fit(texts[:2000]) for vectorizer in both]
    ours, peer = (partial(getattr(vectorizer, method), texts[-n:]) for vectorizer in both)

    def agree(a, b):  # each has its own rule for what a term is
        sizes = (a.nnz, b.nnz) if method == "transform" else (len(a.idf_), len(b.idf_))
        assert sizes[0] > 0.7 * sizes[1]

    race(ours, {"TfidfVectorizer": peer}, agree)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("kind", ["short", "fortran"])
@pytest.mark.parametrize("action", ["save", "load"])
def test_model_file(race, action, kind, n, tmp_path):
    """The peer is joblib on the same model. Unlike emknn, it does not wait for the disk."""
    X, y = (documents if kind in TEXTS else vectors)(kind, n)
    model = (emknn.TextClassifier if kind in TEXTS else emknn.EMKNNClassifier)().fit(X, few_of(y))
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    saves = partial(emknn.save, model, ours), partial(joblib.dump, model, theirs)
    loads = partial(emknn.load, ours), partial(joblib.load, theirs)

    def save_whole():
        with write_whole(theirs) as stream:
            joblib.dump(model, stream)

    def agree(*_):
        np.testing.assert_array_equal(*(load().predict_proba(X[:50]) for load in loads))

    for save in saves:
        save()
    if action == "save":
        race(saves[0], {"joblib": saves[1], "joblib, whole or not at all": save_whole}, agree)
    else:
        race(loads[0], {"joblib": loads[1]}, agree)


@pytest.mark.parametrize("kind", ["narrow", "fortran", "classes", "short", "chinese"])
def test_a_million_rows(report, kind):
    """No peer: LabelSpreading would search for every row's neighbours among all the others."""
    X, y = (documents if kind in TEXTS else vectors).__wrapped__(kind, MILLION)
    model = (emknn.TextClassifier if kind in TEXTS else emknn.EMKNNClassifier)()
    costs = [
        measure(call) for call in (partial(model.fit, X, few_of(y)), partial(model.predict, X))
    ]
    right = np.mean(costs[1][0] == y)
    each = (f"{seconds:.1f} s, {peak / 1e6:.0f} MB" for _, seconds, peak in costs)
    report("a million rows, {}: fit {}; predict {}; {:.1%} right".format(kind, *each, right))
    assert right > 0.6
